"""The parameter map, against its definition and numerical derivatives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from unnormstat.core.parameters import Curved, Identity, Linear, Parameters

MATRIX = np.array([[1.0, 0.0], [1.0, 2.0], [0.0, -1.0]])
COUNTS = np.arange(1.0, 4.0)


def falling(decay):
    return np.exp(-decay * COUNTS), -COUNTS * np.exp(-decay * COUNTS)


def every_kind():
    """a; an offset of 7; two linear parameters; a curve; and a base measure."""
    return Parameters(
        blocks=(
            Identity(["a", "offset"], slice(0, 2)),
            Linear(["b", "c"], slice(2, 5), MATRIX),
            Curved(["d", "decay"], slice(5, 8), falling),
        ),
        values=np.array([0, 7, 0, 0, 0, 0.5]),
        free=np.array([True, False, True, True, True, True]),
        penalized=np.ones(6, bool),
        units=np.ones(8),
    ).with_fixed_statistic(1.0)


@given(st.lists(st.floats(0, 2), min_size=5, max_size=5))
def test_natural_parameters_and_their_slopes(theta):
    parameters, theta = every_kind(), np.array(theta)
    a, b, c, d, decay = theta
    expected = [a, 7, b, b + 2 * c, -c, *(d * np.exp(-decay * COUNTS)), 1]
    np.testing.assert_allclose(parameters.natural(theta), expected, atol=1e-12)
    jacobian = approx_fprime(theta, parameters.natural)
    np.testing.assert_allclose(parameters.vjp(theta, np.eye(9)), jacobian, atol=1e-5)


def test_an_infinite_parameter_reaches_only_its_own_statistics():
    eta = every_kind().natural(np.array([0, -np.inf, 1, 0, 0]))
    assert np.exp(eta[2:5]).tolist() == [0, 0, np.exp(-1)]


def test_which_parameters_touch_a_statistic():
    parameters = every_kind()
    assert parameters.touching(np.arange(9) == 1).tolist() == [0, 1, 0, 0, 0, 0]
    assert parameters.touching(np.arange(9) == 6).tolist() == [0, 0, 0, 0, 1, 1]
    assert not parameters.touching(np.arange(9) == 8).any()
