"""Valid covariances: H⁻¹(J + V)H⁻¹ for an estimating equation g(θ) = 0.

H is the slope of −g, J the variance of g over data sets and V its Monte Carlo variance. With
plenty of scores J comes from the data, and otherwise from data simulated at θ̂.
A ridge penalty is added to both H and J, which allows for its bias as a normal prior would.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, listing
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.linalg import Cholesky, Singular, covariance_of, damped_cholesky
from unnormstat.core.problem import Estimate, Freedom, Problem
from unnormstat.inference.sandwich import (
    ROBUST,
    Parts,
    effective_scores,
    likelihood_scores,
    score_variance,
)
from unnormstat.mcmc.chains import Chains

# The thresholds on counts of scores were chosen on the beds of docs/calibration.md.
_MANY_REPLICATES, _MANY_STRETCHES = 100, 30
_PLENTY_OF_SCORES, _TOO_FEW_SCORES = 20.0, 10.0
# Simulations for rare scores stop at this many rows, or operations.
_MAX_ROWS, _MAX_PRODUCTS = 2e6, 3e11
_CELLS_AT_ONCE = 2**24
_MAX_MISMATCH = 3.0


@dataclass(frozen=True)
class Scores:
    """An estimating function of θ, evaluated on some observations."""

    #: A row for each observation, times its weight.
    by_observation: Array
    #: H for their sum.
    sensitivity: Array
    #: V for their sum.
    mc_variance: Array | float = 0.0


@dataclass(frozen=True)
class Uncertainty:
    """The covariance that comes from the data, without Monte Carlo error."""

    #: With NaN for any coefficient whose error is withheld.
    covariance: Array | None
    cov_type: str
    warnings: tuple[str, ...] = ()
    freedom: Freedom = field(default_factory=Freedom)
    #: For a sandwich, how many equal scores each variance is worth.
    n_scores: Array | None = None

    def estimate(self, theta: Array, mc_covariance: Array | None = None) -> Estimate:
        estimate = Estimate(theta, self.covariance, self.cov_type, freedom=self.freedom)
        estimate.warnings += self.warnings
        if mc_covariance is not None:
            estimate.mcse = np.sqrt(np.diag(mc_covariance))
            if self.covariance is not None:
                estimate.covariance = self.covariance + mc_covariance
        return estimate

    def scaled(self, factors: Array) -> "Uncertainty":
        """With each standard error times its factor."""
        if self.covariance is None or (factors == 1).all():
            return self
        return replace(self, covariance=self.covariance * factors * factors[:, None])

    def cautioned(self, warning: str) -> "Uncertainty":
        return replace(self, warnings=(*self.warnings, warning))


#: From simulated states, and roughly the standard errors of the MLE, to their scores. No estimator
#: is more precise than the MLE, so Monte Carlo noise well below those errors is surely harmless.
Evaluate: TypeAlias = Callable[[States, Array], Scores]


def has_many_observations(problem: Problem) -> bool:
    return problem.n_obs >= _MANY_REPLICATES


def likelihood_uncertainty(
    problem: Problem, theta: Array, inverse_information: Array
) -> Uncertainty:
    """The valid recipe for the MLE, and for estimators that tend to it."""
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    if problem.cov_type not in ROBUST:
        return Uncertainty(inverse_information, "information")
    parameters, bread = problem.parameters, inverse_information
    scores = likelihood_scores(problem, parameters.natural(theta))
    if parameters.is_curved:
        # If the model is wrong, the Hessian is not the information even on average.
        bend = parameters.bend(theta, scores.sum(axis=0))
        try:
            bread = Cholesky(Cholesky(bread).inverse() - bend).inverse()
        except Singular:
            return _withheld("The likelihood is too flat in a decay for a sandwich.", "fixed=TRUE")
    return robust_sandwich(problem, theta, bread, parameters.vjp(theta, scores))


def equation_uncertainty(
    problem: Problem, theta: Array, on_data: Callable[[], Scores], evaluate: Evaluate
) -> Uncertainty:
    """The valid recipe for an estimator that is not the MLE."""
    family = problem.family
    if problem.cov_type == "none":
        return Uncertainty(None, "none")
    if problem.cov_type in ROBUST:
        return _empirical_sandwich(problem, theta, on_data())
    total = n_simulations(family, problem.mc_tol, len(theta))
    has_many = family.replicate_weights[1].sum() >= _MANY_REPLICATES
    if not (has_many and len((observed := on_data()).by_observation) == family.n_replicates):
        return simulated_godambe(problem, theta, evaluate, total)

    sandwich = _empirical_sandwich(problem, theta, observed)
    assert sandwich.covariance is not None
    assert sandwich.n_scores is not None
    variances, rarest = np.diag(sandwich.covariance), np.quantile(sandwich.n_scores, 0.05)
    is_auto = problem.cov_type == "auto"
    if is_auto and rarest >= _PLENTY_OF_SCORES and not np.isnan(variances).any():
        return sandwich
    wanted = problem.n_obs * max(_scores_wanted(problem.mc_tol) / max(rarest, 3), 5)
    total = max(total, int(min(wanted, _MAX_ROWS, _MAX_PRODUCTS / len(theta) ** 2)))
    if is_auto and total < 2 * problem.n_obs:
        return _without_rare(problem, sandwich, "The data are too large to simulate.")
    simulated = simulated_godambe(problem, theta, evaluate, total, observed.sensitivity)
    if simulated.covariance is None:
        reason = "Simulations at the estimate were of no use."
        return _without_rare(problem, sandwich, reason) if is_auto else simulated
    # A joint test also needs the estimate to be normal, which it is not if most cells are sparse.
    joint = min(simulated.freedom.joint, np.median(sandwich.n_scores) ** 2)
    # The sandwich can miss variance, but what it does see is real even if the model is wrong.
    widened = simulated.scaled(np.sqrt(np.fmax(variances / np.diag(simulated.covariance), 1.0)))
    return replace(widened, freedom=Freedom(joint=float(joint)))


def _without_rare(problem: Problem, sandwich: Uncertainty, reason: str) -> Uncertainty:
    assert sandwich.n_scores is not None
    if not (is_rare := sandwich.n_scores < _TOO_FEW_SCORES).any():
        return sandwich
    names = listing(np.array(problem.parameters.free_names)[is_rare])
    return sandwich.scaled(np.where(is_rare, np.nan, 1.0)).cautioned(
        f"There is no standard error for {names}: its variance comes from too few rows for a "
        f"sandwich. {reason} Use method='mle'."
    )


def _sandwich(problem: Problem, bread: Array, spread: Array) -> Array:
    return bread @ (spread + np.diag(problem.penalty)) @ bread


def _bread(problem: Problem, slope: Array) -> Array:
    information = slope + np.diag(problem.penalty)
    problem.remember(information)
    return Cholesky(information).inverse()


def _empirical_sandwich(problem: Problem, theta: Array, scores: Scores) -> Uncertainty:
    if len(scores.by_observation) != problem.family.n_replicates:
        raise Unsupported(f"it has no score for each replicate, for cov_type={problem.cov_type!r}")
    return robust_sandwich(
        problem,
        theta,
        _bread(problem, scores.sensitivity),
        scores.by_observation,
        scores.mc_variance,
    )


def robust_sandwich(
    problem: Problem, theta: Array, bread: Array, scores: Array, noise: Array | float = 0.0
) -> Uncertainty:
    """From H⁻¹ and each replicate's weighted score, whose sum has this Monte Carlo variance."""
    cov_type = problem.cov_type if problem.cov_type in ROBUST else "sandwich"
    spread, labels = score_variance(problem, scores, noise)
    covariance, parts = _sandwich(problem, bread, spread), Parts.of(problem, theta, bread, labels)
    n_scores = effective_scores(problem, bread, scores, np.diag(covariance))
    df = parts.count - 1.0
    if cov_type == "cluster":
        freedom = Freedom(df, df)
    elif cov_type == "hac":  # Bartlett's windows overlap, and so are worth half as much again
        freedom = Freedom(df if parts.count < _MANY_STRETCHES else np.inf, 1.5 * df)
    else:
        joint = min(df, 4 * float(np.median(n_scores)))
        freedom = Freedom(df if parts.count < _MANY_REPLICATES else np.inf, joint)
    widening = parts.widening
    found = Uncertainty(covariance, cov_type, (), freedom, n_scores).scaled(widening)
    if (is_lost := np.isnan(widening)).any():
        unit = {"cluster": "clusters", "hac": "stretches of the series"}.get(cov_type, "replicates")
        found = found.cautioned(
            f"There is no standard error for "
            f"{listing(np.array(problem.parameters.free_names)[is_lost])}: it rests on too few "
            f"{unit}, worth as little as {parts.effective[is_lost].min():.1f} of the "
            f"{parts.count:,}, for their spread to show its variance."
        )
    is_asked = problem.cov_type == "sandwich" and parts.count >= _MANY_REPLICATES
    if is_asked and np.median(n_scores) < _TOO_FEW_SCORES:
        found = found.cautioned(
            "Most variances come from a few rare rows, and a sandwich then tends to be too small."
        )
    return found


def _scores_wanted(mc_tol: float) -> int:
    """400 scores leave 4% of noise in a standard error."""
    return int(np.clip(12 / mc_tol, 100, 2000))


def n_simulations(family: Family, mc_tol: float, n_parameters: int) -> int:
    """How many observations to simulate."""
    total = max(_scores_wanted(mc_tol), 10 * n_parameters)
    # The scores of small observations have heavy tails, so take up to whole data sets of them.
    return int(total * np.clip(64 / family.sweep_size, 1, family.n_obs))


class _Simulations:
    """Running sums over simulated observations, of their scores and their statistics."""

    def __init__(self, usual: Array) -> None:
        """``usual`` is a typical value of each statistic, from which the others are counted."""
        p, self._usual, self.count = len(usual), usual, 0
        self._scores, self._gaps, self._squared_gaps, self._as_usual = np.zeros((4, p))
        self._products, self._slope = np.zeros((2, p, p))

    def add(self, scores: Scores, statistics: Array) -> None:
        gaps = statistics - self._usual
        self.count += len(gaps)
        self._scores += scores.by_observation.sum(axis=0)
        self._products += scores.by_observation.T @ scores.by_observation - scores.mc_variance
        self._slope += scores.sensitivity
        self._gaps += gaps.sum(axis=0)
        self._squared_gaps += (gaps**2).sum(axis=0)
        self._as_usual += (gaps == 0).sum(axis=0)

    @property
    def slope(self) -> Array:
        return self._slope / self.count

    @property
    def spread(self) -> Array:
        centring = np.outer(self._scores, self._scores) / self.count
        return (self._products - centring) / (self.count - 1)

    def is_frozen(self, n_obs: int) -> Array:
        return (self._as_usual / self.count) ** n_obs > 0.97

    def moment_mismatch(self, observed: Array, n_obs: int) -> Array:
        """How far the mean statistics are from those of the data, in standard deviations."""
        mean = self._gaps / self.count
        variance = self._squared_gaps / self.count - mean**2
        return np.abs(self._usual + mean - observed) / np.sqrt(
            variance / n_obs + variance / self.count
        )


def simulated_godambe(
    problem: Problem,
    theta: Array,
    evaluate: Evaluate,
    total: int,
    observed_slope: Array | None = None,
) -> Uncertainty:
    """Evaluate the estimating function, without refitting, on ``total`` observations drawn at θ̂."""
    family, parameters, eta = problem.family, problem.parameters, problem.parameters.natural(theta)
    chains, n = Chains(family, problem.run, stop_on_runaway=True), problem.n_obs

    def statistics(summaries: Array) -> Array:
        return parameters.vjp(theta, family.rows(summaries).dense())

    try:
        problem.run.report("standard errors")
        # Scores forget their past sooner than the statistics do.
        spacing = chains.warm_up(eta, apart=0.5, strict=True)
        settled = statistics(np.concatenate(chains.warm_up_draws))
        information = n * covariance_of(settled) + np.diag(problem.penalty)
        with np.errstate(over="ignore"):
            least_se = np.sqrt(np.diag(damped_cholesky(information).inverse()))
        sums = _Simulations(np.median(settled, axis=0))
        for states in _in_pieces(chains.batches_of_states(eta, total, spacing), len(eta)):
            sums.add(evaluate(states, least_se), statistics(family.summarize(states)))
            problem.run.report("standard errors", sums.count / total)
    except DegeneracyError as error:
        return _withheld(str(error))

    names = np.array(parameters.free_names)
    if (is_frozen := sums.is_frozen(n)).any():
        return _withheld(f"In simulations at the estimate, {listing(names[is_frozen])} froze.")
    # Many observations give their own slope. With the simulated one, sparse tables undercover.
    slope = n * sums.slope if observed_slope is None else observed_slope
    try:
        Cholesky(sums.spread)
        covariance = _sandwich(problem, _bread(problem, slope), n * sums.spread)
    except Singular as singular:
        blamed = listing(names[singular.involved])
        return _withheld(f"Simulations at the estimate carry no information on {blamed}.")

    found = Uncertainty(covariance, "simulated", tuple(chains.warnings), Freedom(joint=sums.count))
    moment_mismatch = sums.moment_mismatch(parameters.vjp(theta, problem.total) / n, n)
    # Among many statistics, one or another is three standard deviations out by chance.
    limit = max(_MAX_MISMATCH, np.sqrt(2 * np.log(len(moment_mismatch))))
    if moment_mismatch.max() <= limit:
        return found
    return found.cautioned(
        f"Simulations at this estimate miss the observed {listing(names[moment_mismatch > limit])} "
        f"by up to {moment_mismatch.max():.1f} standard deviations. The standard errors come from "
        "those simulations and assume that the model is right. Prefer method='mle'."
    )


def _in_pieces(batches: Iterator[States], width: int) -> Iterator[States]:
    """Few enough states at a time that their statistics fit in memory."""
    size = max(2, _CELLS_AT_ONCE // width)
    for states in batches:
        for first in range(0, len(states), size):
            yield states[first : first + size]


def _withheld(reason: str, remedy: str = "method='mle'") -> Uncertainty:
    warning = f"{reason} So there are no valid standard errors. Try {remedy}."
    return Uncertainty(None, "unavailable", (warning,))
