"""Sandwich, cluster and HAC errors, against statsmodels and against enumeration."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import softmax

import unnormstat as us
from tests.support.seams import inside
from tests.support.small_models import lattices

STATES = (np.arange(16)[:, None] >> np.arange(4)) & 1
BLOCKS = np.arange(240) // 6


def chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


@cache
def answers():
    """A series of four items that share a slowly changing cause, which no chain model allows."""
    rng = np.random.default_rng(0)
    chances = np.repeat(rng.beta(2, 2, 40), 6)[:, None]
    table = pd.DataFrame((rng.random((240, 4)) < chances).astype(float), columns=list("abcd"))
    return table.set_axis([f"r{k}" for k in range(240)])


def one_item(table, **options):
    """With no couplings, h[a] is the intercept of a logistic regression."""
    return us.PairwiseIsing(table[["a"]], **options)


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [
        ("HC0", None),
        ("cluster", {"groups": BLOCKS}),
        ("cluster", {"groups": BLOCKS, "use_correction": False}),
        ("HAC", {"maxlags": 5}),
        ("hac", {"maxlags": 0, "use_correction": True}),
    ],
)
@pytest.mark.parametrize("use_t", [False, True])
def test_options_mean_what_they_do_in_statsmodels(cov_type, cov_kwds, use_t):
    options = {"cov_type": cov_type, "cov_kwds": cov_kwds, "use_t": use_t}
    ours = one_item(answers()).fit(**options)
    options = {name: value for name, value in options.items() if value is not None}
    theirs = sm.Logit(answers()["a"], np.ones(240)).fit(disp=0, **options)
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-6)
    np.testing.assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)
    assert ours.wald_test([[1]]).pvalue == pytest.approx(theirs.wald_test([[1]]).pvalue)


def enumerated_sandwich(table, params, groups):
    """From each row's own likelihood, summed over the states that agree with it."""
    statistics = np.array([chain(x) for x in STATES], float)

    def moments(is_allowed):
        chances = softmax(np.where(is_allowed, statistics @ params, -np.inf))
        return chances @ statistics, np.cov(statistics.T, aweights=chances, bias=True)

    mean, covariance = moments(True)
    rows = [moments(((x == STATES) | np.isnan(x)).all(axis=1)) for x in table.to_numpy()]
    sums = pd.DataFrame([given - mean for given, _ in rows]).groupby(groups).sum().to_numpy()
    bread = np.linalg.inv(sum(covariance - given for _, given in rows))
    return np.sqrt(np.diag(bread @ sums.T @ sums @ bread))


@pytest.mark.parametrize(
    ("options", "has_gaps", "rtol"),
    [
        ({"method": "exact"}, False, 1e-6),
        ({"method": "exact"}, True, 1e-6),
        ({"method": "mcmcmle"}, True, 0.07),
        ({"method": "nce"}, False, 0.07),
        ({"method": "cd", "persistent": True}, False, 0.07),
    ],
)
def test_cluster_errors_of_the_likelihood(options, has_gaps, rtol):
    """The simulated information moves these errors by about 1.6% from seed to seed."""
    table = answers().copy()
    if has_gaps:
        table.iloc[::2, 1] = table.iloc[::3, 2] = np.nan
    model, keywords = (
        us.ExponentialFamily(table, chain),
        {"groups": BLOCKS, "use_correction": False},
    )
    fit = model.fit(**options, cov_type="cluster", cov_kwds=keywords, seed=1, mc_tol=0.05)
    wanted = enumerated_sandwich(table, model.fit("exact").params.to_numpy(), BLOCKS)
    np.testing.assert_allclose(fit.bse, wanted, rtol=rtol)


def test_scores_of_incomplete_rows_can_be_simulated(monkeypatch):
    table = answers().copy()
    table.iloc[::2, 1] = np.nan
    monkeypatch.setattr("unnormstat.inference.sandwich.AFFORDABLE", 0)
    fit = us.ExponentialFamily(table, chain).fit("exact", cov_type="sandwich", seed=1)
    wanted = enumerated_sandwich(table, fit.params.to_numpy(), np.arange(240))
    np.testing.assert_allclose(fit.bse, wanted, rtol=0.02)


@pytest.mark.parametrize("method", ["exact", "mple", "cd", "ed"])
def test_clusters_of_copies_add_nothing(method):
    rows, options = answers()[:90], {"seed": 1, "mc_tol": 0.05}
    once = us.ExponentialFamily(rows, chain).fit(method, cov_type="sandwich", **options)
    thrice = pd.concat([rows] * 3).rename_axis("person")
    keywords = {"groups": "person", "use_correction": False}
    fit = us.ExponentialFamily(thrice, chain).fit(
        method, cov_type="cluster", cov_kwds=keywords, **options
    )
    assert (once.cov_type, fit.cov_type) == ("sandwich", "cluster")
    np.testing.assert_allclose(fit.bse, once.bse, rtol=0.06 if fit.mcse.any() else 1e-6)


def test_replicated_fields_have_a_sandwich():
    model = lattices().model
    plain, robust = model.fit("exact"), model.fit("exact", cov_type="sandwich")
    each = np.array([model.statistics(field.reshape(3, 3)) for field in model.spec.family.data])
    bread, meat = plain.cov_params().to_numpy(), 30 * np.cov(each.T, bias=True)
    np.testing.assert_allclose(robust.cov_params(), bread @ meat @ bread, rtol=1e-6)


@pytest.mark.parametrize("build", [us.PairwiseIsing, lambda x: us.ExponentialFamily(x, chain)])
def test_groups_follow_labels_and_dropped_rows(build):
    table, groups = answers().copy(), pd.Series([f"g{k}" for k in BLOCKS], answers().index)
    table.iloc[[3, 100]] = np.nan
    wanted = build(table.dropna()).fit(
        cov_type="cluster", cov_kwds={"groups": np.delete(BLOCKS, [3, 100])}
    )
    shuffled = groups.sample(frac=1, random_state=0)
    for given in (groups, shuffled, shuffled.drop(["r3"]), groups.to_dict(), list(groups)):
        fit = build(table).fit(cov_type="cluster", cov_kwds={"groups": given})
        np.testing.assert_allclose(fit.bse, wanted.bse)


def test_a_dropped_row_leaves_a_gap_in_a_series():
    table = answers().copy()
    table.iloc[1::2] = np.nan
    lagged = one_item(table).fit(cov_type="hac", cov_kwds={"maxlags": 1})
    np.testing.assert_allclose(lagged.bse, one_item(table).fit(cov_type="sandwich").bse)


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds", "message"),
    [
        ("cluster", None, "needs cov_kwds"),
        ("auto", {"groups": BLOCKS}, "belongs to cov_type='cluster'"),
        ("hac", {"maxlag": 2}, "Did you mean 'maxlags'"),
        ("hac", {"maxlags": 100}, "series of at least 505"),
        ("cluster", {"groups": BLOCKS[1:]}, "239 values, for 240 rows"),
        ("cluster", {"groups": BLOCKS % 3}, "at least 5, not 3"),
        ("cluster", {"groups": np.c_[BLOCKS, BLOCKS]}, "one value for each row"),
        ("cluster", {"groups": np.where(BLOCKS, BLOCKS, np.nan)}, "no value for the rows 'r0'"),
        ("cluster", {"groups": pd.Series(BLOCKS)}, "lacks the rows 'r0'"),
        ("cluster", {"groups": "school"}, "no level"),
    ],
)
def test_bad_options_are_named(cov_type, cov_kwds, message):
    with pytest.raises(ValueError, match=message):
        one_item(answers()).fit(cov_type=cov_type, cov_kwds=cov_kwds)


def test_labelled_groups_need_labelled_rows():
    groups = pd.Series(BLOCKS).sample(frac=1, random_state=0)
    with pytest.raises(us.DataError, match="none to match"):
        us.PairwiseIsing(answers().to_numpy()).fit(cov_type="cluster", cov_kwds={"groups": groups})


def test_one_network_has_no_replicates():
    model = us.ERGM(nx.path_graph(8), "edges")
    with pytest.raises(ValueError, match="at least 5, not 1"):
        model.fit(cov_type="sandwich")
    with pytest.raises(ValueError, match="at least 5, not 1"):
        model.fit().bootstrap(kind="rows")


def test_clusters_take_t_and_hotellings_f():
    fit = us.PairwiseIsing(answers()).fit(cov_type="cluster", cov_kwds={"groups": BLOCKS // 5})
    assert "Clusters" in str(fit.summary())
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), 7))
    b, covariance = fit.params.iloc[4:7], fit.cov_params().iloc[4:7, 4:7]
    wanted = stats.f.sf(b @ np.linalg.solve(covariance, b) * (8 - 3) / (7 * 3), 3, 8 - 3)
    assert fit.wald_test(np.eye(10)[4:7]).pvalue == pytest.approx(wanted)
    with pytest.warns(UserWarning, match="chi-squared test at 5% rejects about"):
        fit.wald_test(np.eye(10)[4:7], use_f=False)
    with pytest.raises(ValueError, match="cannot test 10 constraints"):
        fit.wald_test(np.eye(10))


@pytest.mark.parametrize("is_clustered", [False, True])
def test_bootstrap_of_rows_agrees_with_the_sandwich(is_clustered):
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": BLOCKS}}
        if is_clustered
        else {"cov_type": "HC0"}
    )
    fit = one_item(answers()).fit(**options)
    # The spread of 300 replicates has a relative error of 4%.
    np.testing.assert_allclose(
        fit.bootstrap(300, kind="rows", seed=1, n_jobs=1).bse, fit.bse, rtol=0.16
    )


def test_resampled_rows_keep_their_gaps():
    table = answers()[:4].copy()
    table.iloc[1, 0] = table.iloc[3, 2] = np.nan
    resampled = inside(us.PairwiseIsing(table)).resampled(np.array([0, 2, 1, 1])).as_model()
    np.testing.assert_array_equal(resampled.endog, table.iloc[[1, 1, 2, 3]])


def test_clustered_fits_refuse_what_assumes_independence(tmp_path):
    model = us.PairwiseIsing(answers())
    model.fit(cov_type="cluster", cov_kwds={"groups": BLOCKS}, use_t=True).save(tmp_path / "a.fit")
    fit = us.load(tmp_path / "a.fit")
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), 39))
    restricted = us.PairwiseIsing(answers(), graph=nx.path_graph("abcd")).fit()
    for call in (
        fit.bootstrap,
        lambda: fit.compare_lr_test(restricted),
        lambda: fit.conf_int(method="profile"),
    ):
        with pytest.raises(ValueError, match="independent"):
            call()


def test_statsmodels_spellings():
    fit = us.PairwiseIsing(answers()).fit()
    pd.testing.assert_frame_equal(fit.normalized_cov_params * fit.scale, fit.cov_params())
    chi2, z = fit.wald_test(np.eye(10)[:2]).statistic, fit.tvalues["h[a]"]
    wanted = stats.f.sf(chi2 / 2, 2, 230)
    assert fit.wald_test(np.eye(10)[:2], use_f=True).pvalue == pytest.approx(wanted)
    assert fit.f_test(np.eye(10)[:2]).pvalue == pytest.approx(wanted)
    assert fit.t_test("h[a]", use_t=True).pvalue == pytest.approx(2 * stats.t.sf(abs(z), 230))
    fit.use_t = True
    assert "P>|t|" in str(fit.summary())


def test_an_infinite_coefficient_counts_in_a_test_but_not_in_aic():
    graph = nx.path_graph(8)
    nx.set_node_attributes(graph, dict(enumerate("aaaabcbc")), "team")
    with pytest.warns(us.BoundaryWarning):
        fit = us.ERGM(graph, "edges + nodematch('team', diff=TRUE)").fit()
    assert (fit.aic, fit.bic) == pytest.approx(-2 * fit.llf + 2 * np.array([2, np.log(28)]))
    assert fit.compare_lr_test(us.ERGM(graph, "edges").fit())[2] == 3
