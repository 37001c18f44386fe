"""Geometrically weighted terms whose decay is estimated."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize

import unnormstat as us
from tests.support.term_definitions import network_of_kind


@pytest.mark.parametrize(
    ("term", "kind"),
    [
        *[(name, "undirected") for name in ("gwesp", "gwdsp", "gwnsp", "gwdegree")],
        *[(name, "directed") for name in ("gwesp", "gwidegree")],
        *[(name, "two-mode") for name in ("gwb1dsp", "gwb2degree")],
    ],
)
def test_counts_past_any_cutoff_keep_their_weight(term, kind):
    graph, options = network_of_kind(kind, 70, 0.95, seed=1)
    curved = us.ERGM(graph, f"{term}(cutoff=5)", **options)
    assert len(curved.statistics()) < 50
    for decay in (0.0, 0.7, 4.0):
        fixed = us.ERGM(graph, f"{term}({decay}, fixed=TRUE)", **options).statistics().item()
        weights = curved.spec.parameters.natural(np.array([1.0, decay]))
        assert curved.statistics() @ weights == pytest.approx(fixed, rel=1e-8)


@pytest.mark.parametrize("n", [2, 32, 61, 205, 3000])
def test_weights_and_their_slopes_are_accurate_at_every_count(n):
    (block,) = us.ERGM(nx.empty_graph(n), "gwdegree(fixed=FALSE)").spec.family.dependents
    assert len(block.names) < 80
    k = np.arange(1, n)
    for decay in (1e-3, 0.5, 2.0, 3.5, 5.0, 8.0, 12.0):
        ratio = -np.expm1(-decay)
        exact = np.exp(decay) * (1 - ratio**k)
        weights, slopes = (block.table[1:] @ part for part in block.decay.weights(decay))
        np.testing.assert_allclose(weights, exact, rtol=1e-8)
        assert (np.abs(slopes - (exact - k * ratio ** (k - 1))) < 1e-7 * exact).all()


def test_only_a_decay_without_fixed_draws_a_warning(recwarn):
    graph = nx.karate_club_graph()
    us.ERGM(graph, "gwesp(0.5, fixed=FALSE) + gwdsp + gwdegree(0.5, TRUE)")
    assert not recwarn
    with pytest.warns(UserWarning, match="fixed=TRUE"):
        assert us.ERGM(graph, "gwesp(0.5)").param_names == ["gwesp", "gwesp.decay"]


def test_the_decay_maximises_the_profile_of_fixed_decays():
    graph = nx.les_miserables_graph()
    result = us.ERGM(graph, "edges + gwesp(0.5, fixed=FALSE)").fit("mple", cov_type="none")

    def loss(theta):
        family = us.ERGM(graph, f"edges + gwesp({theta[2]}, fixed=TRUE)").spec.family
        return -family.initial_objective().evaluate(theta[:2])[0]

    best = minimize(loss, result.params.to_numpy() + 0.05, method="BFGS")
    np.testing.assert_allclose(result.params, best.x, atol=1e-3)


def test_simulations_and_log_z_are_those_of_the_fixed_decay():
    graph = nx.cycle_graph(5)
    curved = us.ERGM(graph, "edges + gwesp(fixed=FALSE)")
    fixed = us.ERGM(graph, "edges + gwesp(0.8, fixed=TRUE)")
    theta = [-0.6, 0.4]
    assert curved.log_partition([*theta, 0.8]).value == pytest.approx(
        fixed.log_partition(theta).value
    )
    settings = {"n": 20, "seed": 1, "burnin": 10, "thin": 2}
    draws = curved.simulate([*theta, 0.8], **settings), fixed.simulate(theta, **settings)
    assert [set(g.edges) for g in draws[0]] == [set(g.edges) for g in draws[1]]
