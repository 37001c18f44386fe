"""Formula text, attributes, levels and covariates: what is accepted, and what is refused."""

import pickle
import warnings
from contextlib import suppress

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unnormstat as us
from tests.support import term_reference
from tests.support.seams import inside
from tests.support.term_definitions import KINDS, network_of_kind
from unnormstat.ergm.terms import catalogue
from unnormstat.ergm.terms.catalogue import TERMS

NETWORKS = {kind: network_of_kind(kind, 9, 0.5, seed=4) for kind in KINDS}
GRAPH, OPTIONS = NETWORKS["undirected"]
DISTANCE = OPTIONS["covariates"]["distance"]


def with_values(*values):
    graph = nx.path_graph(len(values))
    nx.set_node_attributes(graph, dict(enumerate(values)), "x")
    return graph


def test_the_reference_is_current():
    page = term_reference.PAGE.read_text(encoding="utf-8")
    assert page == term_reference.current_page(), "Run python -m tests.support.term_reference"


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("net ~ edges + nodemain('age')  # a remark", "edges nodecov.age"),
        ("nodefactor('group', levels=['c', 'a'])", "nodefactor.group.c nodefactor.group.a"),
        ("nodefactor('group', 2)", "nodefactor.group.a nodefactor.group.c"),
        ("nodefactor('sex', base=NULL)", "nodefactor.sex.F nodefactor.sex.M"),
        ("nodefactor('sex', levels=-SMALLEST)", "nodefactor.sex.F"),
        ("nodematch('group', True, c(F, T, F))", "nodematch.group.b"),
        ("nodefactor(~ group %in% c('a', 'b'))", 'nodefactor.group%in%c("a","b").TRUE'),
        ("nodecov(~(age - mean(age)) / 2)", "nodecov.(age-mean(age))/2"),
        ("degree(1, 'sex') + concurrent('sex', 2)", "deg1.sex.F deg1.sex.M concurrent.sexM"),
        ("degrange(c(1, 2), c(2, Inf))", "deg1to2 deg2+"),
        ("gwdegree(0.5, TRUE, 'sex', 9, 1)", "gwdeg0.5.sex.F"),
        ("dgwesp(log(1), TRUE, type='ITP')", "gwesp.fixed.0"),
        ("mm('sex') + mm(sex ~ .)", "mm[sex=F,sex=M] mm[sex=M,sex=M] mm[sex=M,.]"),
        ("nodecov(~age**2.0/100000) + gwesp(.0001, T)", "nodecov.age^2/1e+05 gwesp.fixed.1e-04"),
        ("nodematch('group', dif=TRUE, lev=2)", "nodematch.group.b"),
        ("degree(c(seq(1, 5, 2), rep(6, 1)))", "degree1 degree3 degree5 degree6"),
        ("nodecov(~cbind(age, sq=age^2))", "nodecov.age nodecov.sq"),
        (
            "nodefactor(~factor(sex, levels=c('M', 'F')))",
            'nodefactor.factor(sex,levels=c("M","F")).F',
        ),
        ("nodemix('group', levels2=c('c.a', 'b.b'))", "mix.group.a.c mix.group.b.b"),
        ("nodemix('sex', levels2=diag(2) == 0)", "mix.sex.F.M"),
        ("nodemix('sex', levels2=cbind(2, 1))", "mix.sex.F.M"),
        ("nodemix('sex', levels2=matrix(c('', 'z', 'z', NA), 2))", "mix.sex.z mix.sex.F.F"),
        ("mm('sex' ~ 'group', levels=1 ~ 2:3)", "mm[sex=F,group=c]"),
        (
            "nodematch('sex', levels=1) + nodematch('sex', levels=2)",
            "nodematch.sex nodematch.sex_2",
        ),
        ("edges * absdiff('age', 2)", "edges absdiff2.age edges:absdiff2.age"),
    ],
)
def test_names_are_statnets(formula, names):
    assert us.ERGM(GRAPH, formula).param_names == names.split()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("edges + trianlge", r"Did you mean 'triangle'\?\n +edges \+ trianlge\n {12}\^{8}$"),
        ("nodematch('grup')", "Did you mean 'group'"),
        ("nodecov(~log(aeg))", "Did you mean 'age'"),
        ("nodecov(~logg(age))", "Did you mean 'log'"),
        ("nodecov(~log(age - 9))", "undefined"),
        ("nodefactor(~age == '2')", "compares text with a number"),
        ("nodematch('group', dfif=TRUE)", "Did you mean 'diff'"),
        ("gwsep(0.5)", "Did you mean 'gwesp'"),
        ("nodemix('group', lev=1)", "short for any of 'levels', 'levels2'"),
        ("degree(rep(1:5000, 5000))", "at most 10,000"),
        ("nodefactor(~cut(age, c(0, 2)))", "no interval"),
        ("nodecov(~c(1, 2))", "2 values, for 9 nodes"),
        ("attrcov('sex', rbind(1:2, 3:4))", "symmetric"),
        ("nodematch(group)", "in quotes"),
        ("nodefactor('age', levels=12)", r"write I\("),
        ("nodefactor('group', levels='B')", "Did you mean 'b'"),
        ("nodefactor('group', levels=LARGEST)", "same size"),
        ("nodemix('group', levels2='a.d')", "not among the cells"),
        ("edgecov(distanse)", "Did you mean 'distance'"),
        ("degcor", "not built in"),
        ("idegree(1)", "directed network.*Use degree"),
        ("b1star(2)", "bipartite="),
        ("gwesp(fixed=TRUE)", "needs the value"),
        ("gwesp(-1, fixed=TRUE)", "at least 0"),
        ("esp(1, 'XYZ')", "'OTP'"),
        ("edges:triangle", "dyad-independent"),
        ("edges + edges", "more than once"),
        ("absdiff('age', 1000)", "too large"),
        ("__import__('os')", "Unknown term"),
        ("degree(1:1000000000)", "at most 10,000"),
        ("degree(1:3000)", "limit is 2,000"),
        ("degree(1:1500) + esp(1:1500)", "limit is 2,000"),
        pytest.param("*".join(["edges"] * 40), "limit is 2,000", id="product"),
        ("cycle(11)", "longer than 10"),
        pytest.param("(" * 60 + "edges" + ")" * 60, "nested", id="nested"),
        pytest.param("edges + " * 3000, "limit is 20,000", id="long"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(GRAPH, formula, **OPTIONS)


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA, "absent"], ids=str)
@pytest.mark.parametrize("formula", ["nodecov('x')", "nodematch('x')", "nodefactor(~x > 1)"])
def test_a_missing_value_names_its_node(gap, formula):
    graph = with_values(1, 2, gap)
    if isinstance(gap, str):
        del graph.nodes[2]["x"]
    with pytest.raises(us.DataError, match=r"'x' is missing.*: 2\."):
        us.ERGM(graph, formula)


def test_a_model_pickles():
    model = us.ERGM(GRAPH, "edges * nodecov(~log(age)) + gwesp(fixed=FALSE)")
    assert pickle.loads(pickle.dumps(model)).statistics().equals(model.statistics())


def test_numbers_stored_as_text_are_refused():
    with pytest.raises(us.DataError, match="node 1 has '2'"):
        us.ERGM(with_values(1, "2", 3), "absdiff('x')")


def test_a_stated_order_of_levels_sets_the_reference():
    graph = with_values("low", "high", "mid", "low")
    graph.graph["levels"] = {"x": ["unused", "low", "mid", "high"]}
    model = us.ERGM(graph, "nodefactor('x')")
    assert model.param_names == ["nodefactor.x.mid", "nodefactor.x.high"]
    assert "Reference level of x: low." in inside(model).notes()


def test_differences_that_only_rounding_separates_are_one():
    found = us.ERGM(with_values(0.1, 0.2, 0.3), "absdiffcat('x')").statistics()
    assert found.to_dict() == {"absdiff.x.0.1": 2, "absdiff.x.0.2": 0}


def test_diff_warns_when_it_depends_on_the_order_of_nodes():
    with pytest.warns(UserWarning, match="order of the nodes"):
        assert us.ERGM(with_values(1, 5, 1), "diff('x')").statistics().item() == 0


def changed(row, column, value):
    table = DISTANCE.copy()
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        (DISTANCE.to_numpy(), r"pd\.DataFrame\(matrix"),
        (DISTANCE.drop(index=3), "rows.*lack the nodes 3"),
        (DISTANCE.rename(columns=str), "columns.*lack.*'0'"),
        (DISTANCE.rename(index={3: 2}), "repeat 2"),
        (DISTANCE.astype(str), "not numeric"),
        (changed(2, 5, np.inf), r"infinite for the pair \(2, 5\)"),
        (changed(2, 5, 99.0), r"differs with direction.*\(2, 5\)"),
        (pd.DataFrame(np.triu(DISTANCE)), "differs with direction"),
        (nx.Graph(GRAPH, missing_dyads=[(2, 5)]), r"missing for the pairs \(2, 5\)"),
        (nx.path_graph(4), "lack the nodes 4"),
    ],
)
def test_bad_covariates_are_refused(covariate, message):
    with pytest.raises(us.DataError, match=f"In edgecov: .*{message}"):
        us.ERGM(GRAPH, "edgecov(w)", covariates={"w": covariate})


def test_a_covariate_may_be_a_weighted_graph_or_a_two_mode_table():
    graph, _ = NETWORKS["two-mode"]
    weighted = nx.from_pandas_adjacency(DISTANCE)
    for covariate in (
        weighted,
        changed(1, 2, np.nan),
        DISTANCE.iloc[:4, 4:],
        DISTANCE.iloc[4:, :4],
    ):
        model = us.ERGM(
            graph, "edgecov(w, 'weight')", covariates={"w": covariate}, bipartite="mode"
        )
        expected = sum(DISTANCE.loc[tie] for tie in graph.edges)
        assert model.statistics()["edgecov.weight"] == pytest.approx(expected)


def test_a_two_mode_term_needs_the_attribute_only_on_its_mode():
    graph = nx.complete_bipartite_graph(2, 3)
    nx.set_node_attributes(graph, {0: 1.5, 1: 2.0}, "x")
    assert us.ERGM(graph, "b1cov('x')", bipartite="bipartite").statistics().item() == 10.5


@settings(max_examples=5)
@given(st.permutations(range(9)), st.permutations(range(9)), st.permutations(range(9)))
def test_no_order_of_nodes_rows_or_columns_changes_an_exact_estimate(nodes, rows, columns):
    formula = "edges + edgecov(distance) + nodefactor('group') + absdiff('age')"
    graph = nx.Graph()
    graph.add_nodes_from((node, GRAPH.nodes[node]) for node in nodes)
    graph.add_edges_from(GRAPH.edges)
    shuffled = us.ERGM(graph, formula, covariates={"distance": DISTANCE.loc[rows, columns]})
    expected = us.ERGM(GRAPH, formula, **OPTIONS).fit("exact").params
    pd.testing.assert_series_equal(shuffled.fit("exact").params, expected, atol=1e-7)


ATOMS = st.sampled_from(
    "0 1 2 -1 0.5 1e308 1e-320 Inf -Inf NA NULL TRUE FALSE 'age' 'group' 'sex' 'OSP' 'abs' '' age "  # noqa: SIM905
    "sex distance LARGEST . c() I() 1:3 ~age ~sex".split()
)
OPERATORS = st.sampled_from([*"+-*/^:~<&", "==", "%in%", "%%"])
FUNCTIONS = st.sampled_from(["c", "I", "log", "sd", "ifelse", "pmin", "~", "-", "!"])
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("({} {} {})".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, FUNCTIONS, st.lists(inner, max_size=3).map(", ".join))
    ),
    max_leaves=4,
)


@st.composite
def calls(draw):
    """A term with arguments that are sensible, but for one or two."""
    name = draw(st.sampled_from(list(TERMS)))
    sensible = {"attr": "'age'", "attrs": "'sex'", "x": "distance"}
    parameters = list(TERMS[name].__signature__.parameters.values())[1:]
    arguments = {p.name: sensible.get(p.name, "3") for p in parameters if p.default is p.empty}
    if parameters:
        names = st.sampled_from([p.name for p in parameters])
        arguments |= draw(st.dictionaries(names, VALUES | VALUES.map("~{}".format), max_size=2))
    return f"{name}({', '.join(f'{key}={value}' for key, value in arguments.items())})"


FORMULAS = calls() | st.builds("{} {} {}".format, calls(), OPERATORS, calls()) | VALUES | st.text()


def builds_or_is_refused(formula):
    for graph, options in NETWORKS.values():
        with warnings.catch_warnings(), suppress(us.FormulaError):
            warnings.simplefilter("ignore", UserWarning)
            assert us.ERGM(graph, formula, **options).param_names


@settings(max_examples=120)
@given(FORMULAS)
def test_any_text_gives_a_model_or_a_formula_error(formula):
    builds_or_is_refused(formula)


INSIDE = st.sampled_from(["~edges", "~edges + triangle", "~gwesp", "2 ~ edges", "~offset(edges)"])
OTHERS = VALUES | VALUES.map("~{}".format) | INSIDE | st.just("~nodematch('sex')")


@settings(max_examples=80)
@given(st.sampled_from(list(catalogue.OPERATORS)), INSIDE, st.lists(OTHERS, max_size=2))
def test_any_operator_gives_a_model_or_a_formula_error(name, terms, others):
    builds_or_is_refused(f"{name}({', '.join([terms, *others])})")
