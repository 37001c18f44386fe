"""What Ising and Potts fields share as exponential families."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, States
from unnormstat.fields.checkerboard import Layout, has_two_colours
from unnormstat.fields.cluster import ClusterChain
from unnormstat.fields.modes import JumpingChain, patches
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.primitives import System


class SiteFamily(CrossingFamily):
    """T is each column of the design summed over each level but the first, then the agreements."""

    data: Array
    samplers = ("gibbs", "metropolis", "cluster")
    remedy = "Add covariates for any large-scale trend, or use a coarser grid."

    def __init__(self, graph: SiteGraph, data: States, unobserved: dict[int, Array]) -> None:
        self.graph, self.data, self.unobserved = graph, np.asarray(data), unobserved
        self.n_sites = self.sweep_size = graph.n_sites
        self._n_sums = graph.design.shape[1] * (self.n_levels - 1)
        self.dependent = np.repeat([False, True], [self._n_sums, graph.n_kinds])

    def loaded_system(self, eta: Array, state: Array, free: Array) -> System:
        return self.system(eta, free)._replace(x=state.copy(), summary=self.summarize([state])[0])

    @cached_property
    def windows(self) -> Array | None:
        windows = None if self.graph.grid is None else self.graph.grid.windows()
        return windows if windows is not None and len(windows) else None

    def empty_summary(self) -> Array:
        return np.concatenate([np.zeros(self._n_sums), self.graph.bond_counts])

    def _observed_range(self) -> tuple[Array, Array, Array]:
        """T over the observed sites and bonds, and the least and most that it could be."""
        design, (first, second, kinds) = self.graph.design, self.graph.bonds.T
        is_seen = observed_mask(self.data.shape, self.unobserved)
        seen_bonds = is_seen[:, first] & is_seen[:, second]
        agreements = (seen_bonds & (self.data[:, first] == self.data[:, second])).sum(axis=0)

        def by_kind(counts: Array) -> Array:
            return np.bincount(kinds, counts, self.graph.n_kinds)

        seen, others = is_seen.sum(axis=0), range(1, self.n_levels)
        sums = [((self.data == level) & is_seen).sum(axis=0) @ design for level in others]
        least, most = seen @ np.minimum(design, 0), seen @ np.maximum(design, 0)
        return (
            np.r_[np.transpose(sums).ravel(), by_kind(agreements)],
            np.r_[least.repeat(len(others)), np.zeros(self.graph.n_kinds)],
            np.r_[most.repeat(len(others)), by_kind(seen_bonds.sum(axis=0))],
        )

    def observed_total(self) -> Array:
        return self._observed_range()[0]

    def extremes(self) -> Array:
        total, least, most = self._observed_range()
        slack = 1e-13 * (most - least)
        signs = (total >= most - slack).astype(float) - (total <= least + slack)
        # Observed neighbours may all agree while sites on either side of a gap do not.
        return np.where(self.dependent & bool(self.unobserved), 0.0, signs)

    @cached_property
    def _layout(self) -> Layout | None:
        grid = self.graph.grid
        return Layout(self.graph, grid) if grid and has_two_colours(grid) else None

    def separable_parts(self, sites: Array) -> Array:
        return patches(self.graph, sites)

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        clusters = self.chain(eta, state, stream, sampler="cluster", sites=sites)
        return JumpingChain(cast(ClusterChain, clusters), jumps)

    def movable(self, sites: Array | None) -> Array:
        """Marks these sites, or all."""
        is_movable = np.full(self.n_sites, sites is None)
        if sites is not None:
            is_movable[sites] = True
        return is_movable

    def patterns(self, unknown: int) -> list[Array]:
        """The incomplete observations, with this code at their unobserved sites."""
        is_seen = observed_mask(self.data.shape, self.unobserved)
        return [np.where(is_seen[k], self.data[k], np.uint8(unknown)) for k in self.unobserved]
