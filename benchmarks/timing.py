"""What the benchmarks share: one thread, CPU time, medians of three seeds, and Markdown tables."""

import os
import platform
import statistics
import time
from pathlib import Path
from types import SimpleNamespace

SEEDS = [1, 2, 3]
#: The command line of ``run.py``.
OPTIONS = SimpleNamespace(only="", peers=["ergmx", "R"], limit=120.0, own_limit=None, folder=None)


def use_one_thread():
    """Call before numpy is imported. Processes started later inherit this."""
    for name in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{name}_NUM_THREADS"] = "1"


def timed(function, *arguments, clock=time.process_time, **options):
    """The seconds that a call takes, and what it returns."""
    start = clock()
    result = function(*arguments, **options)
    return clock() - start, result


def timed_runs(function, clock=time.process_time, seeds=SEEDS):
    """The median time of ``function(seed)``, and what each call returned."""
    seconds, results = zip(*(timed(function, seed, clock=clock) for seed in seeds), strict=True)
    return statistics.median(seconds), list(results)


def require_same(what, ours, theirs, within):
    """Stop unless both sides reached the same answer, since their times would say nothing."""
    import numpy as np  # only now, after use_one_thread()

    gaps = np.abs(np.asarray(ours, float) - np.asarray(theirs, float))
    assert (gaps <= within).all(), f"{what}: the answers differ by {gaps}, beyond {within}."


def median_seconds(function, clock=time.process_time):
    """The median time of ``function(seed)``."""
    return timed_runs(function, clock)[0]


def print_row(*cells):
    shown = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))


def hardware():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.processor()
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"
