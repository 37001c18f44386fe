"""A labelled matrix or a graph, read as a value for each dyad. Nodes are matched by label."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted
from unnormstat.ergm.graph.checks import lookalikes
from unnormstat.ergm.graph.marks import DISTINCT_IDS, MISSING
from unnormstat.ergm.graph.network import Network


class DyadValues(NamedTuple):
    """The cells that are not zero, by a network's numbers for their nodes. A value that has no
    direction is there both ways, and one that is not known is NaN.
    """

    tails: Array
    heads: Array
    values: Array

    def where(self, is_kept: Array) -> "DyadValues":
        return DyadValues(*(column[is_kept] for column in self))

    def both_ways(self) -> "DyadValues":
        return joined([self, DyadValues(self.heads, self.tails, self.values)])


def joined(parts: Iterable[DyadValues]) -> DyadValues:
    return DyadValues(*map(np.concatenate, zip(*parts, strict=True)))


def read_table(
    network: Network, k: int, table: pd.DataFrame, what: str, needed: Iterable[Hashable]
) -> DyadValues:
    """The cells of the ``needed`` nodes of network ``k``.

    A two-mode network's table may also have one mode in its rows and one in its columns.
    """
    number = network.numbers[k]
    _check_labelled(table, list(number), what)
    rows = columns = list(needed)
    if network.n_first and not set(rows) <= set(table.index) & set(table.columns):
        rows = [label for label in rows if number[label] < network.n_first]
        columns = [label for label in columns if number[label] >= network.n_first]
        if not rows or not columns:  # a view may keep only one mode of this network
            rows = columns = []
        elif rows[0] not in table.index and rows[0] in table.columns:
            table = table.T
    _check_labels(what, "rows", list(table.index), rows)
    _check_labels(what, "columns", list(table.columns), columns)
    table = table.loc[rows, columns].infer_objects()
    if text := [c for c, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise DataError(f"{what} has columns that are not numeric: {quoted(text)}.")
    cells = table.to_numpy(float, na_value=np.nan)
    tails, heads = (np.array([number[x] for x in axis], np.int64) for axis in (rows, columns))
    i, j = np.nonzero(cells)
    found = DyadValues(tails[i], heads[j], cells[i, j])
    return found if rows is columns else found.both_ways()


def read_graph(
    network: Network,
    k: int,
    graph: nx.Graph,
    what: str,
    needed: Iterable[Hashable],
    attribute: str | None,
) -> DyadValues:
    """The graph's ties among the ``needed`` nodes of network ``k``, as 1 or as an attribute."""
    number = {label: network.numbers[k][label] for label in needed}
    _check_labels(what, "nodes", list(graph), list(number))
    if not (graph.graph.get(DISTINCT_IDS) or network.graph_data[k].get(DISTINCT_IDS)):
        _check_spelling(what, graph, network.numbers[k])
    if unobserved := list(graph.graph.get(MISSING, ())):
        raise DataError(f"{what} is missing for the pairs {quoted(unobserved, 3)}.")
    if attribute is None:
        ties = [(a, b, 1.0) for a, b in dict.fromkeys(graph.edges())]
    else:
        if repeats := [pair for pair in graph.edges() if graph.number_of_edges(*pair) > 1]:
            raise DataError(f"{what} has several values for {quoted(repeats, 3)}.")
        ties = list(graph.edges(data=attribute))
        if odd := [tie for tie in ties if not isinstance(tie[2], Real)]:
            raise FormulaError(
                f"Each tie of {_within(what)} needs a number in {attribute!r}, unlike "
                f"{quoted(odd, 3)}."
            )
    rows = [(number[a], number[b], x) for a, b, x in ties if x and a in number and b in number]
    tails, heads, values = np.array(rows, float).reshape(-1, 3).T
    found = DyadValues(tails.astype(np.int64), heads.astype(np.int64), values)
    return found if graph.is_directed() else found.both_ways()


def _within(what: str) -> str:
    return what[0].lower() + what[1:]


def _check_labelled(table: pd.DataFrame, nodes: list[Hashable], what: str) -> None:
    """Refuse pandas' default numbering where it could be either labels or positions."""
    in_order = list(range(len(nodes)))
    is_default = any(isinstance(axis, pd.RangeIndex) and axis.start == 0 for axis in table.axes)
    if is_default and nodes != in_order and set(nodes) == set(in_order):
        raise DataError(
            f"{what} has pandas' default numbering, but the nodes come in the order "
            f"{quoted(nodes, 4)}. Give it index and columns: list(graph) if its rows follow the "
            "graph's order, as in nx.to_numpy_array, or sorted(graph) if row k is node k."
        )


def _check_spelling(what: str, graph: nx.Graph, own: Mapping[Hashable, int]) -> None:
    """Refuse a further node that is one of the network's misspelt, whose ties would be lost."""
    others = [node for node in graph if node not in own]
    for group in lookalikes([*own, *others] if others else []):
        if group[0] in own and group[-1] not in own:
            raise DataError(
                f"{what} has node ids that differ only by case, spaces or type: {quoted(group)}. "
                "Spell each one way, or remove the node that the network lacks."
            )


def _check_labels(what: str, axis: str, labels: list[Any], needed: list[Any]) -> None:
    index, whose = pd.Index(labels, tupleize_cols=False), f"The {axis} of {_within(what)}"
    if index.has_duplicates:
        raise DataError(f"{whose} repeat {quoted(index[index.duplicated()])}.")
    if absent := [label for label in needed if label not in index]:
        raise DataError(
            f"{whose} lack the nodes {quoted(absent)}. They are labelled {quoted(labels, 3)}."
        )
