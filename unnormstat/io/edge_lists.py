"""Which columns of an edge list hold the two ends, and whether its first row is a tie."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.nodes import NodeTable, Written, check_ids, id_key, records
from unnormstat.io.sheets import Sheet, read_sheet
from unnormstat.io.text import File
from unnormstat.io.ties import Tie, Ties, declares_direction
from unnormstat.io.values import Codes, as_text, code_key, is_missing, is_number, without_codes

_END_NAMES = [
    *(("source", "target"), ("from", "to"), ("tail", "head"), ("sender", "receiver")),
    *(("ego", "alter"), ("src", "dst"), ("origin", "destination"), ("node1", "node2")),
    ("v1", "v2"),
]
# As the collections SNAP and KONECT write above their edge lists.
_DECLARATION = re.compile(r"(?im)^(?:# *(directed|undirected)|% *(asym|sym|bip))\b")
_FOR_ROSTERS = "If each row lists a node and its nominations, pass format='adjlist'"


def read_edge_list(
    source: Any, nodes: NodeTable | None, codes: Codes, directed: bool | None
) -> Ties:
    """The ties of a File or a DataFrame."""
    sheet = _edge_sheet(source, nodes, codes) if isinstance(source, File) else None
    table, name = (sheet.cells, sheet.name) if sheet else (source, "the edge list")
    if table.columns.has_duplicates:
        raise DataError(f"The columns of {name} repeat a name. Give each its own.")
    _refuse_matrix(table, name)
    if sheet is None and list(table.columns) == [0, 1, 2]:
        table = table.rename(columns={2: "weight"})
    columns = [column for column in table if column not in ("", "Unnamed: 0")]
    if columns == ["V1", "V2", "V3"]:
        columns, table = ["V1", "V2", "weight"], table.rename(columns={"V3": "weight"})
    ends = _ends(table[columns], name, nodes)
    for end in ends:
        check_ids(table[end].astype(object), name)

    others = [column for column in columns if column not in ends]
    if sheet:
        sheet = replace(sheet, cells=table)
        tails, heads = ([Written(cell) for cell in table[end]] for end in ends)
        attributes = pd.DataFrame({c: sheet.attribute(c) for c in others}, table.index)
    else:
        tails, heads = (table[end].tolist() for end in ends)
        attributes = without_codes(table[others], codes)
    attributes = attributes.rename(columns=lambda c: "weight" if _is_weight(c) else c)
    data = records(attributes)
    if "weight" in attributes:
        data = [{"weight": float("nan")} | tie for tie in data]
    declared = _declared_directions(source, attributes, set(tails) & set(heads))
    if len(declared) > 1 and directed is None:
        raise DataError(
            f"{name} has both directed and undirected ties. List each undirected one both ways, "
            "and pass directed=True; or pass directed=False."
        )
    listed = [Tie(*tie) for tie in zip(tails, heads, data, strict=True)]
    return Ties(listed, name, is_directed=declared.pop() if len(declared) == 1 else None)


def _declared_directions(source: Any, attributes: pd.DataFrame, shared: set[Any]) -> set[bool]:
    found = {
        said for name, values in attributes.items() for said in declares_direction(name, values)
    }
    is_text = isinstance(source, File) and source.format is None
    if not (is_text and (comment := _DECLARATION.search(source.text, 0, 2000))):
        return found
    word = (comment[1] or comment[2]).lower()
    if word == "bip" and shared:
        raise DataError(
            f"{source.name} says that it has two modes, but both use the ids "
            f"{quoted(sorted(shared), 3)}. Give the second mode ids of its own."
        )
    return found | {word in ("directed", "asym")}


def _plain(name: Hashable) -> str:
    return re.sub(r"[\W_]|(node)?[ _]?id$", "", str(name).lower())


def _is_weight(name: Hashable) -> bool:
    return _plain(name) in ("weight", "weights")


def stem(name: Hashable) -> str:
    """What the names friend1 and friend_2 have in common."""
    return re.sub(r"[\W_]*\d+(st|nd|rd|th)?[\W_]*", "", str(name).lower())


def named_ends(names: list[Any]) -> list[Any]:
    by_plain = {_plain(name): name for name in reversed(names)}
    return next(([by_plain[a], by_plain[b]] for a, b in _END_NAMES if {a, b} <= {*by_plain}), [])


def _refuse_matrix(table: pd.DataFrame, name: str) -> None:
    """A matrix has its rows' labels above its columns too, or else is all 0 and 1."""
    if (
        len(table) < 3
        or table.shape[1] < 3
        or any(stem(end) != "v" for end in named_ends([*table]))
    ):
        return
    across = {id_key(label) for label in table.columns}
    is_counted = list(table.columns) == list(range(table.shape[1]))
    is_labelled = len(table) <= len(across) and any(
        len(down := set(map(id_key, labels))) == len(table) and down <= across
        for labels in (table.index, table.iloc[:, 0])
    )
    n_binary = sum({*map(code_key, c.dropna().unique())} <= {0, 1, ""} for _, c in table.items())
    if (is_labelled and not is_counted) or n_binary >= max(3, table.shape[1] - 1):
        raise DataError(f"{name} looks like a matrix, not a list of ties. Use read_adjacency.")


def _ends(table: pd.DataFrame, name: str, nodes: NodeTable | None) -> list[Any]:
    columns = [column for column in table if not _is_weight(column)]
    if len(columns) < 2:
        raise DataError(
            f"An edge list needs a column for each end of a tie, but {name} has only "
            f"{quoted(table)}."
        )
    ends = named_ends(columns) or columns[:2]
    tail, head = ends
    others = [column for column in columns if column not in ends]
    if stem(tail) != stem(head) and (more := [c for c in others if stem(c) == stem(head)]):
        raise DataError(
            f"{name} has {quoted([head, *more], 4)} beside {tail!r}. {_FOR_ROSTERS}. If each row "
            "is one tie, name its two ends source and target."
        )
    are_settled = nodes is not None and not any(_holds_nodes(table[c], nodes) for c in others)
    if others and not named_ends(columns) and not are_settled:
        warn(
            f"The ends of each tie were taken from the columns {quoted(ends)} of {name}. To "
            f"choose, name two columns source and target. {_FOR_ROSTERS}."
        )
    elif more := _further_nominations(table, ends):
        warn(f"{quoted(more)} in {name} holds nodes, but was read as an attribute. {_FOR_ROSTERS}.")
    return ends


def _holds_nodes(column: pd.Series, nodes: NodeTable) -> bool:
    present = [value for value in column.dropna().unique() if not is_missing(as_text(value))]
    return sum(map(nodes.mentions, present[:10])) > len(present[:10]) / 2


def _further_nominations(table: pd.DataFrame, ends: list[Any]) -> list[Any]:
    """Where each node has one row, the columns of nodes that are never that row's own two."""
    if len(table) < 4 or not table[ends[0]].is_unique:
        return []
    keys = table.map(lambda value: id_key(as_text(value)))
    found = []
    for column, values in keys.drop(columns=ends).items():
        named = values[values.isin(keys[ends[0]])]
        is_new = (values != keys[ends[0]]) & (values != keys[ends[1]])
        if is_new.all() and len(named) > len(table) / 2 and named.nunique() > 1:
            found.append(column)
    return found


def _edge_sheet(file: File, nodes: NodeTable | None, codes: Codes) -> Sheet:
    sheet = read_sheet(file, codes).without_blanks()
    width = sheet.cells.shape[1]
    if width < 2 or _has_header(sheet, nodes):
        return sheet.with_header()
    if width > 3:
        raise DataError(
            f"{sheet.name} has {width} columns and no header. Name them, with source and target "
            f"for the ends; or, if it is a matrix, use read_adjacency. {_FOR_ROSTERS}."
        )
    _refuse_matrix(sheet.cells.set_axis(range(width), axis=1), sheet.name)
    return sheet.with_names(["source", "target", "weight"][:width])


def _has_header(sheet: Sheet, nodes: NodeTable | None) -> bool:
    first, below = sheet.first_row, sheet.cells.iloc[1:]
    if named_ends(first) or not first[0] or any(map(_is_weight, first)):
        return True
    if len(below) and named_ends(below.iloc[0].tolist()):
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
