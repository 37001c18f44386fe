"""The bootstrap, of data simulated from the fit or of the data's own rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.design import SparseDesign
from unnormstat.core.errors import EstimationError, check_choice, warn
from unnormstat.core.objectives import Logistic
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.estimators import MPLE
from unnormstat.fitting import Record
from unnormstat.inference.existence import factor
from unnormstat.inference.initial import solve
from unnormstat.postfit.refits import (
    REFIT_MC_TOL,
    DataSets,
    Failure,
    Resampler,
    describe_failures,
    has_lost_too_many,
    refit_many,
    refitted_params,
    seeds_for,
)
from unnormstat.postfit.report import Report
from unnormstat.postfit.wald import check_alpha
from unnormstat.spec import Spec

# For replicates that are solved together: the most parameters, and cells of their designs.
_MAX_TOGETHER, _CELLS_AT_ONCE = 40, 250_000
# After a step that changes no log-odds by more than this, the error is about its square.
_STEPS, _LAST_STEP = 8, 1e-4
_COLLINEAR = 1e-7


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
        if self.failures:
            warn(self._failed)

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of the replicates' estimates."""
        return self._usable.std()

    def conf_int(self, alpha: float = 0.05, *, method: str = "basic") -> pd.DataFrame:
        """Compute bootstrap intervals.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.
        method : {"basic", "percentile"}, default "basic"
            Each end is twice the estimate less the opposite quantile of ``draws``, which allows
            for the estimator's bias; or it is the quantile itself, as in btergm.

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
        check_choice("method", method, ("basic", "percentile"))
        high, low = self._usable.quantile(1 - alpha / 2), self._usable.quantile(alpha / 2)
        if method == "percentile":
            return pd.DataFrame({0: low, 1: high})
        return pd.DataFrame({0: 2 * self._params - high, 1: 2 * self._params - low})

    @property
    def table(self) -> pd.DataFrame:
        """The estimates, with their bootstrap bias, standard error and 95% interval."""
        bias, intervals = self._usable.mean() - self._params, self.conf_int()
        columns = {"coef": self._params, "bias": bias, "std err": self.bse}
        return pd.DataFrame(columns | {"[0.025": intervals[0], "0.975]": intervals[1]})

    def _notes(self) -> list[str]:
        return [f"{self._title}, from {len(self.draws)} replicates. {self._failed}".strip()]


def _regression_by_part(spec: Spec, record: Record) -> Logistic | None:
    """If the fit is one logistic regression over several networks, its rows by network."""
    family, estimator = spec.family, record.estimator
    is_regression = type(estimator) is MPLE or (record.is_mle and family.is_independent())
    if family.n_replicates == len(family.data) or not is_regression or spec.parameters.is_curved:
        return None
    found = family.observed_pseudo_likelihood()
    is_by_part = isinstance(found, Logistic) and len(found.starts) == family.n_replicates + 1
    return cast(Logistic, found) if is_by_part else None


class _Reweighted:
    """Refits a regression with each network's rows counted as often as it was drawn.

    The change statistics are computed once. Replicates start near their maximum, so a few plain
    Newton steps on many at once find it. One that they do not settle goes to the solver.
    """

    def __init__(self, spec: Spec, record: Record, regression: Logistic, counts: Array) -> None:
        """``counts`` has a row for each replicate, and a column for each network."""
        self.regression, self.counts, self.start = regression, counts, record.params[record.free]
        parameters = spec.parameters.fixing(~record.free, record.params)
        self.problem = Problem(spec.family, parameters, Run(0), ridge=record.settings["ridge"])
        self.settled = np.full((len(counts), len(self.start)), np.nan)
        self.n_tried = len(counts)
        if isinstance(regression.rows, SparseDesign) or len(self.start) > _MAX_TOGETHER:
            return
        table = pd.DataFrame(regression.rows.dense() * regression.signs[:, None])
        kinds = table.groupby(list(table), sort=False).ngroup().to_numpy()
        distinct = table.to_numpy()[np.unique(kinds, return_index=True)[1]]
        #: Each kind of dyad's log-odds of its own value at the start, and their slopes in θ.
        self.margins = distinct @ parameters.natural(self.start)
        self.slopes = np.ascontiguousarray(parameters.vjp(self.start, distinct).T)
        #: How many dyads of each kind, in a column for each network.
        self.weights = sparse.csc_array((regression.weights, kinds, regression.starts)).tocsr()
        self.n_tried = 0

    def __call__(self, k: int, _: int) -> Array:
        problem = self.problem
        if k >= self.n_tried:
            self.n_tried = k + max(1, _CELLS_AT_ONCE // self.slopes.size)
            self.settled[k : self.n_tried] = self._together(self.counts[k : self.n_tried])
        if np.isnan(theta := self.settled[k]).any():
            regression = self.regression.weighted(self.counts[k])
            factor(problem.target(regression).information(self.start), problem.parameters)
            theta = solve(problem, regression, self.start, "likelihood")
        return problem.parameters.full(theta)

    def _together(self, counts: Array) -> Array:
        """θ for each row of counts, or NaN."""
        weights, penalty = np.ascontiguousarray((self.weights @ counts.T).T), self.problem.penalty
        slopes, moved = self.slopes, np.zeros((len(counts), len(self.start)))
        reach = np.abs(slopes).max(axis=1)
        for _ in range(_STEPS):
            misses = 1.0 / (1.0 + np.exp(self.margins + moved @ slopes))
            gradients = (weights * misses) @ slopes.T - penalty * (self.start + moved)
            spreads = weights * misses * (1.0 - misses)
            curvatures = (spreads[:, None] * slopes) @ slopes.T + np.diag(penalty)
            scales = np.sqrt(np.einsum("kpp->kp", curvatures)) + 1e-100
            sizes, axes = np.linalg.eigh(
                np.nan_to_num(curvatures / scales[:, None] / scales[:, :, None])
            )
            is_sound = sizes[:, 0] > _COLLINEAR
            along = np.einsum("kpq,kp->kq", axes, gradients / scales) / sizes.clip(_COLLINEAR)
            steps = np.einsum("kpq,kq->kp", axes, along) / scales * is_sound[:, None]
            moved += steps
            # On the way to infinity, each step changes some log-odds by about 1.
            if (is_there := np.abs(steps) @ reach < _LAST_STEP).all():
                break
        return np.where((is_there & is_sound)[:, None], self.start + moved, np.nan)


def _number(k: int, _: int) -> int:
    return k


def run_bootstrap(
    spec: Spec, record: Record, kind: str, replicates: int, run: Run, n_jobs: int | None
) -> Bootstrap:
    regression: Logistic | None = None
    scheme: Callable[[int, int], Any]
    statistic: Callable[[Any, int], Array]
    statistic = partial(refitted_params, record.refit_plan(REFIT_MC_TOL), record.free)
    if kind == "rows":
        scheme = resampler = Resampler(spec, record)
        title = f"Bootstrap of the {resampler.what}"
        if (regression := _regression_by_part(spec, record)) is None:
            resampler.check()
        else:
            # A replicate takes less time than handing it to another process would.
            scheme, n_jobs = _number, 1
    elif record.has_dependent_rows:
        raise ValueError(
            "The parametric bootstrap draws independent rows, so it cannot stand in for 'hac' or "
            "'cluster' errors. For clusters, bootstrap(kind='rows') resamples them whole."
        )
    else:
        scheme, title = DataSets(spec, record.params, run), "Parametric bootstrap"
    seeds = seeds_for(run, replicates)
    if regression is not None:
        counts = np.array([resampler.counts(k, own) for k, (own, _) in enumerate(seeds)])
        statistic = _Reweighted(spec, record, regression, counts)
    rows = refit_many(cast(Any, scheme), statistic, seeds, n_jobs)
    outcomes = [row if isinstance(row, Failure) else row[record.free] for row in rows]
    params = pd.Series(record.params, index=spec.parameters.names)[record.free]
    return Bootstrap(params, outcomes, title)
