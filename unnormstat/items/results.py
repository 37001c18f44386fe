"""The results of a ``PairwiseIsing`` fit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.errors import check_choice
from unnormstat.items.plots import plot_network
from unnormstat.results.results import Results

if TYPE_CHECKING:
    from unnormstat.items.model import PairwiseIsing


class PairResults(Results):
    """Results that can also be read as a network of items."""

    model: "PairwiseIsing"

    def couplings(self) -> pd.DataFrame:
        """J as a symmetric matrix, with 0 on the diagonal and for pairs that do not interact."""
        columns = self.model._coding.columns
        matrix = self.model._family.pairs.split(self._record.params)[1]
        return pd.DataFrame(matrix, index=columns, columns=columns)

    def to_networkx(self) -> nx.Graph:
        """The items, each with its ``h``, and an edge for each nonzero coupling.

        An edge has J as its ``weight`` and, if the fit has standard errors, ``bse`` and ``pvalue``.
        """
        pairs, items = self.model._family.pairs, self.model._coding.columns.tolist()
        table = pd.DataFrame({"weight": self.params})
        if self._record.covariance is not None:
            table = table.assign(bse=self.bse, pvalue=self.pvalues)
        rows = table.to_dict("records")
        graph = nx.Graph(coding=pairs.coding)
        graph.add_nodes_from((item, {"h": rows[k]["weight"]}) for k, item in enumerate(items))
        edges = zip(pairs.first, pairs.second, rows[len(items) :], strict=True)
        graph.add_edges_from((items[a], items[b], row) for a, b, row in edges if row["weight"])
        return graph

    def plot(self, *, pos: Any = None, ax: Any = None) -> Any:
        """Draw the couplings, blue if positive and red if negative, and return the figure.

        ``pos`` maps each item to a point, as networkx's layouts do. The default is a circle.
        """
        return plot_network(self.to_networkx(), pos, ax)

    def with_coding(self, coding: str) -> Self:
        """The same fit with its parameters in the coding ``"01"`` or ``"pm1"``.

        The estimates and their covariance are converted exactly. So is ``ridge``, whose meaning
        depends on the coding. The Monte Carlo errors of h become upper bounds.
        """
        check_choice("coding", coding, ("01", "pm1"))
        record, names = self._record, self.model.param_names
        pairs = self.model._family.pairs
        linear = pairs.conversion(coding)
        history, settings = record.history.copy(), dict(record.settings)
        iterates = (linear @ history[names].to_numpy().T).T
        history = pd.concat(
            [history.drop(columns=names), pd.DataFrame(iterates, history.index, names)], axis=1
        )
        if settings["ridge"] and len(pairs.first):
            settings["ridge"] /= float(linear[-1, -1]) ** 2
        covariance = None if record.covariance is None else linear @ (linear @ record.covariance).T
        converted = replace(
            record,
            params=linear @ record.params,
            covariance=covariance,
            mcse=abs(linear) @ record.mcse,
            history=history,
            settings=settings,
        )
        return type(self)(self.model._with_coding(coding), converted)


def edge_index(results: PairResults) -> pd.Index:
    """The names of the couplings."""
    return pd.Index(np.array(results.model.param_names)[results.model._family.dependent])
