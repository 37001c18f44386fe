"""Networks from edge lists and graph files."""

from collections import Counter
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, check_choice, check_flag, quoted, warn
from unnormstat.core.frames import as_pandas
from unnormstat.io.edge_lists import Ties, read_edge_list
from unnormstat.io.graph_formats import is_graph_file, read_graph_file
from unnormstat.io.nodes import NodeTable, Written, add_nodes, check_distinct, read_nodes
from unnormstat.io.text import as_path, is_path
from unnormstat.io.values import is_number


def read_network(
    edges: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    duplicates: str = "raise",
) -> nx.Graph:
    """Read an edge list, or a GraphML, GML or Pajek file, as a networkx graph.

    Parameters
    ----------
    edges : path or DataFrame
        In an edge list the ends are the columns named source and target (or from and to), or
        else the first two. Other columns become attributes of the ties.
    nodes : path, DataFrame or list, optional
        A row for each node, isolates included: its id first, and then its attributes.
    directed : bool, optional
        An edge list is undirected unless told. A graph file says so itself.
    self_loops : {"raise", "drop"}
    duplicates : {"raise", "drop", "merge"}
        Of a repeated tie, ``"drop"`` keeps the first listing and ``"merge"`` adds up the weights.
        An undirected tie listed once each way is not a repeat.
    """
    check_options(directed, self_loops)
    check_choice("duplicates", duplicates, ("raise", "drop", "merge"))
    edges = as_pandas(edges)
    if not (is_path(edges) or isinstance(edges, pd.DataFrame)):
        raise TypeError(f"edges must be a path or a DataFrame, not {type(edges).__name__}.")
    table = read_nodes(nodes)
    if is_path(edges) and is_graph_file(as_path(edges)):
        return _from_graph(read_graph_file(as_path(edges)), table, directed, self_loops, duplicates)

    ties = read_edge_list(edges, table)
    if not ties.tails and table is None:
        raise DataError("The edge list has no ties. For a network without any, pass nodes= too.")
    graph = nx.DiGraph() if directed else nx.Graph()
    used = dict.fromkeys(node for tie in zip(ties.tails, ties.heads, strict=True) for node in tie)
    n_both_ways = _add_ties(
        graph, ties, add_nodes(graph, list(used), table), self_loops, duplicates
    )
    if table is None:
        warn("An edge list cannot show isolates, and they change the estimates. Pass nodes= too.")
    if directed is None and 0 < n_both_ways < graph.number_of_edges():
        warn(
            f"{n_both_ways} of {graph.number_of_edges()} ties are listed both ways, as in a "
            "directed network, but were read as undirected. Pass directed=True or directed=False."
        )
    return graph


def check_options(directed: bool | None, self_loops: str) -> None:
    if directed is not None:
        check_flag("directed", directed)
    check_choice("self_loops", self_loops, ("raise", "drop"))


def _from_graph(
    source: nx.MultiGraph,
    table: NodeTable | None,
    directed: bool | None,
    self_loops: str,
    duplicates: str,
) -> nx.Graph:
    if directed is not None and directed != source.is_directed():
        raise DataError(
            f"The file says that the network is {'undirected' if directed else 'directed'}. Leave "
            "directed= out, and convert the graph with to_directed() or to_undirected()."
        )
    graph = nx.DiGraph() if source.is_directed() else nx.Graph()
    written = {node: Written(str(node).strip()) for node in source}
    check_distinct(list(written.values()), "the file")
    label = add_nodes(graph, list(written.values()), table, are_declared=True)
    label = {node: label[written[node]] for node in source}
    for node, data in source.nodes(data=True):
        graph.nodes[label[node]].update(data | graph.nodes[label[node]])
    listed = list(source.edges(data=True))
    ties = Ties(*([tie[k] for tie in listed] for k in range(3)))
    _add_ties(graph, ties, label, self_loops, duplicates, is_order_known=False)
    return graph


def _add_ties(
    graph: nx.Graph,
    ties: Ties,
    label: dict[Any, Any],
    self_loops: str,
    duplicates: str,
    *,
    is_order_known: bool = True,
) -> int:
    """Check and add the ties, and count the undirected ones that were listed each way."""
    rows = zip(ties.tails, ties.heads, ties.data, strict=True)
    listed = [(label[a], label[b], data) for a, b, data in rows]
    check_loops([a for a, b, _ in listed if a == b], self_loops)
    listed = [(a, b, data) for a, b, data in listed if a != b]
    check_weights([(a, b, data["weight"]) for a, b, data in listed if "weight" in data])

    counts = Counter((a, b) for a, b, _ in listed)
    # networkx forgets which way round a graph file wrote an undirected tie.
    most = 2 if not (is_order_known or graph.is_directed()) and {*counts.values()} == {2} else 1
    if duplicates == "raise" and (repeats := [pair for pair, n in counts.items() if n > most]):
        raise DataError(
            f"{len(repeats)} ties are listed more than once: {quoted(repeats, 4)}. Pass "
            "duplicates='merge' to count each once."
        )
    once: dict[tuple[Any, Any], dict[Any, Any]] = {}
    for a, b, data in listed:
        if (a, b) not in once:
            once[a, b] = dict(data)
        elif duplicates == "merge" and "weight" in data:
            once[a, b]["weight"] = once[a, b].get("weight", 1) + data["weight"]
    for (a, b), data in once.items():
        if graph.has_edge(a, b):
            _join_directions(graph[a][b], data, (a, b), duplicates)
        else:
            graph.add_edges_from([(a, b, data)])
    return len(once) - graph.number_of_edges()


def _join_directions(
    kept: dict[Any, Any], other: dict[Any, Any], pair: tuple[Any, Any], duplicates: str
) -> None:
    if kept.get("weight") != other.get("weight") and duplicates == "raise":
        raise DataError(
            f"The tie {pair} has weight {other.get('weight')} one way and {kept.get('weight')} the "
            "other. Pass directed=True, or duplicates='merge' to add them."
        )
    if kept.get("weight") != other.get("weight") and duplicates == "merge":
        kept["weight"] += other["weight"]


def check_loops(looped: list[Any], self_loops: str) -> None:
    if looped and self_loops == "raise":
        raise DataError(
            f"There are {len(looped)} self-loops, at {quoted(dict.fromkeys(looped))}. Pass "
            "self_loops='drop' to leave them out."
        )


def check_weights(weighted: list[tuple[Any, Any, Any]]) -> None:
    odd = [tie for tie in weighted if not (isinstance(tie[2], Real) and 0 < float(tie[2]) < np.inf)]
    if odd:
        odd.sort(key=lambda tie: is_number(str(tie[2])))  # one word makes a whole column text
        raise DataError(
            f"{len(odd)} ties have a weight that is not a positive number: {quoted(odd, 3)}. "
            "Remove those that are not ties, and give unobserved ones to ERGM as missing_dyads."
        )
