"""``ExponentialFamily`` on counts, against closed forms and long sums."""

import math
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import unnormstat as us
from tests.support.spaces import Space, assert_drawn_from

TRUTH = np.array([0.5, 1.0, -0.15, -0.8])


def conway_maxwell(x):
    return x[0], -math.lgamma(x[0] + 1.0)


def total(x):
    return (x.sum(),)


def poisson_base(x):
    return -sum([math.lgamma(value + 1.0) for value in x])


def pair(x):
    """Two Poisson counts that repel each other, with extra zeros."""
    return x[0], x[1], x[0] * x[1], 1.0 * (x[0] > 0)


def pair_model(data):
    return us.ExponentialFamily(data, pair, support="count", log_base=poisson_base)


@cache
def pairs():
    """Its last statistic is the base measure."""
    outcomes = np.array(list(product(range(25), repeat=2)))
    space = Space(None, outcomes, lambda x: [*pair(x), poisson_base(x)], key=tuple)
    chances = space.probabilities([*TRUTH, 1.0])
    space.model = pair_model(np.random.default_rng(0).choice(outcomes, 300, p=chances))
    return space


def best(rows):
    """The maximum of the likelihood of these rows, in which NaN is summed over."""
    fits = ((rows[:, None] == pairs().outcomes) | np.isnan(rows)[:, None]).all(axis=2)
    return optimize.minimize(lambda p: -np.log(fits @ pairs().probabilities([*p, 1])).sum(), TRUTH)


def test_discoveries_have_the_published_conway_maxwell_poisson_fit():
    """The reference is Newton's method on the series summed to 2,000."""
    result = us.ExponentialFamily(us.datasets.discoveries(), conway_maxwell, support="count").fit()
    assert result.method == "exact"
    np.testing.assert_allclose(result.params, [0.537552717481, 0.553083805263], atol=1e-7)
    np.testing.assert_allclose(result.bse, [0.170381295113, 0.120567615036], rtol=1e-6)
    assert result.model.log_partition(result.params).value == pytest.approx(2.35571077642)
    assert result.gof(10, seed=1).observed["Column count"][:3].tolist() == [9, 12, 26]
    stored = us.load(
        Path(__file__).parents[1] / "saved" / "counts.v1.fit", statistics=conway_maxwell
    )
    np.testing.assert_allclose(stored.params, result.params, atol=1e-7)
    assert stored.simulate(3, seed=1).dtypes.tolist() == [np.int64]


@pytest.mark.parametrize("mean", [0.2, 40.0, 3000.0])
def test_geometric_and_poisson_fits_have_their_closed_forms(mean):
    rng = np.random.default_rng(0)
    x = rng.geometric(1 / (1 + mean), 30) - 1
    result = us.ExponentialFamily(x, total, support="count").fit()
    assert result.params.iloc[0] == pytest.approx(-np.log1p(1 / x.mean()), rel=1e-6)
    assert result.llf == pytest.approx(stats.geom(1 / (1 + x.mean()), -1).logpmf(x).sum())
    x = rng.poisson(mean, 30)
    result = us.ExponentialFamily(x, total, support="count", log_base=poisson_base).fit()
    assert result.llf == pytest.approx(stats.poisson(x.mean()).logpmf(x).sum())
    draws = result.simulate(4000, seed=1, thin=40)[0]
    chances = stats.poisson(x.mean()).pmf(np.arange(4000))
    assert_drawn_from(draws.tolist(), dict(enumerate(chances)))


def test_the_sampler_reaches_the_summed_distribution():
    space = pairs()
    draws = space.model.simulate(TRUTH, 6000, seed=1, thin=40).to_numpy()
    expected = dict(zip(map(tuple, space.outcomes), space.probabilities([*TRUTH, 1]), strict=True))
    assert_drawn_from(list(map(tuple, draws)), expected)


@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("exact", "mcmcmle", "nce")]
    + [{"method": "nce", "noise": "independent"}],
    ids=str,
)
def test_likelihood_methods_reach_the_summed_mle(options):
    model = pairs().model
    wanted, result = best(model.spec.family.data), model.fit(seed=1, mc_tol=0.1, **options)
    assert (np.abs(result.params - wanted.x) < 1e-4 + 4 * result.mcse).all()
    assert result.llf == pytest.approx(-wanted.fun, abs=0.3)


def test_pseudo_likelihood_is_the_product_of_the_summed_conditionals():
    space, rows = pairs(), pairs().model.spec.family.data

    def loss(params):
        energies = space.energies([*params, 1.0]).reshape(25, 25)
        conditionals = special.log_softmax(energies, 0) + special.log_softmax(energies, 1)
        return -conditionals[rows[:, 0], rows[:, 1]].sum()

    wanted = optimize.minimize(loss, TRUTH).x
    np.testing.assert_allclose(space.model.fit("mple").params, wanted, atol=1e-5)


@pytest.mark.slow_except("ed")
@pytest.mark.parametrize("method", ["cd", "ed"])
def test_equations_have_their_root_at_the_truth(method):
    """The data are every outcome, counted in proportion to its probability."""
    counts = np.round(20_000 * pairs().probabilities([*TRUTH, 1]))
    model = us.ExponentialFamily(
        pairs().outcomes, pair, support="count", log_base=poisson_base, weights=counts
    )
    result = model.fit(method, seed=1, mc_tol=0.3)
    # Rounding the counts moves the root by a small part of a standard error.
    assert (np.abs(result.params - TRUTH) < 4 * result.mcse + 0.2 * result.bse).all()


def test_missing_counts_are_summed_over(tmp_path):
    rows = pairs().model.spec.family.data[:120].astype(float)
    rows[:8, 0] = rows[8:14, 1] = np.nan
    wanted, result = best(rows), pair_model(rows).fit(seed=1, mc_tol=0.1)
    assert (np.abs(result.params - wanted.x) < 4 * result.mcse).all()
    assert abs(result.llf + wanted.fun) < 0.1 + 4 * result.llf_mcse
    result.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit", statistics=pair, log_base=poisson_base).nobs == 120


def test_log_z_of_many_columns_is_right_within_its_error():
    """The third to sixth columns are independent Poisson counts with mean 1."""
    model = pair_model(np.random.default_rng(0).poisson(1.5, (20, 6)))
    found = model.log_partition(TRUTH, tol=0.01, seed=1)
    assert 0 < found.mcse <= 0.01
    assert abs(found.value - 4 - pairs().log_partition([*TRUTH, 1.0])) < 4 * found.mcse


@pytest.mark.parametrize("params", [[0.1, 0.0], [0.0, 0.0], [-1.0, -0.001]])
def test_parameters_with_no_finite_z_are_refused(params):
    model = us.ExponentialFamily(us.datasets.discoveries(), conway_maxwell, support="count")
    for call in (model.simulate, model.log_partition):
        with pytest.raises(us.DegeneracyError, match="no finite normalising constant"):
            call(params)


@pytest.mark.parametrize("method", ["mle", "mple"])
def test_an_estimate_with_no_finite_z_is_refused(method):
    rng = np.random.default_rng(0)
    attracting = rng.poisson(0.7, (200, 1)) + rng.poisson(0.5, (200, 2))
    with pytest.raises(us.EstimationError, match="no finite normalising constant"):
        pair_model(attracting).fit(method)


def test_counts_are_told_from_other_data():
    counts = pd.DataFrame({"n": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]})
    with pytest.raises(us.DataError, match="support='count'"):
        us.ExponentialFamily(counts, total)
    with pytest.warns(UserWarning, match="support='count'"):
        us.ExponentialFamily(counts, total, support="positive")
    with pytest.raises(us.DataError, match="support='count'"):
        us.ExponentialFamily(counts - 1, total, support="positive")
    for bad in (counts - 2, counts / 2, counts * 10**6):
        with pytest.raises(us.DataError, match="whole numbers from 0"):
            us.ExponentialFamily(bad, total, support="count")
    with pytest.raises(ValueError, match="for continuous data"):
        us.ExponentialFamily(counts, total, support="count").fit("sm")
