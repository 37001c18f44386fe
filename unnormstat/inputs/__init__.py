"""The user's values as a model takes them: binary codings, levels, weights and covariates."""
