"""The estimators' own equations on an enumerated ``Space``, for sites with any number of values."""

import numpy as np
from scipy import optimize

from tests.support.seams import inside
from unnormstat.core.random import Streams
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations.base import perturbation_for


def _states(space):
    """Each outcome as a row of values, and the share of the data that it makes up."""
    states = np.array([inside(space.model).state(outcome) for outcome in space.outcomes])
    return states, (space.model.spec.family.data[:, None] == states).all(axis=2).mean(axis=0)


def _gibbs_moves(space, states):
    """From the parameters to each site's (outcome, outcome) matrix of Gibbs updates."""
    differs = states[:, None] != states
    reachable = np.moveaxis(differs.sum(axis=2, keepdims=True) == differs, 2, 0)

    def moves(params):
        weights = reachable * space.probabilities(params)
        return weights / weights.sum(axis=2, keepdims=True)

    return moves


def cd_root(space, updates):
    """The root of CD's equation, with this many Gibbs updates at random sites."""
    states, shares = _states(space)
    moves = _gibbs_moves(space, states)

    def equation(params):
        step, after = moves(params).mean(axis=0), shares
        for _ in range(updates):
            after = after @ step
        return (shares - after) @ space.statistics

    return optimize.fsolve(equation, np.zeros(space.statistics.shape[1]))


def pseudo_likelihood_maximum(space):
    """The score of the pseudo-likelihood is CD's equation with one update."""
    return cd_root(space, updates=1)


def ed_scores(space, truth, perturbation):
    """ED's mean score over all data, in Monte Carlo errors, at the truth and off it."""
    family, truth, streams = space.model.spec.family, np.array(truth), Streams(1)
    states, chances = _states(space)[0], space.probabilities(truth)
    equation = Discrepancy(family, perturbation_for(family, perturbation), truth / 2, 3, 1.0)

    def mean_score(eta):
        means = [
            chances @ equation.draw(eta, states, np.ones(len(states)), 20, streams.new(), 20)[0]
            for _ in range(16)
        ]
        return np.mean(means, axis=0) / (np.std(means, axis=0, ddof=1) / 4 + 1e-12)

    return mean_score(truth), mean_score(truth + 0.3)
