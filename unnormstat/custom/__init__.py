"""A user's own exponential family, on binary or continuous data."""
