"""Tables of items."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, quoted, suggestion, warn
from unnormstat.io.binary_formats import open_table
from unnormstat.io.coding import Coding, coding_of
from unnormstat.io.edge_lists import named_ends
from unnormstat.io.sheets import Sheet, read_sheet, sheet_of
from unnormstat.io.text import File

_SCALE_WORDS = re.compile(r"(?i)agree|satisf|likely|never|sometimes|often|at all|somewhat|very\b")


def read_table(
    path: Any,
    *,
    columns: Iterable[Hashable] | None = None,
    values: Mapping[Any, Any] | None = None,
    binary: bool = True,
    na_values: Any = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read items, one row for each observation, as a DataFrame of 0, 1 and NaN.

    Parameters
    ----------
    path : path, open file or DataFrame
        A CSV, TSV, xlsx, Stata, SPSS or parquet file, or a Qualtrics export. Items are coded 0/1,
        -1/+1, yes/no or true/false, with a blank or NA for a missing answer. Without a header, the
        columns are numbered from 0.
    columns : list, optional
        The items to keep, in this order. By default every column must be an item.
    values : mapping, optional
        What each of the file's values becomes, such as ``{1: 0, 2: 1}``. It must cover them all.
    binary : bool, default True
        False keeps any number of levels, as numbers or as text, for ``PairwisePotts``.
    na_values : value or list, optional
        Further values that mark a missing answer, such as ``[9, "refused"]``.
    encoding : str, optional
        Needed for text that is neither Unicode nor Windows-1252.

    Returns
    -------
    pandas.DataFrame
        A column for each item, ready for ``PairwiseIsing`` or ``PairwisePotts``.

    Raises
    ------
    DataError
        If the file is malformed, a column is absent, or a value is neither an answer nor missing.

    Examples
    --------
    >>> import io
    >>> import unnormstat as us
    >>> us.read_table(io.StringIO("itch,rash\\n1,2\\n2,9"), values={1: 0, 2: 1}, na_values=9)
       itch  rash
    0     0   1.0
    1     1   NaN
    """
    coding = coding_of(values, binary, na_values)
    source = open_table(path, encoding)
    is_file, is_table = isinstance(source, File), isinstance(source, pd.DataFrame)
    if not (is_file or is_table):
        raise TypeError(f"Expected a path, an open file or a table, not {type(path).__name__}.")
    sheet = _item_sheet(source, coding) if is_file else sheet_of(source, "The table", coding.codes)
    cells = sheet.cells[_chosen(sheet, columns)]
    if cells.empty:
        raise DataError(f"{sheet.name} has no answers: no rows, or no columns, are left.")
    try:
        table = coding.apply(replace(sheet, cells=cells), by_column=True)
    except DataError as error:
        if named_ends(list(cells)):
            raise DataError(f"{error} If it is a list of ties, use read_network.") from None
        raise DataError(f"{error} If it is not an item, name the items in columns=.") from None
    table.index = pd.RangeIndex(len(table)) if is_file else source.index
    table.columns = cells.columns.tolist()
    table = table.astype({name: np.int64 for name in table if _is_whole(table[name])})
    if is_table and not binary and values is None:
        table = table.apply(lambda column: _in_given_order(column, source[column.name]))
    _warn_of_worded_scales(table)
    return table


def _item_sheet(file: File, coding: Coding) -> Sheet:
    sheet = read_sheet(file, coding.codes, allow_errors=True).without_blanks()
    if not coding.has_header(sheet):
        return sheet.with_names(range(sheet.cells.shape[1]))
    sheet = sheet.with_header()
    # An unnamed first column holds the row labels that R and pandas write.
    if sheet.cells.columns[0] == "" and sheet.cells[""].is_unique:
        return replace(sheet, cells=sheet.cells.iloc[:, 1:])
    return sheet


def _chosen(sheet: Sheet, columns: Iterable[Hashable] | None) -> list[Hashable]:
    present = sheet.cells.columns
    if isinstance(columns, str):
        columns = [columns]
    wanted = list(present if columns is None else columns)
    if absent := [name for name in wanted if name not in present]:
        raise DataError(
            f"{sheet.name} has no column {absent[0]!r}. {suggestion(absent[0], present)}"
        )
    if (chosen := sheet.cells[wanted].columns).has_duplicates:
        raise DataError(f"Columns repeat: {quoted(chosen[chosen.duplicated()].unique())}.")
    return wanted


def _is_whole(column: pd.Series) -> bool:
    return column.dtype == float and np.isfinite(column).all() and (column % 1 == 0).all()


def _in_given_order(column: pd.Series, given: pd.Series) -> pd.Series:
    """A Categorical stays one, without the levels that stood for missing."""
    if not isinstance(given.dtype, pd.CategoricalDtype):
        return column
    return given.cat.remove_categories(given[column.isna().to_numpy()].dropna().unique())


def _warn_of_worded_scales(table: pd.DataFrame) -> None:
    worded = [name for name in table if table[name].dtype == object]
    levels = sorted({level for name in worded for level in table[name].dropna()})
    if any(map(_SCALE_WORDS.search, levels)):
        warn(
            f"Levels that are words sort by the alphabet: {quoted(levels, 5)}. For an ordinal "
            "model, give their order with values={'Never': 1, 'Sometimes': 2, ...}."
        )
