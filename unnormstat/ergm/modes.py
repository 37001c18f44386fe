"""The search for a mode of a network model that chains from the data never reach.

Such a mode is usually far denser than the data. The complete graph is too large to try on a big
network, so the search fills in blocks of nodes, doubling their size while that looks promising.
Gibbs sweeps then relax the block, and weigh the mode that it settles in. Each of the ``Regions``
has a block of its own, and they are all swept together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import entr, expit, logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.family import Modes
from unnormstat.core.run import Run
from unnormstat.ergm.by_network import ByNetwork
from unnormstat.ergm.effects.classes import PAIRS_AT_ONCE, classes_of
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED
from unnormstat.ergm.graph.views import BETWEEN, FILTER, INTERSECTION, SUBGRAPH, View
from unnormstat.ergm.samplers.system import GraphSystem
from unnormstat.ergm.sums import DyadSums
from unnormstat.ergm.terms.base import Dependent
from unnormstat.ergm.terms.plan import Plan
from unnormstat.mcmc.discrete.jumps import weighed_blocks
from unnormstat.mcmc.modes import draws_from

_FIRST_BLOCK, _SMALL_BLOCK, LARGEST_BLOCK = 8, 128, 2048
# The dyads at which a block's log-odds are sampled, and the most over all blocks.
_SAMPLED_DYADS, _MAX_SAMPLED = 48, 50_000
_DYADS_PER_CALL = 2**14
# Of the blocks that are tried together, only the most promising are kept beyond this many dyads.
_MAX_DYADS = 2**18
# Dyads times configurations counted at each, which is what a sweep of a full block costs.
_MAX_WORK = 3e9
_SWEEPS_TO_STAY, _SWEEPS_IF_CLOSE, _SWEEPS_IF_SEEN = 8, 64, 2048
_STAGES_TO_REFILL = 128
# In log mass. A sweep overstates a mode by this much with chance below exp(−12).
_MARGIN = 12.0
# Modes matter if leaving them out would cost log Z more than this.
_MIN_LOSS = 0.1


# The parts of a network in which another mode could form.
#
# A term may act on one network of a list, on a subset of the nodes, within the levels of an
# attribute or on the ties that persist. A mode then fills just that part, and is lost in a search
# of the whole.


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


# The search.


def entropy_bound(n_ties: Any, n_dyads: Any) -> Any:
    """No distribution with this expected number of ties has more entropy."""
    share = (n_ties + 1) / (n_dyads + 2)
    return n_dyads * (entr(share) + entr(1 - share))


def _are_apart(ties: Array, own_ties: Array) -> Array:
    return np.abs(ties - own_ties) > 4 * np.sqrt(own_ties + 1) + own_ties / 4


class _Blocks(NamedTuple):
    """Dyads, and the number of the block that each is in."""

    sites: Array
    owners: Array

    def only(self, is_kept: Array) -> "_Blocks":
        return _Blocks(self.sites[is_kept[self.owners]], self.owners[is_kept[self.owners]])


class _Sweeper:
    """Gibbs sweeps of some blocks, with the rest of the network held at the search's state."""

    def __init__(self, search: "ModeSearch", blocks: _Blocks, reach: Array) -> None:
        self.eta, self.run, self.system = search.eta, search.run, search.load(reach)
        self.stream = self.run.stream()
        #: For each block, what it has added to η·T since that state.
        self.energies = np.zeros(blocks.owners.max() + 1)

    def sweep(self, blocks: _Blocks, tilt: float = 0.0) -> tuple[Array, Array]:
        """For each block, roughly the log mass of the mode that it is in, and its ties."""
        out = np.zeros((len(self.energies), 3))
        for first in range(0, len(blocks.sites), _DYADS_PER_CALL):
            self.run.check()
            sites, owners = (part[first : first + _DYADS_PER_CALL] for part in blocks)
            weighed_blocks(
                self.system, self.eta, sites, owners, tilt, np.empty(2), self.stream, out
            )
        self.energies += out[:, 0]
        return self.energies - out[:, 1], out[:, 2]

    @property
    def state(self) -> Array:
        ties = self.system.ties
        return np.sort(ties.sites[: ties.status[COUNT]])

    @property
    def has_overflowed(self) -> bool:
        return bool(self.system.ties.status[OVERFLOWED])


class ModeSearch:
    """``state`` is a typical network of the chains' own mode, and ``seen`` their summaries.

    ``load(ties)`` gives a system at that state, with room for those ties.
    """

    def __init__(
        self,
        family: DyadSums,
        eta: Array,
        state: Array,
        seen: Array,
        run: Run,
        load: Callable[[Array], GraphSystem],
    ) -> None:
        self.family, self.state, self.seen, self.run, self.load = family, state, seen, run, load
        self.eta = np.array(eta, float)

    def _divisions(self) -> Iterator[Regions]:
        family = self.family
        return regions_of(
            family.dyads, family.data[0], family.dependents, self.eta, family.dependent
        )

    def by_blocks(self) -> Modes:
        """For a sample space in which each dyad can change on its own."""
        for regions in self._divisions():
            for blocks in self._promising_blocks(regions):
                if found := self._rival(blocks, is_filled=True):
                    return found
            if found := self._rival(self._dense_blocks(regions), is_filled=False):
                return found
        return Modes()

    def _promising_blocks(self, regions: Regions) -> Iterator[_Blocks]:
        """Blocks that, once full, might keep enough of their ties to stay dense."""
        groups, size, rng = np.arange(len(regions.sizes)), _FIRST_BLOCK, self.run.generator()
        last_odds, last_work = np.full(len(groups), -np.inf), np.full(len(groups), np.inf)
        while len(groups):
            blocks, n = _Blocks(*regions.blocks(groups, size)), regions.sizes[groups]
            lengths = np.minimum(size, n)
            odds, promise, work = self._screen(blocks, n / lengths, rng)
            # With density p, two of k nodes have k·p² partners in common.
            shared = lengths * np.exp(2 * odds)
            is_small = lengths <= _SMALL_BLOCK
            yield blocks.only((shared >= np.where(is_small, 0.5, 2.0)) | (n <= min(size, 64)))

            most_shared = np.minimum(n, LARGEST_BLOCK) * np.exp(2 * odds)
            may_grow = (size < 64) | (odds > last_odds + 0.3) | (most_shared >= 2.0)
            is_affordable = work * np.maximum(4, work / last_work) < _MAX_WORK
            kept = np.flatnonzero((size < np.minimum(n, LARGEST_BLOCK)) & may_grow & is_affordable)
            size *= 2
            kept = _affordable(kept, promise[kept], np.minimum(size, n[kept]) ** 2 / 2)
            groups, last_odds, last_work = (
                groups[kept],
                odds[kept],
                np.where(work, work, np.inf)[kept],
            )

    def _screen(
        self, blocks: _Blocks, growth: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """For each block when full: the log chance of a tie; a guess at a tie's log-odds if it had
        ``growth`` times the nodes; and the cost of a sweep.
        """
        family, counts = self.family, np.bincount(blocks.owners, minlength=len(growth))
        odds, promise, work = np.full((3, len(growth)), [[-np.inf], [-np.inf], [0.0]])
        if (held := counts > 0).any():
            each = int(np.clip(_MAX_SAMPLED // held.sum(), 4, _SAMPLED_DYADS))
            places = rng.integers(counts[held, None], size=(held.sum(), each))
            some = blocks.sites[(np.cumsum(counts) - counts)[held, None] + places]
            changes = family.changes([np.sort(blocks.sites)], [some.ravel()])[0]
            changes = changes.reshape(*some.shape, -1)
            dependent = changes[:, :, family.dependent]
            log_odds, own = changes @ self.eta, dependent @ self.eta[family.dependent]
            odds[held] = np.log(expit(log_odds).mean(axis=1) + 1e-300)
            promise[held] = log_odds.mean(axis=1) + (growth[held] - 1) * own.mean(axis=1)
            work[held] = counts[held] * np.abs(dependent).max(axis=(1, 2), initial=1.0)
        return odds, promise, work

    def _dense_blocks(self, regions: Regions) -> _Blocks:
        """Those that have the most to lose by being emptied."""
        groups = regions.group_of[np.array(nodes_of(self.state))]
        inside = groups[0, (groups[0] == groups[1]) & (groups[0] >= 0)]
        degrees = np.bincount(inside, minlength=len(regions.sizes)) / regions.sizes
        costs = np.minimum(regions.sizes, _SMALL_BLOCK) ** 2 / 2
        return _Blocks(
            *regions.blocks(_affordable(np.arange(len(costs)), degrees, costs), _SMALL_BLOCK)
        )

    def _rival(self, blocks: _Blocks, is_filled: bool) -> Modes | None:
        """Fill or empty the blocks, and see whether some then stay in a mode that matters.

        The blocks as they stand are swept alongside, since they need not be typical of their modes.
        """
        if not len(blocks.sites):
            return None
        reach = np.union1d(self.state, blocks.sites) if is_filled else self.state
        far, own = _Sweeper(self, blocks, reach), _Sweeper(self, blocks, reach)
        far.sweep(blocks, np.inf if is_filled else -np.inf)
        n_dyads = np.bincount(blocks.owners)
        is_apart, gains, was_seen = n_dyads > 0, [], False
        # Among many blocks, some will by chance stay away for longer, or be weighed too heavily.
        multiplicity = np.log(is_apart.sum())
        for done in count(1):
            (far_mass, far_ties), (own_mass, own_ties) = far.sweep(blocks), own.sweep(blocks)
            is_apart &= _are_apart(far_ties, own_ties)
            if far.has_overflowed or own.has_overflowed or not is_apart.any():
                return None
            gains.append(far_mass - own_mass)
            # The chains may pass between the modes, or their noise may only be as wide as the gap.
            was_seen = was_seen or self._was_seen(far.system.summary)
            if done >= _SWEEPS_TO_STAY and done % _SWEEPS_TO_STAY == 0:
                gain = np.mean(gains[done // 2 :], axis=0)[is_apart]
                most = own.energies + entropy_bound(own_ties, n_dyads) + _MARGIN + multiplicity
                is_over = done >= (
                    _SWEEPS_IF_SEEN if was_seen else _SWEEPS_IF_CLOSE * (1 + multiplicity)
                )
                matters = np.logaddexp(0.0, gain).sum() > _MIN_LOSS
                if is_over and matters and not is_filled:
                    matters = not self._refills(far.state, blocks, own_ties, is_apart)
                if (far_mass > most)[is_apart].any() or (is_over and matters):
                    is_denser = (far_ties > own_ties)[is_apart][gain.argmax()]
                    return Modes(
                        count=2, rival=f"far {'denser' if is_denser else 'sparser'} networks"
                    )
                if is_over or logsumexp(gain) < -_MARGIN:
                    return None
            blocks = blocks.only(is_apart)
        return None

    def _refills(self, state: Array, blocks: _Blocks, own_ties: Array, is_apart: Array) -> bool:
        """Whether the emptied blocks come back under the model's own chain.

        That starts a triad far sooner than Gibbs sweeps, which also underweigh a broad mode.
        """
        chain = self.family.chain(self.eta, state, self.run.stream())
        for _ in range(_STAGES_TO_REFILL):
            draws_from(self.family, chain, _SWEEPS_TO_STAY, self.run)
            is_tie = np.isin(blocks.sites, chain.state())
            ties = np.bincount(blocks.owners, is_tie, len(own_ties))
            if not (is_apart := is_apart & _are_apart(ties, own_ties)).any():
                return True
        return False

    def _was_seen(self, summary: Array) -> bool:
        return bool(((self.seen.min(axis=0) <= summary) & (summary <= self.seen.max(axis=0))).all())

    def by_weight(self, tables: ByNetwork) -> Modes:
        """For any sample space: one network that outweighs the chains' whole mode proves it.

        Its weight is set against that of every way to place the ties that it moves. The networks
        tried are packed ones, and those of a chain that is cooled. In a list each is judged alone.
        """
        family, eta, classes = self.family, self.eta, self.family.dyads.classes
        n_networks = family.n_replicates
        pairs = classes.network_of[classes.ends(np.arange(classes.n_pairs))[0]]
        n_dyads = np.bincount(pairs, family.dyads.counts, n_networks)
        own = tables.of_state(self.state) @ eta + _MARGIN + np.log(n_networks)
        for ties, moved in self._heavy_networks():
            most = own + entropy_bound(self._by_network(moved), n_dyads)
            table = tables.of_state(ties)
            weights = table @ eta - (family.taper.penalty(table.sum(axis=0)) if family.taper else 0)
            if (self._are_allowed(ties) & (weights > most)).any():
                return Modes(count=2, rival="networks whose ties are packed together")
        return Modes()

    def _heavy_networks(self) -> Iterator[tuple[Array, Array]]:
        """Their ties, and those of the state that each has lost or taken into its own pattern."""
        family, state = self.family, self.state
        free = state[family.dyads.are_free(state)]
        for regions in self._divisions():
            yield self._packed(regions, free)
        for strength in (2.0, 4.0, 8.0):
            cooled = np.where(family.dependent, strength * self.eta, self.eta)
            chain = family.chain(cooled, state, self.run.stream())
            draws_from(family, chain, 12, self.run)
            yield (state := chain.state()), free

    def _packed(self, regions: Regions, free: Array) -> tuple[Array, Array]:
        """The regions filled with cliques, as large as the bounds on degree allow."""
        family, n_ties = self.family, self._by_network(free)
        # A two-mode or partly fixed clique has fewer ties than this allows for, so leave slack.
        size = int(min(family.space.upper.min() + 1, 3 * np.sqrt(n_ties.max()) + 8, LARGEST_BLOCK))
        size = max(size, 2)
        groups = np.repeat(np.arange(len(regions.sizes)), -(-regions.sizes // size))
        skipped = size * ranks_within(groups)
        costs = np.minimum(regions.sizes[groups] - skipped, size) ** 2 / 2
        most = max(_MAX_DYADS, 10 * family.sweep_size)
        kept = _affordable(
            np.arange(len(groups)), regions.sizes[groups] / (1 + skipped), costs, most
        )
        cliques = regions.blocks(groups[kept], size, skipped[kept])[0]
        if family.has_fixed_count:
            cliques = self._first(cliques, n_ties)
        others = np.setdiff1d(free, cliques)
        touches = np.isin(nodes_of(others), nodes_of(cliques)).any(axis=0)
        if family.has_fixed_count:
            others = self._first(
                np.r_[others[~touches], others[touches]], n_ties - self._by_network(cliques)
            )
        else:
            others = others[~touches]
        moved = np.setdiff1d(free, others)
        return np.union1d(np.setdiff1d(self.state, moved), cliques), moved

    def _networks_of(self, sites: Array) -> Array:
        return self.family.space.network_of[nodes_of(sites)[0]]

    def _by_network(self, sites: Array) -> Array:
        return np.bincount(self._networks_of(sites), minlength=self.family.n_replicates)

    def _first(self, sites: Array, counts: Array) -> Array:
        """So many of these sites from each network."""
        networks = self._networks_of(sites)
        return sites[ranks_within(networks) < counts[networks]]

    def _are_allowed(self, ties: Array) -> Array:
        """Marks the networks whose degrees are within their bounds."""
        family, space, (tails, heads) = self.family, self.family.space, nodes_of(ties)
        rows = np.r_[tails, heads + family.dyads.n * family.dyads.is_directed]
        degrees = np.bincount(rows, minlength=len(space.lower))
        is_broken = (degrees < space.lower) | (degrees > space.upper)
        return np.bincount(np.resize(space.network_of, len(degrees)), is_broken) == 0


def _affordable(groups: Array, promise: Array, costs: Array, most: float = _MAX_DYADS) -> Array:
    """The most promising of these groups, until their blocks have too many dyads; one at least."""
    order = np.argsort(-promise, kind="stable")
    return np.sort(groups[order[np.cumsum(costs[order]) - costs[order] < most]])
