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
