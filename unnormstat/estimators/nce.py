"""Noise-contrastive estimation (Gutmann and Hyvärinen 2012).

A logistic regression tells the N data from m noise draws, with log-odds
θ·T(x) − log h(x) + ν + log(N/m). The noise density h need not be normalised, as the intercept ν
absorbs both normalisers. By default the noise is the model itself, at an initial estimate ψ near
the data. As m grows, the estimate tends to the MLE.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, check_choice
from unnormstat.core.family import Family, Noise
from unnormstat.core.limits import check_amount
from unnormstat.core.objectives import Objective, logistic_fit
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators.base import Estimator
from unnormstat.estimators.solvers.batches import MIN_EFFECTIVE, Batch, Sampler
from unnormstat.estimators.solvers.draws import block_noise, enough_for_covariance
from unnormstat.estimators.solvers.trust_region import TrustRegion
from unnormstat.inference.covariance import Uncertainty, likelihood_uncertainty, robust_sandwich
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.inference.initial import checked_initial_estimate, solve
from unnormstat.inference.sandwich import ROBUST
from unnormstat.mcmc.chains import slowest_autocorrelation_time
from unnormstat.mcmc.noise import OwnNoise

# Noise draws that pass for data. With fewer, the standard errors cannot be trusted.
_MIN_OVERLAP = 30


_SITES_PER_DRAW = 2_000_000
_MAX_DRAWS, _MAX_SITES = 3e7, 1e9


class Source(ABC):
    """The noise so far."""

    #: Summaries, as a (chain, draw, column) array.
    draws: Array
    #: Their autocorrelation time.
    autocorrelation_time: float = 1.0
    #: The most draws that are worth waiting for.
    most_draws: float = np.inf

    @abstractmethod
    def extend(self, n: int) -> None:
        """Draw about n more."""

    @abstractmethod
    def log_densities(self, summaries: Array) -> Array:
        """log h, up to a constant, for the data and then the draws."""


class ModelNoise(Source):
    def __init__(self, problem: Problem, sampler: Sampler, theta: Array) -> None:
        self.problem, self.sampler, self.theta = problem, sampler, theta
        self.psi = problem.parameters.natural(theta)
        self.draws = sampler.chains.blank(len(sampler.chains), 0)

    def extend(self, n: int) -> None:
        chains, parameters = self.sampler.chains, self.problem.parameters
        more = chains.draw(self.psi, math.ceil(n / len(chains)), self.sampler.thin)
        self.draws = np.concatenate([self.draws, more], axis=1)
        self.autocorrelation_time = slowest_autocorrelation_time(
            parameters.vjp(self.theta, self.draws) if parameters.is_curved else self.draws
        )

    def log_densities(self, summaries: Array) -> Array:
        return self.problem.family.rows(summaries).dot(self.psi)


class IndependentNoise(Source):
    def __init__(self, problem: Problem, distribution: Noise) -> None:
        self.problem, self.distribution = problem, distribution
        self._rng, family = problem.run.generator(), problem.family
        self._logs = [distribution.log_density(family.data)]
        self.draws, self._width = family.observed[None, :0], family.vectors(family.data[:1]).size
        self.most_draws = min(_MAX_DRAWS, _MAX_SITES / self._width)

    def extend(self, n: int) -> None:
        family, parts = self.problem.family, [self.draws[0]]
        size = max(1, _SITES_PER_DRAW // self._width)
        for done in range(0, n, size):
            self.problem.run.check()
            states = self.distribution.sample(min(size, n - done), self._rng)
            parts.append(family.summarize(states))
            self._logs.append(self.distribution.log_density(states))
        self.draws = np.concatenate(parts)[None]

    def log_densities(self, summaries: Array) -> Array:
        return np.concatenate(self._logs)


class Contrast(Objective):
    """The regression's log-likelihood, with ν profiled out. The data are the first rows."""

    def __init__(self, problem: Problem, source: Source) -> None:
        self.family, self.source, self.n_data = problem.family, source, len(problem.family.data)
        self.rows = self.family.rows(np.concatenate([self.family.observed, *source.draws]))
        self.n_noise = len(self.rows) - self.n_data
        self.offsets = np.log(problem.n_obs / self.n_noise) - source.log_densities(
            self.rows.summaries
        )
        self.signs = np.repeat([1.0, -1.0], [self.n_data, self.n_noise])
        self.weights = np.r_[self.family.weights, np.ones(self.n_noise)]
        self._last: tuple[bytes, float, float, Array] | None = None

    def profile(self, eta: Array) -> tuple[float, float, Array]:
        """The best ν, the log-likelihood there, and each row's chance of being misclassified."""
        if self._last is None or self._last[0] != eta.tobytes():
            log_odds = self.rows.dot(eta) + self.offsets
            noise = log_odds[self.n_data :]
            nu = np.log(self.family.n_obs / np.exp(noise - noise.max()).sum()) - noise.max()
            for _ in range(100):
                value, misses = logistic_fit(log_odds + nu, self.signs, self.weights)
                weighted = self.weights * misses
                step = (self.signs @ weighted) / max(weighted @ (1.0 - misses), 1e-300)
                if not abs(step) > 1e-7:
                    break
                nu += np.clip(step, -2.0, 2.0)
            self._last = eta.tobytes(), float(nu), value, misses
        return self._last[1:]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        _, value, misses = self.profile(eta)
        # The residuals sum to zero at the best ν; making that exact keeps a large T harmless.
        misses = self.weights * misses
        residuals = self.signs * misses
        residuals -= residuals.sum() * misses / max(misses.sum(), 1e-300)
        return value, self.rows.total(residuals)

    def overlap(self, eta: Array) -> float:
        """The effective number of noise draws that carry weight."""
        weights = self.profile(eta)[2][self.n_data :]
        return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))

    def information(self, eta: Array) -> Array:
        misses = self.profile(eta)[2]
        stride = max(1, int(self.overlap(eta) / enough_for_covariance(self.rows.width)))
        some = np.r_[: self.n_data, self.n_data : len(self.rows) : stride]
        weights = (self.weights * misses * (1.0 - misses))[some]
        weights[self.n_data :] *= stride
        mass = max(weights.sum(), 1e-300)
        rows = self.family.rows(self.rows.summaries[some])
        return rows.within_group_covariance(
            weights / mass, np.array([0, len(some)]), np.array([mass])
        )

    def data_scores(self, eta: Array) -> Array:
        """Each observation's part of the gradient, allowing for its pull on ν."""
        misses = self.profile(eta)[2]
        curvatures = self.weights * misses * (1.0 - misses)
        centred = (
            self.rows.dense(slice(self.n_data)) - self.rows.total(curvatures) / curvatures.sum()
        )
        return (self.weights * misses)[: self.n_data, None] * centred

    def gradient_noise(self, eta: Array) -> Array:
        """Rows R such that R'R is the Monte Carlo variance of the gradient."""
        noise, source = self.family.rows(self.rows.summaries[self.n_data :]), self.source
        weights = self.profile(eta)[2][self.n_data :]
        return block_noise(noise, weights, len(source.draws), 1, source.autocorrelation_time)


@dataclass(frozen=True, kw_only=True)
class NCE(Estimator):
    """Noise-contrastive estimation.

    Parameters
    ----------
    noise : str or distribution, default "model"
        What the data are told from. ``"model"`` is the model itself, at parameters near the data.
        Simpler noise suits only a few sites or columns: it is ``"bernoulli"`` for binary data,
        ``"independent"`` for other discrete data and ``"gaussian"`` for continuous data. Any object
        with ``rvs`` and ``logpmf`` or ``logpdf``, as in scipy.stats, also serves.
    n_noise : int, optional
        A fixed number of noise draws, at least 100, in place of ``mc_tol``.

    References
    ----------
    Gutmann and Hyvärinen (2012). Noise-contrastive estimation of unnormalized statistical models,
    with applications to natural image statistics. Journal of Machine Learning Research 13,
    307-361.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> model.fit(us.estimators.NCE(noise="bernoulli"), mc_tol=0.2, seed=1).converged
    True
    """

    title = "Noise-contrastive estimation"
    noise: Any = "model"
    n_noise: int | None = None

    @property
    def matches_moments(self) -> bool:
        return isinstance(self.noise, str) and self.noise == "model"

    def check(self, family: Family) -> None:
        if self.n_noise is not None:
            check_amount(
                "n_noise", self.n_noise, 100, bytes_each=3 * family.observed[0].nbytes + 64
            )
        _distribution(family, self.noise)

    def fit(self, problem: Problem) -> Estimate:
        distribution = _distribution(problem.family, self.noise)
        initial, n_noise = checked_initial_estimate(problem), self.n_noise
        if distribution is not None:
            return _regress(
                problem, IndependentNoise(problem, distribution), initial.theta, n_noise
            )
        trust_region = TrustRegion(problem, initial)

        def finish(batches: list[Batch]) -> Estimate:
            theta = batches[-1].theta
            return _regress(
                problem, ModelNoise(problem, trust_region.sampler, theta), theta, n_noise
            )

        return trust_region.solve(finish, within=0.5)


def _distribution(family: Family, noise: Any) -> Noise | None:
    if not isinstance(noise, str):
        return OwnNoise(family, noise)
    check_choice("noise", noise, ("model", family.noise))
    return None if noise == "model" else family.simple_noise()


def _regress(problem: Problem, source: Source, theta: Array, n_noise: int | None) -> Estimate:
    """Add noise until ``mc_tol`` is met, unless the user has fixed its amount."""
    parameters, wanted = problem.parameters, max(1200, 20 * problem.n_obs, 20 * len(theta))
    source.extend(n_noise or wanted)
    while True:
        contrast = Contrast(problem, source)
        try:
            theta = solve(problem, contrast, theta, "contrast with the noise", rough=True)
            inverse = factor(problem.target(contrast).information(theta), parameters).inverse()
        except FlatDirection as flat:
            if isinstance(source, ModelNoise) and not n_noise:
                raise
            raise _too_far("the regression separates them completely") from flat

        eta, time = parameters.natural(theta), source.autocorrelation_time
        noise = parameters.vjp(theta, contrast.gradient_noise(eta)) @ inverse
        error = noise.T @ noise
        overlap = contrast.overlap(eta) / time
        growth = effort_needed(np.diag(error) ** 0.5, np.diag(inverse) ** 0.5, problem.mc_tol)
        growth = max(growth, MIN_EFFECTIVE / overlap)
        nu = contrast.profile(eta)[0]
        problem.record("nce", theta, 1 / growth, draws=contrast.n_noise, nu=nu)
        if overlap < _MIN_OVERLAP and (n_noise or contrast.n_noise > source.most_draws / 100):
            raise _too_far(f"only about {overlap:.0f} of {contrast.n_noise:,} draws resemble them")
        if n_noise or growth <= 1.0:
            estimate = _uncertainty(problem, contrast, theta, inverse, error).estimate(theta, error)
            estimate.details.update({"Noise draws": contrast.n_noise, "nu": nu})
            return estimate
        if growth * contrast.n_noise > source.most_draws:
            raise _too_far(f"meeting mc_tol would take {growth * contrast.n_noise:.1g} draws")
        source.extend(int(np.clip(1.1 * growth - 1.0, 0.2, 30.0) * contrast.n_noise))


def _uncertainty(
    problem: Problem, contrast: Contrast, theta: Array, inverse: Array, error: Array
) -> Uncertainty:
    family, parameters = problem.family, problem.parameters
    if problem.cov_type in ROBUST and family.n_replicates == len(family.data):
        scores = parameters.vjp(theta, contrast.data_scores(parameters.natural(theta)))
        return robust_sandwich(problem, theta, inverse, scores)
    # The inverse Hessian already holds the error that independent noise would bring.
    return likelihood_uncertainty(
        problem, theta, inverse - error / contrast.source.autocorrelation_time
    )


def _too_far(evidence: str) -> EstimationError:
    return EstimationError(
        f"The noise is too unlike the data: {evidence}. Use noise='model', and leave n_noise "
        "unset or make it larger."
    )
