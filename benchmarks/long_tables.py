"""A user's model on a long table, beside the same table as distinct rows with their counts."""

import numpy as np
import pandas as pd
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us


def _chain(x):
    return x.sum(), (x[1:] * x[:-1]).sum(), (x[2:] * x[:-2]).sum()


def fits(n=200_000, columns=18):
    table = pd.DataFrame(np.random.default_rng(0).random((n, columns)) < 0.08).add_prefix("x")
    counted = table.value_counts().reset_index()
    us.ExponentialFamily(table[:2000], _chain).fit("exact")  # to load the kernels
    print_head(f"{n:,} rows, {len(counted):,} distinct", "Long (s)", "Counted (s)", "× as long")
    for method in ("mple", "exact"):

        def runs(data, method=method, **weights):
            def fit(seed):
                model = us.ExponentialFamily(data, _chain, **weights)
                return model.fit(method, seed=seed, n_jobs=1, progress=False)

            seconds, results = timed_runs(fit)
            assert all(result.converged for result in results)
            return seconds, results[0]

        (long, ours), (short, theirs) = runs(table), runs(counted, weights="count")
        require_same(method, ours.params, theirs.params, within=1e-4 * theirs.bse)
        require_same(f"Errors of {method}", ours.bse, theirs.bse, within=1e-4 * theirs.bse)
        print_row(method, long, short, long / short)
