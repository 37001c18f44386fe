"""Computes an attribute from others, as in ``~log(wealth)``. Only what is listed here runs."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.language.arguments import ARITHMETIC, CONSTANTS, FUNCTIONS, value_of
from unnormstat.ergm.language.syntax import Node

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "floor": np.floor,
    "ceiling": np.ceil,
    "round": np.round,
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda x: _sd(x),
    "scale": lambda x: (x - np.mean(x)) / _sd(x),
    "as.numeric": np.asarray,
    "as.integer": np.trunc,
    "!": np.logical_not,
}
_ON_TWO_NUMBERS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    "%%": np.mod,
    "%/%": np.floor_divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
_UNCHANGED = ("I", "factor", "as.factor")


def evaluate(node: Node, column: Callable[[str], list[Any]]) -> Array:
    """A value for each node, or one for all. ``column`` gives an attribute's values."""
    if node.kind == "name" and not isinstance(CONSTANTS.get(node.value), bool):
        return np.array(column(node.value), object)
    if node.kind in ("name", "number", "text"):
        return np.array(value_of(node), object)
    if any(node.keywords):
        raise FormulaError(f"{node.value}() takes no named arguments here.")
    if node.is_a("binary", "%in%"):
        values, wanted = evaluate(node.parts[0], column), np.ravel(value_of(node.parts[1]))
        matches = [_equal(node, values, np.array(item, object)) for item in wanted]
        return np.any([np.zeros(values.shape, bool), *matches], axis=0)
    if any(part.is_a("call", "factor", "as.factor") for part in node.parts):
        raise FormulaError("factor() can only be the outermost call. Recode the attribute instead.")
    with np.errstate(all="ignore"):
        return np.asarray(_apply(node, [evaluate(part, column) for part in node.parts]))


def _apply(node: Node, parts: list[Array]) -> Any:
    name = node.value
    if node.is_a("binary", "==", "!="):
        return _equal(node, *parts) == (name == "==")
    if name in _UNCHANGED and len(parts) == 1:
        return parts[0]
    if name == "ifelse" and len(parts) == 3:
        return np.where(_numbers(node, parts[0]), *(part.astype(object) for part in parts[1:]))
    if name in _ON_NUMBERS and len(parts) == 1:
        return _ON_NUMBERS[name](_numbers(node, parts[0]))
    if node.is_a("unary", "+", "-"):
        parts = [np.zeros(()), *parts]
    if name in _ON_TWO_NUMBERS and len(parts) > 1:
        total, *others = (_numbers(node, part) for part in parts)
        for other in others:
            total = _ON_TWO_NUMBERS[name](total, other)
        return total
    known = [
        key for key in (*_ON_NUMBERS, *_ON_TWO_NUMBERS, *_UNCHANGED, "ifelse") if key[0].isalpha()
    ]
    hint = "It has the wrong number of arguments." if name in known else suggestion(name, known)
    raise FormulaError(
        f"{node.text!r} cannot be computed. {hint} Or store the result as a node attribute."
    )


def _sd(x: Array) -> Any:
    return np.sqrt(np.sum((x - np.mean(x)) ** 2) / np.float64(x.size - 1))


def _is_number(values: Array) -> Array:
    return np.array([isinstance(value, Real | np.bool_) for value in values.flat])


def _numbers(node: Node, values: Array) -> Array:
    if not _is_number(values).all():
        odd = values.ravel()[~_is_number(values)].tolist()[0]
        raise FormulaError(f"{node.text!r} needs numbers, not {odd!r}.")
    numbers = values.astype(float)
    if np.isnan(numbers).any():
        raise FormulaError(f"Part of {node.text!r} is undefined for some nodes.")
    return numbers


def _equal(node: Node, left: Array, right: Array) -> Array:
    if len({*_is_number(left), *_is_number(right)}) > 1:
        raise FormulaError(f"{node.text!r} compares text with a number.")
    return np.asarray(left.astype(object) == right.astype(object), bool)
