"""Coefficients that vary over a list of networks, and errors and checks across them."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import unnormstat as us
from tests.support.operator_definitions import on
from tests.support.seams import inside
from tests.support.term_definitions import random_network

GRAPHS = [random_network(4 + k % 3, 0.3 + k % 5 / 10, False, seed=k)[0] for k in range(36)]
for k, graph in enumerate(GRAPHS):
    graph.graph.update(site=["west", "east", "north", "east"][k % 4], busy=k % 7 < 3, rate=k / 10)
N, SITE, BUSY, RATE = (
    np.array([len(graph) if name == "n" else graph.graph[name] for graph in GRAPHS])
    for name in ("n", "site", "busy", "rate")
)
ONES = np.ones(len(GRAPHS))
TERMS = ["edges", "isolates", "degree(0:2)", "gwdsp(0.4, fixed=TRUE)", "triadcensus(TRUE)"]
COUNTS = np.array([on(graph, *TERMS) for graph in GRAPHS])


@pytest.mark.parametrize(
    ("arguments", "columns"),
    [
        ("~1", {"1": ONES}),
        ("~log(n) + busy", {"1": ONES, "log(n)": np.log(N), "busyTRUE": BUSY}),
        ("~site - 1", {f"site{name}": name == SITE for name in ("east", "north", "west")}),
        (
            "~0 + I(n>=5):rate",
            {f"I(n >= 5){x}:rate": RATE * (y == (N >= 5)) for x, y in (("FALSE", 0), ("TRUE", 1))},
        ),
        ("~rate * busy", {"1": ONES, "rate": RATE, "busyTRUE": BUSY, "rate:busyTRUE": RATE * BUSY}),
        ("~site, ~site != 'east'", {"1": SITE != "east", "sitewest": SITE == "west"}),
        ("subset=1:2, label='a'", {"a,1": np.arange(len(GRAPHS)) < 2}),
    ],
)
def test_statistics_are_those_of_each_network_times_its_row(arguments, columns):
    found = us.ERGM(GRAPHS, f"N(~{' + '.join(TERMS)}, {arguments})").statistics()
    assert list(found.index[: len(columns)]) == [f"N({name})~edges" for name in columns]
    np.testing.assert_allclose(found, (COUNTS.T @ np.transpose(list(columns.values()))).ravel())


def test_functions_see_one_network_at_a_time():
    found = us.ERGM(GRAPHS, "N(~nodecov(~age - mean(age)) + Exp(~meandeg), ~0 + rate)").statistics()
    ages = [np.mean([age for _, age in graph.nodes(data="age")]) for graph in GRAPHS]
    centred = [on(graph, "nodecov('age')")[0] for graph in GRAPHS] - 2 * COUNTS[:, 0] * ages
    np.testing.assert_allclose(found, [RATE @ centred, RATE @ np.exp(2 * COUNTS[:, 0] / N)])


def test_a_curved_terms_coefficient_varies_while_its_decay_is_shared():
    model = us.ERGM(GRAPHS, "N(~gwdsp, ~rate)")
    assert model.param_names == ["N(1)~gwdsp", "N(rate)~gwdsp", "N(1)~gwdsp.decay"]
    total, theta = model.statistics().to_numpy(), np.array([0.5, -2.0, 0.4])
    assert model.spec.natural(theta) @ total == pytest.approx((0.5 - 2 * RATE) @ COUNTS[:, 5])
    steps = 1e-6 * np.eye(3)
    slopes = [
        (model.spec.natural(theta + h) - model.spec.natural(theta - h)) @ total / 2e-6
        for h in steps
    ]
    np.testing.assert_allclose(model.spec.parameters.vjp(theta, total), slopes, rtol=1e-6)


def dyad_table(*columns):
    """A row for each dyad: its network, whether it is tied, and these functions of it."""
    rows = [
        (k, graph.has_edge(i, j), *(column(graph, i, j) for column in columns))
        for k, graph in enumerate(GRAPHS)
        for i, j in nx.complete_graph(graph).edges
    ]
    table = np.array(rows, float)
    return table[:, 0].astype(int), table[:, 1], sm.add_constant(table[:, 2:])


def clustered(y, x, groups, **options):
    """statsmodels' estimates, and its errors widened where the networks are unequal."""
    model = sm.GLM(y, x, sm.families.Binomial(), **options)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    spread = fit.mu * (1 - fit.mu)
    influence = x @ np.linalg.inv(x.T * spread @ x)
    parts = np.array([spread[groups == k] @ influence[groups == k] ** 2 for k in set(groups)])
    equal, count = parts.sum(axis=0) ** 2 / (parts**2).sum(axis=0), len(parts)
    factors = np.sqrt((1 - 1 / count) / (1 - 1 / equal))
    factors *= stats.t.ppf(0.975, equal - 1) / stats.t.ppf(0.975, count - 1)
    return fit.params, fit.bse * np.where(factors < 1.05, 1.0, factors)


def test_an_offset_and_sandwich_errors_are_those_of_a_clustered_regression():
    groups, y, x = dyad_table(lambda graph, i, j: graph.graph["rate"])
    params, errors = clustered(y, x, groups, offset=-np.log(N)[groups])
    fit = us.ERGM(GRAPHS, "N(~edges, ~rate, offset=~-log(n))").fit(cov_type="sandwich")
    np.testing.assert_allclose(fit.params, [*params, 1.0], atol=1e-7)
    np.testing.assert_allclose(fit.bse[:2], errors, rtol=1e-6)


def test_the_pseudo_likelihood_has_sandwich_errors_across_networks():
    groups, y, x = dyad_table(lambda graph, i, j: len(set(graph[i]) & set(graph[j])))
    fit = us.ERGM(GRAPHS, "edges + triangle").fit("mple", cov_type="sandwich")
    np.testing.assert_allclose(fit.bse, clustered(y, x, groups)[1], rtol=1e-6)


def test_sandwich_errors_and_residuals_of_a_dependent_model_match_enumeration():
    graphs = [graph for graph in GRAPHS if len(graph) == 4] + [nx.path_graph(4), nx.star_graph(3)]
    fit = us.ERGM(graphs, "edges + isolates").fit(seed=1, cov_type="sandwich")
    atlas = np.array([on(graph, "edges", "isolates") for graph in every_graph_on_four_nodes()])
    chances = np.exp(atlas @ fit.params.to_numpy())
    information = np.cov(atlas.T, aweights=chances, bias=True)
    scores = [on(graph, "edges", "isolates") for graph in graphs] - chances @ atlas / chances.sum()
    bread = np.linalg.inv(len(graphs) * information)
    np.testing.assert_allclose(
        fit.bse, np.diag(bread @ scores.T @ scores @ bread) ** 0.5, rtol=0.12
    )
    found = fit.gof_by_network(1000, seed=1)
    np.testing.assert_allclose(
        found.residuals, scores / information.diagonal() ** 0.5, rtol=0.15, atol=0.15
    )
    assert len(found.plot().axes) == 2


def every_graph_on_four_nodes():
    dyads = list(nx.complete_graph(4).edges)
    for number in range(64):
        graph = nx.empty_graph(4)
        graph.add_edges_from(dyad for k, dyad in enumerate(dyads) if number >> k & 1)
        yield graph


def fit_to_save():
    return us.ERGM(GRAPHS, "N(~edges, ~site + busy + log(n))").fit(seed=1, cov_type="sandwich")


def test_graph_attributes_are_saved(tmp_path):
    fit = fit_to_save()
    fit.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").summary()) == str(fit.summary())
    stored = us.load(Path(__file__).parents[1] / "saved/many_networks.v1.fit")
    pd.testing.assert_series_equal(stored.params, fit.params, atol=1e-6)


@pytest.mark.parametrize(
    ("lm", "message"),
    [
        ("~rat", "Did you mean 'rate'"),
        ("~log(rate)", "finite number"),
        ("~n^2", r"as I\(n\^2\)"),
        ("~0", "no columns"),
        ("~rate:offset(n)", "on its own"),
        ("~rate * 1", "on its own"),
        ("~site, ~site == 'east'", "'east' in every network"),
        ("~" + "*".join(f"I(n + {k})" for k in range(30)), "limit is"),
    ],
)
def test_bad_designs_are_refused(lm, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(GRAPHS, f"N(~edges, {lm})")


def paths():
    graphs = [nx.path_graph(n) for n in (3, 4, 5, 7)]
    for graph, z, s in zip(graphs, (0.0, 1.0, 3.0, 8.0), "abcc", strict=True):
        graph.graph.update(z=z, s=s)
        for node in graph:
            graph.nodes[node].update(age=node + 1 + 10 * len(graph), g="ab"[node % 2])
    return graphs


@pytest.mark.parametrize(
    ("formula", "in_r"),
    [
        ("density + meandeg", [0.0877193, 1.5789474]),
        ("N(~density + meandeg)", [1.8523810, 6.1476190]),
        ("F(~density + meandeg, ~nodecov('age'))", [0.0877193, 1.5789474]),
        ("N(~edges, ~I(z - mean(z)), ~n > 3)", [13, 24]),
        ("N(~edges, ~scale(z) + poly(z, 2), ~n > 3)", [13, 6.743418, 3.893314, -1.508517]),
        ("N(~edges, ~factor(s), ~n > 3)", [13, 10]),
        ("N(~edges, ~cut(z, 2), ~n > 3)", [13, 6]),
        ("N(~edges, subset=~n > 3, offset=~z - mean(z))", [13, 24]),
        ("N(~edges, ~offset(z - mean(z)), ~n > 3)", [13, 24]),
        ("N(~nodefactor(~factor(age > mean(age))))", [12]),
        ("N(~nodefactor(~cut(age, 2)) + nodematch(~cut(age, 2)))", [12, 11]),
        ("N(~nodecov(~as.numeric(factor(age))))", [95]),
        ("nodecov(~age - mean(age))", [38.68421]),
        ("N(~S(~density, ~age > mean(age) - 1))", [2.833333]),
    ],
)
def test_statistics_of_a_list_are_those_of_ergm_multi(formula, in_r):
    np.testing.assert_allclose(us.ERGM(paths(), formula).statistics(), in_r, rtol=1e-6)


def test_nodes_with_one_label_share_a_statistic_inside_an_operator():
    found = us.ERGM(paths(), "N(~sociality(nodes=2:3))").statistics()
    assert found.to_dict() == {"N(1)~sociality1": 8, "N(1)~sociality2": 7}


def test_counts_that_statnet_would_take_across_networks_get_a_note():
    for term in ("triadcensus", "dsp(0)", "nodecov(~network.size(.))"):
        assert "keeps to the nodes of each network" in inside(us.ERGM(paths(), term)).notes()[0]
        assert not inside(us.ERGM(paths(), f"N(~{term})")).notes()


def test_a_network_outside_the_subset_may_lack_an_attribute():
    graphs = paths()
    del graphs[0].graph["z"]
    assert us.ERGM(graphs, "N(~edges, ~I(z - mean(z)), ~n > 3)").statistics().tolist() == [13, 11]
