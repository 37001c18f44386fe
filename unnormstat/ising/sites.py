"""Where a field's sites are, and which of them are neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from unnormstat.core.arrays import Array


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

    def bonds(self) -> Array:
        """(site, site, kind) for each pair of neighbours; vertical is kind 0."""
        steps = [(1, 0), (0, 1)] + [(1, 1), (1, -1)] * (self.neighbors == 8)
        rows, columns = self.exists.shape
        if self.is_periodic:
            padded = np.pad(self.index, 1, mode="wrap")
        else:
            padded = np.pad(self.index, 1, constant_values=-1)
        bonds = []
        for down, right in steps:
            other = padded[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]
            both = self.exists & (other >= 0)
            kind = np.full(both.sum(), self.is_anisotropic and not down, np.int32)
            bonds.append(np.column_stack([self.index[both], other[both], kind]))
        return np.concatenate(bonds)

    def narrow_order(self) -> Array:
        """The sites line by line along the longer side; a torus is folded flat."""
        lines = self.index if self.index.shape[0] > self.index.shape[1] else self.index.T
        if self.is_periodic:
            forward = np.arange(len(lines))
            lines = lines[np.column_stack([forward, forward[::-1]]).ravel()[: len(lines)]]
        return lines[lines >= 0]


@dataclass(frozen=True)
class SiteGraph:
    """T is ``design``ᵀx, followed by the number of agreeing bonds of each kind."""

    #: A row for each site: 1, then its covariates.
    design: Array
    #: (site, site, kind), as int32.
    bonds: Array
    n_kinds: int = 1
    grid: Grid | None = None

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
        return csr_array((np.tile(kind + 1, 2).astype(np.int8), ends), shape=(self.n_sites,) * 2)

    @cached_property
    def neighbours(self) -> tuple[Array, Array, Array]:
        """Where each site's entries start, and each entry's neighbour and kind."""
        matrix = self._adjacency
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data - 1

    @cached_property
    def branching(self) -> float:
        """How many further bonds one meets, on average, at the far end of a bond."""
        degrees = np.bincount(self.bonds[:, :2].ravel(), minlength=self.n_sites)
        return float(degrees @ (degrees - 1) / max(1, degrees.sum()))

    def narrow_order(self) -> Array:
        """An order of the sites in which neighbours are close together."""
        if self.grid is not None:
            return self.grid.narrow_order()
        return reverse_cuthill_mckee(self._adjacency, symmetric_mode=True)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """Each site's field and each kind's coupling."""
        return self.design @ eta[: -self.n_kinds], eta[-self.n_kinds :].copy()
