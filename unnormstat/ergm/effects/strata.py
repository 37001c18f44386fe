"""A few weighted dyads that stand exactly for all of them.

Dyads whose ends are near each other are listed one by one. For the rest, which in a sparse graph
is nearly all, the change statistics depend only on what groups the two ends belong to.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import allocating_kernel, kernel
from unnormstat.ergm.effects.classes import Dyads, classes_of, count_pairs
from unnormstat.ergm.graph.sites import nodes_of, site_of


def stratify(
    dyads: Dyads,
    ties: Array,
    unobserved: Array,
    reach: int,
    labels: list[Array],
    uses_degrees: bool,
) -> tuple[Array, Array]:
    """Sites, and how many observed free dyads each stands for."""
    n, is_directed = dyads.n, dyads.is_directed
    tails, heads = nodes_of(ties)
    ends, others = np.r_[tails, heads], np.r_[heads, tails]
    starts = np.r_[0, np.cumsum(np.bincount(ends, minlength=n))]
    near = _pairs_within(starts, others[np.argsort(ends, kind="stable")], reach, is_directed)
    near = np.unique(np.concatenate([near, ties, unobserved]))
    near = near[dyads.are_free(near)]

    degrees = [np.bincount(end, minlength=n) for end in ((tails, heads) if is_directed else [ends])]
    groups = classes_of([dyads.kinds.node_class, *labels, *(degrees if uses_degrees else [])], n)
    sizes, members = np.bincount(groups), np.argsort(groups, kind="stable")
    if len(sizes) > n / 2:
        sites = np.setdiff1d(dyads.free_sites, unobserved) if len(unobserved) else dyads.free_sites
        return sites, np.ones(len(sites))

    is_pair = np.ones((len(sizes),) * 2, bool)
    first, second = np.nonzero(is_pair if is_directed else np.triu(is_pair))
    near_groups = groups[np.array(nodes_of(near))]
    low, high = near_groups if is_directed else np.sort(near_groups, axis=0)
    n_near = np.bincount(low * len(sizes) + high, minlength=len(sizes) ** 2)
    counts = count_pairs(sizes, first, second, is_directed) - n_near[first * len(sizes) + second]
    group_starts = np.r_[0, np.cumsum(sizes)]
    leaders = members[group_starts[:-1]]
    is_far = (counts > 0) & dyads.are_free(site_of(leaders[first], leaders[second]))
    far = np.empty(is_far.sum(), np.int64)
    _find_far(first[is_far], second[is_far], members, group_starts, near, is_directed, far)

    near = np.setdiff1d(near, unobserved) if len(unobserved) else near
    return np.r_[near, far], np.r_[np.ones(len(near)), counts[is_far]]


@allocating_kernel
def _pairs_within(starts: Array, neighbours: Array, reach: int, is_directed: bool) -> Array:
    """The dyads whose ends are at most ``reach`` steps apart, by breadth-first search."""
    n = len(starts) - 1
    found, n_found = np.empty(n, np.int64), 0
    queue, seen_from = np.empty(n, np.int64), np.full(n, -1)
    for source in range(n):
        queue[0], seen_from[source], done, queued = source, source, 0, 1
        for _ in range(reach):
            frontier, done = queue[done:queued], queued
            for node in frontier:
                for other in neighbours[starts[node] : starts[node + 1]]:
                    if seen_from[other] != source:
                        queue[queued], seen_from[other], queued = other, source, queued + 1
        if n_found + queued > len(found):
            larger = np.empty(2 * len(found), np.int64)
            for k in range(n_found):
                larger[k] = found[k]
            found = larger
        for other in queue[1:queued]:
            if is_directed or source < other:
                found[n_found], n_found = site_of(source, other), n_found + 1
    return found[:n_found]


@kernel
def _find_far(
    first: Array,
    second: Array,
    members: Array,
    starts: Array,
    near: Array,
    is_directed: bool,
    out: Array,
) -> None:
    """For each two groups, a dyad between them that is not in the sorted array ``near``."""
    for k in range(len(out)):
        tails = members[starts[first[k]] : starts[first[k] + 1]]
        heads = members[starts[second[k]] : starts[second[k] + 1]]
        for attempt in range(len(tails) * len(heads)):
            a, b = tails[attempt // len(heads)], heads[attempt % len(heads)]
            out[k] = site_of(a, b) if is_directed or a < b else site_of(b, a)
            low, high = 0, len(near)
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if near[middle] < out[k] else (low, middle)
            if a != b and (low == len(near) or near[low] != out[k]):
                break
