"""ALAAM: statistics against their definitions, and fits against sums over every outcome."""

import itertools
import math
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

import unnormstat as us

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def actor_sum(value):
    return lambda g, y: sum(y[i] * value(g, i) for i in g)


def two_paths(g, y):
    ordered = sum(y[i] * y[j] for i in g for k in g[i] for j in g[k] if i != j)
    return ordered if g.is_directed() else ordered / 2


DEFINITIONS = {
    "density": actor_sum(lambda g, i: 1),
    "activity": actor_sum(lambda g, i: g.degree[i]),
    "sender": actor_sum(lambda g, i: g.out_degree[i]),
    "receiver": actor_sum(lambda g, i: g.in_degree[i]),
    "reciprocity": actor_sum(lambda g, i: sum(i in g[j] for j in g[i])),
    "star(2)": actor_sum(lambda g, i: math.comb(g.degree[i], 2)),
    "star(3)": actor_sum(lambda g, i: math.comb(g.degree[i], 3)),
    "ostar(2)": actor_sum(lambda g, i: math.comb(g.out_degree[i], 2)),
    "istar(3)": actor_sum(lambda g, i: math.comb(g.in_degree[i], 3)),
    "triangle": actor_sum(lambda g, i: sum(b in g[a] for a, b in itertools.combinations(g[i], 2))),
    "partner('x')": actor_sum(lambda g, i: sum(g.nodes[j]["x"] for j in g[i])),
    "x": actor_sum(lambda g, i: g.nodes[i]["x"]),
    "team[T.b]": actor_sum(lambda g, i: g.nodes[i]["team"] == "b"),
    "sender:x": actor_sum(lambda g, i: g.out_degree[i] * g.nodes[i]["x"]),
    "log1p(activity)": actor_sum(lambda g, i: math.log1p(g.degree[i])),
    "contagion": lambda g, y: sum(y[i] * y[j] for i, j in g.edges),
    "mutual_contagion": lambda g, y: sum(y[i] * y[j] for i, j in g.edges if i in g[j]) / 2,
    "indirect_contagion": two_paths,
}
EVERY_TERM = {
    False: "contagion + activity + star(2) + indirect_contagion + star(3) + triangle + team + "
    "partner('x') + log1p(activity) + x",
    True: "sender + indirect_contagion + receiver + reciprocity + contagion + ostar(2) + "
    "istar(3) + mutual_contagion + partner('x') + team + x + sender:x",
}


def network(n, is_directed, seed=0, degree=3.0):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(n, degree / n, seed, is_directed)
    if is_directed:
        graph.add_edges_from([(j, i) for i, j in list(graph.edges) if rng.random() < 0.3])
    for _, values in graph.nodes(data=True):
        values.update(y=int(rng.random() < 0.5), x=rng.normal(), team=str(rng.choice(["a", "b"])))
    return nx.relabel_nodes(graph, {i: f"n{(7 * i) % 1009}" for i in graph})


def defined(graph, names, outcomes):
    y = dict(zip(graph, map(int, outcomes), strict=True))
    return np.array([DEFINITIONS[name](graph, y) for name in names], float)


def outcomes(graph):
    return np.array([y for _, y in graph.nodes(data="y", default=np.nan)], float)


class Enumeration:
    def __init__(self, graph, names):
        self.states = np.array(list(itertools.product([0, 1], repeat=len(graph))))
        self.statistics = np.array([defined(graph, names, state) for state in self.states])
        self.values = outcomes(graph)
        self.matches = (self.states == self.values) | np.isnan(self.values)

    def log_likelihood(self, theta):
        energy = self.statistics @ theta
        return logsumexp(energy[self.matches.all(axis=1)]) - logsumexp(energy)

    def mle(self):
        start = np.zeros(self.statistics.shape[1])
        return minimize(lambda theta: -self.log_likelihood(theta), start, tol=1e-9).x

    def probabilities(self, theta):
        weights = softmax(self.statistics @ theta)
        others = [np.delete(self.matches, i, 1).all(axis=1) for i in range(len(self.values))]
        given = weights[:, None] * np.transpose(others)
        return (given * self.states).sum(axis=0) / given.sum(axis=0)


def small(is_directed, has_gaps=False):
    graph = network(11, is_directed, seed=SEEDS[is_directed], degree=2.5)
    if has_gaps:
        del graph.nodes["n0"]["y"]
        graph.nodes["n21"]["y"] = np.nan
    terms = "contagion + x + indirect_contagion" if is_directed else "contagion + activity"
    model = us.ALAAM(graph, f"y ~ {terms}")
    return graph, model, Enumeration(graph, model.param_names)


SEEDS = {False: 8, True: 4}


@pytest.mark.parametrize("is_directed", [False, True])
def test_statistics_and_their_changes_follow_the_definitions(is_directed):
    graph = network(25, is_directed, degree=5)
    model = us.ALAAM(graph, f"y ~ {EVERY_TERM[is_directed]}")
    names, y = model.param_names, outcomes(graph)
    assert names == ["density", *EVERY_TERM[is_directed].replace("team", "team[T.b]").split(" + ")]
    np.testing.assert_allclose(model.statistics(), defined(graph, names, y))
    on, off = ([np.where(np.arange(25) == i, v, y) for i in range(25)] for v in (1, 0))
    wanted = [defined(graph, names, a) - defined(graph, names, b) for a, b in zip(on, off)]  # noqa: B905
    changes = model.change_statistics()
    np.testing.assert_allclose(changes[names], wanted, atol=1e-12)
    assert changes["value"].tolist() == y.tolist()


@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", "cluster"])
@pytest.mark.parametrize("is_directed", [False, True])
def test_each_sampler_draws_from_the_model(is_directed, sampler):
    graph = network(9, is_directed)
    mutual = " + mutual_contagion" * is_directed
    model = us.ALAAM(graph, f"y ~ contagion + x + indirect_contagion{mutual}")
    theta = np.array([-0.5, 0.9, 0.5, -0.3, 0.6])[: len(model.param_names)]
    table = Enumeration(graph, model.param_names).statistics
    chances = softmax(table @ theta)
    mean, spread = chances @ table, np.sqrt(chances @ table**2 - (chances @ table) ** 2)
    draws = model.simulate(theta, 4000, output="statistics", sampler=sampler, seed=1)
    assert (abs(draws.mean() - mean) < 0.08 * spread).all()
    np.testing.assert_allclose(draws.std(), spread, rtol=0.08)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("is_directed", [False, True])
def test_likelihood_and_predictions_match_enumeration(is_directed, has_gaps):
    graph, model, exact = small(is_directed, has_gaps)
    fit, wanted = model.fit(), exact.mle()
    np.testing.assert_allclose(fit.params, wanted, atol=1e-4)
    assert fit.llf == pytest.approx(exact.log_likelihood(wanted))
    assert fit.nobs == 11 - 2 * has_gaps
    assert list(fit.predict().index) == list(graph)
    np.testing.assert_allclose(fit.predict(), exact.probabilities(fit.params), atol=1e-9)
    sampled = model.fit("mcmcmle", seed=1)
    assert (abs(sampled.params - wanted) < 0.15 * fit.bse).all()
    np.testing.assert_allclose(sampled.bse, fit.bse, rtol=0.12)


def test_a_simulated_normaliser_matches_that_of_the_separate_parts():
    parts = [network(10, True, seed) for seed in range(4)]
    model = us.ALAAM(nx.disjoint_union_all(parts), "y ~ contagion + x + mutual_contagion")
    theta = np.array([-0.8, 0.5, 0.4, -0.3])
    wanted = sum(logsumexp(Enumeration(g, model.param_names).statistics @ theta) for g in parts)
    found = model.log_partition(theta, tol=0.02, seed=1)
    assert abs(found.value - wanted) < 4 * found.mcse < 0.1


@pytest.mark.parametrize("method", ["mle", "mple", "cd", "ed", "nce"])
def test_every_estimator_recovers_the_truth(method):
    blank = us.ALAAM(network(600, True, degree=2), "y ~ contagion + sender + x")
    truth = np.array([-0.8, 0.5, -0.2, 0.7])
    graph = blank.endog
    nx.set_node_attributes(graph, blank.simulate(truth, seed=3)[0].to_dict(), "y")
    fit = us.ALAAM(graph, "y ~ contagion + sender + x").fit(method, seed=1, mc_tol=0.2)
    assert fit.converged
    assert (abs(fit.params - truth) < 3 * fit.bse).all()
    assert (fit.bse < 0.4).all()


def test_without_a_coupling_it_is_a_logistic_regression():
    graph = network(80, False)
    graph.nodes["n7"]["y"] = None
    fit = us.ALAAM(graph, "y ~ density + activity + x").fit()
    x = [[1, graph.degree[i], graph.nodes[i]["x"]] for i in graph]
    wanted = sm.Logit(outcomes(graph), np.array(x), missing="drop").fit(disp=0)
    np.testing.assert_allclose([fit.params, fit.bse], [wanted.params, wanted.bse], atol=1e-6)
    assert fit.llf == pytest.approx(wanted.llf)
    np.testing.assert_allclose(fit.get_margeff().margeff, wanted.get_margeff().margeff, atol=0.002)
    np.testing.assert_allclose(fit.predict(seed=1), expit(x @ wanted.params), atol=1e-6)


def test_it_is_the_ising_model_in_another_coding():
    graph, model, _ = small(False)
    ours, ising = model.fit(), us.Ising("y", graph=graph, exog={"d": dict(graph.degree)}).fit()
    alpha, degree, beta = ising.params
    np.testing.assert_allclose(ours.params, [alpha, 2 * beta, degree - beta], atol=1e-6)
    noisy = pd.Series(outcomes(graph), list(graph))
    restored = [fit.restore(noisy, flip_prob=0.3).marginals for fit in (ours, ising)]
    np.testing.assert_allclose(*restored, atol=1e-6)


def test_marginal_effects_are_mean_slopes():
    _, model, exact = small(True)
    fit = model.fit()
    p = exact.probabilities(fit.params)
    effects = fit.get_margeff().margeff
    wanted = fit.params.drop("density") * np.mean(p * (1 - p))
    np.testing.assert_allclose(effects[wanted.index], wanted, atol=1e-7)


def test_a_graph_is_a_scenario_and_is_matched_by_label():
    graph, model, _ = small(True)
    fit, shuffled = model.fit(), nx.DiGraph()
    shuffled.add_nodes_from(reversed(list(graph.nodes(data=True))))
    shuffled.add_edges_from(graph.edges)
    np.testing.assert_allclose(fit.predict(shuffled)[list(graph)], fit.predict())
    assert fit.logpdf(shuffled).item() == pytest.approx(fit.llf)
    smaller = us.ALAAM(shuffled, "y ~ x").fit()
    assert fit.compare_lr_test(smaller)[0] == pytest.approx(2 * (fit.llf - smaller.llf))
    other = network(9, True, seed=5)
    for _, values in other.nodes(data=True):
        del values["y"]
    wanted = Enumeration(other, model.param_names).probabilities(fit.params)
    np.testing.assert_allclose(fit.predict(other), wanted, atol=1e-9)
    with pytest.raises(us.DataError, match="other sites, neighbours or covariates"):
        fit.logpdf(other)


def test_goodness_of_fit_counts_the_actors_who_have_the_outcome():
    graph, model, _ = small(True)
    found = model.fit().gof(20, terms="receiver + mutual_contagion", seed=1)
    y = dict(graph.nodes(data="y"))
    partners = pd.Series([sum(y[j] for j in graph[i]) for i in graph if y[i]]).value_counts()
    observed = found.observed["Partners with the outcome"]
    assert observed[observed > 0].to_dict() == partners.to_dict()
    further = found.observed["Further statistics"]
    np.testing.assert_allclose(further, defined(graph, further.index, outcomes(graph)))


@pytest.mark.parametrize("outcome", ["y", "I(y > 0)", "I(team == 'a')"])
def test_a_fit_is_saved_with_its_network(outcome, tmp_path):
    graph = network(14, True, seed=2)
    graph.graph["levels"] = {"team": ["b", "a"]}
    del graph.nodes["n7"]["y"]
    terms = "contagion + partner('x')" + " + team" * ("team" not in outcome)
    fit = us.ALAAM(graph, f"{outcome} ~ {terms}").fit(ridge=0.1)
    assert "team" in outcome or fit.model.param_names[-1] == "team[T.a]"
    fit.save(tmp_path / "fit")
    for copy in us.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert copy.summary().as_text() == fit.summary().as_text()
        pd.testing.assert_series_equal(copy.predict(), fit.predict())


def test_a_stored_fit_opens():
    """It is of ``small(True, has_gaps=True)``."""
    stored = us.load(Path(__file__).parents[1] / "saved" / "alaam.v3.fit")
    exact = Enumeration(stored.model.endog, ["density", "contagion", "x", "indirect_contagion"])
    assert isinstance(stored.model, us.ALAAM)
    assert stored.nobs == 9
    np.testing.assert_allclose(stored.params, exact.mle(), atol=1e-4)
    np.testing.assert_allclose(stored.predict(), exact.probabilities(stored.params), atol=1e-9)


def test_the_posterior_mean_matches_a_sum_over_a_grid():
    graph = small(False, has_gaps=True)[0]
    model = us.ALAAM(graph, "y ~ contagion")
    exact = Enumeration(graph, model.param_names)
    grid = np.array(list(itertools.product(np.linspace(-4, 4, 33), repeat=2)))
    mean = softmax([exact.log_likelihood(x) - x @ x / 2 for x in grid]) @ grid
    draws = model.posterior(prior=norm(), draws=1000, seed=1).draws
    assert (abs(draws.mean() - mean) < 0.2 * draws.std()).all()


def test_gof_averages_over_unobserved_outcomes():
    _, model, exact = small(False, has_gaps=True)
    fit = model.fit()
    found, completions = fit.gof(400, seed=1), exact.statistics[exact.matches.all(axis=1)]
    title = next(title for title in found.observed if "contagion" in found.observed[title].index)
    wanted = softmax(completions @ fit.params) @ completions
    assert (abs(found.observed[title] - wanted) < np.ptp(completions, axis=0) / 2).all()
    spread = found.simulated[title].std()
    assert (abs(found.simulated[title].mean() - wanted) < 0.2 * spread).all()


def test_a_study_gives_its_data_back_as_graphs():
    model = us.ALAAM(network(60, False), "y ~ contagion")
    study = model.study([-0.5, 0.3], ["mple"], replicates=2, seed=1, n_jobs=1, cov_type="none")
    again = us.ALAAM(study.data(1), "y ~ contagion").fit("mple", cov_type="none")
    np.testing.assert_allclose(study.estimates.loc["mple", 1].iloc[:, 0], again.params)


def test_an_outcome_that_no_neighbours_share_has_an_infinite_coupling():
    graph = nx.path_graph(12)
    nx.set_node_attributes(graph, {i: i % 3 == 0 for i in graph}, "y")
    fit = us.ALAAM(graph, "y ~ contagion").fit()
    # There are C(13 − k, k) ways to choose k of the 12 with no two adjacent.
    k = np.arange(7)
    ways = np.log([math.comb(13 - i, i) for i in k])
    assert fit.params["contagion"] == -np.inf
    assert softmax(ways + fit.params["density"] * k) @ k == pytest.approx(4)


def test_pairs_may_be_of_hundreds_of_kinds():
    graph = nx.Graph((("hub", k), (j,)) for k in range(140) for j in range(k + 1))
    rng = np.random.default_rng(0)
    nx.set_node_attributes(graph, {i: int(rng.random() < 0.5) for i in graph}, "y")
    model = us.ALAAM(graph, "y ~ indirect_contagion + contagion")
    options = {"seed": 1, "burnin": 2, "thin": 1, "sampler": "gibbs"}
    drawn = model.simulate([0, 1e-4, -0.01], **options)[0]
    kept = model.simulate([0, 1e-4, -0.01], output="statistics", **options).iloc[0]
    np.testing.assert_allclose(kept, defined(graph, model.param_names, drawn))


@pytest.mark.parametrize(
    ("is_directed", "formula", "message"),
    [
        (True, "y ~ activity", "not for a directed network. Use sender and receiver"),
        (False, "y ~ mutual_contagion", "not for an undirected network. Use contagion"),
        (True, "y ~ triangle", "not for a directed network"),
        (False, "y ~ star", r"as in star\(2\)"),
        (False, "y ~ star(1.5)", "positive whole number"),
        (False, "y ~ contagion('x')", "takes no argument"),
        (False, "y ~ contagion:x", "no interactions"),
        (False, "y ~ log(contagion)", "cannot be used inside"),
        (False, "y ~ partner('y')", "Use contagion"),
        (False, "y ~ partner('team')", "adds up numbers"),
        (False, "y ~ contagoin", "No node has the attribute 'contagoin'.*'contagion'"),
        (False, "smoke ~ x", "No node has the attribute 'smoke'"),
        (False, "team ~ x", r"as in I\(team == '[ab]'\)"),
        (False, "y ~ x - 1", "every model has it"),
    ],
)
def test_a_formula_that_does_not_suit_is_refused(is_directed, formula, message):
    with pytest.raises((us.FormulaError, us.DataError), match=message):
        us.ALAAM(network(8, is_directed), formula)


def test_an_attribute_that_has_a_terms_name_must_be_told_apart():
    graph = network(12, False)
    nx.set_node_attributes(graph, dict(graph.nodes(data="x")), "activity")
    with pytest.raises(us.FormulaError, match=r"Write activity\(\) for the term"):
        us.ALAAM(graph, "y ~ activity")
    found = us.ALAAM(graph, "y ~ activity() + Q('activity')").statistics()
    np.testing.assert_allclose(found, defined(graph, ["density", "activity", "x"], outcomes(graph)))


def test_a_network_that_is_not_fully_known_is_refused():
    graph = network(8, False)
    del graph.nodes["n7"]["x"]
    for term in ("x", "partner('x')"):
        with pytest.raises(us.DataError, match="n7"):
            us.ALAAM(graph, f"y ~ {term}")
    graph.graph["missing_dyads"] = [("n0", "n7")]
    with pytest.raises(us.DataError, match="1 dyads are unobserved"):
        us.ALAAM(graph, "y ~ contagion")
    women = us.datasets.davis()
    nx.set_node_attributes(women, {i: k % 2 for k, i in enumerate(list(women)[:18])}, "y")
    with pytest.raises(us.DataError, match="only one mode has the outcome"):
        us.ALAAM(women, "y ~ indirect_contagion")


def test_a_hub_is_named_before_its_two_paths_are_listed():
    graph = nx.star_graph(7000)
    nx.set_node_attributes(graph, {i: i % 2 == 0 for i in graph}, "y")
    assert us.ALAAM(graph, "y ~ contagion + triangle").statistics().tolist() == [3501, 3500, 0]
    with pytest.raises(us.DataError, match=r"24,496,500.*100% pass through 0"):
        us.ALAAM(graph, "y ~ indirect_contagion")
