"""Computes an expression, such as ``log(wealth)``. Only what ``functions`` lists can run."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.language.calls import matched
from unnormstat.ergm.language.functions import FUNCTIONS
from unnormstat.ergm.language.syntax import Node

_TRUTHS = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
CONSTANTS = _TRUTHS | {"NULL": None, "None": None, "NA": np.nan, "Inf": np.inf, "inf": np.inf}
#: The name under which ``evaluate`` looks up ``network.size(.)``.
SIZE = "network.size(.)"


def is_variable(node: Node) -> bool:
    if node.kind == "attribute":
        return True
    # An attribute may well be called inf or None.
    return node.kind == "name" and node.value not in (*_TRUTHS, "NULL", "NA", "Inf")


def evaluate(node: Node, look_up: Callable[[str], Any]) -> Any:
    """An array or a ``pd.Categorical``. ``look_up`` gives the value of a name."""
    if is_variable(node):
        return look_up(node.value)
    if node.kind == "name":
        return None if node.value == "NULL" else np.array(CONSTANTS[node.value])
    if node.kind == "number":
        return np.array(float(node.value))
    if node.kind == "text":
        return np.array(node.value, object)
    if node.is_a("call", "network.size") and node.compact == SIZE:
        return look_up(SIZE)
    if node.value not in FUNCTIONS:
        hint = suggestion(node.value, [name for name in FUNCTIONS if name[0].isalpha()])
        raise FormulaError(
            f"{node.text!r} cannot be computed. {hint} Or store the result as an attribute."
        )
    positional, named = _arguments(node)
    values = [evaluate(part, look_up) for part in positional]
    options = {name: evaluate(part, look_up) for name, part in named.items()}
    try:
        with np.errstate(all="ignore"):
            result = FUNCTIONS[node.value](*values, **options)
    except FormulaError as error:
        raise FormulaError(f"{node.text!r} {error}.") from None
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise FormulaError(f"{node.text!r} cannot be computed: {error}.") from None
    return result if isinstance(result, pd.Categorical) else np.asarray(result)


def _arguments(node: Node) -> tuple[list[Node], dict[str, Node]]:
    if node.kind != "call":
        return list(node.parts), {}
    parameters = inspect.signature(FUNCTIONS[node.value]).parameters
    if "parts" not in parameters:
        return [], matched(node, list(parameters.values()))
    # A function of any number of parts takes its options by their full names. Only in cbind and
    # its like may the parts have names too.
    arguments = list(zip(node.keywords, node.parts, strict=True))
    named = {key: part for key, part in arguments if key and key in parameters}
    others = [key for key in node.keywords if key and key not in named]
    if others and node.value not in ("c", "cbind", "rbind"):
        raise FormulaError(f"{node.value} has no argument {others[0]!r} here.")
    return [part for key, part in arguments if key not in named], named
