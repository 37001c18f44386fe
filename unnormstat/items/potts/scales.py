"""A user's table of items with several levels: its checks, and the way to states and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, listing, quoted, warn
from unnormstat.inputs.binary_values import Levels
from unnormstat.inputs.item_tables import TableCoding, check_item_count
from unnormstat.inputs.levels import Scale, read_scale, seen_once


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


def positions(scale: Scale) -> Array:
    """Of the levels from the first that occurs. A category that nobody chose keeps its place."""
    if scale.categorical is None:
        return np.arange(len(scale))
    places = scale.categorical.categories.get_indexer(scale.levels)
    return places - places[0]


def warn_of_levels(coding: ScaleCoding, codes: Array, copies: Array, is_ordinal: bool) -> None:
    """Name the levels that are unused or rare, and the orders that may not be what was meant."""
    items = coding.by_item()
    if unused := [f"{item}={level}" for item, scale in items for level in scale.unused]:
        spacing = " The other levels keep their positions." if is_ordinal else ""
        warn(f"Nobody chose {listing(unused)}, so the model gives that no chance.{spacing}")
    rare = [
        f"{item}={level}"
        for (item, scale), column in zip(items, codes.T, strict=True)
        for level in seen_once(column, scale, copies)
    ]
    if rare:
        warn(
            f"Only one row has {listing(rare)}, which says little about that level. Merge it with "
            "another, or fit with a penalty such as ridge=1."
        )
    if not is_ordinal:
        return
    if gaps := _gaps(items):
        warn(
            f"Nobody chose {listing(gaps)}, so the levels on either side are taken as neighbours. "
            "To keep the gap, make the column a Categorical with all its categories. If a value is "
            "a code for no answer, replace it with NaN."
        )
    if alphabetical := [item for item, scale in items if _is_merely_sorted_text(scale)]:
        warn(
            f"The levels of {quoted(alphabetical)} are text, and are taken in alphabetical order. "
            "State their order with an ordered Categorical, or pass interaction='nominal'."
        )


def _gaps(items: list[tuple[Any, Scale]]) -> list[str]:
    """The whole numbers that an item skips, judged by its own steps and by the other items."""
    numbered = [(item, s.levels) for item, s in items if s.categorical is None]
    numbered = [(item, levels) for item, levels in numbered if levels.dtype.kind == "i"]
    anywhere = {level for _, levels in numbered for level in levels}
    gaps = []
    for item, levels in numbered:
        step = np.diff(levels).min()
        skipped = {*levels[:-1][np.diff(levels) > step] + step}
        skipped |= {level for level in anywhere if levels[0] < level < levels[-1]} - set(levels)
        gaps += [f"{item}={level}" for level in sorted(skipped) if len(levels) > 2]
    return gaps


def _is_merely_sorted_text(scale: Scale) -> bool:
    levels = scale.levels
    if len(levels) < 3 or levels.inferred_type != "string" or not levels.is_monotonic_increasing:
        return False
    is_stated = scale.categorical is not None and scale.categorical.ordered
    return not is_stated and bool(pd.to_numeric(levels, errors="coerce").isna().any())
