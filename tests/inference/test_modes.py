"""Modes that chains from the data do not see, against sums that can be done by hand."""

import warnings
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import comb, logsumexp, softmax

import unnormstat as us
from unnormstat.mcmc.diagnostics import r_hat


def blocks_of_items(sizes, fields, couplings):
    """Equal items within each block: the parameters, and each vector of counts' log mass."""
    block, couplings = np.repeat(range(len(sizes)), sizes), np.array(couplings)
    first, second = np.triu_indices(len(block), 1)
    params = np.r_[np.array(fields)[block], couplings[block[first], block[second]]]
    counts = np.array(list(product(*(range(size + 1) for size in sizes))))
    pairs = ((counts @ couplings) * counts).sum(axis=1) - counts @ np.diag(couplings)
    return params, counts, np.log(comb(sizes, counts)).sum(axis=1) + counts @ fields + pairs / 2


def sparse_items(d):
    return us.PairwiseIsing(np.random.default_rng(0).random((300, d)) < 0.05)


ITEMS = {
    "a heavy dense mode": ([30], [-3.5], [[0.3]]),
    "modes of like weight": ([40], [-5.8], [[0.298]]),
    "modes with one count": ([16, 16], [-1.0, -1.03], [[0.6, -0.7], [-0.7, 0.6]]),
    "three communities": ([12] * 3, [-6.0, -6.05, -6.1], 1.1 * np.eye(3)),
}


@pytest.mark.parametrize("case", ITEMS)
def test_items_get_the_right_log_z_and_draws(case):
    params, counts, masses = blocks_of_items(*ITEMS[case])
    sizes, chances = ITEMS[case][0], softmax(masses)
    model = sparse_items(sum(sizes))
    found = model.log_partition(params, seed=1)
    assert abs(found.value - logsumexp(masses)) < 4 * found.mcse

    draws = model.simulate(params, 2000, seed=1).to_numpy(int)
    means = np.add.reduceat(draws, np.cumsum(sizes) - sizes, axis=1).mean(axis=0)
    spreads = np.sqrt(chances @ (counts - chances @ counts) ** 2)
    assert (np.abs(means - chances @ counts) < 4.5 * spreads / np.sqrt(2000)).all()


def test_a_chosen_thinning_crosses_modes_and_a_chosen_sampler_says_that_it_cannot():
    params, counts, masses = blocks_of_items([40], [-5.5], [[0.3]])
    model = sparse_items(40)
    draws = model.simulate(params, 200, burnin=20, thin=2, seed=1)
    assert abs(draws.sum(axis=1).mean() - softmax(masses) @ counts[:, 0]) < 0.5
    with pytest.raises(us.DegeneracyError, match=r"another mode.*sampler='auto'"):
        model.simulate(params, 200, sampler="metropolis", seed=1)


def count_and_pairs(x):
    return x.sum(), x.sum() * (x.sum() - 1) / 2


@pytest.mark.parametrize("method", ["mcmcmle", "nce"])
def test_a_users_model_is_fitted_across_its_modes(method):
    """Nine rows in ten have few items on, and the others nearly all."""
    rng, k = np.random.default_rng(0), np.arange(31)
    rows = rng.random((100, 30)) < np.where(np.arange(100) < 90, 0.02, 0.97)[:, None]
    model = us.ExponentialFamily(rows, count_and_pairs)
    result = model.fit(method, seed=1, mc_tol=0.1)
    statistics = np.column_stack([k, k * (k - 1) / 2])
    chances = softmax(np.log(comb(30, k)) + statistics @ result.params)
    information = 100 * np.cov(statistics.T, aweights=chances, bias=True)
    gradient = model.statistics().to_numpy() - 100 * chances @ statistics
    assert gradient @ np.linalg.solve(information, gradient) < 0.4**2


def two_halves(shape):
    return np.where(np.arange(shape[1]) < shape[1] // 2, 1.0, -1.0) * np.ones((shape[0], 1))


@pytest.mark.slow_except("0.5")
@pytest.mark.parametrize("slope", [0.1, 0.22, 0.5])
def test_an_ordered_field_does_not_remember_its_data(monkeypatch, slope):
    """With these slopes it is uniform, undecided and split. The transfer matrix knows which."""
    data = np.zeros((10, 16))
    data[0, 0] = 1
    model, params = us.Ising(data, exog={"z": two_halves(data.shape)}), [0.0, slope, 2.0]
    exact = model.spec.family.exact().log_partition
    value, mean = exact.evaluate(np.array(params))
    spread = np.sqrt(np.diag(exact.covariance(np.array(params))))

    monkeypatch.setattr("unnormstat.inference.partition.AFFORDABLE", 0)
    found = model.log_partition(params, tol=0.2, seed=1)
    assert 0 < found.mcse <= 0.2
    assert abs(found.value - value) < 4 * found.mcse
    draws = model.simulate(params, 400, output="statistics", seed=1)
    assert (np.abs(draws.mean() - mean) < 4.5 * spread / np.sqrt(400)).all()


def bursts(n=1500, d=16):
    """Items that are rarely on, except in one row in twelve."""
    rng = np.random.default_rng(0)
    rates = np.where(rng.random(n) < 1 / 12, rng.random(n), 0.01)
    return us.PairwiseIsing(pd.DataFrame(rng.random((n, d)) < rates[:, None]))


def test_bursting_items_reach_the_exact_estimate():
    model = bursts()
    exact, result = model.fit("exact", ridge=1), model.fit("mcmcmle", ridge=1, seed=1, mc_tol=0.05)
    errors = (result.params - exact.params) / result.mcse
    assert result.converged
    assert (result.mcse <= 0.05 * result.bse).all()
    assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.6
    np.testing.assert_allclose(result.bse, exact.bse, rtol=0.15)


@pytest.mark.slow_except("mple")
@pytest.mark.parametrize("method", ["mple", "cd", "ed"])
def test_a_fit_that_misses_the_data_says_so(method):
    options = {"sweeps": 0.25} if method == "cd" else {}
    with pytest.warns(UserWarning, match="does not reproduce the data.*method='mle'"):
        result = bursts(d=24).fit(method, ridge=1, seed=1, mc_tol=0.5, **options)
    assert "does not reproduce" in str(result.summary())


@pytest.mark.parametrize("method", ["mcmcmle", "nce"])
def test_an_estimate_beside_a_heavier_mode_is_refused(method):
    model = us.ERGM(nx.gnm_random_graph(80, 160, seed=0), "edges + triangle")
    with pytest.raises(
        us.DegeneracyError, match=r"far denser networks.*triangle.*taper=2"
    ) as error:
        model.fit(method, seed=1, mc_tol=0.1)
    last = error.value.history[model.param_names].iloc[-1]
    assert last @ (model.statistics() - model.statistics(nx.complete_graph(80))) < -1000
    with pytest.raises(us.DegeneracyError, match="another mode"):
        model.simulate(last, 5, seed=1)


@pytest.mark.parametrize(
    ("n", "formula", "params", "constraints"),
    [
        # Every tie of the complete graph has log-odds −0.5, so only its entropy makes it heavy.
        (150, "edges + gwesp(3, fixed=TRUE)", [-6.0, 5.5 / np.exp(3)], None),
        (3000, "edges + triangle", [-7.5, 0.3], None),
        (300, "triangle", [0.7], "edges"),
        (300, "edges + triangle", [-5.0, 1.0], "bd(maxout=30)"),
    ],
)
def test_unseen_modes_of_other_networks(n, formula, params, constraints):
    model = us.ERGM(nx.gnm_random_graph(n, 2 * n, seed=0), formula, constraints=constraints)
    with pytest.warns(UserWarning, match="another mode"):
        assert np.isnan(model.log_partition(params, seed=1).value)


@pytest.mark.parametrize("seed", range(3))
def test_healthy_models_raise_no_alarm(seed):
    karate = us.ERGM(us.datasets.karate(), "edges + nodematch('club') + gwesp(0.25, fixed=TRUE)")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isfinite(karate.fit(seed=seed, mc_tol=0.15).llf)
        assert us.PairwiseIsing(us.datasets.lsat()).fit("mple", seed=seed).converged
        assert us.Ising(us.datasets.heather(step=4)).fit(seed=seed, mc_tol=0.15).converged


def test_r_hat_notices_a_frozen_chain_and_heavy_tails():
    draws = np.random.default_rng(0).normal(size=(4, 500, 1))
    assert r_hat(draws)[0] < 1.01
    frozen = draws.copy()
    frozen[0] = 0.0
    assert r_hat(frozen)[0] > 1.1
    shifted = np.random.default_rng(0).standard_cauchy((4, 500, 1))
    shifted[0] += 4
    assert r_hat(shifted)[0] > 1.1


@pytest.mark.parametrize("seed", range(3))
def test_a_block_chosen_for_its_ties_is_not_taken_for_a_mode(seed):
    """The busiest part of a large network has far more ties than the model expects there."""
    model = us.ERGM(nx.gnm_random_graph(1000, 1500, seed=seed), "edges + gwesp(0.25, fixed=TRUE)")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(model.simulate([-6.0, 1.15], seed=seed, burnin=0, thin=1)) == 1
