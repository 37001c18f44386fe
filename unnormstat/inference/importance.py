"""log Z of a continuous family, by importance sampling from t distributions.

The points are scrambled Sobol' sequences, which in few dimensions are far more accurate than
random ones. The error is the spread among independent scramblings.
"""

import numpy as np
from scipy.special import logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, warn
from unnormstat.core.family import LogPartition
from unnormstat.core.run import Run
from unnormstat.inference.partition import unknown_if_unmixed
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.continuous.family import ContinuousFamily
from unnormstat.mcmc.continuous.peaks import Ellipse

_SCRAMBLINGS = 16
_FIRST_POINTS, _POINTS_AT_ONCE = 2**9, 2**14
_MAX_COORDINATES = 2**26


def log_weights(
    family: ContinuousFamily, points: Array, shapes: list[Ellipse]
) -> tuple[Array, Array]:
    """T at points from an equal mixture of t distributions, and the rest of their log weights."""
    statistics = family.statistics.unchecked(family.states_at(points))
    offsets = np.log(len(shapes)) - np.logaddexp.reduce([s.t_log_density(points) for s in shapes])
    offsets += np.where(
        family.support.can_place(points), family.support.log_jacobian(points), -np.inf
    )
    # Far out in the tails a sound statistic can overflow; nearer in, it is the user's fault.
    is_wild = ~(np.abs(statistics) < 1e100).all(axis=1)
    is_near = (family.outline.standardize(points) ** 2).mean(axis=1) < 100
    family.summarize(family.states_at(points[is_wild & is_near]))
    statistics[is_wild], offsets[is_wild] = 0.0, -np.inf
    return statistics, offsets


@unknown_if_unmixed
def continuous_log_partition(
    family: ContinuousFamily, eta: Array, tol: float, run: Run
) -> LogPartition:
    """log Z to within ``tol``, or as nearly as a bounded effort allows."""
    from scipy.stats import qmc

    chains, d = Chains(family, run), family.dimension
    draws = family.points(np.array(chains.draw_states(eta, 200 + 20 * d, chains.warm_up(eta))))
    shapes = [Ellipse.around(draws), family.outline, *family.peaks(eta)]

    def weigh(points: Array) -> Array:
        statistics, offsets = log_weights(family, points, shapes)
        return statistics @ eta + offsets

    # Under the model, the mean weight over Z is the number of points worth one ideal point.
    # Unlike the spread of the weights themselves, it notices mass that the points have missed.
    log_mean_weight = logsumexp(weigh(draws)) - np.log(len(draws))
    engines = [qmc.Sobol(d + 2, bits=52, seed=run.generator()) for _ in range(_SCRAMBLINGS)]
    totals, n = np.full(_SCRAMBLINGS, -np.inf), 0
    while True:
        size = min(n, _POINTS_AT_ONCE) or _FIRST_POINTS
        for k, engine in enumerate(engines):
            run.report("log Z")
            uniforms = engine.random(size) + 2.0**-53
            points = np.vstack([shape.t_points(uniforms) for shape in shapes])
            totals[k] = np.logaddexp(totals[k], logsumexp(weigh(points)))
        n += size
        value = logsumexp(totals) - np.log(_SCRAMBLINGS * n * len(shapes))
        mcse = np.std(np.exp(totals - logsumexp(totals)), ddof=1) * np.sqrt(_SCRAMBLINGS)
        is_covered = log_mean_weight - value < np.log(n / 25)
        if is_covered and mcse <= tol:
            return LogPartition(float(value), float(mcse))
        if _SCRAMBLINGS * n * len(shapes) * (d + 2) >= _MAX_COORDINATES:
            break
    if not is_covered:
        raise DegeneracyError(
            "log Z cannot be estimated: this density is too unlike a t distribution for "
            "importance sampling. Compare models with wald_test instead."
        )
    if mcse > tol:
        warn(f"log Z has a Monte Carlo error of {mcse:.2g}, though {tol:.2g} was sought.")
    return LogPartition(float(value), float(mcse))
