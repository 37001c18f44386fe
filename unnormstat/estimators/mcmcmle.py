"""Monte Carlo maximum likelihood (Geyer and Thompson 1992).

With draws x_j from the model at ψ, maximise θ·ΣT(x) − N log mean_j exp((θ − ψ)·T(x_j)).
Unobserved sites add a like term, over draws of those sites alone. Every batch drawn near the
answer stays in use, and batches are added until ``mc_tol`` is met. Tables of items
take the route in ``scoring.py``.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators import scoring
from unnormstat.estimators.approach import Approach, Strayed
from unnormstat.estimators.batches import LEAST_EFFECTIVE, Batch, pooled_likelihood, score_noise
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.inference.pilot import checked_pilot, solve

_MOST_GROWTH, _GROWTH_AFTER_FAILURE = 12.0, 2.0
# The largest variance of the log importance weights at which a maximum is believed.
_FARTHEST = 4.0
_ONLY_SIMULATED = (
    "This is judged from simulations, which cannot tell an infinite estimate from a very "
    "uncertain one. For a small model, method='exact' can."
)
_MOST_FAILURES = 8


def fit(problem: Problem) -> Estimate:
    pilot = checked_pilot(problem)
    if scoring.suits(problem, pilot):
        rounds = scoring.Scoring(problem, pilot.theta)
        del pilot  # large, when there are thousands of parameters
        return rounds.fit()
    approach = Approach(problem, pilot)
    return approach.solve(partial(_refine, problem, approach))


def _refine(problem: Problem, approach: Approach, batches: list[Batch]) -> Estimate:
    theta, failures = batches[-1].theta, 0
    pool = _weigh(problem, batches, theta)
    while True:
        likelihood = pooled_likelihood(problem, pool)
        effective = sum(batch.effective_size for _, batch in pool)
        try:
            theta = solve(problem, likelihood, theta, "likelihood", rough=True)
            target = problem.target(likelihood)
            inverse = factor(target.information(theta), problem.parameters).inverse()
            moved = _squared_distance(problem, batches[-1], theta)
            if moved > _FARTHEST:
                raise Strayed
        except (FlatDirection, Strayed) as failure:
            # These draws put the maximum out of their reach. More, a step on, may yet surround it.
            failures += 1
            if failures == _MOST_FAILURES or (failures > 1 and not approach.is_young):
                if approach.has_estimate:
                    raise Strayed from None
                failure.args = (f"{failure} {_ONLY_SIMULATED}",)
                raise
            theta, growth = approach.short_step(batches[-1]), _GROWTH_AFTER_FAILURE
        else:
            noise = score_noise(problem, pool, theta) @ inverse
            mcse = np.linalg.norm(noise, axis=0)
            growth = effort_needed(mcse, np.diag(inverse) ** 0.5, problem.mc_tol)
            # From fewer draws than the least allowed, that forecast is too noisy to follow.
            growth = LEAST_EFFECTIVE / effective if effective < LEAST_EFFECTIVE else growth
            problem.record("mcmcmle", theta, 1 / growth, distance=moved**0.5, draws=effective)
            if growth <= 1.0 and moved < 0.25:
                estimate = likelihood_uncertainty(problem, theta, inverse).estimate(
                    theta, noise.T @ noise
                )
                estimate.details["Effective draws"] = round(effective)
                return estimate
            del inverse, noise  # large, when there are thousands of parameters

        extra = np.clip(1.1 * growth - 1.0, 0.2, _MOST_GROWTH) * effective
        batches.append(more_draws(approach, batches[-1], theta, extra))
        pool = _weigh(problem, batches, theta)
        batches = [batch for _, batch in pool]


def more_draws(approach: Approach, last: Batch, theta: Array, effective: float) -> Batch:
    """A batch at θ worth about this many independent draws."""
    sampler = approach.sampler
    time = max(1.0, last.time * last.thin / sampler.thin)
    batch = sampler.draw(theta, max(256.0, effective * time))
    sampler.adapt(batch)
    if sampler.is_stuck:
        raise approach.degeneracy()
    return batch


def _squared_distance(problem: Problem, batch: Batch, theta: Array) -> float:
    """The variance of the log importance weights that take the batch to θ."""
    shift = problem.parameters.natural(theta) - problem.parameters.natural(batch.theta)
    some = problem.family.rows(batch.model.rows.summaries[:: 1 + len(batch.model.rows) // 4096])
    return float(some.dot(shift).var())


def _weigh(problem: Problem, batches: list[Batch], theta: Array) -> list[tuple[float, Batch]]:
    """Weight each batch by what it is worth at θ, and drop those worth little."""
    # A batch that froze far away has equal weights at any θ, so judge by the latest draws too.
    own = [_squared_distance(problem, batch, theta) for batch in batches]
    moved = [replace(batches[-1], theta=batch.theta) for batch in batches]
    distances = np.maximum(own, [_squared_distance(problem, batch, theta) for batch in moved])
    worth = np.array([batch.effective_size for batch in batches]) * np.exp(-distances)
    is_kept = (distances < 1.0) & (worth > 0.01 * worth.max())
    is_kept[-1] = True
    return [(worth[k] / worth[is_kept].sum(), batches[k]) for k in np.flatnonzero(is_kept)]
