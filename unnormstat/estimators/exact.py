"""Exact maximum likelihood: maximise θ·ΣT(x) − N log Z(θ), with no sampling.

The family supplies log Z, by enumeration or a transfer matrix. With independent sites the
likelihood is that of a logistic regression.
"""

from dataclasses import replace

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.base import Estimator
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import factor
from unnormstat.inference.initial import initial_estimate, solve, solve_from_zero
from unnormstat.inference.unobserved import (
    fit_at_extremes,
    level_towards,
    release_exactly,
    rival_point,
)

_ROUNDING = 1e-7


class Exact(Estimator):
    """Maximum likelihood, with Z summed in full. It takes unobserved values.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.PairwiseIsing(us.datasets.lsat()).fit(us.estimators.Exact()).method
    'exact'
    """

    title = "Exact maximum likelihood"
    takes_missing = is_mle = True

    def check(self, family: Family) -> None:
        if not family.is_independent():
            family.exact()

    def fit(self, problem: Problem) -> Estimate:
        if problem.family.is_independent():
            likelihood = problem.family.observed_pseudo_likelihood()
            theta = solve_from_zero(problem, likelihood, "likelihood", "exact")
            return _estimate(problem, theta, _inverse_information(problem, likelihood, theta))
        if problem.family.unobserved:
            return fit_at_extremes(problem, _fit_dependent, release_exactly)
        return _fit_dependent(problem)


def _fit_dependent(problem: Problem) -> Estimate:
    likelihood = problem.family.exact_likelihood()
    target, start = problem.target(likelihood), _start(problem, likelihood)
    while True:
        theta = solve(problem, likelihood, start, "likelihood", "exact")
        inverse = _inverse_information(problem, likelihood, theta)
        if (rival := rival_point(problem, likelihood, theta, inverse, -_ROUNDING)) is None:
            return _estimate(problem, theta, inverse)
        if target.evaluate(rival)[0] < target.evaluate(theta)[0] + _ROUNDING:
            raise level_towards(problem, rival - theta)
        start = rival


def _inverse_information(problem: Problem, likelihood: Objective, theta: Array) -> Array:
    return factor(problem.target(likelihood).information(theta), problem.parameters).inverse()


def _estimate(problem: Problem, theta: Array, inverse: Array) -> Estimate:
    return likelihood_uncertainty(problem, theta, inverse).estimate(theta)


def _start(problem: Problem, likelihood: Objective) -> Array:
    """The user's start, if it is better and safe: from far out, a slope to infinity looks level."""
    initial, target = initial_estimate(replace(problem, start=None)), problem.target(likelihood)
    # With unobserved values, the search for a rival point shows whether the slope was level.
    if problem.start is None or not (initial.is_maximum or problem.family.unobserved):
        return initial.theta
    return max(initial.theta, problem.start, key=lambda theta: target.evaluate(theta)[0])
