"""Existence of the estimate, initial estimates, covariance recipes and log Z."""
