"""The pairwise model's statistics, computed from stored states.

With 100 items T has 5,050 entries, so rows of T are only ever built a block at a time.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.items.bit_counts import product_covariance

# Small enough that a block of 100 items stays in the cache.
_BLOCK_ROWS = 512
_WORTH_PACKING = 1024


@dataclass(frozen=True)
class Pairs:
    """T is each item's value v, then v[first]·v[second]. An item that is on has v = 1."""

    n_items: int
    first: Array
    second: Array
    #: v for an item that is off: 0 or -1.
    off: float

    @property
    def width(self) -> int:
        return self.n_items + len(self.first)

    @property
    def coding(self) -> str:
        return "pm1" if self.off else "01"

    def in_coding(self, coding: str) -> "Pairs":
        return replace(self, off=-1.0 if coding == "pm1" else 0.0)

    def conversion(self, coding: str) -> csr_array:
        """The matrix that takes these parameters to those of the same distribution in ``coding``.

        If v = a·w + b, then J becomes a²J, and h_i becomes a·h_i + ab Σ_j J_ij.
        """
        a = (1.0 - self.off) / (1.0 - self.in_coding(coding).off)
        everything, n_pairs = np.arange(self.width), len(self.first)
        rows = np.r_[everything, self.first, self.second]
        columns = np.r_[everything, np.tile(everything[self.n_items :], 2)]
        entries = np.repeat([a, a * a, a * (1.0 - a)], [self.n_items, n_pairs, 2 * n_pairs])
        return csr_array((entries, (rows, columns)), shape=(self.width,) * 2)

    @cached_property
    def index(self) -> Array:
        """The statistic of each pair, or -1; on the diagonal, of each item."""
        index = np.full((self.n_items, self.n_items), -1)
        np.fill_diagonal(index, np.arange(self.n_items))
        numbers = np.arange(self.n_items, self.width)
        index[self.first, self.second] = index[self.second, self.first] = numbers
        return index

    def values(self, states: Array) -> Array:
        return states * (1.0 - self.off) + self.off if self.off else states.astype(float)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """The fields, and the symmetric matrix of couplings."""
        couplings = np.zeros((self.n_items, self.n_items))
        couplings[self.first, self.second] = eta[self.n_items :]
        return eta[: self.n_items], couplings + couplings.T

    def scores(self, residuals: Array, values: Array) -> Array:
        """Each row's gradient of the pseudo-likelihood, from the residual of each item."""
        first, second = self.first, self.second
        products = residuals[:, first] * values[:, second] + residuals[:, second] * values[:, first]
        return np.hstack([residuals, products])

    def join(self, singles: Array, products: Array) -> Array:
        return np.concatenate([singles, products[..., self.first, self.second]], axis=-1)


class PairRows(Design):
    def __init__(self, states: Array, pairs: Pairs) -> None:
        super().__init__(states)
        self.pairs = pairs

    @property
    def width(self) -> int:
        return self.pairs.width

    def dense(self, block: slice = slice(None)) -> Array:
        values = self.pairs.values(self.summaries[block])
        out = np.empty((len(values), self.width))
        _expand(values, self.pairs.first, self.pairs.second, out)
        return out

    def dot(self, eta: Array) -> Array:
        fields, couplings = self.pairs.split(eta)
        out, halves = np.empty(len(self)), couplings / 2
        for first in range(0, len(self), _BLOCK_ROWS):
            values = self.pairs.values(self.summaries[first : first + _BLOCK_ROWS])
            quadratic = np.einsum("ij,ij->i", values @ halves, values)
            out[first : first + _BLOCK_ROWS] = quadratic + values @ fields
        return out

    def within_group_covariance(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        is_one_group = len(starts) == 2 and starts[1] - starts[0] == len(self) >= _WORTH_PACKING
        if not is_one_group or np.ptp(shares) > 1e-12 * shares[0]:
            return super().within_group_covariance(shares, starts, group_weights)
        pairs = self.pairs
        covariance = product_covariance(self.summaries, pairs.first, pairs.second, bool(pairs.off))
        covariance *= group_weights[0]
        return covariance

    def sums(self, weights: Array, starts: Array) -> Array:
        pairs, out = self.pairs, np.zeros((len(starts) - 1, self.width))
        if (starts[-1] - starts[0]) * pairs.n_items**2 < 20_000 * len(out):
            _add_states(self.summaries, pairs.off, pairs.first, pairs.second, weights, starts, out)
            return out
        for group in range(len(out)):
            singles, products = np.zeros(pairs.n_items), np.zeros((pairs.n_items,) * 2)
            for first in range(starts[group], starts[group + 1], _BLOCK_ROWS):
                block = slice(first, min(first + _BLOCK_ROWS, starts[group + 1]))
                values = pairs.values(self.summaries[block])
                singles += weights[block] @ values
                if weights[block].min() < 0:
                    products += values.T * weights[block] @ values
                else:
                    # A matrix times its own transpose takes half the work.
                    values *= np.sqrt(weights[block])[:, None]
                    products += values.T @ values
            out[group] = pairs.join(singles, products)
        return out


@kernel
def _expand(values: Array, first: Array, second: Array, out: Array) -> None:
    n_items = values.shape[1]
    for row in range(len(values)):
        for item in range(n_items):
            out[row, item] = values[row, item]
        for k in range(len(first)):
            out[row, n_items + k] = values[row, first[k]] * values[row, second[k]]


@kernel
def _add_states(
    states: Array,
    off: float,
    first: Array,
    second: Array,
    weights: Array,
    starts: Array,
    out: Array,
) -> None:
    n_items, rise = states.shape[1], 1.0 - off
    for group in range(len(out)):
        for row in range(starts[group], starts[group + 1]):
            x, weight = states[row], weights[row]
            for item in range(n_items):
                out[group, item] += weight * (off + rise * x[item])
            for k in range(len(first)):
                product = (off + rise * x[first[k]]) * (off + rise * x[second[k]])
                out[group, n_items + k] += weight * product
