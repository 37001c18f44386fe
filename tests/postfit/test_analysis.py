"""log Z, tests, comparisons, studies and the checks of a fit."""

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import signal, stats

import unnormstat as us
from tests.support.small_models import ITEM_TRUTH, graph, items, lattices, true_mle
from unnormstat.core.family import Family
from unnormstat.core.random import Streams, uniform
from unnormstat.mcmc.diagnostics import autocorrelation_times, r_hat


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def nothing_exact(monkeypatch):
    monkeypatch.setattr(Family, "is_cheap_exactly", lambda family, budget: False)


@pytest.mark.usefixtures("nothing_exact")
@pytest.mark.parametrize(
    ("build", "params"), [(items, ITEM_TRUTH), (lattices, [0.1, 1.2]), (graph, [-2.0, 1.1])]
)
@pytest.mark.slow
def test_sampled_log_partition_is_right_to_within_its_stated_error(build, params):
    found = [build().model.log_partition(params, tol=0.03, seed=seed) for seed in range(20)]
    assert all(0 < one.mcse <= 0.03 for one in found)
    errors = np.array([(one.value - build().log_partition(params)) / one.mcse for one in found])
    assert abs(errors.mean()) < 0.8
    assert 0.6 < errors.std() < 1.5


def test_sampled_log_likelihood_sums_over_unobserved_sites(monkeypatch):
    field = us.datasets.heather(step=4)[:6, :12].astype(float)
    field[2:4, 3:8] = np.nan
    exact = us.Ising(field).fit("exact", seed=1)
    truth = exact.llf
    monkeypatch.setattr(Family, "is_cheap_exactly", lambda family, budget: False)
    sampled = us.Ising(field).fit("exact", seed=1)
    assert sampled.llf_mcse > 0
    assert sampled.llf == pytest.approx(truth, abs=4 * sampled.llf_mcse + 1e-8)


def test_llf_is_the_true_likelihood_whatever_the_method():
    space, result = lattices(), lattices().model.fit("mple", cov_type="none")
    llf = result.params @ space.model.statistics() - 30 * space.log_partition(result.params)
    assert result.llf == pytest.approx(llf)
    assert result.aic == pytest.approx(4 - 2 * llf)
    assert result.bic == pytest.approx(2 * np.log(270) - 2 * llf)


def test_likelihood_ratio_test_is_the_g_test_of_a_two_by_two_table():
    data = us.datasets.lsat()[["Q2", "Q3"]]
    full = us.PairwiseIsing(data).fit()
    independent = us.PairwiseIsing(data, graph=nx.Graph()).fit()
    g = stats.chi2_contingency(pd.crosstab(data.Q2, data.Q3), False, lambda_="log-likelihood")
    assert full.compare_lr_test(independent) == pytest.approx((g.statistic, g.pvalue, 1))
    with pytest.raises(ValueError, match="fewer parameters"):
        independent.compare_lr_test(full)
    with pytest.raises(ValueError, match="same data"):
        us.PairwiseIsing(data[:900]).fit().compare_lr_test(independent)
    with pytest.raises(ValueError, match="wald_test"):
        us.PairwiseIsing(data).fit("mple").compare_lr_test(independent)


def test_entropy_exact_and_sampled(monkeypatch):
    space, result = items(), items().model.fit()
    probabilities, exact = space.probabilities(result.params), result.entropy()
    assert exact.value == pytest.approx(stats.entropy(probabilities))
    # By the delta method, its variance is that of log p, over N.
    assert exact.se**2 == pytest.approx(
        np.cov(np.log(probabilities), aweights=probabilities, ddof=0) / 400
    )
    monkeypatch.setattr(Family, "is_cheap_exactly", lambda family, budget: False)
    sampled = result.entropy(seed=1)
    assert sampled.value == pytest.approx(exact.value, abs=4 * sampled.mcse + 1e-8)
    assert sampled.se == pytest.approx(exact.se, rel=0.1)


def test_bootstrap_errors_match_the_information():
    bootstrap = items().model.fit().bootstrap(150, seed=1, n_jobs=1)
    np.testing.assert_allclose(bootstrap.bse, true_mle(items)[1], rtol=0.25)
    assert bootstrap.failures == 0
    assert (bootstrap.conf_int()[0] < true_mle(items)[0]).all()


def test_a_rare_item_that_turns_constant_is_counted_and_the_run_finishes():
    data = pd.DataFrame({"a": [1, 1] + [0] * 58, "b": [1, 0] * 30})
    with pytest.warns(UserWarning, match=r"\d+ of 40 replicates failed"):
        bootstrap = us.PairwiseIsing(data).fit().bootstrap(40, seed=1, n_jobs=1)
    assert 0 < bootstrap.failures == 40 - len(bootstrap.draws)
    assert "NoEstimateError" in repr(bootstrap)


def test_study_measures_bias_error_and_coverage():
    study = lattices().model.study([0.2, 0.5], ["exact"], replicates=200, seed=1, n_jobs=1)
    table, se = study.table.loc["exact"], true_mle(lattices)[1]
    assert (table["bias"].abs() < 0.3 * se).all()
    np.testing.assert_allclose(table["rmse"], se, rtol=0.3)
    assert table["coverage"].between(0.9, 0.99).all()
    for name, truth in {"alpha": 0.2, "beta": 0.5}.items():
        fits = study.estimates.xs(name, level="parameter")
        errors = fits["coef"].to_numpy() - truth
        covers = np.abs(errors) <= stats.norm.ppf(0.975) * fits["std err"].to_numpy()
        wanted = [errors.mean(), np.sqrt(np.mean(errors**2)), covers.mean(), 200 - len(fits)]
        assert list(table.loc[name, ["bias", "rmse", "coverage", "failures"]]) == pytest.approx(
            wanted
        )
    assert len(study.plot().axes) == 4


def test_study_counts_a_method_that_always_fails():
    methods = {"exact": {}, "pool": {"method": "ed", "perturbation": "pool"}}
    with pytest.warns(UserWarning, match="pool: 2 of 2 replicates failed"):
        table = items().model.study(ITEM_TRUTH, methods, replicates=2, seed=1, n_jobs=1).table
    assert table["failures"].groupby("method").max().to_dict() == {"exact": 0, "pool": 2}


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_study_and_bootstrap():
    from distributed import Client, LocalCluster

    def run(n_jobs):
        study = items().model.study(ITEM_TRUTH, ["exact"], replicates=4, seed=1, n_jobs=n_jobs)
        return study.estimates["coef"], items().model.fit().bootstrap(
            4, seed=1, n_jobs=n_jobs
        ).draws

    here = run(n_jobs=1)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            there = run(n_jobs=None)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    for ours, theirs in zip(here, there, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_compare_keeps_each_result_and_reports_a_failure():
    model = items().model
    methods = {"exact": {}, "CD": {"method": "cd", "sweeps": 1, "mc_tol": 0.2}}
    with pytest.warns(UserWarning, match="pool failed"):
        comparison = model.compare(
            methods | {"pool": {"method": "ed", "perturbation": "pool"}}, seed=1
        )
    pd.testing.assert_series_equal(
        comparison["CD"].params, model.fit(seed=1, **methods["CD"]).params
    )
    np.testing.assert_allclose(comparison.table.loc["exact", "coef"], true_mle(items)[0], atol=1e-5)
    assert list(comparison.failures) == ["pool"]
    assert len(comparison.plot().axes) == 10
    with pytest.raises(ValueError, match="Did you mean 'mple'"):
        model.compare(["exact", "mpel"])


def test_gof_matches_the_enumerated_distribution_of_the_statistics():
    space, result = graph(), graph().model.fit()
    gof = result.gof(400, seed=1)
    table, chances = gof.table.loc["Model statistics"], space.probabilities(result.params)
    np.testing.assert_allclose(table["observed"], space.model.statistics())
    np.testing.assert_allclose(table["mean"], chances @ space.statistics, rtol=0.1)
    assert gof.table["p"].min() >= 2 / 401
    assert len(gof.plot().axes) == len(gof.simulated)


def test_diagnostics_show_drift_from_the_data_only_away_from_the_mle():
    model = us.Ising(us.datasets.heather(step=2))
    at_mle = model.fit(seed=1, mc_tol=0.1).diagnostics(200, seed=1)
    assert (at_mle.table["drift"].abs() < 0.4).all()
    assert (at_mle.table["r_hat"] < 1.05).all()
    elsewhere = model.fit("mple", cov_type="none").diagnostics(50, seed=1)
    assert elsewhere.table["drift"].abs().max() > 3
    assert len(at_mle.plot().axes) == 4
    assert at_mle.to_arviz().posterior["beta"].shape == (4, 200)


def test_mixing_measures_against_an_autoregression():
    noise = np.random.default_rng(1).normal(size=(4, 20_000, 1))
    series = signal.lfilter([1.0], [1.0, -0.8], noise, axis=1)
    assert autocorrelation_times(series)[0] == pytest.approx(1.8 / 0.2, rel=0.1)
    assert r_hat(series)[0] < 1.01
    assert r_hat(series + np.arange(4)[:, None, None])[0] > 1.1


def test_kernel_random_numbers_are_numpys():
    stream, generator = Streams(1).new(), np.random.SFC64()
    generator.state = generator.state | {"state": {"state": stream.copy()}}
    with np.errstate(over="ignore"):
        ours = [uniform(stream) for _ in range(5)]
    assert ours == np.random.Generator(generator).random(5).tolist()
