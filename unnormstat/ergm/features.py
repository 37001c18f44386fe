"""The distributions that statnet's ``gof`` compares."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from unnormstat.core.arrays import Array
from unnormstat.ergm.constraints.parse import row_degrees
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of

# In a larger network, distances are measured from a fixed, evenly spread sample of the nodes.
_MOST_NODES_FOR_ALL_PAIRS = 2000
_SAMPLED_SOURCES = 200
_CELLS_AT_ONCE = 4_000_000


def features(network: Network, ties: Array) -> dict[str, pd.DataFrame]:
    n, (tails, heads) = network.n, nodes_of(ties)
    matrix = sparse.csr_matrix((np.ones(len(ties), np.int64), (tails, heads)), shape=(n, n))
    matrix = matrix if network.is_directed else matrix + matrix.T
    degrees = row_degrees(ties, n, network.is_directed)
    if network.is_directed:
        by_title = {"In-degree": degrees[n:], "Out-degree": degrees[:n]}
    elif network.n_first:
        first, second = np.split(degrees, [network.n_first])
        by_title = {"Degree in mode 1": first, "Degree in mode 2": second}
    else:
        by_title = {"Degree": degrees}
    tables = {title: _table(np.bincount(x), "degree") for title, x in by_title.items()}

    two_paths = matrix @ matrix
    if network.n_first:
        # The ends of a tie are of different modes, so they never share a partner.
        counts = np.bincount(sparse.triu(two_paths, 1).data, minlength=1)
        sizes = np.bincount(2 * network.network_of + network.is_second)
        counts[0] = (sizes * (sizes - 1) // 2).sum() - counts[1:].sum()
        tables["Shared partners within a mode"] = _table(counts, "shared partners")
    else:
        shared = np.asarray(two_paths[tails, heads]).ravel() if len(ties) else ties
        tables["Edgewise shared partners"] = _table(
            np.bincount(shared, minlength=1), "shared partners"
        )
    return tables | _distances(network, matrix)


def _table(counts: Array, name: str) -> pd.DataFrame:
    return pd.DataFrame([counts], columns=pd.RangeIndex(len(counts), name=name))


def _distances(network: Network, matrix: sparse.csr_matrix) -> dict[str, pd.DataFrame]:
    """How many pairs in one network are each distance apart; infinite if no path joins them."""
    n, sources, title = network.n, np.arange(network.n), "Geodesic distance"
    if is_sampled := n > _MOST_NODES_FOR_ALL_PAIRS:
        sources = np.linspace(0, n - 1, _SAMPLED_SOURCES).astype(int)
        title += f" from {_SAMPLED_SOURCES} nodes"
    counts = np.zeros(n, np.int64)
    for some in np.array_split(sources, min(len(sources), 1 + len(sources) * n // _CELLS_AT_ONCE)):
        distances = dijkstra(matrix, indices=some, unweighted=True)
        counts += np.bincount(distances[np.isfinite(distances)].astype(int), minlength=n)
    pairs = np.bincount(network.network_of)[network.network_of[sources]].sum()
    found = np.r_[np.trim_zeros(counts, "b")[1:], pairs - counts.sum()]
    if not (network.is_directed or is_sampled):
        found //= 2
    columns = pd.Index([*range(1, len(found)), np.inf], dtype=float, name="distance")
    return {title: pd.DataFrame([found], columns=columns)}
