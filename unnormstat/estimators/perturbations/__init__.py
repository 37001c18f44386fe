"""How energy discrepancy disturbs an observation."""

# Importing a perturbation lets it be asked for by name.
from unnormstat.estimators.perturbations import (  # noqa: F401
    bernoulli,
    blocks,
    continuous,
    gibbs,
    gradient,
    grid,
)
