"""Computes an expression, such as ``log(wealth)``. Only what ``functions`` lists can run."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.language.functions import FUNCTIONS, SUMMARIES, TOTALS
from unnormstat.ergm.language.scope import Basis
from unnormstat.ergm.language.syntax import Node, matched, r_name
from unnormstat.ergm.language.vectors import of_one_type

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
