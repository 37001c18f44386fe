"""Surveys, workbooks and rasters that look like something else than they are."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import unnormstat as us
from tests.io.test_read_tables import write
from tests.io.test_table_formats import table, workbook

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAN = np.nan


def test_a_stated_layout_is_followed():
    text = "Ward 3: 2020\nwho:itch:rash\nAl, Jr:1:0\nBo, Sr:0:0\n"
    expected = pd.DataFrame(
        {"itch": [1, 0], "rash": [0, 0]}, pd.Index(["Al, Jr", "Bo, Sr"], name="who")
    )
    for index_col in (0, "who"):
        pd.testing.assert_frame_equal(table(text, sep=":", header=1, index_col=index_col), expected)
    assert list(table("0,1\n1,1\n", header=0)) == ["0", "1"]
    assert table(",a\n0,1\n1,1\n", index_col=False).shape == (2, 2)
    grid = us.read_lattice(io.StringIO("7 0 1\n8  1 1\n"), sep=r"\s+", header=None, index_col=0)
    assert grid.tolist() == [[0, 1], [1, 1]]
    for options in ({"header": True}, {"sep": "::"}, {"index_col": True}, {"header": 9}):
        with pytest.raises(ValueError, match=next(iter(options))):
            table(text, **options)
    with pytest.raises(ValueError, match="for delimited text"):
        us.read_table(expected, header=None)


@pytest.mark.parametrize(
    "above",
    [
        "Q1,Q2,Q3,Q3\nItch?,Cough?,Why,Why\n" + ",".join(["{'ImportId': 'QID1'}"] * 4),
        "Q1,Q2,StartDate,\nItch?,Cough?,Start Date,",
        "\ufeffQ1,Q2,V1,V2\nItch?,Cough?,ResponseID,Name",
    ],
)
def test_qualtrics_exports(above):
    found = table(f"{above}\n1,0,a,b\n0,0,c,d\n", columns=["Q1", "Q2"])
    assert found.to_numpy().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("answers", [("Yes", "No"), ("Agree", "Disagree"), (1, 2)])
@pytest.mark.parametrize("texts", [("Do you itch?", "Do you cough?"), ("I itch", "I cough")])
def test_question_texts_are_not_a_respondent(answers, texts):
    rows = [("Q1", "Q2"), texts, *[answers, answers[::-1]] * 3]
    with pytest.raises(us.DataError, match=r"Row 2 .* second header.*header=\[0, 1\]"):
        us.read_table(workbook(*rows), binary=False)
    assert us.read_table(workbook(*rows), binary=False, header=[0, 1]).shape == (6, 2)


@pytest.mark.parametrize("sep", ",;\t")
def test_several_choices_are_not_a_decimal(sep):
    text = f'a{sep}b\n1{sep}"1,2"\n2{sep}3\n3{sep}"2,10"\n'
    with pytest.raises(us.DataError, match=r"several choices.*'1,2', '2,10'"):
        table(text, binary=False)
    assert table(text, binary=False, decimal=",")["b"].tolist() == [1.2, 3, 2.1]
    assert table(text.replace("2,10", "0,5"), binary=False)["b"].tolist() == [1.2, 3, 0.5]


def test_someone_who_ticked_nothing_is_kept():
    ticks, expected = {"x": 1, "": 0}, [[0, 0], [1, 1], [0, 0], [0, 1]]
    assert table("a,b\n,\nx,x\n,\n,x\n", values=ticks).to_numpy().tolist() == expected
    assert table(",\nx,x\n,\n,x\n", values=ticks).to_numpy().tolist() == expected
    book = workbook(["a", "b"], [], ["x", "x"], [], [None, "x"])
    assert us.read_table(book, values=ticks).to_numpy().tolist() == expected
    assert us.read_lattice(io.StringIO(",\nx,x\n,\n,x\n"), values=ticks).tolist() == expected
    assert table("a\nx\n\nx\n", values=ticks)["a"].tolist() == [1, 0, 1]
    with pytest.warns(UserWarning, match="ends in blank rows"):
        assert len(table("a,b\nx,x\n,\n", values=ticks)) == 2


def test_a_name_that_is_also_an_answer_leaves_the_header_open():
    text = "x,a,sex\nc,a,b\nc,d,c\n"
    with pytest.raises(us.DataError, match="header=0"):
        table(text, binary=False)
    assert list(table(text, binary=False, header=0)) == ["x", "a", "sex"]


def test_letters_for_classes_are_not_all_a_no():
    assert table("a,b\nF,N\nN,N\n", binary=False)["a"].tolist() == ["F", "N"]


def with_stored(book, value):
    """As another library or a spreadsheet would store the workbook's formulas."""
    with zipfile.ZipFile(book) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            new.writestr(name, part.replace(b"<v/>", b"<v>%d</v>" % value))
    return io.BytesIO(content.getvalue())


def test_a_formula_needs_its_value():
    rows = [["a", "b"], [1, 0], [0, "=1-A3"]]
    for book in (workbook(*rows), with_stored(workbook(*rows), 0)):
        with pytest.raises(us.DataError, match=r"row 3, column 'b'.*formula with no stored value"):
            us.read_table(book)
    assert us.read_table(with_stored(workbook(*rows), 1))["b"].tolist() == [0, 1]
    assert us.read_table(workbook(*rows), columns="a").shape == (2, 1)
    for read in (us.read_lattice, us.read_adjacency):
        with pytest.raises(us.DataError, match="formula"):
            read(workbook([0, 1], ["=B1", 0]))
    with pytest.raises(us.DataError, match="formula"):
        us.read_network(workbook(["from", "to", "weight"], [1, 2, "=1+1"]))
    with pytest.raises(us.DataError, match="formula"):
        us.read_network(workbook(["id", "f1", "f2"], [1, 2, "=A3"], [2]), format="adjlist")


def test_a_parquet_file_gives_an_order_only_if_it_states_one(tmp_path):
    pl.DataFrame({"a": ["yes sir", "no sir"]}).cast(pl.Categorical).write_parquet(tmp_path / "a")
    assert us.read_table(tmp_path / "a", binary=False)["a"].dtype != "category"
    scale = pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True)
    pd.DataFrame({"a": scale}).to_parquet(tmp_path / "b")
    assert us.read_table(tmp_path / "b", binary=False)["a"].dtype == scale.dtype


@pytest.mark.parametrize("text", ["1 0\n0 0\n\n1 1\n0 1\n", "10\n00\n11\n\n\n11\n01\n"])
def test_blocks_of_a_grid_are_not_joined(text):
    with pytest.raises(us.DataError, match="2 blocks"):
        us.read_lattice(io.StringIO(text))
    assert us.read_lattice(io.StringIO("1 0\n\n0 0\n\n1 1\n")).shape == (3, 2)


def test_row_labels_are_not_sites():
    rows = "".join(f"{k},{k % 3 + 1},2\n" for k in range(1, 7))
    assert us.read_lattice(io.StringIO("line,c1,c2\n" + rows), binary=False).shape == (6, 2)


def png(bits, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", 4, len(rows), bits, 0, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", png(4, [b"\x01\x23"])),
        ("a.png", png(2, [bytes([0b00011011])])),
        ("a.png", png(16, [struct.pack(">4H", 0, 1, 2, 3)])),
        ("a.pgm", b"P2\n# classes\n4 1\n3\n0 1 2 3\n"),
        ("a.pgm", b"P5 4 1 200\n\x00\x01\x02\x03"),
        ("a.pgm", b"P5 4 1 1000\n" + struct.pack(">4H", 0, 1, 2, 3)),
    ],
)
def test_a_band_keeps_its_stored_numbers(tmp_path, name, content):
    assert us.read_lattice(write(tmp_path, content, name), binary=False).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("kind", "mark"),
    [("u1", "255"), ("u2", "65535"), ("i4", "-9999"), ("f4", "nan"), ("f4", "-3.4028234e+38")],
)
def test_a_geotiffs_mark_for_no_data(tmp_path, kind, mark):
    for cells, options in [([1, 2], {"binary": False}), ([0, 1], {}), ([1, 1], {})]:
        pixels = np.array([[*cells, float(mark)]]).astype(kind)
        Image.fromarray(pixels).save(tmp_path / "a.tif", tiffinfo={42113: mark})
        np.testing.assert_array_equal(
            us.read_lattice(tmp_path / "a.tif", **options), [[*cells, NAN]]
        )


def test_a_transparent_class_is_unobserved(tmp_path):
    Image.fromarray(np.array([[1, 2, 9]], np.uint8)).save(tmp_path / "a.png", transparency=9)
    np.testing.assert_array_equal(us.read_lattice(tmp_path / "a.png", binary=False), [[1, 2, NAN]])
