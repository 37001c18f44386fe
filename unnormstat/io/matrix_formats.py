"""UCINET DL and Matrix Market files, as matrices."""

import io
import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.io.matrices import Matrix
from unnormstat.io.nodes import Written
from unnormstat.io.sheets import Sheet
from unnormstat.io.text import File, reading
from unnormstat.io.ties import chosen_relation, node_count
from unnormstat.io.values import Codes

_DL_SETTING = re.compile(
    r"(?i)\b(n[rcm]?)(?:\s*=\s*|[ \t]+)(\d+)\b|\b(format|diagonal)[\s=,]+(\w+)"
    r"|\b(?:(?:row|col|column)\s+)?(?:labels[\s=]+)?(embedded)\b:?"
)
_DL_LABELS = re.compile(r"(?i)\b(?:(row|col|matrix|level)(?:umn)?\s+)?labels\s*:")
_DL_LISTS = re.compile(r"(edgelist|el|nodelist|nl)[12]?")
_DL_SHAPES: dict[str, Any] = {"fullmatrix": np.array, "lowerhalf": np.tril, "upperhalf": np.triu}
_DL_SHORT = {"fm": "fullmatrix", "lh": "lowerhalf", "uh": "upperhalf"}
_DL_UNKNOWN = 1e37  # UCINET writes a missing value as 1e38


def read_matrix_file(
    file: File, kind: str, codes: Codes, *, relation: Any = None, duplicates: str = "raise"
) -> Matrix:
    with reading(file, kind):
        if kind == "UCINET DL":
            return _dl(file, codes, relation, duplicates)
        chosen_relation([], relation, file.name)
        return _matrix_market(file, codes, duplicates)


def _numbered(first: int, count: int) -> list[Any]:
    return [Written(k) for k in range(first, first + count)]


def _matrix_market(file: File, codes: Codes, duplicates: str) -> Matrix:
    _, banner = re.split(r"(?i)%+matrixmarket", file.text, maxsplit=1)
    content = f"%%MatrixMarket{banner}\n".encode()
    n_rows, n_columns, n_entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if n_entries > len(content) or field == "complex":
        raise ValueError(f"it declares {n_entries:,} {field} values, and has no such weights")
    # scipy reads a value only up to the first character that does not suit the declared type.
    allowed = r"\d\s+-" if field != "real" else r"\d\s.eEnNaA+-"
    if odd := re.search(rf"(?m)^(?![ \t]*%).*[^{allowed}].*", content.decode()):
        raise ValueError(f"the line {odd[0]!r} does not hold {field} values between spaces")
    cells = sparse.coo_array(scipy.io.mmread(io.BytesIO(content)), dtype=float)
    if field == "pattern" and symmetry != "general":  # some list each tie both ways nonetheless
        duplicates = "drop"
    cells.data[np.isin(cells.data, [code for code in codes if isinstance(code, float)])] = np.nan
    is_two_mode = node_count(n_rows) != node_count(n_columns)
    return Matrix(
        values=_once(cells, duplicates, file.name),
        rows=_numbered(1, n_rows),
        columns=_numbered(n_rows + 1 if is_two_mode else 1, n_columns),
        is_two_mode=is_two_mode,
        shows_direction=True,
    )


def _once(cells: Any, duplicates: str, name: str) -> Any:
    pairs = pd.MultiIndex.from_arrays([cells.row + 1, cells.col + 1])
    if duplicates == "raise" and pairs.has_duplicates:
        row, column = pairs[pairs.duplicated()][0]
        raise DataError(
            f"{name} lists the cell in row {row}, column {column} more than once. Read it with "
            "read_network and duplicates='merge' or 'drop'."
        )
    if duplicates != "drop":
        return cells
    kept = ~pairs.duplicated()
    return sparse.coo_array((cells.data[kept], (cells.row[kept], cells.col[kept])), cells.shape)


def _words(text: str) -> list[str]:
    found = re.findall(r"\"([^\"]*)\"|'([^']*)'(?![^\s,])|([^\s,]+)", text)
    return ["".join(parts).strip() for parts in found]


def _dl(file: File, codes: Codes, relation: Any, duplicates: str) -> Matrix:
    header, *data = re.split(r"(?i)\bdata\s*:", file.text, maxsplit=1)
    settings, labels = _dl_header(header)
    if not (data and ("n" in settings or {"nr", "nc"}.issubset(settings))):
        raise ValueError("it must give N, or NR and NC, and then DATA:")
    shape = [node_count(settings.get(key, settings.get("n"))) for key in ("nr", "nc")]
    rows, columns = (labels.get(axis, labels.get("", [])) for axis in ("row", "col"))
    is_one_mode = "n" in settings or (bool(rows) and rows == columns)
    is_two_mode = shape[0] != shape[1] or not is_one_mode
    if not is_two_mode:
        rows, columns = rows or columns, columns or rows

    n_matrices = node_count(settings.get("nm", 1))
    if n_matrices > len(data[0]) + 1:
        raise ValueError(f"it is too short for its {n_matrices} matrices")
    names = labels.get("matrix") or labels.get("level") or _numbered(1, n_matrices)
    which = names.index(chosen_relation(names, relation, file.name))
    layout = settings.get("format", "fullmatrix")
    if is_list := bool(_DL_LISTS.fullmatch(layout)):
        blocks = re.split(r"(?m)^[ \t]*[!|]", data[0])
        if len(blocks) < n_matrices or any(block.strip() for block in blocks[n_matrices:]):
            raise ValueError(f"it declares {n_matrices} lists, but ! cuts it into {len(blocks)}")
        cells, rows, columns = _dl_list(blocks[which], settings, rows, columns, is_two_mode)
    else:
        words = _words(data[0])
        size = len(words) // n_matrices
        if size * n_matrices != len(words):
            raise ValueError(f"its {len(words)} values do not make {n_matrices} equal matrices")
        cells, *embedded = _dl_matrix(words[which * size :][:size], settings, *shape)
        rows, columns = embedded if "embedded" in settings else (rows, columns)

    table = pd.DataFrame(cells, columns=["row", "column", "value"], dtype=object)
    values = Sheet(table[["value"]], file.name, codes=codes).numbers(table[["value"]])[:, 0]
    at = table[["row", "column"]].to_numpy(int).T
    if (
        (at < 0).any()
        or (at.max(axis=1, initial=0) >= shape).any()
        or len(rows) > shape[0]
        or len(columns) > shape[1]
    ):
        raise ValueError(f"it has more nodes than the {shape[0]} × {shape[1]} that it declares")
    if "embedded" not in settings and {len(rows), len(columns)} - {0, *shape}:
        raise ValueError(f"it has {len(rows)} and {len(columns)} labels for {shape[0]} rows")
    matrix = sparse.coo_array((np.where(values < _DL_UNKNOWN, values, np.nan), at), tuple(shape))
    first_column = shape[0] + 1 if is_two_mode else 1
    return Matrix(
        values=_once(matrix, duplicates, file.name),
        rows=[*map(Written, rows), *_numbered(1, shape[0])[len(rows) :]],
        columns=[*map(Written, columns), *_numbered(first_column, shape[1])[len(columns) :]],
        is_two_mode=is_two_mode,
        shows_direction=True,
        is_list=is_list,
    )


def _dl_header(header: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The settings in lower case, and each list of labels by its first word."""
    settings: dict[str, str] = {}
    for size, count, word, value, embedded in _DL_SETTING.findall(header):
        settings.setdefault((size or word or embedded).lower(), (count or value).lower())
    _, *parts = _DL_LABELS.split(header)
    labels = {}
    for kind, text in zip(parts[::2], parts[1::2], strict=True):
        # Settings may follow the labels, on lines of their own.
        lines = [line for line in text.split("\n") if not _DL_SETTING.match(line.strip())]
        labels[(kind or "").lower()] = _words("\n".join(lines))
    return settings, labels


def _dl_matrix(
    words: list[str], settings: dict[str, str], n_rows: int, n_columns: int
) -> tuple[list[tuple[int, int, str]], list[str], list[str]]:
    """The cells that are not 0, and the embedded labels of the rows and columns."""
    layout = settings.get("format", "fullmatrix")
    layout = _DL_SHORT.get(layout, layout)
    if layout not in _DL_SHAPES:
        raise ValueError(f"its format is {layout}; export it as a full matrix or an edge list")
    misfit = f"its {len(words)} entries are not a {layout} of {n_rows} × {n_columns}"
    if n_rows * n_columns > 4 * len(words) + 1:
        raise ValueError(misfit)
    is_written: Array = _DL_SHAPES[layout](np.ones((n_rows, n_columns), bool))
    if settings.get("diagonal", "").startswith("a"):
        np.fill_diagonal(is_written, False)
    has_labels = "embedded" in settings
    if len(words) != is_written.sum() + (n_rows + n_columns if has_labels else 0):
        raise ValueError(misfit)
    stream = iter(words)
    columns = [next(stream) for _ in range(n_columns)] if has_labels else []
    rows, cells = [], []
    for i in range(n_rows):
        if has_labels:
            rows.append(next(stream))
        row = zip(np.flatnonzero(is_written[i]).tolist(), stream, strict=False)
        cells += [(i, j, word) for j, word in row if word != "0"]
    if layout != "fullmatrix":
        cells += [(j, i, word) for i, j, word in cells if i != j]
    return cells, rows, columns


def _dl_list(
    text: str, settings: dict[str, str], rows: list[str], columns: list[str], is_two_mode: bool
) -> tuple[list[tuple[int, int, str]], list[str], list[str]]:
    """The cells of an edge list or node list, and the labels with any that it embeds."""
    senders = {label.casefold(): (k, label) for k, label in enumerate(rows)}
    receivers = {x.casefold(): (k, x) for k, x in enumerate(columns)} if is_two_mode else senders

    def place(word: str, known: dict[str, tuple[int, str]]) -> int:
        if "embedded" not in settings:
            return int(word) - 1
        return known.setdefault(word.casefold(), (len(known), word))[0]

    cells = []
    for first, *rest in filter(None, map(_words, text.split("\n"))):
        i = place(first, senders)
        if settings["format"].startswith("n"):
            cells += [(i, place(word, receivers), "1") for word in rest]
        elif len(rest) > 2:
            raise ValueError(f"the line {' '.join([first, *rest])!r} is not a tie and its weight")
        elif rest:
            cells.append((i, place(rest[0], receivers), rest[1] if len(rest) > 1 else "1"))
    return cells, [x for _, x in senders.values()], [x for _, x in receivers.values()]
