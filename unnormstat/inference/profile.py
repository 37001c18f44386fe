"""Profile-likelihood intervals: the values that a likelihood-ratio test does not reject.

An end of the interval for θ_k is where the signed root r = √(2ℓ(θ̂) − 2 max ℓ), maximised over
the other parameters, reaches the normal quantile z. As r is nearly linear in θ_k, Newton's method
finds it in a few steps (Venzon and Moolgavkar 1988).
"""

import math
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, softmax

from unnormstat.core.arrays import Array
from unnormstat.core.design import equal_groups
from unnormstat.core.errors import DegeneracyError, listing, warn
from unnormstat.core.family import Family
from unnormstat.core.linalg import covariance_of, damped_cholesky
from unnormstat.core.objectives import Likelihood, LogSumExp, Normalizer, Objective
from unnormstat.core.problem import Problem
from unnormstat.core.solver import Diverged
from unnormstat.mcmc.chains import Chains

MAX_SIMULATED_PARAMETERS = 100
_MAX_STEPS, _MAX_FAILURES, _MAX_BATCHES = 60, 12, 4
# In steps of its statistic, a coefficient this large is as good as infinite.
_NEARLY_INFINITE = 40.0


class Surface(Protocol):
    """The log-likelihood, known exactly or from draws."""

    objective: Objective

    def cover(self, theta: Array) -> bool:
        """Make ``objective`` accurate near θ. Says whether that changed it."""


class ExactLikelihood:
    def __init__(self, family: Family) -> None:
        self.objective: Objective = (
            family.observed_pseudo_likelihood()
            if family.is_independent()
            else family.exact_likelihood()
        )

    def cover(self, theta: Array) -> bool:
        return False


def profile_intervals(
    problem: Problem, params: Array, is_stationary: Array, z: float, *, is_exact: bool
) -> Array:
    """A (low, high) row for each parameter; NaN for an offset, and for an end that is not found.

    ``is_stationary`` marks the estimates that are finite and not at a bound.
    """
    is_infinite = np.isinf(params)
    is_unidentified = problem.parameters.fixing(is_infinite, params).is_unidentified
    problem = problem.holding(is_unidentified, params)
    is_estimated, finite = problem.parameters.free, problem.holding(is_infinite, params)
    free = finite.parameters.free
    if not is_exact and free.sum() > MAX_SIMULATED_PARAMETERS:
        raise ValueError(
            f"Profile intervals by simulation take at most {MAX_SIMULATED_PARAMETERS} parameters, "
            f"and this fit has {free.sum()}. Use method='wald', or bootstrap()."
        )
    surface: Surface = (
        ExactLikelihood(problem.family)
        if is_exact
        else PooledLikelihood(finite, params[free], is_stationary[free])
    )
    covariance = damped_cholesky(
        finite.target(surface.objective).information(params[free])
    ).inverse()
    ends = np.full((len(params), 2), np.nan)
    for place, k in enumerate(np.flatnonzero(free).tolist()):
        problem.run.report("profile intervals", place / free.sum())
        profile, wald = (
            _Profile(finite, surface, params, k=k, z=z, is_exact=is_exact),
            np.zeros(len(params)),
        )
        wald[free] = z * covariance[place] / np.sqrt(covariance[place, place])
        ends[k] = profile.end(params, -wald), profile.end(params, wald)
    for k in np.flatnonzero(is_estimated & is_infinite).tolist():
        other = np.nan
        if is_exact:
            others_held = problem.holding(is_infinite & (np.arange(len(params)) != k), params)
            other = _Profile(others_held, surface, params, k=k, z=z, is_exact=is_exact).finite_end()
        ends[k] = (params[k], other) if params[k] < 0 else (other, params[k])
    if (is_lost := is_estimated & np.isnan(ends).any(axis=1)).any():
        lost = listing(np.array(problem.parameters.names)[is_lost])
        warn(
            f"An end of the interval is NaN for {lost}: on the way there the other parameters have "
            "no maximum, or simulations cannot follow the model, as from an infinite estimate."
        )
    return ends


class _Profile:
    """That of parameter k. Points hold every parameter, fixed ones included."""

    def __init__(
        self, problem: Problem, surface: Surface, params: Array, k: int, z: float, is_exact: bool
    ) -> None:
        self.problem, self.surface, self.params, self.k, self.z = problem, surface, params, k, z
        self.tolerance = 1e-6 if is_exact else 0.005
        self.is_own = np.arange(len(params)) == k

    def finite_end(self) -> float:
        """The one end that an infinite estimate has."""
        parameters = self.problem.parameters
        unit = parameters.free_units[self.is_own[parameters.free]][0]
        far = np.sign(self.params[self.k]) * _NEARLY_INFINITE / unit
        return self.end(np.where(self.is_own, far, self.params), np.where(self.is_own, -far / 2, 0))

    def end(self, origin: Array, guess: Array) -> float:
        """Search from ``origin``, inside the interval, in multiples of ``guess``."""
        k, lower, free = self.k, self.problem.parameters.lower, self.problem.parameters.free
        move = guess[k]
        farthest = (lower[k] - origin[k]) / move if move < 0 else np.inf
        inside, outside, length, failures = 0.0, np.inf, min(1.0, farthest), 0
        for _ in range(_MAX_STEPS):
            objective = self.surface.objective
            try:
                point = self._best(np.maximum(origin + length * guess, lower))
            except (Diverged, DegeneracyError):
                failures += 1
                if failures == _MAX_FAILURES:
                    break
                outside, length = length, (inside + length) / 2
                continue
            if self.surface.objective is not objective and not failures:
                inside, outside = 0.0, np.inf  # they were judged from fewer draws
            root, slope = self._signed_root(point)
            if abs(root - self.z) < self.tolerance or (root < self.z and length == farthest):
                return float(point[k])
            is_level = length > 8 and abs(slope * move * length) < 1e-4
            if root < self.z and is_level and np.isfinite(self.params[k]):
                return float(np.copysign(np.inf, move))
            inside, outside = (length, outside) if root < self.z else (inside, length)
            guess = np.zeros(len(point))
            guess[free] = (point[free] - origin[free]) / length
            newton = length + (self.z - root) / (slope * move) if slope * move > 0 else np.inf
            length = min(newton, 2 * length, farthest)
            if not inside < length < outside:
                length = (inside + outside) / 2
        return np.nan

    def _best(self, start: Array) -> Array:
        """The maximum over the other parameters, from draws that reach it."""
        free = self.problem.parameters.free
        self.surface.cover(start[free])
        for _ in range(_MAX_BATCHES):
            point = self._within_bounds(start)
            if not self.surface.cover(point[free]):
                return point
        raise DegeneracyError("The draws do not settle on a maximum.")

    def _within_bounds(self, start: Array) -> Array:
        lower, is_held = self.problem.parameters.lower, self.is_own
        while True:
            held = self.problem.holding(is_held, start)
            free = held.parameters.free
            if not free.any():
                return start
            point = held.parameters.full(held.maximize(self.surface.objective, start[free]))
            if not (point < lower).any():
                return point
            start, is_held = np.maximum(point, lower), is_held | (point < lower)

    def _signed_root(self, point: Array) -> tuple[float, float]:
        """r, and its slope in θ_k."""
        target, free = self.problem.target(self.surface.objective), self.problem.parameters.free
        top = self.surface.objective.evaluate(self.problem.parameters.natural(self.params[free]))[0]
        value, gradient = target.evaluate(point[free])
        root = np.sqrt(2 * max(top - value, 1e-12))
        return float(root), float(-gradient[self.is_own[free]][0] / root)


# The log-likelihood over a region of θ, from draws made at several points in it.
#
# The draws are pooled as one sample from the mixture of their distributions, whose normalising
# constants solve the multistate Bennett equations (Geyer 1994; Shirts and Chodera 2008).


_MIN_EFFECTIVE, _DRAWS_PER_PARAMETER, _MIN_COMPLETIONS = 200, 25, 64
_SETTLED, _MAX_ITERATIONS = 1e-4, 500


class PooledLikelihood:
    """Draws at the estimate, and wherever else ``cover`` finds them too few."""

    objective: Objective

    def __init__(self, problem: Problem, estimate: Array, is_stationary: Array) -> None:
        """``is_stationary`` marks the parameters whose gradient is known to vanish there."""
        family, run = problem.family, problem.run
        self.problem, self.estimate, self.is_stationary = problem, estimate, is_stationary
        self.least = max(problem.mc_tol**-2, _DRAWS_PER_PARAMETER * len(estimate), _MIN_EFFECTIVE)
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
        scores = self.problem.parameters.vjp(self.estimate, self._model.rows.dense())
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
        thin, size = chains.warm_up(eta, apart=1.0, strict=True), 2 * self.least
        draws = chains.draw(eta, math.ceil(size / len(chains)), thin)
        if chains.warnings and not self._has_warned:
            self._has_warned = True
            warn(f"Within the profile intervals: {chains.warnings[0]}")
        self._etas.append(eta)
        self._draws.append(draws.reshape(1, -1, draws.shape[2]))
        self._model = self._mixture(self._draws, 1.0)
        parts: list[tuple[float, Normalizer]] = [(problem.n_obs, self._model)]
        if family.unobserved:
            each = max(_MIN_COMPLETIONS, int(size * family.incomplete_weights.max() / family.n_obs))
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
    for _ in range(_MAX_ITERATIONS):
        change = np.log(n_components * softmax(energies - log_z, axis=0).mean(2, keepdims=True))
        log_z += change
        if np.abs(change).max() < _SETTLED:
            break
    return np.asarray(logsumexp(energies - log_z, axis=0))
