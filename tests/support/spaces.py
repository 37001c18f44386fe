"""Small sample spaces written out in full, as the independent answer for samplers and fits."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import optimize, special, stats


@dataclass
class Space:
    """Every outcome of a small model, with T from a plain definition."""

    model: object
    outcomes: list
    definition: Callable
    #: From one outcome, or one simulated draw, to something hashable.
    key: Callable
    #: From what ``simulate`` returns to a list of draws.
    split: Callable = list

    @cached_property
    def statistics(self):
        return np.array([self.definition(outcome) for outcome in self.outcomes], float)

    def energies(self, params):
        # An infinite coefficient times a zero statistic is zero.
        terms = np.where(self.statistics == 0, 0.0, np.asarray(params, float))
        return (terms * self.statistics).sum(axis=1)

    def log_partition(self, params):
        return special.logsumexp(self.energies(params))

    def probabilities(self, params):
        return special.softmax(self.energies(params))

    def mle(self, mean_statistics, n=1):
        """The estimate, its standard errors and the log-likelihood, by a general optimiser."""

        def loss(params):
            gradient = self.probabilities(params) @ self.statistics - mean_statistics
            return self.log_partition(params) - params @ mean_statistics, gradient

        start = np.zeros(self.statistics.shape[1])
        best = optimize.minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-10})
        information = np.cov(self.statistics.T, aweights=self.probabilities(best.x), bias=True)
        return (
            best.x,
            np.sqrt(np.diag(np.linalg.inv(n * np.atleast_2d(information)))),
            -n * best.fun,
        )


@dataclass
class SamplerCase:
    """A sampler to check: ``build()`` gives its Space, and ``options`` go to ``simulate``."""

    name: str
    build: Callable
    params: list
    options: dict = field(default_factory=dict)


def assert_drawn_from(keys, expected):
    """A chi-squared test of independent draws against a mapping from key to probability."""
    counts = Counter(keys)
    assert all(expected.get(key, 0) > 0 for key in counts), "an impossible outcome was drawn"
    order = sorted((key for key in expected if expected[key] > 0), key=expected.get)
    wanted = len(keys) * np.array([expected[key] for key in order])
    seen = np.array([counts[key] for key in order])
    # Pool the rare outcomes into cells that each expect about ten draws.
    cells = np.unique((np.cumsum(wanted) // 10).clip(1), return_inverse=True)[1]
    assert stats.chisquare(np.bincount(cells, seen), np.bincount(cells, wanted)).pvalue > 1e-4
