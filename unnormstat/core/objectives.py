"""The shapes that every estimator's objective takes, as functions of natural parameters η."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import kernel
from unnormstat.core.rows import Rows


class Objective(ABC):
    """A function to maximise, summed over the observations."""

    @abstractmethod
    def evaluate(self, eta: Array) -> tuple[float, Array]:
        """The value and the gradient."""

    @abstractmethod
    def information(self, eta: Array) -> Array:
        """Minus the Hessian."""

    def shortcut(self, penalty: Array) -> Array | None:
        """The maximum, less ½ Σ penalty·η², if it can be found and proved without the Hessian."""
        return None

    def widen(self, eta: Array) -> bool:
        """Take in more of an endless sum if the rest matters at η, and say whether it did."""
        return False

    def covering(self, eta: Array) -> Self:
        """The objective, widened until it is accurate at η."""
        while self.widen(eta):
            pass
        return self


class SumOverObservations(Objective):
    """An objective that can also give each observation's part of its gradient."""

    @abstractmethod
    def scores(self, eta: Array) -> Array:
        """A row for each observation."""

    def replicate_scores(self, eta: Array) -> Array:
        """The same for each of the family's replicates, where those are parts of observations."""
        return self.scores(eta)

    @abstractmethod
    def weighted(self, weights: Array) -> "SumOverObservations":
        """The objective with each observation's part, and so its score, times its weight."""


class Normalizer(ABC):
    """The log of a sum of exp(η·T), such as log Z."""

    @abstractmethod
    def evaluate(self, eta: Array) -> tuple[float, Array]:
        """The value, and its gradient: the mean of T."""

    @abstractmethod
    def covariance(self, eta: Array) -> Array:
        """The Hessian: the covariance of T."""


class Likelihood(Objective):
    """η·total minus a weighted sum of normalisers.

    Unobserved sites bring a normaliser with a negative weight: the sum over their values.
    """

    def __init__(self, total: Array, normalizers: Sequence[tuple[float, Normalizer]]) -> None:
        self.total, self.normalizers = total, normalizers

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, gradient = float(eta @ self.total), self.total.copy()
        for weight, normalizer in self.normalizers:
            log_sum, mean = normalizer.evaluate(eta)
            value -= weight * log_sum
            gradient -= weight * mean
        return value, gradient

    def information(self, eta: Array) -> Array:
        total = np.zeros((len(eta),) * 2)
        for weight, part in self.normalizers:
            total += weight * part.covariance(eta)
        return total


class LogSumExp(Normalizer):
    """The sum over groups of weight × log Σ exp(η·T + offset), over the group's rows."""

    def __init__(
        self,
        rows: Rows,
        *,
        offsets: Array | float = 0.0,
        starts: Array | None = None,
        weights: Array | float = 1.0,
    ) -> None:
        self.rows, self.offsets = rows, offsets
        self.starts = np.array([0, len(rows)]) if starts is None else starts
        self.weights = np.full(len(self.starts) - 1, weights, dtype=float)
        self._last: tuple[bytes, float, Array] | None = None

    def _softmax(self, eta: Array) -> tuple[float, Array]:
        if self._last is None or self._last[0] != eta.tobytes():
            shares = self.rows.dot(eta) + self.offsets
            self._last = eta.tobytes(), _softmax(shares, self.starts, self.weights), shares
        return self._last[1:]

    def shares(self, eta: Array) -> Array:
        """Each row's probability within its group."""
        return self._softmax(eta)[1]

    def row_weights(self, eta: Array) -> Array:
        return self.shares(eta) * np.repeat(self.weights, np.diff(self.starts))

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        return self._softmax(eta)[0], self.rows.total(self.row_weights(eta))

    def covariance(self, eta: Array) -> Array:
        return self.rows.scatter(self.shares(eta), self.starts, self.weights)


class Logistic(SumOverObservations):
    """The log-likelihood of weighted 0/1 outcomes with log-odds η·row.

    ``starts`` groups the rows by observation.
    """

    def __init__(self, rows: Rows, outcomes: Array, weights: Array, starts: Array) -> None:
        self.rows, self.weights, self.starts = rows, weights, starts
        self.signs = 2.0 * outcomes - 1.0

    def _fit(self, eta: Array) -> tuple[float, Array]:
        return logistic_fit(self.rows.dot(eta), self.signs, self.weights)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, misses = self._fit(eta)
        return value, self.rows.total(self.weights * self.signs * misses)

    def information(self, eta: Array) -> Array:
        misses = self._fit(eta)[1]
        return self.rows.gram(self.weights * misses * (1.0 - misses))

    def scores(self, eta: Array) -> Array:
        return self.rows.sums(self.weights * self.signs * self._fit(eta)[1], self.starts)

    def variances(self, eta: Array, directions: Array) -> Array:
        """Each observation's information, a row each, along each column of ``directions``."""
        misses = self._fit(eta)[1]
        spreads, count = self.weights * misses * (1.0 - misses), len(self.starts) - 1
        owners = np.repeat(np.arange(count), np.diff(self.starts))
        return np.column_stack(
            [np.bincount(owners, spreads * self.rows.dot(a) ** 2, count) for a in directions.T]
        )

    def weighted(self, weights: Array) -> "Logistic":
        objective = copy.copy(self)
        objective.weights = self.weights * np.repeat(weights, np.diff(self.starts))
        return objective


def logistic_fit(log_odds: Array, signs: Array, weights: Array) -> tuple[float, Array]:
    """The weighted log-likelihood of ±1 outcomes, and the probability of each one's opposite."""
    margins = signs * log_odds
    small = np.exp(-np.abs(margins))
    value = np.vdot(weights, np.minimum(margins, 0.0) - np.log1p(small))
    return float(value), np.where(margins > 0, small, 1.0) / (1.0 + small)


@kernel
def _softmax(values: Array, starts: Array, weights: Array) -> float:
    """Turn each group's values into shares, in place; return the weighted sum of log-sums."""
    total = 0.0
    for group in range(len(weights)):
        top, mass = -np.inf, 0.0
        for row in range(starts[group], starts[group + 1]):
            top = max(top, values[row])
        for row in range(starts[group], starts[group + 1]):
            values[row] = np.exp(values[row] - top)
            mass += values[row]
        for row in range(starts[group], starts[group + 1]):
            values[row] /= mass
        total += weights[group] * (top + np.log(mass))
    return total
