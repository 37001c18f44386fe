"""A first fit in a new process, with its imports and its compiling, beside the release."""

import os
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

import numpy as np
from released import environment
from timing import print_head, print_row, require_same

KARATE = "edges + nodematch('club') + gwesp(0.25, fixed=TRUE)"
SCRIPT = """
import networkx as nx, unnormstat as us
result = us.ERGM(nx.karate_club_graph(), {formula!r}, **{options!r}).fit(seed=1, n_jobs=1)
print(*result.params, *result.bse)
"""


class Process(NamedTuple):
    seconds: float
    has_compiled: bool
    params: np.ndarray
    bse: np.ndarray


def _fit(cache, released, formula=KARATE, **options):
    """In a new process that keeps its kernels in the folder ``cache``."""
    command = [sys.executable, "-P", "-c", SCRIPT.format(formula=formula, options=options)]
    variables = environment(released=released) | {"NUMBA_CACHE_DIR": cache}
    before = os.times()
    run = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    after = os.times()
    seconds = after.children_user + after.children_system
    seconds -= before.children_user + before.children_system
    params, bse = np.array(run.stdout.split(), float).reshape(2, -1)
    return Process(seconds, "compiling" in run.stderr, params, bse)


def _fits(released):
    fits = {}
    with tempfile.TemporaryDirectory() as cache:
        fits["Karate example, empty cache"] = [_fit(cache, released)]
        fits["Karate example"] = [_fit(cache, released) for _ in range(3)]
        formula = "gwesp(0.5, fixed=TRUE) + edges"
        fits["A new formula of the same terms"] = [_fit(cache, released, formula)]
    with tempfile.TemporaryDirectory() as cache:
        fits["With `bd(maxout=20)`, empty cache"] = [
            _fit(cache, released, constraints="bd(maxout=20)")
        ]
    return fits


def first_fits():
    ours, theirs = _fits(released=False), _fits(released=True)
    print_head("New process", "Seconds", "Release", "Ratio", "Says that it compiles")
    for title, runs in ours.items():
        new, old = runs[0], theirs[title][0]
        require_same(title, new.params, old.params, within=0.25 * old.bse)
        seconds, before = (
            statistics.median(run.seconds for run in side) for side in (runs, theirs[title])
        )
        print_row(title, seconds, before, before / seconds, new.has_compiled)
