"""Matches the arguments of a call in a formula to those of the function that builds it."""

import inspect

from unnormstat.core.errors import quoted, suggestion
from unnormstat.ergm.language.syntax import Node

_NEWER = {"alpha": "decay", "attrname": "attr", "b1attrname": "b1attr", "b2attrname": "b2attr"}


def r_name(name: str) -> str:
    """R's dotted argument names have underscores in Python, and so do Python's reserved words."""
    return name.rstrip("_").replace("_", ".")


def _completed(node: Node, keyword: str, valid: list[str]) -> str:
    key = r_name(keyword)
    fitting = [key] if key in valid else [name for name in valid if name.startswith(key)]
    if not fitting and (newer := _NEWER.get(key)) in valid:
        raise node.error(f"{key}= is an older name of statnet's. Write {newer}= in its place.")
    if not fitting:
        raise node.error(f"{node.value} has no argument {keyword!r}. {suggestion(key, valid)}")
    if len(fitting) > 1:
        raise node.error(f"{keyword!r} could be short for any of {quoted(fitting)}.")
    return fitting[0]


def matched(node: Node, parameters: list[inspect.Parameter]) -> dict[str, Node]:
    """The call's arguments by parameter: first those with names, then the rest in order.

    As in R, a name may be cut short for as long as it fits only one parameter.
    """
    valid = {r_name(parameter.name): parameter.name for parameter in parameters}
    arguments = {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is not None:
            key = _completed(node, keyword, list(valid))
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
