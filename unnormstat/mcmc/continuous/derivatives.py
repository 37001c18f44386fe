"""Derivatives of a continuous family's T, and the score-matching objective that they make."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.core.frames import in_order_of
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.user_function import UserFunction
from unnormstat.mcmc.continuous.family import ContinuousFamily

#: From rows of states to a row, or a matrix, for each.
Field = Callable[[Array], Array]

# As a share of the data's spread. Five-point differences are then good to about eight digits.
_STEP = 0.005
_MAX_SCANNED = 4000


def coefficient(given: Any, name: str, family: ContinuousFamily, *, matrix: bool = False) -> Field:
    """A constant or a function of x, as a vector for each state or, if allowed, a matrix."""
    d, given = family.dimension, in_order_of(family.columns, given, name)
    function = UserFunction(given, name, family.data[:4]) if callable(given) else None
    shape = np.shape(given) if function is None else function.shape
    if shape not in [(), (1,), (d,)] + [(d, d)] * matrix:
        forms = f"a number, {d} numbers or a {d}×{d} matrix" if matrix else f"1 or {d} numbers"
        raise DataError(f"{name} must give {forms}, not shape {shape}.")
    full = (d, d) if len(shape) == 2 and d > 1 else (d,)

    def field(states: Array) -> Array:
        values = np.ravel(given)[None] if function is None else function(states)
        return np.broadcast_to(values, (len(states), int(np.prod(full)))).reshape(-1, *full)

    family.support.require_periodic(field, name, family.data[:20])
    return field


def _reach(family: ContinuousFamily, states: Array) -> Array:
    """How far each coordinate of each state moves in a difference."""
    spread = np.broadcast_to(family.typical_spread, states.shape)
    return _STEP * np.minimum(spread, family.support.room(states))


def along(
    function: Field, family: ContinuousFamily, states: Array, directions: Array
) -> tuple[Array, Array, Array]:
    """The first and second derivatives along each state's direction, and the second's doubt."""
    speed = (np.abs(directions) / _reach(family, states)).max(axis=1, keepdims=True)
    step = directions / np.where(speed > 0, speed, 1.0)
    back2, back, here, on, on2 = (function(states + k * step) for k in range(-2, 3))
    first = (8 * (on - back) - (on2 - back2)) / 12
    narrow, wide = on + back - 2 * here, (on2 + back2 - 2 * here) / 4
    doubt = np.maximum(np.abs(narrow - wide) - 1e-14 * np.abs(here), 0.0)
    return first * speed, (4 * narrow - wide) / 3 * speed**2, doubt * speed**2


def divergence(scale: Field, family: ContinuousFamily, states: Array) -> Array:
    """∇·Σ for Σ = bb', where ``scale`` gives b or its diagonal."""
    reach, total = _reach(family, states) / 50, np.zeros(states.shape)
    for j, axis in enumerate(np.eye(family.dimension)):
        for sign in (1, -1):
            b = scale(states + sign * reach * axis)
            column = b**2 * axis if b.ndim == 2 else np.einsum("nik,nk->ni", b, b[:, j])
            total += sign * column / (2 * reach[:, [j]])
    return total


def numerical_derivatives(
    function: Field, family: ContinuousFamily, states: Array
) -> tuple[Array, Array]:
    """The Jacobian and the Laplacian at each state."""
    parts = [along(function, family, states, axis) for axis in np.eye(family.dimension)]
    return np.stack([part[0] for part in parts], axis=2), np.sum([p[1] for p in parts], axis=0)


def rough_statistics(family: ContinuousFamily) -> Array:
    """Marks the statistics with a kink or jump along the axes through the middle of the data.

    There the second difference depends on the step, and is huge. Between observations, such a
    spike would be left out of score matching without a trace.
    """
    data, is_rough = family.data, np.zeros(family.statistics.size, bool)
    middle = family.shape.centre + 0.1 * family.typical_spread
    middle = np.where(family.support.room(middle) > 0, middle, family.shape.centre)
    for j, axis in enumerate(np.eye(family.dimension)):
        line = np.quantile(data[:, j], np.linspace(0, 1, 41))
        reach = _reach(family, np.outer(line, axis))[:, j]
        distance = np.r_[0, np.cumsum(np.diff(line) / reach[:-1] + 1)]
        marks = np.linspace(0, distance[-1], min(int(distance[-1]) + 1, _MAX_SCANNED))
        states = np.tile(middle, (len(marks), 1))
        states[:, j] = np.interp(marks, distance, line)
        first, second, doubt = along(family.statistics, family, states, axis)
        usual = np.abs(first).mean(axis=0) / family.typical_spread[j]
        is_rough |= (doubt > 0.1 * np.abs(second) + 3 * usual).any(axis=0)
    return is_rough


class ScoreMatching(SumOverObservations):
    """Minus the sum of ½ η'A(x)η + η·k(x), with A = DΣD' and k = ∇·(Σ∇T).

    D is the Jacobian of T and Σ = bb', where ``scale`` gives b and is the identity if None.
    """

    def __init__(self, family: ContinuousFamily, states: Array, scale: Field | None) -> None:
        b = np.ones(states.shape) if scale is None else scale(states)
        columns = [b * axis if b.ndim == 2 else b @ axis for axis in np.eye(family.dimension)]
        first, second, _ = zip(
            *(along(family.statistics, family, states, column) for column in columns), strict=True
        )
        #: Db and k, for each state.
        self.slopes, self._k = np.stack(first, axis=2), np.sum(second, axis=0)

        given, p = family.gradient, family.statistics.main.size
        jacobian = None if given is None else given(states).reshape(len(states), p, -1)
        if jacobian is not None:
            self.slopes[:, :p] = jacobian * b[:, None] if b.ndim == 2 else jacobian @ b
        if scale is not None:
            drift = divergence(scale, family, states)
            self._k += along(family.statistics, family, states, drift)[0]
        elif family.laplacian is not None:
            self._k[:, :p] = family.laplacian(states)

    @cached_property
    def _a(self) -> Array:
        return np.tensordot(self.slopes, self.slopes, axes=([0, 2], [0, 2]))

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        k = self._k.sum(axis=0)
        return -float(eta @ self._a @ eta / 2 + eta @ k), -(self._a @ eta + k)

    def information(self, eta: Array) -> Array:
        return self._a

    def scores(self, eta: Array) -> Array:
        return -np.einsum("npk,nk->np", self.slopes, eta @ self.slopes) - self._k

    def weighted(self, weights: Array) -> "ScoreMatching":
        objective = object.__new__(ScoreMatching)
        objective.slopes = self.slopes * np.sqrt(weights)[:, None, None]
        objective._k = self._k * weights[:, None]
        return objective
