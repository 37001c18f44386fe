"""The pairwise model's pseudo-likelihood and exact log Z, using its structure."""

import copy

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.objectives import Normalizer, SumOverObservations, logistic_fit
from unnormstat.items.descent import proven_maximum
from unnormstat.items.rows import Pairs

# Up to this many parameters, Newton's method is as fast.
_NARROW = 300


class PairPseudoLikelihood(SumOverObservations):
    """Every item's regression on the others, with one coupling shared by each pair."""

    def __init__(self, pairs: Pairs, states: Array, is_observed: Array) -> None:
        self.pairs, self.values = pairs, pairs.values(states)
        self.signs, self.weights = 2.0 * states - 1.0, is_observed.astype(float)
        self.rise = 1.0 - pairs.off

    def _fit(self, eta: Array) -> tuple[float, Array]:
        fields, couplings = self.pairs.split(eta)
        log_odds = self.rise * (fields + self.values @ couplings)
        return logistic_fit(log_odds, self.signs, self.weights)

    def _gradient(self, misses: Array) -> Array:
        residuals = self.weights * self.signs * misses
        products = residuals.T @ self.values
        return self.rise * self.pairs.join(residuals.sum(axis=0), products + products.T)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, misses = self._fit(eta)
        return value, self._gradient(misses)

    def shortcut(self, penalty: Array) -> Array | None:
        pairs, ridge = self.pairs, float(penalty[-1])
        is_plain = np.array_equal(penalty, ridge * (np.arange(pairs.width) >= pairs.n_items))
        if pairs.width <= _NARROW or not is_plain or not (ridge or (self.weights == 1).all()):
            return None

        def evaluate(eta: Array) -> tuple[float, Array, Array, float]:
            value, misses = self._fit(eta)
            totals = self.rise**2 * np.einsum("ij,ij,ij->j", self.weights, misses, 1.0 - misses)
            return value, self._gradient(misses), totals, float(misses.min())

        return proven_maximum(evaluate, pairs, self.values, ridge)

    def scores(self, eta: Array) -> Array:
        residuals = self.rise * self.weights * self.signs * self._fit(eta)[1]
        return self.pairs.scores(residuals, self.values)

    def weighted(self, weights: Array) -> "PairPseudoLikelihood":
        objective = copy.copy(self)
        objective.weights = self.weights * weights[:, None]
        return objective

    def information(self, eta: Array) -> Array:
        misses = self._fit(eta)[1]
        spreads = self.rise * np.sqrt(self.weights * misses * (1.0 - misses))
        information = np.zeros((self.pairs.width,) * 2)
        for item, statistics in enumerate(self.pairs.index):
            design = self.values * spreads[:, [item]]
            design[:, item] = spreads[:, item]
            used = np.flatnonzero(statistics >= 0)
            block = np.ix_(statistics[used], statistics[used])
            information[block] += (design.T @ design)[np.ix_(used, used)]
        return information


class PairEnumeration(Normalizer):
    """log Z over all 2^d states, in d·2^d steps by Yates's algorithm.

    A set of items is a bit mask. One transform takes a coefficient for each set to an energy
    for each state; its transpose takes the states' probabilities to each set's mean product.
    """

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        singles = 1 << np.arange(pairs.n_items)
        self.sets = np.r_[singles, singles[pairs.first] | singles[pairs.second]]

    def _mean_products(self, eta: Array) -> tuple[float, Array]:
        table = np.zeros(2**self.pairs.n_items)
        table[self.sets] = eta
        for item in range(self.pairs.n_items):
            _butterflies(table, 1 << item, self.pairs.off, 1.0)
        top = table.max()
        np.exp(table - top, out=table)
        for item in range(self.pairs.n_items):
            _butterflies(table, 1 << item, 1.0, self.pairs.off)
        return float(top + np.log(table[0])), table / table[0]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        log_partition, products = self._mean_products(eta)
        return log_partition, products[self.sets]

    def covariance(self, eta: Array) -> Array:
        products = self._mean_products(eta)[1]
        # v² is 1 in the ±1 coding, and v in the 0/1 coding.
        combine = np.bitwise_xor if self.pairs.off else np.bitwise_or
        means = products[self.sets]
        return products[combine.outer(self.sets, self.sets)] - np.outer(means, means)


@kernel
def _butterflies(table: Array, stride: int, upper: float, lower: float) -> None:
    """Multiply each two entries that differ in one bit by [[1, upper], [lower, 1]]."""
    for start in range(0, len(table), 2 * stride):
        without, within = table[start : start + stride], table[start + stride : start + 2 * stride]
        for k in range(stride):
            without[k], within[k] = without[k] + upper * within[k], lower * without[k] + within[k]
