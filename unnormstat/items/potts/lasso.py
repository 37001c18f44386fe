"""The eLasso for items with several levels.

Each item gets a lasso on the others' features: an adjacent-category logit if it is ordinal, and a
multinomial logit if it is nominal. The path and the extended BIC are those of ``items/lasso.py``.
"""

import numpy as np
from scipy.special import softmax

from unnormstat.core.arrays import Array
from unnormstat.core.run import Run
from unnormstat.items.lasso import LassoPath
from unnormstat.items.potts.pseudo import item_information
from unnormstat.items.potts.rows import Terms


def too_rare_features(features: Array, counts: Array) -> Array:
    """Marks the features that leave their commonest value in fewer than two rows."""
    commonest = [np.bincount(column.astype(np.int64), counts).max() for column in features.T]
    return counts.sum() - np.array(commonest) < 2


def level_lasso(
    states: Array, counts: Array, terms: Terms, gamma: float, rule: str, run: Run
) -> Array:
    """The thresholds and couplings, from rows that each occur ``counts`` times."""
    features = terms.features(states)
    takes_part = ~too_rare_features(features, counts)
    means = counts @ features / counts.sum()
    spreads = np.where(takes_part, np.sqrt(counts @ (features - means) ** 2 / counts.sum()), 1.0)
    design = (features - means) / spreads
    is_candidate = (terms.product >= 0) & np.outer(takes_part, takes_part)

    def select(item: int) -> tuple[Array, Array]:
        # Resampled rows may lack some levels.
        levels, answers = np.unique(states[:, item], return_inverse=True)
        own, is_own = terms.own_features(item), terms.owner == item
        regression = _Regression(design, counts, answers, own[levels], is_candidate[is_own])
        slopes, intercepts = regression.split(regression.best_on_path(gamma, run)[0])
        logs = np.full(len(own), -np.inf)
        logs[levels] = intercepts - own[levels] @ (slopes / spreads @ means)
        return slopes / spreads, logs[1:] - logs[0] if levels[0] == 0 else np.full(
            len(own) - 1, np.inf
        )

    found = run.map(select, range(states.shape[1]), design.size * len(terms.owner))
    slopes, thresholds = (np.concatenate(parts) for parts in zip(*found, strict=True))
    # A regression selects an item if it gives any of that item's features a slope.
    selects = np.zeros((states.shape[1],) * 2, bool)
    rows, columns = np.nonzero(slopes)
    selects[terms.owner[rows], terms.owner[columns]] = True
    is_edge = selects & selects.T if rule == "and" else selects | selects.T
    a, b = terms.first, terms.second
    couplings = np.where(
        is_edge[terms.owner[a], terms.owner[b]], (slopes + slopes.T)[a, b] / 2, 0.0
    )
    return np.r_[thresholds, couplings]


class _Regression(LassoPath):
    """One item's: a slope for each of its ``own`` features and each column, then its intercepts."""

    def __init__(
        self, design: Array, counts: Array, answers: Array, own: Array, is_candidate: Array
    ) -> None:
        self.design, self.counts, self.own = design, counts, own
        self.is_candidate = is_candidate.reshape(1, -1)
        # A row for each level, since numpy sums over a short last axis very slowly.
        self.chosen = np.equal.outer(np.arange(len(own)), answers) * counts
        totals = self.chosen.sum(axis=1)
        self.coefs = np.r_[np.zeros(is_candidate.size), np.log(totals[1:] / totals[0])][None]
        self.losses, self.gradients = self._evaluate(np.zeros(1, int), self.coefs)
        self.hessians = np.empty((1, self.coefs.size, self.coefs.size))
        self._renew_hessian(0)

    def split(self, coefs: Array) -> tuple[Array, Array]:
        n_slopes = self.is_candidate.size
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
