"""Further data: ties and unobserved dyads on a model's own nodes, or other networks."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_node_matrix, is_foreign
from unnormstat.ergm.graph.checks import checked_graph, simple_graph
from unnormstat.ergm.graph.network import Network, check_labelled, is_same


def encode(network: Network, data: Any) -> tuple[Array, Array]:
    """``data`` is a graph or a labelled matrix with NaN where unobserved, for each network."""
    given = zip(network.each(data, "The data"), network.numbers, strict=True)
    parts = [as_node_matrix(part, nodes, "The matrix") for part, nodes in given]
    ties, gaps = zip(
        *(
            (from_matrix if isinstance(part, pd.DataFrame) else _from_graph)(network, k, part)
            for k, part in enumerate(parts)
        ),
        strict=True,
    )
    network.check_modes(network.joined(ties), "A tie")
    unobserved = network.joined(gaps)
    return np.setdiff1d(network.joined(ties), unobserved), unobserved


def _from_graph(network: Network, network_number: int, graph: Any) -> tuple[Array, Array]:
    graph = alike(network, checked_graph(graph))
    if difference := _difference(network, network_number, graph):
        raise DataError(f"{difference} Build a new ERGM for it.")
    ties = network.sites(graph.edges(), network_number)
    return ties, network.marked_missing(graph, network_number)


def alike(network: Network, graph: nx.Graph) -> nx.Graph:
    if graph.is_directed() != network.is_directed:
        raise DataError("This graph and the model's network must both be directed, or neither.")
    return graph


def _difference(network: Network, network_number: int, graph: nx.Graph) -> str | None:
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
    used = [name for name in ours if name in network.basis.consulted and name in graph.graph]
    if changed := [name for name in used if not is_same(ours[name], graph.graph[name])]:
        return f"This graph has another {quoted(changed)} than the model's network."
    structural = network.marked_structural(graph, network_number)
    if len(free := np.setdiff1d(structural, network.structural)):
        return (
            "This graph has structural dyads that the model's network lacks, such as "
            f"{quoted(network.pairs(free), 3)}."
        )
    return None


def other_networks(network: Network, data: Any) -> tuple[Any, dict[str, Any]] | None:
    """Graphs with nodes or attributes of their own, and the covariates that they share with the
    fitted ones. None if the data are only other ties on the fitted nodes.
    """
    is_list = isinstance(data, list | tuple)
    parts = list(data) if is_list else [data]
    if not parts or any(isinstance(part, pd.DataFrame) or is_foreign(part) for part in parts):
        return None
    graphs = [alike(network, simple_graph(part)).copy() for part in parts]
    if (is_list, len(graphs)) == (network.is_list, len(network.numbers)) and not any(
        _difference(network, k, graph) for k, graph in enumerate(graphs)
    ):
        return None
    covariates = {}
    for name in sorted(network.basis.consulted - {"n"}):
        shared = network.given_covariates.get(name)
        if all(name in graph.graph for graph in graphs):
            continue
        if isinstance(shared, list | None) or not (network.is_list or _are_draws(network, graphs)):
            raise DataError(
                f"The formula uses {name!r}, and these are not the fitted networks. Give each "
                f'its own, in graph.graph["{name}"].'
            )
        own = [graph.graph.get(name, shared) for graph in graphs]
        covariates[name] = own if is_list else own[0]
    for graph in graphs:
        graph.graph = {"levels": network.levels} | graph.graph
    return graphs if is_list else graphs[0], covariates


def _are_draws(network: Network, graphs: list[nx.Graph]) -> bool:
    return not any(_difference(network, 0, graph) for graph in graphs)


def from_matrix(network: Network, network_number: int, table: pd.DataFrame) -> tuple[Array, Array]:
    """The matrix is square or, for two modes, may have a row for each node of the first."""
    number, is_second = network.numbers[network_number], network.is_second
    check_labelled(table, list(number), "The matrix")
    is_square = not network.n_first or len(table) == len(number)
    _check_nodes(table.index, [x for x in number if is_square or not is_second[number[x]]])
    _check_nodes(table.columns, [x for x in number if is_square or is_second[number[x]]])
    rows, columns = (np.array([number[x] for x in axis]) for axis in table.axes)
    try:
        matrix = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError("An adjacency matrix may hold only 0, 1 and NaN.") from None
    matrix = matrix[np.ix_(np.argsort(rows), np.argsort(columns))]
    rows, columns = np.sort(rows), np.sort(columns)
    if not np.isin(matrix[~np.isnan(matrix)], (0, 1)).all():
        raise DataError("An adjacency matrix may hold only 0, 1 and NaN.")
    if is_square and not (network.is_directed or np.array_equal(matrix, matrix.T, equal_nan=True)):
        raise DataError("The network is undirected, so its matrix must be symmetric.")
    if (loops := (matrix == 1) & (rows[:, None] == columns)).any():
        nodes = [network.labels[node] for node in rows[loops.any(axis=1)]]
        raise DataError(f"The matrix has self-loops at {quoted(nodes)}. Set its diagonal to 0.")
    side = is_second if network.n_first else np.arange(network.n)
    is_unobserved = np.isnan(matrix) & (side[rows, None] != side[columns])
    ties, unobserved = (
        np.unique(network.sites_at(rows[i], columns[j]))
        for i, j in (np.nonzero(matrix == 1), np.nonzero(is_unobserved))
    )
    return ties, unobserved


def _check_nodes(labels: Any, wanted: Any) -> None:
    if (odd := set(labels) ^ set(wanted)) or len(labels) != len(wanted):
        raise DataError(
            f"The nodes must be the model's, each once. These are not shared: {quoted(odd)}."
        )
