"""Adding and removing ties, with a list of them all from which to draw."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.adjacency import Adjacency, empty_adjacency, word_of
from unnormstat.ergm.graph.sites import nodes_of, site_of

#: The entries of ``Ties.status``. Where views follow the graph, it goes on with a journal of the
#: sites toggled since they last caught up. More may have been noted than the journal can hold.
COUNT, OVERFLOWED, N_NOTED, JOURNAL = range(4)
_JOURNAL_SIZE = 600


class Ties(NamedTuple):
    net: Adjacency
    #: The first ``status[COUNT]`` entries are the ties' site numbers.
    sites: Array
    #: Beside each head in a tail's adjacency list, that tie's place in ``sites``.
    places: Array
    status: Array


def no_ties(
    n: int,
    is_directed: bool,
    most_partners: int,
    most_ties: int,
    has_journal: bool = False,
    span: int | None = None,
) -> Ties:
    net = empty_adjacency(n, is_directed, most_partners, span)
    return Ties(
        net=net,
        sites=np.empty(most_ties, np.int64),
        places=np.empty_like(net.lists),
        status=np.zeros(JOURNAL + _JOURNAL_SIZE if has_journal else JOURNAL, np.int64),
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
def _append(ties: Ties, row: np.uint64, partner: int, place: int) -> None:
    end = np.uint64(ties.net.degrees[row])
    ties.net.lists[row, end], ties.places[row, end] = partner, place
    ties.net.degrees[row] += 1


@inlined
def position_of(net: Adjacency, row: np.uint64, partner: int) -> np.uint64:
    position = np.uint64(0)
    while net.lists[row, position] != partner:
        position += np.uint64(1)
    return position


@inlined
def _delete(ties: Ties, row: np.uint64, partner: int) -> int:
    position = position_of(ties.net, row, partner)
    place = ties.places[row, position]
    ties.net.degrees[row] -= 1
    end = np.uint64(ties.net.degrees[row])
    ties.net.lists[row, position] = ties.net.lists[row, end]
    ties.places[row, position] = ties.places[row, end]
    return place


@inlined
def hide(ties: Ties, tail: int, head: int) -> int:
    """Take a tie out of the adjacency only, and return its place. Then ``show`` or ``drop`` it."""
    flip_bits(ties.net, tail, head)
    _delete(ties, np.uint64(head + ties.net.inward), tail)
    return _delete(ties, np.uint64(tail), head)


@inlined
def show(ties: Ties, tail: int, head: int, place: int) -> None:
    flip_bits(ties.net, tail, head)
    _append(ties, np.uint64(tail), head, place)
    _append(ties, np.uint64(head + ties.net.inward), tail, place)


@inlined
def drop(ties: Ties, place: int) -> None:
    """Finish removing a hidden tie."""
    note(ties, ties.sites[np.uint64(place)])
    last = ties.status[COUNT] = ties.status[COUNT] - 1
    if place != last:
        moved = ties.sites[np.uint64(place)] = ties.sites[np.uint64(last)]
        tail, head = nodes_of(moved)
        ties.places[np.uint64(tail), position_of(ties.net, np.uint64(tail), head)] = place


@inlined
def add(ties: Ties, tail: int, head: int) -> None:
    """Add a tie. If capacity has run out, flag that instead: Python then starts over with more."""
    net, place = ties.net, ties.status[COUNT]
    busiest = max(net.degrees[np.uint64(tail)], net.degrees[np.uint64(head + net.inward)])
    if place == len(ties.sites) or busiest == net.lists.shape[1]:
        ties.status[OVERFLOWED] = 1
    else:
        ties.sites[np.uint64(place)], ties.status[COUNT] = site_of(tail, head), place + 1
        show(ties, tail, head, place)
        note(ties, site_of(tail, head))
