"""A sample of small networks with attributes, and a series whose nodes come and go."""

import networkx as nx
import numpy as np


def classroom(k, n, directed=False):
    rng = np.random.default_rng(k)
    graph = nx.gnp_random_graph(n, 0.2 + 0.03 * (k % 8), seed=k, directed=directed)
    nx.set_node_attributes(graph, dict(enumerate(rng.normal(size=n).tolist())), "x")
    nx.set_node_attributes(graph, {i: "ab"[i % 2] for i in graph}, "group")
    nx.set_edge_attributes(graph, {tie: int(rng.integers(1, 4)) for tie in graph.edges}, "w")
    graph.graph["year"] = k
    return graph


ROOMS = [classroom(k, 9 + k % 3) for k in range(8)]
NEAR = [nx.gnp_random_graph(len(graph), 0.4, seed=50 + k) for k, graph in enumerate(ROOMS)]
# A node is away from each wave in turn.
WAVES = [classroom(k, 12, directed=True) for k in range(8)]
for _k, _wave in enumerate(WAVES):
    _wave.remove_node(_k)


COUNTS = {"response": "w", "reference": "Poisson"}
