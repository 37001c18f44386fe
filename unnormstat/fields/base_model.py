"""What the ``Ising`` and ``Potts`` models share: sites, covariates and unobserved values."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_flag
from unnormstat.core.family import Family, States
from unnormstat.core.parameters import Parameters
from unnormstat.fields.base_family import SiteFamily
from unnormstat.fields.covariates import read_covariates
from unnormstat.fields.domains import Domain, Lattice
from unnormstat.fields.nodes import Nodes
from unnormstat.fields.sites import SiteGraph
from unnormstat.io.binary_values import with_gaps
from unnormstat.model import Model


class FieldModel(Model):
    _family: SiteFamily
    #: Its ``decode`` turns states into the user's values.
    _levels: Any

    def __init__(
        self,
        data: Any,
        *,
        graph: nx.Graph | None = None,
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
        domain: Domain
        if graph is None:
            domain = Lattice(data, mask, neighbors, boundary, anisotropic)
        elif neighbors != 4 or boundary != "free" or anisotropic:
            raise ValueError(
                "neighbors, boundary and anisotropic describe a lattice. With graph=, its edges "
                "say which sites are neighbours, so leave them out."
            )
        else:
            domain = Nodes(graph, mask)
        self._domain, self._was_single = domain, domain.is_single(data)
        values = self._read_first(data)
        n_unobserved = int(np.isnan(values).sum())
        if n_unobserved == values.size:
            raise DataError("The field has no observed sites.")
        if n_unobserved and missing == "raise":
            raise DataError(
                f"{n_unobserved} sites are unobserved (NaN). Pass missing='likelihood' to sum over "
                "them, or mask= if they do not exist."
            )

        couplings = ["beta_vertical", "beta_horizontal"] if anisotropic else ["beta"]
        covariates, self._references = read_covariates(exog, domain, ["alpha", *couplings])
        design = np.column_stack([np.ones(values.shape[1]), *covariates.values()])
        sites = SiteGraph(design, domain.bonds(), len(couplings), domain.grid)
        family, self._covariates = self._new_family(sites, values), list(covariates)
        alphas = self._coefficient_names("alpha")
        slopes = [name for column in covariates for name in self._coefficient_names(column)]
        names = [*alphas, *slopes, *couplings]
        steps = np.where(design != 0, np.abs(design), np.inf).min(axis=0).repeat(len(alphas))
        units = np.r_[np.where(np.isfinite(steps), steps, 1.0), np.ones(len(couplings))]
        parameters = Parameters.plain(names, np.arange(len(names)) >= len(alphas))
        super().__init__(family, replace(parameters, units=units))

    @abstractmethod
    def _read_first(self, data: Any) -> Array:
        """The model's own data, as ``_read`` gives them. This finds their ``_levels``."""

    @abstractmethod
    def _read(self, data: Any, what: str) -> Array:
        """A row of numbers for each replicate, with NaN where a site is unobserved."""

    @abstractmethod
    def _new_family(self, sites: SiteGraph, values: Array) -> SiteFamily:
        """The family on these rows of numbers."""

    @abstractmethod
    def _coefficient_names(self, column: str) -> list[str]:
        """The parameters of one column of the design."""

    @abstractmethod
    def _chances(self, family: Any, params: Array, data: Any, seed: Seed) -> Any:
        """The predictions for each of the family's replicates, placed like ``data``."""

    @abstractmethod
    def _coding(self) -> dict[str, Any]:
        """Facts about the levels, for the head of a summary."""

    @property
    def _nobs(self) -> int:
        return self._family.data.size - sum(map(len, self._family.unobserved.values()))

    @property
    def _is_single(self) -> bool:
        return self._was_single and len(self._family.data) == 1

    def _decode(self, states: States) -> Any:
        return self._domain.place(self._levels.decode(np.asarray(states)))

    def _place(self, values: Array, data: Any) -> Any:
        """Rows of site values in the form of ``data``, or of the model's own if that is None."""
        return self._domain.place(values) if data is None else self._domain.place_like(values, data)

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        family: Family = self._family
        is_single = self._is_single
        if data is not None:
            family, is_single = family.with_data(*self._encode(data)), self._domain.is_single(data)
        fields = self._chances(family, params, data, seed)
        return fields[0] if is_single else fields

    def _arguments(self) -> dict[str, Any]:
        family = self._family
        fields = with_gaps(self._levels.decode(family.data), family.unobserved)
        exog = dict(zip(self._covariates, family.graph.design.T[1:], strict=True))
        return self._domain.arguments(fields, self._is_single, exog)

    def _notes(self) -> list[str]:
        return self._references + self._domain.notes()

    def _describe(self) -> dict[str, Any]:
        family = self._family
        facts = self._domain.describe() | self._coding()
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Masked sites": int((~self._domain.exists).sum()),
            "Unobserved sites": family.data.size - self._nobs,
        }
        return facts | {label: count for label, count in counts.items() if count}
