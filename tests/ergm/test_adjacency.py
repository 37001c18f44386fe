"""The adjacency lists, their bits and their counts of shared partners, against plain sets."""

import math
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us
from unnormstat._jit.decorators import kernel
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    count_shared,
    find_shared,
    found,
    has_tie,
    partners,
)
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import COUNT, add, no_ties
from unnormstat.ergm.samplers.system import toggle_tie


@kernel
def describe(ties, pairs, out):
    net = ties.net
    for k in range(len(pairs)):
        add(ties, pairs[k, 0], pairs[k, 1])
    for a in range(net.n):
        for b in range(net.n):
            out[0, a, b], out[1, a, b] = has_tie(net, a, b), count_shared(net, a, OUT, b, IN)
            for k in range(find_shared(net, a, OUT, b, IN)):
                out[2, a, b] += found(net, k)


@given(
    span=st.sampled_from([1, 15, 16, 31, 63, 127, 128]),
    is_directed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_partners_are_found_in_folded_rows(span, is_directed, seed):
    n, rng = 600, np.random.default_rng(seed)
    gaps = abs(np.subtract.outer(np.arange(n), np.arange(n)))
    matrix = (rng.random((n, n)) < np.where(gaps == span, 0.5, 0.1)) & (gaps > 0) & (gaps <= span)
    pairs = np.argwhere(matrix if is_directed else np.triu(matrix))
    matrix = 1.0 * (matrix if is_directed else np.triu(matrix) | np.triu(matrix).T)
    ties, out = no_ties(n, is_directed, len(pairs), span=span), np.zeros((3, n, n))

    describe(ties, np.ascontiguousarray(pairs), out)

    assert (64 * ties.net.bits.shape[1] < n) == (span < 128)
    np.testing.assert_array_equal(out, [matrix, matrix @ matrix, matrix * np.arange(n) @ matrix])


@kernel
def toggle_all(ties, sites):
    for site in sites:
        toggle_tie(ties, site)


@pytest.mark.parametrize("is_directed", [False, True])
def test_rows_move_and_shared_partners_are_kept_while_hubs_come_and_go(is_directed):
    n, rng, graph = 700, np.random.default_rng(0), nx.DiGraph() if is_directed else nx.Graph()
    ties = no_ties(n, is_directed, 1500, has_triads=True)
    halves = set()
    for hub in range(40):
        spokes = [(hub, other) for other in rng.choice(np.arange(40, n), 400, replace=False)]
        rim = [pair for pair in np.sort(rng.integers(40, 70, (60, 2))) if pair[0] < pair[1]]
        pairs = [*graph.edges([hub - 2] if hub > 1 else []), *rim[:30], *spokes, *rim[30:]]
        for pair in pairs:
            (graph.remove_edge if graph.has_edge(*pair) else graph.add_edge)(*pair)
        toggle_all(ties, site_of(*np.array(pairs).T))
        halves.add(2 * int(ties.net.extents[0, 0]) // len(ties.net.lists))

        listed = np.column_stack(nodes_of(ties.sites[: ties.status[COUNT]])).tolist()
        assert len(listed) == graph.number_of_edges()
        assert all(graph.has_edge(*pair) for pair in listed)
        assert all(set(partners(ties.net, node, OUT)) == set(graph[node]) for node in graph)
        if not is_directed:
            shared = [len(graph[a].keys() & graph[b].keys()) for a, b in listed]
            assert ties.records[: len(listed), -1].tolist() == shared
    assert halves == {0, 1}


def test_a_hub_takes_no_more_memory_than_its_ties():
    graph = nx.empty_graph(50_000)
    graph.add_edges_from((0, k) for k in range(1, 20_001))
    us.ERGM(nx.path_graph(5), "edges + kstar(2)").statistics()
    tracemalloc.start()
    try:
        values = us.ERGM(graph, "edges + kstar(2)").statistics().tolist()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert values == [20_000, math.comb(20_000, 2)]
    assert peak < 100e6


def test_a_chain_that_keeps_shared_partners_knows_its_statistics():
    graph = nx.powerlaw_cluster_graph(600, 3, 0.8, seed=1)
    model = us.ERGM(graph, "edges + esp(0:3)")
    options = {"burnin": 20, "thin": 1, "seed": 1}
    params = [-3.5, -1.5, -0.5, 0.0, 0.0]
    drawn = model.simulate(params, 1, **options)[0]
    shared = [len(drawn[a].keys() & drawn[b].keys()) for a, b in drawn.edges]
    expected = [len(shared), *np.bincount(shared, minlength=4)[:4]]
    assert min(expected[:3]) > 0
    assert model.simulate(params, 1, output="statistics", **options).iloc[0].tolist() == expected
