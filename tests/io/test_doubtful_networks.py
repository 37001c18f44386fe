"""A network that could be read in two ways is refused, and the option that is named settles it."""

import io

import networkx as nx
import pandas as pd
import pytest

import unnormstat as us
from tests.io.test_network_formats import adjacency, network, pairs
from tests.io.test_read_networks import ties
from tests.io.test_read_tables import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def shown(graph):
    """The ties in a few characters each: a-b, or a>b if directed, and :2 for a weight."""
    found = []
    for a, b, weight in graph.edges(data="weight"):
        tie = f"{a}>{b}" if graph.is_directed() else "-".join(sorted([str(a), str(b)]))
        found.append(tie if weight is None else f"{tie}:{weight:g}")
    return " ".join(sorted(found))


def lines(text):
    return text.replace("/", "\n") + "\n"


ROSTER, DIRECTED = {"format": "adjlist", "directed": True}, {"directed": True}
MERGE = {"duplicates": "merge", "directed": False}
DOUBTS = [
    # Scores
    ("from,to,friend/a,b,1/a,c,0", {}, "weight='friend'", {"weight": "friend"}, "a-b:1"),
    ("from,to,friend/a,b,1/a,c,0", {}, "weight=False", {"weight": False}, "a-b a-c"),
    ("from,to,paid/a,b,Yes/a,c,no", {}, "'paid'", {"weight": "paid"}, "a-b:1"),
    ("from,to,tie/a,b,TRUE/a,c,FALSE", {}, "weight='tie'", {"weight": "tie"}, "a-b:1"),
    ("from,to,times/a,b,4/a,c,0", {}, "'times'", {"weight": "Times"}, "a-b:4"),
    ("from,to,met/a,b,x/a,c,", {}, "'met'", {"weight": False}, "a-b a-c"),
    ("from,to,contact/a,b,daily/a,c,Never", {}, "'contact'", {"weight": False}, "a-b a-c"),
    ("from,to,Weight/a,b,2/a,c,0", {}, "weight=True", {"weight": True}, "a-b:2"),
    ("1 2 2/1 3 0", {}, "weight=True", {"weight": True}, "1-2:2"),
    ("from,to,weight/a,b,-2/a,c,1", {}, "weight=False", {"weight": False}, "a-b a-c"),
    ("1 2 1/2 3 9/3 1 1", {}, "SIENA", {"na_values": [6, 9]}, "1-2:1 1-3:1"),
    ("1 2 1/2 3 10/3 1 1", {}, "weight=True", {"weight": True}, "1-2:1 1-3:1 2-3:10"),
    ("from,to,weight/a,b,3/a,c,99", {}, r"na_values=\[99\]", {"na_values": 99}, "a-b:3"),
    # Relations and waves
    ("from,to,relation/a,b,like/a,c,shun", {}, "relation=", {"relation": "like"}, "a-b"),
    ("from,to,Tie type/a,b,kin/a,c,work", {}, "by=False", {"by": False}, "a-b a-c"),
    ("from,to,tie/a,b,kin/a,c,work", {}, "'tie'", {"relation": "work"}, "a-c"),
    ("from,to,sign/a,b,1/a,c,-1", {}, "'sign'", {"relation": -1}, "a-c"),
    ("from,to,wave/a,b,0/a,c,1", {}, "'wave'", {"relation": 0}, "a-b"),
    ("from,to,year/a,b,90/b,c,90/a,c,91/c,d,91", {}, "'year'", {"relation": 91}, "a-c c-d"),
    ("from,to,wave/a,b,1/a,b,2", MERGE, "'wave'", {"by": False}, "a-b:2"),
    ("*Vertices 3/*Edges/1 2 1 [1-2]/2 3 [3]", {}, "over time", {"by": False}, "1-2:1 2-3:1"),
    # Direction
    ("from,to/a,b/b,a/b,c", {}, "directed=True", DIRECTED, "a>b b>a b>c"),
    ("from,to/a,b/b,a/b,c", {}, "directed=False", {"directed": False}, "a-b b-c"),
    ("sender,receiver/a,b/b,c", {}, "directed=True", DIRECTED, "a>b b>c"),
    ("1 2 3/2 1/3", {"format": "adjlist"}, "directed=True", DIRECTED, "1>2 1>3 2>1"),
    # Repeats
    ("from,to,mail/a,b,5/b,a,2", {}, "'mail'", MERGE | {"weight": "mail"}, "a-b:7"),
    ("from,to,mail/a,b,3/a,b,3", MERGE, "weight='mail'", {"weight": "mail"}, "a-b:6"),
    ("from,to,mail/a,b,3/a,b,3", MERGE, "weight=False", {"weight": False}, "a-b:2"),
    ("from,to,x/a,b,1/b,a,0", {"weight": "x"}, "one way", MERGE, "a-b:1"),
    ("*Vertices 2/*Edges/1 2 2/2 1 5", {}, "one way", MERGE, "1-2:7"),
    ("dl n=2 format=el1/data:/1 2 2/2 1 5", {"directed": False}, "one way", MERGE, "1-2:7"),
    # Ends
    ("club,i2,k/7,1,2/7,2,3", {}, "source=", {"source": "i2", "target": "k"}, "1-2 2-3"),
    ("room,who,pal/1,2,3/2,3,1", {}, "source=", {"source": "who", "target": "pal"}, "1-3 2-3"),
    ("1 2 3 77/2 3 1 78", {}, "source=", {"source": 0, "target": 1, "weight": 2}, "1-2:3 2-3:1"),
    ("1,2,3/2,3,1/3,1,2", DIRECTED, "adjlist", ROSTER, "1>2 1>3 2>1 2>3 3>1 3>2"),
    ("ego,alter,also/a,b,c/b,c,a/c,a,b", {}, "'also'", {"target": ["also"]}, "a-b a-c b-c"),
    # Headers
    ("ann,bob/cy,di", {}, "header=None", {"header": None}, "ann-bob cy-di"),
    ("who,whom/cy,di", {}, "header=0", {"header": 0}, "cy-di"),
    ("Pupil,Best,Next/a,b,/b,,a", ROSTER, "header=0", {"header": 0}, "a>b b>a"),
    ("from,to/Who asks,Whom/1,2/2,3", {}, r"header=\[0, 1\]", {"header": [0, 1]}, "1-2 2-3"),
    # Codes for no answer
    ("from,to/1,2/2,99/3,99", DIRECTED, "99", {"na_values": 99}, "1>2"),
    ("from,to/1,2/2,99", DIRECTED, "nodes=", {"nodes": [1, 2, 99]}, "1>2 2>99"),
    ("from,to,hours/1,2,5/3,-9,1", {}, "-9", {"na_values": -9}, "1-2"),
    ("from,to/a,b/c,none", {}, "none", {"na_values": "none"}, "a-b"),
    ("from,to/a,b/c,NA", {}, "NA", {"na_values": "NA"}, "a-b"),
    ("from,to/1,2/3,0", {"nodes": [1, 2, 3]}, "na_values", {"na_values": 0}, "1-2"),
    ("p,f1,f2/1,2,7/2,1,7", ROSTER, "'7'", {"na_values": 7}, "1>2 2>1"),
    ("1 2 0/2 1 0", ROSTER, "'0'", {"na_values": 0}, "1>2 2>1"),
    ("1 2 999/2 1", ROSTER, "999", {"na_values": 999}, "1>2 2>1"),
    # Columns of a roster
    ("p,best,f1,f2/1,2,3,/2,3,1,/3,1,,", ROSTER, "'best'", {"target": ["f1", "f2"]}, "1>3 2>1"),
    ("id,sex,best/a,m,b/b,f,a", ROSTER, "'sex'", {"target": "best"}, "a>b b>a"),
    # Modes
    ("dl nr=2 nc=2/data:/0 1/0 0", {}, "bipartite=False", {"bipartite": False}, "1>2:1"),
    ("dl nr=2 nc=2/data:/0 1/0 0", {}, "bipartite=True", {"bipartite": True}, "1-4:1"),
    ("*Vertices 3 2/*Edges/1 2/1 3", {}, "same mode", {"bipartite": False}, "1-2:1 1-3:1"),
]


@pytest.mark.parametrize(("text", "options", "cause", "remedy", "expected"), DOUBTS)
def test_a_doubt_is_refused_and_its_remedy_works(text, options, cause, remedy, expected):
    with pytest.raises(us.DataError, match=cause):
        network(lines(text), **options)
    assert shown(network(lines(text), **options | remedy)) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("year,exporter,importer/2000,FR,DE/2000,DE,IT", DIRECTED, "DE>IT FR>DE"),
        ("pupil,friend,sex/1,2,m/2,3,f", {}, "1-2 2-3"),
        ("i,j,count/1,2,3/2,3,1", {}, "1-2 2-3"),
        ("id1,id2,hours/1,2,3/2,3,1", {}, "1-2 2-3"),
        ("room,who,pal/9,1,2/9,2,3", {"nodes": [1, 2, 3]}, "1-2 2-3"),
        ("from,to,time/a,b,0/b,c,17/c,a,25", {}, "a-b a-c b-c"),
        ("from,to,time/a,b,1/b,a,2/a,b,3/b,c,3", MERGE, "a-b:3 b-c:1"),
        ("from,to,weight/a,b,2/b,a,2/b,c,1", MERGE, "a-b:4 b-c:1"),
        ("from,to,weight,gap/a,b,2,0/b,c,1,-3", {}, "a-b:2 b-c:1"),
        ("Source,Target,Id/a,b,0/b,a,1", {}, "a-b"),
        ("Source,Target,Type/a,b,Directed/b,c,Undirected", {}, "a>b b>c c>b"),
        ("from,to,type/a,b,Directed/b,c,Undirected/c,b,Undirected", DIRECTED, "a>b b>c c>b"),
        ("from,to/1,0/2,0/3,1", DIRECTED, "1>0 2>0 3>1"),
        ("from,to/97,98/96,99", DIRECTED, "96>99 97>98"),
        ("from,to,weight/a,a,0/a,b,2", {"self_loops": "drop"}, "a-b:2"),
        ("friend2,friend1,pupil/c,b,a/a,c,b/b,a,c", ROSTER, "a>b a>c b>a b>c c>a c>b"),
        ("start_node,end_node,km,minutes/a,b,3,4/b,c,4,9", {}, "a-b b-c"),
        ("0,1/ann,bob/cy,di", {}, "ann-bob cy-di"),
        ("Made today/who;whom/1;2", {"header": 1, "sep": ";"}, "1-2"),
        ("no,a,b/1,5,6/2,6,7", {"index_col": "no"}, "5-6 6-7"),
        ("#-c/# GMT Mon/# /alone/a b/b", {"format": "adjlist", "header": None}, "a-b"),
        ("Friends in class 3/1 2 3/2 3", {"format": "adjlist"}, "1-2 1-3 2-3"),
        ("*Vertices 3/*Arcs/1 2 3/1 2/2 3 1", {"duplicates": "merge"}, "1>2:4 2>3:1"),
        ("DL NR=3, NC=3/FORMAT=EDGELIST1/DATA:/1 2/2 3", {}, "1>2:1 2>3:1"),
        ("dl nr=2 nc=2 labels embedded/data:/b a/a 1 0/b 0 0", {}, "a>b:1"),
        ("dl n=2 format=edgelist2/data:/1 1/2 1", {}, "1-3:1 2-3:1"),
        ("4/1 1/2/2 2/1 3/3 1/2/4 0/", {}, "1-2 2-3"),
        ("0 3 towns NAME/a 1/b/b 1/a/c 1/b", {}, "a>b b>a c>b"),
        ("0 3 towns ID/1 2 0.5/2 1 0.5", {}, "1-2:0.5"),
    ],
)
def test_a_clear_reading_is_taken(text, options, expected):
    assert shown(network(lines(text), **options)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("from,to/Ann,Bob/ann,Cy", "differ only by case.*'Ann', 'ann'"),
        ("from,to/Al Bo,Cy/Al\xa0 Bo,Di", "differ only by case, spaces"),
        ("from,to/Ann,Bob/Ann.,Cy", "'Ann', 'Ann.'"),
        ("from,to/007,1/7,2", "'007', '7'"),
        ("from,to/1,2/3,4/5,#REF!", "#REF!"),
        ("Source,Target,Type/a,b,Directed/b,c,Direted", "Direted"),
        ("ann/bob,cy/cy,di", "title or a faulty row"),
        ("3/1 2 0.5/2 1 0.5", "Row 2 .*notes.$"),
        ("0 5 towns NAME/a b 1/b a 1", "islands in nodes="),
        ("0 2 towns ID/1 2/2/2 1/1", "as many neighbours"),
        ("digraph G {/a -> b/}", "DOT"),
        ('{"nodes": [], "links": []}', "JSON"),
        ("nodedef>name VARCHAR/a", "GDF"),
        ("*Node data/ID x/a 1", "VNA"),
        ("1 2 {'weight': 3}/2 3 {}", "nx.read_edgelist"),
        ('<?xml version="1.0"?><graph label="x">', "XML"),
    ],
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(us.DataError, match=cause):
        network(lines(text))


def test_lookalike_ids_are_kept_only_if_each_is_listed():
    table = pd.DataFrame({"source": ["Ann", "Ann "], "target": ["Bo", "Cy"]})
    with pytest.raises(us.DataError, match="differ only"):
        us.read_network(table)
    with pytest.raises(us.DataError, match=r"not in the node table.*differ only"):
        us.read_network(table, nodes=["Ann", "Bo", "Cy"])
    with pytest.warns(UserWarning, match="differ only") as seen:
        graph = us.read_network(table, nodes=["Ann", "Ann ", "Bo", "Cy"])
    assert (len(graph), graph.graph["reading_warnings"]) == (4, str(seen[0].message))


def test_isolates_are_a_note():
    assert "isolates" in network("1,2\n").graph["reading_notes"]
    assert network("1,2\n", nodes=[1, 2, 3]).graph == {}


def test_a_scored_column_keeps_its_name_and_no_other_count_is_halved():
    text = "from,to,mail,calls,town\na,b,5,1,Ely\nb,a,2,4,Ely\n"
    graph = network(text, weight="mail", **MERGE)
    assert graph["a"]["b"] == {"weight": 7, "mail": 7, "town": "Ely"}
    assert "'calls'" in graph.graph["reading_notes"]


def test_waves_share_their_nodes_and_their_direction():
    text = lines("from,to,wave,x/a,b,10,1/b,a,10,1/c,d,2,1/a,b,2,9/a,d,3,0")
    waves = network(text, by="wave", weight="x", na_values=9, directed=True)
    assert {k: shown(x) for k, x in waves.items()} == {2: "c>d:1", 3: "", 10: "a>b:1 b>a:1"}
    assert list(waves) == [2, 3, 10]
    assert [list(graph) for graph in waves.values()] == [list("abcd")] * 3
    assert [x.graph.get("missing_dyads") for x in waves.values()] == [[("a", "b")], None, None]
    waves[2].nodes["a"]["age"] = 7
    assert "age" not in waves[3].nodes["a"]
    with pytest.raises(us.DataError, match="both ways"):
        network(text, by="wave", weight=False)


def test_no_tie_lies_on_a_marked_dyad():
    graph = network("1 2 2\n2 1 9\n1 3 9\n3 1 9\n", na_values=9)
    assert (shown(graph), graph.graph["missing_dyads"]) == ("1-2:2", [(1, 3)])
    text = "0 10 10 11\n1 0 10 9\n0 10 0 9\n0 1 0 0\n"
    either, both = (adjacency(text, na_values=[6, 9], symmetrize=x) for x in ("either", "both"))
    marks = ("structural_zeros", "structural_ones", "missing_dyads")
    assert shown(either) == "0-1:1 0-3:1 1-3:1"
    assert [either.graph[name] for name in marks] == [[(1, 2)], [(0, 3)], [(2, 3)]]
    assert shown(both) == ""
    assert [both.graph.get(name) for name in marks] == [[(0, 1), (0, 2), (1, 2)], [], [(1, 3)]]


@pytest.mark.parametrize(
    "text",
    [
        "*Vertices 3/*Arcs/1 2 1/2 3 10/3 1 9",
        "dl n=3/data:/0 1 0/0 0 10/9 0 0",
        "%%MatrixMarket matrix coordinate integer general/3 3 3/1 2 1/2 3 10/3 1 9",
        "1 2 1/2 3 10/3 1 9",
    ],
)
def test_sienas_codes_in_any_format(text):
    with pytest.raises(us.DataError, match="SIENA"):
        network(lines(text), directed=True)
    graph = network(lines(text), directed=True, na_values=[6, 9])
    assert shown(graph) == "1>2:1"
    assert (graph.graph["structural_zeros"], graph.graph["missing_dyads"]) == ([(2, 3)], [(3, 1)])


def test_codes_among_the_values_of_a_matrix():
    with pytest.raises(us.DataError, match="SIENA"):
        adjacency("0 2 1 0\n9 0 9 9\n1 3 0 0\n0 0 1 0\n", directed=True)
    assert shown(adjacency("0 2 9\n2 0 1\n9 1 0\n")) == "0-1:2 0-2:9 1-2:1"
    assert shown(adjacency("0 1 9\n1 0 0\n9 0 0\n", weight=True)) == "0-1:1 0-2:9"
    assert shown(adjacency("0,,\n2,0,\n0,1,0\n")) == "0-1:2 1-2:1"


def test_numbers_in_the_margins_of_a_matrix():
    text = "0,1,2,3\n1,0,1,0\n2,1,0,0\n3,0,0,0\n"
    with pytest.raises(us.DataError, match="header=0"):
        adjacency(text)
    assert shown(adjacency(text, header=0)) == "1-2:1"
    assert len(adjacency(text, header=None)) == len(adjacency(text, index_col=False)) == 4
    text = "1,0,1\n2,1,1\n"
    with pytest.raises(us.DataError, match="index_col=0"):
        adjacency(text, bipartite=True, header=None)
    assert len(adjacency(text, bipartite=True, header=None, index_col=0)) == 4


def modes(graph):
    return dict(graph.nodes(data=graph.graph["two_mode"]))


def test_a_two_mode_list_keeps_its_modes_apart():
    text = lines("person,event/1,1/1,2/2,1/3,2")
    graph = network(text, bipartite=True)
    assert modes(graph) == {"1": 0, "2": 0, "3": 0, "event 1": 1, "event 2": 1}
    fit = us.ERGM(graph, "edges", bipartite="bipartite").fit()
    assert fit.params["edges"] == pytest.approx(0.693147)  # 4 of 6 pairs
    people = network(text, bipartite=True, nodes=pd.DataFrame({"person": [4, 3, 2, 1]}))
    assert modes(people) == {4: 0, 3: 0, 2: 0, 1: 0, "event 1": 1, "event 2": 1}
    events = network(text, bipartite=True, nodes=pd.DataFrame({"event": [1, 2, 3]}))
    assert modes(events) == {"person 1": 0, "person 2": 0, "person 3": 0, 1: 1, 2: 1, 3: 1}
    assert len(network("% bip unweighted\n1 1\n1 2\n")) == 3
    roster = network(lines("id,club1,club2/a,x,y/b,y,/c,,"), format="adjlist", bipartite=True)
    assert modes(roster) == {"a": 0, "b": 0, "c": 0, "x": 1, "y": 1}


def test_a_node_table_gives_the_modes_that_a_list_leaves_open():
    text = lines("source,target/a,x/x,b")
    with pytest.raises(us.DataError, match="other way round"):
        network(text, bipartite=True)
    nodes = pd.DataFrame({"id": list("abxy"), "bipartite": [0, 0, 1, 1]})
    assert modes(network(text, bipartite=True, nodes=nodes)) == {"a": 0, "b": 0, "x": 1, "y": 1}
    text = lines("source,target/a,x/b,x")
    with pytest.raises(us.DataError, match="mode of 'y'"):
        network(text, bipartite=True, nodes=list("abxy"))
    nodes = pd.DataFrame({"id": list("abxy"), "what": ["pupil", "pupil", "club", "club"]})
    assert modes(network(text, bipartite=True, nodes=nodes)) == {"a": 0, "b": 0, "x": 1, "y": 1}


@pytest.mark.parametrize(
    "text",
    [
        "*Vertices 3 2/*Arcs/1 3/2 3",
        "*Vertices 3 2/*Matrix/1/1",
        "dl nr=2 nc=1/data:/1/1",
        "%%MatrixMarket matrix coordinate pattern general/2 1 2/1 1/2 1",
        "graph [ node [ id 1 type 0 ] node [ id 2 type 0 ] node [ id 3 type 1 ] "
        "edge [ source 1 target 3 ] edge [ source 3 target 2 ] ]",
    ],
)
def test_a_file_that_declares_two_modes_is_marked(text):
    graph = network(lines(text))
    assert (modes(graph), ties(graph)) == ({1: 0, 2: 0, 3: 1}, pairs((1, 3), (2, 3)))
    assert "two_mode" not in network(lines(text), bipartite=False).graph


def graphml(keys, body, direction="undirected"):
    return (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}'
        f'<graph edgedefault="{direction}">{body}</graph></graphml>'
    )


def test_graphml_defaults_gaps_and_directions():
    keys = (
        '<key id="r" attr.name="role" attr.type="string"><default>crew</default></key>'
        '<key id="o" for="node" attr.name="old" attr.type="boolean"><default>false</default></key>'
        '<key id="a" for="node" attr.name="age" attr.type="double"/>'
    )
    body = (
        '<node id="x"><data key="r">NA</data><data key="a">NA</data></node><node id="y"/>'
        '<node id="z"><data key="a">NaN</data><data key="r"/></node>'
        '<edge source="y" target="x" directed="true"/><edge source="y" target="z"/>'
    )
    graph = network(graphml(keys, body))
    old = {"old": False}
    assert dict(graph.nodes(data=True)) == {"x": old, "y": old | {"role": "crew"}, "z": old}
    assert (shown(graph), graph["y"]["x"]) == ("y>x y>z z>y", {"role": "crew"})


def test_gephis_gml_and_gexf():
    text = "graph [ directed 1 node [ id 1 ] node [ id 2 ] node [ id 3 ] "
    text += "edge [ source 1 target 2 value 4.0 ] edge [ source 2 target 3 value 2 directed 0 ] ]"
    assert shown(network(text)) == "1>2:4 2>3:2 3>2:2"
    text = (
        '<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed"><nodes>'
        '<node id="0" label="a"/><node id="1" label="b"/><node id="2" label="c"/></nodes><edges>'
        '<edge source="0" target="1" weight="3"/><edge source="1" target="2" type="mutual"{}/>'
        "</edges></graph></gexf>"
    )
    assert shown(network(text.format(""))) == "a>b:3 b>c:1 c>b:1"
    with pytest.raises(us.DataError, match="over time"):
        network(text.format(' start="2"'))


def test_names_that_cannot_tell_nodes_apart_become_an_attribute():
    graph = network(lines('*Vertices 3/1 "adult"/2 "adult"/3 ""/*Edges/1 2/2 3'))
    assert dict(graph.nodes(data="label")) == {1: "adult", 2: "adult", 3: None}
    assert shown(graph) == "1-2:1 2-3:1"


def test_a_node_table_may_use_a_files_ids_or_its_names():
    key = '<key id="k" for="node" attr.name="name" attr.type="string"/>'
    body = "".join(f'<node id="n{k}"><data key="k">{x}</data></node>' for k, x in enumerate("ba"))
    for ids in (["n0", "n1"], ["a", "b"]):
        assert list(network(graphml(key, body), nodes=ids)) == ids


@pytest.mark.parametrize(
    "people",
    [
        "id,sex/Pupil number,Sex of pupil/1,F/2,M/3,F",
        "id,age/,years/1,9/2,8",
        "name,sex,town/Who are you?,Your sex,Your town/1,F,Ely/2,F,Ely",
    ],
)
def test_a_second_header_is_not_a_node(people):
    with pytest.raises(us.DataError, match="second header"):
        network("1,2\n", nodes=io.StringIO(lines(people)))


def test_choices_in_an_attribute_stay_text():
    graph = network("1,2\n", nodes=io.StringIO('id,clubs\n1,"1,2"\n2,3\n'))
    assert nx.get_node_attributes(graph, "clubs") == {1: "1,2", 2: "3"}
    graph = network("1,2\n", nodes=io.StringIO("id;pay\n1;1.200\n2;3\n"), decimal=",")
    assert graph.nodes[1]["pay"] == 1200


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.swm", b"ID;Unknown\n\x01\x00", "SWM"),
        ("a.##h", b"\x06DATE:\xff", "UCINET"),
        ("a.sif", b"a pp b\n", "SIF"),
        ("a.h5", b"\x89HDF\r\n", "HDF5"),
        ("a.rds", b"X\n\x00\x00\x00\x03", "read_rdata"),
        ("a.gal", b"2\n1 1\n2\n2 1\n1\n", "read_network"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, kind):
    for read in (us.read_table, us.read_adjacency, us.read_lattice):
        with pytest.raises(us.DataError, match=kind):
            read(write(tmp_path, content, name))


def test_a_graph_with_notes_can_be_written_again(tmp_path):
    nx.write_graphml(network("1,2\n"), tmp_path / "net.graphml")
    assert us.read_network(tmp_path / "net.graphml").number_of_edges() == 1


def test_waves_without_a_node_table_must_have_the_same_nodes():
    texts = ["1,2\n2,3\n", "1,2\n3,4\n"]
    with pytest.raises(us.DataError, match=r"Network 0 lacks the nodes 4.*nodes="):
        us.TERGM([network(text) for text in texts], "Form(~edges)")
    waves = [network(text, nodes=[1, 2, 3, 4]) for text in texts]
    assert us.TERGM(waves, "Form(~edges)").statistics().item() == 3


def test_a_model_takes_alike_ids_that_the_node_table_declares():
    with pytest.warns(UserWarning, match="differ only by case"):
        graph = network("from,to\nAnn,Bob\nann,Bob\n", nodes=["Ann", "ann", "Bob"])
    with pytest.warns(UserWarning, match="differ only by case"):
        assert us.ERGM(graph, "edges").statistics().item() == 2
