"""Studies over sample sizes, their own Monte Carlo errors, and their data."""

import joblib
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import unnormstat as us

COINS = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 2)), columns=["a", "b"])
TRUTH, FEW = [0.0, 0.0, 0.5], {"seed": 1, "n_jobs": 1}


def from_the_table(model, rng):
    n = np.bincount(2 * model.endog["a"] + model.endog["b"])
    return np.log([n[2] / n[0], n[1] / n[0], n[0] * n[3] / (n[1] * n[2])])


@pytest.fixture(scope="module")
def study():
    methods = {"table": from_the_table, "exact": "exact"}
    return us.PairwiseIsing(COINS).study(TRUTH, methods, replicates=80, sizes=[100, 1600], **FEW)


def test_errors_fall_with_the_size_as_woolfs_formula_says(study):
    cells = np.exp([0, 0, 0, 0.5]) / np.exp([0, 0, 0, 0.5]).sum()
    for size in (100, 1600):
        row = study.table.loc[size, "exact", "J[a,b]"]
        assert abs(row["rmse"] - np.sqrt((1 / cells).sum() / size)) < 4 * row["rmse_mcse"]
    np.testing.assert_allclose(
        *(study.estimates["coef"].xs(k, level="method") for k in ("table", "exact")), atol=1e-6
    )


def test_the_studys_own_errors(study):
    errors = study.estimates["coef"].xs((100, "exact", "J[a,b]"), level=[0, 1, 3]).to_numpy() - 0.5
    row = study.table.loc[100, "exact", "J[a,b]"]
    resampled = np.random.default_rng(0).choice(errors, (4000, len(errors)))
    assert row["bias_mcse"] == pytest.approx(resampled.mean(axis=1).std(), rel=0.06)
    assert row["rmse_mcse"] == pytest.approx(np.sqrt((resampled**2).mean(axis=1)).std(), rel=0.1)
    assert row["coverage_mcse"] == pytest.approx(
        np.sqrt(row["coverage"] * (1 - row["coverage"]) / 80)
    )


def test_the_plot_has_a_line_for_each_method(study):
    figure = study.plot()
    assert [line.get_xdata().tolist() for line in figure.axes[1].lines] == [[100, 1600]] * 2
    plt.close(figure)


GRAPHS = [nx.gnm_random_graph(8, 10, seed=seed) for seed in range(3)]
FIELD = np.random.default_rng(0).integers(2, size=(5, 5))
GAPS = COINS.mask(np.arange(400).reshape(200, 2) % 7 == 0)
BUILDERS = {
    "items": (us.PairwiseIsing, COINS, TRUTH),
    "gaps": (us.PairwiseIsing, GAPS, TRUTH),
    "field": (us.Ising, FIELD, [0.0, 0.2]),
    "network": (lambda data: us.ERGM(data, "edges"), GRAPHS[0], [-0.5]),
    "list": (lambda data: us.ERGM(data, "edges"), GRAPHS, [-0.5]),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_a_data_set_comes_back_as_it_was_fitted(name):
    build, data, truth = BUILDERS[name]
    study = build(data).study(truth, ["exact"], replicates=3, **FEW)
    again = build(study.data(2)).fit("exact").params
    np.testing.assert_allclose(study.estimates["coef"].xs(2, level="replicate"), again, atol=1e-6)


def test_other_sizes_keep_the_share_that_is_unobserved():
    study = us.PairwiseIsing(GAPS).study(TRUTH, "exact", replicates=2, sizes=[100, 1000], **FEW)
    for size in (100, 1000):
        assert study.data(1, size).shape == (size, 2)
        assert study.data(1, size).isna().mean(axis=None) == pytest.approx(1 / 7, abs=0.02)
    with pytest.raises(IndexError, match="from 0 to 1"):
        study.data(2)


def test_shared_options_reach_each_method_that_does_not_set_them():
    methods = {"shrunk": {"method": "exact"}, "free": {"method": "exact", "ridge": 0}}
    study = us.PairwiseIsing(COINS).study(TRUTH, methods, replicates=2, ridge=1e6, **FEW)
    couplings = study.estimates["coef"].xs("J[a,b]", level="parameter").abs()
    assert couplings["shrunk"].max() < 1e-3 < couplings["free"].min()


def test_a_simulator_is_told_the_size_and_must_repeat_itself():
    def simulator(rng, size):
        return pd.DataFrame(rng.random((size, 2)) < 0.3, columns=["a", "b"]).astype(int)

    model, truth = us.PairwiseIsing(COINS), [logit(0.3), logit(0.3), 0]
    study = model.study(truth, "exact", replicates=2, sizes=[300], simulator=simulator, **FEW)
    assert len(study.data(1)) == 300
    own = np.random.default_rng(0)
    study = model.study(
        truth, "exact", replicates=2, simulator=lambda _: simulator(own, 300), **FEW
    )
    with pytest.raises(ValueError, match="other data for the same seed"):
        study.data(1)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_back_end_changes_nothing(backend):
    def run(n_jobs):
        methods = [from_the_table, "mple"]
        study = us.PairwiseIsing(COINS).study(TRUTH, methods, replicates=4, seed=1, n_jobs=n_jobs)
        return study.estimates.drop(columns="seconds")

    with joblib.parallel_config(backend):
        assert run(2).equals(run(1))


@pytest.mark.parametrize("sizes", [[], [100, 100], 100, [0], [2.5], [10**9]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(ValueError, match="size"):
        us.PairwiseIsing(COINS).study(TRUTH, "exact", replicates=2, sizes=sizes)
