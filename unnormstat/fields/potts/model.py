"""The ``Potts`` model: a field of several levels on a lattice or a graph."""

from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.core.family import States
from unnormstat.fields.base_model import FieldModel
from unnormstat.fields.features import agreement_by_distance, cluster_sizes
from unnormstat.fields.potts.family import PottsFamily
from unnormstat.fields.potts.results import PottsResults
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.levels import Scale, read_scale, refuse_codes, seen_once, split_codes
from unnormstat.mcmc.discrete.conditionals import level_probabilities
from unnormstat.spec import Feature

MAX_PARAMETERS = 2000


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

    _family: PottsFamily
    _levels: Scale
    _results_type = PottsResults

    def _read_first(self, data: Any) -> Array:
        cells, kinds = self._domain.read_cells(data)
        scale = self._levels = read_scale(cells, kinds, "The field")
        if len(scale) == 1:
            raise DataError(f"The field has only one level, {quoted(scale.levels)}; it needs two.")
        codes = scale.codes(cells, "The field")
        refuse_codes(scale, "The field", least=99)
        if rare := seen_once(codes, scale):
            warn(
                f"The levels {quoted(rare)} occur at only one site each, which says little about "
                "them. Merge them with other levels or, with covariates, pass a penalty such as "
                "ridge=1."
            )
        return codes

    def _coefficient_names(self, column: str) -> list[str]:
        return [f"{column}[{level}]" for level in self._levels.levels[1:]]

    def _new_family(self, sites: SiteGraph, values: Array) -> PottsFamily:
        if (count := sites.design.shape[1] * (len(self._levels) - 1)) > MAX_PARAMETERS:
            raise DataError(
                f"With {len(self._levels)} levels, the covariates have {count:,} coefficients, and "
                f"the limit is {MAX_PARAMETERS:,}. Merge levels, or use fewer covariates."
            )
        return PottsFamily(sites, len(self._levels), *split_codes(values))

    def _read(self, data: Any, what: str) -> Array:
        return self._levels.codes(self._domain.read_cells(data)[0], what)

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return split_codes(self._read(data, "The field"))

    def _chances(self, family: Any, params: Array, data: Any, seed: Seed) -> Any:
        return self._place_levels(level_probabilities(family, self._natural(params), seed), data)

    def _place_levels(self, values: Array, data: Any) -> list[Any]:
        """(replicate, site, level) values, with the levels as a last axis or as columns."""
        by_level = [self._place(layer, data) for layer in np.moveaxis(values, 2, 0)]
        return [
            _side_by_side(layers, self._levels.levels) for layers in zip(*by_level, strict=True)
        ]

    def _features(self, states: States) -> dict[str, Feature]:
        graph, states = self._family.graph, np.asarray(states)
        if not len(graph.bonds):
            return {}
        return {
            "Agreement": agreement_by_distance(graph, states),
            "Clusters": cluster_sizes(graph, states, lowest=0),
        }

    def _arguments(self) -> dict[str, Any]:
        arguments, scale = super()._arguments(), self._levels
        if scale.categorical is not None and self._formula is None:
            kind, data = pd.CategoricalDtype(scale.levels), arguments["data"]
            fields = [_categorical(field, kind) for field in ([data] if self._is_single else data)]
            arguments["data"] = fields[0] if self._is_single else fields
        return arguments

    def _coding(self) -> dict[str, Any]:
        return {"Levels": len(self._levels)}

    def _notes(self) -> list[str]:
        levels = self._levels.levels
        order = f"The levels are {quoted(levels, len(levels))}; the first is the reference."
        notes, unused = [order, *super()._notes()], self._levels.unused
        if unused:
            notes.append(
                f"No site has the categories {quoted(unused)}, so the model leaves them out."
            )
        return notes


def _side_by_side(layers: tuple[Any, ...], levels: pd.Index) -> Any:
    if isinstance(layers[0], np.ndarray):
        return np.stack(layers, axis=-1)
    columns = [layer.stack() if layer.ndim == 2 else layer for layer in layers]
    return pd.DataFrame(np.column_stack(columns), columns[0].index, levels)


def _categorical(field: Any, kind: pd.CategoricalDtype) -> pd.Series | pd.DataFrame:
    """A field in a form that keeps the order of its levels."""
    if isinstance(field, dict):
        field = pd.Series(list(field.values()), pd.Index(list(field), tupleize_cols=False))
    return field.astype(kind)
