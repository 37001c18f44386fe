"""Every sampler's stationary distribution, against enumeration."""

from importlib import import_module
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from tests.support.ergm_spaces import DIRECTED, UNDIRECTED, graph_space
from tests.support.spaces import assert_drawn_from
from unnormstat.core.family import Taper
from unnormstat.core.random import Streams

MODULES = sorted(path.stem for path in Path(__file__).parents[1].glob("support/*_spaces.py"))
CASES = [case for module in MODULES for case in import_module(f"tests.support.{module}").CASES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_stationary_distribution(case):
    space = case.build()
    options = {"seed": 1, "burnin": 200, "thin": 30, **case.options}
    draws = space.split(space.model.simulate(case.params, 8000, **options))
    keys = [space.key(outcome) for outcome in space.outcomes]
    expected = dict(zip(keys, space.probabilities(case.params), strict=True))
    assert_drawn_from([space.key(draw) for draw in draws], expected)

    # The statistics that the sampler keeps as it goes are those of real outcomes, in proportion.
    running = space.model.simulate(case.params, 8000, output="statistics", **options).to_numpy()
    by_value = {}
    for statistics, probability in zip(space.statistics, expected.values(), strict=True):
        key = tuple(statistics.round(6) + 0.0)
        by_value[key] = by_value.get(key, 0.0) + probability
    assert_drawn_from([tuple(row) for row in np.round(running, 6) + 0.0], by_value)


def assert_summaries_drawn_from(family, params, statistics, energies):
    """A chain's running statistics, against those of every outcome with its log weight."""
    chain, draws = (
        family.chain(params, family.data[0], Streams(1).new()),
        np.empty((20_000, len(params))),
    )
    chain.run(draws, 150 // family.sweep_size)
    weights, expected = np.exp(energies - energies.max()), {}
    for row, probability in zip(statistics, weights / weights.sum(), strict=True):
        key = tuple(row.round(5) + 0.0)
        expected[key] = expected.get(key, 0.0) + probability
    assert_drawn_from([tuple(row) for row in draws.round(5) + 0.0], expected)


def is_within_blocks(graph):
    return all(graph.nodes[a]["group"] == graph.nodes[b]["group"] for a, b in graph.edges)


@pytest.mark.parametrize("kind", ["undirected", "kept", "directed", "fixed", "restrained"])
def test_isolating_and_rejoining(kind, monkeypatch):
    """With a pass over the nodes after every toggle, these proposals do most of the moving."""
    monkeypatch.setattr("unnormstat.ergm.samplers.toggles._DEGREE_TO_REJOIN", 0.0)
    if kind == "kept":  # each tie's shared partners, as in a large network
        monkeypatch.setattr("unnormstat.ergm.graph.ties.has_short_rows", lambda net: False)
    params = np.array([-2.0, 0.7, 0.6, 0.8] if kind == "directed" else [-2.0, 0.9, 0.9, -0.4])
    if kind == "fixed":
        space = graph_space(
            5, False, UNDIRECTED, is_within_blocks, constraints="blockdiag('group')"
        )
    else:
        space = (
            graph_space(4, True, DIRECTED)
            if kind == "directed"
            else graph_space(5, False, UNDIRECTED)
        )
    family, energies = space.model.spec.family, space.statistics @ params
    if kind == "restrained":
        axes = np.array([[1.0, 0, 0, -0.5], [0, 0, 1.0, 0]])
        family = family.with_taper(Taper(np.array([0.2, 0.05]), np.array([1.0, 3.0]), axes))
        edges, _, gwesp, gwdegree = space.statistics.T
        energies -= 0.2 * (edges - gwdegree / 2 - 1) ** 2 + 0.05 * (gwesp - 3) ** 2
    family.sweep_size = 1
    assert family.system(params).odds.rejoins
    assert_summaries_drawn_from(family, params, space.statistics, energies)


def test_restrained_counts():
    graph = nx.Graph([(0, 1, {"y": 2}), (1, 2, {"y": 1})])
    model = us.ERGM(graph, "sum + nonzero", response="y", reference="DiscUnif(0,3)")
    counts = np.indices((4, 4, 4)).reshape(3, -1)
    statistics, params = np.c_[counts.sum(0), (counts > 0).sum(0)] * 1.0, np.array([0.3, -0.5])
    width = len(model.spec.family.dependent)
    taper = Taper(np.array([0.4]), np.array([3.0]), np.eye(1, width))
    energies = statistics @ params - 0.4 * (statistics[:, 0] - 3) ** 2
    assert_summaries_drawn_from(model.spec.family.with_taper(taper), params, statistics, energies)
