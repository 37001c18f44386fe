"""Small lattices and item tables, and the samplers to check on them."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd

import unnormstat as us
from tests.support.spaces import SamplerCase, Space


def lattice_statistics(field, neighbors=4, boundary="free", anisotropic=False, exog=None, **_):
    """T from its definition. NaN marks a site that does not exist."""
    rows, columns = field.shape
    steps = [(1, 0), (0, 1)] + [(1, 1), (1, -1)] * (neighbors == 8)
    agreements = dict.fromkeys(steps, 0)
    for r, c, (down, right) in product(range(rows), range(columns), steps):
        if boundary == "periodic" or (r + down < rows and 0 <= c + right < columns):
            agreements[down, right] += (
                field[r, c] == field[(r + down) % rows, (c + right) % columns]
            )
    couplings = list(agreements.values()) if anisotropic else [sum(agreements.values())]
    return [np.nansum(field), *(np.nansum(z * field) for z in (exog or {}).values()), *couplings]


def lattice_space(shape, given=None, data=None, **options):
    """All fields of this shape that agree with ``given`` where it is not NaN."""
    exists = options.get("mask", np.ones(shape, bool))
    template = np.full(shape, np.nan) if given is None else np.where(exists, given, np.nan)
    is_open = exists & np.isnan(template)
    outcomes = []
    for values in product((0.0, 1.0), repeat=is_open.sum()):
        outcomes.append(template.copy())
        outcomes[-1][is_open] = values
    model = us.Ising(outcomes[len(outcomes) // 3] if data is None else data, **options)
    return Space(
        model,
        outcomes,
        lambda field: lattice_statistics(field, **options),
        key=lambda field: (field == 1).tobytes(),
    )


def graph_space(graph, data=None):
    nodes = list(graph)
    outcomes = [dict(zip(nodes, x, strict=True)) for x in product((0, 1), repeat=len(nodes))]
    return Space(
        us.Ising(outcomes[len(outcomes) // 3] if data is None else data, graph=graph),
        outcomes,
        lambda y: [sum(y.values()), sum(y[a] == y[b] for a, b in graph.edges)],
        key=lambda y: tuple(y.values() if isinstance(y, dict) else y.tolist()),
    )


def item_space(d, coding="01", given=None, data=None, pairs=None):
    outcomes = [
        np.array(x)
        for x in product((0, 1), repeat=d)
        if given is None or all(np.isnan(g) or g == v for g, v in zip(given, x, strict=True))
    ]

    def definition(x):
        v = x if coding == "01" else 2 * x - 1
        return [*v, *(v[a] * v[b] for a, b in pairs or combinations(range(d), 2))]

    table = pd.DataFrame(outcomes) if data is None else data
    model = us.PairwiseIsing(table, coding=coding, graph=pairs and nx.Graph(pairs))
    return Space(model, outcomes, definition, key=tuple, split=lambda rows: rows.to_numpy())


TREND = {"trend": np.linspace(-1, 1, 9).reshape(3, 3)}
MASK = np.array([[1, 1, 0, 1], [1, 0, 1, 1], [1, 1, 1, 1]], bool)
PARTIAL = np.array([[1, np.nan, np.nan, 0], [np.nan, np.nan, 1, np.nan], [np.nan, 0, np.nan, 1]])
# On a torus with even sides the checkerboard applies; clamping half keeps the space small.
TORUS_BAND = np.array([[np.nan] * 4, [1, 0, 1, 1], [0, 0, 1, 0], [np.nan] * 4])
# A hub, triangles, a separate pair and an isolate.
GRAPH = nx.union_all([nx.wheel_graph("abcde"), nx.path_graph([(0, 1), 7]), nx.empty_graph("z")])
ITEM_PARAMS = [0.3, -0.6, 0.1, -0.2, 0.8, -0.5, 0.4, 0.6, -0.3, 0.5]


def lattice_cases(name, shape, params, given=None, **options):
    return [
        SamplerCase(
            f"lattice-{name}-{sampler}",
            lambda: lattice_space(shape, given, **options),
            params,
            {"sampler": sampler, "given": given},
        )
        for sampler in ("gibbs", "metropolis", "cluster")
    ]


def item_cases(name, given=None, **options):
    return [
        SamplerCase(
            f"items-{name}-{sampler}",
            lambda: item_space(4, given=given, **options),
            ITEM_PARAMS,
            {"sampler": sampler, "given": given},
        )
        for sampler in ("gibbs", "metropolis")
    ]


CASES = [
    *lattice_cases("free", (3, 3), [0.3, 0.6]),
    *lattice_cases("even-width", (2, 4), [-0.2, 0.9]),
    *lattice_cases("negative", (3, 3), [0.4, -0.7]),
    *lattice_cases("odd-torus", (3, 3), [0.1, 0.4], boundary="periodic"),
    *lattice_cases("even-torus", (4, 4), [0.1, 0.5], TORUS_BAND, boundary="periodic"),
    *lattice_cases("eight", (3, 3), [-0.2, 0.3], neighbors=8),
    *lattice_cases("anisotropic", (3, 3), [0.2, 0.8, -0.3], anisotropic=True),
    *lattice_cases("covariate", (3, 3), [0.1, 0.9, 0.5], exog=TREND),
    *lattice_cases("mask", (3, 4), [0.2, 0.6], mask=MASK),
    *lattice_cases("given", (3, 4), [0.2, 0.7], PARTIAL),
    SamplerCase("lattice-supercritical-auto", lambda: lattice_space((3, 3)), [0.05, 1.5]),
    *[
        SamplerCase(f"nodes-{name}", lambda: graph_space(GRAPH), [0.3, beta], {"sampler": name})
        for name, beta in [("gibbs", 0.6), ("metropolis", 0.6), ("cluster", -0.8)]
    ],
    *item_cases("01"),
    *item_cases("pm1", coding="pm1"),
    *item_cases("given", given=[np.nan, 1, np.nan, np.nan]),
]
