"""Joint pseudo-likelihood (Besag 1975): maximise Σ_i log p(x_i | all other sites).

This is a logistic regression of each site on its change statistics. The sites are dependent,
so that regression's own standard errors are not valid.
"""

from dataclasses import replace

from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators import exact
from unnormstat.inference.covariance import Scores, equation_uncertainty
from unnormstat.inference.initial import solve_from_zero


def fit(problem: Problem) -> Estimate:
    family, parameters = problem.family, problem.parameters
    if family.is_independent():
        return exact.fit(problem)
    objective = family.observed_pseudo_likelihood()
    theta = solve_from_zero(problem, objective, "pseudo-likelihood", "mple")
    eta = parameters.natural(theta)

    def scores(of: SumOverObservations, each: Array) -> Scores:
        slope = parameters.pull_matrix(theta, of.information(eta))
        return Scores(parameters.pull(theta, each), slope)

    def on_data() -> Scores:
        each = objective.replicate_scores(eta)
        found = scores(objective, each)
        return replace(found, slope=found.slope - parameters.bend(theta, each.sum(axis=0)))

    def on_simulated(states: States, _: Array) -> Scores:
        simulated = family.pseudo_likelihood(states).covering(eta)
        return scores(simulated, simulated.scores(eta))

    return equation_uncertainty(problem, theta, on_data, on_simulated).estimate(theta)
