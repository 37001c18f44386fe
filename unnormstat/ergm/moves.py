"""Metropolis–Hastings with moves that toggle several dyads at once.

Single toggles cannot keep degrees or the number of ties fixed, nor carry a node across a degree
that an infinite coefficient forbids. Each move here toggles its dyads, notes them on a *trail*,
and returns its log proposal ratio. Only the graph at the end of the trail has to be allowed.

Chains of moves, of every length, are proposed now and then. So any allowed graph can follow any
other, whatever the constraints, and the other moves only have to make that quick.
"""

from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined, kernel, subroutine
from unnormstat.core.random import below, uniform
from unnormstat.ergm.adjacency import IN, OUT, degree, has_tie
from unnormstat.ergm.dyads import kind_at
from unnormstat.ergm.network import Network
from unnormstat.ergm.sampler import propose
from unnormstat.ergm.sites import nodes_of, site_of
from unnormstat.ergm.system import GraphSystem, book, evaluate, ordered
from unnormstat.ergm.ties import COUNT, OVERFLOWED
from unnormstat.sampling.primitives import copy_into, restore, toggle

#: The first five can be links of a chain.
TOGGLE, PIVOT, ROTATION, STAR, HANDOVER, EXCHANGE, CHAIN = range(7)
_IMPOSSIBLE = -np.inf
_LONGEST_TRAIL, _LARGEST_MOVE = 256, 32


class Space(NamedTuple):
    """The graphs that are allowed, and where moves look for new ends."""

    #: Bounds on the degree in each row of the adjacency lists.
    lower: Array
    upper: Array
    #: Whether each network, given by ``block``, keeps its number of ties.
    keeps_count: bool
    block: Array
    #: The nodes in order of network and mode. Each node has a span (start, size) of these for
    #: its peers, which could take its place in a tie, and one for its possible partners.
    members: Array
    peers: Array
    others: Array
    is_two_mode: bool


def open_space(network: Network) -> Space:
    """The space with no constraint."""
    pool = 2 * network.block + network.is_second
    sizes = np.bincount(pool, minlength=2 * network.block.max() + 2)
    spans = np.column_stack([np.cumsum(sizes) - sizes, sizes])
    is_two_mode, rows = network.n_first > 0, network.n * (1 + network.is_directed)
    bounds = np.zeros(rows, np.int64), np.full(rows, network.n, np.int64)
    pools = np.argsort(pool, kind="stable"), spans[pool], spans[pool ^ is_two_mode]
    return Space(*bounds, False, network.block, *pools, is_two_mode)


class Walk(NamedTuple):
    """One chain's mixture of moves, and its buffers."""

    space: Space
    cumulative_shares: Array
    #: The first ``length[0]`` entries are the sites toggled so far, and +1 for each that was
    #: added or -1 for each that was removed.
    trail: Array
    signs: Array
    length: Array
    picked: Array
    saved_summary: Array


def shares_of(by_move: dict[int, float]) -> Array:
    return np.array([by_move.get(move, 0.0) for move in range(CHAIN + 1)])


def new_walk(space: Space, shares: Array, n_statistics: int) -> Walk:
    trail, signs = np.zeros((2, _LONGEST_TRAIL), np.int64)
    length, picked = np.zeros(1, np.int64), np.zeros((_LARGEST_MOVE, 2), np.int64)
    cumulative = np.cumsum(shares) / np.sum(shares)
    return Walk(space, cumulative, trail, signs, length, picked, np.zeros(n_statistics))


@subroutine
def _set(system: GraphSystem, walk: Walk, tail: int, head: int, sign: int) -> bool:
    """Add (+1) or remove (-1) a tie, unless the dyad is fixed or is that way already."""
    kind, length = kind_at(system.kinds, tail, head), walk.length[0]
    if tail == head or kind < 0 or not system.kinds.is_free[kind] or length == _LONGEST_TRAIL:
        return False
    if has_tie(system.ties.net, tail, head) == (sign > 0):
        return False
    tail, head = ordered(system.ties.net, tail, head)
    walk.trail[length], walk.signs[length], walk.length[0] = site_of(tail, head), sign, length + 1
    toggle(system, site_of(tail, head))
    return True


@inlined
def _set_at(system: GraphSystem, walk: Walk, node: int, side: int, other: int, sign: int) -> bool:
    tail, head = (node, other) if side == OUT else (other, node)
    return _set(system, walk, np.int64(tail), np.int64(head), np.int64(sign))


@inlined
def _among(space: Space, spans: Array, node: int, stream: Array) -> int:
    return space.members[spans[node, 0] + below(stream, spans[node, 1])]


@inlined
def _any_partner(system: GraphSystem, node: int, side: int, stream: Array) -> int:
    net = system.ties.net
    return net.lists[node + side * net.inward, below(stream, degree(net, node, side))]


@inlined
def _any_tie(system: GraphSystem, stream: Array) -> tuple[int, int]:
    return nodes_of(system.ties.sites[below(stream, system.ties.status[COUNT])])


@inlined
def _at_least(least: int, chance_of_more: float, stream: Array) -> int:
    while least < _LARGEST_MOVE and uniform(stream) < chance_of_more:
        least += 1
    return least


@subroutine
def _toggle(system: GraphSystem, walk: Walk, stream: Array, wanted: int) -> float:
    """A move of the unconstrained sampler. A ``wanted`` of ±1 admits only that sign."""
    tail, head, kind, is_tie, is_local = propose(system, stream)
    others, sign = system.ties.status[COUNT] - is_tie, 1 - 2 * is_tie
    if kind < 0 or sign == -wanted or not _set_at(system, walk, tail, OUT, head, sign):
        return _IMPOSSIBLE
    if is_local:
        return sign * np.log(others / (others + 1))
    odds = system.odds
    return sign * (odds.proposal_gain[kind] - odds.by_kind[kind] - np.log(others + 1))


@inlined
def _pivot(system: GraphSystem, walk: Walk, stream: Array) -> float:
    """Keep one end of a tie, and give the other to a peer."""
    tail, head = _any_tie(system, stream)
    node, side, old = (tail, OUT, head) if below(stream, 2) else (head, IN, tail)
    new = _among(walk.space, walk.space.peers, old, stream)
    is_done = _set_at(system, walk, node, side, new, 1) and _set_at(
        system, walk, node, side, old, -1
    )
    return 0.0 if is_done else _IMPOSSIBLE


@inlined
def _rotation(system: GraphSystem, walk: Walk, stream: Array) -> float:
    """Pass the heads of some ties around, which keeps every degree.

    Two ties make the usual swap. Three can reverse a directed 3-cycle, which swaps cannot.
    """
    net, picked, size = system.ties.net, walk.picked, _at_least(2, 0.25, stream)
    tail, head = _any_tie(system, stream)
    if not (net.inward or walk.space.is_two_mode) and below(stream, 2):
        tail, head = head, tail
    picked[0, 0], picked[0, 1] = tail, head
    for k in range(1, size):
        node = _among(walk.space, walk.space.peers, tail, stream)
        if degree(net, node, OUT) == 0:
            return _IMPOSSIBLE
        picked[k, 0], picked[k, 1] = node, _any_partner(system, node, OUT, stream)
    for shift in range(2):
        for k in range(size):
            head = picked[(k + shift) % size, 1]
            if not _set_at(system, walk, picked[k, 0], OUT, head, 2 * shift - 1):
                return _IMPOSSIBLE
    return 0.0


@inlined
def _star(system: GraphSystem, walk: Walk, stream: Array, is_handover: bool) -> float:
    """Give a node several ties, or take several away, or hand them to a peer."""
    net, space, log_ratio = system.ties.net, walk.space, 0.0
    node, side, size = below(stream, net.n), below(stream, 2), _at_least(2, 0.6, stream)
    loses = is_handover or below(stream, 2) == 1
    gains = is_handover or not loses
    taker = _among(space, space.peers, node, stream) if is_handover else node
    if loses and degree(net, node, side) < size:
        return _IMPOSSIBLE
    for _ in range(size):
        if loses:
            other, choices = _any_partner(system, node, side, stream), degree(net, node, side)
            if not _set_at(system, walk, node, side, other, -1):
                return _IMPOSSIBLE
        else:
            other, choices = _among(space, space.others, node, stream), space.others[node, 1]
        if gains and not _set_at(system, walk, taker, side, other, 1):
            return _IMPOSSIBLE
        choices_back = degree(net, taker, side) if gains else space.others[node, 1]
        log_ratio += np.log(choices / choices_back)
    return log_ratio


@subroutine
def _link(system: GraphSystem, walk: Walk, stream: Array, move: int) -> float:
    if move == TOGGLE:
        return _toggle(system, walk, stream, np.int64(0))
    if move >= STAR:
        return _star(system, walk, stream, move == HANDOVER)
    if system.ties.status[COUNT] == 0:
        return _IMPOSSIBLE
    return _pivot(system, walk, stream) if move == PIVOT else _rotation(system, walk, stream)


@inlined
def _listed(system: GraphSystem, walk: Walk, stream: Array) -> float:
    """Toggle a few of the sites in ``system.free``, such as the unobserved ones."""
    for _ in range(_at_least(1, 0.4, stream)):
        tail, head = nodes_of(system.free[below(stream, len(system.free))])
        if not _set_at(system, walk, tail, OUT, head, 1 - 2 * has_tie(system.ties.net, tail, head)):
            return _IMPOSSIBLE
    return 0.0


@inlined
def _move(system: GraphSystem, walk: Walk, stream: Array) -> float:
    if len(system.free):
        return _listed(system, walk, stream)
    move, position = 0, uniform(stream)
    while move < CHAIN and position >= walk.cumulative_shares[move]:
        move += 1
    log_ratio = 0.0
    for k in range(_at_least(2, 0.5, stream) if move == CHAIN else 2 if move == EXCHANGE else 1):
        if move == EXCHANGE:
            log_ratio += _toggle(system, walk, stream, 2 * k - 1)
        else:
            link = below(stream, HANDOVER + 1) if move == CHAIN else move
            log_ratio += _link(system, walk, stream, link)
        if log_ratio == _IMPOSSIBLE or system.ties.status[OVERFLOWED]:
            return _IMPOSSIBLE
    return log_ratio


@inlined
def _is_allowed(system: GraphSystem, walk: Walk) -> bool:
    net, space, length = system.ties.net, walk.space, walk.length[0]
    for k in range(length):
        tail, head = nodes_of(walk.trail[k])
        for row in (tail, head + net.inward):
            if not space.lower[row] <= net.degrees[row] <= space.upper[row]:
                return False
        gained = 0
        for j in range(length if space.keeps_count else 0):
            gained += walk.signs[j] * (space.block[nodes_of(walk.trail[j])[0]] == space.block[tail])
        if gained:
            return False
    return True


@subroutine
def _steps(system: GraphSystem, walk: Walk, steps: int, stream: Array) -> None:
    for _ in range(steps):
        walk.length[0] = 0
        log_ratio = _move(system, walk, stream)
        if system.ties.status[OVERFLOWED]:
            return
        is_open = log_ratio != _IMPOSSIBLE and _is_allowed(system, walk)
        if is_open:
            copy_into(system.summary, walk.saved_summary)
        # Go back along the trail, adding up the change in T if the move has any chance.
        for k in range(walk.length[0] - 1, -1, -1):
            if is_open:
                tail, head = nodes_of(walk.trail[k])
                kind, sign = kind_at(system.kinds, tail, head), 1.0 * walk.signs[k]
                log_ratio += sign * (system.odds.by_kind[kind] + evaluate(system, tail, head)[0])
                book(system, kind, sign)
            toggle(system, walk.trail[k])
        if is_open and uniform(stream) < np.exp(log_ratio):
            for k in range(walk.length[0]):
                toggle(system, walk.trail[k])
        elif is_open:
            copy_into(walk.saved_summary, system.summary)


@kernel
def take_walk(
    system: GraphSystem, walk: Walk, stream: Array, out: Array, steps: int, on: Array, start: Array
) -> None:
    """Write the summary after every ``steps``.

    If ``start`` is not empty, each pair of draws begins afresh from the ties ``on``, whose
    summary it is. One kernel serves both ends because it is slow to compile.
    """
    for draw in range(len(out)):
        if len(start) and draw % 2 == 0:
            restore(system, on, start)
        _steps(system, walk, steps, stream)
        copy_into(system.summary, out[draw])
