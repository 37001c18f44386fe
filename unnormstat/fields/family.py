"""A field on a lattice or a graph, as an exponential family."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.family import Chain, Exact, Modes, States, Unsupported
from unnormstat.core.run import Run
from unnormstat.fields.kernels.checkerboard import fits_float32
from unnormstat.fields.kernels.choice import Kernels
from unnormstat.fields.kernels.cluster import ClusterChain
from unnormstat.fields.kernels.transfer import ANY
from unnormstat.fields.modes import JumpingChain, is_surely_disordered, other_phase, patches
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.mcmc.discrete.conditionals import (
    PottsLikeFamily,
    level_probabilities,
    site_probabilities,
)
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.mcmc.discrete.primitives import System


class FieldFamily(PottsLikeFamily):
    """T has each column of the design summed over each level but the first, and sums over bonds."""

    data: Array
    samplers = ("gibbs", "metropolis", "cluster")
    remedy = (
        "Add covariates for any large-scale trend, or use a coarser grid. In an ALAAM, add "
        "activity, or sender and receiver; or leave out a contagion term."
    )

    def __init__(self, kernels: Kernels, data: States, unobserved: dict[int, Array]) -> None:
        self.kernels, self.graph = kernels, kernels.graph
        self.n_levels, self.is_binary = kernels.n_levels, kernels.is_binary
        self.noise = "bernoulli" if self.is_binary else "independent"
        self.data, self.unobserved = np.asarray(data), unobserved
        self.n_sites = self.sweep_size = self.graph.n_sites
        self._n_sums = self.graph.design.shape[1] * (self.n_levels - 1)
        n_couplings = self.graph.tally.loadings.shape[1]
        self.dependent = self.graph.in_order(
            np.zeros(self._n_sums, bool), np.ones(n_couplings, bool)
        )

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "FieldFamily":
        return FieldFamily(self.kernels, data, unobserved)

    def system(self, eta: Array, free: Array = NO_SITES) -> System:
        return self.kernels.system(eta, self.empty_summary(), free)

    def loaded_system(self, eta: Array, state: Array, free: Array) -> System:
        return self.system(eta, free)._replace(x=state.copy(), summary=self.summarize([state])[0])

    def summarize(self, states: States) -> Array:
        out = self.new_summaries(len(states))
        self.kernels.summarize(np.ascontiguousarray(states), out)
        return out

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        return self.kernels.log_odds(eta, states)

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        return self.kernels.log_weights(eta, states)

    def probabilities(self, eta: Array, seed: Seed, sampler: str = "auto") -> Array:
        """Given the other observed sites, by replicate, site and level: if binary, only on."""
        if self.is_binary:
            return site_probabilities(self, eta, seed, sampler)[..., None]
        return level_probabilities(self, eta, seed, sampler)

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        return self.kernels.strata(state, unobserved) or super().strata(state, unobserved)

    @cached_property
    def windows(self) -> Array | None:
        windows = None if self.graph.grid is None else self.graph.grid.windows()
        return windows if windows is not None and len(windows) else None

    def empty_summary(self) -> Array:
        graph, tally = self.graph, self.graph.tally
        of_bonds = tally.both_off * graph.bond_counts @ tally.loadings
        return graph.in_order(np.zeros(self._n_sums), of_bonds)

    def _observed_range(self) -> tuple[Array, Array, Array]:
        """T over the observed sites and bonds, and the least and most that it could be."""
        graph, data, tally = self.graph, self.data, self.graph.tally
        design, (first, second, kinds) = graph.design, graph.bonds.T
        is_seen = observed_mask(data.shape, self.unobserved)
        seen_bonds = is_seen[:, first] & is_seen[:, second]
        is_counted = seen_bonds & (data[:, first] == data[:, second])
        if not tally.both_off:
            is_counted &= data[:, first] == 1

        def by_coupling(is_bond: Array) -> Array:
            return np.bincount(kinds, is_bond.sum(axis=0), graph.n_kinds) @ tally.loadings

        seen, others = is_seen.sum(axis=0), range(1, self.n_levels)
        sums = [((data == level) & is_seen).sum(axis=0) @ design for level in others]
        least, most = seen @ np.minimum(design, 0), seen @ np.maximum(design, 0)
        counted = by_coupling(is_counted)
        return (
            graph.in_order(np.transpose(sums).ravel(), counted),
            graph.in_order(least.repeat(len(others)), 0 * counted),
            graph.in_order(most.repeat(len(others)), by_coupling(seen_bonds)),
        )

    def observed_total(self) -> Array:
        return self._observed_range()[0]

    def extremes(self) -> Array:
        total, least, most = self._observed_range()
        slack = 1e-13 * (most - least)
        signs = (total >= most - slack).astype(float) - (total <= least + slack)
        # Observed neighbours may all agree while sites on either side of a gap do not.
        return np.where(self.dependent & bool(self.unobserved), 0.0, signs)

    def exact(self) -> Exact:
        if self.graph.own_tally is not None:  # the transfer matrix counts agreements
            return super().exact()
        is_seen = observed_mask(self.data.shape, self.unobserved)
        patterns = [np.where(is_seen[k], self.data[k], np.uint8(ANY)) for k in self.unobserved]
        return self.kernels.transfer_matrix(patterns)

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
        kernels, is_movable = self.kernels, np.full(self.n_sites, sites is None)
        if sites is not None:
            is_movable[sites] = True
        fields, couplings = kernels.split(eta)
        can_cluster = kernels.can_cluster(couplings)
        if sampler == "cluster" and not can_cluster:
            raise Unsupported("sampler='cluster' needs every beta to be at least 0. Use 'auto'.")
        if sampler == "cluster" or (
            sampler == "auto" and can_cluster and kernels.is_strong(couplings)
        ):
            # Clusters alone are slow against uneven fields, fixed sites or frustration.
            is_plain = sites is None and (couplings >= 0).all() and kernels.is_even(fields)
            local = NO_SITES if is_plain else np.flatnonzero(is_movable)
            system = self.loaded_system(eta, state, local)
            return kernels.cluster_chain(system, self.graph.bonds, is_movable, stream)
        if sampler != "metropolis" and kernels.layout and fits_float32(fields, couplings):
            board = kernels.layout, fields, couplings
            return kernels.checkerboard_chain(*board, state, is_movable, stream)
        return super().chain(eta, state, stream, sampler=sampler, sites=sites)

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        if is_surely_disordered(self.graph, self.kernels.split(eta)[1]):
            return []
        return self.kernels.far_states(self, eta, rng)

    def landmarks(self, eta: Array) -> list[Array]:
        kernels = self.kernels
        fields, couplings = kernels.split(eta)
        if (couplings < 0).any():
            return []
        by_level = kernels.by_level(fields)
        return [kernels.most_probable(by_level, s * couplings) for s in kernels.landmark_shares]

    def separable_parts(self, sites: Array) -> Array:
        return patches(self.graph, sites)

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        if not self.kernels.can_cluster(self.kernels.split(eta)[1]):
            return super().jumping_chain(eta, state, stream, sites, jumps, bias)
        clusters = self.chain(eta, state, stream, sampler="cluster", sites=sites)
        return JumpingChain(cast(ClusterChain, clusters), jumps)

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        couplings = self.kernels.split(eta)[1]
        may_be_abrupt = self.n_levels > 2 and sites is None and (couplings >= 0).all()
        phases = None
        if may_be_abrupt and not is_surely_disordered(self.graph, couplings):
            phases = other_phase(self, eta, states[0], seen[0], run)
        return phases or super().other_modes(eta, states, seen, sites, run)
