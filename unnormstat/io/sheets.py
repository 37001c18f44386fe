"""Delimited text or a workbook as a rectangle of text cells: what every reader starts from."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.binary_formats import worksheet
from unnormstat.io.text import File
from unnormstat.io.values import (
    Codes,
    as_attribute,
    as_numbers,
    as_text,
    decimal_mark,
    is_number,
    is_value,
    without_codes,
)

#: Cells by the number of the line on which their row starts.
Rows = dict[int, list[str]]

_CELL_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?")
COMMENT = re.compile(r"[#%]+( |$)|```")
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_LINES_SNIFFED = 200


@dataclass(frozen=True)
class Sheet:
    """Stripped text, with rows and columns numbered as the user's editor shows them."""

    cells: pd.DataFrame
    name: str
    separator: str = ""
    titles: tuple[str, ...] = ()
    codes: Codes = frozenset()

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, or None if the table leaves it open."""
        cells = set(self.cells.to_numpy().ravel())
        # Spreadsheets write semicolons where the comma is decimal.
        is_open = self.separator == ";" or any("," in cell and is_number(cell) for cell in cells)
        return decimal_mark(cells) if is_open else "."

    @property
    def first_row(self) -> list[str]:
        return self.cells.iloc[0].tolist()

    def without_blanks(self) -> "Sheet":
        is_filled = self.cells != ""
        return replace(self, cells=self.cells.loc[is_filled.any(axis=1), is_filled.any(axis=0)])

    def with_header(self) -> "Sheet":
        """The first row as the columns' names. Only the first column may lack one."""
        names, line = pd.Index(self.first_row, dtype=object), self.cells.index[0]
        if unnamed := [k for k in self.cells.columns[1:] if not self.cells.at[line, k]]:
            raise DataError(
                f"Row {line} of {self.name} was taken for the header, but column {unnamed[0]} has "
                "no name there. Keep one header row, with a name for every column."
            )
        if names.has_duplicates:
            raise DataError(
                f"Row {line} of {self.name} was taken for the header, but it repeats "
                f"{quoted(names[names.duplicated()].unique())}. Give each column its own name."
            )
        body = self.cells.iloc[1:]
        if len(names) > 1 and (is_again := (body == self.first_row).all(axis=1)).any():
            raise DataError(
                f"Row {is_again.idxmax()} of {self.name} repeats the header. Remove it."
            )
        return replace(self, cells=body.set_axis(names, axis=1))

    def with_names(self, names: Iterable[Any]) -> "Sheet":
        """Name the columns of a table with no header, where a faulty row may pass for a title."""
        if self.titles:
            warn(f"{quoted(self.titles)} in {self.name} was taken for a title, and left out.")
        return replace(self, cells=self.cells.set_axis(list(names), axis=1))

    def numbers(self, cells: pd.DataFrame, remedy: str = "recode the others") -> Array:
        return as_numbers(without_codes(cells, self.codes, ""), self._mark, self.name, remedy)

    def attribute(self, column: Any) -> pd.Series:
        cells = without_codes(self.cells[[column]], self.codes, "")[column]
        return as_attribute(cells, self._mark, f"Column {column!r} of {self.name}")


def read_sheet(
    file: File, codes: Codes, *, may_be_one_column: bool = False, allow_errors: bool = False
) -> Sheet:
    """The table in a file, without the titles above it. Blank rows inside it are kept."""
    may_be_one_column &= file.suffix in (".csv", ".tsv", ".txt", "")
    rows, separator = read_rows(file, lambda lines: _separator(lines, may_be_one_column))
    # Whether a row is a title or a header is told from its words, so those for missing go first.
    if words := {code for code in codes if isinstance(code, str) and code}:
        rows = {n: ["NA" if c.casefold() in words else c for c in row] for n, row in rows.items()}
    rows, titles = _without_titles(rows, separator, file.name)
    cells = _rectangle(_without_survey_headers(rows), file.name)
    _refuse_totals(cells, file.name)
    if file.format == "a workbook" and not allow_errors:
        refuse_errors(cells, file.name)
    return Sheet(cells, file.name, separator, tuple(titles), codes)


def read_rows(file: File, find_separator: Callable[[list[str]], str]) -> tuple[Rows, str]:
    """Every row's cells, and the separator, which is found from the first lines unless declared."""
    file.check_is_table()
    if file.format == "a workbook":
        cells = worksheet(file).to_numpy()
        return {line: list(map(as_text, row)) for line, row in enumerate(cells, 1)}, ""
    text = file.text
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        lines = text.lstrip().split("\n", _LINES_SNIFFED)[:_LINES_SNIFFED]
        separator = find_separator([x for x in lines if x.strip() and not COMMENT.match(x)])
    return _split(text, separator, file.name), separator


def sheet_of(table: pd.DataFrame, name: str, codes: Codes) -> Sheet:
    """A table in memory, to be read as a file's cells would be."""
    return Sheet(table.astype(object).map(as_text), name, codes=codes)


def refuse_errors(cells: pd.DataFrame, name: str) -> None:
    if errors := [cell for cell in set(cells.to_numpy().ravel()) if _CELL_ERROR.fullmatch(cell)]:
        row, column = np.argwhere(cells.isin(errors).to_numpy())[0]
        raise DataError(
            f"{name} has the spreadsheet error {cells.iat[row, column]} in row {cells.index[row]}, "
            f"column {quoted([cells.columns[column]])}. Correct the formula or, if the value is "
            "unobserved, name the error in na_values=."
        )


def _separator(lines: list[str], may_be_one_column: bool) -> str:
    """The separator that gives the most lines one same number of columns."""
    spaced = [" ".join(line.split()) for line in lines]
    agreeing = {}
    for separator in "\t;|, ":
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            source = spaced if separator == " " else lines
            rows = csv.reader(source, delimiter=separator, skipinitialspace=True)
            widths.update(len(row) for row in rows)
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        agreeing[separator] = usual / max(1, widths.total())
    by_spaces = agreeing.pop(" ")
    best = max(agreeing, key=lambda separator: agreeing[separator])
    is_mixed = best == "\t" and by_spaces == 1 and not all("\t" in line for line in lines[1:])
    if agreeing[best] >= 0.5 and not is_mixed:
        return best
    # One column of names may have spaces in most of them.
    if by_spaces == 1 or (by_spaces > agreeing[best] and not may_be_one_column):
        return " "
    return best if agreeing[best] else ","


def _split(text: str, separator: str, name: str) -> Rows:
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text.replace("\t", " "))
    else:
        text = re.sub(rf'(?m)" +(?={re.escape(separator)}|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for row in reader:
            rows[line] = [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Row {line} of {name} cannot be read ({error}). Look there for a quotation mark "
            "that is not closed, or not doubled inside a quoted value."
        ) from None
    return rows


def _without_titles(rows: Rows, separator: str, name: str) -> tuple[Rows, list[str]]:
    """The table's rows; and the lines above it, other than comments, too short to belong to it."""
    rows = {line: row for line, row in rows.items() if len(row) > 1 or any(row)}
    filled = [line for line, row in rows.items() if any(row) and not row[0].startswith("```")]
    if not filled:
        raise DataError(f"{name} is empty.")
    top = [rows[line] for line in filled[:_LINES_SNIFFED]]
    sample = [row for row in top if not COMMENT.match(row[0])]
    counts = Counter(len(row) for row in sample)
    width = max(counts, key=lambda width: (counts[width], width), default=1)
    has_columns = sum(sum(map(bool, row)) > 1 for row in sample) >= len(sample) / 2

    titles: list[str] = []
    for k, line in enumerate(filled):
        row = rows[line]
        is_column_name = row[0] in ("#", "%") and len(row) == width and separator != " "
        if COMMENT.match(row[0]) and not is_column_name:
            continue
        if not (has_columns and _is_title(row, top[k + 1 : k + 3], width)):
            return {n: row for n, row in rows.items() if line <= n <= filled[-1]}, titles
        titles.append(" ".join(filter(None, row)))
    raise DataError(f"{name} has only titles and comments, and no table.")


def _is_title(row: list[str], below: list[list[str]], width: int) -> bool:
    words = [cell for cell in row if cell]
    if is_value(words[0]) or (width == 2 and not row[0]):  # or the header over row labels
        return False
    is_above_header = [any(map(is_value, other)) for other in below] == [False, True]
    least = width if is_above_header else width - 1
    return len(words) == 1 or len(row) < least or words[0].endswith(":")


def _rectangle(rows: Rows, name: str) -> pd.DataFrame:
    (top, header), *body = rows.items()
    lengths = {len(row) for _, row in body if any(row)}
    is_one_short = lengths == {len(header) + 1} and any(row[-1] for _, row in body if row)
    if is_one_short and all(header) and len({row[0] for _, row in body}) == len(body):
        rows = {**rows, top: ["", *header]}  # R's write.table heads no column of row names
    width = len(rows[top])
    while not rows[top][width - 1] and all(len(row) < width for _, row in body) and body:
        width -= 1
    for line, row in body:
        if any(row[width:]) or (len(row) < width and any(row)):
            raise DataError(
                f"Row {line} of {name} has {len(row)} values, but row {top} has {width}. Give "
                "every row the same number, put quotes around values that hold the separator, "
                "and remove any notes. For lines of a node and its neighbours, use read_network "
                "with format='adjlist'."
            )
    padded = [(row + [""] * (width - len(row)))[:width] for row in rows.values()]
    cells = pd.DataFrame(padded, list(rows), range(1, width + 1), dtype=object)
    used = np.flatnonzero((cells != "").any(axis=0))
    return cells.iloc[:, used[0] : used[-1] + 1]


def _without_survey_headers(rows: Rows) -> Rows:
    """Under the header, Qualtrics writes each question's text, and then an id for importing it."""
    for last in islice((line for line, row in rows.items() if any(row)), 1, 3):
        if any(re.match(r'(?i){\s*"ImportId"', cell) for cell in rows[last]):
            header = next(iter(rows))
            return {line: row for line, row in rows.items() if not header < line <= last}
    return rows


def _refuse_totals(cells: pd.DataFrame, name: str) -> None:
    label = next(cell for cell in cells.iloc[-1] if cell)
    if len(cells) > 2 and _TOTALS.fullmatch(label) and (cells.to_numpy() == label).sum() == 1:
        raise DataError(
            f"Row {cells.index[-1]} of {name} looks like a row of totals ({label!r}). Remove it; "
            "if it is data, move it up."
        )
