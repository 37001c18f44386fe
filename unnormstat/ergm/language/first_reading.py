"""How the first release read what has since been corrected, for the fits that it saved.

Each function takes something as it is read today. It comes back unchanged unless the network has
``old_readings``, where any difference is then put on record.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.levels import ALL_BUT_FIRST
from unnormstat.ergm.language.summaries import SUMMARIES
from unnormstat.ergm.language.syntax import Node

_ORDER_IN_BLOCKS = ("attr", "levels", "levels2", "b1levels", "b2levels")


def level_order(
    network: Network, name: str, levels: list[Any], stated: Mapping[Any, int]
) -> list[Any]:
    """Text went by the code points of its lower case."""
    if network.old_readings is None:
        return levels
    old = sorted(levels, key=lambda level: (stated.get(level, len(stated)), _collation(level)))
    if old != levels:
        network.old_readings.append(f"the levels of {name} now have R's order")
    return old


def _collation(level: Any) -> tuple[Any, ...]:
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    return (1, str(level).casefold(), str(level).swapcase())


def pools(network: Network, tree: Node, nodes: Array, found: list[Array]) -> list[Array]:
    """An expression saw only the mode that it was for."""
    if network.old_readings is None:
        return found
    has_summary = any(part.is_a("call", *SUMMARIES) for part in tree.descendants())
    if has_summary and sum(map(len, found)) > len(nodes):
        network.old_readings.append(f"{tree.compact} now takes in both modes")
    return [nodes]


def expression(network: Network, tree: Node) -> Node:
    """NA, Inf and NULL named attributes, except in the values after ``%in%``."""
    if network.old_readings is None:
        return tree
    if tree.is_a("name", "NA", "Inf", "NULL"):
        network.old_readings.append(f"{tree.value} is now R's constant, not an attribute")
        return replace(tree, kind="attribute")
    if tree.is_a("binary", "%in%"):
        return replace(tree, parts=(expression(network, tree.parts[0]), tree.parts[1]))
    return replace(tree, parts=tuple(expression(network, part) for part in tree.parts))


def side_of_mm(network: Network, side: Any, name: str) -> Any:
    """Text on one side was a constant. Today it is the attribute with this name."""
    if network.old_readings is None:
        return name
    network.old_readings.append(f"{name!r} in mm now names an attribute")
    return side


def levels_beside_base(network: Network, levels: Any, base: Any) -> Any:
    """A -1 that was written out gave way to ``base``, as the default does."""
    if network.old_readings is None or levels is ALL_BUT_FIRST or levels != -1 or base == 1:
        return levels
    network.old_readings.append("base= now gives way to a -1 in levels=, levels2= or nodes=")
    return ALL_BUT_FIRST


def constraint(network: Network, call: Node) -> Node:
    """``blocks`` took its unnamed arguments in another order."""
    if network.old_readings is None or not call.is_a("call", "blocks"):
        return call
    unfilled = (name for name in _ORDER_IN_BLOCKS if name not in call.keywords)
    keywords = tuple(keyword or next(unfilled, None) for keyword in call.keywords)
    if set(keywords) - {"attr", *call.keywords}:
        network.old_readings.append("blocks now takes unnamed arguments in statnet's order")
    return replace(call, keywords=keywords)


def notes(network: Network) -> list[str]:
    if not network.old_readings:
        return []
    return [
        "This model is read as in the earlier release that fitted it. That reading has been "
        f"corrected to agree with R: {'; '.join(dict.fromkeys(network.old_readings))}. To get the "
        "corrected model, build it again with ERGM(...) and refit."
    ]
