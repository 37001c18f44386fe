"""Fits of binary items: wide tables, spikes, covariates, and the eLasso with missing answers."""

import os
import statistics

import numpy as np
import pandas as pd
from released import in_new_process
from scipy import stats
from spins import binary_items
from timing import SEEDS, print_head, print_row, require_same, timed, timed_runs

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


def spikes():
    """A long, sparse table beside the 100 simulated items. Set SPIKES to its file, of 0s and 1s."""
    if not (path := os.environ.get("SPIKES")):
        print("\nSpikes: skipped. Set SPIKES to a CSV file with a column for each neuron.")
        return
    data, yardstick = pd.read_csv(path), binary_items()[0]
    print_head("MLE with its errors", "Seconds", "× 100 simulated items", "Worst rate, in errors")
    _warm_up(yardstick)
    us.PairwiseIsing(data[:2000]).fit(ridge=1, seed=0, mc_tol=1.0, n_jobs=1)
    usual = _fit(yardstick, 1)[0]
    seconds, result = timed(us.PairwiseIsing(data).fit, ridge=1, seed=1, n_jobs=1)
    assert result.converged, "The fit of the spikes did not converge."
    # Ten times the rows add a tenth to the variance of a rate.
    misses = (result.simulate(10 * len(data), seed=2).mean() - data.mean()) / data.sem()
    title = f"{data.shape[1]} neurons, {len(data):,} bins, ridge=1"
    print_row(title, seconds, seconds / usual, float(misses.abs().max()))
    require_same("Firing rates, in standard errors", misses, 0.0, within=1.5)


def covariates():
    """What one covariate, with another value in every row, adds to the time of a fit."""
    for n_rows in (2800, 20_000):
        _with_covariate(25, n_rows)


def _with_covariate(n_items, n_rows):
    data, truth = binary_items(n_items, n_rows)
    exog = {"age": np.random.default_rng(1).normal(size=n_rows)}
    effects = np.resize([0.3, 0.0, -0.3], n_items)
    shifted = us.PairwiseIsing(data, exog=exog).simulate(np.r_[truth, effects], seed=1)[0]
    cases = [(data, None, truth), (shifted, exog, np.r_[truth, effects])]
    print_head(f"{n_items} items, {n_rows:,} rows", "Plain (s)", "One covariate (s)", "Ratio")
    for method in ("mle", "mple"):
        times = []
        for table, given, wanted in cases:

            def fit(seed, table=table, given=given, method=method):
                return us.PairwiseIsing(table, exog=given).fit(method, seed=seed, n_jobs=1)

            fit(0)
            seconds, (result, *_) = timed_runs(fit)
            coverage = np.mean(np.abs(result.params - wanted) < 1.96 * result.bse)
            require_same(f"{method}: coverage of the truth", coverage, 0.95, within=0.05)
            times.append(seconds)
        print_row(method, *times, times[1] / times[0])


def missing_answers(replicates=20, n_items=15, n_rows=1000):
    """How well the eLasso finds the graph from all rows, and from just the complete ones."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(n_items, 1)
    blank = us.PairwiseIsing(pd.DataFrame(np.eye(n_items, dtype=int)))
    scores = {}
    for seed in range(replicates):
        sizes = rng.uniform(0.4, 1.2, len(first)) * rng.choice([1, 1, 1, -1], len(first))
        truth = sizes * (rng.random(len(first)) < 0.2)
        pulls = np.bincount(first, truth, n_items) + np.bincount(second, truth, n_items)
        data = blank.simulate(
            np.r_[rng.normal(-0.3, 0.3, n_items) - pulls / 2, truth], n_rows, seed=seed
        )
        # The first item is always answered, and decides how often the others are skipped.
        by_first = np.outer(np.where(data[0], 0.16, 0.02), np.arange(n_items) > 0)
        for title, chance in {"1%": 0.01, "5%": 0.05, "2% or 16%, by an item": by_first}.items():
            gappy = data.mask(rng.random(data.shape) < chance)
            for rows, missing in {"all": "likelihood", "complete": "drop"}.items():
                fit = us.PairwiseIsing(gappy, missing=missing).fit_regularized(seed=seed, n_jobs=1)
                found = fit.params.to_numpy()[n_items:]
                is_right, is_edge = (found != 0) == (truth != 0), truth != 0
                row = is_right[is_edge].mean(), is_right[~is_edge].mean(), (~is_right).sum()
                rmse = np.sqrt(np.mean((found - truth) ** 2))
                scores.setdefault((title, rows), []).append([fit.nobs, *row, rmse])
    print_head(
        "Missing", "Rows", "Their number", "Sensitivity", "Specificity", "Wrong pairs", "RMSE"
    )
    for (title, rows), found in scores.items():
        count, *means = np.mean(found, axis=0)
        print_row(title, rows, round(count), *means)
    for title in {title for title, _ in scores}:
        excess = np.subtract(scores[title, "all"], scores[title, "complete"])[:, 3]
        assert excess.mean() <= 2 * stats.sem(excess), f"{title}: the complete rows do better."
