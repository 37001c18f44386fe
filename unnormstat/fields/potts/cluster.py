"""Swendsen–Wang (1987) cluster updates of a Potts field, with an external field."""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.random import next_bits
from unnormstat.fields.cluster import ClusterChain, Clusters, grow_clusters
from unnormstat.fields.potts.system import PottsSystem, count_statistics, field_at
from unnormstat.mcmc.discrete.many_valued import draw_weighted
from unnormstat.mcmc.discrete.primitives import gibbs_update


class PottsClusterChain(ClusterChain):
    """Each sweep gives whole clusters new levels. No coupling may be negative."""

    def __init__(self, system: PottsSystem, bonds: Array, is_movable: Array, stream: Array) -> None:
        super().__init__(system, bonds, is_movable, stream)
        self._totals = np.empty((len(system.x), system.fields.shape[1]))

    def run(self, out: Array, thin: int) -> None:
        _sweeps(self.system, self.clusters, self._totals, self.stream, out, thin)


@inlined
def _relabel(system: PottsSystem, clusters: Clusters, totals: Array, stream: Array) -> None:
    """Draw each cluster's level by the total of its sites' fields; one fixed site pins it."""
    parents, pins, n_levels = clusters.parents, clusters.gains, totals.shape[1]
    for site in range(len(parents)):
        root = parents[site] = parents[parents[site]]
        pins[site] = 0.0
        pins[root] += clusters.barriers[site]
        for value in range(n_levels):
            totals[site, value] = 0.0
            totals[root, value] += field_at(system, site, value)
    # A root comes before the rest of its cluster.
    for site in range(len(parents)):
        if parents[site] != site:
            system.x[site] = system.x[parents[site]]
        elif pins[site] == 0.0:
            system.x[site] = draw_weighted(totals[site], n_levels, stream)


@kernel
def _sweeps(
    system: PottsSystem, clusters: Clusters, totals: Array, stream: Array, out: Array, thin: int
) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            grow_clusters(system, clusters, next_bits(stream))
            _relabel(system, clusters, totals, stream)
            for site in system.free:
                gibbs_update(system, site, stream)
        count_statistics(system.x, totals.shape[1], system.design, clusters.bonds, out[draw])
