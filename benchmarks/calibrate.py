"""Measure the coverage of 95% intervals, and check reported Monte Carlo errors.

    python benchmarks/calibrate.py coverage [--replicates 1000] [BED ...] [--methods M ...]
    python benchmarks/calibrate.py small [--replicates 400] [BED ...] [--methods M ...]
    python benchmarks/calibrate.py robust [--replicates 1000] [BED ...]
    python benchmarks/calibrate.py mcse [--replicates 100] [BED ...] [--methods M ...]

Prints Markdown tables for docs/calibration.md. This takes too long for CI.
"""

import argparse
import itertools
import warnings
from contextlib import suppress

import numpy as np
from beds import BEDS, SMALL_BEDS
from continuous_beds import BEDS as CONTINUOUS_BEDS
from joblib import Parallel, delayed
from robust_beds import BEDS as ROBUST_BEDS
from timing import print_head, print_row

import unnormstat as us

MC_TOL = 0.1
# With more parameters than this, a bed's figures are pooled over them.
MAX_SHOWN = 4
PERTURBATIONS = ("grid", "block", "pool", "grad_grid", "grad_bernoulli")
# The beds on which Monte Carlo errors are checked, with the methods that each adds to its own.
MCSE_BEDS = {
    "ten lattices": {
        "cd persistent": {"method": "cd", "persistent": True},
        **{f"ed {name}": {"method": "ed", "perturbation": name} for name in PERTURBATIONS},
    },
    "graph": {},
    "items": {"nce bernoulli": {"method": "nce", "noise": "bernoulli"}},
    "gaussian": {},
}


def joined(values, digits):
    shown = [np.mean(values)] if len(values) > MAX_SHOWN else values
    return " / ".join(f"{value:.{digits}f}" for value in shown)


def load(bed):
    return BEDS[bed]() if bed in BEDS else CONTINUOUS_BEDS[bed]


def chosen(methods, labels):
    """Those with these labels, or all. The MLE stays, since efficiency is measured against it."""
    return {k: given for k, given in methods.items() if not labels or k in ("mcmcmle", *labels)}


def coverage(beds, replicates, labels):
    print_head("Bed", "Method", "Coverage", "Efficiency", "Failures")
    for bed in beds:
        model, params, methods = load(bed)
        plans = {
            label: {"method": label, **given, "mc_tol": MC_TOL}
            for label, given in chosen(methods, labels).items()
        }
        study = model.study(params, plans, replicates=replicates, seed=2026)
        squared = study.table["rmse"] ** 2
        for label in plans:
            rows, efficiency = study.table.loc[label], squared["mcmcmle"] / squared[label]
            print_row(
                bed,
                label,
                joined(rows["coverage"], 3),
                joined(efficiency, 2),
                rows["failures"].max(),
            )
        for note in study._notes():
            print(f"<!-- {bed}, {note} -->")


def covers(draw, truth, recipes, replicate):
    """For each recipe and parameter, whether the interval holds the truth; NaN if there is none."""
    warnings.simplefilter("ignore")
    model, fits, found = draw(np.random.default_rng([2026, replicate])), {}, []
    for fitting, interval in recipes.values():
        key = fitting.get("cov_type")
        if key not in fits:
            fits[key] = model.fit(seed=replicate, mc_tol=MC_TOL, n_jobs=1, **fitting)
        low, high = fits[key].conf_int(**interval).to_numpy().T
        found.append(np.where(np.isnan(low + high), np.nan, (low <= truth) & (truth <= high)))
    return found


def robust(beds, replicates):
    print_head("Bed", "Interval", "Coverage", "Failures")
    for bed in beds:
        draw, truth, recipes = ROBUST_BEDS[bed]()
        jobs = (delayed(covers)(draw, np.asarray(truth), recipes, k) for k in range(replicates))
        for label, found in zip(recipes, np.swapaxes(Parallel(-1)(jobs), 0, 1), strict=True):
            print_row(bed, label, joined(np.nanmean(found, 0), 3), np.isnan(found).any(1).sum())


def small_fits(bed, rows, labels, replicate):
    """For each method: the share of couplings covered, and whether the joint test rejects."""
    warnings.simplefilter("ignore")
    data, coupling = SMALL_BEDS[bed](rows, np.random.default_rng([2026, replicate]))
    model, found = us.PairwiseIsing(data), np.full((len(labels), 2), np.nan)
    couplings = np.eye(len(model.param_names))[data.shape[1] :]
    for k, label in enumerate(labels):
        # A joint test that is refused, or a fit that finds no estimate, stays NaN.
        with suppress(us.EstimationError, ValueError):
            fit = model.fit(label, seed=replicate, mc_tol=MC_TOL, n_jobs=1)
            low, high = fit.conf_int().to_numpy()[data.shape[1] :].T
            found[k, 0] = np.mean(((low <= coupling) & (coupling <= high))[~np.isnan(low)])
            found[k, 1] = (
                fit.wald_test((couplings, np.full(len(couplings), coupling))).pvalue < 0.05
            )
    return found


def small(beds, replicates, labels):
    print_head("Bed", "Rows", "Method", "Fits", "Coverage", "Joint tests", "Rejected")
    labels = labels or ["exact", "mcmcmle", "nce", "mple", "cd", "ed"]
    for bed, rows in itertools.product(beds, (100, 150, 300)):
        jobs = (delayed(small_fits)(bed, rows, labels, k) for k in range(replicates))
        for label, found in zip(labels, np.swapaxes(Parallel(-1)(jobs), 0, 1), strict=True):
            (fits, tests), (covered, rejected) = (~np.isnan(found)).sum(0), np.nanmean(found, 0)
            print_row(bed, rows, label, fits, f"{covered:.3f}", tests, f"{rejected:.3f}")


def one_fit(model, options, seed):
    warnings.simplefilter("ignore")
    result = model.fit(seed=seed, mc_tol=MC_TOL, cov_type="none", n_jobs=1, **options)
    return result.params.to_numpy(), result.mcse.to_numpy()


def mcse(beds, seeds, labels):
    print_head("Bed", "Method", "Spread over seeds ÷ reported mcse (least to most)")
    for bed in beds:
        model, _, methods = load(bed)
        for label, options in chosen(methods | MCSE_BEDS.get(bed, {}), labels).items():
            if options["method"] in ("mple", "sm"):
                continue
            fits = Parallel(n_jobs=-1)(delayed(one_fit)(model, options, s) for s in range(seeds))
            estimates, errors = np.swapaxes(fits, 0, 1)
            ratios = estimates.std(axis=0, ddof=1) / errors.mean(axis=0)
            print_row(bed, label, f"{np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=["coverage", "small", "robust", "mcse"])
    parser.add_argument(
        "beds",
        nargs="*",
        help=f"any of: {', '.join(BEDS | CONTINUOUS_BEDS | SMALL_BEDS | ROBUST_BEDS)}",
    )
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--methods", nargs="+", help="labels in the tables, such as 'ed gibbs'")
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    if arguments.check == "coverage":
        beds = arguments.beds or [*BEDS, *CONTINUOUS_BEDS]
        coverage(beds, arguments.replicates or 1000, arguments.methods)
    elif arguments.check == "small":
        small(arguments.beds or SMALL_BEDS, arguments.replicates or 400, arguments.methods)
    elif arguments.check == "robust":
        robust(arguments.beds or ROBUST_BEDS, arguments.replicates or 1000)
    else:
        mcse(arguments.beds or MCSE_BEDS, arguments.replicates or 100, arguments.methods)
