"""The pairwise Potts model as an exponential family. A state is its own summary."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import NoEstimateError, listing
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.objectives import LogSumExp, Normalizer, SumOverObservations
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.items.base_family import TableFamily, leading_axes
from unnormstat.items.existence import refuse_too_wide
from unnormstat.items.potts.pseudo import LevelPseudoLikelihood
from unnormstat.items.potts.rows import LevelRows, Terms
from unnormstat.mcmc.discrete.conditionals import PottsLikeFamily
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
    #: By item and level, as in ``Terms``.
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


class LevelFamily(TableFamily, PottsLikeFamily):
    remedy = "Use a stronger ridge penalty, merge rare levels, or allow fewer pairs with graph=."

    def __init__(
        self,
        terms: Terms,
        labels: dict[str, list[str]],
        is_ordinal: bool,
        data: States,
        unobserved: dict[int, Array],
    ) -> None:
        """``labels`` has the text of each item's levels."""
        super().__init__(list(labels), data, unobserved)
        self.terms, self.labels, self.is_ordinal = terms, labels, is_ordinal
        self.n_levels = int(terms.n_levels.max())
        self.dependent = np.arange(terms.width) >= terms.n_thresholds
        self._latest: tuple[bytes, Array, Array] | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "LevelFamily":
        return LevelFamily(self.terms, self.labels, self.is_ordinal, data, unobserved)

    def with_couplings(self, is_kept: Array) -> "LevelFamily":
        """The family of just the marked couplings, without weights."""
        terms = self.terms
        terms = replace(terms, first=terms.first[is_kept], second=terms.second[is_kept])
        return LevelFamily(terms, self.labels, self.is_ordinal, self.data, self.unobserved)

    def levels_at(self, sites: Array) -> Array:
        return self.terms.n_levels[sites]

    def system(self, eta: Array, free: Array = NO_SITES) -> LevelSystem:
        # Many chains share one η.
        latest = self._latest
        if latest is None or latest[0] != eta.tobytes():
            latest = self._latest = eta.tobytes(), *self.terms.split(eta)
        return LevelSystem(
            x=self.empty_summary(),
            summary=self.empty_summary(),
            free=free,
            weights=np.empty(self.n_levels),
            n_levels=self.terms.n_levels,
            thresholds=latest[1],
            feature=self.terms.feature,
            value=self.terms.value,
            couplings=latest[2],
            pulls=np.zeros(len(self.terms.owner)),
            is_ordinal=self.is_ordinal,
        )

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        """Each way of taking sides along the couplings' leading axes, and the usual starts."""
        # A level that an item lacks has the value of its first, which wins the tie.
        terms = self.terms
        sides = [axis[terms.feature] * terms.value for axis in leading_axes(terms.split(eta)[1])]
        return [*self.from_vectors(np.argmax(sides, axis=2)), *super().far_states(eta, rng)]

    def loaded_system(self, eta: Array, state: Array, free: Array) -> LevelSystem:
        system = self.system(eta, free)
        system.x[:] = system.summary[:] = state
        system.pulls[:] = self.terms.features(system.x[None])[0] @ system.couplings
        return system

    def site_log_weights(self, eta: Array, states: Array) -> Array:
        return self.terms.log_weights(eta, self.terms.features(np.ascontiguousarray(states)))

    def rows(self, summaries: Array) -> Design:
        return LevelRows(summaries, self.terms)

    def observed_total(self) -> Array:
        # An item at its first level adds nothing.
        return self.rows(self.data * self.is_seen).total(self.weights)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        states = np.ascontiguousarray(states)
        is_observed = observed_mask(states.shape, unobserved or {})
        return LevelPseudoLikelihood(self.terms, states, is_observed)

    def exact(self) -> Exact:
        patterns = self.n_settings(self.all_sites())
        completions = sum(map(self.n_settings, self.unobserved.values()))
        if patterns + completions > MAX_PATTERNS:
            raise Unsupported(
                f"enumeration is limited to {MAX_PATTERNS:,} patterns of answers, those that "
                "complete missing ones included"
            )
        cost = (patterns + completions) * (self.terms.width + 60) ** 2 / 20
        return Exact(self._enumeration, cost, self.enumerated_completions)

    @cached_property
    def _enumeration(self) -> Normalizer:
        return Deferred(
            lambda: LogSumExp(self.rows(self.enumerated(self.data[0], self.all_sites())))
        )

    def _indicators(self) -> Array:
        """By row, item and level, whether that is the answer."""
        return (self.data[..., None] == np.arange(self.n_levels)) & self.is_seen[..., None]

    def extremes(self) -> Array:
        """Resampled rows may lack a level."""
        is_absent = self._indicators().sum(axis=0)[self.terms.has_threshold] == 0
        return np.r_[np.where(is_absent, -1.0, 0.0), np.zeros(len(self.terms.first))]

    def check_estimable(self, penalized: bool) -> None:
        refuse_too_wide(self.terms.width)
        if not penalized and (cells := self._empty_cells()):
            raise NoEstimateError(
                f"Some pairs of levels never occur together: {listing(cells, 5)}. Without a "
                "penalty their couplings have infinite estimates. Merge rare levels, or pass "
                "ridge=1."
            )

    def _empty_cells(self) -> list[str]:
        """In the tables of the pairs that have a parameter for every cell."""
        terms, indicators = self.terms, self._indicators()
        # With missing answers, rows that show only one of a pair may keep its estimate finite.
        is_judged = indicators.any(axis=2).all(axis=0) & (
            (terms.n_levels == 2) | (not self.is_ordinal)
        )
        cells = []
        pairs = np.unique(
            np.column_stack([terms.owner[terms.first], terms.owner[terms.second]]), axis=0
        )
        for a, b in pairs[is_judged[pairs].all(axis=1)]:
            table = indicators[:, a].T.astype(np.float32) @ indicators[:, b]
            one, other = self.items[a], self.items[b]
            cells += [
                f"{one}={self.labels[one][i]} with {other}={self.labels[other][j]}"
                for i, j in np.argwhere(table[: terms.n_levels[a], : terms.n_levels[b]] == 0)
            ]
        return cells
