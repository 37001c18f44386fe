"""Contrastive divergence (Hinton 2002), solved with restarted chains (Krivitsky 2017).

Solve Σ T(x) − E_θ[T(X_k) | X_0 = x] = 0, where X_k is k sweeps of a reversible chain from each
observation. The equation is unbiased for every k, but it is the gradient of no objective.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_count, check_flag, check_positive
from unnormstat.core.family import Family, States
from unnormstat.core.limits import check_limit
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.rows import equal_groups
from unnormstat.estimators.noisy import Equation, solve_noisy
from unnormstat.estimators.persistent import fit_persistent
from unnormstat.inference.pilot import checked_pilot

_SWEEPS = 4
# The number of chains needed grows as one over their length.
_LEAST_SWEEPS = 1e-4


class Divergence(Equation):
    least = 2

    def __init__(self, family: Family, sweeps: float) -> None:
        self.family, self.sweeps = family, sweeps
        self.cost = (sweeps + 1) * family.sweep_size
        self.enough_for_slope = int(max(4000, 40 * len(family.dependent)) / min(1.0, sweeps))

    def draw(
        self, eta: Array, states: States, weights: Array, count: int, stream: Array, stride: int
    ) -> tuple[Array, Array]:
        family = self.family
        halfway, end = family.restarted_chains(eta, states, self.sweeps, count, stream)
        shares, starts = np.full(len(end), 1 / count), equal_groups(len(end), count)
        scores = family.rows(family.summarize(states)).dense() - family.rows(end).sums(
            shares, starts
        )
        # The slope is Var T − Cov(T(X_0), T(X_k)). For a reversible chain, that equals the
        # variance of T(X_{k/2}) among chains that share a start.
        few = count // stride
        rows = family.rows(np.concatenate(halfway.reshape(len(states), count, -1)[:, :few]))
        shares, unbiased = np.full(len(rows), 1 / few), weights * few / (few - 1)
        slope = rows.scatter(shares, equal_groups(len(rows), few), unbiased)
        return weights[:, None] * scores, slope


def fit(problem: Problem, *, sweeps: float | None = None, persistent: bool = False) -> Estimate:
    check_flag("persistent", persistent)
    if persistent:
        if sweeps is not None:
            check_count("With persistent=True, sweeps", sweeps)
            check_limit("sweeps", sweeps)
        return fit_persistent(problem, None if sweeps is None else int(sweeps))
    sweeps = _SWEEPS if sweeps is None else sweeps
    check_positive("sweeps", sweeps)
    check_limit("sweeps", sweeps)
    if sweeps < _LEAST_SWEEPS:
        raise ValueError(f"{sweeps=:g} is too small: the limit is {_LEAST_SWEEPS:g}.")
    pilot = checked_pilot(problem)
    chains = max(100, 10 * len(pilot.theta)) / min(1.0, sweeps) / len(problem.family.data)
    estimate = solve_noisy(problem, Divergence(problem.family, sweeps), pilot, max(8, chains), "cd")
    estimate.details["Sweeps"] = sweeps
    return estimate
