"""Every change statistic, against T by brute force on random graphs."""

import numpy as np
import pytest
from term_definitions import definitions, plain_statistics, random_network

import unnormstat as us
from unnormstat.ergm import family as family_module
from unnormstat.ergm.terms.catalogue import TERMS

CASES = [(term, directed) for directed in (False, True) for term in definitions(directed)]


@pytest.mark.parametrize(("term", "is_directed"), CASES)
@pytest.mark.parametrize("density", [0.15, 0.5, 0.9])
def test_change_statistics_match_the_definition(term, is_directed, density):
    graph, covariates = random_network(7, density, is_directed, seed=int(100 * density))
    model = us.ERGM(graph, term, covariates=covariates)
    before = plain_statistics(graph, [term], covariates)
    np.testing.assert_allclose(model.statistics(), before, atol=1e-9)

    sites = model._family.all_sites()
    changes, values = model._family.changes(model._family.data, [sites])
    for pair, change, is_tie in zip(model._network.pairs(sites), changes, values, strict=True):
        assert is_tie == graph.has_edge(*pair)
        toggled = graph.copy()
        (toggled.remove_edge if is_tie else toggled.add_edge)(*pair)
        difference = plain_statistics(toggled, [term], covariates) - before
        np.testing.assert_allclose(-change if is_tie else change, difference, atol=1e-9)


@pytest.mark.parametrize(("term", "is_directed"), CASES)
def test_strata_stand_exactly_for_all_dyads(term, is_directed, monkeypatch):
    """This holds each term to the ``reach`` that it declares."""
    graph, covariates = random_network(150, 0.008 if is_directed else 0.016, is_directed, seed=2)
    family = us.ERGM(graph, term, covariates=covariates, missing_dyads=[(0, 1), (5, 9)])._family
    eta = np.random.default_rng(0).normal(scale=0.1, size=len(family.dependent))
    found = []
    for few_dyads in (0, np.inf):
        monkeypatch.setattr(family_module, "_FEW_DYADS", few_dyads)
        found.append(np.hstack(family.pilot_objective().evaluate(eta)))
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-9)


def test_every_term_has_a_definition():
    defined = {TERMS[term.partition("(")[0]] for term, _ in CASES}
    assert defined == set(TERMS.values())
