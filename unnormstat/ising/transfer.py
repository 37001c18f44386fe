"""Exact log Z of a narrow field, and its derivatives, by a site-by-site transfer matrix.

Sites are added in order. The *front* is the last ``width`` of them, which hold every neighbour
that a later site has behind it. For each setting of the front, a table carries the sum over
everything behind of exp(η·T) times 1, T and TT'.
"""

from collections.abc import Sequence

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import allocating_kernel, inlined
from unnormstat.core.objectives import Normalizer
from unnormstat.ising.sites import SiteGraph

MAX_WIDTH = 22
_STATES_PER_CALL = 2**23
EITHER = 2


class Ordering:
    """The sites in a narrow order, with each one's bonds back to earlier sites."""

    def __init__(self, graph: SiteGraph) -> None:
        self.graph, self.order = graph, graph.narrow_order()
        rank = np.empty(graph.n_sites, np.int64)
        rank[self.order] = np.arange(graph.n_sites)
        self._ends = np.sort(rank[graph.bonds[:, :2]], axis=1)
        self.width = int(np.max(self._ends[:, 1] - self._ends[:, 0], initial=1))

    def back_bonds(self) -> tuple[Array, Array, Array]:
        """Where each site's entries start, and each entry's bit in the front and its kind."""
        by_later = np.argsort(self._ends[:, 1], kind="stable")
        earlier, later = self._ends[by_later].T
        starts = np.searchsorted(later, np.arange(self.graph.n_sites + 1))
        return starts, earlier % self.width, self.graph.bonds[by_later, 2].astype(np.int64)


class Transfer(Normalizer):
    """The sum of log Z over some patterns, each giving every site as 0, 1 or ``EITHER``."""

    def __init__(self, ordering: Ordering, patterns: Sequence[Array]) -> None:
        self.ordering, self.patterns = ordering, patterns

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        parts = [self._moments(eta, pattern, 1 + len(eta)) for pattern in self.patterns]
        return sum(value for value, _ in parts), np.sum([means for _, means in parts], axis=0)

    def covariance(self, eta: Array) -> Array:
        p, lower = len(eta), np.tril_indices(len(eta))
        total = np.zeros((p, p))
        for pattern in self.patterns:
            moments = self._moments(eta, pattern, 1 + p + len(lower[0]))[1]
            total[lower] += moments[p:] - moments[lower[0]] * moments[lower[1]]
        return total + np.tril(total, -1).T

    def _moments(self, eta: Array, pattern: Array, n_moments: int) -> tuple[float, Array]:
        graph, order, width = self.ordering.graph, self.ordering.order, self.ordering.width
        table = np.zeros((2**width, n_moments))
        table[0, 0] = 1.0
        sites = (graph.design[order], pattern[order], *self.ordering.back_bonds())
        log_scale, size = 0.0, max(1, _STATES_PER_CALL >> width)
        for first in range(0, len(order), size):
            log_scale += _add_sites(table, width, eta, *sites, first, min(first + size, len(order)))
        totals = table.sum(axis=0)
        return log_scale + float(np.log(totals[0])), totals[1:] / totals[0]


@inlined
def _carry(old: Array, weight: float, change: Array, new: Array) -> None:
    """Add to ``new`` the moments in ``old``, weighted, after T has grown by ``change``."""
    p = len(change)
    new[0] += weight * old[0]
    for k in range(p):
        new[1 + k] += weight * (old[1 + k] + change[k] * old[0])
    if len(old) > 1 + p:
        entry = 1 + p
        for k in range(p):
            shifted = old[1 + k] + change[k] * old[0]
            for j in range(k + 1):
                new[entry] += weight * (old[entry] + change[k] * old[1 + j] + change[j] * shifted)
                entry += 1


@inlined
def _pattern_of(front: int, bits: Array) -> int:
    pattern = 0
    for k in range(len(bits)):
        pattern |= ((front >> bits[k]) & 1) << k
    return pattern


@inlined
def _add_site(
    table: Array, bit: int, bits: Array, weights: Array, changes: Array, old: Array
) -> float:
    """Sum out the front's oldest site, whose ``bit`` the new one takes. Returns the total mass."""
    mass = 0.0
    for rest in range(len(table) // 2):
        low = (rest >> bit << (bit + 1)) | (rest & ((1 << bit) - 1))
        fronts = low, low | (1 << bit)
        for leaving in range(2):
            for entry in range(table.shape[1]):
                old[leaving, entry], table[fronts[leaving], entry] = (
                    table[fronts[leaving], entry],
                    0,
                )
        for leaving in range(2):
            if old[leaving, 0] > 0.0:
                pattern = _pattern_of(fronts[leaving], bits)
                for value in range(2):
                    weight, change = weights[pattern, value], changes[pattern, value]
                    _carry(old[leaving], weight, change, table[fronts[value]])
        mass += table[fronts[0], 0] + table[fronts[1], 0]
    return mass


@allocating_kernel
def _add_sites(
    table: Array,
    width: int,
    eta: Array,
    design: Array,
    allowed: Array,
    starts: Array,
    bits: Array,
    kinds: Array,
    first: int,
    last: int,
) -> float:
    """Add sites ``first`` up to ``last``. Returns the log of what the table was divided by."""
    log_scale, mass, old = 0.0, 1.0, np.empty((2, table.shape[1]))
    for site in range(first, last):
        back = slice(starts[site], starts[site + 1])
        changes = np.zeros((1 << (back.stop - back.start), 2, len(eta)))
        weights, top = np.empty((len(changes), 2)), -np.inf
        for pattern in range(len(changes)):
            for column in range(design.shape[1]):
                changes[pattern, 1, column] = design[site, column]
            for k, kind in enumerate(kinds[back]):
                changes[pattern, (pattern >> k) & 1, design.shape[1] + kind] += 1.0
            for value in range(2):
                energy = 0.0 if allowed[site] != 1 - value else -np.inf
                for column in range(len(eta)):
                    energy += eta[column] * changes[pattern, value, column]
                weights[pattern, value], top = energy, max(top, energy)
        log_scale += top + np.log(mass)
        for pattern in range(len(changes)):
            for value in range(2):
                weights[pattern, value] = np.exp(weights[pattern, value] - top) / mass
        mass = _add_site(table, site % width, bits[back], weights, changes, old)
    return log_scale
