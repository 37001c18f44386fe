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

from unnormstat.core.console import printable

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
