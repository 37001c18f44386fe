"""A dependent statistic at its extreme gets an infinite coefficient, and the rest are fitted."""

import _thread
import threading

import networkx as nx
import numpy as np
import pytest
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import unnormstat as us

pytestmark = pytest.mark.filterwarnings("ignore::unnormstat.BoundaryWarning")

SPIDER = nx.Graph([(0, 1), (1, 2), (2, 3), (1, 4), (4, 5), (0, 5)])
CLIQUES = nx.disjoint_union_all([nx.complete_graph(3), nx.complete_graph(2), nx.empty_graph(1)])
GWESP, GWDEGREE = "gwesp(0.5, fixed=TRUE)", "gwdegree(0, fixed=TRUE)"


@pytest.mark.parametrize(
    ("graph", "terms", "expected"),
    [
        (SPIDER, GWESP, [-np.inf]),
        (SPIDER, "gwesp", [-np.inf, 0.5]),
        (SPIDER, GWDEGREE, [np.inf]),
        (SPIDER, f"{GWESP} + {GWDEGREE}", [-np.inf, np.inf]),
        (CLIQUES, "gwnsp(0.5, fixed=TRUE)", [-np.inf]),
    ],
)
def test_the_rest_are_fitted_among_the_graphs_at_that_extreme(graph, terms, expected):
    model = us.ERGM(graph, f"edges + {terms}")
    exact, fit = model.fit("exact"), model.fit("mcmcmle", seed=1)
    assert fit.converged
    assert list(fit.params[1:]) == expected
    assert fit.bse[1:].isna().all()
    assert abs(fit.params["edges"] - exact.params["edges"]) < 4 * fit.mcse["edges"]
    draws = fit.simulate(50, output="statistics", seed=2)
    np.testing.assert_allclose(draws.iloc[:, 1:] - model.statistics()[1:], 0, atol=1e-8)


def test_a_network_with_no_isolates_has_the_likelihood_of_an_exact_sum():
    graph = nx.cycle_graph(12)
    graph.add_edges_from([(0, 4), (1, 7), (2, 9)])
    fit = us.ERGM(graph, f"edges + {GWDEGREE}").fit(seed=1)
    theta, k = fit.params["edges"], np.arange(13)
    # Inclusion and exclusion over the sets of nodes that are isolated.
    signed = np.polynomial.polynomial.polypow([-1, 1], 12)
    log_z = np.log(signed @ (1 + np.exp(theta)) ** (k * (k - 1) / 2))
    assert abs(theta + 1.423) < 4 * fit.mcse["edges"] + 1e-3
    assert abs(fit.llf - (15 * theta - log_z)) < 4 * fit.llf_mcse + 0.02
    assert "gwdeg" in str(fit.gof(40, seed=1))


def test_a_decay_that_has_no_effect_is_said_to_be_no_estimate():
    with pytest.warns(us.BoundaryWarning, match="gwesp.decay then has no effect"):
        fit = us.ERGM(SPIDER, "edges + gwesp").fit()
    assert "Not estimated, as its coefficient is infinite: gwesp.decay" in str(fit.summary())


UNDIRECTED = (
    f"{GWESP} + {GWDEGREE} + gwdsp(0, fixed=TRUE) + gwnsp(0.5, fixed=TRUE) + concurrent + "
    "degree(0:2) + esp(0:1) + dsp(0:1) + triangle('a', diff=TRUE) + balance + kstar(3) + "
    "gwdegree(0, fixed=TRUE, attr='a') + isolates + cycle(4) + triadcensus"
)
DIRECTED = (
    f"{GWESP} + gwidegree(0, fixed=TRUE) + gwodegree(0, fixed=TRUE) + asymmetric + mutual + "
    "mutual('a', diff=TRUE) + ttriple('a', diff=TRUE) + ctriple('a') + triangle('a') + twopath"
)


@pytest.mark.parametrize(("n", "formula"), [(6, UNDIRECTED), (4, DIRECTED)])
@pytest.mark.filterwarnings("ignore:Every tie")
def test_what_is_called_extreme_is_so_by_enumeration(n, formula):
    rng, n_highest = np.random.default_rng(0), 0
    for trial in range(18):
        graph = nx.gnp_random_graph(n, rng.random(), seed=trial, directed=formula == DIRECTED)
        nx.set_node_attributes(graph, {node: "xy"[node // 3] for node in graph}, "a")
        missing = [(0, 1), (2, 3)][: trial % 3]
        family = us.ERGM(graph, formula, missing_dyads=missing).spec.family
        if trial == 0:
            everything = family.enumerated(family.data[0], family.all_sites())
        filled = family.enumerated(family.data[0], family.unobserved.get(0, np.empty(0, int)))
        signs = family.extremes()
        is_lowest = filled.max(axis=0) < everything.min(axis=0) + 1e-6
        assert (is_lowest == (signs < 0))[everything.min(axis=0) == 0].all()
        assert (filled.min(axis=0) > everything.max(axis=0) - 1e-6)[signs > 0].all()
        n_highest += (signs > 0).sum()
    assert n_highest > 10


def test_many_unobserved_dyads_count_only_if_they_could_close_a_triangle():
    graph = nx.complete_bipartite_graph(6, 6)
    across = [(a, b) for a in range(4) for b in range(6, 11)]
    for missing, expected in [(across, [-1, 1]), ([*across, (4, 5)], [0, 1])]:
        model = us.ERGM(graph, f"{GWESP} + {GWDEGREE}", missing_dyads=missing)
        assert list(model.spec.family.extremes()) == expected


def test_triangles_among_fixed_dyads_are_the_least_there_can_be():
    graph = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5)])
    nx.set_node_attributes(graph, dict(enumerate("aaabbb")), "kind")
    model = us.ERGM(graph, "edges + triangle", constraints="blocks('kind', levels2=1)")
    assert model.fit("exact").params["triangle"] == -np.inf


@pytest.fixture
def endless():
    """Counting these cycles even once would take days."""
    us.ERGM(nx.cycle_graph(5), "edges + cycle(10)").statistics()
    return us.ERGM(nx.gnp_random_graph(60, 0.5, seed=1), "edges + cycle(10)")


def test_max_time_stops_a_long_count(endless):
    with pytest.warns(ConvergenceWarning, match="out of time"):
        result = endless.fit(max_time=0.2)
    assert "out of time" in str(result.summary())


def test_ctrl_c_stops_a_long_count(endless):
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless.statistics()


def test_the_summary_names_the_modes():
    graph = us.datasets.davis()
    kinds = {node: ("woman", "event")[mode] for node, mode in graph.nodes(data="bipartite")}
    nx.set_node_attributes(graph, kinds, "kind")
    text = " ".join(str(us.ERGM(graph, "edges", bipartite="kind").fit().summary()).split())
    assert "Mode 1 (b1 terms) has kind = 'event'; mode 2 (b2 terms) has 'woman'." in text


def test_a_curved_coefficient_that_runs_to_infinity_is_refused():
    """With no isolates, the likelihood rises as the decay falls to 0 and the coefficient grows."""
    with pytest.warns(UserWarning, match="decay"):
        model = us.ERGM(nx.gnm_random_graph(6, 8, seed=2), "edges + gwdegree(0.5)")
    with pytest.raises(us.NoEstimateError, match="gwdegree"):
        model.fit("exact")


@pytest.mark.parametrize("seed", range(2, 5))
def test_a_batch_that_froze_on_the_way_is_not_pooled(seed):
    """At the pilot every chain sits in the complete graph, whose weights are equal at any θ."""
    model = us.ERGM(CLIQUES, "edges + gwnsp(0.5, fixed=TRUE)")
    exact, fit = model.fit("exact"), model.fit("mcmcmle", seed=seed)
    assert abs(fit.params["edges"] - exact.params["edges"]) < 4 * fit.mcse["edges"]
