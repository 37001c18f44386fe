"""Exact maximum likelihood: maximise θ·ΣT(x) − N log Z(θ), with no sampling.

The family supplies log Z, by enumeration or a transfer matrix. With independent sites the
likelihood is that of a logistic regression.
"""

from dataclasses import replace

from unnormstat.core.arrays import Array
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.covariance import likelihood_uncertainty
from unnormstat.inference.existence import factor
from unnormstat.inference.pilot import find_pilot, solve, solve_from_zero


def fit(problem: Problem) -> Estimate:
    family = problem.family
    likelihood: Objective
    if family.is_independent():
        likelihood = family.observed_pseudo_likelihood()
        theta = solve_from_zero(problem, likelihood, "likelihood", "exact")
    else:
        likelihood = family.exact_likelihood()
        theta = solve(problem, likelihood, _start(problem, likelihood), "likelihood", "exact")
    information = factor(problem.target(likelihood).information(theta), problem.parameters)
    return likelihood_uncertainty(problem, theta, information.inverse()).estimate(theta)


def _start(problem: Problem, likelihood: Objective) -> Array:
    """The user's start, if it is better and safe: from far out, a slope to infinity looks level."""
    pilot, target = find_pilot(replace(problem, start=None)), problem.target(likelihood)
    if problem.start is None or not pilot.is_maximum or problem.family.unobserved:
        return pilot.theta
    return max(pilot.theta, problem.start, key=lambda theta: target.evaluate(theta)[0])
