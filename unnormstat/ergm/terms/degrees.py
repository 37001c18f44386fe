"""Degrees and stars."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import comb

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, partners
from unnormstat.ergm.graph.adjacency import degree as degree_of
from unnormstat.ergm.language.arguments import as_list, check_width, flag, whole_numbers
from unnormstat.ergm.language.attributes import Factor, categorical
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.terms.base import (
    Dependent,
    Settings,
    add_step,
    count_alike,
    counts,
    is_rising,
    top_of,
)
from unnormstat.ergm.terms.geometric import star_weighting, weighting
from unnormstat.ergm.terms.registry import (
    BOTH,
    FIRST,
    HEADS,
    SECOND,
    TAILS,
    Ends,
    On,
    term,
    variants,
)

_ALL_ENDS = BOTH, HEADS, TAILS, FIRST, SECOND


def _overall(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    if settings.options[0]:
        add_step(settings.table, degree_of(net, tail, OUT), out)
    if settings.options[1]:
        add_step(settings.table, degree_of(net, head, IN), out)


@inlined
def _step_in_level(net: Adjacency, node: int, side: int, settings: Settings, out: Array) -> None:
    level, width = settings.labels[node], settings.options[2]
    if settings.options[side] and level >= 0:
        own = out[level * width : (level + 1) * width]
        add_step(settings.table, degree_of(net, node, side), own)


def _by_level(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    _step_in_level(net, tail, OUT, settings, out)
    _step_in_level(net, head, IN, settings, out)


def _within_level(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    labels, level = settings.labels, settings.labels[tail]
    if level == labels[head]:
        if settings.options[0]:
            add_step(settings.table, count_alike(net, tail, OUT, labels, level), out)
        if settings.options[1]:
            add_step(settings.table, count_alike(net, head, IN, labels, level), out)


def _summed(ends: Ends, scope: Scope, names: list[str], table: Array) -> Dependent:
    """``table`` has a row of statistics for a node of each degree."""
    return Dependent(
        names,
        _overall,
        (ends.tail, ends.head, table.shape[1]),
        table=table,
        empty=scope.by_network(ends.nodes(scope)) * table[0],
        reach=0,
        is_count=bool((table >= 0).all()),
        most=ends.nodes(scope).sum() * top_of(table),
        never_falls=is_rising(table),
    )


def _for_each_level(scope: Scope, block: Dependent, factor: Factor, pattern: str) -> Dependent:
    """The block's statistics again for the nodes of each level."""
    check_width(len(factor.levels) * len(block.names))
    names = [
        f"{stem}.{factor.name}{pattern.format(level)}"
        for level in factor.levels
        for stem in block.names
    ]
    sizes = np.bincount(factor.codes[factor.codes >= 0])
    by_level = [scope.by_network(factor.codes == k) for k in range(len(factor.levels))]
    empty = np.kron(np.hstack(by_level), block.table[0])
    most = np.outer(np.maximum(sizes, 1), top_of(block.table)).ravel()
    return replace(
        block, names=names, change=_by_level, labels=factor.codes, empty=empty, most=most
    )


def _among_alike(block: Dependent, factor: Factor, infix: str) -> Dependent:
    """The block on the ties within a level. As in statnet, levels left out form one more."""
    names = [f"{stem}{infix}.{factor.name}" for stem in block.names]
    return replace(block, names=names, change=_within_level, labels=factor.codes, reach=None)


def _split(
    ends: Ends,
    scope: Scope,
    block: Dependent,
    by: Any,
    levels: Any,
    homophily: Any = False,
    pattern: str = "{}",
) -> Dependent:
    """Apply statnet's ``by``. ``pattern`` joins a level to its attribute in a name."""
    if by is None:
        if flag("homophily", homophily) or levels is not None:
            raise FormulaError("levels and homophily need an attribute to go with them.")
        return block
    if flag("homophily", homophily):
        return _among_alike(block, categorical(scope, by, levels), ".homophily")
    return _for_each_level(scope, block, categorical(scope, by, levels, ends.nodes(scope)), pattern)


@variants("{}degree", BOTH, HEADS, TAILS)
def degree(
    ends: Ends,
    scope: Scope,
    d: Any,
    by: Any = None,
    homophily: bool = False,
    levels: Any = None,
) -> Dependent:
    """For each of ``d``, the number of {node}s with that {degree}: for each level of ``by``, or
    with ``homophily`` counting only ties within a level."""
    wanted = whole_numbers("d", d)
    names = [f"{ends.prefix}{'degree' if by is None else 'deg'}{k}" for k in wanted]
    block = _summed(ends, scope, names, counts(scope, len(wanted)) == wanted)
    return _split(ends, scope, block, by, levels, homophily, ".{}")


@variants("{}degree", FIRST, SECOND)
def mode_degree(ends: Ends, scope: Scope, d: Any, by: Any = None, levels: Any = None) -> Dependent:
    """For each of ``d``, the number of {node}s with that degree, for each level of ``by``."""
    return degree(ends, scope, d, by, False, levels)


@variants("{}degrange", *_ALL_ENDS)
def degrange(
    ends: Ends,
    scope: Scope,
    from_: Any,
    to: Any = np.inf,
    by: Any = None,
    homophily: bool = False,
    levels: Any = None,
) -> Dependent:
    """The number of {node}s whose {degree} is at least ``from`` and less than ``to``."""
    lows = whole_numbers("from", from_)
    highs = [x if x == np.inf else whole_numbers("to", x)[0] for x in as_list(to) or [[]]]
    if len({len(lows), len(highs)} - {1}) > 1:
        raise FormulaError("from and to must be equally long, unless one is a single number.")
    low, high = np.broadcast_arrays(lows, highs)
    if (low >= high).any():
        raise FormulaError("from must be less than to.")
    ranges = (f"{a}+" if b == np.inf else f"{a}to{b:.0f}" for a, b in zip(low, high, strict=True))
    k = counts(scope, len(low))
    names = [f"{ends.prefix}deg{span}" for span in ranges]
    block = _summed(ends, scope, names, (k >= low) & (k < high))
    return _split(ends, scope, block, by, levels, homophily)


@variants("{}concurrent", BOTH, FIRST, SECOND)
def concurrent(ends: Ends, scope: Scope, by: Any = None, levels: Any = None) -> Dependent:
    """The number of {node}s with two or more ties, for each level of ``by``."""
    block = _summed(ends, scope, [f"{ends.prefix}concurrent"], counts(scope) >= 2)
    return _split(ends, scope, block, by, levels)


@term(on=On.UNDIRECTED)
def concurrentties(scope: Scope, by: Any = None, levels: Any = None) -> Dependent:
    """The sum over nodes of their ties beyond the first, for each level of ``by``."""
    block = _summed(BOTH, scope, ["concurrentties"], np.maximum(counts(scope) - 1, 0))
    return _split(BOTH, scope, block, by, levels)


@variants("{}mindegree", FIRST, SECOND)
def mindegree(ends: Ends, scope: Scope, d: Any) -> Dependent:
    """For each of ``d``, the number of {node}s with at least that degree."""
    least = whole_numbers("d", d)
    names = [f"{ends.prefix}mindeg{k}" for k in least]
    return _summed(ends, scope, names, counts(scope, len(least)) >= least)


@variants("{}degree1.5", BOTH, HEADS, TAILS)
def degree_to_the_three_halves(ends: Ends, scope: Scope) -> Dependent:
    """The sum over nodes of the {degree} to the power 3/2."""
    return _summed(ends, scope, [f"{ends.prefix}degree1.5"], counts(scope) ** 1.5)


@variants("{}star", HEADS, TAILS, FIRST, SECOND, kstar=BOTH)
def star(ends: Ends, scope: Scope, k: Any, attr: Any = None, levels: Any = None) -> Dependent:
    """For each of ``k``, the sum over {node}s of the {degree} choose k. With ``attr``, all of a
    star's nodes must share a level."""
    sizes = whole_numbers("k", k, least=1)
    names = [f"{ends.prefix or 'k'}star{size}" for size in sizes]
    block = _summed(ends, scope, names, np.round(comb(counts(scope, len(sizes)), sizes)))
    if attr is None:
        return _split(ends, scope, block, None, levels)
    return _among_alike(block, categorical(scope, attr, levels), "")


@variants("gw{}degree", *_ALL_ENDS)
def gwdegree(
    ends: Ends,
    scope: Scope,
    decay: Any = None,
    fixed: Any = None,
    attr: Any = None,
    cutoff: Any = 30,
    levels: Any = None,
) -> Dependent:
    """The sum over {node}s of the geometric weight of the {degree}, for each level of ``attr``."""
    if attr is not None and fixed is not True:
        raise FormulaError("attr needs a decay with fixed=TRUE.")
    name, short = f"gw{ends.prefix}degree", f"gw{ends.prefix}deg"
    weights = weighting(scope, decay, fixed, cutoff, name, short=short, each=name)
    names = weights.names if attr is None else [f"{short}{r_text(decay)}"]
    block = replace(_summed(ends, scope, names, weights.table), decay=weights.decay)
    return _split(ends, scope, block, attr, levels, pattern=".{}")


@term(on=On.UNDIRECTED, instead="gwidegree or gwodegree")
def altkstar(scope: Scope, lambda_: Any = None, fixed: bool = False) -> Dependent:
    """The alternating sum of k-stars, S₂ − S₃/λ + S₄/λ² − …. An estimated λ is at least 1."""
    weights = star_weighting(scope, lambda_, fixed)
    return replace(_summed(BOTH, scope, weights.names, weights.table), decay=weights.decay)


def _isolates(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    for node in (tail, head):
        out[0] -= degree_of(net, node, OUT) + degree_of(net, node, IN) == 0


@term()
def isolates(scope: Scope) -> Dependent:
    """The number of nodes with no ties."""
    sizes = scope.by_network(np.ones(scope.n))
    return Dependent(["isolates"], _isolates, empty=sizes, reach=0, most=scope.n)


def _isolated_edges(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    out[0] += degree_of(net, tail, OUT) + degree_of(net, head, OUT) == 0
    for node in (tail, head):
        if degree_of(net, node, OUT) == 1:
            out[0] -= degree_of(net, partners(net, node, OUT)[0], OUT) == 1


@term(on=On.UNDIRECTED)
def isolatededges(scope: Scope) -> Dependent:
    """The number of ties whose ends have no other tie."""
    return Dependent(["isolatededges"], _isolated_edges)
