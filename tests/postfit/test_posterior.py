"""The exchange algorithm, against numerical integration of the exact likelihood."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import unnormstat as us
from tests.support.ising_spaces import lattice_space

pytestmark = pytest.mark.filterwarnings("ignore:The draws of")
PRIOR = stats.norm(0, 1)
AXIS = np.linspace(-5, 5, 121)


def assert_integrates(posterior, outcomes, completions, priors, n=1):
    """``outcomes`` holds T of every state, and ``completions`` that of each filled data set."""
    grid = np.array(list(product(AXIS, repeat=len(priors))))
    values, counts = np.unique(outcomes, axis=0, return_counts=True)
    log_density = special.logsumexp(grid @ np.transpose(completions), axis=1)
    log_density -= n * special.logsumexp(grid @ values.T, b=counts, axis=1)
    weights = special.softmax(log_density + sum(p.logpdf(grid[:, k]) for k, p in enumerate(priors)))
    mean = weights @ grid
    table = posterior.summary()
    assert (table["ess"] > 150).all()
    assert (np.abs(table["mean"] - mean) < 4 * table["mcse"]).all()
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    assert (np.abs(table["sd"] / sd - 1) < 4 / np.sqrt(2 * table["ess"])).all()


def test_a_narrow_lattice():
    field = np.array([[1, 1, 1, 0, 0, 1], [1, 1, 0, 0, 0, 1]], float)
    space = lattice_space(field.shape, data=field)
    posterior = space.model.posterior(prior=PRIOR, draws=1600, seed=1)
    assert_integrates(posterior, space.statistics, [space.definition(field)], [PRIOR] * 2)


@pytest.mark.slow
def test_a_six_node_graph():
    graph = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5), (1, 3)])
    ties = dict(zip(combinations(range(6), 2), np.indices((2,) * 15).reshape(15, -1), strict=True))
    triangles = sum(ties[a, b] * ties[a, c] * ties[b, c] for a, b, c in combinations(range(6), 3))
    posterior = us.ERGM(graph, "edges + triangle").posterior(prior=PRIOR, draws=1600, seed=1)
    assert_integrates(posterior, np.c_[sum(ties.values()), triangles], [[7, 2]], [PRIOR] * 2)


@pytest.mark.slow
def test_many_rows_some_unobserved_and_no_mle():
    table = pd.DataFrame({"a": [1] * 8 + [np.nan] * 3, "b": [0] * 3 + [1] * 8})
    model = us.PairwiseIsing(table, graph=nx.Graph())
    priors = [stats.norm(0, 1), stats.laplace(-1, 0.5)]
    posterior = model.posterior(prior=priors, draws=1200, seed=1)
    completions = [[8 + sum(filled), 8] for filled in product((0, 1), repeat=3)]
    assert_integrates(posterior, list(product((0, 1), repeat=2)), completions, priors, n=11)


def test_an_offset_stays_fixed_and_an_infinite_estimate_is_no_obstacle():
    graph = nx.path_graph(5)
    model = us.ERGM(graph, "offset(edges) + triangle", offset_coef=[0.0])
    posterior = model.posterior(prior={"triangle": PRIOR}, draws=1200, seed=1)
    assert list(posterior.draws) == ["triangle"]
    ties = dict(zip(combinations(range(5), 2), np.indices((2,) * 10).reshape(10, -1), strict=True))
    triangles = sum(ties[a, b] * ties[a, c] * ties[b, c] for a, b, c in combinations(range(5), 3))
    assert_integrates(posterior, triangles[:, None], [[0]], [PRIOR])


def test_a_short_run_warns_states_its_prior_and_exports():
    model = us.PairwiseIsing([[0], [1], [1]])
    with pytest.warns(UserWarning, match="not yet reliable"):
        posterior = model.posterior(draws=80, seed=1)
    assert "norm(0, 10)" in repr(posterior)
    pd.testing.assert_frame_equal(posterior.draws, model.posterior(draws=80, seed=1).draws)
    pytest.importorskip("arviz")
    chains = posterior.to_arviz().posterior["h[0]"].to_numpy()
    np.testing.assert_array_equal(chains, posterior.draws.to_numpy().reshape(4, 20))


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"h[1]": PRIOR}, r"Did you mean 'h\[0\]'"),
        ([PRIOR, PRIOR], "2 distributions for 1"),
        (stats.poisson(2), "continuous scipy.stats distribution"),
        (stats.multivariate_normal([0, 0]), "2 dimensions"),
        (stats.gamma, "with its arguments"),
    ],
)
def test_a_bad_prior_is_named(prior, message):
    with pytest.raises((TypeError, ValueError), match=message):
        us.PairwiseIsing([[0], [1], [1]]).posterior(prior=prior)
