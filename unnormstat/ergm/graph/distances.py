"""Counts of pairs of nodes by their distance and by their shared partners."""

import math

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import kernel
from unnormstat._jit.intrinsics import ones_in
from unnormstat.core.arrays import Array

_WORD = 64


def _lists(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """In one type, so that the kernels compile once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


def pairs_by_distance(matrix: sparse.csr_array, sources: Array) -> Array:
    """For each distance from 0, how many nodes lie that far from a source, summed over sources."""
    n, places = matrix.shape[0], np.arange(len(sources))
    ever, last, now = np.zeros((3, n, math.ceil(len(sources) / _WORD)), np.uint64)
    now[sources, places // _WORD] = np.uint64(1) << (places % _WORD).astype(np.uint64)
    counts, reached = np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    reached[: len(sources)] = sources
    lists = reached, np.empty(n, np.int64), np.full(n, -1)
    _search(*_lists(matrix), ever, last, now, *lists, len(sources), counts)
    return np.trim_zeros(counts, "b")


@kernel
def _search(
    starts: Array,
    targets: Array,
    ever: Array,
    last: Array,
    now: Array,
    reached: Array,
    active: Array,
    listed_at: Array,
    n_reached: int,
    counts: Array,
) -> None:
    """Breadth-first search from all the sources at once, with a bit for each (Then et al. 2014).

    A node's row of ``now`` marks the sources that reach it at this step, of ``last`` those among
    them that are new, and of ``ever`` all so far. ``reached`` lists the nodes with a mark in
    ``now``, and ``active`` those with one in ``last``.
    """
    distance = 0
    while n_reached:
        n_active = 0
        for k in range(n_reached):
            node, n_new = reached[k], 0
            for word in range(ever.shape[1]):
                last[node, word] = now[node, word] & ~ever[node, word]
                ever[node, word] |= now[node, word]
                now[node, word] = 0
                n_new += ones_in(last[node, word])
            counts[distance] += n_new
            if n_new:
                active[n_active] = node
                n_active += 1
        n_reached = 0
        for k in range(n_active):
            node = active[k]
            for at in range(starts[node], starts[node + 1]):
                other = targets[at]
                for word in range(ever.shape[1]):
                    now[other, word] |= last[node, word]
                if listed_at[other] < distance:
                    listed_at[other] = distance
                    reached[n_reached] = other
                    n_reached += 1
        distance += 1


def pairs_by_partners(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """For each number of two-paths, how many ordered pairs have it: of the ties, and of all pairs.

    The second count leaves out the pairs that have none.
    """
    n = matrix.shape[0]
    counts = np.zeros((2, n), np.int64)
    _count_partners(*_lists(matrix), np.zeros(n, np.int64), np.empty(n, np.int64), counts)
    of_ties, of_pairs = (row[: len(np.trim_zeros(row, "b")) or 1] for row in counts)
    return of_ties, of_pairs


@kernel
def _count_partners(
    starts: Array, targets: Array, paths: Array, ends: Array, counts: Array
) -> None:
    for tail in range(len(paths)):
        n_ends = 0
        for at in range(starts[tail], starts[tail + 1]):
            middle = targets[at]
            for further in range(starts[middle], starts[middle + 1]):
                head = targets[further]
                if head != tail:
                    if not paths[head]:
                        ends[n_ends] = head
                        n_ends += 1
                    paths[head] += 1
        for at in range(starts[tail], starts[tail + 1]):
            counts[0, paths[targets[at]]] += 1
        for k in range(n_ends):
            counts[1, paths[ends[k]]] += 1
            paths[ends[k]] = 0
