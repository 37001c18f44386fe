"""The pseudo-likelihood and exact log Z of items whose fields depend on their row's covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.family import Unsupported
from unnormstat.core.objectives import Normalizer, SumOverObservations, logistic_fit
from unnormstat.items.rows import PairRows, Pairs

_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Design:
    """A row's T is that of ``pairs``, and then each covariate times each item's value."""

    pairs: Pairs
    #: (row, covariate).
    covariates: Array

    @property
    def width(self) -> int:
        return self.pairs.width + self.covariates.shape[1] * self.pairs.n_items

    def shifts(self, eta: Array) -> Array:
        """What the covariates add to the fields, as a (row, item) array."""
        return self.covariates @ eta[self.pairs.width :].reshape(-1, self.pairs.n_items)

    def split(self, eta: Array) -> tuple[Array, Array]:
        """Each row's fields, and the symmetric matrix of couplings."""
        fields, couplings = self.pairs.split(eta[: self.pairs.width])
        return fields + self.shifts(eta), couplings

    def total(self, singles: Array, products: Array) -> Array:
        """From each row's values, and the matrix of their products summed over the rows."""
        plain = self.pairs.join(singles.sum(axis=0), products)
        return np.r_[plain, (self.covariates.T @ singles).ravel()]

    def widened(self, plain: Array) -> Array:
        """Each row's T, from the part that has no covariates."""
        effects = self.covariates[:, :, None] * plain[:, None, : self.pairs.n_items]
        return np.hstack([plain, effects.reshape(len(plain), -1)])


class ExogPseudoLikelihood(SumOverObservations):
    """Every item's regression on the others and the covariates, in one or more whole tables."""

    def __init__(self, design: Design, tables: Array, is_observed: Array) -> None:
        self.n_tables, self.pairs = len(tables), design.pairs
        self.design = Design(self.pairs, np.tile(design.covariates, (len(tables), 1)))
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

    def __init__(self, design: Design, answers: Array, is_known: Array) -> None:
        self.pairs, bits = design.pairs, 1 << np.arange(design.pairs.n_items)
        keys = np.column_stack([is_known @ bits, (answers * is_known) @ bits, design.covariates])
        kinds, self._kind_of, self._counts = np.unique(
            keys, axis=0, return_inverse=True, return_counts=True
        )
        # Rows that are alike in their covariates and known answers are worked out once.
        self._masks, self._answers = kinds[:, :2].astype(np.int64).T
        self.design, self.n_kinds = Design(self.pairs, kinds[:, 2:]), len(kinds)

    @cached_property
    def _statistics(self) -> Array:
        """Of every state, in the order of its bits."""
        d = self.pairs.n_items
        states = (np.arange(2**d)[:, None] >> np.arange(d)) & 1
        return PairRows(states.astype(np.uint8), self.pairs).dense()

    def _blocks(self, eta: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some kinds of row, their log sums, and each one's distribution over the states."""
        statistics, shifts = self._statistics, self.design.shifts(eta)
        base, values = statistics @ eta[: self.pairs.width], statistics[:, : self.pairs.n_items]
        codes, size = np.arange(len(base)), max(1, _BLOCK_CELLS // len(base))
        for first in range(0, self.n_kinds, size):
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
        blocks = [statistics, *[statistics[:, : self.pairs.n_items]] * (count - 1)]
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
