"""What the readers record on a graph, and levels and ids that look alike."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import unnormstat as us
from tests.ergm.test_formulas import with_values
from tests.support.seams import inside

#: Each kind of model on one graph, with how many times it holds that graph's dyads.
MODELS = {
    "one": (lambda g, **options: us.ERGM(g, "edges", **options), 1),
    "list": (lambda g, **options: us.ERGM([g, g], "edges", **options), 2),
    "series": (lambda g, **options: us.TERGM([g, g, g], "edges", **options), 2),
    "valued": (
        lambda g, **options: us.ERGM(g, "sum", response="w", reference="Binomial(1)", **options),
        1,
    ),
}


def two_mode():
    graph = nx.Graph(two_mode="kind")
    graph.add_nodes_from("xyz", kind=0)
    graph.add_nodes_from("ABCD", kind=1)
    graph.add_edges_from(["xA", "xB", "yB", "zB", "zD"], w=1)
    return graph


def graphs_in(draws):
    return [graph for draw in draws for graph in (draw if isinstance(draw, list) else [draw])]


def assert_fits(fit, ties, dyads, times, path):
    """The fit, the one loaded from its file, and a refit of that one's model."""
    fit.save(path / "fit")
    loaded = us.load(path / "fit")
    for each in (fit, loaded, loaded.model.fit()):
        assert (each.nobs, each.params.item()) == (
            times * dyads,
            pytest.approx(logit(ties / dyads)),
        )
    observed = loaded.gof(4, terms="nodecov(~1)", seed=1).table.loc[
        "Further statistics", "observed"
    ]
    assert observed.item() == 2 * fit.model.statistics().item()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("bipartite", "dyads"), [(None, 12), (True, 12), (False, 21)])
def test_a_marked_graph_is_two_mode_unless_told_otherwise(kind, bipartite, dyads, tmp_path):
    build, times = MODELS[kind]
    fit = build(two_mode(), bipartite=bipartite).fit()
    assert_fits(fit, 5, dyads, times, tmp_path)
    for draw in graphs_in(fit.simulate(3, seed=1)):
        assert us.ERGM(draw, "edges").spec.nobs == dyads


def test_a_projection_is_one_mode():
    projected = nx.bipartite.projected_graph(two_mode(), "ABCD")
    assert projected.graph["two_mode"] == "kind"
    assert us.ERGM(projected, "edges").fit().nobs == 6
    with pytest.raises(us.DataError, match="bipartite=False"):
        us.ERGM([two_mode(), projected], "edges")


def test_one_mark_serves_for_a_list_of_two_mode_graphs():
    plain = two_mode()
    plain.graph.clear()
    assert us.ERGM([plain, two_mode()], "edges").fit().nobs == 24
    assert us.TERGM([two_mode(), plain], "edges").fit().nobs == 12


def test_a_graph_that_belies_its_mark_is_refused():
    within, unknown = two_mode(), nx.Graph(two_mode().edges, two_mode="kind")
    within.add_edge("x", "y")
    for graph in (within, unknown, nx.DiGraph(two_mode())):
        with pytest.raises(us.DataError, match=r"marked as two-mode.*bipartite=False"):
            us.ERGM(graph, "edges")
        with warnings.catch_warnings(action="ignore"):
            assert us.ERGM(graph, "edges", bipartite=False).statistics().item() == graph.size()


def with_structure():
    graph = nx.DiGraph(structural_zeros=[(k, 3) for k in range(3)], structural_ones=[(0, 1)])
    graph.add_nodes_from((k, {"missing_dyads_label": k}) for k in range(4))
    graph.add_edges_from([(0, 1), (1, 2), (2, 0), (3, 0)], w=1)
    return graph


@pytest.mark.filterwarnings("ignore:Every tie")
@pytest.mark.parametrize("kind", MODELS)
def test_structural_dyads_are_held_fixed(kind, tmp_path):
    build, times = MODELS[kind]
    fit = build(nx.relabel_nodes(with_structure(), dict(enumerate("wxyz")))).fit()
    assert_fits(fit, 3, 8, times, tmp_path)
    assert f"{3 * times} structural zeros and {times} structural ones" in str(fit.summary())
    draws = fit.simulate(10, seed=1)
    if kind == "series":
        draws += fit.simulate(3, time_slices=3, seed=1)
    for draw in graphs_in(draws):
        assert (draw.has_edge("w", "x"), draw.in_degree("z")) == (True, 0)
        assert us.ERGM(draw, "edges").spec.nobs == 8


def test_structural_dyads_go_with_constraints_and_unobserved_dyads():
    graph = with_structure()
    model = us.ERGM(graph, "mutual", constraints="edges")
    assert model.log_partition([0.0], seed=1).value == pytest.approx(np.log(56))
    model = us.ERGM(graph, "edges", missing_dyads=[(0, 1), (1, 2)])
    assert (model.statistics().item(), model.fit().params.item()) == (
        3,
        pytest.approx(logit(2 / 7)),
    )


def test_each_wave_has_its_own_structural_dyads():
    marked, plain = with_structure(), nx.DiGraph(with_structure().edges)
    assert us.TERGM([marked, plain, marked], "edges").fit().nobs == 12 + 8
    fit = us.TERGM([plain, marked], "edges").fit()
    assert fit.logpdf([marked, plain]).item() == pytest.approx(np.log((3 / 8) ** 4 * (5 / 8) ** 8))
    matrices = [nx.to_pandas_adjacency(marked)] * 2
    assert fit.logpdf(matrices).item() == pytest.approx(fit.llf)
    fit = us.ERGM(plain, "edges").fit()
    assert fit.logpdf(marked).item() == pytest.approx(np.log((1 / 3) ** 3 * (2 / 3) ** 5))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("mark", "pair"),
    [("missing_dyads", (1, 2)), ("structural_zeros", (1, 2)), ("structural_ones", (2, 1))],
)
def test_ties_that_contradict_a_mark_are_refused(kind, mark, pair):
    graph = with_structure()
    graph.graph[mark] = [pair]
    with pytest.raises(us.DataError, match=f"{mark}.*off that list"):
        MODELS[kind][0](graph)


@pytest.mark.parametrize("kind", MODELS)
def test_the_readers_notes_and_warnings_are_passed_on(kind, tmp_path):
    graph = two_mode()
    graph.graph.update(reading_notes="Read with care.", reading_warnings="Mind the gap.")
    with pytest.warns(UserWarning, match=r"^Mind the gap.$") as caught:
        fit = MODELS[kind][0](graph).fit()
    assert len(caught) == 1
    fit.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").model.fit().summary()).count("Read with care.") == 1


def test_a_note_on_one_wave_says_which():
    first = nx.Graph(two_mode(), reading_notes="Read with care.")
    assert "Network 0: Read with care." in inside(us.TERGM([first, two_mode()], "edges")).notes()


USES = [
    {"formula": "nodematch('x')"},
    {"formula": "nodefactor(~x != 'b')"},
    {"formula": "N(~nodemix(c('x', 'x')))"},
    {"formula": "nodematch(~paste(x))"},
    {"formula": "edges", "constraints": "blocks('x', levels2=1)"},
    {"formula": "N(~edges, ~y)"},
    {"formula": "N(~edges, subset=~paste(y) != 'b')"},
]


def each_way(values):
    """A list that has these values both at its nodes and as its graphs' attributes."""
    return [nx.Graph(with_values(*values), y=value) for value in values]


@pytest.mark.parametrize("use", USES, ids=str)
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (("a", "A", "b"), "differ only"),
        (("a c", " a  c", "b"), "differ only"),
        (("é", "e\u0301", "b"), "differ only"),
        ((1.0, "1.0", "b"), "differ only"),
        ((True, "TRUE", "b"), "differ only"),
        (("a", "", "b"), "blank"),
        (("a", " ", "b"), "blank"),
    ],
)
def test_blank_levels_and_those_that_look_alike_are_refused(use, values, message):
    with pytest.raises(us.DataError, match=message):
        us.ERGM(each_way(values), **use)


@pytest.mark.parametrize("use", USES, ids=str)
def test_stated_levels_may_look_alike(use):
    graphs = each_way(["a", "A", "b"])
    graphs[0].graph["levels"] = dict.fromkeys("xy", ("a", "A", "b"))
    expected = us.ERGM(each_way(["a", "a2", "b"]), **use).statistics()
    assert us.ERGM(graphs, **use).statistics().tolist() == expected.tolist()


@pytest.mark.parametrize(
    "term",
    [
        "nodematch('x', levels=c('a', 'A'))",
        "nodematch(~factor(x, levels=c('a', 'A')))",
        "mm('x', levels=c('a', 'A'), levels2=1)",
    ],
)
def test_a_term_may_state_the_levels(term):
    assert us.ERGM(with_values(*"aaA"), term).statistics().item() == 1


def test_levels_that_differ_only_by_rounding_are_refused():
    graph = with_values(0.1 + 0.2, 0.3, 1.0)
    with pytest.raises(us.DataError, match="only by rounding"):
        us.ERGM(graph, "nodematch('x')")
    assert us.ERGM(graph, "nodematch(~round(x, 9)) + nodematch(~factor(x))").statistics().sum() == 2


def test_ids_that_look_alike_are_refused_unless_said_to_be_distinct():
    graph = nx.Graph([("Ann", "Bo"), ("ann ", "Cy")])
    with pytest.raises(us.DataError, match=r"'Ann', 'ann '.*distinct_ids"):
        us.ERGM(graph, "edges")
    assert us.ERGM(nx.relabel_nodes(two_mode(), {"x": "a"}), "edges").statistics().item() == 5
    graph.graph["distinct_ids"] = True
    assert us.ERGM(graph, "edges").fit().gof(4, terms="isolates", seed=1).table.size


@pytest.mark.parametrize(("one", "other"), [("Ann", "ann"), (1, "1")])
def test_an_id_must_be_spelt_alike_in_other_waves_and_in_covariates(one, other):
    first, second = (nx.path_graph([node, "Bo", "Cy"]) for node in (one, other))
    with pytest.raises(us.DataError, match="differ only"):
        us.TERGM([first, second], "edges")
    second.add_node(one)
    with pytest.raises(us.DataError, match="differ only"):
        us.ERGM(first, "edgecov(x)", covariates={"x": second})
    assert (
        us.ERGM([first, nx.path_graph([other, "Bo"])], "edges")
        .statistics()
        .equals(pd.Series({"edges": 3.0}))
    )
