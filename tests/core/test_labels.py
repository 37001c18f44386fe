"""Labelled input is matched by label, whichever library's table it comes in."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy import stats

import unnormstat as us

LSAT = us.datasets.lsat().iloc[::4]
BACKWARDS = LSAT.iloc[:, ::-1]
GRAPH = nx.DiGraph([(2, 0), (0, 1), (1, 3), (3, 0)])
GAP = pd.DataFrame(np.arange(16.0).reshape(4, 4) ** 2)


@pytest.fixture(params=[pl.DataFrame, pa.table], ids=["polars", "arrow"])
def foreign(request):
    return lambda table: request.param({str(name): list(table[name]) for name in table})


def test_items(foreign):
    fit = us.PairwiseIsing(foreign(LSAT)).fit()
    pd.testing.assert_series_equal(fit.params, us.PairwiseIsing(LSAT).fit().params)
    assert np.array_equal(fit.predict(foreign(BACKWARDS)), fit.predict())
    assert np.allclose(us.compare_groups(foreign(BACKWARDS), fit).table["difference"], 0, atol=1e-6)
    assert np.array_equal(us.read_table(foreign(BACKWARDS), columns=LSAT.columns), LSAT)
    with pytest.raises(us.DataError, match="lack the model's columns 'Q5'"):
        fit.predict(foreign(LSAT.rename(columns={"Q5": "Q6"})))


def test_a_list_of_labelled_rows():
    model = us.PairwiseIsing(LSAT)
    for rows in ([row for _, row in BACKWARDS.iterrows()], BACKWARDS.to_dict("records")):
        assert model.statistics(rows).equals(model.statistics())


def first_only(x):
    return x[0], x[0] ** 2


def test_a_users_own_model(foreign):
    table = pd.DataFrame({"a": [0.5, 1.5], "b": [7.0, 9.0]})
    model = us.ExponentialFamily(foreign(table), first_only, support="real")
    assert list(model.statistics(foreign(table[["b", "a"]]))) == [2.0, 2.5]
    alone = us.ExponentialFamily(foreign(table)["a"], first_only, support="real")
    assert list(alone.statistics(foreign(table)["a"])) == [2.0, 2.5]


def test_matrices_on_nodes(foreign, tmp_path):
    wanted = sum(GAP.loc[a, b] for a, b in GRAPH.edges)
    with_nodes = GAP.iloc[[3, 1, 0, 2], ::-1].reset_index()
    for table in (with_nodes, GAP.iloc[::-1, ::-1]):
        model = us.ERGM(GRAPH, "edgecov(gap)", covariates={"gap": foreign(table)})
        assert model.statistics().item() == wanted
    ties = nx.to_pandas_adjacency(GRAPH).iloc[::-1].reset_index()
    assert model.statistics(foreign(ties)).item() == wanted
    model.fit().save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").model.statistics().item() == wanted
    with pytest.raises(us.DataError, match="name its columns by node"):
        us.ERGM(GRAPH, "edgecov(gap)", covariates={"gap": foreign(GAP.add_prefix("column_"))})


def test_lists_of_ties_and_nodes(foreign):
    edges = pd.DataFrame({"target": ["b", "c"], "source": ["a", "b"]})
    nodes = pd.DataFrame({"id": ["c", "b", "a"], "age": [3, 2, 1]})
    graph = us.read_network(foreign(edges), nodes=foreign(nodes), directed=True)
    assert set(graph.edges) == {("a", "b"), ("b", "c")}
    assert dict(graph.nodes(data="age")) == {"a": 1, "b": 2, "c": 3}
    matrix = nx.to_pandas_adjacency(graph).iloc[::-1].reset_index()
    assert set(us.read_adjacency(foreign(matrix), directed=True).edges) == set(graph.edges)
    unobserved = foreign(pd.DataFrame({"from": ["a", "c", "b"], "to": ["b", "b", "a"]}))
    assert us.ERGM(graph, "edges", missing_dyads=unobserved).statistics().item() == 1


def test_parameters_and_hypotheses(foreign):
    fit = us.PairwiseIsing(LSAT).fit()
    row = foreign(fit.params[::-1].to_frame().T)
    assert fit.model.log_partition(row).value == fit.model.log_partition(fit.params).value
    weights = pd.DataFrame({"h[Q2]": [1.0, 0.0], "h[Q1]": [0.0, 2.0]}, index=["u", "v"])
    effects = [fit.params["h[Q2]"], 2 * fit.params["h[Q1]"]]
    for form in (foreign(weights), [weights.loc["u"], weights.loc["v"]]):
        assert np.allclose(fit.t_test(form).effect, effects)
    values = pd.Series(effects, weights.index)[::-1]
    assert np.allclose(fit.t_test((weights, values)).tvalue, 0)


def test_a_name_given_twice_is_refused():
    model = us.ERGM(GRAPH, "edges")
    with pytest.raises(ValueError, match="more than one value for 'edges'"):
        model.simulate(pd.Series([0.0, 1.0], ["edges"] * 2))
    with pytest.raises(ValueError, match="more than one value for 'edges'"):
        model.posterior(prior=pd.Series([stats.norm()] * 2, ["edges"] * 2))


def squares(x):
    return x[0] ** 2 + x[1] ** 2


def test_a_diffusions_constants():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)) * [1, 3], columns=["a", "b"])
    model = us.ExponentialFamily(table, squares, support="real")
    scale = pd.Series({"b": 2.0, "a": 1.0})
    # Score matching sets θ to −Σ b² / (2 Σ b² mean(x²)).
    wanted = -5 / (2 * (scale**2 * (table**2).mean()).sum())
    matrix = pd.DataFrame(np.diag(scale), scale.index, scale.index)
    for given in (scale, matrix, us.perturbations.Diffusion(0, scale)):
        fit = model.fit("sm", diffusion=given, cov_type="none")
        assert fit.params.item() == pytest.approx(wanted, rel=1e-5)
    with pytest.raises(us.DataError, match="must be labelled 'a', 'b'"):
        model.fit("sm", diffusion=scale.rename({"b": "c"}))


def test_positions_in_a_plot(foreign):
    points = pd.DataFrame({"x": range(5), "y": [0, 2, 0, 1, 3]}, BACKWARDS.columns)
    for pos in (points, points.T, foreign(points.reset_index())):
        figure = us.PairwiseIsing(LSAT).fit().plot(pos=pos)
        drawn = {text.get_text(): text.get_position() for text in figure.axes[0].texts}
        assert drawn == {item: tuple(point) for item, point in points.iterrows()}
        pyplot.close(figure)


def test_offsets_by_name(foreign):
    formula, row = (
        "offset(edges) + offset(mutual) + ttriple",
        {"mutual": 2.0, "offset(edges)": -1.0},
    )
    for given in (row, pd.Series(row), foreign(pd.DataFrame([row])), pd.Series([-1.0, 2.0])):
        assert list(us.ERGM(GRAPH, formula, offset_coef=given).spec.parameters.values[:2]) == [
            -1,
            2,
        ]
    with pytest.raises(us.FormulaError, match="once each"):
        us.ERGM(GRAPH, formula, offset_coef={"edges": -1.0, "triangle": 2.0})
