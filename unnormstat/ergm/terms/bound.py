"""A term once it has met its network and its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import Expression, shown
from unnormstat.ergm.language.syntax import Node, parse, right_side
from unnormstat.ergm.terms.base import Block, Decay, Dependent


@dataclass(frozen=True)
class BoundTerm:
    """A block of statistics, and how its parameters are treated."""

    block: Block
    #: Marks the parameters that are held fixed.
    is_offset: Array
    #: The value that the formula gives each of those, or NaN if ``offset_coef`` is to give it.
    stated: Array
    #: The text that made it. Two statistics with the same name and source are the same.
    source: str = ""

    @classmethod
    def free(cls, block: Block, source: str = "") -> "BoundTerm":
        decay = block.decay if isinstance(block, Dependent) else None
        count = len((decay or block).names)
        return cls(block, np.zeros(count, bool), np.full(count, np.nan), source)

    @property
    def decay(self) -> Decay | None:
        return self.block.decay if isinstance(self.block, Dependent) else None

    @property
    def parameter_names(self) -> list[str]:
        return _marked((self.decay or self.block).names, self.is_offset)

    @property
    def statistic_names(self) -> list[str]:
        names, is_asked = self.block.names, self.is_offset & np.isnan(self.stated)
        return _marked(names, np.full(len(names), is_asked.all()) if self.decay else is_asked)

    def renamed(self, rename: Callable[[str], str]) -> "BoundTerm":
        block = replace(self.block, names=list(map(rename, self.block.names)))
        if isinstance(block, Dependent) and (decay := block.decay):
            block = replace(block, decay=replace(decay, names=list(map(rename, decay.names))))
        return replace(self, block=block)


def _marked(names: list[str], is_offset: Array) -> list[str]:
    return [
        f"offset({name})" if mark else name for name, mark in zip(names, is_offset, strict=True)
    ]


def by_term(terms: Sequence[BoundTerm], values: Array) -> list[Array]:
    """A value for each of the terms' parameters, split among the terms."""
    return np.split(values, np.cumsum([len(term.is_offset) for term in terms])[:-1])


@dataclass(frozen=True)
class Scope:
    """What an operator gets in place of a network: that, and a way to bind the terms inside it."""

    network: Network
    bind_tree: Callable[[Node, Network], list[BoundTerm]]

    def bind(self, formula: Any, network: Network | None = None) -> list[BoundTerm]:
        if isinstance(formula, str):
            formula = Expression(right_side(parse(formula)))
        if not isinstance(formula, Expression):
            raise FormulaError(f"Write terms after a tilde, as in ~edges; not {shown(formula)}.")
        return self.bind_tree(formula.tree, network or self.network)
