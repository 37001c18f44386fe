"""Exact log Z of a narrow field, and its derivatives, by a site-by-site transfer matrix.

Sites are added in order. The *front* is the last ``width`` of them, which hold every neighbour
that a later site has behind it; its bit b is the site b + 1 places back. For each setting of the
front, a table carries the sum over everything behind of exp(η·T) times 1, T and TT'. The table is
rescaled at every site, so that nothing overflows at any length.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.family import Exact, Unsupported
from unnormstat.core.objectives import Normalizer
from unnormstat.fields.sites import SiteGraph

MAX_WIDTH = 22
#: In a pattern, a site that may have any level.
ANY = 255
# Two tables of this many take 2 GB.
MAX_CELLS = 2**27
CELLS_PER_CALL = 2**26
# Fronts that differ only in their low bits form a block, which is one vectorised loop.
_BLOCK = 256


def transfer_matrix(graph: SiteGraph, patterns: Sequence[Array]) -> Exact:
    """log Z, and the sums over the completions of ``patterns``."""
    if graph.width > MAX_WIDTH:
        raise Unsupported(
            f"the transfer matrix is limited to a width of {MAX_WIDTH} sites, and this field "
            f"needs {graph.width}"
        )
    p = graph.design.shape[1] + graph.n_kinds
    n_moments = (p + 1) * (p + 2) // 2
    if n_moments << graph.width > MAX_CELLS:
        raise Unsupported(
            f"the transfer matrix for {p} parameters at a width of {graph.width} needs over 2 GB"
        )
    # Nanoseconds for the likelihood and its two derivatives. A table beyond the cache is slower.
    each = (2.0**graph.width + 100) * n_moments * (1.5 if n_moments << graph.width < 2**20 else 3)
    cost = each * graph.n_sites * (1 + len(patterns))
    everything = np.full(graph.n_sites, ANY, np.uint8)
    return Exact(Transfer(graph, [everything]), cost, Transfer(graph, patterns))


class _Sites(NamedTuple):
    """A row for each site, in the order that they are added."""

    design: Array
    allowed: Array
    #: For each kind of bond, the bits of the front that are the site's neighbours.
    masks: Array


class _Block(NamedTuple):
    """By the new site's value and, last, by the front's low bits."""

    #: What the bonds to those bits add to each statistic, and exp(η·that).
    changes: Array
    weights: Array
    #: Each moment of the block that is being made.
    moments: Array
    #: The rest of the change in T, which is the same across the block.
    common: Array
    #: Running sums of the new table's weights.
    masses: Array


class Transfer(Normalizer):
    """The sum of log Z over some patterns, each giving every site as 0, 1 or ``ANY``."""

    def __init__(self, graph: SiteGraph, patterns: Sequence[Array]) -> None:
        self.graph, self.patterns = graph, patterns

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
        graph, order = self.graph, self.graph.narrow_order
        size = min(_BLOCK, 2 ** (graph.width - 1))
        shapes = (2, len(eta), size), (2, size), (2, n_moments, size), len(eta), size
        block = _Block(*map(np.zeros, shapes))
        # Site k reads table k % 2 and writes the other. The padding keeps rows apart in the cache.
        tables = np.zeros((2, n_moments, 2**graph.width + 24))
        tables[0, 0, 0] = block.masses[0] = 1.0
        sites = _Sites(graph.design[order], pattern[order], graph.back_masks)
        log_scale, step = 0.0, max(1, CELLS_PER_CALL // (n_moments * (2**graph.width + 100)))
        for first in range(0, len(order), step):
            last = min(first + step, len(order))
            log_scale += _add_sites(tables, graph.width, eta, sites, block, first, last)
        totals = tables[len(order) % 2].sum(axis=1)
        return log_scale + float(np.log(totals[0])), totals[1:] / totals[0]


@inlined
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@inlined
def _agreements(front: int, value: int, masks: Array, part: int, eta: Array, out: Array) -> float:
    """Count the new site's agreements with the bits ``part`` into the end of ``out``.

    Returns their energy less the most that it could be.
    """
    energy = 0.0
    for kind in range(len(masks)):
        k, neighbours = len(eta) - len(masks) + kind, masks[kind] & part
        out[k] = _count_bits((front if value else ~front) & neighbours)
        energy += eta[k] * out[k] - max(eta[k], 0.0) * _count_bits(neighbours)
    return energy


@subroutine
def _carry(old: Array, start: int, scale: float, value: int, block: _Block) -> None:
    """Add to the block the moments of the fronts from ``start`` on, weighted, after T has grown."""
    weights, changes, new = block.weights[value], block.changes[value], block.moments[value]
    p, size = len(block.common), len(weights)
    mass, out = old[0, start:], new[0]
    for i in range(size):
        out[i] += scale * weights[i] * mass[i]
    for k in range(p):
        sum_k, change_k, common_k, out = old[1 + k, start:], changes[k], block.common[k], new[1 + k]
        for i in range(size):
            out[i] += scale * weights[i] * (sum_k[i] + (common_k + change_k[i]) * mass[i])
        for j in range(k + 1 if len(old) > 1 + p else 0):
            entry = 1 + p + k * (k + 1) // 2 + j
            sum_j, change_j, common_j = old[1 + j, start:], changes[j], block.common[j]
            product, out = old[entry, start:], new[entry]
            for i in range(size):
                a, b = common_k + change_k[i], common_j + change_j[i]
                grown = product[i] + a * sum_j[i] + b * (sum_k[i] + a * mass[i])
                out[i] += scale * weights[i] * grown


@subroutine
def _store(block: _Block, start: int, new: Array) -> None:
    """Write out and clear the block, with the new site as the front's lowest bit."""
    for entry in range(len(new)):
        off, on, out = block.moments[0, entry], block.moments[1, entry], new[entry, 2 * start :]
        if entry == 0:
            for i in range(len(off)):
                block.masses[i] += off[i] + on[i]
        for i in range(len(off)):
            out[2 * i], out[2 * i + 1] = off[i], on[i]
            off[i] = on[i] = 0.0


@kernel
def _add_sites(
    tables: Array, width: int, eta: Array, sites: _Sites, block: _Block, first: int, last: int
) -> float:
    """Add sites ``first`` up to ``last``. Returns the log of what the table was divided by."""
    log_scale, size, half = 0.0, len(block.masses), 1 << (width - 1)
    for site in range(first, last):
        masks, design, allowed = sites.masks[site], sites.design[site], sites.allowed[site]
        field = mass = 0.0
        for k in range(len(design)):
            field += eta[k] * design[k]
        for low in range(size):
            mass, block.masses[low] = mass + block.masses[low], 0.0
            for value in range(2):
                changes = block.changes[value, :, low]
                energy = _agreements(low, value, masks, size - 1, eta, changes)
                block.weights[value, low] = np.exp(energy)
        top = max(field, 0.0) if allowed == ANY else field * allowed
        log_scale += top + np.log(mass)
        for kind in range(len(masks)):
            log_scale += max(eta[len(design) + kind], 0.0) * _count_bits(masks[kind])
        for start in range(0, half, size):
            for value in range(2):
                if allowed == 1 - value:
                    continue
                for k in range(len(design)):
                    block.common[k] = value * design[k]
                # Sum out the front's oldest site.
                for front in (start, start + half):
                    energy = _agreements(front, value, masks, -size, eta, block.common)
                    scale = np.exp(energy + field * value - top) / mass
                    _carry(tables[site % 2], front, scale, value, block)
            _store(block, start, tables[1 - site % 2])
    return log_scale


# Exact log Z of a narrow Potts field, by the same recursion.
#
# A front is a number in base K, whose digit b is the level of the site b + 1 places back.


def potts_transfer_matrix(graph: SiteGraph, n_levels: int, patterns: Sequence[Array]) -> Exact:
    """log Z, and the sums over the completions of ``patterns``."""
    p = graph.design.shape[1] * (n_levels - 1) + graph.n_kinds
    n_moments = (p + 1) * (p + 2) // 2
    widest = int(math.log(min(2**MAX_WIDTH, MAX_CELLS / n_moments), n_levels))
    if graph.width > widest:
        raise Unsupported(
            f"with {n_levels} levels and {p} parameters, the transfer matrix is limited to a width "
            f"of {widest} sites, and this field needs {graph.width}"
        )
    # Nanoseconds for the likelihood and its two derivatives.
    each = float(n_levels) ** (graph.width + 1) * (60 + 3 * n_moments)
    everything = np.full(graph.n_sites, ANY, np.uint8)
    return Exact(
        PottsTransfer(graph, n_levels, [everything]),
        each * graph.n_sites * (1 + len(patterns)),
        PottsTransfer(graph, n_levels, patterns),
    )


class _LevelSites(NamedTuple):
    """A row for each site, in the order that they are added."""

    design: Array
    #: By level, less the site's largest; −inf for a level that the pattern rules out.
    fields: Array
    #: For each kind of bond, the digits of the front that are the site's neighbours.
    masks: Array


class PottsTransfer(Transfer):
    """The sum of log Z over some patterns, each giving every site as a level or ``ANY``."""

    def __init__(self, graph: SiteGraph, n_levels: int, patterns: Sequence[Array]) -> None:
        super().__init__(graph, patterns)
        self.n_levels = n_levels

    def _moments(self, eta: Array, pattern: Array, n_moments: int) -> tuple[float, Array]:
        graph, order, n_levels = self.graph, self.graph.narrow_order, self.n_levels
        fields, couplings = graph.split_levels(eta)
        is_allowed = (pattern[:, None] == ANY) | (pattern[:, None] == np.arange(n_levels))
        fields = np.where(is_allowed, fields, -np.inf)[order]
        tops = fields.max(axis=1, keepdims=True)
        sites = _LevelSites(graph.design[order], fields - tops, graph.back_masks)
        # Site k reads table k % 2 and writes the other.
        tables = np.zeros((2, n_levels**graph.width, n_moments))
        tables[0, 0, 0] = 1.0
        work = np.zeros((n_levels, graph.n_kinds)), np.zeros(len(eta))
        log_scale = float(tops.sum() + np.maximum(couplings, 0.0) @ graph.bond_counts)
        step = max(1, CELLS_PER_CALL // (4 * n_levels * tables.size))
        for first in range(0, len(order), step):
            last = min(first + step, len(order))
            log_scale += _add_level_sites(tables, couplings, sites, *work, first, last)
        totals = tables[len(order) % 2].sum(axis=0)
        return log_scale + float(np.log(totals[0])), totals[1:] / totals[0]


@inlined
def _count_neighbours(front: int, masks: Array, couplings: Array, counts: Array) -> float:
    """Count the new site's neighbours by level and kind. Returns the most that they could add."""
    most, n_levels = 0.0, np.uint32(len(counts))
    for kind in range(len(masks)):
        for level in range(len(counts)):
            counts[level, kind] = 0.0
        mask, digits = masks[kind], np.uint32(front)
        while mask:
            if mask & 1:
                counts[digits % n_levels, kind] += 1.0
                most += max(couplings[kind], 0.0)
            mask, digits = mask >> 1, np.uint32(digits // n_levels)
    return most


@inlined
def _carry_level(old: Array, weight: float, change: Array, new: Array) -> None:
    """Add one front's sums of 1, T and TT', weighted, after T has grown by ``change``."""
    p, entry = len(change), 1 + len(change)
    new[0] += weight * old[0]
    for k in range(p):
        grown = old[1 + k] + change[k] * old[0]
        new[1 + k] += weight * grown
        for j in range(k + 1 if len(old) > 1 + p else 0):
            new[entry] += weight * (old[entry] + change[k] * old[1 + j] + change[j] * grown)
            entry += 1


@kernel
def _add_level_sites(
    tables: Array,
    couplings: Array,
    sites: _LevelSites,
    counts: Array,
    change: Array,
    first: int,
    last: int,
) -> float:
    """Add sites ``first`` up to ``last``. Returns the log of what the table was divided by."""
    log_scale, n_levels, n_fronts = 0.0, len(counts), tables.shape[1]
    first_bond = len(change) - len(couplings)
    for site in range(first, last):
        old, new, mass = tables[site % 2], tables[1 - site % 2], 0.0
        for front in range(n_fronts):
            mass += old[front, 0]
            for entry in range(new.shape[1]):
                new[front, entry] = 0.0
        log_scale += np.log(mass)
        for front in range(n_fronts):
            if old[front, 0] == 0.0:
                continue
            most = _count_neighbours(front, sites.masks[site], couplings, counts)
            # The front's oldest site is summed out.
            shifted = front * n_levels % n_fronts
            for level in range(n_levels):
                energy = sites.fields[site, level] - most
                for k in range(first_bond):
                    change[k] = 0.0
                for column in range(sites.design.shape[1] if level else 0):
                    change[column * (n_levels - 1) + level - 1] = sites.design[site, column]
                for kind in range(len(couplings)):
                    change[first_bond + kind] = counts[level, kind]
                    energy += couplings[kind] * counts[level, kind]
                _carry_level(old[front], np.exp(energy) / mass, change, new[shifted + level])
    return log_scale
