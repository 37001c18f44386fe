"""Models of counts with two modes or an infinite Z, against sums over the row's total."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import unnormstat as us

TOTALS = np.arange(600)
BY_TOTAL = np.column_stack([TOTALS, TOTALS >= 30, TOTALS * (TOTALS >= 30)])
COLUMNS = 5


def poisson_base(x):
    total = 0.0
    for value in x:
        total -= math.lgamma(value + 1)
    return total


def regimes(x):
    total = x.sum()
    is_high = 1.0 if total >= 30 else 0.0
    return total, is_high, total * is_high


def log_weights(params):
    """Of each total: the rows with total s have base measure d^s / s! between them."""
    return TOTALS * np.log(COLUMNS) - special.gammaln(TOTALS + 1) + BY_TOTAL @ params


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.poisson(1, (150, COLUMNS)), rng.poisson(12, (50, COLUMNS))])
    return us.ExponentialFamily(rows, regimes, log_base=poisson_base, support="count")


@pytest.mark.parametrize("high", [-54.605, -50.605, -70.0])
def test_log_z_and_draws_weigh_both_regimes(model, high):
    params = np.array([0.0418, high, 2.4216])
    found = model.log_partition(params, seed=1)
    assert abs(found.value - special.logsumexp(log_weights(params))) < 4 * found.mcse + 0.02
    share = (model.simulate(params, 2000, seed=1).sum(axis=1) >= 30).mean()
    assert share == pytest.approx(special.softmax(log_weights(params))[30:].sum(), abs=0.04)


@pytest.mark.slow
def test_the_estimate_is_the_maximum_over_both_regimes(model):
    mean = model.statistics().to_numpy() / 200
    best = optimize.minimize(
        lambda p: special.logsumexp(log_weights(p)) - p @ mean,
        [0, -54, 2.4],
        jac=lambda p: special.softmax(log_weights(p)) @ BY_TOTAL - mean,
        tol=1e-10,
    )
    result = model.fit(seed=1, mc_tol=0.05)
    assert result.converged
    assert (np.abs(result.params - best.x) < 0.25 * result.bse).all()


def auto_poisson(x):
    return x.sum(), x[0] * x[1], (x.sum() ** 2 - (x * x).sum()) / 2


@pytest.mark.parametrize("columns", [4, 11, 25])
def test_z_that_is_infinite_along_one_pair_of_columns_is_refused(columns):
    """At x = (c, c, 0, ...) the energy is 0.05 c², which no factorial holds down."""
    rows = np.random.default_rng(0).poisson(1, (100, columns))
    model = us.ExponentialFamily(rows, auto_poisson, log_base=poisson_base, support="count")
    for call in (model.simulate, model.log_partition):
        with pytest.raises(us.DegeneracyError, match="no finite normalising constant"):
            call([0.0, 0.25, -0.2], seed=1)
    assert len(model.simulate([0.0, 0.15, -0.2], 5, seed=1)) == 5


def cubic(x):
    return x[0], x[0] ** 2, x[0] ** 3


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_that_heads_for_an_infinite_z_ends_in_a_public_error_or_a_distribution(seed):
    counts = np.random.default_rng(seed).poisson(3, 200)
    model = us.ExponentialFamily(counts, cubic, log_base=poisson_base, support="count")
    try:
        leading = model.fit().params.iloc[2]
    except us.EstimationError as error:
        leading = -np.inf if type(error).__name__ in us.__all__ else np.inf
    assert leading < 0


def test_score_matching_refuses_an_estimate_with_no_density():
    x = np.random.default_rng(1).standard_t(3, 300)
    model = us.ExponentialFamily(x, lambda x: (x[0] ** 2, x[0] ** 4), support="real")
    with pytest.raises(us.DegeneracyError, match="is not a distribution"):
        model.fit("sm")


def test_one_row_counts_its_sites_as_a_field_does():
    row = np.array([[0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0, 0]])
    model = us.ExponentialFamily(row, lambda x: (x.sum(), (x[1:] == x[:-1]).sum() * 1.0))
    result = model.fit("exact")
    assert result.bic + 2 * result.llf == pytest.approx(2 * np.log(12))


def test_reordered_columns_are_the_same_data():
    table = pd.DataFrame(np.random.default_rng(0).poisson([1, 2], (80, 2)), columns=["a", "b"])
    options = {"log_base": poisson_base, "support": "count"}
    pooled = us.ExponentialFamily(table, lambda x: (x.sum(),), **options).fit()
    apart = us.ExponentialFamily(table[["b", "a"]], lambda x: (x[0], x[1]), **options).fit()
    sums = table.sum().to_numpy()
    statistic = apart.compare_lr_test(pooled)[0]
    assert statistic == pytest.approx(2 * sums @ np.log(sums / sums.mean()))
