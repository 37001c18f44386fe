"""The eLasso against a general optimiser, and the comparison of groups."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.stats.multitest import multipletests

import unnormstat as us

VOTES = us.datasets.house_votes().dropna().iloc[:, 1:6]
BLANK = us.PairwiseIsing(pd.DataFrame(np.eye(4), columns=list("abcd")))
CHAIN = np.array([-0.5, -1.0, -1.0, -0.5, 1.2, 0, 0, 1.2, 0, -1.2])


def plain_lasso(x, y, gamma, decades=4):
    """The unscaled slopes that the extended BIC picks, as positive and negative parts."""
    z, (n, d) = (x - x.mean(axis=0)) / x.std(axis=0), x.shape
    design, is_slope = np.c_[z, -z, np.ones(n)], np.arange(2 * d + 1) < 2 * d

    def loss(w, penalty):
        log_odds = design @ w
        value = np.logaddexp(0, log_odds).sum() - y @ log_odds + penalty * w[is_slope].sum()
        return value, design.T @ (special.expit(log_odds) - y) + penalty * is_slope

    w, path = np.zeros(2 * d + 1), []
    options = {"bounds": [(0, None)] * 2 * d + [(None, None)], "jac": True, "tol": 1e-13}
    for penalty in np.abs(z.T @ y).max() * np.logspace(0, -decades, 100):
        w = optimize.minimize(loss, w, args=(penalty,), **options).x
        slopes = np.where(abs(w[:d] - w[d:-1]) > 1e-7, w[:d] - w[d:-1], 0)
        ebic = 2 * loss(w, 0)[0] + np.count_nonzero(slopes) * (np.log(n) + 2 * gamma * np.log(d))
        path.append((ebic, slopes / x.std(axis=0), w[-1]))
    _, slopes, intercept = min(path, key=lambda point: point[0])
    return slopes, intercept - slopes @ x.mean(axis=0)


def test_elasso_matches_a_general_optimiser(monkeypatch):
    monkeypatch.setattr("unnormstat.items.lasso._MIN_GAIN", -1)  # follow the whole path
    x, slopes, fields = VOTES.to_numpy(), np.zeros((5, 5)), np.zeros(5)
    for k in range(5):
        others = np.arange(5) != k
        slopes[k, others], fields[k] = plain_lasso(x[:, others], x[:, k], 0.25)
    mean, model = (slopes + slopes.T) / 2, us.PairwiseIsing(VOTES)
    both = model.fit_regularized()
    assert_allclose(both.couplings(), mean * (slopes * slopes.T != 0), atol=0.002)
    assert_allclose(model.fit_regularized(rule="or").couplings(), mean, atol=0.002)
    assert_allclose(both.params[:5], fields, atol=0.002)
    assert both.bse.isna().all()
    assert "AND rule" in str(both.summary())


def test_elasso_takes_the_short_path_with_fewer_rows_than_predictors():
    x = np.random.default_rng(3).integers(2, size=(14, 16))
    x[:, 1] = x[:, 0]
    # A copy predicts its item ever better, so the end of the path is chosen.
    _, field = plain_lasso(x[:, 1:], x[:, 0], 0.25, decades=2)
    assert us.PairwiseIsing(x).fit_regularized().params.iloc[0] == pytest.approx(field, abs=0.01)


@pytest.mark.parametrize("usual", [0, 1])
def test_elasso_leaves_out_items_with_a_single_odd_answer(usual):
    odd = np.where(np.arange(len(VOTES)) == 0, 1 - usual, usual)
    with pytest.warns(UserWarning, match="only one row: 'v', 'w'"):
        fit = us.PairwiseIsing(VOTES.assign(v=odd, w=odd)).fit_regularized(rule="or")
    without = us.PairwiseIsing(VOTES).fit_regularized(rule="or")
    assert not fit.couplings()[["v", "w"]].any(axis=None)
    assert fit.params["h[v]"] == pytest.approx(special.logit(odd.mean()))
    assert_allclose(fit.params[without.params.index], without.params, atol=1e-3)
    assert "'v', 'w'" in " ".join(str(fit.summary()).split())


def test_elasso_respects_the_graph_and_the_coding():
    rows = BLANK.simulate(CHAIN, 1500, seed=1)
    found = us.PairwiseIsing(rows).fit_regularized()
    assert set(found.to_networkx().edges) == {("a", "b"), ("b", "c"), ("c", "d")}
    spins = us.PairwiseIsing(rows, coding="pm1").fit_regularized()
    assert spins.llf == pytest.approx(found.llf)
    limited = us.PairwiseIsing(rows, graph=nx.Graph(["ab"])).fit_regularized()
    assert limited.params["h[d]"] == pytest.approx(special.logit(rows["d"].mean()))


def test_elasso_copes_with_a_duplicated_item():
    couplings = us.PairwiseIsing(VOTES.assign(copy=VOTES.iloc[:, 0])).fit_regularized().couplings()
    assert np.isfinite(couplings).all(axis=None)
    assert couplings["copy"].idxmax() == VOTES.columns[0]


def test_edge_stability_finishes_when_a_rare_item_turns_constant():
    rows = BLANK.simulate(CHAIN, 800, seed=1).assign(rare=np.arange(800) == 0)
    with pytest.warns(UserWarning, match="only one row"):
        result = us.PairwiseIsing(rows).fit_regularized()
    with pytest.warns(UserWarning, match=r"of 12 replicates an item was constant.*'rare' in \d"):
        stability = result.bootstrap(12, seed=1, n_jobs=1)
    assert len(stability.draws) == 12
    assert stability.table.at["J[a,b]", "selected"] == 1
    assert stability.table.at["J[a,d]", "selected"] < 0.5
    assert len(stability.plot().axes) == 2


def test_wald_test_of_groups_is_calibrated_when_only_the_fields_differ():
    shifted = CHAIN + np.r_[0.5, 0, -0.5, np.zeros(7)]
    first, second = (BLANK.simulate(p, 60_000, seed=k) for k, p in enumerate((CHAIN, shifted)))
    parts = [slice(k, k + 1000) for k in range(0, 60_000, 1000)]
    pvalues = [us.compare_groups(first[part], second[part].iloc[:, ::-1]).pvalue for part in parts]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_group_tests_find_the_coupling_that_differs():
    a = us.PairwiseIsing(BLANK.simulate(CHAIN, 600, seed=1))
    rows = BLANK.simulate(CHAIN * (np.arange(10) != 7) - (np.arange(10) == 7), 600, seed=2)
    b = us.PairwiseIsing(rows[list("dbca")], coding="pm1")
    wald = us.compare_groups(a, b)
    assert (wald.method, wald.df, wald.table["pvalue"].idxmin()) == ("wald", 6, "J[b,c]")
    assert wald.statistic == pytest.approx(us.compare_groups(a, rows).statistic)
    assert_allclose(wald.table["adjusted"], multipletests(wald.table["pvalue"], method="holm")[1])
    shuffling = {"permutations": 19, "seed": 1, "n_jobs": 1}
    for one, other in [
        (a.fit_regularized(), b.fit_regularized()),
        (a.fit(ridge=1), b.fit(ridge=16)),
    ]:
        assert us.compare_groups(one, other, **shuffling).pvalue == 1 / 20
    assert us.compare_groups(a, a, **shuffling).pvalue == 1


def test_groups_that_cannot_be_compared():
    rows = BLANK.simulate(CHAIN, 300, seed=1)
    model = us.PairwiseIsing(rows)
    with pytest.raises(us.DataError, match="only one has 'd'"):
        us.compare_groups(rows, rows[list("abc")])
    with pytest.raises(us.DataError, match="same graph"):
        us.compare_groups(rows, us.PairwiseIsing(rows, graph=nx.Graph(["ab"])))
    with pytest.raises(ValueError, match="same way"):
        us.compare_groups(model.fit(), model.fit_regularized())
