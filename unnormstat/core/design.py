"""A *design*: rows of statistics behind an operator, so that a wide model need not store them."""

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array

_BLOCK_CELLS = 2**24


class Design:
    """One row of T for each stored summary. By default a summary is T itself.

    Consecutive rows form groups: group g is rows ``starts[g]`` up to ``starts[g + 1]``.
    """

    def __init__(self, summaries: Array) -> None:
        self.summaries = np.ascontiguousarray(summaries)

    def __len__(self) -> int:
        return len(self.summaries)

    @property
    def width(self) -> int:
        return self.summaries.shape[1]

    def dense(self, block: slice = slice(None)) -> Array:
        return self.summaries[block]

    def dot(self, eta: Array) -> Array:
        return self.summaries @ eta

    def sums(self, weights: Array, starts: Array) -> Array:
        """The weighted sum of each group's rows."""
        out = np.zeros((len(starts) - 1, self.width))
        _add_rows(self.summaries, weights, starts, out)
        return out

    def total(self, weights: Array | None = None) -> Array:
        weights = np.ones(len(self)) if weights is None else weights
        return self.sums(weights, np.array([0, len(self)]))[0]

    def gram(self, weights: Array) -> Array:
        """The sum of w·TT' over the rows, for non-negative weights."""
        gram = np.zeros((self.width, self.width))
        size = max(1, _BLOCK_CELLS // self.width)
        for first in range(0, len(self), size):
            block = slice(first, first + size)
            scaled = self.dense(block) * np.sqrt(weights[block])[:, None]
            gram += scaled.T @ scaled
        return gram

    def within_group_covariance(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        """The weighted sum of the groups' covariances; ``shares`` sum to one in each group."""
        scatter = np.zeros((self.width, self.width))
        size = max(1, _BLOCK_CELLS // self.width)
        for first in range(0, len(self), size):
            last = min(first + size, len(self))
            low = int(np.searchsorted(starts, first, side="right")) - 1
            high = int(np.searchsorted(starts, last))
            bounds = starts[low : high + 1]
            scaled = np.array(self.dense(slice(first, last)), dtype=float)
            _centre_and_scale(
                scaled,
                shares[first:last],
                np.clip(bounds, first, last) - first,
                self.sums(shares, bounds),
                group_weights[low:high],
            )
            scatter += scaled.T @ scaled
        return scatter


def equal_groups(n_rows: int, size: int) -> Array:
    """The ``starts`` of consecutive groups of one size."""
    return np.arange(0, n_rows + 1, size)


@kernel
def _add_rows(rows: Array, weights: Array, starts: Array, out: Array) -> None:
    for group in range(len(out)):
        for row in range(starts[group], starts[group + 1]):
            for k in range(rows.shape[1]):
                out[group, k] += weights[row] * rows[row, k]


@kernel
def _centre_and_scale(
    rows: Array, shares: Array, starts: Array, means: Array, group_weights: Array
) -> None:
    for group in range(len(means)):
        for row in range(starts[group], starts[group + 1]):
            scale = np.sqrt(shares[row] * group_weights[group])
            for k in range(rows.shape[1]):
                rows[row, k] = (rows[row, k] - means[group, k]) * scale


# Rows of statistics that are nearly all zero, such as the effects of single nodes.


class SparseDesign(Design):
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

    def within_group_covariance(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        squares = self.gram(shares * np.repeat(group_weights, np.diff(starts)))
        return squares - _gram(self._sums(shares, starts), group_weights)


def _gram(matrix: sparse.csr_array, weights: Array) -> Array:
    return (matrix.T @ (sparse.diags_array(weights) @ matrix)).toarray()
