"""Paths and cycles."""

from typing import Any

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat._jit.intrinsics import stack_array
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    count_shared,
    degree,
    has_tie,
    partners,
    spend,
)
from unnormstat.ergm.language.arguments import flag, whole_numbers
from unnormstat.ergm.language.attributes import select, unless_older
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Dependent, Settings, count_neighbours, neighbour
from unnormstat.ergm.terms.registry import On, term

# The work grows as the degree to this power.
MAX_CYCLE = 10

#: The side of the middle tie's tail on which a trail starts, and of its head on which it ends.
_TRAILS = {"RRR": (IN, OUT), "RRL": (IN, IN), "LRR": (OUT, OUT), "LRL": (OUT, IN)}


def _two_paths(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    out[0] += degree(net, tail, IN) + degree(net, head, OUT) - 2 * has_tie(net, head, tail)


@term()
def twopath(scope: Scope) -> Dependent:
    """The number of paths i→j→k, where i is not k."""
    return Dependent(["twopath"], _two_paths, reach=1, never_falls=True)


@term(on=On.DIRECTED, instead="kstar(2)")
def m2star(scope: Scope) -> Dependent:
    """The same as ``twopath``."""
    return Dependent(["m2star"], _two_paths, reach=1, never_falls=True)


def _unclosed(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The new two-paths, less the new transitive triples, each of which closes one."""
    out[0] += degree(net, tail, IN) + degree(net, head, OUT) - 2 * has_tie(net, head, tail)
    for tail_side, head_side in ((OUT, IN), (OUT, OUT), (IN, IN)):
        out[0] -= count_shared(net, tail, tail_side, head, head_side)


@term(on=On.DIRECTED, instead="opentriad")
def intransitive(scope: Scope) -> Dependent:
    """As statnet counts it, the number of paths i→j→k with no tie i→k."""
    return Dependent(["intransitive"], _unclosed, reach=2)


@term(on=On.UNDIRECTED, instead="intransitive")
def opentriad(scope: Scope) -> Dependent:
    """The number of triads with exactly two ties."""
    return Dependent(["opentriad"], _unclosed, reach=2)


def _three_trails(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    for k in range(len(out)):
        left, right = settings.options[2 * k], settings.options[2 * k + 1]
        # The new tie is the middle of a trail, its start or its end.
        count = degree(net, tail, left) * degree(net, head, right)
        for other in partners(net, tail if left == OUT else head, OUT):
            count += degree(net, other, right) - (right == IN)
        for other in partners(net, tail if right == OUT else head, IN):
            count += degree(net, other, left) - (left == OUT)
        if left == IN and right == OUT:
            count -= has_tie(net, head, tail)
        out[k] += count


@term("threepath")
def threetrail(scope: Scope, keep: Any = None, levels: Any = None) -> Dependent:
    """The number of walks along three distinct ties. If directed, by which way the ties point:
    RRR, RRL, LRR and LRL."""
    levels = unless_older(levels, keep=keep)
    if not scope.is_directed:
        if levels is not None:
            raise FormulaError("an undirected network has only one kind of trail to choose.")
        return Dependent(["threetrail"], _three_trails, _TRAILS["LRL"], never_falls=True)
    kept = select(list(_TRAILS), levels, "kinds of trail")
    sides = [side for kind in kept for side in _TRAILS[kind]]
    names = [f"threetrail.{kind}" for kind in kept]
    return Dependent(names, _three_trails, sides, never_falls=True)


@inlined
def _is_on_path(path: Array, length: int, node: int) -> bool:
    found = False
    for k in range(length):
        found |= path[k] == node
    return found


def _cycles(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """Search depth first for paths from the head back to the tail."""
    longest, is_semi = settings.options[0], settings.options[1]
    if has_tie(net, head, tail):
        if is_semi:
            return
        if settings.options[2] >= 0:
            out[settings.options[2]] += 1
    # The path's nodes, and how many of each one's partners have been tried.
    path, tried = stack_array(), stack_array()
    path[0], path[1], tried[1], length = tail, head, 0, 2
    while 2 <= length < longest:
        node, place = path[length - 1], tried[length - 1]
        if place == (count_neighbours(net, node) if is_semi else degree(net, node, OUT)):
            length -= 1
            continue
        tried[length - 1] += 1
        spend(net, length)
        other = neighbour(net, node, place)
        if other < 0 or _is_on_path(path, length, other):
            continue
        column = settings.options[length + 1]
        if column >= 0 and (has_tie(net, other, tail) or (is_semi and has_tie(net, tail, other))):
            out[column] += 1
        if length + 1 < longest:
            path[length], tried[length], length = other, 0, length + 1


@term()
def cycle(scope: Scope, k: Any, semi: bool = False) -> Dependent:
    """For each of ``k``, the number of cycles of that length; with ``semi``, ignoring direction."""
    is_semi = flag("semi", semi) and scope.is_directed
    lengths = whole_numbers("k", k, least=2 if scope.is_directed and not is_semi else 3)
    if (longest := max(lengths)) > MAX_CYCLE:
        raise FormulaError(f"Cycles longer than {MAX_CYCLE} take too long to count.")
    # From 2 on, option k is the column of the cycles of length k, or -1.
    options = np.r_[longest, is_semi, np.full(longest - 1, -1)]
    options[lengths] = np.arange(len(lengths))
    names = [f"semicycle{length}" if is_semi else f"cycle{length}" for length in lengths]
    return Dependent(
        names, _cycles, options.tolist(), reach=longest - 1, uses_degrees=False, never_falls=True
    )
