"""Score matching (Hyvärinen 2005), and its diffusion version (Barp et al. 2019).

Minimise the mean of ½‖b'∇log p‖² + ∇·(bb'∇log p). This is quadratic in θ, so one Newton step
gives the closed form θ = −Ā⁻¹k̄. Plain score matching has b = I. It needs the density to vanish
at the edge of the support, so data with edges take by default a b that vanishes there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import listing
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.linalg import Cholesky
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.base import Estimator
from unnormstat.estimators.perturbations.continuous import Diffusion
from unnormstat.inference.covariance import Scores, equation_uncertainty
from unnormstat.inference.existence import FlatDirection, factor
from unnormstat.mcmc.continuous.derivatives import (
    Field,
    ScoreMatching,
    coefficient,
    rough_statistics,
)
from unnormstat.mcmc.continuous.family import ContinuousFamily, continuous


@dataclass(frozen=True, kw_only=True)
class SM(Estimator):
    """Score matching, for continuous data.

    Parameters
    ----------
    diffusion : callable or array_like, optional
        The weight b(x) on the scores: a number, one for each column, or a matrix. By default it
        vanishes at the edges of the support, and is 1 if there are none.

    References
    ----------
    Hyvärinen (2005). Estimation of non-normalized statistical models by score matching. Journal of
    Machine Learning Research 6, 695-709.

    Examples
    --------
    >>> import numpy as np
    >>> import unnormstat as us
    >>> x = np.random.default_rng(0).normal(size=1000)
    >>> model = us.ExponentialFamily(x, lambda x: x[0] ** 2, support="real")
    >>> model.fit(us.estimators.SM(), seed=1).params.round(1).tolist()
    [-0.5]
    """

    title = "Score matching"
    diffusion: Any = None

    def check(self, family: Family) -> None:
        _scale(continuous(family, "score matching"), self.diffusion)

    def fit(self, problem: Problem) -> Estimate:
        family, parameters = continuous(problem.family, "score matching"), problem.parameters
        scale, label = _scale(family, self.diffusion)
        objective = ScoreMatching(family, family.data, scale).weighted(family.weights)
        if (is_rough := rough_statistics(family)).any():
            rough = listing(np.array(parameters.names)[parameters.touching(is_rough)])
            raise Unsupported(
                f"it needs two derivatives, but {rough or 'log_base'} has a kink or jump"
            )

        target, zero = problem.target(objective), np.zeros(len(parameters.start))
        try:
            theta = factor(target.information(zero), parameters).solve(target.evaluate(zero)[1])
        except FlatDirection as flat:
            flat.args = (f"{flat} (Score matching sees only the slopes of T at the data.)",)
            raise
        problem.record("sm", theta)
        eta = parameters.natural(theta)

        def scores(of: ScoreMatching) -> Scores:
            slope = parameters.information_in_theta(theta, of.information(eta))
            return Scores(parameters.vjp(theta, of.scores(eta)), slope)

        def on_simulated(states: States, _: Array) -> Scores:
            return scores(ScoreMatching(family, np.asarray(states), scale))

        def on_data() -> Scores:
            slopes = parameters.vjp(theta, objective.slopes.transpose(0, 2, 1))
            of_one_copy = slopes / np.sqrt(family.freq_weights)[:, None, None]
            return _left_out(scores(objective), of_one_copy, problem.penalty)

        uncertainty = equation_uncertainty(problem, theta, on_data, on_simulated)
        estimate = uncertainty.estimate(theta)
        estimate.details["Diffusion"] = label
        support = family.support
        for edge in support.edges:
            if scale is not None and not _vanishes_at(edge, family, scale):
                estimate.warnings.append(
                    f"This diffusion does not vanish at x = {edge:g}, so the estimate is biased "
                    "unless the density falls to zero quickly there. The default, "
                    f"{support.diffusion_label}, has no such condition."
                )
        return estimate


def _left_out(scores: Scores, slopes: Array, penalty: Array) -> Scores:
    """Scores that make the sandwich the exact jackknife, as HC3 does for a regression.

    A few outlying rows carry much of Ā, and the fit shrinks their scores. Leaving out row i takes
    A_i = G'G from the slope H, for G in ``slopes``, and Woodbury's identity gives H(H − A_i)⁻¹g_i.
    """
    pulls = slopes @ Cholesky(scores.sensitivity + np.diag(penalty)).inverse()
    remaining = (1 + 1e-12) * np.eye(slopes.shape[1]) - pulls @ slopes.transpose(0, 2, 1)
    extra = np.linalg.solve(remaining, pulls @ scores.by_observation[:, :, None])
    return Scores(scores.by_observation + (extra * slopes).sum(axis=1), scores.sensitivity)


def _scale(family: ContinuousFamily, diffusion: Any) -> tuple[Field | None, str]:
    if diffusion is None:
        support = family.support
        return support.diffusion if support.edges else None, support.diffusion_label
    given = diffusion.scale if isinstance(diffusion, Diffusion) else diffusion
    if not callable(given) and np.asarray(given).dtype.kind not in "iuf":
        raise TypeError(f"diffusion must be a function b(x) or a constant, not {given!r}.")
    return coefficient(given, "diffusion", family, matrix=True), "the user's"


def _vanishes_at(edge: float, family: ContinuousFamily, scale: Field) -> bool:
    """Whether row i of b is negligible where x_i is at this edge."""
    centre, d = family.shape.centre, family.dimension
    inside, edges = (
        np.tile(centre, (d, 1)),
        edge + (centre - edge) * np.where(np.eye(d), 1e-12, 1.0),
    )
    sizes = [np.abs(scale(x)).reshape(d, d, -1).sum(axis=2).diagonal() for x in (inside, edges)]
    return bool((sizes[1] <= 1e-3 * sizes[0]).all())
