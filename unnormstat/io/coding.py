"""How the cells of a table or grid become answers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, check_flag, quoted
from unnormstat.io.layout import Expected
from unnormstat.io.sheets import Sheet
from unnormstat.io.values import (
    WORDS,
    Codes,
    as_codes,
    as_text,
    choice_lists,
    code_key,
    is_missing,
    is_number,
)


@dataclass(frozen=True)
class Coding:
    #: The new text of each value, by its ``code_key``.
    recoding: dict[float | str, str]
    is_binary: bool
    codes: Codes

    @property
    def is_plain(self) -> bool:
        return self.is_binary and not self.recoding and not self.codes

    def expected(self, kind: Literal["items", "grid"]) -> Expected:
        answers = self.recoding or ({0, 1, -1, *WORDS} if self.is_binary else None)
        return Expected(
            kind,
            is_known=(lambda cell: code_key(cell) in answers) if answers else None,
            keeps_blanks=bool(self.recoding.get("")) or (kind == "grid" and "" in self.codes),
        )

    def apply(self, sheet: Sheet, cells: pd.DataFrame, *, by_column: bool) -> pd.DataFrame:
        """The values of these cells, with NaN for the missing. Levels are numbers, or else text."""
        if self.recoding:
            cells = self._recoded(sheet, cells)
            sheet = replace(sheet, cells=cells, codes=frozenset(), decimal=".")
        if self.is_binary:
            return as_binary(_numbers(sheet, cells), sheet.name)
        if not by_column:
            return _levels(sheet, cells)
        return pd.concat([_levels(sheet, cells[[column]]) for column in cells], axis=1)

    def _recoded(self, sheet: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
        at, texts = sheet.distinct(cells)
        odd = [
            text for text in texts if code_key(text) not in self.recoding and not is_missing(text)
        ]
        sheet.refuse(cells, odd, "has other values", "Add each to values= or to na_values=.")
        new = np.array([self.recoding.get(code_key(text), "") for text in texts], object)
        return pd.DataFrame(new[at], cells.index, cells.columns, object)


def coding_of(values: Mapping[Any, Any] | None, binary: bool, na_values: Any) -> Coding:
    check_flag("binary", binary)
    if not isinstance(values, Mapping | pd.Series | None):
        raise TypeError("values must map each value to what it becomes, as {1: 0, 2: 1} does.")
    pairs = () if values is None else values.items()
    recoding = {code_key(old): as_text(new) for old, new in pairs}
    return Coding(recoding=recoding, is_binary=binary, codes=as_codes(na_values))


def _numbers(sheet: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
    remedy = "recode the others with values=. For more than two levels, also pass binary=False"
    return pd.DataFrame(sheet.numbers(cells, remedy), cells.index, cells.columns)


def _levels(sheet: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
    """Text only if no level is a number, so that a stray word among numbers is an error."""
    at, texts = sheet.distinct(cells)
    words = {text.lower() for text in texts if not is_missing(text)}
    if sheet.decimal != ",":
        remedy = "Give each choice a column of its own or, if they are decimals, pass decimal=','."
        sheet.refuse(
            cells, choice_lists(texts), "has what may be several choices in a cell", remedy
        )
    # F and N may be classes of their own, and not two ways to say no.
    is_answer = words <= {"yes", "no", "y", "n"} or words <= {"true", "false", "t", "f"}
    if is_answer or any(map(is_number, words)):
        return _numbers(sheet, cells)
    levels = np.array([np.nan if is_missing(text) else text for text in texts], object)
    return pd.DataFrame(levels[at], cells.index, cells.columns, object)


def as_binary(numbers: pd.DataFrame, name: str) -> pd.DataFrame:
    """Numbers in 0/1 or -1/+1 as 0, 1 and NaN."""
    values = numbers.to_numpy(float)
    is_odd = ~(np.isin(values, (-1, 0, 1)) | np.isnan(values))
    if is_odd.any():
        row, column = np.argwhere(is_odd)[0]
        raise DataError(
            f"{name} is not binary: it holds {quoted(pd.unique(values[is_odd]), 4)}, first in row "
            f"{numbers.index[row]}, column {quoted([numbers.columns[column]])}. Recode it with "
            "values=, name the codes for unobserved in na_values=, or keep its levels with "
            "binary=False."
        )
    with_minus, with_zero = (numbers.columns[(values == v).any(axis=0)] for v in (-1, 0))
    if len(with_minus) and len(with_zero):
        raise DataError(
            f"{name} has -1 in columns {quoted(with_minus, 4)} and 0 in {quoted(with_zero, 4)}. "
            "Use one coding throughout, and name a code for unobserved in na_values=."
        )
    return pd.DataFrame(np.where(values == -1, 0.0, values), numbers.index, numbers.columns)
