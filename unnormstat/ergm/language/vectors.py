"""R's values, and its rules for their types and lengths.

A value is an array of numbers, flags or text, with no axis for a single value and two for a
matrix; or a ``pd.Categorical``, for a factor. NaN is R's NA.
"""

import unicodedata
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.syntax import r_text

MAX_VALUES = 10_000


def are_numbers(values: Any) -> Array:
    return np.array([isinstance(x, Real | np.bool_) for x in np.ravel(values)], bool)


def are_flags(values: Any) -> bool:
    return all(isinstance(x, bool | np.bool_) for x in np.ravel(values))


def plain(values: Any) -> Array:
    if isinstance(values, pd.Categorical):
        raise FormulaError("does not take a factor here")
    if values is None:
        raise FormulaError("does not take NULL here")
    return np.asarray(values)


def defined(values: Any) -> Array:
    """The values, or a factor's labels. In R, an undefined one would spread to the result."""
    if pd.isna(values := np.asarray(values)).any():
        raise FormulaError("has a part that is undefined")
    return values


def numbers(values: Any) -> Array:
    if isinstance(values, pd.Categorical):
        raise FormulaError("needs numbers, not a factor")
    values = np.asarray(values)
    if values.dtype.kind not in "bif" and not are_numbers(values).all():
        raise FormulaError(f"needs numbers, not {values.ravel()[~are_numbers(values)].item(0)!r}")
    return defined(values.astype(float))


def single(value: Any) -> float:
    if np.size(value) != 1:
        raise FormulaError(f"needs a single number where it has {np.size(value)}")
    return float(numbers(value).item())


def count(value: Any) -> int:
    """A size, which must be small enough to build."""
    if not 0 <= (size := single(value)) <= MAX_VALUES:
        raise FormulaError(f"needs a size from 0 to at most {MAX_VALUES:,} values")
    return int(size)


def flat(values: Any) -> Array:
    """A matrix goes down its columns."""
    return np.ravel(values, "F")


def text(values: Any) -> Array:
    return np.array([r_text(value) for value in flat(defined(values))], object)


def of_one_type(values: Array) -> Array:
    """Flags beside numbers become numbers, and both become text beside text."""
    values = np.array(values, object)
    is_defined = ~np.asarray(pd.isna(values))
    given = values[is_defined]
    if any(isinstance(x, str) for x in given):
        values[is_defined] = text(given)
    elif not are_flags(given):
        values[is_defined] = [int(x) if isinstance(x, bool | np.bool_) else x for x in given]
    return values


def side_by_side(*parts: Any) -> list[Array]:
    """The values in one shape. Only a single value is recycled, or a column beside a matrix."""
    arrays = [np.asarray(part) for part in parts]
    if len({array.shape for array in arrays if array.ndim == 2}) > 1:
        raise FormulaError("has matrices that differ in shape")
    if len({len(array) for array in arrays if array.size != 1 or array.ndim == 2}) > 1:
        raise FormulaError("has vectors that differ in length")
    if any(array.ndim == 2 for array in arrays):
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    return list(np.broadcast_arrays(*arrays))


# The order of levels, which sets the reference level.


# Unicode's default collation, which R follows in English and most other languages: these marks
# come before the digits, and accents break ties in this order.
_MARKS = "\t\n _-\u2013\u2014,;:!?.'\u2019\"()[]{}@*/\\&#%`^+<=>|~$£€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_STROKE = "\u0338"
_UNDECOMPOSED = str.maketrans(
    {"ø": f"o{_STROKE}", "ł": f"l{_STROKE}", "đ": f"d{_STROKE}", "æ": "ae", "œ": "oe"}
)


def collation(level: Any) -> tuple[Any, ...]:
    """A key for sorting: numbers by value; then text by letter, by accent, and lower case first."""
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    letters, accents = [], []
    for character in unicodedata.normalize("NFD", str(level).casefold()).translate(_UNDECOMPOSED):
        if unicodedata.combining(character):
            accents.append(1 + _rank(character, _ACCENTS))
        else:
            letters.append(_rank(character, _MARKS))
            accents.append(0)
    return (1, letters, accents, str(level).swapcase())


def _rank(character: str, first: str) -> int:
    return first.index(character) if character in first else len(first) + ord(character)
