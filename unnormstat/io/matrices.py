"""From a matrix of cells to a graph: its labels, its symmetry and its codes."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.errors import DataError, quoted, warn
from unnormstat.io.nodes import (
    NodeTable,
    Written,
    check_distinct,
    check_ids,
    graph_of_nodes,
    id_key,
)
from unnormstat.io.ties import check_loops, check_weights, mark_unobserved

#: The cells that are not zero, by the labels of their row and column. NaN is unobserved.
Cells = dict[tuple[Any, Any], float]

_SIENA_MISSING = {6.0, 9.0}
_SIENA_FIXED = {"structural_zeros": 10.0, "structural_ones": 11.0}
_BY_POSITION = "To pair them in order, use read_adjacency with match='position'."


@dataclass(frozen=True)
class Matrix:
    values: Any
    rows: list[Any] | None = None
    columns: list[Any] | None = None
    is_two_mode: bool = False
    #: In a format that stores every network as a matrix, asymmetry is what declares direction.
    shows_direction: bool = False
    #: Whether it came as a list, where an undirected tie may be written only once.
    is_list: bool = False


def graph_of_matrix(
    matrix: Matrix,
    table: NodeTable | None,
    *,
    directed: bool | None,
    self_loops: str,
    symmetrize: str | None = None,
    by_position: bool = False,
    is_coded: bool = False,
) -> nx.Graph:
    """``is_coded`` says that the user named codes for missing, so that SIENA's others may occur."""
    if matrix.is_two_mode and (directed or symmetrize):
        raise ValueError("A two-mode network is undirected; leave directed= and symmetrize= out.")
    label_nodes = _two_modes if matrix.is_two_mode else _one_mode
    graph, senders, receivers = label_nodes(matrix, table, by_position)
    filled = sparse.coo_array(matrix.values, dtype=float, copy=True)
    filled.sum_duplicates()
    found = zip(filled.row.tolist(), filled.col.tolist(), filled.data.tolist(), strict=True)
    cells = {(senders[i], receivers[j]): value for i, j, value in found if value != 0}
    cells, fixed = _without_siena_codes(cells, is_coded)
    looped = [a for (a, b), value in cells.items() if a == b and not np.isnan(value)]
    check_loops(looped, self_loops)
    cells = {(a, b): value for (a, b), value in cells.items() if a != b}
    check_weights([(*pair, value) for pair, value in cells.items() if not np.isnan(value)])

    if directed is None and matrix.shows_direction and not (symmetrize or matrix.is_two_mode):
        directed = bool(_asymmetric(cells))
    if directed:
        graph = graph.to_directed()
        if cells and not _asymmetric(cells):
            warn("The matrix is symmetric, so every tie is returned. Is the network undirected?")
    elif not matrix.is_two_mode:
        cells = _undirected(cells, symmetrize or ("either" if matrix.is_list else None))

    ties = {pair: value for pair, value in cells.items() if not np.isnan(value)}
    is_weighted = any(value != 1 for value in ties.values())
    graph.add_edges_from((a, b, {"weight": w} if is_weighted else {}) for (a, b), w in ties.items())
    mark_unobserved(graph, [pair for pair in cells if pair not in ties])
    graph.graph.update(fixed)
    n_dyads = len(graph) * (len(graph) - 1) // (1 if directed else 2)
    if len(ties) < len(cells) == (len(senders) * len(receivers) if matrix.is_two_mode else n_dyads):
        warn("Blank cells are unobserved dyads. If they mean no tie, write 0 in them.")
    return graph


def _without_siena_codes(cells: Cells, is_coded: bool) -> tuple[Cells, dict[str, list[Any]]]:
    """SIENA writes 10 where a tie is impossible, 11 where it is certain, and 9 or 6 for missing."""
    found = {value for value in cells.values() if not np.isnan(value)} - {1.0}
    fixed = set(_SIENA_FIXED.values())
    if not found or not found <= fixed | _SIENA_MISSING:
        return cells, {}
    if not is_coded or found & _SIENA_MISSING:
        warn(
            f"The matrix holds {quoted(sorted(map(int, found)))}, which were read as weights of "
            "ties. If they are SIENA's codes, pass na_values=[6, 9]; 10 and 11 are then read as "
            "structural zeros and ones."
        )
        return cells, {}
    pairs = {
        name: [(a, b) for (a, b), value in cells.items() if value == code and a != b]
        for name, code in _SIENA_FIXED.items()
    }
    warn(
        "10 and 11 were read as SIENA's structural zeros and ones. Their pairs are in "
        "graph.graph['structural_zeros'] and ['structural_ones']; hold them fixed with "
        "constraints='fixedas(absent=zeros, present=ones)', naming both in covariates=."
    )
    return {p: 1.0 if value == 11 else value for p, value in cells.items() if value != 10}, pairs


def _asymmetric(cells: Cells) -> list[tuple[Any, Any]]:
    def is_same(one: float, other: float) -> bool:
        return abs(one - other) <= 1e-9 * one or bool(np.isnan(one) and np.isnan(other))

    return [(a, b) for (a, b), value in cells.items() if not is_same(value, cells.get((b, a), 0.0))]


def _undirected(cells: Cells, rule: str | None) -> Cells:
    """One cell for each pair. It is unobserved unless the observed direction settles it."""
    if rule is None and (odd := _asymmetric(cells)):
        raise DataError(
            f"The matrix is not symmetric, for example at {quoted(odd, 3)}. Pass directed=True, or "
            "make it undirected with read_adjacency's symmetrize='either' (a tie in either "
            "direction) or 'both'."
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


def check_square(n_rows: int, n_columns: int) -> None:
    if n_rows != n_columns or not n_rows:
        raise DataError(
            f"An adjacency matrix is square, but this one has {n_rows} rows and {n_columns} "
            "columns. For two modes pass bipartite=True, and for a list of ties use read_network."
        )


def _check_labels(rows: list[Any], columns: list[Any]) -> None:
    for axis, ids in (("the matrix's row labels", rows), ("the matrix's column labels", columns)):
        check_ids(pd.Series(ids, range(1, len(ids) + 1), object), axis)
        check_distinct(ids, axis)


def _one_mode(
    matrix: Matrix, table: NodeTable | None, by_position: bool
) -> tuple[nx.Graph, list[Any], list[Any]]:
    """A graph of the nodes, and the label of each row and of each column."""
    check_square(*matrix.values.shape)
    given = matrix.rows or matrix.columns
    rows = given or list(range(matrix.values.shape[0]))
    columns = matrix.columns or rows
    _check_labels(rows, columns)
    if odd := set(map(id_key, rows)) ^ set(map(id_key, columns)):
        if not by_position:
            raise DataError(
                f"The rows and columns must have the same labels, but {quoted(sorted(odd))} are on "
                "one side only. (R's read.csv alters column names unless check.names=FALSE.) For "
                f"two modes pass bipartite=True. {_BY_POSITION}"
            )
        columns = rows
    graph, labels = _matched(rows, table, by_position=by_position, is_labelled=bool(given))
    by_key = dict(zip(map(id_key, rows), labels, strict=True))
    return graph, labels, [by_key[id_key(column)] for column in columns]


def _two_modes(
    matrix: Matrix, table: NodeTable | None, by_position: bool
) -> tuple[nx.Graph, list[Any], list[Any]]:
    """The node table may list the rows, the columns or both."""
    n, m = matrix.values.shape
    if not n or not m:
        raise DataError(f"The matrix is empty: it has {n} rows and {m} columns.")
    rows, columns = matrix.rows or list(range(n)), matrix.columns or list(range(n, n + m))
    _check_labels(rows, columns)
    if shared := set(map(id_key, rows)) & set(map(id_key, columns)):
        columns = [Written(f"column {id_key(column)}") for column in columns]
        if matrix.columns:
            warn(
                f"{quoted(sorted(shared), 3)} label both rows and columns, so the columns were "
                f"named {quoted(columns, 2)}."
            )
    modes = [rows, columns]
    if table is None or len(table.table) >= n + m:
        is_labelled = bool(matrix.rows or matrix.columns)
        graph, labels = _matched([*rows, *columns], table, by_position, is_labelled)
        modes = [labels[:n], labels[n:]]
    else:
        k = int(bool(matrix.columns) and all(map(table.mentions, columns)) and not by_position)
        is_labelled = bool(matrix.columns if k else matrix.rows)
        graph, modes[k] = _matched(modes[k], table, by_position, is_labelled)
        other, modes[1 - k] = _matched(modes[1 - k], None, by_position, is_labelled)
        if shared := set(graph) & set(other):
            raise DataError(f"{quoted(shared)} are in both modes. Label the rows and the columns.")
        graph = nx.compose(other, graph) if k else nx.compose(graph, other)
    for mode, labels in enumerate(modes):
        nx.set_node_attributes(graph, dict.fromkeys(labels, mode), "bipartite")
    return graph, modes[0], modes[1]


def _matched(
    ids: list[Any], table: NodeTable | None, by_position: bool, is_labelled: bool
) -> tuple[nx.Graph, list[Any]]:
    """A graph of these nodes with the table's attributes, and the label that each one gets."""
    if table is not None and (by_position or not is_labelled):
        if len(table.table) != len(ids):
            raise DataError(
                f"The matrix has {len(ids)} {'' if is_labelled else 'unlabelled '}rows, but "
                f"{table.name} has {len(table.table)}."
            )
        if table.lacks_ids:
            table = table.with_ids(ids)
        ids = table.ids(table.id_column([]))
        if not by_position:
            _refuse_shuffled_numbers(ids, table.name)
    elif table is not None and not any(map(table.mentions, ids)):
        raise DataError(
            f"The matrix's labels, {quoted(ids, 3)}, are not in {table.name}. {_BY_POSITION}"
        )
    graph, label = graph_of_nodes(ids, table, is_directed=False, are_declared=True)
    labels = [label[node] for node in ids]
    if absent := set(graph) - set(labels):
        raise DataError(
            f"The node table has ids that the matrix lacks: {quoted(sorted(absent, key=str))}. "
            "Remove them, or give them rows and columns."
        )
    return graph, labels


def _refuse_shuffled_numbers(ids: list[Any], name: str) -> None:
    keys = list(map(id_key, ids))
    counts = [[str(k + start) for k in range(len(ids))] for start in (0, 1)]
    if any(keys != count and set(keys) == set(count) for count in counts):
        raise DataError(
            f"The matrix has no labels, and the ids in {name} could be its row numbers out of "
            "order. Label the matrix, or sort the table by id; or, if the table is in the order of "
            "the rows, pass match='position'."
        )
