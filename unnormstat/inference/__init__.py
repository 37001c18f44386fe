"""Existence of the estimate, pilots, covariance recipes and log Z."""
