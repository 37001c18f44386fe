"""What a paper on symptoms reports: bridges, predictability, groups, and an adjusted eLasso."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import unnormstat as us

GROUPS = {"mood": ["a", "b"], "sleep": ["c", "d"]}
STATES = np.array(list(product((0, 1), repeat=4)))
FIRST, SECOND = np.triu_indices(4, 1)
FIELDS, COUPLINGS = np.array([-0.7, -1.3, -0.2, 0.4]), np.array([1.5, 0, 0, 1.2, 0, -1.0])


def energies(fields=FIELDS, couplings=COUPLINGS):
    return fields @ STATES.T + STATES[:, FIRST] * STATES[:, SECOND] @ couplings


def drawn(n, seed, fields=FIELDS, couplings=COUPLINGS):
    noise = np.random.default_rng(seed).gumbel(size=(n, len(STATES)))
    rows = STATES[(energies(fields, couplings) + noise).argmax(axis=1)]
    return pd.DataFrame(rows, columns=list("abcd"))


def with_age(n, seed):
    """Age raises a and d, which have no coupling."""
    age = np.random.default_rng(seed + 1).normal(size=n).round(1)
    return drawn(n, seed, FIELDS + np.outer(age, [1.5, 0, 0, 1.5])).assign(age=age)


def test_bridges_are_the_couplings_to_other_groups():
    fit = us.PairwiseIsing(drawn(400, 0)).fit()
    across = fit.couplings() * np.kron(1 - np.eye(2), np.ones((2, 2)))
    by_item = pd.Series({"d": "sleep", "c": "sleep", "b": "mood", "a": "mood"})
    for groups in (GROUPS, by_item, list("xxyy")):
        found = fit.centrality(groups=groups)
        assert_allclose(found["bridge_strength"], across.abs().sum())
        assert_allclose(found["bridge_expected_influence"], across.sum())
    with pytest.raises(ValueError, match="to place 'd' too"):
        fit.centrality(groups={"a": 1, "b": 1, "c": 2})


@pytest.mark.parametrize("method", ["exact", "elasso"])
def test_bootstraps_follow_the_bridges(method):
    fit, options = us.PairwiseIsing(drawn(600, 1)).fit(method), {"seed": 1, "n_jobs": 1}
    resampled = fit.bootstrap(8, kind="rows", groups=GROUPS, **options)
    wanted = resampled.draws[["J[b,c]", "J[b,d]"]].abs().sum(axis=1).mean()
    assert resampled.centrality().loc[("bridge_strength", "b"), "mean"] == pytest.approx(wanted)
    assert len(resampled.differences("bridge_strength", alpha=0.25).table) == 6
    dropped = fit.bootstrap(4, kind="case", groups=GROUPS, **options)
    assert dropped.draws["bridge_strength"].iloc[0] > 0.9
    with pytest.raises(ValueError, match="groups= to bootstrap"):
        fit.bootstrap(2, kind="rows", **options).differences("bridge_strength")


def test_predictability_with_a_covariate_weights_and_missing_answers():
    table, counts = with_age(120, 2), np.arange(120) % 3 + 1
    answers = table[list("abcd")].mask(np.random.default_rng(0).random((120, 4)) < 0.1)
    fit = us.PairwiseIsing(answers, exog=table["age"], weights=counts).fit()
    fields, couplings, effects = np.split(fit.params.to_numpy(), [4, 10])
    masses = np.exp(energies(fields + np.outer(table["age"], effects), couplings))
    agrees = (answers.to_numpy()[:, None] == STATES) | answers.isna().to_numpy()[:, None]
    for k, (item, found) in enumerate(fit.predictability().iterrows()):
        given = masses * np.delete(agrees, k, axis=2).all(axis=2)
        is_right = (given @ STATES[:, k] > given.sum(axis=1) / 2) == answers[item]
        weights = counts * answers[item].notna()
        accuracy = np.average(is_right, weights=weights)
        baseline = max(np.average(answers[item] == x, weights=weights) for x in (0, 1))
        assert_allclose(found, [accuracy, baseline, (accuracy - baseline) / (1 - baseline)])


def test_predictability_of_two_nominal_items_is_read_from_their_table():
    answers = us.datasets.neuroticism()[["N1", "N2"]].dropna().clip(2, 4)
    found = us.PairwisePotts(answers, interaction="nominal").fit().predictability().loc["N1"]
    shares = pd.crosstab(answers["N1"], answers["N2"], normalize=True)
    assert_allclose(found[["accuracy", "baseline"]], [shares.max().sum(), shares.sum(axis=1).max()])


def test_wald_test_of_three_groups_is_cochrans_q():
    tables = [drawn(n, n) for n in (300, 400, 500)]
    tables[2] = tables[2][list("dcba")]
    test = us.compare_groups(*tables)
    fits = [us.PairwiseIsing(table[list("abcd")]).fit() for table in tables]
    estimates = np.array([fit.params.iloc[4:] for fit in fits])
    covariances = np.array([fit.cov_params().iloc[4:, 4:] for fit in fits])
    precisions = np.linalg.inv(covariances)
    pooled = linalg.solve(precisions.sum(axis=0), np.einsum("gij,gj->i", precisions, estimates))
    q = np.einsum("gi,gij,gj->", estimates - pooled, precisions, estimates - pooled)
    assert_allclose([test.statistic, test.df, test.pvalue], [q, 12, stats.chi2.sf(q, 12)], 1e-5)
    weights = 1 / np.diagonal(covariances, axis1=1, axis2=2)
    each = (weights * (estimates - np.average(estimates, 0, weights)) ** 2).sum(axis=0)
    assert_allclose(test.table["pvalue"], stats.chi2.sf(each, 2), 1e-5)
    assert_allclose(test.table[list("abc")].T, estimates, atol=1e-6)


def test_centrality_of_three_paired_groups_has_the_pvalues_of_every_shuffle(monkeypatch):
    """The covariances stand in for the refitted couplings, so that all shuffles can be listed."""

    def covariances(rows):
        return np.cov(rows.T)[FIRST, SECOND]

    def refitted(_plan, spec, _seed):
        return spec.coding.network(spec, np.r_[np.zeros(4), covariances(spec.family.data)])

    def ranges(edges):
        touches = np.eye(4)[FIRST] + np.eye(4)[SECOND]
        return np.ptp(np.abs(edges) @ touches, axis=0)

    monkeypatch.setattr("unnormstat.items.groups.refitted_network", refitted)
    waves = np.array([[1, 14, 7, 8], [3, 12, 5, 10], [0, 15, 2, 13]])
    fits = [us.PairwiseIsing(STATES[rows]).fit(ridge=3) for rows in waves]
    test = us.compare_groups(
        *fits, paired=True, centrality="strength", permutations=400, seed=1, n_jobs=1
    )
    observed = ranges([fit.params.iloc[4:] for fit in fits])
    null = np.array(
        [
            ranges([covariances(STATES[rows]) for rows in np.transpose(dealt)])
            for dealt in product([waves[:, 0]], *map(permutations, waves.T[1:]))
        ]
    )
    assert_allclose(test.centrality["difference"], observed)
    for column, values in [("pvalue", null), ("adjusted", null.max(axis=1, keepdims=True))]:
        exact = (values >= observed).mean(axis=0)
        assert ((exact > 0.02) & (exact < 0.98)).any()
        assert_allclose(test.centrality[column], exact, atol=3 * 0.5 / np.sqrt(400))


def test_centrality_test_names_the_items_that_differ():
    other = drawn(1500, 5, couplings=COUPLINGS * [1, 1, 1, -0.1, 1, 1])
    options = {"centrality": "bridge_expected_influence", "groups": GROUPS, "permutations": 39}
    test = us.compare_groups(drawn(1500, 3), drawn(1500, 4), other, **options, seed=1, n_jobs=1)
    assert "bridge expected influence differs for 'b', 'c'." in " ".join(str(test).split())


def test_elasso_leaves_a_covariate_unpenalised():
    """With no edges left, each item has its plain logistic regression."""
    table = with_age(400, 6)
    found = us.PairwiseIsing(table, exog="age").fit_regularized(gamma=1e4).params
    for item in "abcd":
        wanted = sm.Logit(table[item], sm.add_constant(table["age"])).fit(disp=False).params
        assert_allclose(found[[f"h[{item}]", f"age[{item}]"]], wanted, atol=1e-3)


def test_elasso_of_one_pair_ends_at_the_adjusted_log_odds_ratio():
    """One slope has one price, so the least penalty wins, and the path ends near 0."""
    table = with_age(300, 7)[["a", "b", "age"]]
    slopes = []
    for item, other in ("ab", "ba"):
        design = sm.add_constant(table[["age", other]])
        slopes.append(sm.Logit(table[item], design).fit(disp=False).params[other])
    found = us.PairwiseIsing(table, exog="age").fit_regularized().params["J[a,b]"]
    assert 0.98 * np.mean(slopes) < found < np.mean(slopes)


@pytest.mark.parametrize("kind", [us.PairwiseIsing, us.PairwisePotts])
def test_elasso_recovers_the_graph_with_a_confounder_and_no_complete_row(kind):
    table = with_age(2400, 8)
    table[list("abcd")] = table[list("abcd")].mask(np.arange(2400)[:, None] % 4 == np.arange(4))
    adjusted = kind(table, exog="age").fit_regularized()
    found = adjusted.couplings().to_numpy()[FIRST, SECOND]
    assert adjusted.nobs == 2400
    assert ((found != 0) == (COUPLINGS != 0)).all()
    assert_allclose(found, COUPLINGS, atol=0.4)
    assert kind(table.drop(columns="age")).fit_regularized().couplings().loc["a", "d"] > 0.5


def test_elasso_is_not_biased_by_answers_that_are_missing_at_random():
    """b is mostly skipped where a and c agree, so the complete rows show a false coupling."""
    table = drawn(5000, 9)
    is_skipped = (table["a"] == table["c"]) & (np.random.default_rng(0).random(5000) < 0.6)
    table["b"] = table["b"].mask(is_skipped)
    assert us.PairwiseIsing(table, missing="drop").fit_regularized().params["J[a,c]"] < -1
    found = us.PairwiseIsing(table).fit_regularized().params.iloc[4:]
    assert_allclose(found, COUPLINGS, atol=0.3)


def test_elasso_takes_counts_of_rows_with_covariates_and_is_saved(tmp_path):
    table, counts = with_age(200, 10), np.arange(200) % 3 + 1
    table.iloc[::7, 1] = np.nan
    counted = us.PairwiseIsing(table, exog="age", weights=counts).fit_regularized()
    repeated = us.PairwiseIsing(table.loc[table.index.repeat(counts)], exog="age")
    assert_allclose(counted.params, repeated.fit_regularized().params, atol=1e-6)
    counted.save(tmp_path / "a.fit")
    loaded = us.load(tmp_path / "a.fit")
    pd.testing.assert_frame_equal(loaded.predictability(), counted.predictability())
    assert loaded.bootstrap(2, seed=1, n_jobs=1).draws.shape == (2, 6)


def test_elasso_that_runs_out_of_time_has_no_estimates():
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        fit = us.PairwiseIsing(drawn(200, 11)).fit_regularized(max_time=1e-9)
    assert not fit.converged
    assert fit.params.isna().all()
    assert "longer max_time" in " ".join(str(fit.summary()).split())
    for ask in (fit.centrality, fit.predictability, fit.plot, fit.to_networkx):
        with pytest.raises(us.EstimationError, match="longer max_time"):
            ask()


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_covariates_weights_and_gaps_together_have_their_cluster_sandwich(weight_type):
    table, weights, school = with_age(240, 12), np.arange(240) % 3 + 1, np.arange(240) // 6
    table.iloc[::5, 2] = np.nan
    model = us.PairwiseIsing(table, exog="age", weights=weights, weight_type=weight_type)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": school})
    answers = table.iloc[:, :4].to_numpy()[:, None]
    agrees = ((answers == STATES) | np.isnan(answers)).all(axis=2)

    def scores(params):
        def logliks(x):
            logs = energies(x[:4] + np.outer(table["age"], x[10:]), x[4:10])
            return special.logsumexp(logs, 1, agrees) - special.logsumexp(logs, 1)

        steps = 1e-5 * np.eye(14)
        slopes = [(logliks(params + h) - logliks(params - h)) / 2e-5 for h in steps]
        return (weights * np.array(slopes)).T

    params = fit.params.to_numpy()
    assert np.abs(scores(params).sum(axis=0)).max() < 1e-3
    bread = np.linalg.inv(optimize.approx_fprime(params, lambda x: scores(x).sum(axis=0), 1e-4))
    sums = scores(params).reshape(40, 6, 14).sum(axis=1)
    plain = np.sqrt(np.diag(bread @ sums.T @ sums @ bread.T))
    # A correction for few clusters may only widen the errors, and a little.
    assert (fit.bse / plain).between(1.0, 1.12).all()


def test_change_statistics_with_covariates_and_weights_give_the_pseudo_likelihood():
    def logistic(model, _rng):
        rows = model.change_statistics()
        design, family = rows.drop(columns=["value", "weight"]), sm.families.Binomial()
        return sm.GLM(rows["value"], design, family, freq_weights=rows["weight"]).fit().params

    model = us.PairwiseIsing(with_age(150, 13), exog="age", weights=np.arange(150) % 3 + 1)
    assert_allclose(model.fit(logistic).params, model.fit("mple").params, atol=1e-5)


def test_elasso_with_gaps_does_not_depend_on_a_covariates_origin():
    table = with_age(300, 4)
    items = table[list("abcd")].mask(np.random.default_rng(0).random((300, 4)) < 0.3)
    centred, years = (
        us.PairwiseIsing(items, exog={"age": table["age"] + origin}).fit_regularized().params
        for origin in (0, 1990)
    )
    assert_allclose(years.iloc[4:], centred.iloc[4:], atol=0.06)
