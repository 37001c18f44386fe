"""Inverses of information matrices, and the memory that they take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from unnormstat.core.linalg import Cholesky


def information(size):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(2 * size + 5, size)) * 10.0 ** rng.uniform(-2, 2, size)
    return rows.T @ rows


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("size", [1, 7, 256, 600])
def test_the_inverse_is_numpys(size, overwrite):
    matrix = information(size)
    inverse, expected = Cholesky(matrix).inverse(overwrite=overwrite), np.linalg.inv(matrix)
    errors = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(inverse / errors, expected / errors, atol=1e-8)
    assert_array_equal(matrix, information(size))


def test_inverting_in_place_takes_one_matrix():
    matrix = information(900)
    tracemalloc.start()
    try:
        Cholesky(matrix).inverse(overwrite=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * matrix.nbytes
