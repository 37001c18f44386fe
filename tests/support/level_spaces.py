"""Small tables of ordinal and nominal items, and the samplers to check on them."""

from itertools import combinations, product

import numpy as np
import pandas as pd

import unnormstat as us
from tests.support.spaces import SamplerCase, Space

LEVELS = (3, 2, 4)
THRESHOLDS = [0.2, -0.5, -0.3, 0.4, 0.0, -0.8]
TRUTH = {
    "ordinal": [*THRESHOLDS, 0.5, -0.25, 0.3],
    "nominal": [*THRESHOLDS, 0.6, -0.4, 0.3, -0.5, 0.2, 0.0, 0.4, 0.7, -0.3, 0.5, 0.1],
}


def level_statistics(x, interaction, levels=LEVELS):
    """T from its definition."""
    on = [
        [value == level for level in range(1, count)]
        for value, count in zip(x, levels, strict=True)
    ]
    features = [[value] for value in x] if interaction == "ordinal" else on
    products = [u * v for a, b in combinations(features, 2) for u, v in product(a, b)]
    return np.array([*np.concatenate(on), *products], float)


def level_space(interaction, data=None, second=None):
    every = [np.array(x) for x in product(*map(range, LEVELS))]
    table = pd.DataFrame(every if data is None else data, columns=list("abc"))
    return Space(
        us.PairwisePotts(table, interaction=interaction),
        [x for x in every if second in (None, x[1])],
        lambda x: level_statistics(x, interaction),
        key=tuple,
        split=lambda rows: rows.to_numpy(),
    )


CASES = [
    *(
        SamplerCase(
            f"{kind}-{sampler}",
            lambda kind=kind: level_space(kind),
            TRUTH[kind],
            {"sampler": sampler},
        )
        for kind, sampler in product(TRUTH, ("gibbs", "metropolis"))
    ),
    SamplerCase(
        "ordinal-given",
        lambda: level_space("ordinal", second=1),
        TRUTH["ordinal"],
        {"given": [np.nan, 1, np.nan]},
    ),
]
