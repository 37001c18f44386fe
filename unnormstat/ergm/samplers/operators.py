"""Carries out a ``Plan``: the changes of the statistics that operators make.

Views follow the graph lazily. Adding or dropping a tie only notes its site in a journal, and the
views catch up when a change is next asked for. So no sampler has to know of them. The invariant is
that every view is what its rule makes of the view ``COPY``, and that ``COPY`` differs from the
graph only at sites in the journal.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import address_of, call_at, inlined, kernel, subroutine
from unnormstat._jit.references import by_reference
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import OUT, Adjacency, degree, has_tie, partner_at
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import COUNT, JOURNAL, N_NOTED, Ties, no_ties, note
from unnormstat.ergm.graph.views import (
    COPY,
    DIFFERENCE,
    GIVEN,
    HEAD,
    PREVIOUS,
    SIGN,
    TAIL,
    UNION,
    View,
    Views,
    empty_views,
    graph_of,
    toggle_in,
    toggle_traced,
    trace,
)
from unnormstat.ergm.samplers.term_table import TermTable, term_table
from unnormstat.ergm.terms.base import Dependent, Settings
from unnormstat.ergm.terms.plan import ADD, LOG, Plan

_ROUNDING, _LARGEST_EXPONENT = 1e-9, 300.0


@by_reference
class Operators(NamedTuple):
    """A plan as arrays, with one chain's views and buffers."""

    #: That of ``_evaluate``, or 0 in a model with no operators, which then never compiles it.
    address: int
    views: Views
    terms: TermTable
    term_places: Array
    steps: Array
    weights: Array
    multipliers: Array
    network_of: Array
    results: Array
    #: For each slot, what it gains from the tie that was last traced.
    gains: Array
    #: For each network, the value of each slot on ``COPY``. It has no rows if none are needed.
    totals: Array


@inlined
def _function(action: int, x: float, at_zero: float) -> float:
    if action == LOG:
        return np.log(x) if x > _ROUNDING else at_zero
    if x > _LARGEST_EXPONENT:
        raise FormulaError("A statistic inside Exp is too large to work with. Scale it with Sum.")
    return np.exp(x)


@inlined
def _fill_gains(operators: Operators, graph: Adjacency, network: int, is_in_totals: bool) -> None:
    """For the traced tie, which is absent from ``graph``; though it may be in the totals."""
    views, terms, gains = operators.views, operators.terms, operators.gains
    for k in range(len(gains)):
        gains[k] = 0.0
    for t in range(len(terms.addresses)):
        view, first = operators.term_places[t, 0], operators.term_places[t, 1]
        tail, head = views.toggles[view, TAIL], views.toggles[view, HEAD]
        sign = views.toggles[view, SIGN]
        if sign == 0:
            continue
        net = graph if view == COPY else graph_of(views, view)
        out = gains[np.uint64(first) : np.uint64(first + terms.starts[t + 1] - terms.starts[t])]
        if sign < 0:
            toggle_in(net, tail, head)
        settings = Settings(terms.options[t], terms.labels[t], terms.tables[t])
        call_at(terms.addresses[t], (net, tail, head, settings, out))
        if sign < 0:
            toggle_in(net, tail, head)
            for k in range(len(out)):
                out[k] = -out[k]
    for k in range(len(operators.steps)):
        action, source, target, multiplier = operators.steps[k]
        gain, weight = gains[source], operators.weights[k]
        if action == ADD:
            gains[target] += weight * operators.multipliers[network, multiplier] * gain
        elif gain != 0.0:
            without = operators.totals[network, source] - (gain if is_in_totals else 0.0)
            gains[target] = _function(action, without + gain, weight)
            gains[target] -= _function(action, without, weight)


@subroutine
def _count_traced(operators: Operators, network: int, is_leaving: bool) -> None:
    _fill_gains(operators, graph_of(operators.views, COPY), network, is_leaving)
    for k in range(len(operators.gains)):
        operators.totals[network, k] += -operators.gains[k] if is_leaving else operators.gains[k]


@inlined
def _toggle(operators: Operators, view: int, tail: int, head: int, is_tie: bool) -> None:
    """Toggle a dyad of a view and of all that follow from it. Changes see the tie absent."""
    trace(operators.views, view, tail, head)
    if len(operators.totals) and not is_tie:
        _count_traced(operators, operators.network_of[tail], False)
    toggle_traced(operators.views)
    if len(operators.totals) and is_tie:
        _count_traced(operators, operators.network_of[tail], True)


@subroutine
def _compare_all(operators: Operators, ties: Ties) -> None:
    """Catch up without the journal."""
    copy = graph_of(operators.views, COPY)
    for tail in range(copy.n):
        for place in range(degree(copy, tail, OUT) - 1, -1, -1):
            head = partner_at(copy, tail, OUT, place)
            if (copy.inward or tail < head) and not has_tie(ties.net, tail, head):
                _toggle(operators, COPY, tail, head, True)
    for site in ties.sites[: ties.status[COUNT]]:
        tail, head = nodes_of(site)
        if has_tie(ties.net, tail, head) and not has_tie(copy, tail, head):
            _toggle(operators, COPY, tail, head, False)


@inlined
def _catch_up(operators: Operators, ties: Ties) -> None:
    copy, end = graph_of(operators.views, COPY), JOURNAL + ties.status[N_NOTED]
    ties.status[N_NOTED] = 0
    if end > len(ties.status):
        _compare_all(operators, ties)
        return
    # Removals come first, so that no view ever holds more than it will in the end.
    for is_leaving in (True, False):
        for k in range(JOURNAL, end):
            tail, head = nodes_of(ties.status[k])
            if has_tie(copy, tail, head) == is_leaving != has_tie(ties.net, tail, head):
                _toggle(operators, COPY, tail, head, is_leaving)


def _evaluate(operators: Operators, ties: Ties, tail: int, head: int) -> None:
    if len(ties.status) > JOURNAL:
        # Hiding a tie is not noted, nor is showing it again.
        note(ties, site_of(tail, head))
        _catch_up(operators, ties)
        note(ties, site_of(tail, head))
    trace(operators.views, COPY, tail, head)
    _fill_gains(operators, ties.net, operators.network_of[tail], False)


@inlined
def evaluate_operators(
    operators: Operators, ties: Ties, tail: int, head: int, change: Array, eta: Array
) -> float:
    """Fill the operators' entries of ``change``, and return their part of the log-odds."""
    call_at(operators.address, (operators, ties, np.int64(tail), np.int64(head)))
    total = 0.0
    for k in range(len(operators.results)):
        slot, place = operators.results[k, 0], operators.results[k, 1]
        change[place] = operators.gains[slot]
        total += eta[place] * change[place]
    return total


@kernel
def _load_previous(operators: Operators, previous: Array, showing: Array) -> None:
    """Put a series' earlier ties in their own view, and in the views ``showing`` them."""
    for site in previous:
        tail, head = nodes_of(site)
        toggle_in(graph_of(operators.views, PREVIOUS), tail, head)
        for view in showing:
            _toggle(operators, view, tail, head, False)


class Operations:
    """Makes the ``Operators`` of each chain, for the blocks that have a recipe."""

    def __init__(self, blocks: Sequence[Dependent], network_of: Array, is_directed: bool) -> None:
        self.plan = plan = Plan(blocks, network_of, is_directed)
        #: Whether the graph's ties need a journal.
        self.has_views = len(plan.views) > 1 or plan.needs_totals
        self._idle = Operators(
            address=0,
            views=empty_views([View(GIVEN, 1, 0, False)], [-1], 1),
            terms=term_table(plan.terms, len(network_of)),
            term_places=np.array(plan.term_places, np.int64).reshape(-1, 2),
            steps=np.array([step[:4] for step in plan.steps], np.int64).reshape(-1, 4),
            weights=np.array([step.weight for step in plan.steps], float),
            multipliers=plan.multipliers,
            network_of=network_of,
            results=np.array(plan.results, np.int64).reshape(-1, 2),
            gains=np.zeros(plan.n_slots),
            totals=np.zeros((0, plan.n_slots)),
        )

    def _totals_without_ties(self) -> Array:
        plan = self.plan
        totals = np.zeros((len(plan.multipliers), plan.n_slots))
        for term, (_, first) in zip(plan.terms, plan.term_places, strict=True):
            totals[:, first : first + len(term.names)] = term.empty
        for action, source, target, multiplier, weight in plan.steps:
            if action == ADD:
                totals[:, target] += weight * plan.multipliers[:, multiplier] * totals[:, source]
            else:
                totals[:, target] = [_function(action, x, weight) for x in totals[:, source]]
        return totals

    def new(self, most_ties: int, with_totals: bool = False) -> Operators:
        """For a graph with no ties yet, and with this capacity."""
        plan, idle = self.plan, self._idle
        if not plan.terms:
            return idle
        capacity = most_ties + len(plan.previous) + 1
        operators = idle._replace(
            address=self._address,
            views=empty_views(plan.views, plan.parents, capacity if self.has_views else 1),
            gains=idle.gains.copy(),
            totals=self._totals_without_ties() if with_totals or plan.needs_totals else idle.totals,
        )
        if len(plan.previous):
            showing = np.flatnonzero([view.rule in (UNION, DIFFERENCE) for view in plan.views])
            _load_previous(operators, plan.previous, showing)
        return operators

    @cached_property
    def _address(self) -> int:
        return address_of(_evaluate, self._idle, no_ties(2, False, 1), 0, 1)

    def empty(self, width: int) -> Array:
        """For each network, the operators' part of the dependent statistics with no ties."""
        (slots, places), totals = self._idle.results.T, self.new(0, with_totals=True).totals
        empty = np.zeros((len(self.plan.multipliers), width))
        if len(slots):
            empty[:, places] = totals[:, slots]
        return empty
