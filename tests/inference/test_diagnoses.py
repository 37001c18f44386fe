"""Where no trustworthy estimate exists, the fit says why."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import unnormstat as us

METHODS = ["mle", "mple", "nce", "cd", "ed"]


def two_groups(across):
    graph = nx.stochastic_block_model([10, 10], [[0.5, across], [across, 0.5]], seed=1)
    nx.set_node_attributes(graph, 1.0, "constant")
    return graph


@pytest.mark.parametrize("graph", [nx.empty_graph(6), nx.complete_graph(6)])
def test_an_empty_or_complete_graph_has_nothing_to_estimate(graph):
    with pytest.raises(us.NoEstimateError, match="edges"):
        us.ERGM(graph, "edges + triangle").fit(seed=1)


def test_a_level_with_no_ties_is_infinite_and_the_rest_are_fitted():
    graph = nx.star_graph(3)
    graph.add_edges_from([(0, 4), (4, 5)])
    graph.add_nodes_from([6])
    nx.set_node_attributes(graph, dict(enumerate("abbbaaa")), "kind")
    with pytest.warns(us.BoundaryWarning, match=r"nodematch.kind.b \(lowest"):
        result = us.ERGM(graph, "edges + nodematch('kind', diff=TRUE)").fit()
    # 3 of the 12 mixed dyads are ties, and 2 of the 6 within a.
    np.testing.assert_allclose(result.params, [np.log(3 / 9), np.log(2 / 4 * 9 / 3), -np.inf])
    assert np.isnan(result.pvalues.iloc[2])
    assert result.llf == pytest.approx(np.log(0.25**3 * 0.75**9 * (1 / 3) ** 2 * (2 / 3) ** 4))


@pytest.mark.parametrize("method", METHODS)
def test_joint_separation_names_its_terms(method):
    model = us.ERGM(two_groups(across=0.0), "edges + nodematch('block') + gwesp(0.5, fixed=TRUE)")
    with pytest.raises(us.NoEstimateError, match="ridge") as raised:
        model.fit(method, seed=1)
    assert "edges → -inf" in str(raised.value)
    assert "nodematch.block → +inf" in str(raised.value)
    assert "gwesp" not in str(raised.value)


def test_ridge_gives_separated_data_an_estimate():
    graph = two_groups(across=0.0)

    def slope(params):
        """Of the penalised likelihood, with 90 dyads within the groups and 100 across."""
        edges, match = params
        within = graph.number_of_edges() - 90 * special.expit(edges + match)
        return within - 100 * special.expit(edges), within - match

    result = us.ERGM(graph, "edges + nodematch('block')").fit(ridge=1.0)
    np.testing.assert_allclose(result.params, optimize.root(slope, [0, 0], tol=1e-12).x, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("term", "relation"),
    [("nodecov('constant')", "nodecov.constant = 2 × edges"), ("kstar(1)", "kstar1 = 2 × edges")],
)
def test_collinearity_gives_the_relation(method, term, relation):
    with pytest.raises(us.NoEstimateError, match=relation):
        us.ERGM(two_groups(across=0.1), f"edges + {term}").fit(method, seed=1)


def test_separation_of_the_pseudo_likelihood_alone_does_not_stop_the_mle():
    """No single flip raises the agreements of two solid halves, yet they are not at their most."""
    model = us.Ising(np.repeat([[0, 0, 1, 1]], 4, axis=0))
    with pytest.raises(us.NoEstimateError, match="pseudo-likelihood"):
        model.fit("mple")
    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=1)
    assert (np.abs(sampled.params - exact.params) < 4 * sampled.mcse).all()


def test_a_degenerate_model_is_diagnosed_with_its_history():
    cliques = nx.disjoint_union_all([nx.complete_graph(4)] * 12 + [nx.path_graph(72)])
    with pytest.raises(us.DegeneracyError, match=r"triangle.*gwesp") as raised:
        us.ERGM(cliques, "edges + triangle").fit(seed=1)
    assert "runaway" in set(raised.value.history["stage"])


def test_errors_are_withheld_when_simulations_at_the_estimate_run_away():
    cliques = nx.disjoint_union_all([nx.complete_graph(4)] * 12 + [nx.path_graph(72)])
    with pytest.warns(UserWarning, match="no valid standard errors"):
        result = us.ERGM(cliques, "edges + triangle").fit("mple", seed=1)
    assert np.isfinite(result.params).all()
    assert result.bse.isna().all()
    assert "no valid standard errors" in " ".join(str(result.summary()).split())


def test_mcmcmle_recovers_from_a_start_above_the_critical_point():
    model = us.Ising(us.datasets.heather()[:8, :40])
    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=1, start_params=[0.5, 3.0])
    assert (np.abs(sampled.params - exact.params) < 0.15 * exact.bse).all()


def test_running_out_of_time_is_not_convergence():
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        result = us.Ising(us.datasets.heather()).fit("mcmcmle", max_time=1e-9)
    assert not result.converged
    assert result.cov_type == "rough"
    assert result.pvalues.isna().all()


def florentine(scale, shift=0.0):
    graph = us.datasets.florentine()
    for node in graph:
        graph.nodes[node]["wealth"] = graph.nodes[node]["wealth"] * scale + shift
    return graph


@given(st.integers(-9, 9), st.sampled_from([0.0, 1e5]))
def test_units_and_origin_of_a_covariate_do_not_matter(power, shift):
    plain = us.ERGM(florentine(1.0), "edges + nodecov('wealth')").fit()
    scaled = us.ERGM(
        florentine(10.0**power, shift * 10.0**power), "edges + nodecov('wealth')"
    ).fit()
    assert scaled.params.iloc[1] * 10.0**power == pytest.approx(plain.params.iloc[1], rel=1e-5)
    assert scaled.tvalues.iloc[1] == pytest.approx(plain.tvalues.iloc[1], rel=1e-5)


@pytest.mark.parametrize("method", ["mcmcmle", "nce", "cd", "ed"])
@pytest.mark.slow
def test_units_do_not_matter_to_monte_carlo_methods(method):
    formula, options = "edges + nodecov('wealth') + triangle", {"seed": 1, "cov_type": "none"}
    plain = us.ERGM(florentine(1.0), formula).fit(method, mc_tol=0.1, **options)
    scaled = us.ERGM(florentine(1e8), formula).fit(method, mc_tol=0.1, **options)
    assert (np.abs(scaled.params * [1, 1e8, 1] - plain.params) < 5 * plain.mcse).all()


@pytest.mark.filterwarnings("ignore::unnormstat.BoundaryWarning")
@pytest.mark.parametrize("method", ["exact", "mcmcmle"])
def test_a_graph_whose_observed_dyads_are_all_ties_has_nothing_to_estimate(method):
    model = us.ERGM(nx.complete_graph(6), "edges + degree(4)", missing_dyads=[(0, 1), (2, 3)])
    with pytest.raises(us.NoEstimateError, match="With edges infinite, the data are certain"):
        model.fit(method, seed=1)
