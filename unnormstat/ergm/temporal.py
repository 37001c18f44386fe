"""The ``TERGM`` model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_count, listing, quoted, silenced, warn
from unnormstat.core.family import States
from unnormstat.core.run import Run
from unnormstat.ergm.constraints.family import family_on
from unnormstat.ergm.constraints.parse import read_constraints
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.formula import bind_formula
from unnormstat.ergm.graph.checks import checked_graph
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.model import ERGM
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.results.protocol import Feature
from unnormstat.sampling.chains import Chains

# The sweeps that make one step of a series, in spacings of two autocorrelation times.
_SPACINGS_A_STEP, _LEAST_SWEEPS = 5, 30


class TERGM(ERGM):
    """A temporal ERGM: each network of a series is an ERGM given the one before it.

    The first network is conditioned on, not modelled. Statistics add over the transitions, and a
    simulated draw is a list with a network for each, given the observed one before it.

    Parameters
    ----------
    networks : list of networkx.Graph, networkx.DiGraph or igraph.Graph
        Two or more, in time order. Nodes are matched by label. A transition has the nodes that
        are in both of its networks, with the attributes of the later one.
    formula : str or terms
        Terms inside ``Form``, ``Persist``, ``Diss``, ``Cross`` and ``Change``, as in statnet's
        tergm. A bare term sees the later network.
    constraints : str, optional
        As in ``ERGM``. They apply to each network after the first.
    offset_coef : sequence of float or mapping, optional
        The fixed coefficients of the ``offset()`` terms, in order or by name.
    covariates : mapping, optional
        For each name, a graph or labelled matrix that the transitions share, or a list with one
        for each transition.
    missing_dyads : list, optional
        For each network, its unobserved pairs of nodes. Only the last network may have any.
    bipartite : str, optional
        The node attribute that gives the mode of two-mode networks.

    Raises
    ------
    DataError
        If there are fewer than two networks, two in a row share fewer than two nodes, or one that
        is conditioned on has unobserved dyads.
    FormulaError
        If the formula or a constraint cannot be read, or does not suit the networks.

    References
    ----------
    Krivitsky and Handcock (2014). A separable model for dynamic networks. Journal of the Royal
    Statistical Society B 76, 29-46.

    Examples
    --------
    >>> import unnormstat as us
    >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
    >>> us.TERGM(waves, "Form(~edges) + Persist(~edges)").fit().params.round(2).tolist()
    [-2.5, 0.71]
    """

    def __init__(
        self,
        networks: Sequence[nx.Graph],
        formula: Any,
        *,
        constraints: str | None = None,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | None = None,
    ) -> None:
        if not isinstance(networks, list | tuple) or len(networks) < 2:
            raise DataError("networks must be a list of two or more networks, in time order.")
        _check_covariates(covariates, len(networks) - 1)
        graphs = [checked_graph(graph) for graph in networks]
        with silenced():  # the transitions give the same warnings
            self._waves = waves = Network(graphs, None, bipartite, missing_dyads)
        gaps = waves.pairs_by_network(waves.unobserved)
        later = [_on_shared_nodes(*pair, k) for k, pair in enumerate(pairwise(graphs))]
        for k, graph in enumerate(later):
            if unknown := _pairs_in(graph, gaps[k]):
                raise DataError(
                    f"Network {k} has unobserved dyads, such as {quoted(unknown, 3)}, and the next "
                    "is modelled given it. Fill them in, or remove those nodes from that network."
                )
        missing = [_pairs_in(graph, pairs) for graph, pairs in zip(later, gaps[1:], strict=True)]
        network = Network(later, covariates, bipartite, missing)
        network.previous = network.joined(
            network.sites(_pairs_in(graph, graphs[k].edges()), k) for k, graph in enumerate(later)
        )
        network.check_modes(network.previous, "An earlier tie")
        self._build(network, formula, constraints, offset_coef)

    @property
    def _network_index(self) -> pd.Index:
        steps = range(len(self._network.numbers))
        return pd.Index([f"{k} to {k + 1}" for k in steps], name="transition")

    def _turnover(self, ties: Array) -> dict[str, int]:
        previous = np.asarray(self._network.previous)
        kept = int(np.isin(ties, previous).sum())
        return {"formed": len(ties) - kept, "kept": kept, "lost": len(previous) - kept}

    def _features(self, states: States) -> dict[str, Feature]:
        counts = self._turnover(states[0])
        turnover = Feature(np.array(list(counts.values())), list(counts))
        return super()._features(states) | {"Ties from one network to the next": turnover}

    def _describe(self) -> dict[str, Any]:
        facts, family = super()._describe(), self._family
        turnover = self._turnover(family.data[0])
        if family.unobserved:
            turnover["lost"] -= self._turnover(family.unobserved[0])["kept"]
        return {
            "Transitions": facts["Networks"],
            "Nodes": len(set(self._network.own_labels)),
            **{f"Ties {what}": count for what, count in turnover.items()},
            **{name: facts[name] for name in ("Dyads", "Unobserved dyads") if name in facts},
        }

    def _notes(self) -> list[str]:
        notes = ["The fit is conditional on the first network."]
        for operator, meaning in (("Persist", "last longer"), ("Diss", "end sooner")):
            if any(f"{operator}(" in name for name in self.param_names):
                notes.append(f"In {operator}, a positive coefficient means that ties {meaning}.")
        left_out = _dyad_counts(self._waves)[1:] - _dyad_counts(self._network)
        if left_out.any():
            counts = listing(
                f"{x:,} in {k}" for k, x in zip(self._network_index, left_out, strict=True)
            )
            notes.append(f"Dyads of nodes that had just joined were left out: {counts}.")
        n_left = sum(len(a.keys() - b.keys()) for a, b in pairwise(self._waves.numbers))
        if n_left:
            notes.append(f"The ties of nodes that left ({n_left} in all) do not count as lost.")
        return notes + super()._notes()

    def _arguments(self) -> dict[str, Any]:
        waves, arguments = self._waves, super()._arguments()
        del arguments["network"]
        gaps = waves.pairs_by_network(waves.unobserved) if len(waves.unobserved) else None
        return {"networks": waves.graph(waves.ties)} | arguments | {"missing_dyads": gaps}

    def simulate(
        self, params: Any, n: int = 1, *, time_slices: int | None = None, **options: Any
    ) -> Any:
        """Draw each transition again, or carry the series forward.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``.
        n : int, default 1
            The number of draws.
        time_slices : int, optional
            Go on from the last network for this many steps. The nodes, attributes, covariates and
            columns of ``lm`` stay those of the last transition.
        **options
            Those of ``ERGM.simulate``. With ``time_slices``, only ``seed``.

        Returns
        -------
        list or pandas.DataFrame
            ``n`` lists of graphs, with one for each transition or each step forward; or a table
            of statistics, if the options ask for that.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> model = us.TERGM(waves, "Form(~edges) + Persist(~edges)")
        >>> futures = model.simulate([-2.5, 0.7], 2, time_slices=3, seed=1)
        >>> len(futures), len(futures[0])
        (2, 3)
        """
        if time_slices is None:
            return super().simulate(params, n, **options)
        if others := sorted(options.keys() - {"seed"}):
            raise TypeError(f"With time_slices, simulate takes only seed, not {quoted(others)}.")
        check_count("n", n)
        check_count("time_slices", time_slices)
        varying = [k for k, x in self._network.given_covariates.items() if isinstance(x, list)]
        if varying := varying + [name for name in self.param_names if ".Time" in name]:
            warn(f"Going forward, {quoted(varying)} will stay as in the last transition.")
        return self._forward(self._natural(params), n, time_slices, options.get("seed"))

    def _forward(self, eta: Array, n: int, steps: int, seed: Seed) -> list[list[nx.Graph]]:
        network, family, all_series, sweeps = self._network, self._family, [], 0
        with Run(seed, progress=None) as run:
            starts = [family.data[0]] * n
            if family.unobserved:
                filling = Chains.completing(family, [0], run)
                starts = list(filling.draw_states(eta, n, filling.settle(eta)))
            for start in starts:
                ties = start[network.network_of[nodes_of(start)[0]] == len(network.numbers) - 1]
                series = []
                for _ in range(steps):
                    step = self._step_from(ties)
                    sweeps = sweeps or _SPACINGS_A_STEP * Chains(step, run).settle(eta)
                    chain = Chains(step, run, starts=[ties])
                    (ties,) = chain.draw_states(eta, 1, max(sweeps, _LEAST_SWEEPS))
                    series.append(network.graph(ties)[-1])
                all_series.append(series)
        return all_series

    def _step_from(self, ties: Array) -> GraphFamily:
        """The last transition alone, from these ties.

        The others stay, empty and fixed, so that every level and mean is what it was in the fit.
        """
        network = self._network.varied(previous=ties, notes=[])
        is_earlier = network.network_of < len(network.numbers) - 1
        earlier = Dyadic(["earlier"], lambda i, j: is_earlier[i], [is_earlier])
        with silenced():
            blocks = [term.block for term in bind_formula(self._formula, network)]
            allowed = read_constraints(self._constraints, network)
        blocks += [term.block for term in allowed.terms]
        dyadic = [block for block in blocks if isinstance(block, Dyadic)]
        dyads = Dyads(network, dyadic, [*allowed.fixing, earlier])
        return family_on(allowed.space, blocks, dyads, [ties], {})


def _check_covariates(covariates: Any, count: int) -> None:
    given = covariates.items() if isinstance(covariates, Mapping) else ()
    if odd := [name for name, x in given if isinstance(x, list | tuple) and len(x) != count]:
        raise DataError(
            f"Covariate {odd[0]!r} needs an entry for each of the {count} transitions: one fewer "
            "than there are networks."
        )


def _on_shared_nodes(earlier: nx.Graph, later: nx.Graph, position: int) -> nx.Graph:
    graph = later.copy()
    graph.remove_nodes_from([node for node in later if node not in earlier])
    if len(graph) < 2:
        raise DataError(
            f"Networks {position} and {position + 1} share {len(graph)} nodes. Nodes are matched "
            f"by label, and these have {quoted(earlier, 3)} against {quoted(later, 3)}."
        )
    return graph


def _pairs_in(graph: nx.Graph, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [(a, b) for a, b in pairs if a in graph and b in graph]


def _dyad_counts(network: Network) -> Array:
    sizes = np.bincount(network.network_of)
    if network.n_first:
        second = np.bincount(network.network_of[network.is_second], minlength=len(sizes))
        return second * (sizes - second)
    return sizes * (sizes - 1) // (1 if network.is_directed else 2)
