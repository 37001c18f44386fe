"""Series of networks."""

from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import unnormstat as us
from tests.ergm.test_operators import INSIDE, network
from tests.support.operator_definitions import RULES, SINCE, on, since, toggled, within_sex
from tests.support.seams import inside

WAVES = [us.datasets.sampson(k) for k in (1, 2, 3)]
SEPARABLE = "Form(~edges) + Persist(~edges)"


def series(kind, n=8):
    graphs = [network(kind, n, 0.4, seed)[0] for seed in (1, 2, 3)]
    for graph in graphs:
        nx.set_node_attributes(graph, dict(graphs[0].nodes(data=True)))
    return graphs, {"bipartite": "mode"} if kind == "two-mode" else {}


def assert_matches(model, graphs, definition):
    """``definition`` takes a network, the one before it, and the transition's number from 1."""

    def total(later):
        return sum(map(definition, later, graphs, range(1, len(graphs))))

    np.testing.assert_allclose(model.statistics(), total(graphs[1:]), atol=1e-8)
    sites = model.spec.family.all_sites()
    changes, is_tie = model.spec.family.changes(model.spec.family.data, [sites])
    expected = []
    for k, pairs in enumerate(model.spec.coding.network.pairs_by_network(sites)):
        before = definition(graphs[k + 1], graphs[k], k + 1)
        expected += [
            definition(toggled(graphs[k + 1], p), graphs[k], k + 1) - before for p in pairs
        ]
    order = np.argsort(model.spec.coding.network.network_of[sites >> 32], kind="stable")
    signed = np.where(is_tie[:, None], -changes, changes)
    np.testing.assert_allclose(signed[order], expected, atol=1e-8)
    options = {"params": np.zeros(changes.shape[1]), "n": 4, "seed": 0, "burnin": 5, "thin": 1}
    drawn = [total(draw) for draw in model.simulate(**options)]
    np.testing.assert_allclose(model.simulate(output="statistics", **options), drawn, atol=1e-8)


@pytest.mark.parametrize("kind", INSIDE)
@pytest.mark.parametrize("operator", [*SINCE, "Diss"])
def test_terms_see_the_transition(operator, kind):
    graphs, options = series(kind, 6)
    inside = INSIDE[kind]
    model = us.TERGM(graphs, f"{operator}(~{' + '.join(inside)})", **options)
    sign, rule = (-1, "Persist") if operator == "Diss" else (1, operator)
    assert_matches(
        model, graphs, lambda now, before, _: sign * on(since(rule, now, before), *inside)
    )


def test_operators_nest_in_a_transition_and_vary_with_time():
    graphs, _ = series("directed", 6)
    formula = (
        "Change(~Symmetrize(~triangle) + Log(~edges) + F(~edges + mutual, ~nodematch('sex')))"
        " + Form(~edges + idegree(0:2), ~0 + I(.Time^2))"
    )

    def definition(now, before, time):
        changed, formed = since("Change", now, before), since("Form", now, before)
        return np.r_[
            on(RULES["weak"](changed), "triangle"),
            np.log(changed.size()),
            on(within_sex(changed), "edges", "mutual"),
            time**2 * on(formed, "edges", "idegree(0:2)"),
        ]

    assert_matches(us.TERGM(graphs, formula), graphs, definition)


def turnover(waves):
    """The dyads untied before and now tied, and in all; and the same for those tied before."""
    counts = np.zeros((2, 2))
    for earlier, later in pairwise(waves):
        nodes = [node for node in later if node in earlier]
        before, now = (nx.to_numpy_array(g, nodes, weight=None) for g in (earlier, later))
        for state in (0, 1):
            among = (before == state) & ~np.eye(len(nodes), dtype=bool)
            counts[state] += now[among].sum(), among.sum()
    return counts.T


def test_nodes_that_join_or_leave_are_matched_by_label():
    first, last = list(WAVES[0])[:2]
    waves = [WAVES[0].copy(), WAVES[1], nx.DiGraph()]
    waves[0].remove_node(first)
    waves[2].add_nodes_from(reversed(list(WAVES[2].nodes(data=True))))
    waves[2].add_edges_from(WAVES[2].edges)
    waves[2].remove_node(last)
    fit, (tied, dyads) = us.TERGM(waves, SEPARABLE).fit(), turnover(waves)
    np.testing.assert_allclose(fit.params, logit(tied / dyads), atol=1e-8)
    loglik = tied @ np.log(tied / dyads) + (dyads - tied) @ np.log1p(-tied / dyads)
    assert fit.llf == pytest.approx(loglik)
    assert "Dyads of nodes that had just joined were left out: 34 in 0 to 1, 0 in 1 to 2." in (
        inside(fit.model).notes()
    )
    assert inside(fit.model).describe()["Ties formed"] == tied[0]


@pytest.mark.parametrize(("method", "used"), [("mle", "exact"), ("mcmcmle", "mcmcmle")])
def test_a_dependent_fit_finds_the_exact_estimate(method, used):
    """Pairs of nodes are independent here, so the estimate comes from summing over their states."""
    fit = us.TERGM(WAVES, "Form(~edges + mutual) + Persist(~edges)").fit(method, seed=1)
    assert fit.method == used
    assert (abs(fit.params - [-3.116704, 2.057061, 0.706570]) < 4.5 * fit.mcse + 1e-5).all()
    np.testing.assert_allclose(fit.bse, [0.232921, 0.392643, 0.200899], rtol=0.1)
    assert abs(fit.llf + 192.645281) < 4 * fit.llf_mcse + 0.03


def test_the_likelihood_with_a_fixed_count_includes_what_is_carried_over():
    earlier, later = nx.path_graph(4), nx.Graph([(0, 1), (0, 2), (2, 3)])
    model = us.TERGM([earlier, later], "Form(~edges)", constraints="edges")
    # Of the 20 networks with three ties, so many have each number of new ones.
    expected = np.log(np.dot([1, 9, 9, 1], np.exp(0.4 * np.arange(3, 7))))
    assert model.log_partition([0.4]).value == pytest.approx(expected)


def test_memory_and_delayed_reciprocity_are_covariates_or_operators():
    earlier = {"memory": WAVES[:-1], "delayed": [graph.reverse() for graph in WAVES[:-1]]}
    with_covariates = us.TERGM(
        WAVES, "edges + edgecov(memory) + edgecov(delayed)", covariates=earlier
    )
    with_operator = us.TERGM(
        WAVES, "edges + Persist(~edges) + edgecov(delayed)", covariates=earlier
    )
    np.testing.assert_allclose(with_covariates.fit().params, with_operator.fit().params)


def test_a_series_goes_forward_from_its_own_draws():
    waves = [WAVES[0].copy(), WAVES[1].copy(), WAVES[2].copy()]
    for graph, level in zip(waves, "aab", strict=True):
        nx.set_node_attributes(graph, level, "era")
    model = us.TERGM(waves, SEPARABLE + " + nodeofactor('era')")
    futures = model.simulate([-3.0, 0.5, 0.5], 6, time_slices=5, seed=1)
    tied, dyads = sum(turnover([WAVES[2], *future]) for future in futures)
    chances = expit([-2.5, 1.0])
    assert dyads.sum() == 30 * 18 * 17
    assert (abs(tied - dyads * chances) < 4.5 * np.sqrt(dyads * chances * (1 - chances))).all()


def test_checks_by_transition():
    fit = us.TERGM(WAVES, SEPARABLE).fit()
    found, chances = fit.gof_by_network(400, seed=1), expit(fit.params.to_numpy())
    for k, name in enumerate(["0 to 1", "1 to 2"]):
        tied, dyads = turnover(WAVES[k : k + 2])
        spread = np.sqrt(dyads * chances * (1 - chances))
        assert found.observed.loc[name].tolist() == [tied[0] + dyads[1], tied[1]]
        expected = (tied - dyads * chances) / spread
        np.testing.assert_allclose(found.residuals.loc[name], expected, atol=0.25)
    changed = fit.gof_by_network(5, terms="Change(~edges)", seed=1).observed
    assert changed.sum().item() == 38 + 37
    table = fit.gof(5, seed=1).table.loc["Ties from one network to the next"]
    assert table["observed"].to_dict() == {"formed": 38, "kept": 75, "lost": 37}


def fit_to_save():
    waves = [graph.copy() for graph in WAVES]
    waves[1].remove_node(list(waves[1])[3])
    pair = tuple(WAVES[2])[:2]
    formula = "Form(~edges + edgecov(back), lm=~.Time) + offset(Diss(~edges))"
    covariates = {"back": [graph.reverse() for graph in waves[:-1]]}
    options = {"offset_coef": [-0.7], "missing_dyads": [[], [], [pair]], "covariates": covariates}
    return us.TERGM(waves, formula, **options).fit(seed=1)


def test_a_series_is_saved(tmp_path):
    fit = fit_to_save()
    fit.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").summary()) == str(fit.summary())
    stored = us.load(Path(__file__).parents[1] / "saved/tergm.v1.fit")
    pd.testing.assert_series_equal(stored.params, fit.params, atol=1e-6)
    assert len(stored.simulate(time_slices=2, exog={"back": WAVES[2].reverse()}, seed=1)[0]) == 2


@pytest.mark.parametrize(
    ("networks", "options", "message"),
    [
        (WAVES[:1], {}, "two or more"),
        (WAVES, {"covariates": {"x": [WAVES[0]] * 4}}, "each of the 2 transitions"),
        ([WAVES[0], nx.relabel_nodes(WAVES[1], "{}!".format)], {}, "share 0 nodes"),
    ],
)
def test_bad_series_are_refused(networks, options, message):
    with pytest.raises(us.DataError, match=message):
        us.TERGM(networks, SEPARABLE, **options)
