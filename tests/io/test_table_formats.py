"""Codes, levels, encodings, and the formats of survey tools and rasters."""

import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from PIL import Image

import unnormstat as us
from tests.io.test_read_tables import CLEAN, FIELD, ITEMS, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def table(text, **options):
    return us.read_table(io.StringIO(text), **options)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return io.BytesIO(content.getvalue())


def test_open_files(tmp_path):
    path = write(tmp_path, CLEAN)
    packed = io.BytesIO(gzip.compress(CLEAN.encode()))
    with path.open("rb") as binary, path.open(encoding="utf-8") as text:
        for file in (binary, text, packed):
            pd.testing.assert_frame_equal(us.read_table(file), ITEMS)
            assert not file.closed
    np.save(content := io.BytesIO(), FIELD)
    np.testing.assert_array_equal(us.read_lattice(io.BytesIO(content.getvalue())), FIELD)


def test_another_code_page_is_announced_or_named(tmp_path):
    path = write(tmp_path, "сон,страх\n1,0\n".encode("cp1251"))
    with pytest.warns(UserWarning, match="Windows-1252.*encoding=") as seen:
        us.read_table(path)
    assert seen[0].filename == __file__
    assert list(us.read_table(path, encoding="cp1251")) == ["сон", "страх"]
    with pytest.raises(us.DataError, match="not text in utf-8"):
        us.read_table(path, encoding="utf-8")


def test_a_late_accent_and_an_end_mark_do_not_mislead(tmp_path):
    content = b"a,note\n" + b"1,no\n" * 50_000 + "0,é\n\x1a".encode("cp1252")
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert len(us.read_table(write(tmp_path, content), columns=["a"])) == 50_001


def test_statistical_packages(tmp_path):
    ITEMS.to_stata(tmp_path / "a.dta", write_index=False, version=118)
    ITEMS.to_parquet(tmp_path / "a.parquet")
    labels, missing = {"q1": {0: "absent", 1: "present"}}, {"é2": [9]}
    pyreadstat.write_sav(
        ITEMS.fillna(9), tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=missing
    )
    for name in ("a.dta", "a.parquet", "a.sav"):
        content = (tmp_path / name).read_bytes()
        pd.testing.assert_frame_equal(us.read_table(io.BytesIO(content)), ITEMS)
        with pytest.raises(us.DataError, match="cannot be read as"):
            us.read_table(io.BytesIO(content[:40]))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"'files'.*pyreadstat"):
        us.read_table(io.BytesIO(b"$FL2@(#) SPSS"))


def test_error_cells_are_not_missing_values():
    rows = [["id", "a", "mean"], [1, "#N/A", "#DIV/0!"], [2, 1, 1]]
    assert us.read_table(workbook(*rows), columns=["a"])["a"].isna().tolist() == [True, False]
    assert us.read_table(workbook(*rows), columns="mean", na_values="#DIV/0!").shape == (2, 1)
    for binary in (True, False):
        with pytest.raises(us.DataError, match="DIV"):
            us.read_table(workbook(*rows), columns="mean", binary=binary)
    with pytest.raises(us.DataError, match="'#DIV/0!', first in row 2, column 'mean'"):
        us.read_network(io.StringIO("1,2"), nodes=workbook(*rows))


def test_a_far_cell_does_not_fill_memory():
    with pytest.raises(us.DataError, match="too large"):
        us.read_table(workbook(["a"], *[[]] * 5000, {"XFD": 1}))


def test_qualtrics():
    text = 'Id,q1,q2\nResponse ID,"Do you,\nat times, cycle?",Swim?\n'
    text += ",".join(['"{""ImportId"":""QID1"",""timeZone"":""Z""}"'] * 3) + "\nR_a,1,0\nR_b,0,0\n"
    assert table(text, columns=["q1", "q2"]).to_numpy().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("2,1,2\n1,9,2\n2,2,1\n", {"values": {1: 0, 2: 1}, "na_values": 9}),
        ("a;b;c\n1,0;2,0;1,0\n2,0;9,0;1,0\n1,0;1,0;2,0\n", {"values": {1: 1, 2: 0, 9: None}}),
        ("Ja,nein,ja\nnein,?,ja\nja,ja,nein\n", {"values": {"ja": 1, "nein": 0}, "na_values": "?"}),
        ("a,b,c\nx,,x\n,NA,x\nx,x,\n", {"values": {"x": 1, "": 0}}),
        ("1,0,1\n0,-9,1\n1,1,0\n", {"na_values": ["-9", 99]}),
    ],
)
def test_codings_read_alike(text, options):
    np.testing.assert_array_equal(table(text, **options), ITEMS)
    np.testing.assert_array_equal(us.read_lattice(io.StringIO(text), **options), ITEMS)


def test_codes_do_not_turn_a_row_into_a_header():
    assert table("0,1,9\n1,1,0\n", na_values=9).shape == (2, 3)
    assert table("?,?,y\ny,n,n\n", na_values="?").shape == (2, 3)
    assert table("1,2\n2,2\n", values={1: 0, 2: 1}).shape == (2, 2)
    assert table("1,3,5\n2,3,4\n", binary=False).shape == (2, 3)
    with pytest.raises(us.DataError, match="header=None"):
        table("1,2,3\n3,2,1\n", binary=False)
    assert table("1,2,3\n3,2,1\n", binary=False, header=None).shape == (2, 3)
    with pytest.raises(us.DataError, match=r"'0', first in row 3.*values="):
        table("a,b\n1,2\n0,1\n", values={1: 0, 2: 1})


def test_levels_are_kept():
    found = table("calm,party\n1,green\n5,NA\n9,red\n", binary=False, na_values=9)
    assert found.fillna(-1).to_dict("list") == {"calm": [1, 5, -1], "party": ["green", -1, "red"]}
    with pytest.raises(us.DataError, match=r"'refused'.*na_values"):
        table("a,b\n1,2\nrefused,3\n", binary=False)
    words = "a,b\nAgree,Disagree\nNeutral,agree\n"
    assert table(words, binary=False)["a"].tolist() == ["Agree", "Neutral"]
    scale = {"Disagree": 1, "Neutral": 2, "Agree": 3}
    assert table(words, binary=False, values=scale).to_numpy().tolist() == [[3, 1], [2, 3]]
    given = pd.DataFrame({"a": pd.Categorical(["lo", "hi", "?"], ["lo", "hi", "?"], ordered=True)})
    kept = us.read_table(given, binary=False, na_values="?")["a"]
    assert (list(kept.cat.categories), list(kept.cat.codes)) == (["lo", "hi"], [0, 1, -1])


def test_lattices_of_classes(tmp_path):
    classes = np.array([[3, 1, 2, 1, 1], [2, 2, 3, 1, 3]], np.uint8)
    Image.fromarray(classes).save(tmp_path / "a.tif")
    np.save(tmp_path / "a.npy", classes)
    files = [write(tmp_path, "31211\n22313\n"), tmp_path / "a.tif", tmp_path / "a.npy"]
    for file in [*files, io.StringIO("a,b,c,d,e\n3,1,2,1,1\n2,2,3,1,3")]:
        np.testing.assert_array_equal(us.read_lattice(file, binary=False), classes)
    trees = us.read_lattice(io.StringIO("oak ash\nelm oak"), binary=False)
    assert trees.tolist() == [["oak", "ash"], ["elm", "oak"]]
    Image.fromarray(np.array([[[0, 255, 0], [9, 0, 0]]], np.uint8)).save(tmp_path / "a.png")
    assert us.read_lattice(tmp_path / "a.png", binary=False).tolist() == [["#00ff00", "#090000"]]


@pytest.mark.parametrize(
    "text",
    [
        "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 5\n1 0 -9999\n0 1 1\n",
        "NCOLS\t3\nNROWS\t2\nXLLCENTER 0,5\nNODATA_VALUE  255\n\n1 0\n255 0 1\n1",
        "ncols 3\nnrows 2\nNODATA_value -3.40282e+38\n1.0 0.0 -3.4028235e+38\n0.0 1.0 1.0\n",
    ],
)
def test_esri_grids(text):
    np.testing.assert_array_equal(us.read_lattice(io.StringIO(text)), [[1, 0, np.nan], [0, 1, 1]])
    with pytest.raises(us.DataError, match="declares 2 × 3 values, but has 7"):
        us.read_lattice(io.StringIO(text + " 1"))
