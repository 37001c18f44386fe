"""Contrastive divergence (Hinton 2002), solved with restarted chains (Krivitsky 2017).

Solve Σ T(x) − E_θ[T(X_k) | X_0 = x] = 0, where X_k is k sweeps of a reversible chain from each
observation. The equation is unbiased for every k, but it is the gradient of no objective.
"""

from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import equal_groups
from unnormstat.core.errors import check_count, check_flag, check_positive
from unnormstat.core.family import Family, States
from unnormstat.core.limits import check_limit
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.base import Estimator
from unnormstat.estimators.solvers.averaged_newton import Equation, averaged_newton
from unnormstat.estimators.solvers.stochastic_approximation import fit_persistent
from unnormstat.inference.initial import checked_initial_estimate

_SWEEPS = 4
# The number of chains needed grows as one over their length.
_MIN_SWEEPS = 1e-4


class Divergence(Equation):
    least = 2
    most_parts = 2000

    def __init__(self, family: Family, sweeps: float, *, is_stationary: bool = False) -> None:
        """``is_stationary`` says that the states will be draws from the model itself."""
        self.family, self.sweeps, self.is_stationary = family, sweeps, is_stationary
        self.cost = (sweeps + 1) * family.sweep_size
        self.enough_for_slope = int(max(4000, 40 * len(family.dependent)) / min(1.0, sweeps))

    def for_simulations(self, noise: float, total: int) -> tuple[Equation, float]:
        stationary = Divergence(self.family, self.sweeps, is_stationary=True)
        return stationary, super().for_simulations(noise, total)[1]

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
        family, chains = self.family, parts * count
        halfway, end = family.restarted_chains(eta, states, self.sweeps, chains, stream)
        means = family.rows(end).sums(np.full(len(end), 1 / count), equal_groups(len(end), count))
        starts = family.rows(family.summarize(states)).dense()
        scores = starts[:, None] - means.reshape(len(states), parts, -1)
        # The slope is Var T − Cov(T(X_0), T(X_k)).
        few = chains // stride
        if self.is_stationary:
            # That is half the mean square of T(X_0) − T(X_k). Measured so, it errs together with
            # the scores' variance, and much of both errors cancels in the standard errors.
            mean = scores.mean(axis=1)
            within = (1 - 1 / chains) * self._variance(end, weights, few)
            slope = (mean.T * weights @ mean + within) / 2
        else:
            # For a reversible chain, it is the variance of T(X_{k/2}) given the start.
            slope = self._variance(halfway, weights, few)
        return (weights[:, None, None] * scores).reshape(means.shape), slope

    def _variance(self, summaries: Array, weights: Array, few: int) -> Array:
        """The weighted sum over the states of the variance among their first ``few`` chains."""
        by_state = summaries.reshape(len(weights), -1, summaries.shape[1])
        rows = self.family.rows(np.concatenate(by_state[:, :few]))
        shares, unbiased = np.full(len(rows), 1 / few), weights * few / (few - 1)
        return rows.within_group_covariance(shares, equal_groups(len(rows), few), unbiased)


@dataclass(frozen=True, kw_only=True)
class CD(Estimator):
    """Contrastive divergence.

    Parameters
    ----------
    sweeps : float, optional
        The length of the chains that start at the data: 4 by default, and it may be a fraction.
        Short chains approach the pseudo-likelihood, and long ones the MLE.
    persistent : bool, default False
        Never restart the chains, which gives the MLE. ``sweeps`` is then the whole number of
        sweeps between draws, by default chosen from the chains.

    References
    ----------
    Hinton (2002). Training products of experts by minimizing contrastive divergence. Neural
    Computation 14, 1771-1800.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> model.fit(us.estimators.CD(sweeps=1), mc_tol=0.2, seed=1).converged
    True
    """

    title = "Contrastive divergence"
    sweeps: float | None = None
    persistent: bool = False

    def __post_init__(self) -> None:
        check_flag("persistent", self.persistent)
        if (sweeps := self.sweeps) is None:
            return
        if self.persistent:
            check_count("With persistent=True, sweeps", sweeps)
        check_positive("sweeps", sweeps)
        check_limit("sweeps", sweeps)
        if sweeps < _MIN_SWEEPS:
            raise ValueError(f"{sweeps=:g} is too small: the limit is {_MIN_SWEEPS:g}.")

    @property
    def matches_moments(self) -> bool:
        return self.persistent

    @property
    def scores_parts(self) -> bool:
        return self.persistent

    def fit(self, problem: Problem) -> Estimate:
        if self.persistent:
            return fit_persistent(problem, None if self.sweeps is None else int(self.sweeps))
        family, sweeps = problem.family, self.sweeps or _SWEEPS
        initial = checked_initial_estimate(problem)
        chains = max(100, 10 * len(initial.theta)) / min(1.0, sweeps) / len(family.data)
        estimate = averaged_newton(
            problem, Divergence(family, sweeps), initial, max(8, chains), "cd"
        )
        estimate.details["Sweeps"] = sweeps
        return estimate
