"""The eLasso (van Borkulo et al. 2014): a logistic lasso for each item, tuned by the extended BIC.

Each item's regression on the others minimises −ℓ + λ Σ|slope|, on columns of unit variance, along
a falling path of λ. The λ kept has the least −2ℓ + k·log N + 2γk·log(candidates), with k nonzero
slopes. All the regressions share one design, so a block of them moves together by matrix products.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import logit

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError
from unnormstat.core.run import Run
from unnormstat.items.rows import Pairs

#: Each λ as a share of the smallest that zeroes every slope.
_PATH = np.logspace(0, -4, 100)
#: glmnet's path for fewer rows than predictors, where a small λ would fit the data perfectly.
_SHORT_PATH = np.logspace(0, -2, 100)
_ITEMS_PER_BLOCK = 25
# A squared distance to the minimum, in standard errors.
_THERE = 1e-6
# A Hessian costs as much as ten steps, so an old one is used until the steps get slow.
_STEPS_PER_HESSIAN = 5
_MAX_STEPS = 400
_MAX_PASSES = 2000
# As in glmnet, a path ends once a further λ explains almost nothing, or almost nothing is left.
_MIN_GAIN, _SATURATED = 1e-5, 0.999


def is_too_rare(states: Array, freq_weights: Array) -> Array:
    """Marks the items that show one of their values less than twice, which glmnet refuses.

    Two items endorsed by the same single row would otherwise get a huge coupling.
    """
    n_on = freq_weights @ states
    return np.asarray(np.minimum(n_on, freq_weights.sum() - n_on) < 2)


def elasso(
    states: Array, freq_weights: Array, pairs: Pairs, gamma: float, rule: str, run: Run
) -> Array:
    """h and J in the 0/1 coding. An item that ``is_too_rare`` gets no couplings."""
    rows, counts = _distinct_rows(states, freq_weights)
    means = counts @ rows / counts.sum()
    takes_part = ~is_too_rare(rows, counts)
    spreads = np.where(takes_part, np.sqrt(means * (1 - means)), 1.0)
    design = np.column_stack([(rows - means) / spreads, np.ones(len(rows))])
    is_candidate = (pairs.index >= pairs.n_items) & takes_part

    def select(items: Array) -> Array:
        regressions = _Regressions(design, counts, rows.T[items], is_candidate[items])
        return regressions.best_on_path(gamma, run)

    scaled = np.zeros((pairs.n_items, pairs.n_items + 1))
    scaled[:, -1] = logit(means)
    items = np.flatnonzero(takes_part)
    blocks = [items[k : k + _ITEMS_PER_BLOCK] for k in range(0, len(items), _ITEMS_PER_BLOCK)]
    if blocks:
        scaled[items] = np.vstack(run.map(select, blocks, design.size * len(items)))
    slopes = scaled[:, :-1] / spreads
    one, other = slopes[pairs.first, pairs.second], slopes[pairs.second, pairs.first]
    is_kept = ((one != 0) & (other != 0)) | (rule == "or")
    return np.r_[scaled[:, -1] - slopes @ means, np.where(is_kept, (one + other) / 2, 0.0)]


def _distinct_rows(states: Array, freq_weights: Array) -> tuple[Array, Array]:
    packed = np.ascontiguousarray(np.packbits(states, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return states[firsts], np.bincount(kinds, freq_weights)


class LassoPath(ABC):
    """Some regressions on their way down the path. Each array but ``counts`` has a row for each."""

    counts: Array
    #: Marks the slopes that may be nonzero. The coefficients are all the slopes, then intercepts.
    is_candidate: Array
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
        n_slopes = self.is_candidate.shape[1]
        n_candidates = np.maximum(self.is_candidate.sum(axis=1), 1)
        price = np.log(self.counts.sum()) + 2 * gamma * np.log(n_candidates)
        largest = np.abs(self.gradients[:, :n_slopes] * self.is_candidate).max(axis=1)
        null, best, least_ebic = self.losses.copy(), self.coefs.copy(), 2 * self.losses
        is_live = largest > 1e-9
        paths = np.where(self.counts.sum() < n_candidates[:, None], _SHORT_PATH, _PATH)
        for shares in paths.T[1:]:
            run.check()
            before, penalties = self.losses.copy(), np.zeros_like(self.coefs)
            # No gradient is as large as this stand-in for an infinite penalty.
            penalties[:, :n_slopes] = np.where(
                self.is_candidate, (shares * largest)[:, None], 1e100
            )
            self._minimize(np.flatnonzero(is_live), penalties)
            ebic = 2 * self.losses + price * np.count_nonzero(self.coefs[:, :n_slopes], axis=1)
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


class _Regressions(LassoPath):
    """Logistic regressions on one design, whose last column is the intercept's."""

    def __init__(self, design: Array, counts: Array, outcomes: Array, is_candidate: Array) -> None:
        self.design, self.counts, self.is_candidate = design, counts, is_candidate
        self.weighted, self.single_design = design * counts[:, None], design.astype(np.float32)
        self.totals = outcomes @ self.weighted
        shares = self.totals[:, -1] / counts.sum()
        self.coefs = np.zeros_like(self.totals)
        self.coefs[:, -1] = np.log(shares / (1 - shares))
        self.losses, self.gradients = self._evaluate(np.arange(len(shares)), self.coefs)
        self.hessians = (shares * (1 - shares))[:, None, None] * (design.T @ self.weighted)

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
