"""Tables of items."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, suggestion
from unnormstat.io.coding import coding_of
from unnormstat.io.edge_lists import named_ends
from unnormstat.io.layout import Layout, check_names, read_sheet
from unnormstat.io.nodes import Written, labels_of
from unnormstat.io.remarks import keeps_remarks, warning
from unnormstat.io.sheets import Sheet, open_table, sheet_of
from unnormstat.io.text import File
from unnormstat.io.ties import is_column


@keeps_remarks
def read_table(
    path: Any,
    *,
    columns: Iterable[Hashable] | None = None,
    values: Mapping[Any, Any] | None = None,
    binary: bool = True,
    sep: str | None = None,
    header: Any = "infer",
    index_col: Any = None,
    decimal: str | None = None,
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
    sep : str, optional
        The character between cells, or ``r"\\s+"`` for any spaces. By default it is found.
    header : int, list of int or None, default "infer"
        The row of names, counted from 0 without blank lines, or None if there is none. Of a list,
        the first row gives the names and the others are skipped.
    index_col : int, str or False, optional
        The column whose values label the rows, or False if there is none. By default, a first
        column with no name is left out.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it open.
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
    layout = Layout(sep, header, index_col, decimal, coding.codes)
    source = open_table(path, encoding)
    layout.check_is_for_text(source)
    if isinstance(source, File):
        sheet = read_sheet(source, layout, coding.expected("items"))
        index = pd.RangeIndex(len(sheet.cells))
        if is_column(index_col) and sheet.row_labels is not None:
            name = sheet.row_labels.name if sheet.has_header else None
            index = pd.Index(labels_of(list(map(Written, sheet.row_labels))), name=name or None)
        elif len(index) and not any(sheet.cells.iloc[-1]):
            warning(f"{sheet.name} ends in blank rows, which were read as answers.")
    elif isinstance(source, pd.DataFrame):
        sheet, index = sheet_of(source, "The table", coding.codes, decimal), source.index
    else:
        raise TypeError(f"Expected a path, an open file or a table, not {type(path).__name__}.")
    cells = _chosen(sheet, columns)
    try:
        table = coding.apply(sheet, cells, by_column=True)
    except DataError as error:
        if named_ends(list(cells)):
            raise DataError(f"{error} If it is a list of ties, use read_network.") from None
        raise DataError(f"{error} If it is not an item, name the items in columns=.") from None
    table.index, table.columns = index, cells.columns.tolist()
    table = table.astype({name: np.int64 for name in table if _is_whole(table[name])})
    if isinstance(source, pd.DataFrame) and not binary and values is None:
        table = table.apply(lambda column: _in_given_order(column, source[column.name]))
    return table


def _chosen(sheet: Sheet, columns: Iterable[Hashable] | None) -> pd.DataFrame:
    present = sheet.cells.columns
    wanted = list(
        [columns] if isinstance(columns, str) else present if columns is None else columns
    )
    if absent := [name for name in wanted if name not in present]:
        raise DataError(
            f"{sheet.name} has no column {absent[0]!r}. {suggestion(absent[0], present)}"
        )
    cells = sheet.cells if columns is None else sheet.cells[wanted]
    check_names(cells.columns, sheet.name)
    if cells.empty:
        raise DataError(f"{sheet.name} has no answers: no rows, or no columns, are left.")
    return cells


def _is_whole(column: pd.Series) -> bool:
    return column.dtype == float and np.isfinite(column).all() and (column % 1 == 0).all()


def _in_given_order(column: pd.Series, given: pd.Series) -> pd.Series:
    """A Categorical stays one, without the levels that stood for missing."""
    if not isinstance(given.dtype, pd.CategoricalDtype):
        return column
    return given.cat.remove_categories(given[column.isna().to_numpy()].dropna().unique())
