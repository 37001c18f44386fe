"""Networks from adjacency matrices."""

from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.errors import DataError, check_choice, quoted, warn
from unnormstat.core.frames import as_pandas
from unnormstat.io.networks import check_loops, check_options, check_weights
from unnormstat.io.nodes import (
    NodeTable,
    Written,
    add_nodes,
    check_distinct,
    check_ids,
    id_key,
    read_nodes,
)
from unnormstat.io.sheets import Sheet, read_sheet, sheet_of
from unnormstat.io.text import as_path, is_path
from unnormstat.io.values import is_missing, is_value

#: The cells that are not zero, by the labels of their row and column. NaN is unobserved.
Cells = dict[tuple[Any, Any], float]


@dataclass
class _Matrix:
    values: Any
    rows: list[Any] | None = None
    columns: list[Any] | None = None


def read_adjacency(
    matrix: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    symmetrize: str | None = None,
) -> nx.Graph:
    """Read an adjacency matrix, whose rows send ties to its columns, as a networkx graph.

    Parameters
    ----------
    matrix : path, DataFrame, array or sparse matrix
        A positive cell is a tie. A blank or NaN is an unobserved dyad, which is listed in
        ``graph.graph["missing_dyads"]`` for ``ERGM``. Rows and columns are matched by label.
    nodes : path, DataFrame or list, optional
        A row for each node: its id first, and then its attributes. It is matched to the matrix's
        labels or, if there are none, taken in order.
    directed : bool, optional
        By default a symmetric matrix is undirected, and an asymmetric one is an error.
    self_loops : {"raise", "drop"}
    symmetrize : {"either", "both"}, optional
        Make an undirected tie where either direction has one, or where both do.
    """
    check_options(directed, self_loops)
    if symmetrize is not None:
        check_choice("symmetrize", symmetrize, ("either", "both"))
        if directed:
            raise ValueError("symmetrize makes an undirected network; leave directed=True out.")
    graph = nx.DiGraph() if directed else nx.Graph()
    given = _from_file(matrix) if is_path(matrix) else _from_memory(as_pandas(matrix))
    cells = _labelled_cells(given, graph, read_nodes(nodes))
    check_loops(
        [a for (a, b), value in cells.items() if a == b and not np.isnan(value)], self_loops
    )
    cells = {(a, b): value for (a, b), value in cells.items() if a != b}
    check_weights([(*pair, value) for pair, value in cells.items() if not np.isnan(value)])
    if not directed:
        cells = _undirected(cells, symmetrize)
    elif cells and not _asymmetric(cells):
        warn("The matrix is symmetric, so every tie is returned. Is the network undirected?")

    ties = {pair: value for pair, value in cells.items() if not np.isnan(value)}
    is_weighted = any(value != 1 for value in ties.values())
    graph.add_edges_from((a, b, {"weight": w} if is_weighted else {}) for (a, b), w in ties.items())
    if len(ties) < len(cells):
        graph.graph["missing_dyads"] = [pair for pair in cells if pair not in ties]
        # The pairs must still find their nodes after the user has relabelled them.
        nx.set_node_attributes(graph, {node: node for node in graph}, "missing_dyads_label")
        if _has_no_zeros(graph, len(cells)):
            warn("Blank cells are unobserved dyads. If they mean no tie, write 0 in them.")
    return graph


def _has_no_zeros(graph: nx.Graph, n_cells: int) -> bool:
    return n_cells == len(graph) * (len(graph) - 1) // (1 if graph.is_directed() else 2)


def _asymmetric(cells: Cells) -> list[tuple[Any, Any]]:
    def is_same(one: float, other: float) -> bool:
        return abs(one - other) <= 1e-9 * one or bool(np.isnan(one) and np.isnan(other))

    return [(a, b) for (a, b), value in cells.items() if not is_same(value, cells.get((b, a), 0.0))]


def _undirected(cells: Cells, rule: str | None) -> Cells:
    """One cell for each pair. It is unobserved unless the observed direction settles it."""
    if rule is None and (odd := _asymmetric(cells)):
        raise DataError(
            f"The matrix is not symmetric, for example at {quoted(odd, 3)}. Pass directed=True, or "
            "make it undirected with symmetrize='either' (a tie in either direction) or 'both'."
        )
    pairs: Cells = {}
    for (a, b), value in cells.items():
        if (b, a) not in pairs:
            both = (value, cells.get((b, a), 0.0))
            ties = [weight for weight in both if weight > 0]
            if rule == "either":
                pairs[a, b] = max(ties, default=np.nan)
            elif 0.0 not in both:
                pairs[a, b] = min(ties) if len(ties) == 2 else np.nan
    return pairs


def _labelled_cells(matrix: _Matrix, graph: nx.Graph, table: NodeTable | None) -> Cells:
    """Give the graph its nodes, and return the cells under their labels."""
    n, width = matrix.values.shape
    if n != width or not n:
        raise DataError(
            f"An adjacency matrix is square, but this one has {n} rows and {width} columns. For a "
            "list of ties use read_network."
        )
    rows = matrix.rows or matrix.columns or _ids_in_order(table, n)
    columns = matrix.columns or rows
    for axis, ids in (("the matrix's row labels", rows), ("the matrix's column labels", columns)):
        check_ids(pd.Series(ids, range(1, n + 1), object), axis)
        check_distinct(ids, axis)
    if odd := set(map(id_key, rows)) ^ set(map(id_key, columns)):
        raise DataError(
            f"The rows and columns must have the same labels, but {quoted(sorted(odd))} are on one "
            "side only. (R's read.csv alters column names unless check.names=FALSE.)"
        )
    label = add_nodes(graph, rows, table, are_declared=True)
    if absent := set(graph) - {label[node] for node in rows}:
        raise DataError(
            f"The node table has ids that the matrix lacks: {quoted(sorted(absent, key=str))}. "
            "Remove them, or give them rows and columns."
        )
    by_key = {id_key(node): label[node] for node in rows}
    senders, receivers = ([by_key[id_key(node)] for node in ids] for ids in (rows, columns))
    filled = sparse.coo_array(matrix.values, dtype=float, copy=True)
    filled.sum_duplicates()
    found = zip(filled.row.tolist(), filled.col.tolist(), filled.data.tolist(), strict=True)
    return {(senders[i], receivers[j]): value for i, j, value in found if value != 0}


def _ids_in_order(table: NodeTable | None, n: int) -> list[Any]:
    if table is None:
        return list(range(n))
    ids = table.ids(table.id_column([]))
    if len(ids) != n:
        raise DataError(f"The matrix has {n} unlabelled rows, but {table.name} has {len(ids)}.")
    keys = list(map(id_key, ids))
    for positions in ([str(k + start) for k in range(n)] for start in (0, 1)):
        if keys != positions and set(keys) == set(positions):
            raise DataError(
                f"The matrix has no labels, and the ids in {table.name} could be its row numbers "
                "out of order. Label the matrix, or sort the table by id."
            )
    return ids


def _from_memory(matrix: Any) -> _Matrix:
    if sparse.issparse(matrix) and matrix.ndim == 2:
        return _Matrix(matrix)
    if not isinstance(matrix, pd.DataFrame):
        if isinstance(matrix, np.ma.MaskedArray):
            matrix = np.ma.filled(matrix.astype(float), np.nan)
        if (array := np.asarray(matrix, object if isinstance(matrix, list) else None)).ndim != 2:
            raise DataError("matrix must be a path, or a square table, array or sparse matrix.")
        matrix = pd.DataFrame(array)
    if matrix.shape[1] == len(matrix) + 1 and _are_labels(matrix.iloc[:, 0], matrix.columns[1:]):
        matrix = matrix.set_index(matrix.columns[0])
    if all(map(pd.api.types.is_numeric_dtype, matrix.dtypes)):
        values = matrix.to_numpy(float, na_value=np.nan)
    else:
        sheet = sheet_of(matrix, "The matrix")
        values = sheet.numbers(sheet.cells)
    rows, columns = matrix.index.tolist(), matrix.columns.tolist()
    # pandas numbers an axis that has no labels; those numbers count only beside others like them.
    numbers = list(range(len(matrix)))
    if {*map(id_key, rows)} != {*map(id_key, columns)} or rows == columns == numbers:
        return _Matrix(
            values, None if rows == numbers else rows, None if columns == numbers else columns
        )
    return _Matrix(values, rows, columns)


def _are_labels(down: Any, across: Any) -> bool:
    keys = sorted(map(id_key, down))
    return len(set(keys)) == len(keys) and keys == sorted(map(id_key, across))


def _from_file(path: Any) -> _Matrix:
    sheet = read_sheet(as_path(path))
    # A blank row and column may be a node about which nothing is known.
    if sheet.cells.shape[0] != sheet.cells.shape[1] or not all(map(is_value, sheet.first_row)):
        sheet = sheet.without_blanks()
    last = sheet.cells.iloc[:, -1].tolist()
    if not any(map(is_value, last[1:2])) and _are_labels(last[1:], sheet.first_row[:-1]):
        sheet = replace(sheet, cells=sheet.cells.iloc[:, ::-1])  # the row labels come last
    has_header, has_stub = _margins(sheet)
    body = sheet.cells.iloc[int(has_header) :, int(has_stub) :]
    rows = [*map(Written, sheet.cells.iloc[int(has_header) :, 0])] if has_stub else None
    columns = [*map(Written, sheet.first_row[int(has_stub) :])] if has_header else None
    if (
        columns
        and rows == [str(k + 1) for k in range(len(columns))]
        and columns == [f"V{k}" for k in rows]
    ):
        rows = columns = None  # as R writes a matrix without names
    elif columns and rows and _are_labels(map(str.lower, rows), map(str.lower, columns)):
        by_lower = {row.lower(): row for row in rows}  # headers are often put in capitals
        columns = [by_lower.get(column.lower(), column) for column in columns]
    return _Matrix(sheet.numbers(body), rows, columns)


def _margins(sheet: Sheet) -> tuple[bool, bool]:
    """Whether the first row, and the first column, hold labels."""
    cells = sheet.cells
    (n, width), across, down = cells.shape, sheet.first_row, cells.iloc[:, 0].tolist()

    def is_text(line: list[str]) -> bool:
        return sum(not is_value(cell) for cell in line) >= len(line) / 2

    def is_distinct(line: list[str]) -> bool:
        return len(set(line)) == len(line) > 2

    if n != width:
        has_header = is_text(across) or (n == width + 1 and is_distinct(across))
        return has_header, is_text(down[1:]) or (width == n + 1 and is_distinct(down))
    if is_text(across[1:]) or (not is_value(across[0]) and len(set(across)) == n):
        return True, True
    is_labelled = is_missing(across[0]) and n > 2 and len(set(across)) == len(set(down)) == n
    is_counting = across[1:] in ([str(k + start) for k in range(n - 1)] for start in (0, 1))
    if is_labelled and not is_counting and all(map(is_missing, np.diag(cells.to_numpy()))):
        raise DataError(
            f"The first row and column of {sheet.name} could be labels or weights. Write 'id' in "
            "the top left cell if they are labels, and 0 if not."
        )
    return is_labelled, is_labelled
