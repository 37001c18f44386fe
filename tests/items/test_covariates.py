"""Items with row covariates, against each row's enumerated likelihood."""

from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp, softmax

import unnormstat as us
from unnormstat.core.random import Streams
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations.base import perturbation_for

ITEMS = list("abc")
STATES = (np.arange(8)[:, None] >> np.arange(3)) & 1


@cache
def table(has_gaps=False):
    rng = np.random.default_rng(0)
    age, sex = rng.normal(size=150).round(1), rng.choice(["f", "m"], 150)
    shared = rng.normal(size=150) + 0.8 * age
    answers = rng.random((150, 3)) < expit(shared[:, None] + np.outer(sex == "m", [0.7, 0, -0.7]))
    found = pd.DataFrame(answers * 1.0, [f"p{k}" for k in range(150)], ITEMS)
    if has_gaps:
        found.iloc[::4, 0] = found.iloc[::6, 2] = np.nan
    return found.assign(age=age, sex=sex)


def model(has_gaps=False, **options):
    return us.PairwiseIsing(table(has_gaps), exog=["age", "sex"], **options)


@cache
def exact(has_gaps=False):
    return model(has_gaps).fit("exact")


def row_logliks(params, rows):
    shifts = np.column_stack([rows["age"], rows["sex"] == "m"]) @ params[6:].reshape(2, 3)
    products = STATES[:, [0, 0, 1]] * STATES[:, [1, 2, 2]]
    energies = (params[:3] + shifts) @ STATES.T + products @ params[3:6]
    answers = rows[ITEMS].to_numpy(float)[:, None]
    agrees = ((answers == STATES) | np.isnan(answers)).all(axis=2)
    return logsumexp(energies, b=agrees, axis=1) - logsumexp(energies, axis=1)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_exact_fit_and_its_errors(has_gaps):
    fit, rows = exact(has_gaps), table(has_gaps)
    params = fit.params.to_numpy()
    assert list(fit.params.index[[6, 11]]) == ["age[a]", "sex=m[c]"]
    assert (fit.nobs, fit.llf) == (150, pytest.approx(row_logliks(params, rows).sum()))
    np.testing.assert_allclose(fit.logpdf(), row_logliks(params, rows))
    scores = approx_fprime(params, row_logliks, 1e-7, rows)
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-4)
    bread = np.linalg.inv(
        -sm.tools.numdiff.approx_hess(params, lambda p: row_logliks(p, rows).sum(), epsilon=3e-4)
    )
    np.testing.assert_allclose(fit.cov_params(), bread, atol=1e-5)
    robust = model(has_gaps).fit("exact", cov_type="sandwich")
    np.testing.assert_allclose(robust.cov_params(), bread @ scores.T @ scores @ bread, atol=1e-5)


def test_pseudo_likelihood_is_a_stacked_logistic_regression():
    x, z = table()[ITEMS].to_numpy(), np.column_stack([table()["age"], table()["sex"] == "m"])

    def statistics(x):
        effects = (z[:, :, None] * x[:, None]).reshape(150, -1)
        return np.hstack([x, x[:, [0, 0, 1]] * x[:, [1, 2, 2]], effects])

    changes = [statistics(np.where(k, 1, x)) - statistics(np.where(k, 0, x)) for k in np.eye(3)]
    keywords = {"groups": np.tile(np.arange(150), 3), "use_correction": False}
    wanted = sm.Logit(x.T.ravel(), np.vstack(changes)).fit(
        disp=0, cov_type="cluster", cov_kwds=keywords
    )
    fit = model().fit("mple")
    np.testing.assert_allclose(fit.params, wanted.params, atol=1e-6)
    np.testing.assert_allclose(fit.bse, wanted.bse, rtol=1e-5)


def test_simulated_likelihood_and_sandwich(monkeypatch):
    built = model(True, coding="pm1")
    wanted = built.fit("exact", cov_type="sandwich")
    np.testing.assert_allclose(exact(True).with_coding("pm1").params, wanted.params, atol=1e-6)
    monkeypatch.setattr("unnormstat.items.family.AFFORDABLE", 0)
    fit = built.fit("mcmcmle", cov_type="sandwich", seed=1, mc_tol=0.015)
    assert (abs(fit.params - wanted.params) < 4.5 * fit.mcse).all()
    np.testing.assert_allclose(fit.bse, wanted.bse, rtol=0.12)


@pytest.mark.parametrize(("method", "options"), [("nce", {}), ("cd", {"sweeps": 12})])
def test_noise_and_long_chains_reach_the_exact_fit(method, options):
    fit = model().fit(method, seed=1, mc_tol=0.08, n_jobs=1, **options)
    assert (abs(fit.params - exact().params) < 4.5 * fit.mcse).all()
    np.testing.assert_allclose(fit.bse, exact().bse, rtol=0.3)


def test_energy_discrepancy_has_its_root_at_the_truth():
    """Its score is averaged over tables drawn from each row's enumerated chances."""
    truth, rng = exact().params.to_numpy(), np.random.default_rng(1)
    rows = [table().assign(**dict(zip(ITEMS, state, strict=True))) for state in STATES]
    logs = np.transpose([row_logliks(truth, alike) for alike in rows])
    drawn = (logs + rng.gumbel(size=(400, *logs.shape))).argmax(axis=2)
    tables, family = STATES[drawn].reshape(400, -1).astype(np.uint8), model().spec.family
    equation = Discrepancy(family, perturbation_for(family, None), truth, 4, 1.0)

    def distances(eta):
        scores = equation.draw(eta, tables, np.ones(400), 300, Streams(1).new(), 1)[0]
        return np.abs(scores.mean(axis=0)) / stats.sem(scores)

    assert distances(truth).max() < 4.5 < distances(truth + 0.4).min()


def test_energy_discrepancy_is_nearly_as_precise_as_the_exact_fit():
    fit = model().fit("ed", seed=1, mc_tol=0.15, n_jobs=1)
    assert fit.converged
    assert (abs(fit.params - exact().params) < fit.bse).all()
    np.testing.assert_allclose(fit.bse / exact().bse, 1.1, atol=0.35)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The draws of")
def test_the_posterior_is_that_of_importance_sampling():
    rows, rng = table()[:60], np.random.default_rng(0)
    built = us.PairwiseIsing(rows[["a", "b", "age"]], exog="age")
    fit = built.fit("exact")
    proposal = stats.multivariate_t(fit.params, fit.cov_params(), df=6, seed=rng)
    thetas = proposal.rvs(10_000)
    a, b, age = rows[["a", "b", "age"]].to_numpy().T[:, :, None]
    h_a, h_b, coupling, slope_a, slope_b = thetas.T
    on_a, on_b = h_a + age * slope_a, h_b + age * slope_b
    totals = np.log(1 + np.exp(on_a) + np.exp(on_b) + np.exp(on_a + on_b + coupling))
    logs = (a * on_a + b * on_b + a * b * coupling - totals).sum(axis=0)
    weights = softmax(logs + stats.norm.logpdf(thetas).sum(axis=1) - proposal.logpdf(thetas))
    mean, sd = weights @ thetas, np.sqrt(np.diag(np.cov(thetas.T, aweights=weights)))

    found = built.posterior(prior=stats.norm(), draws=600, seed=1).summary()
    assert (abs(found["mean"] - mean) < 4.5 * found["mcse"]).all()
    assert (abs(found["sd"] - sd) < 4.5 * found["mcse"]).all()
    assert found["ess"].min() > 40


def test_covariates_are_matched_by_label():
    shuffled = table()[["age", "sex"]].sample(frac=1, random_state=0)
    for exog in (shuffled, dict(shuffled.items())):
        np.testing.assert_allclose(
            us.PairwiseIsing(table()[ITEMS], exog=exog).fit().params, exact().params
        )


def test_new_rows_bring_their_covariates():
    fit, rows = exact(), table()[:5].assign(age=2.0, sex="m")
    params = fit.params.to_numpy()
    on, off = (row_logliks(params, rows.assign(b=value)) for value in (1, 0))
    np.testing.assert_allclose(fit.predict(rows.iloc[:, ::-1])["b"], expit(on - off))
    np.testing.assert_allclose(fit.logpdf(rows), row_logliks(params, rows))
    pd.testing.assert_frame_equal(fit.predict(table()[ITEMS]), fit.predict())
    with pytest.raises(us.DataError, match="need their covariates"):
        fit.predict(rows[ITEMS])
    with pytest.raises(us.DataError, match="holds 'x'"):
        fit.predict(rows.assign(sex="x"))


def test_what_follows_a_fit():
    fit = exact()
    tables = fit.simulate(3, seed=1)
    assert (len(tables), list(tables[0].index)) == (3, list(table().index))
    assert fit.gof(20, seed=1).table["observed"]["Population counts"].sum() == 150
    assert fit.compare_lr_test(us.PairwiseIsing(table()[ITEMS]).fit())[2] == 6
    assert nx.number_of_edges(fit.to_networkx()) == 3
    assert us.compare_groups(fit, fit).pvalue == 1
    assert "reference level of sex is 'f'" in str(fit.summary())
    spread = fit.bootstrap(40, kind="rows", seed=1, n_jobs=1).bse
    assert (spread / fit.bse).mean() == pytest.approx(1.05, abs=0.25)


def test_what_is_refused():
    refused = {
        "cannot be shuffled": lambda: us.compare_groups(exact(), exact(), permutations=9),
        "no score for each": lambda: model().fit("cd", cov_type="sandwich"),
        "no such columns": lambda: us.PairwiseIsing(table(), exog="height"),
        "both an item": lambda: us.PairwiseIsing(table()[ITEMS], exog=table()["a"]),
        "no value for the rows 'p0'": lambda: us.PairwiseIsing(
            table()[["b"]], exog=table(True)["a"]
        ),
        "numbers as text": lambda: us.PairwiseIsing(
            table()[ITEMS], exog=table()["age"].astype(str)
        ),
    }
    for message, call in refused.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(us.NoEstimateError, match="collinear"):
        us.PairwiseIsing(table()[ITEMS], exog=np.ones(150)).fit()


def test_covariates_are_saved(tmp_path):
    fit = model(True, missing="drop").fit()
    fit.save(tmp_path / "a.fit")
    for path in (tmp_path / "a.fit", Path(__file__).parents[1] / "saved/covariates.v1.fit"):
        loaded = us.load(path)
        np.testing.assert_allclose(loaded.predict(table()), fit.predict(table()), atol=1e-6)
