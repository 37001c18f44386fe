"""Tables of binary items."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, quoted, suggestion
from unnormstat.core.frames import as_pandas
from unnormstat.io.sheets import Sheet, read_sheet, sheet_of
from unnormstat.io.text import as_path
from unnormstat.io.values import as_binary, is_missing, is_number, is_value


def read_table(path: Any, *, columns: Iterable[Hashable] | None = None) -> pd.DataFrame:
    """Read binary items, one row for each observation, as a DataFrame of 0, 1 and NaN.

    Parameters
    ----------
    path : path or DataFrame
        A CSV, TSV or xlsx file. Items are coded 0/1, -1/+1, yes/no or true/false, with a blank
        or NA for a missing answer. Without a header, the columns are numbered from 0.
    columns : list, optional
        The items to keep, in this order. By default every column must be an item.
    """
    path = as_pandas(path)
    is_table = isinstance(path, pd.DataFrame)
    sheet = sheet_of(path, "The table") if is_table else _item_sheet(path)
    cells = sheet.cells[_chosen(sheet, columns)]
    if cells.empty:
        raise DataError(f"{sheet.name} has no answers: no rows, or no columns, are left.")
    try:
        numbers = pd.DataFrame(sheet.numbers(cells), cells.index, cells.columns)
        values = as_binary(numbers, sheet.name)
    except DataError as error:
        raise DataError(f"{error} If it is not an item, name the items in columns=.") from None
    table = pd.DataFrame(values, path.index if is_table else None, cells.columns.tolist())
    return table.astype(dict.fromkeys(table.columns[table.notna().all()], np.int64))


def _item_sheet(path: Any) -> Sheet:
    sheet = read_sheet(as_path(path)).without_blanks()
    if has_header(sheet):
        sheet = sheet.with_header()
        # An unnamed first column holds the row labels that R and pandas write.
        if sheet.cells.columns[0] == "" and sheet.cells[""].is_unique:
            return replace(sheet, cells=sheet.cells.iloc[:, 1:])
        return sheet
    return sheet.with_names(range(sheet.cells.shape[1]))


def has_header(sheet: Sheet) -> bool:
    """Whether the first row of a binary table holds names, which may be rising numbers."""
    names = [cell for cell in sheet.first_row if not is_missing(cell)]
    if names and all(name.isdecimal() for name in names):
        numbers = [int(name) for name in names]
        return numbers == sorted(set(numbers)) and numbers[-1] > 1
    below = {cell.lower() for cell in pd.unique(sheet.cells.iloc[1:].to_numpy().ravel())}

    def is_answer(name: str) -> bool:  # y or T may well name an item
        return is_number(name) or (is_value(name) and (len(name) > 1 or name.lower() in below))

    return sum(map(is_answer, names)) <= len(names) / 2 and bool(names)


def _chosen(sheet: Sheet, columns: Iterable[Hashable] | None) -> list[Hashable]:
    present = sheet.cells.columns
    wanted = list(
        present if columns is None else [columns] if isinstance(columns, str) else columns
    )
    for name in wanted:
        if name not in present:
            raise DataError(f"{sheet.name} has no column {name!r}. {suggestion(name, present)}")
    if (chosen := sheet.cells[wanted].columns).has_duplicates:
        raise DataError(f"Columns repeat: {quoted(chosen[chosen.duplicated()].unique())}.")
    return wanted
