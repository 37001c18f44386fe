"""The graph as change statistics see it: adjacency lists, and a bit matrix when that is small."""

import math
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, subroutine
from unnormstat._jit.intrinsics import checkpoint, lowest_one, ones_in
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import site_of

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


#: The columns of ``extents``.
START, _CAPACITY = range(2)
#: The rows of ``spare``. ``find_shared`` fills ``FOUND``, and ``ties.survey`` those after it.
HEADER, FOUND, THIRD, SHARED, _, PLACE, _ = range(7)
#: Its header has the tally of ``spend``, where the lists end, and notes of ``ties.py``.
_TALLY, _END, SURVEYED, N_TRIANGLES, IS_HIDDEN, STAMP = range(6)
_SPARE_ROWS, _HEADER_SIZE = PLACE + 2, STAMP + 1
_MIN_CAPACITY = 4


class Adjacency(NamedTuple):
    """Row ``node + side * inward`` has that side's ``degrees`` partners, and ``bits`` marks them.

    A row's partners lie in ``lists``, where ``extents`` says. A full row moves to a longer stretch
    at the end. Only half of ``lists`` is in use, and when that half is spent the rows are packed
    into the other. So memory is linear in nodes and ties, whatever the degrees.

    In a list of small networks, a node's partners all have numbers close to its own. The rows of
    ``bits`` are then *folded*: a partner is marked at its number modulo the length of a row.
    """

    lists: Array
    extents: Array
    degrees: Array
    bits: Array
    spare: Array
    n: int
    #: n for a directed graph, and 0 otherwise.
    inward: int


def empty_adjacency(
    n: int, is_directed: bool, most_ties: int, span: int | None = None
) -> Adjacency:
    """If ``span`` is given, the numbers of a tie's two ends differ by at most that."""
    rows, span = 2 * n if is_directed else n, n if span is None else span
    words = math.ceil(n / 64) if n <= _MAX_NODES_FOR_BITS else 0
    # With four spans to a row, no two partners of nodes that ``_are_close`` share a mark.
    folded = 2 ** (span // 16).bit_length()
    if folded <= _SHORT_ROW and 64 * folded < n:
        words = folded
    most_partners, half = min(n, 2 * span, most_ties), 4 * most_ties + (_MIN_CAPACITY + 2) * rows
    # Where it takes no more memory, each row has room for any degree, and never moves.
    is_roomy = rows * most_partners <= 2 * half
    capacity = most_partners if is_roomy else _MIN_CAPACITY
    extents = np.full((rows, 2), capacity, np.int32)
    extents[:, START] *= np.arange(rows, dtype=np.int32)
    spare = np.empty((_SPARE_ROWS, most_partners + _HEADER_SIZE), np.int64)
    spare[HEADER, :_HEADER_SIZE] = 0
    spare[HEADER, _END] = rows * capacity
    return Adjacency(
        lists=np.empty(rows * capacity if is_roomy else 2 * half, np.int32),
        extents=extents,
        degrees=np.zeros(rows, np.int32),
        bits=np.zeros((rows, words), np.uint64),
        spare=spare,
        n=n,
        inward=rows - n,
    )


def has_short_rows(net: Adjacency) -> bool:
    """Whether ``bits`` makes counting shared partners a matter of a few words."""
    return bool(0 < net.bits.shape[1] <= _SHORT_ROW)


def stack_of(net: Adjacency, count: int) -> Adjacency:
    """Copies of a graph with no ties, along a new first axis of each array; see ``in_stack``."""
    spare = np.empty((count, *net.spare.shape), np.int64)
    spare[:, HEADER, :_HEADER_SIZE] = net.spare[HEADER, :_HEADER_SIZE]
    return net._replace(
        lists=np.empty((count, len(net.lists)), np.int32),
        extents=np.repeat(net.extents[None], count, axis=0),
        degrees=np.zeros((count, *net.degrees.shape), np.int32),
        bits=np.zeros((count, *net.bits.shape), np.uint64),
        spare=spare,
    )


@inlined
def in_stack(stack: Adjacency, index: int, n: int, inward: int) -> Adjacency:
    k = np.uint64(index)
    return Adjacency(
        stack.lists[k], stack.extents[k], stack.degrees[k], stack.bits[k], stack.spare[k], n, inward
    )


@inlined
def start_of(net: Adjacency, row: int) -> np.uint64:
    return np.uint64(np.uint32(net.extents[np.uint64(row), START]))


@inlined
def _move(net: Adjacency, beside: Array, row: int | np.int64, capacity: int) -> None:
    old, new = np.int64(net.extents[row, START]), net.spare[HEADER, _END]
    for k in range(net.degrees[row]):
        net.lists[new + k] = net.lists[old + k]
    for k in range(net.degrees[row] if len(beside) else 0):
        beside[new + k] = beside[old + k]
    net.extents[row, START], net.extents[row, _CAPACITY] = new, capacity
    net.spare[HEADER, _END] = new + capacity


@subroutine
def _lengthen(net: Adjacency, beside: Array, row: int | np.int64) -> None:
    half, end, capacity = len(net.lists) // 2, net.spare[HEADER, _END], 2 * net.degrees[row]
    if end + capacity <= (half if end <= half else 2 * half):
        _move(net, beside, row, capacity)
        return
    net.spare[HEADER, _END] = half if end <= half else 0
    for each in range(len(net.degrees)):
        _move(net, beside, each, 3 * net.degrees[each] // 2 + _MIN_CAPACITY)


@inlined
def append(net: Adjacency, beside: Array, row: int, partner: int) -> int:
    """List one more partner, and return its position in the row.

    ``beside`` is empty, or has an entry for each of ``lists``, which moves with it.
    """
    position = np.int64(net.degrees[np.uint64(row)])
    if position == net.extents[np.uint64(row), _CAPACITY]:
        _lengthen(net, beside, np.int64(row))
    net.lists[start_of(net, row) + np.uint64(position)] = partner
    net.degrees[np.uint64(row)] = position + 1
    return int(position)


@inlined
def spend(net: Adjacency, work: int) -> None:
    """Count the steps of a computation, and answer Ctrl-C or ``max_time`` now and then."""
    total = net.spare[HEADER, _TALLY] + work
    if total < _WORK_BETWEEN_CHECKS:
        net.spare[HEADER, _TALLY] = total
    else:
        net.spare[HEADER, _TALLY] = 0
        checkpoint()


@inlined
def degree(net: Adjacency, node: int, side: int) -> int:
    return net.degrees[np.uint64(node + side * net.inward)]


@inlined
def partners(net: Adjacency, node: int, side: int) -> Array:
    start = np.uint32(start_of(net, node + side * net.inward))
    return net.lists[start : start + np.uint32(degree(net, node, side))]


@inlined
def partner_at(net: Adjacency, node: int, side: int, position: int) -> int:
    return int(np.int64(net.lists[start_of(net, node + side * net.inward) + np.uint64(position)]))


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
    count = 0
    if 0 < net.bits.shape[1] <= _SHORT_ROW:
        for word in range(net.bits.shape[1] if _are_close(net, a, b) else 0):
            common = _common_word(net, a, a_side, b, b_side, word)
            while common:
                net.spare[FOUND, np.uint64(count)] = _unfolded(
                    net, a, 64 * word + lowest_one(common)
                )
                common &= common - np.uint64(1)
                count += 1
        return count
    if degree(net, a, a_side) > degree(net, b, b_side):
        a, a_side, b, b_side = b, b_side, a, a_side
    for partner in partners(net, a, a_side):
        net.spare[FOUND, np.uint64(count)] = partner
        count += is_partner(net, b, b_side, partner)
    return count


@inlined
def found(net: Adjacency, k: int) -> int:
    return net.spare[FOUND, np.uint64(k)]


@inlined
def is_surveyed(net: Adjacency, tail: int, head: int) -> bool:
    """Whether the triangles that this absent tie would close are listed; see ``ties.survey``."""
    return net.spare[HEADER, SURVEYED] == site_of(tail, head)


@inlined
def n_triangles(net: Adjacency) -> int:
    return net.spare[HEADER, N_TRIANGLES]


@inlined
def shared_by_side(net: Adjacency, triangle: int, side: int) -> int:
    """The shared partners of either other side, 0 or 1, of a surveyed triangle."""
    return net.spare[SHARED + side, np.uint64(triangle)]
