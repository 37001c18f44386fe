"""Random graphs, tables and fields are written in each format, mostly by others' code, and read."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import unnormstat as us

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SEEDS = st.integers(0, 9999)
NAMES = ["Ann", "Bo", "Cy", "Di", "Zoë", "x1", "007", "O'Neil", "Wu"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def random_graph(seed, is_directed, *, is_numbered=False):
    """With an isolate, and one arc that is not returned, so that a matrix shows its direction."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, len(NAMES)))
    graph = nx.gnp_random_graph(n - 1, 0.4, seed, directed=is_directed)
    graph.remove_edges_from([(1, 0)])
    graph.add_edge(0, 1)
    graph.add_node(n - 1)
    for *_, data in graph.edges(data=True):
        data["weight"] = int(rng.integers(2, 6))
    for _, data in graph.nodes(data=True):
        data.update(age=int(rng.integers(20, 60)), team=str(rng.choice(["red", "dark blue"])))
    labels = range(1, n + 1) if is_numbered else rng.permutation(NAMES).tolist()
    return nx.relabel_nodes(graph, dict(enumerate(labels)))


def assert_same(found, graph, *, weight="weight", attributes=()):
    assert (type(found), set(found)) == (type(graph), set(graph))
    options = {"nodelist": list(graph), "weight": weight}
    np.testing.assert_array_equal(*(nx.to_numpy_array(x, **options) for x in (found, graph)))
    for name in attributes:
        assert dict(found.nodes(data=name)) == dict(graph.nodes(data=name))


def by_igraph(kind):
    def write(graph, path):
        other = igraph.Graph.from_networkx(graph, vertex_attr_hashable="name")
        other.permute_vertices(list(range(len(graph)))[::-1]).write(str(path), kind)

    return write


def write_dl(layout):
    def write(graph, path):
        cells = nx.to_numpy_array(graph, dtype=int)
        rows = [f"{i + 1} {j + 1} {cells[i, j]}" for i, j in np.argwhere(cells)]
        rows = [" ".join(map(str, row)) for row in cells] if layout == "fullmatrix" else rows
        labels = [f'"{node}"' for node in graph]
        lines = [f"dl n={len(graph)} format={layout}", "labels:", *labels, "data:", *rows]
        path.write_text("\n".join(lines), encoding="utf-8")

    return write


def write_gal(graph, path):
    lines = [f"{x} {len(graph[x])}\n{' '.join(map(str, graph[x]))}" for x in graph]
    path.write_text("\n".join([f"0 {len(graph)} areas ID", *lines, ""]), encoding="utf-8")


def write_gwt(graph, path):
    lines = [f"{a} {b} {data['weight']}" for a in graph for b, data in graph[a].items()]
    path.write_text("\n".join([str(len(graph)), *lines]))


def write_matrix_market(graph, path):
    scipy.io.mmwrite(path, nx.to_scipy_sparse_array(graph))


GRAPH_FILES = {
    "networkx.graphml": nx.write_graphml,
    "networkx.gexf": nx.write_gexf,
    "networkx.gml": nx.write_gml,
    "igraph.graphml": by_igraph("graphml"),
    "igraph.gml": by_igraph("gml"),
    "igraph.net": by_igraph("pajek"),
    "networkx.net": lambda graph, path: nx.write_pajek(
        type(graph)(nx.to_dict_of_dicts(graph)), path
    ),
    "matrix.dl": write_dl("fullmatrix"),
    "list.dl": write_dl("edgelist1"),
    "areas.gal": write_gal,
    "areas.gwt": write_gwt,
    "scipy.mtx": write_matrix_market,
}


@pytest.mark.filterwarnings("ignore:Edge attribute")
@pytest.mark.parametrize("name", GRAPH_FILES)
@settings(max_examples=8)
@given(SEEDS, st.booleans())
def test_graph_files(folder, name, seed, is_directed):
    graph = random_graph(seed, is_directed, is_numbered=name.endswith(("gwt", "mtx")))
    GRAPH_FILES[name](graph, folder / name)
    assert_same(
        us.read_network(folder / name),
        graph,
        weight=None if name.endswith("gal") else "weight",
        attributes=["age", "team"] if name.endswith(("ml", "gexf")) else [],
    )


TABLE_FILES = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "numbered.csv": lambda table, path: table.to_csv(path),
    "german.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "a.tsv.gz": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "spaced.txt": lambda table, path: table.to_csv(path, sep=" ", index=False, na_rep="NA"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "a.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "a.sav": lambda table, path: pyreadstat.write_sav(table, path),
    "a.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", TABLE_FILES)
@settings(max_examples=5)
@given(SEEDS, st.booleans(), st.booleans())
def test_edge_lists_with_node_tables(folder, name, seed, is_directed, is_numbered):
    # Numbers beside pandas' own row numbers could be either, and are refused.
    graph = random_graph(seed, is_directed, is_numbered=is_numbered and name != "numbered.csv")
    nodes = pd.DataFrame([{"id": node} | data for node, data in graph.nodes(data=True)])
    TABLE_FILES[name](nx.to_pandas_edgelist(graph), folder / name)
    TABLE_FILES[name](nodes, people := folder / f"people.{name}")
    found = us.read_network(folder / name, nodes=people, directed=is_directed)
    assert_same(found, graph, attributes=["age", "team"])


@settings(max_examples=15)
@given(SEEDS, st.booleans(), st.booleans())
def test_adjacency_lists_and_matrices(folder, seed, is_directed, is_numbered):
    graph = random_graph(seed, is_directed, is_numbered=is_numbered)
    nx.write_adjlist(graph, folder / "a.adjlist")
    assert_same(us.read_network(folder / "a.adjlist", directed=is_directed), graph, weight=None)
    roster = pd.DataFrame([dict(enumerate(graph[x])) for x in graph], list(graph), dtype=object)
    roster.add_prefix("friend").to_csv(folder / "a.csv", index_label="pupil")
    found = us.read_network(folder / "a.csv", format="adjlist", directed=is_directed)
    assert_same(found, graph, weight=None)
    nx.to_pandas_adjacency(graph).to_csv(folder / "a.csv")
    assert_same(us.read_adjacency(folder / "a.csv", directed=is_directed), graph)


@settings(max_examples=20)
@given(SEEDS, st.booleans())
def test_a_log_of_events_is_counted_by_wave(seed, is_directed):
    events = np.random.default_rng(seed).integers(4, size=(30, 3))
    counts = np.zeros((4, 4, 4))
    np.add.at(counts, tuple(events.T), 1)
    counts = (counts if is_directed else counts + counts.swapaxes(1, 2)) * (1 - np.eye(4))
    log = pd.DataFrame(events, columns=["wave", "from", "to"])
    options = {"directed": is_directed, "duplicates": "merge", "self_loops": "drop"}
    waves = us.read_network(log, nodes=range(4), by="wave", **options)
    assert list(waves) == sorted(set(events[:, 0]))
    for wave, graph in waves.items():
        np.testing.assert_array_equal(nx.to_numpy_array(graph), counts[wave])


def random_answers(seed, n_levels):
    rng = np.random.default_rng(seed)
    values = rng.integers(n_levels, size=rng.integers(3, 9, 2)).astype(float)
    values[:, 1:][rng.random(values[:, 1:].shape) < 0.2] = np.nan
    return values


@pytest.mark.parametrize("name", [*TABLE_FILES, "a.rds"])
@settings(max_examples=5)
@given(SEEDS, st.sampled_from([2, 5]))
def test_tables(folder, name, seed, n_levels):
    table = pd.DataFrame(random_answers(seed, n_levels)).add_prefix("item")
    if name == "a.rds":
        rdata.write_rds(folder / name, table)
        found = us.read_rdata(folder / name)
    else:
        TABLE_FILES[name](table, folder / name)
        found = us.read_table(folder / name, binary=n_levels == 2)
    assert list(found) == list(table)
    np.testing.assert_array_equal(found, table)


def write_esri(field, path):
    header = "nrows {}\nncols {}\ncellsize 1\nNODATA_value -1".format(*field.shape)
    np.savetxt(path, np.nan_to_num(field, nan=-1), "%d", header=header, comments="")


def pixels(field):
    return Image.fromarray(np.nan_to_num(field, nan=255).astype(np.uint8))


FIELD_FILES = {
    "a.txt": lambda field, path: np.savetxt(path, field),
    "a.csv": lambda field, path: pd.DataFrame(field).to_csv(path),
    "a.npy": lambda field, path: np.save(path, field),
    "a.asc": write_esri,
    "a.tif": lambda field, path: pixels(field).save(path, tiffinfo={42113: "255"}),
    "a.png": lambda field, path: pixels(field).save(path, transparency=255),
}


@pytest.mark.parametrize("name", FIELD_FILES)
@settings(max_examples=8)
@given(SEEDS)
def test_fields(folder, name, seed):
    field = random_answers(seed, 4)
    FIELD_FILES[name](field, folder / name)
    np.testing.assert_array_equal(us.read_lattice(folder / name, binary=False), field)
