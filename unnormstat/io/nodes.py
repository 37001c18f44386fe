"""Node tables, and the matching of their ids to those of the ties."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd

from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.binary_formats import open_table
from unnormstat.io.sheets import Sheet, read_sheet
from unnormstat.io.text import File
from unnormstat.io.values import Codes, is_missing, is_number, without_codes

# Whole numbers, also as floats are written: 7.0, and R's 1e+05.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?|[1-9](\.[0-9]+)?[eE]\+0[0-9]")
ID_NAMES = ("id", "node", "name", "label", "vertex")


class Written(str):
    """An id from a file, which cannot say whether 7 is a number or text."""


def id_key(node: Any) -> str:
    """What an id has in common with itself as another file or table writes it."""
    text = str(node)
    is_float_like = "." in text or "+" in text
    return str(int(Decimal(text))) if is_float_like and _is_whole(text) else text


def _is_whole(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text)) and ("+" not in text or float(text).is_integer())


@dataclass(frozen=True)
class NodeTable:
    """Rows of nodes, before it is known which column holds the ids that the ties use."""

    table: pd.DataFrame
    name: str
    sheet: Sheet | None = None
    codes: Codes = frozenset()

    def ids(self, column: Hashable) -> list[Any]:
        values = self.table[column].tolist()
        return [Written(value) for value in values] if self.sheet else values

    def mentions(self, node: Any) -> bool:
        return id_key(node) in self._keys

    @cached_property
    def _keys(self) -> set[str]:
        return {id_key(node) for column in self._candidates() for node in self.table[column]}

    def with_ids(self, ids: list[Any]) -> "NodeTable":
        """For a table of attributes alone, whose rows are these nodes in order."""
        table = self.attributes(None)
        table.insert(0, "id", pd.Series(ids, table.index, object))
        return NodeTable(table, self.name)

    @property
    def lacks_ids(self) -> bool:
        is_named = any(str(column).lower() in ID_NAMES for column in self.table)
        return not is_named and not self.table.iloc[:, 0].is_unique

    def _candidates(self) -> list[Hashable]:
        first, *rest = self.table.columns
        named = [column for column in rest if str(column).lower() in ID_NAMES]
        if rest and _is_row_counter(first, self.table[first]):
            return list(dict.fromkeys([*named, rest[0], first]))
        return [first, *named]

    def id_column(self, used: Iterable[Any]) -> Hashable:
        """The first column, unless it only counts rows or the ties use a column such as "id"."""
        wanted, candidates = set(map(id_key, used)), self._candidates()
        keys = {column: list(map(id_key, self.ids(column))) for column in candidates}
        fitting = [
            c for c in candidates if len(set(keys[c])) == len(keys[c]) and wanted <= {*keys[c]}
        ]
        first = self.table.columns[0]
        if first in fitting[1:] and keys[first] != keys[fitting[0]]:
            raise DataError(
                f"The ids could be the unnamed first column of {self.name}, or {fitting[0]!r}. "
                "Name the first column if it holds the ids, and otherwise remove it."
            )
        return fitting[0] if fitting else max(candidates, key=lambda c: len(wanted & {*keys[c]}))

    def attributes(self, id_column: Hashable) -> pd.DataFrame:
        kept = [c for c in self.table if c != id_column and not _is_row_counter(c, self.table[c])]
        if self.sheet is None:
            return without_codes(self.table[kept], self.codes)
        return pd.DataFrame({c: self.sheet.attribute(c) for c in kept}, self.table.index)


def _is_row_counter(name: Hashable, values: pd.Series) -> bool:
    return name in ("", "Unnamed: 0") and all(str(value).isdecimal() for value in values)


def read_nodes(nodes: Any, names: Any, encoding: str | None, codes: Codes) -> NodeTable | None:
    if nodes is None:
        if names is not None:
            raise ValueError("node_columns names the columns of a node table; pass nodes= too.")
        return None
    nodes = open_table(nodes, encoding)
    if isinstance(nodes, File):
        sheet = read_sheet(nodes, codes, may_be_one_column=names is None or len(names) == 1)
        sheet = _with_header(sheet.without_blanks()) if names is None else _named(sheet, names)
        return NodeTable(sheet.cells, sheet.name, sheet)
    if names is not None:
        nodes = pd.DataFrame(nodes)
        nodes = nodes.set_axis(_checked_names(names, nodes, "the node table"), axis=1)
    if not isinstance(nodes, pd.DataFrame):
        if isinstance(nodes, dict | set) or not isinstance(nodes, Iterable):
            raise TypeError("nodes must be a path, a DataFrame or a list of ids.")
        nodes = pd.Series(list(nodes), dtype=object).to_frame("id")
    if nodes.columns.has_duplicates:
        raise DataError("The node table's columns repeat a name. Give each its own.")
    is_indexed = nodes.index.name is not None or not pd.api.types.is_integer_dtype(nodes.index)
    if is_indexed or nodes.columns.empty:
        name = nodes.index.name or "id"
        ids = nodes.index.to_flat_index().to_frame(name="index" if name in nodes else name)
        nodes = pd.concat([ids.reset_index(drop=True), nodes.reset_index(drop=True)], axis=1)
    return NodeTable(nodes, "the node table", codes=codes)


def _checked_names(names: Any, table: pd.DataFrame, name: str) -> list[Any]:
    if isinstance(names, str) or not len(names) == len(set(names)) == table.shape[1]:
        raise DataError(
            f"node_columns must list a different name for each of the {table.shape[1]} columns of "
            f"{name}, not {names!r}."
        )
    return list(names)


def _named(sheet: Sheet, names: Any) -> Sheet:
    cells = sheet.cells[(sheet.cells != "").any(axis=1)]
    names = _checked_names(names, cells, sheet.name)
    if [cell.lower() for cell in cells.iloc[0]] == [str(name).lower() for name in names]:
        cells = cells.iloc[1:]  # it has that header after all
    return replace(sheet, cells=cells).with_names(names)


def _with_header(sheet: Sheet) -> Sheet:
    cells = sheet.cells
    if cells.shape[1] == 1:  # where a title is as wide as the table
        top = [k for k, cell in enumerate(cells.iloc[:4, 0]) if cell.lower() in ID_NAMES]
        sheet = replace(sheet, cells=cells.iloc[min(top, default=0) :])
    header, below = sheet.first_row, sheet.cells.iloc[1:]
    if is_number(header[0]):
        if len(header) > 1:
            raise DataError(f"{sheet.name} has no header. Name its columns in node_columns=.")
        return sheet.with_names(["id"])
    if below.empty:
        raise DataError(f"{sheet.name} has a header, but no nodes.")
    is_known = header[0].lower() in ("", *ID_NAMES) or all(map(is_number, below.iloc[:, 0]))
    is_like_data = any(map(is_number, header)) or (below == header).any(axis=None)
    if not is_known and (is_like_data or len(header) == 1):
        warn(
            f"{quoted(header)} in {sheet.name} was taken for the header. If it is a node, name the "
            "columns in node_columns=."
        )
    return sheet.with_header()


def graph_of_nodes(
    used: list[Any], nodes: NodeTable | None, *, is_directed: bool, are_declared: bool = False
) -> tuple[nx.Graph, dict[Any, Any]]:
    """A graph with its nodes and no ties, and the label of each distinct id in ``used``.

    Unless they ``are_declared`` to be nodes, an id such as NA may stand for a missing one.
    """
    graph = nx.DiGraph() if is_directed else nx.Graph()
    listed, column = [], None
    if nodes is not None:
        column = nodes.id_column(used)
        listed = nodes.ids(column)
        check_ids(pd.Series(listed, nodes.table.index, object), nodes.name)
        check_distinct(listed, nodes.name)
    absent = [node for node in used if isinstance(node, Written) and is_missing(node)]
    if absent and nodes is None and not are_declared:
        raise DataError(
            f"{quoted(absent)} could be a node or a missing value. If it is a node, list it in a "
            "node table; otherwise remove its rows."
        )
    label = _labels([*listed, *used])
    if nodes is None:
        graph.add_nodes_from(label[node] for node in used)
        odd = [n for n in used if isinstance(n, Written) and not (n.isascii() and is_number(n))]
        if 0 < len(odd) < len(used) / 4 and not are_declared:
            warn(f"Most ids are numbers, but {quoted(odd, 4)} are not, so all are kept as text.")
    else:
        attributes = nodes.attributes(column)
        graph.add_nodes_from(zip(map(label.get, listed), records(attributes), strict=True))
        if unknown := [label[node] for node in used if label[node] not in graph]:
            raise DataError(
                f"{len(unknown)} ids are not in {nodes.name}: {quoted(unknown)}. Its ids, in "
                f"column {column!r}, are {quoted(graph, 3)}. Add the nodes, or correct the ids."
            )
        if levels := _levels(attributes):
            graph.graph["levels"] = levels
    _warn_of_lookalikes(list(graph))
    return graph, label


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Each row's attributes, without those that are missing."""
    rows = zip(table.astype(object).to_numpy(), table.notna().to_numpy(), strict=True)
    names = table.columns.tolist()
    return [{n: v for n, v, has in zip(names, *row, strict=True) if has} for row in rows]


def _levels(table: pd.DataFrame) -> dict[Hashable, list[Any]]:
    kinds = table.dtypes.items()
    return {
        c: kind.categories.tolist() for c, kind in kinds if isinstance(kind, pd.CategoricalDtype)
    }


def check_ids(ids: pd.Series, name: str) -> None:
    if (is_absent := ids.isna() | (ids == "")).any():
        raise DataError(
            f"An id is missing in rows {quoted(ids.index[is_absent])} of {name}. Fill it in, or "
            "remove those rows."
        )


def check_distinct(ids: list[Any], name: str) -> None:
    counts = Counter(map(id_key, ids))
    if repeated := [node for node in ids if counts[id_key(node)] > 1]:
        raise DataError(f"Ids repeat in {name}: {quoted(repeated)}. Give each node its own.")


def _labels(ids: list[Any]) -> dict[Any, Any]:
    """Ids from files become those given in memory; or integers, if every one of them is."""
    given: dict[str, Any] = {}
    for node in ids:
        if not isinstance(node, Written) and given.setdefault(id_key(node), node) != node:
            raise DataError(
                f"The ids {quoted([given[id_key(node)], node])} differ only in type. "
                "Use one type for all ids."
            )
    are_whole = all(_is_whole(str(node)) for node in ids)
    are_whole &= not any(isinstance(node, str) for node in given.values())

    def label(node: Any) -> Any:
        if not isinstance(node, Written):
            return given[id_key(node)]
        return given.get(id_key(node), int(id_key(node)) if are_whole else str(node))

    return {node: label(node) for node in ids}


def _warn_of_lookalikes(labels: list[Any]) -> None:
    alike = defaultdict(list)
    for label in labels:
        text = unicodedata.normalize("NFKC", id_key(label)).casefold()
        alike["".join(text.split()).lstrip("0")].append(label)
    if groups := [group for group in alike.values() if len(group) > 1]:
        warn(
            "These ids differ only by case, spaces or zeros, and are kept as separate nodes: "
            f"{'; '.join(quoted(group) for group in groups[:4])}."
        )
