"""Small models of a user's own, and the samplers to check on them."""

from itertools import product

import numpy as np

import unnormstat as us
from tests.support.spaces import SamplerCase, Space


def chain_statistics(x):
    """The sum, the products of neighbours, and a fourth-order term."""
    return x.sum(), (x[:-1] * x[1:]).sum(), x[0] * x[1] * x[2] * x[3]


def chain_change(x, i):
    """For 0/1 data."""
    neighbours = (x[i - 1] if i > 0 else 0.0) + (x[i + 1] if i < 3 else 0.0)
    return 1.0, neighbours, 1.0 * (x.sum() - x[i] == 3)


def chain_space(levels=(0, 1), first=None, data=None, **options):
    outcomes = [np.array(x) for x in product(levels, repeat=4) if first in (None, x[0])]
    model = us.ExponentialFamily(outcomes if data is None else data, chain_statistics, **options)
    return Space(model, outcomes, chain_statistics, key=tuple, split=lambda rows: rows.to_numpy())


PARAMS = [-0.4, 0.7, -0.9]
CASES = [
    SamplerCase("custom-gibbs", chain_space, PARAMS),
    SamplerCase("custom-pm1", lambda: chain_space((-1, 1)), PARAMS, {"sampler": "metropolis"}),
    SamplerCase("custom-change", lambda: chain_space(change=chain_change), PARAMS),
    SamplerCase(
        "custom-given", lambda: chain_space(first=1), PARAMS, {"given": [1] + [np.nan] * 3}
    ),
]
