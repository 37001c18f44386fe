"""Metropolis–Hastings with a mixture of ``moves``, inside a constrained space of graphs."""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.random import uniform
from unnormstat.ergm.effects.classes import pair_at
from unnormstat.ergm.graph.adjacency import Adjacency
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.graph.ties import OVERFLOWED
from unnormstat.ergm.samplers.moves import CHAIN, IMPOSSIBLE, TOGGLE, Space, Trail, Walk, make_move
from unnormstat.ergm.samplers.system import (
    GraphSystem,
    add_to_summary,
    dyadic_log_odds,
    evaluate_absent,
    penalty_between,
    toggle_tie,
)
from unnormstat.ergm.samplers.toggles import MOVE, REMOVAL_SHARE, attempt, draw_plan, propose
from unnormstat.mcmc.discrete.primitives import copy_into, restore


@inlined
def _is_allowed(net: Adjacency, trail: Trail, space: Space) -> bool:
    """Whether the graph at the end of the trail meets the constraints, as its start did."""
    for k in range(trail.length[0]):
        tail, head = nodes_of(trail.sites[k])
        for row in (tail, head + net.inward):
            if not space.lower[row] <= net.degrees[row] <= space.upper[row]:
                return False
        gained = 0
        for j in range(trail.length[0] if space.keeps_count else 0):
            is_same_network = (
                space.network_of[nodes_of(trail.sites[j])[0]] == space.network_of[tail]
            )
            gained += trail.signs[j] * is_same_network
        if gained:
            return False
    return True


@inlined
def _single_toggle(system: GraphSystem, space: Space, stream: Array) -> None:
    """The commonest move needs no trail, which makes it twice as quick."""
    net, plan = system.ties.net, system.plans[0]
    draw_plan(system, stream, plan)
    tail, head, pair = propose(system, plan, stream)
    if pair < 0 or space.keeps_count:
        return
    is_tie = plan[MOVE] < REMOVAL_SHARE
    for row in (tail, head + net.inward):
        if not space.lower[row] <= net.degrees[row] + 1 - 2 * is_tie <= space.upper[row]:
            return
    attempt(system, tail, head, pair, is_tie, stream)


@inlined
def _settle(system: GraphSystem, walk: Walk, log_ratio: float, stream: Array) -> None:
    """Accept or reject the move on the trail.

    The move has toggled its dyads without evaluating them, since most fail the constraints. They
    are undone in reverse, each evaluated while it is absent, and made again if the move is taken.
    Either way the summary ends as that of the graph.
    """
    ties, trail = system.ties, walk.trail
    is_open = log_ratio != IMPOSSIBLE and _is_allowed(ties.net, trail, walk.space)
    if is_open:
        copy_into(system.summary, walk.saved_summary)
    for k in range(trail.length[0] - 1, -1, -1):
        sign, (tail, head) = 1.0 * trail.signs[k], nodes_of(trail.sites[k])
        if sign > 0:
            toggle_tie(ties, trail.sites[k])
        if is_open:
            pair = pair_at(system.effects.pairs, tail, head)
            log_ratio += sign * dyadic_log_odds(system, tail, head, pair)
            log_ratio += sign * evaluate_absent(system, tail, head)
            add_to_summary(system, tail, head, pair, sign)
        if sign < 0:
            toggle_tie(ties, trail.sites[k])
    if is_open:
        log_ratio -= penalty_between(system.penalty, walk.saved_summary, system.summary)
    if is_open and uniform(stream) < np.exp(log_ratio):
        for k in range(trail.length[0]):
            toggle_tie(ties, trail.sites[k])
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
        for _ in range(steps):
            move, position = 0, uniform(stream)
            while move < CHAIN and position >= walk.cumulative_shares[move]:
                move += 1
            if move == TOGGLE and not len(system.free):
                _single_toggle(system, walk.space, stream)
            else:
                walk.trail.length[0] = 0
                log_ratio = make_move(system, walk, move, stream)
                if not system.ties.status[OVERFLOWED]:
                    _settle(system, walk, log_ratio, stream)
            if system.ties.status[OVERFLOWED]:
                return
        copy_into(system.summary, out[draw])
