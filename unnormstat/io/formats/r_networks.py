"""The networks of statnet and igraph, as R stores them, as networkx graphs."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import pandas as pd

from unnormstat.io.formats.r_objects import Converter, Unread, as_labels
from unnormstat.io.graphs import mark_dyads
from unnormstat.io.ties import node_count

Record = dict[Any, Any]
_STATNET_SETTINGS = ("n", "mnext", "directed", "hyper", "loops", "multiple", "bipartite")


def _network(r: Converter, item: Any) -> nx.Graph:
    """The lists ``gal``, ``val`` and ``mel`` hold the network, its vertices and its edges."""
    parts = r.members(item)
    if not {"gal", "val", "mel"} <= parts.keys():
        raise Unread("a network of another package than statnet's")
    own = r.members(parts["gal"])
    settings = {name: any(r.values(own.get(name))) for name in ("directed", "hyper")}
    if settings.get("hyper"):
        raise Unread("a hypergraph")
    levels: Record = {}
    nodes = [_record(r, vertex, levels) for vertex in parts["val"].value or []]
    ties: list[tuple[int, int, Record]] = []
    unobserved: list[tuple[int, int, Record]] = []
    for edge in parts["mel"].value or []:
        if fields := r.members(edge):  # a deleted edge leaves NULL in its place
            tail, head = (int(r.values(fields[end])[0]) - 1 for end in ("outl", "inl"))
            data = _record(r, fields["atl"], {})
            (unobserved if data.pop("na", False) else ties).append((tail, head, data))
    n_first = int(sum(r.values(own.get("bipartite"))))
    for k, data in enumerate(nodes):
        data.pop("na", None)
        data.update({"bipartite": int(k >= n_first)} if n_first else {})
    rest = {name: r.part(x, name) for name, x in own.items() if name not in _STATNET_SETTINGS}
    graph = _graph(nodes, "vertex.names", ties, settings["directed"], rest, levels, n_first > 0)
    labels = list(graph)
    pairs = dict.fromkeys((labels[a], labels[b]) for a, b, _ in unobserved if a != b)
    mark_dyads(graph, {"missing_dyads": [pair for pair in pairs if not graph.has_edge(*pair)]})
    return graph


def _record(r: Converter, item: Any, levels: Record) -> Record:
    """The attributes that are not NA. The order of a factor goes in ``levels``."""
    record = {}
    for name, part in r.members(item).items():
        values = r.values(part)
        is_plain = len(values) == 1 and (not part.info.object or r.attribute(part, "levels"))
        if (value := values[0] if is_plain else r.part(part, name)) is not None:
            record[name] = value
        if part.info.object and (order := r.attribute(part, "levels")):
            levels[name] = order
    return record


def _igraph(r: Converter, item: Any) -> nx.Graph:
    """A list of the size, the direction, the ends from 0, four indexes, and the attributes."""
    if len(item.value) < 9 or len(item.value[8].value or []) < 4:
        raise Unread("an igraph graph of an unknown version: save it as GraphML")
    (n,), (is_directed,), tails, heads = map(r.values, item.value[:4])
    own, of_nodes, of_ties = map(r.members, item.value[8].value[1:4])

    def records(columns: Record, count: int) -> list[Record]:
        rows: list[Record] = [{} for _ in range(count)]
        for name, column in columns.items():
            for row, value in zip(
                rows, r.values(column) or r.part(column, name) or [], strict=False
            ):
                row.update({} if value is None else {name: value})
        return rows

    nodes = records(of_nodes, node_count(n))
    ties = list(zip(map(int, tails), map(int, heads), records(of_ties, len(tails)), strict=True))
    modes = [data.get("type") for data in nodes]  # which marks two modes, if it is logical
    is_two_mode = all(isinstance(mode, bool) for mode in modes) and len(set(modes)) == 2
    if is_two_mode := is_two_mode and all(modes[a] != modes[b] for a, b, _ in ties):
        nodes = [data | {"bipartite": int(data["type"])} for data in nodes]
    levels = {name: order for name, x in of_nodes.items() if (order := r.attribute(x, "levels"))}
    attributes = {name: r.part(x, name) for name, x in own.items()}
    return _graph(nodes, "name", ties, is_directed, attributes, levels, is_two_mode)


def _graph(
    nodes: list[Record],
    caption: str,
    ties: list[tuple[int, int, Record]],
    is_directed: bool,
    attributes: Record,
    levels: Record,
    is_two_mode: bool,
) -> nx.Graph:
    """As R has it, with any loops and repeated ties, which a model will refuse."""
    dyads = {(a, b) if is_directed else frozenset((a, b)) for a, b, _ in ties}
    kinds = (nx.MultiGraph, nx.MultiDiGraph) if len(dyads) < len(ties) else (nx.Graph, nx.DiGraph)
    graph = kinds[is_directed]()
    labels = as_labels([data.get(caption) for data in nodes])
    if None in labels or len(set(labels)) < len(labels):
        if any(label is not None for label in labels):
            said = f"Nodes are numbered, as {caption!r} does not tell them apart."
            graph.graph["reading_notes"] = said
        labels = list(range(1, len(nodes) + 1))
    else:
        nodes = [{name: x for name, x in data.items() if name != caption} for data in nodes]
        levels.pop(caption, None)
    graph.add_nodes_from(zip(labels, nodes, strict=True))
    graph.add_edges_from((labels[a], labels[b], data) for a, b, data in ties)

    modes = [[x for x, k in graph.nodes(data="bipartite") if k == mode] for mode in (0, 1)]
    for name, value in attributes.items():
        # R matches a network's own matrix to its vertices by position.
        for rows, columns in (labels, labels), modes:
            is_dyadic = isinstance(value, pd.DataFrame) and value.shape == (len(rows), len(columns))
            if is_dyadic and ({*value.index}, {*value.columns}) != ({*rows}, {*columns}):
                value = pd.DataFrame(value.to_numpy(), rows, columns)
        if value is not None:
            graph.graph[name] = value
    graph.graph.update({"levels": levels} if levels else {})
    graph.graph.update({"two_mode": "bipartite"} if is_two_mode else {})
    return graph


def _refused(advice: str) -> Callable[[Converter, Any], Any]:
    def refuse(r: Converter, item: Any) -> Any:
        raise Unread(advice)

    return refuse


#: An object takes the first of its own classes that is here. The refused are networks too.
MAKERS = {
    "network": _network,
    "igraph": _igraph,
    "networkDynamic": _refused("a network over time: save the list that get.networks() gives"),
    "combined_networks": _refused("several networks in one: save the list of them"),
    "networkLite": _refused("a networkLite: save what to_network_networkLite() gives"),
}
