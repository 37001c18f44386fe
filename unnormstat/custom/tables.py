"""The table of an ``ExponentialFamily``: its checks, and its translation to and from states."""

from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import is_foreign
from unnormstat.core.user_function import UserFunction
from unnormstat.custom.binary import CustomBinaryFamily
from unnormstat.custom.continuous import CustomContinuousFamily
from unnormstat.io.binary_values import Levels, split_unobserved
from unnormstat.io.item_tables import TableCoding, as_table, read_items
from unnormstat.sampling.statistics import Statistics

MAX_CONTINUOUS_COLUMNS = 200
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def as_columns(data: Any) -> pd.DataFrame:
    if is_foreign(data):
        data = data.to_pandas()
    is_flat = isinstance(data, list | tuple) and all(np.isscalar(value) for value in data)
    return as_table(pd.DataFrame(data) if is_flat or getattr(data, "ndim", 2) == 1 else data)


def _with_gaps(states: Array, unobserved: dict[int, Array]) -> Array:
    numbers = states.astype(float)
    for row, sites in unobserved.items():
        numbers[row, sites] = np.nan
    return numbers


class BinaryTable:
    def __init__(self, data: Any) -> None:
        table = as_columns(data)
        try:
            numbers, self._coding = read_items(table)
        except DataError as error:
            hint = " For continuous data, pass support='real' or support='positive'."
            raise DataError(str(error) + hint * ("not binary" in str(error))) from None
        numbers = numbers[~np.isnan(numbers).all(axis=1)]
        if not len(numbers):
            raise DataError("Every value is missing, so there is nothing to fit.")
        self._states, self._unobserved = split_unobserved(numbers)
        self._off = -1.0 if self._coding.levels.off == -1 else 0.0
        #: The data as the user's functions see them.
        self.values = np.where(self._states == 1, 1.0, self._off)

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction]
    ) -> tuple[CustomBinaryFamily, Array]:
        """The family, and a typical step of each statistic."""
        change = functions.get("change")
        family = CustomBinaryFamily(statistics, change, self._off, self._states, self._unobserved)
        steps = np.abs(family.checked_changes())
        return family, np.array([np.median(s[s > 0]) if s.any() else 1.0 for s in steps.T])

    def encode(self, data: Any) -> tuple[Array, dict[int, Array]]:
        return split_unobserved(self._coding.encode(_rows(data, self._coding)))

    def decode(self, states: Array, unobserved: dict[int, Array]) -> pd.DataFrame:
        return self._coding.decode(_with_gaps(states, unobserved))

    def describe(self) -> dict[str, Any]:
        return {"Support": "x in {-1, +1}" if self._off else "x in {0, 1}"}

    def features(self, states: Array) -> dict[str, pd.DataFrame]:
        counts = np.bincount(states.sum(axis=1, dtype=int), minlength=states.shape[1] + 1)
        return {"Rows by sum": pd.DataFrame([counts]).rename_axis(columns="Columns on")}


class ContinuousTable:
    def __init__(self, data: Any, support: str) -> None:
        table = as_columns(data)
        if table.shape[1] > MAX_CONTINUOUS_COLUMNS:
            raise DataError(
                f"The table has {table.shape[1]:,} columns, and the limit for continuous data is "
                f"{MAX_CONTINUOUS_COLUMNS}. Each row should be one observation: is it transposed?"
            )
        self._support, self._coding = support, TableCoding(table.columns.copy(), Levels(), {})
        self.values = self._numbers(table)
        if (is_missing := np.isnan(self.values)).any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing values, in columns "
                f"{quoted(table.columns[is_missing.any(axis=0)])}. Continuous data must be "
                "complete: remove those rows with data.dropna()."
            )

    def _numbers(self, table: pd.DataFrame) -> Array:
        numbers = np.empty(table.shape)
        for k, (name, column) in enumerate(table.items()):
            seen = column.dropna().infer_objects()
            if len(seen) and seen.dtype.kind not in "biuf":
                raise DataError(
                    f"Column {name!r} must hold real numbers, but it holds {quoted(seen, 3)}. "
                    "Convert it with pandas.to_numeric, or leave it out."
                )
            numbers[:, k] = column.to_numpy(float, na_value=np.nan)
            is_outside = np.isinf(numbers[:, k])
            is_outside |= (numbers[:, k] <= 0) & (self._support == "positive")
            if is_outside.any():
                raise DataError(
                    f"Column {name!r} is outside the {self._support} support: it holds "
                    f"{quoted(numbers[is_outside, k], 3)}, in rows "
                    f"{quoted(table.index[is_outside], 3)}. Correct or remove those rows"
                    f"{', or pass support=' + repr('real') if self._support != 'real' else ''}."
                )
        return numbers

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction]
    ) -> tuple[CustomContinuousFamily, Array]:
        """The family, and the spread of each statistic."""
        derivatives = functions.get("gradient"), functions.get("laplacian")
        is_positive = self._support == "positive"
        family = CustomContinuousFamily(statistics, self.values, is_positive, *derivatives)
        family.columns = list(self._coding.columns)
        spread = family.observed.std(axis=0)
        if any(derivatives):
            family.check_derivatives()
        return family, np.where(spread > 1e-14 * np.abs(family.observed[0]), spread, 1.0)

    def encode(self, data: Any) -> tuple[Array, dict[int, Array]]:
        numbers = self._numbers(self._coding.aligned(_rows(data, self._coding)))
        is_unobserved = np.isnan(numbers)
        unobserved = {
            int(k): np.flatnonzero(is_unobserved[k]) for k in np.flatnonzero(is_unobserved.any(1))
        }
        return np.where(is_unobserved, np.median(self.values, axis=0), numbers), unobserved

    def decode(self, states: Array, unobserved: dict[int, Array]) -> pd.DataFrame:
        return pd.DataFrame(_with_gaps(states, unobserved), columns=self._coding.columns)

    def describe(self) -> dict[str, Any]:
        return {"Support": self._support}

    def features(self, states: Array) -> dict[str, pd.DataFrame]:
        levels = pd.Index([f"{share:.0%}" for share in _QUANTILES], name="Quantile")
        quantiles = np.quantile(states, _QUANTILES, axis=0).T
        return {
            f"Column {name}": pd.DataFrame([values], columns=levels)
            for name, values in zip(self._coding.columns, quantiles, strict=True)
        }


def _rows(data: Any, coding: TableCoding) -> Any:
    """For a model of one column, a flat sequence is several rows rather than one."""
    is_flat = len(coding.columns) == 1 and not isinstance(data, dict) and np.ndim(data) == 1
    return np.asarray(data)[:, None] if is_flat else data
