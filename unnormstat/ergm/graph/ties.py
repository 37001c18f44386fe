"""Adding and removing ties, with a list of them all from which to draw."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, subroutine
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.adjacency import (
    FOUND,
    HEADER,
    IS_HIDDEN,
    N_TRIANGLES,
    PLACE,
    SHARED,
    STAMP,
    SURVEYED,
    THIRD,
    Adjacency,
    append,
    empty_adjacency,
    has_short_rows,
    has_tie,
    in_stack,
    is_surveyed,
    n_triangles,
    stack_of,
    start_of,
    word_of,
)
from unnormstat.ergm.graph.sites import nodes_of, site_of

#: The entries of ``Ties.status``. Where views follow the graph, it goes on with a journal of the
#: sites toggled since they last caught up. More may have been noted than the journal can hold.
COUNT, OVERFLOWED, N_NOTED, JOURNAL = range(4)
_JOURNAL_SIZE = 600
#: The last column of ``Ties.records``.
_N_SHARED = 2
# A hub's list is not read if it has this many entries for each node that is looked for in it.
_LOPSIDED = 12


class Ties(NamedTuple):
    net: Adjacency
    #: The first ``status[COUNT]`` entries are the ties' site numbers.
    sites: Array
    #: For each of those ties: its positions in the rows of its tail and of its head, and, if
    #: there are ``marks``, the number of partners that its ends share.
    records: Array
    #: Beside each partner in the adjacency lists, that tie's place in ``sites``.
    places: Array
    #: A buffer for ``survey``, with an entry for each node; or empty.
    marks: Array
    status: Array


def no_ties(
    n: int,
    is_directed: bool,
    most_ties: int,
    *,
    has_journal: bool = False,
    span: int | None = None,
    has_triads: bool = False,
) -> Ties:
    """Shared partners are kept for each tie if the model ``has_triads`` and counting is slow."""
    net = empty_adjacency(n, is_directed, most_ties, span)
    keeps_shared = has_triads and not is_directed and not has_short_rows(net)
    return Ties(
        net=net,
        sites=np.empty(most_ties, np.int64),
        records=np.empty((most_ties, _N_SHARED + 1), np.int32),
        places=np.empty_like(net.lists),
        marks=np.full(n if keeps_shared else 0, -1, np.int64),
        status=np.zeros(JOURNAL + _JOURNAL_SIZE if has_journal else JOURNAL, np.int64),
    )


def layers_of(ties: Ties, count: int) -> Ties:
    """Copies of a graph with no ties, along a new first axis of each array; see ``layer``."""
    return Ties(
        net=stack_of(ties.net, count),
        sites=np.empty((count, *ties.sites.shape), np.int64),
        records=np.empty((count, *ties.records.shape), np.int32),
        places=np.empty((count, *ties.places.shape), np.int32),
        marks=np.repeat(ties.marks[None], count, axis=0),
        status=np.zeros((count, *ties.status.shape), np.int64),
    )


@inlined
def layer(layers: Ties, k: int) -> Ties:
    net = in_stack(layers.net, k, layers.net.n, layers.net.inward)
    return Ties(
        net, layers.sites[k], layers.records[k], layers.places[k], layers.marks[k], layers.status[k]
    )


@inlined
def note(ties: Ties, site: int) -> None:
    status = ties.status
    if len(status) > JOURNAL:
        if JOURNAL + status[N_NOTED] < len(status):
            status[JOURNAL + status[N_NOTED]] = site
        status[N_NOTED] += 1


@inlined
def flip_bits(net: Adjacency, tail: int, head: int) -> None:
    if net.bits.shape[1]:
        net.bits[np.uint64(tail), word_of(net, head)] ^= np.uint64(1 << (head & 63))
        net.bits[np.uint64(head + net.inward), word_of(net, tail)] ^= np.uint64(1 << (tail & 63))


@inlined
def entry_of(net: Adjacency, row: int, partner: int) -> np.uint64:
    """Where in ``lists`` this row has this partner, which it must have."""
    entry = start_of(net, row)
    while net.lists[entry] != partner:
        entry += np.uint64(1)
    return entry


@inlined
def _place_of(ties: Ties, tail: int, head: int) -> int:
    """The tie's place in ``sites``, or -1 if there is none. It reads the shorter list."""
    net, row, partner = ties.net, tail, head
    if net.degrees[np.uint64(tail)] > net.degrees[np.uint64(head + net.inward)]:
        row, partner = head + net.inward, tail
    start = start_of(net, row)
    for entry in range(start, start + np.uint64(net.degrees[np.uint64(row)])):
        if net.lists[entry] == partner:
            return int(np.int64(ties.places[entry]))
    return -1


@inlined
def _end_at(net: Adjacency, row: int, partner: int) -> np.uint64:
    """0 if this is the row of the tie's tail, and 1 if it is that of its head."""
    return np.uint64(row > (net.inward - 1 if net.inward else partner))


@inlined
def _list(ties: Ties, row: int, partner: int, place: int) -> None:
    position = append(ties.net, ties.places, row, partner)
    ties.places[start_of(ties.net, row) + np.uint64(position)] = place
    ties.records[np.uint64(place), _end_at(ties.net, row, partner)] = position


@inlined
def _unlist(ties: Ties, row: int, partner: int, place: int) -> None:
    """The row's last partner fills the gap."""
    net, start = ties.net, start_of(ties.net, row)
    position = ties.records[np.uint64(place), _end_at(net, row, partner)]
    net.degrees[np.uint64(row)] -= 1
    gap, last = start + np.uint64(position), start + np.uint64(net.degrees[np.uint64(row)])
    net.lists[gap], ties.places[gap] = net.lists[last], ties.places[last]
    ties.records[np.uint64(ties.places[gap]), _end_at(net, row, net.lists[gap])] = position


@inlined
def forget_survey(net: Adjacency, is_hidden: bool) -> None:
    net.spare[HEADER, SURVEYED], net.spare[HEADER, IS_HIDDEN] = 0, is_hidden


@inlined
def hide(ties: Ties, tail: int, head: int) -> int:
    """Take a tie out of the adjacency only, and return its place. Then ``show`` or ``drop`` it."""
    place = _place_of(ties, tail, head)
    flip_bits(ties.net, tail, head)
    _unlist(ties, head + ties.net.inward, tail, place)
    _unlist(ties, tail, head, place)
    forget_survey(ties.net, True)
    return place


@inlined
def show(ties: Ties, tail: int, head: int, place: int) -> None:
    flip_bits(ties.net, tail, head)
    _list(ties, tail, head, place)
    _list(ties, head + ties.net.inward, tail, place)
    forget_survey(ties.net, False)


@subroutine
def _find_triangles(ties: Ties, tail: int, head: int) -> None:
    net, spare, marks, count = ties.net, ties.net.spare, ties.marks, np.uint64(0)
    few, many = tail, head
    if net.degrees[np.uint64(tail)] > net.degrees[np.uint64(head)]:
        few, many = head, tail
    short, n_few = start_of(net, few), np.uint64(net.degrees[np.uint64(few)])
    long, n_many = start_of(net, many), np.uint64(net.degrees[np.uint64(many)])
    # The candidates are the partners of the end of lower degree, sifted if that is quick.
    for entry in range(short, short + n_few):
        spare[FOUND, count] = entry
        third = int(np.int64(net.lists[entry]))
        count += np.uint64(not net.bits.shape[1] or has_tie(net, many, third))
    candidates, count = count, np.uint64(0)
    if _LOPSIDED * candidates < n_many:
        for k in range(candidates):
            at = np.uint64(spare[FOUND, k])
            place = _place_of(ties, int(np.int64(net.lists[at])), many)
            spare[FOUND, count], spare[PLACE + 1, count] = at, place
            count += np.uint64(place >= 0)
    else:
        # A mark is the stamp plus a position in the longer list. Older marks are below the stamp.
        stamp = spare[HEADER, STAMP]
        spare[HEADER, STAMP] = stamp + np.int64(n_many)
        for position in range(n_many):
            marks[np.uint32(net.lists[long + position])] = stamp + np.int64(position)
        for k in range(candidates):
            at = np.uint64(spare[FOUND, k])
            spare[FOUND, count] = at
            count += np.uint64(marks[np.uint32(net.lists[at])] >= stamp)
        for k in range(count):
            mark = marks[np.uint32(net.lists[np.uint64(spare[FOUND, k])])]
            spare[PLACE + 1, k] = ties.places[long + np.uint64(mark - stamp)]
    hidden = spare[HEADER, IS_HIDDEN]
    for k in range(count):
        at = np.uint64(spare[FOUND, k])
        spare[THIRD, k], spare[PLACE, k] = net.lists[at], ties.places[at]
        for side in range(2):
            shared = ties.records[np.uint64(spare[PLACE + side, k]), _N_SHARED]
            spare[SHARED + side, k] = shared - hidden
    spare[HEADER, SURVEYED], spare[HEADER, N_TRIANGLES] = site_of(tail, head), count


@inlined
def survey(ties: Ties, tail: int, head: int) -> None:
    """If shared partners are kept, list the triangles that this absent or hidden tie would close.

    Each has its third node, and the places and shared partners of its other two sides. The list
    lasts until the graph changes, so a proposal, its terms and its update share one search.
    """
    if len(ties.marks) and not is_surveyed(ties.net, tail, head):
        _find_triangles(ties, int(np.int64(tail)), int(np.int64(head)))


@inlined
def _count_triangles(ties: Ties, tail: int, head: int, place: int, sign: int) -> None:
    if len(ties.marks):
        survey(ties, tail, head)
        ties.records[np.uint64(place), _N_SHARED] = n_triangles(ties.net)
        for k in range(np.uint64(n_triangles(ties.net))):
            for side in range(2):
                ties.records[np.uint64(ties.net.spare[PLACE + side, k]), _N_SHARED] += sign


@inlined
def drop(ties: Ties, place: int) -> None:
    """Finish removing a hidden tie. The last tie takes its place."""
    net, gap = ties.net, np.uint64(place)
    note(ties, ties.sites[gap])
    tail, head = nodes_of(ties.sites[gap])
    _count_triangles(ties, tail, head, place, -1)
    forget_survey(net, False)
    ties.status[COUNT] -= 1
    last = np.uint64(ties.status[COUNT])
    if gap != last:
        ties.sites[gap] = ties.sites[last]
        for column in range(_N_SHARED + 1):
            ties.records[gap, column] = ties.records[last, column]
        tail, head = nodes_of(ties.sites[gap])
        for row, partner in ((tail, head), (head + net.inward, tail)):
            position = ties.records[gap, _end_at(net, row, partner)]
            ties.places[start_of(net, row) + np.uint64(position)] = place


@inlined
def add(ties: Ties, tail: int, head: int) -> None:
    """Add a tie. If capacity has run out, flag that instead: Python then starts over with more."""
    place = ties.status[COUNT]
    if place == len(ties.sites):
        ties.status[OVERFLOWED] = 1
    else:
        ties.sites[np.uint64(place)], ties.status[COUNT] = site_of(tail, head), place + 1
        _count_triangles(ties, tail, head, place, 1)
        show(ties, tail, head, place)
        note(ties, site_of(tail, head))
