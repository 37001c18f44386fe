"""Nodes: when two ids are the same, the table that lists them, and its match to the ties."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.layout import ID_NAMES, UNNAMED, Expected, Layout, check_names, read_sheet
from unnormstat.io.remarks import note, warning
from unnormstat.io.sheets import Sheet, open_table
from unnormstat.io.text import File
from unnormstat.io.ties import HEAD, TAIL, Rules, Ties
from unnormstat.io.values import Codes, code_key, is_missing, without_codes

# Whole numbers, also as floats are written: 7.0, and R's 1e+05.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?|[1-9](\.[0-9]+)?[eE]\+0[0-9]")


class Written(str):
    """An id from a file, which cannot say whether 7 is a number or text."""

    __slots__ = ()


def numbered(first: int, count: int) -> list[Any]:
    return [Written(k) for k in range(first, first + count)]


def id_key(node: Any) -> str:
    """What an id has in common with itself as another file or table writes it."""
    text = str(node)
    is_float_like = "." in text or "+" in text
    return str(int(Decimal(text))) if is_float_like and is_whole(text) else text


def is_whole(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text)) and ("+" not in text or float(text).is_integer())


def labels_of(ids: list[Any]) -> list[Any]:
    """Ids from files become those given in memory; or integers, if every one of them is."""
    keys = list(map(id_key, ids))
    given: dict[str, Any] = {}
    for key, node in zip(keys, ids, strict=True):
        if not isinstance(node, Written) and given.setdefault(key, node) != node:
            raise DataError(
                f"The ids {quoted([given[key], node])} differ only in type. Use one type for all."
            )
    has_text = any(isinstance(node, str) for node in given.values())
    are_whole = not has_text and all(map(is_whole, keys))
    return [
        given[key] if key in given else int(key) if are_whole else str(node)
        for key, node in zip(keys, ids, strict=True)
    ]


def lookalikes(labels: Iterable[Any]) -> str:
    """Shows the labels that differ only by case, spaces, a last dot or leading zeros, if any do."""
    alike = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            text = unicodedata.normalize("NFKC", id_key(label)).casefold()
            alike["".join(text.split()).lstrip("0").rstrip(".")].append(label)
    return "; ".join([quoted(group) for group in alike.values() if len(group) > 1][:4])


def check_present(ids: pd.Series, name: str) -> None:
    if (is_absent := ids.isna() | ids.isin([""])).any():
        raise DataError(
            f"An id is missing in rows {quoted(ids.index[is_absent])} of {name}. Fill it in, or "
            "remove those rows."
        )


def check_distinct(ids: list[Any], name: str) -> None:
    counts = Counter(map(id_key, ids))
    if len(counts) < len(ids):
        repeated = [node for node in ids if counts[id_key(node)] > 1]
        raise DataError(f"Ids repeat in {name}: {quoted(repeated)}. Give each node its own.")


# Node tables: which column holds the ids, and the attributes in the others.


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


# The nodes that the ties use, matched to those of a node table, with their modes.


#: The attributes in which networkx, igraph and people keep a node's mode.
MODE_NAMES = ("bipartite", "type", "mode")


def graph_of_nodes(ties: Ties, table: NodeTable | None, rules: Rules) -> tuple[nx.Graph, Array]:
    """A graph with no ties, and the place in it of each of ``ties.nodes``."""
    graph, listed = nx.Graph(), []
    if table is not None:
        column = table.id_column(ties.nodes)
        listed = table.ids(column)
        check_present(table.table[column], table.name)
        check_distinct(listed, table.name)
    labels = labels_of([*listed, *ties.nodes])
    listed, used = labels[: len(listed)], labels[len(listed) :]
    covered = {0, 1}
    if table is None:
        graph.add_nodes_from(used)
        if ties.form == "list":
            note("An edge list cannot show isolates. Any that it lacks are not in the network.")
            graph.graph["isolates_unknown"] = True
    else:
        attributes = table.attributes(column)
        if ties.modes is not None:  # the table may list the nodes of one mode only
            known = set(listed)
            covered = {mode for x, mode in zip(used, ties.modes, strict=True) if x in known} or {0}
            others = [x for x, mode in zip(used, ties.modes, strict=True) if mode not in covered]
            graph.add_nodes_from(others if covered == {1} else [])
        graph.add_nodes_from(zip(listed, records(attributes), strict=True))
        graph.add_nodes_from(others if covered == {0} else [])
        _check_match(graph, used, listed, table.name, column, is_complete=ties.form == "matrix")
        kinds = attributes.select_dtypes("category").dtypes
        if levels := {name: kind.categories.tolist() for name, kind in kinds.items()}:
            graph.graph["levels"] = levels
    for label, data in zip(used, ties.attributes or [], strict=False):
        graph.nodes[label].update(data | graph.nodes[label])

    modes = _modes(graph, ties, used, covered, rules.bipartite)
    nx.set_node_attributes(graph, modes, "bipartite")
    if modes and rules.bipartite is not False:
        graph.graph["two_mode"] = "bipartite"
    for mode in (0, 1):
        _check_spelling(graph, [x for x in graph if modes.get(x, 0) == mode], ties, set(listed))
    place = dict(zip(graph, range(len(graph)), strict=True))
    return graph, np.array([place[label] for label in used], int)


def _check_match(
    graph: nx.Graph, used: list[Any], listed: list[Any], name: str, column: Any, is_complete: bool
) -> None:
    if unknown := [label for label in dict.fromkeys(used) if label not in graph]:
        alike = lookalikes([*unknown, *listed])
        raise DataError(
            f"{len(unknown)} ids are not in {name}: {quoted(unknown)}. Its ids, in column "
            f"{column!r}, are {quoted(listed, 3)}. Add the nodes, correct the ids, or name the "
            f"codes for no answer in na_values=."
            + (f" These differ only by case, spaces, dots or zeros: {alike}." if alike else "")
        )
    if is_complete and (absent := set(listed) - set(used)):
        raise DataError(
            f"The node table has ids that the matrix lacks: {quoted(sorted(absent, key=str))}. "
            "Remove them, or give them rows and columns."
        )


def _check_spelling(graph: nx.Graph, labels: list[Any], ties: Ties, listed: set[Any]) -> None:
    if alike := lookalikes(labels):
        said = f"These ids differ only by case, spaces, dots or zeros: {alike}."
        if ties.form == "list" and not listed.issuperset(labels):
            raise DataError(f"{said} Spell each node one way, or list them all in nodes=.")
        warning(f"{said} Each is listed as a node, and was kept as one.")
        graph.graph["distinct_ids"] = True


def _modes(
    graph: nx.Graph, ties: Ties, used: list[Any], covered: set[int], bipartite: bool | None
) -> dict[Any, int]:
    """0 or 1 for each node, or nothing for a network of one mode."""
    modes = {} if ties.modes is None else dict(zip(used, ties.modes, strict=True))
    if modes and (len(modes) == len(graph) or len(covered) == 1):
        return dict.fromkeys(graph, min(covered)) | modes
    is_asked = bool(modes or bipartite)
    if not is_asked and (ties.form != "graph" or bipartite is False):
        return {}
    # Otherwise an attribute must give it: one with two values, which every tie joins.
    table = pd.DataFrame([data for _, data in graph.nodes(data=True)], list(graph), dtype=object)
    for name in [c for c in table if modes or str(c).lower() in MODE_NAMES]:
        values = table[name].loc[used].to_numpy()
        tails, heads = (values[ties.table[end].to_numpy(int)] for end in (TAIL, HEAD))
        levels = set(table[name])
        if len(levels) != 2 or table[name].isna().any() or not len(tails) or any(tails == heads):
            continue
        is_mode = len(set(tails)) == 1 if modes else is_asked or levels == {0, 1}
        if is_mode:
            first = tails[0] if modes or isinstance(tails[0], str) else min(levels)
            return {node: int(value != first) for node, value in table[name].items()}
    if is_asked:
        raise DataError(
            f"The mode of {quoted([node for node in graph if node not in modes], 3)} is unknown. "
            "Give the nodes an attribute 'bipartite', of 0 for the first mode and 1 for the second."
        )
    return {}


def with_modes_apart(
    ties: Ties, ends: list[Any], nodes: NodeTable | None, may_be_swapped: bool
) -> Ties:
    """Where both modes use an id, the one without a node table is named after its column."""
    modes, keys = ties.modes or [], list(map(id_key, ties.nodes))
    listed = [nodes is not None and nodes.table.columns[0] == end for end in ends]
    renamed = int(not listed[1])
    is_clash = any(listed) and any(
        nodes and nodes.mentions(x) for x, mode in zip(keys, modes, strict=True) if mode == renamed
    )
    if len(set(keys)) == len(keys) and not is_clash:
        return ties
    pairs = ((keys[a], keys[b]) for a, b in zip(ties.table[TAIL], ties.table[HEAD], strict=True))
    if may_be_swapped and nx.is_bipartite(nx.Graph(pairs)):
        raise DataError(
            f"Some ids are in both columns of {ties.name}. If each column has a mode of its own, "
            f"pass source={ends[0]!r} and target={ends[1]!r}. If some rows are the other way "
            "round, pass nodes= with a column 'bipartite' of 0 and 1."
        )
    return renamed_mode(
        ties, renamed, ends[renamed] if isinstance(ends[renamed], str) else "column"
    )


def renamed_mode(ties: Ties, mode: int, prefix: str) -> Ties:
    pairs = zip(ties.nodes, ties.modes or [], strict=True)
    ids = [Written(f"{prefix} {id_key(node)}") if own == mode else node for node, own in pairs]
    example = ids[(ties.modes or []).index(mode)]
    note(f"Both modes use the same ids, so those of one are written as in {example!r}.")
    return replace(ties, nodes=ids)


# Codes for no answer, where a list of ties has them in place of a node.


_NO_ANSWER = re.compile(r"(?i)none|nobody|no ?one|no answer|unknown|refused|missing|[-?]+")


def without_no_answers(
    ties: Ties, senders: Array, nodes: NodeTable | None, rules: Rules, *, has_attributes: bool
) -> Ties:
    """Leave out the rows that name a code for no answer, and refuse what may be such a code."""
    ids = ties.nodes
    silent = np.flatnonzero(np.bincount(senders, minlength=len(ids)) == 0).tolist()
    if nodes is not None:
        silent = [k for k in silent if not nodes.mentions(ids[k])] if rules.codes else []
    suspects = set() if nodes else _suspects(ties, silent)
    # A code for an attribute, such as 9, may also be the id of a node.
    coded = silent if nodes or not has_attributes else sorted(suspects & {*silent})
    coded = [k for k in coded if _code_of(ids[k]) in rules.codes] if rules.codes else []
    if odd := [ids[k] for k in sorted(suspects - {*coded})]:
        raise DataError(
            f"{quoted(odd, 4)} in {ties.name} could be a node or a missing value. Name the codes "
            "for no answer in na_values=, correct any slips, or list all the nodes in nodes=."
        )
    if not coded:
        return ties
    is_kept = ~np.isin(range(len(ids)), coded)
    table, place = ties.table[~ties.table[HEAD].isin(coded)], np.cumsum(is_kept) - 1
    return replace(
        ties,
        table=table.assign(**{end: place[table[end]] for end in (TAIL, HEAD)}),
        nodes=[ids[k] for k in np.flatnonzero(is_kept)],
        modes=ties.modes and np.array(ties.modes)[is_kept].tolist(),
    )


def _code_of(node: Any) -> float | str:
    return "" if pd.isna(node) is True else code_key(node)


def _suspects(ties: Ties, silent: list[int]) -> set[int]:
    """Ids such as NA, words among numbers, and those named only, like 99 beyond the others."""
    texts = list(map(id_key, ties.nodes))
    words = [k for k, text in enumerate(texts) if not (text.isascii() and text.isdecimal())]
    found = {k for k in words if is_missing(texts[k]) and isinstance(ties.nodes[k], str | float)}
    found |= {k for k in {*words} & {*silent} if _NO_ANSWER.fullmatch(texts[k])}
    if len(words) < len(texts) / 4 and ties.modes is None:
        found |= {k for k in words if not re.fullmatch(r"-?[0-9.]+", texts[k])}
    codes = [k for k in silent if re.fullmatch(r"-[1-9]\d*|9+[789]|88+|77+", texts[k])]
    if codes:
        others = [int(x) for k, x in enumerate(texts) if k not in codes and is_whole(x)]
        low, high = min(others, default=0), max(others, default=0)
        found |= {k for k in codes if int(texts[k]) < 0 <= low or int(texts[k]) > 1.25 * high > 0}
        found |= set(codes) if not others else set()
    return found
