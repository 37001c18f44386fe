"""The values of a term's arguments, and the checks that terms apply to them."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.errors import FormulaError, listing, quoted
from unnormstat.ergm.language.syntax import Node, number_text

MAX_VALUES = 10_000
MAX_STATISTICS = 2_000

_TRUTHS = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
CONSTANTS = _TRUTHS | {"NULL": None, "None": None, "NA": np.nan, "Inf": np.inf, "inf": np.inf}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}


@dataclass(frozen=True)
class AsIs:
    """R's ``I()``: these are levels themselves, not their positions."""

    values: list[Any]


@dataclass(frozen=True)
class Symbol:
    """A bare name, such as a covariate's."""

    name: str


@dataclass(frozen=True)
class Expression:
    """A one-sided formula over node attributes, such as ``~log(wealth)``."""

    tree: Node


@dataclass(frozen=True)
class TwoSided:
    """A formula such as ``Grade ~ Sex``."""

    left: Expression
    right: Expression


def value_of(node: Node) -> Any:
    """An argument as a Python value: a scalar, a list, or one of the classes above."""
    if node.kind == "number":
        return float(node.value)
    if node.kind == "text":
        return node.value
    if node.kind == "name":
        return CONSTANTS.get(node.value, Symbol(node.value))
    if node.is_a("unary", "~"):
        return Expression(node.parts[0])
    if node.is_a("binary", "~"):
        return TwoSided(*map(Expression, node.parts))
    if node.is_a("unary", "-") and node.parts[0].is_a("name", "LARGEST", "SMALLEST"):
        return Symbol(f"-{node.parts[0].value}")
    values = [value_of(part) for part in node.parts]
    if node.is_a("call", "c", "I"):
        joined = [item for value in values for item in as_list(value)]
        if len(joined) > MAX_VALUES:
            raise node.error(f"A vector may have at most {MAX_VALUES:,} values.")
        return AsIs(joined) if node.value == "I" else joined
    return _computed(node, values)


def _computed(node: Node, values: list[Any]) -> Any:
    is_function = node.is_a("call", *FUNCTIONS) and len(values) == 1
    if not (is_function or (node.kind != "call" and node.value in (*ARITHMETIC, ":"))):
        raise node.error(f"{node.value!r} cannot be used in an argument.")
    if not all(isinstance(item, Real) for value in values for item in as_list(value)):
        raise node.error(f"{node.value!r} needs numbers.")
    if node.value == ":":
        first, last = values
        if isinstance(first, list) or isinstance(last, list) or not abs(last - first) < MAX_VALUES:
            raise node.error(
                f"A range runs between two numbers, over at most {MAX_VALUES:,} values."
            )
        return (first + np.copysign(np.arange(abs(last - first) // 1 + 1), last - first)).tolist()
    arrays = [np.asarray(value, float) for value in values]
    if len({array.shape for array in arrays} - {()}) > 1:
        raise node.error("These vectors differ in length.")
    with np.errstate(all="ignore"):
        if is_function:
            return FUNCTIONS[node.value](arrays[0]).tolist()
        total = np.zeros(()) if node.kind == "unary" else arrays.pop(0)
        for array in arrays:
            total = ARITHMETIC[node.value](total, array)
    return total.tolist()


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise FormulaError(f"{name} must be TRUE or FALSE, not {shown(value)}.")
    return bool(value)


def number(name: str, value: Any, least: float = -np.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(value) and value >= least):
        bound = f" of at least {least:g}" if np.isfinite(least) else ""
        raise FormulaError(f"{name} must be a number{bound}, not {shown(value)}.")
    return float(value)


def whole_numbers(name: str, value: Any, least: int = 0) -> list[int]:
    items = as_list(value)
    is_whole = (
        isinstance(x, Real)
        and not isinstance(x, bool)
        and least <= float(x) < 2**31
        and x == int(float(x))
        for x in items
    )
    if not items or not all(is_whole):
        raise FormulaError(f"{name} must be whole numbers of at least {least}, not {shown(value)}.")
    return [int(item) for item in items]


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """The choice that the value spells, in any case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise FormulaError(f"{name} must be one of {quoted(choices)}, in quotes, not {shown(value)}.")


def check_width(count: int) -> None:
    if count > MAX_STATISTICS:
        raise FormulaError(
            f"This makes {count:,} statistics; the limit is {MAX_STATISTICS:,}. Use fewer values "
            "or levels."
        )


def shown(value: Any) -> str:
    """An argument, for a message."""
    if isinstance(value, list | AsIs):
        return listing(map(shown, value.values if isinstance(value, AsIs) else value)) or "nothing"
    if isinstance(value, Expression | TwoSided):
        return "a formula"
    return repr(value) if isinstance(value, str) else getattr(value, "name", r_text(value))


def r_text(value: Any) -> str:
    """A value as R prints it inside a statistic's name."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    return number_text(value) if isinstance(value, float | np.floating) else str(value)
