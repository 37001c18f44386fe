"""Batches of draws from the model, and the likelihood that they approximate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.objectives import Likelihood, Normalizer
from unnormstat.core.problem import Problem
from unnormstat.estimators.solvers.draws import Draws, ScoredDraws
from unnormstat.mcmc.chains import Chains, slowest_autocorrelation_time
from unnormstat.mcmc.diagnostics import autocorrelation_times

#: Fewer effective draws than this would leave the standard errors themselves too noisy.
MIN_EFFECTIVE = 400
_LONGEST_THIN = 1024
_MAX_RECORDS, _NARROW, _MAX_WHITENED = 8, 256, 64
# A score may cost at most this many sweeps.
_DEAREST_SCORE = 8.0
# A network's sweep of more updates than this is dear, and its batches are kept short.
_SHORT_SWEEP = 150


@dataclass(frozen=True)
class Batch:
    """Draws at one value of θ, with draws of the unobserved sites if there are any."""

    theta: Array
    model: Draws
    completions: Draws | None
    #: The longest autocorrelation time, in units of ``thin`` sweeps.
    autocorrelation_time: float
    thin: int
    #: The sweeps from one stored draw to the next.
    spacing: int
    #: Where chains may be short, the longest autocorrelation time of an estimate, in stored draws.
    estimate_time: float = 0.0

    @property
    def noise_factor(self) -> float:
        """By how much blocks of a quarter of a chain understate its noise, if that is AR(1)."""
        if not self.estimate_time:
            return 1.0
        ratio = self.model.length / (2 * self.estimate_time)
        return float(1 + np.expm1(-ratio) / ratio) ** -0.5

    @property
    def draw_time(self) -> float:
        """That time in stored draws."""
        return self.autocorrelation_time * self.thin / self.spacing

    @property
    def effective_size(self) -> float:
        return len(self.model.rows) / self.draw_time

    @property
    def sweeps(self) -> int:
        return len(self.model.rows) * self.spacing

    @cached_property
    def variance_reduction(self) -> float:
        return self.model.variance_reduction(self.draw_time)

    def thinned(self, size: float) -> "Batch":
        return replace(self, model=self.model.thinned(size))

    def every(self, stride: int) -> "Batch":
        """A share of the draws and of the completions."""
        model, completions = (
            draws and draws.thinned(len(draws.rows) / stride)
            for draws in (self.model, self.completions)
        )
        time = max(self.autocorrelation_time / stride, self.spacing / self.thin)
        return replace(
            self, model=cast(Draws, model), completions=completions, autocorrelation_time=time
        )


class Sampler:
    """Draws batches, whose size is counted in ``thin`` sweeps: a few to an autocorrelation time.

    That time is of the slowest statistic, and a parameter's is often far shorter. So a
    ``keep_unthinned`` sampler also stores draws in between, and ``use_control_variate`` the data it
    adds their scores.
    """

    def __init__(self, problem: Problem, *, keep_unthinned: bool = False) -> None:
        family, run = problem.family, problem.run
        self.problem, self.thin, self.sweeps = problem, 1, 0.0
        self.chains = Chains(family, run, stop_on_runaway=True)
        self.completing = Chains.completing(family, list(family.unobserved), run)
        self.is_thrifty = family.can_taper and family.sweep_size > _SHORT_SWEEP
        #: Whether the next θ should be near the last one, and near the data.
        self.use_control_variate = False
        keeps_unthinned = (
            keep_unthinned and family.has_free_summaries and len(family.dependent) <= _NARROW
        )
        self._most_records = _MAX_RECORDS if keeps_unthinned else 1
        self._score_cost = family.score_cost() if keeps_unthinned else np.inf

    @property
    def is_scoring(self) -> bool:
        dearest = _DEAREST_SCORE
        if self.is_thrifty:  # to a loose tolerance, the shortest plain batches may already do
            dearest = min(dearest, self.thin * (self.problem.mc_tol**-2 / 50 - 1))
        return self.use_control_variate and self._score_cost <= dearest

    @property
    def updates(self) -> float:
        return self.sweeps * self.problem.family.sweep_size

    def stop_scoring(self) -> None:
        self._score_cost = np.inf

    @property
    def spacing(self) -> int:
        """The sweeps from one stored draw to the next."""
        # Scores taken closer than this repeat each other, and those further apart waste sweeps.
        least = int(np.sqrt(1.6 * self._score_cost * self.thin)) if self.is_scoring else 1
        return max(1, least, self.thin // self._most_records)

    def draw(self, theta: Array, size: float) -> Batch:
        problem, thin = self.problem, self.thin
        burnin = thin * (8 if self.use_control_variate else 16)
        if self.is_thrifty:
            burnin = min(burnin // 4, int(thin * size) // 32)
        self.sweeps, spacing = self.sweeps + size * thin, self.spacing
        stored = size * max(1.0, thin / spacing)
        self.chains.resize(size, thin)
        model = self._draws(self.chains, theta, int(np.ceil(stored / len(self.chains))), burnin)
        completions = None
        if problem.family.unobserved:
            # Enough that the completions, whatever their weights, add no more noise than the rest.
            squares = max(problem.n_obs, (problem.family.incomplete_weights**2).sum())
            each = max(64, int(stored * squares / problem.n_obs**2))
            if self.chains.modes.suit_any_sites:
                self.completing.modes = self.chains.modes
            completions = self._draws(self.completing, theta, each, burnin)
        is_curved = problem.parameters.is_curved
        draws = problem.parameters.vjp(theta, model.draws) if is_curved else model.draws
        time = slowest_autocorrelation_time(draws)
        own = (_slowest_estimate(draws) or time) if self.is_thrifty else 0.0
        return Batch(theta, model, completions, max(time, own) * spacing / thin, thin, spacing, own)

    def _draws(self, chains: Chains, theta: Array, n: int, burnin: int) -> Draws:
        problem, is_pooled = self.problem, chains is self.chains
        eta = problem.parameters.natural(theta)
        if self.is_scoring:
            draws, scores = chains.draw_scored(eta, n, self.spacing, burnin)
            scored = ScoredDraws(problem, theta, draws, scores, is_pooled=is_pooled)
            if scored.is_sound():
                return scored
        else:
            draws = chains.draw(eta, n, self.spacing, burnin)
        return Draws(problem, eta, draws, chains.log_weights(draws), is_pooled=is_pooled)

    def effective_size(self, batches: list[Batch]) -> float:
        """Short batches understate their autocorrelation times, so the longest sets a limit."""
        longest = max(batches, key=lambda batch: batch.sweeps)
        most = longest.effective_size / longest.sweeps if self.is_thrifty else np.inf
        return sum(min(batch.effective_size, most * batch.sweeps) for batch in batches)

    def is_scoring_a_loss(self, batch: Batch) -> bool:
        return (
            self.is_scoring and batch.variance_reduction < 1 + self._score_cost / batch.spacing / 2
        )

    @property
    def is_stuck(self) -> bool:
        return self.thin > _LONGEST_THIN

    def adapt(self, batch: Batch) -> None:
        if batch.autocorrelation_time > 5.0:
            self.thin *= 2 if batch.autocorrelation_time < 20.0 else 4
        elif batch.autocorrelation_time < 1.5:
            self.thin = max(1, self.thin // 2)


def _slowest_estimate(draws: Array) -> float | None:
    """The longest autocorrelation time of Σ⁻¹T, which can be far longer than that of any of T."""
    pooled = np.concatenate(draws)
    spread = pooled.std(axis=0)
    varies = spread > 1e-9 * np.abs(pooled).max(axis=0)
    if not 1 < varies.sum() <= _MAX_WHITENED:
        return None
    scaled = (draws[:, :, varies] - pooled.mean(axis=0)[varies]) / spread[varies]
    inverse = np.linalg.pinv(np.corrcoef(pooled[:, varies], rowvar=False), 1e-9, hermitian=True)
    return float(autocorrelation_times(scaled[:, -4096:] @ inverse).max())


def pooled_likelihood(problem: Problem, pool: Sequence[tuple[float, Batch]]) -> Likelihood:
    """The average of the batches' approximations, with weights that sum to one."""
    parts: list[tuple[float, Normalizer]] = [(w * problem.n_obs, b.model) for w, b in pool]
    parts += [(-weight, batch.completions) for weight, batch in pool if batch.completions]
    return Likelihood(problem.total, parts)


def score_noise(problem: Problem, pool: Sequence[tuple[float, Batch]], theta: Array) -> Array:
    """Rows R such that R'R is the Monte Carlo variance of the pooled likelihood's gradient."""
    eta, parts = problem.parameters.natural(theta), []
    for weight, batch in pool:
        weight *= batch.noise_factor
        parts.append(weight * problem.n_obs * batch.model.mean_noise(eta, batch.draw_time))
        if batch.completions:
            parts.append(weight * batch.completions.mean_noise(eta, batch.draw_time))
    return problem.parameters.vjp(theta, np.concatenate(parts))
