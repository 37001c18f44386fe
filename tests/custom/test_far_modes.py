"""Continuous densities with a small, narrow mode far from the main one, against quadrature."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import unnormstat as us

GRID = np.linspace(-3, 3, 120_001)
POWERS = np.array([GRID, GRID**2, GRID**4])


def quartic(x):
    return x[0], x[0] ** 2, x[0] ** 4


def with_two_normals(x):
    return x[0], x[0] ** 2, x[0] ** 4, x[1], x[1] ** 2, x[2], x[2] ** 2


def sample(share, sharpness):
    rng = np.random.default_rng(0)
    return np.where(rng.random(400) < share, 1, -1) + rng.normal(size=400) / sharpness


@pytest.mark.slow_except("0.03-15-1")
@pytest.mark.parametrize(
    ("share", "sharpness", "columns"),
    [(0.03, 15, 1), (0.03, 100, 1), (0.005, 15, 1), (0.02, 50, 3)],
)
def test_the_estimate_matches_the_moments_of_both_modes(share, sharpness, columns):
    x = sample(share, sharpness)
    data = np.c_[x, np.random.default_rng(1).normal(size=(400, columns - 1))]
    statistics = quartic if columns == 1 else with_two_normals
    fit = us.ExponentialFamily(data, statistics, support="real").fit(seed=1, mc_tol=0.05)
    chances = softmax(fit.params.to_numpy()[:3] @ POWERS)
    gap = POWERS @ chances - np.mean([x, x**2, x**4], axis=1)
    # The squared distance from the exact MLE, in its standard errors.
    assert 400 * gap @ np.linalg.solve(np.cov(POWERS, aweights=chances), gap) < 0.03


def test_log_z_and_simulations_see_a_mode_where_there_are_no_data():
    model = us.ExponentialFamily(sample(0.0, 50), quartic, support="real")
    params = np.array([-0.5, 600, -300])
    log_densities = params @ POWERS
    found = model.log_partition(params, seed=1)
    exact = logsumexp(log_densities) + np.log(GRID[1] - GRID[0])
    assert abs(found.value - exact) < 5 * found.mcse + 1e-3
    share = (np.asarray(model.simulate(params, 4000, seed=1)) > 0).mean()
    assert share == pytest.approx(softmax(log_densities)[GRID > 0].sum(), abs=0.03)
