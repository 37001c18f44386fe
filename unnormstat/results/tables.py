"""statsmodels' ``Summary``, with tables of one width and labels that stay text in any format."""

import csv
import html
import io
import textwrap
from collections.abc import Callable

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from unnormstat.core.console import printable

Rows = list[list[str]]

_LEAST_WIDTH = 78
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


class FitSummary(Summary):
    """``facts`` has four cells a row. ``coefficients`` has a header row, and a column of names."""

    def __init__(self, title: str, facts: Rows, coefficients: Rows, notes: list[str]) -> None:
        super().__init__()
        self._title, self._facts, self._coefficients = title, facts, coefficients
        fact_widths, widths = _widths(facts, gap=1), _widths(coefficients, gap=2)
        fact_widths[2] += 3
        width = max(_LEAST_WIDTH, sum(fact_widths), sum(widths))
        padded = [[a, b, f"   {c}", d] for a, b, c, d in facts]
        head_style = {"data_aligns": "lrlr", "colwidths": _stretched(fact_widths, width)}
        style = {"colwidths": _stretched(widths, width)}
        plain = {"colsep": "", "data_fmts": ["%s"], "header_fmt": "%s"}
        (_, *header), *rows = coefficients
        self.tables += [
            SimpleTable(padded, title=title, txt_fmt=fmt_2cols | plain | head_style),
            SimpleTable(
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
        def line(row: list[str], tags: list[str]) -> str:
            cells = zip(row, tags, strict=True)
            return f"<tr>{''.join(f'<{tag}>{html_text(cell)}</{tag}>' for cell, tag in cells)}</tr>"

        header, *rows = self._coefficients
        lines = [f'<table class="simpletable"><caption>{html_text(self._title)}</caption>']
        lines += [line(row, ["th", "td"] * 2) for row in self._facts]
        lines += ['</table>\n<table class="simpletable">', line(header, ["th"] * len(header))]
        lines += [line(row, ["th"] + ["td"] * (len(row) - 1)) for row in rows]
        notes = f"<p>{'<br/>'.join(self._footer(html_text))}</p>" if self.extra_txt else ""
        return "\n".join([*lines, "</table>", notes])

    def as_latex(self) -> str:
        def tabular(columns: str, *blocks: Rows) -> str:
            texts = ["".join(" & ".join(map(latex_text, r)) + " \\\\\n" for r in b) for b in blocks]
            body = "\\midrule\n".join(texts)
            return (
                f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}"
            )

        header, *rows = self._coefficients
        parts = [
            f"\\begin{{center}}\n{latex_text(self._title)}",
            tabular("lrlr", self._facts),
            tabular("l" + "r" * (len(header) - 1), [header], rows) + "\n\\end{center}",
        ]
        return "\n\n".join([*parts, " \\newline\n".join(self._footer(latex_text))])

    def as_csv(self) -> str:
        text = io.StringIO()
        notes = [[line] for line in self._footer(str)]
        rows = [[self._title], *self._facts, *self._coefficients, *notes]
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


def _widths(rows: Rows, gap: int) -> list[int]:
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [first, *(width + gap for width in rest)]


def _stretched(widths: list[int], total: int) -> list[int]:
    each, left = divmod(total - sum(widths), len(widths))
    return [widths[0] + each + left, *(width + each for width in widths[1:])]
