"""``ExponentialFamily`` on real and positive data, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import unnormstat as us
from unnormstat.perturbations import Diffusion

GRID = np.linspace(-4, 4, 8001)


def gaussian(x):
    return x[0], x[0] ** 2


def gamma(x):
    return np.log(x[0]), x[0]


def double_well(x):
    return x[0], x[0] ** 2, x[0] ** 4


def bivariate(x):
    return x[0], x[1], x[0] ** 2, x[0] * x[1], x[1] ** 2


def widening(x):
    return np.sqrt(1 + 0.25 * x[0] ** 2)


def well_cdf(params):
    return np.cumsum(special.softmax(np.dot(params, double_well([GRID]))))


def bed(name, n=1000):
    """A model on exact draws, its true parameters and its distribution function."""
    uniforms = np.random.default_rng(0).random(n)
    if name == "well":
        truth = [0.3, 2.0, -1.0]
        data = np.interp(uniforms, well_cdf(truth), GRID)
        model = us.ExponentialFamily(data, double_well, support="real")
        return model, truth, lambda x: np.interp(x, GRID, well_cdf(truth))
    law, statistics, support, truth = {
        "gaussian": (stats.norm(1, 2**0.5), gaussian, "real", [0.5, -0.25]),
        "gamma": (stats.gamma(6, scale=0.5), gamma, "positive", [5.0, -2.0]),
    }[name]
    return us.ExponentialFamily(law.ppf(uniforms), statistics, support=support), truth, law.cdf


def bivariate_mle(data):
    precision = np.linalg.inv(np.cov(data.T, bias=True))
    linear = precision @ data.mean(axis=0)
    return [*linear, -precision[0, 0] / 2, -precision[0, 1], -precision[1, 1] / 2]


BEDS = ["gaussian", "gamma", "well"]
METHODS = {
    "mcmcmle": {"method": "mcmcmle"},
    "nce": {"method": "nce"},
    "nce-gaussian": {"method": "nce", "noise": "gaussian"},
    "cd": {"method": "cd"},
    "sm": {"method": "sm"},
    "ed": {"method": "ed"},
    "ed-ou": {"method": "ed", "perturbation": "ou"},
    "ed-diffusion": {"method": "ed", "perturbation": Diffusion(0.3, widening)},
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", BEDS)
def test_every_method_recovers_the_truth(name, method):
    model, truth, _ = bed(name)
    result = model.fit(**METHODS[method], seed=1, mc_tol=0.2)
    assert result.converged
    assert (np.abs(result.params - truth) < 3 * result.bse).all()
    assert (result.bse < 0.3 * np.abs(truth)).all()


@pytest.mark.parametrize("name", BEDS)
def test_draws_follow_the_density(name):
    model, truth, cdf = bed(name, 20)
    assert stats.kstest(model.simulate(truth, 8000, seed=1)[0], cdf).pvalue > 1e-3


def test_the_sampler_adapts_to_parameters_far_from_the_data():
    draws = bed("gaussian")[0].simulate([5e6, -5e3], 4000, seed=1)[0]
    assert stats.kstest(draws, stats.norm(500, 0.01).cdf).pvalue > 1e-3


def test_the_sampler_weighs_separated_modes():
    params = [0.2, 16.0, -2.0]
    draws = bed("well")[0].simulate(params, 4000, seed=1)[0]
    assert (draws < 0).mean() == pytest.approx(well_cdf(params)[4000], abs=0.03)


@given(st.floats(-30, 30), st.integers(-8, 8), st.integers(0, 99))
def test_score_matching_is_the_gaussian_mle_in_any_units(shift, power, seed):
    data = (
        np.random.default_rng(seed).normal(size=(120, 2)) @ [[1, 1], [0, 2]] + shift
    ) * 10.0**power
    result = us.ExponentialFamily(data, bivariate, support="real").fit("sm")
    assert (np.abs(result.params - bivariate_mle(data)) < 1e-4 * result.bse).all()


def test_diffusion_score_matching_has_its_closed_form_and_jackknife_errors():
    def closed_form(x):
        # With b = x: bT' = (1, x) and (b²T')' = (1, 2x).
        slopes, k = np.array([x**0, x]), np.array([x**0, 2 * x])
        return -np.linalg.solve(slopes @ slopes.T, k.sum(axis=1))

    x = stats.gamma(3).rvs(200, random_state=1)
    result = us.ExponentialFamily(x, gamma, support="positive").fit("sm", cov_type="sandwich")
    np.testing.assert_allclose(result.params, closed_form(x), rtol=1e-6)
    jackknife = np.array([closed_form(np.delete(x, k)) for k in range(len(x))])
    np.testing.assert_allclose(result.cov_params(), np.cov(jackknife.T) * (len(x) - 1), 1e-4)


def test_a_matrix_diffusion_is_unbiased():
    def scale(x):
        return np.array([[np.sqrt(1 + x[1] ** 2), 0.0], [0.5 * np.sin(x[0]), 1.0]])

    data = np.random.default_rng(3).normal(size=(2000, 2)) @ [[1, 0.5], [0, 1]]
    model, diffusion = us.ExponentialFamily(data, bivariate, support="real"), Diffusion(0, scale)
    for result in (
        model.fit("sm", diffusion=diffusion),
        model.fit("ed", perturbation=diffusion, seed=1, mc_tol=0.5),
    ):
        assert (np.abs(result.params - bivariate_mle(data)) < 3 * result.bse).all()


def test_energy_discrepancy_runs_from_score_matching_to_maximum_likelihood():
    x = np.random.default_rng(0).normal(size=300)
    model = us.ExponentialFamily(x, lambda x: x[0] ** 4, support="real")
    limits = {0.001: -0.75 * np.mean(x**2) / np.mean(x**6), 30: -0.25 / np.mean(x**4)}
    for (time, limit), m in zip(limits.items(), (8, 128), strict=True):
        result = model.fit("ed", perturbation=Diffusion(0, 1, time=time), m=m, mc_tol=0.1, seed=1)
        assert result.params.item() == pytest.approx(limit, rel=0.07)


def test_given_derivatives_are_used_and_checked():
    x, options = np.random.default_rng(0).normal(size=150), {"support": "real"}
    right = {"gradient": lambda x: (1.0, 2 * x[0]), "laplacian": lambda x: (0.0, 2.0)}
    result = us.ExponentialFamily(x, gaussian, **right, **options).fit("sm")
    np.testing.assert_allclose(result.params, np.array([x.mean(), -0.5]) / x.var(), rtol=1e-12)
    with pytest.raises(us.DataError, match="gradient disagrees with statistics"):
        us.ExponentialFamily(x, gaussian, gradient=right["laplacian"], **options)


def test_log_base_shifts_the_estimate_and_keeps_the_likelihood():
    x = stats.gamma(6).rvs(200, random_state=2)
    model = us.ExponentialFamily(x, gamma, support="positive", log_base=lambda x: -np.log(x[0]))
    result, (shape, _, scale) = model.fit(seed=1, mc_tol=0.1), stats.gamma.fit(x, floc=0)
    assert (np.abs(result.params - [shape, -1 / scale]) < 4 * result.mcse).all()
    a, rate = result.params * [1, -1]
    exact = stats.gamma(a, scale=1 / rate).logpdf(x).sum()
    assert abs(result.llf - exact) < 4 * result.llf_mcse <= 0.4


def test_likelihood_free_inference_matches_the_known_posterior():
    rng = np.random.default_rng(0)
    mu = rng.normal(0, 1, 20_000)
    pairs = pd.DataFrame({"mu": mu, "y": 1 + 2 * mu + rng.normal(0, 1, len(mu))})
    joint = us.ExponentialFamily(pairs, bivariate, support="real").fit("sm")
    draws = joint.simulate(2000, given={"mu": np.nan, "y": 3.0}, seed=1)
    assert (draws["y"] == 3.0).all()
    assert stats.kstest(draws["mu"], stats.norm(0.8, 0.2**0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("gaussian", [0.0, 0.0]),
        ("gaussian", [1.0, 0.1]),
        ("gamma", [-1.0, -2.0]),
        ("gamma", [2.0, 0.0]),
        ("well", [0.0, -5.0, 1e-4]),  # a well so deep that no chain would leave it
    ],
)
def test_parameters_with_no_density_are_refused(name, params):
    model = bed(name)[0]
    for use in (model.simulate, model.log_partition):
        with pytest.raises(us.DegeneracyError, match="no normalisable density"):
            use(params)


def test_score_matching_refuses_a_kink_that_other_methods_fit():
    x = stats.laplace().rvs(30, random_state=0)
    model = us.ExponentialFamily(x, lambda x: abs(x[0]), names=["size"], support="real")
    with pytest.raises(ValueError, match="size has a kink"):
        model.fit("sm")
    result = model.fit(seed=1, mc_tol=0.2)
    assert abs(result.params.item() + 1 / np.abs(x).mean()) < 4 * result.mcse.item()


@pytest.mark.parametrize(
    ("data", "support", "message"),
    [
        ([1.0, 0.0, 2.0], "positive", "outside the positive support"),
        ([1.0, np.inf], "real", "outside the real support"),
        ([1.0, np.nan], "positive", "missing values"),
        (["1", "2"], "positive", "must hold real numbers"),
        ([1.0, -2.0], "real", r"not finite at x = \[-2\]"),
    ],
)
def test_bad_data_are_named(data, support, message):
    with pytest.raises(us.DataError, match=message):
        us.ExponentialFamily(data, gamma, support=support)


def test_statistics_must_be_finite_beyond_the_data_too():
    with pytest.raises(us.DataError, match="not finite"):
        us.ExponentialFamily([0.1, 1.0, 2.0], gamma, support="real").simulate([1.0, -1.0])


def test_methods_for_the_other_kind_of_data_are_refused():
    with pytest.raises(ValueError, match="for discrete data"):
        bed("gaussian")[0].fit("ed", perturbation="bernoulli")
    for options in ({"method": "sm"}, {"method": "ed", "perturbation": "ou"}):
        with pytest.raises(ValueError, match="for continuous data"):
            us.Ising(np.random.default_rng(0).integers(2, size=(8, 8))).fit(**options)


@pytest.mark.slow
def test_a_hopeless_start_is_kept_when_independence_has_no_density():
    model = bed("well")[0]
    near, far = (model.fit(seed=1, start_params=x, mc_tol=0.05) for x in (None, [0, 0, -40.0]))
    np.testing.assert_allclose((far.params - near.params) / near.bse, 0, atol=0.2)
