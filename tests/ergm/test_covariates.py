"""Every term under every view, and the covariates that a graph carries."""

import pickle
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us
from tests.ergm.test_operators import VIEWS, assert_matches, network
from tests.support.operator_definitions import SINCE, since
from tests.support.term_definitions import DEFINITIONS, plain_statistics, with_distance

pytestmark = pytest.mark.filterwarnings("ignore:.*depends on the order of the nodes")

WITH_COVARIATES = re.compile(r"distance|near\)|both_ways")
CASES = [(text, kind, view, inner or kind) for text, kinds, view, inner in VIEWS for kind in kinds]
IDS = [f"{text.format('')}-{kind}" for text, kind, *_ in CASES]


def with_every_level(kind, n=13, seed=5):
    """Each view of this graph keeps all the levels that the definitions name."""
    graph, options = network(kind, n, 0.45, seed)
    for node in graph:
        graph.nodes[node].update(sex="FFMM"[node % 4], age=float(1 + node // 2 % 4))
    distance = options["covariates"]["distance"]
    distance.index, distance.columns = list(graph), list(graph)
    return graph, options


def covariates_for(distance, kind, inner):
    """A view with no direction takes symmetric values, unless it keeps one direction's ties."""
    if kind == "directed" and inner == "undirected":
        distance = distance + distance.T
    covariates = with_distance(distance)
    if kind == "directed" and inner == "two-mode":
        # The definitions take ``near`` from both directions of the view's own matrix.
        sent = distance.where(np.greater.outer(distance.index % 2, distance.index % 2), distance.T)
        covariates["near"] = with_distance(sent)["near"]
    return covariates


def seen(view, graph, terms, covariates):
    """The statistics on the view, with the covariate cut down and reordered by hand."""
    shown = view(graph)
    nodes = [node for _, node in shown.nodes(data="id")]
    table = covariates["distance"].loc[nodes, nodes].to_numpy()
    if not shown.is_directed():
        table = np.triu(table) + np.triu(table, 1).T
    return plain_statistics(shown, terms, {"distance": pd.DataFrame(table)})


def as_graphs(covariates, is_directed):
    kind = nx.DiGraph if is_directed else nx.Graph
    return {name: nx.from_pandas_adjacency(x, create_using=kind) for name, x in covariates.items()}


def weighted(term):
    return re.sub(r"\((distance|both_ways)\)", r"(\1, 'weight')", term)


@pytest.mark.parametrize(("operator", "kind", "view", "inner"), CASES, ids=IDS)
def test_every_term_under_every_view(operator, kind, view, inner):
    graph, options = with_every_level(kind)
    covariates = covariates_for(options.pop("covariates")["distance"], kind, inner)
    terms = list(DEFINITIONS[inner])
    formula = " + ".join(operator.format(f"~{term}") for term in terms)
    model = us.ERGM(graph, formula, covariates=covariates, **options)
    np.testing.assert_allclose(model.statistics(), seen(view, graph, terms, covariates), atol=1e-8)
    assert len(set(model.param_names)) == len(model.param_names)


@pytest.mark.parametrize("kind", DEFINITIONS)
@pytest.mark.parametrize("operator", SINCE)
def test_every_term_under_every_view_of_a_transition(operator, kind):
    graphs, options = zip(*(with_every_level(kind, 8, seed) for seed in (1, 2, 3)), strict=True)
    own = [each["covariates"] for each in options[1:]]
    covariates = {name: [each[name] for each in own] for name in own[0]}
    terms = list(DEFINITIONS[kind])
    formula = " + ".join(f"{operator}(~{term})" for term in terms)
    model = us.TERGM(graphs, formula, **options[0] | {"covariates": covariates})
    shown = [since(operator, graphs[k + 1], graphs[k]) for k in range(2)]
    expected = sum(map(plain_statistics, shown, [terms] * 2, own))
    np.testing.assert_allclose(model.statistics(), expected, atol=1e-8)


@pytest.mark.parametrize("form", ["tables", "graphs", "carried", "series"])
@pytest.mark.parametrize(("operator", "kind", "view", "inner"), CASES, ids=IDS)
def test_covariates_of_several_networks_under_every_view(operator, kind, view, inner, form):
    operator = operator.replace("~-1", "~id > 0")
    graphs, options = zip(*(with_every_level(kind, n, n) for n in (13, 12)), strict=True)
    own = [covariates_for(each.pop("covariates")["distance"], kind, inner) for each in options]
    terms = [term for term in DEFINITIONS[inner] if WITH_COVARIATES.search(term)]
    expected = sum(
        seen(view, *pair, each) for *pair, each in zip(graphs, [terms] * 2, own, strict=True)
    )
    if form == "graphs":
        own, terms = [as_graphs(x, kind == "directed") for x in own], list(map(weighted, terms))
    else:
        own = [{name: table.iloc[::-1] for name, table in each.items()} for each in own]
    covariates = {name: [each[name] for each in own] for name in own[0]}
    if form == "carried":
        covariates = None
        for graph, each in zip(graphs, own, strict=True):
            graph.graph.update(each)
    formula = " + ".join(operator.format(f"~{term}") for term in terms)
    if form == "series":
        model = us.TERGM(
            [graphs[0], *graphs], f"Cross(~{formula})", covariates=covariates, **options[0]
        )
    else:
        model = us.ERGM(graphs, formula, covariates=covariates, **options[0])
    np.testing.assert_allclose(model.statistics(), expected, atol=1e-8)


@pytest.mark.parametrize(("operator", "kind", "view", "inner"), CASES[9:15], ids=IDS[9:15])
def test_changes_and_draws_follow_a_covariate_in_a_subgraph(operator, kind, view, inner):
    graph, options = with_every_level(kind, 8)
    covariates = covariates_for(options.pop("covariates")["distance"], kind, inner)
    terms = [term for term in DEFINITIONS[inner] if WITH_COVARIATES.search(term)]
    model = us.ERGM(graph, operator.format("~" + "+".join(terms)), covariates=covariates, **options)
    assert_matches(model, graph, lambda graph: seen(view, graph, terms, covariates))


def path_with_covariate():
    graph = nx.path_graph("abcdef")
    nx.set_node_attributes(graph, {node: node in "bcd" for node in graph}, "keep")
    nx.set_edge_attributes(graph, {tie: k for k, tie in enumerate(graph.edges, 1)}, "count")
    values = np.add.outer(10.0 ** np.arange(6), 10.0 ** np.arange(6))
    return graph, pd.DataFrame(values, list(graph), list(graph))


def test_a_subgraphs_covariate_needs_only_its_own_nodes():
    graph, x = path_with_covariate()
    with_gaps = x.copy()
    with_gaps.loc["a", "b"] = np.nan
    for table in (x, x.loc[list("dcb"), list("bcd")], with_gaps):
        model = us.ERGM(graph, "S(~edgecov(x), ~keep)", covariates={"x": table})
        assert model.statistics().item() == 110 + 1100


def test_a_network_of_a_list_may_have_no_part_in_a_subgraph():
    (graph, x), other = path_with_covariate(), nx.path_graph("ab")
    nx.set_node_attributes(other, False, "keep")
    formula = "S(~edgecov(x), ~keep) + S(~edgecov(x), keep ~ !keep)"
    found = us.ERGM([other, graph], formula, covariates={"x": x}).statistics()
    assert found.tolist() == [110 + 1100, 11 + 11000]


def test_a_subgraphs_covariate_in_a_valued_model_and_in_a_constraint():
    graph, x = path_with_covariate()
    options = {"covariates": {"x": x}, "response": "count", "reference": "Poisson"}
    model = us.ERGM(graph, "B(~S(~edgecov(x), ~keep), 'sum')", **options)
    assert model.statistics().item() == 2 * 110 + 3 * 1100
    fixing = "Dyads(fix=~S(~edgecov(x), ~keep))"
    assert us.ERGM(graph, "edges", constraints=fixing, covariates={"x": x}).fit().nobs == 15 - 3


def test_default_numbering_is_refused_inside_a_subgraph_too():
    graph = nx.path_graph([0, 2, 1, 3])
    nx.set_node_attributes(graph, {node: node > 0 for node in graph}, "keep")
    with pytest.raises(us.DataError, match="default numbering"):
        us.ERGM(graph, "S(~edgecov(x), ~keep)", covariates={"x": pd.DataFrame(np.ones((4, 4)))})


CARRIERS = {
    "one": lambda graph: us.ERGM(graph, "edges"),
    "list": lambda graph: us.ERGM([graph], "edges"),
    "series": lambda graph: us.TERGM([nx.empty_graph(list(graph)), graph], "edges"),
    "valued": lambda graph: us.ERGM(graph, "sum", response="count", reference="Poisson"),
}


@pytest.mark.parametrize("kind", CARRIERS)
@pytest.mark.parametrize("is_graph", [False, True])
def test_further_statistics_find_a_covariate_that_the_graph_carries(kind, is_graph, tmp_path):
    graph, x = path_with_covariate()
    graph.graph["x"] = nx.from_pandas_adjacency(x) if is_graph else x.copy()
    fit = CARRIERS[kind](graph).fit(seed=1)
    if is_graph:
        graph.graph["x"].clear_edges()
    else:
        graph.graph["x"].iloc[:] = 0.0
    fit.save(tmp_path / "fit")
    term = "edgecov(x" + ", 'weight'" * is_graph + ", form='nonzero'" * (kind == "valued") + ")"
    for each in (fit, us.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        observed = each.gof(4, terms=term, seed=1).table.loc["Further statistics", "observed"]
        assert observed.item() == sum(x.loc[tie] for tie in graph.edges)
    options = {"n": 4, "seed": 1, "burnin": 3, "thin": 1}
    draws = [x[0] if isinstance(x, list) else x for x in fit.simulate(**options)]
    expected = [sum(x.loc[tie] for tie in draw.edges) for draw in draws]
    assert fit.simulate(monitor=term, **options).iloc[:, -1].tolist() == expected


def test_other_data_may_bring_other_covariates():
    graph, x = path_with_covariate()
    graph.graph.update(x=x, z=1.0, name="first")
    model, other = us.ERGM([graph], "edgecov(x) + N(~edges, ~0 + z)"), graph.copy()
    other.graph["name"] = "second"
    assert model.statistics([other]).equals(model.statistics())
    for change in ({"x": 2 * x}, {"z": 2.0}):
        other.graph = graph.graph | change
        expected = model.statistics() * ([2, 1] if "x" in change else [1, 2])
        assert model.statistics([other]).equals(expected)
