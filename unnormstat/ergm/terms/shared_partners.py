"""Shared partners."""

from dataclasses import replace
from typing import Any

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    count_shared,
    find_shared,
    found,
    has_tie,
    is_surveyed,
    n_triangles,
    partners,
    shared_by_side,
)
from unnormstat.ergm.language.arguments import one_of, whole_numbers
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import (
    Dependent,
    Settings,
    add_row,
    add_step,
    are_alike,
    count_shared_alike,
    counts,
    is_rising,
    network_sizes,
    top_of,
)
from unnormstat.ergm.terms.geometric import weighting
from unnormstat.ergm.terms.registry import FIRST, SECOND, Ends, On, term, variants

#: For each of statnet's types, the sides of a and of b on which the pair (a, b) shares a partner.
_SIDES = {"OTP": (OUT, IN), "ITP": (IN, OUT), "OSP": (OUT, OUT), "ISP": (IN, IN), "RTP": (OUT, IN)}
#: Whether tied pairs count, and whether untied ones do.
_PAIRS = {"esp": (True, False), "dsp": (True, True), "nsp": (False, True)}


def _edgewise(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The commonest case, in one pass: tied pairs in an undirected graph."""
    if is_surveyed(net, tail, head):
        for k in range(n_triangles(net)):
            add_step(settings.table, shared_by_side(net, k, 0), out)
            add_step(settings.table, shared_by_side(net, k, 1), out)
        add_row(settings.table, n_triangles(net), 1, out)
        return
    shared = find_shared(net, tail, OUT, head, OUT)
    for k in range(shared):
        third = found(net, k)
        add_step(settings.table, count_shared(net, tail, OUT, third, OUT), out)
        add_step(settings.table, count_shared(net, head, OUT, third, OUT), out)
    add_row(settings.table, shared, 1, out)


def _transitive(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The commonest directed case: the two-paths that run alongside each tie."""
    for k in range(find_shared(net, tail, OUT, head, OUT)):
        add_step(settings.table, count_shared(net, tail, OUT, found(net, k), IN), out)
    for k in range(find_shared(net, tail, IN, head, IN)):
        add_step(settings.table, count_shared(net, found(net, k), OUT, head, IN), out)
    add_row(settings.table, count_shared(net, tail, OUT, head, IN), 1, out)


@inlined
def _shared(net: Adjacency, a: int, b: int, settings: Settings, by_level: bool) -> int:
    a_side, b_side, labels = settings.options[0], settings.options[1], settings.labels
    if by_level:
        return count_shared_alike(net, a, a_side, b, b_side, labels, labels[a])
    return count_shared(net, a, a_side, b, b_side)


@inlined
def _counts(net: Adjacency, a: int, b: int, settings: Settings) -> bool:
    """Whether this pair is of the sort that the term counts."""
    when_tied, when_untied = settings.options[2], settings.options[3]
    return a != b and (when_tied == when_untied or has_tie(net, a, b) == (when_tied == 1))


@inlined
def _each_pair(
    net: Adjacency, tail: int, head: int, settings: Settings, out: Array, by_level: bool
) -> None:
    """The new tie gives one of its ends, ``node``, a partner that it shares with others.

    That partner is the other end, ``joiner``. So each pair of ``node`` and a partner of ``joiner``
    moves one row down the table, and no other pair's count changes. The dyad of the tie keeps its
    count, but passes from the untied pairs to the tied ones.
    """
    a_side, b_side, when_tied, when_untied = settings.options[:4]
    # In a directed graph, that end may be the first of a pair, or the second.
    for role in range(4 if net.inward else 2):
        side, is_first = role & 1, role < 2
        own_side, other_side = (a_side, b_side) if is_first else (b_side, a_side)
        if net.inward and side != own_side:
            continue
        node, joiner = (tail, head) if side == OUT else (head, tail)
        for other in partners(net, joiner, 1 - other_side):
            a, b = (node, other) if is_first else (other, node)
            if _counts(net, a, b, settings) and (not by_level or are_alike(settings.labels, a, b)):
                add_step(settings.table, _shared(net, a, b, settings, by_level), out)
    if when_tied != when_untied:
        shared = _shared(net, tail, head, settings, by_level)
        add_row(settings.table, shared, when_tied - when_untied, out)


def _pairwise(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    _each_pair(net, tail, head, settings, out, False)


def _within_level(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    if are_alike(settings.labels, tail, head):
        _each_pair(net, tail, head, settings, out, True)


@inlined
def _count_mutual(net: Adjacency, a: int, b: int) -> int:
    count = 0
    for third in partners(net, a, OUT):
        if has_tie(net, third, a) and has_tie(net, b, third) and has_tie(net, third, b):
            count += 1
    return count


def _reciprocated(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """A shared partner has mutual ties with both."""
    when_tied, when_untied = settings.options[2], settings.options[3]
    if has_tie(net, head, tail):
        for node, joiner in ((tail, head), (head, tail)):
            for other in partners(net, joiner, OUT):
                if has_tie(net, other, joiner):
                    shared = _count_mutual(net, node, other)
                    if _counts(net, node, other, settings):
                        add_step(settings.table, shared, out)
                    if _counts(net, other, node, settings):
                        add_step(settings.table, shared, out)
    add_row(settings.table, _count_mutual(net, tail, head), when_tied - when_untied, out)


def _in_mode(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    node, joiner = (tail, head) if settings.options[0] else (head, tail)
    for other in partners(net, joiner, OUT):
        add_step(settings.table, count_shared(net, node, OUT, other, OUT), out)


def _over_pairs(scope: Scope, pairs: str, kind: str, names: list[str], table: Array) -> Dependent:
    """``table`` has a row of statistics for a pair with each number of shared partners."""
    when_tied, when_untied = _PAIRS[pairs]
    if not scope.is_directed:
        change = _pairwise if when_untied else _edgewise
    elif kind == "RTP":
        change = _reciprocated
    else:
        change = _transitive if kind == "OTP" and not when_untied else _pairwise
    if when_untied and table[0].any():
        scope.note_sizes("The count of pairs with no shared partner")
    n_pairs = scope.by_network(network_sizes(scope) - 1) / (1 if scope.is_directed else 2)
    return Dependent(
        names,
        change,
        (*_SIDES[kind], when_tied, when_untied),
        table=table,
        empty=n_pairs * table[0] if when_untied else 0.0,
        reach=3 if when_untied else 2,
        uses_degrees=when_untied,
        most=n_pairs.sum() * top_of(table),
        never_falls=when_tied and is_rising(table),
    )


def _typed(scope: Scope, pairs: str, kind: Any) -> tuple[str, str]:
    """The type of partner, and the name of the counts."""
    kind = one_of("type", kind, _SIDES if scope.is_directed else [*_SIDES, "UTP"])
    return (kind, f"{pairs}.{kind}") if scope.is_directed else ("OTP", pairs)


def _distribution(scope: Scope, pairs: str, d: Any, kind: Any) -> Dependent:
    (kind, stem), wanted = _typed(scope, pairs, kind), whole_numbers("d", d)
    table = counts(scope, len(wanted)) == wanted
    return _over_pairs(scope, pairs, kind, [f"{stem}{k}" for k in wanted], table)


def _geometric(scope: Scope, pairs: str, kind: Any, *arguments: Any) -> Dependent:
    (kind, stem), (decay, fixed, cutoff) = _typed(scope, pairs, kind), arguments
    weights = weighting(scope, decay, fixed, cutoff, f"gw{stem}", short=f"gw{stem}", each=stem)
    block = _over_pairs(scope, pairs, kind, weights.names, weights.table)
    return replace(block, decay=weights.decay, never_falls=pairs != "nsp")


@term("desp")
def esp(scope: Scope, d: Any, type: str = "OTP") -> Dependent:
    """For each of ``d``, the number of ties whose ends share that many partners."""
    return _distribution(scope, "esp", d, type)


@term("ddsp")
def dsp(scope: Scope, d: Any, type: str = "OTP") -> Dependent:
    """For each of ``d``, the number of pairs, tied or not, that share that many partners."""
    return _distribution(scope, "dsp", d, type)


@term("dnsp")
def nsp(scope: Scope, d: Any, type: str = "OTP") -> Dependent:
    """For each of ``d``, the number of untied pairs that share that many partners."""
    return _distribution(scope, "nsp", d, type)


@term("dgwesp")
def gwesp(
    scope: Scope, decay: Any = None, fixed: Any = None, cutoff: Any = 30, type: str = "OTP"
) -> Dependent:
    """The sum over ties of the geometric weight of their ends' number of shared partners."""
    return _geometric(scope, "esp", type, decay, fixed, cutoff)


@term("dgwdsp")
def gwdsp(
    scope: Scope, decay: Any = None, fixed: Any = None, cutoff: Any = 30, type: str = "OTP"
) -> Dependent:
    """The sum over all pairs of the geometric weight of their number of shared partners."""
    return _geometric(scope, "dsp", type, decay, fixed, cutoff)


@term("dgwnsp")
def gwnsp(
    scope: Scope, decay: Any = None, fixed: Any = None, cutoff: Any = 30, type: str = "OTP"
) -> Dependent:
    """The sum over untied pairs of the geometric weight of their number of shared partners."""
    return _geometric(scope, "nsp", type, decay, fixed, cutoff)


def _over_mode(ends: Ends, scope: Scope, names: list[str], table: Array) -> Dependent:
    nodes = ends.nodes(scope)
    if table[0].any():
        scope.note_sizes("The count of pairs with no shared partner")
    n_pairs = scope.by_network(network_sizes(scope, nodes)[nodes] - 1, nodes) / 2
    return Dependent(
        names,
        _in_mode,
        (ends.tail,),
        table=table,
        empty=n_pairs * table[0],
        reach=3,
        most=max(n_pairs.sum(), 1) * top_of(table),
        never_falls=is_rising(table),
    )


@variants("{}dsp", FIRST, SECOND)
def mode_dsp(ends: Ends, scope: Scope, d: Any) -> Dependent:
    """For each of ``d``, the number of pairs of {node}s that share that many partners."""
    wanted = whole_numbers("d", d)
    names = [f"{ends.prefix}dsp{k}" for k in wanted]
    return _over_mode(ends, scope, names, counts(scope, len(wanted)) == wanted)


@variants("gw{}dsp", FIRST, SECOND)
def mode_gwdsp(
    ends: Ends, scope: Scope, decay: Any = None, fixed: Any = None, cutoff: Any = 30
) -> Dependent:
    """The sum over pairs of {node}s of the geometric weight of their number of shared partners."""
    return _weighted_over_mode(ends, scope, f"{ends.prefix}dsp", decay, fixed, cutoff)


def _weighted_over_mode(
    ends: Ends, scope: Scope, stem: str, decay: Any, fixed: Any, cutoff: Any
) -> Dependent:
    weights = weighting(scope, decay, fixed, cutoff, f"gw{stem}", short=f"gw{stem}", each=stem)
    block = _over_mode(ends, scope, weights.names, weights.table)
    return replace(block, decay=weights.decay, never_falls=True)


@variants("gw{}nsp", FIRST, SECOND)
def mode_gwnsp(
    ends: Ends, scope: Scope, decay: Any = 0, fixed: Any = True, cutoff: Any = 30
) -> Dependent:
    """``gw{prefix}dsp`` under the name that ergm.terms.contrib gives it, as no two {node}s are
    tied. As there, the decay is fixed by default."""
    return _weighted_over_mode(ends, scope, f"{ends.prefix}nsp", decay, fixed, cutoff)


def _closed_ties(scope: Scope, name: str, kind: str, attr: Any, levels: Any) -> Dependent:
    block = _over_pairs(scope, "esp", kind, [name], counts(scope) > 0)
    if attr is None:
        if levels is not None:
            raise FormulaError("levels needs an attribute to go with it.")
        return block
    factor = categorical(scope, attr, levels)
    names = factor.names(name, by_level=False)
    return replace(block, names=names, change=_within_level, labels=factor.matching_codes)


@term()
def transitiveties(scope: Scope, attr: Any = None, levels: Any = None) -> Dependent:
    """The number of ties i→j with some path i→k→j. With ``attr``, all three share a level."""
    return _closed_ties(scope, "transitiveties", "OTP", attr, levels)


@term()
def cyclicalties(scope: Scope, attr: Any = None, levels: Any = None) -> Dependent:
    """The number of ties i→j with some path j→k→i. With ``attr``, all three share a level."""
    return _closed_ties(scope, "cyclicalties", "ITP", attr, levels)


def _simmelian_ties(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    if has_tie(net, head, tail):
        for third in partners(net, tail, OUT):
            if (
                has_tie(net, third, tail)
                and has_tie(net, head, third)
                and has_tie(net, third, head)
            ):
                out[0] += 2 * (_count_mutual(net, tail, third) == 0)
                out[0] += 2 * (_count_mutual(net, head, third) == 0)
        out[0] += 2 * (_count_mutual(net, tail, head) > 0)


@term(on=On.DIRECTED)
def simmelianties(scope: Scope) -> Dependent:
    """The number of ties that lie in some triad whose pairs are all mutual."""
    return Dependent(
        ["simmelianties"], _simmelian_ties, reach=1, uses_degrees=False, never_falls=True
    )
