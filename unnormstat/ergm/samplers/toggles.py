"""Metropolis–Hastings for sparse graphs.

Each step proposes either to remove a uniform tie, or to add one by any of three routes:

- *Anywhere.* A dyad drawn about in proportion to its probability under the dyad-independent terms.
- *Close a triad.* From a uniform tie, step on to a further partner, and close that two-path.
- *Return a tie.* In a directed graph, the reverse of a uniform tie.

The acceptance ratio sums over all the routes to a dyad. So a tie that triads hold in place is
about as easy to remove as any other, and most proposals are accepted.

Where triads are strong, a node with a single tie is far less likely than one with none, or with
two in a triad. So a sweep can end by proposing to pass directly between those, node by node.

The random numbers of several proposals, their *plans*, are drawn before any is carried out.
"""

from collections.abc import Sequence

import numpy as np

from unnormstat._jit.decorators import implements, inlined, kernel, subroutine
from unnormstat._jit.intrinsics import prefetch
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.ergm.effects.classes import free_pair_at
from unnormstat.ergm.effects.steps import DyadOdds, chance_of_dyad, draw_dyad
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    THIRD,
    Adjacency,
    degree,
    find_shared,
    found,
    has_tie,
    n_triangles,
    partner_at,
    start_of,
)
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED, Ties, add, drop, hide, show, survey
from unnormstat.ergm.samplers.system import (
    GraphSystem,
    Odds,
    add_to_summary,
    dyadic_log_odds,
    evaluate_absent,
    ordered,
    taper_change,
)
from unnormstat.ergm.terms.base import Dependent
from unnormstat.mcmc.discrete.primitives import advance, copy_into

REMOVAL_SHARE = 0.45
#: The entries of a plan: three uniform numbers, and a dyad from anywhere.
MOVE, _END, _ONWARD, _TAIL, _HEAD, _PAIR = range(6)
PLANS_SHAPE = 32, 6
_TIES_IN_CACHE = 8000
# With a lower mean degree than this, nodes are isolated and rejoin often enough by single toggles.
_DEGREE_TO_REJOIN = 4.0


def local_shares(
    blocks: Sequence[Dependent], is_directed: bool, is_two_mode: bool
) -> tuple[float, float]:
    """The shares of triad and return moves. They are wasted unless a term reaches that far."""
    reach = max([0, *(2 if block.reach is None else block.reach for block in blocks)])
    return_share = 0.12 if is_directed and reach >= 1 else 0.0
    return 0.35 - return_share if reach >= 2 and not is_two_mode else 0.0, return_share


def odds_of(
    dyadic: DyadOdds, dependent_eta: Array, shares: tuple[float, float], mean_degree: float
) -> Odds:
    return Odds(
        dependent=dependent_eta,
        dyadic=dyadic,
        anywhere_share=1 - REMOVAL_SHARE - sum(shares),
        local_shares=shares,
        rejoins=bool(shares[0] and mean_degree >= _DEGREE_TO_REJOIN),
    )


@inlined
def _step_on(net: Adjacency, start: int, centre: int, position: float) -> int:
    """A uniform partner of ``centre``, along the direction of ties; ``start`` if it has none."""
    choices = degree(net, centre, OUT) - (net.inward == 0)
    if choices == 0:
        return start
    other = partner_at(net, centre, OUT, int(position * choices))
    # In an undirected graph, skip over start by giving its turn to the last in the list.
    is_skipped = net.inward == 0 and other == start
    return partner_at(net, centre, OUT, choices) if is_skipped else other


@inlined
def _triad_routes(ties: Ties, tail: int, head: int) -> float:
    """The chances that ``_step_on`` closes this absent tie, summed over the ties to start from."""
    net, total = ties.net, 0.0
    if len(ties.marks):
        survey(ties, tail, head)
        for k in range(n_triangles(net)):
            total += 1.0 / (degree(net, net.spare[THIRD, k], OUT) - 1)
        return total
    for k in range(find_shared(net, tail, OUT, head, IN)):
        total += 1.0 / (degree(net, found(net, k), OUT) - (net.inward == 0))
    return total


@inlined
def draw_plan(system: GraphSystem, stream: Array, plan: Array) -> None:
    """Draw all of a proposal that does not depend on the graph."""
    for k in (MOVE, _END, _ONWARD):
        plan[k] = uniform(stream)
    choice = system.odds.dyadic.choice
    plan[_TAIL], plan[_HEAD], plan[_PAIR] = draw_dyad(system.effects, choice, stream)


@inlined
def _planned_end(plan: Array, count: int) -> int:
    """An end of a tie, or too high a number, for which ``propose`` draws another.

    The range is rounded up, so that the end seldom changes as ties come and go.
    """
    return int(plan[_END] * ((2 * count | 1023) + 1))


@inlined
def _planned_dyad(system: GraphSystem, plan: Array, end: int) -> tuple[int, int]:
    """The dyad of a removal or a local move, from this end of a tie."""
    net, (tail, head) = system.ties.net, nodes_of(system.ties.sites[np.uint64(end >> 1)])
    if plan[MOVE] < REMOVAL_SHARE:
        return tail, head
    if plan[MOVE] >= REMOVAL_SHARE + system.odds.local_shares[0]:
        return head, tail
    tail, centre = (tail, head) if net.inward or end & 1 else (head, tail)
    return tail, _step_on(net, tail, centre, plan[_ONWARD])


@inlined
def _is_anywhere(system: GraphSystem, plan: Array) -> bool:
    return plan[MOVE] >= REMOVAL_SHARE + system.odds.local_shares[0] + system.odds.local_shares[1]


@inlined
def propose(system: GraphSystem, plan: Array, stream: Array) -> tuple[int, int, int]:
    """A dyad and its class pair, or -1 to stay put. A low ``plan[MOVE]`` asks for a removal."""
    net, count = system.ties.net, system.ties.status[COUNT]
    if _is_anywhere(system, plan):
        tail, head = int(plan[_TAIL]), int(plan[_HEAD])
        return tail, head, -1 if has_tie(net, tail, head) else int(plan[_PAIR])
    if count == 0:
        return 0, 0, -1
    end, instead = _planned_end(plan, count), below(stream, 2 * count)
    tail, head = _planned_dyad(system, plan, end if end < 2 * count else instead)
    if plan[MOVE] >= REMOVAL_SHARE and (tail == head) | has_tie(net, tail, head):
        return 0, 0, -1
    return tail, head, free_pair_at(system.effects.pairs, tail, head)


@inlined
def _fetch_node(system: GraphSystem, node: int, side: int) -> None:
    ties, row = system.ties, node + side * system.ties.net.inward
    prefetch(ties.net.lists, int(np.int64(start_of(ties.net, row))))
    prefetch(ties.places, int(np.int64(start_of(ties.net, row))))
    prefetch(ties.net.degrees, row)
    prefetch(system.effects.pairs.node_class, node)


@subroutine
def _look_ahead(system: GraphSystem, size: int) -> None:
    """Fetch what the plans are likely to read. A large graph would otherwise wait on memory."""
    ties, count = system.ties, system.ties.status[COUNT]
    for k in range(size):
        plan = system.plans[k]
        end = min(_planned_end(plan, count), 2 * count - 1)
        tail, head = nodes_of(ties.sites[np.uint64(end >> 1)])
        is_anywhere = _is_anywhere(system, plan)
        _fetch_node(system, int(plan[_TAIL]) if is_anywhere else tail, OUT)
        _fetch_node(system, int(plan[_HEAD]) if is_anywhere else head, IN)
    for k in range(size):
        end = min(_planned_end(system.plans[k], count), 2 * count - 1)
        _fetch_node(system, _planned_dyad(system, system.plans[k], end)[1], IN)


@inlined
def proposal_ratio(system: GraphSystem, tail: int, head: int, pair: int, others: int) -> float:
    """For an ``ordered`` tie absent from a graph of ``others``: the chance of proposing to remove
    it, were it there, over the chance of proposing to add it.
    """
    net, (triad_share, return_share), local = system.ties.net, system.odds.local_shares, 0.0
    if triad_share:
        local += triad_share * _triad_routes(system.ties, tail, head)
    if return_share:
        local += return_share * has_tie(net, head, tail)
    anywhere = chance_of_dyad(system.effects, system.odds.dyadic, tail, head, pair)
    adding = system.odds.anywhere_share * anywhere + local / max(others, 1)
    return REMOVAL_SHARE / ((others + 1) * adding)


@inlined
def attempt(
    system: GraphSystem, tail: int, head: int, pair: int, is_tie: bool, stream: Array
) -> None:
    """Accept or reject a proposal.

    Both directions are judged from the graph without the tie, so a tie is hidden first. One
    ratio then serves for adding, and its inverse for removing.
    """
    ties = system.ties
    tail, head = ordered(ties.net, tail, head)
    place = hide(ties, tail, head) if is_tie else 0
    # The Metropolis–Hastings ratio for adding the tie.
    ratio = proposal_ratio(system, tail, head, pair, ties.status[COUNT] - is_tie)
    odds = evaluate_absent(system, tail, head) + dyadic_log_odds(system, tail, head, pair)
    ratio *= np.exp(odds - taper_change(system, tail, head, pair, is_tie))
    if not is_tie:
        if uniform(stream) < ratio:
            add(ties, tail, head)
            add_to_summary(system, tail, head, pair, 1.0)
    elif uniform(stream) * ratio < 1.0:
        drop(ties, place)
        add_to_summary(system, tail, head, pair, -1.0)
    else:
        show(ties, tail, head, place)


@subroutine
def _steps(system: GraphSystem, steps: int, stream: Array) -> None:
    """Draw a buffer of plans, fetch the memory that they will read, and carry them out.

    A plan holds only random numbers, which ``propose`` reads against the graph as it is by then.
    So planning ahead leaves each step's distribution as it would have been.
    """
    plans = system.plans
    for done in range(0, steps, len(plans)):
        size = min(len(plans), steps - done)
        for k in range(size):
            draw_plan(system, stream, plans[k])
        if system.ties.status[COUNT] > _TIES_IN_CACHE:
            _look_ahead(system, size)
        for k in range(size):
            tail, head, pair = propose(system, plans[k], stream)
            if pair >= 0:
                attempt(system, tail, head, pair, plans[k, MOVE] < REMOVAL_SHARE, stream)
            if system.ties.status[OVERFLOWED]:
                return


@implements(advance, GraphSystem)
def _advance(system: GraphSystem, steps: int, stream: Array) -> None:
    _steps(system, steps, stream)


@subroutine
def _toggled(system: GraphSystem, node: int, side: int, other: int) -> float:
    """Toggle a free dyad, whatever its odds, and return what that adds to the log weight."""
    ties = system.ties
    tail, head = (node, other) if side == OUT else (other, node)
    tail, head = ordered(ties.net, tail, head)
    pair, is_tie = free_pair_at(system.effects.pairs, tail, head), has_tie(ties.net, tail, head)
    place = hide(ties, tail, head) if is_tie else 0
    odds = evaluate_absent(system, tail, head) + dyadic_log_odds(system, tail, head, pair)
    odds -= taper_change(system, tail, head, pair, is_tie)
    add_to_summary(system, tail, head, pair, 1.0 - 2 * is_tie)
    if is_tie:
        drop(ties, place)
        return -odds
    add(ties, tail, head)
    return odds


@inlined
def _is_free(system: GraphSystem, node: int, side: int, other: int) -> bool:
    tail, head = (node, other) if side == OUT else (other, node)
    return free_pair_at(system.effects.pairs, tail, head) >= 0


@inlined
def _nth_partner(net: Adjacency, node: int, position: int) -> tuple[int, int]:
    """Its side and its number, counting those on the side ``OUT`` first."""
    n_out = np.int64(degree(net, node, OUT))
    side = np.int64(position >= n_out)
    return int(side), partner_at(net, node, int(side), position - int(side * n_out))


@subroutine
def _isolate_or_rejoin(system: GraphSystem, stream: Array) -> None:
    """Tie each isolate to both ends of a uniform tie, or undo that, by Metropolis–Hastings."""
    ties, net = system.ties, system.ties.net
    n_sides = 2 if net.inward else 1
    for node in range(net.n):
        own = degree(net, node, OUT) + (degree(net, node, IN) if net.inward else 0)
        others = ties.status[COUNT] - own
        if (own != 0 and own != 2) or others == 0:
            continue
        if own:
            (a_side, a), (b_side, b) = _nth_partner(net, node, 0), _nth_partner(net, node, 1)
        else:
            a, b = nodes_of(ties.sites[below(stream, others)])
            a_side, b_side = below(stream, n_sides), below(stream, n_sides)
        routes = np.int64(has_tie(net, a, b)) + np.int64(net.inward > 0 and has_tie(net, b, a))
        if routes and _is_free(system, node, a_side, a) and _is_free(system, node, b_side, b):
            joining = routes / (others * n_sides**2)
            gain = _toggled(system, node, a_side, a) + _toggled(system, node, b_side, b)
            if uniform(stream) >= np.exp(gain) * (joining if own else 1.0 / joining):
                _toggled(system, node, b_side, b)
                _toggled(system, node, a_side, a)
            if ties.status[OVERFLOWED]:
                return


@subroutine
def make_sweeps(system: GraphSystem, count: int, sweep_size: int, stream: Array) -> None:
    """One at a time, so that the draws do not depend on how a run is cut into calls."""
    for _ in range(count):
        _steps(system, sweep_size, stream)
        if system.odds.rejoins and not system.ties.status[OVERFLOWED]:
            _isolate_or_rejoin(system, stream)


@kernel
def metropolis_hastings(
    system: GraphSystem, stream: Array, out: Array, thin: int, sweep_size: int
) -> None:
    for draw in range(len(out)):
        make_sweeps(system, thin, sweep_size, stream)
        copy_into(system.summary, out[draw])
