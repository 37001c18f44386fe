"""The ``Ising`` model: a binary field on a lattice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, check_flag
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.ising.field_family import FieldFamily
from unnormstat.ising.sites import Grid, SiteGraph
from unnormstat.ising.values import as_numbers, check_binary, levels_of, split_hidden, with_gaps
from unnormstat.model import Model


class Ising(Model):
    """The Ising model, or autologistic model, of a binary field.

    p(y) ∝ exp(α Σ y_i + β Σ_{i~j} 1[y_i = y_j]), with y in {0, 1} and each pair of neighbours
    counted once. On the square lattice the critical point is β = 0.8814.

    Parameters
    ----------
    data : array_like
        One 2-D field, or a list or 3-D stack of independent replicates. Values are 0/1, -1/+1
        or booleans, with NaN where a site was not observed.
    neighbors : {4, 8}
        Whether diagonal sites are neighbours too.
    boundary : {"free", "periodic"}
        A periodic lattice is a torus.
    anisotropic : bool
        Fit separate vertical and horizontal couplings.
    exog : mapping, optional
        Site covariates by name, each of the field's shape. Each adds γ Σ z_i y_i.
    mask : array_like of bool, optional
        True where a site exists.
    missing : {"likelihood", "raise"}
        Sum over the unobserved sites, or refuse them.
    """

    _family: FieldFamily

    def __init__(
        self,
        data: Any,
        *,
        neighbors: int = 4,
        boundary: str = "free",
        anisotropic: bool = False,
        exog: Mapping[str, Any] | None = None,
        mask: Any = None,
        missing: str = "likelihood",
    ) -> None:
        check_choice("neighbors", neighbors, (4, 8))
        check_choice("boundary", boundary, ("free", "periodic"))
        check_choice("missing", missing, ("likelihood", "raise"))
        check_flag("anisotropic", anisotropic)
        if anisotropic and neighbors == 8:
            raise ValueError("anisotropic=True needs neighbors=4: a diagonal has no direction.")
        fields = _stack(data)
        shape = fields.shape[1:]
        if boundary == "periodic" and min(shape) < 3:
            raise DataError(f"A torus needs at least 3 sites each way, but the field is {shape}.")
        self._grid = Grid(_mask(mask, shape), neighbors, boundary == "periodic", anisotropic)

        values = fields[:, self._grid.exists]
        self._levels = levels_of(check_binary(values, "The field"), np.asarray(data).dtype == bool)
        n_hidden = int(np.isnan(values).sum())
        if n_hidden == values.size:
            raise DataError("The field has no observed sites.")
        if n_hidden and missing == "raise":
            raise DataError(
                f"{n_hidden} sites are unobserved (NaN). Pass missing='likelihood' to sum over "
                "them, or mask= if they do not exist."
            )

        couplings = ["beta_vertical", "beta_horizontal"] if anisotropic else ["beta"]
        covariates = _covariates(exog, self._grid, ["alpha", *couplings])
        design = np.column_stack([np.ones(values.shape[1]), *covariates.values()])
        graph = SiteGraph(design, self._grid.bonds(), len(couplings), self._grid)
        names = ["alpha", *covariates, *couplings]
        steps = np.where(design != 0, np.abs(design), np.inf).min(axis=0)
        units = np.r_[np.where(np.isfinite(steps), steps, 1.0), np.ones(len(couplings))]
        parameters = replace(Parameters.plain(names, np.arange(len(names)) > 0), units=units)
        super().__init__(FieldFamily(graph, *split_hidden(values)), parameters)

    @property
    def _nobs(self) -> int:
        return self._family.data.size - sum(map(len, self._family.hidden.values()))

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        fields, shape = _stack(data), self._grid.exists.shape
        if fields.shape[1:] != shape:
            raise DataError(f"The field has shape {fields.shape[1:]}, but the model's is {shape}.")
        values = fields[:, self._grid.exists]
        check_binary(values, "The field")
        return split_hidden(values)

    def _decode(self, states: States) -> Array:
        return self._on_grid(self._levels.decode(np.asarray(states)))

    def _on_grid(self, values: Array) -> Array:
        exists = self._grid.exists
        if exists.all():
            return values.reshape(len(values), *exists.shape)
        fields = np.full((len(values), *exists.shape), np.nan)
        fields[:, exists] = values
        return fields

    def _arguments(self) -> dict[str, Any]:
        grid, family = self._grid, self._family
        covariates = self._on_grid(family.graph.design.T[1:])
        return {
            "data": self._on_grid(with_gaps(self._levels.decode(family.data), family.hidden)),
            "neighbors": grid.neighbors,
            "boundary": "periodic" if grid.is_periodic else "free",
            "anisotropic": grid.is_anisotropic,
            "exog": dict(zip(self.param_names[1:], covariates, strict=False)),
            "mask": grid.exists,
        }

    def _describe(self) -> dict[str, Any]:
        grid, family = self._grid, self._family
        facts = {
            "Lattice": " × ".join(map(str, grid.exists.shape)),
            "Neighbours": grid.neighbors,
            "Boundary": "periodic" if grid.is_periodic else "free",
            "Coding": f"y in {{0, 1}}, {self._levels.on} is on",
        }
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Masked sites": int((~grid.exists).sum()),
            "Unobserved sites": family.data.size - self._nobs,
        }
        return facts | {label: count for label, count in counts.items() if count}


def _stack(data: Any) -> Array:
    """The data as a (replicate, row, column) array of floats."""
    if isinstance(data, list | tuple) and len(shapes := {np.shape(part) for part in data}) > 1:
        raise DataError(f"Rows, and replicates, must share one shape, but there are {shapes}.")
    fields = as_numbers(data, "The field")
    if fields.ndim not in (2, 3) or fields.size == 0:
        raise DataError(
            "Give one 2-D field, or a list or 3-D stack of replicates; the data have shape "
            f"{fields.shape}."
        )
    return fields if fields.ndim == 3 else fields[None]


def _mask(mask: Any, shape: tuple[int, ...]) -> Array:
    if mask is None:
        return np.ones(shape, bool)
    values = as_numbers(mask, "The mask")
    if values.shape != shape or not np.isin(values, (0, 1)).all():
        raise DataError(f"The mask must be True or False at each site of the {shape} field.")
    return values == 1


def _covariates(exog: Mapping[str, Any] | None, grid: Grid, taken: list[str]) -> dict[str, Array]:
    if not isinstance(exog, Mapping | None):
        raise DataError("exog must map each covariate's name to its values: exog={'name': z}.")
    covariates = {}
    for name, given in (exog or {}).items():
        values = as_numbers(given, f"Covariate {name!r}")
        if name in taken:
            raise DataError(f"A covariate cannot be called {name!r}, which is a parameter.")
        if values.shape != grid.exists.shape:
            raise DataError(
                f"Covariate {name!r} has shape {values.shape}, but the field's is "
                f"{grid.exists.shape}."
            )
        if len(bad := np.argwhere(grid.exists & ~np.isfinite(values))):
            raise DataError(
                f"Covariate {name!r} is missing or infinite at {len(bad)} sites, such as "
                f"{tuple(bad[0].tolist())}. Fill them in, or exclude them with mask=."
            )
        covariates[str(name)] = values[grid.exists]
    return covariates
