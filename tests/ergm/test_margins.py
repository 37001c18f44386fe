"""Marginal effects on ties, against statsmodels and against their definition."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

import unnormstat as us


def test_independent_dyads_give_the_margins_of_a_logit():
    graph, unobserved = us.datasets.florentine(), [("Medici", "Pucci"), ("Medici", "Albizzi")]
    formula = "edges + nodecov('wealth') + absdiff('priorates')"
    found = us.ERGM(graph, formula, missing_dyads=unobserved).fit().get_margeff()
    wealth, seats = (nx.get_node_attributes(graph, name) for name in ("wealth", "priorates"))
    pairs = [pair for pair in combinations(graph, 2) if set(pair) not in map(set, unobserved)]
    design = [[1, wealth[a] + wealth[b], abs(seats[a] - seats[b])] for a, b in pairs]
    logit = sm.Logit([int(graph.has_edge(*pair)) for pair in pairs], design).fit(disp=0)
    np.testing.assert_allclose(found.summary_frame(), logit.get_margeff().summary_frame(), 1e-4)
    assert list(found.margeff.index) == ["nodecov.wealth", "absdiff.priorates"]
    assert "dy/dx" in str(found.summary())


def test_dependent_terms_follow_the_definition():
    graph = us.datasets.sampson()
    fit = us.ERGM(graph, "edges + mutual + nodematch('group')").fit("mple", seed=1, n_jobs=1)
    group, pairs = nx.get_node_attributes(graph, "group"), permutations(graph, 2)
    changes = np.array([[1, graph.has_edge(b, a), group[a] == group[b]] for a, b in pairs])

    def effects(params):
        p = expit(changes @ params)
        return params[1:] * np.mean(p * (1 - p))

    found, jacobian = (
        fit.get_margeff(),
        approx_fprime(fit.params.to_numpy(), effects, centered=True),
    )
    np.testing.assert_allclose(found.margeff, effects(fit.params.to_numpy()))
    np.testing.assert_allclose(
        found.margeff_cov, jacobian @ fit.cov_params().values @ jacobian.T, 1e-5
    )


def test_forbidden_dyads_are_not_averaged_over():
    graph = nx.disjoint_union(nx.path_graph(5), nx.wheel_graph(5))
    nx.set_node_attributes(graph, {node: node // 5 for node in graph}, "school")
    formula = "edges + nodefactor('school')"
    blocked = us.ERGM(graph, formula, constraints="blockdiag('school')").fit().get_margeff()
    offset = us.ERGM(graph, f"{formula} + offset(absdiff('school'))", offset_coef=[-np.inf])
    np.testing.assert_allclose(offset.fit().get_margeff().table, blocked.table, 1e-6)
    assert blocked.margeff.item() == pytest.approx(np.log(6) / 2 * (0.24 + 0.16) / 2)


def test_a_model_without_margins_says_why():
    with pytest.raises(ValueError, match="besides edges"):
        us.ERGM(us.datasets.florentine(), "edges").fit().get_margeff()
