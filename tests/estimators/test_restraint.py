"""The restrained approach, on every kind of network, and the verdicts that follow from it."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from unnormstat.core.run import Run
from unnormstat.estimators.solvers.restraint import Restraint
from unnormstat.inference.initial import initial_estimate

GWESP = "edges + gwesp(0.5, fixed=TRUE)"
KITE = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (1, 3), (4, 5)])
ARROWS = nx.DiGraph([(0, 1), (1, 0), (1, 2), (0, 2), (2, 3), (3, 1)])
COUNTS = nx.DiGraph([(0, 1, {"y": 2}), (1, 0, {"y": 1}), (1, 2, {"y": 1}), (2, 3, {"y": 2})])


def two_mode():
    graph = nx.Graph([(0, 3), (0, 4), (0, 5), (1, 4), (2, 5), (2, 6), (0, 6)])
    nx.set_node_attributes(graph, {node: int(node > 2) for node in graph}, "mode")
    return us.ERGM(graph, "edges + b1star(2)", bipartite="mode")


def waves(n):
    return [nx.gnm_random_graph(n, 2 * n, seed=seed, directed=True) for seed in range(3)]


#: Each is small enough, or simple enough, for its estimate to be found exactly.
MODELS = {
    "undirected": lambda: us.ERGM(KITE, GWESP),
    "directed": lambda: us.ERGM(ARROWS, "edges + ttriple"),
    "two-mode": two_mode,
    "constrained": lambda: us.ERGM(KITE, GWESP, constraints="bd(maxout=4)"),
    "unobserved": lambda: us.ERGM(KITE, GWESP, missing_dyads=[(0, 5), (2, 4)]),
    "offset": lambda: us.ERGM(KITE, "offset(edges) + triangle", offset_coef=[-0.5]),
    "valued": lambda: us.ERGM(COUNTS, "sum + mutual('min')", response="y", reference="Binomial(2)"),
    "tapered": lambda: us.ERGM(KITE, GWESP, taper=2),
}


@pytest.fixture
def always_restrained(monkeypatch):
    monkeypatch.setattr("unnormstat.estimators.solvers.batches._SHORT_SWEEP", 0)
    monkeypatch.setattr("unnormstat.estimators.solvers.trust_region._LONG_SWEEP", 0)


def balance(fit):
    return fit.history.query("stage == 'restraint'")[fit.params.index].iloc[-1]


def assert_near(fit, expected, errors):
    free = errors > 0
    assert (abs(balance(fit) - expected) < 2 * errors)[free].all()
    assert (abs(fit.params - expected) < 0.15 * errors)[free].all()
    assert (abs(fit.bse / errors - 1) < 0.15)[free].all()


@pytest.mark.parametrize("name", MODELS)
def test_against_enumeration(name, always_restrained):
    model = MODELS[name]()
    if name in ("constrained", "tapered"):
        exact = enumerated(model, name == "constrained")
    else:
        exact = (found := model.fit("exact")).params, found.bse
    assert_near(model.fit("mcmcmle", seed=1), *exact)


def enumerated(model, is_bounded):
    """The estimate of ``GWESP`` on six nodes with its errors, under a bound or else a taper."""
    ties = np.zeros((2**15, 6, 6))
    ties[:, *np.triu_indices(6, 1)] = np.arange(2**15)[:, None] >> np.arange(15) & 1
    ties += ties.transpose(0, 2, 1)
    weights = np.exp(0.5) * (1 - (1 - np.exp(-0.5)) ** (ties @ ties))
    observed = model.statistics().to_numpy()
    gaps = np.c_[ties.sum((1, 2)), (ties * weights).sum((1, 2))] / 2 - observed
    base = ties.sum(1).max(1) <= 4 if is_bounded else np.exp(-(gaps**2) @ (1 / (4 * observed)))
    theta = np.zeros(2)
    for _ in range(30):
        chances = base * np.exp(gaps @ theta)
        inverse = np.linalg.inv(np.cov(gaps.T, aweights=chances, ddof=0))
        theta -= 0.5 * inverse @ np.average(gaps, 0, chances)
    return theta, np.sqrt(np.diag(inverse))


def test_with_a_ridge(always_restrained):
    model = us.ERGM(KITE, GWESP)
    exact = model.fit("exact", ridge=2)
    assert_near(model.fit("mcmcmle", ridge=2, seed=1), exact.params, exact.bse)


@pytest.mark.parametrize("kind", ["list", "series", "curved"])
def test_against_free_chains(kind, monkeypatch, request):
    model = {
        "list": lambda: us.ERGM(waves(12), "edges + mutual + gwesp(0.25, fixed=TRUE)"),
        "series": lambda: us.TERGM(waves(12), "Form(~edges + mutual) + Persist(~edges)"),
        "curved": lambda: us.ERGM(
            us.datasets.karate(), "edges + nodematch('club') + gwesp(0.5, fixed=FALSE)"
        ),
    }[kind]()
    with monkeypatch.context() as patch:
        patch.setattr("unnormstat.estimators.solvers.trust_region.can_restrain", lambda *_: False)
        free = model.fit("mcmcmle", seed=2)
    request.getfixturevalue("always_restrained")
    assert_near(model.fit("mcmcmle", seed=1), free.params, free.bse)


def test_a_clustered_network_is_fitted_from_far_out():
    graph = nx.connected_watts_strogatz_graph(400, 6, 0.3, seed=1)
    model = us.ERGM(graph, GWESP + " + gwdegree(0.5, fixed=TRUE)")
    fit = model.fit(seed=1, mc_tol=0.1)
    draws = fit.simulate(400, output="statistics", seed=2)
    assert (abs(draws.mean() - model.statistics()) < 0.5 * draws.std()).all()
    assert (fit.mcse < 0.1 * fit.bse).all()
    assert (abs(fit.history[model.param_names].iloc[0] - fit.params) > 4 * fit.bse).all()


def test_data_between_two_modes_are_sent_to_the_taper():
    formula = "edges + kstar(2)"
    # Uneven degrees ask for so much weight on stars that half-full networks are a trough.
    graph = nx.expected_degree_graph(np.linspace(15, 45, 60), seed=1, selfloops=False)
    with pytest.raises(us.DegeneracyError, match=r"degenerate.*kstar2.*taper=2"):
        us.ERGM(graph, formula).fit(seed=1)
    model = us.ERGM(graph, formula, taper=2)
    draws = model.fit(seed=1, mc_tol=0.1).simulate(400, output="statistics", seed=2)
    assert (abs(draws.mean() - model.statistics()) < 0.5 * draws.std()).all()


@pytest.mark.parametrize("strength", [0.0, 0.6, 1.4])
def test_a_ridge_is_found_just_where_there_is_one(strength):
    """Half-full two-star networks lie between two modes once the mean field's slope exceeds 1."""
    graph = nx.gnm_random_graph(60, 885, seed=1)
    problem = us.ERGM(graph, "edges + kstar(2)").spec.problem(Run(1))
    restraint = Restraint(problem, initial_estimate(problem))
    restraint.approach()
    restraint.theta = 2 * strength * np.array([-1, 1 / 58]) + 1e-9
    ridge = restraint.ridge(np.ones(2), 256)
    assert (ridge and ridge.name) == ("kstar2" if strength > 1 else None)


def test_the_verdict_says_where_the_weight_is():
    model = us.ERGM(nx.powerlaw_cluster_graph(400, 3, 0.7, seed=1), GWESP)
    with pytest.raises(us.DegeneracyError, match=r"between two of its modes.*gwesp.*taper=2"):
        model.fit(seed=1)


def test_only_the_default_tolerance_is_relaxed(monkeypatch):
    monkeypatch.setattr("unnormstat.estimators.mcmcmle._MANY_UPDATES", 1)
    model = us.ERGM(nx.connected_watts_strogatz_graph(100, 4, 0.3, seed=1), GWESP)

    def worst_error(**options):
        fit = model.fit(seed=1, **options)
        return (fit.mcse / fit.bse).max()

    assert worst_error(mc_tol=0.03) <= 0.03 < worst_error() <= 0.1


def test_progress_says_how_far_the_answer_is(capsys):
    us.ERGM(us.datasets.karate(), GWESP).fit(seed=1, progress=True, mc_tol=0.01)
    assert "standard errors away" in capsys.readouterr().err
