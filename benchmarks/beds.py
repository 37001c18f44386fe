"""The calibration's test beds. Each gives a model, its true parameters and the methods to try."""

from functools import partial

import networkx as nx
import numpy as np
from scipy.special import softmax

import unnormstat as us

METHODS = {
    "mple": {"method": "mple"},
    "mcmcmle": {"method": "mcmcmle"},
    "nce": {"method": "nce"},
    "cd": {"method": "cd"},
    "ed bernoulli": {"method": "ed", "perturbation": "bernoulli"},
    "ed gibbs": {"method": "ed", "perturbation": "gibbs"},
}
MAIN_METHODS = {label: options for label, options in METHODS.items() if label != "ed gibbs"}


def _observed(build, template, params, methods=METHODS):
    """The model on data drawn at ``params``, where its chains then start."""
    model = build(build(template).simulate(params, seed=0, n=len(template)))
    return model, params, methods


def items():
    rng = np.random.default_rng(0)
    params = np.r_[rng.normal(0, 0.2, 8), rng.normal(0, 0.25, 28)]
    return _observed(lambda x: us.PairwiseIsing(x, coding="pm1"), np.zeros((1000, 8)), params)


def lattices(count, side, params):
    return _observed(us.Ising, np.zeros((count, side, side)), params)


def graph():
    start = nx.gnm_random_graph(64, 128, seed=0)
    nx.set_node_attributes(start, {node: node % 2 for node in start}, "group")
    formula = "edges + nodematch('group') + gwesp(0.5, fixed=TRUE)"
    return _observed(lambda graphs: us.ERGM(graphs[0], formula), [start], [-4.05, 0.8, 0.8])


def valued():
    """Counts on a directed network, with extra zeros and reciprocity."""
    start = nx.empty_graph(20, nx.DiGraph)
    nx.set_node_attributes(start, {node: node % 2 for node in start}, "group")
    formula, options = "sum + nonzero + nodematch('group') + mutual", {"response": "weight"}
    return _observed(
        lambda graphs: us.ERGM(graphs[0], formula, reference="Poisson", **options),
        [start],
        [-0.1, -1.0, 0.3, 0.6],
        MAIN_METHODS,
    )


def potts():
    template = np.arange(20 * 20).reshape(1, 20, 20) % 3
    return _observed(us.Potts, template, [0.1, -0.1, 0.6], MAIN_METHODS)


def ordinal():
    """Four items of four levels, whose thresholds keep every level common."""
    couplings = np.array([0.3, 0.2, 0.0, 0.25, -0.15, 0.2])
    pulls = np.bincount(np.ravel(np.triu_indices(4, 1)), np.tile(couplings, 2))
    thresholds = [0.4, 0.4, 0.0] - 1.5 * np.outer(pulls, [1, 2, 3])
    template = np.tile(np.arange(400)[:, None] % 4, 4)
    return _observed(us.PairwisePotts, template, np.r_[thresholds.ravel(), couplings], MAIN_METHODS)


def symptoms(field, coupling, rows, rng):
    """Eight items with equal fields and couplings, drawn by enumeration; and that coupling."""
    states = (np.arange(256)[:, None] >> np.arange(8)) & 1
    on = states.sum(axis=1)
    chances = softmax(field * on + coupling * on * (on - 1) / 2)
    return states[rng.choice(256, rows, p=chances)], coupling


SMALL_BEDS = {"common": partial(symptoms, -2.0, 0.5), "sparse": partial(symptoms, -3.5, 1.0)}
BEDS = {
    "items": items,
    "lattice": lambda: lattices(1, 32, [0.05, 0.6]),
    "graph": graph,
    "valued": valued,
    "potts": potts,
    "ordinal": ordinal,
    "ten lattices": lambda: lattices(10, 8, [0.05, 0.6]),
    "near-critical": lambda: lattices(1, 32, [0.0, 0.8]),
}
