"""Files whose model is read differently today, and files that would not open. Never rewrite one."""

import gzip
import json
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unnormstat as us
from unnormstat.postfit.encoding import decode

FIXTURES = Path(__file__).parents[1] / "saved"
CHANGES = {
    "subgraph-covariate.v2": "other values than were stored for the statistics .*edgecov",
    "offset-order.v2": "other offsets than were stored",
    "words.v2": "is refused. The order of the levels",
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", CHANGES)
def test_a_corrected_model_leaves_the_stored_numbers(name, tmp_path):
    record = json.loads(gzip.decompress((FIXTURES / f"{name}.fit").read_bytes()))["record"]
    with pytest.warns(UserWarning, match=CHANGES[name]):
        us.load(FIXTURES / f"{name}.fit").save(tmp_path / "again")
    with pytest.warns(UserWarning, match=CHANGES[name]):
        fit = pickle.loads(pickle.dumps(us.load(tmp_path / "again")))
    np.testing.assert_array_equal(fit.params, decode(record["params"]))
    np.testing.assert_allclose(fit.bse.dropna() ** 2, np.diag(decode(record["covariance"])))
    assert fit.pvalues.count() == len(fit.conf_int().dropna()) == fit.df_model
    for text in (fit.summary(), us.table([fit])):
        assert "made by unnormstat 0.2.0" in " ".join(str(text).split())
    assert {"data", "network"} & fit.model.arguments.keys()
    for call in (fit.simulate, fit.gof, fit.predict, fit.bootstrap, fit.entropy):
        with pytest.raises(ValueError, match="build the model again"):
            call()


def test_statistics_with_one_name_are_no_correction():
    assert len(us.load(FIXTURES / "one-name.v2.fit").simulate(2, seed=1)) == 2


def test_each_format_keeps_its_reference_distribution():
    old, new = (us.load(FIXTURES / f"clusters.v{version}.fit") for version in (2, 3))
    np.testing.assert_allclose(old.pvalues, 2 * stats.norm.sf(old.tvalues.abs()))
    np.testing.assert_allclose(new.pvalues, 2 * stats.t.sf(new.tvalues.abs(), 11))
    assert old.wald_test(np.eye(3)).pvalue == pytest.approx(new.wald_test(np.eye(3)).pvalue)


def test_format_3_holds_intervals():
    (graph,) = us.load(FIXTURES / "intervals.v3.fit").simulate(seed=1)
    assert 18 in graph.nodes[0]["cohort"]


@pytest.mark.parametrize(
    "values",
    [
        pd.cut(np.arange(34), 3),
        pd.period_range("2020-01", periods=3, freq="M")[np.arange(34) % 3],
    ],
)
def test_intervals_and_periods_are_saved(values, tmp_path):
    graph, table = nx.karate_club_graph(), pd.DataFrame({"a": np.arange(34) % 2})
    nx.set_node_attributes(graph, dict(enumerate(values)), "cohort")
    items = us.PairwiseIsing(table.set_axis(values), exog={"cohort": pd.Categorical(values)})
    for fit in (us.ERGM(graph, "edges + nodefactor('cohort')").fit(), items.fit()):
        fit.save(tmp_path / "fit")
        assert str(us.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_a_file_that_would_not_open_replaces_none(tmp_path):
    graph = nx.karate_club_graph()
    us.ERGM(graph, "edges").fit().save(tmp_path / "fit")
    nx.set_node_attributes(graph, {node: complex(0, node % 2) for node in graph}, "phase")
    fit, refusal = (
        us.ERGM(graph, "edges + nodematch('phase')").fit(),
        r"Nothing was saved(.|\n)*phase",
    )
    with (
        pytest.warns(UserWarning, match="not plain data"),
        pytest.raises(ValueError, match=refusal),
    ):
        fit.save(tmp_path / "fit")
    assert list(us.load(tmp_path / "fit").params.index) == ["edges"]
