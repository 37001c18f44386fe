"""A network of any size, and a fit of it on threads."""

import time

import networkx as nx
import numpy as np
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

FORMULA = "edges + nodematch('group') + gwesp(0.25, fixed=TRUE)"


def network_truth(n):
    return [np.log(1.2 / n), 1.5, np.log(n) / 3 - 1.15]


def network(n):
    """A network drawn from the model, with a mean degree of about 3 at any size."""
    graph = nx.gnm_random_graph(n, 3 * n // 2, seed=0)
    nx.set_node_attributes(graph, {node: node % 4 for node in graph}, "group")
    return us.ERGM(graph, FORMULA).simulate(network_truth(n), seed=0, burnin=60, thin=1)[0]


def threads(n=3000):
    model = us.ERGM(network(n), FORMULA)
    model.fit(seed=0, mc_tol=0.5)

    def fits(n_jobs):
        return timed_runs(
            lambda seed: model.fit(seed=seed, n_jobs=n_jobs).params, time.perf_counter
        )

    (one, on_one), (two, on_two) = fits(1), fits(2)
    require_same("One thread and two", on_one, on_two, within=0.0)
    print_head(f"{n:,}-node fit", "One thread (s)", "Two (s)", "Ratio")
    print_row("Wall time", one, two, one / two)
