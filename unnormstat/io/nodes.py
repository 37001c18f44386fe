"""Node tables: which column holds the ids, and the attributes in the others."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError
from unnormstat.io.ids import Written, id_key
from unnormstat.io.layout import ID_NAMES, UNNAMED, Expected, Layout, check_names, read_sheet
from unnormstat.io.sheets import Sheet
from unnormstat.io.spreadsheets import open_table
from unnormstat.io.text import File
from unnormstat.io.values import Codes, without_codes

_ID_HEADER = re.compile(
    r"(?i)|(.*[\W_])?(id|node|name|label|vertex|vertice|actor|person|pupil|student|member)s?"
)
_NAME_COLUMNS = "Head its ids 'id' or, if it has no header, name its columns in node_columns=."


@dataclass(frozen=True)
class NodeTable:
    """Rows of nodes, before it is known which column holds the ids that the ties use."""

    table: pd.DataFrame
    name: str
    sheet: Sheet | None = None
    codes: Codes = frozenset()

    def ids(self, column: Hashable) -> list[Any]:
        values = self.table[column].tolist()
        return list(map(Written, values)) if self.sheet else values

    def mentions(self, node: Any) -> bool:
        key = id_key(node)
        return any(key in keys for keys in self._keys.values())

    @cached_property
    def _keys(self) -> dict[Hashable, set[str]]:
        """The ids in each column that may hold them, with the likeliest column first."""
        first, *rest = self.table.columns
        named = [column for column in rest if str(column).lower() in ID_NAMES]
        columns = [*named, rest[0], first] if rest and self._counts_rows(first) else [first, *named]
        return {column: set(map(id_key, self.table[column].tolist())) for column in columns}

    def _counts_rows(self, column: Hashable) -> bool:
        return column in UNNAMED and all(str(value).isdecimal() for value in self.table[column])

    def id_column(self, used: Iterable[Any]) -> Hashable:
        """The first column, unless it only counts rows or the ties use a column such as "id"."""
        first, keys = self.table.columns[0], self._keys
        if len(keys) == 1:
            return first
        wanted = set(map(id_key, used))
        fitting = [c for c in keys if len(keys[c]) == len(self.table) and wanted <= keys[c]]
        if first in fitting[1:] and [*map(id_key, self.ids(first))] != [
            *map(id_key, self.ids(fitting[0]))
        ]:
            raise DataError(
                f"The ids could be the unnamed first column of {self.name}, or {fitting[0]!r}. "
                "Name the first column if it holds the ids, and otherwise remove it."
            )
        return fitting[0] if fitting else max(keys, key=lambda c: len(wanted & keys[c]))

    def attributes(self, id_column: Hashable) -> pd.DataFrame:
        kept = [c for c in self.table if c != id_column and not self._counts_rows(c)]
        if self.sheet is None:
            return without_codes(self.table[kept], self.codes)
        return pd.DataFrame({c: self.sheet.attribute(c) for c in kept}, self.table.index)

    @property
    def lacks_ids(self) -> bool:
        is_named = any(str(column).lower() in ID_NAMES for column in self.table)
        return not is_named and not self.table.iloc[:, 0].is_unique

    def with_ids(self, ids: list[Any]) -> "NodeTable":
        """For a table of attributes alone, whose rows are these nodes in order."""
        table = self.attributes(None)
        table.insert(0, "id", pd.Series(ids, table.index, object))
        return NodeTable(table, self.name)


def read_nodes(nodes: Any, names: Any, encoding: str | None, layout: Layout) -> NodeTable | None:
    """Of the ties' layout, only the decimal mark and the codes for missing hold here too."""
    if nodes is None:
        if names is not None:
            raise ValueError("node_columns names the columns of a node table; pass nodes= too.")
        return None
    nodes = open_table(nodes, encoding)
    if isinstance(nodes, File):
        sheet = _node_sheet(nodes, names, Layout(decimal=layout.decimal, codes=layout.codes))
        return NodeTable(sheet.cells, sheet.name, sheet)
    if names is not None:
        nodes = _named(pd.DataFrame(nodes), names, "the node table")
    if not isinstance(nodes, pd.DataFrame):
        if isinstance(nodes, dict | set) or not isinstance(nodes, Iterable):
            raise TypeError("nodes must be a path, a DataFrame or a list of ids.")
        nodes = pd.Series(list(nodes), dtype=object).to_frame("id")
    check_names(nodes.columns, "the node table")
    is_indexed = nodes.index.name is not None or not pd.api.types.is_integer_dtype(nodes.index)
    if is_indexed or nodes.columns.empty:
        name = nodes.index.name or "id"
        ids = nodes.index.to_flat_index().to_frame(name="index" if name in nodes else name)
        nodes = pd.concat([ids.reset_index(drop=True), nodes.reset_index(drop=True)], axis=1)
    return NodeTable(nodes, "the node table", codes=layout.codes)


def _node_sheet(file: File, names: Any, layout: Layout) -> Sheet:
    expected = Expected(
        "nodes", is_header=lambda row: bool(_ID_HEADER.fullmatch(row[0])), remedy=_NAME_COLUMNS
    )
    if names is not None:
        layout = replace(layout, header=None)
    sheet = read_sheet(file, layout, expected)
    cells = sheet.cells
    if names is not None:
        cells = _named(cells, names, file.name)
        if [cell.lower() for cell in cells.iloc[0]] == [str(name).lower() for name in names]:
            cells = cells.iloc[1:]  # it has that header after all
    elif not sheet.has_header:
        if cells.shape[1] > 1:
            raise DataError(f"{file.name} seems to have no header. {_NAME_COLUMNS}")
        cells = cells.set_axis(["id"], axis=1)
    if cells.empty:
        raise DataError(f"{file.name} has a header, but no nodes.")
    check_names(cells.columns, file.name)
    return replace(sheet, cells=cells)


def _named(table: pd.DataFrame, names: Any, name: str) -> pd.DataFrame:
    if isinstance(names, str) or not len(names) == len(set(names)) == table.shape[1]:
        raise DataError(
            f"node_columns must list a different name for each of the {table.shape[1]} columns of "
            f"{name}, not {names!r}."
        )
    return table.set_axis(list(names), axis=1)


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Each row's attributes, without those that are missing."""
    rows: list[dict[Any, Any]] = [{} for _ in range(len(table))]
    for name, column in table.items():
        for row, value, is_known in zip(
            rows, column.tolist(), column.notna().tolist(), strict=True
        ):
            if is_known:
                row[name] = value
    return rows
