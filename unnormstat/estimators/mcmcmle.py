"""Monte Carlo maximum likelihood (Geyer and Thompson 1992).

With draws x_j from the model at ψ, maximise θ·ΣT(x) − N log mean_j exp((θ − ψ)·T(x_j)).
Unobserved sites add a like term, over draws of those sites alone. Every batch drawn near the
answer stays in use, and batches are added until ``mc_tol`` is met. A network's draws carry the
control variate of ``solvers/draws.py``, and its fit may begin with ``solvers/restraint.py``.
Tables of items take ``solvers/fisher_scoring.py``.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import CHEAP
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators.base import Estimator
from unnormstat.estimators.exact import Exact
from unnormstat.estimators.solvers import fisher_scoring as fisher_scoring
from unnormstat.estimators.solvers.batches import (
    MIN_EFFECTIVE,
    Batch,
    Sampler,
    pooled_likelihood,
    score_noise,
)
from unnormstat.estimators.solvers.trust_region import LeftTrustRegion, TrustRegion
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.inference.initial import InitialEstimate, checked_initial_estimate, solve
from unnormstat.inference.unobserved import (
    fit_at_extremes,
    initial_for_simulation,
    level_towards,
    release_by_simulation,
    rival_point,
)

_MAX_GROWTH, _GROWTH_FROM_AFAR, _GROWTH_AFTER_FAILURE = 12.0, 3.0, 2.0
# The largest variance of the log importance weights at which a maximum is believed.
_FARTHEST, _CLOSE = 4.0, 0.25
# Noise alone seldom makes that variance more than this over the number of independent draws.
_NOISE_IN_DISTANCE = 16
# With fewer independent draws of the slowest statistic, the Monte Carlo error is itself unsure.
_MIN_SLOW = 80
# Where sweeps are dear and the tolerance is above the usual one, ``MIN_EFFECTIVE`` falls to no less
# than this share. ``_MIN_SLOW`` falls into this range, in inverse proportion to the updates made.
_USUAL_TOLERANCE, _LEAST_SHARE = 0.03, 0.3
_RELAXED_SLOW, _UPDATES_BY_SLOW = (10, 48), 300_000_000
# At any tolerance, ``_MIN_SLOW`` falls towards that share once the updates are more than this.
_AMPLE_UPDATES = 30_000_000
# The default tolerance is relaxed, as far as this, if it would take more updates than this.
_LOOSEST, _MANY_UPDATES = 0.1, 100_000_000
# A batch has at least this many draws, or twice as many if those take this few updates.
_MIN_SIZE, _FEW_UPDATES = 128, 2_000_000
# What the control variate is taken to gain, until that has been measured.
_USUAL_REDUCTION = 16.0
_ONLY_SIMULATED = (
    "This is judged from simulations, which cannot tell an infinite estimate from a very "
    "uncertain one. For a small model, method='exact' can."
)
_MAX_FAILURES = 8
# Draws show the likelihood wherever this many of them carry weight; this many show it finely.
_MIN_WEIGHTY, _FOR_FINE_DIFFERENCES = 100, 40_000


class MLE(Estimator):
    """Maximum likelihood: ``Exact`` where that is cheap, and ``MCMCMLE`` otherwise.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.PairwiseIsing(us.datasets.lsat()).fit(us.estimators.MLE()).method
    'exact'
    """

    takes_missing = is_mle = True

    def chosen_for(self, problem: Problem) -> Estimator:
        family = problem.family
        is_cheap = family.is_independent() or family.is_cheap_exactly(CHEAP)
        return (Exact() if is_cheap else MCMCMLE()).chosen_for(problem)

    def fit(self, problem: Problem) -> Estimate:
        return self.chosen_for(problem).fit(problem)


class MCMCMLE(Estimator):
    """Maximum likelihood, with Z approximated from simulations. It takes unobserved values.

    References
    ----------
    Geyer and Thompson (1992). Constrained Monte Carlo maximum likelihood for dependent data.
    Journal of the Royal Statistical Society B 54, 657-699.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> model.fit(us.estimators.MCMCMLE(), mc_tol=0.2, seed=1).converged
    True
    """

    title = "Monte Carlo maximum likelihood"
    takes_missing = is_mle = True

    def fit(self, problem: Problem) -> Estimate:
        family = problem.family
        if not (family.unobserved and family.dependent.any()):
            return _fit(problem)
        if not family.is_cheap_exactly(CHEAP / 10):
            each = partial(_fit, initial_estimate=initial_for_simulation)
            return fit_at_extremes(problem, each, partial(release_by_simulation, each))
        # Only the exact likelihood is sure to find which of several maxima is the highest.
        top = Exact().fit(replace(problem, cov_type="none", history=[]))
        held = replace(problem, parameters=top.parameters or problem.parameters, start=top.theta)
        return replace(_fit(held), parameters=held.parameters)


def _fit(
    problem: Problem,
    initial_estimate: Callable[[Problem], InitialEstimate] = checked_initial_estimate,
) -> Estimate:
    initial = initial_estimate(problem)
    if (rounds := fisher_scoring.solver_for(problem, initial)) is not None:
        del initial  # large, when there are thousands of parameters
        if (estimate := rounds.fit()) is not None:
            return estimate
        initial = initial_estimate(problem)
    trust_region = TrustRegion(problem, initial, keep_unthinned=True)
    return trust_region.solve(partial(_refine, problem, trust_region))


def _refine(problem: Problem, trust_region: TrustRegion, batches: list[Batch]) -> Estimate:
    theta, failures = batches[-1].theta, 0
    sizes = _effective_sweeps(problem, batches, theta)
    while True:
        total = sum(size_in_sweeps for size_in_sweeps, _ in sizes)
        pool = [(size_in_sweeps / total, batch) for size_in_sweeps, batch in sizes]
        likelihood = pooled_likelihood(problem, pool)
        effective = trust_region.sampler.effective_size([batch for _, batch in pool])
        try:
            theta = solve(problem, likelihood, theta, "likelihood", rough=True)
            target = problem.target(likelihood)
            inverse = factor(target.information(theta), problem.parameters).inverse()
            moved = _squared_distance(problem, batches[-1], theta)
            if moved > _FARTHEST:
                raise LeftTrustRegion
        except (FlatDirection, LeftTrustRegion) as failure:
            # These draws put the maximum out of their reach. More, a step on, may yet surround it.
            failures += 1
            if failures == _MAX_FAILURES or (failures > 1 and not trust_region.is_young):
                if trust_region.has_estimate:
                    raise LeftTrustRegion from None
                failure.args = (f"{failure} {_ONLY_SIMULATED}",)
                raise
            theta, growth = trust_region.short_step(batches[-1]), _GROWTH_AFTER_FAILURE
            lacking = 0 if trust_region.sampler.is_thrifty else _MIN_SLOW - effective
        else:
            noise = score_noise(problem, pool, theta) @ inverse
            mcse = np.linalg.norm(noise, axis=0)
            # As many independent draws would give the worst of these errors.
            precision = problem.n_obs / max(
                effort_needed(mcse, np.diag(inverse) ** 0.5, 1.0), 1e-12
            )
            growth, lacking = _demands(problem, trust_region.sampler, precision, effective)
            away = (problem.n_obs / precision) ** 0.5
            problem.record("mcmcmle", theta, 1 / growth, away, distance=moved**0.5, draws=effective)
            is_close = moved < _CLOSE or (
                trust_region.sampler.is_thrifty and moved < min(1.0, _NOISE_IN_DISTANCE / effective)
            )
            if growth <= 1.0 and is_close and (rival := _rival(problem, pool, theta, inverse)):
                growth = 1.2 * _FOR_FINE_DIFFERENCES / effective
                if effective >= _FOR_FINE_DIFFERENCES or not trust_region.is_young:
                    raise rival
            elif growth <= 1.0 and is_close:
                estimate = likelihood_uncertainty(problem, theta, inverse).estimate(
                    theta, noise.T @ noise
                )
                estimate.details["Effective draws"] = round(precision)
                return estimate
            if not is_close:  # reweighting from this far makes the forecast noisy
                growth = min(growth, _GROWTH_FROM_AFAR)
            del inverse, noise  # large, when there are thousands of parameters

        extra = np.clip(1.05 * growth - 1.0, 0.1, _MAX_GROWTH) * total
        batches.append(_more_draws(trust_region, batches[-1], theta, extra, lacking))
        sizes = _effective_sweeps(problem, batches, theta)
        batches = [batch for _, batch in sizes]


def _rival(
    problem: Problem, pool: list[tuple[float, Batch]], theta: Array, inverse: Array
) -> FlatDirection | None:
    """The error to raise if, as far as the draws can tell, the likelihood is as high far away."""
    effective = sum(batch.effective_size for _, batch in pool)
    if problem.family.unobserved and effective > 2 * _FOR_FINE_DIFFERENCES:
        # Hundreds of passes over so many draws are worth making only if a part of them shows one.
        stride = int(4 * effective / _FOR_FINE_DIFFERENCES)
        part = [(weight, batch.every(stride)) for weight, batch in pool]
        if _search_for_rival(problem, part, theta, inverse) is None:
            return None
    return _search_for_rival(problem, pool, theta, inverse)


def _search_for_rival(
    problem: Problem, pool: list[tuple[float, Batch]], theta: Array, inverse: Array
) -> FlatDirection | None:
    batch = max(pool, key=lambda pair: pair[0])[1]
    parts = [draws for draws in (batch.model, batch.completions) if draws is not None]

    def is_accurate(point: Array) -> bool:
        eta = problem.parameters.natural(point)
        least = _MIN_WEIGHTY * batch.draw_time
        return all(len(x.weights) / (x.shares(eta) ** 2).sum() >= least for x in parts)

    likelihood = pooled_likelihood(problem, pool)
    noise = 3 / np.sqrt(sum(batch.effective_size for _, batch in pool))
    if (rival := rival_point(problem, likelihood, theta, inverse, -noise, is_accurate)) is None:
        return None
    failure = level_towards(problem, rival - theta)
    failure.args = (f"{failure} {_ONLY_SIMULATED}",)
    return failure


def _tolerance(problem: Problem, sampler: Sampler, precision: float) -> float:
    """The rule counts updates and never seconds, so that a seed gives one result."""
    if not (problem.may_relax and sampler.is_thrifty):
        return problem.mc_tol
    affordable = precision * _MANY_UPDATES / sampler.updates
    return max(problem.mc_tol, min((problem.n_obs / affordable) ** 0.5, _LOOSEST))


def _demands(
    problem: Problem, sampler: Sampler, precision: float, effective: float
) -> tuple[float, float]:
    """By what factor the draws' worth must grow, for the estimate and for its standard errors; and
    how many more independent draws there must be of the slowest statistic.
    """
    tolerance = _tolerance(problem, sampler, precision)
    for_estimate = problem.n_obs / tolerance**2 / precision
    least, least_slow = float(MIN_EFFECTIVE), float(_MIN_SLOW)
    if sampler.is_thrifty:
        least_slow *= np.clip(_AMPLE_UPDATES / sampler.updates, _LEAST_SHARE, 1.0)
    if sampler.is_thrifty and tolerance > _USUAL_TOLERANCE:
        share = _USUAL_TOLERANCE / tolerance
        least *= max(share, _LEAST_SHARE)
        affordable = np.clip(_UPDATES_BY_SLOW / sampler.updates, *_RELAXED_SLOW)
        least_slow = max(share**2 * least_slow, affordable)
    growth = max(for_estimate, least / max(precision, effective))
    if effective < least_slow:
        # From so few draws that forecast is too noisy to follow far.
        growth = float(np.clip(growth, 1.01, least / effective))
    if sampler.is_thrifty and sampler.updates > _AMPLE_UPDATES and tolerance <= _USUAL_TOLERANCE:
        # The demand falls as the updates mount, so a dear batch at most doubles the draws.
        least_slow = min(least_slow, 2 * effective)
    return growth, least_slow - effective


def _more_draws(
    trust_region: TrustRegion, last: Batch, theta: Array, size_in_sweeps: float, effective: float
) -> Batch:
    """A batch at θ with this worth, and this many independent draws of the slowest statistic."""
    sampler = trust_region.sampler
    is_first_scored = sampler.is_scoring and last.variance_reduction == 1.0
    sweeps = size_in_sweeps / (_USUAL_REDUCTION if is_first_scored else last.variance_reduction)
    margin = 1.1 if sampler.is_thrifty else 1.5
    sweeps = max(sweeps, margin * effective * last.autocorrelation_time * last.thin)
    cheap = 0 if sampler.is_thrifty else _FEW_UPDATES / trust_region.problem.family.sweep_size
    sweeps = max(sweeps, min(cheap, 2 * _MIN_SIZE * sampler.spacing))
    least = _MIN_SIZE // (2 if sampler.thin < 4 else 4) if sampler.is_thrifty else _MIN_SIZE
    batch = sampler.draw(theta, max(least, sweeps / max(sampler.thin, sampler.spacing)))
    trust_region.watch(batch)
    if sampler.is_scoring_a_loss(batch):
        sampler.stop_scoring()
    sampler.adapt(batch)
    if sampler.is_stuck:
        raise trust_region.degeneracy()
    return batch


def _squared_distance(problem: Problem, batch: Batch, theta: Array) -> float:
    """The variance of the log importance weights that take the batch to θ."""
    shift = problem.parameters.natural(theta) - problem.parameters.natural(batch.theta)
    some = problem.family.rows(batch.model.rows.summaries[:: 1 + len(batch.model.rows) // 4096])
    return float(some.dot(shift).var())


def _effective_sweeps(
    problem: Problem, batches: list[Batch], theta: Array
) -> list[tuple[float, Batch]]:
    """What each batch is worth at θ, in sweeps of plain draws there. Drop those worth little."""
    # A batch that froze far away has equal weights at any θ, so judge by the latest draws too.
    own = [_squared_distance(problem, batch, theta) for batch in batches]
    moved = [replace(batches[-1], theta=batch.theta) for batch in batches]
    distances = np.maximum(own, [_squared_distance(problem, batch, theta) for batch in moved])
    # A control variate leaves the noise of reweighting that is of second order in the distance.
    reductions = np.array([batch.variance_reduction for batch in batches])
    reductions /= 1 + (reductions - 1) * np.minimum(distances, 1.0) ** 2
    times = np.array([batch.autocorrelation_time * batch.thin for batch in batches])
    # Times that differ less than this do so by chance.
    pace = np.minimum(1.0, 2 * times[-1] / times)
    size_in_sweeps = (
        np.array([batch.sweeps for batch in batches]) * reductions * pace * np.exp(-distances)
    )
    is_kept = (distances < 1.0) & (size_in_sweeps > 0.01 * size_in_sweeps.max())
    is_kept[-1] = True
    return [(size_in_sweeps[k], batches[k]) for k in np.flatnonzero(is_kept)]
