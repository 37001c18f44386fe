"""The joint pseudo-likelihood of items with several levels, using its structure."""

import copy

import numpy as np
from scipy.special import log_softmax

from unnormstat.core.arrays import Array
from unnormstat.core.objectives import SumOverObservations
from unnormstat.items.potts.rows import Terms


class LevelPseudoLikelihood(SumOverObservations):
    """Every item's multinomial regression on the others, with couplings shared by each pair."""

    def __init__(self, terms: Terms, states: Array, is_observed: Array) -> None:
        self.terms, self.states, self.features = terms, states, terms.features(states)
        self.weights = is_observed.astype(float)

    def weighted(self, weights: Array) -> "LevelPseudoLikelihood":
        objective = copy.copy(self)
        objective.weights = self.weights * weights[:, None]
        return objective

    def _log_chances(self, eta: Array) -> Array:
        return log_softmax(self.terms.log_weights(eta, self.features), axis=2)

    def _residuals(self, logs: Array) -> tuple[Array, Array]:
        """By row, each indicator and each feature less its mean given the other items."""
        terms, is_chosen = self.terms, self.states[..., None] == np.arange(logs.shape[2])
        of_levels = (self.weights[..., None] * (is_chosen - np.exp(logs)))[:, terms.has_threshold]
        # The levels of one feature are consecutive.
        starts = np.searchsorted(terms.feature[terms.has_threshold], np.arange(len(terms.owner)))
        return of_levels, np.add.reduceat(of_levels * terms.value[terms.has_threshold], starts, 1)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        logs = self._log_chances(eta)
        value = np.vdot(self.weights, np.take_along_axis(logs, self.states[..., None], axis=2))
        of_levels, of_features = self._residuals(logs)
        products = of_features.T @ self.features
        couplings = (products + products.T)[self.terms.first, self.terms.second]
        return float(value), np.r_[of_levels.sum(axis=0), couplings]

    def scores(self, eta: Array) -> Array:
        of_levels, misses = self._residuals(self._log_chances(eta))
        a, b, features = self.terms.first, self.terms.second, self.features
        return np.hstack([of_levels, misses[:, a] * features[:, b] + misses[:, b] * features[:, a]])

    def information(self, eta: Array) -> Array:
        terms, chances = self.terms, np.exp(self._log_chances(eta))
        information = np.zeros((terms.width,) * 2)
        for item, n_levels in enumerate(terms.n_levels):
            block = item_information(
                chances[:, item, :n_levels],
                self.weights[:, item],
                terms.own_features(item),
                self.features,
            )
            slopes = terms.product[terms.owner == item].ravel()
            places = np.r_[slopes, terms.threshold[item, 1:n_levels]]
            used = np.flatnonzero(places >= 0)
            information[np.ix_(places[used], places[used])] += block[np.ix_(used, used)]
        return information


def item_information(chances: Array, weights: Array, own: Array, design: Array) -> Array:
    """Of one item's regression: a slope for each ``own`` feature and column, then its thresholds.

    ``chances`` has a row for each observation, and ``own`` one for each level.
    """
    indicators = np.eye(len(own))[:, 1:]
    means = chances @ own
    # The covariance of each own feature with whatever is a function of the level.
    spreads = [
        weights[:, None] * chances * (own[:, f] - means[:, [f]]) for f in range(own.shape[1])
    ]
    blocks: list[list[Array]] = [[] for _ in spreads]
    for f, spread in enumerate(spreads):
        blocks[f] += [blocks[g][f] for g in range(f)]
        blocks[f] += [design.T * (spread @ other) @ design for other in own.T[f:]]
        blocks[f].append(design.T @ (spread @ indicators))
    shares = chances[:, 1:]
    among_levels = np.diag(weights @ shares) - shares.T * weights @ shares
    return np.block([*blocks, [*(row[-1].T for row in blocks), among_levels]])
