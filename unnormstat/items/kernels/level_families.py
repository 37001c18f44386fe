"""Items with several levels as families."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, inlined
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import NoEstimateError, listing
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.objectives import LogSumExp, Normalizer, SumOverObservations
from unnormstat.inputs.levels import split_codes
from unnormstat.items.family import ItemFamily, TableFamily, leading_axes
from unnormstat.items.kernels.levels import LevelLayout, LevelPseudoLikelihood
from unnormstat.mcmc.discrete.conditionals import PottsLikeFamily, level_probabilities
from unnormstat.mcmc.discrete.family import NO_SITES, Deferred
from unnormstat.mcmc.discrete.many_valued import count_value, is_ordered, many_valued, put_value
from unnormstat.mcmc.discrete.primitives import log_gain, log_weights, n_values

MAX_PATTERNS = 2**22


@many_valued
class LevelSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    n_levels: Array
    #: By item and level, as in ``LevelLayout``.
    thresholds: Array
    feature: Array
    value: Array
    couplings: Array
    #: The couplings times the current features, kept up to date.
    pulls: Array
    is_ordinal: bool


@implements(n_values, LevelSystem)
def _n_values(system: LevelSystem, site: int) -> int:
    return system.n_levels[site]


@implements(is_ordered, LevelSystem)
def _is_ordered(system: LevelSystem) -> bool:
    return system.is_ordinal


@implements(log_weights, LevelSystem)
def _log_weights(system: LevelSystem, site: int, out: Array) -> int:
    for level in range(system.n_levels[site]):
        pull = system.pulls[np.uint64(system.feature[site, level])]
        out[level] = system.thresholds[site, level] + system.value[site, level] * pull
    return system.n_levels[site]


@implements(log_gain, LevelSystem)
def _log_gain(system: LevelSystem, site: int, value: int) -> float:
    own, feature, size = system.x[site], system.feature[site], system.value[site]
    gain = size[value] * system.pulls[feature[value]] - size[own] * system.pulls[feature[own]]
    return gain + system.thresholds[site, value] - system.thresholds[site, own]


@implements(count_value, LevelSystem)
def _count_value(system: LevelSystem, site: int, value: int) -> None:
    system.summary[site] = value


@implements(put_value, LevelSystem)
def _put_value(system: LevelSystem, site: int, value: int) -> None:
    own, pulls = system.x[site], system.pulls
    old, lost = system.couplings[system.feature[site, own]], system.value[site, own]
    new, gained = system.couplings[system.feature[site, value]], system.value[site, value]
    for k in range(len(pulls)):
        pulls[k] += gained * new[k] - lost * old[k]
    system.x[site] = value


class LevelItems(ItemFamily, PottsLikeFamily):
    remedy = "Use a stronger ridge penalty, merge rare levels, or allow fewer pairs with graph=."
    layout: LevelLayout
    split = staticmethod(split_codes)
    _latest: tuple[bytes, Array, Array] | None = None

    def table_of(
        self, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> "LevelTable":
        return LevelTable(self, covariates, data, unobserved)

    def levels_at(self, sites: Array) -> Array:
        return self.layout.n_levels[sites]

    def system(self, eta: Array, free: Array = NO_SITES) -> LevelSystem:
        # Many chains share one η.
        latest = self._latest
        if latest is None or latest[0] != eta.tobytes():
            latest = self._latest = eta.tobytes(), *self.layout.split(eta)
        return LevelSystem(
            x=self.empty_summary(),
            summary=self.empty_summary(),
            free=free,
            weights=np.empty(self.n_levels),
            n_levels=self.layout.n_levels,
            thresholds=latest[1],
            feature=self.layout.feature,
            value=self.layout.value,
            couplings=latest[2],
            pulls=np.zeros(len(self.layout.owner)),
            is_ordinal=self.layout.is_ordinal,
        )

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        """Each way of taking sides along the couplings' leading axes, and the usual starts."""
        # A level that an item lacks has the value of its first, which wins the tie.
        layout = self.layout
        sides = [axis[layout.feature] * layout.value for axis in leading_axes(layout.split(eta)[1])]
        return [*self.from_vectors(np.argmax(sides, axis=2)), *super().far_states(eta, rng)]

    def loaded_system(self, eta: Array, state: Array, free: Array) -> LevelSystem:
        system = self.system(eta, free)
        system.x[:] = system.summary[:] = state
        system.pulls[:] = self.layout.features(system.x[None])[0] @ system.couplings
        return system

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        return self.layout.log_weights(eta, self.layout.features(np.ascontiguousarray(states)))

    def chances(self, eta: Array, seed: Seed) -> Array:
        return level_probabilities(self, eta, seed)

    def observed_total(self) -> Array:
        # An item at its first level adds nothing.
        return self.rows(self.data * self.is_seen).total(self.weights)

    def regressions(
        self, states: Array, is_observed: Array, covariates: Array
    ) -> SumOverObservations:
        return LevelPseudoLikelihood(self.layout, states, is_observed, covariates)

    def exact(self) -> Exact:
        patterns = self.n_settings(self.all_sites())
        completions = sum(map(self.n_settings, self.unobserved.values()))
        if patterns + completions > MAX_PATTERNS:
            raise Unsupported(
                f"enumeration is limited to {MAX_PATTERNS:,} patterns of answers, those that "
                "complete missing ones included"
            )
        cost = (patterns + completions) * (self.layout.width + 60) ** 2 / 20
        return Exact(self._enumeration, cost, self.enumerated_completions)

    @cached_property
    def _enumeration(self) -> Normalizer:
        return Deferred(
            lambda: LogSumExp(self.rows(self.enumerated(self.data[0], self.all_sites())))
        )

    def extremes(self) -> Array:
        """Resampled rows may lack a level."""
        is_absent = self.indicators.sum(axis=0)[self.layout.has_threshold] == 0
        return np.r_[np.where(is_absent, -1.0, 0.0), np.zeros(len(self.layout.first))]

    def refuse_empty_cells(self) -> None:
        if cells := self._empty_cells():
            raise NoEstimateError(
                f"Some pairs of levels never occur together: {listing(cells, 5)}. Without a "
                "penalty their couplings have infinite estimates. Merge rare levels, or pass "
                "ridge=1."
            )

    def _empty_cells(self) -> list[str]:
        """In the tables of the pairs that have a parameter for every cell."""
        layout, indicators = self.layout, self.indicators
        # With missing answers, rows that show only one of a pair may keep its estimate finite.
        is_judged = indicators.any(axis=2).all(axis=0) & (
            (layout.n_levels == 2) | (not layout.is_ordinal)
        )
        cells = []
        pairs = np.column_stack(layout.pairs)
        for a, b in pairs[is_judged[pairs].all(axis=1)]:
            table = indicators[:, a].T.astype(np.float32) @ indicators[:, b]
            one, other = self.items[a], self.items[b]
            cells += [
                f"{one}={self.labels[one][i]} with {other}={self.labels[other][j]}"
                for i, j in np.argwhere(table[: layout.n_levels[a], : layout.n_levels[b]] == 0)
            ]
        return cells


@many_valued
class LevelTableSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    #: As in ``LevelLayout``.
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


@implements(n_values, LevelTableSystem)
def _cell_n_values(system: LevelTableSystem, site: int) -> int:
    return system.n_levels[site % len(system.n_levels)]


@implements(is_ordered, LevelTableSystem)
def _cell_is_ordered(system: LevelTableSystem) -> bool:
    return system.is_ordinal


@inlined
def _pull(system: LevelTableSystem, row: int, feature: int) -> float:
    d, total = len(system.n_levels), system.shifts[row, feature]
    for other in range(d):
        level = system.x[row * d + other]
        total += (
            system.couplings[feature, system.feature[other, level]] * system.value[other, level]
        )
    return total


@implements(log_weights, LevelTableSystem)
def _cell_log_weights(system: LevelTableSystem, site: int, out: Array) -> int:
    row, item = divmod(site, len(system.n_levels))
    out[0], pull = 0.0, 0.0
    for level in range(1, system.n_levels[item]):
        if level == 1 or not system.is_ordinal:
            pull = _pull(system, row, system.feature[item, level])
        out[level] = system.thresholds[item, level] + system.value[item, level] * pull
    return system.n_levels[item]


@implements(log_gain, LevelTableSystem)
def _cell_log_gain(system: LevelTableSystem, site: int, value: int) -> float:
    log_weights(system, site, system.weights)
    return system.weights[value] - system.weights[system.x[site]]


@inlined
def _count_level(system: LevelTableSystem, site: int, level: int, sign: float) -> None:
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


@implements(count_value, LevelTableSystem)
def _cell_count_value(system: LevelTableSystem, site: int, value: int) -> None:
    if system.x[site]:
        _count_level(system, site, system.x[site], -1.0)
    if value:
        _count_level(system, site, value, 1.0)


class LevelTable(TableFamily):
    layout: LevelLayout

    def levels_at(self, sites: Array) -> Array:
        return self.layout.n_levels[sites % self.shape[1]]

    def system(self, eta: Array, free: Array = NO_SITES) -> LevelTableSystem:
        layout = self.layout
        thresholds, couplings = layout.split(eta)
        return LevelTableSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            weights=np.empty(self.n_levels),
            n_levels=layout.n_levels,
            threshold=layout.threshold,
            feature=layout.feature,
            value=layout.value,
            product=layout.product,
            thresholds=thresholds,
            couplings=couplings,
            shifts=layout.shifts(eta, self.row_covariates),
            covariates=self.row_covariates,
            width=layout.width,
            is_ordinal=layout.is_ordinal,
        )
