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


def fix_extremes(family: Family, parameters: Parameters, ridge: float) -> Parameters:
    """Hold at ±inf each coefficient whose own statistic is at its extreme."""
    family.check_estimable(penalized=ridge > 0)
    signs = parameters.extremes(family.extremes())
    infinite = parameters.free & (signs != 0) & ~(parameters.penalized & (ridge > 0))
    fixed = parameters.fixing(infinite, np.copysign(np.inf, signs))
    fixed = fixed.fixing(fixed.is_moot, fixed.values)
    causes = listing(
        f"{parameters.names[k]} ({'lowest, -inf' if signs[k] < 0 else 'highest, +inf'})"
        for k in np.flatnonzero(infinite)
    )
    if not fixed.free.any():
        raise NoEstimateError(
            f"Nothing is left to estimate: every statistic is at its extreme, with an infinite "
            f"coefficient: {causes}. Check that the data are not empty or constant."
            if infinite.any()
            else "Nothing is left to estimate: every coefficient is an offset."
        )
    if infinite.any():
        warn(
            f"These statistics are at their extremes, so their coefficients are infinite: "
            f"{causes}. The rest are fitted with them held there. For finite values, merge "
            f"rare levels or pass ridge=.{_moot_shapes(fixed)}",
            BoundaryWarning,
        )
    return fixed


def _moot_shapes(parameters: Parameters) -> str:
    names = listing(np.array(parameters.names)[parameters.is_moot])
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
    caution = (
        f"{listing(held)} would be lower, so it is held at its bound of "
        f"{listing(f'{x:g}' for x in parameters.lower[np.isin(parameters.names, held)])}, with no "
        "standard error. The other errors take it as known."
    )
    return replace(estimate, parameters=parameters, cautions=[*estimate.cautions, caution])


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


def separation(direction: Array, scale: Array, parameters: Parameters, what: str) -> FlatDirection:
    """Word a divergence. ``scale`` is a typical change in each statistic."""
    size = np.abs(direction) * scale
    involved = size > 1e-3 * size.max()
    moves = listing(
        f"{parameters.free_names[k]} → {'+' if direction[k] > 0 else '-'}inf"
        for k in np.argsort(-size, kind="stable")[: involved.sum()]
    )
    message = (
        f"No finite estimate exists: the {what} goes on rising as {moves}. The data are at an "
        "extreme of these statistics taken together (separation). Remove or merge some of "
        "these terms, or pass a penalty such as ridge=1."
    )
    return _flat(message, np.where(involved, direction, 0.0), involved, False)
