"""Valid covariances: H⁻¹(J + V)H⁻¹ for an estimating equation g(θ) = 0.

H is the slope of −g, J the variance of g over data sets and V its Monte Carlo variance. With
many observations H and J come from the data. With few, they come from data simulated at θ̂.
A ridge penalty is added to both H and J, which allows for its bias as a normal prior would.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, listing
from unnormstat.core.family import States
from unnormstat.core.linalg import Cholesky, Singular, covariance_of
from unnormstat.core.problem import Estimate, Problem
from unnormstat.sampling.chains import Chains

COV_TYPES = ("auto", "none")
_ENOUGH_FOR_SANDWICH = 100
_SIMULATED_DATA_SETS = 400
_DRIFT_LIMIT = 3.0


@dataclass(frozen=True)
class Scores:
    """An estimating function of θ, evaluated on some observations."""

    #: A row for each observation.
    each: Array
    #: H for their sum.
    slope: Array
    #: V for their sum.
    noise: Array | float = 0.0


@dataclass(frozen=True)
class Uncertainty:
    """The covariance that comes from the data, without Monte Carlo error."""

    covariance: Array | None
    cov_type: str
    cautions: tuple[str, ...] = ()

    def estimate(self, theta: Array, mc_covariance: Array | None = None) -> Estimate:
        covariance, cautions = self.covariance, list(self.cautions)
        if mc_covariance is None:
            return Estimate(theta, covariance, self.cov_type, cautions=cautions)
        total = None if covariance is None else covariance + mc_covariance
        mcse = np.sqrt(np.diag(mc_covariance))
        return Estimate(theta, total, self.cov_type, mcse, cautions=cautions)


def has_many_observations(problem: Problem) -> bool:
    return problem.n_obs >= _ENOUGH_FOR_SANDWICH


def _sandwich(problem: Problem, slope: Array, spread: Array) -> Array:
    penalty = np.diag(problem.penalty)
    bread = Cholesky(slope + penalty).inverse()
    return bread @ (spread + penalty) @ bread


def empirical_sandwich(problem: Problem, scores: Scores) -> Uncertainty:
    centred = scores.each - scores.each.mean(axis=0)
    spread = centred.T @ centred - scores.noise
    return Uncertainty(_sandwich(problem, scores.slope, spread), "sandwich")


def simulated_godambe(
    problem: Problem, theta: Array, evaluate: Callable[[States], Scores]
) -> Uncertainty:
    """Evaluate the estimating function, without refitting, on data simulated at θ̂."""
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    chains = Chains(family, problem.streams, problem.runner, guarded=True)
    total = max(_SIMULATED_DATA_SETS, 10 * len(theta))
    parts, summaries = [], []
    try:
        problem.runner.report("standard errors")
        for states in chains.batches_of_states(eta, total, chains.settle(eta, strict=True)):
            parts.append(evaluate(states))
            summaries.append(family.summarize(states))
            problem.runner.report("standard errors", sum(map(len, summaries)) / total)
    except DegeneracyError as error:
        return _withheld(str(error))

    simulated = parameters.pull(theta, family.rows(np.concatenate(summaries)).dense())
    observed = parameters.pull(theta, family.rows(family.observed).total()) / problem.n_obs
    names = np.array(parameters.free_names)
    is_frozen = (simulated == np.median(simulated, axis=0)).mean(axis=0) > 0.97
    if is_frozen.any():
        return _withheld(f"In simulations at the estimate, {listing(names[is_frozen])} froze.")

    each = np.concatenate([part.each for part in parts])
    slope = np.asarray(sum(part.slope for part in parts)) / len(each)
    spread = covariance_of(each) - sum(part.noise for part in parts) / len(each)
    try:
        Cholesky(spread)
        covariance = _sandwich(problem, problem.n_obs * slope, problem.n_obs * spread)
    except Singular as singular:
        blamed = listing(names[singular.involved])
        return _withheld(f"Simulations at the estimate carry no information on {blamed}.")

    drift = np.abs(simulated.mean(axis=0) - observed) / simulated.std(axis=0)
    if drift.max() <= _DRIFT_LIMIT:
        return Uncertainty(covariance, "simulated")
    caution = (
        f"Simulations at this estimate miss the observed {listing(names[drift > _DRIFT_LIMIT])} "
        f"by up to {drift.max():.1f} standard deviations. The standard errors come from those "
        "simulations and assume that the model is right. Prefer method='mle'."
    )
    return Uncertainty(covariance, "simulated", (caution,))


def _withheld(reason: str) -> Uncertainty:
    caution = f"{reason} So there are no valid standard errors. Try method='mle'."
    return Uncertainty(None, "unavailable", (caution,))


def equation_uncertainty(
    problem: Problem,
    theta: Array,
    on_data: Callable[[], Scores],
    evaluate: Callable[[States], Scores],
) -> Uncertainty:
    """The valid recipe for an estimator that is not the MLE."""
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    if has_many_observations(problem):
        return empirical_sandwich(problem, on_data())
    return simulated_godambe(problem, theta, evaluate)


def likelihood_uncertainty(problem: Problem, inverse_information: Array) -> Uncertainty:
    """The valid recipe for the MLE, and for estimators that tend to it."""
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    return Uncertainty(inverse_information, "information")
