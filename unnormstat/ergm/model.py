"""The ``ERGM`` model."""

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.family import States
from unnormstat.ergm.dyads import Dyads
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.formula import bind_formula, parameters_of
from unnormstat.ergm.network import Network, check_graph
from unnormstat.ergm.sites import nodes_of, site_of
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.model import Model


class ERGM(Model):
    """An exponential random graph model: p(y) ∝ exp(θ·T(y)), with T given by a formula.

    Parameters
    ----------
    network : networkx.Graph or networkx.DiGraph
        The observed network. Terms read its node attributes.
    formula : str
        Terms as statnet writes them, such as ``"edges + gwesp(0.25, fixed=TRUE)"``.
    offset_coef : sequence of float, optional
        The fixed coefficients of the ``offset()`` terms, in order. ``-inf`` forbids ties.
    covariates : mapping, optional
        For each name used in ``edgecov``, a graph or a DataFrame labelled by node.
    missing_dyads : iterable of pairs, optional
        Pairs of nodes whose tie was not observed, whatever the network holds there.
    """

    _family: GraphFamily

    def __init__(
        self,
        network: nx.Graph,
        formula: str,
        *,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
    ) -> None:
        self._network, self._formula = Network(network, covariates), formula
        pieces = bind_formula(formula, self._network)
        blocks = [piece.block for piece in pieces]
        self._names = [name for piece in pieces for name in piece.labelled(piece.block.names)]
        dyads = Dyads(self._network, [block for block in blocks if isinstance(block, Dyadic)])
        unobserved = self._network.checked_sites(
            [] if missing_dyads is None else missing_dyads, "missing_dyads"
        )
        hidden = {0: unobserved} if len(unobserved) else {}
        family = GraphFamily(blocks, dyads, [self._network.sites(network.edges())], hidden)
        super().__init__(family, parameters_of(pieces, offset_coef, family.units))

    @property
    def _statistic_names(self) -> list[str]:
        return self._names

    @property
    def _nobs(self) -> int:
        return self._family.n_sites - sum(map(len, self._family.hidden.values()))

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        """A graph on the same nodes, or a labelled adjacency matrix with NaN where unobserved."""
        network = self._network
        if isinstance(data, pd.DataFrame):
            return self._encode_matrix(data)
        check_graph(data)
        self._check_nodes(data)
        if data.is_directed() != network.is_directed:
            raise DataError("This graph and the model's network must both be directed, or neither.")
        for label, ours in zip(network.labels, network.node_data, strict=True):
            theirs = data.nodes[label]
            if changed := [k for k in ours if k in theirs and str(theirs[k]) != str(ours[k])]:
                raise DataError(
                    f"Node {label!r} has another {quoted(changed)} than in the model's network. "
                    "Build a new ERGM for a network with other attributes."
                )
        return [network.sites(data.edges())], {}

    def _encode_matrix(self, table: pd.DataFrame) -> tuple[States, dict[int, Array]]:
        network = self._network
        self._check_nodes(table.index)
        self._check_nodes(table.columns)
        matrix = table.loc[network.labels, network.labels].to_numpy(
            float, na_value=np.nan, copy=True
        )
        np.fill_diagonal(matrix, 0.0)
        if not np.isin(matrix[~np.isnan(matrix)], (0, 1)).all():
            raise DataError("An adjacency matrix may hold only 0, 1 and NaN.")
        if not network.is_directed:
            if not np.array_equal(matrix, matrix.T, equal_nan=True):
                raise DataError("The network is undirected, so its matrix must be symmetric.")
            matrix = np.triu(matrix)
        unobserved = site_of(*np.nonzero(np.isnan(matrix)))
        return [site_of(*np.nonzero(matrix == 1))], {0: unobserved} if len(unobserved) else {}

    def _check_nodes(self, labels: Any) -> None:
        if (odd := set(labels) ^ set(self._network.labels)) or len(labels) != self._network.n:
            raise DataError(
                f"The nodes must be the model's, each once. These are not shared: {quoted(odd)}."
            )

    def _decode(self, states: States) -> list[nx.Graph]:
        return [self._network.graph(state) for state in states]

    def _describe(self) -> dict[str, Any]:
        network, ties = self._network, self._family.data[0]
        facts = {
            "Network": "directed" if network.is_directed else "undirected",
            "Nodes": network.n,
            "Ties": len(ties),
            "Isolates": network.n - len(np.unique(nodes_of(ties))),
            "Dyads": self._nobs,
        }
        if self._family.hidden:
            facts["Unobserved dyads"] = self._family.n_sites - self._nobs
        return facts

    def _arguments(self) -> dict[str, Any]:
        network, family, parameters = self._network, self._family, self._parameters
        return {
            "network": network.graph(family.data[0]),
            "formula": self._formula,
            "offset_coef": parameters.values[~parameters.free].tolist(),
            "covariates": network.covariates,
            "missing_dyads": network.pairs(family.hidden[0]) if family.hidden else None,
        }

    def _notes(self) -> list[str]:
        return list(dict.fromkeys(self._network.notes))
