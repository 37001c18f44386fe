"""Moves that toggle several dyads at once.

Single toggles cannot keep degrees or the number of ties fixed, nor carry a node across a degree
that an infinite coefficient forbids. Each move here toggles its dyads, notes them on a *trail*,
and returns its log proposal ratio. Only the graph at the end of the trail has to be allowed.

Chains of moves, of every length, are proposed now and then. So any allowed graph can follow any
other, whatever the constraints, and the other moves only have to make that quick.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, subroutine
from unnormstat._jit.references import by_reference
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.ergm.effects.classes import PairIndex, free_pair_at, pair_at
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    degree,
    has_tie,
    is_partner,
    partner_at,
    partners,
)
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED, Ties
from unnormstat.ergm.samplers.system import (
    GraphSystem,
    dyadic_log_odds,
    evaluate_absent,
    ordered,
    toggle_tie,
)
from unnormstat.ergm.samplers.toggles import MOVE, REMOVAL_SHARE, draw_plan, proposal_ratio, propose

#: The first six can be links of a chain.
TOGGLE, PIVOT, SWAP, ROTATION, STAR, HANDOVER, EXCHANGE, EXCURSION, CHAIN = range(9)
#: A dependent statistic with a lower coefficient than this may wall off part of the space.
ALL_BUT_FORBIDDEN = -5.0
_SOFTENED, _LONGEST_EXCURSION = -0.5, 100
IMPOSSIBLE = -np.inf
#: Log-odds beyond this stand for an infinite coefficient.
CERTAIN = 500.0
_LONGEST_TRAIL, _LARGEST_MOVE = 256, 32


class Space(NamedTuple):
    """The graphs that are allowed, and where moves look for new ends."""

    #: Bounds on the degree in each row of the adjacency lists.
    lower: Array
    upper: Array
    #: Whether each network, given by ``network_of``, keeps its number of ties.
    keeps_count: bool
    network_of: Array
    #: The nodes in order of network and mode. Each node has a span (start, size) of these for
    #: its peers, which could take its place in a tie, and one for its possible partners.
    members: Array
    peers: Array
    others: Array
    is_two_mode: bool


def open_space(network: Network) -> Space:
    """The space with no constraint."""
    pool = 2 * network.network_of + network.is_second
    sizes = np.bincount(pool, minlength=2 * network.network_of.max() + 2)
    spans = np.column_stack([np.cumsum(sizes) - sizes, sizes])
    is_two_mode = network.n_first > 0
    rows = 2 * network.n if network.is_directed else network.n
    return Space(
        lower=np.zeros(rows, np.int64),
        upper=np.full(rows, network.n, np.int64),
        keeps_count=False,
        network_of=network.network_of,
        members=np.argsort(pool, kind="stable"),
        peers=spans[pool],
        others=spans[pool ^ 1 if is_two_mode else pool],
        is_two_mode=is_two_mode,
    )


class Trail(NamedTuple):
    """The first ``length[0]`` entries are the sites toggled so far in a move, with +1 for each
    that was added and -1 for each that was removed.
    """

    sites: Array
    signs: Array
    length: Array
    pairs: PairIndex


@by_reference
class Walk(NamedTuple):
    """One chain's mixture of moves, and its buffers."""

    space: Space
    cumulative_shares: Array
    trail: Trail
    picked: Array
    saved_summary: Array


def shares_of(by_move: dict[int, float]) -> Array:
    return np.array([by_move.get(move, 0.0) for move in range(CHAIN + 1)])


def new_walk(space: Space, dyads: Dyads, shares: Array, n_statistics: int) -> Walk:
    sites, signs = np.zeros((2, _LONGEST_TRAIL), np.int64)
    return Walk(
        space=space,
        cumulative_shares=np.cumsum(shares) / np.sum(shares),
        trail=Trail(sites=sites, signs=signs, length=np.zeros(1, np.int64), pairs=dyads.index),
        picked=np.zeros((_LARGEST_MOVE, 2), np.int64),
        saved_summary=np.zeros(n_statistics),
    )


@subroutine
def _set(ties: Ties, trail: Trail, node: int, side: int, other: int, sign: int) -> bool:
    """Add (+1) or remove (-1) a tie, unless the dyad is fixed or is that way already."""
    tail, head = (node, other) if side == OUT else (other, node)
    tail, head = ordered(ties.net, tail, head)
    length = trail.length[0]
    if tail == head or free_pair_at(trail.pairs, tail, head) < 0 or length == _LONGEST_TRAIL:
        return False
    if has_tie(ties.net, tail, head) == (sign > 0):
        return False
    trail.sites[length], trail.signs[length] = site_of(tail, head), sign
    trail.length[0] += 1
    toggle_tie(ties, site_of(tail, head))
    return True


@inlined
def _among(members: Array, spans: Array, node: int, stream: Array) -> int:
    return members[spans[node, 0] + below(stream, spans[node, 1])]


@inlined
def _any_partner(net: Adjacency, node: int, side: int, stream: Array) -> int:
    return partner_at(net, node, side, below(stream, degree(net, node, side)))


@inlined
def _any_tie(ties: Ties, stream: Array) -> tuple[int, int]:
    return nodes_of(ties.sites[below(stream, ties.status[COUNT])])


@inlined
def _at_least(least: int, chance_of_more: float, stream: Array) -> int:
    while least < _LARGEST_MOVE and uniform(stream) < chance_of_more:
        least += 1
    return least


@inlined
def _toggle(system: GraphSystem, trail: Trail, stream: Array, wanted: int) -> float:
    """A move of the unconstrained sampler. A ``wanted`` of ±1 asks for that sign."""
    plan = system.plans[0]
    draw_plan(system, stream, plan)
    if wanted:
        plan[MOVE] = 0.0 if wanted < 0 else REMOVAL_SHARE + (1.0 - REMOVAL_SHARE) * plan[MOVE]
    tail, head, pair = propose(system, plan, stream)
    tail, head = ordered(system.ties.net, tail, head)
    ties, is_tie = system.ties, plan[MOVE] < REMOVAL_SHARE
    if pair < 0 or (is_tie and not _set(ties, trail, tail, OUT, head, -1)):
        return IMPOSSIBLE
    log_ratio = np.log(proposal_ratio(system, tail, head, pair, ties.status[COUNT]))
    if is_tie:
        return -log_ratio
    return log_ratio if _set(ties, trail, tail, OUT, head, 1) else IMPOSSIBLE


@inlined
def _nearby_shares(net: Adjacency, space: Space) -> tuple[float, float]:
    """How often a new end closes a two-path, and how often it returns a tie."""
    return 0.0 if space.is_two_mode else 0.4, 0.15 if net.inward else 0.0


@inlined
def _new_end(net: Adjacency, space: Space, node: int, side: int, stream: Array) -> int:
    """A possible partner on this side of the node, or -1."""
    (closing, returning), position = _nearby_shares(net, space), uniform(stream)
    if position >= closing + returning:
        return _among(space.members, space.others, node, stream)
    way = side if position < closing else 1 - side
    for _ in range(2 if position < closing else 1):
        if degree(net, node, way) == 0:
            return -1
        node = _any_partner(net, node, way, stream)
    return node


@inlined
def _chance_of_end(net: Adjacency, space: Space, node: int, side: int, end: int) -> float:
    """The chance that ``_new_end`` gives this end, summed over its three routes."""
    closing, returning = _nearby_shares(net, space)
    chance = (1.0 - closing - returning) / space.others[node, 1]
    if is_partner(net, node, 1 - side, end):
        chance += returning / degree(net, node, 1 - side)
    for middle in partners(net, node, side):
        if is_partner(net, middle, side, end):
            chance += closing / degree(net, node, side) / degree(net, middle, side)
    return chance


@inlined
def _pivot(ties: Ties, trail: Trail, space: Space, stream: Array, is_swap: bool) -> float:
    """Keep one end of a tie, and move the other from an old node to a new one.

    In a swap, a tie of the new node moves to the old one, so that every degree is kept.
    """
    net, (tail, head) = ties.net, _any_tie(ties, stream)
    node, side, old = (tail, OUT, head) if below(stream, 2) else (head, IN, tail)
    if not _set(ties, trail, node, side, old, -1):
        return IMPOSSIBLE
    new = _new_end(net, space, node, side, stream)
    if new < 0 or new == node or is_partner(net, node, side, new):
        return IMPOSSIBLE
    ratio = 1.0 / _chance_of_end(net, space, node, side, new)
    if is_swap:
        choices = degree(net, new, 1 - side)
        if choices == 0:
            return IMPOSSIBLE
        other = _any_partner(net, new, 1 - side, stream)
        if not (_set(ties, trail, other, side, new, -1) and _set(ties, trail, other, side, old, 1)):
            return IMPOSSIBLE
        ratio *= choices / degree(net, old, 1 - side)
    ratio *= _chance_of_end(net, space, node, side, old)
    if not _set(ties, trail, node, side, new, 1):
        return IMPOSSIBLE
    return np.log(ratio)


@inlined
def _rotation(ties: Ties, trail: Trail, space: Space, picked: Array, stream: Array) -> float:
    """Pass the heads of some ties around, which keeps every degree.

    Two ties make the usual swap. Three can reverse a directed 3-cycle, which swaps cannot.
    """
    net, size = ties.net, _at_least(2, 0.25, stream)
    tail, head = _any_tie(ties, stream)
    if not (net.inward or space.is_two_mode) and below(stream, 2):
        tail, head = head, tail
    picked[0, 0], picked[0, 1] = tail, head
    for k in range(1, size):
        node = _among(space.members, space.peers, tail, stream)
        if degree(net, node, OUT) == 0:
            return IMPOSSIBLE
        picked[k, 0], picked[k, 1] = node, _any_partner(net, node, OUT, stream)
    for shift in range(2):
        for k in range(size):
            head = picked[(k + shift) % size, 1]
            if not _set(ties, trail, picked[k, 0], OUT, head, 2 * shift - 1):
                return IMPOSSIBLE
    return 0.0


@inlined
def _star(ties: Ties, trail: Trail, space: Space, stream: Array, is_handover: bool) -> float:
    """Give a node several ties, or take several away, or hand them to a peer.

    The reverse move picks the same partners in reverse order, so the ratio is that of the
    numbers of choices, tie by tie.
    """
    net, log_ratio = ties.net, 0.0
    node, side, size = below(stream, net.n), below(stream, 2), _at_least(2, 0.6, stream)
    loses = is_handover or below(stream, 2) == 1
    gains = is_handover or not loses
    taker = _among(space.members, space.peers, node, stream) if is_handover else node
    if loses and degree(net, node, side) < size:
        return IMPOSSIBLE
    for _ in range(size):
        if loses:
            other, choices = _any_partner(net, node, side, stream), degree(net, node, side)
            if not _set(ties, trail, node, side, other, -1):
                return IMPOSSIBLE
        else:
            other, choices = (
                _among(space.members, space.others, node, stream),
                space.others[node, 1],
            )
        if gains and not _set(ties, trail, taker, side, other, 1):
            return IMPOSSIBLE
        choices_back = degree(net, taker, side) if gains else space.others[node, 1]
        log_ratio += np.log(choices / choices_back)
    return log_ratio


@inlined
def _excursion(system: GraphSystem, trail: Trail, stream: Array) -> float:
    """Take Metropolis steps with the walls softened, until what they forbid is as it was.

    The steps are reversible under the softened model, so that gives the proposal ratio.
    """
    ties, eta, softened_gain, excess = system.ties, system.odds.dependent, 0.0, 0.0
    for _ in range(_LONGEST_EXCURSION):
        last, log_ratio = trail.length[0], _toggle(system, trail, stream, 0)
        if log_ratio != IMPOSSIBLE and not ties.status[OVERFLOWED]:
            sign, (tail, head) = trail.signs[last], nodes_of(trail.sites[last])
            if sign > 0:
                toggle_tie(ties, trail.sites[last])
            pair = pair_at(system.effects.pairs, tail, head)
            gain, step = dyadic_log_odds(system, tail, head, pair), 0.0
            evaluate_absent(system, tail, head)
            for k in range(len(eta)):
                forbidden = 1 if eta[k] < ALL_BUT_FORBIDDEN else -1 if eta[k] > CERTAIN else 0
                gain += system.change[k] * (forbidden * _SOFTENED if forbidden else eta[k])
                step += system.change[k] * forbidden
            is_taken = uniform(stream) < np.exp(log_ratio + sign * gain)
            if is_taken == (sign > 0):
                toggle_tie(ties, trail.sites[last])
            trail.length[0] = last + 1 if is_taken else last
            if is_taken:
                softened_gain += sign * gain
                excess += sign * step
        if abs(excess) < 1e-9:
            return -softened_gain
    return IMPOSSIBLE


@inlined
def _listed(ties: Ties, trail: Trail, free: Array, stream: Array) -> float:
    """Toggle a few of the sites ``free``, such as the unobserved ones."""
    for _ in range(_at_least(1, 0.4, stream)):
        tail, head = nodes_of(free[below(stream, len(free))])
        if not _set(ties, trail, tail, OUT, head, 1 - 2 * has_tie(ties.net, tail, head)):
            return IMPOSSIBLE
    return 0.0


@inlined
def make_move(system: GraphSystem, walk: Walk, move: int, stream: Array) -> float:
    """Make one move on the graph and the trail, and return its log proposal ratio.

    A chain is a random number of random links. Its reverse, the reversed links in reverse order,
    is as likely to be chosen, so the links' ratios multiply.
    """
    ties, trail, space = system.ties, walk.trail, walk.space
    if len(system.free):
        return _listed(ties, trail, system.free, stream)
    if move == EXCURSION:
        return _excursion(system, trail, stream)
    log_ratio = 0.0
    for k in range(_at_least(2, 0.5, stream) if move == CHAIN else 2 if move == EXCHANGE else 1):
        link = below(stream, HANDOVER + 1) if move == CHAIN else move
        if link in (TOGGLE, EXCHANGE):
            # An exchange is a removal and then an addition.
            log_ratio += _toggle(system, trail, stream, 2 * k - 1 if link == EXCHANGE else 0)
        elif link in (STAR, HANDOVER):
            log_ratio += _star(ties, trail, space, stream, link == HANDOVER)
        elif ties.status[COUNT] == 0:
            return IMPOSSIBLE
        elif link in (PIVOT, SWAP):
            log_ratio += _pivot(ties, trail, space, stream, link == SWAP)
        else:
            log_ratio += _rotation(ties, trail, space, walk.picked, stream)
        if log_ratio == IMPOSSIBLE or ties.status[OVERFLOWED]:
            return IMPOSSIBLE
    return log_ratio
