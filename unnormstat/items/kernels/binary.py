"""The statistics of binary items, computed from stored states.

With 100 items T has 5,050 entries, so rows of T are only ever built a block at a time.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array

from unnormstat._jit.decorators import inlined, kernel
from unnormstat._jit.intrinsics import ones_in
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.items.layout import ItemLayout

# Small enough that a block of 100 items stays in the cache.
_BLOCK_ROWS = 512
_WORTH_PACKING = 1024
# The largest share of ones at which visiting them is faster than a product of matrices.
_SPARSE = 0.2


@dataclass(frozen=True)
class BinaryLayout(ItemLayout):
    """T is each item's value v, then v[first]·v[second]. An item that is on has v = 1."""

    n_items: int
    first: Array
    second: Array
    #: v for an item that is off: 0 or -1.
    off: float

    @cached_property
    def levels(self) -> Array:
        return np.full(self.n_items, 2)

    @cached_property
    def owner(self) -> Array:
        return np.arange(self.n_items)

    def design(self, states: Array) -> Design:
        return BinaryDesign(states, self)

    def features_in(self, statistics: Array) -> Array:
        return statistics[:, : self.n_items]

    def log_weights(self, eta: Array, features: Array) -> Array:
        fields, couplings = self.split(eta)
        return self.shifted_levels(fields + features @ couplings)

    def shifted_levels(self, shifts: Array) -> Array:
        return shifts[..., None] * np.array([self.off, 1.0])

    @property
    def coding(self) -> str:
        return "pm1" if self.off else "01"

    def in_coding(self, coding: str) -> "BinaryLayout":
        return replace(self, off=-1.0 if coding == "pm1" else 0.0)

    def conversion(self, coding: str, n_effects: int) -> csr_array:
        """The matrix that takes these parameters to those of the same distribution in ``coding``.

        If v = a·w + b, then J becomes a²J, and h_i becomes a·h_i + ab Σ_j J_ij. A covariate's
        effect is multiplied by a.
        """
        a = (1.0 - self.off) / (1.0 - self.in_coding(coding).off)
        everything, n_pairs = np.arange(self.width), len(self.first)
        rows = np.r_[everything, self.first, self.second]
        columns = np.r_[everything, np.tile(everything[self.n_items :], 2)]
        entries = np.repeat([a, a * a, a * (1.0 - a)], [self.n_items, n_pairs, 2 * n_pairs])
        plain = csr_array((entries, (rows, columns)), shape=(self.width,) * 2)
        return csr_array(block_diag([plain, a * eye_array(n_effects)])) if n_effects else plain

    @cached_property
    def index(self) -> Array:
        """The statistic of each pair, or -1; on the diagonal, of each item."""
        index = self.product.copy()
        np.fill_diagonal(index, np.arange(self.n_items))
        return index

    def features(self, states: Array) -> Array:
        return states * (1.0 - self.off) + self.off if self.off else states.astype(float)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """The fields, and the symmetric matrix of couplings."""
        couplings = np.zeros((self.n_items, self.n_items))
        couplings[self.first, self.second] = eta[self.n_items : self.width]
        return eta[: self.n_items], couplings + couplings.T

    def as_zero_one(self, fields: Array, couplings: Array) -> tuple[Array, Array]:
        """The same distribution's, in the 0/1 coding."""
        rise = 1 - self.off
        return rise * (fields + self.off * couplings.sum(axis=0)), rise**2 * couplings

    def join(self, singles: Array, products: Array) -> Array:
        return np.concatenate([singles, products[..., self.first, self.second]], axis=-1)


class BinaryDesign(Design):
    def __init__(self, states: Array, layout: BinaryLayout) -> None:
        super().__init__(states)
        self.layout = layout

    @property
    def width(self) -> int:
        return self.layout.width

    def dense(self, block: slice = slice(None)) -> Array:
        values = self.layout.features(self.summaries[block])
        out = np.empty((len(values), self.width))
        _expand(values, self.layout.first, self.layout.second, out)
        return out

    @cached_property
    def _is_sparse(self) -> bool:
        if self.layout.off or len(self) < _WORTH_PACKING:
            return False
        return bool(self.summaries[:: len(self) // 256].mean() < _SPARSE)

    def dot(self, eta: Array) -> Array:
        fields, couplings = self.layout.split(eta)
        out, halves = np.empty(len(self)), couplings / 2
        if self._is_sparse:
            states, ones = np.ascontiguousarray(self.summaries), np.empty(len(fields), np.uint64)
            _sparse_dot(states, couplings + np.diag(fields), ones, out)
            return out
        for first in range(0, len(self), _BLOCK_ROWS):
            values = self.layout.features(self.summaries[first : first + _BLOCK_ROWS])
            quadratic = np.einsum("ij,ij->i", values @ halves, values)
            out[first : first + _BLOCK_ROWS] = quadratic + values @ fields
        return out

    def within_group_covariance(self, shares: Array, starts: Array, group_weights: Array) -> Array:
        is_one_group = len(starts) == 2 and starts[1] - starts[0] == len(self) >= _WORTH_PACKING
        if not is_one_group or np.ptp(shares) > 1e-12 * shares[0]:
            return super().within_group_covariance(shares, starts, group_weights)
        layout = self.layout
        covariance = product_covariance(
            self.summaries, layout.first, layout.second, bool(layout.off)
        )
        covariance *= group_weights[0]
        return covariance

    def sums(self, weights: Array, starts: Array) -> Array:
        layout, out = self.layout, np.zeros((len(starts) - 1, self.width))
        if self._is_sparse:
            states, ones = np.ascontiguousarray(self.summaries), np.empty(layout.n_items, np.uint64)
            _sparse_sums(states, layout.index, weights, starts, ones, out)
            return out
        if (starts[-1] - starts[0]) * layout.n_items**2 < 20_000 * len(out):
            _add_states(
                self.summaries, layout.off, layout.first, layout.second, weights, starts, out
            )
            return out
        for group in range(len(out)):
            singles, products = np.zeros(layout.n_items), np.zeros((layout.n_items,) * 2)
            for first in range(starts[group], starts[group + 1], _BLOCK_ROWS):
                block = slice(first, min(first + _BLOCK_ROWS, starts[group + 1]))
                values = layout.features(self.summaries[block])
                singles += weights[block] @ values
                if weights[block].min() < 0:
                    products += values.T * weights[block] @ values
                else:
                    # A matrix times its own transpose takes half the work.
                    values *= np.sqrt(weights[block])[:, None]
                    products += values.T @ values
            out[group] = layout.join(singles, products)
        return out


@kernel
def _expand(values: Array, first: Array, second: Array, out: Array) -> None:
    n_items = values.shape[1]
    for row in range(len(values)):
        for item in range(n_items):
            out[row, item] = values[row, item]
        for k in range(len(first)):
            out[row, n_items + k] = values[row, first[k]] * values[row, second[k]]


@inlined
def _list_ones(x: Array, ones: Array) -> int:
    """Without a branch, which would often be mispredicted. Returns their number."""
    count = np.uint64(0)
    for item in range(len(x)):
        ones[count] = item
        count += np.uint64(x[item])
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _sparse_dot(states: Array, matrix: Array, ones: Array, out: Array) -> None:
    """``matrix`` has the fields on its diagonal, and ``ones`` is working space."""
    for row in range(len(states)):
        total = 0.0
        for a in range(_list_ones(states[row], ones)):
            for b in range(a + 1):
                total += matrix[ones[a], ones[b]]
        out[row] = total


@kernel
def _sparse_sums(
    states: Array, index: Array, weights: Array, starts: Array, ones: Array, out: Array
) -> None:
    for group in range(len(out)):
        for row in range(starts[group], starts[group + 1]):
            for a in range(_list_ones(states[row], ones)):
                for b in range(a + 1):
                    place = index[ones[a], ones[b]]
                    if place >= 0:
                        out[group, place] += weights[row]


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


# The covariance of products of binary items, by counting bits 64 rows at a time.
#
# Four items can be split into two pairs in three ways, which all have the same product. So only
# one split is counted, and the other two are filled in from it.


# A tile of statistics, over this many rows, stays in the fastest cache.
_ROWS_PER_CALL, _TILE = 2**14, 8


def product_covariance(states: Array, first: Array, second: Array, is_signed: bool) -> Array:
    """Of the items and then their products, as 0/1 or ±1, with the number of rows as divisor."""
    n, n_items = states.shape
    # An item alone is its product with a further one that is always on.
    first, second = np.r_[np.arange(n_items), first], np.r_[np.full(n_items, n_items), second]
    ends = np.sort(np.column_stack([first, second]), axis=1)
    index = np.full((n_items + 1,) * 2, -1)
    index[ends[:, 0], ends[:, 1]] = np.arange(len(ends))
    counts = np.zeros((len(first),) * 2)
    for start in range(0, n, _ROWS_PER_CALL):
        block = states[start : start + _ROWS_PER_CALL]
        columns = np.zeros((n_items + 1, len(block) + -len(block) % 64), np.uint8)
        columns[:-1, : len(block)], columns[-1, : len(block)] = block.T, 1
        bits = np.packbits(columns, axis=1).view(np.uint64)
        # A product of signs is 1 − 2·xor.
        products = bits[first] ^ bits[second] if is_signed else bits[first] & bits[second]
        _count_shared(products, ends, index, counts)
    alone = np.diag(counts).copy()
    _fill_other_splits(ends, index, alone if is_signed else np.zeros(len(ends)), counts)
    _to_covariance(counts, alone / n, n, 4.0 if is_signed else 1.0)
    return counts


@inlined
def _counted_split(ends: Array, index: Array, i: int, j: int) -> tuple[int, int]:
    """The statistics of the two lowest and the two highest of the items in statistics i and j.

    If the model lacks either, they are i and j themselves. The later one comes first.
    """
    inner = max(ends[i, 0], ends[j, 0]), min(ends[i, 1], ends[j, 1])
    low = index[min(ends[i, 0], ends[j, 0]), min(inner)]
    high = index[max(inner), max(ends[i, 1], ends[j, 1])]
    return (i, j) if min(low, high) < 0 else (max(low, high), min(low, high))


@kernel
def _count_shared(bits: Array, ends: Array, index: Array, counts: Array) -> None:
    """Add the bits that each two rows share to the lower triangle, for the counted splits."""
    for tile in range(0, len(bits), _TILE):
        for i in range(tile, len(bits)):
            for j in range(tile, min(tile + _TILE, i + 1)):
                if _counted_split(ends, index, i, j) == (i, j):
                    one, other, shared = bits[i], bits[j], 0
                    for word in range(len(one)):
                        shared += ones_in(one[word] & other[word])
                    counts[i, j] += shared


@kernel
def _fill_other_splits(ends: Array, index: Array, alone: Array, counts: Array) -> None:
    """For signs, the splits agree in |A xor B| = |A| + |B| − 2|A and B|, with |A| in ``alone``."""
    for i in range(len(ends)):
        for j in range(i):
            one, other = _counted_split(ends, index, i, j)
            excess = alone[i] + alone[j] - alone[one] - alone[other]
            counts[i, j] = counts[one, other] + excess / 2


@kernel
def _to_covariance(counts: Array, means: Array, n: int, scale: float) -> None:
    for i in range(len(means)):
        for j in range(i + 1):
            counts[i, j] = counts[j, i] = scale * (counts[i, j] / n - means[i] * means[j])
