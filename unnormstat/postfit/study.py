"""A simulation study of several estimators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, check_count, warn
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.fitting import Methods, Plan, checked_plans
from unnormstat.inference.sandwich import covariance_options, replicate_weights
from unnormstat.postfit.refits import (
    MAX_SIMULATED_ROWS,
    DataSets,
    Failure,
    Unusable,
    attempt,
    describe_failures,
    refit,
    refit_many,
    seeds_for,
)
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.postfit.wald import full_covariance, wald_of
from unnormstat.spec import Spec

Simulator: TypeAlias = Callable[..., Any]

_MAX_NAMED = 8
_OF_A_FIT = ["coef", "std err", "seconds", "low", "high"]


@dataclass(frozen=True)
class _Round:
    """The replicates of one size."""

    #: The k-th data set again.
    data: Callable[[int], Spec]
    #: By method and then replicate: a row of ``_OF_A_FIT`` for each parameter, or a ``Failure``.
    outcomes: dict[str, list[Any]]
    #: The methods that set coefficients to zero.
    selecting: list[str]


class Study(Report):
    """How each method did, as a model's ``study`` returns it. It prints as a table.

    Attributes
    ----------
    estimates : pandas.DataFrame
        The estimate, its standard error and the seconds of its fit, with a row for each method,
        replicate and parameter, and for each of any ``sizes``. Failed fits have no rows.
    """

    def __init__(self, truth: pd.Series, is_edge: Array, rounds: dict[int | None, _Round]) -> None:
        self._truth, self._edges, self._rounds = truth, truth.index[is_edge], rounds
        self._fits = {size: _tidy(truth, own.outcomes) for size, own in rounds.items()}
        self.estimates = _by_size(self._fits).drop(columns=["low", "high"])
        for note in self._notes():
            warn(note)

    @property
    def table(self) -> pd.DataFrame:
        """For each method and parameter: bias, RMSE, 95% coverage, failures and median seconds.

        Then come the study's own Monte Carlo errors of the first three. A method that selects
        edges also has its ``sensitivity`` and ``specificity``: the shares of all the true edges
        that it finds, and of the absent ones that it leaves out.
        """
        return _by_size({size: self._table(size) for size in self._rounds})

    def _table(self, size: int | None) -> pd.DataFrame:
        fits, own, levels = self._fits[size], self._rounds[size], ["method", "parameter"]
        truth = self._truth[fits.index.get_level_values("parameter")].to_numpy()
        errors = fits["coef"] - truth
        covers = ((fits["low"] <= truth) & (truth <= fits["high"])).astype(float)
        covers = covers.where(fits["std err"].notna()).groupby(levels)
        squares = (errors**2).groupby(levels)
        rmse = squares.mean() ** 0.5
        index = pd.MultiIndex.from_product([list(own.outcomes), self._truth.index], names=levels)
        failures = [sum(isinstance(x, Failure) for x in own.outcomes[label]) for label, _ in index]
        columns = {
            "bias": errors.groupby(levels).mean(),
            "rmse": rmse,
            "coverage": covers.mean(),
            "failures": pd.Series(failures, index),
            "seconds": fits["seconds"].groupby(levels).median(),
            "bias_mcse": errors.groupby(levels).sem(),
            "rmse_mcse": (squares.sem() / (2 * rmse)).mask(rmse == 0, 0.0),
            "coverage_mcse": covers.sem(ddof=0),
        }
        table = pd.DataFrame({name: column.reindex(index) for name, column in columns.items()})
        if own.selecting:
            is_edge = fits.index.isin(self._edges, "parameter") & fits.index.isin(own.selecting, 0)
            is_right = (fits["coef"] != 0) == (truth != 0)
            for name, among in {"sensitivity": truth != 0, "specificity": truth == 0}.items():
                shares = is_right[is_edge & among].groupby("method").mean()
                table[name] = shares.reindex(index.get_level_values("method")).to_numpy()
        return table

    def data(self, i: int, size: int | None = None) -> Any:
        """Draw one of the study's data sets again.

        Parameters
        ----------
        i : int
            The replicate, counted from 0.
        size : int, optional
            Which of the study's ``sizes``; by default the first.

        Returns
        -------
        object
            The data, in the form that the model takes.

        Raises
        ------
        ValueError
            If a ``simulator`` now gives other data for the same seed.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]])
        >>> model.study([0, 0, 0.5], ["exact"], replicates=2, seed=1, n_jobs=1).data(1).shape
        (1000, 2)
        """
        if size is not None:
            check_choice("size", size, [known for known in self._rounds if known])
        own = self._rounds[size or next(iter(self._rounds))]
        check_count("i", i, least=0)
        if i >= (count := len(next(iter(own.outcomes.values())))):
            raise IndexError(f"The replicates are numbered from 0 to {count - 1}, so none is {i}.")
        spec = own.data(i)
        return spec.coding.endog(spec)

    def _notes(self) -> list[str]:
        return [
            f"{label}{f' at size {size}' if size else ''}: {text}"
            for size, own in self._rounds.items()
            for label, outcomes in own.outcomes.items()
            if (text := describe_failures(outcomes))
        ]

    def plot(self) -> Any:
        """Draw each method's bias, RMSE, coverage and time; against the size, if there are several.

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
        return self._plot_by_size() if len(self._rounds) > 1 else self._plot_by_parameter()

    def _plot_by_size(self) -> Any:
        """Each panel pools the parameters."""
        table, levels = self.table, ["method", "size"]
        pooled = {
            "Root mean square bias": (table["bias"] ** 2).groupby(levels).mean() ** 0.5,
            "RMSE": (table["rmse"] ** 2).groupby(levels).mean() ** 0.5,
            "Coverage of 95% intervals": table["coverage"].groupby(levels).mean(),
            "Seconds a fit": table["seconds"].groupby(levels).max(),
        }
        figure, axes = panels(4, width=2.7, height=2.7)
        sizes = table.index.unique("size")
        for axis, (title, values) in zip(axes, pooled.items(), strict=True):
            for k, label in enumerate(table.index.unique("method")):
                marker = "os^Dv"[k % 5]
                axis.plot(values[label], marker=marker, fillstyle="none", label=literal(label))
            axis.set(title=title, xlabel="Size", xscale="log")
            axis.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axis.set_xticks([], minor=True)
            if values is not pooled["Coverage of 95% intervals"]:
                axis.set_ylim(bottom=0.0)
        axes[2].axhline(0.95, color="grey", linewidth=0.8)
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=6, frameon=False)
        return figure

    def _plot_by_parameter(self) -> Any:
        table = self._table(next(iter(self._rounds)))
        labels = list(table.index.unique("method"))
        figure, axes = panels(4, width=2.6, height=1.0 + 0.32 * len(labels), share_y=True)
        is_named = len(self._truth) <= _MAX_NAMED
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


def _tidy(truth: pd.Series, outcomes: dict[str, list[Any]]) -> pd.DataFrame:
    rows = [
        (label, k, name, *values)
        for label, of_method in outcomes.items()
        for k, outcome in enumerate(of_method)
        if not isinstance(outcome, Failure)
        for name, values in zip(truth.index, outcome, strict=True)
    ]
    levels = ["method", "replicate", "parameter"]
    return pd.DataFrame(rows, columns=levels + _OF_A_FIT).set_index(levels).astype(float)


def _by_size(tables: dict[int | None, pd.DataFrame]) -> pd.DataFrame:
    return tables[None] if None in tables else pd.concat(tables, names=["size"])


def _fit_one(plan: Plan, wanted: Array, spec: Spec, seed: int) -> Array:
    record = refit(plan, wanted, spec, seed)
    if record.cov_type in ("unavailable", "rough"):
        raise Unusable("no standard errors", " ".join(record.warnings))
    errors, seconds = (
        np.sqrt(np.diag(full_covariance(record))),
        np.full(len(wanted), record.seconds),
    )
    intervals = wald_of(spec, record).intervals(0.05)
    return np.column_stack([record.params, errors, seconds, intervals])[wanted]


def _fit_all(plans: list[Plan], wanted: Array, spec: Spec, seed: int) -> list[Array | Failure]:
    return [attempt(_fit_one, plan, wanted, spec, seed) for plan in plans]


class _Simulated:
    """The scheme of a user's simulator. It may have a state, so each data set is drawn once."""

    def __init__(self, spec: Spec, simulator: Simulator, size: int | None, seed: int) -> None:
        if not callable(simulator):
            raise TypeError("simulator must be a function from a numpy Generator to a data set.")
        self._spec, self._simulator, self._size = spec, simulator, [size] if size else []
        self._totals: dict[int, Array] = {}
        self.first = self._draw(0, seed)

    def __call__(self, k: int, seed: int) -> Spec:
        return self._draw(k, seed) if k else self.first

    def _draw(self, k: int, seed: int) -> Spec:
        if (data := self._simulator(np.random.default_rng(seed), *self._size)) is None:
            raise TypeError("simulator must return a data set, but it returned None.")
        drawn = self._spec.coding.bind(self._spec, data)
        total = drawn.family.observed_total()
        if not np.array_equal(self._totals.setdefault(k, total), total):
            raise ValueError(
                "simulator now gives other data for the same seed. To have its data sets drawn "
                "again, let it take all its randomness from the Generator that it is given."
            )
        return drawn


def _resized(spec: Spec, size: int) -> Spec:
    """The model on ``size`` of its replicates, taken evenly and repeated if need be."""
    ends = np.cumsum(replicate_weights(spec.family)[1])
    return spec.coding.resampled(spec, np.diff(ends * size // ends[-1], prepend=0))


def _for_simulated_rows(spec: Spec, plan: Plan) -> Plan:
    """The plan for rows that have no labels or weights to match groups to."""
    family = spec.family
    keywords = covariance_options(family, spec.rows, plan.cov_type, plan.cov_kwds).cov_kwds
    if "groups" in keywords and family.given_weights is not None:
        keywords = keywords | {"groups": np.repeat(keywords["groups"], family.freq_weights)}
    return replace(plan, cov_kwds=keywords)


def _checked_sizes(sizes: Sequence[int] | None) -> Sequence[int | None]:
    if sizes is None:
        return [None]
    if np.ndim(sizes) != 1 or not 0 < len(sizes) == len(set(sizes)):
        raise ValueError("sizes must be a list of different numbers, such as [100, 400].")
    for size in sizes:
        check_count("Each of sizes", size)
        if size > MAX_SIMULATED_ROWS:
            raise ValueError(f"A size can be at most {MAX_SIMULATED_ROWS:,}, not {size:,}.")
    return [int(size) for size in sizes]


def _drawn_again(scheme: Callable[[int, int], Spec], seeds: list[list[int]], k: int) -> Spec:
    return scheme(k, seeds[k][0])


def run_study(
    spec: Spec,
    params: Any,
    methods: Methods,
    options: Mapping[str, Any],
    replicates: int,
    sizes: Sequence[int] | None,
    simulator: Simulator | None,
    run: Run,
    n_jobs: int | None,
) -> Study:
    check_amount("replicates", replicates, least=2)
    parameters, truth = spec.parameters, spec.parameters.aligned(params, "params")
    if (truth != parameters.values)[~parameters.free].any():
        raise ValueError("params must give each offset the value that the model fixes it at.")
    wanted = parameters.free & np.isfinite(truth)

    def prepare(
        size: int | None,
    ) -> tuple[Callable[[int, int], Spec], list[list[int]], dict[str, Plan]]:
        if simulator is not None:
            seeds = seeds_for(run, replicates)
            simulated = _Simulated(spec, simulator, size, seeds[0][0])
            return simulated, seeds, checked_plans(simulated.first, methods, options)
        like = spec if size is None else _resized(spec, size)
        plans = checked_plans(like, methods, options)
        plans = {label: _for_simulated_rows(like, plan) for label, plan in plans.items()}
        return DataSets(like, truth, run), seeds_for(run, replicates), plans

    rounds = {}
    for size, (scheme, seeds, plans) in {x: prepare(x) for x in _checked_sizes(sizes)}.items():
        statistic = partial(_fit_all, list(plans.values()), wanted)
        rows = refit_many(scheme, statistic, seeds, n_jobs, draws_here=simulator is not None)
        outcomes = {
            label: [row if isinstance(row, Failure) else row[k] for row in rows]
            for k, label in enumerate(plans)
        }
        selecting = [label for label, plan in plans.items() if plan.estimator.selects]
        rounds[size] = _Round(partial(_drawn_again, scheme, seeds), outcomes, selecting)
    is_edge = parameters.touching(spec.family.dependent)[wanted]
    return Study(pd.Series(truth, index=parameters.names)[wanted], is_edge, rounds)
