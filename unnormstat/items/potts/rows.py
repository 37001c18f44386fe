"""The statistics of items with several levels, computed from stored states.

T is an indicator for each item and level but the first, and then products of *features*. An
ordinal item has one feature, its level's position. A nominal item's features are its indicators.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Terms:
    n_levels: Array
    #: By item and level, the one feature that may be nonzero, and its value: 0 at the first level.
    feature: Array
    value: Array
    #: The two features of each product.
    first: Array
    second: Array

    @classmethod
    def of(cls, scores: list[Array], pairs: tuple[Array, Array], is_ordinal: bool) -> "Terms":
        """From each item's positions of its levels, and the pairs of items that interact."""
        n_levels = np.array([len(positions) for positions in scores])
        feature, value = np.zeros((2, len(scores), n_levels.max()))
        counts = np.ones_like(n_levels) if is_ordinal else n_levels - 1
        starts = np.cumsum(counts) - counts
        for item, positions in enumerate(scores):
            feature[item] = starts[item] + (np.arange(n_levels.max()) - 1).clip(0, counts[item] - 1)
            value[item, 1 : len(positions)] = positions[1:] if is_ordinal else 1.0
        # Pair by pair, then by the first item's level, then by the second's.
        a, b = pairs
        sizes = counts[a] * counts[b]
        pair = np.repeat(np.arange(len(a)), sizes)
        row, column = np.divmod(
            np.arange(len(pair)) - (np.cumsum(sizes) - sizes)[pair], counts[b][pair]
        )
        first, second = starts[a][pair] + row, starts[b][pair] + column
        return cls(n_levels, feature.astype(np.int64), value, first, second)

    @cached_property
    def has_threshold(self) -> Array:
        """By item and level."""
        levels = np.arange(self.n_levels.max())
        return (levels > 0) & (levels < self.n_levels[:, None])

    @cached_property
    def threshold(self) -> Array:
        """By item and level, its indicator's place in T, or -1."""
        places = self.has_threshold.cumsum().reshape(self.has_threshold.shape) - 1
        return np.where(self.has_threshold, places, -1)

    @cached_property
    def n_thresholds(self) -> int:
        return int(self.has_threshold.sum())

    @cached_property
    def owner(self) -> Array:
        """The item of each feature."""
        return np.repeat(np.arange(len(self.feature)), np.ptp(self.feature, axis=1) + 1)

    @property
    def width(self) -> int:
        return self.n_thresholds + len(self.first)

    @cached_property
    def product(self) -> Array:
        """For each two features, their product's place in T, or -1."""
        index = np.full((len(self.owner),) * 2, -1)
        places = np.arange(self.n_thresholds, self.width)
        index[self.first, self.second] = index[self.second, self.first] = places
        return index

    def own_features(self, item: int) -> Array:
        """The item's features at each of its levels, a row for each."""
        levels = slice(self.n_levels[item])
        is_own = self.feature[item, levels, None] == np.flatnonzero(self.owner == item)
        return is_own * self.value[item, levels, None]

    def features(self, states: Array) -> Array:
        out = np.zeros((len(states), len(self.owner)))
        _write_features(states, self.feature, self.value, out)
        return out

    def features_of_levels(self, weights: Array) -> Array:
        """The features' weighted sums, from rows with a weight for each threshold's level."""
        # The levels of one feature are consecutive.
        starts = np.searchsorted(self.feature[self.has_threshold], np.arange(len(self.owner)))
        return np.add.reduceat(weights * self.value[self.has_threshold], starts, axis=1)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """Thresholds by item and level, −inf past the last; and the features' couplings."""
        thresholds = np.where(self.has_threshold, eta[self.threshold], -np.inf)
        thresholds[:, 0] = 0.0
        return thresholds, np.where(self.product >= 0, eta[self.product], 0.0)

    def log_weights(self, eta: Array, features: Array) -> Array:
        """By row, item and level, the log chance given the other items, up to a constant."""
        thresholds, couplings = self.split(eta)
        return thresholds + (features @ couplings)[:, self.feature] * self.value


class LevelRows(Design):
    def __init__(self, states: Array, terms: Terms) -> None:
        super().__init__(states)
        self.terms = terms

    @property
    def width(self) -> int:
        return self.terms.width

    def dense(self, block: slice = slice(None)) -> Array:
        states = self.summaries[block]
        return self._added(states, np.ones(len(states)), np.arange(len(states) + 1))

    def _added(self, states: Array, weights: Array, starts: Array) -> Array:
        terms, out = self.terms, np.zeros((len(starts) - 1, self.width))
        tables = terms.threshold, terms.feature, terms.value, terms.first, terms.second
        _add_states(states, weights, starts, tables, np.zeros(len(terms.owner)), out)
        return out

    def dot(self, eta: Array) -> Array:
        (thresholds, couplings), out = self.terms.split(eta), np.empty(len(self))
        for first in range(0, len(self), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            features = self.terms.features(self.summaries[block])
            out[block] = np.einsum("ij,ij->i", features @ couplings, features) / 2
        _add_thresholds(self.summaries, thresholds, out)
        return out

    def sums(self, weights: Array, starts: Array) -> Array:
        terms = self.terms
        if (starts[-1] - starts[0]) * len(terms.first) < 10_000 * (len(starts) - 1):
            return self._added(self.summaries, weights, starts)
        out = np.zeros((len(starts) - 1, self.width))
        for group, total in enumerate(out):
            products = np.zeros(terms.product.shape)
            for first in range(starts[group], starts[group + 1], _BLOCK_ROWS):
                block = slice(first, min(first + _BLOCK_ROWS, starts[group + 1]))
                features = terms.features(self.summaries[block])
                products += features.T @ (features * weights[block, None])
                _count_levels(self.summaries[block], weights[block], terms.threshold, total)
            total[terms.n_thresholds :] = products[terms.first, terms.second]
        return out


@kernel
def _write_features(states: Array, feature: Array, value: Array, out: Array) -> None:
    for row in range(len(states)):
        for item in range(states.shape[1]):
            level = states[row, item]
            out[row, np.uint64(feature[item, level])] = value[item, level]


@kernel
def _add_thresholds(states: Array, thresholds: Array, out: Array) -> None:
    for row in range(len(states)):
        total = 0.0
        for item in range(states.shape[1]):
            total += thresholds[item, states[row, item]]
        out[row] += total


@inlined
def _count_row(x: Array, weight: float, threshold: Array, out: Array) -> None:
    for item in range(len(x)):
        # A first level adds nothing, to entry -1; that is quicker than a test.
        out[threshold[item, x[item]]] += weight * (x[item] > 0)


@kernel
def _count_levels(states: Array, weights: Array, threshold: Array, out: Array) -> None:
    for row in range(len(states)):
        _count_row(states[row], weights[row], threshold, out)


@kernel
def _add_states(
    states: Array,
    weights: Array,
    starts: Array,
    tables: tuple[Array, Array, Array, Array, Array],
    features: Array,
    out: Array,
) -> None:
    threshold, feature, value, first, second = tables
    for group in range(len(out)):
        products = out[group, out.shape[1] - len(first) :]
        for row in range(starts[group], starts[group + 1]):
            x, weight = states[row], weights[row]
            _count_row(x, weight, threshold, out[group])
            for item in range(len(x)):
                features[feature[item, x[item]]] = value[item, x[item]]
            for k in range(len(first)):
                products[k] += (
                    weight * features[np.uint64(first[k])] * features[np.uint64(second[k])]
                )
            for item in range(len(x)):
                features[feature[item, x[item]]] = 0.0
