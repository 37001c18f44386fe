"""Models of several levels beside their binary peers. Each large job has a process of its own."""

import numpy as np
import pandas as pd
from released import in_new_process
from spins import binary_items
from timing import print_head, print_row, require_same, timed

import unnormstat as us

# By the number of levels. Both couplings are 68% of the critical one.
FIELD_TRUTH = {2: [0.05, 0.6], 4: [0.05, 0.05, 0.05, 0.75]}


def likert_items(n_items=25, n_rows=2800):
    """Six-level items in scales of five, whose items correlate by about 0.5. With the truth."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(n_items, 1)
    is_within = first // 5 == second // 5
    couplings = np.where(is_within, 0.1, 0.0) + rng.normal(0, np.where(is_within, 0.04, 0.01))
    pulls = np.bincount(first, couplings, n_items) + np.bincount(second, couplings, n_items)
    levels = np.arange(1, 6)
    thresholds = 0.12 * levels * (5 - levels) - 2.5 * np.outer(pulls, levels)
    truth = np.r_[thresholds.ravel(), couplings]
    blank = pd.DataFrame(np.tile(np.arange(12)[:, None] % 6, n_items)).add_prefix("q")
    return us.PairwisePotts(blank).simulate(truth, n_rows, seed=0), truth


def field(n_levels, side):
    model = us.Ising if n_levels == 2 else us.Potts
    blank = model(np.arange(side**2).reshape(side, side) % n_levels)
    return model(blank.simulate(FIELD_TRUTH[n_levels], seed=0, burnin=100, thin=1)[0])


def _measure(kind, size):
    """A small fit compiles the kernels first."""
    if kind == "binary items":
        data, truth = binary_items()
        small, model = us.PairwiseIsing(data.iloc[:, :8]), us.PairwiseIsing(data.iloc[:, :size])
    elif kind == "ordinal items":
        data, truth = likert_items(size)
        small, model = us.PairwisePotts(data.iloc[:, :4]), us.PairwisePotts(data)
    else:
        small, model, truth = field(int(kind), 64), field(int(kind), size), FIELD_TRUTH[int(kind)]
    small.fit("mcmcmle", seed=1, mc_tol=0.3, n_jobs=1)
    seconds, result = timed(model.fit, seed=1, n_jobs=1)
    assert result.converged, f"The fit of {kind} {size} did not converge."
    errors = np.abs(result.params - truth) / result.bse
    facts = {"coverage": float(np.mean(errors < 1.96)), "largest z": float(errors.max())}
    return {"seconds": seconds, **facts}


def _in_new_process(kind, size):
    found, peak = in_new_process(_measure, kind, size)
    return found | {"GB": peak}


def ordinal_items():
    print_head("MLE with its errors", "Seconds", "Peak GB", "Coverage", "× the binary time")
    binary = _in_new_process("binary items", 100)
    for title, found in [
        ("100 binary items, 5,000 rows", binary),
        ("25 six-level items, 2,800 rows", _in_new_process("ordinal items", 25)),
    ]:
        ratio = found["seconds"] / binary["seconds"]
        print_row(title, found["seconds"], found["GB"], found["coverage"], ratio)
        require_same(f"{title}: coverage of the truth", found["coverage"], 0.95, within=0.05)


def potts_fields(side=512):
    print_head("MLE", "Seconds", "Peak GB", "× the binary time")
    binary = None
    for n_levels, n in [(2, side), (4, side // 2), (4, side), (4, 2 * side)]:
        title, found = f"{n_levels} levels, {n}×{n}", _in_new_process(str(n_levels), n)
        binary = binary or found
        print_row(title, found["seconds"], found["GB"], found["seconds"] / binary["seconds"])
        require_same(f"{title}, in standard errors from the truth", found["largest z"], 0, within=5)
