"""Ordinal and nominal items, against enumeration and against the binary model."""

from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import unnormstat as us
from tests.support.level_equations import cd_root, ed_scores, pseudo_likelihood_maximum
from tests.support.level_spaces import TRUTH, level_space, level_statistics
from unnormstat.core.run import Run
from unnormstat.items.lasso import MultinomialPath

KINDS = pytest.mark.parametrize("kind", TRUTH)
AGREEMENT = pd.CategoricalDtype(["never", "rarely", "often", "always"], ordered=True)


def draws(kind, n, seed=0):
    space = level_space(kind)
    rows = np.random.default_rng(seed).choice(space.outcomes, n, p=space.probabilities(TRUTH[kind]))
    return pd.DataFrame(rows, columns=list("abc"))


@cache
def sample(kind):
    return level_space(kind, draws(kind, 600))


def true_mle(kind):
    space = sample(kind)
    return space.mle(
        np.mean([space.definition(x) for x in space.model.spec.family.data], axis=0), 600
    )


@given(st.lists(st.integers(2, 5), min_size=2, max_size=5), st.sampled_from(list(TRUTH)))
def test_rows_of_statistics_follow_their_definition(levels, kind):
    rng = np.random.default_rng(0)
    data = np.column_stack([rng.permutation(np.arange(12) % count) for count in levels])
    family = us.PairwisePotts(data, interaction=kind).spec.family
    picks = rng.integers(12, size=10_500)  # enough for sums by matrix products
    wanted = np.array([level_statistics(x, kind, levels) for x in data])[picks]
    rows, eta = family.rows(family.data[picks]), rng.normal(size=wanted.shape[1])
    weights = rng.normal(size=len(picks))
    np.testing.assert_array_equal(rows.dense(slice(50)), wanted[:50])
    np.testing.assert_allclose(rows.dot(eta), wanted @ eta, atol=1e-10)
    np.testing.assert_allclose(rows.total(weights), weights @ wanted, atol=1e-8)


@KINDS
def test_exact_fit_is_the_enumerated_mle(kind):
    coef, se, llf = true_mle(kind)
    result = sample(kind).model.fit()
    np.testing.assert_allclose(result.params, coef, atol=1e-5)
    np.testing.assert_allclose(result.bse, se, rtol=1e-4)
    assert result.llf == pytest.approx(llf, abs=1e-7)
    assert result.params.index[-1] == {"ordinal": "J[b,c]", "nominal": "J[b=1,c=3]"}[kind]


@KINDS
@pytest.mark.parametrize("options", [{"method": "mcmcmle"}, {"method": "nce"}], ids=str)
def test_monte_carlo_likelihood_methods_reach_the_mle(kind, options):
    coef, se, _ = true_mle(kind)
    result = sample(kind).model.fit(seed=1, mc_tol=0.1, **options)
    assert (np.abs(result.params - coef) < 4.5 * result.mcse).all()
    np.testing.assert_allclose(result.bse, se, rtol=0.15)


@KINDS
def test_pseudo_likelihood_has_its_enumerated_maximum_and_sandwich(kind):
    space = sample(kind)
    result, family = space.model.fit("mple"), space.model.spec.family
    np.testing.assert_allclose(result.params, pseudo_likelihood_maximum(space), atol=1e-6)
    outcomes = np.array(space.outcomes)
    own = (family.data[:, None] == outcomes).all(axis=2).argmax(axis=1)
    differs = outcomes[:, None] != outcomes

    def scores(params):
        weights = (differs.sum(axis=2, keepdims=True) == differs).T * space.probabilities(params)
        means = weights @ space.statistics / weights.sum(axis=2, keepdims=True)
        return (space.statistics - means).sum(axis=0)[own]

    slope = optimize.approx_fprime(
        result.params.to_numpy(), lambda at: scores(at).sum(axis=0), 1e-6
    )
    influence = scores(result.params.to_numpy()) @ np.linalg.inv(slope)
    np.testing.assert_allclose(result.bse, np.linalg.norm(influence, axis=0), rtol=2e-3)


@KINDS
def test_contrastive_divergence_and_energy_discrepancy_have_their_equations(kind):
    space = sample(kind)
    result = space.model.fit("cd", sweeps=2, seed=1, mc_tol=0.1)
    assert (np.abs(result.params - cd_root(space, updates=6)) < 4.5 * result.mcse).all()
    at_truth, elsewhere = ed_scores(space, TRUTH[kind], "bernoulli")
    assert np.abs(at_truth).max() < 5.5 < np.abs(elsewhere).max()


@KINDS
def test_missing_answers_are_summed_over_and_predicted(kind):
    space, data = sample(kind), draws(kind, 300).astype(float)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.15).dropna(how="all")
    outcomes, rows = np.array(space.outcomes), data.to_numpy()[:, None]
    matches = (rows == outcomes) | np.isnan(rows)

    def loss(params):
        return -np.log(matches.all(axis=2) @ space.probabilities(params)).sum()

    best, model = optimize.minimize(loss, TRUTH[kind]), us.PairwisePotts(data, interaction=kind)
    exact, sampled = model.fit(), model.fit("mcmcmle", seed=1, mc_tol=0.15)
    np.testing.assert_allclose(exact.params, best.x, atol=1e-3)
    assert exact.llf == pytest.approx(-best.fun)
    assert (np.abs(sampled.params - best.x) < 4.5 * sampled.mcse).all()
    weights = matches[:, :, :2].all(axis=2) * space.probabilities(exact.params)
    wanted = weights @ (outcomes[:, [2]] == range(4)) / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(exact.predict()["c"], wanted, atol=1e-10)


@KINDS
def test_two_levels_are_the_binary_model(kind):
    votes = us.datasets.house_votes().iloc[:, :7].dropna()
    potts, ising = us.PairwisePotts(votes, interaction=kind), us.PairwiseIsing(votes)
    for fit in (
        lambda model: model.fit(ridge=1),
        lambda model: model.fit("mple", ridge=1, cov_type="sandwich"),
        lambda model: model.fit_regularized(rule="or"),
        lambda model: model.fit_regularized(thresholds="means"),
    ):
        ours, theirs = fit(potts), fit(ising)
        np.testing.assert_allclose(ours.params, theirs.params, atol=2e-3)
        np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
        pd.testing.assert_frame_equal(ours.couplings(), theirs.couplings(), atol=2e-3)


@pytest.mark.parametrize("method", ["exact", "mple"])
def test_weights_ridge_and_graph(method):
    table = draws("ordinal", 600)
    counted = us.PairwisePotts(table.value_counts().reset_index(), weights="count")
    fits = [model.fit(method, ridge=5) for model in (counted, sample("ordinal").model)]
    np.testing.assert_allclose(fits[0].params, fits[1].params, atol=1e-7)
    np.testing.assert_allclose(fits[0].bse, fits[1].bse, rtol=1e-6)
    chain = us.PairwisePotts(table, graph=nx.path_graph("abc")).fit(method)
    assert list(chain.params.index[6:]) == ["J[a,b]", "J[b,c]"]
    assert set(chain.to_networkx().edges["a", "b"]) == {"weight", "signed", "bse", "pvalue"}


def test_a_scale_may_start_anywhere_and_output_has_the_users_codes():
    table = draws("ordinal", 600)
    recoded = table.assign(a=table["a"] + 1, b=table["b"] == 1)
    recoded["c"] = pd.Categorical.from_codes(table["c"], dtype=AGREEMENT)
    result = us.PairwisePotts(recoded).fit()
    np.testing.assert_allclose(result.params, true_mle("ordinal")[0], atol=1e-5)
    assert list(result.params.index[:4]) == ["h[a=2]", "h[a=3]", "h[b=True]", "h[c=rarely]"]
    simulated = result.simulate(200, seed=1)
    assert (simulated.dtypes == recoded.dtypes).all()
    assert set(simulated["a"]) == {1, 2, 3}
    # New rows go by label, whatever their own categories and order of columns.
    new = recoded.iloc[:5, ::-1].astype({"c": str})
    pd.testing.assert_frame_equal(result.predict(new), result.predict().iloc[:5])
    with pytest.raises(us.DataError, match="Column 'a' holds 0"):
        result.predict(new.assign(a=0))
    assert result.gof(5, seed=1).observed["Total score"].sum() == 600


def test_a_category_that_nobody_chose_is_named_and_keeps_its_place():
    table = draws("ordinal", 600).query("c != 1")
    words = table.assign(c=pd.Categorical.from_codes(table["c"], dtype=AGREEMENT))
    for answers, note in ((table, "c keep their spacing"), (words, "Nobody chose c=rarely")):
        model = us.PairwisePotts(answers)
        assert model.statistics()["J[a,c]"] == table["a"] @ table["c"]
        assert note in " ".join(str(model.fit().summary()).split())


def test_doubtful_and_unusable_items_are_named():
    table = draws("nominal", 600)
    with pytest.raises(us.DataError, match="order of the levels of 'c' is not known"):
        us.PairwisePotts(table.assign(c=AGREEMENT.categories[table["c"]]))
    with pytest.raises(us.DataError, match="constant or empty: 'd'"):
        us.PairwisePotts(table.assign(d=1))
    with pytest.raises(us.DataError, match="Column 'id' has more than 64"):
        us.PairwisePotts(table.assign(id=range(600)))
    table.loc[0, "c"] = 4
    with pytest.warns(UserWarning, match="Only one row has c=4"):
        model = us.PairwisePotts(table, interaction="nominal")
    with pytest.raises(us.NoEstimateError, match=r"with c=4.*Merge rare levels, or pass ridge=1"):
        model.fit()
    assert np.isfinite(model.fit(ridge=1).bse).all()


def test_a_nominal_edge_has_a_size_that_no_reference_changes_and_no_sign():
    table = draws("nominal", 600)
    result = sample("nominal").model.fit()
    renamed = us.PairwisePotts((table + 1) % [3, 2, 4], interaction="nominal").fit()
    pd.testing.assert_frame_equal(result.couplings(), renamed.couplings(), atol=1e-6)
    assert (result.couplings().to_numpy()[np.triu_indices(3, 1)] > 0).all()
    assert result.centrality()["expected_influence"].isna().all()
    assert "no sign" in result.plot().axes[0].get_legend().texts[0].get_text()


@KINDS
def test_a_nodewise_regression_meets_the_lassos_optimality_conditions(kind):
    family = sample(kind).model.spec.family
    design, own = family.layout.features(family.data), family.layout.own_features(2)
    is_candidate = family.layout.product[family.layout.owner == 2] >= 0
    regression = MultinomialPath(
        design, np.ones(600), family.data[:, 2], own, np.where(is_candidate, 1, np.inf)
    )
    coefs = regression.best_on_path(0.0, Run())[0]

    def likelihood(coefs):
        slopes, intercepts = coefs[:-3].reshape(is_candidate.shape), np.r_[0, coefs[-3:]]
        logs = special.log_softmax(design @ slopes.T @ own.T + intercepts, axis=1)
        return logs[np.arange(600), family.data[:, 2]].sum()

    gradient, is_active = optimize.approx_fprime(coefs, likelihood, 1e-7), coefs[:-3] != 0
    pulls = (gradient[:-3] * np.sign(coefs[:-3]))[is_active]
    np.testing.assert_allclose(gradient[-3:], 0, atol=0.05)
    np.testing.assert_allclose(pulls, pulls[0], atol=0.05)
    assert np.abs(gradient[:-3][is_candidate.ravel()]).max() < pulls[0] + 0.05


@KINDS
def test_the_sparse_fit_finds_the_edges_and_leaves_out_an_unrelated_item(kind):
    table = draws(kind, 4000).assign(noise=np.random.default_rng(5).integers(3, size=4000))
    sparse = us.PairwisePotts(table, interaction=kind).fit_regularized()
    assert set(map(frozenset, sparse.to_networkx().edges)) == set(
        map(frozenset, ["ab", "ac", "bc"])
    )
    assert "PairwisePotts: eLasso" in str(sparse.summary())
    assert sparse.bootstrap(3, seed=1, n_jobs=1).table.loc["J[a,c]", "selected"] == 1


@KINDS
def test_groups_are_compared_by_their_couplings(kind):
    first = sample(kind).model.fit()
    second = us.PairwisePotts(draws(kind, 700, seed=3), interaction=kind).fit()
    gap = (first.params - second.params).iloc[6:]
    statistic = gap @ np.linalg.solve((first.cov_params() + second.cov_params()).iloc[6:, 6:], gap)
    backwards = us.PairwisePotts(draws(kind, 700, seed=3).iloc[:, ::-1], interaction=kind)
    found = us.compare_groups(first, backwards)
    assert (found.df, found.statistic) == (len(gap), pytest.approx(statistic))
    shuffled = us.compare_groups(first, backwards, permutations=4, seed=1, n_jobs=1)
    assert shuffled.statistic == pytest.approx(
        (first.couplings() - second.couplings()).abs().max(axis=None)
    )
    with pytest.raises(us.DataError, match="levels"):
        us.compare_groups(first, us.PairwisePotts(draws(kind, 700) + 1, interaction=kind))


def with_age(kind, has_gaps=False):
    table = draws(kind, 250).astype(float)
    age = np.random.default_rng(2).normal(table["c"] / 3, 1).round()
    if has_gaps:
        table.iloc[::9, 0] = table.iloc[::12, 2] = np.nan
    return us.PairwisePotts(table.assign(age=age), interaction=kind, exog="age"), table, age


def row_energies(kind, params, age):
    """By row and outcome, from the definition."""
    space = level_space(kind)
    features = np.array(space.outcomes) if kind == "ordinal" else space.statistics[:, :6]
    own, effects = np.split(np.asarray(params), [space.statistics.shape[1]])
    return space.statistics @ own + np.outer(age, features @ effects)


@KINDS
def test_covariates_have_each_rows_enumerated_likelihood(kind):
    model, table, age = with_age(kind, has_gaps=True)
    rows, outcomes = table.to_numpy()[:, None], np.array(level_space(kind).outcomes)
    fits = ((rows == outcomes) | np.isnan(rows)).all(axis=2)

    def likelihood(params):
        return np.log(
            (special.softmax(row_energies(kind, params, age), axis=1) * fits).sum(axis=1)
        ).sum()

    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=1, mc_tol=0.15)
    assert exact.params.index[-1] == {"ordinal": "age[c]", "nominal": "age[c=3]"}[kind]
    assert exact.llf == pytest.approx(likelihood(exact.params))
    np.testing.assert_allclose(optimize.approx_fprime(exact.params, likelihood, 1e-7), 0, atol=1e-3)
    assert (np.abs(sampled.params - exact.params) < 4.5 * sampled.mcse).all()
    np.testing.assert_allclose(sampled.bse, exact.bse, rtol=0.25)


@KINDS
def test_covariates_enter_the_pseudo_likelihood_and_predictions(kind, tmp_path):
    model, table, age = with_age(kind)
    differs = table.to_numpy()[:, None] != np.array(level_space(kind).outcomes)
    competes = differs.sum(axis=2, keepdims=True) == differs

    def log_chances(params):
        weights = np.exp(row_energies(kind, params, age))
        return np.log(
            weights[~differs.any(axis=2)][:, None] / np.einsum("ro,roi->ri", weights, competes)
        )

    result = model.fit("mple", seed=1)
    slope = optimize.approx_fprime(result.params, lambda at: log_chances(at).sum(), 1e-7)
    np.testing.assert_allclose(slope, 0, atol=1e-3)
    np.testing.assert_allclose(result.bse, model.fit("exact").bse, rtol=0.25)
    result.save(tmp_path / "fit")
    predicted = us.load(tmp_path / "fit").predict()["c"].to_numpy()
    wanted = np.exp(log_chances(result.params)[:, 2])
    np.testing.assert_allclose(predicted[np.arange(250), table["c"].astype(int)], wanted)

    # Without the first answer, the last is predicted from the second and the covariate.
    outcomes, new = np.array(level_space(kind).outcomes), table.astype(float).assign(a=np.nan)
    weights = np.exp(row_energies(kind, result.params, age)) * ~differs[:, :, 1]
    wanted = weights @ (outcomes[:, [2]] == range(4)) / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(result.predict(new)["c"], wanted, atol=1e-10)


def test_a_saved_fit_with_covariates_opens():
    stored = us.load(Path(__file__).parents[1] / "saved" / "levels-exog.v1.fit")
    np.testing.assert_allclose(stored.params, with_age("nominal")[0].fit("exact").params, atol=1e-7)


def fit_levels():
    table = draws("ordinal", 120).astype({"a": "Int64"})
    table["c"] = pd.Categorical.from_codes(table["c"], dtype=AGREEMENT)
    table.iloc[0, 0], table.iloc[1, 2] = pd.NA, np.nan
    return us.PairwisePotts(table, weights=np.arange(120) % 3 + 1).fit(seed=1)


def test_saved_fits_open(tmp_path):
    sparse = sample("nominal").model.fit_regularized()
    for result in (sparse, fit_levels()):
        result.save(tmp_path / "fit")
        pd.testing.assert_frame_equal(us.load(tmp_path / "fit").predict(), result.predict())
    stored = us.load(Path(__file__).parents[1] / "saved" / "levels.v1.fit")
    pd.testing.assert_series_equal(stored.params, result.params, atol=1e-7)
    np.testing.assert_allclose(stored.predict(), result.predict(), atol=1e-7)
