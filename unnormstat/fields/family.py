"""An Ising field on a lattice or graph, as an exponential family."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Exact, States
from unnormstat.fields.base_family import SiteFamily
from unnormstat.fields.checkerboard import CheckerboardChain, fits_float32
from unnormstat.fields.cluster import ClusterChain
from unnormstat.fields.modes import is_surely_disordered, most_probable
from unnormstat.fields.system import (
    FieldSystem,
    count_surroundings,
    odds_tables,
    summarize_fields,
)
from unnormstat.fields.transfer import EITHER, transfer_matrix
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.mcmc.discrete.conditionals import IsingFamily
from unnormstat.mcmc.discrete.family import NO_SITES

# tanh(β/2) × branching is 1.24 at the square lattice's critical point, and 1.07 at β = 0.75.
_NEAR_CRITICAL = 1.05


class FieldFamily(SiteFamily, IsingFamily):
    def with_data(self, data: States, unobserved: dict[int, Array]) -> "FieldFamily":
        return FieldFamily(self.graph, data, unobserved)

    def system(self, eta: Array, free: Array = NO_SITES) -> FieldSystem:
        x, graph = np.zeros(self.n_sites, np.uint8), self.graph
        terms = graph.split(eta)
        fixed = graph.design, *graph.neighbours, *odds_tables(*terms, graph.most_neighbours)
        return FieldSystem(x, self.empty_summary(), free, *terms, *fixed)

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        """As for a Potts field of two levels."""
        return np.pad(self.site_log_odds(eta, states)[..., None], [(0, 0), (0, 0), (1, 0)])

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        fields, couplings = self.graph.split(eta)
        return fields + (2.0 * states - 1.0) @ self.graph.pulls(couplings)

    def summarize(self, states: States) -> Array:
        out = self.new_summaries(len(states))
        summarize_fields(np.ascontiguousarray(states), self.graph.design, self.graph.bonds, out)
        return out

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        grid = self.graph.grid
        if grid is None or self.graph.design.shape[1] > 1:
            return super().strata(state, unobserved)
        counts, examples = np.zeros((2, (2 * grid.neighbors + 1) ** 2, 2), np.int64)
        is_observed = observed_mask((1, self.n_sites), {0: unobserved})[0]
        neighbours = self.graph.neighbours
        count_surroundings(state, is_observed, neighbours, grid.neighbors, counts, examples)
        return examples[counts > 0], counts[counts > 0].astype(float)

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
        fields, couplings = self.graph.split(eta)
        is_movable = self.movable(sites)
        strength = np.tanh(np.abs(couplings).mean() / 2) * self.graph.branching
        is_strong = strength > _NEAR_CRITICAL or np.abs(couplings).max() > 2.0
        if sampler == "cluster" or (sampler == "auto" and is_strong):
            # Clusters alone are slow against uneven fields, fixed sites or frustration.
            is_plain = sites is None and (couplings >= 0).all() and np.ptp(fields) == 0
            local = NO_SITES if is_plain else np.flatnonzero(is_movable)
            system = self.loaded_system(eta, state, local)
            return ClusterChain(system, self.graph.bonds, is_movable, stream)
        if sampler != "metropolis" and self._layout and fits_float32(fields, couplings):
            return CheckerboardChain(self._layout, fields, couplings, state, is_movable, stream)
        return super().chain(eta, state, stream, sampler=sampler, sites=sites)

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        fields, couplings = self.graph.split(eta)
        if is_surely_disordered(self.graph, couplings):
            return []
        starts = self.constant_states()
        if fields.min() < 0 < fields.max():
            starts.append((fields > 0).astype(np.uint8))
        if (couplings < 0).any():
            starts += self.random_states(np.full(2, 10.0), rng)
        return starts

    def landmarks(self, eta: Array) -> list[Array]:
        fields, couplings = self.graph.split(eta)
        if (couplings < 0).any():
            return []
        # The most probable field, and those of weaker couplings, which entropy may favour.
        ends, strengths = self.graph.bonds[:, :2], couplings[self.graph.bonds[:, 2]]
        return [most_probable(fields, ends, share * strengths) for share in (1.0, 0.5, 0.25)]

    def exact(self) -> Exact:
        return transfer_matrix(self.graph, self.patterns(EITHER))
