"""The log-likelihood over a region of θ, from draws made at several points in it.

The draws are pooled as one sample from the mixture of their distributions, whose normalising
constants solve the multistate Bennett equations (Geyer 1994; Shirts and Chodera 2008).
"""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.linalg import covariance_of, damped_cholesky
from unnormstat.core.objectives import Likelihood, LogSumExp, Normalizer, Objective
from unnormstat.core.problem import Problem
from unnormstat.core.rows import equal_groups
from unnormstat.sampling.chains import Chains

_LEAST_EFFECTIVE, _DRAWS_PER_PARAMETER, _LEAST_COMPLETIONS = 200, 25, 64
_SETTLED, _MOST_ITERATIONS = 1e-4, 500


class PooledLikelihood:
    """Draws at the estimate, and wherever else ``cover`` finds them too few."""

    objective: Objective

    def __init__(self, problem: Problem, estimate: Array, is_stationary: Array) -> None:
        """``is_stationary`` marks the parameters whose gradient is known to vanish there."""
        family, run = problem.family, problem.run
        self.problem, self.estimate, self.is_stationary = problem, estimate, is_stationary
        self.least = max(problem.mc_tol**-2, _DRAWS_PER_PARAMETER * len(estimate), _LEAST_EFFECTIVE)
        self._has_warned = False
        self._etas: list[Array] = []
        self._draws: list[Array] = []
        self._completions: list[Array] = []
        self._filling = Chains.completing(family, list(family.unobserved), run)
        eta = problem.parameters.natural(estimate)
        self._add(eta)
        # Rare events make a variance harder to measure, but none is much rarer than 1 in n_obs.
        needed = min(self._kurtosis() - 1, problem.n_obs) / problem.mc_tol**2
        if needed > 2 * self.least:
            self.least, self._etas, self._draws, self._completions = needed / 2, [], [], []
            self._add(eta)

    def _kurtosis(self) -> float:
        """The largest among the combinations of T that each decide one parameter's interval."""
        scores = self.problem.parameters.pull(self.estimate, self._model.rows.dense())
        scores = scores[:, self.is_stationary]
        if not np.ptp(scores, axis=0).all():
            return np.inf
        centred = scores - scores.mean(axis=0)
        combined = centred @ damped_cholesky(covariance_of(scores)).inverse()
        return float(np.max((combined**4).mean(axis=0) / (combined**2).mean(axis=0) ** 2))

    def cover(self, theta: Array) -> bool:
        """Draw at θ, unless enough of the draws carry weight there. Says whether it drew."""
        eta = self.problem.parameters.natural(theta)
        shares = self._model.shares(eta)
        if 1 / (shares @ shares) >= self.least:
            return False
        self._add(eta)
        return True

    def _add(self, eta: Array) -> None:
        problem, family = self.problem, self.problem.family
        chains = Chains(family, problem.run, stop_on_runaway=True)
        thin, size = chains.settle(eta, apart=1.0, strict=True), 2 * self.least
        draws = chains.draw(eta, math.ceil(size / len(chains)), thin)
        if chains.cautions and not self._has_warned:
            self._has_warned = True
            warn(f"Within the profile intervals: {chains.cautions[0]}")
        self._etas.append(eta)
        self._draws.append(draws.reshape(1, -1, draws.shape[2]))
        self._model = self._mixture(self._draws, 1.0)
        parts: list[tuple[float, Normalizer]] = [(problem.n_obs, self._model)]
        if family.unobserved:
            each = max(
                _LEAST_COMPLETIONS, int(size * family.incomplete_weights.max() / family.n_obs)
            )
            self._completions.append(self._filling.draw(eta, each, thin, burnin=16 * thin))
            parts.append((-1.0, self._mixture(self._completions, family.incomplete_weights)))
        self.objective = self._peaked_at_estimate(Likelihood(problem.total, parts))

    def _mixture(self, batches: list[Array], weights: Array | float) -> LogSumExp:
        """From a (distribution, draw, column) array for each of the η so far."""
        pooled = np.concatenate(batches, axis=1)
        n_groups, length, width = pooled.shape
        rows = self.problem.family.rows(pooled.reshape(-1, width))
        # Differences from the first η keep the huge stand-ins for infinite coefficients out.
        energies = np.array([rows.dot(eta - self._etas[0]) for eta in self._etas])
        log_mixture = _log_mixture(energies.reshape(-1, n_groups, length)).ravel()
        offsets = -rows.dot(self._etas[0]) - log_mixture
        return LogSumExp(
            rows, offsets=offsets, starts=equal_groups(len(rows), length), weights=weights
        )

    def _peaked_at_estimate(self, likelihood: Likelihood) -> Likelihood:
        """Take the noise out of the gradient at the estimate, which the fit has already found.

        The draws then need to show only the likelihood's shape, however many observations it has.
        """
        parameters = self.problem.parameters
        eta = parameters.natural(self.estimate)
        jacobian = parameters.jacobian(self.estimate)[:, self.is_stationary]
        shifts = self._model.covariance(eta) @ jacobian
        gradient = jacobian.T @ likelihood.evaluate(eta)[1]
        excess = shifts @ damped_cholesky(jacobian.T @ shifts).solve(gradient)
        return Likelihood(likelihood.total - excess, likelihood.normalizers)


def _log_mixture(energies: Array) -> Array:
    """The log density of an equal mixture, from a (component, distribution, draw) array of η·T.

    Each component's log Z is the importance-sampling estimate under the mixture, and so on in turn.
    """
    n_components, _, n_draws = energies.shape
    log_z = logsumexp(energies[:, :, : n_draws // n_components], axis=2, keepdims=True)
    for _ in range(_MOST_ITERATIONS):
        change = np.log(n_components * softmax(energies - log_z, axis=0).mean(2, keepdims=True))
        log_z += change
        if np.abs(change).max() < _SETTLED:
            break
    return np.asarray(logsumexp(energies - log_z, axis=0))
