"""The covariance of products of binary items, by counting bits 64 rows at a time.

Four items can be split into two pairs in three ways, which all have the same product. So only
one split is counted, and the other two are filled in from it.
"""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat._jit.intrinsics import ones_in
from unnormstat.core.arrays import Array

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
