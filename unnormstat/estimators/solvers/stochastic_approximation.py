"""Persistent contrastive divergence (Younes 1989; Tieleman 2008).

The chains never restart, and θ takes a small step after each of their moves:
θ ← θ + gain·I⁻¹(T̄ − T(X)). That is stochastic approximation of the MLE, so the average of the
iterates takes the MLE's standard errors.
"""

import math

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators.solvers.batches import MIN_EFFECTIVE, Batch
from unnormstat.estimators.solvers.draws import Draws, enough_for_covariance
from unnormstat.estimators.solvers.trust_region import TrustRegion
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import factor
from unnormstat.inference.initial import checked_initial_estimate
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.diagnostics import autocorrelation_times

_UPDATES_PER_STAGE = 200


def fit_persistent(problem: Problem, sweeps: int | None) -> Estimate:
    trust_region = TrustRegion(problem, checked_initial_estimate(problem))

    def finish(batches: list[Batch]) -> Estimate:
        batch = batches[-1]
        updates = _Updates(
            problem, trust_region.sampler.chains, sweeps or trust_region.sampler.thin
        )
        return updates.average(batch.theta, batch.model, batch.autocorrelation_time * batch.thin)

    return trust_region.solve(finish, within=0.5)


class _Updates:
    def __init__(self, problem: Problem, chains: Chains, sweeps: int) -> None:
        self.problem, self.chains, self.sweeps, self.updates = problem, chains, sweeps, 0

    def _inverse_information(self, theta: Array, draws: Draws) -> Array:
        problem, parameters = self.problem, self.problem.parameters
        covariance = parameters.information_in_theta(
            theta, draws.covariance(parameters.natural(theta))
        )
        return factor(problem.n_obs * covariance + np.diag(problem.penalty), parameters).inverse()

    def _sweeps_in_stage(self, each: int) -> int:
        return _UPDATES_PER_STAGE * len(self.chains) * each * self.sweeps

    def _stage(self, theta: Array, inverse: Array, each: int) -> tuple[Array, Array, Array]:
        """Updates on ``each`` draws a chain. Returns their θ, their gradients and some draws."""
        problem, family, parameters = self.problem, self.problem.family, self.problem.parameters
        thetas, gradients, kept = [], [], []
        stride = math.ceil(each * _UPDATES_PER_STAGE / enough_for_covariance(len(theta)))
        for _ in range(_UPDATES_PER_STAGE):
            draws = self.chains.draw(parameters.natural(theta), each, self.sweeps)
            mean = family.rows(np.concatenate(draws)).total() / (len(draws) * each)
            gradient = parameters.vjp(theta, problem.total - problem.n_obs * mean)
            gradient = gradient - problem.penalty * theta
            thetas.append(theta)
            gradients.append(gradient)
            kept.append(draws[:, ::stride])
            theta = theta + 0.05 * (1 + self.updates / 50) ** -0.6 * inverse @ gradient
            self.updates += 1
        return np.array(thetas), np.array(gradients), np.concatenate(kept, axis=1)

    def average(self, theta: Array, draws: Draws, time: float) -> Estimate:
        """``autocorrelation_time`` is the chains' autocorrelation time in sweeps."""
        problem, inverse = self.problem, self._inverse_information(theta, draws)
        # Between updates the chains should move far enough that θ does not outrun them.
        each = int(np.ceil(max(problem.n_obs / len(self.chains), 0.5) * time / self.sweeps))
        theta = self._stage(theta, inverse, each)[0][-1]
        while True:
            thetas, gradients, kept = self._stage(theta, inverse, each)
            theta = thetas.mean(axis=0)
            draws = Draws(problem, problem.parameters.natural(theta), kept)
            inverse = self._inverse_information(theta, draws)
            # Adding each iterate's own Newton step frees the average from where the stage began.
            targets = thetas + gradients @ inverse
            times = autocorrelation_times(targets[None])
            error = (
                np.atleast_2d(np.cov(targets.T)) * np.sqrt(np.outer(times, times)) / len(targets)
            )
            growth = effort_needed(np.diag(error) ** 0.5, np.diag(inverse) ** 0.5, problem.mc_tol)
            growth = max(growth, MIN_EFFECTIVE * time / self._sweeps_in_stage(each))
            theta = targets.mean(axis=0)
            problem.record("cd", theta, 1 / growth, updates=self.updates)
            if growth <= 1.0:
                estimate = likelihood_uncertainty(problem, theta, inverse).estimate(theta, error)
                estimate.details.update({"Persistent": True, "Sweeps": self.sweeps})
                return estimate
            each = int(np.ceil(1.3 * growth * each))
