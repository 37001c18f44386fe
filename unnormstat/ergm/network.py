"""The user's graphs, checked and numbered."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.ergm.sites import nodes_of, site_of


class Network:
    """The nodes of a network, numbered 0 to n − 1, and all that terms may know about them."""

    def __init__(self, graph: Any, covariates: Mapping[str, Any] | None = None) -> None:
        check_graph(graph)
        self.is_directed: bool = graph.is_directed()
        self.labels: list[Hashable] = list(graph)
        self.node_data: list[dict[Any, Any]] = [dict(graph.nodes[node]) for node in graph]
        self.number = {label: k for k, label in enumerate(self.labels)}
        if not isinstance(covariates, Mapping | None):
            raise DataError("covariates must map each name in the formula to a graph or matrix.")
        self.covariates = dict(covariates or {})
        #: Sentences for the summary. Terms add theirs, such as a reference level.
        self.notes: list[str] = []
        if any(weight not in (None, 1) for *_, weight in graph.edges(data="weight")):
            self.notes.append("Tie weights were ignored: every edge counts as one tie.")
        if self.is_directed and graph.number_of_edges() and nx.reciprocity(nx.DiGraph(graph)) == 1:
            warn(
                "Every tie of this directed network is returned. If it is undirected, use nx.Graph."
            )

    @property
    def n(self) -> int:
        return len(self.labels)

    def sites(self, pairs: Iterable[tuple[Hashable, Hashable]]) -> Array:
        """The distinct site numbers of these pairs of labels, in order."""
        nodes = np.array([(self.number[a], self.number[b]) for a, b in pairs], np.int64)
        nodes = nodes.reshape(-1, 2) if self.is_directed else np.sort(nodes.reshape(-1, 2))
        return np.unique(site_of(nodes[:, 0], nodes[:, 1]))

    def checked_sites(self, pairs: Any, what: str) -> Array:
        """``sites``, for pairs that the user wrote."""
        pairs = pairs.to_numpy().tolist() if hasattr(pairs, "to_numpy") else list(pairs)
        if odd := [
            p for p in pairs if isinstance(p, str) or not hasattr(p, "__len__") or len(p) != 2
        ]:
            raise DataError(f"{what} must be pairs of nodes, unlike {quoted(odd, 3)}.")
        if unknown := {node for pair in pairs for node in pair if node not in self.number}:
            raise DataError(f"{what} names nodes that are not in the network: {quoted(unknown)}.")
        if loops := [a for a, b in pairs if a == b]:
            raise DataError(f"{what} pairs a node with itself: {quoted(loops)}.")
        return self.sites(pairs)

    def pairs(self, sites: Array) -> list[tuple[Hashable, Hashable]]:
        tails, heads = nodes_of(sites)
        return [(self.labels[a], self.labels[b]) for a, b in zip(tails, heads, strict=True)]

    def graph(self, sites: Array) -> nx.Graph:
        """A graph with these ties, and the user's labels and node attributes."""
        graph = nx.DiGraph() if self.is_directed else nx.Graph()
        graph.add_nodes_from(zip(self.labels, self.node_data, strict=True))
        graph.add_edges_from(self.pairs(sites))
        return graph


def check_graph(graph: Any) -> None:
    """Refuse anything but a simple graph whose nodes can be told apart."""
    if not isinstance(graph, nx.Graph):
        raise DataError(f"The network must be a networkx graph, not {type(graph).__name__}.")
    if len(graph) < 2:
        raise DataError(f"The network has {len(graph)} nodes; a model needs at least 2.")
    as_text = Counter(str(node) for node in graph)
    if alike := [node for node in graph if as_text[str(node)] > 1]:
        raise DataError(f"These node ids differ only in type: {quoted(alike)}. Use one type.")
    if loops := list(nx.nodes_with_selfloops(graph)):
        raise DataError(
            f"{len(loops)} nodes have self-loops: {quoted(loops)}. Remove them with "
            "graph.remove_edges_from(list(nx.selfloop_edges(graph)))."
        )
    listed = Counter(pair for pair in graph.edges())
    if repeats := [pair for pair, count in listed.items() if count > 1]:
        simple = "DiGraph" if graph.is_directed() else "Graph"
        raise DataError(
            f"{len(repeats)} ties are repeated, such as {quoted(repeats, 3)}. Merge them with "
            f"nx.{simple}(graph)."
        )
    weights = graph.edges(data="weight", default=1)
    if odd := [edge for edge in weights if not (isinstance(edge[2], Real) and float(edge[2]) > 0)]:
        raise DataError(
            f"{len(odd)} edges have a weight that is not a positive number, such as "
            f"{quoted(odd, 3)}. Remove those that are not ties; list unobserved ones in "
            "missing_dyads."
        )
