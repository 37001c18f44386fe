"""A user's table of items with several levels: its checks, and the way to states and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, listing, quoted, warn
from unnormstat.inputs.binary_values import Levels
from unnormstat.inputs.levels import Scale, read_scale, seen_once
from unnormstat.inputs.tables import TableCoding, check_item_count


@dataclass(frozen=True)
class ScaleCoding(TableCoding):
    scales: tuple[Scale, ...]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "ScaleCoding":
        check_item_count(table)
        scales = [read_scale(_cells(x), [x.dtype], f"Column {name!r}") for name, x in table.items()]
        if constant := [name for name, scale in zip(table, scales, strict=True) if len(scale) < 2]:
            raise DataError(
                f"These columns are constant or empty: {quoted(constant)}. An item needs at least "
                "two levels, so remove them."
            )
        return cls(table.columns.copy(), Levels(), {}, tuple(scales))

    def by_item(self) -> list[tuple[Any, Scale]]:
        return list(zip(self.columns, self.scales, strict=True))

    def encode(self, data: Any) -> Array:
        """The position of each answer among its item's levels, or NaN."""
        columns = zip(self.aligned(data).items(), self.scales, strict=True)
        return np.column_stack(
            [scale.codes(_cells(column), f"Column {name!r}") for (name, column), scale in columns]
        )

    def decode(self, numbers: Array) -> pd.DataFrame:
        columns = map(_column, numbers.T, self.scales)
        return pd.DataFrame(dict(enumerate(columns))).set_axis(self.columns, axis=1)


def _cells(column: pd.Series) -> Array:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(object)


def _column(codes: Array, scale: Scale) -> Any:
    values, kind = scale.decode(codes), scale.levels.dtype.kind
    if scale.categorical is not None:
        return pd.Series(values).astype(scale.categorical)
    if kind in "ib" and np.isnan(codes).any():
        return pd.Series(values).astype("Int64" if kind == "i" else "boolean")
    return values


def level_notes(coding: ScaleCoding, positions: list[Array]) -> list[str]:
    items = coding.by_item()
    notes = []
    if unused := [f"{item}={level}" for item, scale in items for level in scale.unused]:
        notes.append(f"Nobody chose {listing(unused)}, so the model gives that no chance.")
    has_gap = [item for (item, _), own in zip(items, positions, strict=True) if own[-1] >= len(own)]
    if has_gap:
        notes.append(f"Around a level that nobody chose, {listing(has_gap)} keep their spacing.")
    return notes


def warn_of_rare_levels(coding: ScaleCoding, codes: Array, freq_weights: Array) -> None:
    rare = [
        f"{item}={level}"
        for (item, scale), column in zip(coding.by_item(), codes.T, strict=True)
        for level in seen_once(column, scale, freq_weights)
    ]
    if rare:
        warn(
            f"Only one row has {listing(rare)}, which says little about that level. Consider "
            "merging it with another."
        )


# Where each level of an ordinal item lies on its scale. A coupling multiplies these positions.


# The only words whose alphabetical order is surely the one meant.
_OFF_AND_ON = {("no", "yes"), ("n", "y"), ("false", "true"), ("off", "on"), ("absent", "present")}
_STATE_LEVELS = "an ordered Categorical: pd.Categorical(column, categories=[...], ordered=True)"


def ordinal_positions(scales: dict[str, Scale]) -> list[Array]:
    """From the first level that occurs. One that nobody chose keeps its place."""
    numbers = {item: _numbers(scale) for item, scale in scales.items()}
    known = [values for values in numbers.values() if values is not None]
    distinct = list({values.tobytes(): values for values in known}.values())
    if unordered := [
        item for item in scales if numbers[item] is None and not _is_stated(scales[item])
    ]:
        raise DataError(
            f"The order of the levels of {quoted(unordered)} is not known: they are words, such as "
            f"{quoted(scales[unordered[0]].levels, 5)}. Number them with read_table's "
            f"values=, or make each {_STATE_LEVELS}. If they have no "
            "order, pass interaction='nominal'."
        )
    return [
        _of_categories(scale)
        if (own := numbers[item]) is None
        else _of_numbers(item, own, distinct)
        for item, scale in scales.items()
    ]


def _numbers(scale: Scale) -> Array | None:
    """The levels as numbers, if that is what orders them."""
    if scale.categorical is not None and scale.categorical.ordered:
        return None
    numbers = pd.to_numeric(pd.Series(scale.levels, dtype=object), errors="coerce").to_numpy(float)
    is_number = scale.levels.dtype.kind not in "mM" and not np.isnan(numbers).any()
    return numbers if is_number and (np.diff(numbers) > 0).all() else None


def _is_stated(scale: Scale) -> bool:
    if scale.categorical is not None:
        # As for binary items, the second of two categories is on.
        return bool(scale.categorical.ordered) or len(scale.categorical.categories) == 2
    words = tuple(str(level).strip().casefold() for level in scale.levels)
    return scale.levels.inferred_type != "string" or words in _OFF_AND_ON


def _of_categories(scale: Scale) -> Array:
    if scale.categorical is None:
        return np.arange(len(scale))
    places = scale.categorical.categories.get_indexer(scale.levels)
    return np.asarray(places - places[0])


def _of_numbers(item: str, levels: Array, every_item: list[Array]) -> Array:
    """An item whose levels are among another's is on that one's scale."""
    wider = [other for other in every_item if np.isin(levels, other).all()]
    step = min(np.diff(other).min() for other in wider)
    places = (levels - levels[0]) / step
    # Thirds may have been rounded.
    is_whole = np.abs(places - places.round()) < 0.1
    anywhere = np.concatenate(every_item)
    for k in np.flatnonzero((np.diff(places.round()) > 1) | ~is_whole[1:]):
        count = round(places[k + 1] - places[k]) - 1
        skipped = levels[k] + step * np.arange(1, min(count, 100) + 1)
        are_chosen = np.isclose(skipped[:, None], anywhere, atol=0.1 * step).any(axis=1).all()
        codes = _possible_codes(levels[: k + 1], levels[k + 1 :])
        is_plain = (count == 1 and are_chosen) if codes else (count == 1 or are_chosen)
        if not (is_plain and is_whole[k + 1]):
            code = quoted(_shown(codes)) if codes else "a value"
            raise DataError(
                f"Column {item!r} has a gap between {levels[k]:g} and {levels[k + 1]:g} that "
                f"nobody chose. If {code} is a code for no answer, replace it with NaN. Otherwise "
                f"state the whole scale, with {_STATE_LEVELS}."
            )
    return np.asarray(places.round(), np.int64)


def _possible_codes(below: Array, above: Array) -> list[float]:
    """The values on one side of a gap, if surveys often use them to mean no answer."""
    if (below < 0).all() and (above >= 0).all() and -below[0] != above[-1]:
        return list(below)
    is_usual = np.isin(above % 10, (7, 8, 9)) | np.isin(above, (96, 996))
    return list(above) if is_usual.all() else []


def _shown(values: list[float]) -> list[float]:
    return [int(value) if value.is_integer() else value for value in values]
