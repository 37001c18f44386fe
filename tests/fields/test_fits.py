"""Fields: exact fits against enumeration, and Monte Carlo fits against the transfer matrix."""

from collections import Counter
from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage, optimize, special

import unnormstat as us
from tests.support.ising_spaces import GRAPH, MASK, PARTIAL, TREND, graph_space, lattice_space
from tests.support.seams import inside
from tests.support.spaces import assert_drawn_from
from unnormstat.core.random import Streams

OPTIONS = {
    "free": ((3, 4), [0.2, 0.5], {}),
    "negative": ((4, 2), [0.3, -0.9], {}),
    "chain": ((1, 7), [0.3, 0.6], {}),
    "torus": ((3, 3), [0.1, 0.3], {"boundary": "periodic"}),
    "eight": ((3, 3), [-0.2, 0.3], {"neighbors": 8}),
    "eight-torus": ((3, 4), [0.1, -0.2], {"neighbors": 8, "boundary": "periodic"}),
    "anisotropic": ((3, 3), [0.2, 0.8, -0.3], {"anisotropic": True}),
    "covariate": ((3, 3), [0.1, 0.9, 0.5], {"exog": TREND}),
    "mask": ((3, 4), [0.2, 0.6], {"mask": MASK}),
}


def check_exact_fit(space, params, build):
    assert space.model.log_partition(params).value == pytest.approx(space.log_partition(params))
    picks = np.random.default_rng(1).choice(len(space.outcomes), 12, p=space.probabilities(params))
    model = build([space.outcomes[k] for k in picks])
    assert_allclose(model.statistics(), space.statistics[picks].sum(axis=0))
    estimate, errors, llf = space.mle(space.statistics[picks].mean(axis=0), len(picks))
    result = model.fit("exact")
    assert_allclose(result.params, estimate, atol=1e-6)
    assert_allclose(result.bse, errors, rtol=1e-5)
    assert result.llf == pytest.approx(llf)


@pytest.mark.parametrize("name", OPTIONS)
def test_exact_fit_of_replicates(name):
    shape, params, options = OPTIONS[name]
    check_exact_fit(lattice_space(shape, **options), params, lambda y: us.Ising(y, **options))


@pytest.mark.parametrize("graph", [GRAPH, nx.complete_graph(11)], ids=["mixed", "complete"])
def test_exact_fit_on_a_graph(graph):
    check_exact_fit(graph_space(graph), [0.2, -0.3], lambda y: us.Ising(y, graph=graph))


def test_exact_fit_with_unobserved_sites():
    whole, part = lattice_space((3, 4)), lattice_space((3, 4), PARTIAL)
    other = whole.outcomes[2900]

    def llf(params):
        return part.log_partition(params) + whole.energies(params)[2900] - 2 * log_z(params)

    log_z = whole.log_partition
    best = optimize.minimize(lambda params: -llf(params), [0, 0], tol=1e-9)
    result = us.Ising([PARTIAL, other]).fit("exact")
    assert_allclose(result.params, best.x, atol=1e-5)
    assert result.llf == pytest.approx(-best.fun)
    steps = 1e-4 * np.eye(2)
    curvature = [
        [sum(s * t * llf(best.x + s * a + t * b) for s, t in product((1, -1), repeat=2))]
        for a, b in product(steps, repeat=2)
    ]
    information = -np.reshape(curvature, (2, 2)) / 4e-8
    assert_allclose(result.cov_params(), np.linalg.inv(information), rtol=1e-4)


def test_a_gap_between_unlike_halves_keeps_beta_finite():
    field = np.ones((3, 7))
    field[:, 3], field[:, 4:] = np.nan, 0
    assert 0 < us.Ising(field).fit().params["beta"] < 10


def test_a_long_strip_does_not_overflow():
    # With no field, each bond of a chain is an independent coin.
    n, beta = 20_000, 30.0
    value = us.Ising(np.arange(n)[None] % 2).log_partition([0, beta]).value
    assert value == pytest.approx(np.log(2) + (n - 1) * np.logaddexp(0, beta), rel=1e-12)


def test_a_front_of_several_blocks_matches_the_row_transfer_matrix():
    rows, alpha, beta = (np.arange(2**10)[:, None] >> np.arange(10)) & 1, 0.2, 0.9
    own = np.exp(alpha * rows.sum(axis=1) + beta * (rows[:, 1:] == rows[:, :-1]).sum(axis=1))
    between = np.exp(beta * (rows @ rows.T + (1 - rows) @ (1 - rows).T))
    weights = own
    for _ in range(11):
        weights = own * (between @ weights)
    value = us.Ising(np.eye(10, 12)).log_partition([alpha, beta]).value
    assert value == pytest.approx(np.log(weights.sum()), rel=1e-12)


@pytest.mark.parametrize("name", ["eight", "anisotropic", "covariate", "overflowing"])
def test_restarted_chains_reach_the_model(name):
    spike = {"exog": {"z": np.diag([1, 0, 0])}}
    shape, params, options = OPTIONS.get(name, ((3, 3), [0.2, 800.0, 0.5], spike))
    space, expected = lattice_space(shape, **options), Counter()
    for statistics, chance in zip(space.statistics, space.probabilities(params), strict=True):
        expected[tuple(statistics.round(6))] += chance
    family = space.model.spec.family
    ends = family.restarted_chains(np.array(params), family.data, 60, 4000, Streams(1).new())[1]
    assert_drawn_from([tuple(row) for row in ends.round(6)], expected)


STRIP = (5, 40)
STRONG = {
    "critical": ([0.0, 0.88], {}),
    "above": ([0.0, 1.15], {}),
    "negative": ([0.2, -1.0], {}),
    "torus": ([0.0, 0.9], {"boundary": "periodic"}),
    "eight": ([0.0, 0.45], {"neighbors": 8}),
    "anisotropic": ([0.0, 1.3, 0.7], {"anisotropic": True}),
    "covariate": ([0.0, 0.2, 1.0], {"exog": {"z": np.tile(np.linspace(-1, 1, 40), (5, 1))}}),
    "mask": ([0.0, 1.1], {"mask": np.random.default_rng(0).random(STRIP) < 0.9}),
    "unobserved": ([0.0, 1.0], {}),
    "graph": ([0.0, 1.3], {"graph": nx.hexagonal_lattice_graph(3, 20)}),
}


@pytest.mark.parametrize("name", STRONG)
def test_monte_carlo_fit_near_and_above_the_critical_point(name):
    params, options = STRONG[name]
    blank = dict.fromkeys(options["graph"], 0) if name == "graph" else np.zeros(STRIP)
    if name == "torus":
        blank = blank[:4]
    fields = us.Ising(blank, **options).simulate(params, 2, seed=2)
    if name == "unobserved":
        fields = np.where(np.random.default_rng(0).random(fields.shape) < 0.15, np.nan, fields)
    model = us.Ising(fields, **options)
    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=1, mc_tol=0.04)
    assert sampled.converged
    assert (abs(sampled.params - exact.params) < 0.16 * exact.bse).all()
    assert_allclose(sampled.bse, exact.bse, rtol=0.15)


@given(st.integers(0, 2**20 - 1), st.sampled_from([4, 8]), st.sampled_from(["free", "periodic"]))
def test_turning_a_field_changes_no_statistic(bits, neighbors, boundary):
    field = ((bits >> np.arange(20)) & 1).reshape(4, 5)
    models = [us.Ising(y, neighbors=neighbors, boundary=boundary) for y in (field, np.rot90(field))]
    assert models[0].statistics().equals(models[1].statistics())


def test_a_grid_graph_is_the_lattice():
    field, trend = us.datasets.heather(20), np.random.default_rng(0).normal(size=(10, 5))
    graph = nx.grid_2d_graph(10, 5)
    nx.set_node_attributes(graph, dict(np.ndenumerate(trend)), "z")
    values = dict(reversed(list(np.ndenumerate(field))))
    mask = np.arange(50).reshape(10, 5) % 7 > 0
    on_graph = us.Ising(values, graph=graph, exog={"z": "z"}, mask=dict(np.ndenumerate(mask)))
    on_lattice = us.Ising(field, exog={"z": trend}, mask=mask).fit()
    assert_allclose(on_graph.fit().params, on_lattice.params, atol=1e-8)
    assert_allclose(on_graph.fit().predict(), on_lattice.predict().ravel(), atol=1e-8)
    assert_allclose(
        us.Ising(**inside(on_graph).arguments()).fit().params, on_lattice.params, atol=1e-8
    )


@pytest.fixture(scope="module")
def small():
    space = lattice_space((3, 4))
    fields = space.model.simulate([0.1, 0.7], 20, seed=1)
    return space, us.Ising(fields).fit()


def test_predictions_condition_on_the_other_observed_sites(small):
    space, result = small
    outcomes, chances = np.array(space.outcomes), space.probabilities(result.params)
    predicted = result.predict(PARTIAL)
    for site in np.ndindex(3, 4):
        known = PARTIAL.copy()
        known[site] = np.nan
        weights = chances * ((outcomes == known) | np.isnan(known)).all(axis=(1, 2))
        assert predicted[site] == pytest.approx(weights @ outcomes[:, *site] / weights.sum())
    assert result.predict().shape == (20, 3, 4)


def test_sampled_predictions_match_enumerated_ones(small, monkeypatch):
    exact = small[1].predict(PARTIAL)
    monkeypatch.setattr("unnormstat.mcmc.discrete.conditionals._MAX_ENUMERATED", 0)
    sampled = small[1].predict(PARTIAL, seed=1)
    assert 0 < abs(sampled - exact).max() < 0.015


@pytest.mark.parametrize("seed", range(6))
def test_restoration_matches_enumeration(small, seed):
    space, result = small
    noisy = np.random.default_rng(seed).choice([0, 1, np.nan], (3, 4), p=[0.45, 0.45, 0.1])
    outcomes, flip = np.array(space.outcomes), 0.1 + 0.05 * seed
    wrong = (outcomes == 1 - noisy).sum(axis=(1, 2))
    posterior = special.softmax(space.energies(result.params) + wrong * special.logit(flip))
    restored = result.restore(noisy, flip_prob=flip)
    assert_allclose(restored.marginals, np.tensordot(posterior, outcomes, 1))
    assert posterior[(outcomes == restored.mode).all(axis=(1, 2))] == pytest.approx(posterior.max())


def test_restoration_with_negative_beta_has_marginals_only():
    board = np.indices((4, 6)).sum(axis=0) % 2
    noisy = board.copy()
    noisy[1, 2] ^= 1
    restored = us.Ising(noisy).fit().restore(noisy, flip_prob=0.2, seed=1)
    assert ((restored.marginals > 0.5) == board).all()
    with pytest.raises(ValueError, match="marginals"):
        _ = restored.mode


def test_features_match_their_definitions():
    field = us.datasets.heather(10)
    model = us.Ising(field)
    correlation, clusters = inside(model).features(model.spec.family.data).values()
    z = (field - field.mean()) / field.std()
    products = np.r_[(z[3:] * z[:-3]).ravel(), (z[:, 3:] * z[:, :-3]).ravel()]
    assert correlation.values[correlation.labels == 3] == pytest.approx(products.mean())
    sizes = np.bincount(ndimage.label(field)[0].ravel())[1:]
    counts = [((k <= sizes) & (sizes < 2 * k)).sum() for k in clusters.labels]
    assert list(clusters.values) == counts


def test_correlation_on_a_graph_follows_shortest_paths():
    graph = nx.karate_club_graph()
    y = np.array([club == "Officer" for _, club in graph.nodes(data="club")])
    model, z = us.Ising(dict(enumerate(y)), graph=graph), (y - y.mean()) / y.std()
    is_two_apart = nx.floyd_warshall_numpy(graph, weight=None) == 2
    correlation = inside(model).features(model.spec.family.data)["Correlation"]
    assert correlation.values[correlation.labels == 2] == pytest.approx(
        np.outer(z, z)[is_two_apart].mean()
    )


def test_the_picture_shows_the_observed_field_first(small):
    axes = small[1].plot(2, seed=1).axes
    assert [axis.get_title() for axis in axes] == ["observed", "simulated 1", "simulated 2"]
    assert_allclose(axes[0].images[0].get_array().ravel(), small[1].model.spec.family.data[0])
