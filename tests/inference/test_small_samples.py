"""Errors and tests where the scores are few, rare or unequal."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import unnormstat as us

STATES = np.array(list(itertools.product([0, 1], repeat=8)))
pytestmark = pytest.mark.filterwarnings("ignore:Simulations at this estimate")


def symptoms(rows, seed):
    """Rare symptoms that come together: every field is -3.5 and every coupling 1."""
    on = STATES.sum(axis=1)
    chances = softmax(-3.5 * on + on * (on - 1) / 2)
    return STATES[np.random.default_rng(seed).choice(256, rows, p=chances)]


def coins(rows, items, seed=0):
    values = np.random.default_rng(seed).integers(2, size=(rows, items))
    return pd.DataFrame(values, columns=list("abcdefgh")[:items])


@pytest.mark.slow
def test_default_intervals_cover_on_a_sparse_table():
    """The sandwich covers 0.82 here. These 28 × 60 intervals measure coverage to about 0.012."""
    covers = []
    for seed in range(70):
        try:
            fit = us.PairwiseIsing(symptoms(150, seed)).fit("mple", seed=seed, mc_tol=0.1)
        except us.NoEstimateError:
            continue
        low, high = fit.conf_int().iloc[8:].to_numpy().T
        covers.append(np.mean((low <= 1) & (high >= 1)))
    assert len(covers) > 50
    assert 0.91 < np.mean(covers) < 0.98


@pytest.mark.parametrize("method", ["mple", "cd", "ed"])
def test_errors_are_simulated_where_scores_are_rare(method):
    sparse, options = us.PairwiseIsing(symptoms(300, 1)), {"seed": 1, "mc_tol": 0.15}
    fit, mle = sparse.fit(method, **options), sparse.fit()
    assert fit.cov_type == "simulated"
    assert 0.95 < (fit.bse / mle.bse).median() < 1.3
    with pytest.raises(ValueError, match="cannot test 36 constraints"):
        fit.wald_test(np.eye(36))
    common = us.PairwiseIsing(coins(300, 3))
    assert common.fit(method, **options).cov_type == "sandwich"
    asked = common.fit(method, cov_type="simulated", **options)
    assert asked.cov_type == "simulated"
    np.testing.assert_allclose(asked.bse, common.fit().bse, rtol=0.12)


def classes(in_b):
    graphs = [nx.gnp_random_graph(8, 0.3, seed=k) for k in range(100)]
    for k, graph in enumerate(graphs):
        graph.graph["school"] = "b" if k < in_b else "a"
    return graphs


def test_a_coefficient_that_rests_on_one_network():
    graphs = classes(1)
    model, ties = us.ERGM(graphs, "N(~edges, ~school) + triangle"), len(graphs[0].edges)
    default = model.fit("mple", seed=1)
    assert default.bse.iloc[1] == pytest.approx(np.sqrt(1 / ties + 1 / (28 - ties)), rel=0.3)
    for method in ("mple", "mle"):
        with pytest.warns(UserWarning, match="no standard error for .*school.*too few replicates"):
            robust = model.fit(method, cov_type="sandwich", seed=1, mc_tol=0.1)
        assert robust.bse.isna().tolist() == [False, True, False]
        assert robust.conf_int().isna().any(axis=1).tolist() == [False, True, False]
        assert np.isfinite(robust.t_test("triangle = 0").pvalue)
        with pytest.raises(ValueError, match="no standard errors to test with"):
            robust.wald_test(np.eye(3))


@pytest.mark.parametrize("kind", [us.PairwiseIsing, us.PairwisePotts])
def test_a_coefficient_that_rests_on_one_cluster(kind):
    clinic = np.arange(1500) // 30
    model = kind(coins(1500, 2), exog={"rural": clinic == 0})
    with pytest.warns(UserWarning, match="too few clusters, worth as little as 1.0 of the 50"):
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": clinic})
    assert fit.bse.isna().tolist() == [name.startswith("rural") for name in fit.params.index]


def test_intervals_cover_when_few_clusters_are_treated():
    """Seven of 40. The 400 intervals measure coverage to 0.011."""
    clinic, covers = np.arange(800) // 20, []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        answers = rng.random(800) < rng.beta(4, 4, 40)[clinic]
        model = us.PairwiseIsing(pd.DataFrame({"a": answers}), exog={"z": clinic < 7})
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": clinic})
        covers.append(fit.pvalues["z[a]"] > 0.05)
    assert 0.92 < np.mean(covers) < 0.98


def test_a_joint_test_with_few_clusters_keeps_its_size():
    """Chi-squared rejects about 43 of these. A valid test exceeds 12 with chance 0.0015."""
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(640) % 32}}
    fits = [us.PairwiseIsing(coins(640, 6, seed)).fit(**options) for seed in range(100)]
    assert sum(fit.wald_test(np.eye(21)[6:]).pvalue < 0.05 for fit in fits) <= 12


def test_a_study_takes_each_fits_own_intervals():
    plan = {
        "t": {"method": "exact", "cov_type": "cluster", "cov_kwds": {"groups": np.arange(300) % 5}}
    }
    study = us.PairwiseIsing(coins(300, 2)).study(
        [0, 0, 0.5], plan, replicates=60, seed=1, n_jobs=1
    )
    fits = study.estimates.xs("J[a,b]", level="parameter")
    covers = (fits["coef"] - 0.5).abs() <= stats.t.ppf(0.975, 4) * fits["std err"]
    assert study.table.loc[("t", "J[a,b]"), "coverage"] == pytest.approx(covers.mean())


@pytest.mark.parametrize(("method", "rtol"), [("mcmcmle", 0.12), ("mple", 0.01)])
def test_the_sandwich_of_a_curved_term_takes_the_observed_hessian(method, rtol):
    """The true coefficients for 1, 2 and 3 shared partners follow no decay."""
    ties, matrices = (np.arange(1024)[:, None] >> np.arange(10)) & 1, np.zeros((1024, 5, 5))
    matrices[:, *np.triu_indices(5, 1)] = ties
    matrices += matrices.swapaxes(1, 2)
    partners = [((matrices @ matrices == k) * matrices).sum(axis=(1, 2)) / 2 for k in (1, 2, 3)]
    table = np.column_stack([ties.sum(axis=1), *partners])
    drawn = np.random.default_rng(2).choice(1024, 300, p=softmax(table @ [-0.8, 0.77, 0.87, 1.09]))

    def each(theta):
        weights = np.exp(theta[2]) * (1 - (1 - np.exp(-theta[2])) ** np.arange(1, 4))
        energy = table @ np.r_[theta[0], theta[1] * weights]
        if method == "mcmcmle":
            return energy[drawn] - logsumexp(energy)
        flipped = energy[drawn[:, None] ^ (1 << np.arange(10))]
        return -np.logaddexp(0, flipped - energy[drawn, None]).sum(axis=1)

    def scores(theta):
        return np.array([each(theta + step) - each(theta - step) for step in steps]) / 2e-4

    steps, theta = 1e-4 * np.eye(3), minimize(lambda t: -each(t).sum(), [-0.8, 0.7, 0.7]).x
    bread = np.linalg.inv(
        [(scores(theta + e) - scores(theta - e)).sum(axis=1) / 2e-4 for e in steps]
    )
    wanted = np.sqrt(np.diag(bread @ scores(theta) @ scores(theta).T @ bread))
    graphs = [nx.from_numpy_array(matrices[k], edge_attr=None) for k in drawn]
    model = us.ERGM(graphs, "edges + gwesp(0.7, fixed=FALSE)")
    np.testing.assert_allclose(
        model.fit(method, cov_type="sandwich", seed=1).bse, wanted, rtol=rtol
    )
