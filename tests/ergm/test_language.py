"""Where the meaning of an argument is R's. The expected values are those of R's ergm 4.12."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us
from tests.ergm.test_formulas import GRAPH, with_values
from tests.support.seams import inside
from unnormstat.ergm.language.arguments import value_of
from unnormstat.ergm.language.syntax import parse
from unnormstat.ergm.language.vectors import collation

RACES = with_values(*"aabbbbcdddddeee")


def statistics(graph, formula, **options):
    return us.ERGM(graph, formula, **options).statistics()


def test_levels_are_sorted_as_in_r():
    in_r = "_z,<5,>5,10,9,a,A,a b,a_c,a-d,a.e,a1,ab,b,B,e,E,é,ea,éb,ec,f,o,ø,p,ß,st,Z"
    assert ",".join(sorted(sorted(in_r.split(",")), key=collation)) == in_r


@pytest.mark.parametrize("levels", ["-1", "2:5"])
def test_levels_outrank_base(levels):
    with pytest.warns(UserWarning, match="the newer one is used"):
        found = statistics(RACES, f"nodefactor('x', base=2, levels={levels})")
    assert [name[-1] for name in found.index] == list("bcde")


def test_blocks_takes_its_arguments_in_rs_order():
    by_name, in_order = (
        us.ERGM(GRAPH, "edges", constraints=text).spec.nobs
        for text in ("blocks('sex', levels2=2)", "blocks('sex', NULL, NULL, NULL, 2)")
    )
    assert by_name == in_order == 36 - 7 * 2


def test_an_expression_sees_both_modes_unless_one_lacks_the_attribute():
    graph = nx.complete_bipartite_graph(2, 2)
    nx.set_node_attributes(graph, {0: 1, 1: 3}, "x")
    model = us.ERGM(graph, "b1cov(~x - mean(x))", bipartite="bipartite")
    assert model.statistics().item() == 0
    assert "x-mean(x) was computed on the nodes that have its attributes." in inside(model).notes()
    nx.set_node_attributes(graph, {2: 10, 3: 10}, "x")
    assert statistics(graph, "b1cov(~x - mean(x))", bipartite="bipartite").item() == -16


def test_the_sides_of_mm_may_be_quoted():
    pd.testing.assert_series_equal(
        statistics(GRAPH, "mm('group' ~ 'sex')"), statistics(GRAPH, "mm(group ~ sex)")
    )


@pytest.mark.parametrize(
    ("arguments", "levels"),
    [
        ("'x', levels=LARGEST(3)", "b d e"),
        ("'x', levels=-SMALLEST(2)", "b d e"),
        ("COLLAPSE_SMALLEST('x', 2, 'z')", "d e z"),
        ("(~x) %>% COLLAPSE_SMALLEST(2, 'a'), levels=TRUE", "a b d e"),
    ],
)
def test_helpers_choose_levels_by_size(arguments, levels):
    found = statistics(RACES, f"nodefactor({arguments})")
    assert [name[-1] for name in found.index] == levels.split()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("seq(5, 1, by=-2)", [5, 3, 1]),
        ("seq(0, 1, length.out=3)", [0, 0.5, 1]),
        ("seq(3)", [1, 2, 3]),
        ("2:0", [2, 1, 0]),
        ("rep(1:2, times=2, each=2)", [1, 1, 2, 2, 1, 1, 2, 2]),
        ("rep(1:2, c(1, 2))", [1, 2, 2]),
        ("c(t(matrix(1:6, 2, byrow=TRUE)) * 1:3 + 0) + 0", [1, 4, 9, 4, 10, 18]),
        ("round(log(10, base=2), 2)", 3.32),
        ("as.numeric(cut(c(7, 9, 12), 3))", [1, 2, 3]),
        ("as.numeric(cut(1:3, 1:3, include.lowest=TRUE, right=FALSE))", [1, 2, 2]),
        ("as.numeric(interaction(c(1, 2, 1), c('a', 'a', 'b')))", [1, 2, 3]),
        ("c(scale(1:3, center=FALSE)) * sqrt(7)", [1, 2, 3]),
        ("c(poly(1:3, 2)) * sqrt(c(2, 2, 2, 6, 6, 6))", [-1, 0, 1, 1, -2, 1]),
    ],
)
def test_functions_give_rs_values(text, value):
    np.testing.assert_allclose(value_of(parse(text)), value, atol=1e-12)


#: What R 4.5 gives for each, to the last bit. A matrix goes down its columns.
IN_R = {
    "round(c(0.15, 0.25, 0.35, 2.675, -0.45), c(1, 1, 1, 2, 1))": [0.1, 0.2, 0.3, 2.67, -0.4],
    "round(c(0.5, 1.5, 2.5))": [0, 2, 2],
    "round(1250, -2)": [1200],
    "log(c(1000, 1e15), 10)": [3, 15],
    "floor(log(2^29, base=2))": [29],
    "mean(c(0.1, 0.2, 0.3)) == 0.2": [True],
    "max(1:3, 7) + sum(1:2, 4) + min(5, 3)": [17],
    "seq(to=10, length.out=3)": [8, 9, 10],
    "seq(to=10, by=2, length.out=3)": [6, 8, 10],
    "seq(to=6, by=2)": [1, 3, 5],
    "seq(0, 1, length.out=2.5)": [0, 0.5, 1],
    "seq(0, 0.3, by=0.1)": [0, 0.1, 0.2, 0.3],
    "seq(c(5, 9))": [1, 2],
    "ifelse(TRUE, 4:6, 0)": [4],
    "ifelse(c(TRUE, FALSE), 1, 'a')": ["1", "a"],
    "ifelse(c(TRUE, FALSE), TRUE, 2)": [1, 2],
    "ifelse(c(1, 0), factor(c('b', 'a')), 0)": [2, 0],
    "diag(TRUE, 2)": [True, False, False, True],
    "diag(2, 2, 3)": [2, 0, 0, 2, 0, 0],
    "diag(matrix(1:4, 2))": [1, 4],
    "rep(matrix(1:4, 2), 1)": [1, 2, 3, 4],
    "paste(matrix(1:4, 2), 'a')": ["1 a", "2 a", "3 a", "4 a"],
    "paste(c(1, 'a', NULL), 1e5, Inf)": ["1 1e+05 Inf", "a 1e+05 Inf"],
    "cbind(TRUE, 2:3, factor(c('b', 'a')))": [1, 1, 2, 3, 2, 1],
    "scale(cbind(1:3, c(2, 4, 6)))": [-1, 0, 1, -1, 0, 1],
    "scale(1:2, 1, 0.5)": [0, 2],
    "poly(c(2, 3), 3, raw=TRUE)": [2, 3, 4, 9, 8, 27],
    "cut(c(1, 5, 9), 2, labels=FALSE)": [1, 1, 2],
    "as.character(cut(c(1, 5, 1234.5), c(1, 5, Inf), include.lowest=TRUE))": [
        "[1,5]",
        "[1,5]",
        "(5,Inf]",
    ],
    "as.character(cut(c(1, 1234.5), 2))": ["(-0.234,618]", "(618,1.24e+03]"],
    "as.character(cut(c(1000.1, 1000.3), 2))": ["(1000.1,1000.2]", "(1000.2,1000.3]"],
    "as.numeric(cut(c(2, 2), 3))": [2, 2],
    "as.numeric(factor(c(0.1 + 0.2, 0.3, 1)))": [1, 1, 2],
    "as.numeric(factor(factor(c('c', 'a'), levels=c('a', 'b', 'c'))))": [2, 1],
    "c(1, 2) %in% c(NA, 2)": [False, True],
    "c(1 %/% 0.1, -7 %% 3)": [9, 2],
    "'\\u0041\\t'": ["A\t"],
}


@pytest.mark.parametrize("text", IN_R)
def test_functions_give_exactly_rs_values(text):
    found = value_of(parse(f"c({text})"))
    assert found == IN_R[text]
    assert [isinstance(x, bool) for x in found] == [isinstance(x, bool) for x in IN_R[text]]


@pytest.mark.parametrize(
    "text",
    [
        "paste0('a', sep='_')",
        "paste(1:2, collapse='')",
        "c(1, recursive=TRUE)",
        "cbind(1, deparse.level=0)",
        "mean(1:3, trim=0.1)",
        "rep(1:2, length.out=3)",
        "factor(1:2, labels=3:4)",
        "scale(1:3, fitted=1:2)",
        "poly(1:3, ra=TRUE)",
        "seq(1, 9, 2, 3)",
        "seq(2, 1.5, by=1)",
        "1:2 + 1:4",
        "1 == NA",
        "1 %/% 0",
        "0 < 1 < 2",
        r"'\x41'",
    ],
)
def test_what_is_not_implemented_is_refused(text):
    with pytest.raises(us.FormulaError):
        value_of(parse(text))


def test_scale_takes_each_column_alone():
    graph = with_values(1.0, 2.0, 3.0, 6.0)
    found = statistics(graph, "nodecov(~scale(cbind(x, w=x^2)))")
    columns = {"nodecov.x": np.array([1, 2, 3, 6]), "nodecov.w": np.array([1, 4, 9, 36])}
    expected = {k: (x - x.mean()) @ [1, 2, 2, 1] / x.std(ddof=1) for k, x in columns.items()}
    assert found.to_dict() == pytest.approx(expected)


def test_an_attribute_called_t_is_not_true():
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, 5, "T")
    assert statistics(graph, "nodecov(~T + F)").item() == 20


def test_a_factor_is_no_number():
    graph = with_values(10, 30, 10)
    assert statistics(graph, "nodecov(~as.numeric(factor(x)))").item() == 6
    with pytest.raises(us.FormulaError, match=r"as\.numeric"):
        statistics(graph, "nodecov(~factor(x))")


def test_a_graphs_own_attributes_serve_as_covariates():
    graphs = [nx.path_graph(3), nx.path_graph(4)]
    for graph, rate in zip(graphs, (0.5, 10), strict=True):
        graph.graph.update(rate=rate, before=nx.star_graph(len(graph) - 1))
    found = statistics(graphs, "nodecov(~rate) + edgecov('before') + nodecov(~network.size(.))")
    assert found.tolist() == [2 * (2 * 0.5 + 3 * 10), 2, 2 * (2 * 3 + 3 * 4)]


@pytest.mark.parametrize("scale", [1.0, 1.7, 6.0])
def test_curved_altkstar_has_the_weights_of_the_fixed_one(scale):
    model = us.ERGM(GRAPH, "altkstar")
    total, parameters = model.statistics().to_numpy(), model.spec.parameters

    def fixed(scale):
        return statistics(GRAPH, f"altkstar({scale}, TRUE)").item()

    slope = (fixed(scale + 1e-6) - fixed(scale - 1e-6)) / 2e-6
    assert parameters.natural(np.array([2, scale])) @ total == pytest.approx(2 * fixed(scale))
    assert parameters.vjp(np.array([2, scale]), total) == pytest.approx([fixed(scale), 2 * slope])


def test_a_large_whole_level_is_found_by_its_value():
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {0: 100000, 1: 100000, 2: 7, 3: 100000}, "pay")
    model = us.ERGM(graph, "mm('pay', levels=I(100000), levels2=TRUE)")
    assert model.statistics().tolist() == [1]
