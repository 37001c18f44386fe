"""The kernels for many-valued sites, on a bare system whose every state can be listed."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

from tests.support.spaces import assert_drawn_from
from unnormstat._jit.decorators import implements
from unnormstat.core.errors import RunawayError
from unnormstat.core.family import Unsupported
from unnormstat.core.random import Streams
from unnormstat.estimators.ed import Discrepancy
from unnormstat.estimators.perturbations.base import perturbation_for
from unnormstat.mcmc.discrete.family import NO_SITES, DiscreteFamily
from unnormstat.mcmc.discrete.many_valued import count_value, many_valued
from unnormstat.mcmc.discrete.primitives import UNBOUNDED, log_gain, n_values
from unnormstat.perturbations import Deterministic, Neighborhood


def definition(x):
    """The sum, the number of nonzero sites, and the sum of the lesser of each two in a row."""
    return np.array([np.sum(x), np.count_nonzero(x), np.minimum(x[1:], x[:-1]).sum()], float)


@many_valued
class RowSystem(NamedTuple):
    x: np.ndarray
    summary: np.ndarray
    free: np.ndarray
    weights: np.ndarray
    eta: np.ndarray
    levels: np.ndarray


@implements(n_values, RowSystem)
def _n_values(system, site):
    return system.levels[site]


@implements(log_gain, RowSystem)
def _log_gain(system, site, value):
    x, eta = system.x, system.eta
    gain = eta[0] * (value - x[site]) + eta[1] * (min(value, 1) - min(x[site], 1))
    for other in (site - 1, site + 1):
        if 0 <= other < len(x):
            gain += eta[2] * (min(value, x[other]) - min(x[site], x[other]))
    return gain


@implements(count_value, RowSystem)
def _count_value(system, site, value):
    x, summary = system.x, system.summary
    summary[0] += value - x[site]
    summary[1] += min(value, 1) - min(x[site], 1)
    for other in (site - 1, site + 1):
        if 0 <= other < len(x):
            summary[2] += min(value, x[other]) - min(x[site], x[other])


class RowFamily(DiscreteFamily):
    def __init__(self, levels, data):
        self.levels, self.data, self.unobserved = np.array(levels), np.array(data), {}
        self.n_sites = self.sweep_size = len(levels)
        self.n_levels, self.dependent = max(levels), np.array([False, False, True])

    def levels_at(self, sites):
        return self.levels[sites]

    def with_data(self, data, unobserved):
        return RowFamily(self.levels, data)

    def empty_summary(self):
        return np.zeros(3)

    def system(self, eta, free=NO_SITES):
        x = np.zeros(self.n_sites, np.int64)
        return RowSystem(x, np.zeros(3), free, np.zeros(self.n_levels), eta, self.levels)


def space(name):
    """A family whose data are all the states that matter, the truth, and each state's chance."""
    levels, truth = {
        "bounded": ([3, 2, 4], np.array([-0.3, 0.4, 0.6])),
        "counts": ([UNBOUNDED] * 2, np.array([-1.1, -0.6, 0.9])),
    }[name]
    states = np.array(list(product(*(range(count or 20) for count in levels))))
    chances = special.softmax([definition(x) @ truth for x in states])
    return RowFamily(levels, states), truth, chances


@pytest.mark.parametrize("sampler", ["auto", "metropolis"])
@pytest.mark.parametrize("name", ["bounded", "counts"])
def test_chains_reach_the_enumerated_distribution(name, sampler):
    family, truth, chances = space(name)
    expected = {}
    for x, chance in zip(family.data, chances, strict=True):
        expected[tuple(definition(x))] = expected.get(tuple(definition(x)), 0.0) + chance
    chain = family.chain(truth, family.data[0], Streams(1).new(), sampler=sampler)
    chain.run(out := np.empty((10_000, 3)), 80)
    assert_drawn_from([tuple(row) for row in out], expected)
    np.testing.assert_array_equal(out[-1], definition(chain.state()))


def test_enumeration_visits_each_state_once_from_any_start():
    family, truth, _ = space("bounded")
    found = family.enumerated(family.data[7], family.all_sites())
    assert sorted(map(tuple, found)) == sorted(tuple(definition(x)) for x in family.data)
    log_z = special.logsumexp(found @ truth)
    assert family.exact().log_partition.evaluate(truth)[0] == pytest.approx(log_z)


@pytest.mark.parametrize("name", ["bounded", "counts"])
def test_pseudo_likelihood_is_the_product_of_the_conditionals(name):
    family, truth, chances = space(name)
    states, wanted = family.data[[1, 5, 22]], 0.0
    for x, site in product(states, range(family.n_sites)):
        others = np.repeat(x[None], family.levels[site] or 200, axis=0)
        others[:, site] = np.arange(len(others))
        wanted += special.log_softmax([definition(y) @ truth for y in others])[x[site]]
    objective = family.pseudo_likelihood(states).covering(truth)
    assert objective.evaluate(truth)[0] == pytest.approx(wanted, abs=1e-10)
    scores = family.pseudo_likelihood(family.data).covering(truth).scores(truth)
    np.testing.assert_allclose(chances @ scores, 0.0, atol=1e-6)


def test_a_sum_over_counts_widens_until_it_is_exact_and_refuses_to_diverge():
    family = RowFamily([UNBOUNDED] * 2, [[0, 1]])
    found = family.independent_log_partition(np.array([-0.05, 0.0, 0.0]))
    assert found == pytest.approx(-2 * np.log(-np.expm1(-0.05)), abs=1e-10)
    with pytest.raises(RunawayError, match="no finite normalising constant"):
        family.independent_log_partition(np.array([0.01, 0.0, 0.0]))


def one_step_up_or_down(x):
    steps = np.vstack([x + np.eye(3, dtype=int), x - np.eye(3, dtype=int)])
    return steps[((steps >= 0) & (steps < [3, 2, 4])).all(axis=1)]


LISTING = ["block", "pool", "grad_bernoulli", "grad_grid"]
OWN = [Neighborhood(one_step_up_or_down), Deterministic(lambda x: x[0])]


@pytest.mark.slow_except("*-bernoulli", "bounded-grid")
@pytest.mark.parametrize(
    ("name", "perturbation"),
    [
        *product(["bounded", "counts"], ["bernoulli", "grid", "gibbs"]),
        *product(["bounded"], LISTING + OWN),
    ],
    ids=lambda part: getattr(part, "name", part),
)
def test_each_perturbations_expected_score_is_zero_at_the_truth_alone(name, perturbation):
    family, truth, chances = space(name)
    equation = Discrepancy(family, perturbation_for(family, perturbation), truth / 2, 3, 1.0)
    streams, is_likely = Streams(1), chances > 1e-7

    def mean_score(eta):
        means = [
            chances[is_likely]
            @ equation.draw(
                eta, family.data[is_likely], np.ones(is_likely.sum()), 80, streams.new(), 80
            )[0]
            for _ in range(16)
        ]
        return np.mean(means, axis=0) / (np.std(means, axis=0, ddof=1) / 4 + 1e-12)

    assert np.abs(mean_score(truth)).max() < 5
    assert np.abs(mean_score(truth - [0.0, 0.3, 0.6])).max() > 6


@pytest.mark.parametrize("perturbation", LISTING)
def test_perturbations_that_list_a_sites_values_refuse_counts(perturbation):
    with pytest.raises(Unsupported, match=perturbation):
        perturbation_for(space("counts")[0], perturbation)


@pytest.mark.parametrize("name", ["bounded", "counts"])
def test_simple_noise_is_drawn_with_its_own_density(name):
    family = space(name)[0]
    noise = family.with_data(family.data[[1, 2, 22]], {}).simple_noise()
    chances = np.exp(noise.log_density(family.data))
    assert chances.sum() == pytest.approx(1.0)
    expected = dict(zip(map(tuple, family.data), chances, strict=True))
    assert_drawn_from(list(map(tuple, noise.sample(5000, np.random.default_rng(0)))), expected)
