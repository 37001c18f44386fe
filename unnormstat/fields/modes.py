"""The modes of an ordered field: where to look for them, and a chain that passes between them."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.fields.cluster import ClusterChain
from unnormstat.fields.sites import SiteGraph
from unnormstat.mcmc.discrete.jumps import NO_BIAS, Jumps, jump

# scipy's capacities are 32-bit integers, and a residual can reach twice a capacity.
_LARGEST_CAPACITY = 2**29
_SWEEPS_PER_JUMP = 4


def is_surely_disordered(graph: SiteGraph, couplings: Array) -> bool:
    """Whether a site's influence dies out along every path, so that there is only one mode."""
    return bool(np.tanh(np.abs(couplings).max() / 2) * (graph.most_neighbours - 1) < 1)


def patches(graph: SiteGraph, sites: Array) -> Array:
    """For each of these sites, the number of the connected patch of them that it is in."""
    first, second, _ = graph.bonds.T
    is_listed = np.zeros(graph.n_sites, bool)
    is_listed[sites] = True
    joins = is_listed[first] & is_listed[second]
    ends = first[joins], second[joins]
    links = coo_array((np.ones(joins.sum()), ends), shape=(graph.n_sites,) * 2)
    return connected_components(links, directed=False)[1][sites]


def most_probable(fields: Array, ends: Array, couplings: Array) -> Array:
    """The y that maximises Σ field·y + Σ coupling·1[ends agree], for couplings of at least 0.

    The sites that are on lie on the source's side of a minimum cut (Greig, Porteous and Seheult
    1989).
    """
    n, (first, second) = len(fields), ends.T
    source, sink, sites = n, n + 1, np.arange(n)
    # A field stronger than all of a site's bonds settles it, so it need be no stronger still.
    enough = np.bincount(ends.ravel(), np.repeat(couplings, 2), n) + 1.0
    costs = np.r_[couplings, couplings, np.minimum(np.abs(fields), enough)]
    tails = np.r_[first, second, np.where(fields > 0, source, sites)]
    heads = np.r_[second, first, np.where(fields > 0, sites, sink)]
    capacities = np.rint(costs * (_LARGEST_CAPACITY / enough.max())).astype(np.int32)
    # The graph routines of our lowest scipy take only 32-bit indices.
    arcs = tails.astype(np.int32), heads.astype(np.int32)
    network = csr_array((capacities, arcs), shape=(n + 2, n + 2))
    is_unsaturated = (network - maximum_flow(network, source, sink).flow) > 0
    is_reached = np.zeros(n + 2, np.uint8)
    is_reached[breadth_first_order(is_unsaturated, source, return_predecessors=False)] = 1
    return is_reached[:n]


class JumpingChain(Chain):
    """A cluster chain that tries jumps before each draw, and every few sweeps."""

    def __init__(self, clusters: ClusterChain, jumps: Jumps) -> None:
        self.clusters, self.jumps = clusters, jumps

    def run(self, out: Array, thin: int) -> None:
        for draw in range(len(out)):
            for done in range(0, thin, _SWEEPS_PER_JUMP):
                jump(self.clusters.system, self.jumps, NO_BIAS, self.clusters.stream)
                self.clusters.run(out[draw : draw + 1], min(_SWEEPS_PER_JUMP, thin - done))

    def state(self) -> Array:
        return self.clusters.state()
