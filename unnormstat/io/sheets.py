"""Delimited text or a workbook as rows of text cells, and a table of them as values."""

import csv
import io
import re
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.compressed import check_archive, check_expansion
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas
from unnormstat.io.remarks import note, warning
from unnormstat.io.text import File, is_file, open_file, reading
from unnormstat.io.values import (
    WORDS,
    Codes,
    as_text,
    choice_lists,
    code_key,
    decimal_mark,
    is_missing,
    is_number,
    numbers_among,
)

COMMENT = re.compile(r"[#%]+( |$)|```")
#: How many rows at the top are looked at, to find the separator and the layout.
N_SNIFFED = 200
_CELL_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR|FORMULA)!|#NAME\?")


@dataclass(frozen=True)
class Rows:
    """Rows of any length, with their stripped cells end to end."""

    cells: Array
    widths: Array
    #: Where each row starts, as the user's editor counts.
    lines: Array
    separator: str = ""

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, k: int) -> list[str]:
        return self.cells[self.starts[k] : self.starts[k] + self.widths[k]].tolist()

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The row and the column of each cell."""
        row = np.repeat(np.arange(len(self)), self.widths)
        return row, np.arange(len(row)) - self.starts[row]

    @cached_property
    def is_text(self) -> Array:
        return self.cells.astype(bool)

    @cached_property
    def is_filled(self) -> Array:
        return np.bincount(self.places[0][self.is_text], minlength=len(self)) > 0

    def where(self, is_kept: Array) -> "Rows":
        if is_kept.all():
            return self
        cells = self.cells[np.repeat(is_kept, self.widths)]
        return Rows(cells, self.widths[is_kept], self.lines[is_kept], self.separator)

    def padded(self, width: int) -> pd.DataFrame:
        if (self.widths == width).all():
            grid = self.cells.reshape(-1, width)
        else:
            row, column = self.places
            grid, fits = np.full((len(self), width), "", object), column < width
            grid[row[fits], column[fits]] = self.cells[fits]
        return pd.DataFrame(grid, self.lines, range(1, width + 1), dtype=object)


def read_rows(file: File, sep: str | None, *, is_ragged: bool, may_be_one_column: bool) -> Rows:
    file.check_format(None, "a workbook")
    if file.format:
        table = worksheet(file)
        cells = np.array(list(map(as_text, chain.from_iterable(table))), object)
        return Rows(cells, np.array(list(map(len, table)), int), np.arange(len(table)) + 1)
    text = file.text
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        sep, text = sep or declared[1], text[declared.end() - 1 :]
    if sep is None:
        lines = text.lstrip().split("\n", N_SNIFFED)[:N_SNIFFED]
        lines = [line for line in lines if line.strip() and not COMMENT.match(line)]
        may_be_one_column &= file.suffix in (".csv", ".tsv", ".txt", "")
        sep = _separator(lines, is_ragged, may_be_one_column)
    if is_ragged:  # as in "1: 2, 3"
        text = re.sub(r"(?m)^([^\t;|,:\n]+):( |$)", lambda found: found[1] + sep, text)
    return _split(text, sep, file.name)


def _separator(lines: list[str], is_ragged: bool, may_be_one_column: bool) -> str:
    """The separator that gives the most lines one same number of columns."""
    spaced = [" ".join(line.split()) for line in lines]
    agreeing = {}
    for separator in "\t;|, ":
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            source = spaced if separator == " " else lines
            rows = csv.reader(source, delimiter=separator, skipinitialspace=True)
            widths.update(min(len(row), 2) if is_ragged else len(row) for row in rows)
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        agreeing[separator] = usual / max(1, widths.total())
    by_spaces = agreeing.pop(" ")
    best = max(agreeing, key=lambda separator: agreeing[separator])
    if is_ragged:  # where a row of words and spaces may be one name
        has_spaced_numbers = any(re.fullmatch(r"[\d\s]*\d +\d+\s*", line) for line in lines)
        return best if agreeing[best] and not has_spaced_numbers else " "
    is_mixed = best == "\t" and by_spaces == 1 and not all("\t" in line for line in lines[1:])
    if agreeing[best] >= 0.5 and not is_mixed:
        return best
    # One column of names may have spaces in most of them.
    if by_spaces == 1 or (by_spaces > agreeing[best] and not may_be_one_column):
        return " "
    return best if agreeing[best] else ","


def _split(text: str, separator: str, name: str) -> Rows:
    if separator == " ":
        text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n")))
    elif '" ' in text:
        text = re.sub(rf'(?m)" +(?={re.escape(separator)}|$)', '"', text)
    if '"' in text or (separator == " " and "  " in text):
        cells, widths, lines = _split_quoted(text, separator, name)
    else:  # the same, but faster
        text = text.removesuffix("\n")
        widths = [line.count(separator) + 1 for line in text.split("\n")]
        cells, lines = text.replace("\n", separator).split(separator), np.arange(len(widths)) + 1
    stripped = np.fromiter(map(str.strip, cells), object, len(cells))
    return Rows(stripped, np.array(widths, int), lines, separator)


def _split_quoted(text: str, separator: str, name: str) -> tuple[list[str], list[int], Array]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    cells, widths, ends = [], [], [0]
    try:
        for row in reader:
            cells += row
            widths.append(len(row))
            ends.append(reader.line_num)
    except csv.Error as error:
        raise DataError(
            f"Row {ends[-1] + 1} of {name} cannot be read ({error}). Look there for a quotation "
            "mark that is not closed, or not doubled inside a quoted value."
        ) from None
    return cells, widths, np.array(ends[:-1], int) + 1


@dataclass(frozen=True)
class Sheet:
    """A table of text. Its rows have the editor's numbers. Columns without names count from 0."""

    cells: pd.DataFrame
    name: str
    codes: Codes = frozenset()
    separator: str = ""
    decimal: str | None = None
    has_header: bool = True
    row_labels: pd.Series | None = None

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, or None if the table leaves it open."""
        cells = self.cells.to_numpy().ravel()
        with_comma = {cell for cell in cells if "," in cell} if "," in "".join(cells) else ()
        # Spreadsheets write semicolons where the comma is decimal.
        is_open = self.separator == ";" or any(map(is_number, with_comma))
        return self.decimal or (decimal_mark(cells) if is_open else ".")

    def refuse(self, cells: pd.DataFrame, odd: list[str], fault: str, remedy: str) -> None:
        """Raise, with the place of the first of these values, unless there are none."""
        if odd:
            row, column = np.argwhere(cells.isin(odd).to_numpy())[0]
            raise DataError(
                f"{self.name} {fault}: {quoted(odd, 4)}, first in row {cells.index[row]}, column "
                f"{quoted([cells.columns[column]])}. {remedy}"
            )

    def distinct(self, cells: pd.DataFrame) -> tuple[Array, list[str]]:
        """Each cell's place among the distinct texts, and those texts, with NA for a code."""
        at, texts = pd.factorize(cells.to_numpy(object).ravel())
        if self.codes:
            texts[[code_key(text) in self.codes for text in texts]] = "NA"
        self.refuse_errors(cells, texts)
        return at.reshape(cells.shape), texts.tolist()

    def refuse_errors(self, cells: pd.DataFrame, texts: Any = None) -> None:
        texts = set(cells.to_numpy().ravel()) if texts is None else texts
        errors = [x for x in filter(_CELL_ERROR.fullmatch, texts) if code_key(x) not in self.codes]
        remedy = "Correct the formula or, if the value is unobserved, name it in na_values=."
        if UNCOMPUTED in errors:
            remedy = "That is a formula with no stored value. Save the workbook in a spreadsheet."
        self.refuse(cells, errors, "has a spreadsheet error", remedy)

    def numbers(self, cells: pd.DataFrame, remedy: str = "recode the others") -> Array:
        """Cells of numbers, yes/no or true/false as floats, with NaN for the missing."""
        at, texts = self.distinct(cells)
        meaning = numbers_among(texts, self.mark, self.name)
        others = [text for text in texts if text not in meaning]
        self.refuse(
            cells,
            [text for text in others if text.lower() not in WORDS and not is_missing(text)],
            "has values that are not numbers, yes/no or true/false",
            f"Name those that stand for unobserved in na_values=, and {remedy}.",
        )
        meaning |= {text: WORDS.get(text.lower(), np.nan) for text in others}
        return np.array([meaning[text] for text in texts], float)[at]

    def attribute(self, column: Any) -> pd.Series:
        """A column as whole numbers, numbers, truth values or else text; None is missing."""
        where = f"Column {column!r} of {self.name}"
        at, texts = self.distinct(self.cells[[column]])
        present = [text for text in texts if not is_missing(text)]
        meaning: dict[str, Any] = dict(zip(present, present, strict=True))
        has_decimal_comma = self.decimal == "," or self.separator == ";"
        if all(text.lower() in ("true", "false") for text in present):
            meaning = {text: text.lower() == "true" for text in present}
        elif not has_decimal_comma and (lists := choice_lists(present)):
            note(f"{where} is kept as text, since {lists[0]!r} may be two choices.")
        elif len(numbers := numbers_among(present, self.mark, where)) < len(present):
            if len(numbers) > len(present) / 2:
                odd = quoted([text for text in present if text not in numbers], 3)
                warning(f"{where} is kept as text, because {odd} is not a number.")
        elif not re.search(r"(?m)^0\d+$", "\n".join(present)):  # codes such as 007 stay text
            meaning = dict(numbers)
            if all(value.is_integer() for value in numbers.values()):
                meaning = {t: int(t if t.isdecimal() else value) for t, value in numbers.items()}
        values = np.array(list(map(meaning.get, texts)), object)
        return pd.Series(values[at[:, 0]], self.cells.index, object)


def sheet_of(table: pd.DataFrame, name: str, codes: Codes, decimal: str | None = None) -> Sheet:
    """A table in memory, to be read as a file's cells would be."""
    cells = np.empty(table.shape, object)
    for k, (_, column) in enumerate(table.items()):
        at, values = pd.factorize(column)
        cells[:, k] = np.array([*map(as_text, values), ""], object)[at]
    return Sheet(pd.DataFrame(cells, table.index, table.columns, object), name, codes, "", decimal)


# Workbooks, and the tables of Stata, SPSS and parquet, through the libraries that read them.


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
