"""The table of an ``ExponentialFamily``: its checks, and its translation to and from states."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted, warn
from unnormstat.core.frames import is_foreign
from unnormstat.core.user_function import UserFunction
from unnormstat.custom.binary import CustomBinaryFamily
from unnormstat.custom.continuous import CustomContinuousFamily
from unnormstat.custom.counts import CountFamily
from unnormstat.inputs.binary_values import Levels, split_unobserved
from unnormstat.inputs.tables import TableCoding, as_table, read_items
from unnormstat.mcmc.continuous.supports import TURN, Circle, Interval, Positive, Support
from unnormstat.mcmc.statistics import Statistics
from unnormstat.spec import Feature

MAX_CONTINUOUS_COLUMNS = 200
MAX_COUNT = 10**6
_MAX_TALLIED = 40
_NAMED = {"real": Support(), "positive": Positive(), "circular": Circle()}
# Fewer values than this may well be whole by chance.
_ENOUGH_TO_BE_COUNTS = 10
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def as_columns(data: Any) -> pd.DataFrame:
    if is_foreign(data):
        data = data.to_pandas()
    is_flat = isinstance(data, list | tuple) and all(np.isscalar(value) for value in data)
    return as_table(pd.DataFrame(data) if is_flat or getattr(data, "ndim", 2) == 1 else data)


def checked_support(support: Any) -> str | tuple[float, float]:
    """The name of a support, or the ends of an interval."""
    if isinstance(support, str):
        check_choice("support", support, ("binary", "count", *_NAMED))
        return support
    ends = list(support) if isinstance(support, list | tuple | np.ndarray) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not ends[0] < ends[1]:
        raise ValueError(
            "support must be a name, such as 'real', or an interval (low, high) with low below "
            f"high, not {support!r}."
        )
    if not np.isfinite(ends).all():
        raise ValueError(
            "An interval's ends must be finite. For a half-line, shift the data so that it starts "
            "at 0 and pass support='positive'; for the whole line, pass support='real'."
        )
    return float(ends[0]), float(ends[1])


def table_on(support: str | tuple[float, float], data: Any) -> "BinaryTable | NumberTable":
    if isinstance(support, tuple):
        return ContinuousTable(data, Interval(*support))
    if support in _NAMED:
        return ContinuousTable(data, _NAMED[support])
    return BinaryTable(data) if support == "binary" else CountTable(data)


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
            hint = " For other data, pass support='count', support='real' or support='positive'."
            raise DataError(f"{error}{hint if 'not binary' in str(error) else ''}") from None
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

    def features(self, states: Array) -> dict[str, Feature]:
        counts = np.bincount(states.sum(axis=1, dtype=int), minlength=states.shape[1] + 1)
        return {"Rows by sum": Feature.of_counts(counts, "Columns on")}


class NumberTable(ABC):
    """Columns of numbers, which the user's functions see as they are."""

    def __init__(self, data: Any) -> None:
        table = as_columns(data)
        if table.shape[1] > MAX_CONTINUOUS_COLUMNS:
            raise DataError(
                f"The table has {table.shape[1]:,} columns, and the limit for continuous data or "
                f"counts is {MAX_CONTINUOUS_COLUMNS}. Each row should be one observation: is it "
                "transposed?"
            )
        self._coding = TableCoding(table.columns.copy(), Levels(), {})
        self.values = self._numbers(table)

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
            is_outside = ~self._contains(numbers[:, k]) & ~np.isnan(numbers[:, k])
            if is_outside.any():
                raise DataError(
                    f"Column {name!r} is outside the {self.describe()['Support']} support: it "
                    f"holds {quoted(numbers[is_outside, k], 3)}, in rows "
                    f"{quoted(table.index[is_outside], 3)}. {self._remedy(numbers[:, k])}"
                )
        return numbers

    @abstractmethod
    def _contains(self, values: Array) -> Array:
        """Marks the values that lie in the support."""

    @abstractmethod
    def _remedy(self, column: Array) -> str:
        """Advice for a column that has values outside it."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Facts for the head of a summary."""

    @abstractmethod
    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction]
    ) -> tuple[CountFamily | CustomContinuousFamily, Array]:
        """The family, and the spread of each statistic."""

    def encode(self, data: Any) -> tuple[Array, dict[int, Array]]:
        numbers = self._numbers(self._coding.aligned(_rows(data, self._coding)))
        return _filled(numbers, np.median(self.values, axis=0))

    def decode(self, states: Array, unobserved: dict[int, Array]) -> pd.DataFrame:
        return pd.DataFrame(_with_gaps(states, unobserved), columns=self._coding.columns)

    def features(self, states: Array) -> dict[str, Feature]:
        levels = [f"{share:.0%}" for share in _QUANTILES]
        quantiles = np.quantile(states, _QUANTILES, axis=0).T
        return {
            f"Column {name}": Feature(values, levels, "Quantile")
            for name, values in zip(self._coding.columns, quantiles, strict=True)
        }


class CountTable(NumberTable):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        if (is_empty := np.isnan(self.values).all(axis=0)).any():
            raise DataError(f"The columns {quoted(self._coding.columns[is_empty])} have no values.")
        typical = np.floor(np.nanmedian(self.values, axis=0))
        self.values, self._unobserved = _filled(self.values, typical)

    def _contains(self, values: Array) -> Array:
        return _are_counts(values) & (values <= MAX_COUNT)

    def _remedy(self, column: Array) -> str:
        return (
            f"Counts are whole numbers from 0 to {MAX_COUNT:,}. Correct those rows, or pass "
            "support='positive' or support='real'."
        )

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction]
    ) -> tuple[CountFamily, Array]:
        family = CountFamily(statistics, self.values.astype(np.int64), self._unobserved)
        return family, _spreads(family.observed)

    def encode(self, data: Any) -> tuple[Array, dict[int, Array]]:
        numbers, unobserved = super().encode(data)
        return numbers.astype(np.int64), unobserved

    def decode(self, states: Array, unobserved: dict[int, Array]) -> pd.DataFrame:
        return super().decode(states, unobserved).astype("Int64" if unobserved else np.int64)

    def describe(self) -> dict[str, Any]:
        return {"Support": "count"}

    def features(self, states: Array) -> dict[str, Feature]:
        """How often each count occurs, where the data's are small; otherwise their quantiles."""
        if self.values.max() > _MAX_TALLIED:
            return super().features(states)
        return {
            f"Column {name}": Feature.of_counts(np.bincount(column), "Count")
            for name, column in zip(self._coding.columns, states.T, strict=True)
        }


class ContinuousTable(NumberTable):
    def __init__(self, data: Any, support: Support) -> None:
        self._support = support
        super().__init__(data)
        if (is_missing := np.isnan(self.values)).any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing values, in columns "
                f"{quoted(self._coding.columns[is_missing.any(axis=0)])}. Continuous data must be "
                "complete: remove those rows with data.dropna()."
            )
        if self.values.size >= _ENOUGH_TO_BE_COUNTS and _are_counts(self.values).all():
            warn(
                "The data are all whole numbers, but they are being given a density. If they are "
                "counts, pass support='count'."
            )

    def _contains(self, values: Array) -> Array:
        if self._support.is_periodic:
            return np.abs(values) <= TURN + 0.005  # 2π may have been rounded up
        return np.isfinite(values) & (self._support.room(values) > 0)

    def _remedy(self, column: Array) -> str:
        if self._support.is_periodic:
            return "Angles are in radians, from -2π to 2π; convert degrees with numpy.radians."
        if _are_counts(column).all():
            return "For counts, pass support='count'."
        if len(self._support.edges) == 2:
            return "The ends are not part of the interval. Correct or remove those rows."
        other = ", or pass support='real'" if self._support.edges else ""
        return f"Correct or remove those rows{other}."

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction]
    ) -> tuple[CustomContinuousFamily, Array]:
        for part in statistics.parts:
            self._support.require_periodic(part.unchecked, part.name, self.values[:100])
        derivatives = functions.get("gradient"), functions.get("laplacian")
        family = CustomContinuousFamily(statistics, self.values, self._support, *derivatives)
        family.columns = list(self._coding.columns)
        if any(derivatives):
            family.check_derivatives()
        return family, _spreads(family.observed)

    def _as_written(self, states: Array) -> Array:
        """Angles from -π if the data have negative ones, and otherwise from 0."""
        if not self._support.is_periodic:
            return states
        least = -np.pi if self.values.min() < 0 else 0.0
        return states - TURN * np.floor((states - least) / TURN)

    def decode(self, states: Array, unobserved: dict[int, Array]) -> pd.DataFrame:
        return super().decode(self._as_written(states), unobserved)

    def describe(self) -> dict[str, Any]:
        return {"Support": self._support.name}

    def features(self, states: Array) -> dict[str, Feature]:
        return super().features(self._as_written(states))


def _are_counts(values: Array) -> Array:
    return np.isfinite(values) & (values >= 0) & (values == np.floor(values))


def _filled(numbers: Array, typical: Array) -> tuple[Array, dict[int, Array]]:
    """The rows with a typical value for each NaN, and each incomplete row's unobserved columns."""
    is_unobserved = np.isnan(numbers)
    incomplete = np.flatnonzero(is_unobserved.any(axis=1))
    unobserved = {int(k): np.flatnonzero(is_unobserved[k]) for k in incomplete}
    return np.where(is_unobserved, typical, numbers), unobserved


def _spreads(observed: Array) -> Array:
    spread = observed.std(axis=0)
    return np.where(spread > 1e-14 * np.abs(observed[0]), spread, 1.0)


def _rows(data: Any, coding: TableCoding) -> Any:
    """For a model of one column, a flat sequence is several rows rather than one."""
    is_flat = len(coding.columns) == 1 and not isinstance(data, dict) and np.ndim(data) == 1
    return np.asarray(data)[:, None] if is_flat else data
