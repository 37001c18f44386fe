"""The pieces of the parameter map. Each takes a few parameters to the η of a few statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array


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
