"""Mixing between levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.arguments import (
    AsIs,
    Expression,
    RMatrix,
    TwoSided,
    as_list,
    shown,
    value_of,
)
from unnormstat.ergm.language.attributes import (
    ALL_BUT_FIRST,
    Factor,
    categorical,
    named_in,
    select,
    unless_older,
)
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.vectors import are_numbers, collation
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.registry import term

MAX_CELLS = 1_000_000

Cell: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class _Mixing:
    """A mixing matrix, whose cells are numbered down its columns as R does."""

    rows: Factor
    columns: Factor
    has_no_direction: bool
    #: From a row's and a column's level to the name by which ``levels2`` can choose that cell.
    label: Callable[[str, str], str]

    @property
    def shape(self) -> Cell:
        return len(self.rows.levels), len(self.columns.levels)

    @property
    def is_triangle(self) -> bool:
        return self.has_no_direction and self.rows.name == self.columns.name

    def cell(self, row: int, column: int) -> Cell:
        return (min(row, column), max(row, column)) if self.is_triangle else (row, column)

    def name(self, cell: Cell) -> str:
        return self.label(self.rows.levels[cell[0]], self.columns.levels[cell[1]])

    def cells(self) -> list[Cell]:
        height, width = self.shape
        if height * width > MAX_CELLS:
            raise FormulaError(f"The mixing matrix has over {MAX_CELLS:,} cells. Group the levels.")
        return [(r, c) for c in range(width) for r in range(c + 1 if self.is_triangle else height)]


def _by_name(mixing: _Mixing, levels2: Any) -> list[Cell]:
    every = np.ndindex(mixing.shape)
    cells = {mixing.name((row, column)): mixing.cell(row, column) for row, column in every}
    if len(cells) < mixing.shape[0] * mixing.shape[1]:
        raise FormulaError("Some cells share a name, so choose them by position.")
    return [cells[name] for name in select(list(cells), levels2, "cells of the mixing matrix")]


def _by_matrix(mixing: _Mixing, matrix: Array) -> list[tuple[str, list[Cell]]]:
    """Flags for the cells; a row and column for each; or labels, which pool the cells."""
    kinds = {type(x) for x in matrix[~pd.isna(matrix)].tolist()}
    if kinds <= {float, int} and matrix.shape[1] == 2:
        cells = [
            mixing.cell(*(select(list(range(n)), k, "levels")[0] for n, k in ends))
            for ends in (zip(mixing.shape, pair, strict=True) for pair in matrix.tolist())
        ]
        return [(mixing.name(cell), [cell]) for cell in cells]
    if matrix.shape != mixing.shape or kinds not in ({bool}, {str}):
        raise FormulaError(
            f"A matrix in levels2 holds flags or labels, {mixing.shape[0]} by {mixing.shape[1]}; "
            "or it has two columns of positions."
        )
    pooled: dict[str, list[Cell]] = {}
    alone = []
    for cell in mixing.cells():
        entries = [matrix[cell], matrix[cell[::-1]]] if mixing.is_triangle else [matrix[cell]]
        marks = {x for x in entries if not pd.isna(x) and (isinstance(x, str) or x)}
        if len(marks) > 1:
            raise FormulaError("The network is undirected, so the labels must be symmetric.")
        if marks and marks.isdisjoint({True, ""}):
            pooled.setdefault(marks.pop(), []).append(cell)
        elif marks:
            alone.append((mixing.name(cell), [cell]))
    return [(label, pooled[label]) for label in sorted(pooled, key=collation)] + alone


def _chosen(mixing: _Mixing, levels2: Any) -> list[tuple[str, list[Cell]]]:
    """For each statistic, its label and its cells."""
    cells = mixing.cells()
    if isinstance(levels2, RMatrix):
        groups = _by_matrix(mixing, levels2.cells)
    elif isinstance(levels2, AsIs) or any(isinstance(item, str) for item in as_list(levels2)):
        groups = [(mixing.name(cell), [cell]) for cell in _by_name(mixing, levels2)]
    else:
        kept = select(cells, levels2, "cells of the mixing matrix")
        groups = [(mixing.name(cell), [cell]) for cell in kept]
    used = [cell for _, own in groups for cell in own]
    if not used or len(set(used)) < len(used):
        raise FormulaError(f"The choice of cells is {'repetitive' if used else 'empty'}.")
    return groups


def _counted(scope: Scope, mixing: _Mixing, levels2: Any, pattern: str) -> Dyadic:
    """The ties in the chosen cells. ``pattern`` has a ``{}`` for a statistic's label."""
    groups, rows, columns = _chosen(mixing, levels2), mixing.rows.codes, mixing.columns.codes
    before, _, after = pattern.rpartition("{}")
    if levels2 == -1:
        scope.notes.append(f"Reference cell: {before}{mixing.name((0, 0))}{after}.")
    # The last row and column are for the levels that were left out.
    statistic = np.full(np.add(mixing.shape, 1), -1)
    for k, (_, cells) in enumerate(groups):
        statistic[tuple(np.transpose(cells))] = k

    def in_cell(i: Array, j: Array) -> Array:
        return statistic[rows[i], columns[j], None] == np.arange(len(groups))

    def values(i: Array, j: Array) -> Array:
        if mixing.is_triangle:
            return in_cell(i, j) | in_cell(j, i)
        return 1.0 * in_cell(i, j) + in_cell(j, i) if mixing.has_no_direction else in_cell(i, j)

    return Dyadic([f"{before}{label}{after}" for label, _ in groups], values, [rows, columns])


def _has_no_direction(scope: Scope) -> bool:
    return not (scope.is_directed or scope.n_first)


def _modes(scope: Scope) -> tuple[Array | None, Array | None]:
    """The nodes that make the rows, and the columns."""
    return (~scope.is_second, scope.is_second) if scope.n_first else (None, None)


@term()
def nodemix(
    scope: Scope,
    attr: Any,
    base: Any = None,
    b1levels: Any = None,
    b2levels: Any = None,
    levels: Any = None,
    levels2: Any = ALL_BUT_FIRST,
) -> Dyadic:
    """For each pair of levels but the first, the number of ties between them. ``levels`` (in a
    two-mode network, ``b1levels`` and ``b2levels``) chooses levels, and ``levels2`` pairs."""
    first, second = _modes(scope)
    if scope.n_first:
        if levels is not None:
            raise FormulaError("in a two-mode network, choose with b1levels and b2levels.")
        rows = categorical(scope, attr, b1levels, first)
        columns = categorical(scope, attr, b2levels, second)
    elif b1levels is not None or b2levels is not None:
        raise FormulaError("b1levels and b2levels are for two-mode networks. Use levels.")
    else:
        rows = columns = categorical(scope, attr, levels)
    if base:
        levels2 = unless_older(scope.dialect.levels_beside_base(levels2, base), base=base)
    mixing = _Mixing(rows, columns, _has_no_direction(scope), "{}.{}".format)
    return _counted(scope, mixing, levels2, f"mix.{rows.name}.{{}}")


def _side(scope: Scope, attr: Any, among: Array | None, levels: Any = None) -> Factor:
    """One side of the formula of ``mm``, where text is the name of an attribute."""
    if isinstance(attr, Expression) and attr.tree.is_a("name", "."):
        return Factor(".", [""], np.zeros(scope.n, np.int64), [])
    if isinstance(attr, Expression) and attr.tree.kind == "text":
        attr = scope.dialect.side_of_mm(attr, attr.tree.value)
    return categorical(scope, attr, levels, among)


def _with_levels(scope: Scope, factor: Factor, levels: list[str]) -> Factor:
    """The factor on these levels, even those that it lacks."""
    if factor.name == ".":
        return factor
    if absent := [level for level in levels if level not in factor.levels]:
        scope.notes.append(
            f"{factor.name} has no level {shown(absent)}, so those cells of mm are always empty."
        )
    places = np.append(pd.Index(levels).get_indexer(pd.Index(factor.levels)), -1)
    return replace(factor, levels=levels, codes=places[factor.codes])


@term()
def mm(scope: Scope, attrs: Any, levels: Any = None, levels2: Any = ALL_BUT_FIRST) -> Dyadic:
    """Like ``nodemix``, but ``a ~ b`` crosses two attributes, and ``a ~ .`` gives a margin.
    ``levels`` may have two sides too."""
    sides = (attrs.left, attrs.right) if isinstance(attrs, TwoSided) else (attrs, attrs)
    choices = [levels, levels]
    if isinstance(levels, TwoSided):
        choices = [value_of(levels.left.tree), value_of(levels.right.tree)]
    is_by_value = isinstance(levels, AsIs) or any(isinstance(x, str) for x in as_list(levels))
    if is_by_value and scope.dialect.pools_levels_of_mm:
        naming = replace(scope, named_levels=named_in(levels))
        both = [_side(naming, *side) for side in zip(sides, _modes(scope), strict=True)]
        known = list(dict.fromkeys(both[0].levels + both[1].levels))
        kept = select(known, levels, "levels")
        rows, columns = (_with_levels(scope, side, kept) for side in both)
    else:
        rows, columns = map(partial(_side, scope), sides, _modes(scope), choices)

    def part(factor: Factor, level: str) -> str:
        return "." if factor.name == "." else f"{factor.name}={level}"

    def label(row: str, column: str) -> str:
        return f"{part(rows, row)},{part(columns, column)}"

    mixing = _Mixing(rows, columns, _has_no_direction(scope), label)
    if mixing.is_triangle and rows.levels != columns.levels:
        raise FormulaError("the network is undirected, so both sides need the same levels.")
    return _counted(scope, mixing, levels2, "mm[{}]")


@term()
def attrcov(scope: Scope, attr: Any, mat: Any) -> Dyadic:
    """The sum over ties of the entry of ``mat`` for the levels of their two ends."""
    rows, columns = (categorical(scope, attr, among=mode) for mode in _modes(scope))
    shape = len(rows.levels), len(columns.levels)
    if not (isinstance(mat, RMatrix) and mat.cells.shape == shape and are_numbers(mat.cells).all()):
        raise FormulaError(f"mat must be a matrix of numbers, {shape[0]} by {shape[1]}.")
    cells, x, y = mat.cells.astype(float), rows.codes, columns.codes
    if not np.isfinite(cells).all():
        raise FormulaError("mat must hold finite numbers.")
    if _has_no_direction(scope) and not np.array_equal(cells, cells.T):
        raise FormulaError("the network is undirected, so mat must be symmetric.")
    return Dyadic([f"attrcov.{rows.name}"], lambda i, j: cells[x[i], y[j]], [x, y])
