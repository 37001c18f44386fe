"""The networks of a list and the transitions of a series as replicates."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit

import unnormstat as us
from tests.support.classrooms import COUNTS, NEAR, ROOMS, WAVES, classroom
from unnormstat import terms
from unnormstat.core.run import Run
from unnormstat.postfit.refits import Resampler, seeds_for


def drawn_counts(fit, replicates, seed):
    scheme = Resampler(fit.spec, fit.record)
    return [scheme.counts(0, own) for own, _ in seeds_for(Run(seed), replicates)]


def test_replicates_are_fits_to_the_networks_that_were_drawn():
    formula = "N(~edges, lm=~year) + nodematch('group') + edgecov(near) + gwesp(0.3, fixed=TRUE)"
    fit = us.ERGM(ROOMS, formula, covariates={"near": NEAR}).fit("mple", cov_type="none")
    found = fit.bootstrap(4, kind="rows", seed=1)
    assert "Bootstrap of the networks" in repr(found)
    for counts, row in zip(drawn_counts(fit, 4, 1), found.draws.to_numpy(), strict=True):
        picks = np.repeat(np.arange(8), counts)
        near = {"near": [NEAR[k] for k in picks]}
        by_hand = us.ERGM([ROOMS[k] for k in picks], formula, covariates=near)
        assert row == pytest.approx(by_hand.fit("mple", cov_type="none").params, abs=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lambda: us.TERGM(WAVES, "Form(~edges + mutual, lm=~.TimeID) + Persist(~edges + ttriple)"),
        lambda: us.ERGM(ROOMS, "N(~edges, lm=~.NetworkID) + nodecov(~x - mean(x)) + triangle"),
        lambda: us.ERGM(ROOMS, "edges + nodecov('x') + offset(triangle)", offset_coef=[0.1]),
    ],
)
@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_reweighting_equals_copying(model, ridge):
    fit = model().fit("mple", cov_type="none", ridge=ridge)
    found = fit.bootstrap(3, kind="rows", seed=2).draws.to_numpy()
    for counts, row in zip(drawn_counts(fit, 3, 2), found, strict=True):
        copies = fit.spec.coding.resampled(fit.spec, counts).as_model()
        refit = copies.fit("mple", cov_type="none", ridge=ridge)
        assert row == pytest.approx(refit.params[fit.record.free], abs=1e-6)


def test_replicates_that_are_solved_together_agree_with_the_solver(monkeypatch):
    """With few small rooms, some replicates are separated and some lack a level."""
    rooms = [classroom(k, 4 + k % 2) for k in range(6)]
    formula = "edges + nodecov('x') + N(~edges, subset=1:2, label='first')"
    fit = us.ERGM(rooms, formula + " + triangle").fit("mple", cov_type="none")
    with pytest.warns(UserWarning, match="replicates failed"):
        together = fit.bootstrap(150, kind="rows", seed=1).draws
    monkeypatch.setattr("unnormstat.postfit.bootstrap._MAX_TOGETHER", 0)
    with pytest.warns(UserWarning, match="replicates failed"):
        alone = fit.bootstrap(150, kind="rows", seed=1).draws
    pd.testing.assert_frame_equal(together, alone, atol=1e-6)


def test_transitions_keep_their_earlier_networks():
    fit = us.TERGM(WAVES, "Form(~edges) + Persist(~edges)").fit()
    cells = np.zeros((7, 2, 2))
    for k in range(7):
        for i, j in combinations(WAVES[k].nodes & WAVES[k + 1].nodes, 2):
            for pair in (i, j), (j, i):
                cells[k, int(WAVES[k].has_edge(*pair)), int(WAVES[k + 1].has_edge(*pair))] += 1
    totals = np.tensordot(drawn_counts(fit, 30, 3), cells, 1)
    found = fit.bootstrap(30, kind="rows", seed=3)
    assert found.draws.to_numpy() == pytest.approx(np.log(totals[..., 1] / totals[..., 0]))
    assert "Bootstrap of the transitions" in repr(found)


def test_monte_carlo_fits_and_gaps_are_resampled():
    gaps = [[(0, 1)], *[[]] * 7]
    fit = us.ERGM(ROOMS, "edges + kstar(2)", missing_dyads=gaps).fit(seed=1)
    found = fit.bootstrap(2, kind="rows", seed=4, n_jobs=1).draws.to_numpy()
    for counts, row in zip(drawn_counts(fit, 2, 4), found, strict=True):
        picks = np.repeat(np.arange(8), counts)
        rooms, own = [ROOMS[k] for k in picks], [gaps[k] for k in picks]
        by_hand = us.ERGM(rooms, "edges + kstar(2)", missing_dyads=own).fit(seed=2)
        assert (abs(row - by_hand.params) < 0.4 * by_hand.bse).all()


def test_a_replicate_that_lacks_a_level_is_counted_as_failed():
    fit = us.ERGM(ROOMS, "N(~edges, lm=~I(year == 3))").fit()
    lacking = sum(counts[3] == 0 for counts in drawn_counts(fit, 40, 5))
    with pytest.warns(UserWarning, match="replicates failed"):
        assert fit.bootstrap(40, kind="rows", seed=5).failures == lacking > 0


def test_study_repeats_a_single_network():
    model = us.ERGM(ROOMS[0], "edges + edgecov(near)", covariates={"near": NEAR[0]})
    study = model.study([-0.5, 0.5], "mle", replicates=60, sizes=[4, 16], seed=1, n_jobs=1)
    assert [len(graph) for graph in study.data(0, size=16)] == [9] * 16
    assert study.table["rmse"].loc[4].to_numpy() == pytest.approx(
        2 * study.table["rmse"].loc[16].to_numpy(), rel=0.35
    )


def test_study_of_a_longer_series():
    model = us.TERGM(WAVES[:3], "Form(~edges) + Persist(~edges)")
    study = model.study([-1.0, 0.5], "mle", replicates=20, sizes=[6], seed=1, n_jobs=1)
    assert len(study.data(0)) == 6
    assert (study.table["bias"].abs() < 4 * study.table["bias_mcse"]).all()


def test_target_statistics_are_not_resampled():
    fit = us.ERGM(ROOMS, "edges", target_stats=[100]).fit()
    with pytest.raises(ValueError, match="needs an observed network"):
        fit.bootstrap(5, kind="rows")


TOTALS = np.array([graph.size("w") for graph in ROOMS])
DYADS = np.array([len(graph) * (len(graph) - 1) / 2 for graph in ROOMS])


@pytest.mark.parametrize("method", ["mle", "mple"])
def test_sandwich_over_valued_networks(method):
    rooms = [classroom(k, 10) for k in range(12)]
    totals = np.array([graph.size("w") for graph in rooms])
    fit = us.ERGM(rooms, "sum", **COUNTS).fit(method, cov_type="sandwich", seed=1)
    expected = np.sqrt(((totals - totals.mean()) ** 2).sum()) / totals.sum()
    assert fit.cov_type == "sandwich"
    assert fit.bse.item() == pytest.approx(expected, rel=1e-5)


def test_valued_objects_offsets_labels_and_sandwich_equal_a_poisson_regression():
    rooms, rows = [classroom(k, 8) for k in range(10)], []
    for k, room in enumerate(rooms):
        for (i, a), (j, b) in combinations(room.nodes(data=True), 2):
            count = room.get_edge_data(i, j, {"w": 0})["w"]
            rows.append((k, count, a["x"] + b["x"], 1, a["group"] == b["group"]))
    room, counts, x, *design = np.array(rows, float).T
    glm = sm.GLM(counts, np.transpose(design), sm.families.Poisson(), offset=0.2 * x)
    expected = glm.fit(cov_type="cluster", cov_kwds={"groups": room, "use_correction": False})
    formula = terms.Label(terms.sum(), "rate", "replace") + terms.nodematch("group")
    formula += terms.Offset(terms.nodecov("x"), 0.2)
    fit = us.ERGM(rooms, formula, **COUNTS).fit(cov_type="sandwich")
    assert fit.params.index[0] == "rate"
    assert fit.params.to_numpy() == pytest.approx([*expected.params, 0.2], abs=1e-6)
    assert fit.bse.to_numpy()[:2] == pytest.approx(expected.bse, rel=1e-5)
    assert fit.llf == pytest.approx(expected.llf)


def test_sandwich_over_dependent_valued_networks():
    rooms = [classroom(k, 7, directed=True) for k in range(12)]
    model = us.ERGM(rooms, "sum + nonzero + mutual(form='min')", **COUNTS)
    plain, robust = (model.fit(seed=1, cov_type=kind) for kind in ("auto", "sandwich"))
    each = pd.DataFrame([model.statistics(graph) for graph in rooms])
    bread = plain.cov_params().to_numpy()
    expected = np.sqrt(np.diag(bread @ (12 * each.cov(ddof=0).to_numpy()) @ bread))
    assert robust.bse.to_numpy() == pytest.approx(expected, rel=0.08)


def test_valued_networks_are_resampled():
    fit = us.ERGM(ROOMS, "sum", **COUNTS).fit()
    counts = np.array(drawn_counts(fit, 5, 6))
    found = fit.bootstrap(5, kind="rows", seed=6, n_jobs=1).draws["sum"].to_numpy()
    assert found == pytest.approx(np.log(counts @ TOTALS / (counts @ DYADS)), abs=1e-6)


@pytest.mark.parametrize("formula", ["sum + nonzero", "sum + atmost(1) + transitiveweights"])
def test_valued_networks_one_by_one(formula):
    fit = us.ERGM(ROOMS, formula, **COUNTS).fit("mple", cov_type="none")
    each = [us.ERGM(graph, formula, **COUNTS).statistics() for graph in ROOMS]
    assert fit.gof_by_network(10, seed=1).observed.to_numpy() == pytest.approx(np.array(each))


def test_intervals_are_percentiles_of_the_pooled_density():
    fit = us.ERGM(ROOMS, "edges").fit()
    counts, ties = np.array(drawn_counts(fit, 200, 7)), [len(graph.edges) for graph in ROOMS]
    ends = fit.bootstrap(200, kind="rows", seed=7).conf_int(method="percentile").loc["edges"]
    expected = np.quantile(logit(counts @ ties / (counts @ DYADS)), [0.025, 0.975])
    assert ends.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"response": "weight", "reference": "Poisson"}])
def test_a_studys_data_keep_their_unobserved_dyads(options):
    graph, formula = nx.karate_club_graph(), "sum" if options else "edges"
    gaps = list(combinations(range(20), 2))
    model = us.ERGM(graph, formula, missing_dyads=gaps, **options)
    study = model.study([0.0], ["mle"], replicates=2, seed=1, n_jobs=1)
    again = us.ERGM(study.data(1), formula, **options).fit()
    assert again.nobs == 561 - len(gaps)
    assert again.params.iloc[0] == pytest.approx(study.estimates["coef"].iloc[1])


def test_a_series_gives_its_data_with_their_gaps():
    waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
    model = us.TERGM(waves, "edges + memory", missing_dyads=[[], [], list(waves[2].edges)[:9]])
    assert np.allclose(us.TERGM(model.endog, "edges + memory").fit().params, model.fit().params)
    study = model.study([-1.0, 1.0], ["mle"], replicates=2, seed=1, n_jobs=1)
    assert len(study.data(0)[1].graph["missing_dyads"]) == 9
