"""R's values, and its rules for their types and lengths.

A value is an array of numbers, flags or text, with no axis for a single value and two for a
matrix; or a ``pd.Categorical``, for a factor. NaN is R's NA.
"""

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
