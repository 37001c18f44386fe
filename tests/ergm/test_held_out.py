"""A fitted series on other networks, and carried forward in time."""

import re
from itertools import pairwise, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import unnormstat as us

NODES = list("abcdefgh")
PAIRS = list(permutations(NODES, 2))
SEPARABLE = "Form(~edges) + Persist(~edges)"
TIMES, YEARS = [0, 2, 4, 6, 8, 11], [3.0, 1.0, 4.0, 1.5, 5.0, 9.0]


def waves(**attributes):
    """Six networks. Ages rise with time, and each keyword has a graph attribute's values."""
    rng, graphs = np.random.default_rng(0), []
    for k in range(6):
        graph = nx.DiGraph(**{name: values[k] for name, values in attributes.items()})
        for i, node in enumerate(NODES):
            graph.add_node(node, age=float(i * i % 7 + k), group="xyz"[i % 3])
        graph.add_edges_from(pair for pair in PAIRS if rng.random() < 0.4)
        graphs.append(graph)
    return graphs


def table(k):
    return pd.DataFrame(np.random.default_rng(k).normal(size=(8, 8)), NODES, NODES)


GRAPHS = waves(year=YEARS, x=[table(k) for k in range(6)], era="uuvvuv")
AGES = [age for graph in GRAPHS[1:4] for _, age in graph.nodes(data="age")]
#: A term, and its values at a dyad of network k, when networks 0 to 3 were fitted.
TERMS = {
    "Cross(~edges, ~0 + .TimeID)": lambda k, a, b: [k],
    "Cross(~edges, ~0 + I(.Time^2))": lambda k, a, b: [k * k],
    "Cross(~edges, ~0 + scale(.TimeID))": lambda k, a, b: [k - 2],
    "Cross(~edges, ~0 + poly(.Time, 1))": lambda k, a, b: [(k - 2) / 2**0.5],
    "Cross(~edges, ~0 + I(year - mean(year)))": lambda k, a, b: [YEARS[k] - np.mean(YEARS[1:4])],
    "Cross(~edges, subset=~.TimeID < 3)": lambda k, a, b: [k < 3],
    "Cross(~edges, ~0 + .TimeID, ~.TimeID == 1)": lambda k, a, b: [k == 1],
    "Cross(~nodeicov('age'), ~0 + era)": lambda k, a, b: [
        GRAPHS[k].nodes[b]["age"] * (GRAPHS[k].graph["era"] == era) for era in "uv"
    ],
    "Cross(~edges, ~0 + era, ~.TimeID < 3)": lambda k, a, b: [k == 1, k == 2],
    "Cross(~edges, ~0 + cut(.TimeID, c(0, 1, 2, Inf)):year, ~.TimeID > 1)": lambda k, a, b: [
        YEARS[k] * (k == 2),
        YEARS[k] * (k > 2),
    ],
    "edgecov(x)": lambda k, a, b: [table(k).loc[a, b]],
    "edgecov(shared)": lambda k, a, b: [table(9).loc[a, b]],
    "nodeocov(~scale(age))": lambda k, a, b: [
        (GRAPHS[k].nodes[a]["age"] - np.mean(AGES)) / np.std(AGES, ddof=1)
    ],
    "Cross(~nodeocov(~age - min(age)))": lambda k, a, b: [GRAPHS[k].nodes[a]["age"] - k],
    "nodeofactor('group')": lambda k, a, b: [GRAPHS[k].nodes[a]["group"] == g for g in "yz"],
    "Cross(~receiver(nodes=2:3))": lambda k, a, b: [b == "b", b == "c"],
}


def chances(params, term, k, before):
    """Of each tie in network k, by the definition."""
    formed, kept, *others = params
    return {
        pair: expit(
            (kept if before.has_edge(*pair) else formed) + np.dot(others, TERMS[term](k, *pair))
        )
        for pair in PAIRS
    }


def fitted(term):
    return us.TERGM(GRAPHS[:4], f"{SEPARABLE} + {term}", covariates={"shared": table(9)}).fit()


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(("start", "stop"), [(3, 5), (3, 6), (0, 4), (1, 6)])
def test_each_network_is_given_the_one_before_it_in_the_data(term, start, stop):
    fit, data, expected = fitted(term), GRAPHS[start:stop], 0.0
    predicted = fit.predict(data)
    assert len(predicted) == len(data) - 1
    for k, matrix in enumerate(predicted, start + 1):
        for pair, chance in chances(fit.params, term, k, GRAPHS[k - 1]).items():
            assert matrix.loc[pair] == pytest.approx(chance)
            expected += np.log(chance if GRAPHS[k].has_edge(*pair) else 1 - chance)
    assert fit.logpdf(data).sum() == pytest.approx(expected)
    either, both = zip(
        *((len(a.edges | b.edges), len(a.edges & b.edges)) for a, b in pairwise(data)), strict=True
    )
    assert fit.model.statistics(data).tolist()[:2] == [sum(either), sum(both)]


@pytest.mark.parametrize("term", [term for term in TERMS if "age" not in term])
def test_a_forecast_has_the_chances_of_its_own_time(term):
    fit = fitted(term)
    params = fit.params.where(np.arange(len(fit.params)) < 2, 0.7)
    future_values = {"year": YEARS[4:], "x": [table(4), table(5)], "era": ["u", "v"]}
    exog = {name: x for name, x in future_values.items() if re.search(rf"\b{name}\b", term)}
    futures = fit.model.simulate(params, 25, time_slices=2, exog=exog, seed=1)
    for step in (0, 1):
        signed, variance = np.zeros(2), np.zeros(2)
        for future in futures:
            before = future[0] if step else GRAPHS[3]
            for pair, p in chances(params, term, 4 + step, before).items():
                weights = np.array([1.0, p - 0.5])
                signed += weights * (future[step].has_edge(*pair) - p)
                variance += weights**2 * p * (1 - p)
        assert (abs(signed) < 4.5 * np.sqrt(variance)).all()


def test_a_dependent_models_held_out_likelihood_is_that_of_enumeration():
    graphs = [nx.gnp_random_graph(4, 0.4, seed=k) for k in range(10)]
    fit = us.TERGM(graphs[:8], "Form(~edges + kstar(2)) + Persist(~edges)").fit(
        "mple", cov_type="none"
    )
    dyads = list(nx.complete_graph(4).edges)

    def log_weight(before, ties):
        union = nx.Graph([*before.edges, *ties])
        stars = sum(d * (d - 1) / 2 for _, d in union.degree)
        return fit.params @ [union.size(), stars, sum(before.has_edge(*tie) for tie in ties)]

    every = [[d for d, x in zip(dyads, y, strict=True) if x] for y in product((0, 1), repeat=6)]
    expected = sum(
        log_weight(a, b.edges) - logsumexp([log_weight(a, ties) for ties in every])
        for a, b in pairwise(graphs[7:])
    )
    assert fit.logpdf(graphs[7:]).item() == pytest.approx(expected)


def test_matrices_take_what_never_changed_and_may_have_gaps():
    term = "nodeofactor('group')"
    fit, matrices = fitted(term), [nx.to_pandas_adjacency(graph)[::-1] for graph in GRAPHS[4:]]
    whole = fit.logpdf(GRAPHS[4:]).item()
    assert fit.logpdf(matrices).item() == pytest.approx(whole)
    matrices[1].loc["a", "b"] = np.nan
    p = chances(fit.params, term, 5, GRAPHS[4])["a", "b"]
    own = np.log(p if GRAPHS[5].has_edge("a", "b") else 1 - p)
    assert fit.logpdf(matrices).item() == pytest.approx(whole - own)
    assert np.isnan(fit.predict(matrices[::-1])[0].loc["a", "b"])
    with pytest.raises(us.FormulaError, match="'age'"):
        fitted("nodeocov(~scale(age))").logpdf(matrices)


def test_the_reference_level_stays_when_new_networks_lack_it():
    fit = fitted("nodeofactor('group')")
    data = [graph.subgraph("bcefh") for graph in GRAPHS[4:]]
    expected = chances(fit.params, "nodeofactor('group')", 5, GRAPHS[4])
    assert fit.predict(data)[0].loc["b", "c"] == pytest.approx(expected["b", "c"])


def test_a_new_level_is_taken_only_where_it_needs_no_coefficient():
    data = [graph.copy() for graph in GRAPHS[4:]]
    nx.set_node_attributes(data[1], "new", "group")
    model = us.TERGM(GRAPHS[:4], "nodematch('group')")
    assert model.statistics(data).item() == data[1].size()
    for term in ("nodeofactor('group')", "nodematch('group', diff=TRUE)", "nodemix('group')"):
        with pytest.raises(us.DataError, match="new"):
            us.TERGM(GRAPHS[:4], term).statistics(data)
    data[1].graph["era"] = "w"
    with pytest.raises(us.DataError, match="'w' in none of the fitted"):
        us.TERGM(GRAPHS[:4], "Cross(~edges, ~era)").statistics(data)


def test_a_draw_is_given_the_models_own_networks():
    fit = fitted("edgecov(x)")
    options = {"seed": 1, "burnin": 3, "thin": 1}
    (draw,) = fit.simulate(**options)
    expected = fit.simulate(output="statistics", **options).iloc[0]
    np.testing.assert_allclose(fit.model.statistics(draw), expected)
    assert len(fit.predict(list(draw))) == 3
    each = [fit.logpdf([before, now]).item() for before, now in zip(GRAPHS, draw, strict=False)]
    assert fit.logpdf(draw).item() == pytest.approx(sum(each))


def test_what_changes_with_time_must_be_known():
    model, plain = us.TERGM(GRAPHS[:4], "Cross(~edges, ~0 + .TimeID)"), waves()
    with pytest.raises(us.DataError, match=r'set graph.graph\[".TimeID"\]'):
        model.statistics(plain[4:])
    plain[4].graph[".TimeID"] = 40
    assert model.statistics(plain[4:]).item() == 41 * plain[5].size()

    listed = us.TERGM(plain[:4], "edgecov(x)", covariates={"x": [table(k) for k in (1, 2, 3)]})
    assert listed.statistics(plain[:4]).equals(listed.statistics())
    with pytest.raises(us.DataError, match=r'graph.graph\["x"\]'):
        listed.statistics(plain[3:5])
    expected = sum(table(4).loc[tie] for tie in GRAPHS[4].edges)
    assert listed.statistics([plain[3], GRAPHS[4]]).item() == pytest.approx(expected)
    for each in (listed, us.TERGM(GRAPHS[:4], "nodeocov(~year)")):
        with pytest.raises(us.DataError, match="exog="):
            each.simulate([0.1], time_slices=1)


@pytest.mark.parametrize("term", ["sender", "Cross(~edges, subset=2)"])
def test_terms_tied_to_the_fitted_transitions_are_refused_elsewhere(term):
    model = us.TERGM(GRAPHS[:4], term)
    with pytest.raises(us.FormulaError, match=r"Cross\(~sender\)|\.TimeID"):
        model.statistics(GRAPHS[2:])


def forecast_sizes(model, params, **options):
    return [graph.size() for graph in model.simulate(params, seed=1, **options)[0]]


def test_stated_times_give_the_intervals_and_go_on_if_evenly_spaced():
    graphs = waves(**{".Time": TIMES})
    model = us.TERGM(graphs, "Cross(~edges, ~0 + .TimeDelta)")
    assert model.statistics().item() == np.diff(TIMES) @ [graph.size() for graph in graphs[1:]]
    # These coefficients fill the network only at time 10, or in a step of 3.
    at_ten = "Cross(~edges, ~I(.Time == 10))"
    assert forecast_sizes(us.TERGM(graphs[:4], at_ten), [-30, 60], time_slices=3) == [0, 56, 0]
    uneven = us.TERGM(graphs, "Cross(~edges, ~I(.TimeDelta == 3))")
    with pytest.raises(us.DataError, match=r"exog=\{'.Time'"):
        uneven.simulate([-30, 60], time_slices=2)
    assert forecast_sizes(uneven, [-30, 60], time_slices=2, exog={".Time": [12, 15]}) == [0, 56]


def test_a_forecast_keeps_the_constraints_of_each_node():
    most = [max(graph.out_degree(node) for graph in GRAPHS) for node in NODES]
    model = us.TERGM(GRAPHS[:3], "edges", constraints=f"bd(maxout={most * 2})")
    (future,) = model.simulate([20.0], time_slices=2, seed=1)
    assert [future[1].out_degree(node) for node in NODES] == most


def test_data_that_an_infinite_estimate_rules_out_have_no_chance():
    shrinking = [nx.path_graph(6), nx.path_graph(6), nx.path_graph(6)]
    shrinking[1].remove_edges_from([(0, 1), (1, 2)])
    shrinking[2].remove_edges_from([(0, 1), (1, 2), (4, 5)])
    with pytest.warns(us.BoundaryWarning):
        fit = us.TERGM(shrinking[:2], SEPARABLE).fit()
    assert fit.logpdf(shrinking[1:]).item() == pytest.approx(np.log(0.6**2 * 0.4))
    assert fit.logpdf(shrinking[::-1]).item() == -np.inf


def test_a_study_takes_series_from_a_simulator():
    model = us.TERGM(GRAPHS[:3], SEPARABLE)
    study = model.study([0, 0], ["exact"], replicates=2, simulator=lambda _: GRAPHS[2:], n_jobs=1)
    expected = us.TERGM(GRAPHS[2:], SEPARABLE).fit().params
    np.testing.assert_allclose(study.table["bias"], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_slices": 10**9}, "limit is 10,000"),
        ({"time_slices": 1, "n": 10**9}, "too large"),
        ({"time_slices": 1000, "n": 1001}, "limit is 1,000,000"),
        ({"time_slices": 2, "exog": {"yaer": 1}}, "Did you mean 'year'"),
        ({"time_slices": 2, "exog": {"year": [1, 2, 3]}}, "3 values, for 2 steps"),
    ],
)
def test_bad_forecasts_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        us.TERGM(GRAPHS, "Cross(~edges, ~year)").simulate([0, 0], **options)
