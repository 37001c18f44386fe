"""What follows a fit, against the time of the fit itself."""

from scale import FORMULA, network
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us


def goodness_of_fit(sizes=(1000, 2000, 3000, 10_000), n=200):
    """The target is at most twice the fit's time. Distances cost most at 2,000 nodes."""
    us.ERGM(network(100), FORMULA).fit(seed=1, mc_tol=0.5, n_jobs=1).gof(4, seed=1, n_jobs=1)
    print_head("Nodes", "Fit, s", "gof(), s", "Ratio")
    for size in sizes:
        model = us.ERGM(network(size), FORMULA)
        fitting, (result, *_) = timed_runs(lambda seed, model=model: model.fit(seed=seed, n_jobs=1))
        checking, (gof, *_) = timed_runs(lambda seed, fit=result: fit.gof(n, seed=seed, n_jobs=1))
        # At the MLE the simulated statistics centre on the observed ones.
        draws, observed = gof.simulated["Model statistics"], gof.observed["Model statistics"]
        require_same("gof's means", draws.mean(), observed, within=(6 / n**0.5) * draws.std())
        print_row(f"{size:,}", fitting, checking, checking / fitting)
