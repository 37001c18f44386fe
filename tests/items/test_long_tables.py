"""Long, sparse tables with bursts, as of spikes, against enumeration."""

from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import unnormstat as us
from unnormstat.core.run import Run
from unnormstat.estimators.solvers.fisher_scoring import FisherScoring
from unnormstat.mcmc.discrete.jumps import Jumps


@pytest.mark.parametrize("coding", ["01", "pm1"])
def test_a_biased_chain_with_jumps_samples_its_distribution(coding):
    family, rng = us.PairwiseIsing(np.eye(4), coding=coding).spec.family, np.random.default_rng(0)
    eta, bias = rng.normal(0, 0.5, 10), rng.normal(size=5)
    swaps = [np.array([[site, 0, 1] for site in sites]) for sites in ([0, 1, 2, 3], [1, 3])]
    states = np.array(list(product((0, 1), repeat=4)), np.uint8)
    chain = family.jumping_chain(eta, states[5], Run(1).stream(), None, Jumps.of(swaps, 4), bias)
    chain.run(draws := np.empty((200_000, 4), np.uint8), 2)
    wanted = softmax(family.rows(states).dense() @ eta + bias[states.sum(axis=1)])
    found = np.bincount(draws @ [8, 4, 2, 1], minlength=16) / len(draws)
    assert (np.abs(found - wanted) < 5 * np.sqrt(wanted / len(draws))).all()


def test_rare_pairs_of_a_long_table_get_the_exact_estimates_and_errors(monkeypatch):
    rng = np.random.default_rng(0)
    drive = rng.lognormal(-0.5, 1.0, (30_000, 1))
    spikes = pd.DataFrame(rng.random((30_000, 10)) < drive * np.geomspace(0.003, 0.2, 10))
    assert (spikes[0] & spikes[1]).sum() < 4
    model = us.PairwiseIsing(spikes)
    exact = model.fit("exact", ridge=1)
    # Take the way of a start whose chains wander off, which is by a flat histogram.
    monkeypatch.setattr(FisherScoring, "_has_good_start", lambda _: False)
    fit = model.fit("mcmcmle", ridge=1, seed=1, n_jobs=1)
    assert fit.converged
    assert (abs(fit.params - exact.params) < 4 * fit.mcse).all()
    assert_allclose(fit.bse, exact.bse, rtol=0.12)


def test_sparse_rows_have_the_products_of_their_dense_form():
    rng = np.random.default_rng(1)
    family = us.PairwiseIsing(np.eye(7), graph=nx.wheel_graph(7)).spec.family
    states = (rng.random((1500, 7)) < 0.12).astype(np.uint8)
    states[0] = 1
    rows, eta, weights = family.rows(states), rng.normal(size=19), rng.normal(size=1500)
    assert_allclose(rows.dot(eta), rows.dense() @ eta)
    wanted = np.add.reduceat(rows.dense() * weights[:, None], [0, 700])
    assert_allclose(rows.sums(weights, np.array([0, 700, 1500])), wanted)
