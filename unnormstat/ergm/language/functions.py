"""The functions of R that a formula may use, in one table.

Each takes R's argument names. A value is an array of numbers, flags or text, with no axis for a
single value and two for a matrix; or a ``pd.Categorical``, for a factor.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.collation import collation
from unnormstat.ergm.language.syntax import r_text

MAX_VALUES = 10_000
_HIGHEST_DEGREE = 20


def are_numbers(values: Any) -> Array:
    return np.array([isinstance(x, Real | np.bool_) for x in np.ravel(values)], bool)


def numbers(values: Any) -> Array:
    if isinstance(values, pd.Categorical):
        raise FormulaError("needs numbers, not a factor")
    values = np.asarray(values)
    if values.dtype.kind not in "bif" and not are_numbers(values).all():
        raise FormulaError(f"needs numbers, not {values.ravel()[~are_numbers(values)].item(0)!r}")
    if np.isnan(values := values.astype(float)).any():
        raise FormulaError("has a part that is undefined")
    return values


def _count(value: Any) -> int:
    """A size, which must be small enough to build."""
    count = numbers(value).item()
    if not 0 <= count <= MAX_VALUES:
        raise FormulaError(f"needs a size from 0 to at most {MAX_VALUES:,} values")
    return int(count)


def _is_true(value: Any) -> bool:
    return bool(numbers(value).item())


def _side_by_side(*parts: Any) -> list[Array]:
    """The values in one shape. Beside a matrix, a vector is a column."""
    arrays = [np.asarray(part) for part in parts]
    if any(array.ndim == 2 for array in arrays):
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    if len({len(array) for array in arrays if array.size != 1}) > 1:
        raise FormulaError("has vectors that differ in length")
    return list(np.broadcast_arrays(*arrays))


def _each(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x: function(numbers(x))


def _in_turn(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    return lambda *parts: reduce(function, _side_by_side(*map(numbers, parts)))


def _summary(function: Callable[[Array], Any]) -> Callable[..., Any]:
    # A missing value never gets this far, so there is nothing for na.rm to remove.
    return lambda x, *, na_rm=False: function(numbers(x))


def _equal(left: Any, right: Any) -> Array:
    if len({*are_numbers(left), *are_numbers(right)}) > 1:
        raise FormulaError("compares text with a number")
    left, right = _side_by_side(left, right)
    return np.asarray(left.astype(object) == right.astype(object), bool)


def _is_in(x: Any, table: Any) -> Array:
    found = np.zeros(np.shape(x), bool)
    for item in np.ravel(table):
        found |= _equal(x, item)
    return found


def _ifelse(test: Any, yes: Any, no: Any) -> Array:
    test, yes, no = _side_by_side(numbers(test), yes, no)
    return np.where(test, yes.astype(object), no.astype(object))


def _log(x: Any, base: Any = np.e) -> Array:
    return np.log(numbers(x)) / np.log(numbers(base))


def _round(x: Any, digits: Any = 0) -> Array:
    return np.round(numbers(x), int(numbers(digits).item()))


def _minus(*parts: Any) -> Array:
    return -numbers(parts[0]) if len(parts) == 1 else _in_turn(np.subtract)(*parts)


def _scale(x: Any, center: Any = True, scale: Any = True) -> Array:
    x = numbers(x)
    if np.asarray(center).item() is True:
        center = x.mean()
    x = x - numbers(center)
    if np.asarray(scale).item() is True:
        return x / np.sqrt(np.sum(x**2) / (x.size - 1))
    return x / numbers(scale) if _is_true(scale) else x


def _seq(from_: Any = 1, to: Any = None, by: Any = None, length_out: Any = None) -> Array:
    if to is None and by is None and length_out is None:
        from_, to = 1, from_
    first = numbers(from_).item()
    if length_out is not None:
        if to is None:
            return first + numbers(1 if by is None else by).item() * np.arange(_count(length_out))
        return np.linspace(first, numbers(to).item(), _count(length_out))
    span = numbers(to).item() - first
    step = np.copysign(1.0, span) if by is None else numbers(by).item()
    return first + step * np.arange(_count(np.divide(span, step) + 1e-10 + 1))


def _c(*parts: Any) -> Array:
    _count(sum(np.size(part) for part in parts))
    return np.array([x for part in parts for x in np.ravel(part, "F").tolist()], object)


def _rep(x: Any, times: Any = 1, *, each: Any = 1) -> Array:
    _count(np.size(x) * _count(each))
    x, times = np.repeat(np.asarray(x), _count(each)), numbers(times).astype(int)
    _count(times.sum() * len(x) if times.size == 1 else times.sum())
    return np.tile(x, times.item()) if times.size == 1 else np.repeat(x, times)


def _matrix(data: Any, nrow: Any = None, ncol: Any = None, byrow: Any = False) -> Array:
    data = np.ravel(data, "F")
    if nrow is None:
        nrow = len(data) if ncol is None else np.ceil(len(data) / numbers(ncol))
    shape = _count(nrow), _count(np.ceil(len(data) / numbers(nrow)) if ncol is None else ncol)
    if _count(shape[0] * shape[1]) % max(len(data), 1):
        raise FormulaError(f"has {len(data)} values for {shape[0]} × {shape[1]} cells")
    return np.resize(data, shape[0] * shape[1]).reshape(
        shape, order="C" if _is_true(byrow) else "F"
    )


def _diag(x: Any) -> Array:
    x = numbers(x)
    _count(x.item() ** 2 if x.size == 1 else x.size**2)
    return np.eye(_count(x)) if x.size == 1 else np.diag(x)


def _cbind(*parts: Any) -> Array:
    height = max(len(np.atleast_1d(part)) for part in parts)
    columns = [np.full(height, part) if np.ndim(part) == 0 else np.asarray(part) for part in parts]
    return np.column_stack([column.astype(object) for column in columns])


def _poly(x: Any, degree: Any = 1, *, raw: Any = False) -> Array:
    """Powers of x; unless ``raw``, made orthonormal to each other and to a constant."""
    x, degree = numbers(x), _count(degree)
    if not 1 <= degree <= _HIGHEST_DEGREE or degree >= len(np.unique(x)):
        raise FormulaError("needs a low degree, below the number of distinct values")
    if _is_true(raw):
        return np.vander(x, degree + 1, increasing=True)[:, 1:]
    q, r = np.linalg.qr(np.vander((x - x.mean()) / x.std(), degree + 1, increasing=True))
    # Equal values get the very same row, whatever the rounding.
    _, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    return (q * np.sign(r.diagonal()))[first[inverse], 1:]


def _text(x: Any) -> Array:
    return np.array([r_text(value) for value in np.ravel(x)], object).reshape(np.shape(x))


def _paste(*parts: Any, sep: Any = " ") -> Array:
    columns = _side_by_side(*(np.atleast_1d(_text(part)) for part in parts))
    return np.array([str(sep).join(row) for row in zip(*columns, strict=True)], object)


def _factor(x: Any, levels: Any = None) -> pd.Categorical:
    if levels is None and isinstance(x, pd.Categorical):
        return x
    values = np.ravel(x).tolist()
    order = sorted(set(values), key=collation) if levels is None else np.ravel(levels).tolist()
    if others := set(values) - set(order):
        raise FormulaError(f"leaves out the level {min(others, key=collation)!r}")
    return pd.Categorical(values, order)


def _interaction(*parts: Any) -> pd.Categorical:
    """The first part varies fastest."""
    factors = [_factor(part) for part in parts]
    _count(np.prod([len(factor.categories) for factor in factors], dtype=float))
    levels = pd.MultiIndex.from_product([factor.categories for factor in reversed(factors)])
    names = [".".join(map(r_text, reversed(level))) for level in levels]
    return pd.Categorical(_paste(*factors, sep="."), names)


def _cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: Any = False, right: Any = True
) -> pd.Categorical:
    x, edges = numbers(x), np.sort(np.ravel(numbers(breaks)))
    if len(edges) == 1:
        edges = np.linspace(x.min(), x.max(), _count(edges) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000
    codes, brackets = np.digitize(x, edges, _is_true(right)) - 1, "(]" if _is_true(right) else "[)"
    if _is_true(include_lowest):
        codes = np.where(x == edges[0], 0, np.where(x == edges[-1], len(edges) - 2, codes))
    if (is_outside := (codes < 0) | (codes > len(edges) - 2)).any():
        raise FormulaError(f"has no interval for the value {x[is_outside][0]:g}")
    if labels is None or np.asarray(labels).dtype == bool:
        spans = pairwise(edges)
        labels = [f"{brackets[0]}{low:.4g},{high:.4g}{brackets[1]}" for low, high in spans]
    return pd.Categorical.from_codes(codes, np.ravel(labels))


def _as_numeric(x: Any) -> Array:
    return x.codes + 1.0 if isinstance(x, pd.Categorical) else numbers(x)


#: These look at all the nodes at once, so their values depend on which nodes those are.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "sum": _summary(np.sum),
    "sd": _summary(lambda x: np.sqrt(np.sum((x - x.mean()) ** 2) / np.float64(x.size - 1))),
    "length": lambda x: np.float64(np.size(x)),
    "scale": _scale,
    "poly": _poly,
    "cut": _cut,
}
FACTORS: dict[str, Callable[..., Any]] = {
    "factor": _factor,
    "as.factor": _factor,
    "interaction": _interaction,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **SUMMARIES,
    **FACTORS,
    "+": _in_turn(np.add),
    "-": _minus,
    "*": _in_turn(np.multiply),
    "/": _in_turn(np.divide),
    "^": _in_turn(np.power),
    "%%": _in_turn(np.mod),
    "%/%": _in_turn(np.floor_divide),
    "<": _in_turn(np.less),
    "<=": _in_turn(np.less_equal),
    ">": _in_turn(np.greater),
    ">=": _in_turn(np.greater_equal),
    "&": _in_turn(np.logical_and),
    "|": _in_turn(np.logical_or),
    "!": _each(np.logical_not),
    "==": _equal,
    "!=": lambda left, right: ~_equal(left, right),
    "%in%": _is_in,
    ":": _seq,
    "pmin": _in_turn(np.minimum),
    "pmax": _in_turn(np.maximum),
    "abs": _each(np.abs),
    "sign": _each(np.sign),
    "sqrt": _each(np.sqrt),
    "exp": _each(np.exp),
    "log": _log,
    "log2": _each(np.log2),
    "log10": _each(np.log10),
    "log1p": _each(np.log1p),
    "floor": _each(np.floor),
    "ceiling": _each(np.ceil),
    "round": _round,
    "ifelse": _ifelse,
    "I": lambda x: x,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "as.logical": lambda x: numbers(x) != 0,
    "as.character": _text,
    "paste": _paste,
    "paste0": partial(_paste, sep=""),
    "c": _c,
    "seq": _seq,
    "seq_len": lambda length_out: _seq(length_out=length_out),
    "rep": _rep,
    "matrix": _matrix,
    "diag": _diag,
    "t": lambda x: np.atleast_2d(x) if np.ndim(x) < 2 else np.transpose(x),
    "cbind": _cbind,
    "rbind": lambda *parts: _cbind(*map(np.transpose, parts)).T,
}
