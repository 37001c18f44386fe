"""Samplers for sites with the values 0, 1, 2, and so on."""
