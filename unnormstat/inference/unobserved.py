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
from unnormstat.core.errors import DegeneracyError, EstimationError, NoEstimateError, silenced
from unnormstat.core.family import CHEAP, States, Unsupported
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.existence import FlatDirection, at_infinity, extreme_signs, separation
from unnormstat.inference.initial import InitialEstimate, checked_initial_estimate, solve_from_zero
from unnormstat.inference.partition import countable_log_likelihood
from unnormstat.mcmc.chains import Chains

# Distances in a coefficient, in steps of its statistic.
_LOOSE, _ELSEWHERE, _FAR, _NEARLY_INFINITE = 0.3, 2.0, 8.0, 25.0
_MAX_SEARCHED = 8
_ROUNDS, _MAX_ROUNDS = 16, 256

# Below this balance of what the unobserved sites add to a slope, it never changes sign.
_NEGLIGIBLE = 0.15

Fit: TypeAlias = Callable[[Problem], Estimate]
#: From all the parameters and the position of an infinite one, values at which that one is finite
#: and from which the likelihood climbs higher; or None.
Release: TypeAlias = Callable[[Problem, Array, int], Array | None]


def fit_at_extremes(problem: Problem, fit: Fit, release: Release) -> Estimate:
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
        for k in np.flatnonzero(signs).tolist():
            if (start := release(problem, values, k)) is not None:
                problem, signs[k] = replace(problem, start=start[problem.parameters.free]), 0.0
                break
        else:
            return estimate


def _set_free(problem: Problem, values: Array, k: int, length: float) -> tuple[Problem, Array]:
    """The problem with only parameter k released, and θ with that one brought in to ``length``."""
    is_own = np.arange(len(values)) == k
    problem = problem.holding(np.isinf(values) & ~is_own, values)
    parameters = problem.parameters
    theta, place = values[parameters.free], is_own[parameters.free]
    return problem, np.where(place, np.sign(theta) * length / parameters.free_units, theta)


def release_exactly(problem: Problem, values: Array, k: int) -> Array | None:
    likelihood = problem.family.exact_likelihood()
    released, limit = _set_free(problem, values, k, 2 * _NEARLY_INFINITE)
    to_beat, parameters = released.target(likelihood).evaluate(limit)[0] + 1e-7, released.parameters
    for length in (_ELSEWHERE, 0.0, -_ELSEWHERE):
        start = _set_free(problem, values, k, length)[1]
        value, point = _climb(released, likelihood, start, 1 / parameters.free_units)
        if point is not None and value > to_beat:
            return parameters.full(point)
    return None


def release_by_simulation(fit: Fit, problem: Problem, values: Array, k: int) -> Array | None:
    released, far = _set_free(problem, values, k, _NEARLY_INFINITE)
    parameters = released.parameters
    balance = _balance(released, far, np.sign(far) * (np.flatnonzero(parameters.free) == k))
    if not balance <= 1:
        return parameters.full(_set_free(problem, values, k, 0.0)[1])
    if balance < _NEGLIGIBLE:
        return None
    # Infinity is a local maximum. There may be a higher one, with other values of the rest.
    start = _set_free(problem, values, k, -_ELSEWHERE)[1]
    try:
        rough = fit(replace(released, start=start, mc_tol=0.2, cov_type="none", history=[]))
    except EstimationError:
        return None
    with silenced():
        at_limit, inside = (
            countable_log_likelihood(released, parameters.natural(x)) for x in (far, rough.theta)
        )
    is_higher = inside.value - at_limit.value > 2 * np.hypot(inside.mcse, at_limit.mcse)
    return parameters.full(rough.theta) if is_higher else None


def _balance(problem: Problem, theta: Array, direction: Array) -> float:
    """Far out along ``direction``, how often T leaves its extreme given the observed values, over
    how often it does under the model. Below 1 the likelihood still rises. NaN if it is not known.

    No draw leaves the extreme, but each site's small chance of leaving it is known, and the
    pseudo-likelihood's gradient adds those up.
    """
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    model = Chains(family, problem.run, stop_on_runaway=True)
    completing = Chains.completing(family, list(family.unobserved), problem.run)
    gaps = dict(enumerate(family.unobserved.values()))

    def slope(states: States, unobserved: dict[int, Array] | None, weights: Array) -> float:
        objective = family.pseudo_likelihood(states, unobserved).covering(eta)
        if (weights != 1).any():
            objective = objective.weighted(weights)
        return float(parameters.vjp(theta, objective.evaluate(eta)[1]) @ direction)

    rounds, weights = np.empty((0, 2)), family.incomplete_weights
    try:
        thin = model.warm_up(eta, apart=1.0, strict=True)
        completing.draw(eta, 1, thin, burnin=16 * thin)
        while len(rounds) < _MAX_ROUNDS:
            drawn, filled = model.draw_states(eta, 1, thin), completing.draw_states(eta, 1, thin)
            given = slope(filled, None, weights) - slope(filled, gaps, weights)
            free = slope(drawn, None, np.ones(len(drawn))) * problem.n_obs / len(drawn)
            rounds = np.vstack([rounds, [given, free]])
            excess = rounds[:, 0] - rounds[:, 1]
            if (
                len(rounds) >= _ROUNDS
                and abs(excess.sum()) >= 4 * excess.std() * len(rounds) ** 0.5
            ):
                break
    except (Unsupported, DegeneracyError):
        return np.nan
    return float(rounds[:, 0].sum() / max(rounds[:, 1].sum(), 1e-300))


def initial_for_simulation(problem: Problem) -> InitialEstimate:
    """``checked_initial_estimate``, which also refuses a separation that the unobserved values "
    "do not undo."""
    initial, parameters = checked_initial_estimate(problem), problem.parameters
    is_dependent = parameters.touching(problem.family.dependent)[parameters.free]
    separated = initial.separated
    if separated and not separated.is_constant and not (separated.involved & is_dependent).any():
        sizes = np.abs(separated.direction * parameters.free_units)[separated.involved]
        far = initial.theta + separated.direction * _NEARLY_INFINITE / sizes.max()
        if problem.start is None and _balance(problem, far, separated.direction) <= 1:
            raise separated
    return initial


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
        k for k in np.argsort(-errors * units)[:_MAX_SEARCHED] if errors[k] * units[k] > _LOOSE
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
