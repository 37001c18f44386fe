"""Frequency weights against repeated rows, and sampling weights against their definition."""

from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us
from unnormstat.core.run import Run
from unnormstat.postfit.refits import DataSets

COUNTS = np.array([60, 9, 14, 21, 5, 30, 11, 150])
PATTERNS = pd.DataFrame((np.arange(8)[:, None] >> np.arange(3)) & 1, list("stuvwxyz"), list("abc"))


def chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


def normal(x):
    return x[0], x[0] ** 2


def both(build, table, counts):
    return build(table, weights=counts), build(table.iloc[np.repeat(range(len(table)), counts)])


@cache
def models(kind):
    """With frequency weights, and with repeated rows."""
    if kind == "real":
        values = pd.DataFrame(np.linspace(-2, 3, 8))
        return both(
            lambda x, **w: us.ExponentialFamily(x, normal, support="real", **w), values, COUNTS
        )
    if kind == "own":
        return both(lambda x, **w: us.ExponentialFamily(x, chain, **w), PATTERNS, COUNTS)
    if kind == "gaps":
        gaps = pd.DataFrame([[1, np.nan, 0], [np.nan, np.nan, 1]], columns=list("abc"))
        return both(us.PairwiseIsing, pd.concat([PATTERNS, gaps]), np.r_[COUNTS, 40, 25])
    return both(us.PairwiseIsing, PATTERNS, COUNTS)


@pytest.mark.parametrize("cov_type", ["auto", "sandwich"])
@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("items", "exact"),
        ("items", "mple"),
        ("gaps", "exact"),
        ("own", "exact"),
        ("own", "mple"),
        ("real", "sm"),
    ],
)
def test_counts_equal_repeated_rows(kind, method, cov_type):
    counted, repeated = (
        model.fit(method, cov_type=cov_type, ridge=0.5, seed=1) for model in models(kind)
    )
    np.testing.assert_allclose(counted.params, repeated.params, rtol=1e-5)
    np.testing.assert_allclose(counted.cov_params(), repeated.cov_params(), rtol=1e-5)
    np.testing.assert_allclose(counted.model.statistics(), repeated.model.statistics())
    assert counted.nobs == repeated.nobs
    assert counted.bic == pytest.approx(repeated.bic, abs=1e-6 + 12 * counted.llf_mcse)


@pytest.mark.parametrize(
    ("kind", "method"),
    [("gaps", "mcmcmle"), ("own", "nce"), ("own", "cd"), ("own", "ed"), ("real", "ed")],
)
def test_counts_equal_repeated_rows_by_simulation(kind, method):
    counted, repeated = (model.fit(method, seed=1, mc_tol=0.05) for model in models(kind))
    assert (
        abs(counted.params - repeated.params) < 4.5 * np.hypot(counted.mcse, repeated.mcse)
    ).all()
    np.testing.assert_allclose(counted.bse, repeated.bse, rtol=0.08)


def test_simulated_llf_counts_each_incomplete_row(monkeypatch):
    model = models("gaps")[0]
    exact = model.fit()
    wanted = exact.llf
    monkeypatch.setattr(type(model.spec.family), "is_cheap_exactly", lambda *_: False)
    found = model.spec.log_likelihood(exact.params, 1)
    assert found.mcse > 0
    assert abs(found.value - wanted) < 4.5 * found.mcse + 1e-8


def test_what_follows_a_fit_counts_every_row():
    counted, repeated = (model.fit() for model in models("items"))
    ours, theirs = (fit.gof(50, seed=1).table for fit in (counted, repeated))
    pd.testing.assert_series_equal(ours["observed"], theirs["observed"])
    assert ours["mean"]["Population counts"].sum() == pytest.approx(COUNTS.sum())
    assert counted.with_coding("pm1").llf == pytest.approx(repeated.llf)
    for kind in ("parametric", "rows"):
        spread = counted.bootstrap(100, kind=kind, seed=1, n_jobs=1).bse
        assert (spread / counted.bse).mean() == pytest.approx(1, abs=0.25)
    sparse = [model.fit_regularized().params for model in models("items")]
    np.testing.assert_allclose(*sparse, atol=1e-6)


def test_simulated_data_have_the_gaps_of_every_copy():
    counted, repeated = models("gaps")
    simulated = DataSets(counted.spec, np.zeros(6), Run(1))(0, 2).as_model()
    np.testing.assert_array_equal(simulated.endog.isna(), repeated.endog.isna())


@pytest.mark.slow
def test_posterior_of_counts():
    table = pd.DataFrame({"a": [0, 1, np.nan], "b": [1, 0, 1]})
    model = us.ExponentialFamily(table, lambda x: (x.sum(),), weights=[6, 14, 10])
    fit, draws = model.fit(), model.posterior(seed=1).draws.iloc[:, 0]
    assert draws.mean() == pytest.approx(np.log(30 / 20), abs=0.2 * fit.bse.iloc[0])
    assert draws.std() == pytest.approx(fit.bse.iloc[0], rel=0.15)


@given(st.lists(st.integers(0, 5), min_size=8, max_size=8).filter(any), st.randoms())
def test_weights_are_matched_by_label_and_zeros_left_out(counts, random):
    series = pd.Series(counts, PATTERNS.index).iloc[random.sample(range(8), 8)]
    wanted = both(us.PairwiseIsing, PATTERNS, counts)[1].statistics()
    for model in (
        us.PairwiseIsing(PATTERNS, weights=series),
        us.PairwiseIsing(PATTERNS.assign(n=series), weights="n"),
    ):
        pd.testing.assert_series_equal(model.statistics(), wanted)


def test_a_row_of_weight_zero_cannot_make_an_estimate_exist():
    with pytest.raises(us.NoEstimateError, match="empty cell"):
        us.PairwiseIsing(PATTERNS, weights=[1, 1, 1, 0, 1, 1, 1, 0]).fit()


def survey(scale=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(200, 2)), columns=list("ab"))
    weights = rng.uniform(0.5, 1.5, 200) * (1 + table["a"] * table["b"])
    return table, weights, us.PairwiseIsing(table, weights=scale * weights, weight_type="sampling")


@pytest.mark.parametrize("method", ["exact", "mple", "mcmcmle", "nce", "cd", "ed"])
def test_sampling_weights_give_the_survey_odds_ratio(method):
    """Two items are saturated, so every method has the same answer."""
    table, weights, model = survey(scale=1000.0)
    cells = table["a"] * 2 + table["b"]
    totals, squares = weights.groupby(cells).sum(), (weights**2).groupby(cells).sum()
    fit = model.fit(method, seed=1, mc_tol=0.05)
    assert (fit.cov_type, fit.nobs) == ("sandwich", 200)
    wanted = np.log(totals) @ [1, -1, -1, 1]
    assert fit.params.iloc[2] == pytest.approx(wanted, abs=1e-6 + 4.5 * fit.mcse.iloc[2])
    rel = 0.06 if fit.mcse.any() else 1e-6
    assert fit.bse.iloc[2] == pytest.approx(np.sqrt((squares / totals**2).sum()), rel=rel)


def test_sampling_weights_refuse_what_needs_a_likelihood():
    model = survey()[2]
    fit = model.fit()
    with pytest.warns(UserWarning, match="no AIC"):
        assert np.isnan(fit.aic)
    assert "AIC" not in str(fit.summary())
    refused = [
        fit.gof,
        fit.bootstrap,
        model.posterior,
        model.fit_regularized,
        lambda: fit.conf_int(method="profile"),
        lambda: model.study(fit.params, ["mle"], replicates=2),
        lambda: us.compare_groups(fit, fit, permutations=9),
    ]
    for call in refused:
        with pytest.raises(ValueError, match="ampling weights"):
            call()
    spread = fit.bootstrap(100, kind="rows", seed=1, n_jobs=1).bse
    assert (spread / fit.bse).mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (COUNTS / 7, "weight_type='sampling'"),
        (-COUNTS, "not negative"),
        (0 * COUNTS, "All weights are 0"),
        (COUNTS[:3], "3 values, for 8 rows"),
        (np.r_[np.nan, COUNTS[1:]], "no value for the rows 's'"),
        (COUNTS.astype(str), "must be numbers"),
        (COUNTS * 1e12, "the limit is"),
        ("n", "no column"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(us.DataError, match=message):
        us.PairwiseIsing(PATTERNS, weights=weights)


def test_fits_with_other_weights_are_of_other_data():
    restricted = us.PairwiseIsing(PATTERNS, graph=nx.path_graph("abc"), weights=COUNTS + 1).fit()
    with pytest.raises(ValueError, match="same data"):
        models("items")[0].fit().compare_lr_test(restricted)


def test_weights_are_saved(tmp_path):
    with_zero = us.ExponentialFamily(PATTERNS, chain, weights=np.r_[0, COUNTS[1:]])
    for model, functions in (
        (survey()[2], {}),
        (models("gaps")[0], {}),
        (with_zero, {"statistics": chain}),
    ):
        fit = model.fit()
        fit.save(tmp_path / "a.fit")
        loaded = us.load(tmp_path / "a.fit", **functions)
        np.testing.assert_allclose(loaded.model.fit().bse, fit.bse)


def test_a_saved_fit_with_weights_and_clusters_still_opens():
    fit = us.load(Path(__file__).parents[1] / "saved/weighted.v1.fit")
    assert (fit.nobs, fit.cov_type) == (1000, "cluster")
    np.testing.assert_allclose(fit.model.fit(**fit.record.settings).bse, fit.bse)
