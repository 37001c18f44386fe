"""The ``Ising`` model: a binary field on a lattice or a graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_flag
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.fields.covariates import read_covariates
from unnormstat.fields.domains import Domain, Lattice
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.features import cluster_sizes, correlation_by_distance
from unnormstat.fields.nodes import Nodes
from unnormstat.fields.results import FieldResults
from unnormstat.fields.sites import SiteGraph
from unnormstat.io.binary_values import check_binary, levels_of, split_unobserved, with_gaps
from unnormstat.model import Model
from unnormstat.sampling.conditionals import site_probabilities


class Ising(Model):
    """The Ising model, or autologistic model, of a binary field.

    p(y) ∝ exp(α Σ y_i + β Σ_{i~j} 1[y_i = y_j]), with y in {0, 1} and each pair of neighbours
    counted once. On the square lattice the critical point is β = 0.8814.

    Parameters
    ----------
    data : array_like
        One 2-D field, or a list or 3-D stack of independent replicates. Values are 0/1, -1/+1
        or booleans, with NaN where a site was not observed. With ``graph``, a field is a Series,
        a mapping from node to value, or a node attribute's name; replicates are a list of those,
        or a DataFrame with a column for each node.
    graph : networkx.Graph, optional
        Take its nodes as the sites and its edges as the neighbours, in place of a lattice.
    neighbors : {4, 8}
        Whether diagonal sites are neighbours too.
    boundary : {"free", "periodic"}
        A periodic lattice is a torus.
    anisotropic : bool
        Fit separate vertical and horizontal couplings.
    exog : mapping, optional
        Site covariates by name, each in the form of a field. Each adds γ Σ z_i y_i. A
        Categorical or text covariate has a γ for each level but its first. Tables are matched to
        the field by label.
    mask : optional
        In the form of a field: True where a site exists.
    missing : {"likelihood", "raise"}
        Sum over the unobserved sites, or refuse them.
    """

    _family: FieldFamily
    _results_type = FieldResults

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
        values, is_boolean = domain.read_fields(data)
        self._domain, self._was_single = domain, domain.is_single(data)
        n_unobserved = int(np.isnan(values).sum())
        self._levels = levels_of(check_binary(values, "The field"), is_boolean and not n_unobserved)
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
        names = ["alpha", *covariates, *couplings]
        steps = np.where(design != 0, np.abs(design), np.inf).min(axis=0)
        units = np.r_[np.where(np.isfinite(steps), steps, 1.0), np.ones(len(couplings))]
        parameters = replace(Parameters.plain(names, np.arange(len(names)) > 0), units=units)
        super().__init__(FieldFamily(sites, *split_unobserved(values)), parameters)

    @property
    def _nobs(self) -> int:
        return self._family.data.size - sum(map(len, self._family.unobserved.values()))

    @property
    def _is_single(self) -> bool:
        return self._was_single and len(self._family.data) == 1

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        values = self._domain.read_fields(data)[0]
        check_binary(values, "The field")
        return split_unobserved(values)

    def _decode(self, states: States) -> Any:
        return self._domain.place(self._levels.decode(np.asarray(states)))

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        family, is_single = self._family, self._is_single
        if data is not None:
            family, is_single = family.with_data(*self._encode(data)), self._domain.is_single(data)
        chances = site_probabilities(family, self._natural(params), seed)
        fields = (
            self._domain.place(chances) if data is None else self._domain.place_like(chances, data)
        )
        return fields[0] if is_single else fields

    def _features(self, states: States) -> dict[str, pd.DataFrame]:
        graph, states = self._family.graph, np.asarray(states)
        if not len(graph.bonds):
            return {}
        return {
            "Correlation": correlation_by_distance(graph, states),
            "Clusters": cluster_sizes(graph, states),
        }

    def _arguments(self) -> dict[str, Any]:
        family = self._family
        fields = with_gaps(self._levels.decode(family.data), family.unobserved)
        exog = dict(zip(self.param_names[1:], family.graph.design.T[1:], strict=False))
        return self._domain.arguments(fields, self._is_single, exog)

    def _notes(self) -> list[str]:
        return self._references + self._domain.notes()

    def _describe(self) -> dict[str, Any]:
        family = self._family
        facts = self._domain.describe() | {"Coding": f"y in {{0, 1}}, {self._levels.on} is on"}
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Masked sites": int((~self._domain.exists).sum()),
            "Unobserved sites": family.data.size - self._nobs,
        }
        return facts | {label: count for label, count in counts.items() if count}
