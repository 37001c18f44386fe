"""Dyads grouped into kinds, within which every dyad-independent statistic is the same.

Nodes that agree on every attribute in the formula form a *class*, and a *kind* is a pair of
classes. So the dyad-independent terms collapse into one log-odds for each kind.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.core.jit import allocating_kernel, inlined
from unnormstat.core.random import below, uniform
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.terms.base import Dyadic

# Enough for 10,000 undirected nodes that all differ, with four dyad-independent statistics.
MAX_TABLE_CELLS = 650_000_000
MAX_LISTED_DYADS = 100_000_000


class Kinds(NamedTuple):
    """The arrays of ``Dyads`` that kernels need."""

    node_class: Array
    #: The kind of each pair of classes, or -1 where no tie is possible.
    of_classes: Array
    #: The nodes in order of class.
    members: Array
    #: For each kind: where its tails start in ``members`` and how many; the same for its heads.
    spans: Array
    is_free: Array
    values: Array


def classes_of(attributes: Sequence[Array], n: int) -> Array:
    """Number the distinct combinations of attributes, in order of first appearance."""
    classes = np.zeros(n, np.int64)
    for attribute in attributes:
        classes = pd.factorize(classes * n + pd.factorize(attribute)[0])[0]
    return classes


def count_pairs(sizes: Array, first: Array, second: Array, is_directed: bool) -> Array:
    """The number of dyads between each two groups of nodes."""
    within = sizes[first] * (sizes[first] - 1) // (1 if is_directed else 2)
    return np.where(first == second, within, sizes[first] * sizes[second])


def _check_size(network: Network, block_of: Array, is_second: Array, width: int) -> None:
    """Refuse a table that is too large, from the network and mode of each class."""
    in_all, in_second = np.bincount(block_of), np.bincount(block_of, is_second)
    if network.n_first:
        n_kinds = (in_all - in_second) @ in_second
    else:
        n_kinds = in_all @ in_all / (1 if network.is_directed else 2)
    if n_kinds * (width + 8) + len(block_of) ** 2 / 2 > MAX_TABLE_CELLS:
        raise DataError(
            f"The formula tells {len(block_of):,} classes of nodes apart, which makes too large "
            "a table of dyads. Round or group the continuous attributes."
        )


class Dyads:
    def __init__(
        self, network: Network, blocks: Sequence[Dyadic], fixing: Sequence[Dyadic] = ()
    ) -> None:
        """Dyads are fixed wherever one of ``fixing`` has a value other than zero."""
        self.n, self.is_directed = network.n, network.is_directed
        attributes = [x for block in (*blocks, *fixing) for x in block.attributes]
        node_class = classes_of([network.network_of, network.is_second, *attributes], self.n)
        sizes, width = np.bincount(node_class), sum(len(block.names) for block in blocks)
        members = np.argsort(node_class, kind="stable")
        starts = np.cumsum(sizes) - sizes
        block_of, is_second = (
            network.network_of[members[starts]],
            network.is_second[members[starts]],
        )
        _check_size(network, block_of, is_second, width)
        is_possible = block_of[:, None] == block_of
        np.fill_diagonal(is_possible, sizes > 1)
        if network.n_first:
            is_possible &= is_second[:, None] != is_second
        first, second = np.nonzero(is_possible if self.is_directed else np.triu(is_possible))
        of_classes = np.full(is_possible.shape, -1, np.int32)
        if not self.is_directed:
            of_classes[second, first] = np.arange(len(first))
        of_classes[first, second] = np.arange(len(first))

        values, column = np.empty((len(first), width)), 0
        tails, heads = members[starts[first]], members[starts[second]]
        for block in blocks:
            own = slice(column, column := column + len(block.names))
            values[:, own] = np.reshape(block.values(tails, heads), (len(first), -1))
        spans = np.column_stack([starts[first], sizes[first], starts[second], sizes[second]])
        is_free = np.ones(len(first), bool)
        for rule in fixing:
            is_free &= ~np.reshape(rule.values(tails, heads), (len(first), -1)).any(axis=1)
        self.kinds = Kinds(node_class, of_classes, members, spans.astype(np.int32), is_free, values)
        #: The number of free dyads of each kind.
        self.counts = count_pairs(sizes, first, second, self.is_directed) * is_free

    def kind_of(self, sites: Array) -> Array:
        tails, heads = nodes_of(sites)
        return self.kinds.of_classes[self.kinds.node_class[tails], self.kinds.node_class[heads]]

    def are_free(self, sites: Array) -> Array:
        kinds = self.kind_of(sites)
        return (kinds >= 0) & self.kinds.is_free[kinds]

    @cached_property
    def free_pairs(self) -> Array:
        """Whether the dyads between each two classes are free."""
        return (self.kinds.of_classes >= 0) & self.kinds.is_free[self.kinds.of_classes]

    def tally(self, sites: Array) -> Array:
        """How many of these sites are free dyads of each kind."""
        return np.bincount(self.kind_of(sites[self.are_free(sites)]), minlength=len(self.counts))

    @cached_property
    def free_sites(self) -> Array:
        if self.n**2 > 2 * MAX_LISTED_DYADS:
            raise DataError(f"This needs a list of every dyad, and {self.n:,} nodes have too many.")
        is_dyad = ~np.eye(self.n, dtype=bool)
        sites = site_of(*np.nonzero(is_dyad if self.is_directed else np.triu(is_dyad)))
        return sites[self.are_free(sites)]

    @cached_property
    def uniform_choice(self) -> Array:
        return alias_table(self.counts.astype(float))


@allocating_kernel
def alias_table(weights: Array) -> Array:
    """Walker's table for drawing in proportion to the weights: (chance to stay, else where)."""
    n, total = len(weights), 0.0
    for weight in weights:
        total += weight
    table, order = np.empty((n, 2)), np.empty(n, np.int64)
    n_light, first_heavy = 0, n
    for k in range(n):
        table[k, 0], table[k, 1] = weights[k] / total * n, k
        if table[k, 0] < 1.0:
            order[n_light], n_light = k, n_light + 1
        else:
            first_heavy -= 1
            order[first_heavy] = k
    # A heavy entry that has given enough away becomes the last of the light ones.
    for position in range(n):
        if position >= first_heavy or first_heavy == n:
            break
        light, heavy = order[position], order[first_heavy]
        table[light, 1] = heavy
        table[heavy, 0] -= 1.0 - table[light, 0]
        first_heavy += table[heavy, 0] < 1.0
    return table


@inlined
def draw_dyad(kinds: Kinds, choice: Array, stream: Array) -> tuple[int, int, int]:
    """A kind from an alias table, and a uniform dyad of that kind: (tail, head, kind)."""
    position = uniform(stream) * len(choice)
    cell = np.uint64(position)
    kind = np.uint64(cell if position - cell < choice[cell, 0] else choice[cell, 1])
    spans = kinds.spans
    is_within = spans[kind, 0] == spans[kind, 2]
    tail = spans[kind, 0] + below(stream, spans[kind, 1])
    head = spans[kind, 2] + below(stream, spans[kind, 3] - is_within)
    head += is_within & (head >= tail)
    return kinds.members[np.uint64(tail)], kinds.members[np.uint64(head)], int(np.int64(kind))


@inlined
def kind_at(kinds: Kinds, tail: int, head: int) -> int:
    classes = kinds.node_class
    return kinds.of_classes[
        np.uint64(classes[np.uint64(tail)]), np.uint64(classes[np.uint64(head)])
    ]
