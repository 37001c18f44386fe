"""Formulas as they come from R scripts: variables, older names, and other packages' terms."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unnormstat as us
from unnormstat import terms

GRAPH = us.datasets.florentine()


@pytest.mark.parametrize(
    ("named", "variables", "written"),
    [
        ("gwesp(d, fixed=f)", {"d": np.float32(0.5), "f": np.True_}, "gwesp(0.5, fixed=TRUE)"),
        ("degree(k) + kstar(max(k))", {"k": range(1, 4)}, "degree(1:3) + kstar(3)"),
        ("degree(k[-1]) + kstar(k[[2]])", {"k": np.array([1, 2, 4])}, "degree(c(2, 4)) + kstar(2)"),
        ("nodecov(a) + edges", {"a": "wealth", "edges": 3}, "nodecov('wealth') + edges"),
        ("nodecov(~wealth > top)", {"top": 40, "wealth": 0}, "nodecov(~wealth > 40)"),
        ("S(~edges, ~wealth > p$top)", {"p$top": 9, "wealth": 0}, "S(~edges, ~wealth > 9)"),
        ("nodefactor(~wealth > 9, levels=v)", {"v": None}, "nodefactor(~wealth > 9, levels=NULL)"),
        ("Sum(w ~ edges + triangle, 'a')", {"w": [[1, 2]]}, "Sum(t(1:2) ~ edges + triangle, 'a')"),
    ],
)
def test_a_variable_is_its_value(named, variables, written):
    found = us.ERGM(GRAPH, named, variables=variables).statistics()
    assert found.tolist() == us.ERGM(GRAPH, written).statistics().tolist()


def test_variables_reach_constraints_gof_and_saved_fits(tmp_path):
    variables = {"most": 6, "k": [2], "low": -np.inf}
    formula = "edges + degree(k) + Offset(~degree(9), low)"
    model = us.ERGM(GRAPH, formula, constraints="bd(maxout=most)", variables=variables)
    variables["k"].append(3)
    fit = model.fit(seed=1, mc_tol=0.5, n_jobs=1)
    assert (
        max(d for graph in model.simulate([3, 0, -np.inf], 3, seed=1) for _, d in graph.degree) == 6
    )
    assert "kstar2" in str(fit.gof(4, terms="kstar(k)", seed=1, n_jobs=1).table.index.tolist())
    fit.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").model.statistics().equals(model.statistics())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("degree(k)", {}, "k, which is not in variables="),
        ("degree(k + 1)", {}, "pass it in variables="),
        ("edgecov(x)", {"variables": {"x": GRAPH}}, "go in covariates="),
        ("nodecov(~x)", {"variables": {"x": pd.Series([1, 2])}}, "their attributes"),
        ("edgecov(x)", {"variables": {"x": 1}, "covariates": {"x": GRAPH}}, "in both"),
        ("degree(k[3])", {"variables": {"k": [1, 2]}}, "from 1 to 2"),
        ("edgecov(nets[[1]])", {}, r"No covariate is called nets\[\[1\]\]"),
        ("degreepopularity", {}, "Write degree1.5 "),
        ("gwesp(alpha=1, fixed=TRUE)", {}, "Write decay= "),
        ("nodematch(attrname='a')", {}, "Write attr= "),
        ("euclidean(d=2)", {}, "latentnet"),
        ("L(~edges, ~a)", {}, "ergm.multi"),
        ("gwespL(0.5)", {}, "ergm.multi"),
        ("offset(netsize.adj)", {}, "ergm.ego"),
    ],
)
def test_a_message_says_what_to_write(formula, options, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(GRAPH, formula, **options)


def test_a_covariate_may_be_named_as_an_element():
    model = us.ERGM(GRAPH, "edgecov(nets[[1]])", covariates={"nets[[1]]": GRAPH})
    assert model.statistics().item() == GRAPH.number_of_edges()


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_the_remedy_for_a_covariate_in_one_triangle(blank):
    cells = np.random.default_rng(0).random((len(GRAPH), len(GRAPH)))
    x = pd.DataFrame(cells, list(GRAPH), list(GRAPH)).where(np.tri(len(GRAPH), k=-1) > 0, blank)
    with pytest.raises(us.DataError, match=r"one triangle.*x.fillna\(0\) \+ x.fillna\(0\).T"):
        us.ERGM(GRAPH, "edgecov(x)", covariates={"x": x})
    model = us.ERGM(GRAPH, "edgecov(x)", covariates={"x": x.fillna(0) + x.fillna(0).T})
    assert_allclose(model.statistics(), (np.tril(cells) * nx.to_numpy_array(GRAPH)).sum())
    with pytest.raises(us.DataError, match=r"direction.*\)\.\n"):
        us.ERGM(GRAPH, "edgecov(x)", covariates={"x": pd.DataFrame(cells, x.index, x.columns)})


def counted():
    graph = GRAPH.copy()
    nx.set_edge_attributes(graph, {tie: 1 + k % 3 for k, tie in enumerate(graph.edges)}, "w")
    return graph


def valued(formula, **options):
    return us.ERGM(counted(), formula, response="w", reference="Poisson", **options)


def test_valued_terms_are_objects_too():
    formula = terms.sum() + terms.atleast(2) + terms.nodecov("wealth", form="nonzero")
    formula += terms.B(terms.triangle(), "~atleast(2)") + terms.transitiveties(threshold=1)
    text = "sum + atleast(2) + nodecov('wealth', form='nonzero') + B(~triangle, ~atleast(2))"
    assert valued(formula).statistics().equals(valued(f"{text} + transitiveties(1)").statistics())
    assert "sum" not in terms.__all__


def test_valued_terms_take_offsets_and_labels():
    """With the offset, each count is Poisson with the mean exp(θ + 0.01 × the two wealths)."""
    fit = valued("Label(~sum, 'rate', 'replace') + Offset(~nodecov('wealth'), 0.01)").fit()
    factors = np.exp(0.01 * np.array([wealth for _, wealth in GRAPH.nodes(data="wealth")]))
    exposure = (factors.sum() ** 2 - factors @ factors) / 2
    assert fit.params.index.tolist() == ["rate", "offset(nodecov.sum.wealth)"]
    assert_allclose(fit.params, [np.log(counted().size("w") / exposure), 0.01], atol=1e-6)
    partly = valued("offset(sum(1:2), which=2)", offset_coef=[-0.1])
    assert partly.param_names == ["sum", "offset(sum2)"]


def test_values_by_position_are_refused_where_nodes_have_several_orders():
    graph, variables = nx.Graph(["wa", "wb"]), {"v": [1, 10, 100]}
    assert us.ERGM(graph, "nodecov(~v)", variables=variables).statistics().tolist() == [112]
    nx.set_node_attributes(graph, {"w": 1, "a": 0, "b": 0}, "mode")
    options = {"variables": variables, "bipartite": "mode"}
    assert us.ERGM(graph, "nodecov(~v[mode + 1])", **options).statistics().tolist() == [22]
    with pytest.raises(us.FormulaError, match="no labels"):
        us.ERGM(graph, "nodecov(~v)", **options)
    with pytest.raises(us.FormulaError, match="no labels"):
        us.TERGM([graph, graph], "nodecov(~v)", variables=variables)
