"""A few weighted dyads that stand for all of them.

Dyads whose ends are near each other are listed one by one. For the rest, which in a sparse graph
is nearly all, the change statistics depend only on what classes the two ends belong to.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import allocating_kernel, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Unsupported
from unnormstat.ergm.effects.classes import MAX_PAIRS, PAIRS_AT_ONCE, Classes
from unnormstat.ergm.effects.dyads import Dyads, signs_in
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.mcmc.discrete.family import NO_SITES

_MIN_FOR_A_PAIR = 16


@dataclass(frozen=True)
class Strata:
    """The free dyads other than ``omitted``, as sites and how many dyads each stands for."""

    dyads: Dyads
    #: The dyads of a pair of these classes are alike, except for those that are ``near``.
    classes: Classes
    #: Sorted free dyads, which include all the free ones that are omitted.
    near: Array
    omitted: Array

    @property
    def size(self) -> int:
        """At most how many sites there are."""
        return self.classes.n_pairs + len(self.near)

    def check_size(self) -> None:
        if self.classes.n_held > MAX_PAIRS:
            raise Unsupported(
                f"it needs a sum over {self.classes.n_held:,} different dyads, and the limit is "
                f"{MAX_PAIRS:,}; rounding the continuous attributes makes more of them alike"
            )

    def _singles(self) -> Array:
        return np.setdiff1d(self.near, self.omitted) if len(self.omitted) else self.near

    def in_parts(self) -> Iterator[tuple[Array, Array]]:
        """Exactly, a bounded number at a time."""
        self.check_size()
        classes, near, singles = self.classes, self.near, self._singles()
        for start in range(0, len(singles), PAIRS_AT_ONCE):
            yield (sites := singles[start : start + PAIRS_AT_ONCE]), np.ones(len(sites))
        near_pairs = np.sort(classes.pair_of(near))
        for pairs in classes.in_parts():
            first, second = classes.ends(pairs)
            low, high = np.searchsorted(near_pairs, [pairs[0], pairs[-1] + 1])
            n_near = np.bincount(near_pairs[low:high] - pairs[0], minlength=len(pairs))
            sites, counts = classes.example(first, second), classes.count(first, second) - n_near
            is_kept = (counts > 0) & self.dyads.are_free(sites)
            if len(unsure := np.flatnonzero(is_kept & (n_near > 0))):
                far, ends = sites[unsure], (first[unsure], second[unsure])
                _find_far(*ends, classes.members, classes.starts, near, classes.is_directed, far)
                sites[unsure] = far
            if is_kept.any():
                yield sites[is_kept], counts[is_kept].astype(float)

    def whole(self) -> tuple[Array, Array]:
        sites, weights = zip((NO_SITES, np.empty(0)), *self.in_parts(), strict=True)
        return np.concatenate(sites), np.concatenate(weights)

    def sampled(self, size: int) -> tuple[Array, Array]:
        """The near dyads, and for the rest a fixed sample of about this size, from every pair of
        the table's classes. Ties are near, so this is a case-control sample.
        """
        dyads, singles = self.dyads, self._singles()
        far = dyads.counts - dyads.tally(self.near)
        least = np.clip(size // len(far), 1, _MIN_FOR_A_PAIR)
        wanted = np.maximum(far * (size / max(far.sum(), 1)), least).astype(int) * (far > 0)
        pairs = np.repeat(np.arange(len(far)), wanted)
        sites = dyads.classes.sample(pairs, np.random.default_rng(0))
        is_far = ~np.isin(sites, self.near)
        sites, pairs = sites[is_far], pairs[is_far]
        weights = far[pairs] / np.bincount(pairs)[pairs]
        return np.r_[singles, sites], np.r_[np.ones(len(singles)), weights]


def _strata(dyads: Dyads, classes: Classes, singles: list[Array], omitted: Array) -> Strata:
    # On millions of sites, np.unique hashes them far more slowly than this sorts them.
    near = np.sort(np.concatenate([*singles, dyads.forms.listed, omitted]))
    near = near[np.diff(near, prepend=-1) > 0]
    return Strata(dyads, classes, near[dyads.are_free(near)], omitted)


def stratify(
    dyads: Dyads,
    ties: Array,
    unobserved: Array,
    reach: int,
    labels: list[Array],
    uses_degrees: bool,
) -> Strata:
    """For terms that see ``reach`` steps, and beyond that only labels and perhaps degrees."""
    n, is_directed = dyads.n, dyads.is_directed
    tails, heads = nodes_of(ties)
    ends, others = np.r_[tails, heads], np.r_[heads, tails]
    starts = np.r_[0, np.cumsum(np.bincount(ends, minlength=n))]
    near = _pairs_within(starts, others[np.argsort(ends, kind="stable")], reach, is_directed)
    degrees = [np.bincount(end, minlength=n) for end in ((tails, heads) if is_directed else [ends])]
    attributes = [dyads.finest.of_node, *labels, *(degrees if uses_degrees else [])]
    return _strata(dyads, Classes(dyads.nodes, attributes), [near, ties], unobserved)


def census(
    dyads: Dyads, wanted: Array, omitted: Array = NO_SITES
) -> Iterator[tuple[Array | sparse.csr_array, Array]]:
    """The values of the ``wanted`` statistics over the free dyads other than ``omitted``.

    They come in parts, each as rows of values and the number of dyads that have each row.
    """
    if dyads.is_tabled[wanted].all():
        counts = dyads.counts - dyads.tally(omitted)
        yield dyads.table[np.ix_(counts > 0, wanted[dyads.is_tabled])], counts[counts > 0]
        return
    classes = dyads.finest if dyads.forms.is_by_node[wanted].any() else dyads.classes
    for sites, weights in _strata(dyads, classes, [], omitted).in_parts():
        yield dyads.values_at(sites)[:, wanted], weights


def signs_outside(dyads: Dyads, omitted: Array) -> Array:
    """``signs_in`` the free dyads other than these. If they are too many to go through, every
    sign that a statistic could have is taken to occur.
    """
    forms, found = dyads.forms, np.zeros((2, dyads.width), bool)
    possible, is_by_node = dyads.possible_signs, forms.is_by_node
    for values, _ in census(dyads, ~is_by_node, omitted):
        found[:, ~is_by_node] |= signs_in(values)
    if not dyads.is_countable:
        return found | (possible & is_by_node)
    for values, _ in census(dyads, is_by_node, omitted):
        found[:, is_by_node] |= signs_in(values)
        if (found == possible)[:, is_by_node].all():
            break
    return found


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
    """For each two classes, a dyad between them that is not in the sorted array ``near``."""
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
