"""The results of a ``PairwisePotts`` fit."""

from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from unnormstat.items.regularized import SparseResults
from unnormstat.items.results import NetworkResults

if TYPE_CHECKING:
    from unnormstat.items.potts.model import PairwisePotts


class LevelResults(NetworkResults):
    """The ``Results`` of a ``PairwisePotts`` fit, which can also be read as a network.

    Between nominal items, unless both are binary, an edge has a size but no sign: twice the
    Frobenius norm of their double-centred couplings. ``predict()`` has a column for each item and
    level.
    """

    model: "PairwisePotts"

    def to_networkx(self) -> nx.Graph:
        """Convert the network of couplings to a graph.

        Returns
        -------
        networkx.Graph
            The items, each with its thresholds ``h`` by level, and an edge for each two that
            interact. An edge has a ``weight``, and says whether that is ``signed``. If it is a
            single parameter of a fit with standard errors, it also has ``bse`` and ``pvalue``.

        Examples
        --------
        >>> import unnormstat as us
        >>> graph = us.PairwisePotts(us.datasets.neuroticism()[["N1", "N2"]]).fit().to_networkx()
        >>> round(graph.edges["N1", "N2"]["weight"], 2)
        0.57
        """
        network, terms, graph = self._network, self.model._family.terms, nx.Graph()
        thresholds = terms.split(self.record.params)[0]
        for (item, scale), own in zip(
            self.model._coding.by_item(), thresholds.tolist(), strict=True
        ):
            graph.add_node(item, h=dict(zip(scale.levels, own, strict=False)))
        errors = {} if self.record.covariance is None else {"bse": self.bse, "pvalue": self.pvalues}
        is_signed = np.broadcast_to(network.is_signed, network.weights.shape)
        for k in np.flatnonzero(network.weights):
            ends = network.first[k], network.second[k]
            facts = {"weight": float(network.weights[k]), "signed": bool(is_signed[k])}
            if is_signed[k]:
                place = terms.product[terms.feature[ends[0], 0], terms.feature[ends[1], 0]]
                facts |= {name: float(values.iloc[place]) for name, values in errors.items()}
            graph.add_edge(*(network.items[end] for end in ends), **facts)
        return graph


class SparseLevelResults(SparseResults, LevelResults):
    """A sparse network of ordinal or nominal items."""

    model: "PairwisePotts"
