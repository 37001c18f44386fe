"""The summary of a fit: statsmodels' ``Summary``, with labels that stay text in any format."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from unnormstat.core.errors import printable
from unnormstat.core.family import LogPartition
from unnormstat.fitting import Record
from unnormstat.inference.sandwich import n_clusters
from unnormstat.postfit.likelihood import criteria, has_instant_llf, log_likelihood
from unnormstat.postfit.saving import StoredCoding
from unnormstat.postfit.wald import full_covariance, wald_of
from unnormstat.spec import Spec

Rows = list[list[str]]

_MIN_WIDTH = 78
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
        width = max(_MIN_WIDTH, sum(fact_widths), sum(widths))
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


def number(value: float, digits: int = 4) -> str:
    """Fixed-point where that shows the value, and blank for NaN."""
    if np.isnan(value):
        return ""
    is_plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e5
    return f"{value:.{digits}f}" if is_plain else f"{value:.2e}"


def build_summary(spec: Spec, record: Record, alpha: float) -> FitSummary:
    llf = log_likelihood(spec, record) if has_instant_llf(spec, record) else None
    record = record.described(spec)
    return FitSummary(
        f"{spec.coding.kind}: {record.title}",
        _head(spec, record, llf),
        _coefficients(spec, record, alpha),
        _notes(spec, record, llf),
    )


def _head(spec: Spec, record: Record, llf: LogPartition | None) -> Rows:
    fit: dict[str, Any] = {
        "Method": record.method,
        "Converged": record.converged,
        "Covariance": record.cov_type,
    }
    if clusters := n_clusters(record.settings):
        fit["Clusters"] = clusters
    elif record.settings.get("use_t") and np.isfinite(record.freedom[0]):
        fit["Degrees of freedom"] = round(record.freedom[0])
    if "maxlags" in record.settings.get("cov_kwds", {}):
        fit["Lags"] = record.settings["cov_kwds"]["maxlags"]
    if record.settings["ridge"]:
        fit["Ridge"] = record.settings["ridge"]
    fit |= record.details
    if record.mcse.any() or record.cov_type == "simulated":
        fit["Seed"] = record.settings["seed"]
    if llf is not None and not np.isnan(llf.value):
        shown = f"{llf.value:.2f}" + (f" ± {llf.mcse:.2f}" if llf.mcse else "")
        if spec.family.has_sampling_weights:
            fit["Weighted log-likelihood"] = shown
        else:
            aic, bic = criteria(spec, record)
            fit |= {"Log-likelihood": shown, "AIC": f"{aic:.2f}", "BIC": f"{bic:.2f}"}

    def cells(fact: tuple[str, Any] | None) -> list[str]:
        if fact is None:
            return ["", ""]
        label, value = fact
        return [f"{label}:", f"{value:.4g}" if isinstance(value, float) else str(value)]

    return [cells(a) + cells(b) for a, b in zip_longest((record.facts or {}).items(), fit.items())]


def _coefficients(spec: Spec, record: Record, alpha: float) -> Rows:
    wald, errors = wald_of(spec, record), np.sqrt(np.diag(full_covariance(record)))
    intervals = wald.intervals(alpha)
    columns = {
        "coef": map(number, record.params),
        "rough err" if record.cov_type == "rough" else "std err": map(number, errors),
        wald.letter: (f"{z:.2f}".replace("nan", "") for z in wald.ratios),
        f"P>|{wald.letter}|": (f"{p:.3f}".replace("nan", "") for p in wald.pvalues),
        f"[{alpha / 2:g}": (number(bound, 3) for bound in intervals[0]),
        f"{1 - alpha / 2:g}]": (number(bound, 3) for bound in intervals[1]),
    }
    if (record.mcse > 0).any():
        columns["MC err"] = map(number, record.full_mcse)
    rows = zip(spec.parameters.names, *columns.values(), strict=True)
    return [["", *columns], *map(list, rows)]


def _notes(spec: Spec, record: Record, llf: LogPartition | None) -> list[str]:
    notes = [f"Warning: {warning}" for warning in record.warnings]
    names, is_estimated = np.array(spec.parameters.names), spec.parameters.free
    if (is_infinite := is_estimated & np.isinf(record.params)).any():
        notes.append(f"At the boundary, with no p-value: {', '.join(names[is_infinite])}.")
    if (
        is_unidentified := spec.parameters.fixing(is_infinite, record.params).is_unidentified
    ).any():
        notes.append(
            f"Not estimated, as its coefficient is infinite: {', '.join(names[is_unidentified])}."
        )
    if not is_estimated.all():
        notes.append(f"Fixed, not estimated: {', '.join(names[~is_estimated])}.")
    notes += record.notes or []
    if spec.family.has_targets or isinstance(spec.coding, StoredCoding):
        return notes
    if llf is not None and np.isnan(llf.value):
        notes.append("The log-likelihood is unknown, as the model has a mode that chains miss.")
    if llf is None and not spec.family.has_sampling_weights:
        notes.append("The log-likelihood, AIC and BIC take a simulation: read result.llf first.")
    return notes
