"""Where a field lives, on a lattice or a graph: from the user's values to sites, and back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.fields.sites import Grid
from unnormstat.io.binary_values import as_numbers

MAX_SITES = 2**25
MAX_VALUES = 2**28


def check_size(n_sites: int, n_replicates: int) -> None:
    if n_sites > MAX_SITES or n_sites * n_replicates > MAX_VALUES:
        raise DataError(
            f"The data have {n_replicates:,} × {n_sites:,} sites. The limits are {MAX_SITES:,} "
            f"sites in a field and {MAX_VALUES:,} in all; use a part, or a coarser grid."
        )


class Domain(ABC):
    #: Marks the cells or nodes that are sites.
    exists: Array
    grid: Grid | None = None

    @abstractmethod
    def bonds(self) -> Array:
        """(site, site, kind) for each pair of neighbours."""

    @abstractmethod
    def is_single(self, data: Any) -> bool:
        """Whether this is one field rather than a collection of them."""

    @abstractmethod
    def read(self, values: Any, what: str) -> Array:
        """One number for each site."""

    @abstractmethod
    def read_fields(self, data: Any) -> tuple[Array, bool]:
        """A row of numbers for each replicate, and whether they were written as booleans."""

    @abstractmethod
    def place(self, values: Array) -> Any:
        """Rows of site values as a collection in the user's form, with NaN where masked."""

    @abstractmethod
    def label(self, site: int) -> Any:
        """What the user calls a site."""

    @abstractmethod
    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        """Arguments for ``Ising`` that give these site values on this domain."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Facts for the head of a summary."""

    @abstractmethod
    def canvas(self) -> Any:
        """What ``plot_fields`` draws on."""

    def notes(self) -> list[str]:
        return []

    def _spread(self, values: Array) -> Array:
        if self.exists.all():
            return values.reshape(len(values), *self.exists.shape)
        fields = np.full((len(values), *self.exists.shape), np.nan)
        fields[:, self.exists] = values
        return fields


class Lattice(Domain):
    grid: Grid

    def __init__(self, data: Any, mask: Any, neighbors: int, boundary: str, anisotropic: bool):
        if anisotropic and neighbors == 8:
            raise ValueError("anisotropic=True needs neighbors=4: a diagonal has no direction.")
        shape = _shape(data)[-2:]
        if boundary == "periodic" and min(shape) < 3:
            raise DataError(f"A torus needs at least 3 sites each way, but the field is {shape}.")
        self.exists = np.ones(shape, bool)
        if mask is not None:
            values = as_numbers(mask, "The mask")
            if values.shape != shape or not np.isin(values, (0, 1)).all():
                raise DataError(
                    f"The mask must be True or False at each site of the {shape} field."
                )
            self.exists = values == 1
        self.grid = Grid(self.exists, int(neighbors), boundary == "periodic", bool(anisotropic))

    def bonds(self) -> Array:
        return self.grid.bonds()

    def is_single(self, data: Any) -> bool:
        return len(_shape(data)) == 2

    def read(self, values: Any, what: str) -> Array:
        numbers = as_numbers(values, what)
        self._check_shape(numbers.shape, what)
        return numbers[self.exists]

    def read_fields(self, data: Any) -> tuple[Array, bool]:
        shape = _shape(data)
        self._check_shape(shape[-2:], "The field")
        if isinstance(data, list | tuple):
            # Part by part, so that a masked array keeps its mask.
            numbers = np.array([as_numbers(part, "The field") for part in data])
        else:
            numbers = as_numbers(data, "The field")
        return numbers.reshape(-1, *shape[-2:])[:, self.exists], np.asarray(data).dtype == bool

    def _check_shape(self, shape: tuple[int, ...], what: str) -> None:
        if shape != self.exists.shape:
            raise DataError(f"{what} has shape {shape}, but the lattice is {self.exists.shape}.")

    def place(self, values: Array) -> Array:
        return self._spread(values)

    def label(self, site: int) -> Any:
        return tuple(np.argwhere(self.exists)[site].tolist())

    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        stack = np.zeros((len(fields), *self.exists.shape), fields.dtype)
        stack[:, self.exists] = fields
        return {
            "data": stack[0] if is_single else stack,
            "neighbors": self.grid.neighbors,
            "boundary": "periodic" if self.grid.is_periodic else "free",
            "anisotropic": self.grid.is_anisotropic,
            "exog": {name: self.place(values[None])[0] for name, values in exog.items()},
            "mask": self.exists,
        }

    def describe(self) -> dict[str, Any]:
        return {
            "Lattice": " × ".join(map(str, self.exists.shape)),
            "Neighbours": self.grid.neighbors,
            "Boundary": "periodic" if self.grid.is_periodic else "free",
        }

    def canvas(self) -> Array:
        return self.exists


def _shape(data: Any) -> tuple[int, ...]:
    """The shape of a field or a stack of them, checked before anything is copied."""
    if isinstance(data, list | tuple) and data:
        if len(shapes := {np.shape(part) for part in data}) > 1:
            raise DataError(f"Rows, and replicates, must share one shape, but there are {shapes}.")
        shape = (len(data), *shapes.pop())
    else:
        shape = np.shape(data)
    if len(shape) not in (2, 3) or 0 in shape:
        raise DataError(
            "Give one 2-D field, or a list or 3-D stack of replicates; the data have shape "
            f"{shape}. For values on the nodes of a graph, pass graph= too."
        )
    check_size(shape[-2] * shape[-1], shape[0] if len(shape) == 3 else 1)
    return shape
