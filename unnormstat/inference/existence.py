"""Whether a finite, unique estimate exists, and which terms are to blame if not."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import BoundaryWarning, NoEstimateError, listing, warn
from unnormstat.core.family import Family
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.parameters import Parameters
from unnormstat.core.problem import Estimate, Problem

# A curved term counts whole ties or nodes, so no data support a coefficient this large.
_RUNAWAY = 100.0


class FlatDirection(NoEstimateError):
    """An objective that is constant, or rises for ever, along ``direction`` in θ."""

    direction: Array
    involved: Array
    is_constant: bool


def _flat(message: str, direction: Array, involved: Array, is_constant: bool) -> FlatDirection:
    error = FlatDirection(message)
    error.direction, error.involved, error.is_constant = direction, involved, is_constant
    return error


def extreme_signs(family: Family, parameters: Parameters, ridge: float) -> Array:
    """-1 or +1 for each free, unpenalised coefficient whose own statistic is at its extreme."""
    is_unbounded = parameters.free & ~(parameters.penalized & (ridge > 0))
    return np.where(is_unbounded, parameters.extremes(family.extremes()), 0.0)


def fix_extremes(problem: Problem) -> Problem:
    """Hold at ±inf each coefficient that is sure to be infinite."""
    family, parameters = problem.family, problem.parameters
    family.check_estimable(penalized=problem.ridge > 0)
    signs = extreme_signs(family, parameters, problem.ridge)
    if family.unobserved and family.dependent.any():
        signs *= parameters.touching(family.dependent)  # unobserved.py settles the others
    return at_infinity(problem, signs)


def at_infinity(problem: Problem, signs: Array) -> Problem:
    """The problem with the coefficients that have a sign held at that infinity."""
    held = problem.holding(signs != 0, np.copysign(np.inf, signs))
    held = held.holding(held.parameters.is_unidentified, held.parameters.values)
    if not held.parameters.free.any():
        raise NoEstimateError(
            f"Nothing is left to estimate: every statistic is at its extreme, with an infinite "
            f"coefficient: {_infinite(held.parameters, signs != 0)}. Check that the data are not "
            "empty or constant."
            if signs.any()
            else "Nothing is left to estimate: every coefficient is an offset."
        )
    if held.start is None:
        return held
    return replace(held, start=np.where(np.isfinite(held.start), held.start, held.parameters.start))


def _infinite(parameters: Parameters, which: Array) -> str:
    return listing(
        f"{parameters.names[k]} ({'lowest, -inf' if parameters.values[k] < 0 else 'highest, +inf'})"
        for k in np.flatnonzero(which)
    )


def warn_of_infinite(asked: Parameters, fitted: Parameters) -> None:
    if (is_infinite := asked.free & np.isinf(fitted.values)).any():
        ridge = " or pass ridge=" if asked.penalized[is_infinite].all() else ""
        warn(
            "These statistics are at their extremes, so their coefficients are infinite: "
            f"{_infinite(fitted, is_infinite)}. The rest are fitted with them held there. For "
            f"finite values, merge rare levels{ridge}.{_moot_shapes(fitted)}",
            BoundaryWarning,
        )


def penalty_advice(problem: Problem, involved: Array) -> str:
    """A sentence that offers a ridge, if one would act on these free parameters."""
    parameters = problem.parameters
    if not parameters.penalized[parameters.free][involved].any():
        return " A ridge does not act on them."
    return "" if problem.ridge else " Or pass a penalty such as ridge=1."


def _moot_shapes(parameters: Parameters) -> str:
    names = listing(np.array(parameters.names)[parameters.is_unidentified])
    return f" {names} then has no effect, and stays at its starting value." if names else ""


def within_bounds(problem: Problem, fit: Callable[[Problem], Estimate]) -> Estimate:
    """Fit; while an estimate comes out below its bound, hold it there and fit again."""
    held: list[str] = []
    while True:
        estimate = fit(problem)
        parameters = estimate.parameters or problem.parameters
        is_below = parameters.full(estimate.theta) < parameters.lower
        if not (is_below.any() and estimate.converged):
            break
        held += list(np.array(parameters.names)[is_below])
        problem = replace(problem, start=None).holding(is_below, parameters.lower)
    if estimate.converged:
        _refuse_runaway_curves(parameters, estimate)
    if not held:
        return estimate
    warning = (
        f"{listing(held)} would be lower, so it is held at its bound of "
        f"{listing(f'{x:g}' for x in parameters.lower[np.isin(parameters.names, held)])}, with no "
        "standard error. The other errors take it as known."
    )
    return replace(estimate, parameters=parameters, warnings=[*estimate.warnings, warning])


def _refuse_runaway_curves(parameters: Parameters, estimate: Estimate) -> None:
    """As a decay nears its bound, its coefficient can grow for ever along a nearly level ridge."""
    values = parameters.full(estimate.theta)
    errors = np.full(len(values), np.inf)
    if estimate.covariance is not None:
        errors[parameters.free] = np.sqrt(np.diag(estimate.covariance))
    is_coefficient = np.roll(parameters.is_shape, -1) & parameters.free
    is_runaway = is_coefficient & (np.abs(values) > _RUNAWAY) & (errors > np.abs(values))
    if is_runaway.any():
        raise NoEstimateError(
            f"No finite estimate exists: {listing(np.array(parameters.names)[is_runaway])} grows "
            "without bound as its decay changes. Fix the decay with fixed=TRUE."
        )


def factor(information: Array, parameters: Parameters) -> Cholesky:
    """Factor an information matrix, or say which statistics are collinear."""
    try:
        return Cholesky(information)
    except Singular as singular:
        raise collinearity(singular, parameters) from None


def collinearity(singular: Singular, parameters: Parameters) -> FlatDirection:
    names, (*others, last) = parameters.free_names, np.flatnonzero(singular.involved)
    if others:
        terms = " ".join(f"{-singular.direction[k]:+.4g} × {names[k]}" for k in others)
        message = (
            f"The statistics are collinear: up to a constant, {names[last]} = "
            f"{terms.removeprefix('+')}. Remove one of these terms."
        )
    else:
        message = f"{names[last]} does not vary, so it has no estimate. Remove that term."
    if (is_infinite := np.isinf(parameters.values)).any():
        held = listing(np.array(parameters.names)[is_infinite])
        message = f"With {held} infinite, too little is left to vary. {message}"
    return _flat(message, singular.direction, singular.involved, True)


def separation(problem: Problem, direction: Array, scale: Array, what: str) -> FlatDirection:
    """Word a divergence. ``scale`` is a typical change in each statistic."""
    size, parameters = np.abs(direction) * scale, problem.parameters
    involved = size > 1e-3 * size.max()
    moves = listing(
        f"{parameters.free_names[k]} → {'+' if direction[k] > 0 else '-'}inf"
        for k in np.argsort(-size, kind="stable")[: involved.sum()]
    )
    message = (
        f"No finite estimate exists: the {what} goes on rising as {moves}. The data are at an "
        "extreme of these statistics taken together (separation). Remove or merge some of "
        f"these terms.{penalty_advice(problem, involved)}"
    )
    return _flat(message, np.where(involved, direction, 0.0), involved, False)
