"""Matches the arguments of a call in a formula to those of the function that builds it."""

import inspect
from collections.abc import Callable
from typing import Any

from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.ergm.language.arguments import value_of
from unnormstat.ergm.language.syntax import Node


def r_name(name: str) -> str:
    """R's dotted argument names have underscores in Python, and so do Python's reserved words."""
    return name.rstrip("_").replace("_", ".")


def matched(node: Node, parameters: list[inspect.Parameter]) -> dict[str, Node]:
    """The call's arguments by parameter: first those with names, then the rest in order."""
    valid = {r_name(parameter.name): parameter.name for parameter in parameters}
    arguments = {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is not None:
            if (key := r_name(keyword)) not in valid:
                raise node.error(
                    f"{node.value} has no argument {keyword!r}. {suggestion(key, valid)}"
                )
            if valid[key] in arguments:
                raise part.error(f"{keyword!r} is given twice.")
            arguments[valid[key]] = part
    unfilled = [parameter for parameter in parameters if parameter.name not in arguments]
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is None:
            if not unfilled or unfilled[0].kind == inspect.Parameter.KEYWORD_ONLY:
                raise part.error(f"{node.value} takes no further argument without a name.")
            arguments[unfilled.pop(0).name] = part
    if absent := [r_name(p.name) for p in unfilled if p.default is inspect.Parameter.empty]:
        raise node.error(f"{node.value} needs the argument {quoted(absent)}.")
    return arguments


def call(builder: Callable[..., Any], node: Node, first: Any) -> Any:
    """Call a builder with ``first`` and the node's arguments. Its complaints point at the node."""
    parameters = list(inspect.signature(builder).parameters.values())[1:]
    arguments = {name: value_of(part) for name, part in matched(node, parameters).items()}
    try:
        return builder(first, **arguments)
    except (FormulaError, DataError) as error:
        raise type(error)(node.pointing(f"In {node.value}: {error}")) from None
