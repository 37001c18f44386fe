"""Work that takes several fits: comparisons, simulation studies and posteriors."""
