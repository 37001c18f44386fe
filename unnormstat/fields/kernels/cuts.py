"""The most probable field, by minimum cuts."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from unnormstat.core.arrays import Array

# scipy's capacities are 32-bit integers, and a residual can reach twice a capacity.
_LARGEST_CAPACITY = 2**29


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


def expansion_optimum(fields: Array, ends: Array, couplings: Array) -> Array:
    """Levels y with a high Σ fields[i, y_i] + Σ coupling·1[ends agree], for couplings ≥ 0.

    In turn, a graph cut finds the best set of sites to give each level, until none gains.
    """
    sites, (first, second) = np.arange(len(fields)), ends.T

    def score(y: Array) -> float:
        return float(fields[sites, y].sum() + couplings @ (y[first] == y[second]))

    y, n_levels = fields.argmax(axis=1), fields.shape[1]
    level = idle = 0
    while idle < n_levels:
        # What a bond is worth if neither end takes the level, or only its first, or its second.
        neither = couplings * (y[first] == y[second])
        only_first, only_second = couplings * (y[second] == level), couplings * (y[first] == level)
        together = (neither + couplings - only_first - only_second) / 2
        pulls = fields[:, level] - fields[sites, y]
        pulls += np.bincount(first, only_first - neither + together, len(sites))
        pulls += np.bincount(second, only_second - neither + together, len(sites))
        expanded = np.where(most_probable(pulls, ends, together) == 1, level, y)
        y, idle = (expanded, 1) if score(expanded) > score(y) + 1e-9 else (y, idle + 1)
        level = (level + 1) % n_levels
    return y
