"""How many independent parts each coefficient's sandwich error really rests on.

The fit pulls the score of a dominant part towards zero. So where a coefficient is determined by one
network or one cluster, the spread of the scores leaves out nearly all of its variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from unnormstat.core.arrays import Array
from unnormstat.core.problem import Problem
from unnormstat.inference.score_variance import replicate_weights

# An error is left as statsmodels has it below the first widening, and withheld above the second.
_NEGLIGIBLE, _HOPELESS = 1.05, 1.5


@dataclass(frozen=True)
class Parts:
    """The replicates, clusters or stretches of a series whose scores are taken as independent."""

    count: int
    #: For each coefficient, the number of equal parts that would be as informative (Carter,
    #: Schnepel and Steigerwald 2017).
    effective: Array

    @classmethod
    def of(cls, problem: Problem, theta: Array, bread: Array, labels: Array | None) -> "Parts":
        """``labels`` numbers each replicate's part, unless each is a part by itself."""
        family, parameters = problem.family, problem.parameters
        weights, copies = replicate_weights(family)
        variances = (weights**2 / copies)[:, None]
        if family.n_replicates != len(family.data):
            directions = parameters.jacobian(theta) @ bread
            variances = family.replicate_variances(
                parameters.natural(theta), directions, problem.run
            )
        if labels is not None:
            labels = np.unique(labels, return_inverse=True)[1]
            variances = np.column_stack([np.bincount(labels, column) for column in variances.T])
            copies = np.ones(len(variances), int)
        shares = variances / np.maximum(variances.sum(axis=0), 1e-300)
        effective = 1 / np.maximum((1 / copies) @ shares**2, 1 / copies.sum())
        return cls(int(copies.sum()), np.broadcast_to(effective, len(theta)))

    @property
    def widening(self) -> Array:
        """The factor for each standard error, or NaN where no factor would save it.

        It allows for the scores' shrinkage and for the lost degrees of freedom, against those of
        equal parts, as the adjusted errors of Imbens and Kolesár (2016) do.
        """
        count, effective = self.count, np.maximum(self.effective, 1.5)
        factors = np.sqrt((1 - 1 / count) / (1 - 1 / effective))
        factors *= stdtrit(effective - 1, 0.975) / stdtrit(count - 1, 0.975)
        return np.select([factors < _NEGLIGIBLE, factors < _HOPELESS], [1.0, factors], np.nan)


def effective_scores(problem: Problem, bread: Array, scores: Array, variances: Array) -> Array:
    """For each coefficient, the number of equal scores that would measure its variance as well.

    It is small where the variance comes from a few rare rows, such as those of a sparse cell.
    """
    copies = replicate_weights(problem.family)[1]
    influences = scores @ bread / np.sqrt(np.maximum(variances, 1e-300))
    influences **= 4
    return np.asarray(1 / np.maximum(copies**-3.0 @ influences, 1 / copies.sum()))
