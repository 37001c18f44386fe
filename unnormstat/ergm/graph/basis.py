"""What a formula took from the data that it was first bound to.

A coefficient goes with a coding: these levels in this order, this mean, these break points. To
mean the same on held-out networks or in a forecast, the formula must be bound with that coding.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, TypeVar

from unnormstat.core.errors import DataError

T = TypeVar("T")


class Basis:
    def __init__(self, fitted: "Basis | None" = None) -> None:
        """With ``fitted``, this is for other data, and gives back what that one recorded."""
        self.is_for_new_data = fitted is not None
        #: The names that were looked up among the graphs' attributes and the covariates.
        self.consulted: set[str] = set() if fitted is None else fitted.consulted
        self._recorded: dict[Hashable, list[Any]] = {} if fitted is None else fitted._recorded
        self._n_used: dict[Hashable, int] = defaultdict(int)

    def as_fitted(self, what: Hashable, value: T) -> T:
        """``value`` itself; or for new data, what stood at this point in the fitted model."""
        if not self.is_for_new_data:
            self._recorded.setdefault(what, []).append(value)
            return value
        turn, recorded = self._n_used[what], self._recorded.get(what, [])
        if turn == len(recorded):
            raise DataError("These networks cannot be coded as the fitted ones were.")
        self._n_used[what] += 1
        found: T = recorded[turn]
        return found
