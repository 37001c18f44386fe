"""``ExponentialFamily`` on binary data, against ``PairwiseIsing`` and enumeration."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import unnormstat as us
from tests.support.custom_spaces import PARAMS, chain_change, chain_space, chain_statistics

TABLE = pd.DataFrame(np.random.default_rng(0).random((300, 3)) < [0.3, 0.5, 0.6]).astype(int)
TABLE[1] |= TABLE[0] & (np.arange(300) % 2)


def pairs(x):
    return x[0], x[1], x[2], x[0] * x[1], x[0] * x[2], x[1] * x[2]


def chain_data():
    return np.random.default_rng(1).integers(2, size=(200, 4))


@pytest.mark.parametrize("method", ["exact", "mple", "mcmcmle", "nce", "cd", "ed"])
def test_a_pairwise_model_gives_the_built_in_estimates(method):
    own = us.ExponentialFamily(TABLE, pairs).fit(method, seed=1, mc_tol=0.05)
    built_in = us.PairwiseIsing(TABLE).fit(method, seed=1, mc_tol=0.05)
    noise = np.hypot(own.mcse.to_numpy(), built_in.mcse.to_numpy())
    assert (np.abs(own.params.to_numpy() - built_in.params.to_numpy()) <= 1e-7 + 4 * noise).all()
    np.testing.assert_allclose(own.bse, built_in.bse, rtol=0.06 if noise.any() else 1e-6)


def test_missing_values_are_summed_over():
    table = TABLE.mask(np.random.default_rng(2).random(TABLE.shape) < 0.1)
    own, built_in = us.ExponentialFamily(table, pairs).fit(), us.PairwiseIsing(table).fit()
    np.testing.assert_allclose(own.params, built_in.params, atol=1e-6)
    assert own.llf == pytest.approx(built_in.llf)


def test_log_base_is_part_of_the_density_but_has_no_parameter():
    def base(x):
        return 1.5 * x[0] * x[3]

    space = chain_space(data=chain_data(), log_base=base, change=chain_change)
    energies = space.energies(PARAMS) + [base(x) for x in space.outcomes]
    assert space.model.log_partition(PARAMS).value == pytest.approx(special.logsumexp(energies))
    draws = space.model.simulate(PARAMS, 4000, output="statistics", seed=1)
    assert list(draws) == list(space.model.statistics().index) == space.model.param_names
    wanted = special.softmax(energies) @ space.statistics
    assert (np.abs(draws.mean() - wanted) < 4 * draws.sem()).all()


def test_a_function_that_numba_rejects_runs_in_python_with_a_warning():
    def uncompilable(x):
        return list(map(float, chain_statistics(x)))

    with pytest.warns(UserWarning, match="numba cannot compile statistics") as caught:
        slow = us.ExponentialFamily(chain_data(), uncompilable)
    assert caught[0].filename == __file__
    fast = pickle.loads(pickle.dumps(us.ExponentialFamily(chain_data(), chain_statistics)))
    np.testing.assert_allclose(slow.fit("mple").params, fast.fit("mple").params)


def test_a_changed_outside_value_is_not_served_from_the_compiled_copy():
    weights = np.ones(4)

    def weighted(x):
        return weights[0] * x.prod()

    data = [[0, 1, 0, 1], [1, 0, 0, 0]]
    assert us.ExponentialFamily(data, weighted).statistics([1, 1, 1, 1]).item() == 1
    weights[0] = 3
    assert us.ExponentialFamily(data, weighted).statistics([1, 1, 1, 1]).item() == 3


@pytest.mark.filterwarnings("ignore:numba cannot compile")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": lambda x, i: (1.0, 0.0, 0.0)}, "change disagrees with statistics"),
        ({"statistics": lambda x: x[x > 0]}, "same number of values"),
        ({"statistics": lambda x: np.log(x)}, "not finite at x"),
        ({"statistics": lambda x: ((1, 2), (3, 4))}, "flat sequence"),
        ({"statistics": lambda x: None}, "must return numbers"),
        ({"statistics": lambda x: x.fill(2)}, "changes its argument"),
        ({"names": ["a", "b"]}, "3 values, but there are 2 names"),
        ({"names": ["a", "b", "a"]}, "names must differ"),
        ({"data": [[0.5, 1, 0, 1]]}, "support='real'"),
        ({"gradient": pairs}, "gradient has no use"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        us.ExponentialFamily(**{"data": chain_data(), "statistics": chain_statistics, **options})
