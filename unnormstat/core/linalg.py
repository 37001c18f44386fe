"""Linear algebra on information matrices, indifferent to the units of the parameters."""

import numpy as np
from scipy.linalg import lapack

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError

# A column with less than this share of its variance left is a combination of earlier ones.
_COLLINEAR = 1e-12
_ROWS_AT_ONCE = 256


class Singular(NoEstimateError):
    """An information matrix has no curvature along ``direction``.

    ``involved`` marks the parameters that play a real part in it.
    """

    def __init__(self, direction: Array, involved: Array) -> None:
        self.direction, self.involved = direction, involved
        self.args = (
            "At these parameters, some combination of the statistics does not vary, so its "
            "coefficient cannot be estimated. Remove or merge some terms.",
        )

    def __reduce__(self) -> tuple[type, tuple[Array, Array]]:
        return Singular, (self.direction, self.involved)


class Cholesky:
    """The factor of a positive definite matrix. Raises ``Singular`` for any other."""

    def __init__(self, matrix: Array) -> None:
        diagonal = np.diag(matrix)
        if not (diagonal > 0).all():
            flat = np.arange(len(matrix)) == np.argmin(diagonal > 0)
            raise Singular(flat.astype(float), flat)
        self.scale = np.sqrt(diagonal)
        # In place, and in LAPACK's order: with thousands of parameters each copy counts.
        correlation = matrix / self.scale
        correlation /= self.scale[:, None]
        self.factor, failed_at = lapack.dpotrf(correlation.T, lower=True, overwrite_a=True)
        sound = len(matrix) if failed_at == 0 else failed_at - 1
        weak = np.flatnonzero(~(np.diag(self.factor)[:sound] ** 2 > _COLLINEAR))
        if weak.size or failed_at:
            k = weak[0] if weak.size else sound
            relation, correlation = np.zeros(len(matrix)), matrix / self.scale / self.scale[:, None]
            relation[:k], relation[k] = -np.linalg.solve(correlation[:k, :k], correlation[:k, k]), 1
            raise Singular(relation / self.scale * self.scale[k], np.abs(relation) > 1e-6)

    def solve(self, vector: Array) -> Array:
        """For one vector, or a row for each of several."""
        return lapack.dpotrs(self.factor, (vector / self.scale).T, lower=True)[0].T / self.scale

    def inverse(self, *, overwrite: bool = False) -> Array:
        """With ``overwrite`` it takes the factor's memory, so this object can do nothing more."""
        inverse = lapack.dpotri(self.factor, lower=True, overwrite_c=overwrite)[0].T
        if overwrite:
            del self.factor
        _mirror_upper(inverse)
        inverse /= self.scale
        inverse /= self.scale[:, None]
        return inverse


def _mirror_upper(matrix: Array) -> None:
    """Make an upper triangular matrix symmetric, with no copy of the whole."""
    for first in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        matrix[rows, :first] = matrix[:first, rows].T
        matrix[rows, rows] += np.triu(matrix[rows, rows], 1).T


def plus_diagonal(matrix: Array, diagonal: Array) -> Array:
    """``matrix + np.diag(diagonal)``, with one new matrix rather than two."""
    total = np.array(matrix, float)
    total[np.diag_indices_from(total)] += diagonal
    return total


def damped_cholesky(matrix: Array) -> Cholesky:
    """Factor the matrix, with as little added to its diagonal as makes it positive definite."""
    size = np.abs(np.diag(matrix))
    for damping in (0.0, *np.logspace(-10, 4, 15)):
        try:
            return Cholesky(plus_diagonal(matrix, damping * size + 1e-300) if damping else matrix)
        except Singular as singular:
            last = singular
    raise last


def covariance_of(rows: Array) -> Array:
    """The sample covariance of the rows, always a matrix."""
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / (len(rows) - 1)
