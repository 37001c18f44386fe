"""The summary table of a fit."""

from itertools import zip_longest
from typing import Any, Protocol

import numpy as np
import pandas as pd

from unnormstat.estimators.registry import METHODS
from unnormstat.inference.score_variance import n_clusters
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.results.saving.stored import StoredModel
from unnormstat.results.tables import FitSummary, Rows


class Fit(Protocol):
    """What a summary reads of ``Results``, which lies in a layer above it."""

    model: FittedModel
    _record: Record

    @property
    def params(self) -> pd.Series: ...
    @property
    def bse(self) -> pd.Series: ...
    @property
    def mcse(self) -> pd.Series: ...
    @property
    def tvalues(self) -> pd.Series: ...
    @property
    def pvalues(self) -> pd.Series: ...
    @property
    def cov_type(self) -> str: ...
    @property
    def use_t(self) -> bool: ...
    @property
    def llf(self) -> float: ...
    @property
    def llf_mcse(self) -> float: ...
    @property
    def aic(self) -> float: ...
    @property
    def bic(self) -> float: ...
    @property
    def _has_instant_llf(self) -> bool: ...
    def conf_int(self, alpha: float = ...) -> pd.DataFrame: ...


def number(value: float, digits: int = 4) -> str:
    """Fixed-point where that shows the value, and blank for NaN."""
    if np.isnan(value):
        return ""
    is_plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e5
    return f"{value:.{digits}f}" if is_plain else f"{value:.2e}"


def build_summary(results: Fit, alpha: float) -> FitSummary:
    record = results._record.described(results.model)
    method = METHODS[record.method].title if record.method in METHODS else record.method
    title = f"{results.model._kind}: {method}"
    return FitSummary(
        title, _head(results, record), _coefficients(results, alpha), _notes(results, record)
    )


def _head(results: Fit, record: Record) -> Rows:
    fit: dict[str, Any] = {
        "Method": record.method,
        "Converged": record.converged,
        "Covariance": record.cov_type,
    }
    if clusters := n_clusters(record.settings):
        fit["Clusters"] = clusters
    elif results.use_t and np.isfinite(record.freedom[0]):
        fit["Degrees of freedom"] = round(record.freedom[0])
    if "maxlags" in record.settings.get("cov_kwds", {}):
        fit["Lags"] = record.settings["cov_kwds"]["maxlags"]
    if record.settings["ridge"]:
        fit["Ridge"] = record.settings["ridge"]
    fit |= record.details
    if record.mcse.any() or record.cov_type == "simulated":
        fit["Seed"] = record.settings["seed"]
    if results._has_instant_llf and not np.isnan(results.llf):
        error = f" ± {results.llf_mcse:.2f}" if results.llf_mcse else ""
        if results.model._family.has_sampling_weights:
            fit["Weighted log-likelihood"] = f"{results.llf:.2f}{error}"
        else:
            fit["Log-likelihood"] = f"{results.llf:.2f}{error}"
            fit |= {"AIC": f"{results.aic:.2f}", "BIC": f"{results.bic:.2f}"}

    def cells(fact: tuple[str, Any] | None) -> list[str]:
        if fact is None:
            return ["", ""]
        label, value = fact
        return [f"{label}:", f"{value:.4g}" if isinstance(value, float) else str(value)]

    return [cells(a) + cells(b) for a, b in zip_longest((record.facts or {}).items(), fit.items())]


def _coefficients(results: Fit, alpha: float) -> Rows:
    intervals, letter = results.conf_int(alpha), "t" if results.use_t else "z"
    columns = {
        "coef": map(number, results.params),
        "rough err" if results.cov_type == "rough" else "std err": map(number, results.bse),
        letter: (f"{z:.2f}".replace("nan", "") for z in results.tvalues),
        f"P>|{letter}|": (f"{p:.3f}".replace("nan", "") for p in results.pvalues),
        f"[{alpha / 2:g}": (number(bound, 3) for bound in intervals[0]),
        f"{1 - alpha / 2:g}]": (number(bound, 3) for bound in intervals[1]),
    }
    if (results.mcse > 0).any():
        columns["MC err"] = map(number, results.mcse)
    rows = zip(results.model.param_names, *columns.values(), strict=True)
    return [["", *columns], *map(list, rows)]


def _notes(results: Fit, record: Record) -> list[str]:
    model = results.model
    notes = [f"Warning: {caution}" for caution in record.cautions]
    names, is_estimated = np.array(model.param_names), model._parameters.free
    if (is_infinite := is_estimated & np.isinf(record.params)).any():
        notes.append(f"At the boundary, with no p-value: {', '.join(names[is_infinite])}.")
    if (is_moot := model._parameters.fixing(is_infinite, record.params).is_moot).any():
        notes.append(f"Not estimated, as its coefficient is infinite: {', '.join(names[is_moot])}.")
    if not is_estimated.all():
        notes.append(f"Fixed, not estimated: {', '.join(names[~is_estimated])}.")
    notes += record.notes or []
    if model._family.has_targets or isinstance(model, StoredModel):
        return notes
    if results._has_instant_llf and np.isnan(results.llf):
        notes.append("The log-likelihood is unknown, as the model has a mode that chains miss.")
    if not (results._has_instant_llf or model._family.has_sampling_weights):
        notes.append("The log-likelihood, AIC and BIC take a simulation: read result.llf first.")
    return notes
