"""Swendsen–Wang (1987) cluster updates, with an external field and couplings of either sign."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.core.jit import inlined, kernel
from unnormstat.core.random import coin, next_bits, uniform
from unnormstat.ising.field_system import FieldSystem, count_statistics
from unnormstat.sampling.primitives import gibbs_update


class ClusterChain(Chain):
    """Each sweep flips whole clusters, then gives the system's ``free`` sites a Gibbs update."""

    def __init__(self, system: FieldSystem, bonds: Array, is_movable: Array, stream: Array) -> None:
        self.system, self.bonds, self.stream = system, bonds, stream
        n = len(system.x)
        self._freezing = -np.expm1(-np.abs(system.couplings))
        self._barriers = np.where(is_movable, 0.0, -np.inf)
        self._work = np.empty(n, np.int32), np.empty(n), np.empty(len(bonds) + 1, np.int32)

    def run(self, out: Array, thin: int) -> None:
        settings = (self.bonds, self._freezing, self._barriers, self._work)
        _sweeps(self.system, *settings, self.stream, out, thin)

    def state(self) -> Array:
        return self.system.x.copy()


@inlined
def _root(parents: Array, site: int) -> int:
    while parents[site] != site:
        parents[site] = parents[parents[site]]
        site = parents[site]
    return site


@inlined
def _grow_clusters(
    system: FieldSystem, bonds: Array, freezing: Array, parents: Array, frozen: Array, stream: Array
) -> None:
    """Freeze satisfied bonds at random. Afterwards no site's parent comes after it."""
    n_frozen = 0
    for bond in range(len(bonds)):
        kind = bonds[bond, 2]
        agrees = system.x[bonds[bond, 0]] == system.x[bonds[bond, 1]]
        frozen[n_frozen] = bond
        n_frozen += (agrees == (system.couplings[kind] > 0)) & (uniform(stream) < freezing[kind])
    for site in range(len(parents)):
        parents[site] = site
    for bond in frozen[:n_frozen]:
        first, second = _root(parents, bonds[bond, 0]), _root(parents, bonds[bond, 1])
        parents[max(first, second)] = min(first, second)


@inlined
def _flip_clusters(
    system: FieldSystem, barriers: Array, parents: Array, gains: Array, stream: Array
) -> None:
    """Flip each cluster with the odds that the field gives; one fixed site pins it."""
    for site in range(len(parents)):
        gains[site] = 0.0
        root = parents[site] = parents[parents[site]]
        gains[root] += system.fields[site] * (1.0 - 2.0 * system.x[site]) + barriers[site]
    for site in range(len(parents)):
        if parents[site] == site:
            gain = gains[site]
            gains[site] = coin(stream, gain) if gain else next_bits(stream) >> np.uint64(63) == 1
        system.x[site] ^= gains[parents[site]] > 0.0


@kernel
def _sweeps(
    system: FieldSystem,
    bonds: Array,
    freezing: Array,
    barriers: Array,
    work: tuple[Array, Array, Array],
    stream: Array,
    out: Array,
    thin: int,
) -> None:
    parents, gains, frozen = work
    for draw in range(len(out)):
        for _ in range(thin):
            _grow_clusters(system, bonds, freezing, parents, frozen, stream)
            _flip_clusters(system, barriers, parents, gains, stream)
            for site in system.free:
                gibbs_update(system, site, stream)
        count_statistics(system.x, system.design, bonds, out[draw])
