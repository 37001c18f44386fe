"""Terms that are so nearly collinear that the data cannot tell their coefficients apart.

The measure is the variance inflation factor: by how much a coefficient's variance exceeds what it
would be if certain others were known. Intercepts are not among those others, so an uncentred
covariate raises no alarm. Nor are coefficients that are clearly not zero in spite of it, such as
those of x and x² for data far from the origin.
"""

import numpy as np

from unnormstat.core.errors import listing
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.problem import Estimate, Problem

#: In standard errors, so the square root of the variance inflation factor.
_MOST_INFLATION = 20.0
_CLEARLY_NOT_ZERO = 4.0


def collinearity_cautions(problem: Problem, estimate: Estimate) -> list[str]:
    parameters = estimate.parameters or problem.parameters
    covariance = problem.rough_covariance(parameters)
    if covariance is None or not estimate.converged:
        return []
    variances = np.diag(covariance if estimate.covariance is None else estimate.covariance)
    is_suspect = (parameters.penalized & ~parameters.is_shape)[parameters.free]
    is_suspect &= estimate.theta**2 < _CLEARLY_NOT_ZERO**2 * variances
    if is_suspect.sum() > 1:
        is_suspect &= ~parameters.touching(problem.family.intercepts)[parameters.free]
    if is_suspect.sum() < 2:
        return []
    among = covariance[np.ix_(is_suspect, is_suspect)]
    try:
        inflations = np.sqrt(np.diag(among) * np.diag(Cholesky(among).inverse()))
    except Singular as singular:
        inflations = np.where(singular.involved, np.inf, 1.0)
    if inflations.max() < _MOST_INFLATION:
        return []
    # A term's partners in the relation may fall just short of the limit themselves.
    blamed = np.array(parameters.free_names)[is_suspect][inflations > _MOST_INFLATION / 4]
    return [
        f"These terms are nearly collinear: {listing(blamed)}. That makes a standard error about "
        f"{min(inflations.max(), 1e6):,.0f} times as large, so their separate coefficients and "
        "p-values say little. Remove one, centre the variables in a power or product, or test "
        "them together with wald_test."
    ]
