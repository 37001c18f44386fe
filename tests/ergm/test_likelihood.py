"""Likelihoods, fits and predictions of ERGMs with every option, against enumeration."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import unnormstat as us
from tests.support.constrained_spaces import (
    ACROSS_MODES,
    ARCS,
    KITE,
    MATCH,
    PARTS,
    SPACES,
    TWO_PARTS,
    WITHIN_PARTS,
    degrees_within,
    named_space,
    space,
)
from tests.support.seams import inside
from unnormstat.ergm.constraints.counting import log_sum_within

HIDDEN = [(0, 3), (1, 2), (2, 0)]


def agrees(found, *apart_from):
    """Marks the outcomes that agree with the observed network outside these dyads."""
    is_open = np.zeros_like(found.observed, bool)
    for a, b in apart_from:
        is_open[a, b] = True
        is_open[b, a] |= not found.model.spec.coding.network.is_directed
    return ((np.array(found.outcomes) == found.observed) | is_open).all(axis=(1, 2))


def conditional(found, params, dyad, unobserved=()):
    weights = found.probabilities(params) * agrees(found, dyad, *unobserved)
    return weights @ np.array(found.outcomes)[:, *dyad] / weights.sum()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name == "bd-maxout" else name
        for name in SPACES
    ],
)
def test_log_partition(name):
    found, params = named_space(name), SPACES[name][2]
    got = found.model.log_partition(params, tol=0.05, seed=1)
    assert got.value == pytest.approx(found.log_partition(params), abs=4 * got.mcse + 1e-8)


@pytest.mark.parametrize(
    "name", ["bd-maxout", "edges", "odegrees", "idegrees+blocks", "list-edges"]
)
def test_log_partition_is_counted_exactly_without_dependence(name):
    found = named_space(name)
    params = np.where(found.model.spec.family.dependent, 0.0, SPACES[name][2])
    got = found.model.log_partition(params)
    assert (got.value, got.mcse) == (pytest.approx(found.log_partition(params), abs=1e-9), 0.0)


@given(
    st.lists(st.floats(-12, 12) | st.just(-1000.0), min_size=1, max_size=8),
    st.integers(0, 8),
    st.integers(0, 8),
)
def test_bounded_sums(log_odds, low, spread):
    ties = np.array(list(product((0, 1), repeat=len(log_odds))))
    energies = ties @ log_odds
    energies = energies[(low <= ties.sum(1)) & (ties.sum(1) <= low + spread) & (energies > -500)]
    got = log_sum_within(np.array(log_odds), np.ones(len(log_odds), int), low, low + spread)
    assert got == pytest.approx(special.logsumexp(energies) if len(energies) else -np.inf, abs=1e-8)


def test_bounded_sum_over_many_dyads():
    got = log_sum_within(np.array([0.3]), np.array([10**8]), 5000, 5000)
    assert got == pytest.approx(0.3 * 5000 - special.betaln(10**8 - 4999, 5001) - np.log(10**8 + 1))


@pytest.mark.parametrize("name", ["bd", "odegrees"])
def test_constrained_fit(name):
    found = named_space(name)
    params, bse, _ = found.mle(np.array(found.definition(found.observed)))
    result = found.model.fit(seed=1)
    assert (np.abs(result.params - params) < 0.15 * bse).all()
    np.testing.assert_allclose(result.bse, bse, rtol=0.15)
    llf = np.log(found.probabilities(result.params) @ agrees(found))
    assert result.llf == pytest.approx(llf, abs=4 * result.llf_mcse + 1e-8)


def test_constrained_contrastive_divergence_tends_to_the_mle():
    found = named_space("edges")
    params, bse, _ = found.mle(np.array(found.definition(found.observed)))
    result = found.model.fit("cd", sweeps=10, cov_type="none", seed=1)
    assert (np.abs(result.params - params) < 0.2 * bse).all()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (
            (6, True, ["edges", "mutual", MATCH], TWO_PARTS),
            {"parts": PARTS, "dyads": WITHIN_PARTS},
        ),
        (
            (6, False, ["edges", MATCH], [(0, 1), (0, 3), (2, 3), (4, 5)]),
            {"bipartite": "mode", "dyads": ACROSS_MODES},
        ),
    ],
    ids=["list", "two-mode"],
)
def test_exact_fit(arguments, options):
    found = space(*arguments, **options)
    params, bse, llf = found.mle(np.array(found.definition(found.observed)))
    result = found.model.fit()
    np.testing.assert_allclose([result.params, result.bse], [params, bse], atol=1e-5)
    assert (result.llf, result.nobs) == (pytest.approx(llf), len(options["dyads"]))


@pytest.mark.parametrize("constraints", [None, "bd(maxout=2)"])
def test_unobserved_dyads(constraints):
    keep = degrees_within(0, 2, 1) if constraints else None
    terms, params = ["edges", "mutual", "ttriple"], [-0.4, 1.0, 0.4]
    found = space(4, True, terms, ARCS, keep, constraints=constraints, missing_dyads=HIDDEN)
    got = found.model.spec.log_likelihood(params, 1)
    llf = np.log(found.probabilities(params) @ agrees(found, *HIDDEN))
    assert got.value == pytest.approx(llf, abs=4 * got.mcse + 1e-8)

    if constraints:
        with pytest.warns(UserWarning, match="only the unobserved dyads"):
            chances = inside(found.model).predict(params, None, 1)
    else:
        chances = inside(found.model).predict(params, None, 1)
    for dyad in HIDDEN if constraints else np.argwhere(1 - np.eye(4)):
        wanted = conditional(found, params, dyad, HIDDEN)
        assert chances.loc[*dyad] == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize("name", ["bd", "bd-maxout", "blockdiag", "forbidden-degree"])
def test_tie_probabilities(name):
    found, params = named_space(name), SPACES[name][2]
    chances = inside(found.model).predict(params, None, None)
    assert np.isnan(np.diag(chances)).all()
    for dyad in np.argwhere(1 - np.eye(len(chances))):
        assert chances.loc[*dyad] == pytest.approx(conditional(found, params, dyad))


def test_tie_probabilities_are_marginal_when_the_count_is_fixed():
    found, params = named_space("odegrees"), SPACES["odegrees"][2]
    wanted = np.tensordot(found.probabilities(params), found.outcomes, 1)
    np.testing.assert_allclose(
        inside(found.model).predict(params, None, 1).fillna(0), wanted, atol=0.05
    )


def test_forbidden_dyads_count_for_nothing():
    ties, terms = [(0, 2), (0, 3), (1, 2), (2, 4)], ["edges", "kstar(2)", f"offset({MATCH})"]
    found = space(5, False, terms, ties, offset_coef=[-np.inf])
    result = found.model.fit()
    chances = found.probabilities(result.params)
    np.testing.assert_allclose(chances @ found.statistics, found.model.statistics(), atol=1e-6)
    assert result.llf == pytest.approx(np.log(chances @ agrees(found)))
    assert (result.nobs, result.df_model, result.predict().loc[0, 1]) == (6, 2, 0.0)


def test_data_that_an_offset_forbids_are_refused():
    with pytest.raises(us.DataError, match=r"forbids 2 observed ties, such as \(0, 1\)"):
        space(5, False, ["edges", f"offset({MATCH})"], KITE, offset_coef=[-np.inf])
    with pytest.raises(us.DataError, match="requires 2 ties"):
        space(5, False, ["edges", f"offset({MATCH})"], KITE, offset_coef=[np.inf])
    with pytest.raises(us.DataError, match=r"any offset\(degree2\), but the network has 3"):
        space(5, False, ["edges", "offset(degree(2))"], KITE, offset_coef=[-np.inf])


def test_nodes_cross_a_forbidden_degree():
    # Each node of a sparse graph has nearly a Poisson degree, here with 3 left out.
    graph = nx.cycle_graph(60)
    model = us.ERGM(graph, "edges + degree(3) + degree(4)")
    draws = model.simulate([np.log(2 / 59), -np.inf, 0.0], 400, output="statistics", seed=1)
    assert (draws["degree3"] == 0).all()
    weights = stats.poisson.pmf(np.arange(20), 2 * np.sqrt(draws["edges"].mean() / 60))
    assert draws["degree4"].mean() == pytest.approx(60 * weights[4] / (1 - weights[3]), rel=0.15)


@pytest.mark.parametrize("graph", [nx.complete_graph(8), nx.empty_graph(8)], ids=str)
def test_complete_and_empty_graphs_have_no_estimate(graph):
    with pytest.raises(us.NoEstimateError, match="Nothing is left to estimate"):
        us.ERGM(graph, "edges + triangle + degree(0) + gwesp(0.5, fixed=TRUE)").fit()


def test_counts_the_cubic_graphs_on_ten_nodes():
    # Sequence A002829 in the On-Line Encyclopedia of Integer Sequences.
    got = us.ERGM(nx.petersen_graph(), "edges", constraints="degrees").log_partition([0], seed=1)
    assert got.value == pytest.approx(np.log(11_180_820), abs=4 * got.mcse + 1e-8)
    assert got.mcse < 0.1
