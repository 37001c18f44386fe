"""Draws from the model as an estimate of its normaliser, and the Monte Carlo noise in that."""

from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, equal_groups
from unnormstat.core.objectives import LogSumExp
from unnormstat.core.problem import Problem

_DRAWS_PER_BLOCK = 16
_MAX_BLOCKS = 512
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
        return rows.within_group_covariance(shares, self.starts, self.weights)

    def mean_noise(self, eta: Array, time: float) -> Array:
        """The ``block_noise`` of the reweighted mean of T."""
        groups = len(self.weights)
        return block_noise(self.rows, self.row_weights(eta), self.n_chains, groups, time)

    def variance_reduction(self, time: float) -> float:
        """How many plain draws each of these is worth, for the parameter that needs the most."""
        return 1.0


def block_starts(n_draws: int, n_chains: int, time: float) -> Array:
    """Cut each chain into blocks that are long enough to be nearly independent."""
    length = n_draws // n_chains
    most = max(4, _MAX_BLOCKS // n_chains)
    per_chain = int(np.clip(length / (time * _DRAWS_PER_BLOCK), 4, most))
    within = np.linspace(0, length, per_chain + 1).astype(int)[:-1]
    return np.append((np.arange(n_chains)[:, None] * length + within).ravel(), n_draws)


def block_noise(rows: Design, weights: Array, n_chains: int, n_groups: int, time: float) -> Array:
    """Rows R such that R'R is the variance of Σ weight·(T − its group's mean), by batch means.

    ``autocorrelation_time`` is the autocorrelation time of the chains, in draws.
    """
    starts = block_starts(len(rows), n_chains, time)
    sums = rows.sums(weights, starts).reshape(n_groups, -1, rows.width)
    masses = np.add.reduceat(weights, starts[:-1]).reshape(n_groups, -1, 1)
    means = sums.sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    deviations = (sums - masses * means).reshape(-1, rows.width)
    blocks = sums.shape[1]
    return deviations * np.sqrt(blocks / (blocks - 1))


# Draws whose mean and covariance of T are corrected by a control variate.
#
# The pseudo-likelihood score U has mean zero under the model, and UT' has the mean of the
# pseudo-likelihood's information H. So with V the regression of T on U, the mean of V is the larger
# part of the error in the draws' mean, and that of VT' less its like in H is the larger part of the
# error in their covariance. Both come off the normaliser, as a quadratic in η.


_ROUNDING = 1e-10
# A larger share of the covariance cannot be noise, but comes of rare events that the draws lack.
_LARGEST_CORRECTION = 0.5
_MAX_GAIN = 30.0


def _slopes(controls: Array, centred: Array) -> Array:
    """The regression of T on U."""
    sizes = np.linalg.norm(controls, axis=0) + 1e-300
    scaled = controls / sizes
    # Where U's rare large values are missing, it is nearly constant, and an intercept would
    # let the regression extrapolate wildly to U = 0.
    constant = scaled @ np.linalg.lstsq(scaled, np.ones(len(scaled)), _ROUNDING**0.5)[0]
    if constant.mean() < 0.5:
        scaled -= scaled.mean(axis=0)
    return np.linalg.lstsq(scaled, centred, _ROUNDING**0.5)[0] / sizes[:, None]


class ScoredDraws(Draws):
    """``scores`` has, for each chain and draw, U in its first row and H in the rest."""

    def __init__(
        self, problem: Problem, theta: Array, draws: Array, scores: Array, *, is_pooled: bool
    ) -> None:
        parameters = problem.parameters
        super().__init__(problem, parameters.natural(theta), draws, is_pooled=is_pooled)
        scores = scores.reshape(len(self.rows), *scores.shape[2:])
        if parameters.is_curved:
            scores = parameters.vjp(theta, scores)
        controls = scores[:, 0]
        self._theta, self._n_controls = theta, controls.shape[1]
        self._centred = self.rows.summaries - self.rows.summaries.mean(axis=0)
        slopes = _slopes(controls, self._centred)
        self._fitted = controls @ slopes
        expected = scores[:, 1:] @ slopes
        self._expected = (expected + expected.transpose(0, 2, 1)) / 2
        products = self._centred.T @ self._fitted / len(self.rows)
        self._mean_error = self._fitted.mean(axis=0)
        self._covariance_error = (products + products.T) / 2 - self._expected.mean(axis=0)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        (value, mean), shift = super().evaluate(eta), eta - self._psi
        moment_mismatch = self._covariance_error @ shift
        return value - float(
            (self._mean_error + moment_mismatch / 2) @ shift
        ), mean - self._mean_error - moment_mismatch

    def covariance(self, eta: Array) -> Array:
        return super().covariance(eta) - self._covariance_error

    def mean_noise(self, eta: Array, time: float) -> Array:
        shift, fitted, centred = eta - self._psi, self._fitted, self._centred
        products = fitted * (centred @ shift)[:, None] + centred * (fitted @ shift)[:, None]
        corrections = Design(fitted + products / 2 - self._expected @ shift)
        shares = np.full(len(fitted), 1 / len(fitted))
        removed = block_noise(corrections, shares, self.n_chains, 1, time)
        # The slopes were fitted to these same draws, so the residuals understate the error.
        allowance = 1 + 2 * self._n_controls * time / len(fitted)
        return (super().mean_noise(eta, time) - removed) * np.sqrt(allowance)

    def _whitener(self) -> Array:
        """W such that WW' inverts the plain covariance in θ, over the directions that vary."""
        pulled = self._problem.parameters.information_in_theta(
            self._theta, super().covariance(self._psi)
        )
        scale = np.sqrt(np.diag(pulled)) + 1e-300
        variances, axes = np.linalg.eigh(pulled / scale / scale[:, None])
        varies = variances > _ROUNDING
        return axes[:, varies] / np.sqrt(variances[varies]) / scale[:, None]

    def is_sound(self) -> bool:
        """Whether the correction is small enough to be believed."""
        whitener = self._whitener()
        error = self._problem.parameters.information_in_theta(self._theta, self._covariance_error)
        shares = np.linalg.eigvalsh(whitener.T @ error @ whitener)
        return bool(len(shares) and np.abs(shares).max() < _LARGEST_CORRECTION)

    def variance_reduction(self, time: float) -> float:
        whitener = self._whitener()
        steps = whitener @ whitener.T / (np.linalg.norm(whitener, axis=1) + 1e-300)
        plain, controlled = (
            np.sum((self._problem.parameters.vjp(self._theta, noise) @ steps) ** 2, axis=0).max()
            for noise in (super().mean_noise(self._psi, time), self.mean_noise(self._psi, time))
        )
        return float(plain / max(controlled, plain / _MAX_GAIN))
