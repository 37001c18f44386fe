"""How a network's edges and centralities vary over bootstrap replicates (Epskamp et al. 2018)."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, check_choice
from unnormstat.fitting import Record
from unnormstat.items.network import MEASURES, ItemModel, ItemNetwork, plot_centrality
from unnormstat.postfit.bootstrap import Bootstrap
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.postfit.wald import check_alpha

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
            [MEASURES, estimates.index.to_flat_index()], names=["measure", "item"]
        )
        return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)

    def differences(self, of: str = "couplings", *, alpha: float = 0.05) -> Differences:
        """Test each two nonzero couplings, or each two items, for a difference.

        Parameters
        ----------
        of : str, default "couplings"
            What to compare: ``"couplings"``, or the items' ``"strength"``,
            ``"expected_influence"``, ``"closeness"`` or ``"betweenness"``.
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
        check_choice("of", of, ("couplings", *MEASURES))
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
                self._centralities[:, :, MEASURES.index(of)],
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
            estimates, tuple(pd.DataFrame(end, columns=MEASURES) for end in ends)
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

    def __init__(self, bootstrap: Bootstrap, model: ItemModel, record: Record) -> None:
        vars(self).update(vars(bootstrap))
        self._model, self.record = model, record
        self._network = model._network(record.params)

    @cached_property
    def _weights(self) -> Array:  # type: ignore[override]
        if self._usable is not self.draws:
            raise EstimationError(self._failed)
        draws = np.tile(self.record.params, (len(self.draws), 1))
        draws[:, self.record.free] = self.draws
        return np.array([self._model._network(row).weights for row in draws])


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
