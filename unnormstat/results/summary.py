"""The summary table of a fit."""

import textwrap
from itertools import zip_longest
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from unnormstat.estimators.registry import METHODS

_WIDTH = 78


def number(value: float, digits: int = 4) -> str:
    """Fixed-point where that shows the value, and blank for NaN."""
    if np.isnan(value):
        return ""
    is_plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e5
    return f"{value:.{digits}f}" if is_plain else f"{value:.2e}"


def build_summary(results: Any, alpha: float) -> Summary:
    summary = Summary()
    summary.tables += [_head(results), _coefficients(results, alpha)]
    lines = [line for note in _notes(results) for line in textwrap.wrap(note, _WIDTH)]
    if lines:
        summary.add_extra_txt(lines)
    return summary


def _head(results: Any) -> SimpleTable:
    record = results._record
    fit = {"Method": record.method, "Converged": record.converged, "Covariance": record.cov_type}
    if record.settings["ridge"]:
        fit["Ridge"] = record.settings["ridge"]
    fit |= record.details
    if record.mcse.any() or record.cov_type == "simulated":
        fit["Seed"] = record.settings["seed"]
    if results._has_instant_llf:
        error = f" ± {results.llf_mcse:.2f}" if results.llf_mcse else ""
        fit["Log-likelihood"] = f"{results.llf:.2f}{error}"
        fit |= {"AIC": f"{results.aic:.2f}", "BIC": f"{results.bic:.2f}"}

    def cells(fact: tuple[str, Any] | None) -> list[str]:
        if fact is None:
            return ["", ""]
        label, value = fact
        return [f"{label}:", f"{value:.4g}" if isinstance(value, float) else str(value)]

    facts = zip_longest(results.model._describe().items(), fit.items())
    rows = [cells(left) + cells(right) for left, right in facts]
    layout = {"data_aligns": ["l", "r", "l", "r"], "colwidths": 17, "colsep": "   "}
    title = f"{type(results.model).__name__}: {METHODS[record.method].title}"
    style = {**fmt_2cols, **layout, "data_fmts": ["%s"] * 4}
    return SimpleTable(rows, title=title, txt_fmt=style)


def _coefficients(results: Any, alpha: float) -> SimpleTable:
    intervals = results.conf_int(alpha)
    columns = {
        "coef": map(number, results.params),
        "std err": map(number, results.bse),
        "z": (f"{z:.2f}".replace("nan", "") for z in results.tvalues),
        "P>|z|": (f"{p:.3f}".replace("nan", "") for p in results.pvalues),
        f"[{alpha / 2:g}": (number(bound, 3) for bound in intervals[0]),
        f"{1 - alpha / 2:g}]": (number(bound, 3) for bound in intervals[1]),
    }
    if (results.mcse > 0).any():
        columns["MC err"] = map(number, results.mcse)
    rows = list(zip(*columns.values(), strict=True))
    style = {**fmt_params, "data_fmts": ["%s"] * len(columns), "colwidths": 8}
    return SimpleTable(rows, list(columns), results.model.param_names, txt_fmt=style)


def _notes(results: Any) -> list[str]:
    record, model = results._record, results.model
    notes = [f"Warning: {caution}" for caution in record.cautions]
    names, is_estimated = np.array(model.param_names), model._parameters.free
    if (is_infinite := is_estimated & np.isinf(record.params)).any():
        notes.append(f"At the boundary, with no p-value: {', '.join(names[is_infinite])}.")
    if not is_estimated.all():
        notes.append(f"Fixed, not estimated: {', '.join(names[~is_estimated])}.")
    notes += model._notes()
    if not results._has_instant_llf:
        notes.append("The log-likelihood, AIC and BIC take a simulation: read result.llf first.")
    return notes
