"""Files that R wrote, by data/make.R."""

import io
import struct
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def workspace():
    with pytest.warns(UserWarning, match=r"not read: changing \(a network over time.*helper"):
        return us.read_rdata(DATA / "workspace.RData")


def test_a_statnet_network(workspace):
    for crew in (workspace["crew"], workspace["waves"]["autumn"], us.read_rdata(DATA / "crew.rds")):
        assert (type(crew), list(crew)) == (nx.DiGraph, ["Zoë", "Al", "Mo", "Idle"])
        assert nx.get_node_attributes(crew, "age") == {"Zoë": 31, "Mo": 45.5, "Idle": 28}
        assert nx.get_node_attributes(crew, "deck") == {"Zoë": "fore", "Al": "aft", "Idle": "aft"}
        assert nx.get_node_attributes(crew, "officer") == {"Zoë": True, "Al": False, "Mo": False}
        orders = {("Zoë", "Al"): 3, ("Al", "Zoë"): 0, ("Mo", "Zoë"): 2}
        assert nx.get_edge_attributes(crew, "orders") == orders
        assert (crew.graph["missing_dyads"], crew.graph["year"]) == ([("Al", "Mo")], 1907)
    assert us.ERGM(crew, "mutual + edgecov('gap')").statistics().tolist() == [1, 5 + 2 + 3]
    assert us.ERGM(crew, "edges").fit().params["edges"] == pytest.approx(np.log(3 / 8))


def test_two_modes_and_repeats(workspace):
    visits = workspace["visits"]
    assert dict(visits.nodes(data=visits.graph["two_mode"])) == {1: 0, 2: 0, 3: 0, 4: 1, 5: 1}
    fit = us.ERGM(visits, "edges", bipartite="bipartite").fit()
    assert fit.params["edges"] == pytest.approx(np.log(3 / 2))
    twins = workspace["twins"]
    assert dict(twins.nodes(data="vertex.names")) == {1: "Pat", 2: "Pat", 3: "Sam"}
    with pytest.raises(us.DataError, match="repeated"):
        us.ERGM(twins, "edges")


def test_igraph():
    found = us.read_rdata(DATA / "igraph.rda")
    advice, clubs = found["advice"], found["clubs"]
    assert list(advice.nodes(data="age")) == [("Cy", 3), ("Ann", None), ("Bo", 5), ("Di", 6)]
    assert nx.get_edge_attributes(advice, "weight") == {("Ann", "Cy"): 2, ("Bo", "Ann"): 0.5}
    assert dict(clubs.nodes(data=clubs.graph["two_mode"])) == {1: 0, 2: 1, 3: 0}


def test_a_data_frame(workspace):
    survey = workspace["survey"]
    assert list(survey.index) == list("pqr")
    assert survey["mood"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert (survey["mood"].cat.codes.tolist(), survey["town"].cat.ordered) == ([0, 2, -1], False)
    np.testing.assert_array_equal(survey[["kids", "smokes"]], [[2, 1], [np.nan] * 2, [0, 0]])
    assert survey["code"].fillna("").tolist() == ["100000", "", "7"]
    assert survey["born"].dt.year.fillna(0).tolist() == [1990, 0, 1969]
    assert us.read_table(survey, columns="mood", binary=False)["mood"].cat.ordered


def test_matrices_and_vectors(workspace):
    assert workspace["kinds"].fillna("").to_dict() == {"x": {1: "a", 2: "b"}, "y": {1: "c", 2: ""}}
    np.testing.assert_array_equal(workspace["bare"], [[0, 1], [np.nan, 0]])
    assert workspace["stack"][:, :, 2].to_numpy().tolist() == [[9, 11], [10, 12]]
    assert workspace["thin"].loc["a", "b"] == 5
    assert workspace["half"].toarray().tolist() == [[0, 1], [1, 0]]
    assert workspace["ages"].to_dict() == {"ann": 30, "bob": 41}


def test_what_cannot_be_read_is_named(monkeypatch):
    with pytest.raises(us.DataError, match=r"get\.networks"):
        us.read_rdata(DATA / "changing.rds")
    with pytest.raises(us.DataError, match="plain text"):
        us.read_rdata(io.StringIO("a,b\n1,0\n"))
    with pytest.raises(us.DataError, match="cannot be read as an R file"):
        us.read_rdata(io.BytesIO(b"RDX3\nX\n" + struct.pack(">3i", 3, 0, 0)))
    with pytest.raises(us.DataError, match="read_rdata"):
        us.read_network(DATA / "crew.rds")
    monkeypatch.setitem(sys.modules, "rdata.parser", None)
    with pytest.raises(ImportError, match=r"'files'.*rdata"):
        us.read_rdata(DATA / "crew.rds")
