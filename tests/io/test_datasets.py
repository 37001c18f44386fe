"""The shipped data against their published counts, and fits against published answers."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from unnormstat import datasets


@pytest.mark.parametrize(
    ("graph", "nodes", "ties"),
    [
        (datasets.florentine(), 16, 20),
        (datasets.florentine("business"), 16, 15),
        (datasets.sampson(), 18, 88),
        (datasets.sampson(wave=3), 18, 56),
        (datasets.kapferer(), 39, 158),
    ],
)
def test_network_sizes(graph, nodes, ties):
    assert (len(graph), graph.number_of_edges()) == (nodes, ties)


def test_karate_and_davis_are_networkxs():
    assert nx.utils.edges_equal(datasets.karate().edges, nx.karate_club_graph().edges)
    assert nx.utils.edges_equal(datasets.davis().edges, nx.davis_southern_women_graph().edges)


def test_davis_is_marked_as_two_mode():
    graph = datasets.davis()
    modes = [mode for _, mode in graph.nodes(data=graph.graph["two_mode"])]
    assert (modes.count(0), modes.count(1)) == (18, 14)


def test_tables_and_lattices():
    assert datasets.heather().shape == (200, 100)
    assert np.array_equal(datasets.heather(step=4), datasets.heather()[::4, ::4])
    assert datasets.lsat().sum().tolist() == [924, 709, 553, 763, 870]
    assert us.Potts(datasets.vegetation()).statistics().tolist() == [78, 84, 718]
    assert (datasets.neuroticism().shape, datasets.neuroticism().isna().sum().sum()) == (
        (2800, 5),
        119,
    )
    assert (datasets.discoveries().sum(), datasets.discoveries()[1885]) == (310, 12)
    votes = datasets.house_votes()
    assert (len(votes), votes["republican"].sum(), votes.isna().sum().sum()) == (435, 168, 392)


def test_florentine_wealth_has_statnets_estimates():
    result = us.ERGM(datasets.florentine(), "edges + nodecov('wealth')").fit()
    np.testing.assert_allclose(result.params, [-2.594929, 0.010546], atol=1e-6)
    np.testing.assert_allclose(result.bse, [0.536056, 0.004674], atol=1e-6)


def test_reciprocity_among_the_monks_has_its_closed_form():
    """With edges and mutual alone, pairs are independent: null, one-way or mutual."""
    graph = datasets.sampson(wave=3)
    mutual = sum(graph.has_edge(b, a) for a, b in graph.edges) / 2
    one_way = 56 - 2 * mutual
    edges = np.log(one_way / 2 / (153 - mutual - one_way))
    result = us.ERGM(graph, "edges + mutual").fit(seed=1)
    expected = [edges, np.log(mutual / (one_way / 2)) - edges]
    assert (np.abs(result.params - expected) < 4 * result.mcse).all()
