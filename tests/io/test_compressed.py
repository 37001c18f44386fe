"""A small file cannot expand without bound."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pytest
from PIL import Image

import unnormstat as us
from unnormstat.core import compressed


@pytest.mark.parametrize(
    "read", [us.load, us.read_table, us.read_lattice, us.read_network, us.read_adjacency]
)
def test_gzip_past_the_limit(tmp_path, read):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**18) * 1000)
    with pytest.raises(us.DataError, match="limit is 256 MB"):
        read(tmp_path / "big.csv.gz")


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_other_packings_are_opened_within_the_limit(tmp_path, monkeypatch, pack):
    (tmp_path / "a.csv").write_bytes(pack(b"0,1\n" * 20_000))
    assert us.read_table(tmp_path / "a.csv").shape == (20_000, 2)
    monkeypatch.setattr(compressed, "MAX_BYTES", 1000)
    with pytest.raises(us.DataError, match="too large"):
        us.read_rdata(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_bytes(pack(b"0,1\n")[:-9])
    with pytest.raises(us.DataError, match="damaged"):
        us.read_table(tmp_path / "a.csv")


def test_an_image_past_the_limit(tmp_path):
    Image.new("1", (6000, 6000)).save(tmp_path / "big.png")
    with pytest.raises(us.DataError, match="limit is 256 MB"):
        us.read_lattice(tmp_path / "big.png")


def test_a_workbook_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "MAX_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    with pytest.raises(us.DataError, match="limit is 1 MB"):
        us.read_table(tmp_path / "big.xlsx")


def test_whatever_is_saved_can_be_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "MAX_BYTES", 1000)
    field = np.zeros((300, 300), int)
    field[5:9, 5:9], field[20, 20] = 1, 1
    fit = us.Ising(field).fit("mple", cov_type="none")
    fit.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").params.equals(fit.params)

    text = gzip.decompress((tmp_path / "fit").read_bytes())
    (tmp_path / "tight").write_bytes(gzip.compress(text))
    with pytest.raises(us.DataError, match="gunzip it first"):
        us.load(tmp_path / "tight")
    (tmp_path / "unpacked").write_bytes(text)
    assert us.load(tmp_path / "unpacked").params.equals(fit.params)
