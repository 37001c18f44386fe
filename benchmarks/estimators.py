"""The estimators other than the MLE, with their standard errors, beside version 0.1."""

import numpy as np
from released import in_new_process
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

JOBS = [("magnolia_gwesp", method) for method in ("mple", "nce", "cd", "ed")]
JOBS += [("mesa_curved", "ed")]
#: The release is given up on after this many seconds of one fit.
PATIENCE = 300


def _fits(graph, formula, method):
    """The median seconds, and the mean estimates and errors; None if a fit does not finish."""

    def fit(seed, **options):
        return us.ERGM(graph, formula).fit(method, seed=seed, n_jobs=1, progress=False, **options)

    def finished(seed):
        result = fit(seed, max_time=PATIENCE)
        if not result.converged:
            raise TimeoutError
        return result.params.to_numpy(), result.bse.to_numpy()

    fit(0, mc_tol=0.5)  # to load the kernels
    try:
        seconds, found = timed_runs(finished)
    except TimeoutError:
        return None
    return seconds, *np.mean(found, axis=0)


def beside_the_release(jobs=JOBS):
    """Only NCE tends to the MLE. The rest solve other equations, so their distance is shown."""
    from networks import Case  # here, since it imports what the release lacks

    titles = "Seconds", "Version 0.1 (s)", "× faster", "Most standard errors from the MLE"
    print_head("Model", "Method", *titles)
    for name, method in jobs:
        case = Case(name)
        arguments = _fits, case.graph, case.spec["formula"], method
        ours, theirs = (in_new_process(*arguments, released=old)[0] for old in (False, True))
        assert ours, f"{method} did not finish on {name}."
        seconds, params, bse = ours
        if method == "nce":
            case.require_mle(method, [params])
        beside = f"Over {PATIENCE}", "–"
        if theirs:
            require_same(f"{method} on {name}", params, theirs[1], within=0.15 * bse)
            require_same(f"The errors of {method} on {name}", bse, theirs[2], within=0.2 * bse)
            beside = theirs[0], theirs[0] / seconds
        distance = np.abs(case.errors([(seconds, params)])).max()
        print_row(name, method, seconds, *beside, float(distance))
