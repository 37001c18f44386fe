"""The ``Ising`` and ``Potts`` models: a field on a lattice or a graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, check_flag
from unnormstat.fields.coding import (
    FieldCoding,
    FieldSpec,
    IsingCoding,
    PottsCoding,
    field_parameters,
)
from unnormstat.fields.covariates import SiteFormula, read_covariates
from unnormstat.fields.domains import Domain, Lattice, Nodes
from unnormstat.fields.results import FieldResults
from unnormstat.fields.site_table import SiteTable, as_site_table, check_coordinates
from unnormstat.fields.sites import SiteGraph
from unnormstat.model import Model, keeps_remarks
from unnormstat.spec import Spec


class FieldModel(Model):
    """The two constructors that ``Ising`` and ``Potts`` share."""

    _results_type = FieldResults
    _coding_type: ClassVar[type[FieldCoding]]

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
        couplings = ["beta_vertical", "beta_horizontal"] if anisotropic else ["beta"]
        self.spec = _field_spec(*self._coding_type.reading(domain, data), exog, couplings, missing)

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
        parsed = SiteFormula(formula, table, kept=sites.coords or [])
        response, design = parsed.response(table), parsed.design(table)
        coding, codes = cls._coding_type.reading(sites, response)
        model.spec = _field_spec(replace(coding, formula=parsed), codes, design, ["beta"])
        return model

    @classmethod
    def _restored(cls, arguments: dict[str, Any], is_first_reading: bool) -> Self:
        return cls.from_formula(**arguments) if "table" in arguments else cls(**arguments)


def _field_spec(
    coding: FieldCoding, codes: Array, exog: Any, couplings: list[str], missing: str = "likelihood"
) -> FieldSpec:
    domain = coding.domain
    n_unobserved = int(np.isnan(codes).sum())
    if n_unobserved == codes.size:
        raise DataError("The field has no observed sites.")
    if n_unobserved and missing == "raise":
        raise DataError(
            f"{n_unobserved} sites are unobserved (NaN). Pass missing='likelihood' to sum over "
            "them, or mask= if they do not exist."
        )

    covariates, references = read_covariates(exog, domain, ["alpha", *couplings])
    design = np.column_stack([np.ones(codes.shape[1]), *covariates.values()])
    family = coding.family(SiteGraph(design, domain.bonds(), len(couplings), domain.grid), codes)
    slopes = [
        name for column in ["alpha", *covariates] for name in coding.coefficient_names(column)
    ]
    coding = replace(coding, covariates=tuple(covariates), references=tuple(references))
    return Spec(family, field_parameters(family, [*slopes, *couplings]), coding)


class Ising(FieldModel):
    """The Ising model, or autologistic model, of a binary field.

    p(y) ∝ exp(α Σ y_i + β Σ_{i~j} 1[y_i = y_j]), with y in {0, 1} and each pair of neighbours
    counted once. On the square lattice the critical point is β = 0.8814. A physicist's coupling
    on ±1 spins is β/2.

    Parameters
    ----------
    data : array_like
        One 2-D field, or a list or 3-D stack of independent replicates. Values are 0/1, -1/+1
        or booleans, with NaN where a site was not observed. With ``graph``, a field is a Series,
        a mapping from node to value, or a node attribute's name; replicates are a list of those,
        or a DataFrame with a column for each node.
    graph : networkx.Graph, optional
        Take its nodes as the sites and its edges as the neighbours, in place of a lattice.
    neighbors : {4, 8}, default 4
        With 8, diagonal sites are neighbours too.
    boundary : {"free", "periodic"}, default "free"
        A periodic lattice is a torus.
    anisotropic : bool, default False
        Fit separate vertical and horizontal couplings.
    exog : mapping, optional
        Site covariates by name, each in the form of a field. Each adds γ Σ z_i y_i. A
        Categorical or text covariate has a γ for each level but its first. Tables are matched to
        the field by label.
    mask : array_like, optional
        In the form of a field: True where a site exists.
    missing : {"likelihood", "raise"}, default "likelihood"
        Sum over the unobserved sites, which assumes that they are missing at random, or refuse
        them.

    Raises
    ------
    DataError
        If the field has a third value or no observed site, or a covariate does not match it.

    See Also
    --------
    Ising.from_formula : The same model, from a table with a row for each site.
    Potts : More than two values.

    References
    ----------
    Besag (1974). Spatial interaction and the statistical analysis of lattice systems. Journal of
    the Royal Statistical Society B 36, 192-236.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.Ising(us.datasets.heather(step=4)[:, :8]).fit().params.round(2).to_dict()
    {'alpha': -0.13, 'beta': 0.3}
    """

    _coding_type = IsingCoding


class Potts(FieldModel):
    """The Potts model of a field with several unordered levels, such as a land map.

    p(y) ∝ exp(Σ α_{y_i} + β Σ_{i~j} 1[y_i = y_j]), with α zero for the first level and each pair
    of neighbours counted once. With K levels on the square lattice, the critical point is
    β = log(1 + √K). With two levels this is ``Ising``.

    Parameters
    ----------
    data : array_like
        One field or several, in any form that ``Ising`` takes. The levels are the numbers or text
        that occur, sorted, or in a Categorical's order; NaN is a site that was not observed.
    graph : networkx.Graph, optional
        Take its nodes as the sites and its edges as the neighbours, in place of a lattice.
    neighbors : {4, 8}, default 4
        With 8, diagonal sites are neighbours too.
    boundary : {"free", "periodic"}, default "free"
        A periodic lattice is a torus.
    anisotropic : bool, default False
        Fit separate vertical and horizontal couplings.
    exog : mapping, optional
        Site covariates by name, each in the form of a field. Each has a coefficient
        ``name[level]`` for every level of the field but the first.
    mask : array_like, optional
        In the form of a field: True where a site exists.
    missing : {"likelihood", "raise"}, default "likelihood"
        Sum over the unobserved sites, or refuse them.

    Raises
    ------
    DataError
        If the field has one level or more than 64, or mixes numbers with text.

    References
    ----------
    Potts (1952). Some generalized order-disorder transformations. Proceedings of the Cambridge
    Philosophical Society 48, 106-109.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.Potts(us.datasets.vegetation()[:4]).fit().params.round(2).to_dict()
    {'alpha[grassland]': -0.01, 'alpha[primary]': -0.01, 'beta': 1.48}
    """

    _coding_type = PottsCoding
