"""The pseudo-likelihood of many-valued sites: a multinomial logit of each site on the rest."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError
from unnormstat.core.objectives import LogSumExp, SumOverObservations
from unnormstat.core.rows import Rows

# A count's sum may stop where its last term is this small a share of it.
_NEGLIGIBLE = 1e-13
_MOST_DOUBLINGS = 6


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
        rows_below: Callable[[int], Rows],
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
        if self._doublings == _MOST_DOUBLINGS:
            raise RunawayError(
                f"The model has no finite normalising constant at these parameters, or none within "
                f"reach: counts of {self._reach:,}, far beyond the data, still have a chance."
            )
        self._doublings += 1
        self.choices = self._choices(2 * self._reach, self.choices.weights)
        return True
