"""Adjacency and incidence matrices: which of a table's margins hold labels."""

from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.errors import DataError, check_choice, check_flag, quoted, warn
from unnormstat.io.binary_formats import open_table
from unnormstat.io.edge_lists import named_ends, stem
from unnormstat.io.matrices import Matrix, check_square, graph_of_matrix
from unnormstat.io.matrix_formats import read_matrix_file
from unnormstat.io.nodes import ID_NAMES, NodeTable, Written, id_key, read_nodes
from unnormstat.io.sheets import Sheet, read_sheet, sheet_of
from unnormstat.io.text import File
from unnormstat.io.ties import check_options
from unnormstat.io.values import Codes, as_codes, as_text, has_code, is_missing, is_value


def read_adjacency(
    matrix: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    symmetrize: str | None = None,
    bipartite: bool = False,
    match: str = "label",
    node_columns: list[Any] | None = None,
    na_values: Any = None,
    encoding: str | None = None,
) -> nx.Graph:
    """Read an adjacency matrix, whose rows send ties to its columns, as a networkx graph.

    Parameters
    ----------
    matrix : path, open file, DataFrame, array or sparse matrix
        A positive cell is a tie. Unless all are 1, each is kept as the tie's ``weight``. A blank
        or NaN is an unobserved dyad, listed in ``graph.graph["missing_dyads"]`` for ``ERGM``.
    nodes : path, open file, DataFrame or list, optional
        A row for each node: its id first, and then its attributes. It is matched to the matrix's
        labels or, if there are none, taken in order.
    directed : bool, optional
        By default a symmetric matrix is undirected, and an asymmetric one is an error.
    self_loops : {"raise", "drop"}, default "raise"
        Refuse a tie from a node to itself, or leave it out.
    symmetrize : {"either", "both"}, optional
        Make an undirected tie where either direction has one, or where both do.
    bipartite : bool, default False
        Read an incidence matrix. The node attribute ``bipartite`` is 0 for a row, which is in the
        first mode, and 1 for a column.
    match : {"label", "position"}, default "label"
        ``"position"`` pairs the rows with the node table's in order, and keeps the table's ids.
    node_columns : list, optional
        Names for the columns of a node table that has no header.
    na_values : value or list, optional
        Further values that mark an unobserved dyad, such as SIENA's 9.
    encoding : str, optional
        Needed for text that is neither Unicode nor Windows-1252.

    Returns
    -------
    networkx.Graph or networkx.DiGraph
        The network, with the node table's attributes, ready for ``ERGM``.

    Raises
    ------
    DataError
        If the matrix is not square or its labels do not match, a cell is negative, or it is
        asymmetric and neither ``directed`` nor ``symmetrize`` says what that means.

    Examples
    --------
    >>> import unnormstat as us
    >>> graph = us.read_adjacency([[0, 1, 0], [9, 0, 1], [0, 0, 0]], directed=True, na_values=9)
    >>> list(graph.edges), graph.graph["missing_dyads"]
    ([(0, 1), (1, 2)], [(1, 0)])
    """
    check_options(directed, self_loops)
    check_flag("bipartite", bipartite)
    check_choice("match", match, ("label", "position"))
    if symmetrize is not None:
        check_choice("symmetrize", symmetrize, ("either", "both"))
        if directed:
            raise ValueError("symmetrize makes an undirected network; leave directed=True out.")
    codes = as_codes(na_values)
    source = open_table(matrix, encoding)
    if not isinstance(source, File):
        given = _from_memory(source, codes, bipartite)
    elif source.format in ("UCINET DL", "Matrix Market"):
        given = read_matrix_file(source, source.format, codes)
    else:
        given = _from_file(source, codes, bipartite)
    return graph_of_matrix(
        replace(given, is_two_mode=bipartite or given.is_two_mode),
        _node_table(nodes, node_columns, encoding, codes),
        directed=directed,
        self_loops=self_loops,
        symmetrize=symmetrize,
        by_position=match == "position",
        is_coded=bool(codes),
    )


def _node_table(nodes: Any, names: Any, encoding: str | None, codes: Codes) -> NodeTable | None:
    """A number that marks a missing tie, such as 9, may well be a true age or grade."""
    words = frozenset(code for code in codes if isinstance(code, str))
    table = read_nodes(nodes, names, encoding, words)
    if table is not None and codes - words:
        attributes = table.table.iloc[:, 0 if table.lacks_ids else 1 :]
        if coded := [c for c in attributes if has_code(attributes[c], codes - words).any()]:
            warn(
                f"The numbers in na_values= apply to the matrix only, and were kept in "
                f"{quoted(coded)} of {table.name}. If they are missing there too, write NA."
            )
    return table


def _from_memory(matrix: Any, codes: Codes, is_two_mode: bool) -> Matrix:
    numbers = [code for code in codes if isinstance(code, float)]
    if sparse.issparse(matrix) and matrix.ndim == 2:
        cells = sparse.coo_array(matrix, dtype=float, copy=True)
        cells.data[np.isin(cells.data, numbers)] = np.nan
        return Matrix(cells)
    if not isinstance(matrix, pd.DataFrame):
        if isinstance(matrix, np.ma.MaskedArray):
            matrix = np.ma.filled(matrix.astype(float), np.nan)
        if (array := np.asarray(matrix, object if isinstance(matrix, list) else None)).ndim != 2:
            raise DataError("matrix must be a file, or a square table, array or sparse matrix.")
        matrix = pd.DataFrame(array)
    if _starts_with_labels(matrix, is_two_mode):
        matrix = matrix.set_index(matrix.columns[0])
    _refuse_edge_list(list(matrix), matrix.index, "The table")
    if all(map(pd.api.types.is_numeric_dtype, matrix.dtypes)):
        values = matrix.to_numpy(float, na_value=np.nan)
        values = np.where(np.isin(values, numbers), np.nan, values)
    else:
        sheet = sheet_of(matrix, "The matrix", codes)
        values = sheet.numbers(sheet.cells)
    rows, columns = matrix.index.tolist(), matrix.columns.tolist()
    # pandas numbers an axis that has no labels; those numbers count only beside others like them.
    are_counted = [labels == list(range(len(labels))) for labels in (rows, columns)]
    if is_two_mode or all(are_counted) or {*map(id_key, rows)} != {*map(id_key, columns)}:
        return Matrix(values, None if are_counted[0] else rows, None if are_counted[1] else columns)
    return Matrix(values, rows, columns)


def _starts_with_labels(table: pd.DataFrame, is_two_mode: bool) -> bool:
    if table.empty:
        return False
    down = table.iloc[:, 0]
    if is_two_mode:
        _refuse_edge_list(list(table), down, "The table")
        body = sheet_of(table, "The table", frozenset()).cells
        return _has_stub(as_text(table.columns[0]), body.iloc[:, 0].tolist(), body.iloc[:, 1:])
    return table.shape[1] == len(table) + 1 and _are_labels(down, table.columns[1:])


def _refuse_edge_list(across: list[Any], down: Any, name: str) -> None:
    ends = named_ends(across)
    if ends and stem(ends[0]) != "v" and ends[0] not in list(down):
        raise DataError(
            f"{name} has the columns {quoted(ends)}, so it is a list of ties, and not a square "
            "matrix. Use read_network."
        )


def _are_labels(down: Any, across: Any) -> bool:
    keys = sorted(map(id_key, down))
    return len(set(keys)) == len(keys) and keys == sorted(map(id_key, across))


def _from_file(file: File, codes: Codes, is_two_mode: bool) -> Matrix:
    sheet = read_sheet(file, codes)
    _refuse_edge_list(sheet.first_row, sheet.cells.iloc[1:, 0], sheet.name)
    # A blank row and column may be a node about which nothing is known.
    if sheet.cells.shape[0] != sheet.cells.shape[1] or not all(map(is_value, sheet.first_row)):
        sheet = sheet.without_blanks()
    last = sheet.cells.iloc[:, -1].tolist()
    if not any(map(is_value, last[1:2])) and _are_labels(last[1:], sheet.first_row[:-1]):
        sheet = replace(sheet, cells=sheet.cells.iloc[:, ::-1])  # the row labels come last
    has_header, has_stub = _two_mode_margins(sheet) if is_two_mode else _margins(sheet)
    top, left = int(has_header), int(has_stub)
    body = sheet.cells.iloc[top:, left:]
    if not is_two_mode:
        check_square(*body.shape)
    rows = [Written(cell) for cell in sheet.cells.iloc[top:, 0]] if has_stub else None
    columns = [Written(cell) for cell in sheet.first_row[left:]] if has_header else None
    if rows and columns and not is_two_mode:
        if _is_counting(rows, 1) and columns == [f"V{row}" for row in rows]:
            return Matrix(sheet.numbers(body))  # as R writes a matrix without names
        if _are_labels(map(str.lower, rows), map(str.lower, columns)):
            by_lower = {row.lower(): row for row in rows}  # headers are often put in capitals
            columns = [by_lower.get(column.lower(), column) for column in columns]
    return Matrix(sheet.numbers(body), rows, columns)


def _is_text(line: list[str]) -> bool:
    return sum(not is_value(cell) for cell in line) >= len(line) / 2


def _is_distinct(line: list[str]) -> bool:
    return len(set(line)) == len(line) > 2


def _is_counting(line: list[Any], start: int) -> bool:
    return line == [str(k) for k in range(start, start + len(line))]


def _margins(sheet: Sheet) -> tuple[bool, bool]:
    """Whether the first row, and the first column, hold labels."""
    cells = sheet.cells
    n, width = cells.shape
    across, down = sheet.first_row, cells.iloc[:, 0].tolist()
    if n != width:
        has_header = _is_text(across) or (n == width + 1 and _is_distinct(across))
        return has_header, _is_text(down[1:]) or (width == n + 1 and _is_distinct(down))
    if _is_text(across[1:]) or (not is_value(across[0]) and len(set(across)) == n):
        return True, True
    is_labelled = is_missing(across[0]) and _is_distinct(across) and _is_distinct(down)
    is_counting = _is_counting(across[1:], 0) or _is_counting(across[1:], 1)
    if is_labelled and not is_counting and all(map(is_missing, np.diag(cells.to_numpy()))):
        raise DataError(
            f"The first row and column of {sheet.name} could be labels or weights. Write 'id' in "
            "the top left cell if they are labels, and 0 if not."
        )
    return is_labelled, is_labelled


def _two_mode_margins(sheet: Sheet) -> tuple[bool, bool]:
    """The shape says nothing here, so numbers are labels only if they are unlike the cells."""
    cells = sheet.cells
    corner, *across = sheet.first_row
    down = cells.iloc[1:, 0].tolist()
    has_corner = not is_value(corner) and not _is_text(down)
    has_corner |= corner.lower() in ("", *ID_NAMES) and len(set(across)) == len(across)
    has_header = has_corner or _is_text(across) or _are_ids(across, cells.iloc[1:, 1:])
    body = cells.iloc[int(has_header) :]
    return has_header, _has_stub(corner, body.iloc[:, 0].tolist(), body.iloc[:, 1:])


def _has_stub(corner: str, down: list[str], body: pd.DataFrame) -> bool:
    is_named = corner.lower() in ("", "unnamed: 0", *ID_NAMES) and len(set(down)) == len(down)
    return is_named or _is_text(down) or _are_ids(down, body)


def _are_ids(line: list[str], body: pd.DataFrame) -> bool:
    """Numbers that count up; or distinct ones beside cells that are all 0 or 1."""
    if not _is_distinct(line) and line != ["1", "2"]:
        return False
    if len(line) > 3 and (_is_counting(line, 0) or _is_counting(line, 1)):
        return True
    if is_binary := all(is_missing(x) or x in ("0", "1") for x in set(body.to_numpy().ravel())):
        warn(f"{quoted(line, 4)} were taken for labels, and not for the weights of ties.")
    return is_binary
