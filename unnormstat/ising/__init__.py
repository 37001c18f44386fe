"""Ising models: fields on lattices and graphs, and tables of binary items."""
