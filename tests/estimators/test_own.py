"""Estimators that a user brings: a subclass with one method, or a plain function."""

import itertools
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize

import unnormstat as us

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame(RNG.normal(size=(300, 1)) + RNG.normal(size=(300, 3)) > 0, columns=list("abc"))
ITEMS = ITEMS.astype(int)
AGE, COUNTS = RNG.normal(size=300), 1 + RNG.poisson(1, 300)
FIELD = (np.cumsum(RNG.normal(size=(6, 6)), axis=0) > 0).astype(int)
GRAPHS = [nx.gnm_random_graph(6, 5 + seed % 4, seed=seed) for seed in range(12)]


def chain(x):
    return x.sum(), (x[1:] * x[:-1]).sum()


MODELS = {
    "items": lambda: us.PairwiseIsing(ITEMS),
    "spins": lambda: us.PairwiseIsing(ITEMS, coding="pm1", weights=COUNTS),
    "covariate": lambda: us.PairwiseIsing(ITEMS, exog={"age": AGE}),
    "field": lambda: us.Ising(FIELD),
    "own": lambda: us.ExponentialFamily(ITEMS, chain),
    "network": lambda: us.ERGM(us.datasets.florentine(), "edges + nodecov('wealth') + triangle"),
    "list": lambda: us.ERGM(GRAPHS, "edges + triangle"),
}


@dataclass(frozen=True)
class MPF(us.estimators.MEstimator):
    title = "Minimum probability flow"
    power: float = 0.5

    def objective(self, family, sample):
        def minus_flow(margin):
            flow = np.exp(-self.power * margin)
            return -flow, self.power * flow, -(self.power**2) * flow

        return family.change_statistics(sample).objective(minus_flow)


def logistic(model, rng):
    rows = model.change_statistics()
    design, binomial = rows.drop(columns=["value", "weight"]), sm.families.Binomial()
    fit = sm.GLM(rows["value"], design, family=binomial, freq_weights=rows["weight"]).fit()
    return fit.params, fit.cov_params()


def flow_by_definition(differences, weights=1.0):
    """From each neighbour's T less the datum's."""
    start = np.zeros(differences.shape[-1])
    return minimize(lambda x: np.sum(weights * np.exp(differences @ x / 2)), start, tol=1e-10).x


def item_differences():
    def statistics(x):
        return np.column_stack([x, *(x[:, a] * x[:, b] for a, b in [(0, 1), (0, 2), (1, 2)])])

    rows = ITEMS.to_numpy()
    return np.stack(
        [statistics(rows ^ flip) - statistics(rows) for flip in np.eye(3, dtype=int)], 1
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_regression_on_change_statistics_is_the_pseudo_likelihood(name):
    model = MODELS[name]()
    own = model.fit(logistic)
    np.testing.assert_allclose(own.params, model.fit("mple", cov_type="none").params, atol=1e-5)
    np.testing.assert_allclose(own.cov_params(), logistic(model, None)[1])
    assert (own.method, own.cov_type) == ("logistic", "own")


@pytest.mark.parametrize("name", MODELS)
def test_a_subclass_fits_every_binary_model(name):
    model = MODELS[name]()
    rows = model.change_statistics()
    differences = rows[model.param_names].mul(1 - 2 * rows["value"], axis=0).to_numpy()
    result = model.fit(MPF(), seed=1, mc_tol=0.2)
    expected = flow_by_definition(differences, rows["weight"].to_numpy())
    np.testing.assert_allclose(result.params, expected, atol=1e-4)
    assert (result.bse > 0).all()
    assert "Minimum probability flow" in str(result.summary())


def test_a_subclass_gets_the_sandwich_of_its_definition():
    differences = item_differences()
    theta = flow_by_definition(differences)
    flows = np.exp(differences @ theta / 2)
    scores = np.einsum("ns,nsp->np", flows, differences) / 2
    bread = np.linalg.inv(np.einsum("ns,nsp,nsq->pq", flows, differences, differences) / 4)
    result = MODELS["items"]().fit(MPF(), cov_type="sandwich")
    np.testing.assert_allclose(result.params, theta, atol=1e-5)
    np.testing.assert_allclose(result.cov_params(), bread @ scores.T @ scores @ bread, atol=1e-6)
    simulated = MODELS["items"]().fit(MPF(), cov_type="simulated", seed=1)
    np.testing.assert_allclose(simulated.bse, result.bse, rtol=0.15)


def test_a_subclass_gets_offsets_ridge_clusters_and_the_check_of_existence():
    graph = us.datasets.florentine()
    held = us.ERGM(graph, "offset(edges) + triangle", offset_coef=[-1.7]).fit(
        MPF(), cov_type="none"
    )
    rows = us.ERGM(graph, "edges + triangle").change_statistics()
    signs, weights = 1 - 2 * rows["value"], rows["weight"] * np.exp(-1.7 * (0.5 - rows["value"]))
    expected = flow_by_definition(
        (signs * rows["triangle"]).to_numpy()[:, None], weights.to_numpy()
    )
    np.testing.assert_allclose(held.params, [-1.7, *expected], atol=1e-5)

    separated = us.PairwiseIsing(ITEMS.assign(c=ITEMS["a"] * ITEMS["c"]))
    with pytest.raises(us.NoEstimateError):
        separated.fit(MPF())
    assert separated.fit(MPF(), ridge=1, cov_type="none").converged
    groups = {"groups": np.arange(300) // 5}
    assert MODELS["items"]().fit(MPF(), cov_type="cluster", cov_kwds=groups).use_t
    assert MODELS["list"]().fit(MPF(), cov_type="sandwich").cov_type == "sandwich"


def test_options_are_fields():
    model, few = MODELS["field"](), {"mc_tol": 0.2, "seed": 1}
    named = model.fit("cd", sweeps=1, **few)
    assert model.fit(us.estimators.CD(sweeps=1), **few).params.equals(named.params)
    half, whole = (model.fit(MPF(), power=power, cov_type="none").params for power in (0.5, 1.0))
    np.testing.assert_allclose(half, 2 * whole, atol=1e-6)
    with pytest.raises(TypeError, match="Did you mean 'power'"):
        model.fit(MPF(), powr=1)


@pytest.mark.parametrize("method", [MPF(), logistic], ids=["subclass", "function"])
def test_a_fit_opens_without_its_code_and_refits_with_it(method, tmp_path):
    result = MODELS["items"]().fit(method, seed=1)
    result.save(tmp_path / "own.fit")
    loaded = us.load(tmp_path / "own.fit")
    assert str(loaded.summary()) == str(result.summary())
    with pytest.raises(ValueError, match=r"load\(path, method="):
        loaded.bootstrap(3)
    again = us.load(tmp_path / "own.fit", method=method).bootstrap(3, seed=1, n_jobs=1)
    assert again.draws.equals(result.bootstrap(3, seed=1, n_jobs=1).draws)


def test_a_function_is_not_taken_for_the_method_of_its_name(tmp_path):
    def exact(model, rng):
        return np.zeros(6)

    MODELS["items"]().fit(exact).save(tmp_path / "own.fit")
    loaded = us.load(tmp_path / "own.fit")
    assert loaded.bse.isna().all()
    with pytest.raises(ValueError, match="needs converged fits by method='mle'"):
        loaded.conf_int(method="profile")


def test_labelled_output_is_matched_by_name():
    def backwards(model, rng):
        params, covariance = logistic(model, rng)
        return params[::-1], covariance.iloc[::-1, ::-1]

    comparison = MODELS["items"]().compare([logistic, backwards, MPF(), "exact"], seed=1)
    assert list(comparison) == ["logistic", "backwards", "mpf", "exact"]
    assert comparison["backwards"].cov_params().equals(comparison["logistic"].cov_params())


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.zeros(5), "needs a number for each of"),
        (np.full(6, np.nan), "needs a number for each of"),
        ((np.zeros(6), np.eye(5)), r"has the shape \(5, 5\)"),
        ((np.zeros(6), -np.eye(6)), "negative variance"),
    ],
)
def test_what_a_function_returns_is_checked(returned, message):
    with pytest.raises(ValueError, match=message):
        MODELS["items"]().fit(lambda model, rng: returned)


def test_what_cannot_reach_an_estimator_is_refused():
    for options in ({"ridge": 1}, {"cov_type": "sandwich"}):
        with pytest.raises(ValueError, match="do not reach the function"):
            MODELS["items"]().fit(logistic, **options)
    gaps = us.PairwiseIsing(ITEMS.mask(np.eye(300, 3, dtype=bool)))
    for method in (logistic, MPF()):
        with pytest.raises(ValueError, match="unobserved"):
            gaps.fit(method)
    with pytest.raises(ValueError, match="for binary data"):
        us.PairwisePotts(ITEMS + ITEMS[::-1].to_numpy()).fit(MPF())
    with pytest.raises(ValueError, match="no change statistics"):
        us.ERGM(us.datasets.florentine(), "triangle", constraints="edges").change_statistics()


def test_a_covariance_follows_the_labels_of_the_estimates():
    model = MODELS["network"]()
    params, covariance = logistic(model, None)
    for returned in (
        (params[::-1], covariance.to_numpy()[::-1, ::-1]),
        (params, covariance[::-1]),
        (params.to_numpy(), covariance.iloc[::-1, ::-1]),
    ):
        fit = model.fit(lambda model, rng, returned=returned: returned)
        assert np.allclose(fit.params, params)
        assert np.allclose(fit.cov_params(), covariance)


def test_a_function_gets_the_data_with_their_gaps():
    def by_means(model, rng):
        means = model.endog.mean()
        return [*np.log(means / (1 - means)), 0, 0, 0]

    table = ITEMS.mask(np.eye(300, 3, dtype=bool))
    fit = us.PairwiseIsing(table).fit(by_means)
    assert np.allclose(1 / (1 + np.exp(-fit.params.iloc[:3])), table.mean())


def test_change_statistics_of_a_network_by_toggling():
    graph = us.datasets.florentine()
    counts = pd.Series(
        (len(set(graph[a]) & set(graph[b])), int(graph.has_edge(a, b)))
        for a, b in itertools.combinations(graph, 2)
    ).value_counts()
    rows = us.ERGM(graph, "edges + triangle").change_statistics()
    assert rows.groupby(["triangle", "value"])["weight"].sum().to_dict() == counts.to_dict()
