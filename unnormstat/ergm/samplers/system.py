"""The primitives of an ERGM, in which a site is a dyad."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, identity

from unnormstat._jit.decorators import call_at, implements, inlined, kernel, subroutine
from unnormstat._jit.references import by_reference
from unnormstat.core.arrays import Array
from unnormstat.core.family import Taper
from unnormstat.ergm.effects.classes import free_pair_at, pair_at
from unnormstat.ergm.effects.steps import DyadOdds, Effects, add_dyad, draw_dyad, dyad_log_odds
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    degree,
    has_tie,
    spend,
    word_of,
)
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import (
    COUNT,
    Ties,
    add,
    drop,
    forget_survey,
    hide,
    note,
    show,
    survey,
)
from unnormstat.ergm.samplers.operators import Operators, evaluate_operators
from unnormstat.ergm.samplers.term_table import TermTable
from unnormstat.ergm.terms.base import Settings
from unnormstat.mcmc.discrete.jumps import redraw, weighed_coin
from unnormstat.mcmc.discrete.primitives import (
    clear,
    copy_into,
    count_flip,
    is_free,
    is_on,
    list_on,
    log_odds,
    random_site,
    toggle,
)


class Odds(NamedTuple):
    """All that depends on η."""

    #: The η of the dependent statistics.
    dependent: Array
    dyadic: DyadOdds
    #: The share of proposals that add a dyad drawn from ``dyadic``.
    anywhere_share: float
    #: The shares of proposals that close a triad, and that return a tie.
    local_shares: tuple[float, float]
    #: Whether each sweep ends with proposals that isolate or rejoin a node.
    rejoins: bool


class Penalty(NamedTuple):
    """A ``Taper``, which comes off the log weight of a graph. The arrays may be empty.

    It reads T from the summary, so it is right only where that is up to date, as in a chain.
    """

    strengths: Array
    centre: Array
    #: The axes, as a sparse matrix by rows.
    starts: Array
    columns: Array
    weights: Array
    #: A buffer as long as T.
    change: Array


def penalty_of(taper: Taper | None) -> Penalty:
    if taper is None:
        real, whole = np.zeros(0), np.zeros(0, np.uint64)
        return Penalty(real, real, whole, whole, real, real)
    axes = csr_array(identity(len(taper.centre)) if taper.axes is None else taper.axes)
    return Penalty(
        strengths=np.array(taper.strengths, float),
        centre=np.array(taper.centre, float),
        starts=axes.indptr.astype(np.uint64),
        columns=axes.indices.astype(np.uint64),
        weights=axes.data.astype(float),
        change=np.zeros(axes.shape[1]),
    )


@by_reference
class GraphSystem(NamedTuple):
    summary: Array
    free: Array
    ties: Ties
    effects: Effects
    #: The alias table that draws each free dyad with the same chance.
    uniform_choice: Array
    terms: TermTable
    operators: Operators
    odds: Odds
    penalty: Penalty
    #: The summary's columns for the dependent statistics.
    dependent_columns: Array
    #: The dependent statistics' change, as last evaluated.
    change: Array
    #: A buffer for the sampler's next proposals.
    plans: Array


@inlined
def ordered(net: Adjacency, tail: int, head: int) -> tuple[int, int]:
    return (tail, head) if net.inward else (min(tail, head), max(tail, head))


@subroutine
def evaluate_absent(system: GraphSystem, tail: int, head: int) -> float:
    """Fill ``change`` for a tie that is absent or hidden, and return its part of the log-odds."""
    terms, change, total = system.terms, system.change, 0.0
    net = system.ties.net
    spend(net, (degree(net, tail, OUT) + 1) * (degree(net, head, IN) + 1))
    survey(system.ties, tail, head)
    for t in range(len(terms.addresses)):
        first, last = np.uint64(terms.starts[t]), np.uint64(terms.starts[t + 1])
        for k in range(first, last):
            change[k] = 0.0
        settings = Settings(terms.options[t], terms.labels[t], terms.tables[t])
        arguments = net, np.int64(tail), np.int64(head), settings, change[first:last]
        call_at(terms.addresses[t], arguments)
        for k in range(first, last):
            total += system.odds.dependent[k] * change[k]
    if system.operators.address:
        eta = system.odds.dependent
        total += evaluate_operators(system.operators, system.ties, tail, head, change, eta)
    return total


@inlined
def dyadic_log_odds(system: GraphSystem, tail: int, head: int, pair: int) -> float:
    """The dyad-independent part of the log-odds, for an ``ordered`` dyad of this class pair."""
    return dyad_log_odds(system.effects, system.odds.dyadic, tail, head, pair)


@subroutine
def add_to_summary(system: GraphSystem, tail: int, head: int, pair: int, sign: float) -> None:
    """Add this dyad's change, which was the last to be evaluated, or take it away."""
    add_dyad(system.effects, tail, head, pair, sign, system.summary)
    for k in range(len(system.dependent_columns)):
        system.summary[np.uint64(system.dependent_columns[k])] += sign * system.change[k]


@inlined
def _along(penalty: Penalty, axis: int, one: Array, other: Array) -> tuple[float, float]:
    first, second = 0.0, 0.0
    for entry in range(penalty.starts[axis], penalty.starts[axis + 1]):
        first += penalty.weights[entry] * one[penalty.columns[entry]]
        second += penalty.weights[entry] * other[penalty.columns[entry]]
    return first, second


@subroutine
def _penalty_change(system: GraphSystem, tail: int, head: int, pair: int, is_tie: bool) -> float:
    penalty, change, total = system.penalty, system.penalty.change, 0.0
    add_dyad(system.effects, tail, head, pair, 1.0, change)
    for k in range(len(system.dependent_columns)):
        change[np.uint64(system.dependent_columns[k])] = system.change[k]
    for k in range(len(penalty.strengths)):
        level, step = _along(penalty, k, system.summary, change)
        halfway = level + (0.5 - is_tie) * step
        total += 2.0 * penalty.strengths[k] * step * (halfway - penalty.centre[k])
    for k in range(len(change)):
        change[k] = 0.0
    return total


@inlined
def taper_change(system: GraphSystem, tail: int, head: int, pair: int, is_tie: bool) -> float:
    """The penalty with this tie, which was the last to be evaluated, less that without it."""
    if not len(system.penalty.strengths):
        return 0.0
    first, second = int(np.int64(tail)), int(np.int64(head))
    return _penalty_change(system, first, second, int(np.int64(pair)), bool(is_tie))


@inlined
def penalty_between(penalty: Penalty, before: Array, after: Array) -> float:
    """What the penalty gains from one summary to another."""
    total = 0.0
    for k in range(len(penalty.strengths)):
        old, new = _along(penalty, k, before, after)
        total += penalty.strengths[k] * (new - old) * (old + new - 2.0 * penalty.centre[k])
    return total


@subroutine
def _evaluate(system: GraphSystem, tail: int, head: int) -> tuple[float, bool]:
    """``evaluate_absent`` for any dyad, and whether it is a tie."""
    is_tie = has_tie(system.ties.net, tail, head)
    place = hide(system.ties, tail, head) if is_tie else 0
    total = evaluate_absent(system, tail, head)
    if is_tie:
        show(system.ties, tail, head, place)
    return total, is_tie


@implements(log_odds, GraphSystem)
def _log_odds(system: GraphSystem, site: int) -> float:
    tail, head = nodes_of(site)
    pair = pair_at(system.effects.pairs, tail, head)
    dependent, is_tie = _evaluate(system, tail, head)
    odds = dyadic_log_odds(system, tail, head, pair) + dependent
    return odds - taper_change(system, tail, head, pair, is_tie)


@implements(count_flip, GraphSystem)
def _count_flip(system: GraphSystem, site: int) -> None:
    tail, head = nodes_of(site)
    is_tie = _evaluate(system, tail, head)[1]
    pair = pair_at(system.effects.pairs, tail, head)
    add_to_summary(system, tail, head, pair, -1.0 if is_tie else 1.0)


@subroutine
def toggle_tie(ties: Ties, site: int) -> None:
    tail, head = nodes_of(site)
    if has_tie(ties.net, tail, head):
        drop(ties, hide(ties, tail, head))
    else:
        add(ties, tail, head)


@implements(toggle, GraphSystem)
def _toggle(system: GraphSystem, site: int) -> None:
    toggle_tie(system.ties, site)


@implements(redraw, GraphSystem)
def _redraw(system: GraphSystem, site: int, tilt: float, weights: Array, stream: Array) -> float:
    """The default would evaluate the dyad twice, and takes several seconds longer to compile."""
    tail, head = nodes_of(site)
    pair, (dependent, is_tie) = (
        pair_at(system.effects.pairs, tail, head),
        _evaluate(system, tail, head),
    )
    odds = dyadic_log_odds(system, tail, head, pair) + dependent + tilt
    odds -= taper_change(system, tail, head, pair, is_tie)
    is_drawn, log_chance = weighed_coin(stream, odds)
    if is_drawn != is_tie:
        add_to_summary(system, tail, head, pair, -1.0 if is_tie else 1.0)
        toggle_tie(system.ties, site)
    return log_chance


@implements(is_on, GraphSystem)
def _is_on(system: GraphSystem, site: int) -> bool:
    tail, head = nodes_of(site)
    return has_tie(system.ties.net, tail, head)


@implements(is_free, GraphSystem)
def _is_free(system: GraphSystem, site: int) -> bool:
    tail, head = nodes_of(site)
    return free_pair_at(system.effects.pairs, tail, head) >= 0


@implements(random_site, GraphSystem)
def _random_site(system: GraphSystem, stream: Array) -> int:
    tail, head, _ = draw_dyad(system.effects, system.uniform_choice, stream)
    tail, head = ordered(system.ties.net, tail, head)
    return site_of(tail, head)


@implements(list_on, GraphSystem)
def _list_on(system: GraphSystem, out: Array) -> int:
    copy_into(system.ties.sites[: system.ties.status[COUNT]], out)
    return system.ties.status[COUNT]


@implements(clear, GraphSystem)
def _clear(system: GraphSystem) -> None:
    ties, net = system.ties, system.ties.net
    for site in ties.sites[: ties.status[COUNT]]:
        note(ties, site)
        tail, head = nodes_of(site)
        net.degrees[tail] = net.degrees[head + net.inward] = 0
        if net.bits.shape[1]:
            net.bits[tail, word_of(net, head)] = net.bits[head + net.inward, word_of(net, tail)] = 0
    ties.status[COUNT] = 0
    forget_survey(net, False)


@kernel
def dependent_changes(system: GraphSystem, sites: Array, out: Array) -> None:
    """δ of the dependent statistics alone, at each site."""
    for row in range(len(sites)):
        log_odds(system, sites[row])
        copy_into(system.change, out[row])
