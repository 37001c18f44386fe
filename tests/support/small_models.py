"""One small data set for each model, with its whole sample space."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support.ergm_spaces import graph_space
from tests.support.ising_spaces import item_space, lattice_space

ITEM_TRUTH = np.array([0.3, -0.6, 0.1, -0.2, 0.8, -0.5, 0.4, 0.6, -0.3, 0.5])
GRAPH_TERMS = ["edges", "gwesp(0.7, fixed=TRUE)"]


def draws(space, params, n, seed):
    """Exact, independent draws."""
    rng, probabilities = np.random.default_rng(seed), space.probabilities(params)
    return [space.outcomes[k] for k in rng.choice(len(probabilities), n, p=probabilities)]


@cache
def items():
    return item_space(4, data=pd.DataFrame(draws(item_space(4), ITEM_TRUTH, 400, seed=1)))


@cache
def lattices():
    return lattice_space((3, 3), data=draws(lattice_space((3, 3)), [0.2, 0.5], 30, seed=2))


@cache
def graph():
    return graph_space(5, False, GRAPH_TERMS, observed=[(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)])


@cache
def true_mle(build):
    """The estimate, its errors and the log-likelihood, without the package's estimators."""
    space = build()
    n = len(space.model.spec.family.data)
    return space.mle(space.model.statistics().to_numpy() / n, n)
