"""The training loop, and what it refuses."""

import math
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn

import unnormstat as us
from tests.neural.energies import Fixed, Linear, all_states, perceptron
from unnormstat.neural import EnergyModel
from unnormstat.perturbations import Bernoulli, Diffusion

BITS = np.random.default_rng(0).integers(2, size=(100, 4))
REALS = np.random.default_rng(0).normal(size=(100, 2))


def test_the_default_energy_learns_what_no_pairwise_model_can():
    states = all_states(4)
    chances = np.where(states[:, :3].sum(axis=1) % 2, 0.1, 0.025)
    rows = np.repeat(states, np.round(400 * chances).astype(int), axis=0)
    result = EnergyModel(rows).fit(steps=300, m=4, seed=1)
    divergence = chances @ (np.log(chances) - result.logpdf(states))
    assert divergence < 0.01  # that of the best pairwise model, the uniform one, is 0.19


def test_the_default_energy_learns_a_density_in_any_units():
    rng = np.random.default_rng(0)
    standard = rng.choice([-2, 2], 20_000, p=[0.25, 0.75]) + rng.normal(0, 0.5, 20_000)
    truth = np.log(stats.norm.pdf(standard[:, None], [-2, 2], 0.5) @ [0.25, 0.75] / 1e4)
    data = 5e5 + 1e4 * standard
    result = EnergyModel(data, support="real").fit(steps=300, m=4, seed=1)
    assert abs((truth - result.logpdf(data)).mean()) < 0.03  # a normal law loses 0.7


@pytest.mark.parametrize(
    ("data", "support", "method"),
    [(BITS, "binary", method) for method in ("ed", "cd", "nce")]
    + [(REALS, "real", method) for method in ("ed", "cd", "nce", "sm")],
)
def test_one_seed_gives_one_result_and_leaves_torchs_own_alone(data, support, method):
    model, state = EnergyModel(data, support=support), torch.get_rng_state()
    first = model.fit(method, steps=3)
    again, other = (model.fit(method, steps=3, seed=first.seed + k) for k in (0, 1))
    assert first.history.equals(again.history)
    np.testing.assert_array_equal(first.energy(data), again.energy(data))
    assert not np.array_equal(first.energy(data), other.energy(data))
    assert torch.equal(state, torch.get_rng_state())


def test_a_users_module_is_copied_and_is_a_fixed_function_of_each_row():
    network = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), perceptron(4)).double()
    network[0].weight.requires_grad_(False)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    with torch.no_grad():
        result = EnergyModel(BITS, network).fit(steps=5, seed=1)
    assert network.training
    assert all(torch.equal(value, before[name]) for name, value in network.state_dict().items())
    after = result.module.state_dict()
    assert torch.equal(after["0.weight"], before["0.weight"])
    assert not torch.equal(after["2.0.weight"], before["2.0.weight"])
    np.testing.assert_allclose(result.energy(BITS[:1]), result.energy(BITS)[:1], rtol=1e-12)


def test_a_labelled_scale_is_matched_by_label():
    model = EnergyModel(pd.DataFrame(REALS, columns=["a", "b"]), support="real")
    by_label, by_place = (
        model.fit(perturbation=Diffusion(0, scale, time=1), steps=2, seed=1).history
        for scale in (pd.Series({"b": 2, "a": 1}), [1, 2])
    )
    assert by_label.equals(by_place)


def test_max_time_returns_the_energy_so_far():
    with pytest.warns(UserWarning, match="max_time=1e-09 stopped the training after 1 of"):
        result = EnergyModel(BITS).fit(steps=10**9, max_time=1e-9)
    assert len(result.history) == 1
    assert np.isfinite(result.logpdf(BITS)).all()


def test_the_progress_bar_shows_only_when_asked(capsys):
    EnergyModel(BITS).fit(steps=2, progress=False)
    assert capsys.readouterr().err == ""
    EnergyModel(BITS).fit(steps=2, progress=True)
    assert "training, loss" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["ed", "cd", "nce", "sm"])
def test_too_high_a_rate_stops_with_its_name(method):
    with pytest.raises(us.EstimationError, match=r"diverged at step .* lr=100 ") as raised:
        EnergyModel(REALS, support="real").fit(method, steps=100, lr=100, seed=1)
    assert 1 < len(raised.value.history) < 100


def test_score_matching_on_rounded_values_warns_of_its_spikes():
    with pytest.warns(UserWarning, match="rounded or repeated"):
        EnergyModel(np.sign(REALS[:, 0]), support="real").fit("sm", steps=200, seed=1)


@pytest.mark.parametrize("options", [{}, {"perturbation": "ou"}, {"method": "nce"}])
def test_an_undefined_energy_is_not_blamed_on_the_rate(options):
    model = EnergyModel(np.exp(REALS), Linear(lambda x: (x[0].log(),), [1]), support="real")
    with pytest.raises(us.EstimationError, match="nan before any training"):
        model.fit(seed=1, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"w": 2}, "flatter"),
        ({"perturbation": "pool"}, "same number of ones"),
        ({"perturbation": "grid"}, "odd number of ones"),
    ],
)
def test_a_known_bias_warns(options, message):
    with pytest.warns(UserWarning, match=message):
        EnergyModel(BITS).fit(steps=1, **options)


@pytest.mark.parametrize(
    "options",
    [{"perturbation": Diffusion(0, 1e3, time=1)}, {"method": "nce", "noise": stats.norm(0, 1e3)}],
)
def test_a_contrast_that_is_too_easy_warns(options):
    energy = Linear(lambda x: (x.square().sum(0) / 100,), [-50])
    with pytest.warns(UserWarning, match="nearly always told from the data"):
        EnergyModel(REALS, energy, support="real").fit(steps=200, lr=0.2, seed=1, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "mle"}, ValueError, "Choose from 'ed', 'cd', 'nce', 'sm'"),
        ({"method": "sm"}, ValueError, "needs real data"),
        ({"step": 5}, TypeError, "Did you mean 'steps'"),
        ({"sweeps": 5}, TypeError, "belongs to method='cd'"),
        ({"perturbation": "ou"}, ValueError, "is for real data"),
        ({"method": "nce", "noise": "model"}, ValueError, "noise must be 'bernoulli'"),
        ({"method": "nce", "noise": stats.poisson(3)}, ValueError, "cannot take"),
        ({"method": "cd", "sweeps": 0}, ValueError, "sweeps must be"),
        ({"method": "cd", "persistent": "no"}, ValueError, "True or False"),
        ({"steps": 1.5}, ValueError, "steps must be"),
        ({"batch_size": 10**9}, ValueError, "too large"),
        ({"m": 10**9}, ValueError, "too large"),
        ({"lr": math.nan}, ValueError, "lr must be"),
        ({"max_time": -1}, ValueError, "max_time must be"),
        ({"device": "gpu"}, ValueError, "device='gpu' is not available"),
        ({"device": "cuda:99"}, ValueError, "device='cuda:99' is not available"),
        ({"device": "meta"}, ValueError, "device='meta' is not available"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        EnergyModel(BITS).fit(**options)


@pytest.mark.parametrize(
    ("energy", "error", "message"),
    [
        (lambda x: x.sum(1), TypeError, "torch.nn.Module"),
        (nn.Linear, TypeError, "an instance"),
        (nn.Linear(4, 2), ValueError, r"one number for each row.*\(16, 2\)"),
        (nn.Linear(5, 1), ValueError, r"fails on rows of shape \(16, 4\)"),
        (Fixed(lambda x: x.sum()), ValueError, "one number for each row"),
        (Fixed(lambda x: x.sum(1)), ValueError, "no weights"),
    ],
)
def test_a_bad_energy_is_refused(energy, error, message):
    with pytest.raises(error, match=message):
        EnergyModel(BITS, energy).fit()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ["ed", "cd", "nce"])
@pytest.mark.parametrize(("data", "support"), [(np.tile(BITS, 6), "binary"), (REALS, "real")])
def test_it_runs_on_a_gpu(data, support, method):
    result = EnergyModel(data, support=support).fit(method, steps=5, seed=1, device="cuda")
    assert next(result.module.parameters()).is_cuda
    assert np.isfinite(result.logpdf(result.simulate(5, seed=1))).all()


@pytest.mark.parametrize(("width", "n_axes"), [(1, 2), (2, 3), (3, 1)])
def test_the_plot_has_the_loss_and_a_small_energy(width, n_axes):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, width))).add_prefix("$^^$")
    result = EnergyModel(table, support="real").fit(steps=3, seed=1)
    figure = result.plot()
    figure.canvas.draw()
    assert len(figure.axes) == n_axes
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), result.history["loss"])
    plt.close(figure)


def test_a_perturbation_of_bits_is_refused_for_real_data():
    with pytest.raises(ValueError, match="choose from 'gaussian', 'ou'"):
        EnergyModel(REALS, support="real").fit(perturbation=Bernoulli(0.1))


def test_the_core_does_without_torch_and_the_extra_is_named():
    script = (
        "import sys, unnormstat; assert 'torch' not in sys.modules; "
        "sys.modules['torch'] = None; import unnormstat.neural"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "unnormstat.neural needs PyTorch" in ended.stderr.splitlines()[-1]
