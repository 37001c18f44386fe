"""Which columns of an edge list hold the two ends, and whether its first row is a tie."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.nodes import NodeTable, Written, check_ids, records
from unnormstat.io.sheets import Sheet, read_sheet
from unnormstat.io.text import as_path
from unnormstat.io.values import is_missing, is_number

_END_NAMES = [
    *(("source", "target"), ("from", "to"), ("tail", "head"), ("sender", "receiver")),
    *(("ego", "alter"), ("src", "dst"), ("origin", "destination"), ("node1", "node2")),
    ("v1", "v2"),
]
_YES, _NO = {"1", "1.0", "true", "yes", "y"}, {"0", "0.0", "false", "no", "n"}


@dataclass
class Ties:
    """Ties as they were listed, before any check."""

    tails: list[Any]
    heads: list[Any]
    data: list[dict[Any, Any]]


def read_edge_list(edges: Any, nodes: NodeTable | None) -> Ties:
    sheet = None if isinstance(edges, pd.DataFrame) else _edge_sheet(edges, nodes)
    table, name = (sheet.cells, sheet.name) if sheet else (edges, "the edge list")
    if table.columns.has_duplicates:
        raise DataError(f"The columns of {name} repeat a name. Give each its own.")
    if sheet is None and list(table.columns) == [0, 1, 2]:
        table = table.rename(columns={2: "weight"})
    columns = [column for column in table if column not in ("", "Unnamed: 0")]
    if columns == ["V1", "V2", "V3"]:
        columns[2], table = "weight", table.rename(columns={"V3": "weight"})
        sheet = sheet and replace(sheet, cells=table)
    ends = _named_ends(columns) or _first_two(table[columns], name, nodes)
    for end in ends:
        check_ids(table[end].astype(object), name)
    tails, heads = ([*map(Written, table[end])] if sheet else table[end].tolist() for end in ends)
    others = {
        "weight" if _is_weight(column) else column: sheet.attribute(column)
        if sheet
        else table[column]
        for column in columns
        if column not in ends
    }
    attributes = pd.DataFrame(others, table.index)
    data = records(attributes)
    if "weight" in others:
        return Ties(tails, heads, [{"weight": float("nan")} | tie for tie in data])
    if flags := [column for column, values in others.items() if _may_deny_ties(values)]:
        warn(f"Every row of {name} is read as a tie, even where {quoted(flags)} is 0 or false.")
    return Ties(tails, heads, data)


def _may_deny_ties(values: pd.Series) -> bool:
    """Whether a column is yes in some rows, and no or blank in the others."""
    found = set(values.dropna().astype(str).str.strip().str.lower())
    is_denied = bool(found & _NO) or bool(values.isna().any())
    return bool(found & _YES) and found <= _YES | _NO and is_denied


def _names_two_columns(table: pd.DataFrame, nodes: NodeTable | None) -> bool:
    """Whether the node table settles the ends, in that no third column opens with node ids too."""
    if nodes is None:
        return False
    return sum(all(nodes.mentions(str(x)) for x in table[c].unique()[:5]) for c in table) <= 2


def _plain(name: Hashable) -> str:
    return re.sub(r"[\W_]|(node)?[ _]?id$", "", str(name).lower())


def _is_weight(name: Hashable) -> bool:
    return _plain(name) in ("weight", "weights")


def _named_ends(names: list[Any]) -> list[Any]:
    by_plain = {_plain(name): name for name in reversed(names)}
    return next(([by_plain[a], by_plain[b]] for a, b in _END_NAMES if {a, b} <= {*by_plain}), [])


def _first_two(table: pd.DataFrame, name: str, nodes: NodeTable | None) -> list[Any]:
    columns = list(table)
    others = [column for column in columns if not _is_weight(column)]
    if len(others) < 2:
        raise DataError(
            f"An edge list needs a column for each end of a tie, but {name} has only "
            f"{quoted(columns)}."
        )
    if len(others) > 2 and not _names_two_columns(table[others], nodes):
        warn(
            f"The ends of each tie were taken from the columns {quoted(others[:2])} of {name}. "
            "To choose, name two columns source and target."
        )
    return others[:2]


def _edge_sheet(path: Any, nodes: NodeTable | None) -> Sheet:
    sheet = read_sheet(as_path(path)).without_blanks()
    width = sheet.cells.shape[1]
    if width < 2 or _has_header(sheet, nodes):
        return sheet.with_header()
    if width > 3:
        raise DataError(
            f"{sheet.name} has {width} columns and no header. Name them, with source and target "
            "for the ends; or, if it is a matrix, use read_adjacency."
        )
    return sheet.with_names(["source", "target", "weight"][:width])


def _has_header(sheet: Sheet, nodes: NodeTable | None) -> bool:
    first, below = sheet.first_row, sheet.cells.iloc[1:]
    if _named_ends(first) or not first[0] or any(map(_is_weight, first)):
        return True
    if len(below) and _named_ends(below.iloc[0].tolist()):
        raise DataError(
            f"{sheet.name} has its header in row {below.index[0]}. Remove the rows above that."
        )
    if any(map(is_number, first)) or below.iloc[:, :2].isin(first[:2]).any(axis=None):
        return False
    if nodes is not None:
        return not any(map(nodes.mentions, first[:2]))
    stems = re.fullmatch(r"(.{2,})1\n\1[2]|(.{2,})a\n\2b", "\n".join(first[:2]).lower())
    if stems and not any(
        cell.lower().startswith(stems[1] or stems[2]) for cell in below.iloc[:, 0]
    ):
        return True  # such as person1 and person2, above ids of another kind
    for _, column in below.items():
        present = [cell for cell in column.unique() if not is_missing(cell)]
        if present and all(map(is_number, present)):
            return True
    raise DataError(
        f"The first row of {sheet.name}, {quoted(first)}, could be a header or a tie. Give the "
        "file a header that names the ends source and target, or pass a node table."
    )
