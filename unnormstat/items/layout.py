"""Where each statistic of a row of answers lies in T.

T is a *threshold* statistic for each item and level but the first, and then products of
*features*. A binary or ordinal item has one feature, and a nominal item one for each threshold.
A row's covariates are clamped columns: never drawn, but each multiplies every feature.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design


class ItemLayout(ABC):
    """A subclass is a frozen dataclass."""

    #: The two features of each product.
    first: Array
    second: Array

    @property
    @abstractmethod
    def levels(self) -> Array:
        """How many each item has."""

    @property
    @abstractmethod
    def owner(self) -> Array:
        """The item of each feature."""

    @abstractmethod
    def design(self, states: Array) -> Design:
        """Each state's T, without covariates."""

    @abstractmethod
    def features(self, states: Array) -> Array:
        """A row for each state."""

    @abstractmethod
    def features_in(self, statistics: Array) -> Array:
        """The same from rows of T, or from their means."""

    @abstractmethod
    def log_weights(self, eta: Array, features: Array) -> Array:
        """By row, item and level, the log chance given the other items, up to a constant."""

    @abstractmethod
    def shifted_levels(self, shifts: Array) -> Array:
        """What it adds to those to shift each feature's coefficient by a (row, feature) array."""

    @cached_property
    def n_thresholds(self) -> int:
        return int((self.levels - 1).sum())

    @property
    def n_features(self) -> int:
        return len(self.owner)

    @property
    def width(self) -> int:
        return self.n_thresholds + len(self.first)

    @cached_property
    def product(self) -> Array:
        """For each two features, their product's place in T, or -1."""
        index = np.full((self.n_features,) * 2, -1)
        places = np.arange(self.n_thresholds, self.width)
        index[self.first, self.second] = index[self.second, self.first] = places
        return index

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The items of each pair that interacts."""
        codes = self.owner[self.first] * len(self.levels) + self.owner[self.second]
        return np.divmod(np.unique(codes), len(self.levels))

    def keeping(self, is_kept: Array) -> Self:
        """With just the marked products."""
        kept = replace(cast(Any, self), first=self.first[is_kept], second=self.second[is_kept])
        return cast(Self, kept)

    def shifts(self, eta: Array, covariates: Array) -> Array:
        """What the covariates add to the features' coefficients, as a (row, feature) array."""
        return covariates @ eta[self.width :].reshape(-1, self.n_features)

    def widened(self, statistics: Array, covariates: Array) -> Array:
        """Rows of T, from the part that has no covariates."""
        if not covariates.shape[1]:
            return statistics
        return np.hstack([statistics, _products(covariates, self.features_in(statistics))])


class CovariateDesign(Design):
    """T of rows that each have their covariates."""

    def __init__(self, layout: ItemLayout, states: Array, covariates: Array) -> None:
        super().__init__(states)
        self._plain = layout.design(self.summaries)
        self._effects = Design(_products(covariates, layout.features(self.summaries)))

    @property
    def width(self) -> int:
        return self._plain.width + self._effects.width

    def dense(self, block: slice = slice(None)) -> Array:
        return np.hstack([self._plain.dense(block), self._effects.dense(block)])

    def dot(self, eta: Array) -> Array:
        split = self._plain.width
        return self._plain.dot(eta[:split]) + self._effects.dot(eta[split:])

    def sums(self, weights: Array, starts: Array) -> Array:
        return np.hstack([self._plain.sums(weights, starts), self._effects.sums(weights, starts)])

    def within_group_covariance(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        """A group is a few draws of one row, so many groups are taken at once, within the cache."""
        count = max(1, max(1024, 2 * self.width) // int(np.diff(starts).max()))
        total = np.zeros((self.width,) * 2)
        for first in range(0, len(group_weights), count):
            bounds = starts[first : first + count + 1]
            rows = slice(bounds[0], bounds[-1])
            total += Design(self.dense(rows)).within_group_covariance(
                shares[rows], bounds - bounds[0], group_weights[first : first + count]
            )
        return total


def _products(covariates: Array, features: Array) -> Array:
    return (covariates[:, :, None] * features[:, None]).reshape(len(features), -1)
