"""Mixing between levels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import AsIs, Expression, TwoSided, as_list
from unnormstat.ergm.language.attributes import Factor, categorical, select, unless_older
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.registry import term

MAX_CELLS = 1_000_000


def _cells(
    network: Network, rows: Factor, columns: Factor, levels2: Any, name: Callable[[str, str], str]
) -> Dyadic:
    """Ties in the chosen cells of a mixing matrix, numbered down its columns as R does."""
    if len(rows.levels) * len(columns.levels) > MAX_CELLS:
        raise FormulaError(f"The mixing matrix has over {MAX_CELLS:,} cells. Group the levels.")
    has_no_direction = not (network.is_directed or network.n_first)
    is_triangle = has_no_direction and rows.name == columns.name
    cells = [
        (row, column)
        for column in range(len(columns.levels))
        for row in range(column + 1 if is_triangle else len(rows.levels))
    ]
    if isinstance(levels2, AsIs) or any(isinstance(item, str) for item in as_list(levels2)):
        raise FormulaError("levels2 takes positions or flags, counting down the matrix's columns.")
    row, column = np.transpose(select(cells, levels2, "cells of the mixing matrix"))
    names = [name(rows.levels[r], columns.levels[c]) for r, c in zip(row, column, strict=True)]
    if levels2 == -1:
        left_out = name(rows.levels[0], columns.levels[0])
        network.notes.append(f"Reference cell: {left_out}.")

    def in_cell(i: Array, j: Array) -> Array:
        return (rows.codes[i, None] == row) & (columns.codes[j, None] == column)

    def values(i: Array, j: Array) -> Array:
        if is_triangle:
            return in_cell(i, j) | in_cell(j, i)
        return 1.0 * in_cell(i, j) + (has_no_direction & in_cell(j, i))

    return Dyadic(names, values, [rows.codes, columns.codes])


def _modes(network: Network) -> tuple[Array | None, Array | None]:
    """The nodes that make the rows, and the columns."""
    return (~network.is_second, network.is_second) if network.n_first else (None, None)


@term()
def nodemix(
    network: Network,
    attr: Any,
    base: Any = None,
    b1levels: Any = None,
    b2levels: Any = None,
    levels: Any = None,
    levels2: Any = -1,
) -> Dyadic:
    """For each pair of levels but the first, the number of ties between them. ``levels`` (in a
    two-mode network, ``b1levels`` and ``b2levels``) chooses levels, and ``levels2`` pairs."""
    first, second = _modes(network)
    if network.n_first:
        if levels is not None:
            raise FormulaError("in a two-mode network, choose with b1levels and b2levels.")
        rows = categorical(network, attr, b1levels, first)
        columns = categorical(network, attr, b2levels, second)
    elif b1levels is not None or b2levels is not None:
        raise FormulaError("b1levels and b2levels are for two-mode networks. Use levels.")
    else:
        rows = columns = categorical(network, attr, levels)
    chosen = unless_older(levels2, -1, base=base or None)
    return _cells(network, rows, columns, chosen, lambda a, b: f"mix.{rows.name}.{a}.{b}")


@term()
def mm(network: Network, attrs: Any, levels: Any = None, levels2: Any = -1) -> Dyadic:
    """Like ``nodemix``, but ``a ~ b`` crosses two attributes, and ``a ~ .`` gives a margin."""

    def side(attr: Any, among: Array | None) -> Factor:
        if isinstance(attr, Expression) and attr.tree.is_a("name", "."):
            return Factor(".", [""], np.zeros(network.n, np.int64), [])
        return categorical(network, attr, levels, among)

    def part(factor: Factor, level: str) -> str:
        return "." if factor.name == "." else f"{factor.name}={level}"

    sides = (attrs.left, attrs.right) if isinstance(attrs, TwoSided) else (attrs, attrs)
    rows, columns = map(side, sides, _modes(network))
    return _cells(
        network, rows, columns, levels2, lambda a, b: f"mm[{part(rows, a)},{part(columns, b)}]"
    )
