"""The case-dropping bootstrap, and its stability coefficient (Epskamp, Borsboom and Fried 2018).

The coefficient is the largest share of the rows that can be dropped while, 95 times in 100, a
measure still has a correlation of 0.7 with its value from all of them.
"""

from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, warn
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.items.network import MEASURES, ItemModel, ItemNetwork
from unnormstat.legacy import Resampler, refit_options, run_replicates
from unnormstat.postfit.refits import Failure, describe_failures, seeds_for
from unnormstat.postfit.report import Report, panels

_MIN_DROPPED, _MAX_DROPPED, _LEVELS = 0.05, 0.75, 10
_CORRELATION, _CERTAINTY = 0.7, 0.95
_ENOUGH_REPLICATES = 1000


class CaseStability(Report):
    """How a network holds up as rows are dropped, as ``bootstrap(kind="case")`` returns it.

    Attributes
    ----------
    draws : pandas.DataFrame
        Each replicate's correlations with the full fit, of the couplings and of each centrality,
        by the share dropped.

    References
    ----------
    Epskamp, Borsboom and Fried (2018). Estimating psychological networks and their accuracy: a
    tutorial paper. Behavior Research Methods 50, 195-212.
    """

    def __init__(self, draws: pd.DataFrame, varies: Array, notes: list[str]) -> None:
        self.draws, self._varies, self._remarks = draws, varies, notes

    @property
    def _shares_stable(self) -> pd.DataFrame:
        # A replicate that failed, or found no network, has not reproduced the full fit.
        return (self.draws >= _CORRELATION).groupby("dropped").mean()

    @property
    def coefficient(self) -> pd.Series:
        """By measure, the largest share that can be dropped with 95% of correlations at least 0.7.

        It should be above 0.25, and preferably above 0.5; it cannot exceed 0.75. It is NaN if the
        full fit gives every item or edge the same value.
        """
        holds = (self._shares_stable >= _CERTAINTY).cummin()
        return holds.mul(holds.index, axis=0).max().where(self._varies).rename("coefficient")

    @property
    def table(self) -> pd.DataFrame:
        """By measure and share dropped: the correlations' mean, range and share above 0.7."""
        groups = self.draws.groupby("dropped")
        columns = {
            "mean": groups.mean(),
            "2.5%": groups.quantile(0.025),
            "97.5%": groups.quantile(0.975),
            "stable": self._shares_stable,
        }
        parts = {
            measure: pd.DataFrame({name: values[measure] for name, values in columns.items()})
            for measure in self.draws.columns
        }
        return pd.concat(parts, names=["measure"])

    def _shown(self) -> pd.DataFrame:
        return self.coefficient.to_frame("stability coefficient")

    def _notes(self) -> list[str]:
        advice = (
            "The coefficient is the largest share that can be dropped with 95% of the correlations "
            "still at least 0.7. It should be above 0.25, and preferably above 0.5; it cannot "
            f"exceed {_MAX_DROPPED}."
        )
        return [advice, *self._remarks]

    def plot(self) -> Any:
        """Draw each measure's mean correlation and 95% range, as more is dropped.

        Returns
        -------
        matplotlib.figure.Figure
            A line and a band for each measure.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> figure = result.bootstrap(20, kind="case", seed=1, n_jobs=1).plot()
        """
        table = self.table
        figure, (axis,) = panels(1, width=5.4, height=3.2)
        for k, measure in enumerate(self.draws.columns):
            rows = table.loc[measure]
            axis.plot(rows["mean"], "o-", color=f"C{k}", ms=3, label=measure.replace("_", " "))
            axis.fill_between(
                rows.index, rows["2.5%"], rows["97.5%"], color=f"C{k}", alpha=0.12, lw=0
            )
        axis.axhline(_CORRELATION, color="0.5", linewidth=0.8, linestyle="--")
        axis.set(xlabel="Share dropped", ylabel="Correlation with the full fit")
        figure.legend(loc="outside right center", frameon=False)
        return figure


def _measures(network: ItemNetwork) -> list[Array]:
    return [network.weights, *network.centrality().to_numpy().T]


def _varies(values: Array) -> bool:
    return bool(len(values) and np.ptp(values) > 1e-9 * np.abs(values).max())


def _correlations(
    resampler: Resampler, options: dict[str, Any], full: list[Array], size: int, seeds: list[int]
) -> list[float]:
    model: Any = resampler.subsample(size, seeds[0])
    found = _measures(model._network(model._estimate(options, seeds[1])))
    return [
        np.corrcoef(a, b)[0, 1] if _varies(a) and _varies(b) else np.nan
        for a, b in zip(full, found, strict=True)
    ]


def run_case_dropping(
    model: ItemModel, record: Record, replicates: int, run: Run, n_jobs: int | None
) -> CaseStability:
    """The replicates are shared equally among the levels."""
    resampler, full = Resampler(model, record), _measures(model._network(record.params))
    levels = np.linspace(_MIN_DROPPED, _MAX_DROPPED, min(_LEVELS, replicates))
    sizes = np.clip(
        np.round((1 - np.resize(levels, replicates)) * resampler.size), 1, resampler.size - 1
    )
    jobs = [
        (resampler, refit_options(record), full, int(size), seeds)
        for size, seeds in zip(sizes, seeds_for(run, replicates), strict=True)
    ]
    outcomes = run_replicates(_correlations, jobs, n_jobs)
    failures = describe_failures(outcomes)
    if all(isinstance(outcome, Failure) for outcome in outcomes):
        raise EstimationError(failures)
    notes = [f"From {replicates} subsamples of the {resampler.what}."]
    if replicates < _ENOUGH_REPLICATES:
        notes[0] += f" Use {_ENOUGH_REPLICATES:,} or more for a coefficient that you publish."
    if failures:
        notes.append(f"{failures} They count as unstable.")
        warn(notes[-1])
    rows = [[np.nan] * len(full) if isinstance(row, Failure) else row for row in outcomes]
    dropped = pd.Index(np.round(1 - sizes / resampler.size, 3), name="dropped")
    draws = pd.DataFrame(rows, dropped, ["couplings", *MEASURES])
    return CaseStability(draws, np.array([_varies(values) for values in full]), notes)
