"""How a network varies as rows are resampled or dropped (Epskamp, Borsboom and Fried 2018).

The stability coefficient is the largest share of the rows that can be dropped while, 95 times in
100, a measure still has a correlation of 0.7 with its value from all of them.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, check_choice, listing, warn
from unnormstat.core.run import Run
from unnormstat.fitting import Plan, Record
from unnormstat.items.coding import ItemSpec
from unnormstat.items.elasso import ELasso
from unnormstat.items.network import BRIDGE_MEASURES, ItemNetwork, plot_centrality
from unnormstat.postfit.bootstrap import Bootstrap
from unnormstat.postfit.refits import (
    REFIT_MC_TOL,
    Failure,
    Resampler,
    describe_failures,
    refit,
    refit_many,
    seeds_for,
)
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.postfit.wald import check_alpha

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


def network_plan(record: Record, mc_tol: float = 0.0) -> Plan:
    """The record's estimator, for refits of which only the couplings are wanted."""
    plan = record.refit_plan(mc_tol)
    if isinstance(plan.estimator, ELasso):
        return replace(plan, estimator=replace(plan.estimator, thresholds="nodewise"))
    return plan


def _refitted_params(plan: Plan, spec: ItemSpec, seed: int) -> Array:
    # To a method that selects, an item that has turned constant is one without edges.
    wanted = spec.family.dependent if plan.estimator.selects else spec.parameters.free
    return refit(plan, wanted, spec, seed).params


def refitted_network(plan: Plan, spec: ItemSpec, seed: int) -> ItemNetwork:
    return spec.coding.network(spec, _refitted_params(plan, spec, seed))


def _correlations(
    plan: Plan, groups: Array | None, full: list[Array], spec: ItemSpec, seed: int
) -> list[float]:
    found = _measures(replace(refitted_network(plan, spec, seed), groups=groups))
    return [
        np.corrcoef(a, b)[0, 1] if _varies(a) and _varies(b) else np.nan
        for a, b in zip(full, found, strict=True)
    ]


def run_case_dropping(
    spec: ItemSpec,
    record: Record,
    network: ItemNetwork,
    replicates: int,
    run: Run,
    n_jobs: int | None,
) -> CaseStability:
    """The replicates are shared equally among the levels."""
    resampler, full = Resampler(spec, record), _measures(network)
    levels = np.linspace(_MIN_DROPPED, _MAX_DROPPED, min(_LEVELS, replicates))
    sizes = np.clip(
        np.round((1 - np.resize(levels, replicates)) * resampler.size), 1, resampler.size - 1
    )
    outcomes = refit_many(
        lambda k, seed: resampler.subsample(int(sizes[k]), seed),
        partial(_correlations, network_plan(record, REFIT_MC_TOL), network.groups, full),
        seeds_for(run, replicates),
        n_jobs,
    )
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
    draws = pd.DataFrame(rows, dropped, ["couplings", *network.measures])
    return CaseStability(draws, np.array([_varies(values) for values in full]), notes)


# How a network's edges and centralities vary over bootstrap replicates (Epskamp et al. 2018).


MAX_COMPARED = 1000
# Beyond this many, a plot has no room for names.
_MAX_NAMED = 60


class Differences(Report):
    """Bootstrap tests of whether two couplings, or two items' centralities, differ.

    A bootstrap's ``differences`` returns them. They are not corrected for their number.
    """

    def __init__(self, estimates: pd.Series, draws: Array, alpha: float) -> None:
        order = np.argsort(-estimates.to_numpy(), kind="stable")
        self._estimates, self._alpha, draws = estimates.iloc[order], alpha, draws[:, order]
        ends = [
            np.quantile(draws[:, [k]] - draws[:, k + 1 :], [alpha / 2, 1 - alpha / 2], axis=0)
            for k in range(len(order) - 1)
        ]
        self._low, self._high = np.hstack(ends)
        self._pairs = np.triu_indices(len(order), 1)

    @property
    def table(self) -> pd.DataFrame:
        """For each pair, larger first: the difference, its range, and whether that excludes 0."""
        (first, second), names = self._pairs, self._estimates.index.to_flat_index()
        values = self._estimates.to_numpy()
        columns = {
            "difference": values[first] - values[second],
            f"{50 * self._alpha:g}%": self._low,
            f"{100 - 50 * self._alpha:g}%": self._high,
            "differs": (self._low > 0) | (self._high < 0),
        }
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays([names[first], names[second]]))

    def _notes(self) -> list[str]:
        return [f"Each test has level {self._alpha:g}, with no correction for their number."]

    def plot(self) -> Any:
        """Draw a grid with a dark square for each pair that differs.

        Returns
        -------
        matplotlib.figure.Figure
            The grid, with the largest estimate first.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> figure = result.bootstrap(40, kind="rows", seed=1, n_jobs=1).differences().plot()
        """
        count = len(self._estimates)
        shades = np.zeros((count, count))
        shades[self._pairs] = np.where(self.table["differs"], 1.0, 0.2)
        side = 1.5 + 0.15 * min(max(count, 15), _MAX_NAMED)
        figure, (axis,) = panels(1, width=side, height=side)
        axis.pcolormesh(
            shades + shades.T,
            cmap="Greys",
            vmin=0,
            vmax=1.1,
            edgecolors="white",
            lw=0.3 if count <= _MAX_NAMED else 0.0,
        )
        shown = self._estimates.index if count <= _MAX_NAMED else []
        places, labels = np.arange(len(shown)) + 0.5, [literal(name) for name in shown]
        axis.set_xticks(places, labels, rotation=90, fontsize="x-small")
        axis.set_yticks(places, labels, fontsize="x-small")
        axis.set(title="Dark pairs differ", aspect="equal", ylim=(count, 0))
        return figure


class NetworkSpread(Report):
    """What every bootstrap of a network offers."""

    #: The fit's network, and a row of its weights for each replicate.
    _network: ItemNetwork
    _weights: Array

    @cached_property
    def _centralities(self) -> Array:
        """(replicate, item, measure)."""
        return np.array([replace(self._network, weights=row).centrality() for row in self._weights])

    def centrality(self) -> pd.DataFrame:
        """Show how each item's centralities vary over the replicates.

        The measures are sums of absolute values or of shortest paths, whose estimates are biased.
        So the ranges show their stability, and are not confidence intervals.

        Returns
        -------
        pandas.DataFrame
            By measure and item: the estimate, and the mean and 95% range of the replicates.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> result.bootstrap(10, kind="rows", seed=1, n_jobs=1).centrality().loc["strength"].shape
        (5, 4)
        """
        estimates, draws = self._network.centrality(), self._centralities
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        columns = {
            "estimate": estimates.to_numpy(),
            "mean": draws.mean(axis=0),
            "2.5%": low,
            "97.5%": high,
        }
        index = pd.MultiIndex.from_product(
            [estimates.columns, estimates.index.to_flat_index()], names=["measure", "item"]
        )
        return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)

    def differences(self, of: str = "couplings", *, alpha: float = 0.05) -> Differences:
        """Test each two nonzero couplings, or each two items, for a difference.

        Parameters
        ----------
        of : str, default "couplings"
            What to compare: ``"couplings"``, or the items' ``"strength"``,
            or any other column of ``centrality()``.
        alpha : float, default 0.05
            A pair differs if the central 1 − ``alpha`` range of its replicates excludes 0.

        Returns
        -------
        Differences
            With a ``table`` and a ``plot()``.

        Raises
        ------
        ValueError
            If there are fewer than 2 / ``alpha`` replicates, or not from 2 to 1,000 values.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> resampled = result.bootstrap(40, kind="rows", seed=1, n_jobs=1)
        >>> list(resampled.differences("strength").table.columns)
        ['difference', '2.5%', '97.5%', 'differs']
        """
        if of in BRIDGE_MEASURES and self._network.groups is None:
            raise ValueError(f"For {of!r}, pass the items' groups= to bootstrap().")
        check_choice("of", of, ("couplings", *self._network.measures))
        check_alpha(alpha)
        if len(self._weights) * alpha < 2:
            raise ValueError(
                f"Tests at {alpha=} need at least {np.ceil(2 / alpha):.0f} replicates."
            )
        network = self._network
        if of == "couplings":
            kept = network.weights != 0
            estimates, draws = (
                pd.Series(network.weights, network.names)[kept],
                self._weights[:, kept],
            )
        else:
            estimates, draws = (
                network.centrality()[of],
                self._centralities[:, :, network.measures.index(of)],
            )
        if not 2 <= len(estimates) <= MAX_COMPARED:
            raise ValueError(
                f"differences() compares 2 to {MAX_COMPARED:,} values, and there are "
                f"{len(estimates):,}. For one pair, subtract two columns of draws."
            )
        return Differences(estimates, draws, alpha)

    def plot(self, of: str = "couplings") -> Any:
        """Draw the estimates, with the range of 95% of the replicates.

        Parameters
        ----------
        of : {"couplings", "centrality"}, default "couplings"
            What to show. Sparse couplings also get the share of replicates that select each.

        Returns
        -------
        matplotlib.figure.Figure
            A line for each pair, or for each item.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> figure = result.bootstrap(10, kind="rows", seed=1, n_jobs=1).plot("centrality")
        """
        check_choice("of", of, ("couplings", "centrality"))
        if of == "couplings":
            return self._plot_edges()
        estimates = self._network.centrality()
        ends = np.quantile(self._centralities, [0.025, 0.975], axis=0)
        return plot_centrality(
            estimates, tuple(pd.DataFrame(end, columns=estimates.columns) for end in ends)
        )

    def _plot_edges(self) -> Any:
        """Every edge; and how often each is selected, if some are not always."""
        estimates, is_sparse = self._network.weights, not self._weights.all()
        order, places = (
            np.lexsort((self._weights.mean(axis=0), estimates)),
            np.arange(len(estimates)),
        )
        height, is_named = 0.8 + 0.15 * min(len(order), _MAX_NAMED), len(order) <= _MAX_NAMED
        figure, axes = panels(2 if is_sparse else 1, width=4.2, height=height, share_y=True)
        axes[0].axvline(0, color="0.8", linewidth=0.8)
        ends = np.quantile(self._weights[:, order], [0.025, 0.975], axis=0)
        axes[0].hlines(places, *ends, color="0.6", linewidth=1.5 if is_named else 0.7)
        axes[0].plot(estimates[order], places, "o", markersize=3 if is_named else 1.5)
        axes[0].set(xlabel="Estimate, and 95% of replicates", ylim=(-1, len(order)))
        if is_named:
            labels = [literal(self._network.names[k]) for k in order]
            axes[0].set_yticks(places, labels, fontsize="x-small")
        else:
            axes[0].set(yticks=[], ylabel=f"All {len(order):,} pairs, in order of their estimates")
        if is_sparse:
            axes[1].hlines(
                places,
                0,
                (self._weights[:, order] != 0).mean(axis=0),
                linewidth=5 if is_named else 0.7,
            )
            axes[1].set(xlabel="Share of replicates that select it", xlim=(0, 1))
        return figure


class NetworkBootstrap(Bootstrap, NetworkSpread):
    """The ``Bootstrap`` of a fit to items, which can also be read as one of their network.

    Attributes
    ----------
    draws : pandas.DataFrame
        The parameters, with a row for each replicate that could be fitted.
    failures : int
        The number that could not.
    """

    def __init__(
        self, bootstrap: Bootstrap, spec: ItemSpec, record: Record, network: ItemNetwork
    ) -> None:
        vars(self).update(vars(bootstrap))
        self._spec, self.record, self._network = spec, record, network

    @cached_property
    def _weights(self) -> Array:  # type: ignore[override]
        if self._usable is not self.draws:
            raise EstimationError(self._failed)
        draws = np.tile(self.record.params, (len(self.draws), 1))
        draws[:, self.record.free] = self.draws
        return np.array([self._spec.coding.network(self._spec, row).weights for row in draws])


class EdgeStability(NetworkSpread):
    """The eLasso's couplings on resampled rows, as its ``bootstrap`` returns them.

    Attributes
    ----------
    draws : pandas.DataFrame
        The couplings, with a row for each replicate.
    """

    def __init__(self, network: ItemNetwork, weights: Array, mishaps: list[str]) -> None:
        self._network, self._weights, self._mishaps = network, weights, mishaps
        self.draws = pd.DataFrame(weights, columns=network.names)

    @property
    def table(self) -> pd.DataFrame:
        """Each coupling, the share of replicates that ``selected`` it, and their mean and range."""
        columns = {
            "estimate": pd.Series(self._network.weights, self._network.names),
            "selected": (self.draws != 0).mean(),
            "mean": self.draws.mean(),
            "2.5%": self.draws.quantile(0.025),
            "97.5%": self.draws.quantile(0.975),
        }
        return pd.DataFrame(columns)

    def _shown(self) -> pd.DataFrame:
        return self.table.sort_values("selected", ascending=False, kind="stable")

    def _notes(self) -> list[str]:
        return [f"From {len(self.draws)} resamples of the rows.", *self._mishaps]


def run_reselection(
    spec: ItemSpec,
    record: Record,
    network: ItemNetwork,
    replicates: int,
    run: Run,
    n_jobs: int | None,
) -> EdgeStability:
    statistic: Any = partial(_refitted_params, network_plan(record))
    outcomes: list[Any] = refit_many(
        Resampler(spec, record), statistic, seeds_for(run, replicates), n_jobs
    )
    fits = np.array([outcome for outcome in outcomes if not isinstance(outcome, Failure)])
    failures, layout = describe_failures(outcomes), spec.family.layout
    if not len(fits):
        raise EstimationError(failures)
    mishaps, is_infinite = [failures] if failures else [], np.isinf(fits[:, : layout.n_thresholds])
    if (layout.levels == 2).all() and is_infinite.any():
        counts = zip(spec.family.plain.items, is_infinite.sum(axis=0), strict=True)
        mishaps.append(
            f"In {is_infinite.any(axis=1).sum()} of {len(fits)} replicates an item was constant "
            f"and had no edges: {listing(f'{a!r} in {n}' for a, n in counts if n)}."
        )
    for mishap in mishaps:
        warn(mishap)
    weights = np.array([spec.coding.network(spec, params).weights for params in fits])
    return EdgeStability(network, weights, mishaps)
