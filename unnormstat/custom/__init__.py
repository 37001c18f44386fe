"""A user's own exponential family, on binary data, counts or continuous data."""
