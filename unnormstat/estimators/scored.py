"""Draws whose mean and covariance of T are corrected by a control variate.

The pseudo-likelihood score U has mean zero under the model, and UT' has the mean of the
pseudo-likelihood's information H. So with V the regression of T on U, the mean of V is the larger
part of the error in the draws' mean, and that of VT' less its like in H is the larger part of the
error in their covariance. Both come off the normaliser, as a quadratic in η.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.problem import Problem
from unnormstat.core.rows import Rows
from unnormstat.estimators.draws import Draws, block_noise

_ROUNDING = 1e-10
# A larger share of the covariance cannot be noise, but comes of rare events that the draws lack.
_LARGEST_CORRECTION = 0.5
_MOST_GAIN = 30.0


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
            scores = parameters.pull(theta, scores)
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
        drift = self._covariance_error @ shift
        return value - float(
            (self._mean_error + drift / 2) @ shift
        ), mean - self._mean_error - drift

    def covariance(self, eta: Array) -> Array:
        return super().covariance(eta) - self._covariance_error

    def mean_noise(self, eta: Array, time: float) -> Array:
        shift, fitted, centred = eta - self._psi, self._fitted, self._centred
        products = fitted * (centred @ shift)[:, None] + centred * (fitted @ shift)[:, None]
        corrections = Rows(fitted + products / 2 - self._expected @ shift)
        shares = np.full(len(fitted), 1 / len(fitted))
        removed = block_noise(corrections, shares, self.n_chains, 1, time)
        # The slopes were fitted to these same draws, so the residuals understate the error.
        allowance = 1 + 2 * self._n_controls * time / len(fitted)
        return (super().mean_noise(eta, time) - removed) * np.sqrt(allowance)

    def _whitener(self) -> Array:
        """W such that WW' inverts the plain covariance in θ, over the directions that vary."""
        pulled = self._problem.parameters.pull_matrix(self._theta, super().covariance(self._psi))
        scale = np.sqrt(np.diag(pulled)) + 1e-300
        variances, axes = np.linalg.eigh(pulled / scale / scale[:, None])
        varies = variances > _ROUNDING
        return axes[:, varies] / np.sqrt(variances[varies]) / scale[:, None]

    def is_sound(self) -> bool:
        """Whether the correction is small enough to be believed."""
        whitener = self._whitener()
        error = self._problem.parameters.pull_matrix(self._theta, self._covariance_error)
        shares = np.linalg.eigvalsh(whitener.T @ error @ whitener)
        return bool(len(shares) and np.abs(shares).max() < _LARGEST_CORRECTION)

    def gain(self, time: float) -> float:
        whitener = self._whitener()
        steps = whitener @ whitener.T / (np.linalg.norm(whitener, axis=1) + 1e-300)
        plain, controlled = (
            np.sum((self._problem.parameters.pull(self._theta, noise) @ steps) ** 2, axis=0).max()
            for noise in (super().mean_noise(self._psi, time), self.mean_noise(self._psi, time))
        )
        return float(plain / max(controlled, plain / _MOST_GAIN))
