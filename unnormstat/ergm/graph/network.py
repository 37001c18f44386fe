"""The user's graphs, checked and numbered. Several are held as one block-diagonal graph."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion, warn
from unnormstat.core.frames import as_node_matrix, as_pandas, is_foreign
from unnormstat.ergm.graph import marks
from unnormstat.ergm.graph.checks import (
    MAX_NODES,
    check_ids,
    checked_graph,
    second_mode,
    stated_levels,
)
from unnormstat.ergm.graph.sites import nodes_of, site_of


@dataclass(frozen=True)
class Member:
    """A node's label in a list of networks, where several may use the same label."""

    network_number: int
    label: Hashable

    def __str__(self) -> str:
        return f"{self.label}.net{self.network_number}"

    def __repr__(self) -> str:
        return f"{self.label!r} of network {self.network_number}"


class NodeSet:
    """Nodes numbered 0 to n − 1: all of a ``Network``, or those that a term sees."""

    is_directed: bool
    #: Nodes below this number are of the first mode. It is 0 in a one-mode network.
    n_first: int
    #: The position in the list of each node's network.
    network_of: Array
    labels: list[Hashable]
    #: For each network, the number of each of its labels, in the user's order.
    numbers: list[dict[Hashable, int]]

    @property
    def n(self) -> int:
        return len(self.labels)

    @property
    def is_second(self) -> Array:
        """Marks the nodes of the second mode; none, in a one-mode network."""
        return np.arange(self.n) >= (self.n_first or self.n)

    def by_network(self, values: Array, nodes: Array | None = None) -> Array:
        """A column of each network's total of values that belong to these nodes, or to all."""
        owners = self.network_of if nodes is None else self.network_of[nodes]
        return np.bincount(owners, values, minlength=len(self.numbers))[:, None]

    def sites_at(self, tails: Array, heads: Array) -> Array:
        """The site of each pair of node numbers."""
        if self.is_directed:
            return site_of(tails, heads)
        return site_of(np.minimum(tails, heads), np.maximum(tails, heads))

    def pairs(self, sites: Array) -> list[tuple[Hashable, Hashable]]:
        tails, heads = nodes_of(sites)
        return [(self.labels[a], self.labels[b]) for a, b in zip(tails, heads, strict=True)]


class Network(NodeSet):
    """The data: nodes, ties, attributes and covariates. Binding a formula changes none of it."""

    #: In a series, by lag, the ties that each network had so many steps earlier.
    earlier: Mapping[int, Array] = {}
    #: In a series, the dyads that were unobserved in any of those earlier networks.
    hidden: Array = np.empty(0, np.int64)
    #: The dyads that a series leaves out, as nothing is known of their earlier values.
    left_out: Array = np.empty(0, np.int64)
    #: In a series, each transition's values of ``.Time`` and its like. NaN is unknown.
    times: Mapping[str, Array] = {}
    #: Whether ties have counts, which may differ between the two directions.
    has_counts = False

    def __init__(
        self,
        given: Any,
        covariates: Mapping[str, Any] | None = None,
        bipartite: str | bool | None = None,
        missing_dyads: Any = None,
    ) -> None:
        self.is_list = isinstance(given, list | tuple)
        graphs = [checked_graph(graph) for graph in (given if self.is_list else [given])]
        _check_alike(graphs)
        self.is_directed = graphs[0].is_directed()
        #: The node attribute that gives the mode, or None in a one-mode network.
        self.bipartite = marks.mode_attribute(graphs, bipartite)
        #: For an attribute that was read as Categorical, its levels in order.
        self.levels: dict[Any, list[Any]] = {}
        for graph in graphs:
            for name, levels in stated_levels(graph).items():
                self.levels[name] = list(dict.fromkeys([*self.levels.get(name, []), *levels]))

        seconds = _second_modes(graphs, self.bipartite, is_stated=bipartite is not None)
        for graph, second in zip(graphs, seconds, strict=True):
            check_ids((node for node in graph if node not in second), [graph])
            check_ids((node for node in graph if node in second), [graph])
        nodes = [(k, node) for k, graph in enumerate(graphs) for node in graph]
        nodes.sort(key=lambda pair: pair[1] in seconds[pair[0]])
        self.n_first = 0 if self.bipartite is None else len(nodes) - sum(map(len, seconds))
        self.network_of = np.array([k for k, _ in nodes], np.int64)
        self.labels = [Member(*pair) if self.is_list else pair[1] for pair in nodes]
        self.node_data: list[dict[Any, Any]] = [dict(graphs[k].nodes[node]) for k, node in nodes]
        #: Each graph's own attributes.
        self.graph_data = [_own_attributes(graph, self.bipartite) for graph in graphs]
        self.own_labels = [node for _, node in nodes]
        self.number = {label: k for k, label in enumerate(self.labels)}
        self.numbers = [dict.fromkeys(graph, 0) for graph in graphs]
        for number, (k, node) in enumerate(nodes):
            self.numbers[k][node] = number
        #: The structural zeros and ones: dyads whose value was never in question.
        self.structural = self.joined(self.marked_structural(g, k) for k, g in enumerate(graphs))
        self.unobserved = self.joined(self.marked_missing(g, k) for k, g in enumerate(graphs))
        if missing_dyads is not None:
            listed = self.checked_sites(missing_dyads, "missing_dyads")
            self.unobserved = np.union1d(self.unobserved, listed)
        self.unobserved = np.setdiff1d(self.unobserved, self.structural)
        stored = self.joined(self.sites(graph.edges(), k) for k, graph in enumerate(graphs))
        self.ties = np.setdiff1d(stored, self.unobserved)

        if not isinstance(covariates, Mapping | None):
            raise DataError("covariates must map each name in the formula to a graph or matrix.")
        #: The covariates, each for all the networks or as a list with one for each.
        self.given_covariates = {
            name: self._copied(name, x) for name, x in (covariates or {}).items()
        }
        for name in self.given_covariates:
            self.covariate(name)
        #: For each graph, the graphs and tables among its attributes, which may be covariates.
        self.carried = [self._carried_by(graph) for graph in graphs]

        #: Sentences for the summary, on how the graphs were taken.
        self.notes: list[str] = []
        #: What the readers had to say of the files, for the summary.
        self.remarks = marks.remarks(graphs, marks.NOTES)
        self._remarks_by_graph = [_remarks_of(graph) for graph in graphs]
        for sentence in marks.remarks(graphs, marks.WARNINGS):
            warn(sentence)
        if len(self.structural):
            ones = np.isin(self.structural, self.ties).sum()
            self.notes.append(
                f"{len(self.structural) - ones:,} structural zeros and {ones:,} structural ones "
                "were held fixed."
            )
        if any(w != 1 for graph in graphs for *_, w in graph.edges(data="weight", default=1)):
            self.notes.append("Tie weights were ignored: every edge counts as one tie.")
        returned = np.isin(site_of(*nodes_of(self.ties)[::-1]), self.ties)
        if len(returned) and returned.all() and not self.has_counts:
            warn(
                "Every tie of this directed network is returned. If it is undirected, use nx.Graph."
            )

    def data_notes(self) -> list[str]:
        """How the files were read, and which nodes the b1 and b2 terms refer to."""
        if not self.n_first:
            return self.remarks
        first, second = (
            quoted(dict.fromkeys(data[self.bipartite] for data in mode))
            for mode in (self.node_data[: self.n_first], self.node_data[self.n_first :])
        )
        return [
            *self.remarks,
            f"Mode 1 (b1 terms) has {self.bipartite} = {first}; mode 2 (b2 terms) has {second}.",
        ]

    def describe(self, ties: Array) -> dict[str, Any]:
        """Facts for the head of a summary."""
        first = self.n_first
        kind = "directed" if self.is_directed else "two-mode" if first else "undirected"
        facts = {"Networks": f"{len(self.numbers)} {kind}"} if self.is_list else {"Network": kind}
        return facts | {
            "Nodes": f"{first} + {self.n - first}" if first else self.n,
            "Ties": len(ties),
            "Isolates": self.n - len(np.unique(nodes_of(ties))),
        }

    def each(self, given: Any, what: str) -> list[Any]:
        """Something that the user gives once for each network, as a list."""
        if not self.is_list:
            return [given]
        if not isinstance(given, list | tuple) or len(given) != len(self.numbers):
            raise DataError(
                f"{what} must be a list with an entry for each of the {len(self.numbers)} networks."
            )
        return list(given)

    def as_given(self, parts: list[Any]) -> Any:
        """The reverse of ``each``."""
        return parts if self.is_list else parts[0]

    @staticmethod
    def joined(sites: Iterable[Array]) -> Array:
        return np.sort(np.concatenate(list(sites)))

    def sites(self, pairs: Iterable[tuple[Hashable, Hashable]], network_number: int = 0) -> Array:
        """The distinct site numbers of these pairs of one network's labels, in order."""
        number = self.numbers[network_number]
        nodes = np.array([(number[a], number[b]) for a, b in pairs], np.int64).reshape(-1, 2)
        return np.unique(self.sites_at(nodes[:, 0], nodes[:, 1]))

    def checked_sites(self, given: Any, what: str) -> Array:
        """``sites``, for pairs that the user wrote."""
        parts = self.each(given, what)
        return self.joined(self._checked_sites(pairs, k, what) for k, pairs in enumerate(parts))

    def _checked_sites(self, pairs: Any, network_number: int, what: str) -> Array:
        number = self.numbers[network_number]
        pairs = as_pandas(pairs)
        if not isinstance(pairs, Iterable | None):
            raise DataError(f"{what} must be pairs of nodes, not {pairs!r}.")
        if isinstance(pairs, pd.DataFrame):
            pairs = pairs.itertuples(index=False, name=None)
        pairs = [] if pairs is None else list(pairs)
        if odd := [
            p for p in pairs if isinstance(p, str) or not hasattr(p, "__len__") or len(p) != 2
        ]:
            raise DataError(f"{what} must be pairs of nodes, unlike {quoted(odd, 3)}.")
        ends = [node for pair in pairs for node in pair]
        if unknown := [x for x in ends if not isinstance(x, Hashable) or x not in number]:
            raise DataError(f"{what} names nodes that are not in the network: {quoted(unknown)}.")
        if loops := [a for a, b in pairs if a == b]:
            raise DataError(f"{what} pairs a node with itself: {quoted(loops)}.")
        sites = self.sites(pairs, network_number)
        self.check_modes(sites, what)
        return sites

    def marked_missing(self, graph: nx.Graph, network_number: int) -> Array:
        """The pairs in ``graph.graph["missing_dyads"]``: the NaN cells of ``read_adjacency``."""
        return self._dyads_among(marks.marked_pairs(graph, marks.MISSING), network_number)

    def marked_structural(self, graph: nx.Graph, network_number: int) -> Array:
        zeros, ones = (marks.structural_pairs(graph, mark) for mark in (marks.ZEROS, marks.ONES))
        return self._dyads_among(zeros + ones, network_number)

    def _dyads_among(self, pairs: list[tuple[Hashable, Hashable]], network_number: int) -> Array:
        """The sites of those pairs that could be tied."""
        if not pairs:
            return np.empty(0, np.int64)
        tails, heads = nodes_of(sites := self.sites(pairs, network_number))
        if self.n_first:
            return sites[(tails < self.n_first) != (heads < self.n_first)]
        return sites[tails != heads]

    def check_modes(self, sites: Array, what: str) -> None:
        tails, heads = self.is_second[np.array(nodes_of(sites))]
        if self.n_first and (tails == heads).any():
            within = self.pairs(sites[tails == heads])
            raise DataError(f"{what} pairs nodes of the same mode: {quoted(within, 3)}.")

    def pairs_by_network(self, sites: Array) -> list[list[tuple[Hashable, Hashable]]]:
        """For each network, its share of these sites, as pairs of its own labels."""
        parts: list[list[tuple[Hashable, Hashable]]] = [[] for _ in self.numbers]
        tails, heads = nodes_of(sites)
        for k, a, b in zip(
            self.network_of[tails].tolist(), tails.tolist(), heads.tolist(), strict=True
        ):
            parts[k].append((self.own_labels[a], self.own_labels[b]))
        return parts

    def graph(self, sites: Array) -> Any:
        """A graph, or a list, with these ties and the user's labels and node attributes."""
        graphs = []
        for k, pairs in enumerate(self.pairs_by_network(sites)):
            graph = nx.DiGraph() if self.is_directed else nx.Graph()
            graph.graph.update(self.graph_data[k])
            if self.levels:
                graph.graph["levels"] = copy.deepcopy(self.levels)
            graph.add_nodes_from((node, self.node_data[i]) for node, i in self.numbers[k].items())
            graph.add_edges_from(pairs)
            graphs.append(graph)
        return self.as_given(graphs)

    def as_observed(self, graphs: Any) -> Any:
        """Give the graphs from ``graph`` all else that it takes to build this network again."""
        for k, graph in enumerate(self.each(graphs, "The graphs")):
            unused = {x: c for x, c in self.carried[k].items() if x not in self.given_covariates}
            graph.graph.update(unused | self._remarks_by_graph[k])
        return graphs

    def with_gaps(self, graphs: Any, unobserved: Array) -> Any:
        """Mark these dyads as unobserved on the graphs from ``graph``, as a reader would."""
        gaps = self.pairs_by_network(unobserved)
        for graph, pairs in zip(self.each(graphs, "The graphs"), gaps, strict=True):
            if pairs:
                graph.remove_edges_from(pairs)
                as_read = {x: own.get(marks.LABEL_AS_READ, x) for x, own in graph.nodes.items()}
                graph.graph[marks.MISSING] = [(as_read[a], as_read[b]) for a, b in pairs]
        return graphs

    def covariate(self, name: str) -> list[Any]:
        """For each network, a covariate from ``covariates`` or else from the graph's attributes."""
        if name not in self.given_covariates:
            if lacking := [k for k, own in enumerate(self.carried) if name not in own]:
                raise FormulaError(self._no_covariate(name, lacking))
            return [
                self._copied(name, own[name]) if is_foreign(own[name]) else own[name]
                for own in self.carried
            ]
        if isinstance(given := self.given_covariates[name], list):
            return self.each(given, f"Covariate {name!r}")
        return [given] * len(self.numbers)

    @property
    def previous(self) -> Array | None:
        return self.earlier.get(1)

    def after(self, history: Sequence[Array]) -> Self:
        """A transition from these ties, with the latest last, in which nothing has changed yet."""
        return self.having(earlier=dict(enumerate(reversed(history), 1)), ties=history[-1])

    def leaving_out(self, sites: Array) -> Self:
        """The same transitions, with these dyads held as they are."""
        structural, unobserved = np.union1d(self.structural, sites), self.unobserved
        return self.having(
            left_out=sites, structural=structural, unobserved=np.setdiff1d(unobserved, sites)
        )

    def having(self, **dyads: Array | Mapping[int, Array]) -> Self:
        """A copy in which these attributes hold other dyads."""
        network = copy.copy(self)
        vars(network).update(dyads)
        return network

    def _no_covariate(self, name: str, lacking: list[int]) -> str:
        if len(lacking) < len(self.carried):
            return f"Only some graphs carry the covariate {name}; pass it in covariates=."
        known = [*self.given_covariates, *self.carried[0]]
        hint = suggestion(name, known) if known else ""
        return f"No covariate is called {name}; pass it in covariates=. {hint}"

    @staticmethod
    def _carried_by(graph: nx.Graph) -> dict[Any, Any]:
        return {name: _snapshot(x) for name, x in graph.graph.items() if is_covariate(x)}

    def _copied(self, name: str, given: Any) -> Any:
        """A covariate that later changes cannot reach, with any table as a DataFrame."""
        if isinstance(given, list | tuple):
            return [self._copied(name, part) for part in given]
        if is_foreign(given):
            nodes = {label for own in self.numbers for label in own}
            given = as_node_matrix(given, nodes, f"Covariate {name!r}")
        return _snapshot(given)


def is_covariate(value: Any) -> bool:
    return isinstance(value, nx.Graph | pd.DataFrame) or is_foreign(value)


def is_same(one: Any, other: Any) -> bool:
    """Whether two attributes agree. Either may be a covariate."""
    one, other = as_pandas(one), as_pandas(other)
    if isinstance(one, nx.Graph) and isinstance(other, nx.Graph):
        return bool(one.adj == other.adj)
    if isinstance(one, pd.DataFrame) and isinstance(other, pd.DataFrame):
        return bool(one.equals(other))
    if is_covariate(one) or is_covariate(other):
        return False
    return str(one) == str(other) or (
        isinstance(one, Real) and isinstance(other, Real) and one == other
    )


def _snapshot(covariate: Any) -> Any:
    """A copy, without the covariates that a graph carries in its turn."""
    if not isinstance(covariate, nx.Graph):
        return copy.deepcopy(covariate)
    graph = covariate.copy()
    graph.graph = {name: x for name, x in graph.graph.items() if not is_covariate(x)}
    return graph


def _own_attributes(graph: nx.Graph, bipartite: str | None) -> dict[Any, Any]:
    """Those that hold for any ties on these nodes."""
    own = {name: x for name, x in graph.graph.items() if pd.api.types.is_scalar(x)}
    for mark in (marks.NOTES, marks.WARNINGS):
        own.pop(mark, None)
    if own.get(marks.TWO_MODE) != bipartite:
        own.pop(marks.TWO_MODE, None)
    for mark in (marks.ZEROS, marks.ONES):
        if marks.marked_pairs(graph, mark):
            own[mark] = tuple(map(tuple, graph.graph[mark]))
    return own


def _remarks_of(graph: nx.Graph) -> dict[str, str]:
    return {
        mark: graph.graph[mark] for mark in (marks.NOTES, marks.WARNINGS) if mark in graph.graph
    }


def _second_modes(graphs: list[nx.Graph], attribute: Any, is_stated: bool) -> list[set[Hashable]]:
    try:
        return [set() if attribute is None else second_mode(g, attribute) for g in graphs]
    except DataError as error:
        if is_stated:
            raise
        which = "The network is" if len(graphs) == 1 else "Networks of this list are"
        raise DataError(
            f'{which} marked as two-mode, in graph.graph["{marks.TWO_MODE}"]. {error} For a '
            "one-mode model, pass bipartite=False."
        ) from None


def _check_alike(graphs: list[nx.Graph]) -> None:
    if not graphs:
        raise DataError("The list of networks is empty.")
    if len({graph.is_directed() for graph in graphs}) > 1:
        raise DataError("The networks must all be directed, or all undirected.")
    if (n := sum(map(len, graphs))) > MAX_NODES:
        raise DataError(f"The networks have {n:,} nodes in all; the limit is {MAX_NODES:,}.")
