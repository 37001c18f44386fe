"""The joint pseudo-likelihood of items with several levels, using its structure."""

import copy

import numpy as np
from scipy.special import log_softmax

from unnormstat.core.arrays import Array
from unnormstat.core.objectives import SumOverObservations
from unnormstat.items.potts.rows import Terms


class LevelPseudoLikelihood(SumOverObservations):
    """Every item's multinomial regression on the others, with couplings shared by each pair.

    With ``covariates``, an observation is a table of ``size`` consecutive rows.
    """

    def __init__(
        self,
        terms: Terms,
        states: Array,
        is_observed: Array,
        covariates: Array | None = None,
        size: int = 1,
    ) -> None:
        self.terms, self.states, self.weights, self.size = terms, states, is_observed * 1.0, size
        self.covariates = np.empty((len(states), 0)) if covariates is None else covariates
        self.design = np.hstack([terms.features(states), self.covariates])
        shape = self.covariates.shape[1], len(terms.owner)
        self.width = terms.width + shape[0] * shape[1]
        #: For each feature and column of the design, their product's place in T, or -1.
        self.places = np.hstack(
            [terms.product, np.arange(terms.width, self.width).reshape(shape).T]
        )

    def weighted(self, weights: Array) -> "LevelPseudoLikelihood":
        objective = copy.copy(self)
        objective.weights = self.weights * weights.repeat(self.size)[:, None]
        return objective

    def _log_chances(self, eta: Array) -> Array:
        terms, pulls = self.terms, self.design @ np.where(self.places >= 0, eta[self.places], 0.0).T
        return log_softmax(terms.split(eta)[0] + pulls[:, terms.feature] * terms.value, axis=2)

    def _residuals(self, logs: Array) -> tuple[Array, Array]:
        """By row, each indicator and each feature less its mean given the other items."""
        terms, is_chosen = self.terms, self.states[..., None] == np.arange(logs.shape[2])
        of_levels = (self.weights[..., None] * (is_chosen - np.exp(logs)))[:, terms.has_threshold]
        return of_levels, terms.features_of_levels(of_levels)

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        logs, is_used = self._log_chances(eta), self.places >= 0
        value = np.vdot(self.weights, np.take_along_axis(logs, self.states[..., None], axis=2))
        of_levels, of_features = self._residuals(logs)
        gradient = np.zeros(self.width)
        gradient[: self.terms.n_thresholds] = of_levels.sum(axis=0)
        np.add.at(gradient, self.places[is_used], (of_features.T @ self.design)[is_used])
        return float(value), gradient

    def replicate_scores(self, eta: Array) -> Array:
        of_levels, misses = self._residuals(self._log_chances(eta))
        a, b, design = self.terms.first, self.terms.second, self.design
        couplings = misses[:, a] * design[:, b] + misses[:, b] * design[:, a]
        effects = [misses * covariate[:, None] for covariate in self.covariates.T]
        return np.hstack([of_levels, couplings, *effects])

    def scores(self, eta: Array) -> Array:
        return self.replicate_scores(eta).reshape(-1, self.size, self.width).sum(axis=1)

    def information(self, eta: Array) -> Array:
        terms, chances = self.terms, np.exp(self._log_chances(eta))
        information = np.zeros((self.width,) * 2)
        for item, n_levels in enumerate(terms.n_levels):
            block = item_information(
                chances[:, item, :n_levels],
                self.weights[:, item],
                terms.own_features(item),
                self.design,
            )
            slopes = self.places[terms.owner == item].ravel()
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
