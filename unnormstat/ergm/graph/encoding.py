"""Further data: ties and unobserved dyads on a model's own nodes, or other networks."""

from collections.abc import Set
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_node_matrix, is_foreign
from unnormstat.ergm.graph.checks import checked_graph, simple_graph
from unnormstat.ergm.graph.dyad_values import DyadValues, read_table
from unnormstat.ergm.graph.network import Network, is_same
from unnormstat.ergm.graph.sites import site_of

_NOT_BINARY = "An adjacency matrix may hold only 0, 1 and NaN."


def encode(network: Network, data: Any, consulted: Set[str] = frozenset()) -> tuple[Array, Array]:
    """``data`` is a graph or a labelled matrix with NaN where unobserved, for each network.

    It may not change the covariates and graph attributes that the formula ``consulted``.
    """
    given = zip(network.each(data, "The data"), network.numbers, strict=True)
    parts = [as_node_matrix(part, nodes, "The matrix") for part, nodes in given]
    ties, gaps = zip(
        *(
            from_matrix(network, k, part)
            if isinstance(part, pd.DataFrame)
            else _from_graph(network, k, part, consulted)
            for k, part in enumerate(parts)
        ),
        strict=True,
    )
    network.check_modes(network.joined(ties), "A tie")
    unobserved = network.joined(gaps)
    return np.setdiff1d(network.joined(ties), unobserved), unobserved


def _from_graph(
    network: Network, network_number: int, graph: Any, consulted: Set[str]
) -> tuple[Array, Array]:
    graph = alike(network, checked_graph(graph))
    if difference := _difference(network, network_number, graph, consulted):
        raise DataError(f"{difference} Build a new ERGM for it.")
    ties = network.sites(graph.edges(), network_number)
    return ties, network.marked_missing(graph, network_number)


def alike(network: Network, graph: nx.Graph) -> nx.Graph:
    if graph.is_directed() != network.is_directed:
        raise DataError("This graph and the model's network must both be directed, or neither.")
    return graph


def _difference(
    network: Network, network_number: int, graph: nx.Graph, consulted: Set[str]
) -> str | None:
    """What makes the graph another network, and not only other ties on this one."""
    numbers = network.numbers[network_number]
    if odd := numbers.keys() ^ set(graph):
        return f"This graph does not have the model's nodes. These are not shared: {quoted(odd)}."
    for label, node in numbers.items():
        ours, theirs = network.node_data[node], graph.nodes[label]
        if changed := [k for k in ours if k in theirs and str(theirs[k]) != str(ours[k])]:
            return f"Node {label!r} has another {quoted(changed)} than in the model's network."
    own = network.graph_data[network_number] | network.carried[network_number]
    given = {
        name: x[network_number] if isinstance(x, list) else x
        for name, x in network.given_covariates.items()
    }
    ours = given | own
    used = [name for name in ours if name in consulted and name in graph.graph]
    if changed := [name for name in used if not is_same(ours[name], graph.graph[name])]:
        return f"This graph has another {quoted(changed)} than the model's network."
    structural = network.marked_structural(graph, network_number)
    if len(free := np.setdiff1d(structural, network.structural)):
        return (
            "This graph has structural dyads that the model's network lacks, such as "
            f"{quoted(network.pairs(free), 3)}."
        )
    return None


def other_networks(
    network: Network, data: Any, consulted: Set[str]
) -> tuple[Any, dict[str, Any]] | None:
    """Graphs with nodes or attributes of their own, and the covariates that they share with the
    fitted ones. None if the data are only other ties on the fitted nodes.
    """
    is_list = isinstance(data, list | tuple)
    parts = list(data) if is_list else [data]
    if not parts or any(isinstance(part, pd.DataFrame) or is_foreign(part) for part in parts):
        return None
    graphs = [alike(network, simple_graph(part)).copy() for part in parts]
    if (is_list, len(graphs)) == (network.is_list, len(network.numbers)) and not any(
        _difference(network, k, graph, consulted) for k, graph in enumerate(graphs)
    ):
        return None
    covariates = {}
    for name in sorted(consulted - {"n"}):
        shared = network.given_covariates.get(name)
        if all(name in graph.graph for graph in graphs):
            continue
        if isinstance(shared, list | None) or not (
            network.is_list or _are_draws(network, graphs, consulted)
        ):
            raise DataError(
                f"The formula uses {name!r}, and these are not the fitted networks. Give each "
                f'its own, in graph.graph["{name}"].'
            )
        own = [graph.graph.get(name, shared) for graph in graphs]
        covariates[name] = own if is_list else own[0]
    for graph in graphs:
        graph.graph = {"levels": network.levels} | graph.graph
    return graphs if is_list else graphs[0], covariates


def _are_draws(network: Network, graphs: list[nx.Graph], consulted: Set[str]) -> bool:
    return not any(_difference(network, 0, graph, consulted) for graph in graphs)


def _cells(network: Network, network_number: int, table: pd.DataFrame) -> DyadValues:
    """The matrix is square or, for two modes, may have a row for each node of the first."""
    number, is_second = network.numbers[network_number], network.is_second
    is_square = not network.n_first or len(table) == len(number)
    _check_nodes(table.index, [x for x in number if is_square or not is_second[number[x]]])
    _check_nodes(table.columns, [x for x in number if is_square or is_second[number[x]]])
    try:
        table = pd.DataFrame(table.to_numpy(float, na_value=np.nan), table.index, table.columns)
    except (TypeError, ValueError):
        raise DataError(_NOT_BINARY) from None
    return read_table(network, network_number, table, "The matrix", number)


def from_matrix(network: Network, network_number: int, table: pd.DataFrame) -> tuple[Array, Array]:
    tails, heads, values = _cells(network, network_number, table)
    is_tie, is_unknown = values == 1, np.isnan(values)
    if not (is_tie | is_unknown).all():
        raise DataError(_NOT_BINARY)
    for own in () if network.is_directed else (is_tie, is_unknown):
        if not np.isin(site_of(heads[own], tails[own]), site_of(tails[own], heads[own])).all():
            raise DataError("The network is undirected, so its matrix must be symmetric.")
    if len(loops := tails[is_tie & (tails == heads)]):
        nodes = [network.labels[node] for node in np.sort(loops)]
        raise DataError(f"The matrix has self-loops at {quoted(nodes)}. Set its diagonal to 0.")
    side = network.is_second if network.n_first else np.arange(network.n)
    sites = network.sites_at(tails, heads)
    return np.unique(sites[is_tie]), np.unique(sites[is_unknown & (side[tails] != side[heads])])


def _check_nodes(labels: Any, wanted: Any) -> None:
    if (odd := set(labels) ^ set(wanted)) or len(labels) != len(wanted):
        raise DataError(
            f"The nodes must be the model's, each once. These are not shared: {quoted(odd)}."
        )
