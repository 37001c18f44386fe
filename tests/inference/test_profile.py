"""Profile intervals, against a general optimiser on enumerated likelihoods."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import unnormstat as us
from tests.support.small_models import graph, items, lattices

HALF_CHI2 = stats.chi2.ppf(0.95, 1) / 2


def fall(loglik, estimate, k, value, bounds=None):
    """How far the log-likelihood falls when parameter k is held at this value."""
    found = optimize.minimize(
        lambda rest: -loglik(np.insert(rest, k, value)),
        np.delete(estimate, k),
        bounds=bounds,
        tol=1e-12,
    )
    return loglik(np.asarray(estimate)) + found.fun


@pytest.mark.parametrize("build", [graph, lattices, items])
def test_exact_ends_are_where_the_test_rejects(build):
    space = build()
    fit, total = space.model.fit("exact"), space.model.statistics().to_numpy()

    def loglik(params):
        return params @ total - space.model.spec.family.n_obs * logsumexp(space.statistics @ params)

    ends = fit.conf_int(method="profile")
    assert ((ends[0] < fit.params) & (fit.params < ends[1])).all()
    for k in (0, len(ends) - 1):
        for end in ends.iloc[k]:
            assert fall(loglik, fit.params.to_numpy(), k, end) == pytest.approx(HALF_CHI2, abs=1e-3)


def incomplete_items():
    table = us.datasets.lsat().iloc[::5, :3].astype(float)
    table.iloc[::3, 0] = np.nan
    return us.PairwiseIsing(table)


@pytest.mark.parametrize(
    "build",
    [
        lambda: us.Ising(us.datasets.heather(step=4)[:6, :8]),
        lambda: lattices().model,
        incomplete_items,
    ],
)
def test_simulated_ends_are_the_exact_ones(build):
    exact, fit = build().fit("exact"), build().fit("mcmcmle", seed=1)
    errors = fit.conf_int(method="profile") - exact.conf_int(method="profile")
    # The estimate and the likelihood's shape each bring an error of about mc_tol = 0.03.
    assert (errors.abs().max(axis=1) < 0.2 * exact.bse).all()


def test_an_infinite_estimate_has_one_end():
    network = nx.path_graph(8)
    nx.set_node_attributes(network, dict(enumerate("abababab")), "team")
    with pytest.warns(us.BoundaryWarning):
        fit = us.ERGM(network, "edges + nodematch('team')").fit()
    ends = fit.conf_int(method="profile").to_numpy()

    def loglik(params):  # 7 ties among 16 dyads between the teams, and none among the 12 within
        return 7 * params[0] - np.logaddexp(0, params.cumsum()) @ [16, 12]

    assert ends[1, 0] == -np.inf
    assert np.isfinite(ends[0]).all()
    assert fall(loglik, [np.log(7 / 9), -100], 1, ends[1, 1]) == pytest.approx(HALF_CHI2, abs=1e-4)


def test_a_decay_stops_at_its_bound():
    network = nx.Graph([(0, 5), (0, 1), (0, 2), (0, 4), (1, 2), (1, 4), (2, 4), (2, 5), (3, 4)])
    model = us.ERGM(network, "edges + gwesp(0.5, fixed=FALSE)")
    fit = model.fit("exact")
    ends = fit.conf_int(method="profile")
    assert ends.iloc[2, 0] == 0.0
    assert ends.iloc[2, 1] > fit.params.iloc[2]
    for end in ends.iloc[2]:
        decay = min(end, 15.0)
        drop = fit.llf - us.ERGM(network, f"edges + gwesp({decay}, fixed=TRUE)").fit("exact").llf
        assert drop == pytest.approx(HALF_CHI2, abs=1e-3) if 0 < end < np.inf else drop < HALF_CHI2


def test_an_offset_has_no_interval():
    fit = us.ERGM(nx.path_graph(6), "edges + offset(triangle)", offset_coef=[0.1]).fit("exact")
    ends = fit.conf_int(0.1, method="profile")
    assert ends.iloc[1].isna().all()
    assert ends.iloc[0].notna().all()


@pytest.mark.parametrize("options", [{"method": "mple"}, {"ridge": 1.0}])
def test_other_fits_are_refused(options):
    with pytest.raises(ValueError, match="method='mle', with no ridge"):
        items().model.fit(**options).conf_int(method="profile")


def test_many_rows_make_it_the_wald_interval():
    patterns = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    fit = us.PairwiseIsing(patterns, weights=np.array([4, 1, 2, 3]) * 10**6).fit()
    assert (
        (fit.conf_int(method="profile") - fit.conf_int()).abs().max(axis=1) < 0.01 * fit.bse
    ).all()
