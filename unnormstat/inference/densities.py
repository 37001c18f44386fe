"""The log-likelihood of each observation: the log of its weight, less log Z."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.problem import Problem
from unnormstat.inference.partition import LogPartition
from unnormstat.sampling.discrete import DiscreteFamily

#: A model's way to simulate log Σ exp(η·T) over the completions of a problem's data.
Completions: TypeAlias = Callable[[Problem, Array], LogPartition]

_MOST_ENUMERATED, _EXACT_BUDGET = 2**14, 1e9
# Half of what stands in for one step of a statistic whose coefficient is infinite.
_IMPOSSIBLE = 500.0


def log_densities(
    fitted: Problem, other: Problem, params: Array, llf: float, log_completions: Completions
) -> Array:
    """Of the data of ``other``. log Z comes from ``llf``, so the fitted data's add up to it."""
    parameters, family = fitted.parameters, fitted.family
    eta = parameters.natural_from_full(params)
    own = _log_weights(fitted, eta, log_completions)
    log_partition = (family.weights @ own - llf) / family.n_obs
    found = (
        own if other.family is family else _log_weights(other, eta, log_completions)
    ) - log_partition
    if np.isinf(params).any():
        forcing = eta - parameters.natural_from_full(np.where(np.isinf(params), 0.0, params))
        allowed = family.rows(family.observed).dot(forcing).max()
        is_ruled_out = family.rows(other.family.observed).dot(forcing) < allowed - _IMPOSSIBLE
        is_ruled_out[list(other.family.unobserved)] = False
        found[is_ruled_out] = -np.inf
    return found


def _log_weights(problem: Problem, eta: Array, log_completions: Completions) -> Array:
    """η·T or, for an incomplete observation, log Σ exp(η·T) over its completions."""
    family = problem.family
    values = np.array(family.rows(family.observed).dot(eta), float)
    for k, sites in family.unobserved.items():
        problem.run.check()
        alone = family.with_data(family.data[k : k + 1], {0: sites})
        if isinstance(alone, DiscreteFamily) and alone.can_enumerate(sites, _MOST_ENUMERATED):
            values[k] = logsumexp(family.rows(alone.enumerated(family.data[k], sites)).dot(eta))
        elif alone.is_cheap_exactly(_EXACT_BUDGET) and (exact := alone.exact().completions):
            values[k] = exact.evaluate(eta)[0]
        else:
            values[k] = log_completions(replace(problem, family=alone), eta).value
    return values
