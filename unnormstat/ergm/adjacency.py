"""The graph as change statistics see it: adjacency lists, and a bit matrix when that is small."""

from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined, view

#: The two sides of a node. In an undirected graph they are the same.
OUT, IN = 0, 1

# Past this, searching a short list beats a bit matrix that no cache can hold.
_MOST_NODES_FOR_BITS = 8192


class Adjacency(NamedTuple):
    """Row ``node + side * inward`` of ``lists`` holds that side's ``degrees`` partners."""

    lists: Array
    degrees: Array
    bits: Array
    n: int
    #: n for a directed graph, and 0 otherwise.
    inward: int


def empty_adjacency(n: int, is_directed: bool, most_partners: int) -> Adjacency:
    rows = 2 * n if is_directed else n
    bits = np.zeros(n * n // 8 + 1 if n <= _MOST_NODES_FOR_BITS else 0, np.uint8)
    lists = np.empty((rows, most_partners), np.int32)
    return Adjacency(lists, np.zeros(rows, np.int32), bits, n, rows - n)


@inlined
def degree(net: Adjacency, node: int, side: int) -> int:
    return net.degrees[np.uint64(node + side * net.inward)]


@view
def partners(net: Adjacency, node: int, side: int) -> Array:
    row = np.uint64(node + side * net.inward)
    return net.lists[row, : np.uint32(net.degrees[row])]


@inlined
def has_tie(net: Adjacency, tail: int, head: int) -> bool:
    if len(net.bits):
        bit = tail * net.n + head
        return (net.bits[np.uint64(bit >> 3)] >> (bit & 7)) & 1 == 1
    side = OUT if degree(net, tail, OUT) <= degree(net, head, IN) else IN
    node, other = (tail, head) if side == OUT else (head, tail)
    for partner in partners(net, node, side):  # noqa: SIM110 - numba has no generators here
        if partner == other:
            return True
    return False


@inlined
def is_partner(net: Adjacency, node: int, side: int, other: int) -> bool:
    return has_tie(net, node, other) if side == OUT else has_tie(net, other, node)


@inlined
def count_shared(net: Adjacency, a: int, a_side: int, b: int, b_side: int) -> int:
    """How many nodes are partners both of a, on ``a_side``, and of b, on ``b_side``."""
    if degree(net, a, a_side) > degree(net, b, b_side):
        a, a_side, b, b_side = b, b_side, a, a_side
    count = 0
    for partner in partners(net, a, a_side):
        count += is_partner(net, b, b_side, partner)
    return count
