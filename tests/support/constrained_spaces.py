"""Small networks under constraints, in lists and with two modes, written out as matrices."""

from functools import cache
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd

import unnormstat as us
from tests.support.spaces import SamplerCase, Space

GROUP = np.array(list("aabbab"))
SAME = GROUP[:, None] == GROUP


def definition(y, terms, is_directed):
    both, same = 1 if is_directed else 2, SAME[: len(y), : len(y)]
    plain = {
        "edges": lambda: y.sum() / both,
        "nodematch('group')": lambda: y[same].sum() / both,
        "mutual": lambda: (y * y.T).sum() / 2,
        "ttriple": lambda: (y @ y * y).sum(),
        "triangle": lambda: (y @ y * y).sum() / 6,
        "kstar(2)": lambda: (y.sum(0) * (y.sum(0) - 1)).sum() / 2,
        "degree(2)": lambda: (y.sum(0) == 2).sum(),
        "edgecov(upward)": lambda: np.triu(y).sum(),
    }
    return [plain[term.removeprefix("offset(").replace("))", ")")]() for term in terms]


def ties_of(draw):
    graphs = draw if isinstance(draw, list) else [draw]
    return frozenset(e if g.is_directed() else frozenset(e) for g in graphs for e in g.edges)


def space(n, is_directed, terms, ties, keep=None, *, dyads=None, parts=None, **options):
    """The networks on ``dyads`` for which ``keep(matrix, observed matrix)`` holds."""
    graph = nx.DiGraph() if is_directed else nx.Graph()
    graph.add_nodes_from((k, {"group": str(GROUP[k]), "mode": k % 2}) for k in range(n))
    graph.add_edges_from(ties)
    dyads = dyads or list((permutations if is_directed else combinations)(range(n), 2))
    every = np.zeros((2 ** len(dyads), n, n), int)
    every[:, *np.transpose(dyads)] = list(product((0, 1), repeat=len(dyads)))
    every = every if is_directed else every + every.transpose(0, 2, 1)
    observed = nx.to_numpy_array(graph, dtype=int)

    def key(x):
        if not isinstance(x, np.ndarray):
            return ties_of(x)
        return frozenset(d if is_directed else frozenset(d) for d in dyads if x[d])

    network = graph if parts is None else [graph.subgraph(part).copy() for part in parts]
    found = Space(
        us.ERGM(network, " + ".join(terms), **options),
        [y for y in every if keep is None or keep(y, observed)],
        lambda y: definition(y, terms, is_directed),
        key,
    )
    found.observed = observed
    return found


def same_sums(*axes):
    return lambda y, observed: all((y.sum(a) == observed.sum(a)).all() for a in axes)


def degrees_within(low, high, *axes):
    return lambda y, _: all(((low <= y.sum(a)) & (y.sum(a) <= high)).all() for a in axes)


MATCH = "nodematch('group')"
UNDIRECTED, DIRECTED = [MATCH, "triangle"], [MATCH, "mutual", "ttriple"]
KITE = [(0, 1), (1, 2), (0, 2), (2, 3), (3, 4)]
ARCS = [(0, 1), (1, 0), (1, 2), (0, 2), (2, 3), (3, 1)]
# No swap of two ties reverses the cycle among 0, 1 and 2.
CYCLE = [(0, 1), (1, 2), (2, 0), (3, 0), (3, 1), (3, 2)]
ACROSS_MODES = [(a, b) for a, b in combinations(range(6), 2) if (a + b) % 2]
PARTS = [[0, 1, 2], [3, 4, 5]]
WITHIN_PARTS = [pair for part in PARTS for pair in permutations(part, 2)]
TWO_PARTS = [(0, 1), (1, 0), (1, 2), (3, 4), (5, 4)]
WITHIN_GROUPS = [pair for pair in permutations(range(5), 2) if SAME[pair]]

#: By name: the arguments of ``space``, its options, and parameters at which to check it.
SPACES = {
    "bd": (
        (5, False, ["edges", *UNDIRECTED], KITE, degrees_within(1, 3, 0)),
        {"constraints": "~bd(minout=1, maxout=3)"},
        [-0.3, 0.8, 0.6],
    ),
    "bd-maxout": (
        (4, True, ["edges", *DIRECTED], ARCS, degrees_within(0, 2, 1)),
        {"constraints": "bd(maxout=2)"},
        [0.3, 0.7, 0.9, -0.4],
    ),
    "edges": (
        (5, False, UNDIRECTED, KITE, same_sums(None)),
        {"constraints": "edges"},
        [0.9, 1.1],
    ),
    "edges+bd": (
        (4, True, DIRECTED, ARCS, lambda y, o: y.sum() == 6 and y.sum(0).max() <= 2),
        {"constraints": "~ edges + bd(maxin=2)"},
        [0.7, 0.9, -0.4],
    ),
    "degrees": (
        (6, False, UNDIRECTED, [*KITE, (4, 5), (3, 5)], same_sums(0)),
        {"constraints": "degrees"},
        [0.6, 0.8],
    ),
    "degrees-cycle": (
        (4, True, ["edgecov(upward)", "ttriple"], CYCLE, same_sums(0, 1)),
        {"constraints": "degrees", "covariates": {"upward": pd.DataFrame(1 - np.tri(4))}},
        [0.7, 0.2],
    ),
    "odegrees": (
        (4, True, [MATCH, "ttriple"], ARCS, same_sums(1)),
        {"constraints": "odegrees"},
        [0.7, -0.4],
    ),
    "idegrees+blocks": (
        (4, True, DIRECTED, ARCS, lambda y, o: same_sums(0)(y, o) and y[0, 1] and y[1, 0]),
        {"constraints": "idegrees + blocks('group', levels2=1)"},
        [0.7, 0.9, -0.4],
    ),
    "blockdiag": (
        (5, True, ["edges", "mutual", "ttriple"], [(0, 1), (1, 0), (1, 4), (0, 4), (2, 3)]),
        {"constraints": "blockdiag('group')", "dyads": WITHIN_GROUPS},
        [-0.5, 0.9, 0.3],
    ),
    "two-mode-degrees": (
        (6, False, [MATCH], [(0, 1), (0, 3), (2, 3), (4, 5), (2, 5)], same_sums(0)),
        {"constraints": "degrees", "bipartite": "mode", "dyads": ACROSS_MODES},
        [0.7],
    ),
    "list-edges": (
        (6, True, DIRECTED, TWO_PARTS, lambda y, o: (y[:3].sum(), y[3:].sum()) == (3, 2)),
        {"constraints": "edges", "parts": PARTS, "dyads": WITHIN_PARTS},
        [0.7, 0.9, -0.4],
    ),
    # From these ties, single toggles reach only graphs in which no two ties meet.
    "forbidden-degree": (
        (5, False, ["edges", "triangle", "offset(degree(2))"], [(0, 1), (2, 3)]),
        {"offset_coef": [-np.inf]},
        [-0.3, 0.2, -np.inf],
    ),
}


@cache
def named_space(name):
    arguments, options, _ = SPACES[name]
    return space(*arguments, **options)


CASES = [
    SamplerCase(
        f"graph-{name}",
        lambda name=name: named_space(name),
        params,
        {"thin": 20 if name in ("forbidden-degree", "degrees-cycle") else 8},
    )
    for name, (*_, params) in SPACES.items()
]
