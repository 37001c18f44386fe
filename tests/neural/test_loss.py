"""The public loss, held to its definition."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import unnormstat as us
from tests.neural.energies import all_states, perceptron
from unnormstat.neural import energy_discrepancy
from unnormstat.perturbations import Bernoulli, Diffusion

BINARY = ["bernoulli", Bernoulli(0.4), "grid", "pool", "grad_grid", "grad_bernoulli"]
REAL = ["gaussian", "ou", Diffusion(0, [[1, 0], [0.5, 0.3]], time=0.7)]


def seeded(seed=1):
    return torch.Generator().manual_seed(seed)


def scores_in_errors(energy, weights, draw, **options):
    """The mean gradient over fresh batches, in its own standard errors."""
    generator, slopes = seeded(), []
    for _ in range(40):
        loss = energy_discrepancy(energy, draw(generator), generator=generator, **options)
        slopes.append(torch.cat([g.ravel() for g in torch.autograd.grad(loss, weights)]))
    slopes = torch.stack(slopes)
    return (slopes.mean(0) / slopes.std(0) * math.sqrt(len(slopes))).abs().max()


@pytest.mark.parametrize("perturbation", BINARY)
def test_the_true_energy_is_stationary_for_any_m_but_only_for_w_1(perturbation):
    # Its slopes misjudge the flips, so the offsets of the informed perturbations must be exact.
    network, states = perceptron(5), torch.tensor(all_states(5), dtype=torch.float32)
    weights = [network[0].weight, network[2].weight]

    def energy(x):
        return 4 * network(4 * x - 2)[:, 0]

    def draw(generator):
        chances = torch.softmax(-energy(states), 0)
        return states[torch.multinomial(chances, 2000, True, generator=generator)]

    assert scores_in_errors(energy, weights, draw, perturbation=perturbation, m=2) < 5
    assert scores_in_errors(energy, weights, draw, perturbation=perturbation, m=2, w=0.5) > 8


@pytest.mark.parametrize("perturbation", REAL)
def test_the_true_energy_of_real_data_is_stationary(perturbation):
    centre, scale = torch.tensor([1.0, -0.5]), torch.tensor([0.5, 2.0])
    weights = [centre.clone().requires_grad_(), scale.clone().requires_grad_()]

    def energy(x):
        return ((x - weights[0]) / weights[1]).square().sum(1) / 2

    def draw(generator):
        return centre + scale * torch.randn(2000, 2, generator=generator)

    assert scores_in_errors(energy, weights, draw, perturbation=perturbation, m=2) < 5
    assert scores_in_errors(energy, weights, draw, perturbation=perturbation, m=2, w=0.5) > 8


def test_the_value_is_the_enumerated_one():
    states, fields, rate, w = all_states(3), np.array([1.0, -2.0, 0.5]), 0.2, 0.5
    flips = (states[:, None] != states).sum(axis=2)
    step = rate**flips * (1 - rate) ** (3 - flips)
    expected = (step @ step)[5] @ np.log(w + np.exp((states[5] - states) @ fields))
    x = torch.tensor(states[5], dtype=torch.float64).expand(200_000, 3)
    options = {"perturbation": Bernoulli(rate), "m": 1, "w": w, "generator": seeded()}
    loss = energy_discrepancy(lambda x: x @ torch.tensor(fields), x, **options)
    assert loss.item() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("perturbation", BINARY + REAL)
def test_it_serves_for_validation_and_leaves_the_batch_alone(perturbation):
    network, x = perceptron(2), torch.tensor([[0.0, 1.0], [1.0, 1.0]])
    trained = energy_discrepancy(network, x, perturbation=perturbation, generator=seeded())
    with torch.no_grad():
        judged = energy_discrepancy(network, x, perturbation=perturbation, generator=seeded())
    assert judged == trained
    assert x.tolist() == [[0, 1], [1, 1]]
    assert not x.requires_grad
    assert all(weight.grad is None for weight in network.parameters())


@pytest.mark.parametrize("perturbation", ["bernoulli", "grid", "gaussian"])
def test_a_huge_gap_in_energy_does_not_overflow(perturbation):
    loss = energy_discrepancy(
        lambda x: 1e6 * x.sum(1), torch.ones(50, 9), perturbation=perturbation
    )
    assert 1e5 < loss < 1e7


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.ones((3, 2)), {}, us.DataError, "tensor of floats"),
        (torch.ones(3, 2, dtype=torch.int64), {}, us.DataError, "torch.int64"),
        (torch.ones(3), {}, us.DataError, r"shape \(3,\)"),
        (-torch.ones(3, 2), {}, us.DataError, "must hold 0 and 1"),
        (torch.ones(3, 1), {}, ValueError, "two columns"),
        (torch.ones(3, 2), {"m": 0}, ValueError, "m must be"),
        (torch.ones(3, 2), {"w": 0}, ValueError, "w must be"),
        (torch.ones(3, 2), {"perturbation": "gird"}, ValueError, "Did you mean 'grid'"),
        (torch.ones(3, 2), {"perturbation": 0.1}, TypeError, "a name, a Bernoulli"),
        (torch.ones(3, 2), {"perturbation": Diffusion(1, 1, time=1)}, ValueError, "no drift"),
        (torch.ones(3, 2), {"perturbation": Diffusion(0, 1)}, ValueError, "a given time"),
        (torch.ones(3, 2), {"perturbation": Diffusion(0, [1, 0], time=1)}, ValueError, "nonzero"),
        (
            torch.ones(3, 2),
            {"perturbation": Diffusion(0, pd.Series({"a": 1, "b": 2}), time=1)},
            us.DataError,
            "must be labelled",
        ),
    ],
)
def test_bad_input_is_refused(x, options, error, message):
    with pytest.raises(error, match=message):
        energy_discrepancy(lambda x: x.sum(1), x, **{"perturbation": "grid", **options})
