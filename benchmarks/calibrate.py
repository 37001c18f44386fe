"""Measure the coverage of 95% intervals, and check reported Monte Carlo errors.

    python benchmarks/calibrate.py coverage [BED ...] [--replicates 200] [--methods M ...]
    python benchmarks/calibrate.py mcse [BED ...] [--replicates 200] [--methods M ...]

Prints Markdown tables for docs/calibration.md. This takes too long for CI.
"""

import argparse
import warnings
from contextlib import suppress

import numpy as np
from beds import BEDS, ONLY
from joblib import Parallel, delayed
from timing import hardware, print_head, print_row

import unnormstat as us

METHODS = "mle", "nce", "mple", "cd", "ed"
MC_TOL = 0.1


def outcomes(draw, truth, options, methods, replicate):
    """By method: the share of intervals that cover, squared errors, and a joint test's verdict."""
    warnings.simplefilter("ignore")
    found = np.full((len(methods), 2 + len(truth)), np.nan)
    try:
        model = draw(np.random.default_rng([2026, replicate]))
    except us.DataError:  # an item that nobody has
        return found
    for k, method in enumerate(methods):
        # A fit that finds no estimate, or a joint test that is refused, stays NaN.
        with suppress(us.EstimationError, ValueError):
            fit = model.fit(method, seed=replicate, mc_tol=MC_TOL, n_jobs=1, **options)
            low, high = fit.conf_int().to_numpy().T
            found[k, 0] = np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])
            found[k, 2:] = (fit.params - truth) ** 2
            # Of items, all the couplings; otherwise all the parameters.
            tested = np.char.find(model.param_names, "h[") != 0
            found[k, 1] = fit.wald_test((np.eye(len(truth))[tested], truth[tested])).pvalue < 0.05
    return found


def coverage(beds, replicates, methods):
    """Each cell has the mean coverage and, in brackets, the efficiency beside the first method."""
    print_head("Bed", "Fitted", *methods, "Joint tests that reject")
    for bed in beds:
        draw, truth, options = BEDS[bed]()
        tried = [method for method in methods if method in ONLY.get(bed, methods)]
        jobs = (
            delayed(outcomes)(draw, np.asarray(truth), options, tried, k) for k in range(replicates)
        )
        found = np.array(Parallel(-1)(jobs))
        covered, rejected = np.nanmean(found[..., :2], axis=0).T
        squared = found[np.isfinite(found[..., 2:]).all(axis=(1, 2)), :, 2:].mean(axis=0)
        efficiency = (squared[0] / squared).mean(axis=1)
        cells = {
            m: f"{c:.3f} ({e:.2f})" for m, c, e in zip(tried, covered, efficiency, strict=True)
        }
        cells[tried[0]] = f"{covered[0]:.3f}"
        fitted, tests = np.isfinite(found[..., :2]).sum(axis=0).T
        rates = " / ".join(
            f"{rate:.1%}" if 2 * made > fitted.min() else "–"
            for rate, made in zip(rejected, tests, strict=True)
        )
        print_row(bed, fitted.min(), *(cells.get(method, "") for method in methods), rates)


def one_fit(model, method, seed):
    warnings.simplefilter("ignore")
    result = model.fit(method, seed=seed, mc_tol=MC_TOL, cov_type="none", n_jobs=1)
    return result.params.to_numpy(), result.mcse.to_numpy()


def mcse(beds, seeds, methods):
    print_head("Bed", "Method", "Spread over seeds ÷ reported mcse (least to most)")
    for bed in beds:
        model = BEDS[bed]()[0](np.random.default_rng(2026))
        for method in (m for m in methods if m != "mple" and m in ONLY.get(bed, methods)):
            fits = Parallel(-1)(delayed(one_fit)(model, method, seed) for seed in range(seeds))
            estimates, errors = np.swapaxes(fits, 0, 1)
            ratios = estimates.std(axis=0, ddof=1) / errors.mean(axis=0)
            print_row(bed, method, f"{np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}")


if __name__ == "__main__":
    checks = {"coverage": coverage, "mcse": mcse}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("beds", nargs="*", help=f"any of: {', '.join(BEDS)}")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    print(hardware())
    checks[arguments.check](arguments.beds or BEDS, arguments.replicates, arguments.methods)
