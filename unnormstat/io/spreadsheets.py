"""Workbooks, and the tables of Stata, SPSS and parquet, through the libraries that read them."""

import io
import re
import zipfile
from typing import Any

import pandas as pd

from unnormstat.core.compressed import check_archive, check_expansion
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas
from unnormstat.io.text import File, is_file, open_file, reading

#: Stands in the cell of a formula that no spreadsheet has computed.
UNCOMPUTED = "#FORMULA!"
_BYTES_PER_CELL = 8


def open_table(source: Any, encoding: str | None) -> Any:
    """A DataFrame if the source has named and typed columns; or a File; or else the source."""
    if not is_file(source):
        return as_pandas(source)
    file = open_file(source, encoding)
    if file.format not in ("Stata", "SPSS", "parquet"):
        return file
    content = io.BytesIO(file.content)
    with reading(file):
        if file.format == "parquet":
            from pyarrow.parquet import read_metadata

            shape = read_metadata(content)
            _check_size(shape.num_rows * shape.num_columns, file)
            table = pd.read_parquet(content)
            if b"pandas" in (shape.metadata or {}):
                return table
            # Other programs list the levels as they appear, which is no order.
            coded = table.select_dtypes("category")
            return table.astype({c: object for c in coded if not table[c].cat.ordered})
        # Codes, unlike their labels, keep the order of a scale.
        if file.format == "Stata":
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


def worksheet(file: File) -> list[list[Any]]:
    """The rows of the one sheet that holds a table. An error cell keeps its text."""
    check_archive(file.content, file.name)
    with reading(file, "a workbook"):
        is_zip = file.content.startswith(b"PK")
        parts = zipfile.ZipFile(io.BytesIO(file.content)).namelist() if is_zip else []
        if is_zip and not any(re.match("xl/|content.xml", part) for part in parts):
            raise DataError(f"{file.name} is a zip archive of {quoted(parts, 3)}. Unpack it.")
        if "xl/workbook.xml" in parts:
            sheets = _xlsx_sheets(file)
        else:  # pandas gives NaN for an error cell, and for no other
            options = {"header": None, "dtype": object, "na_filter": False}
            parsed = pd.read_excel(io.BytesIO(file.content), None, **options)
            sheets = {title: x.fillna("#ERROR!").to_numpy().tolist() for title, x in parsed.items()}
    filled = {title: rows for title, rows in sheets.items() if rows}
    tables = {title: x for title, x in filled.items() if min(len(x), len(x[0])) > 1} or filled
    if len(tables) > 1:
        raise DataError(
            f"{file.name} has tables on several sheets: {quoted(tables)}. Save the one you want by "
            "itself, or pass pd.read_excel(path, sheet_name=...)."
        )
    return next(iter(tables.values()), [])


def _xlsx_sheets(file: File) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        # Libraries that compute nothing ask for this, and some store 0 for every formula.
        is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    stored, written = (
        load_workbook(io.BytesIO(file.content), read_only=True, data_only=only, keep_links=False)
        for only in (True, False)
    )
    sheets: dict[str, list[list[Any]]] = {}
    for sheet, source in zip(stored.worksheets, written.worksheets, strict=True):
        found = _cells(sheet)
        formulas = [at for at, cell in _cells(source).items() if cell.data_type == "f"]
        is_unset = is_stale and not any(found[at].value for at in formulas if at in found)
        values = {at: cell.value for at, cell in found.items() if cell.value not in (None, "")}
        values |= {at: UNCOMPUTED for at in formulas if is_unset or at not in found}
        n_rows, n_columns = (max((at[axis] for at in values), default=0) for axis in (0, 1))
        _check_size(n_rows * n_columns, file)
        sheets[sheet.title] = [[""] * n_columns for _ in range(n_rows)]
        for (i, j), value in values.items():
            is_whole = isinstance(value, float) and value.is_integer()
            sheets[sheet.title][i - 1][j - 1] = int(value) if is_whole else value
    return sheets


def _cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """The cells that hold something, if only the empty text of a formula."""
    sheet.reset_dimensions()  # those that a file declares are often wrong
    cells = (cell for row in sheet.rows for cell in row)
    return {(x.row, x.column): x for x in cells if x.value is not None or x.data_type == "str"}
