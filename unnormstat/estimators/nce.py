"""Noise-contrastive estimation (Gutmann and Hyvärinen 2012).

A logistic regression tells the N data from m noise draws, with log-odds
θ·T(x) − log h(x) + ν + log(N/m). The noise density h need not be normalised, as the intercept ν
absorbs both normalisers. The noise is the model itself at a pilot ψ near the data, so as m grows
the estimate tends to the MLE.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError, check_count
from unnormstat.core.objectives import Objective, logistic_fit
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.core.rows import Rows
from unnormstat.estimators.approach import Approach
from unnormstat.estimators.batches import block_variance
from unnormstat.estimators.mcmcmle import LEAST_EFFECTIVE
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import factor
from unnormstat.inference.pilot import checked_pilot, solve
from unnormstat.sampling.chains import slowest_time


class Contrast(Objective):
    """The regression's log-likelihood, with ν profiled out. The data are the first rows."""

    def __init__(self, problem: Problem, noise: Array, log_density: Array) -> None:
        self.family, self.n_data, self.n_noise = problem.family, problem.n_obs, len(noise)
        self.rows = self.family.rows(np.concatenate([self.family.observed, noise]))
        self.offsets = np.log(self.n_data / self.n_noise) - log_density
        self.signs = np.repeat([1.0, -1.0], [self.n_data, self.n_noise])
        self._last: tuple[bytes, float, float, Array] | None = None

    def profile(self, eta: Array) -> tuple[float, float, Array]:
        """The best ν, the log-likelihood there, and each row's chance of being misclassified."""
        if self._last is None or self._last[0] != eta.tobytes():
            log_odds, ones = self.rows.dot(eta) + self.offsets, np.ones(len(self.rows))
            noise = log_odds[self.n_data :]
            nu = np.log(self.n_data / np.exp(noise - noise.max()).sum()) - noise.max()
            for _ in range(100):
                value, misses = logistic_fit(log_odds + nu, self.signs, ones)
                step = (self.signs @ misses) / max(misses @ (1.0 - misses), 1e-300)
                if not abs(step) > 1e-9:
                    break
                nu += np.clip(step, -2.0, 2.0)
            self._last = eta.tobytes(), float(nu), value, misses
        return self._last[1:]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        _, value, misses = self.profile(eta)
        # The residuals sum to zero at the best ν; making that exact keeps a large T harmless.
        residuals = self.signs * misses
        residuals -= residuals.sum() * misses / max(misses.sum(), 1e-300)
        return value, self.rows.total(residuals)

    def information(self, eta: Array) -> Array:
        misses = self.profile(eta)[2]
        # A covariance needs far fewer draws than a mean that is to meet mc_tol.
        stride = max(1, self.n_noise // max(20_000, 40 * self.rows.width))
        some = np.r_[: self.n_data, self.n_data : len(self.rows) : stride]
        weights = (misses * (1.0 - misses))[some] * np.where(some < self.n_data, 1, stride)
        mass = max(weights.sum(), 1e-300)
        rows = self.family.rows(self.rows.summaries[some])
        return rows.scatter(weights / mass, np.array([0, len(some)]), np.array([mass]))

    def noise_variance(self, eta: Array, n_chains: int, time: float) -> Array:
        noise: Rows = self.family.rows(self.rows.summaries[self.n_data :])
        return block_variance(noise, self.profile(eta)[2][self.n_data :], n_chains, 1, time)


def fit(problem: Problem, *, n_noise: int | None = None) -> Estimate:
    if n_noise is not None:
        check_count("n_noise", n_noise, least=100)
    approach = Approach(problem, checked_pilot(problem))
    while True:
        try:
            return _against_model(problem, approach, n_noise)
        except RunawayError:
            approach.retreat()


def _against_model(problem: Problem, approach: Approach, n_noise: int | None) -> Estimate:
    parameters, chains = problem.parameters, approach.sampler.chains
    theta = approach.walk(within=0.5)[-1].theta
    psi, thin = parameters.natural(theta), approach.sampler.thin
    wanted = n_noise or max(1000, 20 * problem.n_obs, 20 * len(theta))
    draws = chains.draw(psi, -(-wanted // len(chains)), thin)
    while True:
        noise, time = np.concatenate(list(draws)), slowest_time(draws)
        log_density = problem.family.rows(np.concatenate([problem.family.observed, noise])).dot(psi)
        contrast = Contrast(problem, noise, log_density)
        theta = solve(problem, contrast, theta, "contrast with the noise", rough=True)

        eta = parameters.natural(theta)
        inverse = factor(problem.target(contrast).information(theta), parameters).inverse()
        variance = parameters.pull_matrix(theta, contrast.noise_variance(eta, len(chains), time))
        error = inverse @ variance @ inverse
        growth = effort_needed(np.diag(error) ** 0.5, np.diag(inverse) ** 0.5, problem.mc_tol)
        growth = max(growth, LEAST_EFFECTIVE * time / len(noise))
        problem.record("nce", theta, 1 / growth, draws=len(noise))
        if n_noise or growth <= 1.0:
            estimate = likelihood_uncertainty(problem, inverse).estimate(theta, error)
            estimate.details.update({"Noise draws": len(noise), "nu": contrast.profile(eta)[0]})
            return estimate
        extra = int(np.clip(1.1 * growth - 1.0, 0.2, 12.0) * draws.shape[1])
        draws = np.hstack([draws, chains.draw(psi, extra, thin)])
