"""The one solver: Newton's method with a line search, or Fisher scoring for curved models.

Matrices are factored in correlation form, so no result depends on a covariate's units. A vanishing
pivot gives the linear relation among collinear terms. A slope that stays flat far beyond the Newton
step gives the direction of a separation, with no linear program.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError
from unnormstat.core.linalg import Singular, damped_cholesky, plus_diagonal
from unnormstat.core.objectives import Objective
from unnormstat.core.parameters import Parameters

_MAX_STEPS = 200
# Newton decrements: squared distances to the maximum, in standard errors.
_ROUGH, _NEAR, _THERE = 2.5e-5, 1e-7, 1e-11


class Diverged(NoEstimateError):
    """The objective has no maximum: from ``theta`` it goes on rising along ``direction``.

    A caller that knows the terms words it better. One that does not may let it pass.
    """

    def __init__(self, theta: Array, direction: Array) -> None:
        self.theta, self.direction = theta, direction
        self.args = (
            "No finite estimate was found: the objective goes on rising as the parameters grow. "
            "Remove or merge some terms.",
        )

    def __reduce__(self) -> tuple[type, tuple[Array, Array]]:
        return Diverged, (self.theta, self.direction)


@dataclass(frozen=True)
class Target:
    """An objective as a function of θ, less a ridge penalty of ½ Σ penalty·θ²."""

    objective: Objective
    parameters: Parameters
    penalty: Array

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self.objective.evaluate(self.parameters.natural(theta))
        shrinkage = self.penalty * theta
        return value - shrinkage @ theta / 2, self.parameters.vjp(theta, gradient) - shrinkage

    def information(self, theta: Array) -> Array:
        natural = self.objective.information(self.parameters.natural(theta))
        information = self.parameters.information_in_theta(theta, natural)
        return plus_diagonal(information, self.penalty) if self.penalty.any() else information


def maximize(
    target: Target,
    theta: Array,
    on_step: Callable[[Array], None],
    rough: bool = False,
    on_information: Callable[[Array], None] = lambda _: None,
) -> Array:
    """Climb from ``theta`` to the maximum. Raises ``Diverged`` if there is none.

    A ``rough`` climb stops sooner, which suits an objective with Monte Carlo error.
    """
    near, there = (_ROUGH * max(4, len(theta)),) * 2 if rough else (_NEAR, _THERE)
    start, is_bounded = theta, False
    value, gradient = target.evaluate(theta)
    for _ in range(_MAX_STEPS):
        information = target.information(theta)
        on_information(information)
        try:
            step = damped_cholesky(information).solve(gradient)
        except Singular:
            break
        del information  # large, when there are thousands of parameters
        decrement = float(step @ gradient)
        if not np.isfinite(decrement):
            break
        if decrement < near and not is_bounded:
            # Far past a true maximum the slope is steeply down; towards infinity it stays flat.
            if decrement > _THERE and target.evaluate(theta + 100 * step)[1] @ step > -decrement:
                raise Diverged(theta, step)
            is_bounded = True
        if decrement < there:
            return theta + step
        found = _line_search(target, theta, step, value, decrement)
        if found is None:
            break
        theta, value, gradient = found
        on_step(theta)
    if is_bounded:
        return theta  # as close as rounding allows
    raise Diverged(theta, theta - start)


def _line_search(
    target: Target, theta: Array, step: Array, value: float, decrement: float
) -> tuple[Array, float, Array] | None:
    """Halve the step until it gains a fair part of what its slope promises."""
    rounding = 1e-13 * (1.0 + abs(value))
    # Where some outcome has next to no chance, Newton's step is too long by about the decrement.
    for length in 0.5 ** np.arange(50 + int(np.log2(max(decrement, 1.0)))):
        trial = theta + length * step
        with np.errstate(all="ignore"):
            new_value, gradient = target.evaluate(trial)
            # Close to the maximum, slopes are accurate where values are lost in rounding.
            is_level = decrement < 1e-4 and abs(gradient @ step) < 0.9 * decrement
        if np.isfinite(new_value) and (
            is_level or new_value - value >= 0.1 * length * decrement - rounding
        ):
            return trial, new_value, gradient
    return None
