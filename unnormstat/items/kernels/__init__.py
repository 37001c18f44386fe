"""All that differs between binary items and those with more levels."""
