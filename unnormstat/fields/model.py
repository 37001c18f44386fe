"""The ``Ising`` model: a binary field on a lattice or a graph."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.family import States
from unnormstat.fields.base_model import FieldModel
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.features import cluster_sizes, correlation_by_distance
from unnormstat.fields.results import FieldResults
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.binary_values import check_binary, levels_of, split_unobserved
from unnormstat.mcmc.discrete.conditionals import site_probabilities
from unnormstat.spec import Feature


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

    _family: FieldFamily
    _results_type = FieldResults

    def _read_first(self, data: Any) -> Array:
        values, is_boolean = self._domain.read_fields(data)
        is_complete = not np.isnan(values).any()
        self._levels = levels_of(check_binary(values, "The field"), is_boolean and is_complete)
        return values

    def _read(self, data: Any, what: str) -> Array:
        values = self._domain.read_fields(data)[0]
        check_binary(values, what)
        return values

    def _new_family(self, sites: SiteGraph, values: Array) -> FieldFamily:
        return FieldFamily(sites, *split_unobserved(values))

    def _coefficient_names(self, column: str) -> list[str]:
        return [column]

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return split_unobserved(self._read(data, "The field"))

    def _chances(self, family: Any, params: Array, data: Any, seed: Seed) -> Any:
        return self._place(site_probabilities(family, self._natural(params), seed), data)

    def _features(self, states: States) -> dict[str, Feature]:
        graph, states = self._family.graph, np.asarray(states)
        if not len(graph.bonds):
            return {}
        return {
            "Correlation": correlation_by_distance(graph, states),
            "Clusters": cluster_sizes(graph, states),
        }

    def _coding(self) -> dict[str, Any]:
        return {"Coding": f"y in {{0, 1}}, {self._levels.on} is on"}
