"""Operators over the networks of a list, or over the transitions of a series.

They follow Krivitsky, Coletti and Hens (2023) and Krivitsky and Handcock (2014).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.graph.views import DIFFERENCE, GIVEN, INTERSECTION, UNION, View
from unnormstat.ergm.language.arguments import Expression, check_width, number, shown
from unnormstat.ergm.language.designs import design_for, for_networks, numbers_for_networks
from unnormstat.ergm.language.expressions import attributes_in
from unnormstat.ergm.language.levels import select
from unnormstat.ergm.language.vectors import are_flags
from unnormstat.ergm.terms.base import Dependent, Dyadic, constant, with_exceptions
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, enter
from unnormstat.ergm.terms.derived import Lens, combined, on_view
from unnormstat.ergm.terms.forms import DyadForm, places_in
from unnormstat.ergm.terms.registry import operator

#: The sign, on each view, of a dyad that was not tied before and of one that was.
_SIGNS = {UNION: (1.0, 0.0), INTERSECTION: (0.0, 1.0), DIFFERENCE: (1.0, -1.0)}


@dataclass(frozen=True)
class _Design:
    #: What goes before a statistic's name, for each column but an offset, which is the last.
    prefixes: list[str]
    #: A row for each network.
    matrix: Array

    @property
    def has_offset(self) -> bool:
        return self.matrix.shape[1] > len(self.prefixes)


def _subset(scope: Scope, subset: Any) -> Array:
    """The positions of the chosen networks."""
    positions = np.arange(len(scope.numbers))
    is_condition = subset is True or subset is None
    if isinstance(subset, Expression):
        values = np.asarray(for_networks(scope, subset.tree, positions))
        is_condition = are_flags(values) and bool(attributes_in(subset.tree) or values.size == 1)
        subset = values.tolist()
    if scope.basis.is_for_new_data:
        if not is_condition:
            raise FormulaError(
                "subset gives positions, which say nothing of other networks. Write it as a "
                "condition on time, such as ~.TimeID >= 2."
            )
        if subset is not None and not np.any(subset):
            return positions[:0]
    return np.sort(select(positions.tolist(), subset, "networks"))


def _design(scope: Scope, name: str, lm: Any, subset: Any, offset: Any, label: Any) -> _Design:
    if not isinstance(lm, Expression | None):
        raise FormulaError(f"lm must be a formula such as ~log(n), not {shown(lm)}.")
    if not isinstance(label, str | None):
        raise FormulaError(f"label must be text in quotes, not {shown(label)}.")
    rows, offsets = _subset(scope, subset), list[Array]()
    names, columns = ["1"], np.ones((len(rows), 1))
    if lm is not None:
        names, columns, offsets = design_for(scope, lm.tree, rows)
    if isinstance(offset, Expression):
        offsets.append(numbers_for_networks(scope, offset.tree, rows))
    elif number("offset", offset):
        offsets.append(np.full(len(rows), offset))
    if offsets:
        columns = np.column_stack([columns, np.sum(offsets, axis=0)])
    if not columns.shape[1]:
        raise FormulaError("lm gives no columns.")
    matrix = np.zeros((len(scope.numbers), columns.shape[1]))
    matrix[rows] = columns
    opening = f"{name}(" if label is None else f"{name}({label},"
    return _Design([f"{opening}{column})~" for column in names], matrix)


def _spread(
    scope: Scope, term: BoundTerm, design: _Design, sign: float, first: int
) -> BoundTerm:
    """Each coefficient of a term becomes one for each column of the design. A decay is shared."""

    def named(names: list[str]) -> list[str]:
        spread = []
        for k, name in enumerate(names, first):
            spread += [prefix + name for prefix in design.prefixes]
            spread += [f"offset{k}"] if design.has_offset else []
        return spread

    width, size = design.matrix.shape[1], len(term.block.names)
    check_width(size * width)
    if width > 1 and not np.isnan(term.stated).all():
        raise FormulaError("Offset() goes around this operator, to give each column its value.")
    names = named(term.block.names)
    block = combined(scope, [term.block], sign * np.eye(size), design.matrix, names)
    repeats = np.full(len(term.stated), width)
    if isinstance(block, Dependent) and (decay := block.decay):
        shared = "".join(design.prefixes[:1]) + decay.names[-1]
        block = replace(block, decay=replace(decay, names=[*named(decay.names[:-1]), shared]))
        repeats[-1] = 1
    is_offset, stated = np.repeat(term.is_offset, repeats), np.repeat(term.stated, repeats)
    if design.has_offset:
        places = (np.cumsum(repeats) - 1)[: -1 if term.decay else None]
        is_offset[places], stated[places] = True, 1.0
    return BoundTerm(block, is_offset, stated, term.source)


def _since_previous(scope: Scope, rule: int) -> Lens:
    previous = np.asarray(scope.root.previous)
    view = View(rule, scope.n, scope.n_first, scope.is_directed, previous=previous)

    if_new, if_old = _SIGNS[rule]

    def signs(i: Array, j: Array) -> Array:
        return np.where(places_in(previous, scope.sites_at(i, j)) < len(previous), if_old, if_new)

    mask = with_exceptions(constant("", if_new), signs, previous, scope.n)
    return Lens(view, replace(scope, is_whole=False), mask)


def _across(
    name: str,
    rule: int,
    scope: Scope,
    formula: Any,
    lm: Any = None,
    subset: Any = True,
    *,
    offset: Any = 0,
    label: Any = None,
) -> Operation:
    scope = replace(scope, is_each_apart=True)
    if name != "N" and (scope.root.previous is None or not scope.is_whole):
        raise FormulaError(
            "this is for a series of networks, in a TERGM. It cannot stand inside F, S, Symmetrize "
            "or another operator on transitions: put it outside."
        )
    design = _design(scope, name, lm, subset, offset, label)
    lens = None if rule == GIVEN else _since_previous(scope, rule)
    sign = -1.0 if name == "Diss" else 1.0

    def wrap(terms: list[BoundTerm]) -> list[BoundTerm]:
        if lens is not None:
            terms = _with_blocks(terms, [on_view(scope, term.block, lens) for term in terms])
        firsts = np.cumsum([1, *(len(term.block.names) for term in terms)]).tolist()
        return [_spread(scope, t, design, sign, k) for t, k in zip(terms, firsts, strict=False)]

    return Operation([enter(scope if lens is None else lens.scope, formula)], wrap)


for _name, _rule, _description in (
    ("N", GIVEN, "The terms summed over the networks, times each column of the design ``lm``."),
    ("Cross", GIVEN, "The terms on each network of a series after the first."),
    ("Form", UNION, "The terms on the ties that are in a network or in the one before it."),
    ("Persist", INTERSECTION, "The terms on the ties that a network keeps from the one before."),
    ("Diss", INTERSECTION, "Minus ``Persist``, so that a higher coefficient means more loss."),
    ("Change", DIFFERENCE, "The terms on the dyads that differ from the network before."),
):
    _build = partial(_across, _name, _rule)
    _build.__doc__, _build.__module__ = _description, __name__
    operator(_name)(_build)
