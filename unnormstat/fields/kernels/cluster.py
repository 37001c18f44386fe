"""Swendsen–Wang (1987) cluster updates, with an external field and couplings of either sign."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.core.random import draw_logistic, next_bits
from unnormstat.fields.kernels.systems import (
    FieldSystem,
    PottsSystem,
    count_level_statistics,
    count_statistics,
    field_at,
)
from unnormstat.mcmc.discrete.many_valued import draw_weighted
from unnormstat.mcmc.discrete.primitives import System, gibbs_update


class Clusters(NamedTuple):
    """Settings and working space. Indices are unsigned, which spares a test for negative ones."""

    bonds: Array
    #: By kind of bond and by whether its ends differ: the log-odds that it freezes.
    freezing: Array
    #: −inf at a site that cannot move.
    barriers: Array
    frozen: Array
    parents: Array
    gains: Array
    variates: Array


class ClusterChain(Chain):
    """Each sweep flips whole clusters, then gives the system's ``free`` sites a Gibbs update."""

    def __init__(self, system: System, bonds: Array, is_movable: Array, stream: Array) -> None:
        self.system, self.stream, n = system, stream, len(system.x)
        strengths = np.clip(np.outer(system.couplings, [1, -1]), 0.0, 50.0)
        with np.errstate(divide="ignore"):
            freezing = np.log(np.expm1(strengths))
        self.clusters = Clusters(
            bonds=bonds.view(np.uint32),
            freezing=freezing.astype(np.float32),
            barriers=np.where(is_movable, 0.0, -np.inf).astype(np.float32),
            frozen=np.empty(len(bonds) + 1, np.uint32),
            parents=np.empty(n, np.uint32),
            gains=np.empty(n),
            variates=np.empty(max(n, len(bonds)), np.float32),
        )

    def run(self, out: Array, thin: int) -> None:
        _sweeps(self.system, self.clusters, self.stream, out, thin)

    def state(self) -> Array:
        return self.system.x.copy()


@inlined
def _root(parents: Array, site: int) -> int:
    # Most roots are within three steps, and taking those untested avoids mispredicted branches.
    root = parents[parents[parents[site]]]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[site] = root
    return root


@inlined
def grow_clusters(system: System, clusters: Clusters, key: np.uint64) -> None:
    """Freeze satisfied bonds at random. Afterwards no site's parent comes after it."""
    bonds, parents, frozen, n_frozen = clusters.bonds, clusters.parents, clusters.frozen, 0
    draw_logistic(clusters.variates[: len(bonds)], np.float32(1), key)
    for bond in range(len(bonds)):
        differs = np.uint8(system.x[bonds[bond, 0]] != system.x[bonds[bond, 1]])
        frozen[np.uint64(n_frozen)] = bond
        n_frozen += clusters.variates[bond] < clusters.freezing[bonds[bond, 2], differs]
    for site in range(len(parents)):
        parents[site] = site
    for bond in frozen[:n_frozen]:
        first, second = _root(parents, bonds[bond, 0]), _root(parents, bonds[bond, 1])
        parents[max(first, second)] = min(first, second)


@inlined
def _flip_clusters(system: FieldSystem, clusters: Clusters, key: np.uint64) -> None:
    """Flip each cluster with the odds that the field gives; one fixed site pins it."""
    parents, gains = clusters.parents, clusters.gains
    for site in range(len(parents)):
        gains[site] = 0.0
        root = parents[site] = parents[parents[site]]
        gains[root] += system.fields[site] * (1.0 - 2.0 * system.x[site]) + clusters.barriers[site]
    draw_logistic(clusters.variates[: len(parents)], np.float32(1), key)
    for site in range(len(parents)):
        system.x[site] ^= gains[parents[site]] > clusters.variates[parents[site]]


@kernel
def _sweeps(system: FieldSystem, clusters: Clusters, stream: Array, out: Array, thin: int) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            grow_clusters(system, clusters, next_bits(stream))
            _flip_clusters(system, clusters, next_bits(stream))
            for site in system.free:
                gibbs_update(system, site, stream)
        count_statistics(system.x, system.design, clusters.bonds, system.tally, out[draw])


# The same for a Potts field.


class PottsClusterChain(ClusterChain):
    """Each sweep gives whole clusters new levels. No coupling may be negative."""

    def __init__(self, system: PottsSystem, bonds: Array, is_movable: Array, stream: Array) -> None:
        super().__init__(system, bonds, is_movable, stream)
        self._totals = np.empty((len(system.x), system.fields.shape[1]))

    def run(self, out: Array, thin: int) -> None:
        _level_sweeps(self.system, self.clusters, self._totals, self.stream, out, thin)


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
def _level_sweeps(
    system: PottsSystem, clusters: Clusters, totals: Array, stream: Array, out: Array, thin: int
) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            grow_clusters(system, clusters, next_bits(stream))
            _relabel(system, clusters, totals, stream)
            for site in system.free:
                gibbs_update(system, site, stream)
        count_level_statistics(system.x, totals.shape[1], system.design, clusters.bonds, out[draw])
