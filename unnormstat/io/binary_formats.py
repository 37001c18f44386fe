"""Workbooks, and the tables of Stata, SPSS and parquet, through the libraries that read them."""

import io
from typing import Any

import pandas as pd

from unnormstat.core.compressed import check_archive, check_expansion
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas
from unnormstat.io.text import File, is_file, open_file, reading

_BYTES_PER_CELL = 8


def open_table(source: Any, encoding: str | None) -> Any:
    """A DataFrame if the source has named and typed columns; or a File; or else the source."""
    if not is_file(source):
        return as_pandas(source)
    file = open_file(source, encoding)
    if file.binary_format not in ("Stata", "SPSS", "parquet"):
        return file
    content = io.BytesIO(file.content)
    with reading(file, file.binary_format):
        if file.binary_format == "parquet":
            from pyarrow.parquet import read_metadata

            shape = read_metadata(content)
            _check_size(shape.num_rows * shape.num_columns, file)
            return pd.read_parquet(content)
        # Codes, unlike their labels, keep the order of a scale.
        if file.binary_format == "Stata":
            table = pd.read_stata(content, convert_categoricals=False)
        else:
            from pyreadstat import read_sav

            _, shape = read_sav(io.BytesIO(file.content), metadataonly=True)
            _check_size((shape.number_rows or 0) * shape.number_columns, file)
            table, _ = read_sav(content, encoding=encoding)
    # Both store whole numbers, ids among them, as floats; and missing text as an empty string.
    return table.replace("", None).convert_dtypes()


def _check_size(n_cells: int, file: File) -> None:
    check_expansion(_BYTES_PER_CELL * n_cells, file.content, file.name, "Save the table as CSV.")


def worksheet(file: File) -> pd.DataFrame:
    """The one sheet of a workbook that holds a table. An error cell keeps its text."""
    check_archive(file.content, file.name)
    with reading(file, "a workbook"), pd.ExcelFile(io.BytesIO(file.content)) as book:
        if book.engine == "openpyxl":
            sheets = {sheet.title: _filled_part(sheet, file) for sheet in book.book.worksheets}
        else:  # pandas gives NaN for an error cell, and for no other
            parsed = book.parse(None, header=None, dtype=object, na_filter=False)
            sheets = {title: table.fillna("#ERROR!") for title, table in parsed.items()}
    filled = {title: table for title, table in sheets.items() if not table.empty}
    tables = {title: table for title, table in filled.items() if min(table.shape) > 1} or filled
    if len(tables) > 1:
        raise DataError(
            f"{file.name} has tables on several sheets: {quoted(tables)}. Save the one you want by "
            "itself, or pass pd.read_excel(path, sheet_name=...)."
        )
    return next(iter(tables.values()), pd.DataFrame())


def _filled_part(sheet: Any, file: File) -> pd.DataFrame:
    sheet.reset_dimensions()  # those that a file declares are often wrong
    cells = {
        (i, j): int(value) if isinstance(value, float) and value.is_integer() else value
        for i, row in enumerate(sheet.values)
        for j, value in enumerate(row)
        if value not in (None, "")
    }
    n_rows, n_columns = (max((at[axis] + 1 for at in cells), default=0) for axis in (0, 1))
    _check_size(n_rows * n_columns, file)
    rows = [[cells.get((i, j), "") for j in range(n_columns)] for i in range(n_rows)]
    return pd.DataFrame(rows, dtype=object)
