"""Adjacency lists and rosters: each row has a node, and then those that it names."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.edge_lists import stem
from unnormstat.io.nodes import ID_NAMES, NodeTable, Written, id_key
from unnormstat.io.sheets import COMMENT, read_rows, refuse_errors
from unnormstat.io.text import File
from unnormstat.io.ties import Tie, Ties, chosen_relation
from unnormstat.io.values import Codes, as_text, code_key, is_missing, is_number


def read_roster(
    source: File | pd.DataFrame, nodes: NodeTable | None, relation: Any, codes: Codes
) -> Ties:
    if isinstance(source, File):
        name = source.name
        header, rows = _from_file(source, nodes)
    else:
        name = "the roster"
        table = source.reset_index() if source.index.name is not None else source
        header, rows = list(table), table.astype(object).to_numpy().tolist()
    is_unnamed = len(header) > 2 and header[0] in ("", "Unnamed: 0")
    if is_unnamed and stem(header[1]) != stem(header[2]):  # the row numbers of R and pandas
        header, rows = header[1:], [row[1:] for row in rows]
    columns = _nominations(header, relation, name)

    def is_node(cell: Any) -> bool:
        if nodes is not None and nodes.mentions(cell):
            return code_key(cell) not in codes
        return not is_missing(as_text(cell)) and code_key(cell) not in codes

    if odd := [row for row in rows if not is_node(row[0]) and code_key(row[0]) not in codes]:
        raise DataError(f"A row of {name} does not start with a node: {quoted(odd[0])}.")
    listed = [
        Tie(row[0], _whole(cell), {})
        for row in rows
        for k, cell in enumerate(row[1:], 1)
        if (columns is None or k in columns) and is_node(cell)
    ]
    if not listed and nodes is None:
        raise DataError(f"No row of {name} names a second node. Is each row in a single cell?")
    senders: dict[Any, dict[Any, Any]] = {row[0]: {} for row in rows}
    silent = {id_key(tie.head) for tie in listed} - set(map(id_key, senders))
    if header and nodes is None and silent:
        warn(
            f"{quoted(sorted(silent))} are named in {name} but have no row, so they name "
            "nobody. If they are codes for no answer, pass them as na_values=."
        )
    return Ties(listed, name, senders)


def _whole(cell: Any) -> Any:
    """A column of whole numbers with gaps holds floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _nominations(header: list[Any], relation: Any, name: str) -> set[int] | None:
    """The positions of a numbered series such as friend1, friend2. None stands for all."""
    series = defaultdict(set)
    for k, column in enumerate(header[1:], 1):
        series[stem(column)].add(k)
    numbered = [word for word, at in series.items() if len(at) > 1 and (word or len(series) == 1)]
    chosen = chosen_relation(numbered, relation, name)
    if chosen is None or len(series) == 1:
        return None
    if left := [column for column in header[1:] if column and stem(column) not in numbered]:
        warn(f"The columns {quoted(left)} of {name} are not nominations, and were left out.")
    return series[chosen]


def _separator(lines: list[str]) -> str:
    """Rows differ in length, so it is the mark that most rows of several words have."""
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    best = max(counts, key=lambda mark: counts[mark])
    n_spaced = sum(" " in line.split(": ", 1)[-1].strip() and best not in line for line in lines)
    return best if counts[best] > n_spaced else " "


def _from_file(file: File, nodes: NodeTable | None) -> tuple[list[Any], list[list[Any]]]:
    """The header, if there is one, and the rows below it."""
    lines, _ = read_rows(file, _separator)
    if file.format == "a workbook":
        refuse_errors(pd.DataFrame.from_dict(lines, "index", object), file.name)
    rows = [row for row in lines.values() if any(row) and not COMMENT.match(row[0])]
    if not rows:
        raise DataError(f"{file.name} is empty.")
    for row in rows:  # as in "1: 2, 3"
        node, colon, first = f"{row[0]} ".partition(": ")
        if colon:
            row[:1] = [node.strip(), first.strip()]

    counts = Counter(cell for row in rows for cell in row)
    are_numbers = sum(map(is_number, counts)) > 0 and all(is_number(row[0]) for row in rows[-2:])
    header: list[Any] = []
    while len(rows) > 1:
        words = [cell for cell in rows[0] if cell]
        is_apart = all(counts[word] == words.count(word) for word in words)
        if nodes is not None:
            is_above = not nodes.mentions(words[0]) and not is_number(words[0])
        elif are_numbers:
            is_above = not is_number(words[0])
        else:
            is_above = is_apart and any(map(_is_header, rows[:3])) and not header
        if not (is_above or (not header and _is_header(rows[0]) and not rows[0][0])):
            if is_apart and not (header or are_numbers or nodes):
                warn(f"{quoted(words)} in {file.name} were read as nodes, and not as a header.")
            break
        if _is_header(rows[0]):
            header = rows[0]
        else:
            warn(f"{quoted(words)} in {file.name} was taken for a title or header, and left out.")
        rows = rows[1:]
    return header, [[Written(cell) for cell in row] for row in rows]


def _is_header(row: list[str]) -> bool:
    stems = [stem(cell) for cell in row[1:] if cell]
    is_series = len(set(stems)) < len(stems) and not is_number(row[0]) and stem(row[0]) not in stems
    return bool(stems) and (is_series or row[0].lower() in ("ego", "source", *ID_NAMES))
