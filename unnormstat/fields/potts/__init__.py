"""Potts fields, whose sites have several unordered levels."""
