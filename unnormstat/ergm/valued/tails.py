"""Whether Z is finite when counts have no upper bound.

It is if η·T falls to −∞ however the counts grow. Give a *pattern* of dyads the count c: as c grows,
the terms of the highest order that do not cancel decide. Without dependent terms of counts, single
dyads are all the patterns that matter, so the answer is exact. With them no quick test is, and the
patterns tried are those that these terms favour: pairs, stars and cliques. That is done for every
chain. Parameters that are handed to the user also get a climb, among patterns of unequal counts.
"""

from collections.abc import Iterator

import numpy as np

from unnormstat._jit.intrinsics import checkpoint
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.samplers.moves import CERTAIN
from unnormstat.ergm.valued.design import CountDesign
from unnormstat.ergm.valued.system import climb

_ROUNDING = 1e-12
_FAR, _FACTORS, _MAX_CLIMBS = 10**12, np.array([0.5, 0.85, 1.18, 2.0]), 30
_CLIMBED_NODES, _CLIMBED_FOR_TRIADS = 64, 20


def _growth(design: CountDesign, eta: Array) -> tuple[Array, Array, Array, Array]:
    """The orders of growth; each site's own coefficient of each; the sites whose counts can grow;
    and for those, the sign of what outgrows every dependent term.
    """
    dependent = [block.order for k, block in design.valued.items() if eta[k]]
    slopes, own_orders = design.slopes(eta), np.array([t.order for t in design.transforms])
    orders = np.unique([*own_orders[own_orders > 0], *dependent])[::-1]
    by_order = slopes @ (own_orders[:, None] == orders)
    # A coefficient of −inf on something that high counts have keeps a count low.
    walls = np.array([t.order > 0 or t.b == np.inf for t in design.transforms], bool)
    sites = np.flatnonzero(~(slopes[:, walls] < -CERTAIN).any(axis=1))
    return orders, by_order, sites, _leading(by_order[sites][:, orders > max([0.0, *dependent])])


def has_finite_sum(design: CountDesign, eta: Array) -> bool:
    terms = [(block, eta[k]) for k, block in design.valued.items() if eta[k]]
    orders, by_order, sites, leading = _growth(design, eta)
    if (leading > 0).any() or (not terms and (leading == 0).any()):
        return False

    undecided = sites[leading == 0]
    for growth, is_open in _by_network(design, undecided, by_order):
        for pattern in _patterns(growth, is_open, design.is_directed):
            totals = np.tensordot(pattern, growth, 2) / (1 if design.is_directed else 2)
            for block, coefficient in terms:
                totals[orders == block.order] += coefficient * block.on_pattern(pattern)
            if pattern.any() and _leading(totals[None])[0] >= 0:
                return False
    return True


def has_rising_pattern(design: CountDesign, eta: Array) -> bool:
    """Whether a climb among enormous counts finds some that outweigh the network with none."""
    _, by_order, sites, leading = _growth(design, eta)
    if not len(undecided := sites[leading == 0]):
        return False
    most, rng = (
        _CLIMBED_FOR_TRIADS if has_triads(design) else _CLIMBED_NODES,
        np.random.default_rng(0),
    )
    # The highest order that differs among the dyads says where the terms resist least.
    appeal = np.zeros(len(by_order))
    appeal[undecided] = by_order[undecided, np.argmax(np.ptp(by_order[undecided], axis=0) > 0)]
    appeal[np.setdiff1d(np.arange(len(appeal)), undecided)] = appeal[undecided].min() - 1
    for nodes in cohesive_orders(design, appeal, most):
        block = np.intersect1d(sites_among(design, nodes), undecided)
        starts = np.ones(len(block)), rng.random(len(block))
        if len(block) and any(_climbs(design, eta, block, start) for start in starts):
            return True
    return False


def _climbs(design: CountDesign, eta: Array, block: Array, pattern: Array) -> bool:
    """Raise η·T for each unit of count, as in Dinkelbach's (1967) method, until it is positive."""
    best = -np.inf
    for _ in range(_MAX_CLIMBS):
        checkpoint()
        values = (pattern / pattern.max() * _FAR).astype(np.int64)
        system = design.system(eta, block, 1.0)
        climb(system, values, _FACTORS[:0], 0.0, _FAR)
        terms = (system.summary - design.empty_summary()) * eta
        if terms.sum() > 1e-9 * np.abs(terms).sum():
            return True
        if (rate := terms.sum() / values.sum()) <= best + 1e-4 * abs(rate):
            return False
        climb(system, values, _FACTORS, -rate, _FAR)
        if not (pattern := system.x[block]).any():
            return False
        best = rate
    return False


def _leading(by_order: Array) -> Array:
    """The sign of the first entry of each row that is not zero."""
    signs = np.zeros(len(by_order))
    for column in by_order.T[::-1]:
        signs = np.where(np.abs(column) > _ROUNDING, np.sign(column), signs)
    return signs


def _by_network(
    design: CountDesign, sites: Array, by_order: Array
) -> Iterator[tuple[Array, Array]]:
    """For each network with any of these sites: their rows by tail and head, and which they are."""
    networks = design.network_of[nodes_of(design.dyads[sites])[0]]
    order = np.argsort(networks, kind="stable")
    numbers, starts = np.unique(networks[order], return_index=True)
    for k, own in zip(numbers, np.split(sites[order], starts)[1:], strict=True):
        shape, ends = (design.sizes[k],) * 2, design.place[np.array(nodes_of(design.dyads[own]))]
        growth, is_open = np.zeros((*shape, by_order.shape[1])), np.zeros(shape, bool)
        for tails, heads in [ends] if design.is_directed else [ends, ends[::-1]]:
            growth[tails, heads], is_open[tails, heads] = by_order[own], True
        yield growth, is_open


def _patterns(growth: Array, is_open: Array, is_directed: bool) -> Iterator[Array]:
    """Each shape, placed where the dyad-independent terms of each order resist it least."""
    n = len(is_open)

    def pattern(tails: Array | list[int], heads: Array | list[int]) -> Array:
        marks = np.zeros((n, n), bool)
        marks[np.ix_(np.array(tails), np.array(heads))] = True
        return ((marks if is_directed else marks | marks.T) & is_open).astype(float)

    for slopes in np.moveaxis(growth, 2, 0):
        appeal = np.where(is_open, slopes, slopes[is_open].min() - 1e6)
        np.fill_diagonal(appeal, 0.0)
        everyone, others = np.arange(n), np.where(np.eye(n), -np.inf, appeal)
        tail, head = divmod(int(others.argmax()), n)
        yield pattern([tail], [head])
        yield pattern([int(appeal.sum(axis=1).argmax())], everyone)
        yield pattern(everyone, [int(appeal.sum(axis=0).argmax())])
        # A clique grows from the best pair, by the node that fits it best.
        both, shown = others + others.T, 2
        members = list(divmod(int(both.argmax()), n))
        fits = both[members].sum(axis=0)
        while len(members) < n:
            if len(members) == shown:
                yield pattern(members, members)
                shown += max(1, shown // 3)
            members.append(int(fits.argmax()))
            fits += both[members[-1]]
        yield pattern(everyone, everyone)


# The nodes among which a valued model most favours high counts.


_MAX_NETWORKS = 6


def has_triads(design: CountDesign) -> bool:
    """Whether one dyad's change in a full block costs its nodes squared, not just their number."""
    return any("weights." in block.names[0] for block in design.valued.values())


def sites_among(design: CountDesign, nodes: Array) -> Array:
    is_member = np.zeros(len(design.place), bool)
    is_member[nodes] = True
    return np.flatnonzero(is_member[np.array(nodes_of(design.dyads))].all(axis=0))


def cohesive_orders(design: CountDesign, appeal: Array, most: int) -> list[Array]:
    """Up to ``most`` nodes from each of a few networks, each next one the most drawn to those
    before it. ``appeal`` has a number for each site.

    The same terms act on every network of a list. So one that is both smaller and less appealing
    than another needs no search.
    """
    tails, heads = nodes_of(design.dyads)
    owners, n_networks = design.network_of[tails], len(design.sizes)
    # Like a maximum, so that a small group with much appeal counts.
    pulls = np.exp((appeal - appeal.max()) / max(np.ptp(appeal) / 8, 1e-300))
    scores = np.bincount(owners, pulls, n_networks) / np.maximum(
        np.bincount(owners, None, n_networks), 1
    )
    by_size = np.lexsort((-scores, -design.sizes))
    best = np.maximum.accumulate(np.r_[0.0, scores[by_size]])[:-1]
    front = by_size[scores[by_size] > best * (1 + 1e-9)]
    orders = []
    for k in front[np.unique(np.linspace(0, len(front) - 1, _MAX_NETWORKS).astype(int))]:
        own, table = owners == k, np.zeros((design.sizes[k],) * 2)
        table[design.place[tails[own]], design.place[heads[own]]] = pulls[own]
        table += table.T
        members, fits = [], np.zeros(len(table))
        # Its partners' pull breaks ties, and picks the first node.
        fits += 1e-6 * table.sum(axis=1)
        for _ in range(min(most, len(table))):
            members.append(int(fits.argmax()))
            fits += table[members[-1]]
            fits[members[-1]] = -np.inf
        orders.append(np.flatnonzero(design.network_of == k)[members])
    return orders
