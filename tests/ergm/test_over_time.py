"""btergm's terms, against a logistic regression that is written out dyad by dyad."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import unnormstat as us
from tests.support.seams import inside
from tests.support.untabled_spaces import untabled

N, T = 12, 6


def series(is_directed=True):
    """Node k is away from network k."""
    waves = [nx.gnp_random_graph(N, 0.35, seed=k, directed=is_directed) for k in range(T)]
    for k, wave in enumerate(waves):
        nx.set_node_attributes(wave, {node: node % 2 for node in wave}, "group")
        wave.remove_node(k)
    return waves


WAVES = series()
X = [pd.DataFrame(x + x.T) for x in np.random.default_rng(0).normal(size=(T, N, N))]
#: For each term, the lag that it needs and its value for the dyad (i, j) of network k.
TERMS = {
    "memory": (1, lambda w, k, i, j: 2 * w[k - 1].has_edge(i, j) - 1),
    "memory('autoregression', 2)": (2, lambda w, k, i, j: w[k - 2].has_edge(i, j)),
    "memory(type='innovation', lag=3)": (3, lambda w, k, i, j: 1 - w[k - 3].has_edge(i, j)),
    "memory('loss')": (1, lambda w, k, i, j: -1 * w[k - 1].has_edge(i, j)),
    "delrecip": (1, lambda w, k, i, j: w[k - 1].has_edge(j, i)),
    "delrecip(TRUE, lag=2)": (2, lambda w, k, i, j: 2 * w[k - 2].has_edge(j, i) - 1),
    "timecov": (0, lambda w, k, i, j: k + 1),
    "timecov(x, 3, 5, function(t) log(t))": (
        0,
        lambda w, k, i, j: X[k].loc[i, j] * np.log(k + 1) * (3 <= k + 1 <= 5),
    ),
    "edgecov(x)": (0, lambda w, k, i, j: X[k].loc[i, j]),
    "F(~memory, ~nodematch('group'))": (
        1,
        lambda w, k, i, j: (2 * w[k - 1].has_edge(i, j) - 1) * (i % 2 == j % 2),
    ),
    "S(~delrecip, ~group == 1)": (1, lambda w, k, i, j: w[k - 1].has_edge(j, i) * (i * j % 2)),
    "Persist(~edges)": (1, lambda w, k, i, j: w[k - 1].has_edge(i, j)),
}


def by_dyad(waves, terms, first=None):
    lags = {TERMS[term][0] for term in terms} - {0} or ({1} if first is None else set())
    pairs = permutations if waves[0].is_directed() else combinations
    rows = [
        [waves[k].has_edge(i, j), 1, *(TERMS[term][1](waves, k, i, j) for term in terms)]
        for k in range(max(lags) if first is None else first, T)
        for i, j in pairs([v for v in waves[k] if all(v in waves[k - lag] for lag in lags)], 2)
    ]
    return np.array(rows, float)[:, 0], np.array(rows, float)[:, 1:]


@pytest.mark.parametrize(
    "terms",
    [
        ["memory", "delrecip", "timecov", "edgecov(x)"],
        ["memory('autoregression', 2)", "timecov(x, 3, 5, function(t) log(t))"],
        ["memory(type='innovation', lag=3)", "delrecip(TRUE, lag=2)", "edgecov(x)", "timecov"],
        ["memory('loss')", "F(~memory, ~nodematch('group'))", "S(~delrecip, ~group == 1)"],
        ["Persist(~edges)", "memory('autoregression', 2)"],
    ],
    ids=" + ".join,
)
def test_fit_is_the_regression_on_earlier_networks(terms):
    y, design = by_dyad(WAVES, terms)
    expected, formula = sm.Logit(y, design).fit(disp=False), " + ".join(["edges", *terms])
    with untabled():
        compact = us.TERGM(WAVES, formula, covariates={"x": X})
    for model in (us.TERGM(WAVES, formula, covariates={"x": X}), compact):
        fit = model.fit()
        assert fit.nobs == len(y)
        assert_allclose(model.statistics(), y @ design)
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], atol=1e-6)


def test_undirected():
    waves = series(is_directed=False)
    y, design = by_dyad(waves, ["memory", "memory('autoregression', 2)"])
    found = us.TERGM(waves, "edges + memory + memory('autoregression', 2)").statistics()
    assert found.to_dict() == dict(
        zip(["edges", "memory.stability", "memory.autoregression.lag2"], y @ design, strict=True)
    )


def test_without_a_lag_a_list_keeps_the_first_network():
    assert "ERGM(networks" in " ".join(inside(us.TERGM(WAVES, "edges + timecov")).notes())
    assert "ERGM(networks" not in " ".join(inside(us.TERGM(WAVES, "edges + memory")).notes())
    y, design = by_dyad(WAVES, terms := ["timecov", "edgecov(x)"], first=0)
    model = us.ERGM(WAVES, " + ".join(["edges", *terms]), covariates={"x": X})
    assert_allclose(model.statistics(), y @ design)


@pytest.mark.parametrize(
    "term",
    [
        "timecov(transform=function(t) t^2 + c0)",
        "timecov(transform=function(k) {return(k * k + 1)})",
        "timecov(transform=\\(t) 1 + t^2)",
        us.terms.timecov(transform="t^2 + c0"),
    ],
)
def test_spellings_of_a_transform(term):
    ties = [sum(k - 1 not in tie for tie in WAVES[k].edges) for k in range(1, T)]
    found = us.TERGM(WAVES, term, variables={"c0": 1, "t": 99}).statistics().item()
    assert found == np.dot(ties, np.arange(2, T + 1) ** 2 + 1)


def test_a_long_lag_with_held_out_networks_and_saving(tmp_path):
    formula = "edges + memory('autoregression', lag=k) + timecov + edgecov(x)"
    whole = us.TERGM(WAVES, formula, covariates={"x": X}, variables={"k": 2})
    fit = us.TERGM(WAVES[:5], formula, covariates={"x": X[2:5]}, variables={"k": 2}).fit()
    last = WAVES[5].copy()
    last.graph["x"] = X[5]
    held_out = fit.model.statistics([*WAVES[3:5], last])
    assert_allclose(held_out, whole.statistics() - fit.model.statistics())
    assert_allclose(fit.model.statistics(WAVES[:5]), fit.model.statistics())
    with pytest.raises(us.DataError, match="at least 3 networks"):
        fit.logpdf([WAVES[4], last])
    fit.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").model.statistics().equals(fit.model.statistics())


def test_resampled_transitions_keep_their_times_and_their_pasts():
    formula = "edges + memory('autoregression', lag=2) + timecov + edgecov(x)"
    spec = us.TERGM(WAVES, formula, covariates={"x": X}).spec
    each = [spec.coding.resampled(spec, counts).statistics for counts in np.eye(T - 2, dtype=int)]
    assert_allclose(np.sum(each, axis=0), spec.statistics)
    assert_allclose(
        spec.coding.resampled(spec, np.array([0, 3, 0, 1])).statistics, 3 * each[1] + each[3]
    )


def test_a_forecast_looks_back_by_the_lag():
    waves = [nx.gnp_random_graph(8, 0.5, seed=k) for k in range(4)]
    model = us.TERGM(waves, "memory(lag=2) + timecov(minimum=8, transform=function(t) 1)")
    (future,) = model.simulate([30.0, -90.0], time_slices=4, seed=1)
    expected = [*(set(waves[k].edges) for k in (2, 3, 2)), set()]
    assert [set(graph.edges) for graph in future] == expected
    before = nx.to_numpy_array(waves[0])
    chances = us.TERGM(waves, "memory(lag=2)").fit().predict()[0].to_numpy()
    theta = us.TERGM(waves, "memory(lag=2)").fit().params.item()
    is_dyad = ~np.eye(8, dtype=bool)
    assert_allclose(chances[is_dyad], expit(theta * (2 * before - 1))[is_dyad])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("memory(lag=0)", "at least 1"),
        ("memory(lag=6)", "at least 7 networks"),
        ("memory('old')", "stability"),
        ("Cross('~memory(lag=6)')", "at least 7 networks"),
        ("timecov(transform=function(t) log(t - 2))", "finite number at time 2"),
        ("timecov(transform=function(t) t * u)", "variables="),
        ("timecov(transform=2)", r"function\(t\)"),
        ("memory(lag=2) + edgecov(short)", "6 networks, or for each of the 4"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        us.TERGM(WAVES, formula, covariates={"short": X[1:]})


def test_lags_need_a_series():
    with pytest.raises(us.FormulaError, match="in a TERGM"):
        us.ERGM(WAVES, "edges + memory")
