"""Terms kept out of the table give what they give in it, in far less memory."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import unnormstat as us
from tests.support.seams import inside
from tests.support.term_definitions import KINDS, network_of_kind
from tests.support.untabled_spaces import space, untabled
from unnormstat.ergm import sums
from unnormstat.ergm.effects import classes, dyads, strata

COMMON = "edges + nodecov('age') + gwdsp(0.5, fixed=TRUE) + absdiff('age', 2) + nodematch('sex')"
FORMULAS = {
    "undirected": f"{COMMON} + edgecov(distance) + sociality + diff('age', 1, sign.action='abs')",
    "directed": f"{COMMON} + edgecov(distance) + receiver + mutual + diff('age', 0, 'h-t')",
    "two-mode": f"{COMMON} + edgecov(distance) + b1cov('age') + b2factor('group') + diff('age')",
}


def both_ways(*arguments, **options):
    with untabled():
        compact = us.ERGM(*arguments, **options)
    assert not compact.spec.family.dyads.is_tabled.all()
    return us.ERGM(*arguments, **options), compact


@pytest.mark.parametrize("is_list", [False, True])
@pytest.mark.parametrize("at_once", [37, 1_000_000])
@pytest.mark.parametrize("kind", KINDS)
def test_untabled_terms_equal_tabled_ones(kind, at_once, is_list, monkeypatch):
    for module in (classes, strata, sums):
        monkeypatch.setattr(module, "PAIRS_AT_ONCE", at_once)
    graph, options = network_of_kind(kind, 20, 0.12, seed=1)
    distance = options["covariates"]["distance"]
    options["covariates"] = {"distance": distance.where(distance.abs() > 1.5, 0.0)}
    options["missing_dyads"] = [(0, 15), (3, 19)]
    if is_list:
        graph = [graph, network_of_kind(kind, 20, 0.2, seed=2)[0]]
        options["missing_dyads"] = [[], options["missing_dyads"]]
    found = []
    for model in both_ways(
        graph, FORMULAS[kind], constraints="blocks('sex', levels2=3)", **options
    ):
        family = model.spec.family
        eta = np.random.default_rng(0).normal(scale=0.1, size=len(family.dependent))
        objective, independent = family.observed_pseudo_likelihood(), eta * ~family.dependent
        logs = [family.independent_log_partition(independent, k) for k in (None, 0)]
        parts = (
            *objective.evaluate(eta),
            objective.information(eta).ravel(),
            objective.scores(eta)[0],
        )
        found.append(
            np.hstack([model.statistics(), family.extremes(), model.spec.nobs, *logs, *parts])
        )
    assert_allclose(*found, rtol=1e-9, atol=1e-9)


def test_an_infinite_offset_on_a_sparse_covariate():
    graph = nx.path_graph(8)
    barred = nx.empty_graph(8)
    barred.add_edges_from([(0, 5), (2, 7)])
    options = {"formula": "edges + offset(edgecov(x))", "offset_coef": [-np.inf]}
    result = both_ways(graph, covariates={"x": barred}, **options)[1].fit()
    assert result.nobs == 26
    assert_allclose(expit(result.params["edges"]), 7 / 26)
    with untabled(), pytest.raises(us.DataError, match="forbids 7 observed ties"):
        us.ERGM(graph, covariates={"x": graph}, **options)
    with untabled(), pytest.raises(us.DataError, match="requires 2 ties"):
        us.ERGM(graph, covariates={"x": barred}, **options | {"offset_coef": [np.inf]})


def test_reciprocity_alone_has_an_exact_likelihood():
    found = space(4, True, ["edges", "mutual", "sender", "absdiff('age')"])
    exact, params = found.model.spec.family.exact(), np.array([-0.5, 1.1, 0.3, -0.4, 0.8, -0.2])
    assert exact.cost < 2**12
    chances = found.probabilities(params)
    value, mean = exact.log_partition.evaluate(params)
    assert_allclose([value, *mean], [found.log_partition(params), *chances @ found.statistics])
    covariance = np.cov(found.statistics.T, aweights=chances, bias=True)
    assert_allclose(exact.log_partition.covariance(params), covariance, atol=1e-10)


def with_ages(graph):
    ages = np.random.default_rng(0).normal(size=len(graph))
    nx.set_node_attributes(graph, dict(zip(graph, ages, strict=True)), "age")
    return graph


def test_past_the_limit_only_sampling_is_offered(monkeypatch):
    graph = with_ages(nx.gnm_random_graph(60, 120, seed=1))
    tabled, compact = both_ways(graph, "edges + nodecov('age') + absdiff('age')")
    exact = tabled.fit()
    monkeypatch.setattr(dyads, "MAX_PAIRS", 1000)
    monkeypatch.setattr(strata, "MAX_PAIRS", 1000)
    monkeypatch.setattr(sums, "_INITIAL_DYADS", 500)
    for method in ("exact", "mple"):
        with pytest.raises(ValueError, match="1,770 different dyads, and the limit is 1,000"):
            compact.fit(method)
    result = compact.fit(seed=1, n_jobs=1)
    assert (np.abs(result.params - exact.params) < 4.5 * result.mcse).all()
    params = [-2.0, 0.4, -0.7]
    bridged = compact.log_partition(params, seed=1)
    assert 0 < abs(bridged.value - tabled.log_partition(params).value) < 4.5 * bridged.mcse


def test_a_sampled_pilot_weighs_as_much_as_all_the_dyads(monkeypatch):
    graph = with_ages(nx.gnm_random_graph(300, 500, seed=1))
    tabled, compact = both_ways(graph, "edges + absdiff('age') + gwesp(0.5, fixed=TRUE)")
    eta = np.array([-4.0, -0.5, 0.5])
    whole = tabled.spec.family.initial_objective()
    monkeypatch.setattr(sums, "_INITIAL_DYADS", 5000)
    sample = compact.spec.family.initial_objective()
    assert len(sample.weights) < 8000
    assert_allclose(sample.weights.sum(), 300 * 299 / 2)
    assert_allclose(sample.information(eta), whole.information(eta), rtol=0.05)


@pytest.mark.parametrize("constraints", ["edges", "bd(maxout=4)"])
def test_log_partition_under_constraints(constraints):
    graph = with_ages(nx.cycle_graph(7, nx.DiGraph))
    formula = "nodematch(~age > 0) + absdiff('age')"
    tabled, compact = both_ways(graph, formula, constraints=constraints)
    bridged = compact.log_partition([0.4, -0.8], seed=1)
    assert abs(bridged.value - tabled.log_partition([0.4, -0.8]).value) < 4.5 * bridged.mcse + 1e-8


def test_fixed_dyads_are_the_same_whatever_the_formula():
    graph, _ = network_of_kind("directed", 9, 0.3, seed=1)
    one, other = both_ways(graph, "nodecov('age')", constraints="blocks('sex', levels2=2)")
    assert inside(one).has_same_data(other)
    is_free = np.array([[(a % 4, b % 4 == 2) != (2, False) for b in graph] for a in graph])
    np.fill_diagonal(is_free, False)
    assert_array_equal(one.spec.family.dyads.free_degrees(), np.r_[is_free.sum(1), is_free.sum(0)])


@pytest.mark.parametrize("case", ["one", "list"])
def test_memory_does_not_grow_with_the_square_of_the_nodes(case, monkeypatch):
    monkeypatch.setattr(classes, "PAIRS_AT_ONCE", 50_000)
    if case == "one":
        network = with_ages(nx.cycle_graph(4000))
        covariate = nx.path_graph(4000)
    else:
        network = [with_ages(nx.cycle_graph(16))] * 200
        covariate = nx.to_pandas_adjacency(nx.path_graph(16))
    formula = "edges + nodecov('age') + absdiff('age') + edgecov(x)"
    tracemalloc.start()
    try:
        family = us.ERGM(network, formula, covariates={"x": covariate}).spec.family
        family.extremes()
        family.sample_space()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * family.dyads.n**2  # half of a matrix of floats


EVERY_SHAPE = "edges + nodecov('age') + absdiff('age') + nodematch('sex') + edgecov(distance)"
OPERATED = [
    f"Form(~{EVERY_SHAPE}) + Persist(~{EVERY_SHAPE}, lm=~.Time)",
    f"Change(~{EVERY_SHAPE} + nodefactor('group'), lm=~0 + I(.Time / 3)) + Diss(~edges + twopath)",
    f"Form(~F(~{EVERY_SHAPE}, ~nodematch('group'))) + F(~{EVERY_SHAPE}, ~!edgecov(distance))",
    f"F(~{EVERY_SHAPE} + twopath, ~edgecov(distance) > 1) + F(~edges, ~absdiff('age') < 2)",
    f"Persist(~S(~{EVERY_SHAPE} + diff('age', sign.action='posonly'), ~age > min(age)))",
    f"Form(~Sum('sum' ~ {EVERY_SHAPE}, 'all')) + Sum(list(~Form(~edges), -2 ~ absdiff('age')), '')",
    f"({EVERY_SHAPE}):(nodefactor('sex') + nodemix('sex')) + nodecov('age'):edgecov(distance)",
]
BETWEEN_SETS = f"Form(~S(~{EVERY_SHAPE} + b1cov('age') + diff('age'), (sex == 'F') ~ (sex == 'M')))"


@pytest.mark.filterwarnings("ignore:diff")
@pytest.mark.parametrize(
    ("kind", "formula"),
    [(kind, x) for kind in KINDS for x in OPERATED + [BETWEEN_SETS] * (kind != "two-mode")],
)
def test_operators_keep_their_terms_out_of_the_table(kind, formula):
    graph, options = network_of_kind(kind, 14, 0.25, seed=1)
    distance = options["covariates"]["distance"]
    options["covariates"] = {"distance": distance.where(distance.abs() > 1.2, 0.0)}
    waves = [nx.create_empty_copy(graph) for _ in range(3)]
    for seed, wave in enumerate(waves):
        wave.add_edges_from(network_of_kind(kind, 14, 0.25, seed=seed)[0].edges)
    waves[0].remove_node(3)
    with untabled():
        compact = us.TERGM(waves, formula, **options).spec.family
    tabled = us.TERGM(waves, formula, **options).spec.family
    assert tabled.dyads.is_tabled.all()
    assert compact.dyads.is_tabled.sum() <= 1
    sites, data = tabled.all_sites(), tabled.data
    expected, found = (x.dyads.values_at(sites).toarray() for x in (tabled, compact))
    assert_allclose(found, expected, atol=1e-10)
    assert_array_equal(found == 0, expected == 0)
    assert_allclose(compact.changes(data, [sites])[0], tabled.changes(data, [sites])[0], atol=1e-10)
    assert_allclose(compact.observed, tabled.observed, atol=1e-9)
    assert_array_equal(compact.extremes(), tabled.extremes())
    assert (compact.dyads.possible_signs >= dyads.signs_in(expected)).all()


def test_a_series_takes_memory_for_its_ties():
    waves = [with_ages(nx.gnm_random_graph(3000, 4000, seed=k)) for k in range(3)]
    inner = "edges + nodecov('age') + F(~absdiff('age'), ~nodematch(~age > 0))"
    tracemalloc.start()
    try:
        family = us.TERGM(waves, f"Form(~{inner}, lm=~.Time) + Diss(~{inner})").spec.family
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < family.dyads.n**2  # a quarter of one statistic's table
