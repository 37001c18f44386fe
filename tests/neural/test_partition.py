"""log Z and draws, against energies whose Z is known."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import unnormstat as us
from tests.neural.energies import all_states, perceptron, wrapped
from unnormstat.neural import EnergyModel, importance


def mean_field(d, coupling, field):
    """An energy of the number of ones, and the log of each number's total weight."""

    def of_count(k):
        return -coupling * (2 * k - d) ** 2 / (2 * d) - field * k

    k = np.arange(d + 1)
    return lambda x: of_count(x.sum(1)), gammaln(d + 1) - gammaln(k + 1) - gammaln(
        d - k + 1
    ) - of_count(k)


def ring_of_spins(d, coupling):
    def energy(x):
        return -coupling * ((2 * x - 1) * (2 * x.roll(1, 1) - 1)).sum(1)

    return energy, math.log((2 * math.cosh(coupling)) ** d + (2 * math.sinh(coupling)) ** d)


def two_far_modes(d, rng):
    """Narrow normals that hold 0.2 and 0.8 of the mass, with Z = e³."""
    centres = torch.tensor([-2.0, 2.0])[:, None]

    def energy(x):
        parts = torch.distributions.Normal(centres, 0.2).log_prob(x[:, None]).sum(2)
        return -3 - (parts + torch.tensor([0.2, 0.8]).log()).logsumexp(1)

    # The data have other shares than the model, which must not show in its draws.
    return energy, rng.choice([-2, 2], (500, 1)) + rng.normal(0, 0.2, (500, d))


def test_few_bits_are_enumerated():
    result = EnergyModel(all_states(6)[:20], perceptron(6)).fit(steps=0)
    states = all_states(6)
    log_z, chances = result.log_partition(), softmax(-result.energy(states))
    assert log_z.value == pytest.approx(logsumexp(-result.energy(states)))
    assert log_z.mcse == 0
    np.testing.assert_allclose(np.exp(result.logpdf(states)), chances, rtol=1e-5)
    counts = np.bincount(result.simulate(50_000, seed=1) @ 2 ** np.arange(5, -1, -1), minlength=64)
    assert stats.chisquare(counts, 50_000 * chances).pvalue > 1e-5


def test_the_error_of_plain_sampling_is_the_spread_over_seeds():
    energy, truth = ring_of_spins(24, 0.4)
    result = wrapped(energy, np.random.default_rng(0).integers(2, size=(200, 24)), "binary")
    estimates = [result.log_partition(seed=seed) for seed in range(12)]
    errors = np.array([(estimate.value - truth) / estimate.mcse for estimate in estimates])
    assert abs(errors.mean()) < 1.2
    assert 0.35 < errors.std() < 2


def test_annealing_takes_over_when_plain_weights_are_uneven(monkeypatch):
    energy, truth = ring_of_spins(32, 0.9)
    result = wrapped(energy, np.random.default_rng(0).integers(2, size=(200, 32)), "binary")
    log_z = result.log_partition(tol=0.06)
    assert log_z.mcse <= 0.06
    assert log_z.value == pytest.approx(truth, abs=4 * log_z.mcse)
    monkeypatch.setattr(importance, "_TEMPERATURES", (0,))
    with pytest.raises(us.EstimationError, match="worth only"):
        result.log_partition()


def test_a_heavy_mode_far_from_the_data_is_counted():
    energy, logs = mean_field(40, 2.0, 0.03)
    result = wrapped(energy, np.random.default_rng(0).random((200, 40)) < 0.02, "binary")
    log_z = result.log_partition(tol=0.02)
    assert log_z.value == pytest.approx(logsumexp(logs), abs=4 * log_z.mcse)
    is_dense = result.simulate(2000, seed=1).sum(axis=1) > 20
    assert is_dense.mean() == pytest.approx(softmax(logs)[21:].sum(), abs=0.05)


@pytest.mark.parametrize("d", [1, 12])
def test_far_modes_of_real_data_get_their_shares(d):
    result = wrapped(*two_far_modes(d, np.random.default_rng(0)), "real")
    log_z = result.log_partition(tol=0.03)
    assert log_z.value == pytest.approx(3, abs=4 * log_z.mcse)
    draws = result.simulate(1500, seed=1)
    assert (draws[:, 0] > 0).mean() == pytest.approx(0.8, abs=0.05)
    assert (np.abs(draws) - 2).std() == pytest.approx(0.2, rel=0.08)
    assert len(np.unique(draws, axis=0)) > 1450


def test_annealing_is_right_for_real_data():
    # The model is far narrower than the data that shape the proposal, and is not normal.
    scales = torch.linspace(0.1, 0.6, 16)
    data = np.random.default_rng(0).normal(size=(300, 16))
    log_z = wrapped(lambda x: (x / scales).abs().sum(1), data, "real").log_partition(tol=0.08)
    assert log_z.value == pytest.approx((2 * scales).log().sum().item(), abs=4 * log_z.mcse)


def test_an_infinite_energy_marks_impossible_rows():
    data = np.random.default_rng(0).exponential(size=300)
    result = wrapped(lambda x: torch.where(x > 0, 2 * x, math.inf), data, "real")
    log_z = result.log_partition()
    assert log_z.value == pytest.approx(-math.log(2), abs=4 * log_z.mcse)
    assert stats.kstest(result.simulate(1000, seed=1)[:, 0], "expon", (0, 0.5)).pvalue > 1e-5


@pytest.mark.parametrize(
    "energy",
    [
        perceptron(2),
        lambda x: x[:, 0] ** 2,
        lambda x: x[:, 0] ** 2 + x[:, 1],
        lambda x: -x.norm(dim=1),
    ],
)
def test_an_energy_with_infinite_z_is_refused(energy):
    result = wrapped(
        energy, np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 1], [0, 1]], "real"
    )
    for ask in (result.log_partition, result.simulate, lambda: result.logpdf([[0, 0]])):
        with pytest.raises(us.DegeneracyError, match="Z is infinite"):
            ask()


def test_an_energy_that_is_nan_somewhere_is_refused():
    result = wrapped(lambda x: (x.sum(1) - 1).sqrt(), [[0, 1], [1, 1]], "binary")
    with pytest.raises(us.EstimationError, match="NaN"):
        result.log_partition()


def test_logpdf_uses_the_default_log_partition():
    data = np.random.default_rng(0).normal(size=(50, 2))
    result = wrapped(lambda x: x.square().sum(1) / 2, data, "real")
    log_z = result.log_partition()
    np.testing.assert_array_equal(result.logpdf(data), -result.energy(data) - log_z.value)
    exact = stats.norm.logpdf(data).sum(axis=1)
    np.testing.assert_allclose(result.logpdf(data), exact, atol=4 * log_z.mcse)
    with pytest.raises(us.EstimationError, match="max_time"):
        result.log_partition(max_time=1e-9)
