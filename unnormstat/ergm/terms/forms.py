"""Shapes of dyad-independent statistics that need no table over the pairs of nodes.

Each can be the ``values`` of a ``Dyadic`` block. A function that wraps one is a plain function
again, so a term built from other terms is always right, and at worst tabulated.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import site_of


class Form(ABC):
    @abstractmethod
    def __call__(self, tails: Array, heads: Array) -> Array:
        """A row of values for each dyad."""

    @abstractmethod
    def bounds(self) -> tuple[Array, Array]:
        """For each statistic, a value that no dyad is below, and one that none is above."""

    @abstractmethod
    def units(self) -> Array:
        """For each statistic, about its smallest size other than zero; inf if it has none."""


def smallest_sizes(values: Array | sparse.csr_array) -> Array:
    """The smallest size, other than zero, in each column; inf if there is none."""
    entries, smallest = sparse.coo_array(values), np.full(values.shape[1], np.inf)
    np.minimum.at(smallest, entries.col, np.where(entries.data == 0, np.inf, np.abs(entries.data)))
    return smallest


@dataclass(frozen=True)
class AtEnds(Form):
    """The tail's row of one table, plus the head's row of another."""

    of_tail: sparse.csr_array
    of_head: sparse.csr_array

    def __call__(self, tails: Array, heads: Array) -> Array:
        return (self.of_tail[tails] + self.of_head[heads]).toarray()

    def bounds(self) -> tuple[Array, Array]:
        low = self.of_tail.min(axis=0) + self.of_head.min(axis=0)
        high = self.of_tail.max(axis=0) + self.of_head.max(axis=0)
        return low.toarray().ravel(), high.toarray().ravel()

    def units(self) -> Array:
        return np.minimum(smallest_sizes(self.of_tail), smallest_sizes(self.of_head))


def places_in(listed: Array, sites: Array) -> Array:
    """Where each site is in the sorted array ``listed``; its length for one that is not there."""
    places = np.searchsorted(listed, sites)
    return np.where(np.append(listed, -1)[places] == sites, places, len(listed))


@dataclass(frozen=True)
class Listed(Form):
    """One statistic that is zero but at these sorted sites. An undirected dyad is in both ways."""

    sites: Array
    values: Array

    def __call__(self, tails: Array, heads: Array) -> Array:
        return np.append(self.values, 0.0)[places_in(self.sites, site_of(tails, heads))]

    def bounds(self) -> tuple[Array, Array]:
        return np.array([self.values.min(initial=0.0)]), np.array([self.values.max(initial=0.0)])

    def units(self) -> Array:
        return smallest_sizes(self.values[:, None])


@inlined
def powered_difference(difference: Array, if_above: float, if_below: float, power: float) -> Array:
    """``Difference``'s value, for one difference in a kernel or for an array of them."""
    size = np.abs(difference) if power == 1.0 else np.abs(difference) ** power
    return size * (if_above * (difference > 0) + if_below * (difference < 0))


@dataclass(frozen=True)
class Difference(Form):
    """One statistic: |x[tail] − x[head]| to a power, times ``if_above`` where the tail's x is the
    higher and ``if_below`` where it is the lower. It is zero where they are equal.
    """

    x: Array
    power: float
    if_above: float = 1.0
    if_below: float = 1.0

    def _of(self, differences: Array) -> Array:
        return powered_difference(differences, self.if_above, self.if_below, self.power)

    def __call__(self, tails: Array, heads: Array) -> Array:
        return self._of(self.x[tails] - self.x[heads])

    def bounds(self) -> tuple[Array, Array]:
        ends = self._of(np.ptp(self.x) * np.array([[-1.0], [0.0], [1.0]]))
        return ends.min(axis=0), ends.max(axis=0)

    def units(self) -> Array:
        return np.array([np.min(np.diff(np.unique(self.x)) ** self.power, initial=np.inf)])
