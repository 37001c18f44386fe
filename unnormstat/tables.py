"""Several fits in one table, as a paper prints them."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.errors import EstimationError, check_flag, listing, quoted, suggestion
from unnormstat.core.family import Unsupported
from unnormstat.postfit.summary import html_text, latex_text
from unnormstat.results import Results

_STAR_LEVELS = (0.05, 0.01, 0.001)
_MAX_DECIMALS = 6


class Cell(NamedTuple):
    text: str = ""
    stars: int = 0
    is_number: bool = True


#: A row's label, and a cell for each fit.
Row = tuple[str, list[Cell]]


class Table:
    """Fits side by side, as ``table`` returns them. It prints as text, or in a notebook as HTML."""

    def __init__(self, labels: list[str], blocks: list[list[Row]], notes: list[str]) -> None:
        self._labels, self._blocks, self._notes = labels, blocks, notes

    def _written(self, text: Callable[[str], str], cell: Callable[[Cell], str]) -> list[Any]:
        """The header and then each block, as rows of strings."""
        body = [[[text(name), *map(cell, cells)] for name, cells in rows] for rows in self._blocks]
        return [[["", *map(text, self._labels)]], *body]

    def as_text(self) -> str:
        """Write the table in columns of fixed width.

        Returns
        -------
        str
            The table and its notes.

        Examples
        --------
        >>> import unnormstat as us
        >>> text = us.table([us.ERGM(us.datasets.florentine(), "edges").fit()]).as_text()
        """
        blocks = self._written(lambda text: " ".join(text.split()) + "   ", _plain_cell)
        rows = [row for block in blocks for row in block]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        width = first + sum(widths) + len(widths)
        lines = ["=" * width]
        for block in blocks:
            for name, *cells in block:
                padded = [cell.rjust(size) for cell, size in zip(cells, widths, strict=True)]
                lines.append(" ".join([name.ljust(first), *padded]).rstrip())
            lines.append(("=" if block is blocks[-1] else "-") * width)
        return "\n".join([*lines, *(textwrap.fill(note, max(width, 78)) for note in self._notes)])

    def as_html(self) -> str:
        """Write the table as HTML, with your labels escaped.

        Returns
        -------
        str
            A ``table`` element, and the notes as a paragraph below it.

        Examples
        --------
        >>> import unnormstat as us
        >>> html = us.table([us.ERGM(us.datasets.florentine(), "edges").fit()]).as_html()
        """
        (header,), *blocks = self._written(html_text, _html_cell)
        lines = ["<table>", f"<thead><tr>{''.join(f'<th>{x}</th>' for x in header)}</tr></thead>"]
        for block in blocks:
            lines.append('<tbody style="border-top: 1px solid">')
            for name, *cells in block:
                lines.append(f"<tr><th>{name}</th>{''.join(f'<td>{x}</td>' for x in cells)}</tr>")
            lines.append("</tbody>")
        return "\n".join(
            [*lines, "</table>", f"<p>{'<br/>'.join(map(html_text, self._notes))}</p>"]
        )

    def as_latex(self) -> str:
        """Write the table as LaTeX, with your labels escaped.

        Returns
        -------
        str
            A ``tabular`` for the package booktabs, and the notes as a paragraph below it.

        Examples
        --------
        >>> import unnormstat as us
        >>> latex = us.table([us.ERGM(us.datasets.florentine(), "edges").fit()]).as_latex()
        """
        blocks = self._written(latex_text, _latex_cell)
        body = ["".join(" & ".join(row) + " \\\\\n" for row in block) for block in blocks]
        lines = [
            f"\\begin{{tabular}}{{l{'c' * len(self._labels)}}}",
            "\\toprule",
            "\\midrule\n".join(body) + "\\bottomrule",
            "\\end{tabular}\n",
            f"{{\\footnotesize {' '.join(map(latex_text, self._notes))}}}",
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _plain_cell(cell: Cell) -> str:
    # A closing bracket stands under the first star, so that the digits line up.
    return cell.text + ("*" * cell.stars).ljust(2 if cell.text.endswith((")", "]")) else 3)


def _html_cell(cell: Cell) -> str:
    return html_text(cell.text) + (f"<sup>{'*' * cell.stars}</sup>" if cell.stars else "")


def _latex_cell(cell: Cell) -> str:
    if not (cell.is_number and cell.text):
        return latex_text(cell.text)
    text = cell.text.replace("inf", r"\infty").replace("±", r"\pm")
    text = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", text)
    return f"${text}{{}}^{{{'*' * cell.stars}}}$" if cell.stars else f"${text}$"


def table(
    fits: Iterable[Results] | Mapping[Any, Results],
    *,
    labels: Mapping[str, str] | None = None,
    order: Sequence[str] | None = None,
    omit: Sequence[str] | None = None,
    intervals: bool = False,
    likelihood: bool = True,
) -> Table:
    """Set fits side by side, with each coefficient above its standard error.

    A row has the decimals that give its smallest error two significant digits, and at least two.

    Parameters
    ----------
    fits : list or mapping of Results
        The columns. A mapping's keys are their headings.
    labels : mapping, optional
        What to call some parameters. Those of different fits that get one label share a row.
    order : list of str, optional
        The parameters whose rows come first. The others follow as they appear.
    omit : list of str, optional
        The parameters to leave out. A note counts them.
    intervals : bool, default False
        Show 95% intervals in place of standard errors.
    likelihood : bool, default True
        Show the log-likelihood, AIC and BIC. One that takes a simulation is computed now, with a
        progress bar if that is long, and kept with its fit. With False, nothing is simulated.

    Returns
    -------
    Table
        It prints as text, shows as HTML in a notebook, and has ``as_text()``, ``as_html()`` and
        ``as_latex()``.

    Raises
    ------
    TypeError
        If one of ``fits`` is not the result of a fit.
    ValueError
        If a name is no parameter of any fit, or two parameters of one fit get the same label.

    Examples
    --------
    >>> import unnormstat as us
    >>> graph = us.datasets.florentine()
    >>> base = us.ERGM(graph, "edges").fit()
    >>> wealth = us.ERGM(graph, "edges + nodecov('wealth')").fit()
    >>> us.table({"Base": base, "Wealth": wealth})
    ======================================
                        Base     Wealth
    --------------------------------------
    edges              -1.61***   -2.59***
                       (0.24)     (0.54)
    nodecov.wealth               0.0105*
                                (0.0047)
    --------------------------------------
    Observations         120        120
    Log-likelihood    -54.07     -51.55
    AIC               110.13     107.11
    BIC               112.92     112.68
    ======================================
    Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001.
    """
    if isinstance(fits, Results):
        fits = [fits]
    if not isinstance(fits, Mapping):
        fits = {f"Model {k}": fit for k, fit in enumerate(fits, 1)}
    headings, results = [str(label) for label in fits], list(fits.values())
    if not results:
        raise ValueError("fits is empty; give at least one.")
    if odd := [type(fit).__name__ for fit in results if not isinstance(fit, Results)]:
        raise TypeError(f"Each fit must be what a model's fit() returns, not {odd[0]}.")
    check_flag("intervals", intervals)
    check_flag("likelihood", likelihood)
    rows, n_omitted = _arranged(results, labels, _listed(order), _listed(omit))
    facts = pd.DataFrame([_facts(fit, likelihood) for fit in results], dtype=object).fillna("")
    footer = [
        (name, [Cell(text, is_number=name not in ("Method", "Errors")) for text in column])
        for name, column in facts.items()
        if name not in ("Method", "Errors") or column.nunique() > 1
    ]
    notes = [
        "95% intervals in brackets." if intervals else "Standard errors in parentheses.",
        "* p < 0.05, ** p < 0.01, *** p < 0.001.",
        *([f"Not shown: {n_omitted} of the parameters."] if n_omitted else []),
    ]
    notes = [" ".join(notes), *_remarks(headings, results, likelihood)]
    return Table(headings, [_coefficient_rows(results, rows, intervals), footer], notes)


def _listed(names: Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _arranged(
    results: list[Results], labels: Any, order: list[str], omit: list[str]
) -> tuple[dict[str, dict[int, str]], int]:
    """By row, the parameter of each fit that has one there; and how many were left out."""
    if not isinstance(labels, Mapping | pd.Series | None):
        raise TypeError("labels must be a mapping from a parameter's name to its label.")
    labels = {} if labels is None else dict(labels)
    label_of = {name: str(labels.get(name, name)) for fit in results for name in fit.params.index}
    either = {label: label for label in label_of.values()} | label_of
    for option, names, known in (
        ("labels", labels, label_of),
        ("order", order, either),
        ("omit", omit, either),
    ):
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"{option} names {unknown[0]!r}, which no fit has. {suggestion(unknown[0], known)}"
            )
    omitted = {name for name, label in label_of.items() if name in omit or label in omit}
    rows: dict[str, dict[int, str]] = {either[name]: {} for name in order}
    for k, fit in enumerate(results):
        for name in fit.params.index.difference(list(omitted), sort=False):
            if (other := rows.setdefault(label_of[name], {}).setdefault(k, name)) != name:
                raise ValueError(f"{quoted([other, name])} of one fit would share a label.")
    return {label: names for label, names in rows.items() if names}, len(omitted)


def _coefficient_rows(
    results: list[Results], names_by_row: dict[str, dict[int, str]], intervals: bool
) -> list[Row]:
    tables = [
        pd.concat([fit.params, fit.bse, fit.pvalues, fit.conf_int()], axis=1) for fit in results
    ]
    rows: list[Row] = []
    for label, names in names_by_row.items():
        found = {k: tables[k].loc[name].tolist() for k, name in names.items()}
        # A fixed coefficient has no error to set its digits, so it sets its own.
        style = _style([error if error > 0 else abs(value) for value, error, *_ in found.values()])
        values, below = [Cell()] * len(results), [Cell()] * len(results)
        for k, (value, error, p, low, high) in found.items():
            values[k] = Cell(f"{value:{style}}", sum(p < level for level in _STAR_LEVELS))
            if np.isfinite(low if intervals else error):
                text = f"[{low:{style}}, {high:{style}}]" if intervals else f"({error:{style}})"
                below[k] = Cell(text)
        rows.append((label, values))
        if any(cell.text for cell in below):
            rows.append(("", below))
    return rows


def _style(sizes: list[float]) -> str:
    smallest = min((size for size in sizes if 0 < size < math.inf), default=1.0)
    decimals = max(2, 1 - math.floor(math.log10(smallest)))
    return f".{decimals}f" if decimals <= _MAX_DECIMALS and smallest < 1e5 else ".2e"


def _facts(fit: Results, likelihood: bool) -> dict[str, str]:
    facts = {"Observations": f"{fit.nobs:.0f}", "Method": fit.method, "Errors": fit.cov_type}
    if fit.spec.family.has_sampling_weights or not likelihood:
        return facts
    try:
        error = f" ± {fit.llf_mcse:.2f}" if fit.llf_mcse >= 0.005 else ""
    except (EstimationError, Unsupported):
        return facts
    return facts | {
        "Log-likelihood": f"{fit.llf:.2f}{error}",
        "AIC": f"{fit.aic:.2f}",
        "BIC": f"{fit.bic:.2f}",
    }


def _remarks(labels: list[str], results: list[Results], likelihood: bool) -> list[str]:
    remarks: dict[str, list[str]] = {}
    for label, fit in zip(labels, results, strict=True):
        names, record = np.array(fit.params.index), fit.record
        own = [f"Warning: {warning}" for warning in record.warnings]
        if not fit.converged:
            own.append("Did not converge.")
        if record.settings["ridge"]:
            own.append(f"Penalised, with ridge = {record.settings['ridge']:g}.")
        if len(fixed := names[~fit.spec.parameters.free]):
            own.append(f"Fixed, not estimated: {listing(fixed)}.")
        if likelihood and record.log_likelihood is None:
            own.append("No log-likelihood could be found.")
        for remark in own:
            remarks.setdefault(remark, []).append(label)
    notes = [f"{', '.join(whose)}: {remark}" for remark, whose in remarks.items()]
    first = results[0].spec
    if likelihood and not all(first.coding.has_same_data(first, fit.spec) for fit in results[1:]):
        notes.append("The fits are not all of the same data, so AIC and BIC do not compare.")
    elif likelihood and any(f.spec.tapered_statistics != first.tapered_statistics for f in results):
        notes.append("The fits are tapered differently, so AIC and BIC do not compare.")
    return notes
