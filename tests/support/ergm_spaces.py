"""Small networks, and the samplers to check on them."""

from itertools import combinations, compress, permutations, product

import networkx as nx
import numpy as np

import unnormstat as us
from tests.support.spaces import SamplerCase, Space
from tests.support.term_definitions import plain_statistics, random_network


def graph_space(n, is_directed, terms, keep=lambda graph: True, observed=None, **options):
    """All the graphs on n nodes that ``keep`` accepts."""
    template, covariates = random_network(n, 0.0, is_directed, seed=1)
    dyads = list((permutations if is_directed else combinations)(range(n), 2))

    def with_ties(ties):
        graph = template.copy()
        graph.add_edges_from(ties)
        return graph

    graphs = (with_ties(compress(dyads, on)) for on in product((0, 1), repeat=len(dyads)))
    outcomes = [graph for graph in graphs if keep(graph)]
    network = outcomes[len(outcomes) // 3] if observed is None else with_ties(observed)
    return Space(
        us.ERGM(network, " + ".join(terms), covariates=covariates, **options),
        outcomes,
        lambda graph: plain_statistics(graph, terms, covariates),
        key=lambda graph: frozenset(e if is_directed else frozenset(e) for e in graph.edges),
    )


UNDIRECTED = ["edges", "nodematch('group')", "gwesp(0.7, fixed=TRUE)", "gwdegree(0.5, fixed=TRUE)"]
DIRECTED = ["edges", "edgecov(distance)", "mutual", "ttriple"]
GIVEN = nx.to_pandas_adjacency(nx.path_graph(5))
GIVEN.iloc[:3, 2:] = GIVEN.iloc[2:, :3] = np.nan


def agrees_with_given(graph):
    return ((nx.to_pandas_adjacency(graph) == GIVEN) | GIVEN.isna()).all(axis=None)


CASES = [
    SamplerCase(
        f"graph-{name}-{sampler}",
        lambda n=n, terms=terms: graph_space(n, terms is DIRECTED, terms),
        params,
        {"sampler": sampler},
    )
    for name, n, terms, params in [
        ("sparse", 5, UNDIRECTED, [-1.5, 0.9, 0.6, -0.4]),
        ("dense", 4, UNDIRECTED, [1.0, -0.5, 0.3, 0.5]),
        ("directed", 4, DIRECTED, [-1.6, 0.7, 1.2, 0.4]),
    ]
    for sampler in ("metropolis", "gibbs")
] + [
    SamplerCase(
        "graph-forbidden",
        lambda: graph_space(5, False, UNDIRECTED),
        [-0.5, -np.inf, 0.6, -0.4],
    ),
    SamplerCase(
        "graph-given",
        lambda: graph_space(5, False, UNDIRECTED, agrees_with_given),
        [-1.0, 0.9, 0.6, -0.4],
        {"given": GIVEN},
    ),
]
