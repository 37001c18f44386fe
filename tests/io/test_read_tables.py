"""Item tables and lattices, as people save them."""

import gzip
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import unnormstat as us

CLEAN = "q1,é2,q3\n1,0,1\n0,,1\n1,1,0\n"
ITEMS = pd.DataFrame({"q1": [1, 0, 1], "é2": [0, np.nan, 1], "q3": [1, 1, 0]})
FIELD = np.array([[0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 0, 1]])


def write(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n\n", "\n,,\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *(top + CLEAN for top in ("Survey, 2020\n", "Survey,,\n,,\n", "# a\n# b\n", "sep=,\n")),
        CLEAN.replace("é", "e\u0301"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "q1,é2,q3\nYes,FALSE,y\nno,NA,Y\n YES ,true,n\n",
        "q1,é2,q3\n+1,-1,1\n−1,n/a,1\n1,1,-1\n",
        "q1;é2;q3\n1,0;0,0;1,0\n0,0;;1,0\n1,0;1,0;0,0\n",
        '"","q1","é2","q3"\n"1",1,0,1\n"2",0,NA,1\n"3",1,1,0\n',
        '"q1" "é2" "q3"\n"1" 1 0 1\n"2" 0 NA 1\n"3" 1 1 0\n',
    ],
)
def test_saved_forms_of_a_table_read_alike(tmp_path, content):
    pd.testing.assert_frame_equal(us.read_table(write(tmp_path, content)), ITEMS)


def test_windows_encoding_is_read_and_announced(tmp_path):
    with pytest.warns(UserWarning, match="Windows-1252.*é2"):
        table = us.read_table(write(tmp_path, CLEAN.encode("cp1252")))
    pd.testing.assert_frame_equal(table, ITEMS)
    assert "Windows-1252" in table.attrs["reading_warnings"]


def test_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="About", index=False, header=False)
        ITEMS.to_excel(book, sheet_name="One", index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(us.read_table(path), ITEMS)
    with pd.ExcelWriter(path, mode="a") as book:
        ITEMS.to_excel(book, sheet_name="Two", index=False)
    with pytest.raises(us.DataError, match="several sheets: 'One', 'Two'"):
        us.read_table(path)


def test_no_row_is_lost_to_a_header(tmp_path):
    assert us.read_table(write(tmp_path, "1,0\n0,1\n")).to_numpy().tolist() == [[1, 0], [0, 1]]
    assert us.read_table(write(tmp_path, "yes,no\nno,no\n")).shape == (2, 2)
    assert list(us.read_table(write(tmp_path, "1,2,3\n0,1,1\n"))) == ["1", "2", "3"]
    assert list(us.read_table(write(tmp_path, "y,t\n0,1\n"))) == ["y", "t"]


def test_columns_choose_the_items(tmp_path):
    path = write(tmp_path, "id,a,b\n007,1,0\n008,0,0\n")
    assert us.read_table(path, columns=["b", "a"]).to_dict("list") == {"b": [0, 0], "a": [1, 0]}
    with pytest.raises(us.DataError, match=r"column 'id'.*columns="):
        us.read_table(path)
    with pytest.raises(us.DataError, match="Did you mean 'a'"):
        us.read_table(path, columns=["A"])


def test_a_table_in_memory_is_recoded():
    table = pd.DataFrame(
        {"a": pd.array([True, None], "boolean"), "b": pd.Categorical(["no", "Yes"])}, [7, 9]
    )
    expected = pd.DataFrame({"a": [1, np.nan], "b": [0, 1]}, [7, 9])
    pd.testing.assert_frame_equal(us.read_table(table), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no answers"),
        ("a,b\n1,0\n1,2\n", "row 3, column 'b'"),
        ("a,b\n1,maybe\n0,1\n", "'maybe'"),
        ("a,b\n1,-1\n0,1\n", "-1 in columns 'b' and 0 in 'a'"),
        ("a,a\n1,0\n", "repeats 'a'"),
        ("a,b,c\n1,0,1\n0,1,1\n1,0", "Row 4 .* 2 values"),
        ("a,b\n1,0\n1,0,1\n0,0\n", "Row 3 .* 3 values"),
        ('a,b\n1,"0\n1,0\n', "quotation mark"),
        ("a,b\n1,0\n0,1\nTotal,1\n", "totals"),
        (bytes(range(256)), "not text in UTF-8.*encoding="),
        ("a,b\nAgree,Neutral\nDisagree,Agree\n", "with values=.*binary=False"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(us.DataError, match=cause):
        us.read_table(write(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "0,1,0,1\n1,1,0,0\n0,0,0,1\n",
        "# A field\n\n 0  1  0  1\n 1  1  0  0\n 0  0  0  1",
        "0101\n1100\n0001\n",
        "-1\t1\t-1\t1\n1\t1\t-1\t-1\n-1\t-1\t-1\t1\n",
        pd.DataFrame(FIELD).to_csv(),
        pd.DataFrame(FIELD).add_prefix("V").to_csv(index=False),
    ],
)
def test_saved_forms_of_a_grid_read_alike(tmp_path, content):
    np.testing.assert_array_equal(us.read_lattice(write(tmp_path, content, "grid.txt")), FIELD)


def test_unobserved_sites_keep_their_place(tmp_path):
    field = us.read_lattice(write(tmp_path, ",1,\nNA,NA,NA\n0,,1\n"))
    np.testing.assert_array_equal(field, [[np.nan, 1, np.nan], [np.nan] * 3, [0, np.nan, 1]])
    with pytest.raises(us.DataError, match=r"Row 2 .* only blank"):
        us.read_lattice(write(tmp_path, "0,1\n,\n1,1\n"))
    with pytest.raises(us.DataError, match=r"first column .* only blank"):
        us.read_lattice(write(tmp_path, ",0,1\n,1,1\n"))
    field = us.read_lattice(write(tmp_path, ",0,1\n,,\n,1,1\n"), na_values="")
    np.testing.assert_array_equal(field, [[np.nan, 0, 1], [np.nan] * 3, [np.nan, 1, 1]])


def test_numpy_files(tmp_path):
    path = tmp_path / "field.npy"
    np.save(path, 2 * FIELD - 1)
    np.testing.assert_array_equal(us.read_lattice(path), FIELD)
    for array, cause in [(FIELD[None], "2-D"), (FIELD.astype(object), "not a numpy file")]:
        np.save(path, array)
        with pytest.raises(us.DataError, match=cause):
            us.read_lattice(path)


def test_the_lighter_colour_of_an_image_is_one(tmp_path):
    path = tmp_path / "field.png"
    palettes = [[0, 255], [[0, 0, 128], [255, 255, 0]], [[0, 0, 0, 255], [0, 0, 0, 0]]]
    for pixels in [FIELD == 1, *(np.array(colours, np.uint8)[FIELD] for colours in palettes)]:
        Image.fromarray(pixels).save(path)
        np.testing.assert_array_equal(us.read_lattice(path), FIELD)
    Image.fromarray(np.array([[0, 128, 255]], np.uint8)).save(path)
    with pytest.raises(us.DataError, match="3 colours"):
        us.read_lattice(path)


PIECES = [*',,,;\t \n\n\n"#', "0", "1", "1", "2", "-1", "1,5", "1.200", "a", "b", "NA", "id", "```"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=24).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = write(tmp_path_factory.getbasetemp(), text)
    no_ties = pd.DataFrame(columns=["source", "target"])
    readers = [us.read_table, us.read_lattice, us.read_network, us.read_adjacency]
    for read in [*readers, lambda path: us.read_network(no_ties, nodes=path)]:
        with warnings.catch_warnings(action="ignore"), suppress(us.DataError):
            assert len(read(path)) > 0
