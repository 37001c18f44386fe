"""Items: fits, predictions and codings against enumeration."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import unnormstat as us
from tests.support.ising_spaces import ITEM_PARAMS, item_space
from tests.support.seams import inside
from unnormstat.core.run import Run
from unnormstat.estimators.solvers.fisher_scoring import FisherScoring
from unnormstat.items.kernels.binary import product_covariance

LSAT = us.datasets.lsat()
ROWS = LSAT.iloc[:, :4].set_axis(range(4), axis=1)


@pytest.mark.parametrize("coding", ["01", "pm1"])
@pytest.mark.parametrize("pairs", [None, [(0, 2), (1, 2), (2, 3)]])
def test_exact_fit(coding, pairs):
    space = item_space(4, coding, data=ROWS, pairs=pairs)
    mean = np.mean([space.definition(x) for x in ROWS.to_numpy()], axis=0)
    estimate, errors, llf = space.mle(mean, len(ROWS))
    result = space.model.fit("exact")
    assert_allclose(result.params, estimate, atol=1e-5)
    assert_allclose(result.bse, errors, rtol=1e-4)
    assert result.llf == pytest.approx(llf)


def consistent(space, rows):
    """Marks, for each row, the outcomes that agree with what it shows."""
    return ((rows[:, None] == np.array(space.outcomes)) | np.isnan(rows)[:, None]).all(axis=2)


def test_missing_answers_are_summed_over():
    rows = ROWS.mask(np.random.default_rng(0).random(ROWS.shape) < 0.2)
    space = item_space(4, data=rows)
    agrees = consistent(space, rows.to_numpy())
    best = optimize.minimize(lambda p: -np.log(agrees @ space.probabilities(p)).sum(), np.zeros(10))
    result = space.model.fit()
    assert_allclose(result.params, best.x, atol=1e-3)
    assert result.llf == pytest.approx(-best.fun)


@pytest.mark.parametrize("coding", ["01", "pm1"])
def test_predictions_condition_on_the_other_answers(coding):
    space = item_space(4, coding, data=ROWS)
    result, nan = space.model.fit(), np.nan
    rows = np.array([[1, 0, 1, 1], [nan, 0, 1, 0], [1, nan, 0, nan], [0, 1, nan, 1], [nan] * 4])
    predicted = result.predict(pd.DataFrame(rows, index=list("vwxyz")).iloc[:, ::-1])
    assert list(predicted.index) == list("vwxyz")
    for item in range(4):
        known = np.where(np.arange(4) == item, nan, rows)
        weights = consistent(space, known) * space.probabilities(result.params)
        expected = weights @ np.array(space.outcomes)[:, item] / weights.sum(axis=1)
        assert_allclose(predicted[item], expected)


@pytest.mark.parametrize(("source", "target"), [("01", "pm1"), ("pm1", "01")])
def test_converting_a_fit_equals_fitting_in_the_other_coding(source, target):
    graph = nx.cycle_graph(LSAT.columns)
    converted = us.PairwiseIsing(LSAT, coding=source, graph=graph).fit(ridge=2).with_coding(target)
    ridge = 32 if target == "pm1" else 1 / 8
    direct = us.PairwiseIsing(LSAT, coding=target, graph=graph).fit(ridge=ridge)
    assert_allclose(converted.params, direct.params, atol=1e-7)
    assert_allclose(converted.cov_params(), direct.cov_params(), atol=1e-8)
    assert converted.llf == pytest.approx(direct.llf)
    assert str(converted.summary()) == str(direct.summary())


@settings(max_examples=15)
@given(st.permutations(list(LSAT.columns)), st.integers(0, 1000))
def test_order_of_rows_and_columns_changes_nothing(columns, seed):
    models = [us.PairwiseIsing(x) for x in (LSAT, LSAT[columns].sample(frac=1, random_state=seed))]
    assert sorted(models[0].statistics()) == sorted(models[1].statistics())
    for fit in (us.PairwiseIsing.fit, lambda model: model.fit_regularized(gamma=0, rule="or")):
        one, other = (fit(model).couplings().loc[columns, columns] for model in models)
        assert_allclose(one, other, atol=1e-4)


def test_couplings_as_a_matrix_a_graph_and_a_plot():
    a, b, c = LSAT.columns[:3]
    result = us.PairwiseIsing(LSAT, graph=nx.Graph([(c, a), (b, c)])).fit()
    matrix, graph, name = result.couplings(), result.to_networkx(), f"J[{a},{c}]"
    assert matrix.at[c, a] == matrix.at[a, c] == result.params[name]
    assert nx.to_pandas_adjacency(graph).equals(matrix)
    assert graph.edges[a, c]["bse"] == result.bse[name]
    assert graph.nodes[b]["h"] == result.params[f"h[{b}]"]
    assert {text.get_text() for text in result.plot().axes[0].texts} == set(LSAT.columns)


def test_monte_carlo_errors_allow_for_the_noise_in_the_information():
    space = item_space(4, data=ROWS)
    theta = space.model.fit("exact").params.to_numpy()
    covariance = np.cov(space.statistics.T, aweights=space.probabilities(theta), ddof=0)
    rounds = FisherScoring(space.model.spec.problem(Run(1, n_jobs=1)), theta)
    step, misses, variances = np.random.default_rng(0).normal(0, 0.1, len(theta)), [], []
    for _ in range(120):
        batch = rounds._draw(4000)
        misses.append((rounds._information(batch) - len(ROWS) * covariance) @ step)
        variances.append((rounds._bend(batch, step)[1] ** 2).sum(axis=0))
    ratios = np.sqrt(np.mean(np.square(misses), axis=0) / np.mean(variances, axis=0))
    assert_allclose(ratios, 1.0, atol=0.3)


def test_features_are_population_and_triplet_counts():
    model = us.PairwiseIsing(LSAT)
    counts, triplets = inside(model).features(model.spec.family.data).values()
    assert dict(enumerate(counts.values)) == LSAT.sum(axis=1).value_counts().to_dict()
    assert list(triplets.values) == [LSAT[k.split(",")].all(axis=1).sum() for k in triplets.labels]


def test_parameters_too_large_for_fixed_point_are_still_sampled():
    params = [5000.0, -5000.0, *ITEM_PARAMS[2:]]
    space = item_space(4)
    means = space.model.simulate(params, 4000, seed=1).mean()
    assert_allclose(means, space.probabilities(params) @ space.statistics[:, :4], atol=0.03)


def test_rows_of_statistics_match_their_dense_form():
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=(1300, 12), dtype=np.uint8)
    rows = us.PairwiseIsing(states, coding="pm1").spec.family.rows(states)
    eta, weights = rng.normal(size=rows.width), np.r_[rng.random(1200), -rng.random(100)]
    assert_allclose(rows.dot(eta), rows.dense() @ eta)
    assert_allclose(rows.total(weights), weights @ rows.dense())


@pytest.mark.parametrize("coding", ["01", "pm1"])
def test_counting_bits_gives_the_covariance(coding):
    n = 2**14 + 77
    states = (np.random.default_rng(0).random((n, 6)) < 0.3).astype(np.uint8)
    rows = us.PairwiseIsing(states, coding=coding).spec.family.rows(states)
    found = rows.within_group_covariance(np.full(n, 1 / n), np.array([0, n]), np.array([3.0]))
    assert_allclose(found, 3 * np.cov(rows.dense().T, bias=True), atol=1e-12)


@given(st.lists(st.permutations(range(7)), min_size=1, max_size=25), st.booleans())
def test_counting_bits_suits_any_list_of_pairs(orders, is_signed):
    first, second = np.array(orders)[:, :2].T
    states = (np.random.default_rng(0).random((150, 7)) < 0.4).astype(np.uint8)
    values = 2.0 * states - 1 if is_signed else states
    statistics = np.c_[values, values[:, first] * values[:, second]]
    found = product_covariance(states, first, second, is_signed)
    assert_allclose(found, np.cov(statistics.T, bias=True), atol=1e-12)


def wide_table():
    rng = np.random.default_rng(0)
    return (rng.normal(size=(600, 26)) + 0.6 * rng.normal(size=(600, 1)) > 0.4).astype(int)


@pytest.mark.parametrize(("coding", "ridge"), [("01", 0.0), ("pm1", 0.0), ("01", 2.0)])
def test_the_wide_pseudo_likelihood_needs_no_hessian(coding, ridge):
    family = us.PairwiseIsing(wide_table(), coding=coding).spec.family
    objective, penalty = family.pseudo_likelihood(family.data), ridge * family.dependent
    eta = objective.shortcut(penalty)
    gradient = objective.evaluate(eta)[1] - penalty * eta
    assert (
        abs(np.linalg.solve(objective.information(eta) + np.diag(penalty), gradient)).max() < 1e-5
    )


def test_the_wide_pseudo_likelihood_claims_no_maximum_where_there_is_none():
    table = wide_table()
    table[:, 0] &= table[:, 1]
    family = us.PairwiseIsing(table).spec.family
    assert family.pseudo_likelihood(family.data).shortcut(np.zeros(351)) is None


@pytest.mark.parametrize("seed", [1, 3])
def test_cd_errors_are_steady_on_rare_answers(seed):
    model = us.PairwiseIsing(us.datasets.lsat())
    wanted = model.fit(cov_type="sandwich").bse
    np.testing.assert_allclose(model.fit("cd", seed=seed).bse, wanted, rtol=0.12)
