"""Lasso regressions of items, each tuned by the extended BIC.

A regression minimises −ℓ + λ Σ|slope|, on columns of unit variance, along a falling path of λ. The
λ kept has the least −2ℓ + k·log N + 2γk·log(candidates), with k nonzero slopes. It is a logistic
regression for a binary item, an adjacent-category logit for an ordinal one, and a multinomial
logit for a nominal one.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import softmax

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError
from unnormstat.core.run import Run
from unnormstat.items.kernels.levels import item_information

#: Each λ as a share of the smallest that zeroes every slope.
_PATH = np.logspace(0, -4, 100)
#: glmnet's path for fewer rows than predictors, where a small λ would fit the data perfectly.
_SHORT_PATH = np.logspace(0, -2, 100)
# A squared distance to the minimum, in standard errors.
_THERE = 1e-6
# A Hessian costs as much as ten steps, so an old one is used until the steps get slow.
_STEPS_PER_HESSIAN = 5
_MAX_STEPS = 400
_MAX_PASSES = 2000
# As in glmnet, a path ends once a further λ explains almost nothing, or almost nothing is left.
_MIN_GAIN, _SATURATED = 1e-5, 0.999


class LassoPath(ABC):
    """Some regressions on their way down the path. Each array but ``counts`` has a row for each."""

    counts: Array
    #: For each coefficient, the factor in its price: 0 if it is always fitted, and inf if never.
    prices: Array
    coefs: Array
    losses: Array
    gradients: Array
    hessians: Array

    @abstractmethod
    def _evaluate(self, which: Array, coefs: Array) -> tuple[Array, Array]:
        """−ℓ and the gradient of ℓ, for these regressions."""

    @abstractmethod
    def _renew_hessian(self, k: int) -> None:
        """Bring regression k's entry of ``hessians`` up to date."""

    def best_on_path(self, gamma: float, run: Run) -> Array:
        is_candidate = (self.prices > 0) & np.isfinite(self.prices)
        n_candidates = np.maximum(is_candidate.sum(axis=1), 1)
        price = np.log(self.counts.sum()) + 2 * gamma * np.log(n_candidates)
        factors, scales = np.where(is_candidate, self.prices, 0.0), np.sqrt(self.prices)
        # No gradient is as large as this stand-in for an infinite penalty.
        self._minimize(np.arange(len(price)), np.where(self.prices > 0, 1e100, 0.0))
        largest = np.abs(self.gradients / np.where(is_candidate, scales, np.inf)).max(axis=1)
        null, best, least_ebic = self.losses.copy(), self.coefs.copy(), 2 * self.losses
        is_live = largest > 1e-9
        paths = np.where(self.counts.sum() < n_candidates[:, None], _SHORT_PATH, _PATH)
        for shares in paths.T[1:]:
            run.check()
            before, penalties = self.losses.copy(), np.sqrt(factors) * (shares * largest)[:, None]
            self._minimize(np.flatnonzero(is_live), np.where(np.isinf(scales), 1e100, penalties))
            ebic = 2 * self.losses + price * (factors * (self.coefs != 0)).sum(axis=1)
            is_better = ebic < least_ebic
            best[is_better], least_ebic[is_better] = self.coefs[is_better], ebic[is_better]
            explained = null - self.losses
            is_live &= before - self.losses >= _MIN_GAIN * explained
            is_live &= explained < _SATURATED * null
        return best

    def _minimize(self, which: Array, penalties: Array) -> None:
        """Proximal Newton steps, from the minimum at the previous λ."""
        for step in range(1, _MAX_STEPS):
            if step % _STEPS_PER_HESSIAN == 0:
                for k in which:
                    self._renew_hessian(k)
            targets, slopes = self.coefs.copy(), self.gradients.copy()
            _descend_coordinates(which, self.hessians, penalties, slopes, targets)
            distances = ((targets - self.coefs) * (self.gradients - slopes)).sum(axis=1)
            which = which[distances[which] > _THERE]
            if not len(which):
                return
            self._move_towards(which, targets, penalties)
        raise EstimationError("The lasso did not converge. Remove very rare or duplicated items.")

    def _move_towards(self, which: Array, targets: Array, penalties: Array) -> None:
        """Halve each step until its penalised loss falls."""
        for _ in range(40):
            losses, gradients = self._evaluate(which, targets[which])
            growth = ((np.abs(targets) - np.abs(self.coefs)) * penalties).sum(axis=1)
            falls = losses + growth[which] <= self.losses[which] * (1 + 1e-12)
            moved, which = which[falls], which[~falls]
            self.coefs[moved] = targets[moved]
            self.losses[moved], self.gradients[moved] = losses[falls], gradients[falls]
            if not len(which):
                return
            targets[which] = (targets[which] + self.coefs[which]) / 2


class LogisticPaths(LassoPath):
    """Logistic regressions on one design, whose last column is the intercept's."""

    def __init__(self, design: Array, counts: Array, outcomes: Array, prices: Array) -> None:
        self.design, self.counts = design, counts
        self.prices = np.pad(prices, ((0, 0), (0, 1)))
        self.weighted, self.single_design = design * counts[:, None], design.astype(np.float32)
        self.totals = outcomes @ self.weighted
        shares = self.totals[:, -1] / counts.sum()
        self.coefs = np.zeros_like(self.totals)
        self.coefs[:, -1] = np.log(shares / (1 - shares))
        self.losses, self.gradients = self._evaluate(np.arange(len(shares)), self.coefs)
        self.hessians = (shares * (1 - shares))[:, None, None] * (design.T @ self.weighted)
        # A column that is constant in these rows has no curvature.
        self.hessians += 1e-9 * np.eye(design.shape[1])

    def _evaluate(self, which: Array, coefs: Array) -> tuple[Array, Array]:
        odds = coefs @ self.design.T
        np.exp(np.minimum(odds, 700.0, out=odds), out=odds)
        normalizers = odds + 1.0
        chances = np.divide(odds, normalizers, out=odds)
        log_sums = np.log(normalizers, out=normalizers) @ self.counts
        totals = self.totals[which]
        return log_sums - (coefs * totals).sum(axis=1), totals - chances @ self.weighted

    def _renew_hessian(self, k: int) -> None:
        """In single precision, since it only guides the steps, and so a little damped."""
        small = np.exp(-np.abs(self.design @ self.coefs[k]) / 2)
        spreads = np.sqrt(self.counts) * np.maximum(small / (1 + small**2), 1e-6)
        scaled = self.single_design * spreads.astype(np.float32)[:, None]
        self.hessians[k] = scaled.T @ scaled * (1 + 1e-5 * np.eye(scaled.shape[1]))
        self.hessians[k] += 1e-9 * np.eye(scaled.shape[1])


@kernel
def _descend_coordinates(
    which: Array, hessians: Array, penalties: Array, gradients: Array, coefs: Array
) -> None:
    """Minimise each penalised quadratic model, updating its coefficients and gradient in place.

    Each coordinate in turn takes its soft-thresholded minimum. ``gradient`` is kept equal to the
    model's unpenalised slope at ``coef``, so a coordinate that stays at zero costs almost nothing.
    """
    for k in which:
        gradient, coef = gradients[k], coefs[k]
        for _ in range(_MAX_PASSES):
            largest = 0.0
            for j in range(len(coef)):
                row = hessians[k, j]
                pull = gradient[j] + row[j] * coef[j]
                excess = abs(pull) - penalties[k, j]
                change = (np.copysign(excess, pull) / row[j] if excess > 0 else 0.0) - coef[j]
                if change != 0.0:
                    coef[j] += change
                    largest = max(largest, row[j] * change**2)
                    for other in range(len(row)):
                        gradient[other] -= change * row[other]
            if largest < _THERE / 1000:
                break


class MultinomialPath(LassoPath):
    """One item's: a slope for each of its ``own`` features and each column, then its intercepts."""

    def __init__(
        self, design: Array, counts: Array, answers: Array, own: Array, prices: Array
    ) -> None:
        self.design, self.counts, self.own = design, counts, own
        self.prices = np.r_[prices.ravel(), np.zeros(len(own) - 1)][None]
        # A row for each level, since numpy sums over a short last axis very slowly.
        self.chosen = np.equal.outer(np.arange(len(own)), answers) * counts
        totals = self.chosen.sum(axis=1)
        self.coefs = np.r_[np.zeros(prices.size), np.log(totals[1:] / totals[0])][None]
        self.losses, self.gradients = self._evaluate(np.zeros(1, int), self.coefs)
        self.hessians = np.empty((1, self.coefs.size, self.coefs.size))
        self._renew_hessian(0)

    def split(self, coefs: Array) -> tuple[Array, Array]:
        n_slopes = self.own.shape[1] * self.design.shape[1]
        return coefs[:n_slopes].reshape(self.own.shape[1], -1), np.r_[0.0, coefs[n_slopes:]]

    def _log_weights(self, coefs: Array) -> Array:
        slopes, intercepts = self.split(coefs)
        return self.own @ slopes @ self.design.T + intercepts[:, None]

    def _evaluate(self, which: Array, coefs: Array) -> tuple[Array, Array]:
        logs = self._log_weights(coefs[0])
        logs -= logs.max(axis=0)
        weights = np.exp(logs)
        normalizers = weights.sum(axis=0)
        residuals = self.chosen - weights * (self.counts / normalizers)
        gradient = np.r_[(self.own.T @ residuals @ self.design).ravel(), residuals.sum(axis=1)[1:]]
        loss = self.counts @ np.log(normalizers) - np.vdot(self.chosen, logs)
        return np.array([loss]), gradient[None]

    def _renew_hessian(self, k: int) -> None:
        """A little damped, since it only guides the steps, and a constant column has none."""
        chances = softmax(self._log_weights(self.coefs[0]), axis=0).T
        hessian = item_information(chances, self.counts, self.own, self.design)
        self.hessians[0] = hessian + np.diag(1e-5 * np.diag(hessian) + 1e-9)
