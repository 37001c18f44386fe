"""A fit as a network of items, and how central each item is in it."""

from dataclasses import dataclass
from typing import Any, Protocol

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.postfit.report import literal, panels

MEASURES = ("strength", "expected_influence", "closeness", "betweenness")


@dataclass(frozen=True)
class ItemNetwork:
    """Edge k joins the items at ``first[k]`` and ``second[k]``."""

    items: pd.Index
    first: Array
    second: Array
    names: list[str]
    weights: Array
    #: False for an edge that has a strength but no direction, as between unordered categories.
    is_signed: Array | bool = True

    def matrix(self) -> pd.DataFrame:
        matrix = np.zeros((len(self.items),) * 2)
        matrix[self.first, self.second] = self.weights
        return pd.DataFrame(matrix + matrix.T, index=self.items, columns=self.items)

    def centrality(self) -> pd.DataFrame:
        """Those of Opsahl et al. (2010), where an edge's length is one over its size."""
        matrix, graph = self.matrix().to_numpy(), nx.empty_graph(len(self.items))
        kept = np.flatnonzero(self.weights)
        lengths = 1 / np.abs(self.weights[kept])
        graph.add_weighted_edges_from(
            zip(self.first[kept], self.second[kept], lengths, strict=True)
        )
        influence, is_unsigned = (
            matrix.sum(axis=1),
            np.logical_not(self.is_signed) & (self.weights != 0),
        )
        influence[self.first[is_unsigned]] = influence[self.second[is_unsigned]] = np.nan
        columns = [
            np.abs(matrix).sum(axis=1),
            influence,
            list(nx.closeness_centrality(graph, distance="weight").values()),
            list(nx.betweenness_centrality(graph, weight="weight").values()),
        ]
        return pd.DataFrame(dict(zip(MEASURES, columns, strict=True)), index=self.items)


class ItemModel(Protocol):
    """What the analyses of a network need of a model of items."""

    def _network(self, params: Array) -> ItemNetwork:
        """The edges at these values of all the parameters."""

    def _estimate(self, options: dict[str, Any], seed: int) -> Array:
        """All the parameters, fitted with a record's ``estimator``. Raises if the fit fails."""


class Centrality(pd.DataFrame):
    """A DataFrame of items by measures, with its own plot, as a fit's ``centrality`` returns it."""

    def plot(self) -> Any:
        """Draw the measures, with the items in order of strength.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each measure.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.PairwiseIsing(us.datasets.lsat()).fit().centrality().plot()
        """
        return plot_centrality(self)


def plot_centrality(values: pd.DataFrame, ranges: tuple[pd.DataFrame, ...] = ()) -> Any:
    """``ranges`` are the low and the high ends, if there are any."""
    order, places = np.argsort(values.iloc[:, 0].to_numpy(), kind="stable"), np.arange(len(values))
    figure, axes = panels(values.shape[1], width=2.2, height=0.8 + 0.2 * len(values), share_y=True)
    for axis, measure in zip(axes, values.columns, strict=True):
        if ranges:
            axis.hlines(places, *(end[measure].to_numpy()[order] for end in ranges), color="0.6")
        axis.plot(values[measure].to_numpy()[order], places, "o", markersize=4)
        axis.set_title(literal(measure).replace("_", " ").capitalize(), fontsize="medium")
        axis.grid(axis="y", color="0.92")
        axis.set_axisbelow(True)
        axis.locator_params(axis="x", nbins=4)
    axes[0].set_yticks(places, [literal(item) for item in values.index[order]])
    if ranges:
        figure.supxlabel("Estimate, and 95% of replicates", fontsize="medium")
    return figure
