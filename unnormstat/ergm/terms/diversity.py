"""The variety of a node's partners."""

from dataclasses import replace
from typing import Any

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, degree, partners
from unnormstat.ergm.language.attributes import categorical, numeric
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Dependent, Settings, count_alike
from unnormstat.ergm.terms.registry import EITHER, FIRST, HEADS, SECOND, TAILS, Ends, variants


def _partners_of(ends: Ends, scope: Scope) -> Array:
    """Marks the nodes that can be at the other ends."""
    return replace(ends, tail=ends.head, head=ends.tail).nodes(scope)


@inlined
def _widening(net: Adjacency, node: int, side: int, new: int, x: Array) -> float:
    """By how much a new partner widens the range of ``x`` among a node's partners."""
    if degree(net, node, side) == 0:
        return 0.0
    low = high = x[partners(net, node, side)[0], 0]
    for partner in partners(net, node, side):
        low, high = min(low, x[partner, 0]), max(high, x[partner, 0])
    return max(low - x[new, 0], x[new, 0] - high, 0.0)


def _ranges(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    if settings.options[0]:
        out[0] += _widening(net, tail, OUT, head, settings.table)
    if settings.options[1]:
        out[0] += _widening(net, head, IN, tail, settings.table)


@variants("node{}covrange", EITHER, HEADS, TAILS, b1covrange=FIRST, b2covrange=SECOND)
def covrange(ends: Ends, scope: Scope, attr: Any) -> Dependent:
    """The sum over {node}s of the range of a numeric attribute among the partners that make up
    their {degree}."""
    name, x = numeric(scope, attr, _partners_of(ends, scope))
    return Dependent(
        [f"{ends.stem}covrange.{name}"],
        _ranges,
        (ends.tail, ends.head),
        table=x[:, None],
        # Its steps are in the attribute's units, so a value near zero proves no extreme.
        is_count=False,
    )


@inlined
def _is_new_level(net: Adjacency, node: int, side: int, new: int, settings: Settings) -> bool:
    labels, level = settings.labels, settings.labels[new]
    if not settings.options[side] or level < 0 or count_alike(net, node, side, labels, level):
        return False
    # A term for both ends pools the two sides of a node.
    return not (settings.options[1 - side] and count_alike(net, node, 1 - side, labels, level))


def _distinct(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    out[0] += _is_new_level(net, tail, OUT, head, settings)
    out[0] += _is_new_level(net, head, IN, tail, settings)


@variants(
    "node{}factordistinct", EITHER, HEADS, TAILS, b1factordistinct=FIRST, b2factordistinct=SECOND
)
def factordistinct(ends: Ends, scope: Scope, attr: Any, levels: Any = None) -> Dependent:
    """The sum over {node}s of the number of distinct levels among the partners that make up their
    {degree}."""
    factor = categorical(scope, attr, levels, _partners_of(ends, scope))
    names = factor.names(f"{ends.stem}factordistinct", by_level=False)
    return Dependent(names, _distinct, (ends.tail, ends.head), factor.codes, never_falls=True)
