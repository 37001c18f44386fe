"""Ising fields on lattices and graphs."""
