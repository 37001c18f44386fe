"""Terms as objects, and a user's own."""

import pickle
import re
from collections import namedtuple
from pathlib import Path

import networkx as nx
import numba
import numpy as np
import pytest

import unnormstat as us
from tests.support.term_definitions import network_of_kind
from unnormstat import terms
from unnormstat.ergm.terms.objects import storable

GRAPH = network_of_kind("undirected", 9, 0.4, seed=1)[0]


@pytest.mark.parametrize(
    ("objects", "text"),
    [
        (terms.edges() + terms.gwesp(0.25, fixed=True), "edges + gwesp(0.25, fixed=TRUE)"),
        (
            "edges" + terms.degree(range(3), by="sex") + "isolates",
            "edges+degree(0:2,'sex')+isolates",
        ),
        (sum([terms.kstar(np.array([2, 3])), terms.degree1_5()]), "kstar(2:3) + degree1.5"),
        (terms.degrange(from_=1, to=[3, np.inf]), "degrange(1, c(3, Inf))"),
        (terms.diff("age", sign_action="abs"), "diff('age', sign.action='abs')"),
        (terms.nodefactor("age", levels=[4, 2]), "nodefactor('age', levels=I(c(4, 2)))"),
        (terms.nodefactor("sex", levels=True), "nodefactor('sex', levels=1:2)"),
        (terms.sociality(nodes=[0, 3]), "sociality(nodes=c(1, 4))"),
        (terms.triadcensus([0, 3]), "triadcensus(c('0', '3'))"),
        (terms.nodecov("~log(age)") + terms.mm("sex ~ group"), "nodecov(~log(age))+mm(sex~group)"),
        (terms.attrcov("sex", np.eye(2)), "attrcov('sex', diag(2))"),
        (terms.F(terms.triangle(), "!nodematch('sex')"), "F(~triangle, ~!nodematch('sex'))"),
        (terms.Sum([terms.edges(), "2 ~ isolates"], "s"), "Sum(list(~edges, 2 ~ isolates), 's')"),
        (terms.N("edges", lm="~0 + n"), "N(~edges, ~0 + n)"),
        (terms.absdiff("age") * terms.nodematch("sex"), "absdiff('age') * nodematch('sex')"),
    ],
    ids=str,
)
def test_objects_are_the_same_terms_as_text(objects, text):
    expected = list(us.ERGM(GRAPH, text).statistics().items())
    assert list(us.ERGM(GRAPH, objects).statistics().items()) == expected
    assert list(us.ERGM(GRAPH, storable(objects)).statistics().items()) == expected
    assert type(storable(objects)) is str


def test_text_in_an_object_stays_text():
    graph, odd = nx.path_graph(3), "it's \\ ') + edges"
    nx.set_node_attributes(graph, {0: odd, 1: odd, 2: "b"}, odd)
    found = us.ERGM(graph, terms.nodematch(odd, diff=True, levels=odd)).statistics()
    assert found.to_dict() == {f"nodematch.{odd}.{odd}": 1}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: terms.gwesp(0.5, fixd=True), "Did you mean 'fixed'"),
        (lambda: terms.nodematch(), "attr"),
        (lambda: terms.edges() + terms.triangle, r"as in triangle\(\)"),
        (lambda: terms.edgecov(np.eye(3)), "by its name"),
        (lambda: terms.edgecov(GRAPH), "by its name"),
        (lambda: terms.degree(range(10**9)), "at most"),
        (lambda: terms.Term("a", shared) + terms.Term("a", shared), "more than one"),
        (lambda: terms.Term("a", lambda net, i, j: len({i, j})), "cannot be compiled"),
        (lambda: terms.Term("a", lambda net, i, j: None), "return a number"),
        (lambda: terms.Term("a", lambda net, i, j: net.value(i)), "attr="),
    ],
)
def test_bad_objects_are_refused(write, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(GRAPH, write())


def shared(net, i, j):
    count = 0
    for k in net.neighbors(i):
        count += net.has_edge(j, k)
    return count


def test_an_own_term_fits_as_the_built_in_one_does():
    formula = pickle.loads(pickle.dumps(terms.offset("edges") + terms.Term("my triangle", shared)))
    ours = us.ERGM(GRAPH, formula, offset_coef=[-1]).fit("mple", cov_type="none")
    theirs = us.ERGM(GRAPH, "offset(edges) + triangle", offset_coef=[-1])
    assert ours.params["my triangle"] == pytest.approx(
        theirs.fit("mple", cov_type="none").params["triangle"]
    )


def test_check_term_finds_a_wrong_change_and_a_wrong_empty_value():
    def triangles(graph):
        return sum(nx.triangles(graph).values()) / 3

    terms.check_term(terms.Term("a", shared), triangles, GRAPH)
    terms.check_term(terms.Term("a", shared, empty=float), lambda g: triangles(g) + len(g), GRAPH)
    with pytest.raises(AssertionError, match="adding the tie"):
        terms.check_term(terms.Term("a", shared), lambda g: min(triangles(g), 3), GRAPH)
    with pytest.raises(AssertionError, match="empty="):
        terms.check_term(terms.Term("a", shared), lambda g: triangles(g) + 1, GRAPH)


def test_the_directed_methods_and_a_change_that_is_not_finite():
    def change(net, i, j):
        sides = (len(net.predecessors(i)) + net.in_degree(i)) / 2
        sides += (len(net.successors(j)) + net.out_degree(j)) / 2
        return (sides + 2 * (net.degree(i) + net.degree(j) + 1)) / (net.value(i) > 0)

    def definition(graph):
        return sum(graph.in_degree(v) * graph.out_degree(v) + graph.degree(v) ** 2 for v in graph)

    graph = network_of_kind("directed", 9, 0.4, seed=1)[0]
    terms.check_term(terms.Term("a", change, attr="age"), definition, graph)
    with pytest.raises(us.FormulaError, match="NaN or infinity"):
        us.ERGM(graph, terms.Term("a", change, attr="sex")).statistics()


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs/custom-terms.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["model"].statistics()["brokerage"] == names["count"](names["graph"]) > 0


def test_a_term_of_ones_own_hides_no_field_of_other_named_tuples():
    def change(net, i, j):
        return net.degree(i) + net.degree(j)

    own = us.ERGM(nx.path_graph(4), us.terms.Term("stars", change))
    assert own.statistics().tolist() == [2]
    pair = namedtuple("Pair", "value degree")(3, 4)
    assert numba.njit(lambda pair: pair.value + pair.degree)(pair) == 7
