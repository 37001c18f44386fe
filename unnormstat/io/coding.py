"""How the cells of a table or grid become answers: the codes, the levels and the header."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, check_flag, quoted, warn
from unnormstat.io.sheets import Sheet, refuse_errors
from unnormstat.io.values import (
    Codes,
    as_codes,
    as_text,
    code_key,
    is_missing,
    is_number,
    is_value,
    without_codes,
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

    def has_header(self, sheet: Sheet) -> bool:
        """Whether the first row holds names, which may be rising numbers."""
        names = [c for c in sheet.first_row if not is_missing(c) and code_key(c) not in sheet.codes]
        below = {code_key(cell) for cell in pd.unique(sheet.cells.iloc[1:].to_numpy().ravel())}
        numbers = [int(name) for name in names if name.isdecimal()]
        are_rising = bool(names) and sorted(set(numbers)) == numbers and len(numbers) == len(names)
        if self.is_binary and not self.recoding:
            if numbers and len(numbers) == len(names):
                return are_rising and numbers[-1] > 1
            # y or T may well name an item.
            values = [name for name in names if is_value(name)]
            answers = [v for v in values if is_number(v) or len(v) > 1 or code_key(v) in below]
            return bool(names) and len(answers) <= len(names) / 2

        unseen = [name for name in names if code_key(name) not in below | self.recoding.keys()]
        if are_rising and len(names) > 2 and numbers[0] < 2 and np.ptp(numbers) < len(numbers):
            if len(unseen) <= len(names) / 2:
                warn(
                    f"The first row of {sheet.name}, {quoted(names)}, was taken for "
                    f"{'a header' if unseen else 'data'}. To be sure, give it a header of words."
                )
            return bool(unseen)
        return sum(not is_number(name) for name in unseen) > len(names) / 2 or (
            are_rising and len(unseen) == len(names) > 2
        )

    def apply(self, sheet: Sheet, *, by_column: bool) -> pd.DataFrame:
        """The sheet's values, with NaN for the missing. Levels are numbers, or else text."""
        if self.recoding or not self.is_binary:
            cells = without_codes(sheet.cells, sheet.codes, "")
            refuse_errors(cells, sheet.name)
            sheet = replace(sheet, cells=cells, codes=frozenset())
        if self.recoding:
            sheet = Sheet(self._recoded(sheet.cells, sheet.name), sheet.name)
        cells = sheet.cells
        if self.is_binary:
            return as_binary(_numbers(sheet, cells), sheet.name)
        if not by_column:
            return _levels(sheet, cells)
        return pd.concat([_levels(sheet, cells[[column]]) for column in cells], axis=1)

    def _recoded(self, cells: pd.DataFrame, name: str) -> pd.DataFrame:
        at, distinct = pd.factorize(cells.to_numpy().ravel())
        if odd := [c for c in distinct if code_key(c) not in self.recoding and not is_missing(c)]:
            row, column = np.argwhere(cells.isin(odd).to_numpy())[0]
            raise DataError(
                f"{name} holds {quoted(odd, 4)}, first in row {cells.index[row]}, column "
                f"{quoted([cells.columns[column]])}. Add each to values= or to na_values=."
            )
        texts = np.array([self.recoding.get(code_key(cell), "") for cell in distinct], object)
        return pd.DataFrame(texts[at].reshape(cells.shape), cells.index, cells.columns, object)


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
    distinct = pd.unique(cells.to_numpy().ravel())
    if any(map(is_number, distinct)) or all(map(is_value, distinct)):
        return _numbers(sheet, cells)
    return cells.mask(cells.isin([cell for cell in distinct if is_missing(cell)]))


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
