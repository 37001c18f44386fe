"""The graph as change statistics see it: adjacency lists, and a bit matrix when that is small."""

import math
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat._jit.intrinsics import checkpoint, lowest_one, ones_in
from unnormstat.core.arrays import Array

#: The two sides of a node. In an undirected graph they are the same.
OUT, IN = 0, 1

# Past this, searching a short list beats a bit matrix that no cache can hold.
_MAX_NODES_FOR_BITS = 4096
# Up to this many words, intersecting two rows of bits beats walking along a list.
_SHORT_ROW = 8
# Up to this many partners, searching the list at hand beats fetching a shorter one from memory.
_SHORT_LIST = 32
# Steps between two looks for Ctrl-C: some tenths of a second.
_WORK_BETWEEN_CHECKS = 2**26


class Adjacency(NamedTuple):
    """Row ``node + side * inward`` of ``lists`` holds that side's ``degrees`` partners.

    The same row of ``bits`` marks them. ``lists`` has two more rows: one for ``find_shared``,
    and one whose first entry is the tally of ``spend``.

    In a list of small networks, a node's partners all have numbers close to its own. The rows of
    ``bits`` are then *folded*: a partner is marked at its number modulo the length of a row.
    """

    lists: Array
    degrees: Array
    bits: Array
    n: int
    #: n for a directed graph, and 0 otherwise.
    inward: int


def empty_adjacency(
    n: int, is_directed: bool, most_partners: int, span: int | None = None
) -> Adjacency:
    """If ``span`` is given, the numbers of a tie's two ends differ by at most that."""
    rows = 2 * n if is_directed else n
    words = math.ceil(n / 64) if n <= _MAX_NODES_FOR_BITS else 0
    # With four spans to a row, no two partners of nodes that ``_are_close`` share a mark.
    folded = 2 ** ((n if span is None else span) // 16).bit_length()
    if folded <= _SHORT_ROW and 64 * folded < n:
        words = folded
    lists = np.empty((rows + 2, most_partners), np.int32)
    lists[-1] = 0
    return Adjacency(
        lists=lists,
        degrees=np.zeros(rows, np.int32),
        bits=np.zeros((rows, words), np.uint64),
        n=n,
        inward=rows - n,
    )


@inlined
def spend(net: Adjacency, work: int) -> None:
    """Count the steps of a computation, and answer Ctrl-C or ``max_time`` now and then."""
    row = np.uint64(len(net.degrees) + 1)
    total = np.int64(net.lists[row, 0]) + work
    if total < _WORK_BETWEEN_CHECKS:
        net.lists[row, 0] = total
    else:
        net.lists[row, 0] = 0
        checkpoint()


@inlined
def degree(net: Adjacency, node: int, side: int) -> int:
    return net.degrees[np.uint64(node + side * net.inward)]


@inlined
def partners(net: Adjacency, node: int, side: int) -> Array:
    row = np.uint64(node + side * net.inward)
    return net.lists[row, : np.uint32(net.degrees[row])]


@inlined
def _is_folded(net: Adjacency) -> bool:
    return 64 * net.bits.shape[1] < net.n


@inlined
def word_of(net: Adjacency, node: int) -> np.uint64:
    """Where in a row of ``bits`` this node's mark is."""
    return np.uint64((node >> 6) & (net.bits.shape[1] - 1 if _is_folded(net) else -1))


@inlined
def _are_close(net: Adjacency, a: int, b: int) -> bool:
    """Whether ``bits`` can speak of both. If not, they are in different networks."""
    return not _is_folded(net) or abs(np.int64(a) - np.int64(b)) < 32 * net.bits.shape[1]


@inlined
def _unfolded(net: Adjacency, near: int, mark: int) -> int:
    """The node that a mark in the row of ``near`` stands for."""
    if not _is_folded(net):
        return mark
    length = 64 * net.bits.shape[1]
    return near + ((mark - near + length // 2) & (length - 1)) - length // 2


@inlined
def _is_marked(net: Adjacency, node: int, side: int, other: int) -> bool:
    word = net.bits[np.uint64(node + side * net.inward), word_of(net, other)]
    return (word >> np.uint64(other & 63)) & np.uint64(1) != 0


@inlined
def is_partner(net: Adjacency, node: int, side: int, other: int) -> bool:
    if net.bits.shape[1]:
        return _is_marked(net, node, side, other) & _are_close(net, node, other)
    size = degree(net, node, side)
    if size > _SHORT_LIST and size > degree(net, other, 1 - side):
        node, side, other = other, 1 - side, node
    is_found = False
    for partner in partners(net, node, side):
        is_found |= partner == other
    return is_found


@inlined
def has_tie(net: Adjacency, tail: int, head: int) -> bool:
    return is_partner(net, tail, OUT, head)


@inlined
def _common_word(net: Adjacency, a: int, a_side: int, b: int, b_side: int, word: int) -> np.uint64:
    one, other = np.uint64(a + a_side * net.inward), np.uint64(b + b_side * net.inward)
    return net.bits[one, word] & net.bits[other, word]


@inlined
def count_shared(net: Adjacency, a: int, a_side: int, b: int, b_side: int) -> int:
    """How many nodes are partners both of a, on ``a_side``, and of b, on ``b_side``."""
    count = 0
    if 0 < net.bits.shape[1] <= _SHORT_ROW:
        for word in range(net.bits.shape[1]):
            count += ones_in(_common_word(net, a, a_side, b, b_side, word))
        return count if _are_close(net, a, b) else 0
    if degree(net, a, a_side) > degree(net, b, b_side):
        a, a_side, b, b_side = b, b_side, a, a_side
    if net.bits.shape[1]:  # asked once, rather than for each partner
        for partner in partners(net, a, a_side):
            count += _is_marked(net, b, b_side, partner)
        return count
    for partner in partners(net, a, a_side):
        count += is_partner(net, b, b_side, partner)
    return count


@inlined
def find_shared(net: Adjacency, a: int, a_side: int, b: int, b_side: int) -> int:
    """``count_shared``, which also leaves those nodes for ``found`` until the next call."""
    spare, count = np.uint64(len(net.degrees)), 0
    if 0 < net.bits.shape[1] <= _SHORT_ROW:
        for word in range(net.bits.shape[1] if _are_close(net, a, b) else 0):
            common = _common_word(net, a, a_side, b, b_side, word)
            while common:
                net.lists[spare, np.uint64(count)] = _unfolded(
                    net, a, 64 * word + lowest_one(common)
                )
                common &= common - np.uint64(1)
                count += 1
        return count
    if degree(net, a, a_side) > degree(net, b, b_side):
        a, a_side, b, b_side = b, b_side, a, a_side
    for partner in partners(net, a, a_side):
        net.lists[spare, np.uint64(count)] = partner
        count += is_partner(net, b, b_side, partner)
    return count


@inlined
def found(net: Adjacency, k: int) -> int:
    return net.lists[np.uint64(len(net.degrees)), k]
