"""A fit in a file, and back."""
