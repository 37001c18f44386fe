"""Doubts about an estimate that exists: it misses the data's moments, or is nearly collinear."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from unnormstat.core.arrays import Array
from unnormstat.core.design import equal_groups
from unnormstat.core.errors import DegeneracyError, OutOfTime, RunawayError, listing
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.rows import RowChains, RowsFamily, mixing_time
from unnormstat.mcmc.chains import Chains

_BLOCKS_PER_CHAIN, _DRAWS_PER_BLOCK = 16, 32
_FALSE_ALARMS = 1e-4
_OVERALL = ["overall level", "overall dependence"]


def missed_statistics(problem: Problem, theta: Array, chains: Chains, thin: int) -> list[str]:
    """Those that the chains miss by more than sampling and Monte Carlo error explain, worst first.

    Many small misses of one sign show in the totals, which are judged too.
    """
    family, parameters, n = problem.family, problem.parameters, problem.n_obs
    draws = chains.draw(parameters.natural(theta), _BLOCKS_PER_CHAIN * _DRAWS_PER_BLOCK, thin)
    rows = family.rows(np.concatenate(list(draws)))
    shares = np.full(len(rows), 1 / _DRAWS_PER_BLOCK)
    means = parameters.vjp(theta, rows.sums(shares, equal_groups(len(rows), _DRAWS_PER_BLOCK)))
    observed = family.rows(family.observed).total(family.weights)
    wanted = (parameters.vjp(theta, observed) - problem.penalty * theta) / n
    gaps = means - wanted
    spread = (gaps - gaps.mean(axis=0)) * np.sqrt(_DRAWS_PER_BLOCK / len(gaps))
    share = 1 / len(rows) + 1 / _effective(problem)
    return _missed(problem, gaps.mean(axis=0), spread, share, len(means) - 1)


def _missed_by_rows(problem: Problem, theta: Array, family: RowsFamily, time: int) -> list[str]:
    """The same from one draw of the table by each of a few chains."""
    parameters, chains = problem.parameters, RowChains(family, problem.run)
    draws = chains.draw(parameters.natural(theta), len(chains), time)
    blocks = parameters.vjp(theta, draws.statistics())
    wanted = parameters.vjp(theta, family.observed[0]) - problem.penalty * theta
    spread, df = (
        draws.deviations(blocks) * np.sqrt(len(chains)),
        len(blocks) * (1 - 1 / len(chains)),
    )
    return _missed(problem, blocks.sum(axis=0) - wanted, spread, 1 / len(chains) + 1, df)


def _missed(problem: Problem, gaps: Array, spread: Array, share: float, df: float) -> list[str]:
    """R'R is one observation's variance, for R = ``spread``, and the gaps have a share of it."""
    parameters = problem.parameters
    is_dependent = parameters.touching(problem.family.dependent)[parameters.free]
    totals = np.column_stack([~is_dependent, is_dependent]) / parameters.free_units[:, None]
    gaps, spread = np.abs(np.r_[gaps, gaps @ totals]), np.hstack([spread, spread @ totals])
    # A statistic that was never seen to change may just be rare.
    rarity = np.r_[parameters.free_units, 1.0, 1.0] * gaps
    errors = np.sqrt(np.maximum((spread**2).sum(axis=0), rarity) * share)
    sizes = gaps / np.maximum(errors, 1e-300)
    limit = -stdtrit(df, _FALSE_ALARMS / (2 * len(sizes)))
    names = [*parameters.free_names, *_OVERALL]
    return [names[k] for k in np.argsort(-sizes) if sizes[k] > limit]


def _effective(problem: Problem) -> float:
    """The number of equally weighted observations whose mean is as precise as the data's."""
    family = problem.family
    return float(problem.n_obs**2 / (family.weights**2 / family.freq_weights).sum())


def with_moments_checked(problem: Problem, estimate: Estimate) -> Estimate:
    """For a method that never had to simulate the model, and so might not notice a miss."""
    problem = replace(problem, parameters=estimate.parameters or problem.parameters)
    family, eta = problem.family, problem.parameters.natural(estimate.theta)
    chains = Chains(family, problem.run, stop_on_runaway=True)
    try:
        problem.run.report("checking the fit")
        if isinstance(family, RowsFamily) and (time := mixing_time(family, eta, problem.run)):
            missed = _missed_by_rows(problem, estimate.theta, family, time)
        else:
            thin = chains.warm_up(eta, apart=0.5, strict=True)
            missed = missed_statistics(problem, estimate.theta, chains, thin)
        warnings = chains.warnings
    except OutOfTime:
        warnings = ["The fit ran out of time before checking that the model reproduces the data."]
    except RunawayError as error:
        warnings = [
            f"The estimate is not a distribution like the data's. {error} Try method='mle'."
        ]
    except DegeneracyError as error:
        warnings = [f"The fitted model may not reproduce the data. {error} Prefer method='mle'."]
    else:
        if missed:
            warnings.append(
                "The fitted model does not reproduce the data: its simulations miss the observed "
                f"{listing(missed, 5)}. So do not rely on what it simulates or on its likelihood. "
                "Prefer method='mle', which matches every statistic."
            )
    return replace(estimate, warnings=[*estimate.warnings, *warnings])


# Terms that are so nearly collinear that the data cannot tell their coefficients apart.
#
# The measure is the variance inflation factor: by how much a coefficient's variance exceeds what it
# would be if certain others were known. Intercepts are not among those others, so an uncentred
# covariate raises no alarm. Nor are coefficients that are clearly not zero in spite of it, such as
# those of x and x² for data far from the origin.


#: In standard errors, so the square root of the variance inflation factor.
_MAX_INFLATION = 20.0
_CLEARLY_NOT_ZERO = 4.0


def collinearity_warnings(problem: Problem, estimate: Estimate) -> list[str]:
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
    if inflations.max() < _MAX_INFLATION:
        return []
    # A term's partners in the relation may fall just short of the limit themselves.
    blamed = np.array(parameters.free_names)[is_suspect][inflations > _MAX_INFLATION / 4]
    return [
        f"These terms are nearly collinear: {listing(blamed)}. That makes a standard error about "
        f"{min(inflations.max(), 1e6):,.0f} times as large, so their separate coefficients and "
        "p-values say little. Remove one, centre the variables in a power or product, or test "
        "them together with wald_test."
    ]
