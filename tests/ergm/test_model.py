"""What the ERGM constructor takes and refuses, and what a fit reports."""

import pickle
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.iolib.summary2 import summary_col

import unnormstat as us
from tests.support.seams import inside

KARATE, DAVIS, MONKS = us.datasets.karate(), us.datasets.davis(), us.datasets.sampson(1)
WAVES = [us.datasets.sampson(wave) for wave in (1, 2)]


def with_edge(graph, *edge, **data):
    graph = graph.copy()
    graph.add_edge(*edge, **data)
    return graph


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (np.eye(3), {}, "read_adjacency"),
        ([], {}, "empty"),
        ([KARATE, MONKS], {}, "all be directed"),
        (nx.empty_graph(1), {}, "takes 2 to"),
        (nx.Graph([(1, 2), (2, 2)]), {}, "1 nodes have self-loops: 2"),
        (nx.MultiGraph([(1, 2), (2, 1)]), {}, "1 ties are repeated"),
        (nx.Graph([(1, "1")]), {}, "differ only in type: 1, '1'"),
        *((with_edge(KARATE, 0, 9, weight=w), {}, "weight") for w in (0, -1, np.nan, "2")),
        (KARATE, {"missing_dyads": [(0, 99)]}, "not in the network: 99"),
        (KARATE, {"missing_dyads": [0, 1]}, "pairs of nodes"),
        (WAVES, {"missing_dyads": [[]]}, "each of the 2 networks"),
        (nx.path_graph(2), {"missing_dyads": [(0, 1)]}, "Every dyad"),
        (DAVIS, {"bipartite": "bipartit"}, "Did you mean 'bipartite'"),
        (nx.path_graph(4), {"bipartite": True}, "must name the node attribute"),
        (DAVIS, {"bipartite": "bipartite", "missing_dyads": [list(DAVIS)[:2]]}, "same mode"),
        (KARATE, {"bipartite": "club"}, "ties join nodes of the same mode"),
        (MONKS, {"bipartite": "group"}, "must be undirected"),
        (KARATE, {"constraints": "bd(maxout=16)"}, r"Node 33 has degree 17(.|\n)*\^\^\^"),
        (MONKS, {"constraints": "bd(minin=2)"}, "in-degree 1, but may have at least 2"),
        (KARATE, {"constraints": "blockdiag('club')"}, "11 observed ties join different blocks"),
        (KARATE, {"constraints": "degrees", "missing_dyads": [(0, 1)]}, "are not known"),
    ],
)
def test_bad_data_are_refused(network, options, message):
    with pytest.raises(us.DataError, match=message):
        us.ERGM(network, "edges", **options)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("~degree", "Did you mean 'degrees'"),
        ("odegrees", "directed network"),
        ("bd(maxuot=20)", "Did you mean 'maxout'"),
        ("bd(maxin=20)", "only minout and maxout"),
        ("bd(maxout=c(20, 20))", "each of the 34 nodes"),
        ("bd(maxout=20.5)", "whole number"),
        ("bd(20)", "Name each bound"),
        (["edges"], "must be text"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises(us.FormulaError, match=message):
        us.ERGM(KARATE, "triangle", constraints=constraints)


@pytest.mark.parametrize("method", ["mple", "ed", "exact"])
def test_methods_that_flip_single_dyads_are_refused_under_constraints(method):
    with pytest.raises(ValueError, match=f"'{method}' cannot fit this model: its constraints"):
        us.ERGM(MONKS, "edges + mutual", constraints="bd(maxout=4)").fit(method)


def test_gibbs_is_refused_where_it_is_reducible():
    for model, params in [
        (us.ERGM(KARATE, "triangle", constraints="edges"), [0.0]),
        (us.ERGM(KARATE, "edges + degree(7)"), [-2.0, -np.inf]),
    ]:
        with pytest.raises(ValueError, match="sampler='gibbs'"):
            model.simulate(params, sampler="gibbs")


@pytest.mark.parametrize(
    ("formula", "constraints", "name"),
    [("edges + triangle", "edges", "edges"), ("triangle + kstar(2)", "degrees", "kstar2")],
)
def test_a_statistic_held_constant_is_named(formula, constraints, name):
    with pytest.raises(us.NoEstimateError, match=f"hold {name} constant"):
        us.ERGM(KARATE, formula, constraints=constraints).fit()


def test_degrees_all_at_their_bound_have_no_estimate():
    with pytest.raises(us.NoEstimateError, match="at its bound"):
        us.ERGM(nx.cycle_graph(9), "edges", constraints="bd(maxout=2)").fit()


def test_given_must_meet_the_constraints():
    given = nx.to_pandas_adjacency(MONKS)
    given.iloc[0] = np.nan
    bounded = us.ERGM(MONKS, "edges", constraints="bd(maxout=4)")
    for draw in bounded.simulate([3.0], 8, given=given, seed=1):
        assert draw.out_degree(given.index[0]) <= 4
        assert nx.to_pandas_adjacency(draw).iloc[1:].equals(given.iloc[1:])
    with pytest.raises(us.DataError, match="no dyad can be left"):
        us.ERGM(MONKS, "mutual", constraints="edges").simulate([0.0], given=given)
    given.iloc[1, 2:] = 1
    with pytest.raises(us.DataError, match="break the bounds"):
        bounded.simulate([0.0], given=given)


def test_unusual_graphs_are_taken_with_a_word():
    with pytest.warns(UserWarning, match="Every tie of this directed network is returned"):
        us.ERGM(KARATE.to_directed(), "edges")
    assert us.ERGM(nx.MultiGraph(KARATE), "edges").statistics()["edges"] == 78
    text = str(us.ERGM(with_edge(KARATE, 0, 1, weight=3), "edges").fit().summary())
    assert "weights were ignored" in text
    assert all(fact in text for fact in ("undirected", "Nodes:", "Ties:", "Isolates:"))


def test_igraph_graphs():
    igraph = pytest.importorskip("igraph")
    graph = igraph.Graph(n=4, edges=[(0, 1), (1, 2)], vertex_attrs={"name": list("abcd")})
    graph.vs["kind"] = list("xxyy")
    model = us.ERGM(graph, "edges + nodematch('kind')")
    assert model.statistics().tolist() == [2, 1]
    assert list(model.simulate([0, 0], seed=1)[0]) == list("abcd")
    graph.add_edge(0, 1)
    with pytest.raises(us.DataError, match="repeated"):
        us.ERGM(graph, "edges")


def test_a_list_sums_its_networks():
    formula, before = "edges + mutual + edgecov(before)", [WAVES[1], WAVES[0].reverse()]
    parts = [
        us.ERGM(graph, formula, covariates={"before": covariate}).statistics()
        for graph, covariate in zip(WAVES, before, strict=True)
    ]
    for covariates in (before, [nx.to_pandas_adjacency(graph)[::-1] for graph in before]):
        model = us.ERGM(WAVES, formula, covariates={"before": covariates})
        pd.testing.assert_series_equal(model.statistics(), sum(parts))
    [draw] = model.simulate([-2, 1, 1], seed=1)
    assert [list(graph) for graph in draw] == [list(graph) for graph in WAVES]
    assert model.statistics(draw)["edges"] == sum(map(nx.number_of_edges, draw))


def test_two_modes_keep_the_users_order_and_labels():
    shuffled = nx.Graph()
    shuffled.add_nodes_from(list(DAVIS.nodes(data=True))[::-1])
    shuffled.add_edges_from(DAVIS.edges)
    result = us.ERGM(shuffled, "edges", bipartite="bipartite").fit()
    assert list(result.simulate(seed=1)[0]) == list(shuffled)
    chances = result.predict()
    assert (list(chances.index), chances.shape) == (list(DAVIS)[17::-1], (18, 14))
    np.testing.assert_allclose(chances, 89 / 252)
    assert result.model.statistics(chances * 0 + 1)["edges"] == 252


@pytest.mark.parametrize(
    "model",
    [
        us.ERGM(
            WAVES,
            "edges",
            constraints="bd(maxout=5)",
            missing_dyads=[None, list(WAVES[1].edges)[:3]],
        ),
        us.ERGM(DAVIS, "offset(edges)", offset_coef=[-1], bipartite="bipartite"),
    ],
    ids=["list", "two-mode"],
)
def test_a_model_can_be_rebuilt(model):
    for copy in (us.ERGM(**inside(model).arguments()), pickle.loads(pickle.dumps(model))):
        assert inside(copy).has_same_data(model)
        assert repr(copy) == repr(model)


def test_the_sample_space_depends_on_constraints_but_not_on_terms():
    plain = us.ERGM(KARATE, "edges")
    assert inside(plain).has_same_data(us.ERGM(KARATE, "edges + nodematch('club')"))
    for constraints in ("edges", "bd(maxout=20)", "blocks('club', levels2=1)"):
        assert not inside(plain).has_same_data(us.ERGM(KARATE, "edges", constraints=constraints))


@given(st.integers(2, 12), st.floats(0, 0.9), st.booleans(), st.integers(0, 99))
@pytest.mark.filterwarnings("ignore:Every tie")
def test_features_are_statnets(n, density, is_directed, seed):
    graph = nx.gnp_random_graph(n, density, seed=seed, directed=is_directed)
    model = us.ERGM(graph, "edges")
    found = {
        title: +Counter(dict(zip(feature.labels, feature.values, strict=True)))
        for title, feature in inside(model).features(model.spec.family.data).items()
    }
    y, distances = nx.to_numpy_array(graph), nx.floyd_warshall_numpy(graph)
    is_dyad = ~np.eye(n, dtype=bool) if is_directed else ~np.tri(n, dtype=bool)
    wanted = (
        {"In-degree": y.sum(0), "Out-degree": y.sum(1)} if is_directed else {"Degree": y.sum(0)}
    )
    wanted["Edgewise shared partners"] = (y @ y)[is_dyad & (y == 1)]
    wanted["Geodesic distance"] = distances[is_dyad]
    assert found == {title: Counter(values) for title, values in wanted.items()}


def test_features_of_a_list_add_up():
    single, double = (us.ERGM(x, "edges", bipartite="bipartite") for x in (DAVIS, [DAVIS] * 2))
    one, two = (inside(model).features(model.spec.family.data) for model in (single, double))
    assert one["Shared partners within a mode"].values.sum() == (18 * 17 + 14 * 13) / 2
    for title, feature in one.items():
        np.testing.assert_array_equal(two[title].labels, feature.labels)
        np.testing.assert_array_equal(two[title].values, 2 * feature.values)


def test_odds_ratios_and_a_table_of_models():
    fits = [us.ERGM(KARATE, terms).fit() for terms in ("edges", "edges + nodematch('club')")]
    row = fits[1].odds_ratios().loc["nodematch.club"]
    # Of 272 dyads within clubs 67 are ties, and of 289 between them 11 are.
    ratio, margin = 67 / 205 / (11 / 278), 1.959964 * np.sqrt(1 / 67 + 1 / 205 + 1 / 11 + 1 / 278)
    np.testing.assert_allclose(row, ratio * np.exp([0, -margin, margin]), rtol=1e-5)

    table = summary_col(fits, stars=True, info_dict={"AIC": lambda fit: f"{fit.aic:.1f}"})
    for text in (table.as_text(), table.as_latex()):
        assert f"{np.log(ratio):.4f}***" in text
        assert f"{fits[0].aic:.1f}" in text


def test_a_curved_term_keeps_the_quick_sampler():
    model = us.ERGM(KARATE, "edges + gwdegree(2, fixed=FALSE)")
    assert model.spec.family.move_shares(model.spec.natural([-1.0, -3.0, 2.0])) is None


def test_too_many_classes_of_nodes_are_refused():
    graph = nx.empty_graph(12_000)
    nx.set_node_attributes(graph, {node: node for node in graph}, "x")
    with pytest.raises(us.DataError, match="12,000 classes"):
        us.ERGM(graph, "edges + nodecov('x'):absdiff('x')")
