"""An ERGM's sums over dyads: its pseudo-likelihood and score, and log Z where that is exact."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, SparseDesign, equal_groups
from unnormstat.core.family import Exact, Sample, States
from unnormstat.core.objectives import ChangeStatistics, Logistic, LogSumExp, SumOverObservations
from unnormstat.ergm.effects.classes import PAIRS_AT_ONCE
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.effects.strata import Strata, census, stratify
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.samplers.moves import Space
from unnormstat.ergm.samplers.scores import Scan
from unnormstat.ergm.samplers.system import dependent_changes
from unnormstat.ergm.terms.base import Dependent
from unnormstat.mcmc.discrete.family import NO_SITES, BinaryFamily, Deferred

# With fewer dyads than this, listing them all is quicker than stratifying.
_FEW_DYADS = 5000
_INITIAL_DYADS = 500_000
_MAX_DENSE_COLUMNS = 16
_MAX_PAIRED = 4_000_000
_PROBES, _MAX_PROBES = 9, 200_000


class DyadSums(BinaryFamily):
    """The part of ``GraphFamily`` that needs no chain."""

    dyads: Dyads
    dependents: list[Dependent]
    space: Space

    @cached_property
    def has_fixed_count(self) -> bool:
        """Whether every allowed network has the same number of ties."""
        return False

    def _stratified(self, state: Array, unobserved: Array) -> Strata:
        reaches = [block.reach for block in self.dependents]
        if None in reaches:
            return stratify(self.dyads, state, unobserved, 2, [np.arange(self.dyads.n)], False)
        labels = [block.labels for block in self.dependents if block.labels is not None]
        uses_degrees = any(block.uses_degrees for block in self.dependents)
        reach = max([0, *(reach or 0 for reach in reaches)])
        return stratify(self.dyads, state, unobserved, reach, labels, uses_degrees)

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        has_reach = all(block.reach is not None for block in self.dependents)
        if self.n_sites < _FEW_DYADS or (self.n_sites <= PAIRS_AT_ONCE and not has_reach):
            return super().strata(state, unobserved)
        strata = self._stratified(state, unobserved)
        if self.n_sites <= min(4 * strata.classes.n_pairs, PAIRS_AT_ONCE):
            return super().strata(state, unobserved)
        return strata.whole()

    def initial_strata(self) -> tuple[Array, Array]:
        """The data's strata, or where those are many, a weighted sample of them."""
        state, unobserved = self.data[0], self.unobserved.get(0, NO_SITES)
        size = max(_INITIAL_DYADS, 10 * self.dyads.n, len(self.dyads.counts))
        if self.n_sites <= 2 * size:
            return self.strata(state, unobserved)
        strata = self._stratified(state, unobserved)
        return strata.sampled(size) if strata.classes.n_pairs > 2 * size else strata.whole()

    def sparse_changes(self, state: Array, sites: Array) -> sparse.csr_array:
        """δ at these sites, without a cell for each node's effect in each row."""
        dependent = np.empty((len(sites), self.dependent.sum()))
        if self.dependents:
            system = self.loaded_system(self.no_parameters, state, NO_SITES)
            dependent_changes(system, sites, dependent)
        both = sparse.hstack([self.dyads.values_at(sites), sparse.csr_array(dependent)], "csr")
        columns = np.argsort(self.dependent, kind="stable")
        return sparse.csr_array((both.data, columns[both.indices], both.indptr), both.shape)

    @property
    def _is_sparse(self) -> bool:
        return int(np.sum(~self.dyads.is_tabled)) > _MAX_DENSE_COLUMNS

    def _logistic(self, state: Array, sites: Array, weights: Array) -> Logistic:
        starts = np.array([0, len(sites)])
        if self._is_sparse:
            rows = SparseDesign(self.sparse_changes(state, sites))
            return Logistic(rows, np.isin(sites, state), weights, starts)
        changes, values = self.changes([state], [sites])
        return Logistic(Design(changes), values, weights, starts)

    def initial_objective(self) -> SumOverObservations:
        return self._logistic(self.data[0], *self.initial_strata())

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        if self.dyads.is_tabled.all():
            return super().pseudo_likelihood(states, unobserved)
        self.require_single_flips()
        omitted = unobserved or {}
        strata = [self._stratified(x, omitted.get(k, NO_SITES)) for k, x in enumerate(states)]
        strata[0].check_size()
        if len(states) == 1 and strata[0].size <= 2 * PAIRS_AT_ONCE:
            return self._logistic(states[0], *strata[0].whole())

        def parts(k: int) -> Iterator[Logistic]:
            return (self._logistic(states[k], *part) for part in strata[k].in_parts())

        return InParts(parts, np.ones(len(states)))

    def change_statistics(self, sample: Sample) -> ChangeStatistics:
        if isinstance(regression := self.pseudo_likelihood_of(sample), InParts):
            regression = BinaryFamily.pseudo_likelihood(self, sample.states, sample.unobserved)
        return ChangeStatistics.of(regression)

    def is_independent(self) -> bool:
        return self.dyads.is_countable and super().is_independent()

    @property
    def bridged(self) -> Array:
        if self.dyads.is_countable:
            return self.dependent
        return self.marking(self.dyads.forms.is_by_node) | self.dependent

    def marking(self, dyadic: Array) -> Array:
        """From marks on the dyad-independent statistics to marks on all of them."""
        marks = np.zeros(len(self.dependent), bool)
        marks[~self.dependent] = dyadic
        return marks

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        # Each dyad that may change adds log(1 + odds) to the energy of the graph that lacks it.
        dyads, own, k = self.dyads, eta[~self.dependent], observation or 0
        energy = float(self.observed[k] @ eta)
        if observation is not None:
            return energy + np.logaddexp(0.0, dyads.values_at(self.unobserved[k]) @ own).sum()
        ties, wanted = self.data[k], own != 0
        energy -= (dyads.values_at(ties[dyads.are_free(ties)]) @ own).sum()
        for values, counts in census(dyads, wanted):
            energy += counts @ np.logaddexp(0.0, values @ own[wanted])
        return float(energy)

    def exact(self) -> Exact:
        dyads = self.dyads
        self.require_single_flips()
        if not self.dependents:
            self._stratified(self.data[0], NO_SITES).check_size()
        # Ordinary models of this kind are sampled in moments, so only slower ones need it.
        is_slow = not dyads.is_tabled.all() or any(block.recipe for block in self.dependents)
        has_pairs = dyads.is_directed and dyads.are_all_free and is_slow
        if not has_pairs or self.unobserved or self.n_sites > _MAX_PAIRED:
            return super().exact()
        if not all(block.is_reciprocal for block in self.dependents):
            return super().exact()
        normalizer = Deferred(
            lambda: over_pairs_of_nodes(self.all_sites(), self.sparse_changes, self.empty_summary())
        )
        return Exact(normalizer, cost=200.0 * self.n_sites)


class Scanner:
    """Chooses how a chain finds its graph's pseudo-likelihood score, and says what that costs."""

    def __init__(self, family: DyadSums) -> None:
        self._family, space = family, family.space
        dyads, ties, blocks = family.dyads, family.data[0], family.dependents
        reach = max([1, *(3 if block.reach is None else block.reach for block in blocks)])
        self._reach = min(reach, 2)
        # Otherwise far dyads are all typical, and the sample is only a safeguard.
        far_ones_differ = (
            reach > 2
            or dyads.forms.is_by_node.any()
            or (space.upper < dyads.n).any()
            or any(block.uses_degrees or block.labels is not None for block in blocks)
        )
        self._n_sampled = 16 + (len(ties) if far_ones_differ else len(ties) // 16)

        degrees = np.bincount(np.concatenate(nodes_of(ties)), minlength=1).astype(float)
        near = len(ties) + (degrees @ (degrees - 1) / 2 if self._reach == 2 else 0)
        sparse = near * (1 + dyads.is_directed) + len(dyads.forms.listed) + 2 * self._n_sampled
        self._visits_all = family.n_sites < 1.5 * sparse or len(dyads.counts) > _MAX_PROBES
        #: About how many dyads a scan evaluates.
        self.visits = float(family.n_sites if self._visits_all else sparse)

    @cached_property
    def _typical_changes(self) -> Array:
        """δ for each class pair. Medians pass over the few probes that are near or listed."""
        family, dyads = self._family, self._family.dyads
        pairs = np.flatnonzero(dyads.is_free)
        each = min(_PROBES, _MAX_PROBES // len(pairs))
        sites = dyads.classes.sample(np.repeat(pairs, each), np.random.default_rng(0))
        probed = family.sparse_changes(family.data[0], sites).toarray()
        changes = np.zeros((len(dyads.counts), probed.shape[1]))
        changes[pairs] = np.median(probed.reshape(len(pairs), each, -1), axis=1)
        changes[:, family.dependent] = np.median(probed[:, family.dependent], axis=0)
        return changes

    def scan(self, eta: Array, free: Array) -> Scan:
        """For a chain that moves the sites ``free``, or all of them if that is empty."""
        dyads = self._family.dyads
        if len(free) or self._visits_all:
            sites, reach = free if len(free) else dyads.free_sites, 0
            typical, total = np.zeros((0, len(eta))), np.zeros(len(eta))
        else:
            sites, reach = dyads.forms.listed, self._reach
            typical = self._typical_changes * expit(self._typical_changes @ eta)[:, None]
            total = dyads.counts @ typical
        return Scan(
            sites=sites,
            reach=reach,
            n_sampled=self._n_sampled,
            typical=typical,
            typical_total=total,
            lower=self._family.space.lower,
            upper=self._family.space.upper,
            seen_from=np.empty(dyads.n, np.int32),
            heads=np.empty(dyads.n, np.int32),
            change=np.empty(len(eta)),
        )


# Sums over dyads that are too many, or too wide, to hold as a plain matrix.


@dataclass(frozen=True)
class InParts(SumOverObservations):
    """A regression whose rows are made anew for each η, so that few are ever held."""

    #: The parts of observation k.
    parts: Callable[[int], Iterable[SumOverObservations]]
    weights: Array
    _last: dict[bytes, tuple[float, Array, Array]] = field(default_factory=dict)

    def _sums(self, eta: Array) -> tuple[float, Array, Array]:
        """The value, the scores and the information, since making the rows is the main cost."""
        if eta.tobytes() not in self._last:
            value, scores = 0.0, np.zeros((len(self.weights), len(eta)))
            information = np.zeros((len(eta), len(eta)))
            for k, weight in enumerate(self.weights):
                for part in self.parts(k):
                    own, gradient = part.covering(eta).evaluate(eta)
                    value += weight * own
                    scores[k] += weight * gradient
                    information += weight * part.information(eta)
            self._last.clear()
            self._last[eta.tobytes()] = value, scores, information
        return self._last[eta.tobytes()]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, scores, _ = self._sums(eta)
        return value, scores.sum(axis=0)

    def information(self, eta: Array) -> Array:
        return self._sums(eta)[2].copy()

    def scores(self, eta: Array) -> Array:
        return self._sums(eta)[1].copy()

    def weighted(self, weights: Array) -> "InParts":
        return replace(self, weights=self.weights * weights, _last={})


def over_pairs_of_nodes(
    dyads: Array, changes: Callable[[Array, Array], sparse.csr_array], empty: Array
) -> LogSumExp:
    """log Z where a tie depends only on its reverse, as in Holland and Leinhardt's (1981) p1.

    Pairs of nodes are then independent, each with four states. ``changes(state, sites)`` gives δ,
    and ``empty`` is T with no ties, which makes a last group of one state.
    """
    tails, heads = nodes_of(dyads)
    there, back = dyads[tails < heads], site_of(heads, tails)[tails < heads]
    one_way = changes(NO_SITES, there)
    neither = sparse.csr_array(one_way.shape)
    states = [neither, one_way, changes(NO_SITES, back), one_way + changes(there, back)]
    by_pair = np.arange(4 * len(there)).reshape(4, -1).T.ravel()
    stacked = sparse.vstack([*states, sparse.csr_array(empty[None])], format="csr")
    rows = SparseDesign(stacked[np.r_[by_pair, len(by_pair)]])
    return LogSumExp(rows, starts=np.r_[equal_groups(len(by_pair), 4), len(rows)])
