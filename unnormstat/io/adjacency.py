"""Networks from adjacency and incidence matrices."""

from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, check_flag, quoted
from unnormstat.io.edge_lists import named_ends
from unnormstat.io.formats import matrix_market, ucinet
from unnormstat.io.graphs import graphs_of
from unnormstat.io.layout import Expected, Layout, index_column, read_sheet
from unnormstat.io.matrices import Matrix, cells_of, check_shape, ties_of_matrix
from unnormstat.io.nodes import NodeTable, Written, id_key, read_nodes
from unnormstat.io.remarks import keeps_remarks, note, warning
from unnormstat.io.sheets import open_table, sheet_of
from unnormstat.io.text import File, reading
from unnormstat.io.ties import Rules
from unnormstat.io.values import as_codes, has_code

_PARSERS: dict[str | None, Any] = {"UCINET DL": ucinet.parse, "Matrix Market": matrix_market.parse}


@keeps_remarks
def read_adjacency(
    matrix: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    symmetrize: str | None = None,
    bipartite: bool = False,
    weight: bool | None = None,
    match: str = "label",
    node_columns: list[Any] | None = None,
    sep: str | None = None,
    header: Any = "infer",
    index_col: Any = None,
    decimal: str | None = None,
    na_values: Any = None,
    encoding: str | None = None,
) -> nx.Graph:
    """Read an adjacency matrix, whose rows send ties to its columns, as a networkx graph.

    Parameters
    ----------
    matrix : path, open file, DataFrame, array or sparse matrix
        A positive cell is a tie, and is kept as the tie's ``weight``. A blank or NaN is
        an unobserved dyad, listed in ``graph.graph["missing_dyads"]`` for ``ERGM``.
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
        first mode, and 1 for a column. A model of the graph is then two-mode.
    weight : bool, optional
        True says that the cells are weights, even if they look like SIENA's codes, which are
        otherwise an error. False keeps no weights.
    match : {"label", "position"}, default "label"
        ``"position"`` pairs the rows with the node table's in order, and keeps the table's ids.
    node_columns : list, optional
        Names for the columns of a node table that has no header.
    sep : str, optional
        The character between cells, or ``r"\\s+"`` for any spaces. By default it is found.
    header : int, list of int or None, default "infer"
        The row of names, counted from 0 without blank lines, or None if there is none. Of a list,
        the first row gives the names and the others are skipped.
    index_col : int, str or False, optional
        The column of row labels, or False if there is none. By default it is found.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it open.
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
    check_flag("bipartite", bipartite)
    check_flag("weight", weight is None or weight)
    check_choice("match", match, ("label", "position"))
    layout = Layout(sep, header, index_col, decimal, as_codes(na_values))
    rules = Rules(
        directed, self_loops, bipartite or None, layout.codes, "raise", symmetrize, weight
    )
    source = open_table(matrix, encoding)
    is_frame = isinstance(source, pd.DataFrame)
    (replace(layout, index_col=None) if is_frame else layout).check_is_for_text(source)
    if not isinstance(source, File):
        given = _from_memory(source, layout, rules)
    elif source.format in _PARSERS:
        with reading(source):
            given = _PARSERS[source.format](source, None, rules)
    else:
        given = _from_file(source, layout, rules)
    table = _node_table(nodes, node_columns, encoding, layout)
    return graphs_of(*ties_of_matrix(given, table, by_position=match == "position"), rules)[""]


def _node_table(nodes: Any, names: Any, encoding: str | None, layout: Layout) -> NodeTable | None:
    """A number that marks a missing tie, such as 9, may well be a true age or grade."""
    words = frozenset(code for code in layout.codes if isinstance(code, str))
    table = read_nodes(nodes, names, encoding, replace(layout, codes=words))
    if table is not None:
        attributes = table.table.iloc[:, 0 if table.lacks_ids else 1 :]
        if coded := [c for c in attributes if has_code(attributes[c], layout.codes - words).any()]:
            warning(
                f"The numbers in na_values= apply to the matrix only, and were kept in "
                f"{quoted(coded)} of {table.name}. If they are missing there too, write NA."
            )
    return table


def _from_memory(matrix: Any, layout: Layout, rules: Rules) -> Matrix:
    name, is_two_mode = "The matrix", bool(rules.bipartite)
    if sparse.issparse(matrix) and matrix.ndim == 2:
        cells = cells_of(sparse.coo_array(matrix).tocsr())  # which adds up repeated entries
        return Matrix(cells, matrix.shape, name, is_two_mode=is_two_mode)
    if not isinstance(matrix, pd.DataFrame):
        if isinstance(matrix, np.ma.MaskedArray):
            matrix = np.ma.filled(matrix.astype(float), np.nan)
        if (array := np.asarray(matrix, object if isinstance(matrix, list) else None)).ndim != 2:
            raise DataError("matrix must be a file, or a square table, array or sparse matrix.")
        matrix = pd.DataFrame(array)
    elif matrix.size:
        _refuse_edge_list(list(matrix), [*matrix.index, *matrix.iloc[:, 0]], name)
        # Labels may be in the first column, as pandas reads them unless it is given index_col=.
        is_counted = pd.api.types.is_integer_dtype(matrix.index) and matrix.index.name is None
        has_labels = sorted(map(id_key, matrix.iloc[:, 0])) == sorted(
            map(id_key, matrix.columns[1:])
        )
        if layout.index_col is not None or has_labels or (is_counted and is_two_mode):
            expected = Expected("incidence" if is_two_mode else "square")
            k = index_column(sheet_of(matrix, name, rules.codes), layout, expected)
            matrix = matrix if k is None else matrix.set_index(matrix.columns[k])
    if all(map(pd.api.types.is_numeric_dtype, matrix.dtypes)):
        values = matrix.to_numpy(float, na_value=np.nan)
    else:
        sheet = sheet_of(matrix, name, rules.codes, layout.decimal)
        values = sheet.numbers(sheet.cells)
    rows, columns = matrix.index.tolist(), matrix.columns.tolist()
    # pandas numbers an axis that has no labels; those numbers count only beside others like them.
    are_counted = [labels == list(range(len(labels))) for labels in (rows, columns)]
    if is_two_mode or all(are_counted) or {*map(id_key, rows)} != {*map(id_key, columns)}:
        rows, columns = [] if are_counted[0] else rows, [] if are_counted[1] else columns
    return _dense(values, name, rows, columns, rules)


def _from_file(file: File, layout: Layout, rules: Rules) -> Matrix:
    kind: Any = "incidence" if rules.bipartite else "square"
    sheet = read_sheet(file, layout, Expected(kind, is_header=lambda row: bool(named_ends(row))))
    rows = [] if sheet.row_labels is None else list(map(Written, sheet.row_labels))
    columns = list(map(Written, sheet.cells.columns)) if sheet.has_header else []
    corner = [getattr(sheet.row_labels, "name", "")]
    _refuse_edge_list([*corner, *columns], rows, file.name)
    if not rules.bipartite:
        if rows and columns == [f"V{k + 1}" for k in range(len(rows))] == [f"V{x}" for x in rows]:
            rows, columns = [], []  # as R writes a matrix without names
        by_lower = {row.lower(): row for row in rows}
        if len(by_lower) == len(rows):  # headers are often put in capitals
            columns = [by_lower.get(column.lower(), column) for column in columns]
    check_shape(*sheet.cells.shape, is_two_mode=bool(rules.bipartite))
    return _dense(sheet.numbers(sheet.cells), file.name, rows, columns, rules)


def _dense(values: Array, name: str, rows: list[Any], columns: list[Any], rules: Rules) -> Matrix:
    n, is_dyad = len(values), np.ones(values.shape, bool)
    if values.shape == (n, n) and not rules.bipartite:
        np.fill_diagonal(is_dyad, False)
        is_in_order = not (rows and columns) or [*map(id_key, rows)] == [*map(id_key, columns)]
        for half in (np.triu(is_dyad), np.tril(is_dyad)):
            is_half = n > 2 and np.isnan(values[half]).all() and not np.isnan(values[half.T]).all()
            if is_half and is_in_order and not rules.directed:
                note(f"{name} has one triangle, which was read as a symmetric matrix.")
                values = np.where(half, values.T, values)
    if np.isnan(values[is_dyad]).any() and values[is_dyad].all():
        warning("Blank cells are unobserved dyads. If they mean no tie, write 0 in them.")
    return Matrix(cells_of(values), values.shape, name, rows, columns, bool(rules.bipartite))


def _refuse_edge_list(across: list[Any], down: list[Any], name: str) -> None:
    if (ends := named_ends(across)) and ends[0] not in down:
        raise DataError(
            f"{name} has the columns {quoted(ends)}, so it is a list of ties, and not a square "
            "matrix. Use read_network."
        )
