"""All use of numba's private interface, and nothing else."""
