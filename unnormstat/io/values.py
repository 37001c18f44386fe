"""What the text in a cell means: a number, a truth value, or nothing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from unnormstat.core.errors import DataError

#: Values that the user names as missing, each by its ``code_key``.
Codes = frozenset[float | str]

_MISSING = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
WORDS = dict.fromkeys(("yes", "y", "true", "t"), 1.0)
WORDS |= dict.fromkeys(("no", "n", "false", "f"), 0.0)
_PLAIN = re.compile(r"-?\d+(\.(\d\d?|\d{4,}))?")
# By decimal mark; the other mark, a space or an apostrophe may group the thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d?\d?([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
        r"|[+-]?inf(inity)?"
    )
    for mark, other in (".,", ",.")
}


def as_text(value: Any) -> str:
    """A value in memory, as a file would have it."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        return f"{value}0"  # a true number, whose point must not pass for a thousands mark
    return unicodedata.normalize("NFC", str(value)).strip()


def code_key(value: Any) -> float | str:
    """What 9, 9.0 and "9,0" have in common, or "Refused" and "refused"."""
    text = as_text(value)
    return min(_readings(text).values(), default=text.casefold())


def as_codes(na_values: Any) -> Codes:
    if isinstance(na_values, Mapping):
        raise TypeError("na_values must be a value or a list of them. They apply to every column.")
    if na_values is None:
        return frozenset()
    return frozenset(map(code_key, na_values if is_list_like(na_values) else [na_values]))


def has_code(column: pd.Series, codes: Codes) -> pd.Series:
    return column.isin([x for x in column.unique() if code_key(x) in codes] if codes else [])


def without_codes(table: pd.DataFrame, codes: Codes, blank: Any = np.nan) -> pd.DataFrame:
    if not codes or table.empty:
        return table
    return table.mask(table.apply(has_code, codes=codes), blank)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    if _PLAIN.fullmatch(cell):  # the usual case, and several times faster
        return dict.fromkeys("." if "." in cell else ".,", float(cell))
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").lower()
    return {
        mark: float(re.sub(f"[{other} ']", "", text).replace(",", "."))
        for mark, other in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def is_value(cell: str) -> bool:
    """Whether this could be a cell of a matrix, as opposed to a label."""
    return is_missing(cell) or cell.lower() in WORDS or is_number(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that these cells show to be decimal, as 0,5 does and 1,500 does not."""
    marked = (_readings(cell) for cell in set(cells) if "." in cell or "," in cell)
    shown = {next(iter(readings)) for readings in marked if len(readings) == 1}
    return shown.pop() if len(shown) == 1 else None


def choice_lists(cells: Iterable[str]) -> list[str]:
    """The cells with a comma, if each rises as the ticks of "choose all that apply" do: 2,10."""
    listed = [cell for cell in cells if "," in cell]
    ticks = [re.fullmatch(r"([1-9]\d?),([1-9]\d?)", cell) for cell in listed]
    return listed if all(tick and int(tick[1]) < int(tick[2]) for tick in ticks) else []


def numbers_among(cells: list[str], mark: str | None, where: str) -> dict[str, float]:
    """The value of each cell that is a number. ``mark`` decides only where a cell does not."""
    if mark == "." and re.fullmatch(r"[-0-9.e]*", "".join(cells)):
        with suppress(ValueError):
            return dict(zip(cells, map(float, cells), strict=True))
    numbers = {cell: readings for cell in cells if (readings := _readings(cell))}
    mark = decimal_mark(numbers) or mark
    for cell, readings in numbers.items():
        if mark is None and len(set(readings.values())) > 1:
            raise DataError(
                f"{where} has {cell!r}, which could be {readings['.']:g} or {readings[',']:g}. "
                "Pass decimal='.' or decimal=','."
            )
    return {cell: values.get(mark or ".", max(values.values())) for cell, values in numbers.items()}
