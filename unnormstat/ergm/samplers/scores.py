"""The pseudo-likelihood score U = Σ δ (x − p) of a chain's graph, for use as a control variate.

A small graph has all its dyads visited. In a sparse one, nearly every dyad adds about what is
typical of its class pair, and the total of that is known. So only the *near* dyads are visited,
and a sample of the others corrects for the rest. Either way U has a mean of exactly zero.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat._jit.intrinsics import prefetch
from unnormstat._jit.references import by_reference
from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.classes import free_pair_at
from unnormstat.ergm.effects.steps import add_dyad, chance_of_dyad, draw_dyad, place_in_list
from unnormstat.ergm.graph.adjacency import Adjacency, count_shared, has_tie, partners, start_of
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import OVERFLOWED
from unnormstat.ergm.samplers.system import GraphSystem, ordered
from unnormstat.ergm.samplers.toggles import make_sweeps
from unnormstat.mcmc.discrete.primitives import copy_into, log_odds


@by_reference
class Scan(NamedTuple):
    """One chain's way through the dyads, and its buffers."""

    #: Visited in every graph. If ``reach`` is 0, these are all the dyads that can change.
    sites: Array
    #: Dyads are near if their ends are at most this many steps apart, in any direction.
    reach: int
    n_sampled: int
    #: δp for a typical absent dyad of each class pair, and its sum over all the free dyads.
    typical: Array
    typical_total: Array
    #: Bounds on the degree in each row of the adjacency lists.
    lower: Array
    upper: Array
    #: For each node, the last tail that it was near; and the nodes near the present one.
    seen_from: Array
    heads: Array
    change: Array


@subroutine
def _add_site(system: GraphSystem, scan: Scan, site: int, weight: float, out: Array) -> None:
    net, change, (tail, head) = system.ties.net, scan.change, nodes_of(site)
    pair = free_pair_at(system.effects.pairs, tail, head)
    if pair < 0:
        return
    for k in range(len(change) if scan.reach else 0):
        out[0, k] += weight * scan.typical[pair, k]
    is_tie = has_tie(net, tail, head)
    for row in (tail, head + net.inward):
        if not scan.lower[row] <= net.degrees[row] + 1 - 2 * is_tie <= scan.upper[row]:
            return
    miss = is_tie - 1.0 / (1.0 + np.exp(-log_odds(system, site)))
    for k in range(len(change)):
        change[k] = 0.0
    add_dyad(system.effects, tail, head, pair, 1.0, change)
    for k in range(len(system.change)):
        change[system.dependent_columns[k]] = system.change[k]
    for k in range(len(change)):
        out[0, k] += weight * miss * change[k]
        # A tie is there with chance p, so the ties alone stand for the sum of p (1 − p) δδ'.
        for j in range(len(change) if is_tie and change[k] else 0):
            out[1 + k, j] += miss * change[k] * change[j]


@inlined
def _gather(net: Adjacency, scan: Scan, tail: int, centre: int, count: int) -> int:
    """Add the partners of ``centre`` to the ``count`` heads that are near ``tail``."""
    for side in range(2 if net.inward else 1):
        for head in partners(net, centre, side):
            scan.heads[count] = head
            count += scan.seen_from[head] != tail
            scan.seen_from[head] = tail
            prefetch(net.lists, int(np.int64(start_of(net, head))))
            prefetch(net.degrees, head)
    return count


@inlined
def _is_near(net: Adjacency, reach: int, tail: int, head: int) -> bool:
    if has_tie(net, tail, head) or has_tie(net, head, tail):
        return True
    for sides in range(0 if reach < 2 else 4 if net.inward else 1):
        if count_shared(net, tail, sides & 1, head, sides >> 1):
            return True
    return False


@subroutine
def _add_score(system: GraphSystem, scan: Scan, stream: Array, out: Array) -> None:
    """Add U to the first row of ``out``, and to the rest a matrix whose mean is that of UT'."""
    net, effects = system.ties.net, system.effects
    for site in scan.sites:
        _add_site(system, scan, site, 1.0, out)
    if not scan.reach:
        return

    for node in range(net.n):
        scan.seen_from[node] = -1
    for tail in range(net.n):
        scan.seen_from[tail] = tail
        count = _gather(net, scan, tail, tail, 0)
        for k in range(count if scan.reach > 1 else 0):
            count = _gather(net, scan, tail, scan.heads[k], count)
        for head in scan.heads[:count]:
            if (net.inward or tail < head) and place_in_list(effects.untabled, tail, head) < 0:
                _add_site(system, scan, site_of(tail, head), 1.0, out)

    odds = system.odds.dyadic
    for _ in range(scan.n_sampled):
        first, second, pair = draw_dyad(effects, odds.choice, stream)
        tail, head = ordered(net, int(first), int(second))
        is_listed = place_in_list(effects.untabled, tail, head) >= 0
        if not is_listed and not _is_near(net, scan.reach, tail, head):
            expected = scan.n_sampled * chance_of_dyad(effects, odds, tail, head, pair)
            _add_site(system, scan, site_of(tail, head), 1.0 / expected, out)
    for k in range(len(scan.change)):
        out[0, k] -= scan.typical_total[k]


@kernel
def scored_toggles(
    system: GraphSystem, scan: Scan, stream: Array, thin: int, size: int, out: Array, scores: Array
) -> None:
    """After every ``thin`` sweeps of ``size`` toggles, write the summary and the score."""
    for draw in range(len(out)):
        make_sweeps(system, thin, size, stream)
        if system.ties.status[OVERFLOWED]:
            return
        copy_into(system.summary, out[draw])
        _add_score(system, scan, stream, scores[draw])
