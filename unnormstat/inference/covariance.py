"""Valid covariances: H⁻¹(J + V)H⁻¹ for an estimating equation g(θ) = 0.

H is the slope of −g, J the variance of g over data sets and V its Monte Carlo variance. With
many observations H and J come from the data. With few, they come from data simulated at θ̂.
A ridge penalty is added to both H and J, which allows for its bias as a normal prior would.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, listing, warn
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.linalg import Cholesky, Singular, covariance_of, damped_cholesky
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.score_variance import (
    ROBUST,
    n_clusters,
    score_variance,
    small_sample_cautions,
)
from unnormstat.inference.scores import likelihood_scores
from unnormstat.sampling.chains import Chains

_ENOUGH_FOR_SANDWICH = 100
_DRIFT_LIMIT = 3.0


@dataclass(frozen=True)
class Scores:
    """An estimating function of θ, evaluated on some observations."""

    #: A row for each observation, times its weight.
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


#: From simulated states, and roughly the standard errors of the MLE, to their scores. No estimator
#: is more precise than the MLE, so Monte Carlo noise well below those errors is surely harmless.
Evaluate: TypeAlias = Callable[[States, Array], Scores]


def uses_own_scores(problem: Problem) -> bool:
    """Whether J comes from the data, rather than from simulations."""
    return problem.cov_type in ROBUST or problem.n_obs >= _ENOUGH_FOR_SANDWICH


def _sandwich(problem: Problem, bread: Array, spread: Array) -> Array:
    return bread @ (spread + np.diag(problem.penalty)) @ bread


def _bread(problem: Problem, slope: Array) -> Array:
    information = slope + np.diag(problem.penalty)
    problem.remember(information)
    return Cholesky(information).inverse()


def robust_sandwich(
    problem: Problem, bread: Array, scores: Array, noise: Array | float = 0.0
) -> Uncertainty:
    """From H⁻¹ and each replicate's weighted score, whose sum has this Monte Carlo variance."""
    covariance = _sandwich(problem, bread, score_variance(problem, scores, noise))
    cov_type = problem.cov_type if problem.cov_type in ROBUST else "sandwich"
    return Uncertainty(covariance, cov_type, small_sample_cautions(problem))


def empirical_sandwich(problem: Problem, scores: Scores) -> Uncertainty:
    if len(scores.each) != problem.family.n_replicates:
        raise Unsupported(f"it has no score for each replicate, for cov_type={problem.cov_type!r}")
    return robust_sandwich(problem, _bread(problem, scores.slope), scores.each, scores.noise)


def n_simulations(family: Family, mc_tol: float, n_parameters: int) -> int:
    """How many observations to simulate. 400 large ones leave 4% of noise in a standard error."""
    total = max(int(np.clip(12 / mc_tol, 100, 2000)), 10 * n_parameters)
    # The scores of small observations have heavy tails, so take up to whole data sets of them.
    return int(total * np.clip(64 / family.sweep_size, 1, family.n_obs))


def check_joint_test(
    family: Family, cov_type: str, settings: Mapping[str, Any], p: int, q: int
) -> None:
    """A test of q constraints inverts a covariance, which takes many more scores than q."""
    n = max(family.n_obs, family.n_replicates)
    counts = {
        "sandwich": n,
        "cluster": n_clusters(settings),
        "hac": n ** (2 / 3),
        "simulated": n_simulations(family, settings["mc_tol"], p),
    }
    scores = counts.get(cov_type, np.inf)
    cause = f"A {cov_type} covariance from about {scores:.0f} scores"
    advice = (
        f"Test fewer at once{'' if settings['cov_type'] in ROBUST else ', or fit the likelihood'}."
    )
    if q >= scores / 2:
        raise ValueError(f"{cause} cannot test {q} constraints jointly. {advice}")
    if q**1.5 > scores / 3:
        warn(f"{cause} is too noisy for {q} constraints: the p-value is too small. {advice}")


def simulated_godambe(problem: Problem, theta: Array, evaluate: Evaluate) -> Uncertainty:
    """Evaluate the estimating function, without refitting, on data simulated at θ̂."""
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    chains = Chains(family, problem.run, stop_on_runaway=True)
    total = n_simulations(family, problem.mc_tol, len(theta))
    parts, summaries = [], []
    try:
        problem.run.report("standard errors")
        # Scores forget their past sooner than the statistics do.
        spacing = chains.settle(eta, apart=0.5, strict=True)
        settled = parameters.pull(theta, family.rows(np.concatenate(chains.settled)).dense())
        information = problem.n_obs * covariance_of(settled) + np.diag(problem.penalty)
        with np.errstate(over="ignore"):
            least_se = np.sqrt(np.diag(damped_cholesky(information).inverse()))
        for states in chains.batches_of_states(eta, total, spacing):
            parts.append(evaluate(states, least_se))
            summaries.append(family.summarize(states))
            problem.run.report("standard errors", sum(map(len, summaries)) / total)
    except DegeneracyError as error:
        return _withheld(str(error))

    simulated = parameters.pull(theta, family.rows(np.concatenate(summaries)).dense())
    observed = parameters.pull(theta, problem.total) / problem.n_obs
    names = np.array(parameters.free_names)
    is_frozen = (simulated == np.median(simulated, axis=0)).mean(axis=0) ** problem.n_obs > 0.97
    if is_frozen.any():
        return _withheld(f"In simulations at the estimate, {listing(names[is_frozen])} froze.")

    each = np.concatenate([part.each for part in parts])
    slope = np.asarray(sum(part.slope for part in parts)) / len(each)
    spread = covariance_of(each) - sum(part.noise for part in parts) / len(each)
    try:
        Cholesky(spread)
        covariance = _sandwich(
            problem, _bread(problem, problem.n_obs * slope), problem.n_obs * spread
        )
    except Singular as singular:
        blamed = listing(names[singular.involved])
        return _withheld(f"Simulations at the estimate carry no information on {blamed}.")

    spreads = simulated.std(axis=0) * np.sqrt(1 / problem.n_obs + 1 / len(simulated))
    drift = np.abs(simulated.mean(axis=0) - observed) / spreads
    if drift.max() <= _DRIFT_LIMIT:
        return Uncertainty(covariance, "simulated", tuple(chains.cautions))
    caution = (
        f"Simulations at this estimate miss the observed {listing(names[drift > _DRIFT_LIMIT])} "
        f"by up to {drift.max():.1f} standard deviations. The standard errors come from those "
        "simulations and assume that the model is right. Prefer method='mle'."
    )
    return Uncertainty(covariance, "simulated", (caution, *chains.cautions))


def _withheld(reason: str) -> Uncertainty:
    caution = f"{reason} So there are no valid standard errors. Try method='mle'."
    return Uncertainty(None, "unavailable", (caution,))


def equation_uncertainty(
    problem: Problem,
    theta: Array,
    on_data: Callable[[], Scores],
    evaluate: Evaluate,
) -> Uncertainty:
    """The valid recipe for an estimator that is not the MLE."""
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    if uses_own_scores(problem):
        return empirical_sandwich(problem, on_data())
    n_replicates = problem.family.n_replicates
    if n_replicates >= _ENOUGH_FOR_SANDWICH and len((scores := on_data()).each) == n_replicates:
        return empirical_sandwich(problem, scores)
    return simulated_godambe(problem, theta, evaluate)


def likelihood_uncertainty(
    problem: Problem, theta: Array, inverse_information: Array
) -> Uncertainty:
    """The valid recipe for the MLE, and for estimators that tend to it."""
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    if problem.cov_type == "auto":
        return Uncertainty(inverse_information, "information")
    scores = likelihood_scores(problem, problem.parameters.natural(theta))
    return robust_sandwich(problem, inverse_information, problem.parameters.pull(theta, scores))
