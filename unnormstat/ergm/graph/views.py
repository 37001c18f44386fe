"""Views: other graphs that follow from the one being sampled, such as its ties within groups.

An operator shows its terms a view in place of the graph, so they need no code of their own. Each
view follows from a *parent* by a rule. Toggling one dyad of the parent toggles at most one dyad of
the view, and which one does not depend on whether that dyad is tied.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.adjacency import (
    Adjacency,
    append,
    empty_adjacency,
    has_tie,
    in_stack,
    stack_of,
    start_of,
)
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.graph.ties import entry_of, flip_bits

#: The rules. ``GIVEN`` has no parent. ``BETWEEN`` keeps the ties from one set of nodes to another.
GIVEN, FILTER, SUBGRAPH, BETWEEN = range(4)
#: These make a directed graph undirected.
WEAK, STRONG, UPPER, LOWER = range(4, 8)
#: These combine the parent with the previous network of a series.
UNION, INTERSECTION, DIFFERENCE = range(8, 11)

#: The first views: a copy of the graph itself, and in a series the previous network.
COPY, PREVIOUS = 0, 1

_RULE, _PARENT, _N, _INWARD, _N_FIRST, _KEEPS_START = range(6)
TAIL, HEAD, SIGN = range(3)


@dataclass(frozen=True, eq=False)
class View:
    rule: int
    #: Its own number of nodes, how many of those are of the first mode, and its direction.
    n: int
    n_first: int
    is_directed: bool
    #: For each node of the parent: its number here, or -1; for a filter, as ``cell_of`` reads it.
    nodes: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    #: For a filter, whether each cell's dyads are kept.
    keeps: Array = field(default_factory=lambda: np.zeros(0, bool))
    #: The sites of the previous network's ties.
    previous: Array = field(default_factory=lambda: np.zeros(0, np.int64))


class Views(NamedTuple):
    """One chain's views, each after its parent. The first axis of every array is the view."""

    rules: Array
    nodes: Array
    keeps: Array
    graphs: Adjacency
    #: From ``trace``: the dyad that each view would toggle, and +1 if it gains that tie when the
    #: traced dyad does, -1 if it then loses it, or 0 if it is not touched.
    toggles: Array


def empty_views(views: Sequence[View], parents: Sequence[int], most_ties: int) -> Views:
    """Views with no ties. The first has all the nodes."""
    count, n = len(views), views[0].n
    rules, nodes, start = np.zeros((count, 6), np.int64), np.zeros((count, n), np.int64), 0
    for k, (view, parent) in enumerate(zip(views, parents, strict=True)):
        inward = view.n if view.is_directed else 0
        rules[k] = view.rule, parent, view.n, inward, view.n_first, start
        nodes[k, : len(view.nodes)] = view.nodes
        start += len(view.keeps)
    net = empty_adjacency(n, views[0].is_directed, most_ties)
    return Views(
        rules=rules,
        nodes=nodes,
        keeps=np.concatenate([view.keeps for view in views]),
        graphs=stack_of(net, count),
        toggles=np.zeros((count, 3), np.int64),
    )


@inlined
def cell_of(places: Array, tail: Any, head: Any) -> Any:
    """A dyad's row in a table over classes. Each node has a start, and a step from a start."""
    return nodes_of(places[tail])[0] + nodes_of(places[head])[1]


@inlined
def graph_of(views: Views, view: int) -> Adjacency:
    k = np.uint64(view)
    return in_stack(views.graphs, view, views.rules[k, _N], views.rules[k, _INWARD])


@inlined
def _in_view(views: Views, view: int, tail: int, head: int) -> tuple[int, int, int]:
    """What a new tie of the parent does here: a dyad and a sign, as in ``toggles``."""
    rule, nodes = views.rules[view, _RULE], views.nodes[view]
    if rule >= UNION:
        was_tie = has_tie(graph_of(views, PREVIOUS), tail, head)
        if rule == DIFFERENCE:
            return tail, head, -1 if was_tie else 1
        return tail, head, 1 if was_tie == (rule == INTERSECTION) else 0
    if rule == FILTER:
        is_kept = views.keeps[views.rules[view, _KEEPS_START] + cell_of(nodes, tail, head)]
    elif rule in (WEAK, STRONG):
        is_kept = has_tie(graph_of(views, views.rules[view, _PARENT]), head, tail) == (
            rule == STRONG
        )
    elif rule in (UPPER, LOWER):
        is_kept = (tail < head) == (rule == UPPER)
    else:
        tail, head = nodes[tail], nodes[head]
        if not views.rules[views.rules[view, _PARENT], _INWARD]:
            tail, head = min(tail, head), max(tail, head)
        is_kept = min(tail, head) >= 0
        is_kept &= rule == SUBGRAPH or tail < views.rules[view, _N_FIRST] <= head
    if not views.rules[view, _INWARD]:
        tail, head = min(tail, head), max(tail, head)
    return tail, head, 1 if is_kept else 0


@inlined
def trace(views: Views, start: int, tail: int, head: int) -> None:
    """Fill ``toggles`` for this dyad of the view ``start``."""
    toggles = views.toggles
    for view in range(len(toggles)):
        parent, toggles[view, SIGN] = views.rules[view, _PARENT], 0
        if view == start:
            toggles[view, TAIL], toggles[view, HEAD], toggles[view, SIGN] = tail, head, 1
        elif parent >= 0 and toggles[parent, SIGN]:
            a, b, sign = _in_view(views, view, toggles[parent, TAIL], toggles[parent, HEAD])
            toggles[view, TAIL], toggles[view, HEAD] = a, b
            toggles[view, SIGN] = sign * toggles[parent, SIGN]


@inlined
def toggle_in(net: Adjacency, tail: int, head: int) -> None:
    """Toggle a dyad of a view, which has capacity for whatever its parent can hold."""
    is_tie = has_tie(net, tail, head)
    flip_bits(net, tail, head)
    row: Any
    for row, partner in ((np.int64(tail), head), (np.int64(head + net.inward), tail)):
        if is_tie:
            net.degrees[row] -= 1
            last = start_of(net, row) + np.uint64(net.degrees[row])
            net.lists[entry_of(net, row, partner)] = net.lists[last]
        else:
            append(net, net.lists[:0], row, partner)


@inlined
def toggle_traced(views: Views) -> None:
    for view in range(len(views.toggles)):
        if views.toggles[view, SIGN]:
            toggle_in(graph_of(views, view), views.toggles[view, TAIL], views.toggles[view, HEAD])
