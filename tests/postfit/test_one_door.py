"""Whatever is made from a fit takes that fit's own covariance, or is refused."""

import csv
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unnormstat as us
from unnormstat.core.errors import OutOfTime


def coins(seed, rows, items="abc", levels=2):
    values = np.random.default_rng(seed).integers(levels, size=(rows, len(items)))
    return pd.DataFrame(values, columns=list(items))


@pytest.mark.filterwarnings("ignore:The 'pool' perturbation")
def test_groups_are_compared_by_name_when_parameters_are_held():
    ages = np.random.default_rng(9).normal(size=(2, 300)) * 10
    models = [us.PairwiseIsing(coins(k, 300), exog={"age": ages[k]}) for k in (0, 1)]
    a, b = (model.fit("ed", perturbation="pool", mc_tol=0.3, seed=1) for model in models)
    names = ["J[a,b]", "J[a,c]", "J[b,c]"]
    gaps, covariance = (
        (a.params - b.params)[names],
        (a.cov_params() + b.cov_params()).loc[names, names],
    )
    assert us.compare_groups(a, b).statistic == pytest.approx(
        gaps @ np.linalg.solve(covariance, gaps)
    )


def test_groups_with_few_clusters_get_an_f_test():
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(400) % 8}}
    a, b = (us.PairwiseIsing(coins(k, 400)).fit(**options) for k in (0, 1))
    test, errors = us.compare_groups(a, b), np.hypot(a.bse, b.bse).iloc[3:]
    assert "F(3, " in str(test)
    ratios = test.table["difference"].abs() / errors
    assert test.table["pvalue"].between(*(2 * stats.t.sf(ratios, df) for df in (14, 7))).all()


@pytest.mark.parametrize(
    "text",
    [
        "{0} = {1} = 0",
        "0 = {0} = {1}",
        "({0} = 0), ({1} = 0)",
        "{0}, {1}",
        "{0} = 0, {1} = 0, {0} = {1}",
    ],
)
def test_every_equation_of_a_hypothesis_counts_once(text):
    fit, names = us.PairwiseIsing(us.datasets.lsat()).fit(), ["J[Q1,Q2]", "J[Q2,Q3]"]
    b, covariance = fit.params[names], fit.cov_params().loc[names, names]
    wanted = stats.chi2.sf(b @ np.linalg.solve(covariance, b), 2)
    assert fit.wald_test(text.format(*names)).pvalue == pytest.approx(wanted)


def test_hypotheses_that_contradict_each_other_are_refused():
    with pytest.raises(ValueError, match="contradict"):
        us.PairwiseIsing(coins(0, 100)).fit().wald_test("h[a] = 0 = h[b], h[a] = 1")


@pytest.mark.parametrize(("kind", "levels"), [(us.PairwiseIsing, 2), (us.PairwisePotts, 3)])
def test_the_order_of_columns_does_not_make_other_data(kind, levels):
    table, graph = coins(0, 200, levels=levels), nx.Graph([("a", "b")])
    full, small = kind(table).fit(), kind(table[list("cba")], graph=graph).fit()
    wanted = 2 * (full.llf - kind(table, graph=graph).fit().llf)
    assert full.compare_lr_test(small)[0] == pytest.approx(wanted)
    swapped = kind(table.set_axis(list("cba"), axis=1), graph=graph).fit()
    with pytest.raises(ValueError, match="same data"):
        full.compare_lr_test(swapped)


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_study_fits_each_prepared_data_set_once(n_jobs):
    tables = [coins(seed, 200, "ab") for seed in range(4)]
    source = iter(tables)
    study = us.PairwiseIsing(tables[0]).study(
        [0, 0, 0], ["exact"], replicates=4, simulator=lambda _: next(source), seed=1, n_jobs=n_jobs
    )
    cells = [np.bincount(2 * table["a"] + table["b"]) for table in tables]
    wanted = np.log(cells) @ [1, -1, -1, 1]
    np.testing.assert_allclose(study.estimates["coef"].xs("J[a,b]", level=2), wanted, atol=1e-6)


def test_a_bootstrap_that_loses_over_a_fifth_gives_no_intervals():
    """One row has both, so about 37% of the resamples have no estimate."""
    rows = [[1, 1]] + [[1, 0]] * 12 + [[0, 1]] * 12 + [[0, 0]] * 55
    with pytest.warns(UserWarning, match="over a fifth"):
        found = us.PairwiseIsing(rows).fit().bootstrap(100, kind="rows", seed=1, n_jobs=1)
    assert len(found.draws) == 100 - found.failures > 40
    assert found.bse.isna().all()
    assert found.conf_int().isna().all(axis=None)
    with pytest.raises(us.EstimationError, match="over a fifth"):
        found.centrality()


@pytest.mark.parametrize("label", ["+65", "=1+1", "@home", "-a", "<b>x</b>_%"])
def test_labels_stay_text_in_each_table_of_a_summary(label):
    age = np.random.default_rng(0).normal(size=80)
    fit = us.PairwiseIsing(coins(0, 80, "ab"), exog={label: age}).fit()
    for part in (summary := fit.summary(), summary.tables[1]):
        rows = list(csv.reader(io.StringIO(part.as_csv())))
        (row,) = (row for row in rows if f"{label}[a]" in row[0])
        assert row[0][0] not in "+=@-"
        assert float(row[1]) == pytest.approx(fit.params[f"{label}[a]"], abs=1e-4)
        assert "<b>" not in part.as_html()
    assert "_%" not in summary.tables[1].as_latex_tabular()


def test_a_ridge_is_advised_only_where_it_would_help():
    table, treated = coins(0, 200), np.arange(200) % 5 == 0
    table.loc[treated, "a"] = 1
    for ridge in (0, 1):
        with pytest.raises(us.NoEstimateError, match=r"treated\[a\].*A ridge does not act on them"):
            us.PairwiseIsing(table, exog={"treated": treated}).fit(ridge=ridge)


def test_a_models_warnings_and_its_readers_notes_stay_with_the_fit(tmp_path):
    table = coins(0, 100, "ab", levels=3)
    table.loc[0, "a"] = 3
    table.attrs |= {
        "reading_notes": "A title was skipped.",
        "reading_warnings": "Cells were cut.",
    }
    with pytest.warns(UserWarning, match="Only one row has a=3"):
        us.PairwisePotts(table).fit().save(tmp_path / "fit")
    fit = us.load(tmp_path / "fit")
    assert "A title was skipped." in str(fit.summary())
    for text in (str(fit.summary()), us.table([fit]).as_text()):
        assert "Warning: Only one row has a=3" in " ".join(text.split())
        assert "Warning: Cells were cut." in " ".join(text.split())


def test_the_order_of_nodes_does_not_make_other_data():
    graph = us.datasets.karate()
    reordered = nx.compose(nx.empty_graph(list(graph)[::-1]), graph)
    full = us.ERGM(graph, "edges + nodematch('club')").fit()
    wanted = full.compare_lr_test(us.ERGM(graph, "edges").fit())
    assert full.compare_lr_test(us.ERGM(reordered, "edges").fit()) == pytest.approx(wanted)
    renamed = nx.relabel_nodes(graph, dict(zip(graph, list(graph)[::-1], strict=True)))
    with pytest.raises(ValueError, match="same data"):
        full.compare_lr_test(us.ERGM(renamed, "edges").fit())


@pytest.mark.filterwarnings("ignore:The fit ran out of time")
@pytest.mark.parametrize("kind", ["network", "field"])
def test_a_stopped_fit_gives_no_test_or_interval(kind, monkeypatch):
    def stop(*_):
        raise OutOfTime

    monkeypatch.setattr("unnormstat.estimators.mcmcmle._refine", stop)
    if kind == "network":
        model = us.ERGM(us.datasets.karate(), "edges + gwesp(0.25, fixed=TRUE)")
    else:
        model = us.Ising(us.datasets.heather(step=8))
    fit = model.fit("mcmcmle", seed=1, max_time=1000)
    assert (fit.cov_type, fit.bse.isna().any()) == ("rough", False)
    for made in (fit, fit.get_margeff()):
        assert made.pvalues.isna().all()
        assert made.conf_int().isna().all(axis=None)


def test_marginal_effects_take_the_fits_t_distribution():
    graphs = [nx.gnp_random_graph(9, 0.3, seed=k) for k in range(8)]
    fit = us.ERGM(graphs, "edges + kstar(2)").fit("mple", cov_type="sandwich", seed=1)
    effects = fit.get_margeff()
    np.testing.assert_allclose(effects.pvalues, 2 * stats.t.sf(effects.tvalues.abs(), 7))
