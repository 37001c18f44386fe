"""The table of an ``ExponentialFamily``: a coding for each kind of support."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted, warn
from unnormstat.core.family import Sample, States
from unnormstat.core.frames import is_foreign
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.user_function import UserFunction
from unnormstat.custom.binary import CustomBinaryFamily
from unnormstat.custom.continuous import CustomContinuousFamily
from unnormstat.custom.counts import CountFamily
from unnormstat.inputs.binary_values import Levels, split_unobserved, with_gaps
from unnormstat.inputs.tables import TableCoding, as_table, read_items
from unnormstat.inputs.weights import count_unobserved, weight_arguments, weight_facts
from unnormstat.mcmc.continuous.supports import TURN, Circle, Interval, Positive, Support
from unnormstat.mcmc.statistics import Statistics
from unnormstat.spec import Coding, Feature, Spec

CustomFamily: TypeAlias = CustomBinaryFamily | CountFamily | CustomContinuousFamily
CustomSpec: TypeAlias = Spec[CustomFamily]
#: The user's own, by the names of the constructor's arguments.
Functions: TypeAlias = Mapping[str, Callable[..., Any]]

BASE = "log_base"
MAX_CONTINUOUS_COLUMNS = 200
MAX_COUNT = 10**6
_MAX_TALLIED = 40
_NAMED: dict[Any, Support] = {"real": Support(), "positive": Positive(), "circular": Circle()}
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


@dataclass(frozen=True, eq=False)
class CustomCoding(Coding[CustomFamily]):
    """What the codings of all supports share."""

    kind = "ExponentialFamily"
    takes_infinite = False

    support: str | tuple[float, float]
    functions: Functions
    table: TableCoding

    @abstractmethod
    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction], sample: Sample
    ) -> tuple[CustomFamily, Array]:
        """The family, and a typical step of each statistic."""

    @abstractmethod
    def _sample(self, rows: Any) -> Sample:
        """Further rows as states."""

    @abstractmethod
    def _written(self, sample: Sample) -> pd.DataFrame:
        """States as the user would write them."""

    @property
    @abstractmethod
    def support_name(self) -> str:
        """For a summary, or a message."""

    def values(self, states: States) -> Array:
        """States as the user's functions see them."""
        return np.asarray(states, float)

    def encode(self, spec: CustomSpec, data: Any) -> Sample:
        # For a model of one column, a flat sequence is several rows rather than one.
        is_flat = len(self.table.columns) == 1 and not isinstance(data, dict) and np.ndim(data) == 1
        return self._sample(np.asarray(data)[:, None] if is_flat else data)

    def bind(self, spec: CustomSpec, data: Any) -> CustomSpec:
        other = super().bind(spec, data)
        if isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(other.family.data):
            return replace(other, given_rows=RowLabels(data.index, np.ones(len(data), bool)))
        return other

    def decode(self, spec: CustomSpec, states: States) -> pd.DataFrame:
        return self._written(Sample(states))

    def endog(self, spec: CustomSpec) -> pd.DataFrame:
        return self._written(spec.family.sample)

    def nobs(self, spec: CustomSpec) -> int:
        """The rows. A single row is like a field, whose observed sites count."""
        family = spec.family
        return family.n_obs if family.n_obs > 1 else family.data.size - count_unobserved(family)

    def statistic_names(self, spec: CustomSpec) -> list[str]:
        return [*spec.parameters.names, *([BASE] if BASE in self.functions else [])]

    def log_densities(
        self,
        spec: CustomSpec,
        other: CustomSpec,
        params: Array,
        llf: Callable[[], float],
        seed: int,
    ) -> pd.Series:
        distinct = replace(other, family=other.family.merged()[0], given_rows=None)
        values = super().log_densities(spec, distinct, params, llf, seed).to_numpy()
        return pd.Series(values[other.family.kinds], other.rows.kept)

    def has_same_data(self, spec: CustomSpec, other: Spec) -> bool:
        if other.coding.kind != self.kind:
            return False
        ours, theirs = self.endog(spec), other.coding.endog(other)
        if set(ours.columns) == set(theirs.columns):
            theirs = theirs[ours.columns]
        ours, theirs = (table.set_axis(range(table.shape[1]), axis=1) for table in (ours, theirs))
        return (
            ours.equals(theirs)
            and np.array_equal(spec.family.weights, other.family.weights)
            and spec.family.sample_space() == other.family.sample_space()
        )

    def arguments(self, spec: CustomSpec) -> dict[str, Any]:
        data, names = self.endog(spec), list(spec.parameters.names)
        weights = weight_arguments(spec.family, RowLabels.numbered(len(data)))
        arguments = {"data": data, "names": names, "support": self.support}
        if not (is_penalized := spec.parameters.penalized).all():
            arguments["unpenalized"] = np.array(names)[~is_penalized].tolist()
        return arguments | dict(self.functions) | weights

    def describe(self, spec: CustomSpec) -> dict[str, Any]:
        family = spec.family
        facts = {"Columns": family.data.shape[1], "Rows": family.n_obs, **weight_facts(family)}
        facts["Support"] = self.support_name
        if missing := count_unobserved(family):
            facts["Missing values"] = missing
        return facts


def read_rows(
    table: pd.DataFrame, support: str | tuple[float, float], functions: Functions
) -> tuple[CustomCoding, Sample]:
    """The coding that suits the support, and the table's rows as its states."""
    if support == "binary":
        return BinaryCoding.read(table, functions)
    if table.shape[1] > MAX_CONTINUOUS_COLUMNS:
        raise DataError(
            f"The table has {table.shape[1]:,} columns, and the limit for continuous data or "
            f"counts is {MAX_CONTINUOUS_COLUMNS}. Each row should be one observation: is it "
            "transposed?"
        )
    kind = CountCoding if support == "count" else ContinuousCoding
    return kind(support, functions, TableCoding(table.columns.copy(), Levels(), {})).read(table)


class BinaryCoding(CustomCoding):
    """The user's functions see 0 and 1, or -1 and +1 if the data do."""

    @classmethod
    def read(cls, table: pd.DataFrame, functions: Functions) -> tuple[Self, Sample]:
        try:
            numbers, columns = read_items(table)
        except DataError as error:
            hint = " For other data, pass support='count', support='real' or support='positive'."
            raise DataError(f"{error}{hint if 'not binary' in str(error) else ''}") from None
        return cls("binary", functions, columns), Sample(*split_unobserved(numbers))

    @property
    def _off(self) -> float:
        return -1.0 if self.table.levels.off == -1 else 0.0

    @property
    def support_name(self) -> str:
        return "x in {-1, +1}" if self._off else "x in {0, 1}"

    def values(self, states: States) -> Array:
        return np.where(np.asarray(states) == 1, 1.0, self._off)

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction], sample: Sample
    ) -> tuple[CustomFamily, Array]:
        change = functions.get("change")
        family = CustomBinaryFamily(statistics, change, self._off, sample.states, sample.unobserved)
        steps = np.abs(family.checked_changes())
        return family, np.array([np.median(s[s > 0]) if s.any() else 1.0 for s in steps.T])

    def _sample(self, rows: Any) -> Sample:
        return Sample(*split_unobserved(self.table.encode(rows)))

    def _written(self, sample: Sample) -> pd.DataFrame:
        return self.table.decode(_with_gaps(sample))

    def features(self, spec: CustomSpec, states: States) -> dict[str, Feature]:
        sums = np.sum(states, axis=1, dtype=int)
        counts = np.bincount(sums, minlength=len(self.table.columns) + 1)
        return {"Rows by sum": Feature.of_counts(counts, "Columns on")}


@dataclass(frozen=True, eq=False)
class NumberCoding(CustomCoding):
    """Columns of numbers, which the user's functions see as they are."""

    #: Of each column of the fitted data. The median stands in for what is unobserved.
    medians: Array = field(default_factory=lambda: np.empty(0))
    #: The least and the largest of all their values.
    extent: tuple[float, float] = (0.0, 0.0)

    def read(self, table: pd.DataFrame) -> tuple[Self, Sample]:
        """This coding with what it learns from the model's own table, and that table's states."""
        numbers = self._numbers(table)
        self._check_own(numbers)
        extent = np.nanmin(numbers), np.nanmax(numbers)
        coding = replace(self, medians=np.nanmedian(numbers, axis=0), extent=extent)
        return coding, coding.filled(numbers)

    def filled(self, numbers: Array) -> Sample:
        is_unobserved = np.isnan(numbers)
        incomplete = np.flatnonzero(is_unobserved.any(axis=1))
        unobserved = {int(k): np.flatnonzero(is_unobserved[k]) for k in incomplete}
        return Sample(np.where(is_unobserved, self.medians, numbers), unobserved)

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
                    f"Column {name!r} is outside the {self.support_name} support: it "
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
    def _check_own(self, numbers: Array) -> None:
        """Refuse numbers that cannot be fitted, though they lie in the support."""

    def _sample(self, rows: Any) -> Sample:
        return self.filled(self._numbers(self.table.aligned(rows)))

    def _written(self, sample: Sample) -> pd.DataFrame:
        return pd.DataFrame(_with_gaps(sample), columns=self.table.columns)

    def features(self, spec: CustomSpec, states: States) -> dict[str, Feature]:
        levels = [f"{share:.0%}" for share in _QUANTILES]
        quantiles = np.quantile(states, _QUANTILES, axis=0).T
        return {
            f"Column {name}": Feature(values, levels, "Quantile")
            for name, values in zip(self.table.columns, quantiles, strict=True)
        }


class CountCoding(NumberCoding):
    support_name = "count"

    def _check_own(self, numbers: Array) -> None:
        if (is_empty := np.isnan(numbers).all(axis=0)).any():
            raise DataError(f"The columns {quoted(self.table.columns[is_empty])} have no values.")

    def _contains(self, values: Array) -> Array:
        return _are_counts(values) & (values <= MAX_COUNT)

    def _remedy(self, column: Array) -> str:
        return (
            f"Counts are whole numbers from 0 to {MAX_COUNT:,}. Correct those rows, or pass "
            "support='positive' or support='real'."
        )

    def family(
        self, statistics: Statistics, functions: dict[str, UserFunction], sample: Sample
    ) -> tuple[CustomFamily, Array]:
        family = CountFamily(statistics, sample.states, sample.unobserved)
        return family, _spreads(family.merged()[0])

    def filled(self, numbers: Array) -> Sample:
        sample = super().filled(numbers)
        return replace(sample, states=np.asarray(sample.states).astype(np.int64))

    def _written(self, sample: Sample) -> pd.DataFrame:
        return super()._written(sample).astype("Int64" if sample.unobserved else np.int64)

    def features(self, spec: CustomSpec, states: States) -> dict[str, Feature]:
        """How often each count occurs, where the data's are small; otherwise their quantiles."""
        if self.extent[1] > _MAX_TALLIED:
            return super().features(spec, states)
        return {
            f"Column {name}": Feature.of_counts(np.bincount(column), "Count")
            for name, column in zip(self.table.columns, np.transpose(states), strict=True)
        }


class ContinuousCoding(NumberCoding):
    @property
    def _support(self) -> Support:
        return Interval(*self.support) if isinstance(self.support, tuple) else _NAMED[self.support]

    @property
    def support_name(self) -> str:
        return self._support.name

    def _check_own(self, numbers: Array) -> None:
        if (is_missing := np.isnan(numbers)).any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing values, in columns "
                f"{quoted(self.table.columns[is_missing.any(axis=0)])}. Continuous data must be "
                "complete: remove those rows with data.dropna()."
            )
        if numbers.size >= _ENOUGH_TO_BE_COUNTS and _are_counts(numbers).all():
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
        self, statistics: Statistics, functions: dict[str, UserFunction], sample: Sample
    ) -> tuple[CustomFamily, Array]:
        values = self.values(sample.states)
        for part in statistics.parts:
            self._support.require_periodic(part.unchecked, part.name, values[:100])
        derivatives = functions.get("gradient"), functions.get("laplacian")
        family = CustomContinuousFamily(statistics, values, self._support, *derivatives)
        family.columns = list(self.table.columns)
        if any(derivatives):
            family.check_derivatives()
        return family, _spreads(family.merged()[0])

    def _as_written(self, states: States) -> Array:
        """Angles from -π if the data have negative ones, and otherwise from 0."""
        values, least = self.values(states), -np.pi if self.extent[0] < 0 else 0.0
        if not self._support.is_periodic:
            return values
        return values - TURN * np.floor((values - least) / TURN)

    def _written(self, sample: Sample) -> pd.DataFrame:
        return super()._written(replace(sample, states=self._as_written(sample.states)))

    def features(self, spec: CustomSpec, states: States) -> dict[str, Feature]:
        return super().features(spec, self._as_written(states))


def _with_gaps(sample: Sample) -> Array:
    return with_gaps(np.array(sample.states, float), sample.unobserved)


def _are_counts(values: Array) -> Array:
    return np.isfinite(values) & (values >= 0) & (values == np.floor(values))


def _spreads(family: CustomFamily) -> Array:
    observed, weights = family.observed, family.weights
    squares = (observed - np.average(observed, 0, weights)) ** 2
    spread = np.sqrt(np.average(squares, 0, weights))
    return np.where(spread > 1e-14 * np.abs(observed[0]), spread, 1.0)
