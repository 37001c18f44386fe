"""An ERGM as an exponential family. A state is the sorted site numbers of its ties."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError
from unnormstat.core.family import Chain, States, Unsupported
from unnormstat.ergm.effects.classes import Dyads
from unnormstat.ergm.effects.strata import stratify
from unnormstat.ergm.extremes import dependent_extremes, dyadic_extremes, may_split_space
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED, no_ties
from unnormstat.ergm.samplers import moves
from unnormstat.ergm.samplers.moves import (
    CERTAIN,
    CHAIN,
    EXCURSION,
    HANDOVER,
    PIVOT,
    STAR,
    TOGGLE,
    Space,
)
from unnormstat.ergm.samplers.system import GraphSystem, Odds, TermTable, term_table
from unnormstat.ergm.samplers.toggles import PLANS_SHAPE, local_shares, metropolis_hastings, odds_at
from unnormstat.ergm.samplers.walk import take_walk
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic
from unnormstat.sampling import kernels
from unnormstat.sampling.binary import NO_SITES, SWEEPS, BinaryFamily, starts_of

# With fewer dyads than this, listing them all is quicker than stratifying.
_FEW_DYADS = 5000
_ACROSS_GAPS = moves.shares_of(
    {TOGGLE: 0.5, EXCURSION: 0.15, PIVOT: 0.05, STAR: 0.23, HANDOVER: 0.05, CHAIN: 0.02}
)


class GraphFamily(BinaryFamily):
    remedy = (
        "Replace triangle, ttriple and kstar terms with gwesp and gwdegree, lower their decays, "
        "or add attribute terms that explain the clustering."
    )
    #: Whether degrees or the number of ties are bounded.
    is_constrained = False

    def __init__(
        self,
        space: Space,
        blocks: Sequence[Block],
        dyads: Dyads,
        data: States,
        unobserved: dict[int, Array],
    ) -> None:
        self.space, self.dyads, self.unobserved = space, dyads, unobserved
        # The dyads hold all of a dyadic block's values, and its function would not pickle.
        self.blocks = [Dyadic(b.names, np.add) if isinstance(b, Dyadic) else b for b in blocks]
        #: Moves to mix in whatever the parameters, by their shares.
        self.extra_shares: Array | None = None
        self.data = [np.setdiff1d(ties, unobserved.get(k, NO_SITES)) for k, ties in enumerate(data)]
        self.dependents = [block for block in blocks if isinstance(block, Dependent)]
        widths = [len(block.names) for block in blocks]
        self.dependent = np.repeat([isinstance(block, Dependent) for block in blocks], widths)
        self._columns = np.flatnonzero(~self.dependent), np.flatnonzero(self.dependent)
        self.n_sites = int(dyads.counts.sum())
        self.sweep_size = min(self.n_sites, 2 * len(self.data[0]) + dyads.n)
        self._odds: tuple[bytes, Odds] | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "GraphFamily":
        return type(self)(self.space, self.blocks, self.dyads, data, unobserved)

    def __getstate__(self) -> dict[str, Any]:
        # The addresses of compiled terms mean nothing in another process.
        return {name: value for name, value in vars(self).items() if name != "_terms"}

    @cached_property
    def _terms(self) -> TermTable:
        return term_table(self.dependents, self.dyads.n)

    @cached_property
    def _empty(self) -> Array:
        empty = np.zeros(len(self.dependent))
        empty[self.dependent] = [x for b in self.dependents for x in np.full(len(b.names), b.empty)]
        return empty

    def empty_summary(self) -> Array:
        return self._empty

    @property
    def units(self) -> Array:
        """The smallest step of each statistic."""
        sizes, units = np.abs(self.dyads.kinds.values), np.ones(len(self.dependent))
        units[~self.dependent] = np.min(sizes, axis=0, where=sizes > 0, initial=np.inf)
        return np.where(np.isfinite(units), units, 1.0)

    @cached_property
    def has_fixed_count(self) -> bool:
        """Whether every allowed network has the same number of ties."""
        return False

    @cached_property
    def held_constant(self) -> Array:
        """Marks the statistics that the constraints leave nothing to estimate from."""
        return np.zeros(len(self.dependent), bool)

    @property
    def is_countable(self) -> bool:
        """Whether ``independent_log_partition`` is available."""
        return True

    def all_sites(self) -> Array:
        return self.dyads.free_sites

    def from_vectors(self, vectors: Array) -> States:
        sites, fixed = self.all_sites(), self.data[0][~self.dyads.are_free(self.data[0])]
        return [np.union1d(sites[vector == 1], fixed) for vector in vectors]

    def sample_space(self) -> Hashable:
        kinds, space = self.dyads.kinds, self.space
        # How many free dyads each node is in does not depend on the formula, as classes do.
        is_free = self.dyads.free_pairs
        sizes = np.bincount(kinds.node_class)
        free = [(x @ sizes - x.diagonal())[kinds.node_class] for x in (is_free, is_free.T)]
        return space.keeps_count, np.concatenate([space.lower, space.upper, *free]).tobytes()

    def on_sites(self, states: States) -> tuple[Array, Array]:
        return np.concatenate(list(states)), starts_of(states)

    @cached_property
    def share_on(self) -> float:
        return float(self.dyads.are_free(self.data[0]).sum() / self.n_sites)

    def capacity_for(self, ties: Array) -> tuple[int, int]:
        """Ample capacity for graphs like this one: partners for a node, and ties in all."""
        busiest = np.bincount(np.concatenate(nodes_of(ties)), minlength=1).max()
        return 2 * int(busiest) + 32, 4 * len(ties) + 1000

    @cached_property
    def _usual_capacity(self) -> tuple[int, int]:
        return self.capacity_for(self.data[0])

    def system(
        self, eta: Array, free: Array = NO_SITES, capacity: tuple[int, int] | None = None
    ) -> GraphSystem:
        dyads, odds = self.dyads, self._odds
        if odds is None or odds[0] != eta.tobytes():
            by_kind = dyads.kinds.values @ eta[~self.dependent]
            shares = local_shares(self.dependents, dyads.is_directed, self.space.is_two_mode)
            found = odds_at(dyads, by_kind, eta[self.dependent], self._shift(by_kind), shares)
            odds = self._odds = eta.tobytes(), found
        most_partners, most_ties = capacity or self._usual_capacity
        ties = no_ties(
            dyads.n, dyads.is_directed, min(most_partners, dyads.n), min(most_ties, dyads.n**2)
        )
        change = np.zeros(len(self._columns[1]))
        model = dyads.kinds, dyads.uniform_choice, self._terms, odds[1], *self._columns
        return GraphSystem(self._empty.copy(), free, ties, *model, change, np.empty(PLANS_SHAPE))

    def _shift(self, by_kind: Array) -> float:
        """What the sample space adds to all the log-odds, as far as proposals should know."""
        return 0.0

    def is_spanned_by_toggles(self, eta: Array) -> bool:
        """Whether every toggle of a free dyad is sure to have a chance, given its kind's odds."""
        return not (np.abs(eta[self.dependent]) > CERTAIN).any()

    def move_shares(self, eta: Array) -> Array | None:
        """The mixture of ``moves`` to sample with, or None where single toggles will do.

        They will not where a count is all but forbidden. With −inf on degree(3), say, no toggle
        could take a node from two ties to four.
        """
        if not may_split_space(self.dependents, eta[self.dependent]):
            return self.extra_shares
        return _ACROSS_GAPS if self.extra_shares is None else _ACROSS_GAPS + self.extra_shares

    def loaded_system(
        self, eta: Array, state: Array, free: Array, capacity: tuple[int, int] | None = None
    ) -> GraphSystem:
        system = self.system(eta, free, capacity or self.capacity_for(state))
        kernels.summarize(system, *self.on_sites([state]), self._empty, self.new_summaries(1))
        return system

    def run(self, eta: Array, task: Callable[[GraphSystem], None]) -> None:
        capacity = self._usual_capacity
        while True:
            task(system := self.system(eta, capacity=capacity))
            if not system.ties.status[OVERFLOWED]:
                return
            capacity = _more_capacity(system)

    def chain(
        self,
        eta: Array,
        state: Array,
        stream: Array,
        *,
        sampler: str = "auto",
        sites: Array | None = None,
        stop_on_runaway: bool = False,
    ) -> Chain:
        shares, sweeps = self.move_shares(eta), SWEEPS["gibbs" if sampler == "auto" else sampler]
        if sampler == "gibbs":
            if not self.is_spanned_by_toggles(eta):
                raise Unsupported(
                    "sampler='gibbs' changes one dyad at a time, which may not reach every network "
                    "under these constraints or infinite coefficients. Use sampler='auto'."
                )
            sites = self.all_sites() if sites is None else sites
        elif shares is not None:
            walk = moves.new_walk(self.space, self.dyads, shares, len(eta))
            steps = self.sweep_size if sites is None else 2 * len(sites)

            def sweeps(system: GraphSystem, stream: Array, out: Array, thin: int) -> None:
                take_walk(system, walk, stream, out, thin * steps, NO_SITES, np.empty(0))

        elif sites is None:
            sweeps = self._sparse_sweeps
        free = NO_SITES if sites is None else sites
        return GraphChain(self, eta, state, stream, sweeps, free, stop_on_runaway)

    def _sparse_sweeps(self, system: GraphSystem, stream: Array, out: Array, thin: int) -> None:
        metropolis_hastings(system, stream, out, thin, self.sweep_size)

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        reaches = [block.reach for block in self.dependents]
        if None in reaches or self.n_sites < _FEW_DYADS:
            return super().strata(state, unobserved)
        labels = [block.labels for block in self.dependents if block.labels is not None]
        uses_degrees = any(block.uses_degrees for block in self.dependents)
        reach = max([0, *(reach or 0 for reach in reaches)])
        return stratify(self.dyads, state, unobserved, reach, labels, uses_degrees)

    def extremes(self) -> Array:
        signs, unobserved = np.zeros(len(self.dependent)), self.unobserved.get(0, NO_SITES)
        signs[~self.dependent] = dyadic_extremes(self.dyads, self.data[0], unobserved)
        signs[self.dependent] = dependent_extremes(
            self, self.dependents, self.dyads, has_least_degrees=bool(self.space.lower.any())
        )
        return signs


def _more_capacity(system: GraphSystem) -> tuple[int, int]:
    return 2 * system.ties.net.lists.shape[1], 2 * len(system.ties.sites)


class GraphChain(Chain):
    """Runs ``sweeps``, and makes more capacity when that runs out."""

    def __init__(
        self,
        family: GraphFamily,
        eta: Array,
        state: Array,
        stream: Array,
        sweeps: Callable[..., None],
        free: Array,
        stop_on_runaway: bool,
    ) -> None:
        self.family, self.eta, self.stream, self.sweeps = family, eta, stream, sweeps
        self.system = family.loaded_system(eta, state, free)
        unobserved = len(family.unobserved.get(0, NO_SITES)) / family.n_sites
        self._observed = len(family.data[0])
        self._held = np.flatnonzero(family.dependent & (np.abs(eta) > CERTAIN))
        self._most_ties = (
            (4 * self._observed + 1000) / max(1 - unobserved, 1e-9) if stop_on_runaway else np.inf
        )

    def run(self, out: Array, thin: int) -> None:
        while True:
            ties = self.system.ties
            before, stream = ties.sites[: ties.status[COUNT]].copy(), self.stream.copy()
            self.sweeps(self.system, stream, out, thin)
            if ties.status[COUNT] >= self._most_ties:
                raise RunawayError(
                    f"A chain ran away to dense networks: {ties.status[COUNT]:,} ties and rising, "
                    f"against {self._observed:,} observed."
                )
            if not ties.status[OVERFLOWED]:
                self.stream[:] = stream
                # Rounding errors in a statistic that cannot move would look like slow mixing.
                out[:, self._held] = out[:, self._held].round(9) + 0.0
                return
            capacity = _more_capacity(self.system)
            self.system = self.family.loaded_system(self.eta, before, self.system.free, capacity)

    def state(self) -> Array:
        ties = self.system.ties
        return np.sort(ties.sites[: ties.status[COUNT]])
