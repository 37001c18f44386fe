"""The forms that data may take."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import unnormstat as us
from tests.neural.energies import wrapped
from unnormstat.neural import EnergyModel

TABLE = pd.DataFrame({"a": [0, 1, 1], "b": [1, 1, 0], "c": [0, 0, 1]})
REALS = np.random.default_rng(0).normal(size=(20, 2))
FORMS = [
    np.ndarray.tolist,
    lambda x: x.astype(bool),
    lambda x: x.astype(object),
    lambda x: 2 * x - 1,
    lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True),
    lambda x: pd.DataFrame(x).astype("boolean"),
    lambda x: pd.DataFrame(x).astype("Int8"),
    lambda x: pd.DataFrame(x).astype("category"),
    lambda x: pl.DataFrame(x, orient="row"),
]


def place_value(x):
    return x @ 2.0 ** torch.arange(x.shape[1])


@given(
    rows=arrays(
        np.int64, st.tuples(st.integers(2, 5), st.integers(1, 4)), elements=st.integers(0, 1)
    ),
    form=st.sampled_from(FORMS),
)
def test_the_energy_sees_0_and_1_whatever_the_form(rows, form):
    found = wrapped(place_value, form(rows), "binary").energy(form(rows))
    np.testing.assert_array_equal(found, rows @ 2 ** np.arange(rows.shape[1]))


def test_columns_are_matched_by_label():
    result = wrapped(place_value, TABLE, "binary")
    shuffled = TABLE[["c", "a", "b"]]
    for x in (shuffled, pl.DataFrame(shuffled.to_dict("list")), TABLE.to_numpy()):
        assert result.energy(x).tolist() == [2, 3, 5]
    assert result.energy(TABLE[:0]).shape == (0,)
    with pytest.raises(us.DataError, match="lacks 'b'"):
        result.energy(TABLE.rename(columns={"b": "B"}))
    with pytest.raises(us.DataError, match="also has 'd'"):
        result.logpdf(TABLE.assign(d=1))
    with pytest.raises(us.DataError, match=r"shape \(n, 3\), not \(3,\)"):
        result.energy([0, 1, 1])


def test_an_array_is_read_by_position_even_if_the_labels_are_numbers():
    result = wrapped(place_value, TABLE.set_axis([2, 0, 1], axis=1), "binary")
    assert result.energy(TABLE.to_numpy()).tolist() == [2, 3, 5]


def test_draws_come_back_in_the_users_form():
    draws = wrapped(place_value, 2 * TABLE - 1, "binary").simulate(500, seed=1)
    assert list(draws) == ["a", "b", "c"]
    assert set(np.unique(draws)) == {-1, 1}
    assert wrapped(place_value, TABLE.to_numpy(), "binary").simulate(seed=1).shape == (1, 3)


def test_later_changes_to_the_data_do_not_reach_the_model():
    data = REALS.copy()
    model = EnergyModel(data, support="real")
    data[:] = np.nan
    assert np.isfinite(model.fit(steps=1).history["loss"]).all()


@pytest.mark.parametrize(
    ("data", "support", "message"),
    [
        (TABLE.assign(b=[0, 1, 2]), "binary", "column 'b' has 2"),
        (TABLE.assign(b=[0, 1, 0.5]), "binary", "column 'b' has 0.5"),
        (TABLE.assign(b=[0, 1, -1]), "binary", "column 'b' has -1"),
        (TABLE.assign(b=[0, 1, 257]), "binary", "column 'b' has 257"),
        (TABLE.assign(b=[0, 1, None]), "binary", "'b' has 1 missing"),
        (TABLE.assign(b=pd.array([0, 1, None])), "binary", "'b' has 1 missing"),
        (np.ma.masked_equal(TABLE.to_numpy(), 0), "binary", "missing"),
        (TABLE.assign(b=["y", "n", "y"]), "binary", "must hold numbers, not 'y', 'n'"),
        (TABLE.set_axis(["a", "b", "a"], axis=1), "binary", "repeat: 'a'"),
        (np.zeros((5, 8, 8)), "binary", "Flatten"),
        ([[0, 1], [1]], "binary", "same length"),
        (np.zeros((0, 3)), "binary", "two rows"),
        ("data.csv", "binary", "table of rows"),
        (REALS + 1j, "real", "must hold numbers"),
        (np.vstack([REALS, [np.inf, 0]]), "real", "infinite"),
        (REALS * [1, 0], "real", "constant column have no density: drop 1"),
        (REALS[:, [0, 1, 0]], "real", "0, 2 are collinear"),
        (REALS[:2], "real", "more rows than columns"),
        (REALS + np.array([0, 1e9]), "real", "lose the detail of the columns 1"),
    ],
)
def test_bad_data_are_refused(data, support, message):
    with pytest.raises(us.DataError, match=message):
        EnergyModel(data, support=support)
