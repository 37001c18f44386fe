"""The MLE of binary items, with its errors, beside the release. Each fit has its own process."""

import statistics

import numpy as np
from released import in_new_process
from spins import binary_items
from timing import SEEDS, print_head, print_row, require_same, timed

import unnormstat as us

#: Items and rows.
SIZES = ((100, 5000), (25, 20_000))


def _warm_up(data):
    """Compile the kernels, or load them. Past 1,000 parameters a fit takes some further ones."""
    us.PairwiseIsing(data.iloc[:2000, :46]).fit("mcmcmle", seed=0, mc_tol=1.0, n_jobs=1)


def _fit(data, seed):
    us.PairwiseIsing(data.iloc[:2000, :8]).fit("mcmcmle", seed=0, mc_tol=0.3, n_jobs=1)
    seconds, result = timed(us.PairwiseIsing(data).fit, "mcmcmle", seed=seed, n_jobs=1)
    assert result.converged, f"The fit of {data.shape[1]} items did not converge."
    return seconds, np.array([result.params, result.bse, result.mcse])


def _measure(data, seeds, *, released):
    """The median seconds, the largest peak in GB, and the first seed's answer."""
    in_new_process(_warm_up, data, released=released)
    runs = [in_new_process(_fit, data, seed, released=released) for seed in seeds]
    fits, peaks = zip(*runs, strict=True)
    return statistics.median(seconds for seconds, _ in fits), max(peaks), fits[0][1]


def fits(sizes=SIZES):
    print_head("MLE with its errors", "Seconds", "Peak GB", "Release (s)", "Release (GB)", "Ratio")
    for n_items, n_rows in sizes:
        title, data = f"{n_items} items, {n_rows:,} rows", binary_items(n_items, n_rows)[0]
        seconds, peak, (params, bse, mcse) = _measure(data, SEEDS, released=False)
        # One seed, because each takes minutes.
        before, old_peak, (old, old_bse, old_mcse) = _measure(data, [0], released=True)
        print_row(title, seconds, peak, before, old_peak, before / seconds)
        require_same(f"{title}: estimates", params, old, within=5.5 * np.hypot(mcse, old_mcse))
        require_same(f"{title}: standard errors", bse / old_bse, 1.0, within=0.1)
