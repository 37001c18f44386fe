"""The counts behind goodness of fit, against networkx and matrix products."""

import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from unnormstat.ergm.graph.distances import pairs_by_distance, pairs_by_partners


@settings(max_examples=20)
@given(st.integers(2, 140), st.floats(0, 5), st.booleans(), st.integers(0, 999))
def test_pairs_are_counted_as_defined(n, degree, is_directed, seed):
    graph = nx.fast_gnp_random_graph(n, round(degree, 1) / n, seed, directed=is_directed)
    matrix, sources = nx.to_scipy_sparse_array(graph), np.arange(0, n, 1 + seed % 2)
    lengths = [d for s in sources for d in nx.shortest_path_length(graph, int(s)).values()]
    np.testing.assert_array_equal(pairs_by_distance(matrix, sources), np.bincount(lengths))

    dense = matrix.toarray().astype(int)
    paths = (dense @ dense) * (1 - np.eye(n, dtype=int))
    of_ties, of_pairs = pairs_by_partners(matrix)
    np.testing.assert_array_equal(of_ties, np.bincount(paths[dense == 1], minlength=1))
    np.testing.assert_array_equal(of_pairs, np.bincount(paths[paths > 0], minlength=1))
