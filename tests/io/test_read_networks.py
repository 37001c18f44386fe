"""Edge lists, node tables, adjacency matrices and graph files."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import unnormstat as us
from tests.io.test_read_tables import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def ties(graph):
    return set(graph.edges()) if graph.is_directed() else set(map(frozenset, graph.edges()))


def edge_table(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight"][: len(rows[0])])


@pytest.mark.parametrize(
    "content",
    [
        "source,target\n1,2\n2,100000\n",
        "To,From\n2,1\n100000,2\n",
        "1\t2\n2 100000\n",
        "% a comment\n1 2 0.5\n2 100000 3\n",
        "a;b\n1.0;2.0\n2.0;1e+05\n",
        ",Source ID,Target ID\n0,1,2\n1,2,100000\n",
        "weight,i,j\n3,1,2\n4,2,100000\n",
    ],
)
def test_saved_forms_of_an_edge_list_read_alike(tmp_path, content):
    graph = us.read_network(write(tmp_path, content), directed=True)
    assert list(graph.edges) == [(1, 2), (2, 100000)]


@pytest.mark.parametrize(
    "content",
    [
        "id,money,zip,member\n007,1200,0150,TRUE\nNA,0.5,9000,false\nAl Bo,,0150,TRUE\n",
        'id,money,zip,member\n007,"1,200",0150,TRUE\nNA,0.5,9000,false\nAl Bo,NA,0150,TRUE\n',
        "id;money;zip;member\n007;1.200;0150;TRUE\nNA;0,5;9000;false\nAl Bo;;0150;TRUE\n",
        "id|money|zip|member\n007|1\xa0200|0150|TRUE\nNA|,5|9000|FALSE\nAl Bo||0150|True",
        "member,zip,money,id\nTRUE,0150,1200,007\nfalse,9000,0.5,NA\nTRUE,0150,,Al Bo\n",
        ",id,money,zip,member\n1,007,1200,0150,TRUE\n2,NA,0.5,9000,false\n3,Al Bo,,0150,TRUE\n",
    ],
)
def test_saved_forms_of_a_node_table_read_alike(tmp_path, content):
    edges = write(tmp_path, "NA,007\n", "edges.csv")
    graph = us.read_network(edges, nodes=write(tmp_path, content))
    assert list(graph.nodes(data=True)) == [
        ("007", {"money": 1200, "zip": "0150", "member": True}),
        ("NA", {"money": 0.5, "zip": "9000", "member": False}),
        ("Al Bo", {"zip": "0150", "member": True}),
    ]
    assert ties(graph) == {frozenset(["007", "NA"])}


def test_a_column_of_names_is_not_split_at_spaces(tmp_path):
    nodes = write(tmp_path, "name\nAl Bo\nCy Do\nEd Fo\n")
    assert list(us.read_network(edge_table(("Al Bo", "Cy Do")), nodes=nodes))[2] == "Ed Fo"


def test_headers_above_text_ids(tmp_path):
    edges = write(tmp_path, "Person 1,Person 2\nann,bob\n", "edges.csv")
    assert list(us.read_network(edges)) == ["ann", "bob"]
    titled = write(tmp_path, "Our class\n\nname\ncy\nbob\nann\n")
    assert list(us.read_network(edges, nodes=titled)) == ["cy", "bob", "ann"]
    for headless in ("cy\nbob\nann\n", "cy,7\nbob,8\nann,9\n"):
        with pytest.raises(us.DataError, match=r"header.*node_columns="):
            us.read_network(edges, nodes=write(tmp_path, headless))


@pytest.mark.parametrize(
    ("edges", "nodes", "cause"),
    [
        ("ann,bob\ncy,di\n", None, "could be a header or data"),
        ("0,1,0,1\n1,0,0,0\n0,0,0,1\n1,0,1,0\n", None, "read_adjacency"),
        ("from,to\n1,\n2,3\n", None, "missing in rows 2"),
        ("from,to\n1,2\nfrom,to\n3,4\n", None, "Row 3 .* repeats the header"),
        ("n1,n2\nn3,n4\n", None, "could be a header or data"),
        ("from,to\n1,NA\n", None, "could be a node or a missing value"),
        ("from,to\n1,1\n2,2\n1,2\n", None, "2 self-loops, at 1, 2"),
        ("from,to\n1,2\n1,2\n", None, r"more than once: \(1, 2\)"),
        ("from,to,weight\n1,2,1\n2,1,3\n", None, "one way"),
        *((f"from,to,Weight\n1,2,{w}\n", None, "weight") for w in ("0", "-1", "NA", "", "high")),
        ("from,to\n1,3\n", "id\n1\n2\n", "not in data.csv: 3"),
        ("from,to\n7,8\n", "id\n007\n008\n", "not in data.csv: '7', '8'"),
        ("from,to\n1,2\n", "id\n1\n2\n2\n", "Ids repeat"),
        ("from,to\n1,2\n", "3,a\n1,b\n2,c\n", "no header"),
        ("from,to\n1,2\n", "id;x\n1;1.200\n2;3\n", "could be 1.2 or 1200"),
        ("from,to\n1,2\n", 'id,x\n1,"1,200"\n2,3\n', "could be 1200 or 1.2"),
        ("from,to\n1,2\n", ",id\n1,2\n2,1\n", "unnamed first column"),
    ],
)
def test_a_doubtful_network_is_refused_with_its_cause(tmp_path, edges, nodes, cause):
    with pytest.raises(us.DataError, match=cause):
        us.read_network(write(tmp_path, edges, "e.csv"), nodes=nodes and write(tmp_path, nodes))


def test_loops_and_repeats_go_on_request():
    edges = edge_table((1, 1, 1.0), (1, 2, 2.0), (1, 2, 3.0))
    for rule, weight in [("drop", 2), ("merge", 5)]:
        graph = us.read_network(edges, self_loops="drop", duplicates=rule)
        assert list(graph.edges(data="weight")) == [(1, 2, weight)]
    assert us.read_network(edge_table((1, 2), (2, 1))).number_of_edges() == 1


def test_ids_in_memory_keep_their_type(tmp_path):
    with pytest.raises(us.DataError, match="'1', 1 differ only in type"):
        us.read_network(edge_table((1, 2)), nodes=pd.DataFrame({"id": ["1", "2"]}))
    with pytest.raises(us.DataError, match="differ only in type"):
        us.read_network(edge_table((1, 2), ("1", 3)))
    assert list(us.read_network(write(tmp_path, "1,2\n"), nodes=["2", "1"])) == ["2", "1"]


def test_node_table_by_index_with_its_order_of_levels():
    rank = pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"])
    nodes = pd.DataFrame({"rank": rank, "age": pd.array([1, None, 3], "Int64")}, list("abc"))
    graph = us.read_network(edge_table(("c", "a"), ("b", "a")), nodes=nodes)
    assert graph.nodes["b"] == {"rank": "high"}
    assert graph.graph["levels"] == {"rank": ["low", "mid", "high"]}


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("name", ["graphml", "gml", "pajek"])
def test_graph_files(tmp_path, kind, name):
    graph, path = kind([("Zoë", "007"), ("Al Bo", "007")]), tmp_path / f"graph.{name}"
    graph.add_node("alone")
    getattr(nx, f"write_{name}")(graph, path)
    found = us.read_network(path)
    assert (type(found), list(found), ties(found)) == (kind, list(graph), ties(graph))
    assert ties(us.read_network(path, directed=False)) == ties(graph.to_undirected())
    if not graph.is_directed():
        with pytest.raises(us.DataError, match="The file says"):
            us.read_network(path, directed=True)
    path.write_bytes(path.read_bytes()[:4])
    with pytest.raises(us.DataError, match="cannot be read as"):
        us.read_network(path)


def test_every_section_of_a_pajek_file_counts(tmp_path):
    text = "*Vertices 5\n*Arcslist\n1 2 3\n*Edges\n3 4\n"
    graph = us.read_network(write(tmp_path, text, "g.net"))
    assert (len(graph), ties(graph)) == (5, {(1, 2), (1, 3), (3, 4), (4, 3)})


ARCS = {("a", "b"), ("b", "c"), ("c", "b")}


@pytest.mark.parametrize(
    "content",
    [
        ",a,b,c\na,0,1,0\nb,0,0,1\nc,0,1,0\n",
        "id;c;a;b\nb;1;0;\na;0;;1\nc;;0;1\n",
        "a,b,c\n0,1,0\n0,0,1\n0,1,0\n",
        "a,0,1,0\nb,0,0,1\nc,0,1,0\n",
        "a b c\na 0 1 0\nb 0 0 1\nc 0 1 0\n",
        "Who likes whom\n,A,B,C\na,no,yes,no\nb,no,no,yes\nc,no,yes,no\n",
        "a,b,c,who\n0,1,0,a\n0,0,1,b\n0,1,0,c\n",
        "0 1 0\n0 0 1\n0 1 0\n",
        '"","V1","V2","V3"\n"1",0,1,0\n"2",0,0,1\n"3",0,1,0\n',
    ],
)
def test_saved_forms_of_a_matrix_read_alike(tmp_path, content):
    graph = us.read_adjacency(write(tmp_path, content), nodes=list("abc"), directed=True)
    assert (ties(graph), graph.graph) == (ARCS, {})


@pytest.mark.filterwarnings("ignore:The matrix is symmetric")
@settings(max_examples=15)
@given(st.integers(0, 999), st.permutations(range(5)), st.permutations(range(5)))
def test_rows_and_columns_are_matched_by_label(tmp_path_factory, seed, rows, columns):
    graph = nx.gnp_random_graph(5, 0.4, seed, directed=True)
    table = nx.to_pandas_adjacency(graph).iloc[list(rows), list(columns)]
    path = write(tmp_path_factory.getbasetemp(), table.to_csv())
    array = nx.to_numpy_array(graph)
    for matrix in (table, path, pd.read_csv(path, index_col=0), array, sparse.csr_array(array)):
        assert ties(us.read_adjacency(matrix, directed=True)) == ties(graph)


def test_asymmetry_asks_for_a_rule():
    matrix = [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
    with pytest.raises(us.DataError, match=r"not symmetric.*\(0, 1\).*'either'"):
        us.read_adjacency(matrix)
    assert list(us.read_adjacency(matrix, symmetrize="either").edges) == [(0, 1), (1, 2)]
    assert list(us.read_adjacency(matrix, symmetrize="both").edges) == [(1, 2)]
    with pytest.warns(UserWarning, match="symmetric"):
        us.read_adjacency([[0, 1], [1, 0]], directed=True)


def test_a_blank_cell_is_an_unobserved_dyad():
    matrix = np.array([[0, 1, np.nan, 0], [1, 0, 0, 0], [np.nan, 0, 0, 1], [0, 0, 1, 0]])
    result = us.ERGM(us.read_adjacency(matrix), "edges").fit()
    assert result.nobs == 5
    assert result.params["edges"] == pytest.approx(np.log(2 / 3))

    matrix[1, 0] = matrix[0, 3] = np.nan  # one opposite a tie, and one opposite a non-tie
    either, both = (us.read_adjacency(matrix, symmetrize=rule) for rule in ("either", "both"))
    assert (either.has_edge(0, 1), either.graph["missing_dyads"]) == (True, [(0, 2), (0, 3)])
    assert (both.has_edge(0, 1), both.graph["missing_dyads"]) == (False, [(0, 1), (0, 2)])
    with pytest.warns(UserWarning, match="If they mean no tie"):
        us.read_adjacency(np.where(np.eye(3)[::-1] - np.diag([0, 1, 0]), 1, np.nan))


@pytest.mark.parametrize(
    ("matrix", "nodes", "cause"),
    [
        (np.zeros((3, 2)), None, "square"),
        (np.eye(2), None, "2 self-loops"),
        ([[0, -1], [-1, 0]], None, "not a positive number"),
        (pd.DataFrame(0, ["a", "b"], ["a", "c"]), None, "'b', 'c' are on one side only"),
        (pd.DataFrame(0, ["a", "a"], ["a", "a"]), None, "repeat"),
        (pd.DataFrame(0, ["a", "b"], ["a", "b"]), list("abc"), "matrix lacks: 'c'"),
        (np.zeros((3, 3)), list("ab"), "3 unlabelled rows"),
        (np.zeros((3, 3)), [2, 1, 3], "out of order"),
    ],
)
def test_a_doubtful_matrix_is_refused_with_its_cause(matrix, nodes, cause):
    with pytest.raises(us.DataError, match=cause):
        us.read_adjacency(matrix, nodes=nodes)
