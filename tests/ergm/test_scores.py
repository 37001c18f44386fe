"""The control variate of network fits: its value, its zero mean, and the fits that use it."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tests.support import ergm_spaces
from tests.support.term_definitions import plain_statistics, random_network
from tests.support.untabled_spaces import untabled
from unnormstat import ERGM
from unnormstat.core.random import Streams
from unnormstat.core.run import Run
from unnormstat.ergm.samplers.scores import scored_toggles
from unnormstat.mcmc.chains import Chains

FORMULAS = [
    (False, ["edges", "nodematch('group')", "gwesp(0.7, fixed=TRUE)"]),
    (False, ["edges", "nodecov('age')", "gwdegree(0.5, fixed=TRUE)", "edgecov(distance)"]),
    (True, ["edges", "mutual", "absdiff('age')"]),
    (True, ["edges", "ttriple", "ctriple"]),
]


def plain_score(graph, terms, covariates, params):
    total = np.zeros(len(params))
    for dyad in (permutations if graph.is_directed() else combinations)(graph, 2):
        tied, untied = graph.copy(), graph.copy()
        tied.add_edge(*dyad)
        untied.remove_edges_from([dyad])
        change = np.subtract(*(plain_statistics(g, terms, covariates) for g in (tied, untied)))
        total += change * (graph.has_edge(*dyad) - expit(change @ params))
    return total


def scores_of_data(model, params, visits_all, count):
    family = model.spec.family
    family.scanner._visits_all = visits_all
    chain = family.chain(params, family.data[0], Streams(1).new())
    out, scores = np.zeros((count, len(params))), np.zeros((count, 1 + len(params), len(params)))
    scored_toggles(chain.system, chain._scan, chain.stream, 0, 0, out, scores)
    return scores[:, 0]


@pytest.mark.parametrize(("is_directed", "terms"), FORMULAS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), is_tabled=st.booleans())
def test_score_is_its_definition(is_directed, terms, seed, is_tabled):
    graph, covariates = random_network(10, 0.12, is_directed, seed=seed)
    if is_tabled:
        model = ERGM(graph, " + ".join(terms), covariates=covariates)
    else:
        with untabled():
            model = ERGM(graph, " + ".join(terms), covariates=covariates)
    params = np.r_[-1.5, np.random.default_rng(seed).normal(scale=0.03, size=len(terms) - 1)]
    wanted = plain_score(graph, terms, covariates, params)

    np.testing.assert_allclose(scores_of_data(model, params, True, 1)[0], wanted, atol=1e-9)
    sampled = scores_of_data(model, params, False, 4000)
    assert (abs(sampled.mean(axis=0) - wanted) < 5 * sampled.std(axis=0) / 4000**0.5 + 1e-8).all()


@pytest.mark.parametrize("visits_all", [True, False])
@pytest.mark.parametrize("constraints", [None, "bd(maxout=2)", "blocks('group', levels2=1)"])
def test_score_has_mean_zero_and_known_products(constraints, visits_all):
    graph, _ = random_network(12, 0.0, True, seed=3)
    graph.add_edges_from([(0, 1), (1, 2), (2, 0), (3, 4), (4, 3)])
    family = ERGM(graph, "edges + mutual + ttriple", constraints=constraints).spec.family
    family.scanner._visits_all = visits_all
    draws, scores = Chains(family, Run(1, 1)).draw_scored(np.array([-2.2, 1, 0.3]), 2500, 3, 20)

    centred = draws - draws.mean(axis=(0, 1))
    scores[:, :, 1:] -= centred[..., None] * scores[:, :, :1]
    means = scores.reshape(100, 100, -1).mean(axis=1)
    assert (abs(means.mean(axis=0)) < 4.5 * means.std(axis=0) / 10).all()


def test_fit_is_the_enumerated_mle_within_its_stated_error():
    terms = ["edges", "nodematch('group')", "gwesp(0.7, fixed=TRUE)"]
    space = ergm_spaces.graph_space(
        5, False, terms, observed=[(0, 1), (1, 3), (0, 3), (2, 3), (2, 4)]
    )
    best, se, _ = space.mle(np.array(space.model.statistics()))
    fits = [space.model.fit("mcmcmle", seed=seed, n_jobs=1) for seed in range(60)]

    errors = np.array([fit.params - best for fit in fits])
    mcse = np.mean([fit.mcse for fit in fits], axis=0)
    assert (mcse < 0.03 * se).all()
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / mcse
    assert ((ratios > 0.6) & (ratios < 1.5)).all(), ratios
    assert (np.sqrt(np.mean([(fit.bse / se - 1) ** 2 for fit in fits], axis=0)) < 0.04).all()


def test_long_fits_take_more_chains_and_one_seed_gives_one_result(monkeypatch):
    monkeypatch.setattr("unnormstat.mcmc.chains._MIN_UPDATES", 1)
    counts, resize = [], Chains.resize
    monkeypatch.setattr(
        Chains, "resize", lambda self, *a: (resize(self, *a), counts.append(len(self)))
    )
    model = ERGM(random_network(30, 0.1, False, seed=1)[0], "edges + gwesp(0.3, fixed=TRUE)")

    one, many = (model.fit(seed=1, mc_tol=0.005, n_jobs=n_jobs) for n_jobs in (1, 16))
    assert max(counts) == 16
    assert one.params.equals(many.params)
