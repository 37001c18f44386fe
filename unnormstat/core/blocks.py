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
    def pull(self, values: Array, gradients: Array) -> Array:
        """Turn gradients in that η, along the last axis, into gradients in the parameters."""


class Identity(ParameterBlock):
    """Each parameter is the coefficient of one statistic."""

    def extremes(self, signs: Array) -> Array:
        return signs

    def natural(self, values: Array) -> Array:
        return values

    def pull(self, values: Array, gradients: Array) -> Array:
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

    def pull(self, values: Array, gradients: Array) -> Array:
        return gradients @ self.matrix


@dataclass(frozen=True)
class Fixed(ParameterBlock):
    """Statistics with a known η and no parameter, such as a log base measure."""

    eta: Array

    def natural(self, values: Array) -> Array:
        return self.eta

    def pull(self, values: Array, gradients: Array) -> Array:
        return gradients[..., :0]


@dataclass(frozen=True)
class Curved(ParameterBlock):
    """A coefficient and then a decay, which together weight several counts."""

    #: From the decay to each count's weight, and that weight's derivative.
    weights: Callable[[float], tuple[Array, Array]]

    @property
    def lower(self) -> Array:
        return np.array([-np.inf, 0.0])

    @property
    def is_shape(self) -> Array:
        return np.array([False, True])

    def extremes(self, signs: Array) -> Array:
        # The weights are positive at any decay.
        return np.array([-1.0 if (signs < 0).all() else 0.0, 0.0])

    def natural(self, values: Array) -> Array:
        coefficient, decay = values
        return coefficient * self.weights(decay)[0]

    def pull(self, values: Array, gradients: Array) -> Array:
        coefficient, decay = values
        weights, slopes = self.weights(decay)
        if np.isinf(coefficient):
            coefficient = 0.0  # the decay no longer matters
        return gradients @ np.column_stack([weights, coefficient * slopes])
