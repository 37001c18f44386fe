"""A user's own exponential family, on binary, real or positive data."""
