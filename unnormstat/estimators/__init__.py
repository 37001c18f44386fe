"""A file for each estimator. Each takes a ``Problem`` and returns an ``Estimate``."""
