"""Fits to target statistics."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us
from tests.support.ergm_spaces import graph_space
from tests.support.term_definitions import random_network

GRAPH = random_network(30, 0.15, False, seed=1)[0]
NODES = nx.create_empty_copy(GRAPH)


@pytest.mark.parametrize("constraints", [None, "blocks('sex', levels2=1)"])
def test_the_statistics_of_a_network_give_its_own_fit(constraints):
    model = us.ERGM(GRAPH, "edges + nodematch('group') + absdiff('age')", constraints=constraints)
    targets = model.statistics()[::-1]
    fit = us.ERGM(
        GRAPH, model.spec.coding.definition.formula, constraints=constraints, target_stats=targets
    ).fit()
    pd.testing.assert_series_equal(fit.params, model.fit().params, atol=1e-7)
    pd.testing.assert_series_equal(fit.bse, model.fit().bse, atol=1e-7)
    assert np.isnan(fit.aic)


@pytest.mark.parametrize("most", [4, 3])
def test_a_dependent_fit_to_fractions_matches_enumeration(most):
    terms, targets = ["edges", "gwesp(0.7, fixed=TRUE)"], np.array([4.5, 2.6])
    space = graph_space(5, False, terms, lambda graph: max(d for _, d in graph.degree) <= most)
    options = {"constraints": "bd(maxout=3)"} if most == 3 else {}
    model = us.ERGM(nx.empty_graph(5), " + ".join(terms), target_stats=targets, **options)
    fit, (params, errors, _) = model.fit("mcmcmle", seed=1), space.mle(targets)
    assert (abs(fit.params - params) < 4.5 * fit.mcse).all()
    np.testing.assert_allclose(fit.bse, errors, rtol=0.1)


def test_simulations_of_a_large_network_meet_the_targets():
    model = us.ERGM(
        nx.empty_graph(1000), "edges + concurrent + degrange(4)", target_stats=[350, 60, 0]
    )
    with pytest.warns(us.BoundaryWarning, match="deg4"):
        fit = model.fit(seed=1, mc_tol=0.1)
    draws = fit.simulate(200, output="statistics", seed=2)
    assert (abs(draws.mean() - [350, 60, 0]) <= 0.6 * draws.std()).all()


def fit_to_save():
    formula = "edges + offset(nodematch('sex')) + absdiff('age')"
    return us.ERGM(NODES, formula, offset_coef=[-np.inf], target_stats=[40.5, 33]).fit(seed=1)


def test_targets_are_saved(tmp_path):
    fit = fit_to_save()
    fit.save(tmp_path / "fit")
    assert str(us.load(tmp_path / "fit").summary()) == str(fit.summary())
    stored = us.load(Path(__file__).parents[1] / "saved/targets.v1.fit")
    pd.testing.assert_series_equal(stored.params, fit.params, atol=1e-6)


def test_what_needs_a_network_is_refused():
    model = us.ERGM(NODES, "edges", target_stats=[40])
    with pytest.raises(ValueError, match="needs an observed network"):
        model.fit("mple")
    with pytest.raises(ValueError, match="needs an observed network"):
        model.fit().gof()


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([40], "a number for each of 'edges', 'isolates'"),
        ({"edges": 40, "isolate": 2}, "once each"),
        ([500, 2], "between 0 and 435"),
        ([40, -1], "isolates = -1"),
    ],
)
def test_bad_targets_are_refused(targets, message):
    with pytest.raises(us.DataError, match=message):
        us.ERGM(NODES, "edges + isolates", target_stats=targets)
