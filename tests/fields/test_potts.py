"""Potts fields, against enumeration and against the Ising model."""

from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import unnormstat as us
from tests.support.level_equations import cd_root, ed_scores, pseudo_likelihood_maximum
from tests.support.potts_spaces import MASK, TREND, potts_space, potts_statistics
from unnormstat.core.run import Run
from unnormstat.fields.modes import log_mass
from unnormstat.mcmc.chains import Chains

TRUTH = [0.3, -0.4, 0.7]
NAMES = np.array(["oak", "ash", "elm"], object)


def draws(space, params, n, seed=0):
    picks = np.random.default_rng(seed).choice(
        len(space.outcomes), n, p=space.probabilities(params)
    )
    return [space.outcomes[k] for k in picks]


@cache
def small():
    return potts_space((2, 3), data=draws(potts_space((2, 3)), TRUTH, 150))


def true_mle(space):
    n = len(space.model.spec.family.data)
    return space.mle(space.model.statistics().to_numpy() / n, n)


@given(st.integers(2, 5), st.sampled_from([4, 8]), st.booleans(), st.integers(0, 99))
def test_statistics_follow_their_definition(n_levels, neighbors, is_periodic, seed):
    rng = np.random.default_rng(seed)
    field = rng.permutation(np.arange(20) % n_levels).reshape(4, 5)
    options = {"neighbors": neighbors, "boundary": "periodic" if is_periodic else "free"}
    options["exog"] = {"z": rng.normal(size=(4, 5))}
    wanted = potts_statistics(field, n_levels, **options)
    np.testing.assert_allclose(us.Potts(field, **options).statistics(), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "params", "options"),
    [
        ((2, 3), [0.3, -0.4, 0.9, -0.6, 0.5], {"exog": TREND}),
        ((3, 2), [0.3, -0.4, 0.9, -0.5], {"anisotropic": True}),
        ((3, 3), [0.3, -0.4, 0.4], {"mask": MASK, "neighbors": 8}),
    ],
)
def test_transfer_matrix_gives_the_enumerated_mle(shape, params, options):
    data = draws(potts_space(shape, **options), params, 40)
    space = potts_space(shape, data=data, **options)
    coef, se, llf = true_mle(space)
    result = space.model.fit("exact")
    np.testing.assert_allclose(result.params, coef, atol=1e-5)
    np.testing.assert_allclose(result.bse, se, rtol=1e-4)
    assert result.llf == pytest.approx(llf, abs=1e-7)


@pytest.mark.parametrize(
    "options",
    [{"method": "mcmcmle"}, {"method": "nce"}, {"method": "nce", "noise": "independent"}],
    ids=str,
)
def test_monte_carlo_likelihood_methods_reach_the_mle(options):
    coef, se, _ = true_mle(small())
    result = small().model.fit(seed=1, mc_tol=0.07, **options)
    assert (np.abs(result.params - coef) < 4 * result.mcse).all()
    np.testing.assert_allclose(result.bse, se, rtol=0.15)


def test_pseudo_likelihood_and_contrastive_divergence_solve_their_equations():
    space = small()
    np.testing.assert_allclose(
        space.model.fit("mple").params, pseudo_likelihood_maximum(space), atol=1e-6
    )
    result = space.model.fit("cd", sweeps=1, seed=1, mc_tol=0.07)
    assert (np.abs(result.params - cd_root(space, updates=6)) < 4 * result.mcse).all()


@pytest.mark.slow_except("bernoulli")
@pytest.mark.parametrize("perturbation", ["bernoulli", "block"])
def test_energy_discrepancy_is_unbiased(perturbation):
    at_truth, elsewhere = ed_scores(small(), TRUTH, perturbation)
    assert np.abs(at_truth).max() < 5 < np.abs(elsewhere).max()


def test_unobserved_sites_are_summed_over_and_predicted():
    space = small()
    data = np.array(draws(space, TRUTH, 30, seed=1))
    data[np.random.default_rng(2).random(data.shape) < 0.25] = np.nan
    outcomes = np.array(space.outcomes)
    matches = (data[:, None] == outcomes) | np.isnan(data)[:, None]
    fits = matches.all(axis=(2, 3))
    best = optimize.minimize(lambda p: -np.log(fits @ space.probabilities(p)).sum(), np.zeros(3))
    exact, sampled = us.Potts(data).fit("exact"), us.Potts(data).fit("mcmcmle", seed=1, mc_tol=0.1)
    np.testing.assert_allclose(exact.params, best.x, atol=1e-4)
    assert exact.llf == pytest.approx(-best.fun)
    assert (np.abs(sampled.params - best.x) < 4 * sampled.mcse).all()

    predicted, chances = exact.predict(), space.probabilities(exact.params)
    for row, column in np.ndindex(2, 3):
        others = matches.copy()
        others[:, :, row, column] = True
        wanted = (others.all(axis=(2, 3)) * chances) @ (outcomes[:, row, column, None] == range(3))
        found = np.array(predicted)[:, row, column]
        np.testing.assert_allclose(found, wanted / wanted.sum(axis=1, keepdims=True), atol=1e-10)


def test_two_levels_are_the_ising_model():
    field = us.datasets.heather(step=4)[:30, :7]
    options = {"exog": {"row": np.indices(field.shape)[0] / 10}, "anisotropic": True}
    for method in ("mple", "exact"):
        potts, ising = (
            model(field, **options).fit(method, cov_type="none") for model in (us.Potts, us.Ising)
        )
        np.testing.assert_allclose(potts.params, ising.params, atol=1e-7)
    assert list(potts.params.index) == ["alpha[1]", "row[1]", "beta_vertical", "beta_horizontal"]
    assert potts.llf == pytest.approx(ising.llf)
    np.testing.assert_allclose(potts.predict()[..., 1], ising.predict(), atol=1e-7)
    noisy = field ^ (np.random.default_rng(0).random(field.shape) < 0.2)
    modes = [result.restore(noisy, flip_prob=0.2).mode for result in (potts, ising)]
    np.testing.assert_array_equal(*modes)


def test_restoration_matches_the_enumerated_posterior():
    space, noisy = small(), np.array([[0, 1, np.nan], [2, 1, 1]])
    result, outcomes = space.model.fit("exact"), np.array(space.outcomes)
    readings = np.where(np.isnan(noisy), 1.0, np.where(outcomes == noisy, 0.6, 0.2))
    posterior = special.softmax(space.energies(result.params) + np.log(readings).sum(axis=(1, 2)))
    restored = result.restore(noisy, flip_prob=0.4)
    wanted = np.tensordot(posterior, outcomes[..., None] == range(3), 1)
    np.testing.assert_allclose(restored.marginals, wanted, atol=1e-10)
    np.testing.assert_array_equal(restored.mode, outcomes[posterior.argmax()])
    assert len(restored.plot().axes) == 3


@pytest.mark.slow
def test_a_map_beyond_the_critical_point_is_fitted_by_simulation():
    """A slight change in alpha here lets another level take over the whole field."""
    model = us.Potts(us.datasets.vegetation())
    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=3, mc_tol=0.1)
    np.testing.assert_allclose(exact.params, [-0.0042785236, -0.0039734438, 1.3149436], atol=1e-6)
    assert (np.abs(sampled.params - exact.params) < 0.4 * exact.bse).all()


def ten_levels(side):
    return us.Potts(np.arange(side**2).reshape(side, side) % 10, boundary="periodic")


def test_the_phases_weigh_the_same_at_the_critical_point():
    """There the disordered phase has the mass of one of the ordered ones."""
    family, beta = ten_levels(40).spec.family, np.log1p(np.sqrt(10))
    eta, divide = np.r_[np.zeros(9), beta], 1.32 * 1600 * beta
    scattered, error = log_mass(family, eta, False, divide, Run(1))
    filled, doubt = log_mass(family, eta, True, divide, Run(1))
    assert abs(scattered - filled) < 1 + 4 * np.hypot(error, doubt) < 15


@pytest.mark.parametrize(("shift", "rival"), [(-0.015, "maps of small patches"), (0.02, None)])
def test_a_heavier_phase_that_the_chains_cannot_reach_is_announced(shift, rival):
    """The chains are in the ordered phase, which lasts a long time even where it is the lighter."""
    family, run = ten_levels(64).spec.family, Run(1)
    eta = np.r_[np.zeros(9), np.log1p(np.sqrt(10)) + shift]
    chains = Chains(family, run, starts=[0 * family.data[0]] * 4)
    chains.draw(eta, 32, thin=1, burnin=20)
    chains.find_modes(eta)
    assert chains.modes.rival == rival


def test_text_levels_keep_their_labels_and_a_categoricals_order():
    codes = np.array(draws(small(), TRUTH, 8), int).reshape(16, 3)
    numbers, text = us.Potts(codes).fit(), us.Potts(NAMES[codes].tolist()).fit()
    assert list(text.params.index) == ["alpha[elm]", "alpha[oak]", "beta"]
    assert text.llf == pytest.approx(numbers.llf)
    assert set(np.ravel(text.simulate(5, seed=1))) == set(NAMES)
    ordered = us.Potts(pd.DataFrame(NAMES[codes]).astype(pd.CategoricalDtype(NAMES))).fit()
    assert list(ordered.params.index) == ["alpha[ash]", "alpha[elm]", "beta"]
    np.testing.assert_allclose(ordered.params, numbers.params)
    # New data are matched by label, even if they lack a level.
    assert text.model.statistics(np.full((16, 3), "oak")).tolist() == [0, 48, 77]
    with pytest.raises(us.DataError, match="holds 'fir', but the model's levels are 'ash'"):
        text.predict(np.full((16, 3), "fir"))


def test_predictions_on_a_graph_have_a_row_for_each_node_and_a_column_for_each_level():
    graph = nx.path_graph("abcdefghi")
    values = pd.Series([*NAMES[[0, 0, 1, 1, 2, 2, 0, 0]], None], list(graph))
    result = us.Potts(values[::-1], graph=graph).fit()
    predicted = result.predict()
    assert (list(predicted.index), list(predicted.columns)) == (list(graph), sorted(NAMES))
    logs = np.r_[0, result.params[:2]] + [0, 0, result.params["beta"]]
    np.testing.assert_allclose(predicted.loc["i"], special.softmax(logs))
    assert {"Agreement", "Clusters"} <= result.gof(20, seed=1).simulated.keys()
    assert [text.get_text() for text in result.plot(1, seed=1).legends[0].texts][-1] == "unobserved"


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (np.ones((3, 3)), "only one level"),
        (np.random.default_rng(0).random((9, 9)), "cut it into a few levels"),
        ([[1, "1"], [2, 2]], "written alike"),
        ([[1, "a"], [2, 2]], "cannot be put in order"),
        ([["a", ""], ["b", "b"]], "Use NaN"),
        (np.full((3, 3), np.nan), "no observed sites"),
    ],
)
def test_unusable_fields_are_refused(field, message):
    with pytest.raises(us.DataError, match=message):
        us.Potts(field)


def test_doubtful_levels_are_named():
    with pytest.warns(UserWarning, match="'c' occur at only one site"):
        us.Potts([["a", "a", "c"], ["b", "b", "b"]])
    with pytest.raises(us.DataError, match="only by case"):
        us.Potts([["a", "a", "A"], ["A", "b", "b"]])
    with pytest.raises(us.DataError, match="-9999, which looks like a code"):
        us.Potts([[1, 2, -9999], [2, 1, -9999]])
    field = pd.DataFrame([list("aab"), list("bba")], dtype=pd.CategoricalDtype(list("abc")))
    assert "No site has the categories 'c'" in str(us.Potts(field).fit().summary())


def fit_potts():
    field = pd.DataFrame(NAMES[np.array(draws(small(), TRUTH, 6), int).reshape(12, 3)])
    field.iloc[3, 1] = None
    options = {"exog": {"z": np.arange(36).reshape(12, 3) % 5}, "mask": np.eye(12, 3) == 0}
    return us.Potts(field.astype(pd.CategoricalDtype(NAMES)), **options).fit(seed=1)


def test_saved_fits_open_with_their_levels_in_order(tmp_path):
    graph = nx.path_graph([(0, 1), 2, "c", 3, 4, 5, 6, 7])
    values = pd.Series(NAMES[[0, 0, 1, 1, 2, 2, 0, 0]], pd.Index(list(graph), tupleize_cols=False))
    on_graph = us.Potts(values.astype(pd.CategoricalDtype(NAMES)), graph=graph).fit()
    for result in (on_graph, fit_potts()):
        result.save(tmp_path / "fit")
        np.testing.assert_array_equal(us.load(tmp_path / "fit").predict(), result.predict())
    stored = us.load(Path(__file__).parents[1] / "saved" / "potts.v1.fit")
    pd.testing.assert_series_equal(stored.params, result.params, atol=1e-7)
    np.testing.assert_allclose(stored.predict(), result.predict(), atol=1e-7)
