"""The map from the free parameters θ to the natural parameters η."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import quoted
from unnormstat.core.frames import named_values


@dataclass(frozen=True)
class ParameterBlock(ABC):
    names: list[str]
    #: The columns of T that the block weights.
    statistics: slice

    @property
    def lower(self) -> Array:
        """The least value of each parameter."""
        return np.full(len(self.names), -np.inf)

    @property
    def is_shape(self) -> Array:
        """Marks the parameters that mean nothing while the block's others are zero."""
        return np.zeros(len(self.names), bool)

    def extremes(self, signs: Array) -> Array:
        """From ``Family.extremes`` of the block's statistics, the signs of infinite parameters."""
        return np.zeros(len(self.names))

    @abstractmethod
    def natural(self, values: Array) -> Array:
        """The η of the block's statistics."""

    @abstractmethod
    def vjp(self, values: Array, gradients: Array) -> Array:
        """Turn gradients in that η, along the last axis, into gradients in the parameters."""


class Identity(ParameterBlock):
    """Each parameter is the coefficient of one statistic."""

    def extremes(self, signs: Array) -> Array:
        return signs

    def natural(self, values: Array) -> Array:
        return values

    def vjp(self, values: Array, gradients: Array) -> Array:
        return gradients


@dataclass(frozen=True)
class Linear(ParameterBlock):
    """η is ``matrix`` times the parameters."""

    matrix: Array

    def extremes(self, signs: Array) -> Array:
        # Every statistic that a parameter weights must pull it the same way.
        pulls, n_weighted = signs @ np.sign(self.matrix), np.count_nonzero(self.matrix, axis=0)
        return np.where(np.abs(pulls) == n_weighted, np.sign(pulls), 0.0)

    def natural(self, values: Array) -> Array:
        # An infinite parameter leaves alone the statistics that it does not weight.
        return (self.matrix * np.where(self.matrix == 0, 0.0, values)).sum(axis=1)

    def vjp(self, values: Array, gradients: Array) -> Array:
        return gradients @ self.matrix


@dataclass(frozen=True)
class Fixed(ParameterBlock):
    """Statistics with a known η and no parameter, such as a log base measure."""

    eta: Array

    def natural(self, values: Array) -> Array:
        return self.eta

    def vjp(self, values: Array, gradients: Array) -> Array:
        return gradients[..., :0]


@dataclass(frozen=True)
class Curved(ParameterBlock):
    """Coefficients and then a decay that they share. Each count has a statistic for each
    coefficient, side by side, whose η is that coefficient times the count's weight.
    """

    #: From the decay to each count's weight, and that weight's derivative.
    weights: Callable[[float], tuple[Array, Array]]
    least: float = 0.0

    @property
    def lower(self) -> Array:
        return np.where(self.is_shape, self.least, -np.inf)

    @property
    def is_shape(self) -> Array:
        return np.arange(len(self.names)) == len(self.names) - 1

    def extremes(self, signs: Array) -> Array:
        # The weights are never negative.
        are_lowest = (signs.reshape(-1, len(self.names) - 1) < 0).all(axis=0)
        return np.r_[np.where(are_lowest, -1.0, 0.0), 0.0]

    def natural(self, values: Array) -> Array:
        weights = self.weights(values[-1])[0][:, None]
        return (weights * np.where(weights == 0, 0.0, values[:-1])).ravel()

    def vjp(self, values: Array, gradients: Array) -> Array:
        weights, slopes = self.weights(values[-1])
        # At an infinite coefficient the decay no longer matters.
        coefficients = np.where(np.isinf(values[:-1]), 0.0, values[:-1])
        by_coefficient = np.kron(weights[:, None], np.eye(len(coefficients)))
        return gradients @ np.column_stack([by_coefficient, np.kron(slopes, coefficients)])


# Log-odds that stand in for infinity: exp(-1000) is exactly zero, and 0 × 1000 is not NaN.
_CERTAIN = 1000.0
_SMALL_STEP = 1e-6


@dataclass(frozen=True)
class Parameters:
    """All of a model's parameters, block after block. The free ones make up θ."""

    blocks: tuple[ParameterBlock, ...]
    #: A fixed parameter's value, or a free one's starting value.
    values: Array
    free: Array
    penalized: Array
    #: The smallest step that each statistic can take.
    units: Array

    @classmethod
    def plain(cls, names: list[str], penalized: Array) -> "Parameters":
        """A free coefficient for each statistic."""
        p = len(names)
        return cls(
            blocks=(Identity(names, slice(0, p)),),
            values=np.zeros(p),
            free=np.ones(p, bool),
            penalized=np.asarray(penalized, bool),
            units=np.ones(p),
        )

    def with_fixed_statistic(self, eta: float, unit: float = 1.0) -> "Parameters":
        """The map for a T with one more statistic at its end, whose η is known."""
        width = len(self.units)
        block = Fixed([], slice(width, width + 1), np.array([eta]))
        return replace(self, blocks=(*self.blocks, block), units=np.r_[self.units, unit])

    @cached_property
    def _spans(self) -> list[tuple[ParameterBlock, slice]]:
        """Each block, and where its parameters stand."""
        ends = accumulate(len(block.names) for block in self.blocks)
        return [
            (block, slice(end - len(block.names), end))
            for block, end in zip(self.blocks, ends, strict=True)
        ]

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @cached_property
    def lower(self) -> Array:
        return np.concatenate([block.lower for block in self.blocks])

    @cached_property
    def is_shape(self) -> Array:
        """Marks the parameters, such as decays, that mean nothing while the others are zero."""
        return np.concatenate([block.is_shape for block in self.blocks])

    @property
    def is_curved(self) -> bool:
        return bool(self.is_shape.any())

    @cached_property
    def is_identity(self) -> bool:
        """Whether parameters and statistics pair off."""
        return all(isinstance(block, Identity) for block in self.blocks)

    @cached_property
    def statistic(self) -> Array:
        """The statistic whose coefficient each parameter is, or -1 if it weights several."""
        statistic = np.full(len(self.names), -1)
        for block, span in self._spans:
            if isinstance(block, Identity):
                statistic[span] = np.arange(block.statistics.start, block.statistics.stop)
        return statistic

    @property
    def is_known(self) -> Array:
        """Marks the statistics that have no parameter, such as a log base measure."""
        is_known = np.zeros(len(self.units), bool)
        for block in self.blocks:
            is_known[block.statistics] = isinstance(block, Fixed)
        return is_known

    def extremes(self, signs: Array) -> Array:
        """From ``Family.extremes``, the sign of each parameter whose estimate is infinite."""
        return np.concatenate([block.extremes(signs[block.statistics]) for block in self.blocks])

    @property
    def is_unidentified(self) -> Array:
        """Marks the shapes that mean nothing because their block's coefficient is infinite."""
        is_unidentified = np.zeros(len(self.names), bool)
        for _, span in self._spans:
            is_unidentified[span] = self.is_shape[span] & np.isinf(self.values[span]).any()
        return is_unidentified

    def touching(self, statistics: Array) -> Array:
        """Marks the parameters that weight a marked statistic, or share a block with one."""
        marked = statistics[self.statistic]
        for block, span in self._spans:
            if not isinstance(block, Identity):
                marked[span] = statistics[block.statistics].any()
        return marked

    @property
    def free_units(self) -> Array:
        """The smallest step of each free parameter's statistic."""
        return np.where(self.statistic >= 0, self.units[self.statistic], 1.0)[self.free]

    @property
    def free_names(self) -> list[str]:
        return [name for name, free in zip(self.names, self.free, strict=True) if free]

    @property
    def start(self) -> Array:
        return self.values[self.free]

    def fixing(self, which: Array, values: Array) -> "Parameters":
        """A copy with the parameters marked in ``which`` held at their entries of ``values``."""
        return replace(self, values=np.where(which, values, self.values), free=self.free & ~which)

    def aligned(self, params: Any, option: str) -> Array:
        """A value for each parameter, matched by name where there are names."""
        names = self.names
        if (given := named_values(params, option)) is not None:
            faults = []
            if absent := [name for name in names if name not in given]:
                faults.append(f"lacks {quoted(absent)}")
            if unknown := sorted(given.keys() - set(names), key=str):
                faults.append(f"has the unknown {quoted(unknown)}")
            if faults:
                raise ValueError(f"{option} {' and '.join(faults)}. See the model's param_names.")
            params = [given[name] for name in names]
        values = np.array(params, dtype=float, ndmin=1)
        if values.shape != (len(names),) or np.isnan(values).any():
            raise ValueError(f"{option} needs a number for each of {quoted(names)}.")
        if (is_bad := self.is_shape & ~((values >= self.lower) & np.isfinite(values))).any():
            name, least = np.array(names)[is_bad][:1], self.lower[is_bad][0]
            raise ValueError(f"{quoted(name)} must be finite and at least {least:g}.")
        return values

    def full(self, theta: Array) -> Array:
        """Every parameter, fixed ones included."""
        values = self.values.copy()
        values[self.free] = theta
        return values

    def natural(self, theta: Array) -> Array:
        return self.natural_from_full(self.full(theta))

    def natural_from_full(self, values: Array) -> Array:
        eta = np.zeros(len(self.units))
        for block, span in self._spans:
            eta[block.statistics] = block.natural(values[span])
        return np.where(np.isinf(eta), np.sign(eta) * _CERTAIN / self.units, eta)

    def vjp(self, theta: Array, gradients: Array) -> Array:
        """Turn gradients in η, along the last axis, into gradients in θ."""
        if not self.is_identity:
            values = self.full(theta)
            parts = [
                block.vjp(values[span], gradients[..., block.statistics])
                for block, span in self._spans
            ]
            gradients = np.concatenate(parts, axis=-1)
        return gradients if self.free.all() else gradients[..., self.free]

    def information_in_theta(self, theta: Array, matrix: Array) -> Array:
        """Turn a symmetric information matrix in η into one in θ."""
        return self.vjp(theta, self.vjp(theta, matrix).T)

    def jacobian(self, theta: Array) -> Array:
        """The slope of each η, a row each, in θ."""
        return self.vjp(theta, np.eye(len(self.units)))

    def bend(self, theta: Array, gradient: Array) -> Array:
        """What the curvature of this map adds to the Hessian in θ, given the gradient in η."""
        bend = np.zeros((len(theta),) * 2)
        for k in np.flatnonzero(self.is_shape[self.free]):
            step = _SMALL_STEP * (np.arange(len(theta)) == k)
            rise = self.vjp(theta + step, gradient) - self.vjp(theta, gradient)
            bend[k] = bend[:, k] = rise / _SMALL_STEP
        return bend
