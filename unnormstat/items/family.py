"""The pairwise Ising model as an exponential family. A state is its own summary."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unnormstat._jit.decorators import implements
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, SparseDesign, equal_groups
from unnormstat.core.family import Chain, Exact, Sample, States, Unsupported
from unnormstat.core.objectives import ChangeStatistics, SumOverObservations
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.items.base_family import TableFamily, leading_axes
from unnormstat.items.chain import FixedPoint, PairChain, fixed_point
from unnormstat.items.existence import refuse_constant_items, refuse_empty_cells, refuse_too_wide
from unnormstat.items.objectives import PairEnumeration, PairPseudoLikelihood
from unnormstat.items.rows import PairRows, Pairs
from unnormstat.mcmc.discrete.conditionals import IsingFamily
from unnormstat.mcmc.discrete.family import MAX_ENUMERATED_SITES, NO_SITES
from unnormstat.mcmc.discrete.primitives import count_flip, log_odds, toggle


class PairSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    #: Each item's log-odds given the rest, kept up to date.
    local_fields: Array
    #: In the 0/1 coding.
    couplings: Array


@implements(log_odds, PairSystem)
def _log_odds(system: PairSystem, site: int) -> float:
    return system.local_fields[site]


@implements(count_flip, PairSystem)
def _count_flip(system: PairSystem, site: int) -> None:
    system.summary[site] = system.x[site] ^ 1


@implements(toggle, PairSystem)
def _toggle(system: PairSystem, site: int) -> None:
    sign, couplings = 1.0 - 2.0 * system.x[site], system.couplings[site]
    system.x[site] ^= 1
    for other in range(len(couplings)):
        system.local_fields[other] += sign * couplings[other]


class PairFamily(TableFamily, IsingFamily):
    remedy = "Use a stronger ridge penalty, or allow fewer pairs with graph=."

    def __init__(
        self, pairs: Pairs, items: list[str], data: States, unobserved: dict[int, Array]
    ) -> None:
        super().__init__(items, data, unobserved)
        self.pairs = pairs
        self.dependent = np.arange(pairs.width) >= pairs.n_items
        self._latest: tuple[bytes, Array, Array, FixedPoint | None] | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "PairFamily":
        return PairFamily(self.pairs, self.items, data, unobserved)

    def with_couplings(self, is_kept: Array) -> "PairFamily":
        """The family of just the marked couplings, without weights."""
        pairs = replace(
            self.pairs, first=self.pairs.first[is_kept], second=self.pairs.second[is_kept]
        )
        return PairFamily(pairs, self.items, self.data, self.unobserved)

    def _binary(self, eta: Array) -> tuple[Array, Array, FixedPoint | None]:
        """The fields and couplings in the 0/1 coding, which many chains share."""
        latest, key = self._latest, eta.tobytes()
        if latest is None or latest[0] != key:
            (fields, couplings), off = self.pairs.split(eta), self.pairs.off
            binary = (1 - off) * (fields + off * couplings.sum(axis=0)), (1 - off) ** 2 * couplings
            latest = self._latest = key, *binary, fixed_point(*binary)
        return latest[1:]

    def system(self, eta: Array, free: Array = NO_SITES) -> PairSystem:
        (fields, couplings, _), x = self._binary(eta), self.empty_summary()
        return PairSystem(x, x.copy(), free, fields.copy(), couplings)

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        fields, couplings, _ = self._binary(eta)
        return states @ couplings + fields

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
        model = self._binary(eta)[2]
        if sampler == "metropolis" or model is None:
            return super().chain(eta, state, stream, sampler=sampler, sites=sites)
        return PairChain(model, state, self.all_sites() if sites is None else sites, stream)

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        """Also each way of taking sides along the couplings' leading axes."""
        axes = leading_axes(self._binary(eta)[1])
        sides = [axis > 0.25 * np.abs(axis).max() for axis in axes]
        return [*self.from_vectors(np.array(sides)), *super().far_states(eta, rng)]

    def loaded_system(self, eta: Array, state: Array, free: Array) -> PairSystem:
        system = self.system(eta, free)
        system.x[:] = system.summary[:] = state
        system.local_fields[:] += system.couplings @ state
        return system

    def rows(self, summaries: Array) -> Design:
        return PairRows(summaries, self.pairs)

    def observed_total(self) -> Array:
        values = self.pairs.values(self.data) * self.is_seen
        return self.pairs.join(self.weights @ values, values.T * self.weights @ values)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        states = np.asarray(states)
        return PairPseudoLikelihood(
            self.pairs, states, observed_mask(states.shape, unobserved or {})
        )

    def change_statistics(self, sample: Sample) -> ChangeStatistics:
        states, pairs, d = np.asarray(sample.states), self.pairs, self.n_sites
        items, partners = np.nonzero(pairs.index >= 0)
        others = np.where(items == partners, 1.0, pairs.values(states)[:, partners])
        ends = np.cumsum(np.tile(np.bincount(items), len(states)))
        cells = (
            others.ravel() * (1.0 - pairs.off),
            np.tile(pairs.index[items, partners], len(states)),
        )
        design = SparseDesign(csr_array((*cells, np.r_[0, ends]), (states.size, pairs.width)))
        weights = np.ones(len(states)) if sample.weights is None else sample.weights
        weights = weights[:, None] * observed_mask(states.shape, sample.unobserved)
        return ChangeStatistics(
            design, states.ravel(), weights.ravel(), equal_groups(states.size, d)
        )

    def exact(self) -> Exact:
        if self.n_sites > MAX_ENUMERATED_SITES:
            raise Unsupported(
                f"enumeration is limited to {MAX_ENUMERATED_SITES} items, and there are "
                f"{self.n_sites}"
            )
        completions = sum(2.0 ** len(sites) for sites in self.unobserved.values())
        if completions > 2**MAX_ENUMERATED_SITES:
            raise Unsupported(f"the missing answers have {completions:.2g} completions, too many")
        cost = 2.0**self.n_sites * self.n_sites * 4 + completions * self.pairs.width**2 / 20
        return Exact(PairEnumeration(self.pairs), cost, self.enumerated_completions)

    def answers(self) -> tuple[Array, Array]:
        """Marks the cells known to be on, and those known to be off."""
        is_seen = self.is_seen
        return (self.data == 1) & is_seen, (self.data == 0) & is_seen

    def check_estimable(self, penalized: bool) -> None:
        refuse_too_wide(self.pairs.width)
        on, off = self.answers()
        refuse_constant_items(on, off, self.items)
        if not penalized:
            refuse_empty_cells(on, off, self.items, self.pairs)
