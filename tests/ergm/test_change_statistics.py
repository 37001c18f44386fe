"""Every change statistic, against T by brute force on random graphs."""

import re

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from tests.support.term_definitions import (
    DEFINITIONS,
    Plain,
    network_of_kind,
    plain_statistics,
    with_distance,
)
from unnormstat.ergm import sums
from unnormstat.ergm.graph import adjacency
from unnormstat.ergm.terms.catalogue import TERMS

CASES = [(term, kind) for kind, terms in DEFINITIONS.items() for term in terms]
SIZES = {"undirected": 6, "directed": 6, "two-mode": 8}

pytestmark = pytest.mark.filterwarnings("ignore:.*depends on the order of the nodes")


@pytest.mark.parametrize(("term", "kind"), CASES)
def test_change_statistics_match_the_definition(term, kind):
    for density in (0.3, 0.75):
        graph, options = network_of_kind(kind, SIZES[kind], density, seed=int(100 * density))
        model = us.ERGM(graph, term, **options)
        plain, definition = Plain(graph, options["covariates"]), DEFINITIONS[kind][term]
        before = np.ravel(definition(plain))
        np.testing.assert_allclose(model.statistics(), before, atol=1e-9)

        sites = model.spec.family.all_sites()
        changes, values = model.spec.family.changes(model.spec.family.data, [sites])
        expected = []
        for pair, is_tie in zip(model.spec.coding.network.pairs(sites), values, strict=True):
            assert is_tie == graph.has_edge(*pair)
            plain.toggle(*pair)
            difference = np.ravel(definition(plain)) - before
            plain.toggle(*pair)
            expected.append(-difference if is_tie else difference)
        np.testing.assert_allclose(changes, expected, atol=1e-9)


@pytest.mark.parametrize("is_directed", [False, True])
@pytest.mark.parametrize("n", [130, 600])
def test_lists_and_rows_of_bits_give_the_same_chain(n, is_directed, monkeypatch):
    """Enumeration covers only rows of one word. These have three, and too many to intersect."""
    graph = nx.gnm_random_graph(n, 2 * n, seed=0, directed=is_directed)
    terms = ["edges", "gwesp(0.5, fixed=TRUE)", "gwdsp(0.5, fixed=TRUE)"]
    params, found = [np.log(2 / n), 1.0, -0.02], []
    for most_nodes in (n, 0):
        monkeypatch.setattr(adjacency, "_MAX_NODES_FOR_BITS", most_nodes)
        model = us.ERGM(graph, " + ".join(terms))
        found.append(model.simulate(params, 8, output="statistics", seed=0, burnin=20, thin=2))
    np.testing.assert_allclose(*found)
    assert found[0].iloc[:, 1].min() > 0, "the chain must meet triads"


@pytest.mark.parametrize("is_directed", [False, True])
def test_a_chain_that_looks_ahead_keeps_count(is_directed):
    graph = nx.gnm_random_graph(5000, 12_000, seed=0, directed=is_directed)
    model = us.ERGM(graph, "edges + gwesp(0.5, fixed=TRUE)")
    options = {"params": [np.log(nx.density(graph)), 1.5], "seed": 0, "burnin": 2, "thin": 1}
    (drawn,) = model.simulate(**options)
    counted = model.simulate(output="statistics", **options).iloc[0]
    np.testing.assert_allclose(counted, model.statistics(drawn))
    assert counted["edges"] == drawn.number_of_edges() > 8000


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_strata_stand_exactly_for_all_dyads(kind, monkeypatch):
    """This holds each term to the ``reach`` that it declares."""
    density = {"undirected": 0.02, "directed": 0.008, "two-mode": 0.035}[kind]
    graph, options = network_of_kind(kind, 100, density, seed=2)
    graph.add_edges_from([(b, a) for a, b in graph.edges][::3])
    for term in DEFINITIONS[kind]:
        family = us.ERGM(graph, term, **options, missing_dyads=[(0, 71), (5, 99)]).spec.family
        if any(block.reach is None for block in family.dependents) or len(family.dependent) > 20:
            continue
        eta = np.random.default_rng(0).normal(scale=0.1, size=len(family.dependent))
        found = []
        for few_dyads in (0, np.inf):
            monkeypatch.setattr(sums, "_FEW_DYADS", few_dyads)
            found.append(np.hstack(family.initial_objective().evaluate(eta)))
        np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-9, err_msg=term)


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_statistics_add_over_a_list_and_ignore_the_order_of_nodes(kind):
    graphs = [network_of_kind(kind, n, 0.5, seed=n)[0] for n in (8, 11)]
    options = network_of_kind(kind, 11, 0.5, seed=1)[1]
    table = options["covariates"]["distance"]
    table.index, table.columns = list(table.index), list(table.columns)  # labels, not positions
    shuffled = [type(graph)() for graph in graphs]
    for graph, copy in zip(graphs, shuffled, strict=True):
        order = np.random.default_rng(0).permutation(len(graph)).tolist()
        copy.add_nodes_from((node, graph.nodes[node]) for node in order)
        copy.add_edges_from(graph.edges)
    options["covariates"] = {
        name: [x.iloc[7::-1, :8], x.iloc[:, ::-1]] for name, x in with_distance(table).items()
    }
    by_position = r"sociality|sender|receiver|both_ways" + r"|^diff" * (kind == "undirected")
    for term in DEFINITIONS[kind]:
        if not re.search(by_position, term):
            total = sum(plain_statistics(graph, [term], {"distance": table}) for graph in graphs)
            summed = f"N(~{term})" if term in ("density", "meandeg") else term
            found = us.ERGM(shuffled, summed, **options).statistics()
            np.testing.assert_allclose(found, total, atol=1e-9, err_msg=term)


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_a_count_is_never_negative(kind):
    graph, options = network_of_kind(kind, 8, 0.5, seed=3)
    for term in DEFINITIONS[kind]:
        model = us.ERGM(graph, term, **options)
        if any(block.is_count for block in model.spec.family.dependents):
            assert model.statistics().min() >= 0, term
            assert model.statistics(nx.create_empty_copy(graph)).min() >= 0, term


def test_every_term_has_a_definition():
    defined = {TERMS[term.partition("(")[0]].name for term, _ in CASES}
    defined |= {"memory", "delrecip", "timecov"}  # in test_over_time.py
    assert defined == {term.name for term in TERMS.values()}
