"""Beds for the intervals that do not trust the model, or the normal approximation.

Each gives a function from a random generator to a model, the parameters that its fits estimate,
and by label the options for ``fit`` and ``conf_int``.
"""

import numpy as np
from scipy import stats
from scipy.special import expit

import unnormstat as us

N_ITEMS, N_ROWS, N_CLUSTERS = 6, 1000, 100
STATES = (np.arange(2**N_ITEMS)[:, None] >> np.arange(N_ITEMS)) & 1
EASE = np.linspace(-0.8, 0.8, N_ITEMS)


def chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


def _answers(abilities, rng):
    """A Rasch model, which couples every pair of items and not only neighbours."""
    return rng.random((len(abilities), N_ITEMS)) < expit(abilities[:, None] + EASE)


def _limit():
    """The MLE of the whole population, whose abilities are standard normal."""
    abilities = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    chances = expit(abilities[:, None, None] + EASE)
    shares = np.where(STATES, chances, 1 - chances).prod(axis=2).mean(axis=0)
    return us.ExponentialFamily(STATES, chain, weights=shares, weight_type="sampling").fit().params


def misspecified():
    def draw(rng):
        return us.ExponentialFamily(_answers(rng.normal(size=N_ROWS), rng), chain)

    return draw, _limit(), {"information": ({}, {}), "sandwich": ({"cov_type": "sandwich"}, {})}


def clustered():
    groups = np.arange(N_ROWS) % N_CLUSTERS

    def draw(rng):
        shared, own = rng.normal(size=N_CLUSTERS)[groups], rng.normal(size=N_ROWS)
        return us.ExponentialFamily(_answers(np.sqrt(0.5) * (shared + own), rng), chain)

    recipes = {
        "information": ({}, {}),
        "sandwich": ({"cov_type": "sandwich"}, {}),
        "cluster": ({"cov_type": "cluster", "cov_kwds": {"groups": groups}}, {}),
    }
    return draw, _limit(), recipes


def near_critical():
    params, template = np.array([0.0, 0.8]), us.Ising(np.eye(32))

    def draw(rng):
        return us.Ising(
            template.simulate(params, seed=rng, sampler="cluster", burnin=200, thin=1)[0]
        )

    return draw, params, {"wald": ({}, {}), "profile": ({}, {"method": "profile"})}


BEDS = {"misspecified": misspecified, "clustered": clustered, "near-critical": near_critical}
