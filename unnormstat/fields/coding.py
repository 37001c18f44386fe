"""Between the user's fields and a family's states: sites, levels, covariates and gaps."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, kron
from scipy.sparse.csgraph import connected_components

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.core.family import Sample, States
from unnormstat.core.frames import as_pandas
from unnormstat.core.parameters import Parameters
from unnormstat.fields.covariates import SiteFormula
from unnormstat.fields.domains import Domain
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.kernels.choice import BinaryKernels, Kernels, LevelKernels
from unnormstat.fields.site_table import SiteTable, as_site_table
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.binary_values import (
    Levels,
    check_binary,
    levels_of,
    split_unobserved,
    with_gaps,
)
from unnormstat.inputs.levels import Scale, read_scale, refuse_codes, seen_once, split_codes
from unnormstat.spec import Coding, Feature, Spec

FieldSpec: TypeAlias = Spec[FieldFamily, "FieldCoding"]

MAX_PARAMETERS = 2000


@dataclass(frozen=True, eq=False)
class FieldCoding(Coding[FieldFamily]):
    domain: Domain
    #: Its ``decode`` turns states into the user's values.
    levels: Levels | Scale
    #: Whether the user gave one field, rather than a collection.
    was_single: bool
    #: The columns of the design after the first, and a sentence for each categorical covariate.
    covariates: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    formula: SiteFormula | None = None

    @classmethod
    @abstractmethod
    def reading(cls, domain: Domain, data: Any) -> tuple[Self, Array]:
        """The coding that finds its levels in these data, and their ``codes``."""

    @abstractmethod
    def codes(self, data: Any, what: str) -> Array:
        """By replicate and site, the position of its level, or NaN where it is unobserved."""

    @abstractmethod
    def sample(self, codes: Array) -> Sample:
        """With a stand-in at each unobserved site."""

    @abstractmethod
    def kernels(self, graph: SiteGraph) -> Kernels:
        """Those that suit the levels."""

    @abstractmethod
    def coefficient_names(self, column: str) -> list[str]:
        """The parameters of one column of the design."""

    @abstractmethod
    def by_level(self, name: str) -> list[str]:
        """A label for each level that ``FieldFamily.probabilities`` reports: the last ones."""

    @abstractmethod
    def place_probabilities(self, values: Array, data: Any) -> Any:
        """``place``, for what ``FieldFamily.probabilities`` gives."""

    @abstractmethod
    def level_facts(self) -> dict[str, Any]:
        """For the head of a summary."""

    def family(self, graph: SiteGraph, codes: Array) -> FieldFamily:
        sample = self.sample(codes)
        return FieldFamily(self.kernels(graph), sample.states, sample.unobserved)

    def is_single(self, spec: Spec[FieldFamily]) -> bool:
        return self.was_single and len(spec.family.data) == 1

    def nobs(self, spec: Spec[FieldFamily]) -> int:
        return spec.family.data.size - sum(map(len, spec.family.unobserved.values()))

    def encode(self, spec: Spec[FieldFamily], data: Any) -> Sample:
        if not self.brings_sites(data):
            return self.sample(self.codes(data, "The field"))
        other = self.scenario(spec, data)
        ours, theirs = spec.family.graph, other.family.graph
        labels = [cast(SiteTable, coding.domain).site_labels for coding in (self, other.coding)]
        if not (ours.is_like(theirs) and labels[0].equals(labels[1])):
            raise DataError(
                "These data have other sites, neighbours or covariates than the model's, so they "
                "are no observation of it. predict() takes them; or build a model on them."
            )
        return other.family.sample

    def decode(self, spec: Spec[FieldFamily], states: States) -> Any:
        return self.domain.place(self.levels.decode(np.asarray(states)))

    def place(self, values: Array, data: Any) -> Any:
        """Rows of site values in the form of ``data``, or of the model's own if that is None."""
        return self.domain.place(values) if data is None else self.domain.place_like(values, data)

    def brings_sites(self, data: Any) -> bool:
        """Whether further data say where their sites are, and have their covariates."""
        return self.formula is not None and isinstance(as_pandas(data), pd.DataFrame)

    def scenario(self, spec: Spec[FieldFamily], data: Any) -> FieldSpec:
        """The model on further data, which may bring their own sites."""
        if not self.brings_sites(data):
            return cast(FieldSpec, spec if data is None else self.bind(spec, data))
        return self.on_sites(spec, data)

    def on_sites(self, spec: Spec[FieldFamily], data: Any) -> FieldSpec:
        assert self.formula is not None
        own = cast(SiteTable, self.domain)
        table = as_site_table(data, None if own.nodes is None else own.nodes.graph)
        sites = own.like(table)
        coding = replace(self, domain=sites)
        design = np.column_stack([np.ones(len(table)), self.formula.design(table)])[sites.rows]
        codes = coding.codes(self.formula.response(table), "The response")
        family = coding.family(SiteGraph(design, sites.bonds(), 1, sites.grid), codes)
        return Spec(family, spec.parameters, coding)

    def predict(self, spec: Spec[FieldFamily], params: Array, data: Any, seed: Seed) -> Any:
        other = self.scenario(spec, data)
        is_single = self.is_single(spec) if data is None else self.domain.is_single(data)
        chances = other.family.probabilities(spec.natural(params), seed)
        fields = other.coding.place_probabilities(chances, data)
        return fields[0] if is_single else fields

    def _fields(self, spec: Spec[FieldFamily]) -> Array:
        """The user's values, by replicate and site."""
        return with_gaps(self.levels.decode(spec.family.data), spec.family.unobserved)

    def endog(self, spec: Spec[FieldFamily]) -> Any:
        if self.formula is None:
            return super().endog(spec)
        fields = self.domain.place(self._fields(spec))
        if not self.is_single(spec):
            return fields
        # A response that is an expression cannot be written back into the table.
        return fields[0] if (table := self.formula.with_response(fields[0])) is None else table

    def directions(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        """By covariate, how each site's row of the design, without the intercept, moves with it."""
        if self.formula is not None:
            rows = cast(SiteTable, self.domain).rows
            return {name: csr_array(move[rows]) for name, move in self.formula.directions()}
        every_site, columns = np.ones((spec.family.n_sites, 1)), np.eye(len(self.covariates))
        return {
            name: csr_array(kron(every_site, csr_array(column[None])))
            for name, column in zip(self.covariates, columns, strict=True)
        }

    def arguments(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        exog = dict(zip(self.covariates, spec.family.graph.design.T[1:], strict=True))
        arguments = self.domain.arguments(self._fields(spec), self.is_single(spec), exog)
        if self.formula is not None:
            arguments |= {"formula": self.formula.text, "table": self.formula.table}
        return arguments

    def notes(self, spec: Spec[FieldFamily]) -> list[str]:
        own = self.references if self.formula is None else self.formula.notes()
        return [*own, *self.domain.notes()]

    def describe(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        family = spec.family
        facts = self.domain.describe() | self.level_facts()
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Masked sites": int((~self.domain.exists).sum()),
            "Unobserved sites": family.data.size - self.nobs(spec),
        }
        return facts | {label: count for label, count in counts.items() if count}


class IsingCoding(FieldCoding):
    kind = "Ising"
    levels: Levels

    @classmethod
    def reading(cls, domain: Domain, data: Any) -> tuple[Self, Array]:
        values, is_boolean = domain.read_fields(data)
        is_complete = not np.isnan(values).any()
        levels = levels_of(check_binary(values, "The field"), is_boolean and is_complete)
        return cls(domain, levels, domain.is_single(data)), np.maximum(values, 0)

    def codes(self, data: Any, what: str) -> Array:
        values = self.domain.read_fields(data)[0]
        check_binary(values, what)
        return np.maximum(values, 0)

    def sample(self, codes: Array) -> Sample:
        return Sample(*split_unobserved(codes))

    def kernels(self, graph: SiteGraph) -> Kernels:
        return BinaryKernels(graph, 2)

    def coefficient_names(self, column: str) -> list[str]:
        return [column]

    def by_level(self, name: str) -> list[str]:
        return [name]

    def place_probabilities(self, values: Array, data: Any) -> Any:
        return self.place(values[..., 0], data)

    def level_facts(self) -> dict[str, Any]:
        return {"Coding": f"y in {{0, 1}}, {self.levels.on} is on"}

    def features(self, spec: Spec[FieldFamily], states: States) -> dict[str, Feature]:
        graph, states = spec.family.graph, np.asarray(states)
        if not len(graph.bonds):
            return {}
        return {
            "Correlation": correlation_by_distance(graph, states),
            "Clusters": cluster_sizes(graph.bonds, states),
        }


class PottsCoding(FieldCoding):
    kind = "Potts"
    levels: Scale

    @classmethod
    def reading(cls, domain: Domain, data: Any) -> tuple[Self, Array]:
        cells, kinds = domain.read_cells(data)
        scale = read_scale(cells, kinds, "The field")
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
        return cls(domain, scale, domain.is_single(data)), codes

    def codes(self, data: Any, what: str) -> Array:
        return self.levels.codes(self.domain.read_cells(data)[0], what)

    def sample(self, codes: Array) -> Sample:
        return Sample(*split_codes(codes))

    def kernels(self, graph: SiteGraph) -> Kernels:
        if (count := graph.design.shape[1] * (len(self.levels) - 1)) > MAX_PARAMETERS:
            raise DataError(
                f"With {len(self.levels)} levels, the covariates have {count:,} coefficients, and "
                f"the limit is {MAX_PARAMETERS:,}. Merge levels, or use fewer covariates."
            )
        return LevelKernels(graph, len(self.levels))

    def coefficient_names(self, column: str) -> list[str]:
        return self.by_level(column)[1:]

    def by_level(self, name: str) -> list[str]:
        return [f"{name}[{level}]" for level in self.levels.levels]

    def place_probabilities(self, values: Array, data: Any) -> Any:
        """With the levels as a last axis, or as columns."""
        by_level = [self.place(layer, data) for layer in np.moveaxis(values, 2, 0)]
        return [_side_by_side(layers, self.levels.levels) for layers in zip(*by_level, strict=True)]

    def features(self, spec: Spec[FieldFamily], states: States) -> dict[str, Feature]:
        graph, states = spec.family.graph, np.asarray(states)
        if not len(graph.bonds):
            return {}
        return {
            "Agreement": agreement_by_distance(graph, states),
            "Clusters": cluster_sizes(graph.bonds, states, lowest=0),
        }

    def arguments(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        arguments, scale = super().arguments(spec), self.levels
        if scale.categorical is not None and self.formula is None:
            is_single = self.is_single(spec)
            kind, data = pd.CategoricalDtype(scale.levels), arguments["data"]
            fields = [_categorical(field, kind) for field in ([data] if is_single else data)]
            arguments["data"] = fields[0] if is_single else fields
        return arguments

    def level_facts(self) -> dict[str, Any]:
        return {"Levels": len(self.levels)}

    def notes(self, spec: Spec[FieldFamily]) -> list[str]:
        levels = self.levels.levels
        order = f"The levels are {quoted(levels, len(levels))}; the first is the reference."
        notes, unused = [order, *super().notes(spec)], self.levels.unused
        if unused:
            notes.append(
                f"No site has the categories {quoted(unused)}, so the model leaves them out."
            )
        return notes


def field_parameters(family: FieldFamily, names: list[str]) -> Parameters:
    """The intercepts go unpenalised, and a covariate's unit is its smallest step."""
    design, n_intercepts = family.graph.design, family.n_levels - 1
    steps = np.where(design != 0, np.abs(design), np.inf).min(axis=0).repeat(n_intercepts)
    units = np.ones(len(names))
    units[~family.dependent] = np.where(np.isfinite(steps), steps, 1.0)
    return replace(Parameters.plain(names, np.arange(len(names)) >= n_intercepts), units=units)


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


# What goodness of fit looks at in a field, besides T.


def correlation_by_distance(graph: SiteGraph, states: Array) -> Feature:
    """The autocorrelation about the overall mean. A constant field counts as 1."""
    centred = states - states.mean()
    variance, pairs = np.mean(centred**2), graph.pairs_by_distance
    products = np.array([np.mean(centred[:, a] * centred[:, b]) for a, b in pairs.values()])
    correlations = products / variance if variance else np.ones(len(pairs))
    return Feature(correlations, np.array(list(pairs)), "distance")


def agreement_by_distance(graph: SiteGraph, states: Array) -> Feature:
    """Cohen's kappa: how far the share of pairs that agree lies from chance towards 1."""
    shares, pairs = np.bincount(states.ravel()) / states.size, graph.pairs_by_distance
    agreeing = np.array([np.mean(states[:, a] == states[:, b]) for a, b in pairs.values()])
    chance = shares @ shares
    kappas = (agreeing - chance) / (1 - chance) if chance < 1 else np.ones(len(pairs))
    return Feature(kappas, np.array(list(pairs)), "distance")


def cluster_sizes(bonds: Array, states: Array, lowest: int = 1) -> Feature:
    """How many connected patches of one level, from ``lowest`` up, have size 1, 2–3, 4–7, ..."""
    first, second, _ = bonds.T
    sizes = []
    for state in states:
        is_on = state >= lowest
        joins = is_on[first] & (state[first] == state[second])
        ends = first[joins], second[joins]
        links = coo_array((np.ones(joins.sum()), ends), shape=(len(state),) * 2)
        sizes.append(np.bincount(connected_components(links, directed=False)[1][is_on]))
    found = np.concatenate(sizes)
    counts = np.bincount(np.log2(found[found > 0]).astype(int), minlength=1)
    return Feature(counts, 2 ** np.arange(len(counts)), "size, rounded down to a power of 2")
