"""Exact log Z of a narrow Potts field, by the recursion of ``fields/transfer.py``.

A front is a number in base K, whose digit b is the level of the site b + 1 places back.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Exact, Unsupported
from unnormstat.fields.sites import SiteGraph
from unnormstat.fields.transfer import CELLS_PER_CALL, MAX_CELLS, MAX_WIDTH, Transfer

#: In a pattern, a site that may have any level.
ANY = 255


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


class _Sites(NamedTuple):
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
        sites = _Sites(graph.design[order], fields - tops, graph.back_masks)
        # Site k reads table k % 2 and writes the other.
        tables = np.zeros((2, n_levels**graph.width, n_moments))
        tables[0, 0, 0] = 1.0
        work = np.zeros((n_levels, graph.n_kinds)), np.zeros(len(eta))
        log_scale = float(tops.sum() + np.maximum(couplings, 0.0) @ graph.bond_counts)
        step = max(1, CELLS_PER_CALL // (4 * n_levels * tables.size))
        for first in range(0, len(order), step):
            last = min(first + step, len(order))
            log_scale += _add_sites(tables, couplings, sites, *work, first, last)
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
def _carry(old: Array, weight: float, change: Array, new: Array) -> None:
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
def _add_sites(
    tables: Array,
    couplings: Array,
    sites: _Sites,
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
                _carry(old[front], np.exp(energy) / mass, change, new[shifted + level])
    return log_scale
