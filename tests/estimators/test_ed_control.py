"""Energy discrepancy's control variate leaves the score's mean alone, and removes most noise."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import unnormstat as us
from unnormstat.core.random import Streams
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations import control_variate as control_variate
from unnormstat.perturbations import Bernoulli


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.tuples(st.integers(-96, 96), st.integers(-96, 96)), st.floats(0.001, 0.999))
def test_the_additive_mean_is_the_sum_over_all_counts_of_hits(steps, chance):
    """With two kinds of site and one alternative, the two stages make one Poisson count each."""
    gains, chances = np.array(steps) / 4, np.array([chance, 1 - chance])
    counts = np.array(list(product(range(30), repeat=2)))
    probabilities = stats.poisson.pmf(counts, 2 * chances).prod(axis=1)
    expected = -(probabilities * stats.logistic.cdf(counts @ gains)) @ counts
    found = control_variate.additive_mean(np.eye(2), chances, gains, m=1)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def sparse_graph():
    graph = nx.disjoint_union_all([nx.karate_club_graph(), nx.path_graph(30), nx.empty_graph(50)])
    return us.ERGM(graph, "edges + gwesp(0.5, fixed=TRUE)"), [-4.6, 1.1]


def partly_fixed_graph():
    graph, fixed = nx.karate_club_graph(), {"fixed": nx.star_graph(33)}
    options = {"constraints": "fixedas(absent=fixed)", "covariates": fixed}
    graph.remove_edges_from(list(graph.edges(0)))
    return us.ERGM(graph, "edges + triangle", **options), [-2.5, 0.4]


def forbidden_ties():
    """An infinite coefficient puts gains far off the grid."""
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.wheel_graph(8))
    nx.set_node_attributes(graph, {node: int(node > 33) for node in graph}, "part")
    formula = "edges + triangle + nodemix('part', levels2=2)"
    return us.ERGM(graph, formula), [-2.3, 0.4, -1000.0]


def lattices():
    fields = np.random.default_rng(0).random((3, 12, 12)) < np.array([0.2, 0.5, 0.7])[:, None, None]
    return us.Ising(fields), [0.1, 0.4]


def items_with_covariates():
    rng = np.random.default_rng(0)
    model = us.PairwiseIsing(rng.integers(2, size=(80, 3)), exog=rng.normal(size=(80, 1)))
    return model, rng.normal(scale=0.4, size=9)


@pytest.mark.parametrize("m", [1, 4])
@pytest.mark.parametrize(
    "build", [sparse_graph, partly_fixed_graph, forbidden_ties, lattices, items_with_covariates]
)
def test_the_control_keeps_each_states_mean_score_and_cuts_its_variance(build, m):
    model, eta = build()
    family, eta, parts = model.spec.family, np.array(eta), 100
    equation, streams = Discrepancy(family, Bernoulli(), eta, m, 1.0), Streams(1)
    weights = 1.0 + np.arange(len(family.data))

    def scores():
        found = equation.draw(eta, family.data, weights, 400, streams.new(), 400, parts)[0]
        return found.reshape(len(weights), parts, -1)[:, :, :2]

    assert equation.is_controlled
    controlled = scores()
    equation.is_controlled = False
    plain = scores()
    gap = controlled.mean(axis=1) - plain.mean(axis=1)
    assert (np.abs(gap) < 4.5 * np.sqrt((plain.var(axis=1) + controlled.var(axis=1)) / parts)).all()
    assert (controlled.var(axis=1) < plain.var(axis=1) / 3).all()


def test_a_chosen_rate_or_stabiliser_has_no_control():
    family = sparse_graph()[0].spec.family
    assert not control_variate.is_worthwhile(family, Bernoulli(0.001), 1.0)
    assert not control_variate.is_worthwhile(family, Bernoulli(), 2.0)


def test_a_wide_model_has_no_control_if_its_changes_would_fill_the_memory():
    graph = nx.gnm_random_graph(300, 3000, seed=0, directed=True)
    family = us.ERGM(graph, "edges + sender + receiver + mutual").spec.family
    assert not control_variate.is_worthwhile(family, Bernoulli(), 1.0)
