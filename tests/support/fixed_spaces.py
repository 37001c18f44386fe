"""Samplers under constraints that hold dyads, one mode's degrees, or partners by class."""

import networkx as nx
import numpy as np

from tests.support.constrained_spaces import DIRECTED, GROUP, KITE, MATCH, UNDIRECTED, space
from tests.support.spaces import SamplerCase

MARKED = nx.compose(nx.empty_graph(5), nx.Graph([(0, 1), (0, 3), (1, 4)]))
ACROSS = [(a, b) for a in range(6) for b in range(a + 1, 6) if (a + b) % 2]


def holding(is_fixed):
    return lambda y, observed: (y == observed)[is_fixed].all()


def two_mode(mode):
    def keep(y, observed):
        return (y.sum(0) == observed.sum(0))[mode - 1 :: 2].all()

    ties, options = [(0, 1), (0, 3), (1, 2), (1, 4), (4, 5)], {"bipartite": "mode", "dyads": ACROSS}
    return space(
        6, False, [MATCH, "kstar(2)"], ties, keep, constraints=f"b{mode}degrees", **options
    )


def by_class():
    """At least one tie out to class a and at most one to b; at most one tie in from a."""
    is_a = GROUP[:4] == "a"

    def keep(y, _):
        return (y @ is_a >= 1).all() and (y @ ~is_a <= 1).all() and (is_a @ y <= 1).all()

    bounds = "bd('group', minout=c(1, 0), maxout=c(NA, 1), maxin=c(1, NA))"
    found = space(4, True, DIRECTED, [(0, 1), (1, 0), (2, 0), (3, 1)], keep, constraints=bounds)
    plain = found.definition
    found.definition = lambda y: [*plain(y), 0]
    return found


IS_MARKED = nx.to_numpy_array(MARKED) > 0
CASES = [
    SamplerCase(
        f"held-{text.partition('(')[0]}",
        lambda text=text, is_fixed=is_fixed: space(
            5,
            False,
            UNDIRECTED,
            KITE,
            holding(is_fixed),
            constraints=text,
            covariates={"x": MARKED},
        ),
        [-0.6, 0.7],
    )
    for text, is_fixed in [
        ("fixedas(x)", IS_MARKED),
        ("fixallbut(x)", ~IS_MARKED),
        ("Dyads(fix=~nodematch('group'))", GROUP[:5, None] == GROUP[:5]),
    ]
] + [
    SamplerCase("held-b1degrees", lambda: two_mode(1), [0.7, -0.4]),
    SamplerCase("held-b2degrees", lambda: two_mode(2), [0.7, 0.4]),
    SamplerCase("held-by-class", by_class, [-0.3, 0.8, 0.3, -np.inf]),
]
