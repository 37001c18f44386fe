"""Every operator over several terms, against its plain definition."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from tests.support import operator_definitions as plain
from tests.support.operator_definitions import RULES, on, toggled
from tests.support.seams import inside
from tests.support.term_definitions import network_of_kind
from unnormstat import terms
from unnormstat.ergm import sums

COMMON = ["edges", "nodecov('age')", "isolates", "gwdsp(0.4, fixed=TRUE)", "nodematch('group')"]
INSIDE = {
    "undirected": [*COMMON, "degree(0:2)", "gwesp(0.7, fixed=TRUE)", "triadcensus(TRUE)"],
    "directed": [*COMMON, "mutual", "ttriple", "idegree(0:1, 'sex')", "diff('age')"],
    "two-mode": [*COMMON, "b1degree(0:2)", "b2dsp(0:2)", "b2cov('age')", "density"],
}
EVERY = list(INSIDE)
#: The operator, the kinds of network that it takes, the graph that it shows, and that one's kind.
VIEWS = [
    ("F({}, ~absdiff('age') <= 1)", EVERY, plain.close_in_age, None),
    ("F({}, ~!nodematch('group'))", EVERY, plain.across_groups, None),
    ("NodematchFilter({}, 'sex')", EVERY, plain.within_sex, None),
    ("S({}, ~id > 0)", EVERY, plain.without_first, None),
    ("S({}, ~-1)", ["directed"], plain.without_first, None),
    ("S({}, (id %% 2 == 1) ~ (id %% 2 == 0))", EVERY[:2], plain.from_odd_to_even, "two-mode"),
    *((f"Symmetrize({{}}, '{rule}')", ["directed"], RULES[rule], "undirected") for rule in RULES),
    (
        "F(~Symmetrize(~S({}, ~id > 0)), ~!nodematch('group'))",
        ["directed"],
        lambda graph: plain.without_first(RULES["weak"](plain.across_groups(graph))),
        "undirected",
    ),
]


def network(kind, n=8, density=0.5, seed=5):
    graph, options = network_of_kind(kind, n, density, seed)
    nx.set_node_attributes(graph, {node: node for node in graph}, "id")
    return graph, options


def assert_matches(model, graph, definition):
    """The statistics; the change at every dyad; and the running statistics of a chain."""
    before = definition(graph)
    np.testing.assert_allclose(model.statistics(), before, atol=1e-7)
    sites = model.spec.family.all_sites()
    changes, is_tie = model.spec.family.changes(model.spec.family.data, [sites])
    found = [
        definition(toggled(graph, pair)) - before for pair in model.spec.coding.network.pairs(sites)
    ]
    np.testing.assert_allclose(changes, np.where(is_tie[:, None], -1, 1) * found, atol=1e-7)
    options = {"params": np.zeros(len(before)), "n": 4, "seed": 0, "burnin": 5, "thin": 1}
    expected = [definition(draw) for draw in model.simulate(**options)]
    np.testing.assert_allclose(model.simulate(output="statistics", **options), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("operator", "kind", "view", "inner"),
    [(text, kind, view, inner or kind) for text, kinds, view, inner in VIEWS for kind in kinds],
)
def test_terms_see_the_view(operator, kind, view, inner):
    graph, options = network(kind)
    model = us.ERGM(graph, operator.format("~" + " + ".join(INSIDE[inner])), **options)
    assert_matches(model, graph, lambda graph: on(view(graph), *INSIDE[inner]))


def log(x):
    return np.log(np.where(x > 0, x, np.exp(-3)))


@pytest.mark.parametrize(
    ("formula", "definition"),
    [
        (
            "Sum(list(~edges + isolates, c(2, -1) ~ triangle + nodecov('age')), 's')",
            lambda g: on(g, "edges", "isolates") + on(g, "triangle", "nodecov('age')") * [2, -1],
        ),
        (
            "Sum('mean' ~ degree(0:2), 'a') + Sum(rbind(1:2, 3:4) ~ edges + absdiff('age'), 'b')",
            lambda g: np.r_[
                on(g, "degree(0:2)").mean(), on(g, "edges", "absdiff('age')") @ [[1, 3], [2, 4]]
            ],
        ),
        ("Log(~edges + degree(0:2), -3)", lambda g: log(on(g, "edges", "degree(0:2)"))),
        ("Exp(~meandeg + isolates)", lambda g: np.exp(on(g, "meandeg", "isolates"))),
        (
            "Exp(~Sum('sum' ~ NodematchFilter(~Log(~edges + isolates, -3), 'sex'), 'p'))",
            lambda g: np.exp([log(on(plain.within_sex(g), "edges", "isolates")).sum()]),
        ),
        (
            "triangle + I(~Label(~edges, 'a') + Passthrough(~isolates))",
            lambda g: on(g, "triangle", "edges", "isolates"),
        ),
    ],
)
def test_functions_of_statistics(formula, definition):
    graph, _ = network("undirected", density=0.35)
    assert_matches(us.ERGM(graph, formula), graph, definition)


def test_views_catch_up_after_more_toggles_than_the_journal_holds():
    graphs = [network("directed", 45, 0.5, seed)[0] for seed in (1, 2)]
    nx.set_node_attributes(graphs[1], dict(graphs[0].nodes(data=True)))
    model = us.ERGM(graphs[0], "Log(~Symmetrize(~triangle, 'strong'))")
    states = [inside(model).state(graph) for graph in graphs]
    sites = model.spec.family.all_sites()[:40]
    changes = model.spec.family.changes(states, [sites, sites])[0][40:, 0]

    def value(graph):
        return np.log(on(RULES["strong"](graph), "triangle")[0])

    expected = [
        abs(value(toggled(graphs[1], p)) - value(graphs[1]))
        for p in model.spec.coding.network.pairs(sites)
    ]
    np.testing.assert_allclose(changes, expected, atol=1e-9)


def test_an_own_term_works_inside_an_operator():
    def triangles(net, i, j):
        count = 0
        for k in net.neighbors(i):
            count += net.has_edge(j, k) * net.value(k) / net.value(k)
        return count

    graph, _ = network("directed")
    own = terms.Term("mine", triangles, attr="age", empty=float)
    model = us.ERGM(graph, terms.Symmetrize(terms.S(own, "~id > 0")))
    assert model.param_names == ["Symmetrize(weak)~S(id>0)~mine"]
    assert_matches(
        model, graph, lambda g: 7 + on(plain.without_first(RULES["weak"](g)), "triangle")
    )


@pytest.mark.parametrize(
    "formula",
    [
        "F(~gwesp(0.5, TRUE) + mutual, ~nodematch('sex')) + Log(~edges)",
        "S(~ttriple, ~age > 1) + Symmetrize(~edges + triangle('sex'))",
        "Sum(list(~idegree(1), ~nodecov('age')), 's')",
    ],
)
def test_strata_stand_for_all_dyads_under_operators(formula, monkeypatch):
    family = us.ERGM(network("directed", 120, 0.01)[0], formula).spec.family
    eta, found = np.full(len(family.dependent), 0.1), []
    assert all(block.reach is not None for block in family.dependents)
    for few_dyads in (0, np.inf):
        monkeypatch.setattr(sums, "_FEW_DYADS", few_dyads)
        found.append(np.hstack(family.initial_objective().evaluate(eta)))
    np.testing.assert_allclose(*found, rtol=1e-9)


def test_operators_on_dyad_independent_terms_are_fitted_exactly():
    graph, _ = network("directed", 30, 0.2)
    ours = us.ERGM(graph, "Sum(2 ~ edges, 'e') + F(~edges, ~nodematch('sex'))").fit()
    theirs = us.ERGM(graph, "edges + nodematch('sex')").fit()
    assert ours.method == "exact"
    np.testing.assert_allclose(ours.params * [2, 1], theirs.params, atol=1e-7)


def test_offsets_hold_some_parameters_and_are_saved(tmp_path):
    graph, _ = network("undirected", 12)
    formula = "offset(nodefactor('group', levels=TRUE), c(FALSE, TRUE)) + Offset(~edges, -0.5)"
    fit = us.ERGM(graph, formula, offset_coef=[0.25]).fit()
    assert list(fit.params.items())[1::2] == [
        ("offset(nodefactor.group.b)", 0.25),
        ("offset(edges)", -0.5),
    ]
    assert fit.model.statistics().index[-1] == "edges"
    fit.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").params.equals(fit.params)


@pytest.mark.parametrize("which", ["c(3, 1)", "c('triangle', 'edges')", "-2"])
def test_offsets_get_their_values_in_the_order_of_the_terms(which):
    formula = f"Offset(~edges + nodecov('age') + triangle, c(1, 2), {which})"
    assert us.ERGM(network("undirected")[0], formula).spec.parameters.values.tolist() == [
        1,
        0,
        2,
    ]  # as in R


def test_a_curved_term_keeps_its_decay_inside_an_operator():
    graph, _ = network("undirected")
    model = us.ERGM(graph, "offset(F(~gwesp(0.3), ~nodematch('sex')), 2)", offset_coef=[0.7])
    assert model.param_names[1] == 'offset(F(nodematch("sex"))~gwesp.decay)'
    expected = on(plain.within_sex(graph), "gwesp(0.7, fixed=TRUE)")[0]
    assert model.spec.natural([1, 0.7]) @ model.statistics() == pytest.approx(expected)


def test_statistics_with_one_name_are_told_apart():
    graph, _ = network("undirected", 12)
    fit = us.ERGM(graph, "nodematch('sex', levels=1) + nodematch('sex', levels=2)").fit()
    assert "nodematch.sex_2" in str(fit.summary())
    assert list(fit.model.statistics().index) == ["nodematch.sex"] * 2
    assert fit.simulate(2, output="statistics", seed=0).columns.is_unique
    observed = fit.gof(5, seed=0).table.loc["Model statistics", "observed"]
    assert observed.tolist() == fit.model.statistics().tolist()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("F(edges, ~nodematch('sex'))", "after a tilde"),
        ("F(~edges, ~triangle)", "single dyad-independent"),
        ("F(~trianlge, ~nodematch('sex'))", r"'triangle'\?\n[^\n]*\n {7}\^{8}$"),
        ("S(~edges, ~age)", "TRUE or FALSE"),
        ("S(~edges, (age > 1) ~ (sex == 'F'))", "no node in common"),
        ("S(~edges, ~id == 1)", "no two"),
        ("Symmetrize(~edges)", "directed network"),
        ("Sum(list(~edges, ~degree(1:2)), 'a')", "different numbers"),
        ("Sum(1:3 ~ degree(1:2), 'a')", "3 weights for 2"),
        ("Log(~gwesp)", "fixed=TRUE"),
        ("offset(edges, 2)", "out of range"),
        ("Form(~edges)", "TERGM"),
    ],
)
def test_bad_operators_are_refused(formula, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(network("undirected")[0], formula)
