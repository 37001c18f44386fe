"""UCINET's DL files."""

import re
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.io.matrices import Matrix
from unnormstat.io.nodes import NodeTable, Written, numbered
from unnormstat.io.sheets import Sheet
from unnormstat.io.text import File
from unnormstat.io.ties import HEAD, RELATION, TAIL, Rules, node_count

_SETTING = re.compile(
    r"(?i)\b(n[rcm]?)(?:\s*=\s*|[ \t]+)(\d+)\b|\b(format|diagonal)[\s=,]+(\w+)"
    r"|\b(?:(?:row|col|column)\s+)?(?:labels[\s=]+)?(embedded)\b:?"
)
_LABELS = re.compile(r"(?i)\b(?:(row|col|matrix|level)(?:umn)?\s+)?labels\s*:")
_LISTS = re.compile(r"(edgelist|el|nodelist|nl)[12]?")
_SHAPES: dict[str, Any] = {"fullmatrix": np.array, "lowerhalf": np.tril, "upperhalf": np.triu}
_SHORT = {"fm": "fullmatrix", "lh": "lowerhalf", "uh": "upperhalf"}
_UNKNOWN = 1e37  # UCINET writes a missing value as 1e38


def parse(file: File, nodes: NodeTable | None, rules: Rules) -> Matrix:
    header, *data = re.split(r"(?i)\bdata\s*:", file.text, maxsplit=1)
    settings, labels = _header(header)
    if not (data and ("n" in settings or {"nr", "nc"}.issubset(settings))):
        raise ValueError("it must give N, or NR and NC, and then DATA:")
    n, m = (node_count(settings.get(key, settings.get("n"))) for key in ("nr", "nc"))
    rows, columns = (labels.get(axis, labels.get("", [])) for axis in ("row", "col"))
    n_matrices = node_count(settings.get("nm", 1))
    if not 0 < n_matrices <= len(data[0]) + 1:
        raise ValueError(f"it is too short for its {n_matrices} matrices")
    names = labels.get("matrix") or labels.get("level") or [*map(str, range(1, n_matrices + 1))]
    if len(set(names)) != n_matrices:
        raise ValueError(f"it has {len(set(names))} names for {n_matrices} matrices")

    layout, parts = settings.get("format", "fullmatrix"), []
    if is_list := bool(_LISTS.fullmatch(layout)):
        is_two_mode = layout[-1] == "2" or (layout[-1] != "1" and "n" not in settings)
        blocks = re.split(r"(?m)^[ \t]*[!|]", data[0])
        if len(blocks) < n_matrices or any(block.strip() for block in blocks[n_matrices:]):
            raise ValueError(f"it declares {n_matrices} lists, but ! cuts it into {len(blocks)}")
        rows = rows if is_two_mode else rows or columns
        for block in blocks[:n_matrices]:
            cells, rows, columns = _list(block, settings, rows, columns, is_two_mode)
            parts.append(cells)
    else:
        words = _words(data[0])
        size, rest = divmod(len(words), n_matrices)
        if rest:
            raise ValueError(f"its {len(words)} values do not make {n_matrices} equal matrices")
        for k in range(n_matrices):
            cells, *embedded = _matrix(words[k * size : (k + 1) * size], settings, n, m)
            if k and "embedded" in settings and embedded != [rows, columns]:
                raise ValueError("its matrices differ in their labels; save each by itself")
            rows, columns = embedded if "embedded" in settings else (rows, columns)
            parts.append(cells)
        is_two_mode = _has_two_modes(settings, n != m, rows, columns, rules.bipartite)
        if not is_two_mode:
            rows, columns = rows or columns, columns or rows

    table = pd.DataFrame(
        [x for part in parts for x in part], columns=[TAIL, HEAD, "weight"], dtype=object
    )
    sheet = Sheet(table[["weight"]], file.name, rules.codes)
    values = sheet.numbers(sheet.cells)[:, 0]
    table = table.astype({TAIL: int, HEAD: int}).assign(
        weight=np.where(values < _UNKNOWN, values, np.nan)
    )
    table[RELATION] = pd.Categorical.from_codes(
        np.repeat(range(n_matrices), [*map(len, parts)]), names
    )
    is_inside = table[TAIL].between(0, n - 1).all() and table[HEAD].between(0, m - 1).all()
    if not is_inside or len(rows) > n or len(columns) > m:
        raise ValueError(f"it has more nodes than the {n} × {m} that it declares")
    if "embedded" not in settings and (len(rows) not in (0, n) or len(columns) not in (0, m)):
        raise ValueError(f"it has {len(rows)} and {len(columns)} labels for {n} rows")
    rows = [*map(Written, rows), *numbered(1, n)[len(rows) :]]
    columns = [*map(Written, columns), *numbered(n + 1 if is_two_mode else 1, m)[len(columns) :]]
    table = table[table["weight"] != 0]
    return Matrix(table, (n, m), file.name, rows, columns, is_two_mode, True, is_list)


def _has_two_modes(
    settings: dict[str, str],
    is_oblong: bool,
    rows: list[str],
    columns: list[str],
    stated: bool | None,
) -> bool:
    if is_oblong or stated:
        return True
    if "n" in settings or stated is False:
        return False
    if not (rows and columns):
        raise DataError(
            "The DL file gives NR and NC alike, and no labels that show whether it has one mode or "
            "two. Read it with read_network, and pass bipartite=True or bipartite=False."
        )
    return set(rows) != set(columns)


def _words(text: str) -> list[str]:
    found = re.findall(r"\"([^\"]*)\"|'([^']*)'(?![^\s,])|([^\s,]+)", text)
    return ["".join(parts).strip() for parts in found]


def _header(header: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The settings in lower case, and each list of labels by its first word."""
    settings: dict[str, str] = {}
    for size, count, word, value, embedded in _SETTING.findall(header):
        settings.setdefault((size or word or embedded).lower(), (count or value).lower())
    _, *parts = _LABELS.split(header)
    labels = {}
    for kind, text in zip(parts[::2], parts[1::2], strict=True):
        # Settings may follow the labels, on lines of their own.
        lines = [line for line in text.split("\n") if not _SETTING.match(line.strip())]
        labels[(kind or "").lower()] = _words("\n".join(lines))
    return settings, labels


def _matrix(
    words: list[str], settings: dict[str, str], n_rows: int, n_columns: int
) -> tuple[list[tuple[int, int, str]], list[str], list[str]]:
    """The cells that are not 0, and the embedded labels of the rows and columns."""
    layout = settings.get("format", "fullmatrix")
    layout = _SHORT.get(layout, layout)
    if layout not in _SHAPES:
        raise ValueError(f"its format is {layout}; export it as a full matrix or an edge list")
    misfit = f"its {len(words)} entries are not a {layout} of {n_rows} × {n_columns}"
    if n_rows * n_columns > 4 * len(words) + 1:
        raise ValueError(misfit)
    is_written: Array = _SHAPES[layout](np.ones((n_rows, n_columns), bool))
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


def _list(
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
