"""A dense mode in part of a model, shown by one network that outweighs the data."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import unnormstat as us

# With these, a clique of 40 outweighs all sparse graphs: 780 × −3 + 9,880 × 0.6 is 3,588.
DENSE, HARMLESS = [-3.0, 0.6], [-3.0, 0.05]


def sparse(n, seed):
    graph = nx.gnm_random_graph(n, n, seed=seed)
    graph.add_edges_from(combinations([n - 1, n - 2, n - 3], 2))
    nx.set_node_attributes(graph, {node: node >= n - 40 for node in graph}, "inner")
    return graph


MODELS = {
    "subgraph": lambda: us.ERGM(sparse(60, 1), "edges + S(~triangle, ~inner)"),
    "smaller network of a list": lambda: us.ERGM(
        [sparse(50, 1), sparse(40, 2)], "edges + N(~triangle, subset=~n == 40)"
    ),
    "one wave": lambda: us.TERGM(
        [sparse(40, seed) for seed in range(3)], "edges + Cross(~triangle, subset=~.TimeID == 2)"
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_mode_inside_an_operator_is_found(name):
    model = MODELS[name]()
    with pytest.warns(UserWarning, match="cannot be estimated"):
        assert np.isnan(model.log_partition(DENSE, seed=1).value)
    with pytest.raises(us.DegeneracyError, match="another mode"):
        model.simulate(DENSE, seed=1)
    assert len(model.simulate(DENSE, 2, burnin=4, thin=1, output="statistics", seed=1)) == 2


@pytest.mark.parametrize("name", MODELS)
def test_no_mode_is_reported_where_there_is_none(name):
    """Triangles are so rare here that log Z is all but that of independent dyads."""
    model = MODELS[name]()
    found = model.log_partition(HARMLESS, tol=0.2, seed=1)
    independent = model.log_partition([HARMLESS[0], 0.0], seed=1).value
    assert found.value == pytest.approx(independent, abs=0.1 + 4 * found.mcse)
