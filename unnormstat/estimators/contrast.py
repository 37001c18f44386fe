"""The logistic regression of noise-contrastive estimation, and where its noise comes from."""

import math
from abc import ABC, abstractmethod

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Noise
from unnormstat.core.objectives import Objective, logistic_fit
from unnormstat.core.problem import Problem
from unnormstat.estimators.batches import Sampler
from unnormstat.estimators.draws import block_noise, enough_for_covariance
from unnormstat.sampling.chains import slowest_time

_SITES_PER_DRAW = 2_000_000
_MOST_DRAWS, _MOST_SITES = 3e7, 1e9


class Source(ABC):
    """The noise so far."""

    #: Summaries, as a (chain, draw, column) array.
    draws: Array
    #: Their autocorrelation time.
    time: float = 1.0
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
        self.time = slowest_time(
            parameters.pull(self.theta, self.draws) if parameters.is_curved else self.draws
        )

    def log_densities(self, summaries: Array) -> Array:
        return self.problem.family.rows(summaries).dot(self.psi)


class IndependentNoise(Source):
    def __init__(self, problem: Problem, distribution: Noise) -> None:
        self.problem, self.distribution = problem, distribution
        self._rng, family = problem.run.generator(), problem.family
        self._logs = [distribution.log_density(family.data)]
        self.draws, self._width = family.observed[None, :0], family.vectors(family.data[:1]).size
        self.most_draws = min(_MOST_DRAWS, _MOST_SITES / self._width)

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
        return rows.scatter(weights / mass, np.array([0, len(some)]), np.array([mass]))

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
        return block_noise(noise, weights, len(source.draws), 1, source.time)
