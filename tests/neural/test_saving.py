"""Saved neural energies."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import unnormstat as us
from tests.neural.energies import perceptron
from unnormstat.neural import EnergyModel, load

FIXTURES = Path(__file__).parents[1] / "saved"
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["é", ("b", 1)])
SPINS = np.random.default_rng(0).choice([-1, 1], (30, 3))


@pytest.mark.parametrize(
    ("data", "support", "build"),
    [
        (TABLE, "real", lambda seed: None),
        (SPINS, "binary", lambda seed: perceptron(3, seed).to(torch.bfloat16)),
        (
            SPINS,
            "binary",
            lambda seed: nn.Sequential(nn.BatchNorm1d(3), perceptron(3, seed)).double(),
        ),
    ],
)
def test_a_saved_energy_is_the_same_energy(tmp_path, data, support, build):
    result = EnergyModel(data, build(0), support=support).fit(steps=5, seed=1)
    result.save(tmp_path / "fit")
    opened = load(tmp_path / "fit", build(1))
    assert (opened.method, opened.seed) == ("ed", 1)
    pd.testing.assert_frame_equal(opened.history, result.history)
    np.testing.assert_array_equal(opened.logpdf(data), result.logpdf(data))
    drawn, expected = (pd.DataFrame(fit.simulate(4, seed=2)) for fit in (opened, result))
    pd.testing.assert_frame_equal(drawn, expected)
    opened.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "fit").read_bytes()


def test_version_1_files_still_open():
    real = load(FIXTURES / "neural-real.v1.fit")
    points = pd.DataFrame({"y": [0.0, 1.0], "x": [0.5, -1.0]})
    np.testing.assert_allclose(real.energy(points), [2.52407, 5.2029], atol=1e-4)
    assert list(real.simulate(2, seed=1)) == ["x", "y"]
    assert len(real.history) == 20
    binary = load(FIXTURES / "neural-binary.v1.fit", perceptron(3))
    np.testing.assert_allclose(
        binary.logpdf([[1, -1, 1], [-1, -1, 1]]), [-2.21885, -2.40092], atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "energy", "message"),
    [
        ("neural-binary", None, r"load\(path, energy=...\)"),
        ("neural-binary", perceptron(4), "do not fit. Pass a module"),
        ("neural-binary", perceptron(3, activation=nn.ReLU), "gives other values"),
        ("neural-real", perceptron(2), "Leave energy= out"),
        ("ising", None, "opened by unnormstat.load"),
    ],
)
def test_the_wrong_energy_or_file_is_refused(name, energy, message):
    with pytest.raises(us.DataError, match=message):
        load(FIXTURES / f"{name}.v1.fit", energy)


def test_the_cores_loader_names_this_one():
    with pytest.raises(us.DataError, match=r"unnormstat\.neural\.load"):
        us.load(FIXTURES / "neural-binary.v1.fit")


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    packed = (FIXTURES / "neural-binary.v1.fit").read_bytes()
    whole = json.loads(gzip.decompress(packed))
    faults = [
        (packed[:-20], "damaged"),
        (b"", "damaged"),
        (json.dumps({**whole, "format_version": 2}).encode(), "newer unnormstat"),
    ]
    for lost in whole["fields"]:
        rest = {name: value for name, value in whole["fields"].items() if name != lost}
        faults.append((json.dumps({**whole, "fields": rest}).encode(), f"damaged.*{lost}"))
    for content, message in faults:
        (tmp_path / "fit").write_bytes(content)
        with pytest.raises(us.DataError, match=message):
            load(tmp_path / "fit", perceptron(3))
