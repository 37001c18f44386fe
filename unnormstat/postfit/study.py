"""A simulation study of several estimators."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.run import Run
from unnormstat.postfit.report import literal, panels
from unnormstat.spec import FittedModel
from unnormstat.postfit.refits import (
    DataSets,
    Failure,
    attempt,
    describe_failures,
    refit,
    run_replicates,
    seeds_for,
)
from unnormstat.postfit.report import Report
from unnormstat.results.studies.plans import Methods, checked_plans, for_simulated_rows

Simulator: TypeAlias = Callable[[np.random.Generator], Any]

_MOST_NAMED = 8


class Study(Report):
    """How each method did, as a model's ``study`` returns it. It prints as a table.

    Attributes
    ----------
    estimates : pandas.DataFrame
        The estimate, its standard error and the seconds of its fit, with a row for each method,
        replicate and parameter. Failed fits have no rows.
    """

    def __init__(self, truth: pd.Series, outcomes: dict[str, list[Any]]) -> None:
        self._truth, self._outcomes = truth, outcomes
        rows = [
            (label, k, name, *values)
            for label, of_method in outcomes.items()
            for k, outcome in enumerate(of_method)
            if not isinstance(outcome, Failure)
            for name, values in zip(truth.index, outcome, strict=True)
        ]
        columns = ["method", "replicate", "parameter", "coef", "std err", "seconds", "low", "high"]
        self._fits = pd.DataFrame(rows, columns=columns).set_index(columns[:3]).astype(float)
        self.estimates = self._fits.drop(columns=["low", "high"])

    @property
    def table(self) -> pd.DataFrame:
        """For each method and parameter: bias, RMSE, 95% coverage, failures and median seconds."""
        estimates, levels = self._fits, ["method", "parameter"]
        truth = self._truth[estimates.index.get_level_values(2)].to_numpy()
        errors = estimates["coef"] - truth
        covers = ((estimates["low"] <= truth) & (truth <= estimates["high"])).astype(float)
        columns = {
            "bias": errors.groupby(levels).mean(),
            "rmse": (errors**2).groupby(levels).mean() ** 0.5,
            "coverage": covers.where(estimates["std err"].notna()).groupby(levels).mean(),
        }
        index = pd.MultiIndex.from_product([list(self._outcomes), self._truth.index], names=levels)
        table = pd.DataFrame(columns).reindex(index)
        table["failures"] = [
            sum(isinstance(outcome, Failure) for outcome in self._outcomes[label])
            for label, _ in index
        ]
        return table.assign(seconds=estimates["seconds"].groupby(levels).median())

    def _notes(self) -> list[str]:
        failed = {label: describe_failures(outcomes) for label, outcomes in self._outcomes.items()}
        return [f"{label}: {text}" for label, text in failed.items() if text]

    def plot(self) -> Any:
        """Draw each method's bias, RMSE, coverage and time.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each of the four.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]])
        >>> figure = model.study([0, 0, 0.5], ["mple"], replicates=10, seed=1, n_jobs=1).plot()
        """
        table, labels = self.table, list(self._outcomes)
        figure, axes = panels(4, width=2.6, height=1.0 + 0.32 * len(labels), share_y=True)
        is_named = len(self._truth) <= _MOST_NAMED
        for axis, column in zip(axes[:3], ["bias", "rmse", "coverage"], strict=True):
            for k, name in enumerate(self._truth.index):
                values = table[column].xs(name, level="parameter")
                rows = np.arange(len(labels)) + 0.4 * ((k + 0.5) / len(self._truth) - 0.5)
                colour, label = (f"C{k}", literal(name)) if is_named else ("C0", None)
                axis.plot(values, rows, "o", color=colour, markersize=4, label=label)
        axes[0].axvline(0.0, color="grey", linewidth=0.8)
        axes[1].set_xlim(left=0.0)
        axes[2].axvline(0.95, color="grey", linewidth=0.8)
        axes[3].barh(range(len(labels)), table["seconds"].groupby("method").max()[labels], 0.5)
        titles = ["Bias", "RMSE", "Coverage of 95% intervals", "Seconds a fit"]
        for axis, title in zip(axes, titles, strict=True):
            axis.set(title=title, ylim=(len(labels) - 0.5, -0.5))
            axis.set_yticks(range(len(labels)), [literal(label) for label in labels])
            axis.locator_params(axis="x", nbins=4)
        if is_named:
            handles = axes[0].get_legend_handles_labels()
            figure.legend(*handles, loc="outside lower center", ncols=4, frameon=False)
        return figure


def _fit(model: FittedModel, options: dict[str, Any], seed: int, wanted: Array) -> Any:
    result = refit(model, options, seed, wanted)
    if isinstance(result, Failure):
        return result
    if result.cov_type in ("unavailable", "rough"):
        return Failure("no standard errors", " ".join(result._record.cautions))
    seconds = np.full(len(wanted), result._record.seconds)
    return np.column_stack([result.params, result.bse, seconds, result.conf_int()])[wanted]


def _simulated_model(model: FittedModel, simulator: Simulator, seed: int) -> FittedModel:
    """The model on a data set from the user's simulator."""
    if not callable(simulator):
        raise TypeError("simulator must be a function from a numpy Generator to a data set.")
    data = simulator(np.random.default_rng(seed))
    if data is None:
        raise TypeError("simulator must return a data set, but it returned None.")
    return model._with_data(data)


def _fit_all(model: Any, plans: list[dict[str, Any]], wanted: Array, seed: int) -> Any:
    if isinstance(model, Failure):
        return model
    return [attempt(_fit, (model, options, seed, wanted)) for options in plans]


def _draw_and_fit(data_sets: DataSets, data_seed: int, *arguments: Any) -> Any:
    return _fit_all(data_sets.new_model(data_seed), *arguments)


def run_study(
    model: FittedModel,
    params: Array,
    methods: Methods,
    replicates: int,
    run: Run,
    n_jobs: int | None,
    simulator: Simulator | None,
) -> Study:
    wanted = model._parameters.free & np.isfinite(params)
    if simulator is None:
        plans = checked_plans(model, methods, {})
        options = [for_simulated_rows(model, plan) for plan in plans.values()]
        data_sets = DataSets(model, params, run)
        jobs = [(data_sets, a, options, wanted, b) for a, b in seeds_for(run, replicates)]
        rows = run_replicates(_draw_and_fit, jobs, n_jobs)
    else:
        seeds = seeds_for(run, replicates)
        first = _simulated_model(model, simulator, seeds[0][0])
        plans = checked_plans(first, methods, {})

        def simulated_jobs() -> Iterator[tuple[Any, ...]]:
            # Here, and in turn: each worker's copy of a simulator with a state would repeat itself.
            for k, (data_seed, fit_seed) in enumerate(seeds):
                drawn = attempt(_simulated_model, (model, simulator, data_seed)) if k else first
                yield drawn, list(plans.values()), wanted, fit_seed

        rows = run_replicates(_fit_all, simulated_jobs(), n_jobs)
    outcomes = {
        label: [row if isinstance(row, Failure) else row[k] for row in rows]
        for k, label in enumerate(plans)
    }
    study = Study(pd.Series(params, index=model.param_names)[wanted], outcomes)
    for note in study._notes():
        warn(note)
    return study
