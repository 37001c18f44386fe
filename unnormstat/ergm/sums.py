"""An ERGM's sums over dyads: its pseudo-likelihood, its initial estimate, and log Z where that "
"is exact."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, SparseDesign
from unnormstat.core.family import Exact, Sample, States
from unnormstat.core.objectives import ChangeStatistics, Logistic, SumOverObservations
from unnormstat.ergm.effects.classes import PAIRS_AT_ONCE
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.effects.strata import Strata, census, stratify
from unnormstat.ergm.likelihoods import InParts, over_pairs_of_nodes
from unnormstat.ergm.samplers.system import dependent_changes
from unnormstat.ergm.terms.base import Dependent
from unnormstat.mcmc.discrete.family import NO_SITES, BinaryFamily, Deferred

# With fewer dyads than this, listing them all is quicker than stratifying.
_FEW_DYADS = 5000
_INITIAL_DYADS = 500_000
_MAX_DENSE_COLUMNS = 16
_MAX_PAIRED = 4_000_000


class DyadSums(BinaryFamily):
    """The part of ``GraphFamily`` that needs no chain."""

    dyads: Dyads
    dependents: list[Dependent]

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
