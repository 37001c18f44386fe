"""What the text in a cell means: a number, a truth value, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, warn

_MISSING = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_WORDS = dict.fromkeys(("yes", "y", "true", "t"), 1.0)
_WORDS |= dict.fromkeys(("no", "n", "false", "f"), 0.0)
_PLAIN = re.compile(r"-?\d+(\.(\d\d?|\d{4,}))?")
# By decimal mark; the other mark, a space or an apostrophe may group the thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d?\d?([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
        r"|[+-]?inf(inity)?"
    )
    for mark, other in (".,", ",.")
}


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
    return is_missing(cell) or cell.lower() in _WORDS or is_number(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that these cells show to be decimal, as 0,5 does and 1,500 does not."""
    marked = (_readings(cell) for cell in set(cells) if "." in cell or "," in cell)
    shown = {next(iter(readings)) for readings in marked if len(readings) == 1}
    return shown.pop() if len(shown) == 1 else None


def _numbers(cells: Iterable[str], mark: str | None, where: str) -> dict[str, float]:
    """The value of each cell that is a number. ``mark`` decides only if the cells do not."""
    numbers = {cell: readings for cell in cells if (readings := _readings(cell))}
    mark = decimal_mark(numbers) or mark
    for cell, readings in numbers.items():
        if mark is None and len(set(readings.values())) > 1:
            raise DataError(
                f"{where} has {cell!r}, which could be {readings['.']:g} or {readings[',']:g}. "
                "Save the file with commas between columns, decimal points and no thousands marks."
            )
    return {cell: values.get(mark or ".", max(values.values())) for cell, values in numbers.items()}


def as_numbers(cells: pd.DataFrame, mark: str | None, name: str) -> Array:
    """Cells of numbers, yes/no or true/false as floats, with NaN for the missing."""
    codes, distinct = pd.factorize(cells.to_numpy(object).ravel())
    meaning = _numbers(distinct, mark, name)
    meaning |= {cell: _WORDS[cell.lower()] for cell in distinct if cell.lower() in _WORDS}
    meaning |= {cell: np.nan for cell in distinct if is_missing(cell)}
    if odd := [cell for cell in distinct if cell not in meaning]:
        row, column = np.argwhere(cells.isin(odd).to_numpy())[0]
        raise DataError(
            f"{name} has values that are not numbers, yes/no or true/false: {quoted(odd, 4)}. The "
            f"first is in row {cells.index[row]}, column {quoted([cells.columns[column]])}. "
            "Recode them, with NA or a blank for what is unobserved."
        )
    return np.array([meaning[cell] for cell in distinct], float)[codes].reshape(cells.shape)


def as_binary(numbers: pd.DataFrame, name: str) -> Array:
    """Numbers in 0/1 or -1/+1 as 0, 1 and NaN."""
    values = numbers.to_numpy(float)
    is_odd = ~(np.isin(values, (-1, 0, 1)) | np.isnan(values))
    if is_odd.any():
        row, column = np.argwhere(is_odd)[0]
        raise DataError(
            f"{name} is not binary: it holds {quoted(pd.unique(values[is_odd]), 4)}, first in row "
            f"{numbers.index[row]}, column {quoted([numbers.columns[column]])}. Recode it as 0 "
            "and 1, with NA or a blank for what is unobserved."
        )
    with_minus, with_zero = (numbers.columns[(values == v).any(axis=0)] for v in (-1, 0))
    if len(with_minus) and len(with_zero):
        raise DataError(
            f"{name} has -1 in columns {quoted(with_minus, 4)} and 0 in {quoted(with_zero, 4)}. "
            "Use one coding throughout, with NA or a blank for what is unobserved."
        )
    return np.where(values == -1, 0.0, values)


def as_attribute(cells: pd.Series, mark: str | None, where: str) -> pd.Series:
    """A column as whole numbers, numbers, truth values or else text, with None for the missing."""
    present = [cell for cell in cells.unique() if not is_missing(cell)]
    numeric = [cell for cell in present if is_number(cell)]
    meaning: dict[str, Any] = {cell: cell for cell in present}
    if all(cell.lower() in ("true", "false") for cell in present):
        meaning = {cell: cell.lower() == "true" for cell in present}
    elif len(numeric) < len(present):
        if len(numeric) > len(present) / 2:
            odd = [cell for cell in present if not is_number(cell)]
            warn(f"{where} is kept as text, because {quoted(odd, 3)} is not a number.")
    elif not any(re.fullmatch(r"0\d+", cell) for cell in present):  # codes such as 007 stay text
        meaning = dict(_numbers(present, mark, where))
        if all(value.is_integer() for value in meaning.values()):
            meaning = {c: int(c if c.isdecimal() else value) for c, value in meaning.items()}
    return pd.Series([meaning.get(cell) for cell in cells], cells.index, object)
