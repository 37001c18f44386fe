"""The covariance of products of binary items, by counting bits 64 rows at a time."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.bits import ones_in
from unnormstat.core.jit import kernel

# A tile of statistics, over this many rows, stays in the fastest cache.
_ROWS_PER_CALL, _TILE = 2**14, 8


def product_covariance(states: Array, first: Array, second: Array, is_signed: bool) -> Array:
    """Of the items and then their products, as 0/1 or ±1, with the number of rows as divisor."""
    n, n_items = states.shape
    # An item alone is its product with a further one that is always on.
    first, second = np.r_[np.arange(n_items), first], np.r_[np.full(n_items, n_items), second]
    counts = np.zeros((len(first),) * 2)
    for start in range(0, n, _ROWS_PER_CALL):
        block = states[start : start + _ROWS_PER_CALL]
        columns = np.zeros((n_items + 1, len(block) + -len(block) % 64), np.uint8)
        columns[:-1, : len(block)], columns[-1, : len(block)] = block.T, 1
        bits = np.packbits(columns, axis=1).view(np.uint64)
        # A product of signs is 1 − 2·xor.
        _count_shared(
            bits[first] ^ bits[second] if is_signed else bits[first] & bits[second], counts
        )
    _to_covariance(counts, np.diag(counts) / n, n, 4.0 if is_signed else 1.0)
    return counts


@kernel
def _count_shared(bits: Array, counts: Array) -> None:
    """Add the bits that each two rows share to the lower triangle."""
    for tile in range(0, len(bits), _TILE):
        for i in range(tile, len(bits)):
            for j in range(tile, min(tile + _TILE, i + 1)):
                one, other, shared = bits[i], bits[j], 0
                for word in range(len(one)):
                    shared += ones_in(one[word] & other[word])
                counts[i, j] += shared


@kernel
def _to_covariance(counts: Array, means: Array, n: int, scale: float) -> None:
    for i in range(len(means)):
        for j in range(i + 1):
            counts[i, j] = counts[j, i] = scale * (counts[i, j] / n - means[i] * means[j])
