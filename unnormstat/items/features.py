"""What goodness of fit looks at in a table of items, besides T."""

from itertools import combinations
from math import comb

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.spec import Feature

_MAX_TRIPLETS = 120


def population_counts(states: Array) -> Feature:
    """How many rows have 0, 1, 2, ... items on."""
    counts = np.bincount(states.sum(axis=1, dtype=np.int64))
    return Feature.of_counts(counts, "items on")


def chosen_triplets(items: list[str]) -> Array:
    """Every triplet or, of too many, a fixed sample that depends on the items' names alone."""
    by_name = np.argsort(items)
    if comb(len(items), 3) <= _MAX_TRIPLETS:
        return np.array(list(combinations(by_name, 3)))
    rng, chosen = np.random.default_rng(0), set[tuple[int, ...]]()
    while len(chosen) < _MAX_TRIPLETS:
        chosen.add(tuple(sorted(rng.choice(len(items), 3, replace=False))))
    return by_name[np.array(sorted(chosen))]


def triplet_counts(states: Array, items: list[str], triplets: Array) -> Feature:
    """How many rows have all three of a triplet on."""
    first, second, third = np.ascontiguousarray(states.T)[triplets.T]
    labels = [",".join(items[k] for k in triplet) for triplet in triplets]
    return Feature(np.count_nonzero(first & second & third, axis=1), labels, "triplet")
