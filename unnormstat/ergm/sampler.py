"""Metropolis–Hastings for sparse graphs.

Each step proposes to toggle one dyad, by a move that is reversible on its own:

- *Add or remove.* Either a dyad drawn in proportion to its probability under the
  dyad-independent terms, or a uniform tie.
- *Close or open a triad.* From a uniform tie, step on to another partner of one of its ends,
  and toggle the dyad that would close that path.
- *Return a tie.* In a directed graph, toggle the reverse of a uniform tie.

The last two reach a dyad by routes that do not depend on its own state, so their proposal ratio
is only the change in the number of ties to start from.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.core.jit import implements, inlined, kernel, subroutine
from unnormstat.core.random import below, uniform
from unnormstat.ergm.adjacency import IN, OUT, degree, has_tie
from unnormstat.ergm.dyads import Dyads, alias_table, draw_dyad, kind_at
from unnormstat.ergm.sites import nodes_of
from unnormstat.ergm.system import GraphSystem, Odds, book, evaluate_absent, ordered
from unnormstat.ergm.terms.base import Dependent
from unnormstat.ergm.ties import COUNT, OVERFLOWED, Ties, add, drop, hide, show
from unnormstat.sampling.primitives import advance, copy_into


def local_shares(
    blocks: Sequence[Dependent], is_directed: bool, is_two_mode: bool
) -> tuple[float, float]:
    """The shares of triad and return moves. They are wasted unless a term reaches that far."""
    reach = max([0, *(2 if block.reach is None else block.reach for block in blocks)])
    triad_share = 0.4 if reach >= 2 and not is_two_mode else 0.0
    return triad_share, (0.1 if triad_share else 0.25) if is_directed and reach >= 1 else 0.0


def odds_at(
    dyads: Dyads, by_kind: Array, dependent_eta: Array, shift: float, shares: tuple[float, float]
) -> Odds:
    """New ties are proposed as if ``shift`` were added to all the log-odds."""
    # The floor keeps a tie proposable where only the dependent terms make it likely.
    chances = np.maximum(expit(by_kind + shift), 1e-12)
    weights = dyads.counts * chances
    gain = by_kind - np.log(chances / weights.sum())
    return Odds(dependent_eta, by_kind, alias_table(weights), gain, shares)


@inlined
def _triad_dyad(ties: Ties, start: int, centre: int, stream: Array) -> tuple[int, int]:
    """``start`` and a uniform partner of ``centre``, which may be ``start`` again."""
    net = ties.net
    outward = degree(net, centre, OUT)
    if not net.inward:
        # Skip over start, by giving its turn to the last in the list.
        other = net.lists[np.uint64(centre), np.uint64(below(stream, outward - 1))]
        last = net.lists[np.uint64(centre), np.uint64(outward - 1)]
        return start, last if other == start else other
    pick = below(stream, outward + degree(net, centre, IN))
    if pick < outward:
        return start, net.lists[np.uint64(centre), np.uint64(pick)]
    return start, net.lists[np.uint64(centre + net.inward), np.uint64(pick - outward)]


@inlined
def propose(system: GraphSystem, stream: Array) -> tuple[int, int, int, bool, bool]:
    """A dyad, its kind (-1 to stay put), whether it is a tie, and whether the move is local."""
    ties, net = system.ties, system.ties.net
    count, move = ties.status[COUNT], uniform(stream)
    triad_share, return_share = system.odds.local_shares
    local_share = triad_share + return_share
    is_local = move < local_share
    if move >= (1.0 + local_share) / 2:
        tail, head, kind = draw_dyad(system.kinds, system.odds.proposal, stream)
        return tail, head, -1 if has_tie(net, tail, head) else kind, False, False
    if count == 0:
        return 0, 0, -1, False, False
    end = below(stream, 2 * count)
    tail, head = nodes_of(ties.sites[np.uint64(end >> 1)])
    if move < triad_share:
        start, centre = (tail, head) if end & 1 else (head, tail)
        tail, head = _triad_dyad(ties, start, centre, stream)
    elif is_local:
        tail, head = head, tail
    kind = kind_at(system.kinds, tail, head)
    if tail == head or kind < 0 or not system.kinds.is_free[np.uint64(kind)]:
        return 0, 0, -1, False, False
    return tail, head, kind, has_tie(net, tail, head), is_local


@inlined
def _step(system: GraphSystem, stream: Array) -> None:
    ties, net, count = system.ties, system.ties.net, system.ties.status[COUNT]
    tail, head, kind, is_tie, is_local = propose(system, stream)
    if kind < 0:
        return
    tail, head = ordered(net, tail, head)
    place = hide(ties, tail, head) if is_tie else 0
    # The Metropolis–Hastings ratio for adding the tie, to a graph with this many others.
    others, log_ratio = count - is_tie, evaluate_absent(system, tail, head)
    if is_local:
        ratio = np.exp(log_ratio + system.odds.by_kind[np.uint64(kind)]) * others / (others + 1)
    else:
        ratio = np.exp(log_ratio + system.odds.proposal_gain[np.uint64(kind)]) / (others + 1)
    if not is_tie:
        if uniform(stream) < ratio:
            add(ties, tail, head)
            book(system, kind, 1.0)
    elif uniform(stream) * ratio < 1.0:
        drop(ties, place)
        book(system, kind, -1.0)
    else:
        show(ties, tail, head, place)


@subroutine
def _steps(system: GraphSystem, steps: int, stream: Array) -> None:
    for _ in range(steps):
        _step(system, stream)
        if system.ties.status[OVERFLOWED]:
            return


@implements(advance, GraphSystem)
def _advance(system: GraphSystem, steps: int, stream: Array) -> None:
    _steps(system, steps, stream)


@kernel
def metropolis_hastings(system: GraphSystem, stream: Array, out: Array, steps: int) -> None:
    for draw in range(len(out)):
        _steps(system, steps, stream)
        copy_into(system.summary, out[draw])
