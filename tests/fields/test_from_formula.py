"""Fields from a table of sites: the formula, neighbours, scenarios, marginal effects and maps."""

import builtins
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from statsmodels.tools.numdiff import approx_fprime

import unnormstat as us
from unnormstat.fields.covariates import SiteFormula

WHERE = {"coords": ["east", "north"], "radius": 0.1}


def survey(width=4, height=15):
    """Made without a random generator, so that the saved fixture stays valid."""
    k = np.arange(width * height)
    sites = pd.DataFrame({"east": 5e5 + 0.1 * (k % width), "north": 7e6 + 0.1 * (k // width)})
    sites["damp"] = 2 + np.sin(1.7 * k)
    sites["soil"] = np.array(["peat", "clay", "sand"])[k**2 // 7 % 3]
    sites["moss"] = (np.sin(0.37 * k**2) + 0.6 * sites["damp"] > 1.1).astype(int)
    sites["tree"] = np.array(["oak", "ash", "elm"])[k**3 // 11 % 3]
    return sites.set_axis([f"q{n}" for n in k])


def neighbours(sites):
    distances = cdist(sites[WHERE["coords"]], sites[WHERE["coords"]])
    return ((distances > 0) & (distances < 0.11)).astype(float)


def fit_moss(formula="moss ~ damp + C(soil)", sites=None):
    return us.Ising.from_formula(formula, survey() if sites is None else sites, **WHERE).fit()


def test_a_table_a_grid_and_a_graph_give_one_fit():
    sites = survey()
    grids = {name: sites[name].to_numpy().reshape(15, 4) for name in ("moss", "damp")}
    expected = us.Ising(grids["moss"], exog={"damp": grids["damp"]}).fit()
    shuffled = sites.sample(frac=1, random_state=1)
    graph = nx.from_numpy_array(neighbours(sites), nodelist=list(sites.index))
    for model in (
        us.Ising.from_formula("moss ~ damp", shuffled, **WHERE),
        us.Ising.from_formula("moss ~ damp", shuffled, graph=graph),
        us.Ising.from_formula("moss ~ damp", shuffled.reset_index(), graph=graph),
    ):
        fit = model.fit("exact")
        pd.testing.assert_series_equal(fit.params, expected.params, atol=1e-7)
        assert list(fit.predict().index) == list(shuffled.index)
        np.testing.assert_allclose(fit.predict()[sites.index], expected.predict().ravel(), 1e-6)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1, 1.5, 2]), st.integers(1, 3), st.booleans())
def test_neighbours_lie_within_the_radius(seed, radius, n_axes, is_jittered):
    rng = np.random.default_rng(seed)
    cells = np.array(list(product(range([20, 5, 3][n_axes - 1]), repeat=n_axes)), float)
    points = rng.permutation(cells)[:18] + is_jittered * rng.random((18, n_axes))
    y = rng.permutation(18) % 2
    sites = pd.DataFrame(points).assign(y=y)
    model = us.Ising.from_formula("y ~ 1", sites, coords=list(range(n_axes)), radius=radius)
    agreements = np.triu((cdist(points, points) <= radius) & (y == y[:, None]), 1).sum()
    assert model.statistics().tolist() == [9, agreements]


@pytest.mark.parametrize(
    "terms",
    [
        "damp * soil",
        "soil:damp + np.log(damp) + I(damp**2 / 2)",
        "C(soil, Treatment('peat')) + scale(damp)",
        "poly(damp, 2) + bs(east, df=4):soil",
        "(damp + soil + `sun hours`)**2 + center(`sun hours`):east",
    ],
)
def test_the_design_is_formulaics_without_eval(terms, monkeypatch):
    sites = survey().assign(**{"sun hours": np.arange(60.0) % 7})
    expected = model_matrix(terms, sites)
    later = expected.model_spec.get_model_matrix(sites[:5])
    monkeypatch.setattr(builtins, "eval", None)
    formula = SiteFormula(f"moss ~ {terms}", sites, [])
    found, found_later = formula.design(sites), formula.design(sites[:5])
    monkeypatch.undo()
    assert list(found) == list(expected)[1:]
    np.testing.assert_allclose(found, expected.iloc[:, 1:])
    np.testing.assert_allclose(found_later, later.iloc[:, 1:])


def test_scenarios_match_enumeration():
    fit = fit_moss("moss ~ scale(damp) + soil")
    alpha, slope, peat, sand, beta = fit.params
    sites, damp = survey(), survey()["damp"]

    def fields(table):
        scaled = (table["damp"] - damp.mean()) / damp.std()
        return alpha + slope * scaled + table["soil"].map({"clay": 0, "peat": peat, "sand": sand})

    wetter = sites.assign(damp=damp + 1, soil="peat")[::-1]
    expected = expit(fields(wetter) + beta * neighbours(wetter) @ (2 * wetter["moss"] - 1))
    for table in (wetter, wetter.drop(columns=WHERE["coords"])):
        pd.testing.assert_series_equal(fit.predict(table), expected, check_names=False)

    unvisited = survey(3, 3).drop(columns="moss").sample(frac=1, random_state=2)
    states = np.array(list(product([0, 1], repeat=9)))
    agreements = [(np.triu(neighbours(unvisited)) * (y == y[:, None])).sum() for y in states]
    chances = softmax(states @ fields(unvisited).to_numpy() + beta * np.array(agreements))
    np.testing.assert_allclose(fit.predict(unvisited), chances @ states)
    with pytest.raises(us.DataError, match="'loam', but its levels are"):
        fit.predict(sites.assign(soil="loam"))
    with pytest.raises(us.DataError, match="now from levels"):
        fit_moss("moss ~ damp").predict(sites.assign(damp=["wet", "dry"] * 30))


def test_marginal_effects_follow_a_covariate_through_its_terms():
    sites, fit = survey(), fit_moss("moss ~ damp + I(damp**2) + soil")
    damp, soil = sites["damp"].to_numpy(), sites["soil"]
    pull = neighbours(sites) @ (2 * sites["moss"] - 1)
    design = np.column_stack([damp**0, damp, damp**2, soil == "peat", soil == "sand", pull])

    def effects(params):
        slope = expit(design @ params) * expit(-design @ params)
        return np.r_[np.mean(slope * (params[1] + 2 * params[2] * damp)), slope.mean() * params[3:]]

    found, params = fit.get_margeff(), fit.params.to_numpy()
    order = ["damp", "soil[T.peat]", "soil[T.sand]", "beta"]
    jacobian = approx_fprime(params, effects, centered=True)
    errors = np.sqrt(np.diag(jacobian @ fit.cov_params().to_numpy() @ jacobian.T))
    assert list(found.margeff.index) == order
    np.testing.assert_allclose(found.margeff, effects(params), atol=1e-6)
    np.testing.assert_allclose(found.margeff_se, errors, 1e-4)

    grids = {name: sites[name].to_numpy().reshape(15, 4) for name in ("moss", "damp")}
    on_grid = us.Ising(grids["moss"], exog={"damp": grids["damp"]}).fit().get_margeff()
    np.testing.assert_allclose(on_grid.table, fit_moss("moss ~ damp").get_margeff().table, 1e-5)


def test_potts_from_a_table():
    sites = survey()
    sites["tree"] = pd.Categorical(sites["tree"], ["oak", "ash", "elm"])
    fit = us.Potts.from_formula("tree ~ damp", sites, **WHERE).fit()
    assert fit.model.param_names == ["alpha[ash]", "alpha[elm]", "damp[ash]", "damp[elm]", "beta"]
    low, high = (fit.predict(sites.assign(damp=sites["damp"] + step)) for step in (-1e-4, 1e-4))
    slopes = fit.get_margeff().margeff[[f"damp[{level}]" for level in low]]
    np.testing.assert_allclose(slopes, (high - low).mean() / 2e-4, 1e-5)
    assert len(fit.plot(kind="residuals").axes) == 3 + 1


def test_maps_have_north_at_the_top():
    sites = survey()
    sites.loc["q0", "moss"] = np.nan
    fit = fit_moss("I(moss > 0) ~ damp", sites)
    assert fit.nobs == 59
    residuals = (sites["moss"] - fit.predict()).to_numpy().reshape(15, 4)[::-1]
    shades = fit.plot(kind="residuals").axes[0].images[0].get_array()
    np.testing.assert_allclose(shades, np.nan_to_num((residuals + 1) / 2, nan=-1))
    drier = sites.assign(damp=1.0)
    shades = fit.plot(kind="predictions", data=drier).axes[0].images[0].get_array()
    np.testing.assert_allclose(shades[::-1].ravel(), fit.predict(drier))


def test_a_saved_fit_still_takes_scenarios(tmp_path):
    fit, wetter = fit_moss("moss ~ scale(damp) + C(soil)"), survey().assign(damp=3.0)
    fit.save(tmp_path / "fit")
    for path in (tmp_path / "fit", Path(__file__).parents[1] / "saved" / "sites.v1.fit"):
        pd.testing.assert_series_equal(
            us.load(path).predict(wetter), fit.predict(wetter), atol=1e-6
        )
    sites = survey().astype({"tree": pd.CategoricalDtype(["oak", "ash", "elm"])})
    graph = nx.path_graph(sites.index)
    fit = us.Potts.from_formula("tree ~ damp", sites, graph=graph).fit()
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(us.load(tmp_path / "fit").predict(sites), fit.predict())


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("moss ~ dampp", WHERE, "Did you mean 'damp'"),
        ("damp + soil", WHERE, "one response"),
        ("moss ~ damp - 1", WHERE, "intercept is alpha"),
        ("moss ~ damp + (", WHERE, "cannot be read"),
        ("moss ~ depth (m)", WHERE, "goes in backticks"),
        ("moss ~ moss", WHERE, "both sides"),
        ("moss ~ print(damp)", WHERE, "cannot call print"),
        ("moss ~ I(damp.values)", WHERE, "cannot hold damp.values"),
        ("moss ~ log(damp - 2)", WHERE, "missing or infinite"),
        ("moss ~ C(gappy)", WHERE, "gappy is missing"),
        ("moss ~ text", WHERE, "to_numeric"),
        ("moss ~ C(soil, Treatment('loam'))", WHERE, "no level 'loam'"),
        ("moss ~ C(damp):C(north)", WHERE, "limit is 500"),
        ("moss ~ damp", {"coords": ["east", "north"]}, "radius="),
        ("moss ~ damp", WHERE | {"radius": 0.01}, "typically 0.1 away"),
        ("moss ~ damp", WHERE | {"coords": ["east", "gappy"]}, "lack coordinates"),
        ("moss ~ damp", {"graph": nx.path_graph(60)}, "set_index"),
    ],
)
def test_bad_input_is_refused_with_its_cause(formula, options, cause):
    sites = survey().assign(gappy=[np.nan, 1, 2] * 20, text=["1", "2", "x"] * 20)
    with pytest.raises(ValueError, match=cause):
        us.Ising.from_formula(formula, sites, **options)


def test_row_numbers_do_not_pass_for_nodes():
    sites = pd.DataFrame({"plot": [2, 0, 1], "y": [0, 1, 1]})
    with pytest.raises(us.DataError, match=r"set_index\('plot'\)"):
        us.Ising.from_formula("y ~ 1", sites, graph=nx.path_graph(3))


@pytest.mark.parametrize("kind", [us.Ising, us.Potts])
def test_a_table_of_the_models_own_sites_is_an_observation(kind):
    sites = pd.DataFrame({"x": np.arange(20), "damp": np.sin(np.arange(20.0))})
    sites["moss"] = np.random.default_rng(0).integers(2, size=20)
    model = kind.from_formula("moss ~ damp", sites, coords=["x"], radius=1)
    pd.testing.assert_frame_equal(model.endog, sites)
    fit, other = model.fit(), sites.assign(moss=1 - sites["moss"])
    assert fit.logpdf(other[::-1]).item() == fit.logpdf(other["moss"]).item() != fit.llf
    with pytest.raises(us.DataError, match="other sites, neighbours or covariates"):
        fit.logpdf(sites.assign(damp=0.0))
