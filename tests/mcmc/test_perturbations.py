"""By enumeration, each perturbation's expected score is zero at the true parameters."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from tests.support.ergm_spaces import graph_space
from tests.support.ising_spaces import item_space, lattice_space
from tests.support.seams import inside
from tests.support.small_models import ITEM_TRUTH, items, lattices, true_mle
from unnormstat.core.random import Streams
from unnormstat.ergm import sums
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations import picking
from unnormstat.estimators.perturbations.base import perturbation_for
from unnormstat.perturbations import Deterministic, Neighborhood


def uneven_neighbours(x):
    """Flip any site, except that the first may flip only while the second is on."""
    return [x ^ (np.arange(len(x)) == k) for k in range(len(x)) if k > 0 or x[1]]


def parity_of_halves(x):
    return x[: len(x) // 2].sum() % 2, x[-1]


PERTURBATIONS = {
    name: name
    for name in ("bernoulli", "grid", "pool", "block", "grad_bernoulli", "grad_grid", "gibbs")
} | {"neighborhood": Neighborhood(uneven_neighbours), "map": Deterministic(parity_of_halves)}

SPACES = {
    "items": (lambda: item_space(4), ITEM_TRUTH),
    "lattice": (lambda: lattice_space((2, 3)), [0.4, 0.7]),
    "graph": (
        lambda: graph_space(4, False, ["edges", "nodematch('group')", "triangle"]),
        [-1.4, 0.8, 0.9],
    ),
}


def expected_score(space, truth, perturbation, w=1.0, at=None):
    """The score averaged exactly over the data, in units of its Monte Carlo error."""
    model, streams, truth = space.model, Streams(1), np.array(truth)
    states = [inside(model).state(outcome) for outcome in space.outcomes]
    family, ones = model.spec.family, np.ones(len(states))
    # The pilot is wrong on purpose: the offsets must make up for any.
    equation = Discrepancy(family, perturbation_for(family, perturbation), truth / 2, 3, w)
    means = [
        space.probabilities(truth)
        @ equation.draw(truth if at is None else at, states, ones, 150, streams.new(), 150)[0]
        for _ in range(16)
    ]
    return np.mean(means, axis=0) / (np.std(means, axis=0, ddof=1) / 4 + 1e-12)


@pytest.mark.slow_except("items-*", "*-bernoulli")
@pytest.mark.parametrize("name", PERTURBATIONS)
@pytest.mark.parametrize("model", SPACES)
def test_expected_score_is_zero_at_the_truth_and_only_there(model, name):
    build, truth = SPACES[model]
    assert np.abs(expected_score(build(), truth, PERTURBATIONS[name])).max() < 4.5
    elsewhere = np.array(truth) + 0.3 * np.arange(len(truth)) / (len(truth) - 1)
    assert np.abs(expected_score(build(), truth, PERTURBATIONS[name], at=elsewhere)).max() > 6


def test_a_stabiliser_other_than_one_is_biased_and_says_so():
    assert np.abs(expected_score(item_space(4), ITEM_TRUTH, "bernoulli", w=0.25)).max() > 6
    with pytest.warns(UserWarning, match="biases energy discrepancy away from zero"):
        result = lattices().model.fit("ed", w=0.25, seed=1, mc_tol=0.2, cov_type="none")
    assert result.params["beta"] > 1.15 * true_mle(lattices)[0][1]


@pytest.mark.parametrize("name", ["bernoulli", "grid", "block"])
def test_stratified_rows_have_the_mean_score_of_plain_rows(name, monkeypatch):
    """The plain rows are drawn here, in numpy, straight from the definition."""
    monkeypatch.setattr(sums, "_FEW_DYADS", 0)
    graph = nx.disjoint_union_all([nx.complete_graph(3), nx.path_graph(4), nx.empty_graph(18)])
    family, eta = us.ERGM(graph, "edges + triangle").spec.family, np.array([-3.0, 1.0])
    assert len(picking.find_notable(family, family.data).sites) == 2
    equation = Discrepancy(family, perturbation_for(family, name), eta, 2, 1.0)
    streams = Streams(2)
    found = [
        equation.draw(eta, family.data, np.ones(1), 20_000, streams.new(), 10_000)[0][0]
        for _ in range(12)
    ]

    rng, sites, ties = np.random.default_rng(0), family.all_sites(), family.data[0]
    n, d = 60_000, len(sites)
    if name == "bernoulli":
        stages = rng.random((n, 3, d), np.float32) < -np.expm1(-1 / d)
    else:
        stages = rng.integers(d, size=(n, 3, 1)) == np.arange(d)
    flips = np.stack([np.zeros((n, d), bool), *(stages[:, 0] ^ stages[:, j] for j in (1, 2))], 1)
    if name == "block":
        a, b = stages[:, 0], stages[:, 1]
        flips = np.stack([np.zeros((n, d), bool), a, b, a ^ b], 1)
    changes = family.shifted([ties], flips.reshape(1, -1, d)).reshape(n, -1, 2)
    shares = np.exp(changes @ eta)
    plain = -(changes * (shares / shares.sum(axis=1, keepdims=True))[..., None]).sum(axis=1)
    error = np.hypot(plain.std(axis=0) / n**0.5, np.std(found, axis=0) / 11**0.5)
    assert (np.abs(np.mean(found, axis=0) - plain.mean(axis=0)) < 4 * error).all()
    assert (np.abs(plain.mean(axis=0)) > 10 * error).all()


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (Neighborhood(lambda x: [np.ones_like(x)]), "must be symmetric"),
        (Neighborhood(lambda x: [x[:2]]), "rows of 4 zeros and ones"),
        (Deterministic(np.sum, preimage=lambda y, rng: np.zeros(4)), "does not map to"),
    ],
)
def test_a_faulty_perturbation_is_caught(own, message):
    with pytest.raises(ValueError, match=message):
        items().model.fit("ed", perturbation=own, seed=1)
