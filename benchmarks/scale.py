"""Threads, start-up, and how time and memory grow. Each large job runs in a process of its own."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import networkx as nx
import numpy as np
from timing import median_seconds, print_head, print_row, timed

import unnormstat as us

KARATE = """
import networkx as nx, unnormstat as us
formula = "edges + nodematch('club') + gwesp(0.25, fixed=TRUE)"
us.ERGM(nx.karate_club_graph(), formula).fit(seed=1, n_jobs=1)
"""
NEW_FORMULA = KARATE.replace("edges + nodematch('club') + gwesp(0.25", "gwesp(0.5").replace(
    'TRUE)"', 'TRUE) + edges"'
)
FORMULA = "edges + nodematch('group') + gwesp(0.25, fixed=TRUE)"


def network(n):
    """A network drawn from the model, with a mean degree of about 3 at any size."""
    graph = nx.gnm_random_graph(n, 3 * n // 2, seed=0)
    nx.set_node_attributes(graph, {node: node % 4 for node in graph}, "group")
    params = [np.log(1.2 / n), 1.5, np.log(n) / 3 - 1.15]
    return us.ERGM(graph, FORMULA).simulate(params, seed=0, burnin=60, thin=1)[0]


def lattice(side):
    return us.Ising(np.eye(side, dtype=np.int8)).simulate([0.05, 0.6], seed=0, burnin=100, thin=1)[
        0
    ]


def threads():
    model, found = us.ERGM(network(3000), FORMULA), {}
    model.fit(seed=0, mc_tol=0.5)

    def fit(seed, n_jobs):
        found[seed, n_jobs] = model.fit(seed=seed, n_jobs=n_jobs).params.tolist()

    one, two = (median_seconds(lambda s, k=k: fit(s, k), time.perf_counter) for k in (1, 2))
    print_head("3,000-node fit", "One thread (s)", "Two (s)", "Ratio", "Same result")
    print_row("Wall time", one, two, one / two, all(found[s, 1] == found[s, 2] for s, _ in found))


def _python(code, cache):
    """The CPU seconds of a new process, and what it wrote to stderr."""
    before = os.times()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    run = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), run.stderr


def start_up():
    print_head("New process", "Seconds", "Says that it compiles")
    with tempfile.TemporaryDirectory() as cache:
        for title, code, repeats in [
            ("Karate example, empty cache", KARATE, 1),
            ("Karate example", KARATE, 3),
            ("A new formula of the same terms", NEW_FORMULA, 1),
            ("`import statsmodels.api` alone", "import statsmodels.api", 3),
        ]:
            runs = [_python(code, cache) for _ in range(repeats)]
            print_row(title, statistics.median(t for t, _ in runs), "compiling" in runs[0][1])


def _measure(kind, size):
    """In a process of its own: a fit's seconds, and the process's peak memory in GB."""
    facts = {}
    if kind == "items":
        from spins import hundred_items

        data, truth = hundred_items()
        seconds, result = timed(us.PairwiseIsing(data).fit, seed=1, clock=time.perf_counter)
        facts["coverage"] = float(np.mean(np.abs(result.params - truth) < 1.96 * result.bse))
    else:
        make, build = (
            (network, lambda g: us.ERGM(g, FORMULA)) if kind == "network" else (lattice, us.Ising)
        )
        build(make(100)).fit(seed=1, mc_tol=0.5)
        data = make(size)
        seconds, result = timed(lambda: build(data).fit(seed=1, n_jobs=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return {"seconds": seconds, "GB": gigabytes, "converged": result.converged, **facts}


def _in_new_process(kind, size, environment=None):
    command = [sys.executable, __file__, kind, str(size)]
    return json.loads(subprocess.check_output(command, env=environment))


def growth():
    print_head("MLE", "Seconds", "Peak GB", "× time", "× memory")
    for kind, sizes in [("network", (10_000, 100_000)), ("lattice", (648, 2048))]:
        small, large = (_in_new_process(kind, size) for size in sizes)
        titles = [f"{s:,} nodes" if kind == "network" else f"{s}×{s} lattice" for s in sizes]
        print_row(titles[0], small["seconds"], small["GB"], "", "")
        ratios = (large[key] / small[key] for key in ("seconds", "GB"))
        print_row(titles[1], large["seconds"], large["GB"], *ratios)


def hundred_item_mle():
    everything = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    found = _in_new_process("items", 100, everything)
    print_head("100 items, 5,000 rows", "Wall seconds", "Peak GB", "Coverage")
    print_row("MLE with its errors", found["seconds"], found["GB"], found["coverage"])


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
