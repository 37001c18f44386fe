"""Energy discrepancy (Schröder et al. 2023).

Perturb an observation x to y, and draw alternatives x_1, ..., x_m from y. Minimise the mean of

    log( w + Σ_j exp( θ·(T(x_j) − T(x)) + o_j − o_0 ) ),

where the offsets o correct for a perturbation that is not symmetric. With w = 1 this is a
conditional logit for which candidate is the datum: convex, with an unbiased score for every m.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError, check_positive, listing
from unnormstat.core.family import Family, States
from unnormstat.core.limits import check_amount
from unnormstat.core.linalg import Cholesky, Singular, damped_cholesky
from unnormstat.core.objectives import Likelihood, LogSumExp
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.design import equal_groups
from unnormstat.estimators.perturbations import control_variate as ed_control
from unnormstat.estimators.solvers.averaged_newton import Equation, solve_noisy
from unnormstat.inference.existence import FlatDirection, factor, penalty_advice
from unnormstat.inference.initial import Pilot, checked_pilot, solve
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation
from unnormstat.estimators.perturbations.base import perturbation_for

import math
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_positive
from unnormstat.core.limits import check_amount
from unnormstat.core.objectives import LogSumExp
from unnormstat.core.problem import Problem
from unnormstat.inference.initial import find_pilot
from unnormstat.estimators.perturbations.base import Perturbation
from unnormstat.estimators.perturbations.base import perturbation_for

_MOST_STORED_CELLS, _MOST_STORED_UPDATES = 30_000_000, 200_000_000
_REFINEMENTS = 2
_CONTROLLED_PARTS = 200


class Discrepancy(Equation):
    def __init__(
        self, family: Family, perturbation: Perturbation, pilot: Array, m: int, w: float
    ) -> None:
        self.family, self.perturbation, self.pilot = family, perturbation, pilot
        self.m, self.w = m, w
        self.cost = perturbation.updates_per_row(family, m)
        self.enough_for_slope = int(
            max(10 * perturbation.rows_per_data_set(family), 4000, 200 * len(family.dependent))
        )
        self.is_controlled = ed_control.is_worthwhile(family, perturbation, w)
        if self.is_controlled:
            self.most_parts = _CONTROLLED_PARTS

    def for_simulations(self, noise: float, total: int) -> tuple[Equation, float]:
        draws = super().for_simulations(noise, total)[1]
        # The control does nothing for the slope.
        return self, max(draws, self.enough_for_slope / total) if self.is_controlled else draws

    def _contrasts(self, states: States, count: int, stream: Array) -> Contrasts:
        return self.perturbation.draw(self.family, self.pilot, states, count, self.m, stream)

    def _loss(self, drawn: Contrasts, of_states: Array, which: slice = slice(None)) -> LogSumExp:
        """The log-sum-exp of some of the rows, averaged within each state, with these weights."""
        shape = drawn.summaries.shape[:2]
        offsets = np.array(np.broadcast_to(drawn.offsets, shape)[which])
        offsets[:, 0] += np.log(self.w)
        weights = drawn.weights * np.repeat(of_states, shape[0] // len(of_states))
        weights = weights[which] * (len(of_states) / len(offsets))
        rows = self.family.rows(drawn.summaries[which].reshape(offsets.size, -1))
        starts = equal_groups(len(rows), shape[1])
        return LogSumExp(rows, offsets=offsets.ravel(), starts=starts, weights=weights)

    def stored(self, problem: Problem, count: int) -> Likelihood:
        """Minus the loss, on as many as ``count`` rows for each observation as memory allows."""
        family, n_states = self.family, len(self.family.data)
        size = self.perturbation.candidates(family, self.m) * (family.observed.shape[1] + 4)
        most = min(_MOST_STORED_CELLS / size, _MOST_STORED_UPDATES / self.cost) / n_states
        count = max(1, min(count, int(most)))
        draw, updates = (
            partial(self._contrasts, family.data, count),
            count * n_states * self.cost,
        )
        (drawn,) = problem.run.map(draw, [problem.run.stream()], updates)
        loss = self._loss(drawn, family.weights)
        return Likelihood(family.rows(drawn.summaries[:, 0]).total(loss.weights), [(1.0, loss)])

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
        control: Array | float = 0.0
        if self.is_controlled:
            drawn, control = ed_control.rows_and_control(
                self.family, eta, states, parts=parts, count=count, m=self.m, stream=stream
            )
        else:
            drawn = self._contrasts(_repeated(states, parts), count, stream)
        weights = np.repeat(weights, parts)
        loss, size = self._loss(drawn, weights), drawn.summaries.shape[1]
        # A row's score is the datum's T less the softmax mean of T.
        shares = -loss.row_weights(eta)
        shares[::size] += loss.weights
        scores = loss.rows.sums(shares, equal_groups(len(shares), count * size))
        if (stride := min(stride, count)) > 1:
            first = np.random.default_rng(stream).integers(stride)
            loss = self._loss(drawn, weights, slice(first, None, stride))
        return scores - weights[:, None] * control, loss.covariance(eta) / parts


def _repeated(states: States, times: int) -> States:
    if isinstance(states, np.ndarray):
        return np.repeat(states, times, axis=0)
    return [state for state in states for _ in range(times)]


def fit(
    problem: Problem, *, perturbation: str | Perturbation | None = None, m: int = 4, w: float = 1.0
) -> Estimate:
    check_amount("m", m, bytes_each=problem.family.observed.nbytes + 32 * len(problem.family.data))
    check_positive("w", w)
    family, chosen = problem.family, perturbation_for(problem.family, perturbation)
    pilot = checked_pilot(problem)
    equation = Discrepancy(family, chosen, problem.parameters.natural(pilot.theta), m=m, w=w)
    rows = max(chosen.rows_per_data_set(family), 100, 20 * len(pilot.theta))
    count = max(2, math.ceil(rows / len(family.data)))

    lost = np.zeros_like(problem.parameters.free)
    if chosen.hides_coefficients:
        problem, pilot, lost = _hold_unidentified(problem, equation, pilot, count)
    for _ in range(_REFINEMENTS if chosen.is_informed else 0):
        pilot = _refined(problem, equation, pilot, count)
        equation.pilot = problem.parameters.natural(pilot.theta)
    pilot = _first_minimum(problem, equation, pilot, count)
    estimate = solve_noisy(problem, equation, pilot, count, "ed")

    estimate.details.update(
        {"Perturbation": chosen.name, "Candidates": chosen.candidates(family, m)}
    )
    if lost.any():
        estimate = _withdrawn(problem, estimate, lost, chosen.name)
    if w != 1:
        estimate.details["w"] = w
        estimate.cautions.append(
            f"w={w:g} biases energy discrepancy {'towards' if w > 1 else 'away from'} zero, and "
            "the intervals do not allow for that. Use w=1, or a larger m to lessen the bias."
        )
    return estimate


def _refined(problem: Problem, equation: Discrepancy, pilot: Pilot, count: int) -> Pilot:
    """One short Newton step. Solving in full from a poor pilot can overshoot or separate."""
    target = problem.target(equation.stored(problem, count))
    curvature = target.information(pilot.theta) + 0.05 * pilot.metric
    step = damped_cholesky(curvature).solve(target.evaluate(pilot.theta)[1])
    length = np.sqrt(step @ pilot.metric @ step / problem.n_obs)
    return replace(pilot, theta=pilot.theta + step * 3.0 / max(length, 3.0))


def _first_minimum(problem: Problem, equation: Discrepancy, pilot: Pilot, count: int) -> Pilot:
    """Minimise over stored rows, where a line search makes any start safe."""
    for more in (1, 8, 64):
        objective = equation.stored(problem, more * count)
        try:
            factor(problem.target(objective).information(pilot.theta), problem.parameters)
            theta = solve(problem, objective, pilot.theta, "objective", rough=True)
        except FlatDirection as flat:
            failure = flat  # too few rows can miss a rare statistic altogether
        else:
            return replace(pilot, theta=theta)
    names = listing(np.array(problem.parameters.free_names)[failure.involved])
    raise NoEstimateError(
        f"Energy discrepancy with the {equation.perturbation.name!r} perturbation has no finite "
        f"estimate of {names}. Try another perturbation, a larger m or method='mle'."
        f"{penalty_advice(problem, failure.involved)}"
    )


def _hold_unidentified(
    problem: Problem, equation: Discrepancy, pilot: Pilot, count: int
) -> tuple[Problem, Pilot, Array]:
    """Fix one parameter of each combination that the rows cannot see, at the pilot's value.

    Returns the problem and pilot without them, and a mark on each parameter of a combination.
    """
    parameters, objective = problem.parameters, equation.stored(problem, 16 * count)
    information = parameters.pull_matrix(pilot.theta, objective.information(equation.pilot))
    free, kept = np.flatnonzero(parameters.free), np.arange(len(pilot.theta))
    lost = np.zeros_like(parameters.free)
    # Where there is no information at all, rounding leaves a trace.
    information[np.diag(information) < 1e-20 * np.diag(pilot.metric)] = 0.0
    while len(kept):
        try:
            Cholesky(information[np.ix_(kept, kept)])
            break
        except Singular as singular:
            lost[free[kept[singular.involved]]] = True
            kept = np.delete(kept, np.flatnonzero(singular.involved)[-1])
    if lost[free].all():
        raise NoEstimateError(
            f"The {equation.perturbation.name!r} perturbation cannot identify any of "
            f"{listing(parameters.free_names)}. Use another, such as 'bernoulli'."
        )
    is_held = np.isin(np.arange(len(lost)), np.delete(free, kept))
    held = problem.holding(is_held, parameters.full(pilot.theta))
    return held, Pilot(pilot.theta[kept], pilot.metric[np.ix_(kept, kept)]), lost


def _withdrawn(problem: Problem, estimate: Estimate, lost: Array, name: str) -> Estimate:
    """The estimate without the unidentified parameters, so that they get no errors."""
    parameters, covariance = problem.parameters, estimate.covariance
    kept = ~lost[parameters.free]
    caution = (
        f"The {name!r} perturbation cannot identify {listing(np.array(parameters.names)[lost])}. "
        "What is shown for them rests on the pseudo-likelihood, and has no standard error."
    )
    return replace(
        estimate,
        parameters=parameters.fixing(lost, parameters.full(estimate.theta)),
        theta=estimate.theta[kept],
        mcse=np.asarray(estimate.mcse)[kept],
        covariance=None if covariance is None else covariance[np.ix_(kept, kept)],
        cautions=[*estimate.cautions, caution],
    )


# The value of the loss that energy discrepancy minimises, for studies of the method itself.


# Independent parts, whose spread gives the Monte Carlo error.
_PARTS = 32
_LEAST_DRAWS = 20_000


@dataclass(frozen=True)
class Loss:
    """The value of a loss, as a model's ``energy_discrepancy`` returns it.

    Attributes
    ----------
    value : float
        The mean over the observations.
    mcse : float
        Its Monte Carlo standard error.
    """

    value: float
    mcse: float


def energy_discrepancy(
    problem: Problem,
    eta: Array,
    perturbation: str | Perturbation | None,
    m: int,
    w: float,
    draws: int | None,
) -> Loss:
    family = problem.family
    check_amount("m", m, bytes_each=family.observed.nbytes + 32 * len(family.data))
    check_positive("w", w)
    if draws is not None:
        check_amount("draws", draws)
    if family.unobserved:
        raise ValueError("Energy discrepancy needs complete data, and some values are unobserved.")
    chosen = perturbation_for(family, perturbation)
    # The perturbation must not move with η, or the values at two points would not be comparable.
    theta = find_pilot(problem).theta if chosen.is_informed else problem.parameters.start
    equation = Discrepancy(family, chosen, problem.parameters.natural(theta), m, w)
    wanted = draws or max(_LEAST_DRAWS, chosen.rows_per_data_set(family))
    count, made = math.ceil(wanted / (_PARTS * len(family.data))), 0
    values: list[float] = []
    while len(values) < _PARTS or made < wanted:
        problem.run.report("energy discrepancy", made / wanted)
        objective = equation.stored(problem, count)
        rows = objective.normalizers[0][1]
        assert isinstance(rows, LogSumExp)
        # The objective leaves out the datum's own offset, which does not depend on η.
        own_offsets = np.asarray(rows.offsets)[rows.starts[:-1]] - np.log(w)
        values.append(-(objective.evaluate(eta)[0] + rows.weights @ own_offsets) / family.n_obs)
        made += len(rows.weights)
    return Loss(float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values))))
