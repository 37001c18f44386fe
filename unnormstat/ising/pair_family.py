"""The pairwise Ising model as an exponential family. A state is its own summary."""

from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError, listing
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.jit import implements
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.rows import Rows
from unnormstat.ising.pair_objectives import PairEnumeration, PairPseudoLikelihood
from unnormstat.ising.pair_rows import PairRows, Pairs
from unnormstat.ising.values import observed_mask
from unnormstat.sampling.binary import MAX_ENUMERATED_SITES, NO_SITES, BinaryFamily
from unnormstat.sampling.primitives import count_flip, log_odds, toggle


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


class PairFamily(BinaryFamily):
    summary_type = np.uint8
    remedy = "Pass a penalty such as ridge=1, or allow fewer pairs with graph=."
    data: Array

    def __init__(
        self, pairs: Pairs, items: list[str], data: States, hidden: dict[int, Array]
    ) -> None:
        self.pairs, self.items, self.data, self.hidden = pairs, items, np.asarray(data), hidden
        self.n_sites = self.sweep_size = pairs.n_items
        self.dependent = np.arange(pairs.width) >= pairs.n_items
        self._binary: tuple[bytes, Array, Array] | None = None

    def with_data(self, data: States, hidden: dict[int, Array]) -> "PairFamily":
        return PairFamily(self.pairs, self.items, data, hidden)

    def system(self, eta: Array, free: Array = NO_SITES) -> PairSystem:
        binary = self._binary
        if binary is None or binary[0] != eta.tobytes():
            (fields, couplings), off = self.pairs.split(eta), self.pairs.off
            fields = (1 - off) * (fields + off * couplings.sum(axis=0))
            binary = self._binary = eta.tobytes(), fields, (1 - off) ** 2 * couplings
        x = self.empty_summary()
        return PairSystem(x, x.copy(), free, binary[1].copy(), binary[2])

    def loaded_system(self, eta: Array, state: Array, free: Array) -> PairSystem:
        system = self.system(eta, free)
        system.x[:] = system.summary[:] = state
        system.local_fields[:] += system.couplings @ state
        return system

    def empty_summary(self) -> Array:
        return np.zeros(self.n_sites, np.uint8)

    def summarize(self, states: States) -> Array:
        return np.array(states, np.uint8)

    def origins(self, states: States) -> Array:
        return self.summarize(states)

    def states_from(self, summaries: Array) -> States:
        return summaries

    def rows(self, summaries: Array) -> Rows:
        return PairRows(summaries, self.pairs)

    def observed_total(self) -> Array:
        values = self.pairs.values(self.data) * observed_mask(self.data.shape, self.hidden)
        return self.pairs.join(values.sum(axis=0), values.T @ values)

    def pseudo_likelihood(
        self, states: States, hidden: dict[int, Array] | None = None
    ) -> SumOverObservations:
        states = np.asarray(states)
        return PairPseudoLikelihood(self.pairs, states, observed_mask(states.shape, hidden or {}))

    def exact(self) -> Exact:
        if self.n_sites > MAX_ENUMERATED_SITES:
            raise Unsupported(
                f"enumeration is limited to {MAX_ENUMERATED_SITES} items, and there are "
                f"{self.n_sites}"
            )
        completions = sum(2.0 ** len(sites) for sites in self.hidden.values())
        if completions > 2**MAX_ENUMERATED_SITES:
            raise Unsupported(f"the missing answers have {completions:.2g} completions, too many")
        cost = 2.0**self.n_sites * self.n_sites * 4 + completions * self.pairs.width**2 / 20
        return Exact(PairEnumeration(self.pairs), cost, self.enumerated_completions)

    def check_estimable(self, penalized: bool) -> None:
        is_seen = observed_mask(self.data.shape, self.hidden)
        on, off = ((self.data == 1) & is_seen) * 1.0, ((self.data == 0) & is_seen) * 1.0
        constant = np.flatnonzero(~on.any(axis=0) | ~off.any(axis=0))
        if len(constant):
            raise NoEstimateError(
                f"These columns are constant: {listing(repr(self.items[k]) for k in constant)}. "
                "Their fields h have infinite estimates, with or without a penalty such as "
                "ridge=1, which acts on the couplings only. Remove them."
            )
        if penalized:
            return
        first, second = self.pairs.first, self.pairs.second
        cells = np.array([(a.T @ b)[first, second] for a in (off, on) for b in (off, on)]) == 0
        # With missing answers, rows that show only one of the two may keep the estimate finite.
        is_complete = np.asarray(is_seen.all(axis=0))
        is_doomed = cells.any(axis=0) & is_complete[first] & is_complete[second]
        causes = []
        for k in np.flatnonzero(is_doomed):
            a, b = self.items[first[k]], self.items[second[k]]
            cell = int(cells[:, k].argmax())
            if cells[1, k] and cells[2, k]:
                causes.append(f"{a!r} and {b!r} are duplicates")
            else:
                values = ("off", "on")
                causes.append(f"{a!r} is never {values[cell // 2]} with {b!r} {values[cell % 2]}")
        if causes:
            raise NoEstimateError(
                f"Some pairs have an empty cell in their 2×2 table: {listing(causes, 5)}. Without "
                "a penalty their couplings have infinite estimates. Pass ridge=1, or remove a "
                "column from each pair."
            )
