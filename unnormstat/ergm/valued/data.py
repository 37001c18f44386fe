"""From the user's graphs and matrices to the count of every dyad, and back."""

from collections.abc import Hashable, Set
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, suggestion
from unnormstat.core.frames import as_node_matrix
from unnormstat.ergm.graph.checks import simple_graph
from unnormstat.ergm.graph.encoding import encode
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.terms.transforms import ReferenceMeasure

MAX_COUNT = 1_000_000

Tie = tuple[Hashable, Hashable, float]


class CountNetwork(Network):
    """Its ``ties`` are the dyads whose count is not zero."""

    has_counts = True

    def __init__(self, given: Any, response: Any, *options: Any) -> None:
        if not isinstance(response, str):
            raise DataError(
                "A valued model needs response=, the name of the tie attribute that holds the "
                f"counts, such as 'weight'; not {response!r}."
            )
        is_list, self.response = isinstance(given, list | tuple), response
        parts = [_split_graph(graph, response) for graph in (given if is_list else [given])]
        graphs = [graph for graph, _ in parts]
        super().__init__(graphs if is_list else graphs[0], *options)
        self._given = self._by_site([ties for _, ties in parts])

    def _by_site(self, parts: list[list[Tie]]) -> pd.Series:
        rows = [
            (number[tail], number[head], count)
            for number, ties in zip(self.numbers, parts, strict=True)
            for tail, head, count in ties
        ]
        tails, heads, counts = np.array(rows, np.int64).reshape(-1, 3).T
        by_site = pd.Series(counts, self.sites_at(tails, heads), dtype=float)
        if len(odd := by_site.index[by_site.groupby(level=0).transform("nunique") > 1]):
            pairs = quoted(self.pairs(np.unique(odd)), 3)
            raise DataError(f"The network is undirected, so its matrix must be symmetric: {pairs}.")
        return by_site[~by_site.index.duplicated()]

    def counts_at(
        self,
        every: Array,
        reference: ReferenceMeasure,
        data: Any = None,
        consulted: Set[str] = frozenset(),
    ) -> Array:
        """The count of each of these dyads, in ``data`` if that is given; NaN where unobserved."""
        by_site, unobserved = self._given, self.unobserved
        if data is not None:
            given = zip(self.each(data, "The data"), self.numbers, strict=True)
            parts = [self._split(as_node_matrix(x, nodes, "The matrix")) for x, nodes in given]
            unobserved = encode(self, self.as_given([ties for ties, _ in parts]), consulted)[1]
            by_site = self._by_site([ties for _, ties in parts])
        counts = np.where(np.isin(every, unobserved), np.nan, by_site.reindex(every, fill_value=0))
        if (is_outside := (counts < reference.lowest) | (counts > reference.highest)).any():
            raise DataError(
                f"The reference {reference.name} allows counts from {reference.lowest} to "
                f"{reference.highest}, but {is_outside.sum()} dyads have others, such as "
                f"{counts[is_outside][0]:.0f} at {quoted(self.pairs(every[is_outside][:1]))}. A "
                "pair with no tie has the count 0."
            )
        return counts

    def _split(self, part: Any) -> tuple[Any, list[Tie]]:
        if isinstance(part, pd.DataFrame):
            return _split_matrix(part)
        return _split_graph(part, self.response)

    def with_counts(self, every: Array, counts: Array) -> Any:
        """A graph, or a list, whose ties have these counts."""
        sites, counts = every[counts > 0], counts[counts > 0].astype(int)
        graphs = self.each(self.graph(sites[:0]), "The graphs")
        networks = self.network_of[nodes_of(sites)[0]]
        in_order = iter(counts[np.argsort(networks, kind="stable")].tolist())
        for graph, pairs in zip(graphs, self.pairs_by_network(sites), strict=True):
            graph.add_edges_from((*pair, {self.response: next(in_order)}) for pair in pairs)
        return self.as_given(graphs)


def _is_count(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= MAX_COUNT and float(value) % 1 == 0


def _split_graph(given: Any, response: str) -> tuple[nx.Graph, list[Tie]]:
    """The graph of the ties whose count is not zero, and their counts."""
    graph = simple_graph(given)
    known = dict.fromkeys(name for *_, data in graph.edges(data=True) for name in data)
    if graph.number_of_edges() and response not in known:
        hint = suggestion(response, known) if known else "The ties have no attributes."
        raise DataError(f"No tie has the attribute {response!r}. {hint}")
    ties = list(graph.edges(data=response))
    if odd := [tie for tie in ties if not _is_count(tie[2])]:
        raise DataError(
            f"{response!r} must be a whole number from 0 to {MAX_COUNT:,} on every tie, unlike "
            f"{quoted(odd, 3)}. List unobserved dyads in missing_dyads."
        )
    ties, plain = [tie for tie in ties if tie[2] > 0], nx.create_empty_copy(graph)
    plain.add_edges_from(tie[:2] for tie in ties)
    return plain, ties


def _split_matrix(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Tie]]:
    """The same for a labelled matrix, which keeps its NaN."""
    fault = f"A matrix of counts may hold only NaN and whole numbers from 0 to {MAX_COUNT:,}."
    try:
        values = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(fault) from None
    if not all(map(_is_count, np.unique(values[~np.isnan(values)]))):
        raise DataError(fault)
    ties = [(table.index[i], table.columns[j], values[i, j]) for i, j in np.argwhere(values > 0)]
    return pd.DataFrame(np.sign(values), table.index, table.columns), ties
