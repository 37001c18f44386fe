"""Reported numbers, recomputed from their definitions."""

import numpy as np
import pytest
from scipy import optimize, stats

import unnormstat as us
from tests.support.equations import Equations
from tests.support.small_models import items
from unnormstat.inference.covariance import Uncertainty


def test_bootstrap_bias_and_basic_intervals():
    fit = items().model.fit()
    bootstrap = fit.bootstrap(20, seed=1, n_jobs=1)
    errors = bootstrap.draws.to_numpy() - fit.params.to_numpy()
    np.testing.assert_allclose(bootstrap.table["bias"], errors.mean(axis=0), atol=1e-12)
    wanted = fit.params.to_numpy() - np.quantile(errors, [0.9, 0.1], axis=0)
    np.testing.assert_allclose(bootstrap.conf_int(0.2), wanted.T, atol=1e-12)


def test_gof_p_values_are_two_sided_and_count_the_data():
    gof = items().model.fit().gof(39, seed=1)
    title = "Population counts"
    gaps = gof.simulated[title].to_numpy() - gof.observed[title].to_numpy()
    one_sided = (1 + np.minimum((gaps <= 0).sum(axis=0), (gaps >= 0).sum(axis=0))) / 40
    np.testing.assert_allclose(gof.table.loc[title, "p"], np.minimum(1, 2 * one_sided))


def test_monte_carlo_variance_adds_to_that_of_the_data():
    estimate = Uncertainty(np.array([[9.0]]), "information").estimate(np.zeros(1), np.array([[16]]))
    assert (estimate.covariance.item(), estimate.mcse.item()) == (25, 4)


def test_a_ridge_enters_both_the_slope_and_the_spread_of_a_sandwich():
    exact, penalty = Equations(items()), np.diag(30.0 * (np.arange(10) >= 4))
    fit = items().model.fit("mple", ridge=30)

    def scores(params):
        return 4 * exact.windows([[site] for site in range(4)], params)

    params = fit.params.to_numpy()
    np.testing.assert_allclose(exact.counts @ scores(params), penalty @ params, atol=1e-5)
    slope = -optimize.approx_fprime(params, lambda at: exact.counts @ scores(at), 1e-7)
    spread = 400 * np.cov(scores(params).T, fweights=exact.counts, ddof=0)
    bread = np.linalg.inv(slope + penalty)
    np.testing.assert_allclose(fit.cov_params(), bread @ (spread + penalty) @ bread, atol=1e-6)


def test_groups_of_two_items_are_compared_by_woolfs_test():
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    counts = np.array([[400, 100, 200, 300], [30, 20, 25, 25]])
    log_odds_ratios = np.log(counts) @ [1, -1, -1, 1]
    statistic = np.diff(log_odds_ratios).item() ** 2 / (1 / counts).sum()
    found = us.compare_groups(*(np.repeat(cells, n, axis=0) for n in counts))
    assert found.statistic == pytest.approx(statistic, rel=1e-5)
    assert found.pvalue == pytest.approx(stats.chi2.sf(statistic, 1), rel=1e-4)
