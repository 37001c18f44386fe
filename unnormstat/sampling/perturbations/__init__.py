"""The perturbations of energy discrepancy: a file for each kind."""
