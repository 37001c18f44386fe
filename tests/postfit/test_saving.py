"""Saved and pickled fits."""

import datetime
import gzip
import json
import os
import pickle
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unnormstat as us
from unnormstat.postfit.encoding import decode, encode

FIXTURES = Path(__file__).parents[1] / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::unnormstat.BoundaryWarning")


def moments(x):
    return x[0], x[0] ** 2


def one_flip(x):
    return np.where(np.eye(len(x)), 1 - x, x)


def fit_ergm():
    """Mixed labels, weights, a covariate, an unobserved dyad, an offset and an infinity."""
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: np.bool_(node in (14, 15)) for node in graph}, "pair")
    graph = nx.relabel_nodes(graph, {0: ("Mr", 1), 1: np.int64(100), 2: "007"})
    nodes = pd.Index(list(graph), dtype=object, tupleize_cols=False)
    gap = pd.DataFrame(np.abs(np.subtract.outer(range(34), range(34))), nodes, nodes)
    formula = "edges + offset(nodematch('club')) + edgecov(gap) + gwesp(0.25, fixed=TRUE)"
    options = {"offset_coef": [1.0], "covariates": {"gap": gap}, "missing_dyads": [("007", 5)]}
    model = us.ERGM(graph, formula + " + nodematch('pair', diff=TRUE, levels=2)", **options)
    return model.fit(seed=1, mc_tol=0.15)


def fit_ising():
    field = 2.0 * us.datasets.heather(20) - 1
    field[3, 3] = np.nan
    trend = np.tile(np.linspace(-1, 1, 5), (10, 1))
    return us.Ising(field, exog={"trend": trend}, mask=np.arange(50).reshape(10, 5) > 1).fit(seed=1)


def fit_pairwise():
    table = us.datasets.lsat().iloc[::5, 1:4].set_axis([1, ("a", 2), "é"], axis=1).astype("boolean")
    table.iloc[0, 0] = pd.NA
    return us.PairwiseIsing(table, coding="pm1", missing="drop").fit(seed=1)


def fit_custom():
    data = pd.Series([0.1, 1.2, -0.7, 0.4, 2.0, -1.1], name="x")
    return us.ExponentialFamily(data, moments, support="real").fit("sm", seed=1)


FITS = {"ergm": fit_ergm, "ising": fit_ising, "pairwise": fit_pairwise, "custom": fit_custom}
FUNCTIONS = {"custom": {"statistics": moments}}


@cache
def fitted(name):
    return FITS[name]()


@pytest.fixture
def path(tmp_path):
    fitted("pairwise").save(tmp_path / "fit")
    return tmp_path / "fit"


def draws(result):
    return result.simulate(4, output="statistics", seed=1, burnin=5, thin=1)


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_fit_behaves_as_the_original(tmp_path, name):
    original = fitted(name)
    original.save(tmp_path / "fit")
    loaded = us.load(tmp_path / "fit", **FUNCTIONS.get(name, {}))
    for copy in (loaded, pickle.loads(pickle.dumps(original))):
        assert type(copy) is type(original)
        assert str(copy.summary()) == str(original.summary())
        assert copy.params.equals(original.params)
        assert copy.cov_params().equals(original.cov_params())
        pd.testing.assert_frame_equal(copy.history, original.history)
        pd.testing.assert_frame_equal(draws(copy), draws(original))
    assert repr(loaded.gof(8, seed=1)) == repr(original.gof(8, seed=1))
    again = loaded.model.fit(loaded.method, start_params=loaded.params, seed=2, mc_tol=0.15)
    assert ((again.params - original.params).abs() / original.bse).max() < 1


def test_labels_infinities_and_notes_are_kept(tmp_path):
    fitted("ergm").save(tmp_path / "first")
    us.Results.load(tmp_path / "first").save(tmp_path / "second")
    loaded = us.load(tmp_path / "second")
    (graph,) = loaded.simulate(seed=1, burnin=1, thin=1)
    assert repr(list(graph)[:3]) == repr([("Mr", 1), np.int64(100), "007"])
    assert loaded.params.iloc[-1] == -np.inf
    assert "weights were ignored" in str(loaded.summary())


def test_a_selected_network_is_saved(tmp_path):
    original = us.PairwiseIsing(us.datasets.lsat()).fit_regularized()
    original.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").summary()) == str(original.summary())


def test_a_loaded_fit_changes_coding(path):
    original, loaded = fitted("pairwise").with_coding("01"), us.load(path).with_coding("01")
    assert str(loaded.summary()) == str(original.summary())


@pytest.mark.parametrize("name", FITS)
def test_version_1_files_still_open(name):
    """These files must never be written again."""
    loaded, fresh = us.load(FIXTURES / f"{name}.v1.fit", **FUNCTIONS.get(name, {})), fitted(name)
    assert loaded.converged
    stored = json.loads(gzip.decompress((FIXTURES / f"{name}.v1.fit").read_bytes()))
    params, free, covariance = (
        np.array(stored["record"][key]["array"]["values"], float)
        for key in ("params", "free", "covariance")
    )
    assert list(loaded.params.index) == stored["param_names"]
    np.testing.assert_array_equal(loaded.params, params)
    variances = covariance[:: int(free.sum()) + 1]
    np.testing.assert_allclose(loaded.bse[free == 1], np.sqrt(variances), rtol=1e-12)
    pd.testing.assert_series_equal(loaded.model.statistics(), fresh.model.statistics())
    assert loaded.params.index[0] in str(loaded.summary())
    assert draws(loaded).shape == draws(fresh).shape


def test_functions_are_asked_for_and_checked():
    path = FIXTURES / "custom.v1.fit"
    with pytest.raises(us.DataError, match=r"load\(path, statistics=...\)"):
        us.load(path)
    with pytest.raises(TypeError, match="Did you mean 'statistics'"):
        us.load(path, statistic=moments)
    with pytest.raises(us.DataError, match=r"other values .* 'theta\[1\]'"):
        us.load(path, statistics=lambda x: (x[0], x[0] ** 4))


def test_a_perturbation_is_asked_for(tmp_path):
    own = us.perturbations.Neighborhood(one_flip)
    original = fitted("pairwise").model.fit("ed", perturbation=own, seed=1, mc_tol=0.3)
    original.save(tmp_path / "fit")
    with pytest.raises(us.DataError, match=r"perturbation=..."):
        us.load(tmp_path / "fit")
    assert us.load(tmp_path / "fit", perturbation=own).record.settings["perturbation"] is own


def test_any_damage_is_refused(path):
    sound = path.read_bytes()
    places = range(10, len(sound) - 9, 97)  # the first ten bytes hold no content
    flipped = [sound[:k] + bytes([sound[k] ^ 4]) + sound[k + 1 :] for k in places]
    others = [b"", pickle.dumps(1), gzip.compress(b"[1]"), gzip.compress(b"a,b")]
    for content in [*flipped, *(sound[:k] for k in places), *others]:
        path.write_bytes(content)
        with pytest.raises(us.DataError, match="damaged"):
            us.load(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"format_version": 99, "written_by": "9.0"}, r"newer unnormstat \(9.0"),
        ({"model": "NotYetWritten"}, "newer unnormstat"),
        ({"record": {}}, "damaged"),
        ({"param_names": ["a"]}, "damaged"),
        ({"nobs": 1}, "other observations"),
    ],
)
def test_a_newer_or_edited_file_is_refused(path, edit, cause):
    content = json.loads(gzip.decompress(path.read_bytes()))
    path.write_bytes(gzip.compress(json.dumps(content | edit).encode()))
    with pytest.raises(us.DataError, match=cause):
        us.load(path)


@pytest.mark.filterwarnings("ignore:.*reads its data or formula differently")
@pytest.mark.parametrize("name", FITS)
def test_a_missing_key_is_refused_unless_nothing_is_lost(tmp_path, name):
    def opened(content):
        (tmp_path / "fit").write_text(json.dumps(content))
        fit = us.load(tmp_path / "fit", **FUNCTIONS.get(name, {}))
        return fit.params.to_dict(), fit.summary().tables[1].as_text(), repr(fit.model)

    whole = json.loads(gzip.decompress((FIXTURES / f"{name}.v1.fit").read_bytes()))
    parts = [whole, *(whole[key] for key in ("record", "settings", "arguments", "ask_again"))]
    sound = opened(whole)
    for part in parts:
        for key in list(part):
            value = part.pop(key)
            with suppress(us.DataError):
                assert opened(whole) == sound, key
            part[key] = value


@pytest.mark.parametrize("place", ["folder", "absent/fit"])
def test_a_save_to_an_impossible_place_leaves_nothing(tmp_path, place):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match=place):
        fitted("pairwise").save(tmp_path / place)
    assert list(tmp_path.rglob("*")) == [tmp_path / "folder"]


@pytest.mark.parametrize("mishap", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(path, monkeypatch, mishap):
    def fail(_):
        raise mishap

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(mishap)):
        fitted("ising").save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def through_json(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


SCALARS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.dates()),
    st.floats(width=32).map(np.float32),
    st.sampled_from([np.uint8(3), np.str_("a"), np.datetime64("2020-01"), pd.NA, Decimal("1.10")]),
)


@given(st.recursive(SCALARS, lambda part: st.lists(part) | st.tuples(part, part), max_leaves=6))
def test_values_keep_their_types(value):
    assert repr(through_json({(1, "key"): value})) == repr({(1, "key"): value})


def test_tables_keep_their_types():
    columns = {
        1: pd.Categorical(["b", None], ["b", "a"], ordered=True),
        ("a", 2): pd.array([True, None], "boolean"),
        "text": ["007", None],
        "when": pd.to_datetime(["2020-01-01", None], utc=True),
        "any": [(1, 2), datetime.date(2020, 1, 1)],
        "number": [-np.inf, np.nan],
    }
    table = pd.DataFrame(columns, pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", "y"]))
    pd.testing.assert_frame_equal(through_json(table), table)
    pd.testing.assert_series_equal(through_json(table[1]), table[1])


def test_an_attribute_that_is_not_data_does_not_stop_a_save(tmp_path):
    graph = nx.path_graph(4)
    graph.nodes[0]["shape"] = object()
    with pytest.warns(UserWarning, match="'shape' are not plain data"):
        us.ERGM(graph, "edges").fit().save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").params["edges"] == pytest.approx(0.0)


def shared_partners(net, i, j):
    count = 0
    for k in net.neighbors(i):
        count += net.has_edge(k, j)
    return count


def test_a_term_is_asked_for(tmp_path):
    formula = us.terms.edges() + us.terms.Term("closure", shared_partners)
    original = us.ERGM(us.datasets.karate(), formula).fit("mple", cov_type="none")
    original.save(tmp_path / "fit")
    with pytest.raises(us.DataError, match=r"formula=..."):
        us.load(tmp_path / "fit")
    with pytest.raises(us.DataError, match="the parameters 'edges', 'triangle'"):
        us.load(tmp_path / "fit", formula="edges + triangle")
    assert str(us.load(tmp_path / "fit", formula=formula).summary()) == str(original.summary())


def test_a_base_measure_is_checked(tmp_path):
    def base(x):
        return -(x[0] ** 4)

    model = us.ExponentialFamily([0.1, 1.2, -0.7, 0.4], moments, support="real", log_base=base)
    model.fit("sm", cov_type="none").save(tmp_path / "fit")
    assert us.load(tmp_path / "fit", statistics=moments, log_base=base).nobs == 4
    with pytest.raises(us.DataError, match=r"other values .* 'log_base'"):
        us.load(tmp_path / "fit", statistics=moments, log_base=lambda x: -(x[0] ** 6))


def ranked_network():
    rank = pd.Categorical(["low", "high"] * 17, ["low", "high"])
    nodes = pd.DataFrame({"id": range(34), "rank": rank})
    return us.read_network(nx.to_pandas_edgelist(us.datasets.karate()), nodes=nodes)


@pytest.mark.parametrize(
    "build",
    [
        lambda: us.ERGM(us.datasets.davis(), "edges", bipartite="bipartite"),
        lambda: us.ERGM([us.datasets.sampson(1), us.datasets.sampson(2)], "edges + mutual"),
        lambda: us.ERGM(us.datasets.karate(), "edges", constraints="blocks('club', levels2=2)"),
        lambda: us.ERGM(ranked_network(), us.terms.edges() + us.terms.nodefactor("rank")),
        lambda: us.Ising({k: k % 3 == 0 for k in range(34)}, graph=us.datasets.karate()),
        lambda: us.PairwiseIsing(us.datasets.lsat(), graph=nx.Graph([("Q3", "Q1")])),
    ],
    ids=["two modes", "waves", "constraint", "levels", "field on a graph", "some pairs"],
)
def test_every_kind_of_model_is_rebuilt(tmp_path, build):
    original = build().fit(seed=1, mc_tol=0.3)
    original.save(tmp_path / "fit")
    loaded = us.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(original.summary())
    pd.testing.assert_frame_equal(draws(loaded), draws(original))
