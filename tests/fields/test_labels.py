"""Labelled fields, covariates and masks are matched by label, and levels become indicators."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us

RNG = np.random.default_rng(0)
ROWS, COLUMNS = [52.5, 52.0, 51.5, 51.0, 50.5, 50.0], list("abcde")


def labelled(values):
    return pd.DataFrame(values, ROWS, COLUMNS)


FIELD, OTHER = (labelled(RNG.integers(2, size=(6, 5))) for _ in range(2))
Z, MASK = labelled(RNG.normal(size=(6, 5))), labelled(RNG.random((6, 5)) < 0.9)
COVER = labelled(RNG.choice(["wood", "bog", "heath"], (6, 5)))


def turned(table):
    return table.iloc[::-1, [1, 2, 3, 4, 0]]


@given(st.permutations(range(6)), st.permutations(range(5)), st.booleans())
def test_the_order_of_a_table_does_not_matter(rows, columns, is_transposed):
    def shuffled(table):
        return table.iloc[rows, columns].T if is_transposed else table.iloc[rows, columns]

    plain = us.Ising([FIELD.values, OTHER.values], exog={"z": Z.values}, mask=MASK.values)
    replicates = [FIELD, OTHER.iloc[rows, columns]]
    model = us.Ising(replicates, exog={"z": shuffled(Z)}, mask=shuffled(MASK))
    assert model.statistics().equals(plain.statistics())
    assert model.statistics(shuffled(OTHER)).equals(plain.statistics(OTHER.values))


def test_default_numbers_are_labels_too():
    field, z = pd.DataFrame(FIELD.values), pd.DataFrame(Z.values)
    wanted = (FIELD * Z).to_numpy().sum()
    for data, covariate in [(field, z[::-1]), (field[::-1], z), (FIELD, z)]:
        assert us.Ising(data, exog={"z": covariate}).statistics()["z"] == pytest.approx(wanted)


def test_new_data_are_matched_before_and_after_saving(tmp_path):
    original = us.Ising(FIELD, exog={"z": Z}).fit()
    original.save(tmp_path / "fit")
    for fit in (original, us.load(tmp_path / "fit")):
        chances = fit.predict(OTHER)
        assert isinstance(chances, np.ndarray)
        pd.testing.assert_frame_equal(fit.predict(turned(OTHER)), labelled(chances))
        gaps = OTHER.mask(Z > 1)
        (drawn,) = fit.simulate(given=turned(gaps), seed=1, burnin=1, thin=1)
        assert np.array_equal(drawn[Z <= 1], OTHER.values[Z <= 1])


def test_a_noisy_field_is_matched():
    fit = us.Ising(labelled(np.tri(6, 5)).mask(Z > 1.2, 0)).fit()
    restored = fit.restore(turned(OTHER), flip_prob=1e-6)
    pd.testing.assert_frame_equal(restored.mode, OTHER)


def test_polars_lattices():
    wanted = us.Ising(FIELD, exog={"z": Z}).statistics()
    for z in (pl.from_pandas(Z[COLUMNS[::-1]]), pl.from_pandas(turned(Z).reset_index())):
        assert us.Ising(FIELD, exog={"z": z}).statistics().equals(wanted)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FIELD, {"exog": {"z": Z.rename(columns={"a": "x"})}}, "lack the field's labels 'a'"),
        (FIELD, {"mask": MASK.set_axis([50.0] * 6)}, "50.0 repeat"),
        (FIELD, {"exog": {"z": Z.iloc[:5]}}, r"shape \(5, 5\)"),
        (FIELD, {"exog": {"z": Z.mask(Z.iloc[1, 2] == Z)}}, r"such as \(52.0, 'c'\)"),
        (FIELD.values, {"exog": {"z": pd.DataFrame(Z.values)[::-1]}}, "another order"),
        (FIELD.values, {"exog": {"z": Z}, "mask": MASK[::-1]}, "another order"),
        (FIELD, {"exog": {"c": COVER.mask(Z > 1)}}, "'c' is missing"),
        (FIELD, {"exog": {"c": np.full((6, 5), "bog")}}, "one level 'bog'"),
        (FIELD, {"exog": {"c": Z.astype(str)}}, "numbers written as text"),
        (FIELD, {"exog": {"c": COVER, "c[T.wood]": Z}}, "already a parameter"),
    ],
)
def test_labels_that_cannot_be_matched(data, options, message):
    with pytest.raises(us.DataError, match=message):
        us.Ising(data, **options)


@pytest.mark.parametrize(
    ("cover", "levels"),
    [
        (COVER.to_numpy(str), ["bog", "heath", "wood"]),
        (turned(COVER), ["bog", "heath", "wood"]),
        (COVER.astype("category"), ["bog", "heath", "wood"]),
        (
            COVER.astype(pd.CategoricalDtype(["sea", "wood", "bog", "heath"])),
            ["wood", "bog", "heath"],
        ),
    ],
)
def test_levels_become_indicators(cover, levels, tmp_path):
    fit = us.Ising(FIELD, exog={"cover": cover}).fit(ridge=1)
    indicators = {f"cover[T.{level}]": COVER.eq(level) for level in levels[1:]}
    pd.testing.assert_series_equal(fit.params, us.Ising(FIELD, exog=indicators).fit(ridge=1).params)
    assert f"The reference level of cover is {levels[0]!r}" in str(fit.summary())
    fit.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_levels_and_other_libraries_tables_on_a_graph():
    graph, values = nx.path_graph([3, 1, 0, 2]), {0: 1, 1: 1, 2: 0, 3: 1}
    codes = pd.Series(pd.Categorical([11, 41, 82, 41]))
    statistics = us.Ising(values, graph=graph, exog={"c": codes}).statistics()
    assert statistics.to_dict() == {"alpha": 3, "c[T.41]": 2, "c[T.82]": 0, "beta": 2}
    table = pl.DataFrame({"node": [2, 0, 1, 3], "z": [8.0, 1.0, 2.0, 4.0]})
    replicates = pl.DataFrame({str(node): [value] for node, value in values.items()})
    assert list(us.Ising(replicates, graph=graph, exog=table).statistics()) == [3, 7, 2]
    for exog in (table.select("z"), {"z": table["z"]}):
        with pytest.raises(us.DataError, match=r"node labels|each row's node"):
            us.Ising(values, graph=graph, exog=exog)
