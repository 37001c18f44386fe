"""Networks from edge lists, rosters and graph files."""

from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError, check_choice
from unnormstat.io.edge_lists import read_edge_list
from unnormstat.io.formats import graph_files, matrix_market, pajek, spatial_weights, ucinet
from unnormstat.io.graphs import graphs_of
from unnormstat.io.layout import Layout
from unnormstat.io.matrices import Matrix, ties_of_matrix
from unnormstat.io.nodes import read_nodes
from unnormstat.io.remarks import keeps_remarks
from unnormstat.io.rosters import read_roster
from unnormstat.io.sheets import open_table
from unnormstat.io.text import File, reading
from unnormstat.io.ties import Rules, is_column
from unnormstat.io.values import as_codes

#: Each takes the file, the node table and the rules, and gives ``Ties`` or a ``Matrix``.
_PARSERS: dict[str | None, Any] = {
    "GraphML": graph_files.graphml,
    "GEXF": graph_files.gexf,
    "GML": graph_files.gml,
    "Pajek": pajek.parse,
    "UCINET DL": ucinet.parse,
    "Matrix Market": matrix_market.parse,
    "spatial weights (GAL or GWT)": spatial_weights.parse,
}


@keeps_remarks
def read_network(
    edges: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    duplicates: str = "raise",
    source: Any = None,
    target: Any = None,
    weight: Any = None,
    relation: Any = None,
    by: Any = None,
    bipartite: bool | None = None,
    format: str | None = None,
    node_columns: list[Any] | None = None,
    sep: str | None = None,
    header: Any = "infer",
    index_col: Any = None,
    decimal: str | None = None,
    na_values: Any = None,
    encoding: str | None = None,
) -> Any:
    """Read a list of ties, or a graph file, as a networkx graph.

    Parameters
    ----------
    edges : path, open file or DataFrame
        An edge list or roster, or a GraphML, GEXF, GML, Pajek, UCINET DL, Matrix Market, GAL or GWT
        file. Columns other than the two ends become attributes of the ties.
    nodes : path, open file, DataFrame or list, optional
        A row for each node, isolates included: its id first, and then its attributes. An edge list
        cannot show isolates without this.
    directed : bool, optional
        By default, what the file says. A list that does not say is undirected, unless it shows
        signs of direction, which are an error.
    self_loops : {"raise", "drop"}, default "raise"
        Refuse a tie from a node to itself, or leave it out.
    duplicates : {"raise", "drop", "merge"}, default "raise"
        Of a repeated tie, ``"drop"`` keeps the first listing. ``"merge"`` adds up the scores, or
        counts the rows if they have none, and adds both directions of an undirected tie.
        Otherwise an undirected tie listed once each way is one tie.
    source : str or int, optional
        The column of senders. By default the ends are found by their names or their contents.
    target : str, int or list, optional
        The column of receivers; or, for a roster, the list of the columns of nominations.
    weight : str, int or bool, optional
        The column that scores a tie, where 0 is no tie. It becomes the attribute ``weight``. True
        stands for the file's own weights, and False makes every row a tie. By default, scores
        that may not be ties, such as 0 or SIENA's 9, are an error.
    relation : str or int, optional
        Which relation or wave to read, from a file that holds several.
    by : str, int or False, optional
        A column, such as ``"wave"``, for a graph of each of its values; ``"relation"`` for those of
        a roster, Pajek or DL file. False pools them.
    bipartite : bool, optional
        Whether the network has two modes: those of the senders and the receivers. By default,
        what the file says. The node attribute ``bipartite`` is 0 for the first mode.
    format : {"edgelist", "adjlist"}, optional
        ``"adjlist"`` reads rows of a node and its neighbours, such as a roster of nominations.
    node_columns : list, optional
        Names for the columns of a node table that has no header.
    sep : str, optional
        The character between cells, or ``r"\\s+"`` for any spaces. By default it is found.
    header : int, list of int or None, default "infer"
        The row of names, counted from 0 without blank lines, or None if there is none. Of a list,
        the first row gives the names and the others are skipped.
    index_col : int, str or False, optional
        A column of row numbers, to be left out. By default, a first column with no name.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it open.
    na_values : value or list, optional
        Further values that mark a missing attribute or nomination. As a weight, one marks an
        unobserved dyad.
    encoding : str, optional
        Needed for text that is neither Unicode nor Windows-1252.

    Returns
    -------
    networkx.Graph, networkx.DiGraph or dict
        The network, with its attributes, ready for ``ERGM``. With ``by``, a dict of them in sorted
        order, all on the same nodes.

    Raises
    ------
    DataError
        If the file is malformed or could mean two things, or a tie names a node that ``nodes``
        lacks. The message names the value and the remedy.

    Examples
    --------
    >>> import io
    >>> import unnormstat as us
    >>> roster = io.StringIO("pupil,friend1,friend2\\n1,2,3\\n2,3,\\n3,,")
    >>> list(us.read_network(roster, format="adjlist", directed=True).edges)
    [(1, 2), (1, 3), (2, 3)]
    """
    layout = Layout(sep, header, index_col, decimal, as_codes(na_values))
    rules = Rules(
        directed, self_loops, bipartite, layout.codes, duplicates, None, weight, relation, by
    )
    if format is not None:
        check_choice("format", format, ("edgelist", "adjlist"))
    given = open_table(edges, encoding)
    if not isinstance(given, File | pd.DataFrame):
        raise TypeError(
            f"edges must be a path, an open file or a DataFrame, not {type(given).__name__}. For "
            "a matrix use read_adjacency."
        )
    layout.check_is_for_text(given)
    table = read_nodes(nodes, node_columns, encoding, layout)
    file = given if isinstance(given, File) else None
    is_roster = format == "adjlist" or (format is None and file and file.suffix == ".adjlist")
    is_roster = is_roster or isinstance(target, list)
    if not is_roster and (source is None) != (target is None):
        raise ValueError("Name both ends, in source= and target=.")

    if file and file.format in _PARSERS:
        with reading(file):
            ties = _PARSERS[file.format](file, table, rules)
        if isinstance(ties, Matrix):
            ties, table = ties_of_matrix(ties, table)
    elif is_roster:
        targets = target if isinstance(target, list | None) else [target]
        ties = read_roster(given, table, layout, rules, source, targets)
    else:
        ties = read_edge_list(
            given, table, layout, rules, [] if source is None else [source, target]
        )
    if not ties.nodes and table is None:
        raise DataError(f"{ties.name} has no ties. For a network without any, pass nodes= too.")
    graphs = graphs_of(ties, table, rules)
    return graphs if is_column(by) else graphs[""]
