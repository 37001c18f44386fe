"""With a linear energy, each method solves the same equation as the core's."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import unnormstat as us
from tests.neural.energies import Linear, all_states
from unnormstat.neural import EnergyModel
from unnormstat.perturbations import Bernoulli, Diffusion

# In standard errors of the estimate. Both sides' Monte Carlo errors come to about 0.05 of one.
WITHIN = 0.2


def chain(x):
    """No combination of these is a function of the number of ones, so pooling identifies all."""
    return x[0], x[1], x[0] * x[1], x[1] * x[2], x[3] * x[4]


def quadratic(x):
    return x[0], x[1], x[0] * x[0], x[1] * x[1], x[0] * x[1]


@cache
def core_model(support, copies=1):
    """The data come from outside the model, so that the methods settle on different values."""
    rng = np.random.default_rng(1)
    if support == "binary":
        states = all_states(5)
        rows = states[rng.choice(32, 120, p=softmax(rng.normal(size=32)))]
        return rows, us.ExponentialFamily(np.tile(rows, (copies, 1)), chain)
    rows = rng.gamma(3, 0.5, (120, 2)) @ [[1, 0.4], [0, 1]] - [1, 2]
    return rows, us.ExponentialFamily(np.tile(rows, (copies, 1)), quadratic, support="real")


CASES = [
    ("binary", "ed", {"perturbation": "bernoulli", "m": 4}),
    ("binary", "ed", {"perturbation": Bernoulli(0.3), "m": 2, "w": 0.5}),
    ("binary", "ed", {"perturbation": "grid", "m": 4}),
    ("binary", "ed", {"perturbation": "pool"}),
    ("binary", "ed", {"perturbation": "grad_grid", "m": 4}),
    ("binary", "ed", {"perturbation": "grad_bernoulli", "m": 4}),
    ("binary", "cd", {"sweeps": 1}),
    ("binary", "cd", {"sweeps": 1, "persistent": True}),
    ("binary", "nce", {"noise": "bernoulli"}),
    ("binary", "nce", {"noise": stats.bernoulli(0.5)}),
    ("real", "ed", {"perturbation": "gaussian", "m": 4}),
    ("real", "ed", {"perturbation": "ou", "m": 4}),
    ("real", "ed", {"perturbation": Diffusion(0, [1, 0.5], time=0.5), "m": 4}),
    ("real", "sm", {}),
    ("real", "cd", {"sweeps": 10}),
    ("real", "cd", {"sweeps": 2, "persistent": True}),
    ("real", "nce", {"noise": stats.norm(0, 2)}),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("support", "method", "options"), CASES)
def test_a_linear_energy_agrees_with_the_core(support, method, options):
    # NCE's root depends on the noise draws for each row, so both sides take two. Copies of the
    # rows let the core draw enough noise at that ratio.
    copies = 1000 if method == "nce" else 1
    rows, model = core_model(support, copies)
    in_core = {"n_noise": 2 * copies * len(rows)} if method == "nce" else {"mc_tol": 0.03}
    in_batches = {"n_noise": 2 * 1024} if method == "nce" else {}
    core = model.fit(method, seed=1, n_jobs=1, **in_core, **options)
    energy = Linear(chain, [0] * 5) if support == "binary" else Linear(quadratic, [0, 0, -1, -1, 0])
    result = EnergyModel(rows, energy, support=support).fit(
        method, steps=320, batch_size=1024, lr=0.05, seed=1, **in_batches, **options
    )
    gaps = (result.module.theta.detach().numpy() - core.params) / (core.bse * np.sqrt(copies))
    assert np.abs(gaps).max() < WITHIN


def test_ridge_is_the_cores():
    rows, model = core_model("real")
    energy = Linear(quadratic, [0, 0, -1, -1, 0])
    result = EnergyModel(rows, energy, support="real").fit(
        "sm", steps=400, batch_size=1024, lr=0.05, ridge=200, seed=1
    )
    shrunk, plain = model.fit("sm", ridge=200).params, model.fit("sm").params
    assert np.abs(shrunk - plain).max() > 0.1
    np.testing.assert_allclose(result.module.theta.detach(), shrunk, atol=0.01)
