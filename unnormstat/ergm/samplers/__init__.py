"""Markov chains on networks."""
