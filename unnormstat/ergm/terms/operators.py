"""Operators that sum, transform, rename or hold the statistics of their terms."""

from dataclasses import replace
from functools import partial
from collections.abc import Sequence
from unnormstat.ergm.terms.base import Block
from itertools import cycle, islice
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.arguments import (
    AsIs,
    Matrix,
    TwoSided,
    as_list,
    flag,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.levels import select
from unnormstat.ergm.language.vectors import are_numbers
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, enter, by_term
from unnormstat.ergm.terms.derived import combined, through_function
from unnormstat.ergm.terms.plan import EXP, LOG
from unnormstat.ergm.terms.registry import operator

# statnet's stand-in for log 0.
_LOG_OF_ZERO = -(2.0**26)
_POSITIONS = {"(": "{0}({1})", "prepend": "{0}{1}", "append": "{1}{0}", "replace": "{0}"}


def _uncurved(terms: list[BoundTerm]) -> list[BoundTerm]:
    if any(term.decay for term in terms):
        raise FormulaError("its terms cannot have a decay to estimate. Add fixed=TRUE.")
    return terms


def _texts(name: str, value: Any) -> list[str]:
    items = value.values if isinstance(value, AsIs) else as_list(value)
    if not items or not all(isinstance(item, str) for item in items):
        raise FormulaError(f"{name} must be text in quotes, not {shown(value)}.")
    return items


def _weights(given: Any, width: int) -> Array:
    """A row for each sum, from the left side of a formula with this many statistics."""
    if isinstance(given, str):
        is_mean = one_of("A weight in words", given, ("sum", "mean")) == "mean"
        return np.full((1, width), 1 / width if is_mean else 1.0)
    cells = given.cells if isinstance(given, Matrix) else np.array(as_list(given), object)
    if not (are_numbers(cells).all() and np.isfinite(cells.astype(float)).all()):
        raise FormulaError(f"The weights must be finite numbers, not {shown(given)}.")
    if cells.shape[-1] != width and cells.shape != (1,):
        raise FormulaError(f"There are {cells.shape[-1]} weights for {width} statistics.")
    return cells.astype(float) if cells.ndim == 2 else cells.astype(float) * np.eye(width)


@operator("Sum")
def summed(scope: Scope, formulas: Any, label: Any) -> Operation:
    """The sum of a list of formulas, statistic by statistic. A left side weights a formula: with
    numbers, with a matrix that has a row for each result, or with ``'sum'`` or ``'mean'``."""
    given = as_list(formulas) or [None]
    inner = [enter(scope, x.right if isinstance(x, TwoSided) else x) for x in given]
    factors = [value_of(x.left.tree) if isinstance(x, TwoSided) else 1.0 for x in given]
    return Operation(inner, partial(_sum_of, scope, factors, label))


def _sum_of(scope: Scope, factors: list[Any], label: Any, *each: list[BoundTerm]) -> list[BoundTerm]:
    terms = _uncurved([term for own in each for term in own])
    widths = [sum(len(term.block.names) for term in own) for own in each]
    parts = list(map(_weights, factors, widths))
    if len(heights := {len(part) for part in parts}) > 1:
        raise FormulaError(f"the formulas give different numbers of statistics: {sorted(heights)}.")
    if any(term.is_offset.any() for term in terms):
        raise FormulaError("offset() goes around the whole sum.")
    weights, names = np.hstack(parts), _texts("label", label)
    if len(names) == 1 < len(weights):
        names = [f"{names[0]}{k + 1}" for k in range(len(weights))]
    if len(names) != len(weights):
        raise FormulaError(f"There are {len(names)} labels for {len(weights)} statistics.")
    names = names if isinstance(label, AsIs) else [f"Sum~{name}" for name in names]
    alike = np.ones((len(scope.numbers), 1))
    blocks = [term.block for term in terms]
    return [BoundTerm.free(combined(scope, blocks, weights, alike, names))]


def _function_of(scope: Scope, formula: Any, action: int, at_zero: float) -> Operation:
    def wrap(terms: list[BoundTerm]) -> list[BoundTerm]:
        blocks = [through_function(scope, term.block, action, at_zero) for term in _uncurved(terms)]
        return _prefixed("Log~" if action == LOG else "Exp~", _with_blocks(terms, blocks))

    return Operation([enter(scope, formula)], wrap)


def _with_blocks(terms: list[BoundTerm], blocks: Sequence[Block]) -> list[BoundTerm]:
    return [replace(term, block=block) for term, block in zip(terms, blocks, strict=True)]


def _prefixed(prefix: str, terms: list[BoundTerm]) -> list[BoundTerm]:
    return [term.renamed(lambda name: prefix + name) for term in terms]


@operator("Log")
def logarithm(scope: Scope, formula: Any, log0: float = _LOG_OF_ZERO) -> Operation:
    """The logarithm of each statistic, or ``log0`` where that is not positive."""
    return _function_of(scope, formula, LOG, number("log0", log0))


@operator("Exp")
def exponential(scope: Scope, formula: Any) -> Operation:
    """The exponential of each statistic."""
    return _function_of(scope, formula, EXP, 1.0)


@operator("Label", takes_counts=True)
def labelled(scope: Scope, formula: Any, label: Any, pos: str = "(") -> Operation:
    """The terms with one label, or one for each parameter, around their names; or with ``pos``
    as ``'prepend'``, ``'append'`` or ``'replace'``."""
    pattern = _POSITIONS[one_of("pos", pos, _POSITIONS)]
    return Operation([enter(scope, formula)], partial(_relabelled, _texts("label", label), pattern))


def _relabelled(labels: list[str], pattern: str, terms: list[BoundTerm]) -> list[BoundTerm]:
    count = sum(len(term.stated) for term in terms)
    if len(labels) not in (1, count):
        raise FormulaError(f"There are {len(labels)} labels for {count} parameters.")
    renamed = []
    for term, own in zip(terms, by_term(terms, np.resize(labels, count)), strict=True):
        names = list(map(pattern.format, own, (term.decay or term.block).names))
        if term.decay:
            # The counts that a curved term weights must keep distinct names.
            counts = [f"{own[0]}({name})" for name in term.block.names]
            changes: Any = {"names": counts, "decay": replace(term.decay, names=names)}
        else:
            changes = {"names": names}
        renamed.append(replace(term, block=replace(term.block, **changes)))
    return renamed


@operator("Passthrough", takes_counts=True)
def passed_through(
    scope: Scope, formula: Any, label: bool = False, submodel: bool = True
) -> Operation:
    """The terms themselves; with ``label``, named as from an operator."""
    prefix = "Passthrough~" if flag("label", label) else ""
    return Operation([enter(scope, formula)], partial(_prefixed, prefix))


@operator("I", takes_counts=True)
def inserted(scope: Scope, formula: Any) -> Operation:
    """The terms themselves."""
    return Operation([enter(scope, formula)], list)


def held(terms: list[BoundTerm], which: Any, coef: Any = np.nan) -> list[BoundTerm]:
    """The terms with some parameters fixed: by flags, which repeat, by position or by name."""
    names = [name for term in terms for name in term.parameter_names]
    items = as_list(which)
    if 0 < len(items) <= len(names) and all(isinstance(item, bool) for item in items):
        places = np.flatnonzero(list(islice(cycle(items), len(names)))).tolist()
    elif any(isinstance(item, str) for item in items):
        places = [names.index(name) for name in select(names, which, "parameters")]
    else:
        places = select(list(range(len(names))), which, "parameters")
    if len(as_list(coef)) not in (1, len(places)):
        raise FormulaError(f"coef must be one number, or {len(places)} of them.")
    is_offset = np.concatenate([term.is_offset for term in terms])
    stated = np.concatenate([term.stated for term in terms])
    # As in statnet, the values go to the parameters in their own order, not in that of ``which``.
    places = sorted(places)
    is_offset[places] = True
    stated[places] = np.where(np.isnan(coef), stated[places], coef)
    parts = zip(terms, by_term(terms, is_offset), by_term(terms, stated), strict=True)
    return [replace(term, is_offset=marks, stated=values) for term, marks, values in parts]


@operator("Offset", takes_counts=True)
def offset_at(scope: Scope, formula: Any, coef: Any = 0, which: Any = True) -> Operation:
    """The terms with the parameters ``which`` held at the values ``coef``, which follow the order
    of the terms."""
    values = np.array(as_list(coef), object)
    if not are_numbers(values).all() or np.isnan(values.astype(float)).any():
        raise FormulaError(f"coef must be numbers, not {shown(coef)}.")
    return Operation([enter(scope, formula)], partial(held, which=which, coef=values.astype(float)))
