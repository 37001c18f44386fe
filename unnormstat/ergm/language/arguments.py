"""The values of a term's arguments, and the checks that terms apply to them."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, listing, quoted
from unnormstat.ergm.language.expressions import CONSTANTS, check_part_name, evaluate
from unnormstat.ergm.language.syntax import Node, matched, parse, r_text, right_side
from unnormstat.ergm.language.vectors import MAX_VALUES

MAX_STATISTICS = 2_000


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


@dataclass(frozen=True)
class RFunction:
    """R's ``function(argument) body``."""

    argument: str
    body: Node


@dataclass(frozen=True)
class RMatrix:
    cells: Array


@dataclass(frozen=True)
class BySize:
    """statnet's ``LARGEST(count)`` or ``SMALLEST(count)``, with or without a minus sign."""

    is_largest: bool
    count: int = 1
    is_dropped: bool = False


@dataclass(frozen=True)
class Collapsed:
    """statnet's ``COLLAPSE_SMALLEST``: an attribute with its rarest levels merged."""

    attr: Any
    count: int
    into: Any


def read_variables(given: Any) -> dict[str, Any] | None:
    """The user's ``variables``, as plain values and lists that later changes cannot reach."""
    if not isinstance(given, Mapping | None):
        raise FormulaError("variables must map each name in the formula to its value.")
    if odd := [name for name in given or () if not isinstance(name, str) or name in CONSTANTS]:
        raise FormulaError(f"A variable cannot be called {quoted(odd)}.")
    return {name: _plain_value(name, x) for name, x in given.items()} if given else None


def _plain_value(name: str, value: Any) -> Any:
    if value is None:
        return None
    is_plain = isinstance(value, str | Real | np.bool_ | list | tuple | range | np.ndarray)
    cells = np.array(value if is_plain else None, object)
    items = [x.item() if isinstance(x, np.generic) else x for x in cells.ravel()]
    if (
        cells.ndim > 2
        or cells.size > MAX_VALUES
        or not all(isinstance(x, str | Real) for x in items)
    ):
        raise FormulaError(
            f"Variable {name!r} must be a number, text or a flag, or a list or matrix of at most "
            f"{MAX_VALUES:,} of those. Values for dyads go in covariates=, and values for nodes in "
            "their attributes."
        )
    items = [x if isinstance(x, str | bool) else float(x) for x in items]
    return np.array(items, object).reshape(cells.shape).tolist()


def with_variables(tree: Node, variables: Mapping[str, Any]) -> Node:
    """The tree, in which the names of ``variables`` have their values."""
    if tree.kind == "name" and tree.value in variables:
        return replace(tree, kind="variable", given=variables[tree.value])
    if tree.kind == "function":
        variables = {name: x for name, x in variables.items() if name != tree.value}
    return replace(tree, parts=tuple(with_variables(part, variables) for part in tree.parts))


def read_formula(text: str, variables: Mapping[str, Any] | None) -> Node:
    return with_variables(right_side(parse(text)), variables or {})


def arguments_of(builder: Callable[..., Any], node: Node) -> dict[str, Any]:
    parameters = list(inspect.signature(builder).parameters.values())[1:]
    return {name: value_of(part) for name, part in matched(node, parameters).items()}


def call(builder: Callable[..., Any], node: Node, first: Any) -> Any:
    """Call a builder with ``first`` and the node's arguments. Its complaints point at the node."""
    arguments = arguments_of(builder, node)
    try:
        return builder(first, **arguments)
    except (FormulaError, DataError) as error:
        raise node.blamed(error, f"In {node.value}: ") from None


def value_of(node: Node) -> Any:
    """An argument as a Python value: a scalar, a list, or one of the classes above."""
    if node.value in _LEVEL_HELPERS and node.kind in ("name", "call"):
        return call(_LEVEL_HELPERS[node.value], node, node.value)
    if node.kind == "name":
        return CONSTANTS.get(node.value, Symbol(node.value))
    if node.kind == "function":
        return RFunction(node.value, node.parts[0])
    if node.is_a("binary", "[") and node.parts[0].kind == "name":
        return Symbol(node.compact)
    if node.is_a("unary", "~"):
        return Expression(node.parts[0])
    if node.is_a("binary", "~"):
        return TwoSided(*map(Expression, node.parts))
    if node.is_a("unary", "-") and node.parts[0].compact.startswith(("LARGEST", "SMALLEST")):
        levels = value_of(node.parts[0])
        if isinstance(levels, BySize):
            return replace(levels, is_dropped=True)
    if node.is_a("call", "c", "list", "I"):
        for keyword in node.keywords if node.value != "I" else ():
            check_part_name(node, keyword)
        parts = [value_of(part) for part in node.parts]
        parts = [x.cells.ravel("F").tolist() if isinstance(x, RMatrix) else x for x in parts]
        joined = [item for part in parts if part is not None for item in as_list(part)]
        if len(joined) > MAX_VALUES:
            raise node.error(f"A vector may have at most {MAX_VALUES:,} values.")
        return AsIs(joined) if node.value == "I" else joined
    try:
        value = np.asarray(evaluate(node, _constant))
    except FormulaError as error:
        raise node.blamed(error) from None
    return RMatrix(value) if value.ndim == 2 else value.tolist()


def _constant(name: str) -> Array:
    if name not in CONSTANTS:
        raise FormulaError(f"{name} has no value here. Write the value, or pass it in variables=.")
    return np.array(CONSTANTS[name])


def _by_size(name: str, l: Any = 1) -> BySize:  # noqa: E741
    return BySize(name == "LARGEST", whole_numbers("the count", [l], least=1)[0])


def _collapsed(name: str, object: Any, n: Any, into: Any) -> Collapsed:
    if not isinstance(into, str | float):
        raise FormulaError(f"into must be the name of the merged level, not {shown(into)}.")
    return Collapsed(object, whole_numbers("n", [n], least=1)[0], into)


_LEVEL_HELPERS: dict[str, Callable[..., Any]] = {
    "LARGEST": _by_size,
    "SMALLEST": _by_size,
    "COLLAPSE_SMALLEST": _collapsed,
}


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
    if isinstance(value, RFunction):
        return "a function"
    if isinstance(value, Symbol):
        return f"{value.name}, which is not in variables="
    if isinstance(value, RMatrix | BySize | Collapsed):
        return "a matrix" if isinstance(value, RMatrix) else "a helper for levels"
    return repr(value) if isinstance(value, str) else r_text(value)
