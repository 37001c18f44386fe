"""R's expressions, such as ``log(wealth)``. Only the functions that are listed here can run.

Each takes R's argument names and gives R's value. An argument of R's that is not in its signature
is refused.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.language.scope import Basis
from unnormstat.ergm.language.syntax import Node, matched, r_name, r_text
from unnormstat.ergm.language.vectors import (
    are_flags,
    are_numbers,
    collation,
    count,
    defined,
    flat,
    numbers,
    of_one_type,
    plain,
    side_by_side,
    single,
    text,
)


def _each(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x: function(numbers(x))


def _in_turn(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    return lambda *parts: reduce(function, side_by_side(*map(numbers, parts)))


def _whole_division(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def divided(left: Any, right: Any) -> Any:
        x, y = side_by_side(numbers(left), numbers(right))
        if not (np.isfinite(x) & np.isfinite(y) & (y != 0)).all():
            raise FormulaError("needs finite numbers, and a divisor other than 0")
        return function(x, y)

    return divided


def _parallel(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def extreme(*parts: Any, na_rm: Any = False) -> Array:
        found = _in_turn(function)(*parts)
        return found if np.ndim(parts[0]) == 2 else _unshaped(found)

    return extreme


def _minus(*parts: Any) -> Array:
    return -numbers(parts[0]) if len(parts) == 1 else _in_turn(np.subtract)(*parts)


def _comparable(left: Any, right: Any) -> tuple[Array, Array]:
    """A factor is compared by its labels, as text."""
    if isinstance(left, pd.Categorical) or isinstance(right, pd.Categorical):
        one, other = (text(x).reshape(np.shape(x), order="F") for x in (left, right))
        return one, other
    if len({*are_numbers(left), *are_numbers(right)}) > 1:
        raise FormulaError("compares text with a number")
    return np.asarray(left, object), np.asarray(right, object)


def _equal(left: Any, right: Any) -> Array:
    left, right = side_by_side(*map(defined, _comparable(left, right)))
    return np.asarray(left == right, bool)


def _is_in(x: Any, table: Any) -> Array:
    table = table if isinstance(table, pd.Categorical) else flat(table)
    x, table = _comparable(x, table[~pd.isna(table)])
    known = set(table.tolist())
    return np.array([value in known for value in flat(defined(x)).tolist()], bool)


def _codes_or_values(x: Any) -> Array:
    return x.codes + 1 if isinstance(x, pd.Categorical) else plain(x)


def _ifelse(test: Any, yes: Any, no: Any) -> Array:
    """The result has the shape of ``test``, however long the others are."""
    test, branches = numbers(test), []
    for branch in map(flat, map(_codes_or_values, (yes, no))):
        if test.size > len(branch) and len(branch) not in (1, len(test)):
            raise FormulaError("has vectors that differ in length")
        branches.append(np.resize(branch.astype(object), test.size))
    return of_one_type(np.where(flat(test), *branches)).reshape(test.shape, order="F")


def _log(x: Any, base: Any = None) -> Array:
    if base is None:
        return np.log(numbers(x))
    x, base = side_by_side(numbers(x), numbers(base))
    # log(1000) / log(10) falls just short of 3.
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))


def _round(x: Any, digits: Any = 0) -> Array:
    """To the nearer of the two candidates as they are stored, so 0.15 becomes 0.1; or else to the
    even one.
    """
    x, digits = side_by_side(numbers(x), np.floor(numbers(digits) + 0.5))
    size, factor = np.abs(x), 10.0 ** np.clip(digits, -308, 308)
    steps = np.floor(size * factor)
    down, up = steps / factor, np.ceil(size * factor) / factor
    is_down = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
    has_no_more_digits = digits + (np.floor(np.log2(size)) + 0.5) * np.log10(2) > 15
    return np.where(has_no_more_digits, x, np.sign(x) * np.where(is_down, down, up))


def _colon(from_: Any, to: Any) -> Array:
    first, span = single(from_), single(to) - single(from_)
    return first + np.copysign(np.arange(count(abs(span) + 1 + np.finfo("f4").eps)), span)


def _at(x: Any, index: Any) -> Array:
    """By flags, or by positions from 1. Negative ones leave out."""
    x, places = flat(plain(x)), flat(numbers(index)).astype(int)
    if are_flags(index) and len(places) == len(x):
        return x[places > 0]
    if are_flags(index) or not (
        np.abs(np.sign(places).sum()) == len(places) and (np.abs(places) <= len(x)).all()
    ):
        raise FormulaError(f"needs {len(x)} flags, or positions of one sign from 1 to {len(x)}")
    found = np.delete(x, -places - 1) if (places < 0).any() else x[places - 1]
    return found.reshape(()) if len(found) == 1 else found


def _seq(from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None) -> Array:
    if length_out is not None:
        return _seq_of_length(from_, to, by, count(np.ceil(single(length_out))))
    if from_ is not None and to is None and by is None:
        return _colon(1, from_) if np.size(from_) == 1 else np.arange(1, np.size(from_) + 1)
    first, last = (1.0 if end is None else single(end) for end in (from_, to))
    if by is None or first == last:
        return _colon(first, last)
    if not (steps := np.divide(last - first, step := single(by))) >= 0:
        raise FormulaError("has a step that leads away from its end")
    values = first + step * np.arange(count(steps + 1e-10 + 1))
    return np.minimum(values, last) if step > 0 else np.maximum(values, last)


def _seq_of_length(from_: Any, to: Any, by: Any, length: int) -> Array:
    if from_ is not None and to is not None:
        if by is not None:
            raise FormulaError("takes at most three of from, to, by and length.out")
        return np.linspace(single(from_), single(to), length)
    steps = (1.0 if by is None else single(by)) * np.arange(length)
    if to is None:
        return (1.0 if from_ is None else single(from_)) + steps
    return single(to) - steps[::-1]


def _c(*parts: Any) -> Array:
    parts = tuple(plain(part) for part in parts if part is not None)
    count(sum(np.size(part) for part in parts))
    return of_one_type(np.array([x for part in parts for x in flat(part).tolist()], object))


def _rep(x: Any, times: Any = 1, *, each: Any = 1) -> Array:
    count(np.size(x) * count(each))
    x, times = np.repeat(flat(plain(x)), count(each)), [count(k) for k in flat(numbers(times))]
    count(times[0] * len(x) if len(times) == 1 else sum(times))
    return np.tile(x, times[0]) if len(times) == 1 else np.repeat(x, times)


def _matrix(data: Any, nrow: Any = None, ncol: Any = None, byrow: Any = False) -> Array:
    data = flat(plain(data))
    if nrow is None:
        nrow = len(data) if ncol is None else np.ceil(np.divide(len(data), count(ncol)))
    height = count(nrow)
    width = count(np.ceil(np.divide(len(data), height)) if ncol is None else ncol)
    if not len(data) or count(height * width) % len(data):
        raise FormulaError(f"has {len(data)} values for {height} × {width} cells")
    order: Any = "C" if single(byrow) else "F"
    return np.resize(data, height * width).reshape(height, width, order=order)


def _diag(x: Any = 1.0, nrow: Any = None, ncol: Any = None) -> Array:
    has_size = nrow is not None or ncol is not None
    if np.ndim(x) == 2 and not has_size:
        return np.diagonal(x)
    if np.ndim(x) == 2 or (has_size and nrow is None):
        raise FormulaError("takes a size only as nrow, with a vector")
    if np.size(x) == 1 and not has_size:
        x, nrow = 1.0, single(x)
    height = count(np.size(x) if nrow is None else nrow)
    width = height if ncol is None else count(ncol)
    count(height * width)
    if np.size(x) not in (1, min(height, width)):
        raise FormulaError(f"has {np.size(x)} values for a diagonal of {min(height, width)}")
    matrix = np.zeros((height, width), bool if are_flags(x) else float)
    np.fill_diagonal(matrix, numbers(x))
    return matrix


def _transposed(x: Any) -> Array:
    return np.atleast_2d(plain(x)) if np.ndim(x) < 2 else np.transpose(x)


def _cbind(*parts: Any) -> Array:
    arrays = [np.atleast_1d(_codes_or_values(part)) for part in parts if part is not None]
    heights = {len(array) for array in arrays if array.shape != (1,)} or {1}
    if len(heights) > 1:
        raise FormulaError("has vectors that differ in length")
    height = heights.pop()
    columns = [np.repeat(array, height) if array.shape == (1,) else array for array in arrays]
    return of_one_type(np.column_stack([column.astype(object) for column in columns]))


def _rbind(*parts: Any) -> Array:
    return _cbind(*(part.T if np.ndim(part) == 2 else part for part in parts)).T


def _paste(*parts: Any, sep: Any = " ") -> Array:
    if not isinstance(separator := np.asarray(sep, object).item(), str):
        raise FormulaError("needs text in sep")
    columns = side_by_side(*map(text, parts))
    return np.array([separator.join(row) for row in zip(*columns, strict=True)], object)


def _unshaped(x: Array) -> Array:
    return flat(x) if np.ndim(x) else x


def _as_numeric(x: Any) -> Array:
    return _unshaped(numbers(_codes_or_values(x)))


def _as_integer(x: Any) -> Array:
    if (np.abs(x := _as_numeric(x)) >= 2**31).any():
        raise FormulaError("has a value beyond R's integers. Use floor")
    return x.astype(np.int64)


# R's functions whose value at one node depends on the other nodes.
#
# Those with ``fitted`` take their mean, break points or levels from those values and apply them to
# x. It is x itself, unless x is new data for a model that has been fitted.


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


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **SUMMARIES,
    **FACTORS,
    "+": _in_turn(np.add),
    "-": _minus,
    "*": _in_turn(np.multiply),
    "/": _in_turn(np.divide),
    "^": _in_turn(np.power),
    "%%": _whole_division(np.mod),
    "%/%": _whole_division(np.floor_divide),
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
    ":": _colon,
    "[": _at,
    "pmin": _parallel(np.minimum),
    "pmax": _parallel(np.maximum),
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
    "as.integer": _as_integer,
    "as.logical": lambda x: _unshaped(numbers(x)) != 0,
    "as.character": lambda x: text(x).reshape(-1 if np.ndim(x) else ()),
    "paste": _paste,
    "paste0": lambda *parts: _paste(*parts, sep=""),
    "c": _c,
    "seq": _seq,
    "seq_len": lambda length_out: np.arange(1, count(length_out) + 1),
    "rep": _rep,
    "matrix": _matrix,
    "diag": _diag,
    "t": _transposed,
    "cbind": _cbind,
    "rbind": _rbind,
}


# From an expression to its value.

_TRUTHS = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
CONSTANTS = _TRUTHS | {"NULL": None, "None": None, "NA": np.nan, "Inf": np.inf, "inf": np.inf}
#: The name under which ``evaluate`` looks up ``network.size(.)``.
SIZE = "network.size(.)"
# A parameter that some functions have here, and that a formula cannot give.
_FITTED = "fitted"


def is_attribute(node: Node) -> bool:
    if node.kind == "attribute":
        return True
    # An attribute may well be called inf or None.
    return node.kind == "name" and node.value not in (*_TRUTHS, "NULL", "NA", "Inf")


def with_attributes(tree: Node, names: Collection[Any]) -> Node:
    """The tree, in which T, F or a variable is an attribute if ``names`` has it, as in R."""
    could_be = tree.kind == "variable" or tree.is_a("name", "T", "F", "True", "False")
    if could_be and tree.value in names:
        return replace(tree, kind="attribute")
    return replace(tree, parts=tuple(with_attributes(part, names) for part in tree.parts))


def attributes_in(tree: Node) -> list[str]:
    names = (part.value for part in tree.descendants() if is_attribute(part))
    return [name for name in dict.fromkeys(names) if name != "."]


def has_summary(tree: Node) -> bool:
    """Whether a value depends on the others that it is computed with, as ``x - mean(x)`` does."""
    return any(map(_is_summary, tree.descendants()))


def _is_summary(node: Node) -> bool:
    if not node.is_a("call", "cut"):
        return node.is_a("call", *SUMMARIES)
    breaks = _arguments(node)[1]["breaks"]
    has_attribute = any(map(is_attribute, breaks.descendants()))
    return has_attribute or np.size(evaluate(breaks, CONSTANTS.get)) == 1


def evaluate(node: Node, look_up: Callable[[str], Any], basis: Basis | None = None) -> Any:
    """An array or a ``pd.Categorical``. ``look_up`` gives the value of a name.

    With a ``basis``, means, break points and levels are those of the data that were fitted.
    """
    if is_attribute(node):
        return look_up(node.value)
    if node.kind == "name":
        return None if node.value == "NULL" else np.array(CONSTANTS[node.value])
    if node.kind == "variable":
        return None if node.given is None else of_one_type(np.array(node.given, object))
    if node.kind == "number":
        return np.array(float(node.value))
    if node.kind == "text":
        return np.array(node.value, object)
    if node.is_a("call", "network.size") and node.compact == SIZE:
        return look_up(SIZE)
    if node.kind == "function" or node.value not in FUNCTIONS:
        hint = suggestion(node.value, [name for name in FUNCTIONS if name[0].isalpha()])
        raise FormulaError(
            f"{node.text!r} cannot be computed. {hint} Or store the result as an attribute."
        )
    positional, named = _arguments(node)
    values = [evaluate(part, look_up, basis) for part in positional]
    options = {name: evaluate(part, look_up, basis) for name, part in named.items()}
    function, basis = FUNCTIONS[node.value], basis or Basis()
    if _FITTED in inspect.signature(function).parameters:
        options[_FITTED] = basis.as_fitted(node.text, options.get("x", values))
    try:
        with np.errstate(all="ignore"):
            result = function(*values, **options)
    except FormulaError as error:
        raise FormulaError(f"{node.text!r} {error}.") from None
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise FormulaError(f"{node.text!r} cannot be computed: {error}.") from None
    if not np.size(result) and all(np.size(x) for x in [*values, *options.values()]):
        raise FormulaError(f"{node.text!r} has no values.")
    if node.value in TOTALS:
        result = basis.as_fitted(node.text, result)
    return result if isinstance(result, pd.Categorical | None) else np.asarray(result)


def _arguments(node: Node) -> tuple[list[Node], dict[str, Node]]:
    if node.kind != "call":
        return list(node.parts), {}
    if node.value == "poly" and {"r", "ra"} & set(node.keywords):
        raise node.error("Write raw in full. R takes any other name for more data.")
    signature = inspect.signature(FUNCTIONS[node.value])
    parameters = [p for p in signature.parameters.values() if p.name != _FITTED]
    if parameters[0].kind != inspect.Parameter.VAR_POSITIONAL:
        return [], matched(node, parameters)
    # A function of any number of parts takes its options by their full names.
    options = {r_name(p.name): p.name for p in parameters[1:]}
    parts, named = [], {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword and r_name(keyword) in options:
            named[options[r_name(keyword)]] = part
        else:
            check_part_name(node, keyword)
            parts.append(part)
    return parts, named


def check_part_name(node: Node, keyword: str | None) -> None:
    """Only in cbind and its like may parts have names, and not those of R's own options."""
    is_option = keyword in ("recursive", "use.names", "deparse.level")
    if keyword and (is_option or node.value not in ("c", "list", "cbind", "rbind")):
        raise node.error(f"{node.value} has no argument {keyword!r} here.")
