"""Energy discrepancy (Schröder et al. 2023).

Perturb an observation x to y, and draw alternatives x_1, ..., x_m from y. Minimise the mean of

    log( w + Σ_j exp( θ·(T(x_j) − T(x)) + o_j − o_0 ) ),

where the offsets o correct for a perturbation that is not symmetric. With w = 1 this is a
conditional logit for which candidate is the datum: convex, with an unbiased score for every m.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import equal_groups
from unnormstat.core.errors import NoEstimateError, check_positive, listing
from unnormstat.core.family import Family, States
from unnormstat.core.limits import check_amount
from unnormstat.core.linalg import Cholesky, Singular, damped_cholesky
from unnormstat.core.objectives import Likelihood, LogSumExp
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.base import Estimator
from unnormstat.estimators.perturbations import control_variate as control_variate
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, perturbation_for
from unnormstat.estimators.solvers.averaged_newton import Equation, averaged_newton
from unnormstat.inference.existence import FlatDirection, factor, penalty_advice
from unnormstat.inference.initial import (
    InitialEstimate,
    checked_initial_estimate,
    initial_estimate,
    solve,
)

_MAX_STORED_CELLS, _MAX_STORED_UPDATES = 30_000_000, 200_000_000
_REFINEMENTS = 2
_CONTROLLED_PARTS = 200


class Discrepancy(Equation):
    def __init__(
        self, family: Family, perturbation: Perturbation, initial: Array, m: int, w: float
    ) -> None:
        self.family, self.perturbation, self.initial = family, perturbation, initial
        self.m, self.w = m, w
        self.cost = perturbation.updates_per_row(family, m)
        self.enough_for_slope = int(
            max(10 * perturbation.rows_per_data_set(family), 4000, 200 * len(family.dependent))
        )
        self.is_controlled = control_variate.is_worthwhile(family, perturbation, w)
        if self.is_controlled:
            self.most_parts = _CONTROLLED_PARTS

    def for_simulations(self, noise: float, total: int) -> tuple[Equation, float]:
        draws = super().for_simulations(noise, total)[1]
        # The control does nothing for the slope.
        return self, max(draws, self.enough_for_slope / total) if self.is_controlled else draws

    def _contrasts(self, states: States, count: int, stream: Array) -> Contrasts:
        return self.perturbation.draw(self.family, self.initial, states, count, self.m, stream)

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
        most = min(_MAX_STORED_CELLS / size, _MAX_STORED_UPDATES / self.cost) / n_states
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
            drawn, control = control_variate.rows_and_control(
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


@dataclass(frozen=True, kw_only=True)
class ED(Estimator):
    """Energy discrepancy.

    Parameters
    ----------
    perturbation : str or perturbation, optional
        How an observation is disturbed: an object from ``unnormstat.perturbations``, or one of
        these names.

        - ``"bernoulli"``: change each site independently, about one in all. This is the default
          for discrete data.
        - ``"grid"``: change exactly one site.
        - ``"grad_bernoulli"``, ``"grad_grid"``: the same two, favouring likely changes.
        - ``"block"``: hide a few sites, and let all their fillings compete.
        - ``"pool"``: keep only the sum of a few sites. This cannot identify an intercept.
        - ``"gibbs"``: run three sweeps of the model's chain, which is the most precise.
        - ``"gaussian"``: add normal noise. This is the default for continuous data.
        - ``"ou"``: run an Ornstein–Uhlenbeck process on continuous data.
    m : int, default 4
        The number of alternatives that compete with each observation.
    w : float, default 1.0
        The stabiliser. Any other value biases the estimate, and warns.

    References
    ----------
    Schröder, Ou, Lim, Li, Vollmer and Duncan (2023). Energy discrepancies: a score-independent
    loss for energy-based models. Advances in Neural Information Processing Systems 36.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> model.fit(us.estimators.ED(perturbation="grid"), mc_tol=0.2, seed=1).converged
    True
    """

    title = "Energy discrepancy"
    perturbation: str | Perturbation | None = None
    m: int = 4
    w: float = 1.0

    def __post_init__(self) -> None:
        check_amount("m", self.m)
        check_positive("w", self.w)

    @property
    def scores_parts(self) -> bool:
        return False

    def check(self, family: Family) -> None:
        check_amount("m", self.m, bytes_each=family.observed.nbytes + 32 * len(family.data))
        perturbation_for(family, self.perturbation)

    def fit(self, problem: Problem) -> Estimate:
        perturbation, m, w = self.perturbation, self.m, self.w
        family, chosen = problem.family, perturbation_for(problem.family, perturbation)
        initial = checked_initial_estimate(problem)
        equation = Discrepancy(family, chosen, problem.parameters.natural(initial.theta), m=m, w=w)
        rows = max(chosen.rows_per_data_set(family), 100, 20 * len(initial.theta))
        count = max(2, math.ceil(rows / len(family.data)))

        lost = np.zeros_like(problem.parameters.free)
        if chosen.hides_coefficients:
            problem, initial, lost = _hold_unidentified(problem, equation, initial, count)
        for _ in range(_REFINEMENTS if chosen.is_informed else 0):
            initial = _refined(problem, equation, initial, count)
            equation.initial = problem.parameters.natural(initial.theta)
        initial = _first_minimum(problem, equation, initial, count)
        estimate = averaged_newton(problem, equation, initial, count, "ed")

        estimate.details.update(
            {"Perturbation": chosen.name, "Candidates": chosen.candidates(family, m)}
        )
        if lost.any():
            estimate = _withdrawn(problem, estimate, lost, chosen.name)
        if w != 1:
            estimate.details["w"] = w
            estimate.warnings.append(
                f"w={w:g} biases energy discrepancy {'towards' if w > 1 else 'away from'} zero, "
                "and the intervals do not allow for that. Use w=1, or a larger m to lessen the "
                "bias."
            )
        return estimate


def _refined(
    problem: Problem, equation: Discrepancy, initial: InitialEstimate, count: int
) -> InitialEstimate:
    """One short Newton step. Solving in full from a poor initial estimate can overshoot or "
    "separate."""
    target = problem.target(equation.stored(problem, count))
    curvature = target.information(initial.theta) + 0.05 * initial.curvature
    step = damped_cholesky(curvature).solve(target.evaluate(initial.theta)[1])
    length = np.sqrt(step @ initial.curvature @ step / problem.n_obs)
    return replace(initial, theta=initial.theta + step * 3.0 / max(length, 3.0))


def _first_minimum(
    problem: Problem, equation: Discrepancy, initial: InitialEstimate, count: int
) -> InitialEstimate:
    """Minimise over stored rows, where a line search makes any start safe."""
    for more in (1, 8, 64):
        objective = equation.stored(problem, more * count)
        try:
            factor(problem.target(objective).information(initial.theta), problem.parameters)
            theta = solve(problem, objective, initial.theta, "objective", rough=True)
        except FlatDirection as flat:
            failure = flat  # too few rows can miss a rare statistic altogether
        else:
            return replace(initial, theta=theta)
    names = listing(np.array(problem.parameters.free_names)[failure.involved])
    raise NoEstimateError(
        f"Energy discrepancy with the {equation.perturbation.name!r} perturbation has no finite "
        f"estimate of {names}. Try another perturbation, a larger m or method='mle'."
        f"{penalty_advice(problem, failure.involved)}"
    )


def _hold_unidentified(
    problem: Problem, equation: Discrepancy, initial: InitialEstimate, count: int
) -> tuple[Problem, InitialEstimate, Array]:
    """Fix one parameter of each combination that the rows cannot see, at its initial value.

    Returns the problem and initial estimate without them, and a mark on each parameter of a
    combination.
    """
    parameters, objective = problem.parameters, equation.stored(problem, 16 * count)
    information = parameters.information_in_theta(
        initial.theta, objective.information(equation.initial)
    )
    free, kept = np.flatnonzero(parameters.free), np.arange(len(initial.theta))
    lost = np.zeros_like(parameters.free)
    # Where there is no information at all, rounding leaves a trace.
    information[np.diag(information) < 1e-20 * np.diag(initial.curvature)] = 0.0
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
    held = problem.holding(is_held, parameters.full(initial.theta))
    return held, InitialEstimate(initial.theta[kept], initial.curvature[np.ix_(kept, kept)]), lost


def _withdrawn(problem: Problem, estimate: Estimate, lost: Array, name: str) -> Estimate:
    """The estimate without the unidentified parameters, so that they get no errors."""
    parameters, covariance = problem.parameters, estimate.covariance
    kept = ~lost[parameters.free]
    warning = (
        f"The {name!r} perturbation cannot identify {listing(np.array(parameters.names)[lost])}. "
        "What is shown for them rests on the pseudo-likelihood, and has no standard error."
    )
    return replace(
        estimate,
        parameters=parameters.fixing(lost, parameters.full(estimate.theta)),
        theta=estimate.theta[kept],
        mcse=np.asarray(estimate.mcse)[kept],
        covariance=None if covariance is None else covariance[np.ix_(kept, kept)],
        warnings=[*estimate.warnings, warning],
    )


# The value of the loss that energy discrepancy minimises, for studies of the method itself.


# Independent parts, whose spread gives the Monte Carlo error.
_PARTS = 32
_MIN_DRAWS = 20_000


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


def energy_discrepancy(problem: Problem, eta: Array, method: ED, draws: int | None) -> Loss:
    family, perturbation, m, w = problem.family, method.perturbation, method.m, method.w
    method.check(family)
    if draws is not None:
        check_amount("draws", draws)
    if family.unobserved:
        raise ValueError("Energy discrepancy needs complete data, and some values are unobserved.")
    chosen = perturbation_for(family, perturbation)
    # The perturbation must not move with η, or the values at two points would not be comparable.
    theta = initial_estimate(problem).theta if chosen.is_informed else problem.parameters.start
    equation = Discrepancy(family, chosen, problem.parameters.natural(theta), m, w)
    wanted = draws or max(_MIN_DRAWS, chosen.rows_per_data_set(family))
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
