"""Rosters, two-mode matrices, codes, and the formats of Pajek, UCINET and Matrix Market."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import unnormstat as us
from tests.io.test_read_networks import ties
from tests.io.test_read_tables import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def network(text, **options):
    return us.read_network(io.StringIO(text), **options)


def adjacency(text, **options):
    return us.read_adjacency(io.StringIO(text), **options)


def pairs(*words):
    return set(map(frozenset, words))


@pytest.mark.parametrize(
    ("text", "is_directed"),
    [
        ("Source,Target,Type,Id\n1,2,Directed,0\n2,3,Directed,1\n", True),
        ("Source,Target,Type\n1,2,undirected\n2,3,undirected\n", False),
        ("from,to,directed\n1,2,TRUE\n2,3,TRUE\n", True),
        ("# Directed graph: votes\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", True),
        ("% asym unweighted\n1 2\n2 3\n", True),
    ],
)
def test_a_declared_direction_is_followed(text, is_directed):
    assert network(text).is_directed() == is_directed
    assert not network(text, directed=False).is_directed()


def test_a_relation_is_chosen_from_a_column():
    graph = network("from,to,wave\n1,2,1\n1,2,2\n2,3,2\n3,4,1\n", relation=2, directed=True)
    assert (list(graph), ties(graph)) == ([1, 2, 3, 4], {(1, 2), (2, 3)})


def test_counts_are_kept_and_codes_are_unobserved():
    graph = network("1 2 3\n1 3 9\n2 3 1\n", na_values=9)
    assert list(graph.edges(data="weight")) == [(1, 2, 3), (2, 3, 1)]
    assert graph.graph["missing_dyads"] == [(1, 3)]
    assert list(adjacency("0 2 0\n2 0 1\n0 1 0").edges(data="weight")) == [(0, 1, 2), (1, 2, 1)]
    nodes = io.StringIO("id,age\n1,-99\n9,?\n3,30\n")
    graph = network("1,9\n", nodes=nodes, na_values=[-99, "?", 9])
    assert dict(graph.nodes(data="age")) == {1: None, 9: None, 3: 30}


@pytest.mark.parametrize(
    "roster",
    [
        "1 2 3\n2 3\n4\n3 1\n",
        "# made by networkx\n1,2,3\n2,3\n\n4\n3,1\n",
        "1: 2, 3\n2: 3\n4:\n3: 1\n",
        "pupil;friend1;friend2\n1;2;3\n2;;3\n4;NA;0\n3;1;0\n",
        ",pupil,friend_1,friend_2\n0,1,2.0,3.0\n1,2,3.0,\n2,4,,\n3,3,1.0,\n",
        pd.DataFrame({"who": [1, 2, 4, 3], "first": [2, 3, None, 1], "second": [3, 0, 0, 0]}),
    ],
)
def test_forms_of_a_roster_read_alike(roster):
    source = io.StringIO(roster) if isinstance(roster, str) else roster
    graph = us.read_network(source, format="adjlist", directed=True, na_values=0)
    assert (list(graph), ties(graph)) == ([1, 2, 4, 3], {(1, 2), (1, 3), (2, 3), (3, 1)})


def test_a_roster_with_names_and_several_questions():
    text = "name,sex,like1,like2,shun1,shun2\nAl Bo,m,Cy,Di,,\nCy,m,Di,,Al Bo,\nDi,f,,,Cy,\n"
    with pytest.raises(us.DataError, match="several relations: 'like', 'shun'"):
        network(text, format="adjlist")
    graph = network(text, format="adjlist", relation="shun", directed=True)
    assert "'sex'" in graph.graph["reading_notes"]
    both = network(text, format="adjlist", by="relation", directed=True)
    assert {name: x.number_of_edges() for name, x in both.items()} == {"like": 3, "shun": 2}
    assert ties(graph) == {("Cy", "Al Bo"), ("Di", "Cy")}


@pytest.mark.parametrize(
    "text",
    [
        '*Vertices 4\n*Arcs :1 "helps"\n1 2\n2 3\n*Edges :2 "avoids"\n1 4\n',
        '*Vertices 4\n*Arcs :1 "helps"\n*Arcs :2 "avoids"\n*Arcs\n1: 1 2\n2: 1 4\n1: 2 3\n',
        "*Network helps.net\n*Vertices 4\n*Arcs\n1 2\n2 3\n*Network avoids\n*Vertices 2\n*Edges\n",
        "dl n=4 nm=2 format=edgelist1\nmatrix labels:\nhelps,avoids\ndata:\n1 2\n2 3\n!\n1 4\n",
        "DL\nN=4 NM=2\nLEVEL LABELS:\nHELPS\navoids\nDATA:\n"
        "0 1 0 0 0 0 1 0\n0 0 0 0 0 0 0 0\n0 0 0 1 0 0 0 0 0 0 0 0 0 0 0 0",
    ],
)
def test_relations_are_never_pooled(text):
    with pytest.raises(us.DataError, match=r"several relations.*'avoids'"):
        network(text)
    with pytest.raises(us.DataError, match="Did you mean 'avoids'"):
        network(text, relation="avoid")
    for relation in ("helps", 1):
        graph = network(text, relation=relation)
        assert (len(graph), ties(graph)) == (4, {(1, 2), (2, 3)})


def test_a_pajek_project_gives_attributes():
    text = '*Network n\n*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Edges\n1 2\n\n'
    text += "*Partition street.clu\n*Vertices 3\n1\n9999998\n2\n*Partition other\n*Vertices 1\n5\n"
    text += "*Vector size.vec\n*Vertices 3\n0.5\n1e-3\n2\n*Permutation p\n*Vertices 3\n3\n2\n1\n"
    assert dict(network(text).nodes(data=True)) == {
        "a": {"street": 1, "size": 0.5},
        "b": {"size": 0.001},
        "c": {"street": 2, "size": 2},
    }


def test_gml_exponents():
    text = 'graph [ node [ id 0 label "1e5" x -1e-05 y 2E3 ] node [ id 1 label "b" x 1.5e+2 ] ]'
    assert dict(network(text).nodes(data=True)) == {"1e5": {"x": -1e-5, "y": 2e3}, "b": {"x": 150}}


@pytest.mark.parametrize(
    "body",
    [
        "labels:\na,b,c,d\ndata:\n0 1 0 0 1 0 1 0\n0 1 0 0\n0 0 0 0",
        "labels embedded\ndata:\na b c d\na 0 1 0 0\nb 1 0 1 0\nc 0 1 0 0\nd 0 0 0 0",
        'format=lowerhalf diagonal absent\nrow labels:\n"a"\n"b"\nc\nd\ndata:\n1\n0 1\n0 0 0',
        "labels:\na b c d\nformat = upperhalf\ndata:\n0 1 0 0\n0 1 0\n0 0\n0",
        "format=edgelist1\nlabels:\na,b,c,d\ndata:\n1 2\n3 2 1\n1 4 0",
        "format=nodelist1\nlabels embedded:\ndata:\na b\nB c\nd",
    ],
)
def test_forms_of_a_dl_file_read_alike(body):
    graph = network(f"dl n = 4\n{body}", directed=False)
    assert (list(graph), ties(graph)) == (list("abcd"), pairs("ab", "bc"))


@settings(max_examples=10)
@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_matrix_market_keeps_every_count(seed, is_symmetric, is_dense):
    counts = np.random.default_rng(seed).integers(4, size=(5, 5))
    counts[0, 1], counts[1, 0] = 2, 3
    counts = np.triu(counts, 1) + np.tril(counts.T if is_symmetric else counts, -1)
    scipy.io.mmwrite(content := io.BytesIO(), counts if is_dense else sparse.coo_array(counts))
    for read in (us.read_network, us.read_adjacency):
        graph = read(io.BytesIO(content.getvalue()))
        assert (list(graph), graph.is_directed()) == ([1, 2, 3, 4, 5], not is_symmetric)
        np.testing.assert_array_equal(nx.to_numpy_array(graph), counts)


CLUBS = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0]])
TABLE = pd.DataFrame(CLUBS, list("abcd"), list("xyz"))


@pytest.mark.parametrize(
    "matrix",
    [
        CLUBS,
        sparse.csr_array(CLUBS),
        TABLE,
        TABLE.reset_index(),
        TABLE.to_csv(),
        TABLE.to_csv(index=False),
        TABLE.to_csv(header=False),
        TABLE.to_csv(index=False, header=False),
        TABLE.set_axis([11, 12, 15, 19]).rename_axis("person").to_csv(),
        TABLE.set_axis([101, 102, 105], axis=1).rename_axis("person").to_csv(),
        pd.DataFrame(CLUBS).to_csv(),
        "dl nr=4, nc=3 format=nodelist2\ndata:\n1 1 2\n2 3\n3 1 3\n",
    ],
)
def test_forms_of_an_incidence_matrix_read_alike(matrix):
    source = io.StringIO(matrix) if isinstance(matrix, str) else matrix
    graph = us.read_adjacency(source, bipartite=True)
    assert graph.graph["two_mode"] == "bipartite"
    assert [mode for _, mode in graph.nodes(data="bipartite")] == [0] * 4 + [1] * 3
    np.testing.assert_array_equal(nx.to_numpy_array(graph)[:4, 4:], CLUBS)


@pytest.mark.parametrize("ids", ["dcba", "zyx", "zyxdcba"])
def test_a_node_table_may_cover_either_mode(ids):
    nodes = pd.DataFrame({"id": list(ids), "code": list(map(ord, ids))})
    graph = us.read_adjacency(TABLE, bipartite=True, nodes=nodes)
    assert nx.get_node_attributes(graph, "code") == {node: ord(node) for node in ids}
    assert ties(graph) == pairs("ax", "ay", "bz", "cx", "cz")


def test_siena_codes():
    text = "0 1 10 11\n9 9 9 9\n10 0 10 1\n1 6 0 0\n"
    with pytest.raises(us.DataError, match=r"SIENA.*na_values=\[6, 9\]"):
        adjacency(text, directed=True, self_loops="drop")
    graph = adjacency(text, directed=True, na_values=[6, 9])
    assert list(graph.edges(data="weight")) == [(0, 1, 1), (0, 3, 1), (2, 3, 1), (3, 0, 1)]
    assert graph.graph == {
        "missing_dyads": [(1, 0), (1, 2), (1, 3), (3, 1)],
        "structural_zeros": [(0, 2), (2, 0)],
        "structural_ones": [(0, 3)],
        "reading_notes": "10 and 11 were read as SIENA's structural zeros and ones.",
    }
    with pytest.warns(UserWarning, match="matrix only.*'grade'"):
        graph = adjacency("0 1\n1 9", na_values=9, nodes=io.StringIO("id,grade\n1,9\n2,8"))
    assert graph.nodes[1]["grade"] == 9


def test_node_tables_without_a_header_or_ids():
    text = ",p1,p2,p3\np1,0,1,1\np2,0,0,0\np3,1,0,0\n"
    for people, names, ids in [
        ("7 1 44\n5 1 51\n6 2 38\n", ["pupil", "site", "age"], [7, 5, 6]),
        ("1 44\n1 51\n2 38\n", ["site", "age"], ["p1", "p2", "p3"]),
    ]:
        options = {"directed": True, "node_columns": names}
        graph = adjacency(text, nodes=io.StringIO(people), match="position", **options)
        assert list(graph.nodes(data="age")) == list(zip(ids, [44, 51, 38], strict=True))
        assert ties(graph) == {(ids[0], ids[1]), (ids[0], ids[2]), (ids[2], ids[0])}
        with pytest.raises(us.DataError, match="match='position'"):
            adjacency(text, nodes=io.StringIO(people), **options)
    with pytest.raises(us.DataError, match="each of the 2 columns"):
        network("1,2", nodes=io.StringIO("1,a\n2,b"), node_columns=["id"])


def test_stata_ids_are_whole_numbers(tmp_path):
    pd.DataFrame({"ego": [1.0], "alter": [2.0]}).to_stata(tmp_path / "e.dta", write_index=False)
    people = pd.DataFrame({"id": [1.0, 2.0], "town": ["Ely", ""]})
    people.to_stata(tmp_path / "n.dta", write_index=False)
    graph = us.read_network(tmp_path / "e.dta", nodes=tmp_path / "n.dta")
    assert str(list(graph.nodes(data=True))) == "[(1, {'town': 'Ely'}), (2, {})]"


MARKET = "%%MatrixMarket matrix coordinate "


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (us.read_network, "pupil,friend1,friend2\n1,2,3\n2,3,\n", "format='adjlist'"),
        (us.read_network, "1 2\n2 3 4\n3 4\n", "format='adjlist'"),
        (us.read_network, ",a,b,c\na,0,2,0\nb,0,0,3\nc,0,1,0\n", "read_adjacency"),
        (us.read_network, "0 1 0\n1 0 1\n0 1 0\n", "read_adjacency"),
        (us.read_network, "ncols 1\nnrows 1\n1\n", "read_lattice"),
        (us.read_adjacency, "source,target\na,b\nb,c\n", "read_network"),
        (us.read_adjacency, "*Vertices 2\n*Edges\n1 2\n", "Pajek.*read_network"),
        (us.read_adjacency, TABLE.to_csv(), "bipartite=True"),
        (us.read_table, "from,to\n1,2\n2,3\n", "read_network"),
        (us.read_lattice, "x,y,moss\n1,1,0\n1,2,1\n", "from_formula"),
        (us.read_network, "*Vertices 2\n*Matrix\n0 1\n1\n", "3 values, not 2 × 2"),
        (us.read_network, "dl n=2\ndata:\n0 1 1", "3 entries"),
        (us.read_network, "dl n=2\nlabels:\na b c\ndata:\n0 1 1 0", "more nodes"),
        (us.read_network, "dl n=3\nlabels:\na b\ndata:\n0 1 1 0 0 0 0 0 0", "2 and 2 labels"),
        (us.read_network, "dl n=2 format=edgelist1\ndata:\n1 2\n1 2", "more than once"),
        (us.read_network, "dl n=2 format=edgelist1\ndata:\n0 1", "more nodes"),
        (us.read_network, "dl n=9999999\ndata:\n0", "1 entries"),
        (us.read_network, MARKET + "real general\n2 2 1\n1 2 1,5", "1,5"),
        (us.read_network, MARKET + "integer general\n2 2 1\n1 2 1.5", r"1\.5"),
        (us.read_network, MARKET + "real general\n2 2 9999999999\n1 2 1", "declares"),
        (us.read_network, MARKET + "real general\n99999999 99999999 1\n1 2 1", "limit"),
    ],
)
def test_a_file_is_refused_with_its_cause_or_its_reader(tmp_path, read, text, cause):
    with pytest.raises(us.DataError, match=cause):
        read(write(tmp_path, text))
