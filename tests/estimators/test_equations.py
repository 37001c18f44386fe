"""Each estimator finds the root of its own enumerated equation, with that equation's errors."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import optimize

import unnormstat as us
from tests.support.equations import Equations
from tests.support.ising_spaces import lattice_space
from tests.support.small_models import draws, items, true_mle
from unnormstat.perturbations import Deterministic, Neighborhood

SQUARES = [(0, 1, 3, 4), (1, 2, 4, 5)]


@cache
def strips():
    """Too few replicates for a sandwich, so the errors come from simulations."""
    return lattice_space((2, 3), data=draws(lattice_space((2, 3)), [0.2, 0.5], 40, seed=2))


def scores_of(name, exact, initial):
    d = exact.n_sites
    blocks = SQUARES if d == 6 else list(product(range(d), repeat=2))
    bernoulli_odds = np.expm1(1 / d)
    return {
        "mple": lambda at: exact.windows([[site] for site in range(d)], at),
        "cd": lambda at: exact.divergence(at, 4 * d),
        "short cd": lambda at: exact.divergence(at, 2),
        "block": lambda at: exact.windows(blocks, at),
        "bernoulli": lambda at: exact.discrepancy(exact.flips(bernoulli_odds), at),
        "gibbs": lambda at: exact.discrepancy(exact.gibbs_moves(initial, 3 * d), at),
        "grad_bernoulli": lambda at: exact.discrepancy(
            exact.flips(exact.informed_odds(initial)), at
        ),
    }[name]


def assert_solves(result, exact, scores, start):
    root = exact.root(scores, start)
    assert result.converged
    assert (np.abs(result.params - root) < 4 * result.mcse + 1e-6).all()
    counts = exact.counts
    if result.cov_type == "simulated":
        counts = counts.sum() * exact.space.probabilities(root)
    errors = np.hypot(exact.sandwich_errors(scores, root, counts), result.mcse)
    is_noisy = result.mcse.any() or result.cov_type == "simulated"
    np.testing.assert_allclose(result.bse, errors, rtol=0.1 if is_noisy else 2e-3)


@pytest.mark.slow_except("mple-*", "*cd-items", "*-strips")
@pytest.mark.parametrize("build", [items, strips])
@pytest.mark.parametrize(
    "name", ["mple", "cd", "short cd", "block", "bernoulli", "gibbs", "grad_bernoulli"]
)
def test_each_method_solves_its_exact_equation(build, name):
    exact, mle = Equations(build()), true_mle(build)[0]
    options = {
        "mple": {"method": "mple"},
        "cd": {"method": "cd"},
        "short cd": {"method": "cd", "sweeps": 2 / exact.n_sites},
    }.get(name, {"method": "ed", "perturbation": name})
    result = build().model.fit(seed=2, mc_tol=0.04, **options)
    assert (result.mcse <= 0.04 * result.bse).all()
    # An informed perturbation has a pilot of its own, which moves the root only to second order.
    assert_solves(result, exact, scores_of(name, exact, initial=mle), mle)


def test_pooling_names_what_it_cannot_identify_and_fits_the_rest():
    exact = Equations(strips())
    with pytest.warns(UserWarning, match="cannot identify alpha"):
        result = strips().model.fit("ed", perturbation="pool", seed=1, mc_tol=0.05)
    beta = optimize.brentq(
        lambda at: exact.counts @ exact.windows(SQUARES, [0, at], keeps_sum=True)[:, 1], -3, 3
    )
    assert np.isnan(result.bse["alpha"])
    assert abs(result.params["beta"] - beta) < 4 * result.mcse["beta"] + 1e-6
    with pytest.raises(us.NoEstimateError, match=r"cannot identify any of h\[0\]"):
        items().model.fit("ed", perturbation="pool", seed=1)


def flip_one_or_none(x):
    return np.vstack([x, x ^ np.eye(len(x), dtype=int)])


def fill_first_three(y, rng):
    return np.r_[rng.integers(2, size=3), y]


@pytest.mark.parametrize("kind", ["neighbourhood", "map"])
def test_a_users_own_perturbations_fit(kind):
    exact = Equations(strips())
    if kind == "map":
        own = Deterministic(lambda x: x[3:], preimage=fill_first_three)
        moves = ~exact.differs[..., 3:].any(axis=2)
    else:
        own, moves = Neighborhood(flip_one_or_none), exact.distance <= 1
    result = strips().model.fit("ed", perturbation=own, seed=1, mc_tol=0.1, cov_type="none")
    root = exact.root(lambda at: exact.discrepancy(moves, at), np.zeros(2))
    assert (np.abs(result.params - root) < 4 * result.mcse).all()
    assert (result.mcse < 0.3 * true_mle(strips)[1]).all()
