"""Each estimator of a valued ERGM, and its likelihood, against enumeration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import unnormstat as us
from tests.support.seams import inside
from tests.support.valued_spaces import COUNTS, graph_of, valued_space
from unnormstat.core.random import Streams
from unnormstat.ergm.valued import family as family_module
from unnormstat.estimators.cd import Divergence
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations.base import perturbation_for

TRUTHS = {"Poisson": [0.3, -1.0, 0.3], "Binomial(2)": [-0.5, -0.6, 0.7]}


@cache
def triads(reference):
    """All the triads, and a model of a list of them in which each comes so many times."""
    space = valued_space(3, False, COUNTS, reference)
    times = np.random.default_rng(1).multinomial(40, space.probabilities(TRUTHS[reference]))
    graphs = [graph_of(y, False) for y in np.repeat(space.outcomes, times, axis=0)]
    formula = " + ".join(COUNTS)
    return space, times, us.ERGM(graphs, formula, response="weight", reference=reference)


@pytest.mark.parametrize("method", ["mcmcmle", "nce"])
@pytest.mark.parametrize("reference", TRUTHS)
def test_likelihood_fits(reference, method):
    space, times, model = triads(reference)
    params, errors, _ = space.mle(times @ space.statistics / 40, 40)
    result = model.fit(method, seed=1, n_jobs=1)
    assert (np.abs(result.params - params) < 4.5 * result.mcse).all()
    assert_allclose(result.bse, errors, rtol=0.15)
    if method == "mcmcmle":
        expected = times @ np.log(space.probabilities(result.params))
        assert abs(result.llf - expected) < 4.5 * result.llf_mcse


@pytest.mark.parametrize("reference", TRUTHS)
def test_pseudo_likelihood(reference):
    space, times, model = triads(reference)
    states = np.array([space.key(y) for y in space.outcomes])
    differs = states[times > 0, None] != states
    is_rival = differs.sum(axis=2, keepdims=True) == differs

    def loss(params):
        energies = space.energies(params)
        totals = special.logsumexp(np.where(is_rival, energies[:, None], -np.inf), axis=1)
        return times[times > 0] @ (totals - energies[times > 0, None]).sum(axis=1)

    best = optimize.minimize(loss, np.zeros(3), jac="3-point", tol=1e-9).x
    assert_allclose(model.fit("mple", cov_type="none").params, best, atol=1e-6)


@cache
def likely_triads(reference):
    keep = (lambda y: y.max() <= 10) if reference == "Poisson" else None
    space = valued_space(3, False, COUNTS, reference, keep=keep)
    return space, np.array([space.key(y) for y in space.outcomes])


@pytest.mark.slow_except("Binomial(2)")
@pytest.mark.parametrize("reference", TRUTHS)
def test_divergence_and_discrepancy_have_their_root_at_the_truth(reference):
    """Each score is averaged over all the data that the model could give."""
    (space, states), streams = likely_triads(reference), Streams(1)
    family, chances = space.model.spec.family, space.probabilities(TRUTHS[reference])
    truth = space.model.spec.natural(TRUTHS[reference])
    equations = [
        Divergence(family, 2),
        Discrepancy(family, perturbation_for(family, None), truth, 3, 1.0),
    ]
    count, weights = 20_000 // len(states), np.ones(len(states))
    for equation in equations:
        found = []
        for eta in (truth, truth + np.r_[0.4, 0.4, 0.4, 0]):
            draws = [
                equation.draw(eta, states, weights, count, streams.new(), 1) for _ in range(30)
            ]
            means = np.array([chances @ scores[:, :3] for scores, _ in draws])
            found.append(np.abs(means.mean(axis=0)) / means.std(axis=0, ddof=1) * 30**0.5)
        assert found[0].max() < 5 < found[1].min()


def test_reciprocity_alone_is_exact():
    terms = ["sum", "smallerthan(1)", "mutual", "B(~mutual, ~equalto(2))", "nodematch('group')"]
    space, params = valued_space(3, True, terms, "Binomial(2)"), [-0.4, 0.3, 0.6, 0.5, 0.2]
    assert space.model.spec.family.exact().cost < 3**6 * 50
    assert_allclose(space.model.log_partition(params).value, space.log_partition(params))


def test_unobserved_counts():
    y = np.array([[0, 2, 1, 1], [2, 0, 0, 2], [1, 0, 0, 1], [1, 2, 1, 0]])
    missing, params = [(0, 2), (1, 3)], TRUTHS["Binomial(2)"]
    space = valued_space(4, False, COUNTS, "Binomial(2)", y, missing_dyads=missing)
    outcomes, chances = np.array(space.outcomes), space.probabilities(params)

    def agreeing(*left_out):
        is_seen = np.triu(np.ones((4, 4), bool))
        is_seen[*np.transpose([*missing, *left_out])] = False
        return chances * (outcomes == y)[:, is_seen].all(axis=1)

    assert_allclose(space.model.spec.log_likelihood(params, 1).value, np.log(agreeing().sum()))
    predicted = inside(space.model).predict(np.array(params), None, 1)
    for dyad in [(0, 1), (0, 2), (1, 2)]:
        expected = np.average(outcomes[:, *dyad], weights=agreeing(dyad))
        assert abs(predicted.iloc[dyad] - expected) < 0.08

    given = pd.DataFrame(y, dtype=float)
    given.iloc[0, 2] = given.iloc[2, 0] = given.iloc[1, 3] = given.iloc[3, 1] = np.nan
    draws = space.model.simulate(params, 4000, given=given, output="statistics", seed=1)
    expected = np.average(space.statistics, axis=0, weights=agreeing())
    assert (np.abs(draws.mean() - expected) < 5 * draws.sem()).all()


def test_a_model_too_large_to_sum_is_sampled(monkeypatch):
    options = {"response": "contexts", "reference": "Poisson"}
    exact = us.ERGM(us.datasets.zach(), "sum + absdiff('faction.id')", **options).fit()
    monkeypatch.setattr(family_module, "_CELLS_AT_ONCE", 1500)
    result = us.ERGM(us.datasets.zach(), "sum + absdiff('faction.id')", **options).fit(seed=1)
    assert result.method == "mcmcmle"
    assert (np.abs(result.params - exact.params) < 4.5 * result.mcse).all()
    assert_allclose(result.model.spec.log_likelihood(exact.params, 1).value, exact.llf)


def test_a_heavier_mode_of_high_counts_is_reported():
    """Each tie of a full graph gains 3 × 2.2, which outweighs the few ways to be sparse."""
    graph = graph_of(np.zeros((30, 30), int), False)
    model = us.ERGM(graph, "sum + transitiveweights", response="weight", reference="Binomial(3)")
    with pytest.raises(us.DegeneracyError, match="far higher counts"):
        model.simulate([-14.0, 16.2], seed=1)
    model.simulate([-14.0, 5.0], seed=1)


def test_log_partition_where_no_independent_model_fits():
    """These counts are too spread out for any Conway–Maxwell–Poisson distribution."""
    y, terms = np.array([[0, 9, 0], [9, 0, 0], [0, 0, 0]]), ["sum", "CMP", COUNTS[-1]]
    space, params = valued_space(3, False, terms, "Geometric", y), [-1.0, -0.3, 0.5]
    found = space.model.log_partition(params, tol=0.02, seed=1)
    assert abs(found.value - space.log_partition(params)) < 4.5 * found.mcse
