"""Inputs that could give a wrong number that looks right."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us

TIES = [(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5)]


@pytest.mark.parametrize("labels", [list("abcdef"), [1, 2, 3, 4, 5, 6]])
def test_unobserved_dyads_follow_their_nodes_through_relabelling(labels):
    matrix = nx.to_numpy_array(nx.Graph(TIES))
    matrix[1, 3] = matrix[3, 1] = np.nan
    graph = us.read_adjacency(pd.DataFrame(matrix, index=labels, columns=labels))
    result = us.ERGM(nx.convert_node_labels_to_integers(graph), "edges").fit()
    assert result.params["edges"] == pytest.approx(np.log(6 / 8))


def test_default_numbering_is_not_taken_for_labels():
    graph = nx.Graph([(3, 1), (1, 0), (0, 2), (2, 4), (4, 5)])
    unlabelled = pd.DataFrame(nx.to_numpy_array(graph))
    for network in (graph, [graph, graph]):
        with pytest.raises(us.DataError, match="default numbering"):
            us.ERGM(network, "edgecov(x)", covariates={"x": unlabelled})
    labelled = nx.to_pandas_adjacency(graph)
    assert us.ERGM(graph, "edgecov(x)", covariates={"x": labelled}).statistics().item() == 5


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("triangle", {"offset_coef": [-np.inf], "missing_dyads": [(4, 5)]}, "forbids any"),
        ("degree(2)", {"offset_coef": [np.inf]}, r"cannot be \+inf"),
        ("gwesp(fixed=FALSE)", {"offset_coef": [-np.inf, 0.5]}, "use fixed=TRUE"),
        ("gwesp(fixed=FALSE)", {"offset_coef": [0.5, -0.5]}, "at least 0"),
    ],
)
def test_impossible_offsets_are_refused(term, options, message):
    with pytest.raises(ValueError, match=message):
        us.ERGM(nx.Graph(TIES), f"edges + offset({term})", **options)


def test_rows_that_deny_a_tie_are_not_read_in_silence(tmp_path):
    ends = {"source": [1, 1, 2], "target": [2, 3, 3]}
    for flags in (["Yes", "no", "yes"], [1, np.nan, 1]):
        with pytest.raises(us.DataError, match="weight='tie'"):
            us.read_network(pd.DataFrame(ends | {"tie": flags}), nodes=[1, 2, 3])
    (path := tmp_path / "edges.csv").write_text("V1,V2,V3\n1,2,2\n1,3,0\n")
    with pytest.raises(us.DataError, match="weight"):
        us.read_network(path, nodes=[1, 2, 3])


def test_a_third_column_of_node_ids_makes_the_ends_doubtful():
    table = pd.DataFrame({"wave": [1, 2, 3], "a": [4, 5, 1], "b": [2, 3, 5]})
    with pytest.raises(us.DataError, match="ends of a tie"):
        us.read_network(table, nodes=[1, 2, 3, 4, 5])


def test_a_constraint_or_expression_that_would_mean_something_else_says_so():
    graph = us.datasets.karate()
    with pytest.raises(us.FormulaError, match="Did you mean 'club'"):
        us.ERGM(graph, "edges", constraints="blocks('clubs')")
    with pytest.warns(UserWarning, match="fixes no dyad"):
        us.ERGM(graph, "edges", constraints="blocks('club')")
    # As in R, a factor's numbers are the positions of its levels, and not the levels themselves.
    nx.set_node_attributes(graph, {v: 10 + 5 * (v % 2) for v in graph}, "age")
    found = us.ERGM(graph, "nodecov(~as.numeric(factor(age)))").statistics().item()
    assert found == sum(degree * (1 + v % 2) for v, degree in graph.degree)


def test_joint_tests_need_many_more_scores_than_constraints():
    result = us.PairwiseIsing(np.random.default_rng(1).integers(2, size=(100, 10))).fit(
        "mple", cov_type="sandwich"
    )
    with pytest.raises(ValueError, match="cannot test 55 constraints"):
        result.wald_test(np.eye(55))
    assert result.wald_test(np.eye(55)[10:40]).distribution == "F"


def test_a_small_table_with_a_rare_pair_keeps_its_errors():
    rows = [[1, 1]] + [[1, 0]] * 12 + [[0, 1]] * 12 + [[0, 0]] * 55
    result = us.PairwiseIsing(rows).fit("mple", seed=1)
    assert result.bse["J[0,1]"] == pytest.approx(np.sqrt(1 + 2 / 12 + 1 / 55), rel=0.1)


def test_a_far_start_neither_hides_nor_invents_an_infinite_estimate():
    rows = [[1, 0], [0, 1], [0, 0], [1, 0], [np.nan, 0]]
    with pytest.raises(us.NoEstimateError):
        us.PairwiseIsing(rows).fit("exact", start_params=[0, 0, -40])
    model = us.PairwiseIsing(us.datasets.lsat().iloc[:, :3])
    np.testing.assert_allclose(
        model.fit(start_params=[8] * 6).params, model.fit().params, atol=1e-6
    )


def test_score_matching_on_few_rows_simulates_its_errors():
    data = np.random.default_rng(1).normal(size=50)
    model = us.ExponentialFamily(data, lambda x: (x[0], x[0] ** 2), support="real")
    result = model.fit("sm", seed=1)
    assert result.cov_type == "simulated"
    assert result.bse.iloc[1] == pytest.approx(1 / (2 * data.var()) * np.sqrt(2 / 50), rel=0.1)
