"""What goodness of fit looks at besides T, for fields and for items."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unnormstat.core.arrays import Array
from unnormstat.ising.sites import SiteGraph

_MOST_TRIPLETS = 120


def _table(values: Array, labels: Array | list[str], name: str) -> pd.DataFrame:
    return pd.DataFrame([values], columns=pd.Index(labels, name=name))


def correlation_by_distance(graph: SiteGraph, states: Array) -> pd.DataFrame:
    """The autocorrelation about the overall mean. A constant field counts as 1."""
    centred = states - states.mean()
    variance, pairs = np.mean(centred**2), graph.pairs_by_distance
    products = np.array([np.mean(centred[:, a] * centred[:, b]) for a, b in pairs.values()])
    correlations = products / variance if variance else np.ones(len(pairs))
    return _table(correlations, np.array(list(pairs)), "distance")


def cluster_sizes(graph: SiteGraph, states: Array) -> pd.DataFrame:
    """How many connected patches of sites that are on have size 1, 2–3, 4–7 and so on."""
    first, second, _ = graph.bonds.T
    sizes = []
    for is_on in states == 1:
        joins = is_on[first] & is_on[second]
        ends = first[joins], second[joins]
        links = coo_array((np.ones(joins.sum()), ends), shape=(graph.n_sites,) * 2)
        sizes.append(np.bincount(connected_components(links, directed=False)[1][is_on]))
    found = np.concatenate(sizes)
    counts = np.bincount(np.log2(found[found > 0]).astype(int), minlength=1)
    return _table(counts, 2 ** np.arange(len(counts)), "size, rounded down to a power of 2")


def population_counts(states: Array) -> pd.DataFrame:
    """How many rows have 0, 1, 2, ... items on."""
    counts = np.bincount(states.sum(axis=1, dtype=np.int64))
    return _table(counts, np.arange(len(counts)), "items on")


def chosen_triplets(items: list[str]) -> Array:
    """Every triplet or, of too many, a fixed sample that depends on the items' names alone."""
    by_name = np.argsort(items)
    if comb(len(items), 3) <= _MOST_TRIPLETS:
        return np.array(list(combinations(by_name, 3)))
    rng, chosen = np.random.default_rng(0), set[tuple[int, ...]]()
    while len(chosen) < _MOST_TRIPLETS:
        chosen.add(tuple(sorted(rng.choice(len(items), 3, replace=False))))
    return by_name[np.array(sorted(chosen))]


def triplet_counts(states: Array, items: list[str], triplets: Array) -> pd.DataFrame:
    """How many rows have all three of a triplet on."""
    first, second, third = np.ascontiguousarray(states.T)[triplets.T]
    labels = [",".join(items[k] for k in triplet) for triplet in triplets]
    return _table(np.count_nonzero(first & second & third, axis=1), labels, "triplet")
