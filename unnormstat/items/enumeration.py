"""The exact log Z of rows whose fields depend on their covariates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from unnormstat._jit.intrinsics import checkpoint
from unnormstat.core.arrays import Array
from unnormstat.core.objectives import Normalizer
from unnormstat.items.layout import ItemLayout

_BLOCK_CELLS = 2**21


class RowEnumeration(Normalizer):
    """The sum over weighted rows of log Σ exp(η·T), over the states that agree with the known."""

    def __init__(
        self, layout: ItemLayout, covariates: Array, weights: Array, answers: Array, is_known: Array
    ) -> None:
        # A state's code has a few bits for each item.
        spans = 2 ** np.ceil(np.log2(layout.levels)).astype(np.int64)
        self.layout, self._places = layout, np.cumprod(spans) // spans
        masks, codes = is_known @ (self._places * (spans - 1)), (answers * is_known) @ self._places
        keys = np.column_stack([masks, codes, covariates])
        kinds, self._kind_of = np.unique(keys, axis=0, return_inverse=True)
        self._counts = np.bincount(self._kind_of.ravel(), weights)
        # Rows that are alike in their covariates and known answers are worked out once.
        self._masks, self._answers = kinds[:, :2].astype(np.int64).T
        self.covariates, self.n_kinds = kinds[:, 2:], len(kinds)

    @cached_property
    def _states(self) -> Array:
        n_levels = self.layout.levels
        return np.indices(n_levels.tolist(), np.uint8).reshape(len(n_levels), -1).T

    @cached_property
    def _statistics(self) -> Array:
        return self.layout.design(self._states).dense()

    def _blocks(self, eta: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some kinds of row, their log sums, and each one's distribution over the states."""
        statistics, shifts = self._statistics, self.layout.shifts(eta, self.covariates)
        base, values = statistics @ eta[: self.layout.width], self.layout.features_in(statistics)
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
        return log_sums, self.layout.widened(means, self.covariates)

    def by_row(self, eta: Array) -> tuple[Array, Array]:
        """Each row's log sum and mean of T."""
        log_sums, means = self._by_kind(eta)
        return log_sums[self._kind_of.ravel()], means[self._kind_of.ravel()]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        log_sums, means = self._by_kind(eta)
        return float(self._counts @ log_sums), self._counts @ means

    def covariance(self, eta: Array) -> Array:
        # T comes in blocks, each a multiplier that is fixed in a row times statistics of the state.
        multipliers = np.column_stack([np.ones(self.n_kinds), self.covariates])
        statistics, count = self._statistics, multipliers.shape[1]
        blocks = [statistics, *[self.layout.features_in(statistics)] * (count - 1)]
        products = np.einsum("k,ka,kb->abk", self._counts, multipliers, multipliers)
        masses, plain_means = np.zeros((count, count, len(statistics))), []
        for some, _, chances in self._blocks(eta):
            masses += products[:, :, some] @ chances
            plain_means.append(chances @ statistics)
        second = [
            [blocks[a].T * masses[a, b] @ blocks[b] for b in range(count)] for a in range(count)
        ]
        means = self.layout.widened(np.concatenate(plain_means), self.covariates)
        return np.block(second) - means.T * self._counts @ means
