"""The search for a mode of a network model that chains from the data never reach.

Such a mode is usually far denser than the data. The complete graph is too large to try on a big
network, so the search fills in blocks of nodes, doubling their size while that looks promising.
Gibbs sweeps then relax the block, and weigh the mode that it settles in.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import entr, expit

from unnormstat.core.arrays import Array
from unnormstat.core.modes import Modes
from unnormstat.core.run import Run
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import OVERFLOWED
from unnormstat.sampling.jumps import weighed_sweep
from unnormstat.sampling.modes import draws_from

if TYPE_CHECKING:
    from unnormstat.ergm.family import GraphFamily

_FIRST_BLOCK, _SMALL_BLOCK, _LARGEST_BLOCK = 8, 128, 2048
_SAMPLED_DYADS = 48
_DYADS_PER_CALL = 2**14
# Dyads times configurations counted at each, which is what a sweep of a full block costs.
_MOST_WORK = 3e9
_SWEEPS_TO_STAY, _SWEEPS_IF_CLOSE = 8, 64
# In log mass. A sweep overstates a mode by this much with chance below exp(−12).
_MARGIN = 12.0


def entropy_bound(n_ties: int, n_dyads: int) -> float:
    """No distribution with this expected number of ties has more entropy."""
    share = (n_ties + 1) / (n_dyads + 2)
    return float(n_dyads * (entr(share) + entr(1 - share)))


class _Swept(NamedTuple):
    """After a sweep: roughly the log mass of the mode, the ties in the block, and T."""

    log_mass: float
    n_ties: int
    summary: Array


class ModeSearch:
    """``state`` is a typical network of the chains' own mode, and ``seen`` their summaries."""

    def __init__(
        self, family: "GraphFamily", eta: Array, state: Array, seen: Array, run: Run
    ) -> None:
        self.family, self.eta, self.state, self.seen, self.run = family, eta, state, seen, run

    @cached_property
    def nodes(self) -> Array:
        """Those of the largest network, outwards from its busiest, so that blocks are cohesive."""
        network_of, n = self.family.space.network_of, self.family.dyads.n
        observed = self.family.data[0]
        ends = nodes_of(observed)
        degrees = np.bincount(np.concatenate(ends), minlength=n)
        members = np.flatnonzero(network_of == np.bincount(network_of).argmax())
        members = members[np.argsort(-degrees[members], kind="stable")]
        ties = csr_array((np.ones(len(observed)), np.array(ends, np.int32)), shape=(n, n))
        reached = breadth_first_order(ties, members[0], directed=False, return_predecessors=False)
        return np.r_[reached, members[~np.isin(members, reached)]].astype(np.int64)

    def dyads_among(self, nodes: Array) -> Array:
        """The free dyads, with all those among the first k nodes before any others."""
        later, earlier = (nodes[side] for side in np.tril_indices(len(nodes), -1))
        if self.family.dyads.is_directed:
            sites = np.column_stack([site_of(earlier, later), site_of(later, earlier)]).ravel()
        else:
            sites = site_of(np.minimum(earlier, later), np.maximum(earlier, later))
        return sites[self.family.dyads.are_free(sites)]

    def by_blocks(self) -> Modes:
        """For a sample space in which each dyad can change on its own."""
        for block in self._promising_blocks():
            if found := self._rival(block, is_filled=True):
                return found
        return self._rival(self.dyads_among(self.nodes[:_SMALL_BLOCK]), is_filled=False) or Modes()

    def by_weight(self) -> Modes:
        """For any sample space: one network that outweighs the chains' whole mode proves it.

        The networks tried are a packed one, and those of a chain that is cooled.
        """
        family, eta = self.family, self.eta
        summaries, state = [family.summarize([self._packed()])], self.state
        for strength in (2.0, 4.0, 8.0):
            cooled = np.where(family.dependent, strength * eta, eta)
            chain = family.chain(cooled, state, self.run.stream())
            summaries.append(draws_from(family, chain, 12, self.run))
            state = chain.state()
        own = (self.seen @ eta).max() + entropy_bound(len(self.state), family.n_sites)
        if (np.concatenate(summaries) @ eta).max() > own + _MARGIN:
            return Modes(count=2, rival="networks whose ties are packed together")
        return Modes()

    def _packed(self) -> Array:
        """The ties of the largest network in cliques, if the constraints allow; else as now."""
        family, space, nodes = self.family, self.family.space, self.nodes
        is_moved = family.dyads.are_free(self.state) & np.isin(nodes_of(self.state)[0], nodes)
        n_ties = int(is_moved.sum())
        # A two-mode or partly fixed clique has fewer ties than this allows for, so leave slack.
        size = int(min(space.upper.min() + 1, 3 * np.sqrt(n_ties) + 8, _LARGEST_BLOCK))
        groups = nodes[: size * (1 + 20 * family.sweep_size // size**2)]
        cliques = [self.dyads_among(groups[k : k + size]) for k in range(0, len(groups), size)]
        ties = np.concatenate(cliques)[: n_ties if family.has_fixed_count else None]
        packed = np.union1d(self.state[~is_moved], ties)
        tails, heads = nodes_of(packed)
        rows = np.r_[tails, heads + family.dyads.n * family.dyads.is_directed]
        degrees = np.bincount(rows, minlength=len(space.lower))
        is_allowed = ((space.lower <= degrees) & (degrees <= space.upper)).all()
        keeps_count = len(packed) == len(self.state) or not family.has_fixed_count
        return packed if is_allowed and keeps_count else self.state

    def _promising_blocks(self) -> Iterator[Array]:
        """Blocks that, once full, might keep enough of their ties to stay dense."""
        n, rng = len(self.nodes), self.run.generator()
        size, last_odds, last_work = min(_FIRST_BLOCK, n), -np.inf, np.inf
        while True:
            block, odds, work = self.dyads_among(self.nodes[:size]), -np.inf, 0.0
            if len(block):
                some = rng.choice(block, _SAMPLED_DYADS)
                changes = self.family.changes([np.sort(block)], [some])[0]
                odds = float(np.log(expit(changes @ self.eta).mean() + 1e-300))
                work = len(block) * np.abs(changes[:, self.family.dependent]).max(initial=1.0)
            # With density p, two of k nodes have k·p² partners in common.
            shared = size * np.exp(2 * odds)
            if len(block) and (shared >= (0.5 if size <= _SMALL_BLOCK else 2.0) or size == n <= 64):
                yield block
            may_grow = size < 64 or odds > last_odds + 0.3 or n * np.exp(2 * odds) >= 2.0
            is_affordable = size < _LARGEST_BLOCK and work * max(4, work / last_work) < _MOST_WORK
            if size == n or not (may_grow and is_affordable):
                return
            size, last_odds, last_work = min(2 * size, n), odds, work or np.inf

    def _rival(self, block: Array, is_filled: bool) -> Modes | None:
        """Fill or empty the block, and see whether it then stays in a mode as heavy as its own.

        The block as it stands is swept alongside, since it need not be typical of its own mode.
        """
        start = np.union1d(self.state, block) if is_filled else np.setdiff1d(self.state, block)
        gains = []
        for far, own in zip(
            self._sweeps(start, block), self._sweeps(self.state, block), strict=False
        ):
            reach = 4 * np.sqrt(own.n_ties + 1) + own.n_ties / 4
            if abs(far.n_ties - own.n_ties) <= reach or self._was_seen(far.summary):
                return None
            gains.append(far.log_mass - own.log_mass)
            if len(gains) < _SWEEPS_TO_STAY:
                continue
            gain = np.mean(gains[len(gains) // 2 :])
            most = own.summary @ self.eta + entropy_bound(own.n_ties, len(block))
            if far.log_mass > most + _MARGIN or (len(gains) == _SWEEPS_IF_CLOSE and gain > 0):
                kind = "denser" if far.n_ties > own.n_ties else "sparser"
                return Modes(count=2, rival=f"far {kind} networks")
            if gain < -_MARGIN or len(gains) == _SWEEPS_IF_CLOSE:
                return None
        return None

    def _was_seen(self, summary: Array) -> bool:
        return bool(((self.seen.min(axis=0) <= summary) & (summary <= self.seen.max(axis=0))).all())

    def _sweeps(self, start: Array, block: Array) -> Iterator[_Swept]:
        """Gibbs sweeps of the block, until they outgrow the system."""
        capacity = self.family.capacity_for(np.union1d(start, self.state))
        system = self.family.loaded_system(self.eta, start, block, capacity)
        stream = self.run.stream()
        while True:
            log_chance, n_ties = 0.0, 0
            for first in range(0, len(block), _DYADS_PER_CALL):
                self.run.check()
                some = block[first : first + _DYADS_PER_CALL]
                part = weighed_sweep(system._replace(free=some), np.empty(2), stream)
                log_chance, n_ties = log_chance + part[0], n_ties + part[1]
            if system.ties.status[OVERFLOWED]:
                return
            yield _Swept(float(system.summary @ self.eta) - log_chance, n_ties, system.summary)
