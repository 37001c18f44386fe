"""Tapered models against enumeration, alone and with the other features of networks."""

from dataclasses import dataclass
from itertools import combinations, compress, product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unnormstat as us
from tests.support.ergm_spaces import GIVEN, agrees_with_given
from tests.support.spaces import Space, assert_drawn_from

KITE = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (1, 3)])
FORMULA = "edges + triangle"


def graphs_on(n):
    dyads = list(combinations(range(n), 2))
    for on in product((0, 1), repeat=len(dyads)):
        graph = nx.empty_graph(n)
        graph.add_edges_from(compress(dyads, on))
        yield graph


def counts(graph):
    return np.array([graph.number_of_edges(), sum(nx.triangles(graph).values()) / 3])


def key(graph):
    return frozenset(map(frozenset, graph.edges))


@dataclass
class Tapered(Space):
    centre: tuple = (6.0, 2.0)
    r: float = 1.5
    which: tuple = (1, 1)

    def energies(self, params):
        strengths = np.array(self.which) / (self.r**2 * np.maximum(1, self.centre))
        return super().energies(params) - (self.statistics - self.centre) ** 2 @ strengths


def kite_space(keep=lambda graph: True, which=(1, 1), **options):
    model = us.ERGM(KITE, FORMULA, taper=1.5, **options)
    return Tapered(model, list(filter(keep, graphs_on(5))), counts, key, which=which)


def is_bounded(graph):
    return max(degree for _, degree in graph.degree) <= 3


def assert_sampled(space, params, **options):
    draws = space.model.simulate(params, 8000, seed=1, burnin=200, thin=30, **options)
    expected = dict(zip(map(key, space.outcomes), space.probabilities(params), strict=True))
    assert_drawn_from(list(map(key, draws)), expected)


@pytest.mark.parametrize("sampler", ["metropolis", "gibbs"])
def test_draws(sampler):
    assert_sampled(kite_space(), [-0.8, 0.9], sampler=sampler)


def test_draws_under_constraints_and_given_some_dyads():
    assert_sampled(kite_space(is_bounded, constraints="bd(maxout=3)"), [-0.8, 0.9])
    assert_sampled(kite_space(agrees_with_given), [-0.8, 0.9], given=GIVEN)


def test_draws_while_shared_partners_are_kept(monkeypatch):
    monkeypatch.setattr("unnormstat.ergm.graph.ties.has_short_rows", lambda net: False)

    def with_one_partner(graph):
        shared = [len(graph[a].keys() & graph[b].keys()) for a, b in graph.edges]
        return [len(shared), shared.count(1)]

    model = us.ERGM(KITE, "edges + esp(1)", taper=1.5)
    assert_sampled(
        Tapered(model, list(graphs_on(5)), with_one_partner, key, centre=(6, 4)), [0, 0.7]
    )


def assert_fits(space, observed):
    theta, se, llf = space.mle(np.array(observed, float))
    fit = space.model.fit(seed=1)
    assert (abs(fit.params - theta) < 0.12 * se).all()
    np.testing.assert_allclose(fit.bse, se, rtol=0.12)
    assert fit.llf == pytest.approx(llf, abs=0.02 + 3 * fit.llf_mcse)
    found = space.model.log_partition(theta, tol=0.01, seed=1)
    assert found.value == pytest.approx(space.log_partition(theta), abs=0.035)
    return fit


@pytest.mark.parametrize(
    ("keep", "which", "options"),
    [
        (lambda graph: True, (1, 1), {}),
        (lambda graph: True, (0, 1), {"taper_terms": "dependent"}),
        (lambda graph: True, (1, 0), {"taper_terms": "edges"}),
        (
            lambda graph: not nx.number_of_isolates(graph),
            (1, 1),
            {"constraints": "bd(minout=1)"},
        ),
    ],
)
def test_fit_and_likelihood(keep, which, options):
    assert_fits(kite_space(keep, which, **options), [6, 2])


def test_a_taper_makes_even_independent_terms_dependent():
    model = us.ERGM(KITE, "edges", taper=1)
    outcomes = list(graphs_on(5))
    assert_fits(Tapered(model, outcomes, lambda g: counts(g)[:1], key, list, (6,), 1, (1,)), [6])


def test_a_list_is_tapered_on_its_totals():
    graphs = [nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3)]), nx.path_graph(4)]
    outcomes = list(product(map(counts, graphs_on(4)), repeat=2))
    model = us.ERGM(graphs, FORMULA, taper=1.5)
    fit = assert_fits(Tapered(model, outcomes, sum, key, centre=(7, 1)), [7, 1])
    assert fit.gof_by_network(50, seed=1).observed.to_numpy().tolist() == [[4, 1], [3, 0]]
    with pytest.raises(ValueError, match="ties the networks together"):
        model.fit(cov_type="sandwich")


def test_a_series_and_its_forecast():
    waves = [nx.path_graph(4), nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3)]), nx.star_graph(3)]
    outcomes = list(product(map(counts, graphs_on(4)), repeat=2))
    model = us.TERGM(waves, FORMULA, taper=1.5)
    assert_fits(Tapered(model, outcomes, sum, key, centre=(7, 1)), [7, 1])

    step = Tapered(model, list(graphs_on(4)), counts, key, centre=(3.5, 0.5))
    params = [1.0, 0.5]
    futures = model.simulate(params, 5, time_slices=120, seed=1)
    expected = dict(zip(map(key, step.outcomes), step.probabilities(params), strict=True))
    assert_drawn_from([key(graph) for future in futures for graph in future], expected)


def test_targets_are_the_centre():
    model = us.ERGM(nx.empty_graph(5), FORMULA, target_stats=[6, 2], taper=1.5)
    theta, se, _ = kite_space().mle(np.array([6.0, 2.0]))
    assert (abs(model.fit(seed=1).params - theta) < 0.12 * se).all()


def test_what_follows_a_fit(tmp_path):
    space = kite_space()
    fit = space.model.fit(seed=1)
    energies = dict(zip(map(key, space.outcomes), space.energies(fit.params), strict=True))
    for pair in map(frozenset, combinations(range(5), 2)):
        log_odds = energies[key(KITE) | {pair}] - energies[key(KITE) - {pair}]
        assert fit.predict().loc[tuple(pair)] == pytest.approx(expit(log_odds))
    other = nx.path_graph(5)
    gain = energies[key(other)] - energies[key(KITE)]
    assert fit.logpdf(other).sum() - fit.llf == pytest.approx(gain)
    chances = space.probabilities(fit.params)
    assert fit.entropy(seed=1).value == pytest.approx(-chances @ np.log(chances), abs=0.15)
    assert "Degree" in str(fit.gof(50, seed=1)).title()
    assert "taper=1.5" in str(fit.summary())

    fit.save(tmp_path / "fit.json")
    loaded = us.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(
        *(x.simulate(20, output="statistics", seed=2) for x in (fit, loaded))
    )


def test_likelihood_ratios_need_the_same_taper():
    def fit(formula, **options):
        return us.ERGM(KITE, formula, taper=2, **options).fit(seed=1)

    with pytest.raises(ValueError, match="tapered differently"):
        fit(FORMULA).compare_lr_test(fit("edges"))
    assert fit(FORMULA, taper_terms="edges").compare_lr_test(fit("edges"))[2] == 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"taper": 0}, "taper"),
        (FORMULA, {"taper_terms": "all"}, "needs taper="),
        (FORMULA, {"taper": 2, "taper_terms": "kstar(2)"}, "kstar2.*lacks"),
        (FORMULA, {"taper": 2, "missing_dyads": [(0, 4)]}, "unobserved"),
        ("edges", {"taper": 2, "taper_terms": "dependent"}, "nothing to taper"),
        ("edges + gwesp", {"taper": 2}, "fixed=TRUE"),
    ],
)
def test_refused_models(formula, options, message):
    with pytest.raises(ValueError, match=message):
        us.ERGM(KITE, formula, **options)


@pytest.mark.parametrize("method", ["exact", "mple", "ed"])
def test_methods_that_cannot_see_the_taper_are_refused(method):
    with pytest.raises(ValueError, match="its taper"):
        us.ERGM(KITE, FORMULA, taper=2).fit(method)


@pytest.mark.parametrize("method", ["cd", "nce"])
def test_methods_that_simulate_the_model_see_the_taper(method):
    theta, se, _ = kite_space().mle(np.array([6.0, 2.0]))
    options = {"sweeps": 30} if method == "cd" else {}
    fit = kite_space().model.fit(method, seed=1, **options)
    assert (abs(fit.params - theta) < 0.15 * se).all()
    np.testing.assert_allclose(fit.bse, se, rtol=0.25)


def test_held_out_networks_keep_the_fitted_centre():
    waves = [nx.path_graph(4), nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3)]), nx.star_graph(3)]
    fit, last = us.TERGM(waves, FORMULA, taper=1.5).fit(seed=1), nx.complete_graph(4)
    step = Tapered(fit.model, list(graphs_on(4)), counts, key, centre=(3.5, 0.5))
    chances = dict(zip(map(key, step.outcomes), step.probabilities(fit.params), strict=True))
    assert fit.logpdf([waves[-1], last]).sum() == pytest.approx(np.log(chances[key(last)]), abs=0.3)
    both = chances[key(last)] + chances[key(last) - {frozenset((0, 1))}]
    (predicted,) = fit.predict([waves[-1], last])
    assert predicted.loc[0, 1] == pytest.approx(chances[key(last)] / both)


def test_a_taper_on_time_does_not_carry_over_and_its_remedy_does():
    waves = [nx.gnm_random_graph(7, 10, seed=k) for k in range(4)]
    formula, params = "edges + triangle + timecov", [0, 0.1, 0]
    with pytest.raises(ValueError, match="taper_terms='dependent'"):
        us.TERGM(waves, formula, taper=2).simulate(params, time_slices=2, seed=1)
    model = us.TERGM(waves, formula, taper=2, taper_terms="dependent")
    assert len(model.simulate(params, time_slices=2, seed=1)[0]) == 2


def test_offsets_are_not_tapered():
    model = us.ERGM(KITE, "offset(edges) + triangle", offset_coef=[0.3], taper=1.5)
    space = Tapered(model, list(graphs_on(5)), counts, key, which=(0, 1))
    assert_sampled(space, [0.3, 0.5])


def test_a_stored_fit_opens_with_its_taper():
    fit = us.load(Path(__file__).parents[1] / "saved/tapered.v3.fit")
    assert fit.model.spec.tapered_statistics == pytest.approx({"triangle": 1 / (1.5**2 * 2)})
    assert "taper=1.5" in str(fit.summary())
