"""The terms of a formula: a file for each family."""
