"""The estimators other than the MLE, with their standard errors, beside the release."""

import numpy as np
from released import in_new_process
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

#: The model, the method, and whether to time the release too.
JOBS = [("magnolia_gwesp", method, True) for method in ("mple", "nce", "cd", "ed")]
JOBS += [("mesa_curved", "ed", False)]


def _fits(graph, formula, method):
    """The median seconds, and the mean estimates and errors."""

    def fit(seed, **options):
        model = us.ERGM(graph, formula)
        result = model.fit(method, seed=seed, n_jobs=1, progress=False, **options)
        assert result.converged, f"{method} did not converge."
        return result.params.to_numpy(), result.bse.to_numpy()

    fit(0, mc_tol=0.5)  # to load the kernels
    seconds, found = timed_runs(fit)
    return seconds, *np.mean(found, axis=0)


def beside_the_release(jobs=JOBS):
    """Only NCE tends to the MLE. The rest solve other equations, so their distance is shown."""
    from networks import Case  # here, since it imports what the release lacks

    titles = "Seconds", "Release (s)", "× faster", "Most standard errors from the MLE"
    print_head("Model", "Method", *titles)
    for name, method, is_beside_release in jobs:
        case = Case(name)
        arguments = _fits, case.graph, case.spec["formula"], method
        (seconds, params, bse), _ = in_new_process(*arguments)
        if method == "nce":
            case.require_mle(method, [params])
        beside = "–", "–"
        if is_beside_release:
            (before, old, old_bse), _ = in_new_process(*arguments, released=True)
            require_same(f"{method} on {name}", params, old, within=0.15 * bse)
            require_same(f"The errors of {method} on {name}", bse, old_bse, within=0.2 * bse)
            beside = before, before / seconds
        distance = np.abs(case.errors([(seconds, params)])).max()
        print_row(name, method, seconds, *beside, float(distance))
