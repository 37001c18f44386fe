"""The pseudo-likelihood and exact log Z of items whose fields depend on their row's covariates."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from unnormstat._jit.intrinsics import checkpoint
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.family import Unsupported
from unnormstat.core.objectives import Normalizer, SumOverObservations, logistic_fit
from unnormstat.items.rows import PairRows, Pairs

_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class RowDesign(ABC):
    """A row's T is that of ``pairs``, and then each covariate times each of the items' features."""

    pairs: Any
    #: (row, covariate).
    covariates: Array

    @property
    @abstractmethod
    def n_levels(self) -> Array:
        """Of each item."""

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def rows(self, states: Array) -> Design:
        """The part of each state's T that has no covariates."""

    @abstractmethod
    def features(self, plain: Array) -> Array:
        """Each row's features, from that part."""

    @property
    def width(self) -> int:
        return self.pairs.width + self.covariates.shape[1] * self.n_features

    def shifts(self, eta: Array) -> Array:
        """What the covariates add to the fields, as a (row, feature) array."""
        return self.covariates @ eta[self.pairs.width :].reshape(-1, self.n_features)

    def widened(self, plain: Array) -> Array:
        """Each row's T, from the part that has no covariates."""
        effects = self.covariates[:, :, None] * self.features(plain)[:, None]
        return np.hstack([plain, effects.reshape(len(plain), -1)])


@dataclass(frozen=True)
class CovariateDesign(RowDesign):
    """For binary items, whose features are their values."""

    pairs: Pairs

    @property
    def n_levels(self) -> Array:
        return np.full(self.pairs.n_items, 2)

    @property
    def n_features(self) -> int:
        return self.pairs.n_items

    def rows(self, states: Array) -> Design:
        return PairRows(states, self.pairs)

    def features(self, plain: Array) -> Array:
        return plain[:, : self.pairs.n_items]

    def split(self, eta: Array) -> tuple[Array, Array]:
        """Each row's fields, and the symmetric matrix of couplings."""
        fields, couplings = self.pairs.split(eta[: self.pairs.width])
        return fields + self.shifts(eta), couplings

    def total(self, singles: Array, products: Array) -> Array:
        """From each row's values, and the matrix of their products summed over the rows."""
        plain = self.pairs.join(singles.sum(axis=0), products)
        return np.r_[plain, (self.covariates.T @ singles).ravel()]


class ExogPseudoLikelihood(SumOverObservations):
    """Every item's regression on the others and the covariates, in one or more whole tables."""

    def __init__(self, design: CovariateDesign, tables: Array, is_observed: Array) -> None:
        self.n_tables, self.pairs = len(tables), design.pairs
        self.design = CovariateDesign(self.pairs, np.tile(design.covariates, (len(tables), 1)))
        states = tables.reshape(-1, self.pairs.n_items)
        self.values, self.signs = self.pairs.values(states), 2.0 * states - 1.0
        self.is_observed, self.rise = is_observed.reshape(states.shape) * 1.0, 1.0 - self.pairs.off

    def _fit(self, eta: Array) -> tuple[float, Array]:
        fields, couplings = self.design.split(eta)
        log_odds = self.rise * (fields + self.values @ couplings)
        return logistic_fit(log_odds, self.signs, self.is_observed)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, misses = self._fit(eta)
        residuals = self.rise * self.is_observed * self.signs * misses
        products = residuals.T @ self.values
        return value, self.design.total(residuals, products + products.T)

    def replicate_scores(self, eta: Array) -> Array:
        residuals = self.rise * self.is_observed * self.signs * self._fit(eta)[1]
        return self.design.widened(self.pairs.scores(residuals, self.values))

    def scores(self, eta: Array) -> Array:
        return self.replicate_scores(eta).reshape(self.n_tables, -1, len(eta)).sum(axis=1)

    def weighted(self, weights: Array) -> SumOverObservations:
        raise Unsupported("rows with covariates take no weights")

    def information(self, eta: Array) -> Array:
        misses, covariates = self._fit(eta)[1], self.design.covariates
        spreads = self.rise * np.sqrt(self.is_observed * misses * (1.0 - misses))
        effects = np.arange(self.pairs.width, len(eta)).reshape(-1, self.pairs.n_items)
        information = np.zeros((len(eta),) * 2)
        for item, index in enumerate(self.pairs.index):
            columns = np.hstack([self.values, covariates])
            columns[:, item] = 1.0
            statistics = np.r_[index, effects[:, item]]
            used = statistics >= 0
            scaled = columns[:, used] * spreads[:, [item]]
            information[np.ix_(statistics[used], statistics[used])] += scaled.T @ scaled
        return information


class RowEnumeration(Normalizer):
    """The sum over the rows of log Σ exp(η·T), over the states that agree with what is known."""

    def __init__(self, design: RowDesign, answers: Array, is_known: Array) -> None:
        # A state's code has a few bits for each item.
        spans = 2 ** np.ceil(np.log2(design.n_levels)).astype(np.int64)
        self.pairs, self._places = design.pairs, np.cumprod(spans) // spans
        masks, codes = is_known @ (self._places * (spans - 1)), (answers * is_known) @ self._places
        keys = np.column_stack([masks, codes, design.covariates])
        kinds, self._kind_of, self._counts = np.unique(
            keys, axis=0, return_inverse=True, return_counts=True
        )
        # Rows that are alike in their covariates and known answers are worked out once.
        self._masks, self._answers = kinds[:, :2].astype(np.int64).T
        self.design, self.n_kinds = replace(design, covariates=kinds[:, 2:]), len(kinds)

    @cached_property
    def _states(self) -> Array:
        n_levels = self.design.n_levels
        return np.indices(n_levels.tolist(), np.uint8).reshape(len(n_levels), -1).T

    @cached_property
    def _statistics(self) -> Array:
        return self.design.rows(self._states).dense()

    def _blocks(self, eta: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some kinds of row, their log sums, and each one's distribution over the states."""
        statistics, shifts = self._statistics, self.design.shifts(eta)
        base, values = statistics @ eta[: self.pairs.width], self.design.features(statistics)
        codes, size = self._states @ self._places, max(1, _BLOCK_CELLS // len(base))
        for first in range(0, self.n_kinds, size):
            checkpoint()
            some = slice(first, first + size)
            energies = base + shifts[some] @ values.T
            if self._masks[some].any():
                energies[codes & self._masks[some, None] != self._answers[some, None]] = -np.inf
            log_sums = logsumexp(energies, axis=1)
            yield some, log_sums, np.exp(energies - log_sums[:, None])

    def _by_kind(self, eta: Array) -> tuple[Array, Array]:
        parts = [
            (log_sums, chances @ self._statistics) for _, log_sums, chances in self._blocks(eta)
        ]
        log_sums, means = (np.concatenate(part) for part in zip(*parts, strict=True))
        return log_sums, self.design.widened(means)

    def by_row(self, eta: Array) -> tuple[Array, Array]:
        """Each row's log sum and mean of T."""
        log_sums, means = self._by_kind(eta)
        return log_sums[self._kind_of.ravel()], means[self._kind_of.ravel()]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        log_sums, means = self._by_kind(eta)
        return float(self._counts @ log_sums), self._counts @ means

    def covariance(self, eta: Array) -> Array:
        # T comes in blocks, each a multiplier that is fixed in a row times statistics of the state.
        multipliers = np.column_stack([np.ones(self.n_kinds), self.design.covariates])
        statistics, count = self._statistics, multipliers.shape[1]
        blocks = [statistics, *[self.design.features(statistics)] * (count - 1)]
        products = np.einsum("k,ka,kb->abk", self._counts, multipliers, multipliers)
        masses, plain_means = np.zeros((count, count, len(statistics))), []
        for some, _, chances in self._blocks(eta):
            masses += products[:, :, some] @ chances
            plain_means.append(chances @ statistics)
        second = [
            [blocks[a].T * masses[a, b] @ blocks[b] for b in range(count)] for a in range(count)
        ]
        means = self.design.widened(np.concatenate(plain_means))
        return np.block(second) - means.T * self._counts @ means
