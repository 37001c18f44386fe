"""Kernels written once for any binary model, and the running of chains for any model."""
