"""Items with several levels and row covariates, each of which multiplies every feature."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, inlined
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.family import States
from unnormstat.core.objectives import SumOverObservations
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.items.exog_family import RowsFamily
from unnormstat.items.exog_objectives import RowDesign
from unnormstat.items.potts.pseudo import LevelPseudoLikelihood
from unnormstat.items.potts.rows import LevelRows, Terms
from unnormstat.mcmc.discrete.conditionals import PottsLikeFamily
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.mcmc.discrete.many_valued import count_value, is_ordered, many_valued
from unnormstat.mcmc.discrete.primitives import log_gain, log_weights, n_values


@dataclass(frozen=True)
class LevelDesign(RowDesign):
    pairs: Terms

    @property
    def n_levels(self) -> Array:
        return self.pairs.n_levels

    @property
    def n_features(self) -> int:
        return len(self.pairs.owner)

    def rows(self, states: Array) -> Design:
        return LevelRows(states, self.pairs)

    def features(self, plain: Array) -> Array:
        return self.pairs.features_of_levels(plain[:, : self.pairs.n_thresholds])


@many_valued
class TableSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    #: As in ``Terms``.
    n_levels: Array
    threshold: Array
    feature: Array
    value: Array
    product: Array
    thresholds: Array
    couplings: Array
    #: What the covariates add to each row's features, and where their statistics start.
    shifts: Array
    covariates: Array
    width: int
    is_ordinal: bool


@implements(n_values, TableSystem)
def _n_values(system: TableSystem, site: int) -> int:
    return system.n_levels[site % len(system.n_levels)]


@implements(is_ordered, TableSystem)
def _is_ordered(system: TableSystem) -> bool:
    return system.is_ordinal


@inlined
def _pull(system: TableSystem, row: int, feature: int) -> float:
    d, total = len(system.n_levels), system.shifts[row, feature]
    for other in range(d):
        level = system.x[row * d + other]
        total += (
            system.couplings[feature, system.feature[other, level]] * system.value[other, level]
        )
    return total


@implements(log_weights, TableSystem)
def _log_weights(system: TableSystem, site: int, out: Array) -> int:
    row, item = divmod(site, len(system.n_levels))
    out[0], pull = 0.0, 0.0
    for level in range(1, system.n_levels[item]):
        if level == 1 or not system.is_ordinal:
            pull = _pull(system, row, system.feature[item, level])
        out[level] = system.thresholds[item, level] + system.value[item, level] * pull
    return system.n_levels[item]


@implements(log_gain, TableSystem)
def _log_gain(system: TableSystem, site: int, value: int) -> float:
    log_weights(system, site, system.weights)
    return system.weights[value] - system.weights[system.x[site]]


@inlined
def _count_level(system: TableSystem, site: int, level: int, sign: float) -> None:
    d, summary = len(system.n_levels), system.summary
    row, item = divmod(site, d)
    feature, size = system.feature[item, level], sign * system.value[item, level]
    summary[system.threshold[item, level]] += sign
    for other in range(d):
        theirs = system.x[row * d + other]
        place = system.product[feature, system.feature[other, theirs]]
        if place >= 0:
            summary[place] += size * system.value[other, theirs]
    for k in range(system.covariates.shape[1]):
        summary[system.width + k * len(system.product) + feature] += (
            size * system.covariates[row, k]
        )


@implements(count_value, TableSystem)
def _count_value(system: TableSystem, site: int, value: int) -> None:
    if system.x[site]:
        _count_level(system, site, system.x[site], -1.0)
    if value:
        _count_level(system, site, value, 1.0)


class LevelExogFamily(RowsFamily, PottsLikeFamily):
    design: LevelDesign

    def __init__(
        self, like: Any, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> None:
        self.terms, self.labels, self.is_ordinal = like.terms, like.labels, like.is_ordinal
        self.design, self.n_levels = LevelDesign(self.terms, covariates), like.n_levels
        super().__init__(like, covariates, data, unobserved)

    def levels_at(self, sites: Array) -> Array:
        return self.terms.n_levels[sites % len(self.items)]

    def system(self, eta: Array, free: Array = NO_SITES) -> TableSystem:
        terms = self.terms
        thresholds, couplings = terms.split(eta)
        return TableSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            weights=np.empty(self.n_levels),
            n_levels=terms.n_levels,
            threshold=terms.threshold,
            feature=terms.feature,
            value=terms.value,
            product=terms.product,
            thresholds=thresholds,
            couplings=couplings,
            shifts=self.design.shifts(eta),
            covariates=self.design.covariates,
            width=terms.width,
            is_ordinal=self.is_ordinal,
        )

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        terms, shifts = self.terms, np.tile(self.design.shifts(eta), (len(states), 1))
        features = terms.features(np.ascontiguousarray(states).reshape(-1, len(self.items)))
        logs = terms.log_weights(eta, features) + shifts[:, terms.feature] * terms.value
        return logs.reshape(len(states), self.n_sites, -1)

    def empty_summary(self) -> Array:
        return np.zeros(self.design.width)

    def summarize(self, states: States) -> Array:
        out = self.new_summaries(len(states))
        for summary, table in zip(out, np.reshape(states, (-1, *self.shape)), strict=True):
            effects = self.design.covariates.T @ self.terms.features(table)
            summary[:] = np.r_[self.design.rows(table).total(), effects.ravel()]
        return out

    def observed_total(self) -> Array:
        return self.summarize(self.data * self._is_seen.ravel())[0]

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        tables, d = np.ascontiguousarray(states), len(self.items)
        is_observed = observed_mask(tables.shape, unobserved or {}).reshape(-1, d)
        covariates = np.tile(self.design.covariates, (len(tables), 1))
        rows = tables.reshape(-1, d)
        return LevelPseudoLikelihood(self.terms, rows, is_observed, covariates, self.shape[0])
