"""A table whose rows repeat is fitted by its distinct rows, and gives what every row would."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us
from unnormstat.inputs.weights import RepeatedRows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def pairs(x):
    return x[0], x[1] + x[2], x[0] * x[1]


def poisson(x):
    return x[0], -(x[0] ** 2)


def table_of(kind, n=240):
    rng = np.random.default_rng(0)
    index = [f"r{k}" for k in rng.permutation(n)]
    if kind == "count":
        return pd.DataFrame({"a": rng.poisson(2, n)}, index), poisson, "count"
    if kind == "real":
        return pd.DataFrame({"a": rng.normal(size=n).round(1)}, index), poisson, "real"
    table = pd.DataFrame(rng.random((n, 3)) < 0.3, index, list("abc")).astype(float)
    if kind == "gaps":
        table = table.mask(rng.random(table.shape) < 0.15)
        table.iloc[5] = np.nan
    return table, pairs, "binary"


def findings(kind, method, errors, weight_type):
    table, statistics, support = table_of(kind)
    weights = {"weights": 1 + np.arange(len(table)) % 3, "weight_type": weight_type}
    model = us.ExponentialFamily(
        table, statistics, support=support, **weights if weight_type else {}
    )
    groups = pd.Series(np.arange(len(table)) // 8, table.index)[::-1]
    keywords = {"cluster": {"groups": groups}, "hac": {"maxlags": 2}}.get(errors)
    fit = model.fit(method, cov_type=errors, cov_kwds=keywords, seed=1)
    found = [fit.params, fit.cov_params(), fit.conf_int(), model.statistics(), model.endog]
    if method == "mle":
        found += [fit.logpdf(table.dropna(how="all")[::-2]), pd.Series([fit.llf, fit.nobs])]
    if errors != "hac" and kind != "real":
        found.append(fit.bootstrap(4, kind="rows", seed=1, n_jobs=1).draws)
    return [pd.DataFrame(part) for part in found], repr(model)


@pytest.mark.parametrize(
    "case",
    [
        ("binary", "mle", "auto", None),
        ("binary", "mle", "hac", None),
        ("binary", "mle", "sandwich", "sampling"),
        ("binary", "mple", "auto", None),
        ("binary", "mple", "cluster", "frequency"),
        ("gaps", "mle", "sandwich", "frequency"),
        ("gaps", "mle", "cluster", None),
        ("count", "mle", "sandwich", None),
        ("real", "sm", "sandwich", None),
        ("real", "sm", "cluster", None),
    ],
    ids=str,
)
def test_merging_changes_no_result(case, monkeypatch):
    merged, description = findings(*case)
    monkeypatch.setattr(RepeatedRows, "kinds", property(lambda self: np.arange(len(self.data))))
    whole, wanted = findings(*case)
    assert description == wanted
    for ours, theirs in zip(merged, whole, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("method", ["mcmcmle", "cd", "ed", "nce"])
def test_simulated_fits_agree_with_the_exact_one(method):
    model = us.ExponentialFamily(table_of("binary", 20_000)[0], pairs)
    exact, fit = model.fit("exact"), model.fit(method, seed=1, mc_tol=0.2)
    assert fit.converged
    assert (abs(fit.params - exact.params) < 2 * fit.bse).all()
    assert (fit.bse / exact.bse).between(0.9, 3).all()


def test_a_saved_fit_keeps_every_row_in_its_place(tmp_path):
    model = us.ExponentialFamily(table_of("gaps")[0], pairs)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(240) // 8})
    fit.save(tmp_path / "fit")
    loaded = us.load(tmp_path / "fit", statistics=pairs)
    assert str(loaded.summary()) == str(fit.summary())
    assert "Weights" not in str(fit.summary())
    pd.testing.assert_frame_equal(loaded.model.endog, model.endog)


@given(st.lists(st.tuples(*3 * [st.sampled_from([0.0, 1.0, np.nan])], st.integers(0, 1))))
def test_merged_rows_count_the_rows_of_each_group(rows):
    table = pd.DataFrame([(0, 0, 0, 0), (1, 1, 1, 0), *rows], dtype=float).dropna(thresh=2)
    spec = us.ExponentialFamily(table[[0, 1, 2]], pairs).spec
    family, groups = spec.family.merged(table[3].to_numpy(int))
    written = spec.coding.endog(spec.with_sample(family.sample)).assign(group=groups)
    again = written.to_numpy(float).repeat(family.freq_weights, axis=0)
    assert sorted(map(str, again)) == sorted(map(str, table.to_numpy()))
    assert len(spec.family.merged()[0].data) <= 1.5 * len(table[[0, 1, 2]].drop_duplicates())


def test_only_the_distinct_rows_are_worked_on(monkeypatch):
    monkeypatch.setattr("unnormstat.custom.model.MAX_CELLS", 12 * 3 * 3)
    model = us.ExponentialFamily(table_of("binary", 5000)[0], pairs)
    sizes, real = [], type(model.spec.family).pseudo_likelihood

    def counting(family, states, unobserved=None):
        sizes.append(len(states))
        return real(family, states, unobserved)

    monkeypatch.setattr(type(model.spec.family), "pseudo_likelihood", counting)
    model.fit("mple")
    assert 0 < max(sizes) <= 12


def test_an_estimator_of_ones_own_sees_every_row():
    class Unweighted(us.estimators.MEstimator):
        def objective(self, family, sample):
            return family.pseudo_likelihood(sample.states)

    model = us.ExponentialFamily(table_of("binary")[0], pairs)
    np.testing.assert_allclose(model.fit(Unweighted()).params, model.fit("mple").params)
