"""Shared options, studies of wrong models, densities, and the loss of energy discrepancy."""

import math
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import unnormstat as us
from tests.support.small_models import graph, items, lattices
from unnormstat.perturbations import Bernoulli

STATES = np.array(list(product([0, 1], repeat=3)))
ROWS = STATES[[0, 0, 0, 1, 2, 3, 3, 4, 6, 7, 7, 7]]


def chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


STATISTICS = np.array([chain(x) for x in STATES], float)


def test_compare_shares_options_that_a_method_can_override():
    model = items().model
    found = model.compare({"mple": {}, "exact": {"ridge": 0.0}}, ridge=2.0, cov_type="sandwich")
    pd.testing.assert_series_equal(found["mple"].params, model.fit("mple", ridge=2.0).params)
    pd.testing.assert_series_equal(found["exact"].bse, model.fit(cov_type="sandwich").bse)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"method": "cd", "sweeps": -1}, "sweeps must be"),
        ({"method": "ed", "perturbation": "grd"}, "Did you mean 'grid'"),
        ({"method": "sm"}, "for continuous data"),
        ({"method": "mple", "cov_type": "cluster"}, "needs cov_kwds"),
        ({"method": "mple", "start_params": [0]}, "start_params needs"),
        ({"method": "mple", "max_time": -1}, "max_time must be"),
    ],
)
def test_compare_checks_every_method_before_the_first_fit(monkeypatch, last, message):
    monkeypatch.setattr(us.PairwiseIsing, "fit", lambda *_, **__: pytest.fail("A fit began."))
    with pytest.raises(ValueError, match=message):
        items().model.compare({"exact": {}, "last": last})


def test_a_study_takes_its_data_from_a_simulator():
    drawn = []

    def simulator(rng):
        drawn.append(
            pd.DataFrame({"a": rng.random(300) < 0.3}, pd.Index(np.arange(300) // 6, name="school"))
        )
        return drawn[-1]

    plans = {"mle": {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}}
    model = us.PairwiseIsing(pd.DataFrame({"a": [0, 1]}))
    study = model.study([np.log(3 / 7)], plans, replicates=5, simulator=simulator, seed=1, n_jobs=1)
    means = np.array([rows["a"].mean() for rows in drawn[-5:]])
    np.testing.assert_allclose(study.estimates["coef"], np.log(means / (1 - means)))
    with pytest.raises(us.DataError, match="lack the model's columns"):
        model.study([0.0], ["mle"], replicates=5, simulator=lambda _: pd.DataFrame({"b": [0, 1]}))


def test_logpdf_of_rows_with_and_without_gaps():
    fit = us.ExponentialFamily(ROWS, chain).fit()
    wanted = STATISTICS @ fit.params - logsumexp(STATISTICS @ fit.params)
    np.testing.assert_allclose(fit.logpdf(STATES), wanted)
    new = pd.DataFrame([[1, np.nan, 0], [np.nan] * 3], index=["x", "y"])
    found = fit.logpdf(new)
    assert list(found.index) == ["x", "y"]
    np.testing.assert_allclose(found, [logsumexp(wanted[[4, 6]]), 0], atol=1e-12)


@pytest.mark.parametrize("build", [items, lattices, graph])
def test_logpdf_adds_up_to_llf_and_llnull_is_uniform(build):
    space = build()
    fit, n = space.model.fit("exact"), space.model.spec.family.n_obs
    assert (len(fit.logpdf()), fit.logpdf().sum()) == (n, pytest.approx(fit.llf))
    assert fit.llnull == pytest.approx(-n * np.log(len(space.outcomes)))


def test_logpdf_of_continuous_data():
    x = np.random.default_rng(0).normal(1, 2, 50)
    fit = us.ExponentialFamily(x, lambda x: (x[0], x[0] ** 2), support="real").fit(
        "sm", cov_type="none", seed=1
    )
    wanted = stats.norm.logpdf([0, 3], x.mean(), x.std())
    np.testing.assert_allclose(fit.logpdf([0.0, 3.0]), wanted, atol=1e-5 + 5 * fit.llf_mcse / 50)
    with pytest.warns(UserWarning, match="no distribution"):
        assert np.isnan(fit.llnull)


def test_logpdf_of_counts_with_a_gap():
    def poisson_base(x):
        return -math.lgamma(x[0] + 1.0) - math.lgamma(x[1] + 1.0)

    counts = np.random.default_rng(0).poisson(2.0, (40, 2))
    model = us.ExponentialFamily(
        counts, lambda x: (x.sum(),), support="count", log_base=poisson_base
    )
    fit = model.fit("mple", cov_type="none", seed=1)
    found, wanted = fit.logpdf([[3, np.nan]]).item(), stats.poisson.logpmf(3, counts.mean())
    assert found == pytest.approx(wanted, abs=1e-6 + 5 * fit.llf_mcse / 40)


def test_logpdf_of_a_network_that_an_infinite_estimate_rules_out():
    network = nx.path_graph(6)
    nx.set_node_attributes(network, dict(enumerate("ababab")), "team")
    with pytest.warns(us.BoundaryWarning):
        fit = us.ERGM(network, "edges + nodematch('team')").fit()
    other = network.copy()
    other.add_edge(0, 3)
    assert fit.logpdf(other).item() == pytest.approx(fit.llf + np.log(5 / 4))
    other.add_edge(0, 2)
    assert fit.logpdf(other).item() == -np.inf


def enumerated_loss(params, rate, w=1.0):
    """With one alternative, which differs from x wherever just one of the two stages flips."""
    differs = 2 * rate * (1 - rate)
    distances = (ROWS[:, None] != STATES).sum(axis=2)
    gains = STATISTICS @ params - np.array([chain(x) for x in ROWS]) @ params[:, None]
    return (
        (differs**distances * (1 - differs) ** (3 - distances) * np.log(w + np.exp(gains)))
        .sum(1)
        .mean()
    )


@pytest.mark.parametrize(("rate", "w"), [(0.1, 1.0), (0.6, 2.0), (None, 1.0)])
def test_energy_discrepancy_is_its_definition(rate, w):
    params, model = np.array([-0.8, 1.5]), us.ExponentialFamily(ROWS, chain)
    found = model.energy_discrepancy(params, perturbation=Bernoulli(rate), m=1, w=w, seed=1)
    assert 0 < found.mcse < 0.01
    assert (
        abs(found.value - enumerated_loss(params, rate or 1 - np.exp(-1 / 3), w)) < 5 * found.mcse
    )


def test_energy_discrepancy_allows_for_offsets():
    """Gibbs steps under the pilot make every candidate equally likely to be the datum there."""
    model = us.ExponentialFamily(ROWS, chain)
    found = model.energy_discrepancy(
        model.fit("mple", cov_type="none").params, perturbation="gibbs", seed=1
    )
    assert found.value == pytest.approx(np.log(5))


def test_a_fit_at_a_chosen_rate_minimises_that_loss():
    options = {"perturbation": Bernoulli(0.3), "m": 1, "cov_type": "none"}
    fit = us.ExponentialFamily(ROWS, chain).fit("ed", **options, seed=1)
    wanted = optimize.minimize(enumerated_loss, np.zeros(2), args=(0.3,), tol=1e-9).x
    assert (abs(fit.params - wanted) < 4.5 * fit.mcse).all()
    with pytest.raises(ValueError, match="below 1"):
        Bernoulli(1.0)


def test_ridge_leaves_unpenalized_parameters_alone(tmp_path):
    model = us.ExponentialFamily(ROWS, chain, names=["field", "bond"], unpenalized=["field"])
    total = model.statistics().to_numpy()
    wanted = optimize.minimize(
        lambda p: 12 * logsumexp(STATISTICS @ p) - p @ total + 1.5 * p[1] ** 2, [0, 0]
    ).x
    model.fit(ridge=3).save(tmp_path / "a.fit")
    np.testing.assert_allclose(
        us.load(tmp_path / "a.fit", statistics=chain).model.fit(ridge=3).params, wanted, atol=1e-5
    )
    with pytest.raises(ValueError, match="Did you mean 'field'"):
        us.ExponentialFamily(ROWS, chain, names=["field", "bond"], unpenalized=["feild"])
