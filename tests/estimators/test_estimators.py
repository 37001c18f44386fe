"""Each estimator against enumeration, on each model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import unnormstat as us
from tests.support.ising_spaces import item_space
from tests.support.small_models import draws, graph, items, lattices, true_mle

MODELS = pytest.mark.parametrize("build", [items, lattices, graph])


@MODELS
def test_exact_fit_is_the_enumerated_mle(build):
    coef, se, llf = true_mle(build)
    result = build().model.fit("exact")
    np.testing.assert_allclose(result.params, coef, atol=1e-5)
    np.testing.assert_allclose(result.bse, se, rtol=1e-4)
    assert result.llf == pytest.approx(llf, abs=1e-7)
    assert (result.mcse == 0).all()
    assert result.llf_mcse == 0


@MODELS
@pytest.mark.parametrize(
    "options",
    [
        {"method": "mcmcmle"},
        {"method": "nce"},
        {"method": "nce", "noise": "bernoulli"},
        {"method": "cd", "persistent": True},
    ],
    ids=str,
)
def test_monte_carlo_likelihood_methods_reach_the_mle(build, options):
    coef, se, _ = true_mle(build)
    result = build().model.fit(seed=1, mc_tol=0.05, **options)
    assert result.converged
    assert (result.mcse <= 0.05 * result.bse).all()
    assert (np.abs(result.params - coef) < 4 * result.mcse).all()
    np.testing.assert_allclose(result.bse, se, rtol=0.15)


def test_pseudo_likelihood_is_a_logistic_regression_with_other_errors():
    field = us.datasets.heather(step=4)
    spins = np.pad(2 * field - 1, 1)
    around = spins[2:, 1:-1] + spins[:-2, 1:-1] + spins[1:-1, 2:] + spins[1:-1, :-2]
    regression = sm.Logit(field.ravel(), sm.add_constant(around.ravel())).fit(disp=False)
    result = us.Ising(field).fit("mple", seed=1)
    np.testing.assert_allclose(result.params, regression.params, atol=1e-7)
    assert result.bse["beta"] > 1.1 * regression.bse[1]


def test_nce_takes_a_users_noise_and_its_intercept_is_minus_log_z():
    space = items()
    result = space.model.fit("nce", noise=stats.bernoulli(0.6), seed=1, mc_tol=0.1)
    assert (np.abs(result.params - true_mle(items)[0]) < 4 * result.mcse).all()
    nu = result.history["nu"].iloc[-1]
    assert nu == pytest.approx(-space.log_partition(result.params), abs=0.03)
    assert "nu:" in str(result.summary())


def test_nce_refuses_noise_that_is_nothing_like_the_data():
    with pytest.raises(us.EstimationError, match="noise='model'"):
        us.Ising(us.datasets.heather(step=4)).fit("nce", noise="bernoulli", seed=1)


@pytest.mark.parametrize("method", ["mcmcmle", "nce", "cd", "ed"])
def test_reported_monte_carlo_error_is_the_spread_over_seeds(method):
    model = us.Ising(us.datasets.heather(step=8))
    fits = [model.fit(method, seed=seed, mc_tol=0.15, cov_type="none") for seed in range(30)]
    ratio = np.std([f.params for f in fits], axis=0) / np.mean([f.mcse for f in fits], axis=0)
    assert ((ratio > 1 / 1.5) & (ratio < 1.5)).all()


@pytest.mark.parametrize("method", ["exact", "mcmcmle"])
def test_ridge_penalises_the_total_objective_but_not_the_fields(method):
    space, penalty = items(), 20.0 * (np.arange(10) >= 4)
    total = space.model.statistics().to_numpy()

    def loss(params):
        return 400 * space.log_partition(params) - params @ total + penalty @ params**2 / 2

    best = optimize.minimize(loss, np.zeros(10), tol=1e-10).x
    result = space.model.fit(method, ridge=20.0, seed=1, mc_tol=0.1)
    assert (np.abs(result.params - best) < 1e-4 + 4 * result.mcse).all()


def test_a_long_first_step_leaves_no_bias():
    # With a penalty, the pseudo-likelihood estimate is a poor start.
    model = items().model
    best = model.fit("exact", ridge=20.0).params
    fits = [model.fit("mcmcmle", ridge=20.0, seed=seed, mc_tol=0.1) for seed in range(9)]
    assert (np.abs(np.mean([(fit.params - best) / fit.mcse for fit in fits], axis=0)) < 1.8).all()


def test_missing_answers_by_monte_carlo_match_the_summed_likelihood():
    space, rng = items(), np.random.default_rng(3)
    data = np.where(rng.random((400, 4)) < 0.2, np.nan, space.model.spec.family.data)
    fits = ((data[:, None] == np.array(space.outcomes)) | np.isnan(data)[:, None]).all(axis=2)
    best = optimize.minimize(lambda p: -np.log(fits @ space.probabilities(p)).sum(), np.zeros(10))
    model = us.PairwiseIsing(data)
    exact, sampled = model.fit("exact"), model.fit("mcmcmle", seed=1, mc_tol=0.1)
    np.testing.assert_allclose(exact.params, best.x, atol=1e-3)
    assert exact.llf == pytest.approx(-best.fun)
    assert (np.abs(sampled.params - best.x) < 4 * sampled.mcse).all()
    np.testing.assert_allclose(sampled.bse, exact.bse, rtol=0.1)
    with pytest.raises(ValueError, match="missing='drop'"):
        model.fit("cd")


def test_the_advice_on_missing_values_suits_a_model_that_cannot_drop_them():
    fields = [np.where(np.eye(4), np.nan, np.tri(4)), np.tri(4)]
    with pytest.raises(ValueError, match="or leave out the incomplete observations"):
        us.Ising(fields).fit("mple")


@pytest.mark.parametrize("method", ["exact", "mple"])
def test_hac_errors_are_not_fooled_by_repeated_rows(method):
    rows = pd.DataFrame(draws(item_space(3), [0.2, -0.3, 0.1, 0.5, -0.4, 0.3], 1500, seed=4))
    honest = us.PairwiseIsing(rows).fit(method)
    repeated = us.PairwiseIsing(rows.loc[rows.index.repeat(4)])
    np.testing.assert_allclose(repeated.fit(method).bse, honest.bse / 2, rtol=1e-6)
    np.testing.assert_allclose(repeated.fit(method, cov_type="hac").bse, honest.bse, rtol=0.2)
    with pytest.raises(ValueError, match="series of at least"):
        lattices().model.fit(method, cov_type="hac")


@pytest.mark.parametrize(
    ("method", "options", "error", "message"),
    [
        ("mcmle", {}, ValueError, "Did you mean 'mcmcmle'"),
        ("cd", {"sweep": 2}, TypeError, "Did you mean 'sweeps'"),
        ("mle", {"mc_toll": 0.1}, TypeError, "Did you mean 'mc_tol'"),
        ("mle", {"m": 2}, TypeError, "belongs to method='ed'"),
        ("ed", {"perturbation": "gibs"}, ValueError, "Did you mean 'gibbs'"),
        ("ed", {"m": 0}, ValueError, "m must be a whole number"),
        ("nce", {"noise": 3}, TypeError, "rvs"),
        ("cd", {"sweeps": -1}, ValueError, "positive"),
        ("mle", {"mc_tol": 0}, ValueError, "mc_tol must be"),
        ("mle", {"seed": 1.5}, ValueError, "seed must be"),
        ("mle", {"start_params": [0.0]}, ValueError, "a number for each"),
        ("exact", {}, ValueError, "limited to .* Use method='mle'"),
    ],
)
def test_bad_options_are_refused_before_any_sampling(method, options, error, message, monkeypatch):
    model = us.Ising(us.datasets.heather())
    monkeypatch.setattr(type(model.spec.family), "chain", None)
    with pytest.raises(error, match=message):
        model.fit(method, **options)
