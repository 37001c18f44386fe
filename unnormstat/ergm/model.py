"""The ``ERGM`` model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.ergm.dyads import Dyads
from unnormstat.ergm.encoding import encode
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.formula import bind_formula, parameters_of
from unnormstat.ergm.network import Network
from unnormstat.ergm.sites import nodes_of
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
        network: nx.Graph | Sequence[nx.Graph],
        formula: str,
        *,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | None = None,
    ) -> None:
        self._network, self._formula = Network(network, covariates, bipartite), formula
        pieces = bind_formula(formula, self._network)
        blocks = [piece.block for piece in pieces]
        self._names = [name for piece in pieces for name in piece.labelled(piece.block.names)]
        dyads = Dyads(self._network, [block for block in blocks if isinstance(block, Dyadic)])
        unobserved = self._network.unobserved
        if missing_dyads is not None:
            listed = self._network.checked_sites(missing_dyads, "missing_dyads")
            unobserved = np.union1d(unobserved, listed)
        hidden = {0: unobserved} if len(unobserved) else {}
        family = GraphFamily(blocks, dyads, [self._network.ties], hidden)
        super().__init__(family, parameters_of(pieces, offset_coef, family.units))

    @property
    def _statistic_names(self) -> list[str]:
        return self._names

    @property
    def _nobs(self) -> int:
        return self._family.n_sites - sum(map(len, self._family.hidden.values()))

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        ties, unobserved = encode(self._network, data)
        return [ties], {0: unobserved} if len(unobserved) else {}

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
            "covariates": network.given_covariates,
            "missing_dyads": network.as_given(network.pairs_by_network(family.hidden[0]))
            if family.hidden
            else None,
            "bipartite": network.bipartite,
        }

    def _notes(self) -> list[str]:
        return list(dict.fromkeys(self._network.notes))
