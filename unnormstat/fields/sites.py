"""Where a field's sites are, and which of them are neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee

from unnormstat.core.arrays import Array

_FARTHEST_ON_LATTICE, _FARTHEST_ON_GRAPH = 12, 6
# Correlations use the pairs that start from about this many sites, evenly spread.
_MAX_STARTS, _MAX_DISTANCES = 50_000, 4_000_000


@dataclass(frozen=True)
class Grid:
    """A rectangular lattice. The sites that exist are numbered row by row."""

    exists: Array
    neighbors: int = 4
    is_periodic: bool = False
    is_anisotropic: bool = False

    @cached_property
    def index(self) -> Array:
        """Each cell's site number, or -1."""
        numbers = np.cumsum(self.exists, dtype=np.int32).reshape(self.exists.shape) - 1
        return np.where(self.exists, numbers, np.int32(-1))

    def _shifted(self, down: int, right: int) -> Array:
        """The site this far from each cell, or -1."""
        shifted = np.roll(self.index, (-down, -right), axis=(0, 1))
        if not self.is_periodic:
            shifted[max(0, len(shifted) - down) :] = -1
            shifted[:, slice(-right, None) if right > 0 else slice(-right)] = -1
        return shifted

    def pairs(self, down: int, right: int) -> tuple[Array, Array]:
        """The sites that have another this far away, and those others."""
        other = self._shifted(down, right)
        both = self.exists & (other >= 0)
        return self.index[both], other[both]

    def bonds(self) -> Array:
        """(site, site, kind) for each pair of neighbours; vertical is kind 0."""
        bonds, steps = [], [(1, 0), (0, 1)]
        if self.neighbors == 8:
            steps += [(1, 1), (1, -1)]
        for down, right in steps:
            ends = self.pairs(down, right)
            kind = np.full(len(ends[0]), self.is_anisotropic and not down, np.int32)
            bonds.append(np.column_stack([*ends, kind]))
        return np.concatenate(bonds)

    def windows(self) -> Array:
        """The four sites of every complete 2 × 2 window."""
        corners = [self._shifted(down, right).ravel() for down in (0, 1) for right in (0, 1)]
        windows = np.column_stack(corners).astype(np.int64)
        return windows[(windows >= 0).all(axis=1)]

    def pairs_apart(self, distance: int) -> Array:
        """Pairs of sites this far apart along a row or a column, as two rows."""
        steps = zip(self.exists.shape, [(distance, 0), (0, distance)], strict=True)
        reach = 2 * distance if self.is_periodic else distance + 1
        found = [np.array(self.pairs(*step)) for side, step in steps if side >= reach]
        pairs = np.hstack([np.zeros((2, 0), np.int32), *found])
        return pairs[:, :: 1 + pairs.shape[1] // (2 * _MAX_STARTS)].copy()

    def narrow_order(self) -> Array:
        """The sites line by line along the longer side; a torus is folded flat."""
        lines = self.index if self.index.shape[0] > self.index.shape[1] else self.index.T
        if self.is_periodic:
            forward = np.arange(len(lines))
            lines = lines[np.column_stack([forward, forward[::-1]]).ravel()[: len(lines)]]
        return lines[lines >= 0]


class Tally(NamedTuple):
    """How the sites and bonds of a binary field add up to T."""

    #: By kind of bond and by coupling, what a bond whose ends are both on adds to the statistic.
    loadings: Array
    #: 1 if one whose ends are both off adds the same, so that T counts agreements; otherwise 0.
    both_off: int
    #: The position in T of each column of the design, and then of each coupling.
    places: Array


@dataclass(frozen=True)
class SiteGraph:
    """By default T is ``design``ᵀx, followed by the number of agreeing bonds of each kind."""

    #: A row for each site: 1, then its covariates.
    design: Array
    #: (site, site, kind), as int32.
    bonds: Array
    n_kinds: int = 1
    grid: Grid | None = None
    #: Only a binary field that is on no grid may have one.
    own_tally: Tally | None = None

    @cached_property
    def tally(self) -> Tally:
        size = self.design.shape[1] + self.n_kinds
        return self.own_tally or Tally(np.eye(self.n_kinds, dtype=np.int64), 1, np.arange(size))

    def is_like(self, other: "SiteGraph") -> bool:
        """For the sites of one model: whether the two give every state the same T."""
        return (
            np.array_equal(self.bonds, other.bonds)
            and np.array_equal(self.tally.loadings, other.tally.loadings)
            and self.design.shape == other.design.shape
            and np.allclose(self.design, other.design, rtol=1e-12, atol=1e-12)
        )

    def in_order(self, of_sites: Array, of_bonds: Array) -> Array:
        """Values for the sums over sites and for the couplings, in the order of T."""
        values = np.concatenate([of_sites, of_bonds])
        return values if self.own_tally is None else values[np.argsort(self.own_tally.places)]

    @property
    def n_sites(self) -> int:
        return len(self.design)

    @cached_property
    def bond_counts(self) -> Array:
        return np.bincount(self.bonds[:, 2], minlength=self.n_kinds)

    @cached_property
    def _adjacency(self) -> csr_array:
        first, second, kind = self.bonds.T
        ends = np.r_[first, second], np.r_[second, first]
        kinds = np.tile(kind + 1, 2).astype(np.int8 if self.n_kinds < 128 else np.int32)
        return csr_array((kinds, ends), shape=(self.n_sites,) * 2)

    @cached_property
    def neighbours(self) -> tuple[Array, Array, Array]:
        """Where each site's entries start, and each entry's neighbour and kind."""
        matrix = self._adjacency
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data - 1

    @cached_property
    def most_neighbours(self) -> int:
        return int(np.diff(self.neighbours[0]).max())

    @cached_property
    def branching(self) -> float:
        """How many further bonds one meets, on average, at the far end of a bond."""
        degrees = np.bincount(self.bonds[:, :2].ravel(), minlength=self.n_sites)
        return float(degrees @ (degrees - 1) / max(1, degrees.sum()))

    @cached_property
    def narrow_order(self) -> Array:
        """An order of the sites in which neighbours are close together."""
        if self.grid is not None:
            return self.grid.narrow_order()
        return reverse_cuthill_mckee(self._adjacency, symmetric_mode=True)

    def _ranked_ends(self) -> tuple[Array, Array]:
        rank = np.empty(self.n_sites, np.int32)
        rank[self.narrow_order] = np.arange(self.n_sites)
        return rank[self.bonds[:, 0]], rank[self.bonds[:, 1]]

    @cached_property
    def width(self) -> int:
        """How far apart two neighbours can be in the narrow order."""
        return int(np.abs(np.subtract(*self._ranked_ends())).max(initial=1))

    @cached_property
    def back_masks(self) -> Array:
        """By place in the narrow order and by kind: bit b marks a neighbour b + 1 places back."""
        first, second = self._ranked_ends()
        masks = np.zeros((self.n_sites, self.n_kinds), np.int64)
        bits = 1 << (np.abs(first - second) - 1)
        np.add.at(masks, (np.maximum(first, second), self.bonds[:, 2]), bits)
        return masks

    @cached_property
    def pairs_by_distance(self) -> dict[int, Array]:
        """Pairs of sites, as two rows: along rows and columns, or by a graph's shortest paths."""
        if self.grid is not None:
            pairs = {k: self.grid.pairs_apart(k) for k in range(1, _FARTHEST_ON_LATTICE + 1)}
        else:
            starts = np.arange(0, self.n_sites, 1 + self.n_sites**2 // _MAX_DISTANCES)
            steps = dijkstra(self._adjacency, indices=starts, limit=_FARTHEST_ON_GRAPH)
            found = {k: np.nonzero(steps == k) for k in range(1, _FARTHEST_ON_GRAPH + 1)}
            every = {k: 1 + len(ends) // _MAX_STARTS for k, (_, ends) in found.items()}
            pairs = {k: np.array([starts[a], b])[:, :: every[k]] for k, (a, b) in found.items()}
        return {distance: ends for distance, ends in pairs.items() if ends.size}

    def pulls(self, couplings: Array) -> csr_array:
        """The symmetric matrix of each pair's coupling."""
        starts, others, kinds = self.neighbours
        return csr_array((couplings[kinds], others, starts), shape=(self.n_sites,) * 2)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """Each site's field, and each kind of bond's coupling on agreement."""
        loadings, both_off, places = self.tally
        slopes, strengths = np.split(eta[places], [self.design.shape[1]])
        fields, couplings = self.design @ slopes, loadings @ strengths
        if both_off:
            return fields, couplings
        # For values of 0 and 1, xy is (1[x = y] + x + y − 1) / 2.
        return fields + self._loaded_degrees @ strengths / 2, couplings / 2

    @cached_property
    def _loaded_degrees(self) -> Array:
        """By site and coupling, the total loading of its bonds."""
        sums = [self.pulls(column).sum(axis=1) for column in self.tally.loadings.T]
        return np.reshape(sums, (-1, self.n_sites)).T.astype(float)

    def split_levels(self, eta: Array) -> tuple[Array, Array]:
        """A Potts field's ``split``: by site and level, or one row if there are no covariates."""
        design = self.design if self.design.shape[1] > 1 else self.design[:1]
        others = design @ eta[: -self.n_kinds].reshape(design.shape[1], -1)
        return np.column_stack([np.zeros(len(others)), others]), eta[-self.n_kinds :].copy()
