"""Nodes sorted into classes, and dyads into pairs of classes.

Nodes of one network and mode that agree on some attributes form a *class*. A *class pair* holds
the dyads between two classes, or within one. Only the pairs inside one network are numbered, so
a list of networks costs no more than its members.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import nodes_of, site_of

#: The most class pairs, or dyads, that anything goes through one by one.
MAX_PAIRS = 200_000_000
#: How many of them are held in memory together.
PAIRS_AT_ONCE = 1_000_000


class Pairing(NamedTuple):
    """What decides which pairs of nodes are dyads."""

    network_of: Array
    is_second: Array
    is_directed: bool


def classes_of(attributes: Sequence[Array], n: int) -> Array:
    """Number the distinct combinations of attributes, in order of first appearance."""
    classes = np.zeros(n, np.int64)
    for attribute in attributes:
        classes = pd.factorize(classes * n + pd.factorize(attribute)[0])[0]
    return classes


class Classes:
    """Class a is paired with the classes b from ``begin[a]`` up to ``end[a]``, and that pair has
    the number ``offset[a] + b``. If undirected, the lower class of a pair comes first.
    """

    def __init__(self, nodes: Pairing, attributes: Sequence[Array]) -> None:
        self.nodes, self.is_directed = nodes, nodes.is_directed
        found = classes_of([nodes.network_of, nodes.is_second, *attributes], len(nodes.is_second))
        leaders = np.unique(found, return_index=True)[1]
        order = np.argsort(nodes.network_of[leaders], kind="stable")
        self.of_node, leaders = np.argsort(order)[found], leaders[order]
        self.sizes = np.bincount(self.of_node)
        #: The nodes in order of class, and where each class starts among them.
        self.members = np.argsort(self.of_node, kind="stable")
        self.starts = np.r_[0, np.cumsum(self.sizes)]
        self.network_of = nodes.network_of[leaders]

        self.end = np.searchsorted(self.network_of, self.network_of, side="right")
        if nodes.is_second.any():
            modes = 2 * self.network_of + nodes.is_second[leaders]
            self.begin = np.searchsorted(modes, modes, side="right")
        elif self.is_directed:
            self.begin = np.searchsorted(self.network_of, self.network_of)
        else:
            self.begin = np.arange(len(leaders))
        self._first_pair = np.r_[0, np.cumsum(self.end - self.begin)]
        self.offset = self._first_pair[:-1] - self.begin
        self.n_pairs = int(self._first_pair[-1])
        #: Those that hold any dyad, as a class of one node does not with itself.
        self.n_held = self.n_pairs - (0 if nodes.is_second.any() else int(np.sum(self.sizes == 1)))

    def __len__(self) -> int:
        return len(self.sizes)

    def number(self, first: Array, second: Array) -> Array:
        """The pair of each two classes, or -1 if they can have no tie."""
        if not self.is_directed:
            first, second = np.minimum(first, second), np.maximum(first, second)
        is_pair = (self.begin[first] <= second) & (second < self.end[first])
        return np.where(is_pair, self.offset[first] + second, -1)

    def pair_of(self, sites: Array) -> Array:
        tails, heads = nodes_of(sites)
        return self.number(self.of_node[tails], self.of_node[heads])

    def in_parts(self) -> Iterator[Array]:
        """The numbers of all the pairs, in order, a bounded count at a time."""
        for start in range(0, self.n_pairs, PAIRS_AT_ONCE):
            yield np.arange(start, min(start + PAIRS_AT_ONCE, self.n_pairs))

    def ends(self, pairs: Array) -> tuple[Array, Array]:
        """The two classes of each pair."""
        first = np.searchsorted(self._first_pair, pairs, side="right") - 1
        return first, pairs - self.offset[first]

    def count(self, first: Array, second: Array) -> Array:
        """The number of dyads between each two classes."""
        sizes = self.sizes[first]
        within = sizes * (sizes - 1) // (1 if self.is_directed else 2)
        return np.where(first == second, within, sizes * self.sizes[second])

    def _sites(self, tail_places: Array, head_places: Array) -> Array:
        tails, heads = self.members[tail_places], self.members[head_places]
        if self.is_directed:
            return site_of(tails, heads)
        return site_of(np.minimum(tails, heads), np.maximum(tails, heads))

    def example(self, first: Array, second: Array) -> Array:
        """One dyad between each two classes, if they have any."""
        return self._sites(self.starts[first], self.starts[second + 1] - 1)

    def sample(self, pairs: Array, rng: np.random.Generator) -> Array:
        """A uniform dyad of each pair. None of the pairs may be empty."""
        first, second = self.ends(pairs)
        is_within = first == second
        tails = rng.integers(self.sizes[first])
        heads = rng.integers(self.sizes[second] - is_within)
        heads += is_within & (heads >= tails)
        return self._sites(self.starts[first] + tails, self.starts[second] + heads)


class PairIndex(NamedTuple):
    """What a kernel needs to find a dyad's class pair, and whether that may be toggled."""

    node_class: Array
    #: For each class, its ``begin``, ``end`` and ``offset``.
    layout: Array
    is_free: Array
    is_directed: bool


@inlined
def pair_at(index: PairIndex, tail: int, head: int) -> int:
    """The dyad's class pair, or -1 if its nodes can have no tie."""
    first, second = index.node_class[np.uint64(tail)], index.node_class[np.uint64(head)]
    if not index.is_directed:
        first, second = min(first, second), max(first, second)
    row = np.uint64(first)
    is_pair = (index.layout[row, 0] <= second) & (second < index.layout[row, 1])
    return index.layout[row, 2] + second if is_pair else -1


@inlined
def free_pair_at(index: PairIndex, tail: int, head: int) -> int:
    """``pair_at``, but -1 for a fixed dyad too."""
    pair = pair_at(index, tail, head)
    return pair if pair >= 0 and index.is_free[np.uint64(pair)] else -1
