"""What goodness of fit looks at in a field, besides T."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unnormstat.core.arrays import Array
from unnormstat.fields.sites import SiteGraph
from unnormstat.spec import Feature


def correlation_by_distance(graph: SiteGraph, states: Array) -> Feature:
    """The autocorrelation about the overall mean. A constant field counts as 1."""
    centred = states - states.mean()
    variance, pairs = np.mean(centred**2), graph.pairs_by_distance
    products = np.array([np.mean(centred[:, a] * centred[:, b]) for a, b in pairs.values()])
    correlations = products / variance if variance else np.ones(len(pairs))
    return Feature(correlations, np.array(list(pairs)), "distance")


def agreement_by_distance(graph: SiteGraph, states: Array) -> Feature:
    """Cohen's kappa: how far the share of pairs that agree lies from chance towards 1."""
    shares, pairs = np.bincount(states.ravel()) / states.size, graph.pairs_by_distance
    agreeing = np.array([np.mean(states[:, a] == states[:, b]) for a, b in pairs.values()])
    chance = shares @ shares
    kappas = (agreeing - chance) / (1 - chance) if chance < 1 else np.ones(len(pairs))
    return Feature(kappas, np.array(list(pairs)), "distance")


def cluster_sizes(graph: SiteGraph, states: Array, lowest: int = 1) -> Feature:
    """How many connected patches of one level, from ``lowest`` up, have size 1, 2–3, 4–7, ..."""
    first, second, _ = graph.bonds.T
    sizes = []
    for state in states:
        is_on = state >= lowest
        joins = is_on[first] & (state[first] == state[second])
        ends = first[joins], second[joins]
        links = coo_array((np.ones(joins.sum()), ends), shape=(graph.n_sites,) * 2)
        sizes.append(np.bincount(connected_components(links, directed=False)[1][is_on]))
    found = np.concatenate(sizes)
    counts = np.bincount(np.log2(found[found > 0]).astype(int), minlength=1)
    return Feature(counts, 2 ** np.arange(len(counts)), "size, rounded down to a power of 2")
