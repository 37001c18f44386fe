"""A network of any size, and a fit of it on threads; start-up."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import networkx as nx
import numpy as np
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

KARATE = """
import networkx as nx, unnormstat as us
formula = "edges + nodematch('club') + gwesp(0.25, fixed=TRUE)"
print(*us.ERGM(nx.karate_club_graph(), formula).fit(seed=1, n_jobs=1).params)
"""
NEW_FORMULA = KARATE.replace("edges + nodematch('club') + gwesp(0.25", "gwesp(0.5").replace(
    'TRUE)"', 'TRUE) + edges"'
)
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


def _python(code, cache):
    """The CPU seconds of a new process, and what it wrote to stderr and to stdout."""
    before = os.times()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    run = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), run.stderr, run.stdout


def start_up():
    print_head("New process", "Seconds", "Says that it compiles")
    answers = {}
    with tempfile.TemporaryDirectory() as cache:
        for title, code, repeats in [
            ("Karate example, empty cache", KARATE, 1),
            ("Karate example", KARATE, 3),
            ("A new formula of the same terms", NEW_FORMULA, 1),
            ("`import statsmodels.api` alone", "import statsmodels.api", 3),
        ]:
            runs = [_python(code, cache) for _ in range(repeats)]
            found = np.array(runs[0][2].split(), float)
            require_same(title, found, answers.setdefault(code, found), within=0.0)
            print_row(title, statistics.median(run[0] for run in runs), "compiling" in runs[0][1])
