"""Networks from edge lists, adjacency lists and graph files."""

from typing import Any

import networkx as nx
import pandas as pd

from unnormstat.core.errors import DataError, check_choice, warn
from unnormstat.io.binary_formats import open_table
from unnormstat.io.edge_lists import read_edge_list
from unnormstat.io.graph_formats import read_graph_file
from unnormstat.io.matrices import graph_of_matrix
from unnormstat.io.matrix_formats import read_matrix_file
from unnormstat.io.nodes import graph_of_nodes, read_nodes
from unnormstat.io.rosters import read_roster
from unnormstat.io.text import File
from unnormstat.io.ties import Tie, Ties, add_ties, check_options, of_relation, warn_of_denied_ties
from unnormstat.io.values import as_codes

_GRAPH_FORMATS = ("GraphML", "GML", "Pajek")
_MATRIX_FORMATS = ("UCINET DL", "Matrix Market")
_BY_SUFFIX = {
    **dict.fromkeys((".graphml", ".xml"), "GraphML"),
    **dict.fromkeys((".net", ".paj", ".pajek"), "Pajek"),
    ".gml": "GML",
    ".dl": "UCINET DL",
    ".adjlist": "adjlist",
}


def read_network(
    edges: Any,
    *,
    nodes: Any = None,
    directed: bool | None = None,
    self_loops: str = "raise",
    duplicates: str = "raise",
    relation: Any = None,
    format: str | None = None,
    node_columns: list[Any] | None = None,
    na_values: Any = None,
    encoding: str | None = None,
) -> nx.Graph:
    """Read a list of ties, or a graph file, as a networkx graph.

    Parameters
    ----------
    edges : path, open file or DataFrame
        An edge list, or a GraphML, GML, Pajek, UCINET DL or Matrix Market file. In an edge list
        the ends are the columns named source and target (or from and to), or else the first two.
        Other columns become attributes of the ties.
    nodes : path, open file, DataFrame or list, optional
        A row for each node, isolates included: its id first, and then its attributes. An edge list
        cannot show isolates, so reading one without this warns.
    directed : bool, optional
        By default, what the file says. A list that does not say is undirected.
    self_loops : {"raise", "drop"}, default "raise"
        Refuse a tie from a node to itself, or leave it out.
    duplicates : {"raise", "drop", "merge"}, default "raise"
        Of a repeated tie, ``"drop"`` keeps the first listing and ``"merge"`` adds up the weights.
        An undirected tie listed once each way is not a repeat.
    relation : str or int, optional
        Which relation to read, from a file that holds several.
    format : {"edgelist", "adjlist"}, optional
        ``"adjlist"`` reads rows of a node and its neighbours, such as a roster of nominations.
    node_columns : list, optional
        Names for the columns of a node table that has no header.
    na_values : value or list, optional
        Further values that mark a missing attribute or nomination. As a weight, one marks an
        unobserved dyad.
    encoding : str, optional
        Needed for text that is neither Unicode nor Windows-1252.

    Returns
    -------
    networkx.Graph or networkx.DiGraph
        The network, with its attributes, ready for ``ERGM``.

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
    check_options(directed, self_loops)
    check_choice("duplicates", duplicates, ("raise", "drop", "merge"))
    codes = as_codes(na_values)
    source = open_table(edges, encoding)
    kind = _format_of(source, format)
    table = read_nodes(nodes, node_columns, encoding, codes)
    if kind in _MATRIX_FORMATS:
        matrix = read_matrix_file(source, kind, codes, relation=relation, duplicates=duplicates)
        return graph_of_matrix(matrix, table, directed=directed, self_loops=self_loops)
    if kind in _GRAPH_FORMATS:
        ties = read_graph_file(source, kind, relation, codes)
    elif kind == "adjlist":
        ties = read_roster(source, table, relation, codes)
    else:
        ties = of_relation(read_edge_list(source, table, codes, directed), relation)
    if not ties.listed and not ties.nodes and table is None:
        raise DataError("The edge list has no ties. For a network without any, pass nodes= too.")

    is_graph_file = kind in _GRAPH_FORMATS
    ends = [end for tie in ties.listed for end in (tie.tail, tie.head)]
    graph, label = graph_of_nodes(
        list(dict.fromkeys([*ties.nodes, *ends])),
        table,
        is_directed=_direction(ties, directed, is_binding=is_graph_file),
        are_declared=is_graph_file,
    )
    for node, data in ties.nodes.items():
        graph.nodes[label[node]].update(data | graph.nodes[label[node]])
    n_both_ways = add_ties(
        graph,
        [Tie(label[a], label[b], data) for a, b, data in ties.listed],
        self_loops=self_loops,
        duplicates=duplicates,
        codes=codes,
        is_order_known=not is_graph_file,
    )
    warn_of_denied_ties(ties)
    if table is None and kind == "edgelist":
        warn("An edge list cannot show isolates, and they change the estimates. Pass nodes= too.")
    if directed is None and ties.is_directed is None and 0 < n_both_ways < len(graph.edges):
        warn(
            f"{n_both_ways} of {graph.number_of_edges()} ties are listed both ways, as in a "
            "directed network, but were read as undirected. Pass directed=True or directed=False."
        )
    return graph


def _format_of(source: Any, asked: str | None) -> str:
    if not isinstance(source, File | pd.DataFrame):
        raise TypeError(
            f"edges must be a path, an open file or a DataFrame, not {type(source).__name__}. For "
            "a matrix use read_adjacency."
        )
    if asked is not None:
        check_choice("format", asked, ("edgelist", "adjlist"))
        return asked
    if isinstance(source, pd.DataFrame):
        return "edgelist"
    if source.format in (*_GRAPH_FORMATS, *_MATRIX_FORMATS):
        return str(source.format)
    return _BY_SUFFIX.get(source.suffix, "edgelist")


def _direction(ties: Ties, directed: bool | None, *, is_binding: bool) -> bool:
    if directed is None:
        return bool(ties.is_directed)
    if ties.is_directed not in (None, directed):
        says = f"The file says that the network is {'undirected' if directed else 'directed'}"
        if is_binding:
            raise DataError(
                f"{says}. Leave directed= out, and convert the graph with to_directed() or "
                "to_undirected()."
            )
        warn(f"{says}, but it was read with directed={directed}.")
    return directed
