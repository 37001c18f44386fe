"""Pairwise models of tables of items."""
