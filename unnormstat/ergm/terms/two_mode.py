"""Homophily (Bomiriya et al. 2023) and mixing in two-mode networks."""

from typing import Any

import numpy as np
from scipy.special import comb

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import OUT, Adjacency, partners
from unnormstat.ergm.language.arguments import check_width, flag, number, whole_numbers
from unnormstat.ergm.language.attributes import categorical, select, unless_older
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Dependent, Settings, count_alike, count_shared_alike, counts
from unnormstat.ergm.terms.registry import FIRST, SECOND, Ends, On, term, variants


def _matches(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """``node`` joins those of its level at ``centre``. A centre's label is its own level."""
    is_first, by_pair, stride = settings.options[:3]
    labels, table = settings.labels, settings.table
    node, centre = (tail, head) if is_first else (head, tail)
    level, place = labels[node], labels[centre]
    if level < 0:
        return
    if not by_pair:
        count = count_alike(net, centre, OUT, labels, level)
        out[level * stride + place] += table[count + 1, 0] - table[count, 0]
        return
    for other in partners(net, centre, OUT):
        if labels[other] == level:
            count = count_shared_alike(net, node, OUT, other, OUT, labels, place)
            out[level * stride + place] += table[count + 1, 0] - table[count, 0]


def _nodematch(
    ends: Ends, scope: Scope, attr: Any, diff: Any, alpha: Any, beta: Any, by: Any, levels: Any
) -> Dependent:
    alpha, beta = number("alpha", alpha, least=0), number("beta", beta, least=0)
    if max(alpha, beta) != 1:
        raise FormulaError("alpha and beta lie between 0 and 1, and only one may be below 1.")
    nodes = ends.nodes(scope)
    factor = categorical(scope, attr, levels, nodes)
    names = factor.names(f"{ends.prefix}nodematch", flag("diff", diff))
    labels, width = np.where(nodes, factor.codes, 0), 1
    if by is not None:
        centres = categorical(scope, by, among=~nodes)
        labels, width = np.where(nodes, factor.codes, centres.codes), len(centres.levels)
        check_width(len(names) * width)
        names = [f"{name}.{level}" for name in names for level in centres.levels]
    k = counts(scope)
    if alpha < 1:
        table = np.where(k > 0, k**alpha, 0.0)
    else:
        table = np.where(k > 1, k * np.abs(k - 1) ** beta / 2, 0.0)
    options = ends.tail, alpha < 1, width if diff else 0
    return Dependent(names, _matches, options, labels, table, never_falls=True)


@term(on=On.TWO_MODE)
def b1nodematch(
    scope: Scope,
    attr: Any,
    diff: bool = False,
    keep: Any = None,
    alpha: float = 1,
    beta: float = 1,
    byb2attr: Any = None,
    levels: Any = None,
) -> Dependent:
    """The number of two-paths between mode-1 nodes of the same level. ``alpha`` is a power on
    each pair's number of them, and ``beta`` on each tie's. ``byb2attr`` splits them by the
    middle node's level."""
    levels = unless_older(levels, keep=keep)
    return _nodematch(FIRST, scope, attr, diff, alpha, beta, byb2attr, levels)


@term(on=On.TWO_MODE)
def b2nodematch(
    scope: Scope,
    attr: Any,
    diff: bool = False,
    keep: Any = None,
    alpha: float = 1,
    beta: float = 1,
    byb1attr: Any = None,
    levels: Any = None,
) -> Dependent:
    """``b1nodematch``, with the modes exchanged."""
    levels = unless_older(levels, keep=keep)
    return _nodematch(SECOND, scope, attr, diff, alpha, beta, byb1attr, levels)


def _mixed_stars(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The options are the side of the centres, the number of leaf levels, and then the column of
    each pair of a centre's and a leaf's level, or -1.
    """
    labels, table = settings.labels, settings.table
    centre, leaf = (tail, head) if settings.options[0] else (head, tail)
    column = settings.options[2 + labels[centre] * settings.options[1] + labels[leaf]]
    if column >= 0:
        count = count_alike(net, centre, OUT, labels, labels[leaf])
        out[column] += table[count + 1, 0] - table[count, 0]


@variants("{}starmix", FIRST, SECOND)
def starmix(
    ends: Ends, scope: Scope, k: Any, attr: Any, base: Any = None, diff: bool = True
) -> Dependent:
    """The number of k-stars around {node}s whose leaves share a level: for each level of the
    centre and, with ``diff``, of the leaves. ``base`` leaves out statistics by position."""
    size, *others = whole_numbers("k", k, least=1)
    if others:
        raise FormulaError("k must be a single number.")
    nodes = ends.nodes(scope)
    centres, leaves = (categorical(scope, attr, among=mode) for mode in (nodes, ~nodes))
    shape = len(centres.levels), len(leaves.levels)
    check_width(shape[0] * shape[1])
    stem = f"{ends.prefix}starmix.{size}.{centres.name}"
    # The level in mode 1 varies faster.
    cells = sorted(np.ndindex(shape), key=lambda cell: cell[::-1] if ends.tail else cell)
    groups: dict[str, list[tuple[int, ...]]] = {}
    for cell in cells:
        leaf = f".{leaves.levels[cell[1]]}" if flag("diff", diff) else ""
        groups.setdefault(f"{stem}.{centres.levels[cell[0]]}{leaf}", []).append(cell)
    names, columns = (
        select(list(groups), unless_older(None, base=base), "stars"),
        np.full(shape, -1),
    )
    for column, name in enumerate(names):
        columns[tuple(np.transpose(groups[name]))] = column
    return Dependent(
        names,
        _mixed_stars,
        [ends.tail, shape[1], *columns.flat],
        np.where(nodes, centres.codes, leaves.codes),
        np.round(comb(counts(scope), size)),
        never_falls=True,
    )


def _mixed_pairs(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """As ``_mixed_stars``, but with a column for each level of the centre and of two leaves."""
    labels, n_levels = settings.labels, settings.options[1]
    centre, leaf = (tail, head) if settings.options[0] else (head, tail)
    if labels[centre] >= 0 and labels[leaf] >= 0:
        first = 2 + (labels[centre] * n_levels + labels[leaf]) * n_levels
        for other in partners(net, centre, OUT):
            if labels[other] >= 0 and settings.options[first + labels[other]] >= 0:
                out[settings.options[first + labels[other]]] += 1


@variants("{}twostar", FIRST, SECOND)
def twostar(
    ends: Ends,
    scope: Scope,
    b1attr: Any,
    b2attr: Any = None,
    base: Any = None,
    b1levels: Any = None,
    b2levels: Any = None,
    levels2: Any = None,
) -> Dependent:
    """The number of two-stars around {node}s, for each level of the centre and each pair of
    levels of the leaves. ``b2attr`` defaults to ``b1attr``."""
    first = categorical(scope, b1attr, b1levels, ~scope.is_second)
    second = categorical(scope, b1attr if b2attr is None else b2attr, b2levels, scope.is_second)
    centres, leaves = (first, second) if ends.tail else (second, first)
    n_centres, n_leaves = len(centres.levels), len(leaves.levels)
    check_width(n_centres * n_leaves * (n_leaves + 1) // 2)
    cells = [(c, a, b) for b in range(n_leaves) for a in range(b + 1) for c in range(n_centres)]
    kept = select(cells, unless_older(levels2, base=base), "kinds of two-star")
    columns, names = np.full((n_centres, n_leaves, n_leaves), -1), []
    for column, (c, a, b) in enumerate(kept):
        columns[c, a, b] = columns[c, b, a] = column
        pair = f"{leaves.name}.{leaves.levels[a]}.{leaves.levels[b]}"
        names.append(f"{ends.prefix}twostar.{centres.name}.{centres.levels[c]}.{pair}")
    labels = np.where(scope.is_second, second.codes, first.codes)
    options = [ends.tail, n_leaves, *columns.flat]
    return Dependent(names, _mixed_pairs, options, labels, never_falls=True)
