"""Valued ERGMs: their statistics, their input, and the parameters that have no finite Z."""

import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import unnormstat as us
from tests.support.valued_spaces import DEFINITIONS, DIRECTED, EITHER, UNDIRECTED, graph_of
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.mcmc.discrete.family import NO_SITES

CASES = [(term, False) for term in EITHER | UNDIRECTED] + [(t, True) for t in EITHER | DIRECTED]


def valued(network, formula, reference="Poisson", **options):
    return us.ERGM(network, formula, response="weight", reference=reference, **options)


def counts(n, is_directed, seed=1):
    rng = np.random.default_rng(seed)
    y = rng.poisson(2.5, (n, n)) * (rng.random((n, n)) < 0.6) * (1 - np.eye(n, dtype=int))
    return y if is_directed else np.triu(y) + np.triu(y).T


@pytest.mark.parametrize(("term", "is_directed"), CASES)
def test_changes_match_the_definition(term, is_directed):
    ys, definition = [counts(n, is_directed, seed=n) for n in (6, 4)], DEFINITIONS[term]
    model = valued([graph_of(y, is_directed) for y in ys], term)
    expected = sum(definition(y, is_directed) for y in ys)
    assert_allclose(model.statistics().item(), expected, atol=1e-9)

    family, y = model.spec.family, ys[0]
    changes = family.value_changes(family.data, [np.arange(5)], np.full(5, 4)).dense()[:, 0]
    for (site, value), change in np.ndenumerate(changes.reshape(5, 4)):
        other = y.copy()
        other[0, site + 1] = value
        other[site + 1, 0] = y[site + 1, 0] if is_directed else value
        expected = definition(other, is_directed) - definition(y, is_directed)
        assert_allclose(change, expected, atol=1e-9)

    for block in family.design.valued.values():
        pattern = np.minimum(y, 1)
        expected = definition(3 * pattern, is_directed)
        assert_allclose(3**block.order * block.on_pattern(1.0 * pattern), expected, atol=1e-9)


def test_names_and_values_are_those_of_ergm_count():
    formula = (
        "sum(pow=2) + equalto(4, tolerance=1) + ininterval(0, 3, open=c(FALSE, TRUE)) + CMP"
        " + nodecovar(center=TRUE, transform='sqrt') + absdiff('faction.id', pow=2)"
        " + cyclicalweights('geomean', 'max', 'min') + B(~kstar(2), form=~atleast(3))"
    )
    found = us.ERGM(us.datasets.zach(), formula, response="contexts", reference="Poisson")
    assert found.statistics().to_dict() == pytest.approx(
        {
            "sum2": 797,
            "equalto.4.pm.1": 46,
            "ininterval[0,3)": 513,
            "CMP": 151.766538739,
            "nodecovar": 16.1724818329,
            "absdiff.sum2.faction.id": 381,
            "cyclicalweights.geomean.max.min": 186.65584375,
            "B(atleast(3))~kstar2": 195,
        }
    )


@given(st.integers(0, 10**6), st.booleans())
def test_graphs_and_matrices_in_any_order_give_one_answer(seed, is_directed):
    y, order = counts(6, is_directed, seed), np.random.default_rng(seed).permutation(6)
    model = valued(graph_of(counts(6, is_directed), is_directed), "sum + nodematch('group')")
    expected = [DEFINITIONS[term](y, is_directed) for term in ("sum", "nodematch('group')")]
    for data in (graph_of(y, is_directed), pd.DataFrame(y).iloc[order, order[::-1]]):
        assert_allclose(model.statistics(data), expected)


def test_two_modes_and_high_counts():
    graph = nx.complete_bipartite_graph(2, 3)
    weights = dict(zip(graph.edges, [900, 1000, 0, 1100, 950, 1050], strict=True))
    nx.set_edge_attributes(graph, weights, "weight")
    result = valued(graph, "sum", bipartite="bipartite").fit()
    assert isinstance(result.model, us.ERGM)
    assert_allclose([result.params.item(), result.bse.item()], [np.log(5000 / 6), 5000**-0.5])
    assert_allclose(result.predict(), np.full((2, 3), 5000 / 6))


@pytest.mark.parametrize("constraints", [None, "blocks('group', levels2=2)"])
def test_dyads_alike_in_count_and_reverse_share_a_row_of_the_pseudo_likelihood(constraints):
    y, params = counts(24, True), np.array([0.4, 0.2, 0.3])
    groups = np.arange(24) % 2
    graph = graph_of(y, True)
    nx.set_node_attributes(graph, dict(enumerate(groups.tolist())), "group")
    model = valued(graph, "sum + nodematch('group') + mutual", constraints=constraints)
    family = model.spec.family
    assert len(family.strata(family.data[0], NO_SITES)[0]) < family.n_sites / 3

    values = np.arange(60)
    slopes = params[0] + params[1] * (groups[:, None] == groups)
    logs = slopes[..., None] * values + params[2] * np.minimum(y.T[..., None], values)
    logs = special.log_softmax(logs - special.gammaln(values + 1), axis=2)
    own = np.take_along_axis(logs, y[..., None], axis=2)[..., 0]
    eta = model.spec.natural(params)
    found = family.pseudo_likelihood(family.data).covering(eta).evaluate(eta)[0]
    assert_allclose(found, own[nodes_of(family.design.dyads)].sum())


def with_weight(weight):
    graph = graph_of(counts(5, False), False)
    graph.add_edge(0, 1, weight=weight)
    return graph


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": None}, "'Poisson', 'Geometric'"),
        ({"response": None}, "needs response="),
        ({"response": "wieght"}, "No tie has the attribute 'wieght'.*'weight'"),
        ({"reference": "Normal"}, "reference must be"),
        ({"reference": "DiscUnif(3,1)"}, "from 2 to"),
        ({"reference": "Binomial(2)"}, "allows counts from 0 to 2"),
        ({"reference": "DiscUnif(1,20)"}, "no tie has the count 0"),
        *(({"network": with_weight(x)}, "whole number") for x in (1.5, -1, np.nan, "2", None)),
        ({"formula": "sum + triangle"}, r"binary models.*B\(~triangle"),
        ({"formula": "summ"}, "Unknown term 'summ'. Did you mean 'sum'"),
        ({"formula": "mutual"}, "for a directed network"),
        ({"formula": "nodematch('group', form='mean')"}, "form must be"),
        ({"formula": "B(~triangle, 'sum')"}, "cannot be 'sum'"),
        ({"formula": "B(~triangle, ~atmost(2))"}, "a count of 0 does not"),
        ({"formula": "B(~F(~triangle, ~edges), 'nonzero')"}, "cannot be used inside"),
        ({"formula": "sum:nonzero"}, "inside B"),
        ({"constraints": "degrees"}, "made for binary ties"),
        ({"formula": "sum + offset(atleast(2))", "offset_coef": [-np.inf]}, "as low as it can"),
        ({"network": nx.empty_graph(2100)}, "at most 2,000,000 dyads"),
        *(
            ({"response": None, "reference": None, "formula": formula}, "response=")
            for formula in ("sum", "B(~edges, 'sum')", "nodematch('group', form='sum')")
        ),
    ],
)
def test_refusals_name_the_cause(changes, message):
    usual = {"network": with_weight(3), "formula": "sum", "response": "weight"}
    with pytest.raises((us.DataError, us.FormulaError), match=f"(?s){message}"):
        us.ERGM(**usual | {"reference": "Poisson"} | changes)


@pytest.mark.parametrize(
    ("reference", "formula", "finite", "infinite"),
    [
        ("Geometric", "sum", [-1e-9], [0.0]),
        ("Geometric", "sum + sum(pow=0.5)", [0.0, -1.0], [0.0, 1.0]),
        ("Geometric", "sum + nodematch('group')", [-1.0, 0.9], [-1.0, 1.0]),
        ("Geometric", "sum + atleast(30)", [1.0, -np.inf], [1.0, -50.0]),
        ("Geometric", "sum + mutual", [-1.0, 1.9], [-1.0, 2.1]),
        ("Geometric", "sum + transitiveweights", [-1.0, 0.9], [-1.0, 1.1]),
        ("Poisson", "sum + CMP", [-9.0, 1.0], [-9.0, 1.001]),
        ("Poisson", "sum + sum(pow=2)", [5.0, -1e-6], [-5.0, 1e-6]),
        ("Poisson", "sum(pow=2) + mutual('product')", [-1.0, 1.9], [-1.0, 2.1]),
        ("Poisson", "sum + nodeocovar", [0.0, -1e-6], [0.0, 1e-6]),
        ("Poisson", "sum + nodeicovar(TRUE)", [0.0, 0.0], [0.0, -1e-6]),
    ],
)
def test_parameters_with_no_finite_sum_are_refused(reference, formula, finite, infinite):
    model = valued(graph_of(counts(6, True), True), formula, reference)
    model.spec.family.require_normalizable(model.spec.natural(finite))
    for task in (model.simulate, model.log_partition):
        with pytest.raises(us.DegeneracyError, match="no finite normalising constant"):
            task(infinite)


def test_an_estimate_with_no_finite_sum_is_refused():
    """The sum over counts has died away long before it starts to rise again."""
    graph = nx.complete_graph(40)
    weights = np.repeat(np.arange(6), [290, 285, 142, 48, 12, 3]).tolist()
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights, strict=True)), "weight")
    with pytest.raises(us.EstimationError, match="no finite normalising constant"):
        valued(graph, "sum + sum(pow=2)").fit()


def test_a_statistic_at_its_extreme_has_an_infinite_coefficient():
    graph = graph_of(counts(6, False), False)
    graph.remove_edges_from([(2, node) for node in graph] + [(5, node) for node in graph])
    with pytest.warns(us.BoundaryWarning, match=r"nodefactor.sum.group.b \(lowest"):
        result = valued(graph, "sum + nodefactor('group')").fit()
    assert_allclose(result.params, [np.log(graph.size("weight") / 6), -np.inf])


def zach_fit():
    formula = "sum + nonzero + nodematch('club', form='sum')"
    return us.ERGM(us.datasets.zach(), formula, response="contexts", reference="Poisson").fit()


def test_saving_and_pickling(tmp_path):
    graphs = [graph_of(counts(n, True), True) for n in (5, 6)]
    options = {"missing_dyads": [[(0, 1)], []], "offset_coef": [0.2]}
    result = valued(graphs, "sum + offset(nonzero)", "Binomial(9)", **options).fit()
    result.save(tmp_path / "fit")
    for copy in (us.load(tmp_path / "fit"), pickle.loads(pickle.dumps(result))):
        assert_allclose(copy.predict()[0], result.predict()[0])
        assert copy.llf == result.llf
    stored = us.load(Path(__file__).parents[1] / "saved" / "valued.v1.fit")
    assert_allclose(stored.params, [0.343366061967, -4.15311333128, 0.767121081685], atol=1e-7)
    assert_allclose(stored.llf, -325.838156357)


def test_what_follows_a_fit():
    result = zach_fit()
    assert_allclose(result.bse, [0.167145273158, 0.252231426304, 0.143916512182], rtol=1e-6)
    assert_allclose(np.nansum(result.predict()), 2 * 231)
    assert "Poisson" in str(result.summary())
    observed = result.gof(10, seed=1).observed
    assert observed["Tie value"].loc[1:7].tolist() == [6, 24, 27, 12, 7, 1, 1]
    assert observed["Node strength"][100] == 48
    further = result.gof(4, terms="degree + sum(pow=2)", seed=1).observed["Further statistics"]
    assert further.to_dict() == {"sum2": 797}
    monitored = result.simulate(3, monitor="B(~edges, 'nonzero')", seed=1)
    assert list(monitored) == [*result.params.index, "B(nonzero)~edges"]
    assert monitored["nonzero"].equals(monitored["B(nonzero)~edges"])
    (draw,) = result.simulate(seed=1)
    statistics = result.simulate(seed=1, output="statistics")
    assert list(statistics) == list(result.params.index)
    assert draw.size("contexts") == statistics["sum"].item()
