"""Dyad-independent statistics in forms that need no table over the pairs of nodes.

A ``DyadForm`` is a sum of parts, with a list of the dyads that are exceptions. A part depends on
the classes of a dyad's two nodes, or is computed from each node's own values. Sums, multiples and
products of forms are forms again, so an operator's statistics are as compact as its terms'.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import site_of

#: From arrays of tails and heads to a row of values for each dyad.
DyadFunction: TypeAlias = Callable[[Array, Array], Array]


def rows_of(values: DyadFunction, width: int, tails: Array, heads: Array) -> Array:
    if not len(tails):
        return np.zeros((0, width))
    return np.reshape(values(tails, heads), (len(tails), width)).astype(float)


def smallest_sizes(values: Array | sparse.csr_array) -> Array:
    """The smallest size, other than zero, in each column; inf if there is none."""
    entries, smallest = sparse.coo_array(values), np.full(values.shape[1], np.inf)
    np.minimum.at(smallest, entries.col, np.where(entries.data == 0, np.inf, np.abs(entries.data)))
    return smallest


@dataclass(frozen=True)
class AtEnds:
    """The tail's row of one table, plus the head's row of another."""

    of_tail: sparse.csr_array
    of_head: sparse.csr_array

    def __call__(self, tails: Array, heads: Array) -> Array:
        return (self.of_tail[tails] + self.of_head[heads]).toarray()

    def bounds(self) -> tuple[Array, Array]:
        """For each statistic, a value that no dyad is below, and one that none is above."""
        low = self.of_tail.min(axis=0) + self.of_head.min(axis=0)
        high = self.of_tail.max(axis=0) + self.of_head.max(axis=0)
        return low.toarray().ravel(), high.toarray().ravel()

    def units(self) -> Array:
        """For each statistic, about its smallest size other than zero; inf if it has none."""
        return np.minimum(smallest_sizes(self.of_tail), smallest_sizes(self.of_head))

    def at_nodes(self, nodes: Array) -> "AtEnds":
        return AtEnds(self.of_tail[nodes], self.of_head[nodes])


def places_in(listed: Array, sites: Array) -> Array:
    """Where each site is in the sorted array ``listed``; its length for one that is not there."""
    places = np.searchsorted(listed, sites)
    return np.where(np.append(listed, -1)[places] == sites, places, len(listed))


@dataclass(frozen=True)
class Listed:
    """One statistic that is zero but at these sorted sites. An undirected dyad is in both ways."""

    sites: Array
    values: Array

    def __call__(self, tails: Array, heads: Array) -> Array:
        return np.append(self.values, 0.0)[places_in(self.sites, site_of(tails, heads))]


@inlined
def powered_difference(difference: Array, if_above: float, if_below: float, power: float) -> Array:
    """``Difference``'s value, for one difference in a kernel or for an array of them."""
    size = np.abs(difference) if power == 1.0 else np.abs(difference) ** power
    return size * (if_above * (difference > 0) + if_below * (difference < 0))


@dataclass(frozen=True)
class Difference:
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

    def at_nodes(self, nodes: Array) -> "Difference":
        return replace(self, x=self.x[nodes])


@dataclass(frozen=True)
class ByClass:
    """A part on which nodes that agree on the ``attributes`` are interchangeable."""

    values: DyadFunction
    attributes: Sequence[Array]
    width: int

    def __call__(self, tails: Array, heads: Array) -> Array:
        return rows_of(self.values, self.width, tails, heads)

    def mapped(self, matrix: sparse.csr_array) -> "ByClass":
        return ByClass(lambda i, j: self(i, j) @ matrix, self.attributes, matrix.shape[1])

    def column(self, k: int) -> "ByClass":
        return ByClass(lambda i, j: self(i, j)[:, k], self.attributes, 1)


@dataclass(frozen=True)
class ByNode:
    """A part that is computed when needed: ``scale`` × ``shape`` @ ``weights``."""

    shape: AtEnds | Difference
    #: All that the shape reads about a node.
    reads: Sequence[Array]
    weights: sparse.csr_array
    #: One column, or None for 1.
    scale: ByClass | None = None

    def __call__(self, tails: Array, heads: Array) -> Array:
        rows = rows_of(self.shape, self.weights.shape[0], tails, heads) @ self.weights
        return rows if self.scale is None else rows * self.scale(tails, heads)

    @property
    def attributes(self) -> Sequence[Array]:
        return [*self.reads, *(self.scale.attributes if self.scale else ())]

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def mapped(self, matrix: sparse.csr_array) -> "ByNode":
        return replace(self, weights=self.weights @ matrix)


Part: TypeAlias = ByClass | ByNode


@dataclass(frozen=True)
class DyadForm:
    """A block's statistics are the sum of the ``parts``, except at the ``listed`` sites."""

    width: int
    parts: Sequence[Part] = ()
    listed: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def __add__(self, other: "DyadForm") -> "DyadForm":
        listed = distinct(self.listed, other.listed)
        return DyadForm(self.width, [*self.parts, *other.parts], listed)

    def __matmul__(self, matrix: sparse.csr_array) -> "DyadForm":
        return DyadForm(matrix.shape[1], [part.mapped(matrix) for part in self.parts], self.listed)

    def __mul__(self, other: "DyadForm") -> "DyadForm":
        """Each statistic times each of the other's, in the order of ``row_products``."""
        parts = [part for a in self.parts for b in other.parts for part in _products(a, b)]
        return DyadForm(self.width * other.width, parts, distinct(self.listed, other.listed))

    @property
    def by_node(self) -> list[ByNode]:
        return [part for part in self.parts if isinstance(part, ByNode)]


def row_products(a: Array, b: Array) -> Array:
    """In each row, every entry of ``a`` times every entry of ``b``, which varies faster."""
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])


def _by_class(a: Part, b: Part) -> ByClass:
    attributes = [*a.attributes, *b.attributes]
    return ByClass(lambda i, j: row_products(a(i, j), b(i, j)), attributes, a.width * b.width)


def _products(a: Part, b: Part) -> list[Part]:
    """Each column of a part by class becomes the scale of a part by node."""
    if isinstance(a, ByNode) and isinstance(b, ByNode):
        # The one that tells fewer nodes apart can go by class.
        if _n_distinct(a) < _n_distinct(b):
            a = ByClass(a, a.attributes, a.width)
        else:
            b = ByClass(b, b.attributes, b.width)
    places = np.arange(a.width * b.width).reshape(a.width, b.width)
    if isinstance(a, ByNode) and isinstance(b, ByClass):
        return [_scaled(a, b.column(k), places[:, k], places.size) for k in range(b.width)]
    if isinstance(a, ByClass) and isinstance(b, ByNode):
        return [_scaled(b, a.column(k), places[k], places.size) for k in range(a.width)]
    return [_by_class(a, b)]


def _n_distinct(part: Part) -> int:
    return max([1, *(len(np.unique(attribute)) for attribute in part.attributes)])


def _scaled(part: ByNode, scale: ByClass, columns: Array, width: int) -> ByNode:
    """The part times one column, with its statistics moved to these ``columns``."""
    scale = scale if part.scale is None else _by_class(part.scale, scale)
    return replace(part.mapped(placing(columns, width)), scale=scale)


def placing(columns: Array, width: int) -> sparse.csr_array:
    """The matrix that moves each statistic to its place in ``columns``."""
    count = len(columns)
    return sparse.csr_array((np.ones(count), columns, np.arange(count + 1)), (count, width))


def distinct(*sites: Array) -> Array:
    """Their union, in order. On millions of sites, sorting is far quicker than ``np.unique``."""
    ordered = np.sort(np.concatenate(sites))
    return ordered[np.diff(ordered, prepend=-1) > 0]
