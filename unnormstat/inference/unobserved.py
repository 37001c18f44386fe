"""Where the likelihood is highest when some values are unobserved and sites depend on each other.

It is then not concave. A statistic at its extreme among the observed values may still have a
finite coefficient, because their neighbours speak for the unobserved ones. And a local maximum may
be lower than the limit at infinity.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, NoEstimateError
from unnormstat.core.family import CHEAP, States, Unsupported
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.existence import FlatDirection, at_infinity, extreme_signs, separation
from unnormstat.inference.pilot import Pilot, checked_pilot, solve_from_zero
from unnormstat.sampling.chains import Chains

# Distances in a coefficient, in steps of its statistic.
_LOOSE, _ELSEWHERE, _FAR, _NEARLY_INFINITE = 0.3, 2.0, 8.0, 25.0
_MOST_SEARCHED = 8
_ROUNDS, _MOST_ROUNDS = 16, 256

#: Whether the likelihood is higher with a held parameter, given by its position, set free again.
IsFinite: TypeAlias = Callable[[Problem, Array, int], bool]


def fit_at_extremes(
    problem: Problem, fit: Callable[[Problem], Estimate], is_finite: IsFinite
) -> Estimate:
    """Hold at infinity what the observed values suggest, and release what proves finite."""
    signs = extreme_signs(problem.family, problem.parameters, problem.ridge)
    while True:
        try:
            held = at_infinity(problem, signs)
            estimate = replace(fit(held), parameters=held.parameters)
        except NoEstimateError:
            if signs.any() and problem.family.is_cheap_exactly(CHEAP):
                with suppress(NoEstimateError):
                    return fit(problem)
            raise
        values = held.parameters.full(estimate.theta)
        held_ones = np.flatnonzero(signs).tolist()
        finite = next((k for k in held_ones if is_finite(problem, values, k)), None)
        if finite is None:
            return estimate
        signs[finite] = 0.0


def _set_free(problem: Problem, values: Array, k: int, length: float) -> tuple[Problem, Array]:
    """The problem with only parameter k released, and θ with that one brought in to ``length``."""
    is_own = np.arange(len(values)) == k
    problem = problem.holding(np.isinf(values) & ~is_own, values)
    parameters = problem.parameters
    theta, place = values[parameters.free], is_own[parameters.free]
    return problem, np.where(place, np.sign(theta) * length / parameters.free_units, theta)


def is_finite_exactly(problem: Problem, values: Array, k: int) -> bool:
    likelihood = problem.family.exact_likelihood()
    released, limit = _set_free(problem, values, k, 2 * _NEARLY_INFINITE)
    target = released.target(likelihood)
    to_beat, scale = target.evaluate(limit)[0] + 1e-7, 1 / released.parameters.free_units
    starts = (_set_free(problem, values, k, length)[1] for length in (0.0, _ELSEWHERE))
    return any(_climb(released, likelihood, start, scale)[0] > to_beat for start in starts)


def is_finite_by_simulation(problem: Problem, values: Array, k: int) -> bool:
    released, theta = _set_free(problem, values, k, _NEARLY_INFINITE)
    outwards = np.sign(theta) * (np.flatnonzero(released.parameters.free) == k)
    return not _rises(released, theta, outwards)


def _rises(problem: Problem, theta: Array, direction: Array) -> bool:
    """Whether the likelihood still rises along ``direction``, this far out along it.

    Its slope is E[T | the observed values] − E T. No draw leaves the extreme, but each site's small
    chance of leaving it is known, and the pseudo-likelihood's gradient adds those up.
    """
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    model = Chains(family, problem.run, stop_on_runaway=True)
    completing = Chains.completing(family, list(family.unobserved), problem.run)
    gaps = dict(enumerate(family.unobserved.values()))

    def slope(states: States, unobserved: dict[int, Array] | None, weights: Array) -> float:
        objective = family.pseudo_likelihood(states, unobserved).covering(eta)
        if (weights != 1).any():
            objective = objective.weighted(weights)
        return float(parameters.pull(theta, objective.evaluate(eta)[1]) @ direction)

    slopes: list[float] = []
    weights = family.incomplete_weights
    try:
        thin = model.settle(eta, apart=1.0, strict=True)
        completing.draw(eta, 1, thin, burnin=16 * thin)
        while len(slopes) < _MOST_ROUNDS:
            for _ in range(_ROUNDS):
                drawn, filled = (
                    model.draw_states(eta, 1, thin),
                    completing.draw_states(eta, 1, thin),
                )
                of_model = slope(drawn, None, np.ones(len(drawn))) * problem.n_obs / len(drawn)
                slopes.append(
                    of_model - slope(filled, None, weights) + slope(filled, gaps, weights)
                )
            if abs(np.mean(slopes)) >= 4 * np.std(slopes) / np.sqrt(len(slopes)):
                break
    except (Unsupported, DegeneracyError):
        return False  # so the fit itself has to tell
    return bool(np.mean(slopes) >= 0)


def pilot_for_simulation(problem: Problem) -> Pilot:
    """``checked_pilot``, which also refuses a separation that the unobserved values do not undo."""
    pilot, parameters = checked_pilot(problem), problem.parameters
    is_dependent = parameters.touching(problem.family.dependent)[parameters.free]
    doubt = pilot.doubt
    if doubt and not doubt.is_constant and not (doubt.involved & is_dependent).any():
        sizes = np.abs(doubt.direction * parameters.free_units)[doubt.involved]
        far = pilot.theta + doubt.direction * _NEARLY_INFINITE / sizes.max()
        if problem.start is None and _rises(problem, far, doubt.direction):
            raise doubt
    return pilot


def rival_point(
    problem: Problem,
    likelihood: Objective,
    theta: Array,
    covariance: Array,
    margin: float,
    is_accurate: Callable[[Array], bool] = lambda _: True,
) -> Array | None:
    """A θ well away from this local maximum, where the likelihood is higher by ``margin``."""
    units, errors = problem.parameters.free_units, np.sqrt(np.diag(covariance))
    loose = [
        k for k in np.argsort(-errors * units)[:_MOST_SEARCHED] if errors[k] * units[k] > _LOOSE
    ]
    if not (loose and problem.family.unobserved) or _complete_observations_suffice(problem):
        return None

    def counts(point: Array) -> bool:
        return np.abs((point - theta) * units).max() > _ELSEWHERE and is_accurate(point)

    best: tuple[float, Array | None]
    best = problem.target(likelihood).evaluate(theta)[0] + margin, None
    for k in loose:
        alone = _FAR / units * (np.arange(len(theta)) == k)
        # Along the ridge, the others keep to their best values.
        ridge = covariance[k] / np.abs(covariance[k] * units).max()
        for step in np.kron([[1], [-1]], [alone, _FAR * ridge, 1.25 * _ELSEWHERE * ridge]):
            if is_accurate(theta + step):
                found = _climb(problem, likelihood, theta + step, errors, counts)
                best = max(best, found, key=lambda pair: pair[0])
    return best[1]


def level_towards(problem: Problem, step: Array) -> FlatDirection:
    """The error for a likelihood that is no lower after this long step."""
    units = problem.parameters.free_units
    is_large = np.abs(step * units) > 0.2 * np.abs(step * units).max()
    return separation(problem, step * is_large, units, "likelihood")


def _complete_observations_suffice(problem: Problem) -> bool:
    """If their pseudo-likelihood has a maximum, the likelihood falls for ever in all directions."""
    family = problem.family
    complete = [state for k, state in enumerate(family.data) if k not in family.unobserved]
    with suppress(NoEstimateError, Unsupported):
        if complete:
            apart = replace(problem, curvature={})
            solve_from_zero(apart, family.pseudo_likelihood(complete), "likelihood", None)
            return True
    return False


def _climb(
    problem: Problem,
    likelihood: Objective,
    start: Array,
    scale: Array,
    counts: Callable[[Array], bool] = lambda _: True,
) -> tuple[float, Array | None]:
    """The highest point that ``counts`` on a way uphill which needs no concavity, and its value."""
    target, parameters = problem.target(likelihood), problem.parameters
    best: tuple[float, Array | None] = -np.inf, None

    def loss(z: Array) -> tuple[float, Array]:
        nonlocal best
        problem.run.check()
        point = np.maximum(start + scale * z, parameters.lower[parameters.free])
        with np.errstate(all="ignore"):
            value, gradient = target.evaluate(point)
        if not np.isfinite(np.r_[value, gradient]).all():
            return 1e30, np.zeros(len(z))
        if value > best[0] and counts(point):
            best = value, point
        return -value, -gradient * scale

    minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxfun": 60})
    return best
