"""The weights of a table's rows: those that the user gives, and those of rows that repeat."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted, suggestion
from unnormstat.core.family import Family
from unnormstat.core.row_labels import RowLabels
from unnormstat.inputs.binary_values import with_gaps

F = TypeVar("F", bound=Family)

#: Beyond this total, rounding in the log-likelihood would exceed what the solver must resolve.
MAX_TOTAL_COUNT = 10**10
# Methods that draw for each row give all rows as many draws, so one that counted for most of the
# data would bring most of the noise. This many times the mean count adds at most half as many rows.
_MAX_RELATIVE_COUNT = 2


@dataclass(frozen=True)
class TableRows:
    """A table's rows, with the weight of each if it has weights."""

    labels: RowLabels
    weights: Array | None
    weight_type: str

    def keeping(self, is_usable: Array) -> "TableRows":
        """Without the other rows, and without those of weight 0."""
        is_kept = self.labels.is_kept & is_usable
        if not is_kept.any():
            raise DataError("No rows are left: in each, the values are missing or the weight is 0.")
        return replace(self, labels=replace(self.labels, is_kept=is_kept))

    def weigh(self, family: F) -> F:
        """The family of the kept rows, with their weights."""
        if self.weights is None:
            return family
        return family.weighted(self.weights[self.labels.is_kept], self.weight_type == "sampling")


class RepeatedRows(Family):
    """It keeps every row, for labels and resampling, but a fit needs only the distinct ones."""

    data: Array

    @cached_property
    def kinds(self) -> Array:
        """For each row, its place among the ``merged`` ones."""
        if self.has_sampling_weights:  # such rows are no copies, as a sandwich squares each weight
            return np.arange(len(self.data))
        kinds = _kinds(with_gaps(self.data, self.unobserved))
        before = pd.Series(self.weights).groupby(kinds).cumsum().to_numpy() - self.weights
        most = _MAX_RELATIVE_COUNT * self.n_obs / (kinds.max() + 1)
        return _kinds(np.column_stack([kinds, before // most]))

    def merged(self, groups: Array | None = None) -> tuple[Self, Array | None]:
        """The rows to fit, with their counts and their groups. No row spans two groups."""
        if groups is None or self._distinct is None:
            return self._distinct or self, groups
        kinds = _kinds(np.column_stack([self.kinds, groups]))
        return self._counted(kinds) or self, groups[np.unique(kinds, return_index=True)[1]]

    @cached_property
    def _distinct(self) -> Self | None:
        return self._counted(self.kinds)

    def _counted(self, kinds: Array) -> Self | None:
        """The first row of each kind, with the weight of them all; None if no row repeats."""
        first = np.unique(kinds, return_index=True)[1]
        if len(first) == len(kinds):
            return None
        gaps = self.unobserved
        unobserved = {k: gaps[row] for k, row in enumerate(first.tolist()) if row in gaps}
        family = cast(Self, self.with_data(self.data[first], unobserved))
        family = family.weighted(np.bincount(kinds, self.weights))
        family.kinds = np.arange(len(first))
        return family

    def observed_total(self) -> Array:
        """Nothing is known of a user's T in an incomplete row."""
        return self.merged()[0].complete_total


def _kinds(rows: Array) -> Array:
    """Numbers the distinct rows, in the order that they first occur."""
    kinds = np.zeros(len(rows), np.int64)
    for column in rows.T:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        kinds = pd.factorize(kinds * len(values) + codes)[0]
    return kinds


def has_labels(data: Any) -> bool:
    """Whether the user's table can name its rows."""
    return isinstance(data, pd.DataFrame | pd.Series | dict)


def split_weights(
    table: pd.DataFrame, weights: Any, weight_type: str, *, is_labelled: bool
) -> tuple[pd.DataFrame, TableRows]:
    """The table without any column of weights, and its rows."""
    check_choice("weight_type", weight_type, ("frequency", "sampling"))
    labels = RowLabels(table.index.copy(), np.ones(len(table), bool), is_labelled)
    if weights is None:
        if weight_type == "sampling":
            raise ValueError("weight_type='sampling' needs weights=.")
        return table, TableRows(labels, None, weight_type)
    if isinstance(weights, str):
        if weights not in table.columns:
            raise DataError(
                f"weights={weights!r} is no column. {suggestion(weights, table.columns)}"
            )
        table, weights = table.drop(columns=weights), table[weights]
        if table.empty:
            raise DataError("The table has no column besides its weights.")
    numbers = _numbers(labels.aligned(weights, "weights"), weight_type)
    return table, TableRows(replace(labels, is_kept=numbers > 0), numbers, weight_type)


def _numbers(weights: pd.Series, weight_type: str) -> Array:
    if weights.infer_objects().dtype.kind not in "biuf":
        raise DataError(f"weights must be numbers, but they hold {quoted(weights.unique(), 3)}.")
    numbers = np.array(weights, float)
    if (is_bad := ~np.isfinite(numbers) | (numbers < 0)).any():
        raise DataError(
            f"weights must be finite and not negative, but the rows "
            f"{quoted(weights.index[is_bad], 3)} have {quoted(numbers[is_bad], 3)}."
        )
    if not numbers.any():
        raise DataError("All weights are 0, so there is nothing to fit.")
    if weight_type == "sampling":
        return numbers
    counts = np.round(numbers)
    if (is_fraction := ~np.isclose(numbers, counts, rtol=1e-12, atol=0)).any():
        raise DataError(
            f"Frequency weights count rows, so they cannot be {quoted(numbers[is_fraction], 3)}. "
            "For survey weights, pass weight_type='sampling'."
        )
    if counts.sum() > MAX_TOTAL_COUNT:
        raise DataError(
            f"The weights count {counts.sum():.3g} rows, and the limit is {MAX_TOTAL_COUNT:,}. "
            "For survey weights, pass weight_type='sampling'."
        )
    return counts


def count_unobserved(family: Family) -> int:
    """The missing cells, in every copy of a row."""
    return sum(int(family.freq_weights[k]) * len(sites) for k, sites in family.unobserved.items())


def weight_facts(family: Family) -> dict[str, str]:
    """For the head of a summary."""
    if family.given_weights is None:
        return {}
    if family.has_sampling_weights:
        return {"Weights": "sampling"}
    return {"Weights": f"frequency, on {len(family.data)} rows"}


def weight_arguments(family: Family, labels: RowLabels) -> dict[str, Any]:
    """The constructor's keywords, for a table that has all the rows of ``labels``."""
    if family.given_weights is None:
        return {}
    weights = np.zeros(len(labels.index))
    weights[labels.is_kept] = family.given_weights
    kind = "sampling" if family.has_sampling_weights else "frequency"
    return {"weights": weights, "weight_type": kind}
