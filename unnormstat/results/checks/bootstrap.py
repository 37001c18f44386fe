"""The parametric bootstrap."""

from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, warn
from unnormstat.core.run import Run
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.results.replicates import (
    DataSets,
    Failure,
    describe_failures,
    refit,
    run_replicates,
    seeds_for,
)
from unnormstat.results.report import Report

# Monte Carlo error at this level widens the bootstrap's spread by half a per cent.
_MC_TOL = 0.1


class Bootstrap(Report):
    """``draws`` has the estimates of each successful replicate; ``failures`` counts the rest."""

    def __init__(self, params: pd.Series, outcomes: list[Any]) -> None:
        self._params, self._failed = params, describe_failures(outcomes)
        kept = {k: row for k, row in enumerate(outcomes) if not isinstance(row, Failure)}
        if len(kept) < 2:
            raise EstimationError(f"The bootstrap has no result. {self._failed}")
        self.draws = pd.DataFrame.from_dict(kept, orient="index", columns=params.index)
        self.failures = len(outcomes) - len(kept)

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of the replicates' estimates."""
        return self.draws.std()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Basic bootstrap intervals, which allow for the estimator's bias."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        high, low = self.draws.quantile(1 - alpha / 2), self.draws.quantile(alpha / 2)
        return pd.DataFrame({0: 2 * self._params - high, 1: 2 * self._params - low})

    @property
    def table(self) -> pd.DataFrame:
        """The estimates, with their bootstrap bias, standard error and 95% interval."""
        bias, intervals = self.draws.mean() - self._params, self.conf_int()
        columns = {"coef": self._params, "bias": bias, "std err": self.bse}
        return pd.DataFrame(columns | {"[0.025": intervals[0], "0.975]": intervals[1]})

    def _notes(self) -> list[str]:
        return [f"Parametric bootstrap from {len(self.draws)} replicates. {self._failed}".strip()]


def _replicate(
    data_sets: DataSets, options: dict[str, Any], free: Array, data_seed: int, fit_seed: int
) -> Any:
    result = refit(data_sets.new_model(data_seed), options, fit_seed, free)
    return result if isinstance(result, Failure) else result._record.params[free]


def run_bootstrap(
    model: FittedModel, record: Record, replicates: int, run: Run, n_jobs: int | None
) -> Bootstrap:
    if record.cov_type == "hac":
        raise ValueError("The bootstrap draws independent rows, so it cannot stand in for 'hac'.")
    options = {**record.settings, "method": record.method, "cov_type": "none"}
    options["mc_tol"] = max(options["mc_tol"], _MC_TOL)
    data_sets = DataSets(model, record.params, run)
    jobs = [(data_sets, options, record.free, *seeds) for seeds in seeds_for(run, replicates)]
    outcomes = run_replicates(_replicate, jobs, n_jobs)
    names = np.array(model.param_names)[record.free].tolist()
    bootstrap = Bootstrap(pd.Series(record.params[record.free], index=names), outcomes)
    if bootstrap.failures:
        warn(f"{describe_failures(outcomes)} Leaving them out may narrow the intervals.")
    return bootstrap
