"""The Monte Carlo loops that estimators share."""
