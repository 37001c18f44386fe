"""Energy discrepancy (Schröder et al. 2023).

Perturb an observation x to y, and draw alternatives x_1, ..., x_m from y. Minimise the mean of

    log( w + Σ_j exp( θ·(T(x_j) − T(x)) + o_j − o_0 ) ),

where the offsets o correct for a perturbation that is not symmetric. With w = 1 this is a
conditional logit for which candidate is the datum: convex, with an unbiased score for every m.
"""

from dataclasses import replace

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_count, check_positive
from unnormstat.core.family import Family, States
from unnormstat.core.objectives import Likelihood, LogSumExp
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.rows import equal_groups
from unnormstat.estimators.noisy import Equation, solve_noisy
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.inference.pilot import Pilot, checked_pilot, solve
from unnormstat.sampling.perturbations.base import Perturbation
from unnormstat.sampling.perturbations.names import perturbation_for

_MOST_STORED_CELLS = 20_000_000


class Discrepancy(Equation):
    def __init__(
        self, family: Family, perturbation: Perturbation, pilot: Array, m: int, w: float
    ) -> None:
        self.family, self.perturbation, self.pilot, self.m, self.w = (
            family,
            perturbation,
            pilot,
            m,
            w,
        )
        self.cost = perturbation.updates_per_row(family, m)

    def rows(self, states: States, count: int, stream: Array) -> tuple[LogSumExp, Array]:
        """The loss's log-sum-exp over fresh rows, and the weight of the datum in each place."""
        drawn = self.perturbation.draw(self.family, self.pilot, states, count, self.m, stream)
        n_rows, size, _ = drawn.summaries.shape
        offsets, data = np.full((n_rows, size), drawn.offsets), np.zeros((n_rows, size))
        offsets[:, 0] += np.log(self.w)
        data[:, 0] = drawn.weights * len(states) / n_rows
        rows = self.family.rows(drawn.summaries.reshape(n_rows * size, -1))
        starts = equal_groups(len(rows), size)
        return LogSumExp(
            rows, offsets=offsets.ravel(), starts=starts, weights=data[:, 0]
        ), data.ravel()

    def draw(
        self, eta: Array, states: States, count: int, stream: Array, with_slope: bool
    ) -> tuple[Array, Array | None]:
        loss, data = self.rows(states, count, stream)
        by_state = equal_groups(len(data), len(data) // len(states))
        scores = loss.rows.sums(data - loss.row_weights(eta), by_state)
        return scores, loss.covariance(eta) if with_slope else None


def fit(
    problem: Problem, *, perturbation: str | Perturbation | None = None, m: int = 4, w: float = 1.0
) -> Estimate:
    check_count("m", m)
    check_positive("w", w)
    family, chosen = problem.family, perturbation_for(problem.family, perturbation)
    pilot = checked_pilot(problem)
    equation = Discrepancy(family, chosen, problem.parameters.natural(pilot.theta), m, w)

    updates = max(200 * family.sweep_size, 2000 * len(pilot.theta))
    count = max(4, int(updates / equation.cost / problem.n_obs))
    pilot = _first_minimum(problem, equation, pilot, count)
    estimate = solve_noisy(problem, equation, pilot, count, "ed")
    estimate.details.update({"Perturbation": chosen.name, "m": m})
    if w != 1:
        estimate.details["w"] = w
        estimate.cautions.append(
            f"w={w:g} biases energy discrepancy {'towards' if w > 1 else 'away from'} zero, and "
            "the intervals do not allow for that. Use w=1, or a larger m to lessen the bias."
        )
    return estimate


def _first_minimum(problem: Problem, equation: Discrepancy, pilot: Pilot, count: int) -> Pilot:
    """Minimise over stored rows, where a line search makes any start safe."""
    cells = problem.n_obs * (equation.m + 1) * problem.family.observed.shape[1]
    most = max(1, _MOST_STORED_CELLS // cells)
    while True:
        loss, data = equation.rows(problem.family.data, min(count, most), problem.streams.new())
        objective = Likelihood(loss.rows.total(data), [(1.0, loss)])
        try:
            factor(problem.target(objective).information(pilot.theta), problem.parameters)
            return replace(pilot, theta=solve(problem, objective, pilot.theta, "objective"))
        except FlatDirection:
            # Too few rows can miss a rare statistic altogether.
            if count >= most:
                raise
            count *= 8
