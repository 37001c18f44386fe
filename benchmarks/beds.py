"""The calibration's test beds.

Each gives a function from a random generator to a model of fresh data, the parameters that its
fits estimate, and the options for ``fit``.
"""

from functools import partial

import networkx as nx
import numpy as np
from scipy import stats
from scipy.special import expit, softmax

import unnormstat as us


def _simulated(build, template, params, **options):
    """Draws from the model itself, whose chains start from data drawn at ``params``."""
    source = build(build(template).simulate(params, seed=0, n=len(template)))

    def draw(rng):
        return build(source.simulate(params, n=len(template), seed=rng, **options))

    return draw, params, {}


def _patterns(n_items):
    return (np.arange(2**n_items)[:, None] >> np.arange(n_items)) & 1


def symptoms(field, coupling, rows):
    """Eight items with equal fields and couplings, drawn by enumeration."""
    states = _patterns(8)
    on = states.sum(axis=1)
    chances = softmax(field * on + coupling * on * (on - 1) / 2)

    def draw(rng):
        return us.PairwiseIsing(states[rng.choice(len(states), rows, p=chances)])

    return draw, np.repeat([field, coupling], [8, 28]), {}


def ordinal():
    """Four items of four levels, whose thresholds keep every level common."""
    couplings = np.array([0.3, 0.2, 0.0, 0.25, -0.15, 0.2])
    pulls = np.bincount(np.ravel(np.triu_indices(4, 1)), np.tile(couplings, 2))
    thresholds = [0.4, 0.4, 0.0] - 1.5 * np.outer(pulls, [1, 2, 3])
    template = np.tile(np.arange(400)[:, None] % 4, 4)
    return _simulated(us.PairwisePotts, template, np.r_[thresholds.ravel(), couplings])


def lattice(params):
    return _simulated(us.Ising, np.eye(32)[None], params, sampler="cluster", burnin=200, thin=1)


def _in_two_groups(graph):
    nx.set_node_attributes(graph, {node: node % 2 for node in graph}, "group")
    return graph


_CLUSTERED = "edges + nodematch('group') + gwesp(0.5, fixed=TRUE)"


def network():
    start = _in_two_groups(nx.gnm_random_graph(64, 128, seed=0))
    return _simulated(lambda graphs: us.ERGM(graphs[0], _CLUSTERED), [start], [-4.05, 0.8, 0.8])


def needless_taper():
    """The free model is true, and the tapered one is fitted."""
    free, params, _ = network()
    return lambda rng: us.ERGM(free(rng).endog, _CLUSTERED, taper=2), params, {}


def tapered():
    """The tapered fit of a degenerate model is true. Each fit is centred on its own data."""
    build = partial(us.ERGM, formula="edges + triangle", taper=2)
    truth = build(nx.watts_strogatz_graph(80, 4, 0.45, seed=0)).fit(seed=0, mc_tol=0.02)
    return lambda rng: build(truth.simulate(seed=rng)[0]), truth.params, {}


def valued():
    """Counts on a directed network, with extra zeros and reciprocity."""
    formula, options = "sum + nonzero + nodematch('group') + mutual", {"response": "weight"}
    return _simulated(
        lambda graphs: us.ERGM(graphs[0], formula, reference="Poisson", **options),
        [_in_two_groups(nx.empty_graph(20, nx.DiGraph))],
        [-0.1, -1.0, 0.3, 0.6],
    )


def _of_gamma(x):
    return np.log(x[0]), x[0]


def gamma():
    def draw(rng):
        return us.ExponentialFamily(rng.gamma(6, 0.5, 200), _of_gamma, support="positive")

    return draw, [5.0, -2.0], {}


def _of_chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


def clustered():
    """A chain is fitted to a Rasch model, which couples every pair of items, in 100 clusters."""
    states, ease, groups = _patterns(6), np.linspace(-0.8, 0.8, 6), np.arange(1000) % 100
    population = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    chances = expit(population[:, None, None] + ease)
    shares = np.where(states, chances, 1 - chances).prod(axis=2).mean(axis=0)
    whole = us.ExponentialFamily(states, _of_chain, weights=shares, weight_type="sampling")

    def draw(rng):
        abilities = np.sqrt(0.5) * (rng.normal(size=100)[groups] + rng.normal(size=1000))
        answers = rng.random((1000, 6)) < expit(abilities[:, None] + ease)
        return us.ExponentialFamily(answers, _of_chain)

    return draw, whole.fit().params, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


BEDS = {
    **{f"items-{rows}": partial(symptoms, -2.0, 0.5, rows) for rows in (100, 150, 300)},
    "sparse-items": partial(symptoms, -3.5, 1.0, 150),
    "ordinal": ordinal,
    "lattice": partial(lattice, [0.05, 0.6]),
    "near-critical": partial(lattice, [0.0, 0.8]),
    "network": network,
    "tapered": tapered,
    "needless-taper": needless_taper,
    "valued": valued,
    "gamma": gamma,
    "clustered": clustered,
}
#: The methods of the beds that do not try them all.
ONLY = dict.fromkeys(["tapered", "needless-taper", "clustered"], ("mle",))
ONLY["near-critical"] = ("mle", "mple")
ONLY["gamma"] = ("mle", "nce", "cd", "ed")
