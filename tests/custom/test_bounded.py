"""``ExponentialFamily`` on an interval and on the circle, against scipy's distributions."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import unnormstat as us
from unnormstat.perturbations import Diffusion


def beta(x):
    return np.log(x[0] - 2.0), np.log(5.0 - x[0])


def slope(x):
    return (x[0],)


def von_mises(x):
    return np.cos(x[0]), np.sin(x[0])


def quantiles(distribution, n):
    """Data without sampling error, on which every consistent estimator is near the truth."""
    return distribution.ppf((np.arange(n) + 0.5) / n)


def bed(name, n=400):
    """A model, its true parameters, its distribution and its log Z."""
    if name == "beta":
        law, truth = stats.beta(0.7, 2.5, loc=2, scale=3), [-0.3, 1.5]
        model = us.ExponentialFamily(quantiles(law, n), beta, support=(2, 5))
        return model, truth, law, special.betaln(0.7, 2.5) + 2.2 * np.log(3)
    if name == "slope":  # its density does not vanish at either end
        law = stats.truncexpon(3, scale=1 / 3)
        model = us.ExponentialFamily(quantiles(law, n), slope, support=[0, 1])
        return model, [-3.0], law, np.log(-np.expm1(-3) / 3)
    # The mode lies across the place where the angles wrap round.
    law, truth = stats.vonmises(1.5, loc=0.2), 1.5 * np.array(von_mises([0.2]))
    model = us.ExponentialFamily(quantiles(law, n) % (2 * np.pi), von_mises, support="circular")
    return model, truth, law, np.log(2 * np.pi * special.i0(1.5))


BEDS = pytest.mark.parametrize("name", ["beta", "slope", "circle"])


@BEDS
def test_draws_and_log_z_are_those_of_the_distribution(name):
    model, truth, law, log_z = bed(name)
    draws = model.simulate(truth, 4000, seed=1, thin=30)[0]
    assert draws.between(*((0, 2 * np.pi) if name == "circle" else law.support())).all()
    assert stats.kstest(law.cdf(draws) % 1, "uniform").pvalue > 1e-4
    found = model.log_partition(truth, tol=0.002, seed=1)
    assert abs(found.value - log_z) < 5 * found.mcse + 1e-6


@BEDS
@pytest.mark.parametrize("method", ["mle", "sm", "ed", "cd", "nce"])
def test_every_estimator_finds_the_truth(name, method):
    model, truth, _, _ = bed(name)
    options = {"noise": "gaussian"} if method == "nce" else {}
    result = model.fit(method, seed=1, mc_tol=0.1, **options)
    assert (np.abs(result.params - truth) < 4 * result.mcse + 0.1 * result.bse).all()


def test_a_circles_mode_may_lie_at_the_cut():
    model = bed("circle")[0]
    draws = model.simulate(-20 * np.array(von_mises([0.2])), 2000, seed=1, thin=30)[0]
    assert stats.kstest(draws, stats.vonmises(20, loc=0.2 + np.pi).cdf).pvalue > 1e-4


def test_plain_score_matching_is_biased_at_the_ends_and_says_so():
    with pytest.warns(UserWarning, match="does not vanish at x = [01]"):
        assert bed("slope")[0].fit("sm", diffusion=1).params.iloc[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("params", [[-1.0, 1.0], [1.0, -1.2], [1.0, -0.95]])
def test_mass_that_is_infinite_or_too_near_an_end_is_refused(params):
    with pytest.raises(us.DegeneracyError, match="no normalisable density"):
        bed("beta")[0].simulate(params)


@pytest.mark.parametrize(
    ("data", "statistics", "support", "message"),
    [
        ([0.5, 1.0], slope, (0, 1), "ends are not part"),
        ([0.5, 0.7], slope, (1, 0), "low below high"),
        ([0.5, 0.7], slope, (0, np.inf), "must be finite"),
        ([10.5, 270.0], von_mises, "circular", "radians"),
        ([0.5, 0.7], slope, "circular", "when 2π is added"),
    ],
)
def test_data_and_statistics_must_suit_the_support(data, statistics, support, message):
    with pytest.raises(ValueError, match=message):
        us.ExponentialFamily(data, statistics, support=support)


def test_noise_and_perturbations_must_suit_the_support():
    with pytest.raises(ValueError, match="cannot take"):
        bed("slope")[0].fit("nce", noise=stats.norm(), seed=1)
    with pytest.raises(ValueError, match="a circle has none"):
        bed("circle")[0].fit("ed", perturbation="ou")
    with pytest.raises(ValueError, match="drift must not change"):
        bed("circle")[0].fit("ed", perturbation=Diffusion(lambda x: -x, 1.0))


def test_saved_fits_keep_their_support(tmp_path):
    result = bed("circle", 120)[0].fit("sm")
    result.save(tmp_path / "fit")
    assert "circular" in repr(us.load(tmp_path / "fit", statistics=von_mises).model)
    stored = us.load(Path(__file__).parents[1] / "saved" / "interval.v1.fit", statistics=beta)
    np.testing.assert_allclose(stored.params, bed("beta", 120)[0].fit("sm").params, atol=1e-6)
    assert stored.simulate(20, seed=1)[0].between(2, 5).all()
