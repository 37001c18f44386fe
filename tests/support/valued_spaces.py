"""Valued terms by their plain definitions on a matrix of counts, and small spaces of matrices."""

from itertools import combinations, permutations, product
from math import comb, lgamma, log

import networkx as nx
import numpy as np

import unnormstat as us
from tests.support.spaces import SamplerCase, Space

MEANS = {"min": min, "geomean": lambda a, b: (a * b) ** 0.5}


def dyads_of(n, is_directed):
    return list((permutations if is_directed else combinations)(range(n), 2))


def graph_of(y, is_directed):
    graph = nx.from_numpy_array(np.array(y), create_using=nx.DiGraph if is_directed else nx.Graph)
    nx.set_node_attributes(graph, {node: "aab"[node % 3] for node in graph}, "group")
    return graph


def over_dyads(value):
    return lambda y, d: sum(value(y[i, j], i, j) for i, j in dyads_of(len(y), d))


def over_pairs(value):
    return lambda y, d: sum(value(y[i, j], y[j, i]) for i, j in combinations(range(len(y)), 2))


def triad_weights(twopath, combine, affect, is_cyclic):
    def score(y, i, j):
        a, b = (j, i) if is_cyclic else (i, j)
        paths = [MEANS[twopath](y[a, k], y[k, b]) for k in range(len(y))]
        return MEANS[affect](y[i, j], {"max": max, "sum": sum}[combine](paths))

    return lambda y, d: sum(score(y, i, j) for i, j in dyads_of(len(y), d))


def covariance(is_inward, is_centred, power):
    def statistic(y, d):
        n, z = len(y), (y.T if is_inward else y) ** power
        z = z - is_centred * z.sum() / (n * (n - 1))
        pairs = [(i, j, k) for i in range(n) for j, k in dyads_of(n, d) if i not in (j, k)]
        return sum(z[i, j] * z[i, k] for i, j, k in pairs) / (n - 2)

    return statistic


def closed_ties(least, is_cyclic):
    def statistic(y, d):
        ties = 1 * (y >= least)
        paths = (ties @ ties).T if is_cyclic else ties @ ties
        return (ties * (paths > 0)).sum() / (1 if d else 2)

    return statistic


def _alike(i, j):
    return (i % 3 == 2) == (j % 3 == 2)


EITHER = {
    "sum": over_dyads(lambda y, i, j: y),
    "sum(pow=0.5)": over_dyads(lambda y, i, j: y**0.5),
    "sum(pow=2)": over_dyads(lambda y, i, j: y**2),
    "nonzero": over_dyads(lambda y, i, j: y > 0),
    "CMP": over_dyads(lambda y, i, j: lgamma(y + 1)),
    "atleast(2)": over_dyads(lambda y, i, j: y >= 2),
    "atmost(1.5)": over_dyads(lambda y, i, j: y <= 1.5),
    "greaterthan(2)": over_dyads(lambda y, i, j: y > 2),
    "smallerthan(1)": over_dyads(lambda y, i, j: y < 1),
    "equalto(2, 1)": over_dyads(lambda y, i, j: abs(y - 2) <= 1),
    "ininterval(0, 3, '(]')": over_dyads(lambda y, i, j: 0 < y <= 3),
    "nodematch('group')": over_dyads(lambda y, i, j: y * _alike(i, j)),
    "nodematch('group', form='nonzero')": over_dyads(lambda y, i, j: y > 0 and _alike(i, j)),
    "B(~nodematch('group'), ~atleast(2))": over_dyads(lambda y, i, j: y >= 2 and _alike(i, j)),
    "transitiveties(1)": closed_ties(2, False),
} | {
    f"{stem}weights{choices}": triad_weights(*choices, stem == "cyclical")
    for stem in ("transitive", "cyclical")
    for choices in product(MEANS, ("max", "sum"), MEANS)
}
COVARIANCES = {"": (False, 1), "TRUE": (True, 1), "FALSE, 'sqrt'": (False, 0.5)}
COVARIANCES["TRUE, 'sqrt'"] = True, 0.5
UNDIRECTED = {f"nodecovar({text})": covariance(False, *x) for text, x in COVARIANCES.items()} | {
    "B(~isolates, ~atleast(2))": lambda y, d: (y.max(axis=0) < 2).sum(),
    "B(~isolates, ~atleast(3))": lambda y, d: (y.max(axis=0) < 3).sum(),
    "B(~triangle, 'nonzero')": lambda y, d: np.trace(np.linalg.matrix_power(1 * (y > 0), 3)) / 6,
}
DIRECTED = {
    "mutual": over_pairs(min),
    "mutual('nabsdiff')": over_pairs(lambda a, b: -abs(a - b)),
    "mutual('product')": over_pairs(lambda a, b: a * b),
    "mutual('geometric')": over_pairs(MEANS["geomean"]),
    "B(~mutual, ~equalto(2))": over_pairs(lambda a, b: a == b == 2),
    "cyclicalties": closed_ties(1, True),
} | {
    f"node{side}covar({text})": covariance(side == "i", *x)
    for side in "io"
    for text, x in COVARIANCES.items()
}
DEFINITIONS = EITHER | UNDIRECTED | DIRECTED
#: For each reference, the counts that matter at the tests' parameters, and their log weights.
REFERENCES = {
    "Poisson": {y: -lgamma(y + 1) for y in range(16)},
    "Geometric": dict.fromkeys(range(20), 0.0),
    "Binomial(2)": {y: log(comb(2, y)) for y in range(3)},
    "Binomial(12)": {y: log(comb(12, y)) for y in range(13)},
    "DiscUnif(1,3)": dict.fromkeys(range(1, 4), 0.0),
}


class ValuedSpace(Space):
    def energies(self, params):
        return super().energies(params) + self.log_weights


def valued_space(n, is_directed, terms, reference, observed=None, keep=None, **options):
    dyads, weights = dyads_of(n, is_directed), REFERENCES[reference]
    every = np.zeros((len(weights) ** len(dyads), n, n), int)
    every[:, *np.transpose(dyads)] = list(product(weights, repeat=len(dyads)))
    every = every if is_directed else every + every.transpose(0, 2, 1)
    outcomes = [y for y in every if keep is None or keep(y)]
    observed = outcomes[1] if observed is None else observed

    def key(y):
        if isinstance(y, np.ndarray):
            return tuple(y[dyad] for dyad in dyads)
        return tuple(y.get_edge_data(*dyad, {"weight": 0})["weight"] for dyad in dyads)

    graph, formula = graph_of(observed, is_directed), " + ".join(terms)
    space = ValuedSpace(
        us.ERGM(graph, formula, response="weight", reference=reference, **options),
        outcomes,
        lambda y: [DEFINITIONS[term](y, is_directed) for term in terms],
        key,
    )
    space.log_weights = np.array([sum(weights[y[dyad]] for dyad in dyads) for y in outcomes])
    return space


TRANSITIVE = "transitiveweights('min', 'max', 'min')"
COUNTS = ["sum", "nonzero", TRANSITIVE]
BOUNDED = ["sum", "nodematch('group')", "mutual", "cyclicalties", "nodeocovar(TRUE)"]
LAYERED = ["sum", "B(~isolates, ~atleast(3))", "transitiveties(1)"]
FIXED = np.array([[0, 2, 0, 1], [2, 0, 0, 0], [0, 0, 0, 1], [1, 0, 1, 0]])
CASES = [
    SamplerCase(f"valued-{name}", build, params, options)
    for name, build, params, options in [
        ("poisson", lambda: valued_space(3, False, COUNTS, "Poisson"), [0.3, -1.5, 0.3], {}),
        ("geometric", lambda: valued_space(3, False, COUNTS, "Geometric"), [-1.1, -0.5, 0.4], {}),
        ("wide", lambda: valued_space(3, False, COUNTS, "Binomial(12)"), [0.4, -9.0, 0.4], {}),
        ("layers", lambda: valued_space(4, False, LAYERED, "DiscUnif(1,3)"), [-0.8, 0.5, 0.4], {}),
        *(
            (
                f"directed-{sampler}",
                lambda: valued_space(3, True, BOUNDED, "Binomial(2)"),
                [-1.2, 0.5, 0.7, -0.3, 0.2],
                {"sampler": sampler},
            )
            for sampler in ("auto", "gibbs")
        ),
        (
            "fixed",
            lambda: valued_space(
                4,
                False,
                COUNTS,
                "Binomial(2)",
                FIXED,
                lambda y: (y == FIXED)[2].all(),
                constraints="blocks('group', levels2=2)",
            ),
            [-0.5, -0.6, 0.5],
            {},
        ),
        (
            "fixed-layers",
            lambda: valued_space(
                4,
                False,
                ["sum", "B(~isolates, ~atleast(2))", "transitiveties(1)"],
                "Binomial(2)",
                FIXED,
                lambda y: (y == FIXED)[2].all(),
                constraints="blocks('group', levels2=2)",
            ),
            [-0.5, -0.6, 0.5],
            {},
        ),
    ]
]
