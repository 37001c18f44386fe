"""The nodes among which a valued model most favours high counts."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.valued.design import CountDesign

_MAX_NETWORKS = 6


def has_triads(design: CountDesign) -> bool:
    """Whether one dyad's change in a full block costs its nodes squared, not just their number."""
    return any("weights." in block.names[0] for block in design.valued.values())


def sites_among(design: CountDesign, nodes: Array) -> Array:
    is_member = np.zeros(len(design.place), bool)
    is_member[nodes] = True
    return np.flatnonzero(is_member[np.array(nodes_of(design.dyads))].all(axis=0))


def cohesive_orders(design: CountDesign, appeal: Array, most: int) -> list[Array]:
    """Up to ``most`` nodes from each of a few networks, each next one the most drawn to those
    before it. ``appeal`` has a number for each site.

    The same terms act on every network of a list. So one that is both smaller and less appealing
    than another needs no search.
    """
    tails, heads = nodes_of(design.dyads)
    owners, n_networks = design.network_of[tails], len(design.sizes)
    # Like a maximum, so that a small group with much appeal counts.
    pulls = np.exp((appeal - appeal.max()) / max(np.ptp(appeal) / 8, 1e-300))
    scores = np.bincount(owners, pulls, n_networks) / np.maximum(
        np.bincount(owners, None, n_networks), 1
    )
    by_size = np.lexsort((-scores, -design.sizes))
    best = np.maximum.accumulate(np.r_[0.0, scores[by_size]])[:-1]
    front = by_size[scores[by_size] > best * (1 + 1e-9)]
    orders = []
    for k in front[np.unique(np.linspace(0, len(front) - 1, _MAX_NETWORKS).astype(int))]:
        own, table = owners == k, np.zeros((design.sizes[k],) * 2)
        table[design.place[tails[own]], design.place[heads[own]]] = pulls[own]
        table += table.T
        members, fits = [], np.zeros(len(table))
        # Its partners' pull breaks ties, and picks the first node.
        fits += 1e-6 * table.sum(axis=1)
        for _ in range(min(most, len(table))):
            members.append(int(fits.argmax()))
            fits += table[members[-1]]
            fits[members[-1]] = -np.inf
        orders.append(np.flatnonzero(design.network_of == k)[members])
    return orders
