"""The bootstrap, of data simulated from the fit or of the data's own rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, warn
from unnormstat.core.run import Run
from unnormstat.spec import FittedModel
from unnormstat.fitting import Record
from unnormstat.postfit.refits import (
    DataSets,
    Failure,
    describe_failures,
    has_lost_too_many,
    refit,
    run_replicates,
    seeds_for,
)
from unnormstat.postfit.report import Report
from unnormstat.postfit.refits import Resampler
from unnormstat.postfit.wald import check_alpha

# Monte Carlo error at this level widens the bootstrap's spread by half a per cent.
_MC_TOL = 0.1


class Bootstrap(Report):
    """Estimates from many data sets, as a fit's ``bootstrap`` returns them. It prints as a table.

    Attributes
    ----------
    draws : pandas.DataFrame
        The free parameters, with a row for each replicate that could be fitted.
    failures : int
        The number that could not. If that is over a fifth, errors and intervals are NaN.
    """

    def __init__(self, params: pd.Series, outcomes: list[Any], title: str) -> None:
        self._params, self._failed, self._title = params, describe_failures(outcomes), title
        kept = {k: row for k, row in enumerate(outcomes) if not isinstance(row, Failure)}
        if len(kept) < 2:
            raise EstimationError(f"The bootstrap has no result. {self._failed}")
        self.draws = pd.DataFrame.from_dict(kept, orient="index", columns=params.index)
        self.failures = len(outcomes) - len(kept)
        #: The draws that errors and intervals may rest on.
        self._usable = self.draws * np.nan if has_lost_too_many(outcomes) else self.draws
        if has_lost_too_many(outcomes):
            self._failed += (
                " That is over a fifth, and the rest vary too little, so there are no standard "
                "errors or intervals. Use the fit's own."
            )
        elif self.failures:
            self._failed += " Leaving them out may narrow the intervals."

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of the replicates' estimates."""
        return self._usable.std()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute basic bootstrap intervals, which allow for the estimator's bias.

        Each end is twice the estimate less the opposite quantile of ``draws``.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.

        Returns
        -------
        pandas.DataFrame
            The lower and upper end for each free parameter, in columns 0 and 1.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges").fit()
        >>> low, high = result.bootstrap(50, seed=1, n_jobs=1).conf_int().loc["edges"]
        >>> bool(low < result.params["edges"] < high)
        True
        """
        check_alpha(alpha)
        high, low = self._usable.quantile(1 - alpha / 2), self._usable.quantile(alpha / 2)
        return pd.DataFrame({0: 2 * self._params - high, 1: 2 * self._params - low})

    @property
    def table(self) -> pd.DataFrame:
        """The estimates, with their bootstrap bias, standard error and 95% interval."""
        bias, intervals = self._usable.mean() - self._params, self.conf_int()
        columns = {"coef": self._params, "bias": bias, "std err": self.bse}
        return pd.DataFrame(columns | {"[0.025": intervals[0], "0.975]": intervals[1]})

    def _notes(self) -> list[str]:
        return [f"{self._title}, from {len(self.draws)} replicates. {self._failed}".strip()]


def refit_options(record: Record) -> dict[str, Any]:
    return record.estimator | {"mc_tol": max(record.settings.get("mc_tol", 0.0), _MC_TOL)}


def _replicate(
    new_model: Callable[[int], FittedModel],
    options: dict[str, Any],
    free: Array,
    data_seed: int,
    fit_seed: int,
) -> Any:
    result = refit(new_model(data_seed), options, fit_seed, free)
    return result if isinstance(result, Failure) else result._record.params[free]


def run_bootstrap(
    model: FittedModel, record: Record, kind: str, replicates: int, run: Run, n_jobs: int | None
) -> Bootstrap:
    new_model: Callable[[int], FittedModel]
    if kind == "rows":
        resampler = Resampler(model, record)
        new_model, title = resampler.with_replacement, f"Bootstrap of the {resampler.what}"
    elif record.has_dependent_rows:
        raise ValueError(
            "The parametric bootstrap draws independent rows, so it cannot stand in for 'hac' or "
            "'cluster' errors. For clusters, bootstrap(kind='rows') resamples them whole."
        )
    else:
        new_model, title = DataSets(model, record.params, run).new_model, "Parametric bootstrap"
    shared = new_model, refit_options(record), record.free
    jobs = [(*shared, *seeds) for seeds in seeds_for(run, replicates)]
    outcomes = run_replicates(_replicate, jobs, n_jobs)
    names = np.array(model.param_names)[record.free].tolist()
    bootstrap = Bootstrap(pd.Series(record.params[record.free], index=names), outcomes, title)
    if bootstrap.failures:
        warn(bootstrap._failed)
    return bootstrap
