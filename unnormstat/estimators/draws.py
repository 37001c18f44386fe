"""Draws from the model as an estimate of its normaliser, and the Monte Carlo noise in that."""

from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.objectives import LogSumExp
from unnormstat.core.problem import Problem
from unnormstat.core.rows import Rows, equal_groups

_DRAWS_PER_BLOCK = 16
_MOST_BLOCKS = 512
_WIDE = 1000


def enough_for_covariance(width: int) -> int:
    """A covariance needs far fewer draws than a mean that is to meet ``mc_tol``."""
    return max(20_000, min(200 * width, 100_000), 40 * width)


class Draws(LogSumExp):
    """log mean exp((η − ψ)·T) over draws made at ψ, from a (chain, draw, column) array.

    Pooled chains sample one distribution. Otherwise each has its own, and the results add.
    The draws of a biased chain come with ``log_weights``, as a (chain, draw) array.
    """

    def __init__(
        self,
        problem: Problem,
        psi: Array,
        draws: Array,
        log_weights: Array | None = None,
        *,
        is_pooled: bool = True,
    ) -> None:
        self._problem, self._psi, self.draws, self._is_pooled = problem, psi, draws, is_pooled
        self._log_weights = np.zeros(draws.shape[:2]) if log_weights is None else log_weights
        self.n_chains, self.length, _ = draws.shape
        rows = problem.family.rows(draws.reshape(self.n_chains * self.length, -1))
        starts = None if is_pooled else equal_groups(len(rows), self.length)
        weights = 1.0 if is_pooled else problem.family.incomplete_weights
        offsets = self._log_weights.ravel() - rows.dot(psi)
        super().__init__(rows, offsets=offsets, starts=starts, weights=weights)

    def thinned(self, size: float) -> "Draws":
        """Evenly spaced draws, at least this many if there are as many."""
        stride = int(len(self.rows) // size)
        if not self._is_pooled:
            stride = min(stride, self.length // 64)
        if stride <= 1:
            return self
        draws, log_weights = self.draws[:, ::stride], self._log_weights[:, ::stride]
        return Draws(self._problem, self._psi, draws, log_weights, is_pooled=self._is_pooled)

    @cached_property
    def _few(self) -> "Draws | None":
        few = self.thinned(enough_for_covariance(self.rows.width))
        return None if few is self else few

    def covariance(self, eta: Array) -> Array:
        if self._few is not None:
            return self._few.covariance(eta)
        return self._own_covariance if self.rows.width > _WIDE else super().covariance(eta)

    @cached_property
    def _own_covariance(self) -> Array:
        """At ψ. With this many statistics it is costly, and hardly differs near ψ."""
        rows, shares = self.rows, np.full(len(self.rows), len(self.weights) / len(self.rows))
        if self._log_weights.any():
            # Equally weighted rows are far quicker, so repeat each in proportion to its weight.
            marks = np.cumsum(self.shares(self._psi))[:-1]
            picks = np.searchsorted(marks, (np.arange(len(rows)) + 0.5) / len(rows))
            rows = self._problem.family.rows(rows.summaries[picks])
        return rows.scatter(shares, self.starts, self.weights)

    def mean_noise(self, eta: Array, time: float) -> Array:
        """The ``block_noise`` of the reweighted mean of T."""
        groups = len(self.weights)
        return block_noise(self.rows, self.row_weights(eta), self.n_chains, groups, time)

    def gain(self, time: float) -> float:
        """How many plain draws each of these is worth, for the parameter that needs the most."""
        return 1.0


def block_starts(n_draws: int, n_chains: int, time: float) -> Array:
    """Cut each chain into blocks that are long enough to be nearly independent."""
    length = n_draws // n_chains
    most = max(4, _MOST_BLOCKS // n_chains)
    per_chain = int(np.clip(length / (time * _DRAWS_PER_BLOCK), 4, most))
    within = np.linspace(0, length, per_chain + 1).astype(int)[:-1]
    return np.append((np.arange(n_chains)[:, None] * length + within).ravel(), n_draws)


def block_noise(rows: Rows, weights: Array, n_chains: int, n_groups: int, time: float) -> Array:
    """Rows R such that R'R is the variance of Σ weight·(T − its group's mean), by batch means.

    ``time`` is the autocorrelation time of the chains, in draws.
    """
    starts = block_starts(len(rows), n_chains, time)
    sums = rows.sums(weights, starts).reshape(n_groups, -1, rows.width)
    masses = np.add.reduceat(weights, starts[:-1]).reshape(n_groups, -1, 1)
    means = sums.sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    deviations = (sums - masses * means).reshape(-1, rows.width)
    blocks = sums.shape[1]
    return deviations * np.sqrt(blocks / (blocks - 1))
