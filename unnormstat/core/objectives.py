"""The shapes that every estimator's objective takes, as functions of natural parameters η."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import RunawayError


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

    def weighted(self, weights: Array) -> "SumOverObservations":
        """The objective with each observation's part, and so its score, times its weight."""
        raise NotImplementedError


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
        rows: Design,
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
        return self.rows.within_group_covariance(self.shares(eta), self.starts, self.weights)


class Logistic(SumOverObservations):
    """The log-likelihood of weighted 0/1 outcomes with log-odds η·row.

    ``starts`` groups the rows by observation.
    """

    def __init__(self, rows: Design, outcomes: Array, weights: Array, starts: Array) -> None:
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


#: From margins to a concave function's value, slope and second derivative at each.
MarginFunction: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class ChangeStatistics:
    """A row for each site of binary data, or for several that are alike: T on, less T off."""

    design: Design
    #: The sites' values, 0 or 1, and how many sites each row stands for.
    values: Array
    weights: Array
    #: Groups the rows by replicate.
    starts: Array

    @classmethod
    def of(cls, regression: SumOverObservations) -> Self:
        """Those that a pseudo-likelihood regresses on."""
        assert isinstance(regression, Logistic)
        return cls(
            regression.rows, (regression.signs + 1) / 2, regression.weights, regression.starts
        )

    def objective(self, function: MarginFunction) -> SumOverObservations:
        """The sum over the sites of a function of the *margin*: the log-odds of the site's "
        "value."""
        return _SumOfMargins(self, function)


class _SumOfMargins(SumOverObservations):
    def __init__(self, changes: ChangeStatistics, function: MarginFunction) -> None:
        self.changes, self.function, self.signs = changes, function, 2.0 * changes.values - 1.0

    def _terms(self, eta: Array) -> list[Array]:
        margins = self.signs * self.changes.design.dot(eta)
        return [self.changes.weights * part for part in self.function(margins)]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        values, slopes, _ = self._terms(eta)
        return float(values.sum()), self.changes.design.total(self.signs * slopes)

    def information(self, eta: Array) -> Array:
        if ((curvatures := self._terms(eta)[2]) > 0).any():
            raise ValueError("The objective is maximised, so its second derivative must be ≤ 0.")
        return self.changes.design.gram(-curvatures)

    def scores(self, eta: Array) -> Array:
        return self.changes.design.sums(self.signs * self._terms(eta)[1], self.changes.starts)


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


# The pseudo-likelihood of many-valued sites: a multinomial logit of each site on the rest.


# A count's sum may stop where its last term is this small a share of it.
_NEGLIGIBLE = 1e-13
_MAX_DOUBLINGS = 6


class Multinomial(SumOverObservations):
    """``choices`` has a group for each site, with a row for each of its values.

    A row is the change in T from the value that was observed. ``starts`` groups the sites by
    observation.
    """

    def __init__(self, choices: LogSumExp, starts: Array) -> None:
        self.choices, self.starts = choices, starts

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, mean = self.choices.evaluate(eta)
        return -value, -mean

    def information(self, eta: Array) -> Array:
        return self.choices.covariance(eta)

    def scores(self, eta: Array) -> Array:
        choices = self.choices
        return -choices.rows.sums(choices.row_weights(eta), choices.starts[self.starts])

    def weighted(self, weights: Array) -> Self:
        objective, choices = copy.copy(self), self.choices
        by_site = choices.weights * np.repeat(weights, np.diff(self.starts))
        objective.choices = LogSumExp(choices.rows, starts=choices.starts, weights=by_site)
        return objective


class TruncatedMultinomial(Multinomial):
    """The same for counts, whose sums are cut off. ``rows_below(n)`` has n rows for each site."""

    def __init__(
        self,
        rows_below: Callable[[int], Design],
        reach: int,
        weights: Array,
        starts: Array,
        least_reach: Callable[[Array], int],
    ) -> None:
        self._rows_below, self._least_reach, self._doublings = rows_below, least_reach, 0
        super().__init__(self._choices(reach, weights), starts)

    def _choices(self, reach: int, weights: Array) -> LogSumExp:
        self._reach, starts = reach, reach * np.arange(len(weights) + 1)
        return LogSumExp(self._rows_below(reach), starts=starts, weights=weights)

    def widen(self, eta: Array) -> bool:
        # Several terms, in case the model all but forbids some counts, such as the odd ones.
        last = self.choices.shares(eta).reshape(-1, self._reach)[:, -4:]
        if last.max(initial=0.0) < _NEGLIGIBLE and self._reach >= self._least_reach(eta):
            return False
        if self._doublings == _MAX_DOUBLINGS:
            raise RunawayError(
                f"The model has no finite normalising constant at these parameters, or none within "
                f"reach: counts of {self._reach:,}, far beyond the data, still have a chance."
            )
        self._doublings += 1
        self.choices = self._choices(2 * self._reach, self.choices.weights)
        return True
