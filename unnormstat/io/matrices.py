"""A matrix as a table of ties: its cells that are not 0, and its labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.errors import DataError, quoted
from unnormstat.io.nodes import NodeTable, check_distinct, check_present, id_key, renamed_mode
from unnormstat.io.ties import HEAD, TAIL, Ties

_BY_POSITION = "To pair them in order, use read_adjacency with match='position'."


@dataclass(frozen=True)
class Matrix:
    #: TAIL is a cell's row, HEAD its column and "weight" its value.
    cells: pd.DataFrame
    shape: tuple[int, int]
    name: str
    rows: list[Any] | None = None
    columns: list[Any] | None = None
    is_two_mode: bool = False
    #: In a format that stores every network as a matrix, asymmetry is what declares direction.
    shows_direction: bool = False
    #: Whether it came as a list, where an undirected tie may be written only once.
    is_list: bool = False


def cells_of(values: Any) -> pd.DataFrame:
    filled = sparse.coo_array(values, dtype=float)
    cells = pd.DataFrame({TAIL: filled.row, HEAD: filled.col, "weight": filled.data})
    return cells[cells["weight"] != 0]


def check_shape(n: int, m: int, *, is_two_mode: bool) -> None:
    if not (n and m) or (n != m and not is_two_mode):
        raise DataError(
            f"An adjacency matrix is square, but this one has {n} rows and {m} columns. For two "
            "modes pass bipartite=True, and for a list of ties use read_network. To say which "
            "margins of a file hold labels, pass header= and index_col=."
        )


def ties_of_matrix(
    matrix: Matrix, table: NodeTable | None, *, by_position: bool = False
) -> tuple[Ties, NodeTable | None]:
    """The ties, and the node table with ids if it lacked them."""
    n, m = matrix.shape
    check_shape(n, m, is_two_mode=matrix.is_two_mode)
    is_labelled = bool(matrix.rows or matrix.columns)
    if matrix.is_two_mode:
        rows, columns = matrix.rows or list(range(n)), matrix.columns or list(range(n, n + m))
    else:
        rows = matrix.rows or matrix.columns or list(range(n))
        columns = matrix.columns or rows
    for axis, ids in (("the matrix's row labels", rows), ("the matrix's column labels", columns)):
        check_present(pd.Series(ids, range(1, len(ids) + 1), object), axis)
        check_distinct(ids, axis)

    ties = Ties(matrix.cells, rows, matrix.name, "cells" if matrix.is_list else "matrix")
    ties = replace(ties, direction="if asymmetric" if matrix.shows_direction else None)
    place, keys = dict(zip(map(id_key, rows), range(n), strict=True)), list(map(id_key, columns))
    if matrix.is_two_mode:
        ties = replace(ties, nodes=rows + columns, modes=[0] * n + [1] * m)
        heads = list(range(n, n + m))
        ties = renamed_mode(ties, 1, "column") if place.keys() & keys else ties
    elif (odd := place.keys() ^ keys) and not by_position:
        raise DataError(
            f"The rows and columns must have the same labels, but {quoted(sorted(odd))} are on "
            "one side only. (R's read.csv alters column names unless check.names=FALSE.) For "
            f"two modes pass bipartite=True. {_BY_POSITION}"
        )
    else:
        heads = list(range(n)) if odd else [place[key] for key in keys]
    cells = matrix.cells.assign(**{HEAD: np.array(heads)[matrix.cells[HEAD].to_numpy(int)]})
    ties = replace(ties, table=cells)
    if table is None:
        return ties, None

    # For two modes, the table may list the rows alone.
    is_of_rows = matrix.is_two_mode and len(table.table) < n + m
    if is_of_rows and not matrix.rows:
        is_labelled = bool(matrix.columns) and all(map(table.mentions, columns))
    if is_labelled and not by_position:
        if not any(map(table.mentions, ties.nodes)):
            raise DataError(
                f"The matrix's labels, {quoted(rows, 3)}, are not in {table.name}. {_BY_POSITION}"
            )
        return ties, table
    own = rows if is_of_rows else ties.nodes
    if len(table.table) != len(own):
        raise DataError(
            f"The matrix has {len(own)} {'' if is_labelled else 'unlabelled '}rows, but "
            f"{table.name} has {len(table.table)}."
        )
    table = table.with_ids(own) if table.lacks_ids else table
    ids = table.ids(table.id_column([]))
    if not by_position:
        _refuse_shuffled_numbers(ids, table.name)
    ties = replace(ties, nodes=ids + ties.nodes[len(ids) :])
    is_shared = set(map(id_key, ids)) & set(map(id_key, ties.nodes[len(ids) :]))
    return renamed_mode(ties, 1, "column") if is_shared else ties, table


def _refuse_shuffled_numbers(ids: list[Any], name: str) -> None:
    keys = list(map(id_key, ids))
    counts = [[str(k + start) for k in range(len(ids))] for start in (0, 1)]
    if any(keys != count and set(keys) == set(count) for count in counts):
        raise DataError(
            f"The matrix has no labels, and the ids in {name} could be its row numbers out of "
            "order. Label the matrix, or sort the table by id; or, if the table is in the order of "
            "the rows, pass match='position'."
        )
