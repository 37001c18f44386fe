"""An estimate that enumeration finds is found by simulation too, though its likelihood is flat."""

import networkx as nx
import pytest

import unnormstat as us

GWESP = "edges + gwesp(0.5, fixed=TRUE)"


@pytest.mark.parametrize("seed", range(1, 6))
def test_with_a_few_unobserved_dyads(seed):
    graph = nx.complete_graph(6)
    graph.remove_edges_from([(0, 4), (0, 5), (3, 4)])
    model = us.ERGM(graph, GWESP, missing_dyads=[(1, 2), (2, 4), (3, 4)])
    exact, fit = model.fit("exact"), model.fit("mcmcmle", seed=seed)
    assert (abs(fit.params - exact.params) < 0.25 * exact.bse).all()
