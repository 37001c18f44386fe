"""A whole model, built as CONTRIBUTING.md describes: the Curie-Weiss model of rows of spins."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import comb, logsumexp

from unnormstat._jit.decorators import implements, inlined
from unnormstat.core.family import Sample
from unnormstat.core.parameters import Parameters
from unnormstat.mcmc.discrete.family import NO_SITES, BinaryFamily
from unnormstat.mcmc.discrete.primitives import count_flip, log_odds
from unnormstat.model import Model
from unnormstat.spec import Coding, Spec


class CurieWeissSystem(NamedTuple):
    x: np.ndarray
    #: The number of sites that are on, and of pairs of them.
    summary: np.ndarray
    free: np.ndarray
    eta: np.ndarray


@inlined
def _others_on(system, site):
    return float(system.x.sum()) - system.x[site]


@implements(log_odds, CurieWeissSystem)
def _log_odds(system, site):
    return system.eta[0] + system.eta[1] * _others_on(system, site)


@implements(count_flip, CurieWeissSystem)
def _count_flip(system, site):
    sign = 1.0 - 2.0 * system.x[site]
    system.summary[1] += sign * _others_on(system, site)
    system.summary[0] += sign


class CurieWeissFamily(BinaryFamily):
    dependent = np.array([False, True])

    def __init__(self, data, unobserved):
        self.data, self.unobserved = np.asarray(data, np.uint8), unobserved
        self.n_sites = self.sweep_size = self.data.shape[1]

    def with_data(self, data, unobserved):
        return CurieWeissFamily(data, unobserved)

    def empty_summary(self):
        return np.zeros(2)

    def system(self, eta, free=NO_SITES):
        return CurieWeissSystem(np.zeros(self.n_sites, np.uint8), np.zeros(2), free, eta.copy())


class RowCoding(Coding):
    kind = "CurieWeiss"

    def encode(self, spec, data):
        return Sample(np.asarray(data, np.uint8))

    def decode(self, spec, states):
        return np.asarray(states)

    def nobs(self, spec):
        return len(spec.family.data)

    def describe(self, spec):
        return {"Rows": spec.nobs}

    def arguments(self, spec):
        return {"rows": spec.family.data}


class CurieWeiss(Model):
    def __init__(self, rows):
        self.spec = Spec(
            CurieWeissFamily(rows, {}),
            Parameters.plain(["h", "J"], CurieWeissFamily.dependent),
            RowCoding(),
        )


@pytest.mark.slow_except("exact")
@pytest.mark.parametrize(("method", "within"), [("exact", 1e-3), ("mcmcmle", 0.15), ("mple", 0.5)])
def test_it_gets_the_estimators_and_what_follows_a_fit(method, within):
    rows = np.random.default_rng(0).random((200, 6)) < 0.3
    on, counts = rows.sum(axis=1), np.arange(7)

    def loss(theta):
        weights = theta[0] * counts + theta[1] * comb(counts, 2)
        return (logsumexp(weights, b=comb(6, counts)) - weights[on]).sum()

    best, fit = minimize(loss, [0, 0]), CurieWeiss(rows).fit(method, seed=1)
    assert (abs(fit.params - best.x) < within * fit.bse).all()
    assert fit.llf == pytest.approx(-loss(fit.params.to_numpy()))
    assert "CurieWeiss" in str(fit.summary())
    assert fit.simulate(3, seed=1).shape == (3, 6)
