"""Each replicate's part of the likelihood's gradient: E[T | what was observed] − E T."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family
from unnormstat.core.problem import Problem
from unnormstat.core.rows import equal_groups
from unnormstat.sampling.chains import Chains

_EXACT_BUDGET = 2e10
# The noise in a mean of this many completions adds well under a per cent to a variance.
_COMPLETIONS, _SWEEPS_APART, _BURNIN = 400, 4, 100
_CELLS = 2**24


def likelihood_scores(problem: Problem, eta: Array) -> Array:
    """A row for each replicate, times its weight. E T is the rows' mean, as it is at the MLE."""
    family = problem.family
    if (of_parts := family.replicate_scores(eta, problem.run)) is not None:
        return of_parts
    if family.is_independent():
        return family.observed_pseudo_likelihood().scores(eta)
    means = np.array(family.rows(family.observed).dense(), float)
    if family.unobserved and family.is_cheap_exactly(_EXACT_BUDGET):
        for k in family.unobserved:
            problem.run.check()
            means[k] = _exact_mean(family, eta, k)
    elif family.unobserved:
        means[list(family.unobserved)] = _simulated_means(problem, eta)
    return family.weights[:, None] * (means - np.average(means, axis=0, weights=family.weights))


def _exact_mean(family: Family, eta: Array, k: int) -> Array:
    completions = (
        family.with_data(family.data[k : k + 1], {0: family.unobserved[k]}).exact().completions
    )
    assert completions is not None
    return completions.evaluate(eta)[1]


def _simulated_means(problem: Problem, eta: Array) -> Array:
    family, incomplete, parts = problem.family, list(problem.family.unobserved), []
    size = max(1, _CELLS // (_COMPLETIONS * family.observed.shape[1]))
    for first in range(0, len(incomplete), size):
        chains = Chains.completing(family, incomplete[first : first + size], problem.run)
        rows = family.rows(np.concatenate(chains.draw(eta, _COMPLETIONS, _SWEEPS_APART, _BURNIN)))
        shares = np.full(len(rows), 1 / _COMPLETIONS)
        parts.append(rows.sums(shares, equal_groups(len(rows), _COMPLETIONS)))
    return np.concatenate(parts)
