"""The statistics of items with several levels, computed from stored states."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.objectives import SumOverObservations
from unnormstat.items.layout import ItemLayout

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class LevelLayout(ItemLayout):
    """An ordinal item's feature is its level's position. A nominal item's are indicators."""

    is_ordinal: bool
    n_levels: Array
    #: By item and level, the one feature that may be nonzero, and its value: 0 at the first level.
    feature: Array
    value: Array
    #: The two features of each product.
    first: Array
    second: Array

    @classmethod
    def of(
        cls, scores: list[Array], layout: tuple[Array, Array], is_ordinal: bool
    ) -> "LevelLayout":
        """From each item's positions of its levels, and the pairs of items that interact."""
        n_levels = np.array([len(positions) for positions in scores])
        feature, value = np.zeros((2, len(scores), n_levels.max()))
        counts = np.ones_like(n_levels) if is_ordinal else n_levels - 1
        starts = np.cumsum(counts) - counts
        for item, positions in enumerate(scores):
            feature[item] = starts[item] + (np.arange(n_levels.max()) - 1).clip(0, counts[item] - 1)
            value[item, 1 : len(positions)] = positions[1:] if is_ordinal else 1.0
        # Pair by pair, then by the first item's level, then by the second's.
        a, b = layout
        sizes = counts[a] * counts[b]
        pair = np.repeat(np.arange(len(a)), sizes)
        row, column = np.divmod(
            np.arange(len(pair)) - (np.cumsum(sizes) - sizes)[pair], counts[b][pair]
        )
        first, second = starts[a][pair] + row, starts[b][pair] + column
        return cls(is_ordinal, n_levels, feature.astype(np.int64), value, first, second)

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

    @property
    def levels(self) -> Array:
        return self.n_levels

    @cached_property
    def owner(self) -> Array:
        return np.repeat(np.arange(len(self.feature)), np.ptp(self.feature, axis=1) + 1)

    def design(self, states: Array) -> Design:
        return LevelsDesign(states, self)

    def features_in(self, statistics: Array) -> Array:
        return self.features_of_levels(statistics[:, : self.n_thresholds])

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
        thresholds, couplings = self.split(eta)
        return thresholds + self.shifted_levels(features @ couplings)

    def shifted_levels(self, shifts: Array) -> Array:
        return shifts[:, self.feature] * self.value


class LevelsDesign(Design):
    def __init__(self, states: Array, layout: LevelLayout) -> None:
        super().__init__(states)
        self.layout = layout

    @property
    def width(self) -> int:
        return self.layout.width

    def dense(self, block: slice = slice(None)) -> Array:
        states = self.summaries[block]
        return self._added(states, np.ones(len(states)), np.arange(len(states) + 1))

    def _added(self, states: Array, weights: Array, starts: Array) -> Array:
        layout, out = self.layout, np.zeros((len(starts) - 1, self.width))
        tables = layout.threshold, layout.feature, layout.value, layout.first, layout.second
        _add_states(states, weights, starts, tables, np.zeros(len(layout.owner)), out)
        return out

    def dot(self, eta: Array) -> Array:
        (thresholds, couplings), out = self.layout.split(eta), np.empty(len(self))
        for first in range(0, len(self), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            features = self.layout.features(self.summaries[block])
            out[block] = np.einsum("ij,ij->i", features @ couplings, features) / 2
        _add_thresholds(self.summaries, thresholds, out)
        return out

    def sums(self, weights: Array, starts: Array) -> Array:
        layout = self.layout
        if (starts[-1] - starts[0]) * len(layout.first) < 10_000 * (len(starts) - 1):
            return self._added(self.summaries, weights, starts)
        out = np.zeros((len(starts) - 1, self.width))
        for group, total in enumerate(out):
            products = np.zeros(layout.product.shape)
            for first in range(starts[group], starts[group + 1], _BLOCK_ROWS):
                block = slice(first, min(first + _BLOCK_ROWS, starts[group + 1]))
                features = layout.features(self.summaries[block])
                products += features.T @ (features * weights[block, None])
                _count_levels(self.summaries[block], weights[block], layout.threshold, total)
            total[layout.n_thresholds :] = products[layout.first, layout.second]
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


# The joint pseudo-likelihood of items with several levels, using its structure.


class LevelPseudoLikelihood(SumOverObservations):
    """Every item's multinomial regression on the others, with couplings shared by each pair."""

    def __init__(
        self, layout: LevelLayout, states: Array, is_observed: Array, covariates: Array
    ) -> None:
        self.layout, self.states, self.weights = layout, states, is_observed * 1.0
        self.covariates = covariates
        self.design = np.hstack([layout.features(states), self.covariates])
        shape = self.covariates.shape[1], len(layout.owner)
        self.width = layout.width + shape[0] * shape[1]
        #: For each feature and column of the design, their product's place in T, or -1.
        self.places = np.hstack(
            [layout.product, np.arange(layout.width, self.width).reshape(shape).T]
        )

    def weighted(self, weights: Array) -> "LevelPseudoLikelihood":
        objective = copy.copy(self)
        objective.weights = self.weights * weights[:, None]
        return objective

    def _log_chances(self, eta: Array) -> Array:
        layout, pulls = (
            self.layout,
            self.design @ np.where(self.places >= 0, eta[self.places], 0.0).T,
        )
        return log_softmax(layout.split(eta)[0] + pulls[:, layout.feature] * layout.value, axis=2)

    def _residuals(self, logs: Array) -> tuple[Array, Array]:
        """By row, each indicator and each feature less its mean given the other items."""
        layout, is_chosen = self.layout, self.states[..., None] == np.arange(logs.shape[2])
        of_levels = (self.weights[..., None] * (is_chosen - np.exp(logs)))[:, layout.has_threshold]
        return of_levels, layout.features_of_levels(of_levels)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        logs, is_used = self._log_chances(eta), self.places >= 0
        value = np.vdot(self.weights, np.take_along_axis(logs, self.states[..., None], axis=2))
        of_levels, of_features = self._residuals(logs)
        gradient = np.zeros(self.width)
        gradient[: self.layout.n_thresholds] = of_levels.sum(axis=0)
        np.add.at(gradient, self.places[is_used], (of_features.T @ self.design)[is_used])
        return float(value), gradient

    def scores(self, eta: Array) -> Array:
        of_levels, misses = self._residuals(self._log_chances(eta))
        a, b, design = self.layout.first, self.layout.second, self.design
        couplings = misses[:, a] * design[:, b] + misses[:, b] * design[:, a]
        effects = [misses * covariate[:, None] for covariate in self.covariates.T]
        return np.hstack([of_levels, couplings, *effects])

    def information(self, eta: Array) -> Array:
        layout, chances = self.layout, np.exp(self._log_chances(eta))
        information = np.zeros((self.width,) * 2)
        for item, n_levels in enumerate(layout.n_levels):
            block = item_information(
                chances[:, item, :n_levels],
                self.weights[:, item],
                layout.own_features(item),
                self.design,
            )
            slopes = self.places[layout.owner == item].ravel()
            places = np.r_[slopes, layout.threshold[item, 1:n_levels]]
            used = np.flatnonzero(places >= 0)
            information[np.ix_(places[used], places[used])] += block[np.ix_(used, used)]
        return information


def item_information(chances: Array, weights: Array, own: Array, design: Array) -> Array:
    """Of one item's regression: a slope for each ``own`` feature and column, then its thresholds.

    ``chances`` has a row for each observation, and ``own`` one for each level.
    """
    indicators = np.eye(len(own))[:, 1:]
    means = chances @ own
    # The covariance of each own feature with whatever is a function of the level.
    spreads = [
        weights[:, None] * chances * (own[:, f] - means[:, [f]]) for f in range(own.shape[1])
    ]
    blocks: list[list[Array]] = [[] for _ in spreads]
    for f, spread in enumerate(spreads):
        blocks[f] += [blocks[g][f] for g in range(f)]
        blocks[f] += [design.T * (spread @ other) @ design for other in own.T[f:]]
        blocks[f].append(design.T @ (spread @ indicators))
    shares = chances[:, 1:]
    among_levels = np.diag(weights @ shares) - shares.T * weights @ shares
    return np.block([*blocks, [*(row[-1].T for row in blocks), among_levels]])
