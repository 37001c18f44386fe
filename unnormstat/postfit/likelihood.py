"""The log-likelihood of a fit, and the criteria, tests and intervals that rest on it."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtri

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, warn
from unnormstat.core.family import CHEAP, LogPartition
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.inference.profile import profile_intervals
from unnormstat.postfit.wald import df_model
from unnormstat.spec import Spec


def log_likelihood(spec: Spec, record: Record) -> LogPartition:
    """It may take a simulation, so the record keeps it."""
    if record.log_likelihood is None:
        found = spec.log_likelihood(record.params, record.seed_for("llf"))
        record.log_likelihood = found.value, found.mcse
    return LogPartition(*record.log_likelihood)


def has_instant_llf(spec: Spec, record: Record) -> bool:
    is_known = record.log_likelihood is not None
    return is_known or spec.family.is_independent() or spec.family.is_cheap_exactly(CHEAP)


def null_log_likelihood(spec: Spec, record: Record) -> float:
    null = np.where(spec.parameters.free, 0.0, spec.parameters.values)
    try:
        return spec.log_likelihood(null, record.seed_for("llnull")).value
    except DegeneracyError as error:
        warn(f"With every parameter at 0 there is no distribution, and so no llnull. {error}")
        return np.nan


def criteria(spec: Spec, record: Record, df: int | None = None) -> tuple[float, float]:
    """The AIC and the BIC, by default with every estimated parameter counted."""
    if spec.family.has_sampling_weights:
        warn("Sampling weights give no likelihood, so no AIC or BIC. Use wald_test.")
        return np.nan, np.nan
    deviance = -2 * log_likelihood(spec, record).value
    df = df_model(spec, record) if df is None else df
    return deviance + 2.0 * df, deviance + float(np.log(spec.nobs)) * df


def _is_exact(spec: Spec, record: Record) -> bool:
    """With independent sites, the pseudo-likelihood is the likelihood."""
    is_exact = record.method == "exact" or (
        record.method == "mple" and spec.family.is_independent()
    )
    return is_exact and record.own_title is None


def _check_ratio(spec: Spec, record: Record, what: str, alternative: str) -> None:
    """Refuse a fit whose likelihood ratios are not chi-squared."""
    if spec.family.has_targets:
        raise ValueError(f"{what} needs observed data, not target statistics. Use {alternative}.")
    is_mle = record.is_mle or _is_exact(spec, record)
    is_independent = not (record.has_dependent_rows or spec.family.has_sampling_weights)
    if not (is_mle and record.converged and is_independent) or record.settings["ridge"]:
        raise ValueError(
            f"{what} needs converged fits by method='mle', with no ridge, no sampling weights "
            f"and independent observations. Otherwise use {alternative}."
        )
    if record.cov_type == "sandwich":
        warn(f"{what} trusts the model, unlike {alternative} with these sandwich errors.")


def profile(spec: Spec, record: Record, alpha: float) -> Array:
    _check_ratio(spec, record, "A profile interval", "method='wald'")
    z, is_exact = ndtri(1 - alpha / 2), _is_exact(spec, record)
    with Run(record.seed_for("profile"), progress=None) as run:
        problem = replace(spec.problem(run), mc_tol=record.settings["mc_tol"])
        return profile_intervals(problem, record.params, record.free, z, is_exact=is_exact)


def ratio_test(
    full: tuple[Spec, Record], restricted: tuple[Spec, Record]
) -> tuple[float, float, int]:
    for fit in (full, restricted):
        _check_ratio(*fit, "A likelihood-ratio test", "wald_test")
    if not full[0].coding.has_same_data(full[0], restricted[0]):
        raise ValueError("The two fits must be of the same data, in the same sample space.")
    if full[0].tapered_statistics != restricted[0].tapered_statistics:
        raise ValueError(
            "The two fits are tapered differently, so neither is nested in the other. Give both "
            "the same taper and taper_terms, or use wald_test."
        )
    # An infinite coefficient was free to be anything, so the test counts it.
    counts = [int(spec.parameters.free.sum()) for spec, _ in (full, restricted)]
    df = counts[0] - counts[1]
    if df < 1:
        raise ValueError(
            f"The restricted fit must have fewer parameters, but it has {counts[1]} "
            f"against {counts[0]}. Call this on the larger model."
        )
    larger, smaller = log_likelihood(*full), log_likelihood(*restricted)
    statistic = 2 * (larger.value - smaller.value)
    if np.isnan(statistic):
        raise ValueError("A log-likelihood is unknown: its model has a mode that chains miss.")
    error = 2 * float(np.hypot(larger.mcse, smaller.mcse))
    if statistic < -4 * error - 0.05:
        raise ValueError("The restricted model fits better, so it is not nested in this one.")
    low, p, high = chdtrc(df, np.maximum(statistic + 2 * error * np.array([1, 0, -1]), 0))
    if high > 0.001 and high > 1.25 * low:
        warn(
            f"The statistic has a Monte Carlo error of {error:.2g}, so the p-value could be "
            f"anywhere from {low:.2g} to {high:.2g}."
        )
    return max(statistic, 0.0), float(p), df
