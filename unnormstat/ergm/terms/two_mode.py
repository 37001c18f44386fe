"""Homophily in two-mode networks (Bomiriya et al. 2023)."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import OUT, Adjacency, partners
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import check_width, flag, number
from unnormstat.ergm.language.attributes import categorical, unless_older
from unnormstat.ergm.terms.base import Dependent, Settings, count_alike, count_shared_alike, counts
from unnormstat.ergm.terms.registry import FIRST, SECOND, Ends, On, term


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
    ends: Ends, network: Network, attr: Any, diff: Any, alpha: Any, beta: Any, by: Any, levels: Any
) -> Dependent:
    alpha, beta = number("alpha", alpha, least=0), number("beta", beta, least=0)
    if max(alpha, beta) != 1:
        raise FormulaError("alpha and beta lie between 0 and 1, and only one may be below 1.")
    nodes = ends.nodes(network)
    factor = categorical(network, attr, levels, nodes)
    names = factor.names(f"{ends.prefix}nodematch", flag("diff", diff))
    labels, width = np.where(nodes, factor.codes, 0), 1
    if by is not None:
        centres = categorical(network, by, among=~nodes)
        labels, width = np.where(nodes, factor.codes, centres.codes), len(centres.levels)
        check_width(len(names) * width)
        names = [f"{name}.{level}" for name in names for level in centres.levels]
    k = counts(network)
    if alpha < 1:
        table = np.where(k > 0, k**alpha, 0.0)
    else:
        table = np.where(k > 1, k * np.abs(k - 1) ** beta / 2, 0.0)
    options = ends.tail, alpha < 1, width if diff else 0
    return Dependent(names, _matches, options, labels, table, never_falls=True)


@term(on=On.TWO_MODE)
def b1nodematch(
    network: Network,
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
    levels = unless_older(levels, None, keep=keep)
    return _nodematch(FIRST, network, attr, diff, alpha, beta, byb2attr, levels)


@term(on=On.TWO_MODE)
def b2nodematch(
    network: Network,
    attr: Any,
    diff: bool = False,
    keep: Any = None,
    alpha: float = 1,
    beta: float = 1,
    byb1attr: Any = None,
    levels: Any = None,
) -> Dependent:
    """``b1nodematch``, with the modes exchanged."""
    levels = unless_older(levels, None, keep=keep)
    return _nodematch(SECOND, network, attr, diff, alpha, beta, byb1attr, levels)
