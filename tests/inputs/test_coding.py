"""Levels, covariates and coordinates are read in the one way that can be meant, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us

WORDS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def likert(levels=5):
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(400, 1)) + rng.normal(size=(400, 2))
    cuts = np.quantile(trait, np.arange(1, levels) / levels)
    return pd.DataFrame(np.digitize(trait, cuts) + 1, columns=["a", "b"])


def linear_by_linear(table):
    """With two items, the model is this log-linear one."""
    cells = pd.crosstab(table["a"], table["b"]).stack().rename("n").reset_index()
    design = pd.get_dummies(cells[["a", "b"]].astype(str), drop_first=True, dtype=float)
    design = design.assign(const=1.0, J=cells["a"] * cells["b"])
    return sm.Poisson(cells["n"], design).fit(disp=False, maxiter=200).params["J"]


def coupling(table):
    return us.PairwisePotts(table).fit().params["J[a,b]"]


def test_words_need_an_order():
    words = likert().map(lambda k: WORDS[k - 1])
    two = likert(2).map(lambda k: ["never", "always"][k - 1])
    for table in (words, words.astype("category"), pl.from_pandas(words).cast(pl.Categorical), two):
        with pytest.raises(us.DataError, match="order of the levels of 'a', 'b' is not known"):
            us.PairwisePotts(table)
    ordered = words.astype(pd.CategoricalDtype(WORDS, ordered=True))
    for table in (ordered, pl.from_pandas(words).cast(pl.Enum(WORDS))):
        assert coupling(table) == pytest.approx(linear_by_linear(likert()), abs=1e-5)
    yes_or_no = likert(2).map(lambda k: ["No", "Yes"][k - 1])
    assert coupling(yes_or_no) == pytest.approx(linear_by_linear(likert(2)), abs=1e-5)


@pytest.mark.parametrize("gap", ["a != 3", "a != 3 and b != 3", "a in (1, 5)", "a in (1, 3, 5)"])
@pytest.mark.parametrize("kind", [int, float, str, "category"])
def test_a_number_that_nobody_chose_keeps_its_place(gap, kind):
    table = likert().query(gap)
    assert coupling(table.astype(kind)) == pytest.approx(linear_by_linear(table), abs=1e-5)


@given(st.integers(-9, 60), st.sampled_from([0.25, 0.5, 1, 2, 10]))
def test_the_origin_and_the_unit_of_a_scale_change_nothing(origin, unit):
    wanted = us.PairwisePotts(likert()).statistics().to_numpy()
    assert (us.PairwisePotts(origin + unit * likert()).statistics() == wanted).all()


@pytest.mark.parametrize(
    ("levels", "code"), [(5, 9), (5, 8), (7, 9), (5, 99), (5, -99), (5, -1), (2, 9), (4, 77)]
)
def test_a_code_for_no_answer_is_no_level(levels, code):
    table = likert(levels)
    table.loc[::10, "b"] = code
    with pytest.raises(us.DataError, match=f"If {code} is a code for no answer"):
        us.PairwisePotts(table)
    stated = table.assign(b=pd.Categorical(table["b"], ordered=True))
    assert f"h[b={levels}]" in us.PairwisePotts(stated).param_names


def test_nor_is_it_among_nominal_levels():
    table = likert(3)
    table.loc[::10, "b"] = 9
    with pytest.raises(us.DataError, match="holds 9, which looks like a code"):
        us.PairwisePotts(table, interaction="nominal")
    assert "h[b=9]" in us.PairwisePotts(table.astype("category"), interaction="nominal").param_names


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_a_dictionary_is_not_ordered_by_appearance(library):
    a, b = zip(*[("yes", "no"), ("no", "yes"), *[("yes", "yes"), ("no", "no")] * 4], strict=True)
    table = pa.table({"a": pa.array(a).dictionary_encode(), "b": pa.array(b).dictionary_encode()})
    table = pl.from_arrow(table) if library == "polars" else table
    for model in (us.PairwiseIsing, us.PairwisePotts):
        assert model(table).fit().params["J[a,b]"] == pytest.approx(np.log(16))


def sites(**columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"e": np.arange(36) % 6, "n": np.arange(36) // 6, "x": rng.normal(size=36)}
    )
    return table.assign(y=rng.random(36) < 0.5, **columns)


BUILDERS = {
    "items": lambda z: us.PairwiseIsing(sites()[["y"]], exog={"z": z}),
    "field": lambda z: us.Ising(
        sites()["y"].to_numpy()[None], exog={"z": pd.DataFrame([z], dtype=z.dtype)}
    ),
    "formula": lambda z: us.Ising.from_formula("y ~ z", sites(z=z), coords=["e", "n"], radius=1),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize(
    ("odd", "cause"),
    [("Clay", "case or spaces"), ("clay ", "case or spaces"), (" ", "blank|no value")],
)
def test_a_covariates_levels_are_neither_blank_nor_alike(build, odd, cause):
    with pytest.raises(us.DataError, match=cause):
        build(pd.Series(["clay", "peat", odd] * 12))


def test_a_categorical_states_a_covariates_levels_and_their_order():
    z = pd.Series(pd.Categorical(["clay", "peat", "Clay"] * 12, ["peat", "clay", "Clay"]))
    assert BUILDERS["items"](z).param_names == ["h[y]", "z=clay[y]", "z=Clay[y]"]
    assert BUILDERS["formula"](z).param_names[1:3] == ["z[T.clay]", "z[T.Clay]"]


@pytest.mark.parametrize("kind", [us.PairwiseIsing, us.PairwisePotts])
def test_a_row_without_its_covariate_can_be_dropped(kind, tmp_path):
    table = (likert() > 2).assign(age=np.random.default_rng(0).normal(size=400))
    table.loc[::7, "age"] = np.nan
    with pytest.raises(us.DataError, match="missing='drop'"):
        kind(table, exog=["age"])
    kind(table, exog=["age"], missing="drop").fit().save(tmp_path / "fit")
    fit, wanted = us.load(tmp_path / "fit"), kind(table.dropna(), exog=["age"]).fit()
    np.testing.assert_allclose(fit.params, wanted.params, atol=1e-9)
    assert list(fit.params.index) == list(wanted.params.index)
    pd.testing.assert_series_equal(fit.logpdf(table), wanted.logpdf())


@pytest.mark.parametrize(
    "names", [["lon", "lat"], ["decimalLatitude", "decimalLongitude"], ["LONG_DD", "LAT_DD"]]
)
def test_degrees_are_no_plane_coordinates(names):
    grid = sites().rename(columns=dict(zip("en", names, strict=True)))
    assert us.Ising.from_formula("y ~ x", grid, coords=names, radius=1).statistics()["beta"] > 0
    grid[names] += np.random.default_rng(1).uniform(0, 0.5, (36, 2))
    with pytest.raises(us.DataError, match=r"is a longitude.*Project them"):
        us.Ising.from_formula("y ~ x", grid, coords=names, radius=1)


def test_no_covariate_is_lost_to_another_of_its_name():
    table = sites(**{"Intercept": np.arange(36.0), "e:x": np.arange(36.0)})
    model = us.Ising.from_formula("y ~ x + Intercept", table, coords=["e", "n"], radius=1)
    assert model.statistics()["Intercept"] == table["y"] @ table["Intercept"]
    assert model.statistics()["alpha"] == table["y"].sum()
    with pytest.raises(us.DataError, match="would be called 'e:x'"):
        us.Ising.from_formula("y ~ e:x + `e:x`", table, coords=["e", "n"], radius=1)
