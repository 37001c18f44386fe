"""Samplers for vectors of real numbers."""
