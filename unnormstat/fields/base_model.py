"""What the ``Ising`` and ``Potts`` models share: sites, covariates and unobserved values."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_flag
from unnormstat.core.family import States
from unnormstat.core.frames import as_pandas
from unnormstat.core.parameters import Parameters
from unnormstat.fields.base_family import SiteFamily
from unnormstat.fields.covariates import read_covariates
from unnormstat.fields.domains import Domain, Lattice
from unnormstat.fields.formula import SiteFormula
from unnormstat.fields.nodes import Nodes
from unnormstat.fields.site_table import SiteTable, as_site_table, check_coordinates
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.binary_values import with_gaps
from unnormstat.legacy import Model
from unnormstat.model import keeps_remarks


class FieldModel(Model):
    _family: SiteFamily
    #: Its ``decode`` turns states into the user's values.
    _levels: Any
    #: Only a model that ``from_formula`` built has one.
    _formula: SiteFormula | None = None

    @keeps_remarks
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
        self._set_up(domain, data, exog, missing, anisotropic)

    @classmethod
    @keeps_remarks
    def from_formula(
        cls,
        formula: str,
        table: Any,
        *,
        coords: list[Any] | None = None,
        radius: float | None = None,
        graph: nx.Graph | None = None,
    ) -> Self:
        """Build the model from a table with a row for each site.

        Its fit's ``predict(table)`` takes a table with other covariates, as a scenario.

        Parameters
        ----------
        formula : str
            The response and the covariates, such as ``"moss ~ damp + C(soil)"``. The intercept is
            ``alpha``. The text is parsed, and never run as Python.
        table : DataFrame
            The sites, in any order. A missing response is an unobserved site.
        coords : list, optional
            The columns that hold each site's coordinates.
        radius : float, optional
            Sites at most this far apart, in a straight line, are neighbours.
        graph : networkx.Graph, optional
            In place of ``radius``, its edges join the neighbours. Its nodes are the table's index.

        Returns
        -------
        Ising or Potts
            The model, whose output has the table's index.

        Raises
        ------
        DataError
            If a covariate or a coordinate is missing.
        FormulaError
            If the formula cannot be read, or names no column of the table.

        Examples
        --------
        >>> import pandas as pd
        >>> import unnormstat as us
        >>> sites = pd.DataFrame({"x": [0, 1, 2, 3], "damp": [5, 2, 4, 1], "moss": [1, 1, 0, 0]})
        >>> us.Ising.from_formula("moss ~ log(damp)", sites, coords=["x"], radius=1).param_names
        ['alpha', 'log(damp)', 'beta']
        """
        table = as_site_table(table, graph)
        sites, model = SiteTable(table, coords, radius, graph), cls.__new__(cls)
        if radius is not None:
            check_coordinates(table, sites)
        model._formula = parsed = SiteFormula(formula, table, kept=sites.coords or [])
        model._set_up(sites, parsed.response(table), parsed.design(table), "likelihood", False)
        return model

    def _set_up(
        self, domain: Domain, data: Any, exog: Any, missing: str, anisotropic: bool
    ) -> None:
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

    def _on(self, data: Any) -> Self:
        """This model on further fields; or, if it has a formula, on a further table of sites."""
        if self._formula is None or not isinstance(as_pandas(data), pd.DataFrame):
            return self._with_states(*self._encode(data))
        model, own = copy.copy(self), cast(SiteTable, self._domain)
        table = as_site_table(data, None if own.nodes is None else own.nodes.graph)
        model._domain = sites = own.like(table)
        design = np.column_stack([np.ones(len(table)), self._formula.design(table)])[sites.rows]
        values = model._read(self._formula.response(table), "The response")
        model._family = self._new_family(SiteGraph(design, sites.bonds(), 1, sites.grid), values)
        return model

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        model = self if data is None else self._on(data)
        is_single = self._is_single if data is None else self._domain.is_single(data)
        fields = model._chances(model._family, params, data, seed)
        return fields[0] if is_single else fields

    def _arguments(self) -> dict[str, Any]:
        family = self._family
        fields = with_gaps(self._levels.decode(family.data), family.unobserved)
        exog = dict(zip(self._covariates, family.graph.design.T[1:], strict=True))
        arguments = self._domain.arguments(fields, self._is_single, exog)
        if self._formula is not None:
            arguments |= {"formula": self._formula.text, "table": self._formula.table}
        return arguments

    def _notes(self) -> list[str]:
        own = self._references if self._formula is None else self._formula.notes()
        return own + self._domain.notes()

    def _describe(self) -> dict[str, Any]:
        family = self._family
        facts = self._domain.describe() | self._coding()
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Masked sites": int((~self._domain.exists).sum()),
            "Unobserved sites": family.data.size - self._nobs,
        }
        return facts | {label: count for label, count in counts.items() if count}
