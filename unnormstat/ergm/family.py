"""An ERGM as an exponential family. A state is the sorted site numbers of its ties."""

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError
from unnormstat.core.family import Chain, Exact, Modes, States, Taper, Unsupported
from unnormstat.core.objectives import Logistic, SumOverObservations
from unnormstat.core.parameters import Parameters
from unnormstat.core.random import Streams
from unnormstat.core.run import Run
from unnormstat.ergm.by_network import ByNetwork, grouped
from unnormstat.ergm.effects.classes import PAIRS_AT_ONCE
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.effects.steps import Effects
from unnormstat.ergm.extremes import dependent_extremes, dyadic_extremes, may_split_space
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED, no_ties
from unnormstat.ergm.modes import ModeSearch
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
from unnormstat.ergm.samplers.operators import Operations
from unnormstat.ergm.samplers.scores import Scan, scored_toggles
from unnormstat.ergm.samplers.system import GraphSystem, Odds, penalty_of
from unnormstat.ergm.samplers.term_table import TermTable, term_table
from unnormstat.ergm.samplers.toggles import PLANS_SHAPE, local_shares, metropolis_hastings, odds_of
from unnormstat.ergm.samplers.walk import take_walk
from unnormstat.ergm.sums import DyadSums, Scanner
from unnormstat.ergm.targets import Targets, read_targets
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic
from unnormstat.mcmc.discrete import kernels
from unnormstat.mcmc.discrete.family import NO_SITES, SWEEPS, starts_of

# The noise in a mean of this many draws adds a tenth of a per cent to a variance.
_SCORE_DRAWS, _VARIANCE_DRAWS = 1000, 200
# A score has a row for each statistic, so its memory is their number squared.
_MAX_SCORED = 48
_TARGET_ROUNDS, _TARGET_SWEEPS = 6, 10
_ACROSS_GAPS = moves.shares_of(
    {TOGGLE: 0.5, EXCURSION: 0.15, PIVOT: 0.05, STAR: 0.23, HANDOVER: 0.05, CHAIN: 0.02}
)


def _capacity_for(ties: Array) -> int:
    """Ample room for graphs like this one."""
    return 4 * len(ties) + 1000


class GraphFamily(DyadSums):
    #: Whether degrees or the number of ties are bounded.
    is_constrained = False
    has_free_summaries = can_taper = True

    def __init__(
        self,
        space: Space,
        blocks: Sequence[Block],
        dyads: Dyads,
        data: States,
        unobserved: dict[int, Array],
        targets: Targets | None = None,
        taper: Taper | None = None,
    ) -> None:
        self.space, self.dyads, self.unobserved = space, dyads, unobserved
        self.targets, self.has_targets = targets, targets is not None
        self.taper = taper
        # The dyads hold all of a dyadic block's values, and its function would not pickle.
        self.blocks = [
            Dyadic(b.names, np.add, empty=b.empty) if isinstance(b, Dyadic) else b for b in blocks
        ]
        #: Moves to mix in whatever the parameters, by their shares.
        self.extra_shares: Array | None = None
        #: The family whose bounds this one's last statistic stands for, if any.
        self.bounded: GraphFamily | None = None
        self.data = [np.setdiff1d(ties, unobserved.get(k, NO_SITES)) for k, ties in enumerate(data)]
        self.dependents = [block for block in blocks if isinstance(block, Dependent)]
        widths = [len(block.names) for block in blocks]
        self.dependent = np.repeat([isinstance(block, Dependent) for block in blocks], widths)
        self.n_sites = int(dyads.counts.sum())
        self.sweep_size = min(self.n_sites, 2 * len(self.data[0]) + dyads.n)
        self._odds: tuple[bytes, Odds] | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "GraphFamily":
        return type(self)(self.space, self.blocks, self.dyads, data, unobserved, taper=self.taper)

    def with_taper(self, taper: Taper | None) -> "GraphFamily":
        # Nothing that is cached depends on the taper.
        family = copy.copy(self)
        vars(family).update(vars(self), taper=taper)
        return family

    @property
    def remedy(self) -> str:  # type: ignore[override]
        if self.taper is not None:
            terms = "" if self.taper.strengths[self.dependent].all() else " with taper_terms='all'"
            return (
                f"Taper it more firmly, by halving taper={terms}; or use gwesp and gwdegree with "
                "lower decays."
            )
        terms = (
            "triangle, ttriple and kstar terms with gwesp and gwdegree, lower their decays, or add "
            "attribute terms that explain the clustering."
        )
        if self.unobserved:
            return f"Replace {terms}"
        is_curved = any(block.decay for block in self.dependents)
        return (
            f"{'Fix each decay and pass' if is_curved else 'Pass'} taper=2 to the model, which "
            f"keeps its networks near the observed statistics. Or replace {terms}"
        )

    def require_single_flips(self) -> None:
        if self.taper is not None:
            raise Unsupported("its taper makes each dyad depend on all the others")

    def with_targets(
        self, parameters: Parameters, given: Any, names: list[str]
    ) -> tuple["GraphFamily", Parameters]:
        """The family that matches these statistics, and parameters that start near its estimate."""
        targets, parameters = read_targets(self, parameters, given, names)
        eta, stream = parameters.natural(parameters.start), Streams(0).new()
        model = self.space, self.blocks, self.dyads
        aimed = type(self)(*model, self.data, {}, targets)
        for _ in range(_TARGET_ROUNDS):
            # A sweep is as long as the network is large, so each round makes longer ones.
            chain = aimed.chain(eta, aimed.data[0], stream)
            chain.run(aimed.new_summaries(1), _TARGET_SWEEPS)
            aimed = type(self)(*model, [chain.state()], {}, targets)
        return aimed.with_taper(
            self.taper and self.taper.moved_to(aimed.complete_total)
        ), parameters

    def __getstate__(self) -> dict[str, Any]:
        # The addresses of compiled terms mean nothing in another process.
        compiled = ("_terms", "_operations", "scanner")
        return {name: value for name, value in vars(self).items() if name not in compiled}

    @cached_property
    def _terms(self) -> TermTable:
        return term_table(self.dependents, self.dyads.n)

    @cached_property
    def _effects(self) -> Effects:
        return self.dyads.effects(np.flatnonzero(~self.dependent))

    @cached_property
    def _operations(self) -> Operations:
        return Operations(self.dependents, self.space.network_of, self.dyads.is_directed)

    @cached_property
    def empty_by_network(self) -> Array:
        """For each network, its statistics when it has no ties."""
        count = self.n_replicates
        empty = np.hstack([np.full((count, len(b.names)), b.empty, float) for b in self.blocks])
        empty[:, self.dependent] += self._operations.empty(self.dependent.sum())
        return empty

    @cached_property
    def _empty(self) -> Array:
        return self.empty_by_network.sum(axis=0)

    def empty_summary(self) -> Array:
        return self._empty

    @property
    def units(self) -> Array:
        """The smallest step of each statistic."""
        units = np.ones(len(self.dependent))
        units[~self.dependent] = self.dyads.units
        return units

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
        # How many free dyads each node is in does not depend on the formula, as classes do.
        space, free = self.space, self.dyads.free_degrees()
        return space.keeps_count, np.concatenate([space.lower, space.upper, free]).tobytes()

    def on_sites(self, states: States) -> tuple[Array, Array]:
        return np.concatenate(list(states)), starts_of(states)

    @cached_property
    def share_on(self) -> float:
        return float(self.dyads.are_free(self.data[0]).sum() / self.n_sites)

    @cached_property
    def _span(self) -> int:
        """The most by which the numbers of two nodes of one network differ."""
        network_of = self.space.network_of
        firsts = np.unique(network_of, return_index=True)[1]
        return int((np.arange(len(network_of)) - firsts[network_of]).max())

    def system(
        self, eta: Array, free: Array = NO_SITES, capacity: int | None = None
    ) -> GraphSystem:
        dyads, odds = self.dyads, self._odds
        if odds is None or odds[0] != eta.tobytes():
            dyadic = dyads.odds(eta, np.flatnonzero(~self.dependent), self._shift(eta))
            shares = local_shares(self.dependents, dyads.is_directed, self.space.is_two_mode)
            mean_degree = 2 * len(self.data[0]) / dyads.n
            found = odds_of(dyadic, eta[self.dependent], shares, mean_degree)
            odds = self._odds = eta.tobytes(), found
        most_ties = min(capacity or _capacity_for(self.data[0]), dyads.n * (self._span + 1))
        ties = no_ties(
            dyads.n,
            dyads.is_directed,
            most_ties,
            has_journal=self._operations.has_views,
            span=self._span,
            has_triads=odds[1].local_shares[0] > 0,
        )
        return GraphSystem(
            summary=self._empty.copy(),
            free=free,
            ties=ties,
            effects=self._effects,
            uniform_choice=dyads.uniform_choice,
            terms=self._terms,
            operators=self._operations.new(most_ties),
            odds=odds[1],
            penalty=penalty_of(self.taper),
            dependent_columns=np.flatnonzero(self.dependent),
            change=np.zeros(self.dependent.sum()),
            plans=np.empty(PLANS_SHAPE),
        )

    def _shift(self, eta: Array) -> float:
        """What the sample space adds to all the log-odds, as far as proposals should know."""
        return 0.0

    def is_spanned_by_toggles(self, eta: Array) -> bool:
        """Whether every toggle of a free dyad is sure to have a chance, given its own odds."""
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
        self, eta: Array, state: Array, free: Array, capacity: int | None = None
    ) -> GraphSystem:
        system = self.system(eta, free, capacity or _capacity_for(state))
        kernels.summarize(system, *self.on_sites([state]), self._empty, self.new_summaries(1))
        return system

    def run(self, eta: Array, task: Callable[[GraphSystem], None]) -> None:
        capacity = _capacity_for(self.data[0])
        while True:
            task(system := self.system(eta, capacity=capacity))
            if not system.ties.status[OVERFLOWED]:
                return
            capacity *= 2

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
            return GraphChain(self, eta, state, stream, None, NO_SITES, stop_on_runaway)
        free = NO_SITES if sites is None else sites
        return GraphChain(self, eta, state, stream, sweeps, free, stop_on_runaway)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self)

    def score_cost(self) -> float:
        if self.has_fixed_count or len(self.dependent) > _MAX_SCORED:
            return np.inf
        return self.scanner.visits / self.sweep_size

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        if sites is not None or not eta[self.dependent].any():
            return Modes()
        if self.bounded is not None:
            return self.bounded.other_modes(eta[:-1], states, seen[:, :, :-1], sites, run)
        search = ModeSearch(
            self,
            eta,
            states[0],
            np.concatenate(list(seen)),
            run,
            lambda reach: self.loaded_system(eta, states[0], NO_SITES, _capacity_for(reach)),
        )
        has_gaps = self.is_constrained or may_split_space(self.dependents, eta[self.dependent])
        if has_gaps or self.taper is not None:
            return search.by_weight(self.by_network(self))
        return search.by_blocks()

    @property
    def n_replicates(self) -> int:
        return int(self.space.network_of.max()) + 1

    def by_network(self, sampled: "GraphFamily") -> ByNetwork:
        """These statistics, on the data and the draws of a family with the same nodes."""
        return ByNetwork(self, sampled, self.space.network_of, self.empty_by_network)

    @property
    def _can_list_by_network(self) -> bool:
        return self.n_replicates > 1 and bool(
            self.dyads.is_tabled.all() or self.n_sites <= PAIRS_AT_ONCE
        )

    def observed_pseudo_likelihood(self) -> SumOverObservations:
        """For a list, with a score for each network."""
        if not self._can_list_by_network:
            return super().observed_pseudo_likelihood()
        self.require_single_flips()
        return self._regression_by_network()

    def _regression_by_network(self) -> Logistic:
        sites, weights = self.strata(self.data[0], self.unobserved.get(0, NO_SITES))
        order, starts = grouped(sites, self.space.network_of)
        regression = self._logistic(self.data[0], sites[order], weights[order])
        regression.starts = starts
        return regression

    def replicate_scores(self, eta: Array, run: Run) -> Array | None:
        if self._can_list_by_network and self.is_independent():
            return self.observed_pseudo_likelihood().scores(eta)
        parts = self.by_network(self)
        return parts.observed(eta, _SCORE_DRAWS, run) - parts.mean(eta, _SCORE_DRAWS, run)

    def replicate_variances(self, eta: Array, directions: Array, run: Run) -> Array:
        if self._can_list_by_network and not (self.is_constrained or self.taper):
            return self._regression_by_network().variances(eta, directions)
        draws = self.by_network(self).simulated(eta, _VARIANCE_DRAWS, run)
        return np.var([draw @ directions for draw in draws], axis=0)

    def observed_total(self) -> Array:
        return super().observed_total() if self.targets is None else self.targets.values

    @cached_property
    def complete_total(self) -> Array:
        if self.targets is None:
            return super().complete_total
        return np.nan_to_num(self.targets.values)

    def initial_strata(self) -> tuple[Array, Array]:
        if self.has_targets:
            raise Unsupported("it has target statistics in place of a network")
        return super().initial_strata()

    def is_independent(self) -> bool:
        return not self.has_targets and super().is_independent()

    def exact(self) -> Exact:
        if self.targets is None or self.dependents or self.is_constrained or self.taper:
            return super().exact()
        return Exact(self.targets.independent_normalizer, cost=0.0)

    def extremes(self) -> Array:
        if self.targets is not None:
            return self.targets.extremes()
        signs, unobserved = np.zeros(len(self.dependent)), self.unobserved.get(0, NO_SITES)
        signs[~self.dependent] = dyadic_extremes(self.dyads, self.data[0], unobserved)
        signs[self.dependent] = dependent_extremes(
            self, self.dependents, self.dyads, has_least_degrees=bool(self.space.lower.any())
        )
        return signs


class GraphChain(Chain):
    """Runs ``sweeps`` or, if that is None, the sampler for sparse graphs.

    Whenever it runs out of room for ties, it makes more and repeats the call.
    """

    def __init__(
        self,
        family: GraphFamily,
        eta: Array,
        state: Array,
        stream: Array,
        sweeps: Callable[..., None] | None,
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
        def work(stream: Array) -> None:
            if self.sweeps is None:
                metropolis_hastings(self.system, stream, out, thin, self.family.sweep_size)
            else:
                self.sweeps(self.system, stream, out, thin)

        self._attempt(out, work)

    def run_scored(self, out: Array, thin: int, scores: Array) -> None:
        def work(stream: Array) -> None:
            scores[:] = 0.0
            system, scan = self.system, self._scan
            if self.sweeps is None:
                scored_toggles(system, scan, stream, thin, self.family.sweep_size, out, scores)
                return
            for row, score in zip(out[:, None], scores[:, None], strict=True):
                self.sweeps(system, stream, row, thin)
                scored_toggles(system, scan, stream, 0, 0, row, score)

        self._attempt(out, work)

    def recentre(self, centre: Array) -> None:
        self.system.penalty.centre[:] = centre

    @cached_property
    def _scan(self) -> Scan:
        return self.family.scanner.scan(self.eta, self.system.free)

    def _attempt(self, out: Array, work: Callable[[Array], None]) -> None:
        while True:
            ties = self.system.ties
            before, stream = ties.sites[: ties.status[COUNT]].copy(), self.stream.copy()
            work(stream)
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
            old, capacity = self.system, 2 * len(ties.sites)
            self.system = self.family.loaded_system(self.eta, before, old.free, capacity)
            self.recentre(old.penalty.centre)

    def state(self) -> Array:
        ties = self.system.ties
        return np.sort(ties.sites[: ties.status[COUNT]])
