"""Markov chains and their kernels, written once for any model."""
