"""Small Potts fields, and the samplers to check on them."""

from itertools import product

import networkx as nx
import numpy as np

import unnormstat as us
from tests.support.ising_spaces import lattice_statistics
from tests.support.spaces import SamplerCase, Space


def potts_statistics(field, n_levels=3, exog=None, **options):
    """T from its definition. NaN marks a site that does not exist."""
    columns = [1.0, *(exog or {}).values()]
    sums = [np.sum(z * (field == level)) for z in columns for level in range(1, n_levels)]
    return [*sums, *lattice_statistics(field, **options)[1:]]


def potts_space(shape, given=None, data=None, n_levels=3, **options):
    """All fields of this shape that agree with ``given`` where it is not NaN."""
    exists = options.get("mask", np.ones(shape, bool))
    template = np.full(shape, np.nan) if given is None else np.where(exists, given, np.nan)
    is_open = exists & np.isnan(template)
    outcomes = []
    for values in product(range(n_levels), repeat=is_open.sum()):
        outcomes.append(template.copy())
        outcomes[-1][is_open] = values
    if data is None:
        data = [np.full(shape, level) for level in range(n_levels)]
    return Space(
        us.Potts(data, **options),
        outcomes,
        lambda field: potts_statistics(field, n_levels, **options),
        key=lambda field: np.nan_to_num(field.astype(float)).tobytes(),
    )


def potts_graph_space():
    graph = nx.union_all([nx.wheel_graph("abcd"), nx.empty_graph("z")])
    outcomes = [dict(zip(graph, y, strict=True)) for y in product("pqr", repeat=len(graph))]

    def definition(y):
        counts = [list(y.values()).count(level) for level in "qr"]
        return [*counts, sum(y[a] == y[b] for a, b in graph.edges)]

    model = us.Potts(outcomes, graph=graph)
    return Space(model, outcomes, definition, key=lambda y: tuple(y[node] for node in graph))


TREND = {"trend": np.linspace(-1, 1, 6).reshape(2, 3)}
MASK = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)
# On a torus with even sides the checkerboard applies; clamping most of it keeps the space small.
TORUS = np.array([[np.nan, np.nan, 2, np.nan], [1, 0, 2, 1], [0, 0, 1, 2], [np.nan, 2, 1, np.nan]])


def cases(name, shape, params, samplers=("gibbs", "cluster"), given=None, **options):
    return [
        SamplerCase(
            f"potts-{name}-{sampler}",
            lambda: potts_space(shape, given, **options),
            params,
            {"sampler": sampler, "given": given},
        )
        for sampler in samplers
    ]


CASES = [
    *cases("free", (2, 3), [0.3, -0.4, 0.7], ("gibbs", "metropolis", "cluster")),
    *cases("four", (2, 2), [0.3, -0.4, 0.1, 0.9], n_levels=4),
    *cases("negative", (2, 3), [0.3, -0.4, -0.8], ("auto",)),
    *cases("supercritical", (2, 3), [0.1, -0.1, 2.1], ("auto",)),
    *cases("torus", (4, 4), [0.3, -0.4, 0.6], given=TORUS, boundary="periodic"),
    *cases("eight", (2, 3), [0.3, -0.4, 0.4], neighbors=8),
    *cases("anisotropic", (2, 3), [0.3, -0.4, 0.9, 0.2], anisotropic=True),
    *cases("covariate", (2, 3), [0.3, -0.4, 0.9, -0.6, 0.5], exog=TREND),
    *cases("mask", (3, 3), [0.3, -0.4, 0.7], mask=MASK),
    SamplerCase("potts-nodes", potts_graph_space, [0.3, -0.4, 0.6], {"sampler": "gibbs"}),
]
