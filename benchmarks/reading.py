"""Reading a large edge list, beside pandas and networkx, which check nothing."""

import gc
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from timing import print_head, print_row, timed

import unnormstat as us


def _by_hand(edges, nodes):
    table = pd.read_csv(edges)
    graph = nx.from_pandas_edgelist(table, edge_attr=list(table)[2:] or None)
    if nodes:
        graph.add_nodes_from(pd.read_csv(nodes, index_col="id").to_dict("index").items())
    return graph


def _timed(read):
    """Each run starts with the same heap, since the collector's work grows with it."""
    runs = []
    for _ in range(5):
        gc.collect()
        runs.append(timed(read)[0])
    return float(np.median(runs))


def edge_lists(n_nodes=20_000, n_ties=100_000):
    """The target is at most twice the time of pandas and networkx."""
    rng = np.random.default_rng(1)
    ties = nx.to_pandas_edgelist(nx.gnm_random_graph(n_nodes, n_ties, seed=1))
    named = ties.map(lambda node: f"person{node}")
    people = pd.DataFrame({"id": [f"person{node}" for node in range(n_nodes)]})
    people = people.assign(age=rng.integers(18, 90, n_nodes), team=rng.choice([*"abc"], n_nodes))
    cases = {
        "Numbered nodes": (ties, None),
        "Named nodes, real weights": (
            named.assign(weight=rng.integers(1, 2**20, n_ties) / 64),
            None,
        ),
        "Counts, and a node table": (named.assign(weight=rng.poisson(3, n_ties) + 1), people),
    }
    print_head(f"{n_ties:,} ties", "read_network, s", "pandas and networkx, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for title, (table, node_table) in cases.items():
            table.to_csv(edges := Path(folder, "ties.csv"), index=False)
            nodes = None if node_table is None else Path(folder, "nodes.csv")
            if nodes:
                node_table.to_csv(nodes, index=False)
            ours, theirs = us.read_network(edges, nodes=nodes), _by_hand(edges, nodes)
            assert ours.nodes == theirs.nodes, f"{title}: the nodes differ."
            assert ours.adj == theirs.adj, f"{title}: the ties differ."
            del ours, theirs
            seconds = _timed(lambda edges=edges, nodes=nodes: us.read_network(edges, nodes=nodes))
            peer = _timed(lambda edges=edges, nodes=nodes: _by_hand(edges, nodes))
            print_row(title, seconds, peer, seconds / peer)
