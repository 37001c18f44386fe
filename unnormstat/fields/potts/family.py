"""A Potts field on a lattice or graph, as an exponential family."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Exact, Modes, States, Unsupported
from unnormstat.core.run import Run
from unnormstat.fields.base_family import SiteFamily
from unnormstat.fields.checkerboard import fits_float32
from unnormstat.fields.modes import is_surely_disordered
from unnormstat.fields.potts.checkerboard import PottsCheckerboardChain
from unnormstat.fields.potts.cluster import PottsClusterChain
from unnormstat.fields.potts.modes import expansion_optimum, log_mass
from unnormstat.fields.potts.system import PottsSystem, code_surroundings, summarize_fields
from unnormstat.fields.potts.transfer import ANY, potts_transfer_matrix
from unnormstat.fields.sites import SiteGraph
from unnormstat.mcmc.discrete.conditionals import PottsLikeFamily
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import NO_SITES, strata_by
from unnormstat.mcmc.modes import Basin, new_basins

# The share of the critical coupling beyond which clusters mix faster than single sites.
_NEAR_CRITICAL = 0.92
# The least gap between phases, in β × agreements for each site; and a rival's, in log mass.
_MIN_LATENT, _RIVAL = 0.1, 5.0


class PottsFamily(SiteFamily, PottsLikeFamily):
    def __init__(
        self, graph: SiteGraph, n_levels: int, data: States, unobserved: dict[int, Array]
    ) -> None:
        self.n_levels = n_levels
        super().__init__(graph, data, unobserved)

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "PottsFamily":
        return PottsFamily(self.graph, self.n_levels, data, unobserved)

    def system(self, eta: Array, free: Array = NO_SITES) -> PottsSystem:
        fields, couplings = self.graph.split_levels(eta)
        starts, neighbours, kinds = self.graph.neighbours
        return PottsSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            weights=np.empty(self.n_levels),
            fields=fields,
            couplings=couplings,
            design=self.graph.design,
            starts=starts,
            neighbours=neighbours,
            kinds=kinds,
        )

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        fields, couplings = self.graph.split_levels(eta)
        pulls = self.graph.pulls(couplings)
        agreements = [(states == level).astype(float) @ pulls for level in range(self.n_levels)]
        return fields + np.stack(agreements, axis=2)

    def summarize(self, states: States) -> Array:
        out, graph = self.new_summaries(len(states)), self.graph
        summarize_fields(
            np.ascontiguousarray(states), self.n_levels, graph.design, graph.bonds, out
        )
        return out

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        graph, base = self.graph, self.graph.most_neighbours + 1
        n_digits = graph.n_kinds * self.n_levels
        if graph.design.shape[1] > 1 or self.n_levels * base**n_digits >= 2**63:
            return super().strata(state, unobserved)
        digits = self.n_levels * base ** np.arange(n_digits).reshape(graph.n_kinds, -1)
        codes, sites = np.empty(self.n_sites, np.int64), np.delete(self.all_sites(), unobserved)
        code_surroundings(state, graph.neighbours, digits, codes)
        return strata_by(codes[sites], sites)

    def _is_strong(self, couplings: Array) -> bool:
        """Whether the field is near its critical point, or past it.

        The rule is exact for the square lattice, where that point is log(1 + √K).
        """
        critical = np.log1p(2 * np.sqrt(self.n_levels) / max(self.graph.branching - 1, 1e-9))
        return bool(couplings.mean() > _NEAR_CRITICAL * critical or couplings.max() > 2.0)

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
        (fields, couplings), is_movable = self.graph.split_levels(eta), self.movable(sites)
        can_cluster = (couplings >= 0).all()
        if sampler == "cluster" and not can_cluster:
            raise Unsupported("sampler='cluster' needs every beta to be at least 0. Use 'auto'.")
        if sampler == "cluster" or (
            sampler == "auto" and can_cluster and self._is_strong(couplings)
        ):
            # Clusters alone are slow against uneven fields or fixed sites.
            local = NO_SITES if sites is None and len(fields) == 1 else np.flatnonzero(is_movable)
            system = self.loaded_system(eta, state, local)
            return PottsClusterChain(system, self.graph.bonds, is_movable, stream)
        if sampler != "metropolis" and self._layout and fits_float32(fields, couplings):
            layout = self._layout
            return PottsCheckerboardChain(layout, fields, couplings, state, is_movable, stream)
        return super().chain(eta, state, stream, sampler=sampler, sites=sites)

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        fields, couplings = self.graph.split_levels(eta)
        if is_surely_disordered(self.graph, couplings):
            return []
        starts = self.random_states(np.full(2, 10.0), rng)
        if len(fields) > 1:
            return [*starts, *self.constant_states(), fields.argmax(axis=1).astype(np.uint8)]
        # Clusters take any level that fills the field to any other.
        return [*starts, np.full(self.n_sites, fields.argmax(), np.uint8)]

    def landmarks(self, eta: Array) -> list[Array]:
        fields, couplings = self.graph.split_levels(eta)
        if (couplings < 0).any():
            return []
        fields = np.broadcast_to(fields, (self.n_sites, self.n_levels))
        ends, strengths = self.graph.bonds[:, :2], couplings[self.graph.bonds[:, 2]]
        best = [expansion_optimum(fields, ends, share * strengths) for share in (1.0, 0.5)]
        return list(self.from_vectors(np.array(best)))

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        if (eta[self.dependent] < 0).any():  # which clusters do not allow
            return CrossingFamily.jumping_chain(self, eta, state, stream, sites, jumps, bias)
        return super().jumping_chain(eta, state, stream, sites, jumps, bias)

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        couplings = eta[self.dependent]
        may_be_abrupt = self.n_levels > 2 and sites is None and (couplings >= 0).all()
        phases = None
        if may_be_abrupt and not is_surely_disordered(self.graph, couplings):
            phases = self._phases(eta, states[0], seen[0], run)
        return phases or super().other_modes(eta, states, seen, sites, run)

    def _phases(self, eta: Array, state: Array, seen: Array, run: Run) -> Modes | None:
        """The other phase, if one persists beside that of these draws. No jump leads there."""
        own, couplings = Basin(seen, seen @ eta, state), eta * self.dependent
        scattered = self.random_states(np.full(1, 10.0), run.generator())[0]
        filled = np.full(self.n_sites, np.bincount(state).argmax(), np.uint8)
        for other in new_basins(self, eta, [own], [scattered, filled], None, run):
            bonds = self.summarize([state, other.state]) @ couplings
            gap = bonds[1] - bonds[0]
            # Modes that differ only in where each level lies have about the same bonds.
            if abs(gap) > _MIN_LATENT * self.n_sites:
                ours, error = log_mass(self, eta, gap < 0, bonds.mean(), run)
                theirs, doubt = log_mass(self, eta, gap > 0, bonds.mean(), run)
                if theirs <= ours - _RIVAL - 2 * np.hypot(error, doubt):
                    return Modes(count=2)
                return Modes(
                    count=2,
                    rival="maps that one level fills" if gap > 0 else "maps of small patches",
                )
        return None

    def exact(self) -> Exact:
        return potts_transfer_matrix(self.graph, self.n_levels, self.patterns(ANY))
