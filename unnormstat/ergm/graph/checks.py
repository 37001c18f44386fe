"""Checks on one graph as the user gave it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, listing, quoted, suggestion
from unnormstat.ergm.graph.marks import DISTINCT_IDS, check_unobserved

MAX_NODES = 2_000_000


def simple_graph(graph: Any) -> nx.Graph:
    """Refuse anything but a simple graph whose nodes can be told apart."""
    if type(graph).__module__.partition(".")[0] == "igraph" and hasattr(graph, "get_edgelist"):
        graph = _from_igraph(graph)
    if not isinstance(graph, nx.Graph):
        raise DataError(
            f"The network must be a networkx or igraph graph, not {type(graph).__name__}. Read an "
            "edge list with read_network, or a matrix with read_adjacency."
        )
    if not 2 <= len(graph) <= MAX_NODES:
        raise DataError(f"The network has {len(graph):,} nodes; a model takes 2 to {MAX_NODES:,}.")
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
    check_unobserved(graph)
    return graph


def check_ids(ids: Iterable[Hashable], graphs: Iterable[nx.Graph]) -> None:
    """Refuse ids, from these graphs, that look like several spellings of one."""
    if not any(graph.graph.get(DISTINCT_IDS) for graph in graphs) and (alike := lookalikes(ids)):
        raise DataError(
            f"These node ids differ only by case, spaces or type: {listing(map(quoted, alike), 3)}."
            " Spell each one way, with nx.relabel_nodes. If they are different nodes, set "
            f'graph.graph["{DISTINCT_IDS}"] = True.'
        )


def checked_graph(graph: Any) -> nx.Graph:
    """A ``simple_graph`` in which every edge is plainly a tie."""
    graph = simple_graph(graph)
    weights = graph.edges(data="weight", default=1)
    if odd := [edge for edge in weights if not (isinstance(edge[2], Real) and float(edge[2]) > 0)]:
        raise DataError(
            f"{len(odd)} edges have a weight that is not a positive number, such as "
            f"{quoted(odd, 3)}. Remove those that are not ties; list unobserved ones in "
            "missing_dyads."
        )
    return graph


def _from_igraph(graph: Any) -> nx.Graph:
    """Nodes are labelled by their ``name`` if they have one. Repeated ties stay, to be refused."""
    labels = graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount())
    if repeats := [label for label, count in Counter(labels).items() if count > 1 or label is None]:
        raise DataError(f"Each vertex needs a name of its own, unlike {quoted(repeats)}.")
    converted = nx.MultiDiGraph() if graph.is_directed() else nx.MultiGraph()
    converted.graph.update({name: graph[name] for name in graph.attributes()})
    converted.add_nodes_from((labels[node.index], node.attributes()) for node in graph.vs)
    for tie in graph.es:
        data = {name: value for name, value in tie.attributes().items() if value is not None}
        converted.add_edges_from([(labels[tie.source], labels[tie.target], data)])
    return converted


def stated_levels(graph: nx.Graph) -> Mapping[Any, Any]:
    """The order of each Categorical node column, where the readers put it."""
    levels = graph.graph.get("levels")
    return levels if isinstance(levels, Mapping) else {}


def second_mode(graph: nx.Graph, attribute: Any) -> set[Hashable]:
    """The nodes with the higher of the attribute's two values."""
    if not isinstance(attribute, str):
        raise DataError(
            f"bipartite must name the node attribute that gives the mode, not be {attribute!r}."
        )
    if graph.is_directed():
        raise DataError("A two-mode network must be undirected. Use graph.to_undirected().")
    modes = dict(graph.nodes(data=attribute))
    known = dict.fromkeys(key for _, data in graph.nodes(data=True) for key in data)
    if attribute not in known:
        raise DataError(f"No node has the attribute {attribute!r}. {suggestion(attribute, known)}")
    if absent := [node for node, mode in modes.items() if not is_given(mode)]:
        raise DataError(f"The mode, {attribute!r}, is missing for the nodes {quoted(absent)}.")
    values = list(dict.fromkeys(modes.values()))
    if len(values) != 2 or isinstance(values[0], str) != isinstance(values[1], str):
        raise DataError(
            f"The mode, {attribute!r}, must take two values of one type, not {quoted(values)}."
        )
    if within := [(a, b) for a, b in graph.edges() if modes[a] == modes[b]]:
        raise DataError(
            f"{len(within)} ties join nodes of the same mode, such as {quoted(within, 3)}. Remove "
            "them, or correct the modes."
        )
    higher = max(
        values, key=lambda mode: (mode.casefold(), mode) if isinstance(mode, str) else mode
    )
    return {node for node, mode in modes.items() if mode == higher}


# Levels and node ids that differ only by case, spaces or type, and so are likely to be slips.


_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")


def is_given(value: Any) -> bool:
    """Whether an attribute holds a single value, which is neither missing nor blank."""
    if isinstance(value, str):
        return bool(value.strip())
    return pd.api.types.is_scalar(value) and not pd.isna(value)


def lookalikes(values: Iterable[Hashable]) -> list[list[Any]]:
    """The groups of distinct values that read alike."""
    distinct = dict.fromkeys(values)
    is_text = [isinstance(value, str) for value in distinct]
    if not any(is_text):
        return []
    groups, has_other_types = defaultdict(list), not all(is_text)
    for value in distinct:
        groups[_as_read(value, has_other_types)].append(value)
    return [group for group in groups.values() if len(group) > 1]


def _as_read(value: Any, has_other_types: bool) -> Any:
    if isinstance(value, Real) and not isinstance(value, bool | np.bool_):
        return value
    text = " ".join(unicodedata.normalize("NFC", str(value)).lower().split())
    # Among text alone, "1.1" and "1.10" may well be two codes; and "007" is a code anywhere.
    if has_other_types and _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text
