"""Monte Carlo maximum likelihood for tables of items, by Fisher scoring.

Each round draws afresh and steps by I⁻¹(ΣT(x) − N·E T). Far from the answer the step is damped.
Near it the rounds are averaged, and none is kept, so memory does not grow with the rows.
Those steps use the pseudo-likelihood's score, whose mean is zero, as a control variate.
"""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, NoEstimateError
from unnormstat.core.linalg import Cholesky, Singular, damped_cholesky
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators.solvers.batches import (
    Batch,
    Sampler,
    pooled_likelihood,
    score_noise,
)
from unnormstat.estimators.solvers.draws import Draws, block_starts, enough_for_covariance
from unnormstat.inference.checks import missed_statistics
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.initial import InitialEstimate, independent_fit, solve_from_zero
from unnormstat.inference.rows import RowChains, RowDraws, RowsFamily, mixing_time
from unnormstat.mcmc.multicanonical import Multicanonical

_MAX_ROUNDS, _MAX_RESTARTS = 300, 6
_MAX_SITES_A_ROUND = 40_000_000
# Steps are damped, and not averaged, while their RMS is above this many standard errors.
_FAR = 0.3
# A long table's errors are so small that only the control variate can get as near. So a step of
# up to this many of them is near too, if it changes the draws' log weights by less than ``_FAR``.
_FAR_IF_LONG = 2.0
# The standard deviation of the change in the draws' log weights that a step may bring.
_LONGEST_STEP = 2.0
# The information is worked out again once a coupling has moved this far.
_STALE = 0.2
_DRAWS_FOR_CONTROL, _MIN_DRAWS = 20_000, 8000
# Most statistics mix far sooner than the slowest, so thinning for that one would be a waste.
_DRAWS_PER_TIME = 16
# The fewest sweeps between draws. Under a flat histogram all their weights follow K, which is slow.
_THIN, _BIASED_THIN = 2, 4
# The information takes enough draws to show the rarest statistic this many times.
_SIGHTINGS = 50
# Rounds count by their draws, unless other shares divide the variance by this much.
_UNEQUAL = 1.25
# The Monte Carlo error along a collective direction may be this many times ``mc_tol``.
_COLLECTIVE_SLACK = 4.0
# Sweeps in half an autocorrelation time.
_SLOW = 8
# With covariates: the fewest tables in a round, the RMS of a step that is averaged as a multiple
# of ``mc_tol``, and the standard deviation of the change in a row's log weight that one may bring.
_MIN_TABLES, _SHORT, _LONGEST_ROW_STEP = 12, 4.0, 0.5
# A long table needs fewer, once they hold this many rows.
_AMPLE_ROWS = 80_000
_MAX_ROW_ROUNDS = 60

_DIRECTIONS, _POWER_STEPS = 24, 4


@dataclass(frozen=True)
class Control:
    information: Array
    inverse: Array
    pseudo: Cholesky
    #: A row for each collective direction in θ, a standard error long; and I times each.
    directions: Array
    duals: Array

    @classmethod
    def of(cls, information: Array, pseudo: Cholesky) -> "Control":
        """Find the leading eigenvectors of H⁻¹I by subspace iteration. May raise ``Singular``."""
        inverse = Cholesky(information).inverse(overwrite=True)
        p, scale = len(information), np.sqrt(np.diag(information))
        basis = np.random.default_rng(0).normal(size=(min(p, _DIRECTIONS), p)) / scale
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr((pseudo.solve(basis @ information) * scale).T)[0].T / scale
        duals = basis @ information
        axes = linalg.eigh(duals @ pseudo.solve(duals).T, duals @ basis.T)[1].T
        return cls(information, inverse, pseudo, axes @ basis, axes @ duals)

    @property
    def se(self) -> Array:
        return np.sqrt(np.diag(self.inverse))

    def step(self, gradient: Array, noise: Array, scores: Array) -> tuple[Array, Array]:
        """The Newton step, and rows R such that R'R is its Monte Carlo variance.

        ``noise`` is such rows for the gradient. The first of them come from blocks of the model's
        draws, and ``scores`` has the sum of U over each of those blocks.
        """
        controls, blocks = self.pseudo.solve(scores), len(scores)
        along = controls @ self.duals.T
        rest = controls - along @ self.directions
        along_spread, rest_spread = along - along.mean(axis=0), rest - rest.mean(axis=0)

        slopes = (noise[:blocks] @ self.directions.T * along_spread).sum(axis=0)
        slopes /= (along_spread**2).sum(axis=0) + 1e-300
        rest_slope = 0.0
        if len(self.directions) < len(gradient):
            size = np.vdot(rest_spread @ self.information, rest_spread)
            rest_slope = float(np.vdot(noise[:blocks], rest_spread) / (size + 1e-300))

        corrections = slopes * along @ self.directions + rest_slope * rest
        errors = noise @ self.inverse
        errors[:blocks] -= corrections - corrections.mean(axis=0)
        return self.inverse @ gradient + corrections.sum(axis=0), errors


def solver_for(problem: Problem, initial: InitialEstimate) -> "FisherScoring | RowScoring | None":
    """It needs draws that reveal their states, and cannot tell that no estimate exists."""
    family = problem.family
    exists = initial.is_maximum and (problem.ridge > 0 or not family.unobserved)
    if isinstance(family, RowsFamily):
        if exists or _complete_rows_suffice(problem, family):
            return RowScoring(problem, family, initial.theta)
        _refuse_sampling_weights(family, "the complete rows have no estimate by themselves")
    elif exists and family.states_from(family.observed[:0]) is not None:
        return FisherScoring(problem, initial.theta)
    return None


def _complete_rows_suffice(problem: Problem, family: RowsFamily) -> bool:
    """If their pseudo-likelihood has a maximum, then the likelihood of all the rows has one."""
    if not family.unobserved or (objective := family.complete_pseudo_likelihood()) is None:
        return False
    try:
        solve_from_zero(problem, objective, "likelihood", None)
    except NoEstimateError:
        return False
    return True


def _refuse_sampling_weights(family: RowsFamily, reason: str) -> None:
    """No other solver weighs the rows of a simulated table."""
    if family.has_sampling_weights:
        raise DegeneracyError(
            f"With covariates and sampling weights the likelihood cannot be simulated here, as "
            f"{reason}. {family.remedy}"
        )


class _Mean:
    """The rounds averaged so far: their draws, and rows R such that R'R is the variance of θ."""

    def __init__(self) -> None:
        self.noise: Array = np.zeros((0, 0))
        self.draws, self.rounds = 0, 0

    def is_consistent_with(self, step: Array, noise: Array, slack: Array) -> bool:
        """Whether a new round's step is no more than the noise of both."""
        if not self.rounds:
            return False
        errors = np.sqrt((self.noise**2).sum(axis=0) + (noise**2).sum(axis=0))
        return bool((np.abs(step) <= (2.5 + np.sqrt(2 * np.log(len(step)))) * errors + slack).all())

    def add(self, noise: Array, draws: int, se: Array) -> float:
        """Returns the new round's share of the mean."""
        share = draws / (self.draws + draws)
        if self.rounds:
            # Old rounds are worth less than their draws if they took long, uncertain steps.
            old, new = ((rows**2).sum(axis=0) / se**2 for rows in (self.noise, noise))
            shares = np.linspace(share, 1.0, 20)[:, None]
            worst = ((1 - shares) ** 2 * old + shares**2 * new).max(axis=1)
            if _UNEQUAL * worst.min() < worst[0]:
                share = shares[worst.argmin()].item()
            noise = np.vstack([(1 - share) * self.noise, share * noise])
        self.noise, self.draws, self.rounds = noise, round(draws / share), self.rounds + 1
        return share

    def effort_needed(self, control: Control, mc_tol: float) -> float:
        collective = np.linalg.norm(self.noise @ control.duals.T, axis=0) / _COLLECTIVE_SLACK
        mcse = np.r_[np.linalg.norm(self.noise, axis=0) / control.se, collective]
        return effort_needed(mcse, np.ones(len(mcse)), mc_tol)


class FisherScoring:
    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.sampler = problem, Sampler(problem)
        self.theta, self._most = start, _MAX_SITES_A_ROUND / problem.family.sweep_size
        #: How many times the usual number of draws the information takes.
        self._boost = 1
        self.flat = Multicanonical(self.sampler.chains, np.asarray(problem.family.data))

    @property
    def _eta(self) -> Array:
        return self.problem.parameters.natural(self.theta)

    def fit(self) -> Estimate:
        if not self._has_good_start():
            self._approach()
        while True:
            # The information is singular while some rare pattern has never been drawn.
            with suppress(Singular):
                if (estimate := self._average()) is not None:
                    return estimate
            self._boost = min(2 * self._boost, 16)
            self._approach()

    def _has_good_start(self) -> bool:
        """Whether chains at the start resemble the data. If it is wild, go to independence."""
        problem, chains = self.problem, self.sampler.chains
        try:
            thin = chains.warm_up(self._eta, apart=0.5, strict=True)
        except DegeneracyError:
            thin = _SLOW
        if chains.modes.rival or thin >= _SLOW:
            if problem.start is None:
                self.theta, chains.states = independent_fit(problem), chains.starts
            return False
        self.sampler.thin = thin + 1
        return not (chains.is_jumping or missed_statistics(problem, self.theta, chains, thin))

    def _draw(self, size: float) -> Batch:
        problem = self.problem
        if len(problem.history) > _MAX_ROUNDS or self.sampler.is_stuck:
            raise DegeneracyError(
                "No parameters were found whose simulations stay near the data. "
                f"{problem.family.remedy}"
            )
        batch = self.sampler.draw(self.theta, min(size, self._most))
        thin = round(batch.autocorrelation_time * batch.thin / _DRAWS_PER_TIME)
        self.sampler.thin = max(thin, _BIASED_THIN if len(self.sampler.chains.bias) else _THIN)
        return batch

    def _gradient(self, batch: Batch) -> Array:
        likelihood = pooled_likelihood(self.problem, [(1.0, batch)])
        return self.problem.target(likelihood).evaluate(self.theta)[1]

    def _information(self, batch: Batch) -> Array:
        # Draws keep their covariance, which is large and is needed only once here.
        batch = replace(batch, model=copy.copy(batch.model))
        likelihood = pooled_likelihood(self.problem, [(1.0, batch)])
        return self.problem.target(likelihood).information(self.theta)

    def _information_of_all(self, batch: Batch) -> Array:
        """``_information`` thins the draws. This is its mean over as many parts as it takes."""
        model, usual = batch.model, enough_for_covariance(len(self.theta))
        count = int(min(len(model.rows), self._enough_for_rarest) // usual)
        if count < 2:
            return self._information(batch)
        eta, total = self.problem.parameters.natural(batch.theta), np.zeros(())
        for k in range(count):
            draws = model.draws[:, k::count]
            part = Draws(self.problem, eta, draws, self.sampler.chains.log_weights(draws))
            total = total + self._information(replace(batch, model=part))
        return total / count

    @property
    def _enough(self) -> float:
        """The draws that the information takes."""
        usual = enough_for_covariance(len(self.theta))
        return min(self._boost * max(usual, self._enough_for_rarest), self._most)

    @cached_property
    def _enough_for_rarest(self) -> float:
        problem, family = self.problem, self.problem.family
        # In the ±1 coding a rare pair hides in a difference of statistics, so count the answers.
        is_unusual = np.asarray(family.data) != np.median(family.data, axis=0).round()
        rarest = (is_unusual.T * family.weights @ is_unusual).min() + problem.ridge
        return float(_SIGHTINGS * problem.n_obs / max(rarest, 1.0))

    def _information_of_data(self) -> Array:
        family, n = self.problem.family, self.problem.n_obs
        starts = np.array([0, len(family.data)])
        scatter = family.rows(family.observed).within_group_covariance(
            family.weights / n, starts, np.full(1, n)
        )
        return self.problem.parameters.information_in_theta(self.theta, scatter)

    def _approach(self) -> None:
        """Damped steps, until they are short."""
        problem = self.problem
        # The data's own covariance keeps steps short for what the draws have not yet shown.
        floor = 0.1 * self._information_of_data()
        size = least = float(max(_MIN_DRAWS, 25 * len(self.theta)))
        while True:
            self.sampler.chains.find_modes(self._eta)
            self.flat.adapt(self._eta)
            batch = self._draw(size)
            gradient, information = self._gradient(batch), self._information(batch.thinned(least))
            information += floor
            inverse = damped_cholesky(information).inverse(overwrite=True)
            step = inverse @ gradient
            noise = score_noise(problem, [(1.0, batch)], self.theta) @ inverse
            se = np.sqrt(np.diag(inverse))
            del information, inverse  # large, when there are thousands of parameters
            distance, error = _rms(step / se), _rms(np.linalg.norm(noise, axis=0) / se)
            spread = np.sqrt(abs(step @ gradient) / problem.n_obs)
            self.theta = self.theta + self._length(batch, step, gradient) * step
            problem.record("approach", self.theta, distance=distance, draws=len(batch.model.rows))
            if distance < _FAR or (distance < _FAR_IF_LONG and spread < _FAR and self._boost == 1):
                return
            size = max(least, len(batch.model.rows) * min(4.0, (2.5 * error / distance) ** 2))

    def _length(self, batch: Batch, step: Array, gradient: Array) -> float:
        """The share of the step that is best for the reweighted draws, within their reach."""
        problem, shares = self.problem, batch.model.shares(self._eta)
        changes = batch.model.rows.dot(problem.parameters.natural(self.theta + step) - self._eta)
        changes -= shares @ changes
        log_shares = np.log(np.maximum(shares, 1e-300))

        def loss(length: float) -> float:
            curved = problem.n_obs * logsumexp(log_shares + length * changes)
            return curved + length**2 * (problem.penalty @ step**2) / 2 - length * (gradient @ step)

        longest = min(1.2, _LONGEST_STEP / max(changes.std(), 1e-9))
        options = {"xatol": 0.02 * longest}
        return float(
            minimize_scalar(loss, bounds=(0, longest), method="bounded", options=options).x
        )

    def _average(self) -> Estimate | None:
        """Average rounds until ``mc_tol`` is met. None if they show that θ is still far off."""
        problem, chains = self.problem, self.sampler.chains
        # While θ still moves, a rough information will do.
        enough = float(self._boost * enough_for_covariance(len(self.theta)))
        if len(chains.bias):
            self.flat.adapt(self._eta)
        batch, mean, restarts = self._draw(enough), _Mean(), 0
        control, source = self._control(batch), batch
        while True:
            gradient = self._gradient(batch)
            noise = score_noise(problem, [(1.0, batch)], self.theta)
            step, noise = control.step(gradient, noise, self._pseudo_scores(batch))
            # Once the control variate has done its work, these can be the larger errors.
            bend, bend_noise = self._bend(source, step)
            step = step - control.inverse @ bend
            noise = np.vstack([noise, bend_noise @ control.inverse])
            if not mean.is_consistent_with(step, noise, 0.3 * problem.mc_tol * control.se):
                mean, restarts = _Mean(), restarts + 1
            if restarts > _MAX_RESTARTS or _rms(step / control.se) > 10 * _FAR:
                return None
            self.theta = self.theta + mean.add(noise, len(batch.model.rows), control.se) * step
            growth = mean.effort_needed(control, problem.mc_tol)
            problem.record("mcmcmle", self.theta, 1 / growth, draws=mean.draws)
            size = max(_MIN_DRAWS, mean.draws * float(np.clip(1.1 * growth - 1.0, 0.25, 6.0)))
            is_rough = 1.5 * len(source.model.rows) < self._enough
            if is_rough or _is_stale(problem, self.theta - source.theta):
                del control  # large, when there are thousands of parameters
                enough = min(3 * len(source.model.rows), self._enough)
                batch = self._draw(enough if is_rough else max(size, enough))
                control, source = self._control(batch), batch
            elif growth > 1.0 or mean.rounds < 2:
                batch = self._draw(size)
            else:
                break
        if chains.find_modes(self._eta) and len(chains.modes.starts) > 1:
            return None
        uncertainty = likelihood_uncertainty(problem, self.theta, control.inverse)
        del control
        estimate = uncertainty.estimate(self.theta, mean.noise.T @ mean.noise)
        estimate.details["Draws"] = mean.draws
        return estimate

    def _bend(self, batch: Batch, step: Array) -> tuple[Array, Array]:
        """By how much more the gradient falls over the step than the batch's information says.

        Also rows R such that R'R is the variance of the whole fall.
        """
        parameters, n = self.problem.parameters, self.problem.n_obs
        eta = parameters.natural(batch.theta)
        draws = batch.model.thinned(max(enough_for_covariance(len(eta)), self._enough_for_rarest))
        rows, shares = draws.rows, draws.shares(eta)
        before = rows.dot(self._eta - eta)
        changes = rows.dot(parameters.natural(self.theta + step) - self._eta)
        before, changes = before - shares @ before, changes - shares @ changes
        # The draws' weights at both ends of the step, expanded to second order.
        second = changes * (before + changes / 2)
        second -= shares @ second
        bend, weights = rows.total(n * shares * second), n * shares * (changes + second)
        # Each block's part of that covariance with T, less the part that its weight would give it.
        starts = block_starts(len(rows), draws.n_chains, batch.autocorrelation_time)
        parts = rows.sums(weights, starts)
        parts -= np.outer(np.add.reduceat(weights, starts[:-1]), rows.total(shares))
        parts -= np.outer(np.add.reduceat(shares, starts[:-1]), parts.sum(axis=0))
        return parameters.vjp(batch.theta, bend), parameters.vjp(batch.theta, parts)

    def _control(self, batch: Batch) -> Control:
        problem = self.problem
        few = batch.model.thinned(max(_DRAWS_FOR_CONTROL, self._enough_for_rarest / 20))
        information = self._information_of_all(batch)
        problem.remember(information)
        objective = problem.family.pseudo_likelihood(few.rows.summaries)
        objective = objective.weighted(problem.n_obs * few.shares(self._eta))
        return Control.of(information, _pseudo_curvature(problem, self.theta, objective))

    def _pseudo_scores(self, batch: Batch) -> Array:
        """The weighted sum of the pseudo-likelihood's score over each block of draws."""
        problem, eta, model = self.problem, self._eta, batch.model
        weights = problem.n_obs * model.shares(eta)
        starts = block_starts(len(weights), model.n_chains, batch.autocorrelation_time)

        def score(k: int) -> Array:
            block = slice(starts[k], starts[k + 1])
            objective = problem.family.pseudo_likelihood(model.rows.summaries[block])
            return objective.weighted(weights[block]).evaluate(eta)[1]

        scores = problem.run.map(score, range(len(starts) - 1), model.rows.summaries.size)
        return problem.parameters.vjp(self.theta, np.array(scores))


class RowScoring:
    """The same rounds for rows that each have their own covariates, and so their own Z.

    Such draws cannot be reweighted, so a round joins the average only after a short step.
    """

    def __init__(self, problem: Problem, family: RowsFamily, start: Array) -> None:
        self.problem, self.family, self.theta = problem, family, start
        self.chains = RowChains(family, problem.run)
        self.completing = (
            RowChains(family, problem.run, completing=True) if family.unobserved else None
        )
        self._time = 1

    @property
    def _eta(self) -> Array:
        return self.problem.parameters.natural(self.theta)

    def fit(self) -> Estimate | None:
        """None if the rows' chains have several modes, or if the steps do not settle."""
        with suppress(DegeneracyError, Singular):
            if (estimate := self._average()) is not None:
                return estimate
        _refuse_sampling_weights(self.family, "its chains do not settle near the data")
        return None

    def _average(self) -> Estimate | None:
        problem, (n, width) = self.problem, self.family.shape
        least = max(_MIN_DRAWS / n, min(_MIN_TABLES, _AMPLE_ROWS / n))
        most = _MAX_SITES_A_ROUND / (n * width)
        mean, size, source, control = _Mean(), least, self.theta, None
        for _ in range(_MAX_ROW_ROUNDS):
            if control is None:
                if (time := mixing_time(self.family, self._eta, problem.run)) is None:
                    return None
                source, self._time = self.theta, time
                size = max(size, enough_for_covariance(len(self.theta)) / n)
            model, completions = self._draw(min(size, most))
            control = control or self._control(model, completions)
            step, noise = self._step(control, model, completions)
            tables, distance = model.states[:, 0, :, 0].size, _rms(step / control.se)
            error = _rms(np.linalg.norm(noise, axis=0) / control.se)
            if not mean.is_consistent_with(step, noise, 0.3 * problem.mc_tol * control.se):
                mean = _Mean()
            # An error in the information spoils a share of the step, which must be lost in noise.
            if mean.rounds or distance < max(_SHORT * problem.mc_tol, 1.5 * error):
                self.theta = self.theta + mean.add(noise, tables, control.se) * step
                growth = mean.effort_needed(control, problem.mc_tol)
                problem.record("mcmcmle", self.theta, 1 / growth, draws=mean.draws * n)
                size = max(least, mean.draws * float(np.clip(1.1 * growth - 1.0, 0.25, 6.0)))
            else:
                spread = np.sqrt(step @ control.information @ step / n)
                self.theta = self.theta + min(1.0, _LONGEST_ROW_STEP / spread) * step
                problem.record("approach", self.theta, distance=distance, draws=tables * n)
                growth, size = np.inf, least
            if _is_stale(problem, self.theta - source) or distance > 10 * _FAR:
                control = None
            elif growth <= 1.0 and mean.rounds > 1:
                uncertainty = likelihood_uncertainty(problem, self.theta, control.inverse)
                estimate = uncertainty.estimate(self.theta, mean.noise.T @ mean.noise)
                estimate.details["Draws"] = mean.draws * n
                return estimate
        return None

    def _draw(self, n_tables: float) -> tuple[RowDraws, RowDraws | None]:
        arguments = self._eta, n_tables, self._time
        completions = None if self.completing is None else self.completing.draw(*arguments)
        return self.chains.draw(*arguments), completions

    def _control(self, model: RowDraws, completions: RowDraws | None) -> Control:
        problem, enough = self.problem, enough_for_covariance(len(self.theta))
        covariance = model.thinned(enough).covariance()
        if completions is not None:
            covariance -= completions.thinned(enough).covariance()
        information = problem.parameters.information_in_theta(self.theta, covariance)
        information[np.diag_indices_from(information)] += problem.penalty
        problem.remember(information)
        objective = model.thinned(_DRAWS_FOR_CONTROL).pseudo_likelihood()
        return Control.of(information, _pseudo_curvature(problem, self.theta, objective))

    def _step(
        self, control: Control, model: RowDraws, completions: RowDraws | None
    ) -> tuple[Array, Array]:
        """As ``Control.step``."""
        problem, family, blocks = self.problem, self.family, model.statistics()
        gradient, noise = family.observed[0] - blocks.sum(axis=0), model.deviations(blocks)
        if completions is not None:
            rows, blocks = completions.rows, completions.statistics()
            stand_ins = family.row_design(np.reshape(family.data, family.shape)[rows], rows)
            gradient += blocks.sum(axis=0) - stand_ins.total(family.row_weights[rows])
            noise = np.vstack([noise, completions.deviations(blocks)])
        scores = model.pseudo_scores(self._eta, problem.run)
        scores = model.deviations(scores) + scores.mean(axis=0)
        gradient, noise, scores = (
            problem.parameters.vjp(self.theta, part) for part in (gradient, noise, scores)
        )
        return control.step(gradient - problem.penalty * self.theta, noise, scores)


def _pseudo_curvature(problem: Problem, theta: Array, objective: Objective) -> Cholesky:
    curvature = objective.information(problem.parameters.natural(theta))
    curvature = problem.parameters.information_in_theta(theta, curvature)
    # A coupling enters two conditionals, so its penalty counts twice too.
    curvature[np.diag_indices_from(curvature)] += 2 * problem.penalty
    return damped_cholesky(curvature)


def _is_stale(problem: Problem, move: Array) -> bool:
    """Whether the information from before this move in θ no longer stands for that after it."""
    parameters = problem.parameters
    is_coupling = parameters.touching(problem.family.dependent)[parameters.free]
    return bool((np.abs(move) * parameters.free_units)[is_coupling].max(initial=0.0) > _STALE)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
