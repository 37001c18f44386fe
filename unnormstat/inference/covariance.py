"""Valid covariances: H⁻¹(J + V)H⁻¹ for an estimating equation g(θ) = 0.

H is the slope of −g, J the variance of g over data sets and V its Monte Carlo variance. With
many observations H and J come from the data. With few, they come from data simulated at θ̂.
A ridge penalty is added to both H and J, which allows for its bias as a normal prior would.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, check_choice, listing, warn
from unnormstat.core.family import Family, States
from unnormstat.core.linalg import Cholesky, Singular, covariance_of, damped_cholesky
from unnormstat.core.problem import Estimate, Problem
from unnormstat.sampling.chains import Chains

_COV_TYPES = ("auto", "hac", "none")
_ENOUGH_FOR_SANDWICH = 100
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


#: From simulated states, and roughly the standard errors of the MLE, to their scores. No estimator
#: is more precise than the MLE, so Monte Carlo noise well below those errors is surely harmless.
Evaluate: TypeAlias = Callable[[States, Array], Scores]


def has_many_observations(problem: Problem) -> bool:
    return problem.n_obs >= _ENOUGH_FOR_SANDWICH


def check_cov_type(family: Family, cov_type: str) -> None:
    check_choice("cov_type", cov_type, _COV_TYPES)
    if cov_type == "hac" and (len(family.data) < _ENOUGH_FOR_SANDWICH or family.unobserved):
        raise ValueError(
            f"cov_type='hac' needs a series of at least {_ENOUGH_FOR_SANDWICH} fully observed "
            f"rows or replicates, but there are {len(family.data) - len(family.unobserved)} of "
            f"{len(family.data)}. Use cov_type='auto'."
        )


def _spread(problem: Problem, scores: Array) -> Array:
    """The variance of the scores' sum. For a series, by Newey and West's (1987) estimator."""
    centred, n = scores - scores.mean(axis=0), len(scores)
    if problem.cov_type != "hac":
        return centred.T @ centred
    # Andrews's (1991) bandwidth minimises squared error. Intervals cover better with a longer one.
    lag_one = (centred[1:] * centred[:-1]).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-300)
    persistence = np.mean((2 * lag_one / (1 - np.minimum(lag_one**2, 0.98))) ** 2)
    width = int(np.clip(np.ceil(2 * 1.1447 * (persistence * n) ** (1 / 3)), 1, n // 5))
    # Bartlett's weights are what summing over every window of that width gives.
    running = np.cumsum(np.pad(centred, ((width, width - 1), (0, 0))), axis=0)
    windows = running[width:] - running[:-width]
    return windows.T @ windows / (width * (1 - width / n))


def _sandwich(problem: Problem, slope: Array, spread: Array) -> Array:
    penalty = np.diag(problem.penalty)
    bread = Cholesky(slope + penalty).inverse()
    return bread @ (spread + penalty) @ bread


def empirical_sandwich(problem: Problem, scores: Scores) -> Uncertainty:
    covariance = _sandwich(problem, scores.slope, _spread(problem, scores.each) - scores.noise)
    return Uncertainty(covariance, "hac" if problem.cov_type == "hac" else "sandwich")


def _simulations(family: Family, mc_tol: float, n_parameters: int) -> int:
    """How many observations to simulate. 400 large ones leave 4% of noise in a standard error."""
    total = max(int(np.clip(12 / mc_tol, 100, 2000)), 10 * n_parameters)
    # The scores of small observations have heavy tails, so take up to whole data sets of them.
    return int(total * np.clip(64 / family.sweep_size, 1, len(family.data)))


def check_joint_test(family: Family, cov_type: str, mc_tol: float, p: int, q: int) -> None:
    """A test of q constraints inverts a covariance, which takes many more scores than q."""
    n = len(family.data)
    counts = {"sandwich": n, "hac": n ** (2 / 3), "simulated": _simulations(family, mc_tol, p)}
    scores = counts.get(cov_type, np.inf)
    cause = f"A {cov_type} covariance from about {scores:.0f} scores"
    advice = f"Test fewer at once{'' if cov_type == 'hac' else ', or fit the likelihood'}."
    if q >= scores / 2:
        raise ValueError(f"{cause} cannot test {q} constraints jointly. {advice}")
    if q**1.5 > scores / 3:
        warn(f"{cause} is too noisy for {q} constraints: the p-value is too small. {advice}")


def simulated_godambe(problem: Problem, theta: Array, evaluate: Evaluate) -> Uncertainty:
    """Evaluate the estimating function, without refitting, on data simulated at θ̂."""
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    chains = Chains(family, problem.run, stop_on_runaway=True)
    total = _simulations(family, problem.mc_tol, len(theta))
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
    observed = parameters.pull(theta, family.rows(family.observed).total()) / problem.n_obs
    names = np.array(parameters.free_names)
    is_frozen = (simulated == np.median(simulated, axis=0)).mean(axis=0) ** problem.n_obs > 0.97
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

    spreads = simulated.std(axis=0) * np.sqrt(1 / problem.n_obs + 1 / len(simulated))
    drift = np.abs(simulated.mean(axis=0) - observed) / spreads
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
    evaluate: Evaluate,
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
    if problem.cov_type == "auto":
        return Uncertainty(inverse_information, "information")
    family, parameters = problem.family, problem.parameters
    scores = parameters.pull(parameters.start, family.rows(family.observed).dense())
    spread = _spread(problem, scores) + np.diag(problem.penalty)
    return Uncertainty(inverse_information @ spread @ inverse_information, "hac")
