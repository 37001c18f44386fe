"""The parts of a network in which another mode could form.

A term may act on one network of a list, on a subset of the nodes, within the levels of an attribute
or on the ties that persist. A mode then fills just that part, and is lost in a search of the whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.classes import PAIRS_AT_ONCE, classes_of
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.views import BETWEEN, FILTER, INTERSECTION, SUBGRAPH, View
from unnormstat.ergm.terms.base import Dependent
from unnormstat.ergm.terms.plan import Plan

_MAX_FILTER_CELLS = 4 * PAIRS_AT_ONCE


def ranks_within(labels: Array) -> Array:
    """How many entries before each have its label."""
    return pd.Series(labels).groupby(labels).cumcount().to_numpy()


@dataclass(frozen=True)
class Regions:
    """Groups of nodes with none in common, so that all of them can be searched at once."""

    dyads: Dyads
    #: The data's ties, along which a group is explored.
    ties: Array
    #: A label for each node, or -1 if it is in no group.
    labels: Array
    #: If given, only the dyads from one side to the other count.
    sides: Array | None = None
    #: Whether only those ties count.
    is_only_ties: bool = False
    #: Whether, of two opposite dyads, only that from the earlier node counts.
    is_one_way: bool = False

    def split(self, labels: Array) -> "Regions":
        found = classes_of([self.labels, labels], len(labels))
        return replace(self, labels=np.where(self.labels < 0, -1, found))

    def halved(self) -> "Regions":
        """With alternate nodes on opposite sides."""
        sides = np.zeros(len(self.labels), bool)
        sides[self.nodes[1::2]] = True
        return replace(self, sides=sides)

    @cached_property
    def group_of(self) -> Array:
        """Each node's group, numbered from 0; or -1."""
        is_kept = (self.labels >= 0) & (np.bincount(self.labels + 1)[self.labels + 1] > 2)
        groups = np.full(len(self.labels), -1)
        groups[is_kept] = pd.factorize(self.labels[is_kept])[0]
        return groups

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.group_of + 1)[1:]

    @property
    def key(self) -> tuple[bytes, bytes, bool, bool]:
        sides = b"" if self.sides is None else self.sides.tobytes()
        return self.group_of.tobytes(), sides, self.is_only_ties, self.is_one_way

    @cached_property
    def nodes(self) -> Array:
        """Group after group, each outwards from its busiest node, so that blocks are cohesive."""
        groups, n = self.group_of, len(self.labels)
        ends = np.array(nodes_of(self.ties))
        ends = ends[:, groups[ends[0]] == groups[ends[1]]]
        members = np.argsort(-np.bincount(ends.ravel(), minlength=n), kind="stable")
        members = members[groups[members] >= 0]
        # One more node, tied to each group's busiest, lets a single search cover them all.
        busiest = members[np.unique(groups[members], return_index=True)[1]]
        ends = np.hstack([ends, [np.full(len(busiest), n), busiest]]).astype(np.int32)
        ties = csr_array((np.ones(ends.shape[1]), ends), shape=(n + 1, n + 1))
        reached = breadth_first_order(ties, n, directed=False, return_predecessors=False)[1:]
        order = np.r_[reached, members[~np.isin(members, reached)]].astype(np.int64)
        # Two sides take turns, or a block might have a single node on one of them.
        sides = self.dyads.nodes.is_second if self.sides is None else self.sides
        turns = ranks_within(2 * groups[order] + sides[order])
        return order[np.lexsort((turns, groups[order]))]

    def blocks(self, groups: Array, size: int, skipped: Array | int = 0) -> tuple[Array, Array]:
        """The free dyads among ``size`` nodes of each of these groups, after any ``skipped``.

        Also the place in ``groups`` of each dyad's own. Within a block, the dyads among its first
        nodes come before any others.
        """
        lengths = np.minimum(self.sizes[groups] - skipped, size)
        counts = lengths * (lengths - 1) // 2
        owners = np.repeat(np.arange(len(groups)), counts)
        places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        firsts = ((np.cumsum(self.sizes) - self.sizes)[groups] + skipped)[owners]
        heads, tails = (self.nodes[firsts + k[places]] for k in np.tril_indices(lengths.max(), -1))
        if not self.dyads.is_directed:
            tails, heads = np.minimum(tails, heads), np.maximum(tails, heads)
        elif not self.is_one_way:
            tails, heads = np.c_[tails, heads].ravel(), np.c_[heads, tails].ravel()
            owners = owners.repeat(2)
        sites = site_of(tails, heads)
        is_kept = self.dyads.are_free(sites)
        if self.sides is not None:
            is_kept &= self.sides[tails] != self.sides[heads]
        if self.is_only_ties:
            is_kept &= np.isin(sites, self.ties)
        return sites[is_kept], owners[is_kept]


def regions_of(
    dyads: Dyads, ties: Array, terms: list[Dependent], eta: Array, is_dependent: Array
) -> Iterator[Regions]:
    """Each way to divide the nodes that the formula suggests; first of all, by network."""
    tried = set()
    for regions in _every_division(dyads, ties, terms, eta, is_dependent):
        if len(regions.sizes) and regions.key not in tried:
            tried.add(regions.key)
            yield regions


def _every_division(
    dyads: Dyads, ties: Array, terms: list[Dependent], eta: Array, is_dependent: Array
) -> Iterator[Regions]:
    plan = Plan(terms, dyads.nodes.network_of, dyads.is_directed)
    whole = Regions(dyads, ties, dyads.nodes.network_of)
    # For each view, what it sees, and the number that it gives each node.
    seen, numbers = [whole], [np.arange(dyads.n)]
    for view, parent in zip(plan.views[1:], np.maximum(plan.parents[1:], 0), strict=True):
        regions, own = _through(view, seen[parent], numbers[parent])
        seen, numbers = [*seen, regions], [*numbers, own]
    yield from seen

    placed = [(term, 0) for term in terms if term.recipe is None]
    placed += [(term, view) for term, (view, _) in zip(plan.terms, plan.term_places, strict=True)]
    for term, k in placed:
        if term.labels is not None:
            yield seen[k].split(term.labels[numbers[k]])

    classes = dyads.classes
    yield whole.split(classes.of_node)
    if classes.n_pairs <= PAIRS_AT_ONCE:
        odds = dyads.typical_log_odds(eta[~is_dependent])
        likely = dyads.is_free & (odds >= np.average(odds, weights=dyads.counts) - 1e-9)
        yield whole.split(
            _joined(classes.sizes, *classes.ends(np.flatnonzero(likely)))[classes.of_node]
        )

    # Where one term forbids what another rewards, the heaviest graph need not be complete.
    if eta[is_dependent].min() < 0 < eta[is_dependent].max():
        for regions in seen:
            if dyads.is_directed:
                yield replace(regions, is_one_way=True)
            if regions.sides is None and len(regions.sizes) and not dyads.nodes.is_second.any():
                yield regions.halved()


def _through(view: View, regions: Regions, numbers: Array) -> tuple[Regions, Array]:
    """What a view keeps of its parent's regions, and how it numbers their nodes."""
    if view.rule in (SUBGRAPH, BETWEEN):
        numbers = np.where(numbers < 0, -1, view.nodes[numbers])
        sides = numbers >= view.n_first if view.rule == BETWEEN else regions.sides
        regions = replace(regions, labels=np.where(numbers < 0, -1, regions.labels), sides=sides)
    elif view.rule == INTERSECTION:
        regions = replace(regions, ties=view.previous, is_only_ties=True)
    elif view.rule == FILTER and len(view.keeps) <= _MAX_FILTER_CELLS:
        places, classes, sizes = np.unique(view.nodes, return_inverse=True, return_counts=True)
        (starts, steps), cells = nodes_of(places), np.flatnonzero(view.keeps)
        rows = np.searchsorted(starts, cells, side="right") - 1
        columns = rows - steps[rows] + cells - starts[rows]
        regions = regions.split(_joined(sizes, rows, columns)[classes[numbers]])
    return regions, numbers


def _joined(sizes: Array, first: Array, second: Array) -> Array:
    """A label for each class of nodes: the best connected of itself and those it is paired with."""
    first, second = np.r_[first, second], np.r_[second, first]
    labels = np.argsort(np.argsort(np.bincount(first, sizes[second], len(sizes)), kind="stable"))
    np.maximum.at(labels, first, labels[second])
    return labels
