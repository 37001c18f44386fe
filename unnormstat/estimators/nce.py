"""Noise-contrastive estimation (Gutmann and Hyvärinen 2012).

A logistic regression tells the N data from m noise draws, with log-odds
θ·T(x) − log h(x) + ν + log(N/m). The noise density h need not be normalised, as the intercept ν
absorbs both normalisers. By default the noise is the model itself, at a pilot ψ near the data.
As m grows, the estimate tends to the MLE.
"""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, check_choice
from unnormstat.core.family import Noise
from unnormstat.core.limits import check_amount
from unnormstat.core.problem import Estimate, Problem, effort_needed
from unnormstat.estimators.approach import Approach
from unnormstat.estimators.batches import LEAST_EFFECTIVE, Batch
from unnormstat.estimators.contrast import Contrast, IndependentNoise, ModelNoise, Source
from unnormstat.inference.covariance import Uncertainty, likelihood_uncertainty, robust_sandwich
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.inference.pilot import checked_pilot, solve
from unnormstat.inference.score_variance import ROBUST
from unnormstat.sampling.noise import OwnNoise

# Noise draws that pass for data. With fewer, the standard errors cannot be trusted.
_LEAST_OVERLAP = 30


def fit(problem: Problem, *, noise: Any = "model", n_noise: int | None = None) -> Estimate:
    if n_noise is not None:
        check_amount("n_noise", n_noise, 100, bytes_each=3 * problem.family.observed[0].nbytes + 64)
    distribution, pilot = _distribution(problem, noise), checked_pilot(problem)
    if distribution is not None:
        return _regress(problem, IndependentNoise(problem, distribution), pilot.theta, n_noise)
    approach = Approach(problem, pilot)

    def finish(batches: list[Batch]) -> Estimate:
        theta = batches[-1].theta
        return _regress(problem, ModelNoise(problem, approach.sampler, theta), theta, n_noise)

    return approach.solve(finish, within=0.5)


def _distribution(problem: Problem, noise: Any) -> Noise | None:
    if not isinstance(noise, str):
        return OwnNoise(problem.family, noise)
    check_choice("noise", noise, ("model", problem.family.noise))
    return None if noise == "model" else problem.family.simple_noise()


def _regress(problem: Problem, source: Source, theta: Array, n_noise: int | None) -> Estimate:
    """Add noise until ``mc_tol`` is met, unless the user has fixed its amount."""
    parameters, wanted = problem.parameters, max(1200, 20 * problem.n_obs, 20 * len(theta))
    source.extend(n_noise or wanted)
    while True:
        contrast = Contrast(problem, source)
        try:
            theta = solve(problem, contrast, theta, "contrast with the noise", rough=True)
            inverse = factor(problem.target(contrast).information(theta), parameters).inverse()
        except FlatDirection as flat:
            if isinstance(source, ModelNoise) and not n_noise:
                raise
            raise _too_far("the regression separates them completely") from flat

        eta, time = parameters.natural(theta), source.time
        noise = parameters.pull(theta, contrast.gradient_noise(eta)) @ inverse
        error = noise.T @ noise
        overlap = contrast.overlap(eta) / time
        growth = effort_needed(np.diag(error) ** 0.5, np.diag(inverse) ** 0.5, problem.mc_tol)
        growth = max(growth, LEAST_EFFECTIVE / overlap)
        nu = contrast.profile(eta)[0]
        problem.record("nce", theta, 1 / growth, draws=contrast.n_noise, nu=nu)
        if overlap < _LEAST_OVERLAP and (n_noise or contrast.n_noise > source.most_draws / 100):
            raise _too_far(f"only about {overlap:.0f} of {contrast.n_noise:,} draws resemble them")
        if n_noise or growth <= 1.0:
            estimate = _uncertainty(problem, contrast, theta, inverse, error).estimate(theta, error)
            estimate.details.update({"Noise draws": contrast.n_noise, "nu": nu})
            return estimate
        if growth * contrast.n_noise > source.most_draws:
            raise _too_far(f"meeting mc_tol would take {growth * contrast.n_noise:.1g} draws")
        source.extend(int(np.clip(1.1 * growth - 1.0, 0.2, 30.0) * contrast.n_noise))


def _uncertainty(
    problem: Problem, contrast: Contrast, theta: Array, inverse: Array, error: Array
) -> Uncertainty:
    family, parameters = problem.family, problem.parameters
    if problem.cov_type in ROBUST and family.n_replicates == len(family.data):
        scores = parameters.pull(theta, contrast.data_scores(parameters.natural(theta)))
        return robust_sandwich(problem, theta, inverse, scores)
    # The inverse Hessian already holds the error that independent noise would bring.
    return likelihood_uncertainty(problem, theta, inverse - error / contrast.source.time)


def _too_far(evidence: str) -> EstimationError:
    return EstimationError(
        f"The noise is too unlike the data: {evidence}. Use noise='model', and leave n_noise "
        "unset or make it larger."
    )
