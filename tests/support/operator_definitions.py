"""Each operator by its plain definition: build the graph that it shows, and count there."""

from itertools import permutations

import networkx as nx
import numpy as np

from tests.support.term_definitions import Plain, plain_statistics


def keeping(graph, test):
    """The same nodes, with the ties among all pairs that pass the test."""
    kept = nx.create_empty_copy(graph)
    kept.add_edges_from(pair for pair in permutations(graph, 2) if test(*pair))
    return kept


def within_sex(graph):
    sex = graph.nodes(data="sex")
    return keeping(graph, lambda i, j: graph.has_edge(i, j) and sex[i] == sex[j])


def close_in_age(graph):
    age = graph.nodes(data="age")
    return keeping(graph, lambda i, j: graph.has_edge(i, j) and abs(age[i] - age[j]) <= 1)


def across_groups(graph):
    group = graph.nodes(data="group")
    return keeping(graph, lambda i, j: graph.has_edge(i, j) and group[i] != group[j])


def without_first(graph):
    kept = graph.copy()
    kept.remove_node(0)
    return nx.convert_node_labels_to_integers(kept)


def from_odd_to_even(graph):
    order = sorted(graph, key=lambda node: 1 - node % 2)
    kept = nx.Graph()
    kept.add_nodes_from((node, graph.nodes[node] | {"mode": 1 - node % 2}) for node in order)
    kept.add_edges_from((i, j) for i in order for j in graph[i] if i % 2 > j % 2)
    return nx.convert_node_labels_to_integers(kept)


def symmetrized(rule):
    def undirected(graph):
        kept = nx.Graph(nx.create_empty_copy(graph))
        pairs = permutations(graph, 2)
        kept.add_edges_from(
            (i, j) for i, j in pairs if i < j and rule(graph.has_edge(i, j), graph.has_edge(j, i))
        )
        return kept

    return undirected


RULES = {
    "weak": symmetrized(max),
    "strong": symmetrized(min),
    "upper": symmetrized(lambda up, down: up),
    "lower": symmetrized(lambda up, down: down),
}
SINCE = {
    "Form": np.logical_or,
    "Persist": np.logical_and,
    "Change": np.logical_xor,
    "Cross": lambda now, before: now,
}


def since(operator, graph, previous):
    rule = SINCE[operator]
    return keeping(graph, lambda i, j: rule(graph.has_edge(i, j), previous.has_edge(i, j)))


def on(graph, *terms):
    return plain_statistics(graph, terms)


def toggled(graph, pair):
    plain = Plain(graph.copy())
    plain.toggle(*pair)
    return plain.graph
