"""Joint pseudo-likelihood (Besag 1975): maximise Σ_i log p(x_i | all other sites).

This is a logistic regression of each site on its change statistics. The sites are dependent,
so that regression's own standard errors are not valid.
"""

from unnormstat.core.family import Family, Sample
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.base import MEstimator
from unnormstat.estimators.exact import Exact


class MPLE(MEstimator):
    """The joint pseudo-likelihood of each site given all the others, for discrete data.

    References
    ----------
    Besag (1975). Statistical analysis of non-lattice data. The Statistician 24, 179-195.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.PairwiseIsing(us.datasets.lsat()).fit(us.estimators.MPLE(), seed=1).method
    'mple'
    """

    title, criterion = "Joint pseudo-likelihood", "pseudo-likelihood"

    def check(self, family: Family) -> None:
        family.require_single_flips()

    def objective(self, family: Family, sample: Sample) -> SumOverObservations:
        return family.pseudo_likelihood_of(sample)

    def fit(self, problem: Problem) -> Estimate:
        return Exact().fit(problem) if problem.family.is_independent() else super().fit(problem)
