"""Binary items' pseudo-likelihood and exact log Z, using its structure."""

import copy
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.objectives import Normalizer, SumOverObservations, logistic_fit
from unnormstat.items.kernels.binary import BinaryLayout

# Up to this many parameters, Newton's method is as fast.
_NARROW = 300


class PairPseudoLikelihood(SumOverObservations):
    """Every item's regression on the others and any covariates. A pair shares one coupling."""

    def __init__(
        self, layout: BinaryLayout, states: Array, is_observed: Array, covariates: Array
    ) -> None:
        self.layout, self.values, self.covariates = layout, layout.features(states), covariates
        self.signs, self.weights = 2.0 * states - 1.0, is_observed.astype(float)
        self.rise = 1.0 - layout.off

    def _fit(self, eta: Array) -> tuple[float, Array]:
        fields, couplings = self.layout.split(eta)
        if self.covariates.shape[1]:
            fields = fields + self.layout.shifts(eta, self.covariates)
        log_odds = self.rise * (fields + self.values @ couplings)
        return logistic_fit(log_odds, self.signs, self.weights)

    def _gradient(self, misses: Array) -> Array:
        residuals = self.weights * self.signs * misses
        products = residuals.T @ self.values
        plain = self.layout.join(residuals.sum(axis=0), products + products.T)
        return self.rise * np.concatenate([plain, (self.covariates.T @ residuals).ravel()])

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, misses = self._fit(eta)
        return value, self._gradient(misses)

    def shortcut(self, penalty: Array) -> Array | None:
        layout, ridge = self.layout, float(penalty[-1])
        is_plain = np.array_equal(penalty, ridge * (np.arange(layout.width) >= layout.n_items))
        if layout.width <= _NARROW or not is_plain or not (ridge or (self.weights == 1).all()):
            return None

        def evaluate(eta: Array) -> tuple[float, Array, Array, float]:
            value, misses = self._fit(eta)
            totals = self.rise**2 * np.einsum("ij,ij,ij->j", self.weights, misses, 1.0 - misses)
            return value, self._gradient(misses), totals, float(misses.min())

        return proven_maximum(evaluate, layout, self.values, ridge)

    def scores(self, eta: Array) -> Array:
        residuals = self.rise * self.weights * self.signs * self._fit(eta)[1]
        a, b, values = self.layout.first, self.layout.second, self.values
        products = residuals[:, a] * values[:, b] + residuals[:, b] * values[:, a]
        return self.layout.widened(np.hstack([residuals, products]), self.covariates)

    def weighted(self, weights: Array) -> "PairPseudoLikelihood":
        objective = copy.copy(self)
        objective.weights = self.weights * weights[:, None]
        return objective

    def information(self, eta: Array) -> Array:
        misses = self._fit(eta)[1]
        spreads = self.rise * np.sqrt(self.weights * misses * (1.0 - misses))
        columns = np.hstack([self.values, self.covariates])
        effects = np.arange(self.layout.width, len(eta)).reshape(-1, self.layout.n_items)
        information = np.zeros((len(eta),) * 2)
        for item, statistics in enumerate(np.hstack([self.layout.index, effects.T])):
            gram = _gram(columns, spreads[:, item].copy(), item)
            used = np.flatnonzero(statistics >= 0)
            block = np.ix_(statistics[used], statistics[used])
            information[block] += gram[np.ix_(used, used)]
        return information


def _gram(columns: Array, spreads: Array, own: int) -> Array:
    """Of the rows times their spreads, with ones in the ``own`` column, by blocks for the cache."""
    total, size = np.zeros((columns.shape[1],) * 2), max(512, 4 * columns.shape[1])
    for first in range(0, len(columns), size):
        some = spreads[first : first + size]
        design = columns[first : first + size] * some[:, None]
        design[:, own] = some
        total += design.T @ design
    return total


class PairEnumeration(Normalizer):
    """log Z over all 2^d states, in d·2^d steps by Yates's algorithm.

    A set of items is a bit mask. One transform takes a coefficient for each set to an energy
    for each state; its transpose takes the states' probabilities to each set's mean product.
    """

    def __init__(self, layout: BinaryLayout) -> None:
        self.layout = layout
        singles = 1 << np.arange(layout.n_items)
        self.sets = np.r_[singles, singles[layout.first] | singles[layout.second]]

    def _mean_products(self, eta: Array) -> tuple[float, Array]:
        table = np.zeros(2**self.layout.n_items)
        table[self.sets] = eta
        for item in range(self.layout.n_items):
            _butterflies(table, 1 << item, self.layout.off, 1.0)
        top = table.max()
        np.exp(table - top, out=table)
        for item in range(self.layout.n_items):
            _butterflies(table, 1 << item, 1.0, self.layout.off)
        return float(top + np.log(table[0])), table / table[0]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        log_partition, products = self._mean_products(eta)
        return log_partition, products[self.sets]

    def covariance(self, eta: Array) -> Array:
        products = self._mean_products(eta)[1]
        # v² is 1 in the ±1 coding, and v in the 0/1 coding.
        combine = np.bitwise_xor if self.layout.off else np.bitwise_or
        means = products[self.sets]
        return products[combine.outer(self.sets, self.sets)] - np.outer(means, means)


@kernel
def _butterflies(table: Array, stride: int, upper: float, lower: float) -> None:
    """Multiply each two entries that differ in one bit by [[1, upper], [lower, 1]]."""
    for start in range(0, len(table), 2 * stride):
        without, within = table[start : start + stride], table[start + stride : start + 2 * stride]
        for k in range(stride):
            without[k], within[k] = without[k] + upper * within[k], lower * without[k] + within[k]


# The maximum of a wide pseudo-likelihood by preconditioned L-BFGS, with no p × p matrix.
#
# Give all of an item's rows their mean weight. With centred items, the Hessian then takes a change
# X in the couplings to D·X·C + C·X·D, where D holds each item's total weight and C is the items'
# covariance. One generalised eigenproblem inverts that.


_MAX_STEPS, _MEMORY = 200, 20
# A squared distance to the maximum, in standard errors.
_THERE = 1e-11

#: From η to the value, the gradient, each item's total weight, and the least chance of a miss.
Evaluation = Callable[[Array], tuple[float, Array, Array, float]]


def proven_maximum(
    evaluate: Evaluation, layout: BinaryLayout, values: Array, ridge: float
) -> Array | None:
    """The maximum, with ``ridge`` on the couplings, or None unless it is surely finite and unique.

    If the objective rose for ever in some direction, the preconditioned decrement would be at
    least four times the square of the least miss. That proof needs complete rows.
    """
    means, covariance = values.mean(axis=0), np.cov(values.T, bias=True)
    spreads = np.sqrt(np.diag(covariance))
    if not spreads.all():
        return None
    if not ridge and linalg.eigvalsh(covariance / np.outer(spreads, spreads))[0] < 1e-9:
        return None
    penalty = np.where(np.arange(layout.width) >= layout.n_items, ridge, 0.0)
    eta, memory = np.zeros(layout.width), deque[tuple[Array, Array]](maxlen=_MEMORY)
    value, gradient, weights, least_miss = evaluate(eta)
    for _ in range(_MAX_STEPS):
        if weights.min() < 1e-8:
            return None
        scales, axes = linalg.eigh(covariance + np.diag(ridge / (2 * weights)), np.diag(weights))
        precondition = partial(_solve, layout, means, weights, scales, axes)
        decrement = gradient @ precondition(gradient)
        if decrement < _THERE and (ridge or decrement < least_miss**2):
            return eta
        step = _quasi_newton_step(gradient, memory, precondition)
        for _halving in range(30):
            trial = eta + step
            new_value, slope, weights, least_miss = evaluate(trial)
            new_value -= float(penalty @ trial**2) / 2
            slope -= penalty * trial
            if new_value - value >= 1e-4 * (gradient @ step) - 1e-13 * abs(value):
                break
            step /= 2
        else:
            return None
        if step @ (gradient - slope) > 0:
            memory.append((step, gradient - slope))
        eta, value, gradient = trial, new_value, slope
    return None


def _solve(
    layout: BinaryLayout, means: Array, weights: Array, scales: Array, axes: Array, gradient: Array
) -> Array:
    """The Newton step under the approximate Hessian."""
    singles, products = layout.split(gradient)
    shift = np.outer(singles, means)
    is_coupled = layout.index >= layout.n_items
    centred = np.where(is_coupled, products - shift - shift.T, 0.0)
    change = axes @ (axes.T @ centred @ axes / np.add.outer(scales, scales)) @ axes.T
    change[~is_coupled] = 0.0
    return layout.join(singles / weights - change @ means, change)


def _quasi_newton_step(
    gradient: Array, memory: deque[tuple[Array, Array]], precondition: Callable[[Array], Array]
) -> Array:
    """L-BFGS's two loops, over the recent steps and the fall in the gradient that each brought."""
    shares = []
    for move, fall in reversed(memory):
        shares.append(move @ gradient / (move @ fall))
        gradient = gradient - shares[-1] * fall
    step = precondition(gradient)
    if memory:
        move, fall = memory[-1]
        step *= move @ fall / (fall @ precondition(fall))
    for (move, fall), share in zip(memory, reversed(shares), strict=True):
        step += (share - fall @ step / (move @ fall)) * move
    return step
