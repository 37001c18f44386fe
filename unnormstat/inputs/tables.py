"""A user's table of binary items, checked and turned into 0, 1 and NaN."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas
from unnormstat.inputs.binary_values import Levels, as_numbers, check_binary, levels_of

MAX_ITEMS = 1000


@dataclass(frozen=True)
class TableCoding:
    """A table's columns, and the values that the user wrote in them."""

    columns: pd.Index
    levels: Levels
    #: By position, the columns of two named categories. The second category is on.
    named: dict[int, pd.CategoricalDtype]

    def aligned(self, data: Any) -> pd.DataFrame:
        """Further rows, with these columns: matched by name if they have names."""
        data = as_pandas(data, self.columns)
        if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
            data = pd.Series(data, dtype=object)
        if isinstance(data, pd.Series):
            data = data.to_frame().T
        if not (isinstance(data, pd.DataFrame | dict) or _are_labelled_rows(data)):
            table = as_table(np.atleast_2d(data))
            if table.shape[1] != len(self.columns):
                raise DataError(f"The model has {len(self.columns)} columns, not {table.shape[1]}.")
            return table.set_axis(self.columns, axis=1)
        table = as_table(data)
        if absent := [column for column in self.columns if column not in table.columns]:
            raise DataError(
                f"The data lack the model's columns {quoted(absent)}. Add them, with NaN if they "
                "were not observed."
            )
        return table[self.columns]

    def encode(self, data: Any) -> Array:
        return _numbers(self.aligned(data), self.named)[0]

    def decode(self, numbers: Array) -> pd.DataFrame:
        """Rows of 0, 1 and NaN in the user's values."""
        table = pd.DataFrame(self.levels.decode(numbers), columns=self.columns)
        is_missing = np.isnan(numbers)
        if is_missing.any():
            table = table.astype("boolean" if self.levels.on is True else float).mask(is_missing)
        for k, kind in self.named.items():
            codes = np.where(is_missing[:, k], -1, numbers[:, k] == 1)
            table.isetitem(k, pd.Categorical.from_codes(codes, dtype=kind))
        return table


def _are_labelled_rows(data: Any) -> bool:
    if not (isinstance(data, list | tuple) and data):
        return False
    return all(isinstance(row, dict) for row in data) or all(
        isinstance(row, pd.Series) for row in data
    )


def as_table(data: Any) -> pd.DataFrame:
    data = as_pandas(data)
    if _are_labelled_rows(data):
        data = pd.DataFrame(list(data))
    if isinstance(data, list | tuple) and len(shapes := {np.shape(row) for row in data}) > 1:
        raise DataError(f"The rows must be of one length, but they have shapes {shapes}.")
    if not isinstance(data, pd.DataFrame | dict) and np.ndim(data) != 2:
        raise DataError(
            "Give a table with a row for each observation and a column for each item; the data "
            f"have shape {np.shape(data)}."
        )
    table = pd.DataFrame(data)
    if table.empty:
        raise DataError(f"The table is empty: it has shape {table.shape}.")
    labels = pd.Index([str(column) for column in table.columns])
    if labels.has_duplicates:
        raise DataError(f"Column names repeat: {quoted(labels[labels.duplicated()].unique())}.")
    return table


def check_item_count(table: pd.DataFrame) -> None:
    if table.shape[1] > MAX_ITEMS:
        raise DataError(
            f"The table has {table.shape[1]:,} columns, and the limit is {MAX_ITEMS:,} items. Each "
            "row should be one observation: is the table transposed?"
        )


def read_items(table: pd.DataFrame) -> tuple[Array, TableCoding]:
    """The table as numbers, of which 1 is on, and the way back."""
    check_item_count(table)
    named = {k: kind for k, kind in enumerate(table.dtypes) if _has_named_categories(kind)}
    for k, kind in named.items():
        if len(kind.categories) != 2:
            raise DataError(
                f"Column {table.columns[k]!r} is not binary: its categories are "
                f"{quoted(kind.categories)}. Give it two, off and then on."
            )
    numbers, found = _numbers(table, named)
    is_boolean = all(pd.api.types.is_bool_dtype(dtype) for dtype in table.dtypes)
    return numbers, TableCoding(table.columns.copy(), levels_of(found, is_boolean), named)


def _has_named_categories(kind: Any) -> bool:
    return isinstance(kind, pd.CategoricalDtype) and kind.categories.inferred_type == "string"


def _numbers(table: pd.DataFrame, named: dict[int, pd.CategoricalDtype]) -> tuple[Array, set[Any]]:
    """The table's numbers, and the distinct ones outside the named columns."""
    numbers, found = np.empty(table.shape, order="F"), {}
    for k, (name, column) in enumerate(table.items()):
        if k in named:
            codes = named[k].categories.get_indexer(column.astype(object))
            if len(unknown := column[(codes < 0) & column.notna()].unique()):
                raise DataError(
                    f"Column {name!r} holds {quoted(unknown)}, but its categories are "
                    f"{quoted(named[k].categories)}."
                )
            numbers[:, k] = np.where(codes < 0, np.nan, codes)
        else:
            numbers[:, k] = as_numbers(column, f"Column {name!r}")
            found[name] = check_binary(numbers[:, k], f"Column {name!r}")
    with_zero, with_minus = ([name for name in found if v in found[name]] for v in (0.0, -1.0))
    if with_zero and with_minus:
        raise DataError(
            f"Columns {quoted(with_minus)} use -1 while {quoted(with_zero)} use 0. Use one coding "
            "throughout, with NaN for a missing answer."
        )
    return numbers, set().union(*found.values())
