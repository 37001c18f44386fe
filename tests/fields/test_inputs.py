"""What the Ising models accept, and what they refuse."""

import pickle
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us
from tests.support.seams import inside

LSAT = us.datasets.lsat().set_axis(list("abcde"), axis=1)
GAPS = LSAT.mask(np.random.default_rng(0).random(LSAT.shape) < 0.02)
FIELD, PATH, VALUES = np.eye(4), nx.path_graph(3), {0: 1, 1: 0, 2: 1}
WORDS = pd.CategoricalDtype(["wrong", "right"])
FORMS = {
    "spins": 2 * GAPS - 1,
    "Int8": GAPS.astype("Int8"),
    "boolean": GAPS.astype("boolean"),
    "objects": GAPS.astype(object).where(GAPS.notna(), None),
    "categories": GAPS.astype("category"),
    "words": GAPS.apply(lambda column: column.map({0: "wrong", 1: "right"}).astype(WORDS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_binary_form_gives_the_same_model(form):
    model = us.PairwiseIsing(FORMS[form])
    assert model.statistics().equals(us.PairwiseIsing(GAPS).statistics())
    draws = model.simulate(np.zeros(15), 30, seed=1)
    assert set(draws["a"]) == set(FORMS[form]["a"].dropna())
    for copy in (us.PairwiseIsing(**inside(model).arguments()), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert copy.statistics(draws).equals(model.statistics(draws))


def test_named_categories_are_matched_by_name_and_reported():
    result = us.PairwiseIsing(FORMS["words"]).fit()
    assert "'right' for a" in str(result.summary())
    reordered = FORMS["words"].astype(pd.CategoricalDtype(["right", "wrong"], ordered=True))
    assert result.predict(reordered).equals(result.predict())


def test_dropped_rows_are_reported():
    model = us.PairwiseIsing(GAPS, missing="drop")
    assert f"Rows dropped: {GAPS.isna().any(axis=1).sum()}" in repr(model)
    assert repr(us.PairwiseIsing(**inside(model).arguments())) == repr(model)
    assert model.fit().predict().index.equals(GAPS.dropna().index)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LSAT.assign(c=LSAT.a + LSAT.b), {}, "'c' is not binary: it holds 0, 1, 2.*PairwisePotts"),
        (LSAT.assign(c=LSAT.c + 1), {}, "'c' is not binary: it holds 1, 2"),
        (LSAT.assign(c="yes"), {}, "'c' has values that are not numbers: 'yes'"),
        (LSAT.assign(c=pd.Categorical(list("xyzx") * 250)), {}, "categories are 'x', 'y', 'z'"),
        (LSAT.assign(c=2 * LSAT.c - 1), {}, "'c' use -1"),
        (LSAT.set_axis(list("aacde"), axis=1), {}, "repeat: 'a'"),
        (LSAT.set_axis(["a,b", "c", "a", "b,c", "e"], axis=1), {}, "commas"),
        ([[0, 1], [1]], {}, "one length"),
        (GAPS, {"missing": "raise"}, "missing='drop'"),
        (LSAT, {"graph": nx.Graph(["az"])}, "not columns: 'z'"),
        (np.zeros((2, 1001)), {}, "limit is 1,000 items"),
    ],
)
def test_bad_tables(table, options, message):
    with pytest.raises(us.DataError, match=message):
        us.PairwiseIsing(table, **options)


def without(*patterns):
    rows = [row for row in product((0, 1), repeat=3) if row not in patterns]
    return pd.DataFrame(rows * 40, columns=list("abc"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LSAT.assign(f=LSAT.b), "'b' and 'f' are duplicates"),
        (LSAT.assign(f=LSAT.b * LSAT.c), "'b' is never off with 'f' on"),
        (without((0, 1, 0), (1, 0, 1)), "'b' never differs from both 'a' and 'c'"),
        (without((0, 0, 0), (1, 1, 1)), "'a' never equals both 'b' and 'c'"),
    ],
)
def test_tables_that_need_a_penalty(table, message):
    with pytest.raises(us.NoEstimateError, match=f"{message}.*ridge=1"):
        us.PairwiseIsing(table).fit()
    assert np.isfinite(us.PairwiseIsing(table).fit(ridge=1).bse).all()


def test_an_empty_triple_is_harmless_unless_all_its_pairs_interact():
    model = us.PairwiseIsing(without((0, 0, 0), (1, 1, 1)), graph=nx.path_graph("abc"))
    assert model.fit().params["J[a,b]"] == pytest.approx(np.log(1 / 4))


def test_constant_columns_and_missing_answers_are_named():
    constant = us.PairwiseIsing(LSAT.assign(c=1))
    for fit in (constant.fit, constant.fit_regularized):
        with pytest.raises(us.NoEstimateError, match="constant: 'c'"):
            fit()
    with pytest.raises(ValueError, match="missing='drop'"):
        us.PairwiseIsing(GAPS).fit("mple")


def test_too_many_parameters_are_refused_before_fitting():
    with pytest.raises(us.DataError, match="limited to 12,000"):
        us.PairwiseIsing(np.eye(160)).fit()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (255 * FIELD, {}, "holds 0, 255"),
        ([0, 1, 1], {}, "2-D field"),
        ([FIELD, np.eye(3)], {}, "one shape"),
        (FIELD, {"mask": np.ones((3, 4))}, "mask"),
        (FIELD, {"exog": {"z": np.ones(4)}}, r"'z' has shape \(4,\)"),
        (FIELD, {"exog": {"z": np.where(FIELD, np.nan, 1)}}, r"4 sites, such as \(0, 0\)"),
        (FIELD, {"exog": dict.fromkeys(range(501), FIELD)}, "limit is 500"),
        (np.where(FIELD, np.nan, 1), {"missing": "raise"}, "4 sites are unobserved"),
        (np.broadcast_to(0, (10**5, 10**5)), {}, "limits are"),
        ([1, 0, 1], {"graph": PATH}, "needs node labels"),
        ({0: 1, 1: 0}, {"graph": PATH}, "no value for nodes 2"),
        ({**VALUES, "1": 0}, {"graph": PATH}, "not nodes: '1'"),
        (pd.Series(1, index=[0, 1, 2, 2]), {"graph": PATH}, "more than one value for 2"),
        ("clb", {"graph": nx.karate_club_graph()}, "Did you mean 'club'"),
        (VALUES, {"graph": nx.DiGraph(PATH)}, "to_undirected"),
        (VALUES, {"graph": nx.Graph([(0, 1), (2, 2)])}, "own neighbours: 2"),
        (VALUES, {"graph": nx.MultiGraph([(0, 1), (1, 0), (1, 2)])}, "repeated"),
        (VALUES, {"graph": nx.Graph([(0, 1, {"weight": 0}), (1, 2)])}, "not positive"),
        (VALUES, {"graph": PATH, "neighbors": 8}, "describe a lattice"),
    ],
)
def test_bad_fields(data, options, message):
    with pytest.raises(ValueError, match=message):
        us.Ising(data, **options)


def test_masked_sites_may_hold_anything():
    masked = us.Ising(np.where(FIELD, 7, np.tri(4)), mask=FIELD == 0)
    assert list(masked.statistics()) == [6, 12]
    assert np.isnan(np.diag(masked.simulate([0, 0.5], seed=1)[0])).all()


def test_a_list_of_masked_arrays_keeps_its_gaps():
    assert "Unobserved sites: 8" in repr(us.Ising([np.ma.array(np.tri(4), mask=FIELD)] * 2))


def test_later_changes_to_the_inputs_change_nothing():
    graph, values = PATH.copy(), dict(VALUES)
    model = us.Ising(values, graph=graph)
    graph.add_edge(0, 2)
    values[1] = 1
    assert list(us.Ising(**inside(model).arguments()).statistics()) == [2, 0]
