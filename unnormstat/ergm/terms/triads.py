"""Reciprocity and triads."""

from dataclasses import replace
from functools import cache
from itertools import compress, product
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import comb

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, count_shared, has_tie
from unnormstat.ergm.language.arguments import AsIs, as_list, flag
from unnormstat.ergm.language.attributes import Factor, categorical, select, unless_older
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import (
    Change,
    Dependent,
    Settings,
    add_row,
    are_alike,
    count_neighbours,
    count_shared_alike,
    neighbour,
    network_sizes,
)
from unnormstat.ergm.terms.registry import On, term

#: Davis and Leinhardt's types of directed triad, in their usual order.
_TRIAD_TYPES = (
    *("003", "012", "102", "021D", "021U", "021C", "111D", "111U"),
    *("030T", "030C", "201", "120D", "120U", "120C", "210", "300"),
)


def _factor(scope: Scope, attr: Any, diff: Any, levels: Any) -> Factor | None:
    if attr is not None:
        flag("diff", diff)
        return categorical(scope, attr, levels)
    if flag("diff", diff) or levels is not None:
        raise FormulaError("diff and levels need an attribute to go with them.")
    return None


def _dyad_state(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The options are the change when the tie is alone, when it is returned, and ``diff``."""
    if are_alike(settings.labels, tail, head):
        column = settings.labels[tail] * settings.options[2]
        out[column] += settings.options[1 if has_tie(net, head, tail) else 0]


def _mutual(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    out[0] += has_tie(net, head, tail)


def _mutual_by(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    for node in (tail, head):
        if settings.labels[node] >= 0:
            out[settings.labels[node]] += has_tie(net, head, tail)


def _on_dyad(names: list[str], change: Change, labels: Array | None, *options: int) -> Dependent:
    return Dependent(
        names, change, options, labels, reach=1, uses_degrees=False, is_reciprocal=True
    )


def _count_subsets(scope: Scope, size: int, labels: Array | None, diff: bool) -> Array | float:
    """The sets of so many nodes from one network and level: with ``diff``, for each level."""
    levels = np.zeros(scope.n, np.int64) if labels is None else labels
    groups, sizes = np.unique(
        np.array([levels, scope.network_of])[:, levels >= 0], axis=1, return_counts=True
    )
    by_level = np.bincount(groups[0], np.round(comb(sizes, size)))
    return by_level if diff else float(by_level.sum())


@term(on=On.DIRECTED)
def mutual(
    scope: Scope,
    same: Any = None,
    by: Any = None,
    diff: bool = False,
    keep: Any = None,
    levels: Any = None,
) -> Dependent:
    """The number of pairs tied in both directions: within a level of ``same`` (with ``diff``,
    for each level), or counting their nodes at each level of ``by``."""
    if same is not None and by is not None:
        raise FormulaError("give same or by, not both.")
    attr = by if same is None else same
    factor = _factor(scope, attr, diff, unless_older(levels, keep=keep))
    if factor is None:
        block = _on_dyad(["mutual"], _mutual, None)
    elif same is None:
        return replace(
            _on_dyad(factor.names("mutual.by"), _mutual_by, factor.codes), never_falls=True
        )
    else:
        names = factor.names("mutual.same" if diff else "mutual", diff)
        block = _on_dyad(names, _dyad_state, factor.codes, 0, 1, diff)
    return replace(block, most=_count_subsets(scope, 2, block.labels, diff), never_falls=True)


@term(on=On.DIRECTED)
def asymmetric(
    scope: Scope, attr: Any = None, diff: bool = False, keep: Any = None, levels: Any = None
) -> Dependent:
    """The number of pairs tied in one direction only; with ``attr``, within a level."""
    factor = _factor(scope, attr, diff, unless_older(levels, keep=keep))
    if factor is None:
        block = _on_dyad(["asymmetric"], _dyad_state, None, 1, -1, 0)
    else:
        block = _on_dyad(factor.names("asymmetric", diff), _dyad_state, factor.codes, 1, -1, diff)
    return replace(block, most=_count_subsets(scope, 2, block.labels, diff))


def _triples(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    transitive, cyclic = settings.options[0], settings.options[1]
    if transitive:
        out[0] += count_shared(net, tail, OUT, head, IN)
        out[0] += count_shared(net, tail, OUT, head, OUT)
        out[0] += count_shared(net, tail, IN, head, IN)
    if cyclic:
        out[0] += count_shared(net, tail, IN, head, OUT)


def _triples_alike(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    transitive, cyclic, diff = settings.options[:3]
    labels, level = settings.labels, settings.labels[tail]
    if are_alike(labels, tail, head):
        for a_side, b_side in ((OUT, IN), (OUT, OUT), (IN, IN), (IN, OUT)):
            if cyclic if a_side > b_side else transitive:
                count = count_shared_alike(net, tail, a_side, head, b_side, labels, level)
                out[level * diff] += count


def _closed(
    scope: Scope, name: str, transitive: bool, cyclic: bool, factor: Factor | None, diff: bool
) -> Dependent:
    names, change, labels = [name], _triples, None
    if factor is not None:
        names, change = factor.names(name, diff), _triples_alike
        labels = factor.codes if diff or name == "triangle" else factor.matching_codes
    in_full_triad = 6 * transitive + 2 * cyclic if scope.is_directed else 1
    return Dependent(
        names,
        change,
        (transitive, cyclic, diff),
        labels,
        reach=2,
        uses_degrees=False,
        most=in_full_triad * _count_subsets(scope, 3, labels, diff),
        never_falls=True,
    )


@term("triangles")
def triangle(scope: Scope, attr: Any = None, diff: bool = False, levels: Any = None) -> Dependent:
    """The number of triangles; if directed, of transitive and cyclic triples. With ``attr``,
    those within a level, and with ``diff``, for each level."""
    factor = _factor(scope, attr, diff, levels)
    return _closed(scope, "triangle", scope.is_directed, True, factor, diff)


@term("ttriad", on=On.DIRECTED, instead="triangle")
def ttriple(scope: Scope, attr: Any = None, diff: bool = False, levels: Any = None) -> Dependent:
    """The number of transitive triples: i→j and j→k, with i→k."""
    return _closed(scope, "ttriple", True, False, _factor(scope, attr, diff, levels), diff)


@term("ctriad", on=On.DIRECTED, instead="triangle")
def ctriple(scope: Scope, attr: Any = None, diff: bool = False, levels: Any = None) -> Dependent:
    """The number of cyclic triples: i→j, j→k and k→i."""
    return _closed(scope, "ctriple", False, True, _factor(scope, attr, diff, levels), diff)


@inlined
def _link(net: Adjacency, a: int, b: int) -> int:
    return 2 * has_tie(net, a, b) + has_tie(net, b, a)


def _census(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The new tie changes the type of every triad that it is in.

    The table's row, chosen by the triad's five other arcs, holds that change. A third node that
    is tied to either end is visited once; the strangers to both are all alike, and are counted
    together. ``labels`` holds the size of each node's network.
    """
    returned, strangers = 16 * has_tie(net, head, tail), settings.labels[tail] - 2
    for node in (tail, head):
        for place in range(count_neighbours(net, node)):
            third = neighbour(net, node, place)
            if third >= 0 and third != tail and third != head:
                with_tail = _link(net, tail, third)
                if node == tail or not with_tail:
                    row = returned + 4 * with_tail + _link(net, head, third)
                    add_row(settings.table, row, 1, out)
                    strangers -= 1
    add_row(settings.table, returned, strangers, out)


@cache
def _type_of_each_triad(is_directed: bool) -> Array:
    """A triad's type for each setting of its six arcs, read as a binary number."""
    arcs, types = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)], []
    for present in product((0, 1), repeat=6):
        triad = nx.empty_graph(3, nx.DiGraph if is_directed else nx.Graph)
        triad.add_edges_from(compress(arcs, present))
        types.append(nx.triad_type(triad) if is_directed else str(triad.size()))
    return np.array(types)


def _of_types(scope: Scope, names: list[str], groups: list[list[str]]) -> Dependent:
    """Each statistic counts the triads of a group of types."""
    types = _type_of_each_triad(scope.is_directed)
    rows = 1.0 * np.column_stack([np.isin(types, group) for group in groups])
    n = network_sizes(scope)
    # Only the types with a node apart from the other two could span two networks.
    if rows[np.isin(types, ["003", "012", "102", "0", "1"])].any():
        scope.note_sizes("The count of triads")
    return Dependent(
        names,
        _census,
        labels=n,
        table=rows[32:] - rows[:32],
        empty=scope.by_network((n - 1.0) * (n - 2.0)) / 6 * rows[0],
        # Degrees do not tell how many of a node's ties are mutual.
        reach=None if scope.is_directed else 2,
        most=_count_subsets(scope, 3, None, False),
    )


@term()
def triadcensus(scope: Scope, levels: Any = None) -> Dependent:
    """The number of triads of each type but the empty one: by their number of ties, or if
    directed by Davis and Leinhardt's types. ``levels`` names types, or numbers them from 0."""
    types = list(_TRIAD_TYPES) if scope.is_directed else ["0", "1", "2", "3"]
    items = levels.values if isinstance(levels, AsIs) else as_list(levels)
    if items and all(isinstance(item, float) for item in items):
        if not set(items) <= set(range(len(types))):
            raise FormulaError(f"The types of triad are numbered from 0 to {len(types) - 1}.")
        levels = [types[int(item)] for item in items]
    kept = select(types, -1 if levels is None else levels, "types of triad")
    return _of_types(scope, [f"triadcensus.{name}" for name in kept], [[name] for name in kept])


@term()
def balance(scope: Scope) -> Dependent:
    """The number of balanced triads: types 102 and 300, or if undirected, with 1 or 3 ties."""
    return _of_types(scope, ["balance"], [["102", "300", "1", "3"]])


@term(on=On.DIRECTED, instead="triangle")
def transitive(scope: Scope) -> Dependent:
    """As statnet counts it, the same as ``ttriple``."""
    return _closed(scope, "transitive", True, False, None, False)


@term(on=On.DIRECTED, instead="triangle")
def simmelian(scope: Scope) -> Dependent:
    """The number of triads whose pairs are all mutual: type 300."""
    return replace(_of_types(scope, ["simmelian"], [["300"]]), never_falls=True)


@term(on=On.DIRECTED)
def nearsimmelian(scope: Scope) -> Dependent:
    """The number of triads that lack one tie to be Simmelian: type 210."""
    return _of_types(scope, ["nearsimmelian"], [["210"]])
