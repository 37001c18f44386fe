"""Rows of statistics that are nearly all zero, such as the effects of single nodes."""

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.rows import Rows


class SparseRows(Rows):
    def __init__(self, matrix: sparse.csr_array) -> None:
        self.summaries = matrix

    def __len__(self) -> int:
        return self.summaries.shape[0]

    def dense(self, block: slice = slice(None)) -> Array:
        return sparse.csr_array(self.summaries[block]).toarray()

    def _sums(self, weights: Array, starts: Array) -> sparse.csr_array:
        rows = np.arange(starts[0], starts[-1])
        shape = len(starts) - 1, len(self)
        return sparse.csr_array((weights[rows], rows, starts - starts[0]), shape) @ self.summaries

    def sums(self, weights: Array, starts: Array) -> Array:
        return self._sums(weights, starts).toarray()

    def total(self, weights: Array | None = None) -> Array:
        return (np.ones(len(self)) if weights is None else weights) @ self.summaries

    def gram(self, weights: Array) -> Array:
        return _gram(self.summaries, weights)

    def scatter(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        squares = self.gram(shares * np.repeat(group_weights, np.diff(starts)))
        return squares - _gram(self._sums(shares, starts), group_weights)


def _gram(matrix: sparse.csr_array, weights: Array) -> Array:
    return (matrix.T @ (sparse.diags_array(weights) @ matrix)).toarray()
