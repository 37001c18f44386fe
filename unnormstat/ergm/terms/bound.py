"""A term once it has met its network and its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.arguments import Expression, read_formula, shown
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node
from unnormstat.ergm.terms.base import Block, Decay, Dependent
from unnormstat.ergm.terms.transforms import Transform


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
    #: In a valued model: for a dyadic block, the transform of each statistic; for a dependent one
    #: of binary models, the one that says which counts are ties.
    transforms: Sequence[Transform] = ()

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
class Inner:
    """A formula inside an operator, and what its terms are to see."""

    tree: Node
    scope: Scope


def enter(scope: Scope, formula: Any) -> Inner:
    if isinstance(formula, str):
        return Inner(read_formula(formula, scope.variables), scope)
    if not isinstance(formula, Expression):
        raise FormulaError(f"Write terms after a tilde, as in ~edges; not {shown(formula)}.")
    return Inner(formula.tree, scope)


@dataclass(frozen=True)
class Operation:
    """What an operator returns. The binder binds the ``inner`` formulas, and calls ``wrap`` with
    the terms of each.
    """

    inner: Sequence[Inner]
    wrap: Callable[..., list[BoundTerm]]
