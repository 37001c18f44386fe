"""Solve an estimating equation that can only be simulated, as in CD and energy discrepancy.

Each round takes a Newton step on fresh draws. Once the steps are no bigger than their own
noise, the rounds are averaged, and they grow until ``mc_tol`` is met. No draws are kept.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError, listing
from unnormstat.core.family import States
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.inference.covariance import (
    Scores,
    Uncertainty,
    equation_uncertainty,
    n_simulations,
)
from unnormstat.inference.existence import penalty_advice
from unnormstat.inference.initial import InitialEstimate
from unnormstat.inference.sandwich import ROBUST

_UPDATES_PER_TASK = 400_000
_CELLS_PER_TASK = 4_000_000
# Independent parts from which a Monte Carlo variance is estimated.
_MIN_PARTS, _ENOUGH_PARTS = 48, 400
_MAX_ROUNDS = 60
# The slope's noise goes into the standard errors, so it takes more draws while they are cheap.
_MAX_FOR_SLOPE, _CHEAP_PRODUCTS = 100_000, 100_000_000
# The standard errors are worked out once θ is this close, in standard errors.
_ROUGHLY = 0.15
# On simulated data, Monte Carlo variance may be this share of the variance between data sets.
_SIMULATED_NOISE = 0.4
# The fewest effective draws that settled chains have made.
_SETTLED_DRAWS = 50


class Equation(ABC):
    """g(θ; x) as the mean of random draws, which is an unbiased estimate of it."""

    #: What one draw costs, in site updates, and the fewest that a slope can come from.
    cost: float
    least: int = 1
    #: How many draws, over all observations, pin the slope down.
    enough_for_slope: int
    #: Into how many parts to split the draws. More parts measure the noise better, but draws
    #: are only stratified within a part.
    most_parts: int = _MIN_PARTS

    @abstractmethod
    def draw(
        self,
        eta: Array,
        states: States,
        weights: Array,
        count: int,
        stream: Array,
        stride: int,
        parts: int = 1,
    ) -> tuple[Array, Array]:
        """For each state, ``parts`` independent means of ``count`` draws, a row each; and minus
        the slope of the sum over the states, in η.

        Both include the states' weights. The slope comes from one draw in every ``stride``.
        """

    def for_simulations(self, noise: float, total: int) -> tuple["Equation", float]:
        """The equation to use on ``total`` simulated observations, and the draws for each.

        ``noise`` is the variance of one draw over the variance between observations.
        """
        return self, noise / _SIMULATED_NOISE


class _Plan(NamedTuple):
    """Each task takes ``size`` states, and each state is in ``repeats`` tasks."""

    size: int
    repeats: int
    #: What a task asks of ``Equation.draw``.
    parts: int
    per_part: int
    stride: int


def _plan(problem: Problem, equation: Equation, n: int, draws: float) -> _Plan:
    width = problem.family.observed.shape[1]
    per_task = max(2, int(min(_UPDATES_PER_TASK / equation.cost, _CELLS_PER_TASK / (5 * width))))
    wanted = max(2, math.ceil(equation.most_parts / n))
    count = int(np.clip(draws // wanted, 1, per_task))
    parts = max(2, math.ceil(_MIN_PARTS / n), math.ceil(draws / count))
    repeats = math.ceil(parts / (per_task // count))
    parts = math.ceil(parts / repeats)
    count = math.ceil(draws / (parts * repeats))
    size = min(per_task // (parts * count), _UPDATES_PER_TASK // problem.family.sweep_size)
    # The slope costs more than the scores, and needs fewer draws.
    cheap = min(_MAX_FOR_SLOPE, _CHEAP_PRODUCTS // len(problem.family.dependent) ** 2)
    surplus = n * repeats * parts * count // max(equation.enough_for_slope, cheap)
    stride = int(np.clip(surplus, 1, parts * count // equation.least))
    return _Plan(size=max(1, size), repeats=repeats, parts=parts, per_part=count, stride=stride)


def average(
    problem: Problem, equation: Equation, theta: Array, states: States, weights: Array, draws: float
) -> tuple[Scores, int]:
    """Scores from at least ``draws`` draws for each observation, and how many were made."""
    parameters, n = problem.parameters, len(states)
    eta = parameters.natural(theta)
    plan = _plan(problem, equation, n, max(draws, 1.0))
    n_parts = plan.repeats * plan.parts

    def task(job: tuple[int, Array]) -> tuple[Array, Array]:
        some, stream = slice(job[0], job[0] + plan.size), job[1]
        return equation.draw(
            eta, states[some], weights[some], plan.per_part, stream, plan.stride, plan.parts
        )

    firsts = range(0, n, plan.size)
    jobs = [(first, problem.run.stream()) for _ in range(plan.repeats) for first in firsts]
    results = problem.run.map(task, jobs, n * n_parts * plan.per_part * equation.cost)
    parts = parameters.vjp(theta, np.concatenate([scores for scores, _ in results]))
    parts = parts.reshape(plan.repeats, n, plan.parts, -1)
    each = parts.mean(axis=(0, 2))
    deviations = (parts - each[:, None]).reshape(n_parts * n, -1)
    noise = deviations.T @ deviations / (n_parts * (n_parts - 1))
    slope = np.asarray(sum(slope for _, slope in results)) / plan.repeats
    return Scores(
        each, parameters.information_in_theta(theta, slope), noise
    ), n_parts * plan.per_part


class _Root:
    """The running estimate of the root, with its Monte Carlo covariance."""

    def __init__(
        self, problem: Problem, equation: Equation, initial: InitialEstimate, stage: str
    ) -> None:
        self.problem, self.equation, self.stage = problem, equation, stage
        self.theta, self.curvature = initial.theta, initial.curvature
        self.error = np.zeros_like(initial.curvature)
        #: Draws for each observation in the rounds averaged so far, and those rounds' scores.
        self.draws, self.scores = 0, Scores(np.zeros(0), np.zeros(0))
        self.is_confirmed = self._was_near = False
        self._radius, self._last_step = 3.0, np.zeros_like(initial.theta)

    @property
    def mcse(self) -> Array:
        return np.sqrt(np.diag(self.error))

    def improve(self, draws: float) -> None:
        problem = self.problem
        data, weights = problem.family.data, problem.family.weights
        scores, made = average(problem, self.equation, self.theta, data, weights, draws)
        try:
            inverse = Cholesky(scores.sensitivity + np.diag(problem.penalty)).inverse()
        except Singular as singular:
            blamed = listing(np.array(problem.parameters.free_names)[singular.involved])
            raise NoEstimateError(
                f"Method {self.stage!r} has no finite estimate of {blamed}: near the data, its "
                "draws do not vary them. Try method='mle'."
                f"{penalty_advice(problem, singular.involved)}"
            ) from None
        step = inverse @ (scores.by_observation.sum(axis=0) - problem.penalty * self.theta)
        error = inverse @ scores.mc_variance @ inverse
        surprise = np.max(np.abs(step) / np.sqrt(np.diag(error + self.error) + 1e-24))
        usual = 2.5 + np.sqrt(2 * np.log(len(step)))
        self.is_confirmed = self._was_near and surprise < usual
        # A long step also errs by the slope's noise and curvature, which ``error`` leaves out.
        self._was_near = surprise < 1.5 * usual
        share = made / (self.draws + made) if self.is_confirmed else 1.0
        self.theta = self.theta + share * self._trusted(step)
        self.error = (1 - share) ** 2 * self.error + share**2 * error
        if self.is_confirmed:
            old = self.scores
            scores = Scores(
                (1 - share) * old.by_observation + share * scores.by_observation,
                (1 - share) * old.sensitivity + share * scores.sensitivity,
                (1 - share) ** 2 * old.mc_variance + share**2 * scores.mc_variance,
            )
        self.scores, self.draws = scores, made + (self.draws if self.is_confirmed else 0)

    def _trusted(self, step: Array) -> Array:
        """Shorten a long step; allow longer ones while they keep their direction."""
        length = np.sqrt(step @ self.curvature @ step / self.problem.n_obs)
        if length > self._radius:
            agreement = step @ self.curvature @ self._last_step
            if agreement > 0:
                self._radius *= 2.0
            elif agreement < 0:
                self._radius /= 2.0
            step = step * min(1.0, self._radius / length)
        self._last_step = step
        return step

    def _next_round(self, growth: float) -> float:
        """Its size, against all the draws so far, if those seem to need this much growth."""
        if growth > 3.0 and len(self.scores.by_observation) < _ENOUGH_PARTS:
            growth *= 0.6  # a rough measure of the noise would often overshoot
        return float(np.clip(1.05 * growth - 1.0, 0.15, 16.0))

    def refine(self, se: Array, tolerance: float, first_draws: float) -> bool:
        """Go on until each Monte Carlo error is within ``tolerance`` × se. False if never."""
        for _ in range(_MAX_ROUNDS):
            growth = effort_needed(self.mcse, se, tolerance)
            if self.is_confirmed and growth <= 1.0:
                return True
            factor = self._next_round(growth) if self.is_confirmed else 1.0
            self.improve(factor * self.draws if self.draws else first_draws)
            growth = effort_needed(self.mcse + 1e-12 * se, se, tolerance)
            done = 1 / growth if self.is_confirmed else 0.0
            self.problem.record(self.stage, self.theta, done, draws=self.draws)
        return False


def averaged_newton(
    problem: Problem, equation: Equation, initial: InitialEstimate, first_draws: float, stage: str
) -> Estimate:
    root = _Root(problem, equation, initial, stage)
    se = np.sqrt(np.diag(Cholesky(initial.curvature).inverse()))
    if not root.refine(se, max(problem.mc_tol, _ROUGHLY), first_draws):
        return _unsettled(root)

    def on_simulated(states: States, least_se: Array) -> Scores:
        noise = root.draws * effort_needed(root.mcse, _yardstick(se, least_se), 1.0)
        total = n_simulations(problem.family, problem.mc_tol, len(se))
        simulated, draws = equation.for_simulations(noise, total)
        return average(problem, simulated, root.theta, states, np.ones(len(states)), draws)[0]

    def found() -> Uncertainty:
        return equation_uncertainty(problem, root.theta, lambda: root.scores, on_simulated)

    uncertainty = found()
    while True:
        if uncertainty.covariance is not None:
            variances = np.diag(uncertainty.covariance)
            se = np.where(np.isnan(variances), se, np.sqrt(np.maximum(variances, 0.01 * se**2)))
        if effort_needed(root.mcse, se, problem.mc_tol) <= 1.0:
            return uncertainty.estimate(root.theta, root.error)
        if not root.refine(se, problem.mc_tol, first_draws):
            return _unsettled(root)
        if uncertainty.cov_type in ROBUST:  # then the scores so far are less noisy
            uncertainty = found()


def _yardstick(pilot_se: Array, least_se: Array) -> Array:
    """A guess at the standard errors, from the initial estimate's and from rough ones of the MLE.

    The initial estimate's can be much too large, as for the field of a lattice, or too small, as
    for the dependent terms of a network. The MLE's come from few draws, so many parameters inflate
    them.
    """
    surely = least_se * np.sqrt(max(0.0, 1 - len(least_se) / _SETTLED_DRAWS))
    guess = np.fmin(np.fmax(pilot_se, surely), 1.3 * least_se)
    return np.clip(guess, pilot_se / 4, 2 * pilot_se)


def _unsettled(root: _Root) -> Estimate:
    warning = f"Method {root.stage!r} did not settle on a root. Try method='mle'."
    estimate = Uncertainty(None, "unavailable", (warning,)).estimate(root.theta, root.error)
    return replace(estimate, converged=False)
