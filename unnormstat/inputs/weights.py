"""The weights of a table's rows."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted, suggestion
from unnormstat.core.family import Family
from unnormstat.core.row_labels import RowLabels

F = TypeVar("F", bound=Family)

#: Beyond this total, rounding in the log-likelihood would exceed what the solver must resolve.
MAX_TOTAL_COUNT = 10**10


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
