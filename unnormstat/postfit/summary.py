"""statsmodels' ``Summary``, with tables of one width and labels that stay text in any format."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from unnormstat.core.errors import printable

from itertools import zip_longest
from typing import Any, Protocol

import numpy as np
import pandas as pd

from unnormstat.estimators.registry import METHODS
from unnormstat.inference.sandwich import n_clusters
from unnormstat.spec import FittedModel
from unnormstat.fitting import Record
from unnormstat.results.saving.stored import StoredModel

Rows = list[list[str]]

_LEAST_WIDTH = 78
# A negative number is no formula.
_FORMULA = re.compile(r"\s*(?!-(inf|\d[\d.]*(e[+-]\d+)?)( ± [\d.]+)?$)[-+=@]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"×": r"\(\times\)", "±": r"\(\pm\)"}
)


def latex_text(text: str) -> str:
    # At the start of a row, [ and * would be read as options of the line break before it.
    guard = "{}" if text.startswith(("[", "*")) else ""
    return guard + text.translate(_LATEX)


def html_text(text: str) -> str:
    # Notebooks typeset what lies between dollar signs, unless they are in different elements.
    return html.escape(text).replace("$", "<span>$</span>")


def csv_text(rows: Rows) -> str:
    """A spreadsheet would run a label such as +65 as a formula, unless an apostrophe leads it."""
    text = io.StringIO()
    guarded = [[f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows]
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


class _Part(SimpleTable):
    """One table of a summary. statsmodels lays out its text, but escapes no other form."""

    def __init__(self, rows: Rows, caption: str, *arguments: Any, **options: Any) -> None:
        """Only the table of facts has a ``caption``, and only that of coefficients a header."""
        super().__init__(*arguments, **options)
        self._rows, self._caption = rows, caption

    def as_csv(self, **_: Any) -> str:
        return csv_text([[self._caption]] * bool(self._caption) + self._rows)

    def as_html(self, **_: Any) -> str:
        def line(k: int, row: list[str]) -> str:
            is_heading = [j % 2 == 0 if self._caption else j * k == 0 for j in range(len(row))]
            cells = zip(row, ["th" if x else "td" for x in is_heading], strict=True)
            return f"<tr>{''.join(f'<{tag}>{html_text(cell)}</{tag}>' for cell, tag in cells)}</tr>"

        caption = f"<caption>{html_text(self._caption)}</caption>" if self._caption else ""
        lines = [line(k, row) for k, row in enumerate(self._rows)]
        return "\n".join([f'<table class="simpletable">{caption}', *lines, "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        lines = [" & ".join(map(latex_text, row)) + " \\\\" for row in self._rows]
        columns = "lrlr"
        if not self._caption:
            lines.insert(1, "\\midrule")
            columns = "l" + "r" * (len(self._rows[0]) - 1)
        lines = [f"\\begin{{tabular}}{{{columns}}}", "\\toprule", *lines, "\\bottomrule"]
        tabular = "\n".join([*lines, "\\end{tabular}"])
        return f"\\begin{{center}}\n{tabular}\n\\end{{center}}" if center else tabular


class FitSummary(Summary):
    """``facts`` has four cells a row. ``coefficients`` has a header row, and a column of names."""

    def __init__(self, title: str, facts: Rows, coefficients: Rows, notes: list[str]) -> None:
        super().__init__()
        self._title = title
        fact_widths, widths = _widths(facts, gap=1), _widths(coefficients, gap=2)
        fact_widths[2] += 3
        width = max(_LEAST_WIDTH, sum(fact_widths), sum(widths))
        padded = [[a, b, f"   {c}", d] for a, b, c, d in facts]
        head_style = {"data_aligns": "lrlr", "colwidths": _stretched(fact_widths, width)}
        style = {"colwidths": _stretched(widths, width)}
        plain = {"colsep": "", "data_fmts": ["%s"], "header_fmt": "%s"}
        (_, *header), *rows = coefficients
        self.tables += [
            _Part(facts, title, padded, title=title, txt_fmt=fmt_2cols | plain | head_style),
            _Part(
                coefficients,
                "",
                [row[1:] for row in rows],
                header,
                [row[0] for row in rows],
                txt_fmt=fmt_params | plain | style,
            ),
        ]
        if notes:
            self.add_extra_txt([line for note in notes for line in textwrap.wrap(note, width)])

    def __str__(self) -> str:
        return printable(self.as_text())

    def _footer(self, escape: Callable[[str], str]) -> list[str]:
        return [escape(line) for line in (self.extra_txt or "").splitlines()]

    def as_html(self) -> str:
        notes = f"<p>{'<br/>'.join(self._footer(html_text))}</p>" if self.extra_txt else ""
        return "\n".join([*(table.as_html() for table in self.tables), notes])

    def as_latex(self) -> str:
        facts, coefficients = (table.as_latex_tabular(center=False) for table in self.tables)
        centred = [
            f"\\begin{{center}}\n{latex_text(self._title)}",
            facts,
            f"{coefficients}\n\\end{{center}}",
        ]
        return "\n\n".join([*centred, " \\newline\n".join(self._footer(latex_text))])

    def as_csv(self) -> str:
        notes = csv_text([[line] for line in self._footer(str)])
        return "".join(table.as_csv() for table in self.tables) + notes


def _widths(rows: Rows, gap: int) -> list[int]:
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [first, *(width + gap for width in rest)]


def _stretched(widths: list[int], total: int) -> list[int]:
    each, left = divmod(total - sum(widths), len(widths))
    return [widths[0] + each + left, *(width + each for width in widths[1:])]


# The summary table of a fit.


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
