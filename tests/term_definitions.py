"""Each term by its plain definition, on a dense adjacency matrix ``y`` and node attributes."""

from itertools import combinations, permutations
from math import comb

import networkx as nx
import numpy as np
import pandas as pd


def random_network(n, density, is_directed, seed):
    """A graph with attributes, and a covariate to go with it."""
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(n, density, seed=seed, directed=is_directed)
    for node in graph:
        graph.nodes[node].update(group="abc"[node % 3], age=float(rng.integers(1, 5)))
    weights = rng.normal(size=(n, n)).round(2)
    return graph, {"distance": pd.DataFrame(weights if is_directed else weights + weights.T)}


class Plain:
    def __init__(self, graph, covariates=None):
        self.y = nx.to_numpy_array(graph, dtype=int)
        self.n, self.is_directed = len(graph), graph.is_directed()
        self.group = [group for _, group in graph.nodes(data="group")]
        self.age = [age for _, age in graph.nodes(data="age")]
        self.distance = covariates["distance"].to_numpy() if covariates else None
        self.dyads = list((permutations if self.is_directed else combinations)(range(self.n), 2))
        self.ties = [dyad for dyad in self.dyads if self.y[dyad]]
        self.degrees = self.y.sum(axis=1)

    def over_ties(self, value):
        return sum(value(i, j) for i, j in self.ties)

    def two_paths(self, i, j):
        return int(self.y[i] @ self.y[:, j])

    def triples(self, *arcs):
        nodes = permutations(range(self.n), 3)
        return sum(all(self.y[t[a], t[b]] for a, b in arcs) for t in nodes)


def geometric(count, decay):
    return np.exp(decay) * (1 - (1 - np.exp(-decay)) ** count)


def transitive(g):
    return g.triples((0, 1), (1, 2), (0, 2))


ANY = {
    "edges": lambda g: [len(g.ties)],
    "nodecov('age')": lambda g: [g.over_ties(lambda i, j: g.age[i] + g.age[j])],
    "absdiff('age')": lambda g: [g.over_ties(lambda i, j: abs(g.age[i] - g.age[j]))],
    "absdiff('age', pow=2)": lambda g: [g.over_ties(lambda i, j: (g.age[i] - g.age[j]) ** 2)],
    "nodefactor('group')": lambda g: [
        g.over_ties(lambda i, j, k=k: (g.group[i] == k) + (g.group[j] == k)) for k in "bc"
    ],
    "nodematch('group')": lambda g: [g.over_ties(lambda i, j: g.group[i] == g.group[j])],
    "nodematch('group', diff=TRUE)": lambda g: [
        g.over_ties(lambda i, j, k=k: g.group[i] == g.group[j] == k) for k in "abc"
    ],
    "edgecov(distance)": lambda g: [g.over_ties(lambda i, j: g.distance[i, j])],
    "gwesp(0, fixed=TRUE)": lambda g: [g.over_ties(lambda i, j: g.two_paths(i, j) > 0)],
    "gwesp(0.7, fixed=TRUE)": lambda g: [
        g.over_ties(lambda i, j: geometric(g.two_paths(i, j), 0.7))
    ],
    "gwdsp(0.4, fixed=TRUE)": lambda g: [sum(geometric(g.two_paths(*d), 0.4) for d in g.dyads)],
}
UNDIRECTED = {
    "triangle": lambda g: [transitive(g) / 6],
    "kstar(1:3)": lambda g: [sum(comb(d, k) for d in g.degrees) for k in (1, 2, 3)],
    "degree(0:2)": lambda g: [(g.degrees == d).sum() for d in (0, 1, 2)],
    "gwdegree(0.5, fixed=TRUE)": lambda g: [geometric(g.degrees, 0.5).sum()],
}
DIRECTED = {
    "mutual": lambda g: [(g.y * g.y.T).sum() / 2],
    "ttriple": lambda g: [transitive(g)],
    "triangle": lambda g: [transitive(g) + g.triples((0, 1), (1, 2), (2, 0)) / 3],
}


def definitions(is_directed):
    return ANY | (DIRECTED if is_directed else UNDIRECTED)


def plain_statistics(graph, terms, covariates=None):
    plain, known = Plain(graph, covariates), definitions(graph.is_directed())
    return np.array([value for term in terms for value in known[term](plain)], float)
