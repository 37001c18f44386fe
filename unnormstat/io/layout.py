"""Where a table starts, and which of its margins hold names: stated, or guessed here alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, check_count, quoted, suggestion
from unnormstat.io.remarks import note
from unnormstat.io.sheets import COMMENT, N_SNIFFED, Rows, Sheet, read_rows
from unnormstat.io.text import File
from unnormstat.io.values import Codes, code_key, is_missing, is_number, is_value

ID_NAMES = ("id", "node", "name", "label", "vertex")
#: What heads the row labels that R and pandas write.
UNNAMED = ("", "Unnamed: 0")
_MATRICES = ("grid", "square", "incidence")
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
# Under its header Qualtrics writes each question's text and, except in a workbook, an id for it.
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""", re.IGNORECASE)
_QUALTRICS_TEXTS = {"start date", "response id", "responseid"}


@dataclass(frozen=True)
class Layout:
    """What the user states about a file, in pandas' words. The defaults leave it to be guessed."""

    sep: str | None = None
    header: Any = "infer"
    index_col: Any = None
    decimal: str | None = None
    codes: Codes = frozenset()

    def __post_init__(self) -> None:
        if not (self.sep in (None, r"\s+") or (isinstance(self.sep, str) and len(self.sep) == 1)):
            raise ValueError(rf"sep must be one character or r'\s+', not {self.sep!r}.")
        for row in self.header_rows:
            check_count("header", row, least=0)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, ".,")
        if self.index_col is True:
            raise ValueError("index_col must be a column's name or position, or False.")

    @property
    def header_rows(self) -> list[int]:
        if self.header is None or self.header == "infer":
            return []
        return list(self.header) if isinstance(self.header, list | tuple) else [self.header]

    def check_is_for_text(self, source: Any) -> None:
        """A DataFrame, or a file in a format of its own, has no layout to state."""
        is_table = isinstance(source, File) and source.format in (None, "a workbook")
        if not is_table and (self.sep, self.header, self.index_col) != (None, "infer", None):
            raise ValueError("sep=, header= and index_col= are for delimited text and workbooks.")


@dataclass(frozen=True)
class Expected:
    """What a reader knows of the data, by which the guesser tells them from names."""

    kind: Literal["items", "grid", "square", "incidence", "ties", "roster", "nodes"]
    #: Whether a cell is certainly data, if the reader can list the data's values.
    is_known: Callable[[str], bool] | None = None
    #: Whether a row is certainly a header.
    is_header: Callable[[list[str]], bool] = lambda row: False
    #: Whether a blank cell is a value, so that a row of them is data.
    keeps_blanks: bool = False
    remedy: str = "Pass header=0 if it is a header, and header=None if not."


def read_sheet(file: File, layout: Layout, expected: Expected) -> Sheet:
    """The table in a file, with its header as the columns' names and its row labels apart."""
    rows, titles = _table_rows(file, layout, expected)
    rows = _with_corner(rows)
    cells = _rectangle(rows, file.name)
    is_used = np.bincount(rows.places[1][rows.is_text], minlength=cells.shape[1])
    filled = cells.loc[rows.is_filled, is_used[: cells.shape[1]] > 0]
    top = filled.iloc[0].tolist()
    # A blank row and column of a matrix may be a node about which nothing is known.
    is_bare = expected.kind == "square" and len(cells) == cells.shape[1] and all(map(is_value, top))
    if not (expected.keeps_blanks or expected.kind == "grid" or is_bare):
        cells = filled
    if layout.header == "infer":
        has_header = _guess_header(filled, layout, expected, file.name)
    else:
        has_header = layout.header is not None
    if has_header:
        cells = cells.loc[filled.index[0] :, filled.columns].iloc[1:]
        cells = cells.set_axis(pd.Index(top, dtype=object), axis=1)
        _refuse_more_headers(cells, layout, expected, file.name)
    elif titles and not all(map(is_value, top)):
        raise DataError(
            f"{quoted(titles)} in {file.name} could be a title or a faulty row, as no header "
            "follows it. Correct it, or put '# ' before it."
        )
    elif titles:
        note(f"{quoted(titles)} in {file.name} was taken for a title, and left out.")
    _refuse_totals(cells, file.name)
    cells = cells if has_header else cells.set_axis(range(cells.shape[1]), axis=1)
    sheet = Sheet(cells, file.name, layout.codes, rows.separator, layout.decimal, has_header)
    if file.format and expected.kind != "items":  # where only the chosen columns matter
        sheet.refuse_errors(cells)
    if (k := index_column(sheet, layout, expected)) is None:
        return sheet
    others = np.arange(cells.shape[1]) != k
    return replace(sheet, cells=cells.loc[:, others], row_labels=cells.iloc[:, k])


def read_ragged(file: File, layout: Layout, expected: Expected) -> tuple[list[str], Rows]:
    """The header, if there is one, of rows that differ in length; and the rows below it."""
    rows, _ = _table_rows(file, layout, expected)
    rows = rows.where(rows.is_filled)
    is_comment = [bool(COMMENT.match(cell)) for cell in rows.cells[rows.starts]]
    rows = rows.where(~np.array(is_comment, bool))
    if not len(rows):
        raise DataError(f"{file.name} has only comments.")
    if file.format:
        whole = rows.padded(rows.widths.max())
        Sheet(whole, file.name, layout.codes).refuse_errors(whole)
    n_above = int(bool(layout.header_rows))
    if layout.header == "infer":
        # A title has no shape of its own here, so it is any row of names above the header.
        top = rows.where(np.arange(len(rows)) < N_SNIFFED)
        cells, counts = top.padded(min(top.widths.max(), N_SNIFFED)).to_numpy(), Counter(rows.cells)
        found = [
            _are_names(rows[k], cells[k + 1 :], layout.codes, expected, counts - Counter(rows[k]))
            for k in range(min(4, max(1, len(rows) - 1)))
        ]
        above = found[: [*found, False].index(False)]
        n_above = max((k + 1 for k, are_names in enumerate(above) if are_names), default=0)
        if above and not n_above:
            raise _doubt(rows[0], file.name, expected)
    return rows[n_above - 1] if n_above else [], rows.where(np.arange(len(rows)) >= n_above)


def stem(name: Any) -> str:
    """What the names friend1 and friend_2 have in common, or person_a and person_b."""
    return re.sub(r"[\W_]*\d+(st|nd|rd|th)?[\W_]*|[\W_][a-z]$", "", str(name).lower())


def check_names(names: Iterable[Any], name: str) -> None:
    index = pd.Index(list(names), dtype=object)
    if "" in index[1:]:
        raise DataError(
            f"The header of {name} has a column with no name. Name every column; or, if the names "
            "are in a later row, give its number as header=."
        )
    if index.has_duplicates:
        repeated = quoted(index[index.duplicated()].unique())
        raise DataError(f"The header of {name} repeats {repeated}. Give each column its own name.")


def _table_rows(file: File, layout: Layout, expected: Expected) -> tuple[Rows, list[str]]:
    """The rows from the header, or else from the data, on; and the titles above them."""
    is_ragged = expected.kind == "roster"
    sep = " " if layout.sep == r"\s+" else layout.sep
    rows = read_rows(file, sep, is_ragged=is_ragged, may_be_one_column=expected.kind == "nodes")
    if not rows.is_filled.any():
        raise DataError(f"{file.name} is empty.")
    is_one_column = rows.widths.max() == 1 and expected.keeps_blanks
    rows = rows.where(rows.is_filled | (rows.widths > 1) | is_one_column | (not rows.separator))
    filled, at = np.flatnonzero(rows.is_filled), np.arange(len(rows))
    is_kept = at <= (len(rows) if expected.keeps_blanks else filled[-1])
    is_kept[filled[-1]] = not rows[filled[-1]][0].startswith("```")
    if stated := layout.header_rows:
        if max(stated) >= len(rows) or not rows.is_filled[stated[0]]:
            raise DataError(f"{file.name} has no header where header={layout.header} puts it.")
        return rows.where(is_kept & ((at == stated[0]) | (at > max(stated)))), []

    top = [rows[k] for k in filled[:N_SNIFFED]]
    n_above, titles = _titles(top, rows.separator, layout.codes, is_ragged)
    if n_above == len(top):
        raise DataError(f"{file.name} has only titles and comments, and no table.")
    first, *below = filled[n_above : n_above + 3]
    for k in below:
        texts = {cell.lower() for cell in rows[k]} if k == below[0] else set()
        if texts & _QUALTRICS_TEXTS or any(map(_IMPORT_ID.match, rows[k])):
            is_kept[first + 1 : k + 1] = False
    is_kept[:first] &= expected.keeps_blanks and not n_above
    return rows.where(is_kept), titles


def _titles(top: list[list[str]], sep: str, codes: Codes, is_ragged: bool) -> tuple[int, list[str]]:
    """How many rows are comments, or too short to belong to the table; and the text of those."""
    sample = [row for row in top if not COMMENT.match(row[0])]
    counts = Counter(len(row) for row in sample)
    width = max(counts, key=lambda width: (counts[width], width), default=1)
    has_columns = sum(sum(map(bool, row)) > 1 for row in sample) >= len(sample) / 2
    titles: list[str] = []
    for k, row in enumerate(top):
        below, words = top[k + 1 : k + 3], [cell for cell in row if cell]
        is_column_name = row[0] in ("#", "%") and len(row) == width and sep != " "
        opens_comments = row[0].startswith("#") and below and COMMENT.match(below[0][0])
        if (COMMENT.match(row[0]) and not is_column_name) or opens_comments:
            continue
        if width == 1 and any(x[0].lower() in ID_NAMES for x in below) and not is_ragged:
            is_title = row[0].lower() not in ID_NAMES
        elif is_value(words[0]) or code_key(words[0]) in codes or (width == 2 and not row[0]):
            is_title = False
        else:
            # A header may be one short, since R's write.table heads no column of row names.
            is_above_header = [any(map(is_value, other)) for other in below] == [False, True]
            is_short = len(words) == 1 or len(row) < width - (not is_above_header)
            is_title = has_columns and not is_ragged and (is_short or words[0].endswith(":"))
        if not (is_title and re.search(r"[^\W\d]", "".join(words))):
            return k, titles
        titles.append(" ".join(words))
    return len(top), titles


def _with_corner(rows: Rows) -> Rows:
    """R's write.table leaves out the header's cell above the row names."""
    is_body = rows.is_filled & (np.arange(len(rows)) > 0)
    starts, widths = rows.starts[is_body], rows.widths[is_body]
    is_one_short = all(rows[0]) and (widths == rows.widths[0] + 1).all()
    if not (is_one_short and rows.is_text[starts + widths - 1].any()):
        return rows
    if len(set(rows.cells[starts])) < len(starts):
        return rows
    widths = np.r_[rows.widths[0] + 1, rows.widths[1:]]
    return replace(rows, cells=np.insert(rows.cells, 0, ""), widths=widths)


def _rectangle(rows: Rows, name: str) -> pd.DataFrame:
    top, widths = rows[0], rows.widths[1:][rows.is_filled[1:]]
    width = len(top)
    while len(widths) and not top[width - 1] and widths.max() < width:
        width -= 1
    row, column = rows.places
    is_odd = (rows.widths < width) & rows.is_filled
    is_odd[row[(column >= width) & rows.is_text]] = True
    if is_odd.any():
        k = int(is_odd.argmax())
        roster = " If each is a node and its neighbours, use read_network with format='adjlist'."
        raise DataError(
            f"Row {rows.lines[k]} of {name} has {rows.widths[k]} values, but row {rows.lines[0]} "
            f"has {width}. Give every row the same number, put quotes around values that hold the "
            f"separator, and remove any notes.{roster if np.ptp(widths) else ''}"
        )
    return rows.padded(width)


def _doubt(row: list[str], name: str, expected: Expected) -> DataError:
    words = quoted([cell for cell in row if cell], 5)
    return DataError(
        f"The first row of {name}, {words}, could be a header or data. {expected.remedy}"
    )


def _guess_header(cells: pd.DataFrame, layout: Layout, expected: Expected, name: str) -> bool:
    grid = cells.to_numpy()
    top = grid[0].tolist()
    if expected.kind == "square" and abs(grid.shape[0] - grid.shape[1]) <= 1:
        found = _square_has_header(grid, layout)
    elif not top[0] and len(grid) > 3 and _is_counting(top[1:]) and _is_counting(grid[1:, 0]):
        found = True  # as pandas numbers both margins
    else:
        found = _are_names(top, grid[1:], layout.codes, expected)
    if found is None:
        raise _doubt(top, name, expected)
    return found


def _square_has_header(grid: Array, layout: Layout) -> bool | None:
    """The shape nearly settles it, as the cells inside the margins are square."""
    (corner, *across), down = grid[0].tolist(), grid[1:, 0].tolist()
    if layout.index_col is not None:
        return len(grid) > grid.shape[1] - (layout.index_col is not False)
    is_text = sum(not is_value(cell) and code_key(cell) not in layout.codes for cell in across)
    is_distinct = len(set(grid[0])) == grid.shape[1]
    if is_text > len(across) / 2 or len(grid) != grid.shape[1]:
        return is_text > len(across) / 2 or (len(grid) > grid.shape[1] > 2 and is_distinct)
    if not (is_distinct and across and set(across) == set(down)):
        return False
    if not is_value(corner) or (is_missing(corner) and not all(map(is_missing, np.diag(grid)))):
        return True
    # The first row of a symmetric matrix of weights is also its first column.
    if is_missing(corner) and len(across) > 1:
        return (_is_counting(across) and len(across) > 2) or None
    return None if _is_counting(across) and len(across) > 2 else False


def index_column(sheet: Sheet, layout: Layout, expected: Expected) -> int | None:
    """The position of the column that labels the rows."""
    cells, stated = sheet.cells, layout.index_col
    names = cells.columns.tolist()
    if stated is not None and stated is not False:
        if stated not in (names if isinstance(stated, str) else range(len(names))):
            raise DataError(f"{sheet.name} has no column {stated!r}. {suggestion(stated, names)}")
        return names.index(stated) if isinstance(stated, str) else stated
    if stated is False or expected.kind == "nodes" or len(names) < 2 or cells.empty:
        return None
    down, last = cells.iloc[:, 0], cells.iloc[:, -1]
    if expected.kind == "incidence" and last.is_unique and not any(map(is_value, last)):
        return len(names) - 1 if all(map(is_value, down)) else 0
    if expected.kind == "square" and len(names) == len(cells) + 1:
        if sheet.has_header and set(last) == set(names[:-1]) != set(down):
            return len(names) - 1
        are_labels = down.is_unique and (sheet.has_header or len(down) > 2)
        return 0 if are_labels or not is_value(down.iloc[0]) else None
    if names[0] in UNNAMED and (expected.kind in _MATRICES or down.is_unique):
        return 0
    may_be_labels = expected.kind == "incidence" or (expected.kind == "grid" and len(down) > 2)
    if not (may_be_labels and down.is_unique):
        return None
    found = str(names[0]).lower() in ID_NAMES or _are_names(
        down.tolist(), cells.iloc[:, 1:].to_numpy().T, layout.codes, expected
    )
    if found is None:
        raise DataError(
            f"The first column of {sheet.name}, {quoted(down, 4)}, could be labels or data. Pass "
            "index_col=0 if it is labels, and index_col=False if not."
        )
    return 0 if found else None


def _are_names(
    line: list[str], body: Array, codes: Codes, expected: Expected, seen: Any = None
) -> bool | None:
    """Whether a line holds the names of the body's columns, or is more of them. None is doubt."""
    if expected.is_header(line):
        return True
    votes, numbers = _votes(line, body, codes, expected, seen)
    are_ids = expected.kind in ("ties", "roster", "nodes")
    if len(numbers) > 1 and not (votes["data"] or are_ids):
        found = _are_numbered(numbers, body, expected)
        if found is not False and not (found is None and votes["name"]):
            return found
    elif _is_counting(line) and line[0] == "0" and not any(map(is_number, body[:1].ravel()[:2])):
        return len(body) > 0  # as pandas heads columns that have no names
    n_data = votes["data"] + len(numbers)
    if votes["name"] > n_data:
        return True
    if n_data:
        return False if are_ids or votes.total() - votes["data"] <= n_data else None
    # Words above other words are a header, unless a node's name could be any word.
    is_open = are_ids and (expected.kind != "nodes" or len(line) == 1)
    return None if is_open else votes.total() > 0


def _votes(
    line: list[str], body: Array, codes: Codes, expected: Expected, seen: Any = None
) -> tuple[Counter[str], list[str]]:
    """The kinds of a line's words, and its numbers.

    A word is a "name" above numbers, or as one of a series such as friend1; "data" if it is among
    the values ``seen``; "new" above a few repeated values; and otherwise "open".
    """
    votes: Counter[str] = Counter()
    numbers, stems = [], Counter(map(stem, set(line)))
    for cell, column in zip(line, body[:N_SNIFFED, :N_SNIFFED].T, strict=False):
        if is_missing(cell) or code_key(cell) in codes:
            continue
        if is_number(cell):
            numbers.append(cell)
            continue
        below = [x for x in column if not is_missing(x) and code_key(x) not in codes]
        n_numbers, n_values = sum(map(is_number, below)), sum(map(is_value, below))
        is_known = expected.is_known(cell) if expected.is_known else None
        # Ids may be a series too, but then so are those below them.
        is_series = stems[stem(cell)] > 1 and not any(
            stem(x) == stem(cell) or (len(line) < 3 and stem(x) != x.lower()) for x in below
        )
        seen = set(body.ravel()) if seen is None else seen
        if len(cell) == 1 and is_value(cell) and n_numbers == len(below) and cell not in seen:
            votes["name"] += bool(below)  # y or T may well name an item
        elif is_known or (is_value(cell) and n_values == len(below)):
            votes["data"] += 1
        elif n_values > 0.8 * len(below):
            votes["name"] += 1
        elif cell in seen:
            votes["data"] += 1
        elif is_known is False or is_series:
            votes["name"] += 1
        else:
            votes["new" if 0 < len(set(below)) <= len(below) / 2 else "open"] += 1
    return votes, numbers


def _are_numbered(numbers: list[str], body: Array, expected: Expected) -> bool | None:
    """Whether numbers are labels: they differ from each other, and from the data."""
    if not all(map(str.isdecimal, numbers)) or len(set(numbers)) < len(numbers):
        return False
    seen = {code_key(cell) for cell in set(body.ravel()) if not is_missing(cell)}
    is_known, is_closed = expected.is_known, expected.is_known is not None
    n_new = sum(not (is_known(x) if is_known else float(x) in seen) for x in numbers)
    is_counting, is_long = _is_counting(numbers), len(numbers) > 2
    if is_counting and n_new and (is_closed or len(numbers) > 4):
        return True
    is_rising = sorted(numbers, key=int) == numbers
    if n_new > len(numbers) / 2 and (is_closed or (is_long and seen <= {0, 1})):
        return True
    if is_rising and is_long and n_new == len(numbers):
        return True if len(seen) <= body.size / 2 else None
    is_doubtful = is_counting and int(numbers[0]) < 2 and (is_long or (n_new and seen <= {0, 1}))
    return None if is_doubtful and not is_closed else False


def _is_counting(line: Any) -> bool:
    if len(line) < 2 or not line[0].isdecimal():
        return False
    return list(line) == [str(int(line[0]) + k) for k in range(len(line))]


def _refuse_more_headers(
    cells: pd.DataFrame, layout: Layout, expected: Expected, name: str
) -> None:
    grid, names = cells.to_numpy(), cells.columns.to_numpy()
    again = np.flatnonzero(grid[:, 0] == names[0]) if len(names) > 1 else np.arange(0)
    if len(again := again[(grid[again] == names).all(axis=1)]):
        raise DataError(f"Row {cells.index[again[0]]} of {name} repeats the header. Remove it.")
    if layout.header != "infer" or len(grid) < 2 or expected.kind in _MATRICES:
        return
    line = grid[0].tolist()
    if any(is_number(x) or (x and expected.is_known and expected.is_known(x)) for x in line):
        return
    votes, _ = _votes(line, grid[1:], layout.codes, Expected(expected.kind))
    is_question = any(cell.endswith("?") and " " in cell for cell in line)
    are_new = votes["new"] > 1 and expected.kind != "ties"
    if not votes["data"] and (votes["name"] or are_new or is_question or expected.is_header(line)):
        raise DataError(
            f"Row {cells.index[0]} of {name}, {quoted(filter(None, line), 3)}, looks like a second "
            "header. Remove it, or list both rows as in header=[0, 1]. If it is data, name its "
            "words for unobserved in na_values=, or pass header=0."
        )


def _refuse_totals(cells: pd.DataFrame, name: str) -> None:
    label = next((cell for cell in cells.to_numpy()[-1:].ravel() if cell), "")
    if len(cells) > 1 and _TOTALS.fullmatch(label) and (cells.to_numpy() == label).sum() == 1:
        raise DataError(
            f"Row {cells.index[-1]} of {name} looks like a row of totals ({label!r}). Remove it; "
            "if it is data, move it up."
        )
