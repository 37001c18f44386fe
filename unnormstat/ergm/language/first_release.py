"""How the first release read what has since been corrected. Only its saved fits are read so."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.language.attributes import ALL_BUT_FIRST
from unnormstat.ergm.language.expressions import SUMMARIES
from unnormstat.ergm.language.scope import Dialect
from unnormstat.ergm.language.syntax import Node

_ORDER_IN_BLOCKS = ("attr", "levels", "levels2", "b1levels", "b2levels")


class FirstRelease(Dialect):
    """It puts on record whatever it reads otherwise than is done today."""

    pools_levels_of_mm = False

    def __init__(self) -> None:
        self._differences: list[str] = []

    def level_order(self, name: str, levels: list[Any], stated: Mapping[Any, int]) -> list[Any]:
        """Text went by the code points of its lower case."""
        old = sorted(levels, key=lambda level: (stated.get(level, len(stated)), _collation(level)))
        if old != levels:
            self._differences.append(f"the levels of {name} now have R's order")
        return old

    def pool(self, tree: Node, nodes: Array, pool: Array) -> Array:
        """An expression saw only the mode that it was for."""
        has_summary = any(part.is_a("call", *SUMMARIES) for part in tree.descendants())
        if has_summary and len(pool) > len(nodes):
            self._differences.append(f"{tree.compact} now takes in both modes")
        return nodes

    def expression(self, tree: Node) -> Node:
        """NA, Inf and NULL named attributes, except in the values after ``%in%``."""
        if tree.is_a("name", "NA", "Inf", "NULL"):
            self._differences.append(f"{tree.value} is now R's constant, not an attribute")
            return replace(tree, kind="attribute")
        if tree.is_a("binary", "%in%"):
            return replace(tree, parts=(self.expression(tree.parts[0]), tree.parts[1]))
        return replace(tree, parts=tuple(self.expression(part) for part in tree.parts))

    def side_of_mm(self, side: Any, name: str) -> Any:
        """Text on one side was a constant. Today it is the attribute with this name."""
        self._differences.append(f"{name!r} in mm now names an attribute")
        return side

    def levels_beside_base(self, levels: Any, base: Any) -> Any:
        """A -1 that was written out gave way to ``base``, as the default does."""
        if levels is ALL_BUT_FIRST or levels != -1 or base == 1:
            return levels
        self._differences.append("base= now gives way to a -1 in levels=, levels2= or nodes=")
        return ALL_BUT_FIRST

    def constraint(self, call: Node) -> Node:
        """``blocks`` took its unnamed arguments in another order."""
        if not call.is_a("call", "blocks"):
            return call
        unfilled = (name for name in _ORDER_IN_BLOCKS if name not in call.keywords)
        keywords = tuple(keyword or next(unfilled, None) for keyword in call.keywords)
        if set(keywords) - {"attr", *call.keywords}:
            self._differences.append("blocks now takes unnamed arguments in statnet's order")
        return replace(call, keywords=keywords)

    def notes(self) -> list[str]:
        if not self._differences:
            return []
        return [
            "This model is read as in the earlier release that fitted it. That reading has been "
            f"corrected to agree with R: {'; '.join(dict.fromkeys(self._differences))}. To get the "
            "corrected model, build it again with ERGM(...) and refit."
        ]


def _collation(level: Any) -> tuple[Any, ...]:
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    return (1, str(level).casefold(), str(level).swapcase())
