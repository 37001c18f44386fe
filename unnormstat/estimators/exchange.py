"""The exchange algorithm (Murray, Ghahramani and MacKay 2006).

Propose θ', simulate a data set y of the observed size from the model at θ', and accept with
probability  min(1, π(θ')/π(θ) · exp((θ' − θ)·(T(x) − T(y)))),  in which Z has cancelled.

y comes from an inner chain that starts at the data, as in Liang (2010). Its length is set from
autocorrelation times measured across the posterior. Unobserved sites are drawn in turn with θ.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, RunawayError
from unnormstat.core.family import Modes
from unnormstat.core.linalg import Cholesky, covariance_of
from unnormstat.core.problem import Problem
from unnormstat.inference.priors import Prior
from unnormstat.mcmc.chains import N_CHAINS, Chains, slowest_autocorrelation_time
from unnormstat.mcmc.diagnostics import autocorrelation_times, r_hat

ENOUGH_EFFECTIVE = 1000
R_HAT_LIMIT = 1.01
_FIRST_DRAWS, _MAX_DRAWS = 2000, 16_000
# In autocorrelation times. A chain's memory falls by about e^−2 in each.
_BURNIN, _SPACING = 4, 2
_MIN_BURNIN = 10
_MEASURING_DRAWS = 500
_MIN_WARM_UPS, _MAX_WARM_UPS = 2, 30


@dataclass
class PosteriorDraws:
    #: (chain, draw, free parameter).
    draws: Array
    acceptance: float
    #: The sweeps before an inner chain's first observation, and between its observations.
    burnin: int
    spacing: int
    warnings: list[str] = field(default_factory=list)


class _Walker:
    """One outer chain's simulations. It has its own streams, so threads change nothing."""

    def __init__(self, problem: Problem) -> None:
        family, run = problem.family, problem.run.branch()
        self.problem, self.rng = problem, run.generator()
        self.total = family.complete_total
        self._inner = Chains(family, run, starts=family.data[:1], stop_on_runaway=True)
        incomplete = list(family.unobserved)
        each_copy = np.repeat(incomplete, family.freq_weights[incomplete]).tolist()
        self._filling = Chains.completing(family, each_copy, run)

    def learn(self, modes: Modes) -> None:
        """Jump between these modes from now on, unless more are known already."""
        if modes.jumps is not None and modes.count > self._inner.modes.count:
            self._inner.modes = modes

    def fill(self, theta: Array, sweeps: int) -> None:
        """Redraw the unobserved sites given θ."""
        family, eta = self.problem.family, self.problem.parameters.natural(theta)
        filled = self._filling.draw(eta, 1, sweeps)[:, 0]
        self.total = family.complete_total + family.rows(filled).total()

    def log_ratio(self, theta: Array, proposal: Array, burnin: int, spacing: int) -> float:
        """The exchange estimate of the log-likelihood ratio of the proposal to θ."""
        family, natural, n = (
            self.problem.family,
            self.problem.parameters.natural,
            self.problem.n_obs,
        )
        eta = natural(proposal)
        self._inner.states = [family.data[int(self.rng.integers(len(family.data)))]]
        try:
            simulated = self._inner.draw(eta, n, spacing, burnin - spacing)[0]
        except RunawayError:  # data like ours have no chance there
            return -np.inf
        return float((eta - natural(theta)) @ (self.total - family.rows(simulated).total()))


class Exchange:
    """Four outer chains that step together, with a random-walk proposal."""

    def __init__(self, problem: Problem, prior: Prior, centre: Array, covariance: Array) -> None:
        self.problem, self.prior, self.rng = problem, prior, problem.run.generator()
        self.walkers = [_Walker(problem) for _ in range(N_CHAINS)]
        self.autocorrelation_time, self.warnings = 1.0, list[str]()
        centre, self.covariance = _with_prior(centre, covariance, prior)
        # The simulation doubles the variance of the log ratio, so the usual 2.4 shrinks by √2.
        self.size, self.thin = 1.7 / np.sqrt(len(centre)), 2 * len(centre)
        self.thetas = self._scattered(centre)
        # The best acceptance rate falls from about 0.4 in one dimension to a quarter in many.
        self.goal, self.accepted = 0.23 + 0.17 / len(centre), 0.0

    @property
    def burnin(self) -> int:
        return max(_MIN_BURNIN, int(np.ceil(_BURNIN * self.autocorrelation_time)))

    @property
    def spacing(self) -> int:
        return int(np.ceil(_SPACING * self.autocorrelation_time))

    def _jumps(self) -> Array:
        scale = np.sqrt(np.diag(self.covariance))
        root = scale[:, None] * np.linalg.cholesky(self.covariance / np.outer(scale, scale))
        return self.rng.standard_normal((N_CHAINS, len(scale))) @ root.T

    def _scattered(self, centre: Array) -> Array:
        """Starts about a standard deviation apart, where both the prior and the model allow."""
        starts: list[Array] = []
        for shrink in 0.9 ** np.arange(60):
            trials = centre + shrink * self._jumps()
            allowed = trials[np.isfinite(self.prior.log_density(trials))]
            starts += [theta for theta in allowed if self._measure(theta)]
            if len(starts) >= N_CHAINS:
                return np.array(starts[:N_CHAINS])
        raise DegeneracyError(
            "The posterior has no starting point: near the estimate, the prior allows no "
            "parameters whose simulations resemble the data. Widen the prior."
        )

    def _measure(self, theta: Array) -> bool:
        """Lengthen the inner chains if they mix more slowly at θ. False if they run away."""
        problem, eta = self.problem, self.problem.parameters.natural(theta)
        chains = Chains(problem.family, problem.run, stop_on_runaway=True)
        try:
            thin = chains.warm_up(eta, apart=0.4, strict=True)
            time = thin * slowest_autocorrelation_time(chains.draw(eta, _MEASURING_DRAWS, thin))
        except RunawayError:
            return False
        except DegeneracyError:
            self.warnings = [
                "The model's chains do not mix at some of the parameters visited, so the "
                "posterior may be too wide there. The model is near-degenerate."
            ]
            return False
        self.autocorrelation_time = max(self.autocorrelation_time, time)
        if chains.warnings:
            self.warnings = [
                "At some of the parameters visited the model has another mode, of "
                f"{chains.modes.rival}, which its chains never reach. The posterior takes no "
                "account of that mode, and so describes the data's own mode only."
            ]
        for walker in self.walkers:
            walker.learn(chains.modes)
        return True

    def _step(self) -> float:
        """Move every chain once, and return the share that accepted."""
        problem, spacing = self.problem, self.spacing
        proposals = self.thetas + self.size * self._jumps()
        old, new = np.split(self.prior.log_density(np.vstack([self.thetas, proposals])), 2)

        def log_ratio(k: int) -> float:
            if not np.isfinite(new[k]):
                return -np.inf
            return self.walkers[k].log_ratio(self.thetas[k], proposals[k], self.burnin, spacing)

        updates = (self.burnin + problem.n_obs * spacing) * problem.family.sweep_size
        gains = np.array(problem.run.map(log_ratio, range(N_CHAINS), updates)) + new - old
        is_accepted = -self.rng.exponential(size=N_CHAINS) < gains
        self.thetas = np.where(is_accepted[:, None], proposals, self.thetas)
        return float(is_accepted.mean())

    def run(self, n: int, stage: str, *, is_adapting: bool = False) -> Array:
        """``n`` draws from each chain."""
        draws, accepted = np.empty((N_CHAINS, n, self.thetas.shape[1])), 0.0
        for draw in range(n):
            self.problem.run.report(stage, draw / n)
            if self.problem.family.unobserved:
                for walker, theta in zip(self.walkers, self.thetas, strict=True):
                    walker.fill(theta, self.spacing)
            share = np.mean([self._step() for _ in range(self.thin)])
            if is_adapting:
                self.size *= np.exp((share - self.goal) / np.sqrt(1 + draw))
            draws[:, draw], accepted = self.thetas, accepted + share
        self.accepted = accepted / n
        return draws

    def warm_up(self) -> None:
        """Adapt the proposal and the inner length. Both are fixed before any draw is kept."""
        p = self.thetas.shape[1]
        for stage in range(1, _MAX_WARM_UPS + 1):
            draws = self.run(60, "warm-up", is_adapting=True)[:, 20:]
            pooled, before = np.concatenate(list(draws)), np.diag(self.covariance)
            weight = len(pooled) / (len(pooled) + 20 * p)
            self.covariance = weight * covariance_of(pooled) + (1 - weight) * self.covariance
            growth = np.diag(self.covariance) / before
            self.size /= np.sqrt(np.median(growth))
            is_steady = np.abs(np.log(growth)).max() < 0.5 and r_hat(draws).max() < 1.3
            if stage >= _MIN_WARM_UPS and is_steady:
                break
        # Mixing is slowest at some edge of the posterior, so look at its most extreme draws.
        lengths = np.abs(pooled - pooled.mean(axis=0)) / np.sqrt(np.diag(self.covariance))
        extremes = np.r_[pooled.argmin(axis=0), pooled.argmax(axis=0)]
        for k in sorted(set(extremes), key=lambda k: -lengths[k].max())[:8]:
            self._measure(pooled[k])
        self.run(20, "warm-up")


def _with_prior(centre: Array, covariance: Array, prior: Prior) -> tuple[Array, Array]:
    """Combine normal approximations to the likelihood and the prior."""
    samples = prior.samples()
    low, middle, high = np.quantile(samples, [0.16, 0.5, 0.84], axis=0)
    precision, information = (2 / (high - low)) ** 2, Cholesky(covariance).inverse()
    covariance = Cholesky(information + np.diag(precision)).inverse()
    centre = covariance @ (information @ centre + precision * middle)
    if not np.isfinite(prior.log_density(centre[None])[0]):
        centre = np.clip(centre, samples.min(axis=0), samples.max(axis=0))
    return centre, covariance


def sample_posterior(
    problem: Problem, prior: Prior, centre: Array, covariance: Array, draws: int | None
) -> PosteriorDraws:
    """At least ``draws`` draws or, if that is None, as many as the diagnostics ask for."""
    exchange = Exchange(problem, prior, centre, covariance)
    exchange.warm_up()
    kept = exchange.run(math.ceil((draws or _FIRST_DRAWS) / N_CHAINS), "posterior")
    while draws is None and (left := _MAX_DRAWS // N_CHAINS - kept.shape[1]) > 0:
        effective = N_CHAINS * kept.shape[1] / autocorrelation_times(kept).max()
        if effective >= ENOUGH_EFFECTIVE and r_hat(kept).max() <= R_HAT_LIMIT:
            break
        extra = kept.shape[1] * np.clip(1.1 * ENOUGH_EFFECTIVE / effective - 1, 0.25, 3.0)
        kept = np.hstack([kept, exchange.run(min(int(extra), left), "posterior")])
    return PosteriorDraws(
        kept, exchange.accepted, exchange.burnin, exchange.spacing, exchange.warnings
    )
