"""R's functions whose value at one node depends on the other nodes.

Those with ``fitted`` take their mean, break points or levels from those values and apply them to
x. It is x itself, unless x is new data for a model that has been fitted.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.collation import collation
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.language.vectors import (
    are_flags,
    count,
    defined,
    flat,
    numbers,
    side_by_side,
    single,
    text,
)

_HIGHEST_DEGREE = 20


def _sum(x: Array) -> Any:
    return np.float64(x.sum(dtype=np.longdouble))


def _mean(x: Array) -> Any:
    """In extended precision, as in R, so that a value which equals the mean compares so."""
    rough = x.sum(axis=0, dtype=np.longdouble) / np.longdouble(len(x))
    return np.float64(np.where(np.isfinite(rough), rough + (x - rough).sum(axis=0) / len(x), rough))


def _sd(x: Array) -> Any:
    return np.sqrt(_sum((x - _mean(x)) ** 2) / np.float64(max(x.size - 1, 0)))


def _median(x: Array) -> Any:
    return _mean(np.sort(x)[(len(x) - 1) // 2 : len(x) // 2 + 1])


# A missing value never gets as far as these, so there is nothing for na.rm to remove.
def _of_one(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x, *, na_rm=False: function(flat(numbers(x)))


def _of_all(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda *parts, na_rm=False: function(np.concatenate([flat(numbers(x)) for x in parts]))


def _scale(x: Any, center: Any = True, scale: Any = True, *, fitted: Any) -> Array:
    """Column by column. The result is a matrix, even of a vector."""
    x, basis = (np.column_stack([numbers(values)]) for values in (x, fitted))

    def for_columns(given: Any, if_true: Any, if_false: float) -> Any:
        if are_flags(given):
            return if_true if single(given) else if_false
        if np.size(given) != x.shape[1]:
            raise FormulaError("needs TRUE, FALSE or a number for each column")
        return flat(numbers(given))

    middle = for_columns(center, _mean(basis), 0.0)
    spread = np.sqrt(((basis - middle) ** 2).sum(axis=0) / max(len(basis) - 1, 1))
    return (x - middle) / for_columns(scale, spread, 1.0)


def _poly(x: Any, degree: Any = 1, *, raw: Any = False, fitted: Any) -> Array:
    """Powers of x; unless ``raw``, made orthonormal to each other and to a constant."""
    x, basis, degree = np.atleast_1d(numbers(x)), np.atleast_1d(numbers(fitted)), single(degree)
    if x.ndim > 1 or degree not in range(1, _HIGHEST_DEGREE + 1):
        raise FormulaError(f"needs a vector, and a whole degree from 1 to {_HIGHEST_DEGREE}")
    if single(raw):
        return x[:, None] ** np.arange(1, degree + 1)
    if degree >= len(np.unique(basis)):
        raise FormulaError("needs a degree below the number of distinct values")
    # Gram-Schmidt on the fitted values, with x carried along below them.
    both, n = np.r_[basis, x] - basis.mean(), len(basis)
    columns = [np.full(len(both), n**-0.5)]
    for _ in range(int(degree)):
        column = both * columns[-1]
        for earlier in columns:
            column = column - (column[:n] @ earlier[:n]) * earlier
        columns.append(column / np.linalg.norm(column[:n]))
    return np.column_stack(columns[1:])[n:]


def _equal_intervals(x: Array, number: int) -> Array:
    """The break points. The outer two lie a thousandth of the range beyond the values."""
    low, high = x.min(), x.max()
    if number < 2 or not np.isfinite(high - low):
        raise FormulaError("needs at least two intervals, and finite values")
    margin = (high - low or abs(low) or 1.0) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, number + 1)
    return np.r_[low - margin, np.linspace(low, high, number + 1)[1:-1], high + margin]


def _interval_names(edges: Array, is_right: bool, has_both_ends: bool) -> list[str]:
    """With three digits, or as many more as it takes to tell the break points apart."""
    for digits in range(3, 18):
        ends = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    if ends[0] == "-Inf" and ends[-1] == "Inf":
        ends[-1] = " Inf"  # R pads the two to one width
    opening, closing = "(]" if is_right else "[)"
    names = [f"{opening}{low},{high}{closing}" for low, high in pairwise(ends)]
    if has_both_ends:
        k = 0 if is_right else -1
        names[k] = f"[{names[k][1:-1]}]"
    return names


def _cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    *,
    fitted: Any,
) -> Any:
    if np.size(x) and are_flags(x):
        raise FormulaError("needs numbers, not flags")
    x, edges = flat(numbers(x)), np.sort(flat(numbers(breaks)))
    if len(edges) == 1:
        edges = _equal_intervals(numbers(fitted), count(edges))
    if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
        raise FormulaError("needs break points that all differ")
    is_right, has_both_ends = bool(single(right)), bool(single(include_lowest))
    codes = np.digitize(x, edges, is_right) - 1
    if has_both_ends:
        codes = np.where(x == edges[0], 0, np.where(x == edges[-1], len(edges) - 2, codes))
    if (is_outside := (codes < 0) | (codes > len(edges) - 2)).any():
        raise FormulaError(f"has no interval for the value {x[is_outside][0]:g}")
    if labels is None:
        return pd.Categorical.from_codes(codes, _interval_names(edges, is_right, has_both_ends))
    if np.size(labels) == 1 and are_flags(labels) and not single(labels):
        return codes + 1
    if len(set(names := text(labels))) != len(edges) - 1 or len(names) != len(edges) - 1:
        raise FormulaError(f"needs a label of its own for each of its {len(edges) - 1} intervals")
    return pd.Categorical.from_codes(codes, names)


def _as_levels(values: Any) -> list[Any]:
    """Numbers that R prints alike are one level."""
    return [
        float(f"{x:.15g}") if isinstance(x, float) else x for x in flat(defined(values)).tolist()
    ]


def _factor(x: Any, levels: Any = None, *, fitted: Any) -> pd.Categorical:
    values = _as_levels(x)
    if levels is not None:
        order = _as_levels(levels)
    elif isinstance(fitted, pd.Categorical):
        order = list(fitted.remove_unused_categories().categories)
    else:
        order = sorted(set(_as_levels(fitted)), key=collation)
    # Levels are matched as text, so TRUE is not 1.
    place = {r_text(level): k for k, level in enumerate(order)}
    if others := [value for value in dict.fromkeys(values) if r_text(value) not in place]:
        raise FormulaError(f"leaves out the level {min(others, key=collation)!r}")
    code = {value: place[r_text(value)] for value in set(values)}
    return pd.Categorical.from_codes([code[value] for value in values], pd.Index(order, object))


def _as_factor(x: Any, *, fitted: Any) -> pd.Categorical:
    return x if isinstance(x, pd.Categorical) else _factor(x, fitted=fitted)


def _interaction(*parts: Any, fitted: Any) -> pd.Categorical:
    """The first part varies fastest."""
    factors = [_as_factor(x, fitted=basis) for x, basis in zip(parts, fitted, strict=True)]
    sizes = [len(factor.categories) for factor in factors]
    count(np.prod(sizes, dtype=float))
    levels = pd.MultiIndex.from_product([text(factor.categories) for factor in reversed(factors)])
    codes = np.ravel_multi_index(side_by_side(*(f.codes for f in factors)), sizes, order="F")
    return pd.Categorical.from_codes(codes, [".".join(reversed(level)) for level in levels])


#: These give one number.
TOTALS: dict[str, Callable[..., Any]] = {
    "mean": _of_one(_mean),
    "median": _of_one(_median),
    "sd": _of_one(_sd),
    "min": _of_all(np.min),
    "max": _of_all(np.max),
    "sum": _of_all(_sum),
    "length": lambda x: np.int64(0 if x is None else np.size(x)),
}
SUMMARIES: dict[str, Callable[..., Any]] = {**TOTALS, "scale": _scale, "poly": _poly, "cut": _cut}
#: In these, only the set of levels depends on the other nodes.
FACTORS: dict[str, Callable[..., Any]] = {
    "factor": _factor,
    "as.factor": _as_factor,
    "interaction": _interaction,
}
