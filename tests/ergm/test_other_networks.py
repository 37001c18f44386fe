"""Checks of a fit on networks that it has not seen."""

from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import mannwhitneyu, poisson

import unnormstat as us
from tests.support.classrooms import COUNTS, NEAR, ROOMS, WAVES, classroom

FORMULA = "edges + nodecov(~x - mean(x)) + nodefactor('group')"


def by_definition(params, graph, centre):
    """Each dyad's chance under FORMULA, and whether it is a tie."""
    pairs, data = list(combinations(graph, 2)), graph.nodes
    rows = [
        [1, sum(data[i]["x"] - centre for i in pair), sum(data[i]["group"] == "b" for i in pair)]
        for pair in pairs
    ]
    return expit(np.array(rows) @ params), np.array([graph.has_edge(*pair) for pair in pairs])


def log_likelihood(chances, is_tie):
    return np.log(np.where(is_tie, chances, 1 - chances)).sum()


@pytest.mark.parametrize("fitted", [ROOMS[:1], ROOMS[:5]])
def test_other_nodes_are_coded_as_the_fitted_ones(fitted):
    fit = us.ERGM(fitted if len(fitted) > 1 else fitted[0], FORMULA).fit()
    centre = np.mean([x for graph in fitted for _, x in graph.nodes(data="x")])
    parts = [by_definition(fit.params.to_numpy(), graph, centre) for graph in ROOMS[5:]]
    chances, is_tie = map(np.concatenate, zip(*parts, strict=True))

    each = [log_likelihood(*part) for part in parts]
    assert fit.logpdf(ROOMS[5:]).tolist() == pytest.approx([sum(each)] if len(fitted) > 1 else each)
    assert fit.logpdf(ROOMS[6]).item() == pytest.approx(each[1])
    found = [x.to_numpy()[np.triu_indices(len(x), 1)] for x in fit.predict(ROOMS[5:])]
    assert np.concatenate(found) == pytest.approx(chances)

    roc = fit.roc(ROOMS[5:])
    wins = mannwhitneyu(chances[is_tie], chances[~is_tie]).statistic
    assert roc.auc == pytest.approx(wins / is_tie.sum() / (~is_tie).sum())
    precisions = [is_tie[chances >= chance].mean() for chance in chances[is_tie]]
    assert roc.average_precision == pytest.approx(np.mean(precisions))

    edges = fit.gof(400, data=ROOMS[5:], seed=1).table.loc["Model statistics", "edges"]
    assert edges["observed"] == is_tie.sum()
    assert edges["mean"] == pytest.approx(chances.sum(), abs=1.5)


def test_dependent_model_on_a_smaller_network():
    fit = us.ERGM(ROOMS, "edges + triangle").fit("mple", cov_type="none")
    pairs, energies = list(combinations(range(4), 2)), []
    for on in product((0, 1), repeat=6):
        graph = nx.Graph([pair for pair, is_on in zip(pairs, on, strict=True) if is_on])
        energies.append(fit.params @ [sum(on), sum(nx.triangles(graph).values()) / 3])
    new = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3)])
    assert fit.logpdf([new]).item() == pytest.approx(fit.params @ [4, 1] - logsumexp(energies))


def test_other_networks_bring_their_own_covariates():
    formula = "N(~edges, lm=~year) + edgecov(near)"
    fit = us.ERGM(ROOMS[:6], formula, covariates={"near": NEAR[:6]}).fit()
    with pytest.raises(us.DataError, match=r'graph.graph\["near"\]'):
        fit.logpdf(ROOMS[6:])
    new = ROOMS[7].copy()
    new.graph["near"] = NEAR[7]
    odds = fit.params @ [1, 7, 0] + fit.params.iloc[2] * nx.to_numpy_array(NEAR[7])
    np.fill_diagonal(odds, np.nan)
    assert fit.predict(new).to_numpy() == pytest.approx(expit(odds), nan_ok=True)


def test_draws_share_the_covariates_of_their_network():
    fit = us.ERGM(ROOMS[7], "edges + edgecov(near)", covariates={"near": NEAR[7]}).fit()
    draws = fit.simulate(3, seed=1)
    assert fit.logpdf(draws).tolist() == pytest.approx([fit.logpdf(x).item() for x in draws])


def test_what_has_no_meaning_on_other_networks_is_refused():
    new = classroom(3, 6)
    new.nodes[0]["group"] = "c"
    with pytest.raises(us.DataError, match="lack these levels of 'group'"):
        us.ERGM(ROOMS, FORMULA).fit().logpdf(new)
    with pytest.raises(us.DataError, match=r"\.NetworkID"):
        us.ERGM(ROOMS, "N(~edges, lm=~.NetworkID)").fit().predict(ROOMS[:2])
    with pytest.raises(us.DataError, match="directed"):
        us.ERGM(ROOMS, "edges").fit().roc(WAVES[0])


def test_counts_on_other_networks():
    fit = us.ERGM(ROOMS[:4], "sum", **COUNTS).fit()
    mean, new = np.exp(fit.params.item()), ROOMS[5]
    counts = nx.to_numpy_array(new, weight="w")[np.triu_indices(len(new), 1)]
    assert fit.logpdf(new).item() == pytest.approx(poisson.logpmf(counts, mean).sum())
    assert fit.predict(new).loc[0, 1] == pytest.approx(mean)
    table = fit.gof(20, data=[new], terms="nonzero", seed=1).table
    assert table.loc[("Further statistics", "nonzero"), "observed"] == len(new.edges)
    with pytest.raises(NotImplementedError, match="binary ties"):
        fit.roc()


def test_a_held_out_wave():
    fit = us.TERGM(WAVES[:6], "Form(~edges) + Persist(~edges)").fit()
    earlier, later = WAVES[6:]
    pairs = list(permutations(earlier.nodes & later.nodes, 2))
    before, after = (np.array([x.has_edge(*pair) for pair in pairs]) for x in (earlier, later))
    chances = expit(fit.params.to_numpy()[before.astype(int)])
    wins = mannwhitneyu(chances[after], chances[~after]).statistic
    roc = fit.roc(WAVES[6:])
    assert roc.auc == pytest.approx(wins / after.sum() / (~after).sum())
    assert roc.curve.index.tolist() == pytest.approx(sorted(set(chances), reverse=True))
    kept = fit.gof(400, data=WAVES[6:], seed=1).table.loc["Ties from one network to the next"]
    assert kept.loc["kept", "observed"] == (before & after).sum()
    assert kept.loc["kept", "mean"] == pytest.approx(chances[before].sum(), abs=0.7)
    assert len(roc.plot().axes) == 2


def test_roc_leaves_out_fixed_and_unobserved_dyads():
    graph, gaps = ROOMS[2], [(0, 1), (2, 5)]
    model = us.ERGM(
        graph, "edges + nodecov('x')", constraints="blocks('group', levels2=1)", missing_dyads=gaps
    )
    fit = model.fit()
    pairs = [p for p in combinations(graph, 2) if p not in gaps and (p[0] % 2 or p[1] % 2)]
    predicted = fit.predict()
    chances = np.array([predicted.loc[pair] for pair in pairs])
    is_tie = np.array([graph.has_edge(*pair) for pair in pairs])
    wins = mannwhitneyu(chances[is_tie], chances[~is_tie]).statistic
    assert fit.roc().auc == pytest.approx(wins / is_tie.sum() / (~is_tie).sum())
    with pytest.raises(ValueError, match="both ties and non-ties"):
        us.ERGM(graph, "edges").fit().roc(nx.create_empty_copy(graph))


def test_held_out_rows_of_items():
    answers = us.datasets.lsat()
    fit = us.PairwiseIsing(answers[::2]).fit()
    observed = fit.gof(5, data=answers[1:200:2], seed=1).observed["Model statistics"]
    expected = fit.model.statistics(answers[1:200:2])
    pd.testing.assert_series_equal(observed, expected, check_names=False, check_index_type=False)


def test_density_and_mean_degree_are_each_networks_own():
    fit = us.ERGM(us.datasets.karate(), "meandeg").fit()
    small, large = nx.path_graph(5), nx.cycle_graph(8)
    assert us.ERGM(large, "density + meandeg").statistics(small).tolist() == [0.4, 1.6]
    found = [table.iloc[0, 1] for table in fit.predict([small, large])]
    assert found == pytest.approx(expit(fit.params.iloc[0] * 2 / np.array([5, 8])))
