"""A series of networks as its transitions, and the networks that may follow a fitted series."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, silenced, suggestion
from unnormstat.core.frames import as_node_matrix
from unnormstat.ergm.graph import marks
from unnormstat.ergm.graph.checks import check_ids, checked_graph
from unnormstat.ergm.graph.encoding import alike, from_matrix
from unnormstat.ergm.graph.marks import ISOLATES_UNKNOWN
from unnormstat.ergm.graph.network import Network, is_same
from unnormstat.ergm.graph.sites import nodes_of

_TIMES = (".TimeID", ".Time", ".TimeDelta", ".NetworkID", ".Wave")
_STRUCTURAL = (marks.ZEROS, marks.ONES)


@dataclass(frozen=True)
class Series:
    #: Every network, with all its nodes.
    waves: Network
    #: Each network after the longest lag, on the nodes that it shares with those it looks back to.
    transitions: Network
    #: How many networks back the formula looks.
    lags: Set[int] = frozenset({1})
    #: The covariates and graph attributes that a formula has used.
    consulted: Set[str] = frozenset()


def read_series(
    networks: Any,
    covariates: Any = None,
    bipartite: Any = None,
    missing_dyads: Any = None,
    lags: Set[int] = frozenset({1}),
) -> Series:
    _check_length(networks, depth := max(lags))
    covariates = _by_transition(covariates, len(networks), depth)
    graphs = [checked_graph(graph) for graph in networks]
    waves = Network(graphs, None, bipartite, missing_dyads)
    labels = np.fromiter(waves.own_labels, object)
    for mode in (~waves.is_second, waves.is_second):
        check_ids(labels[mode], graphs)
    _check_isolates(graphs)
    ties, gaps = waves.pairs_by_network(waves.ties), waves.pairs_by_network(waves.unobserved)
    later = [_on_shared_nodes(graphs, k, lags) for k in range(depth, len(graphs))]
    missing = [_pairs_in(graph, pairs) for graph, pairs in zip(later, gaps[depth:], strict=True)]
    with silenced():  # the waves gave the same warnings
        network = Network(later, covariates, waves.bipartite or False, missing)
    network.remarks = waves.remarks
    network.earlier = {
        lag: network.joined(
            network.sites(_pairs_in(graph, ties[k + depth - lag]), k)
            for k, graph in enumerate(later)
        )
        for lag in sorted({1, *lags})
    }
    network.hidden = network.joined(
        network.sites(_pairs_in(graph, (p for lag in lags for p in gaps[k + depth - lag])), k)
        for k, graph in enumerate(later)
    )
    network.check_modes(network.joined(network.earlier.values()), "An earlier tie")
    network.times = _times(
        waves.graph_data[depth - 1 :], depth - 1, _stated_times(waves.graph_data)
    )
    return Series(waves, network, lags)


def _check_isolates(graphs: list[nx.Graph]) -> None:
    """A node that an edge list lacks may have left, or may only have had no ties."""
    everyone = set().union(*graphs)
    for k, graph in enumerate(graphs):
        if graph.graph.get(ISOLATES_UNKNOWN) and (absent := sorted(everyone - set(graph), key=str)):
            raise DataError(
                f"Network {k} lacks the nodes {quoted(absent, 4)}, but it was read from an edge "
                "list, which cannot show isolates. Read each wave with nodes=, listing those who "
                "were present then."
            )


def _check_length(networks: Any, depth: int) -> None:
    if not isinstance(networks, list | tuple) or len(networks) < 2:
        raise DataError(
            "A series is a list of two or more networks, in time order. Each is modelled given "
            "the one before it."
        )
    if len(networks) <= depth:
        raise DataError(
            f"A lag of {depth} needs at least {depth + 1} networks, not {len(networks)}."
        )


def _by_transition(covariates: Any, count: int, depth: int) -> Any:
    """A list of covariates may also have entries for the networks that are not modelled."""
    if not isinstance(covariates, Mapping):
        return covariates
    lists = {name: x for name, x in covariates.items() if isinstance(x, list | tuple)}
    if odd := [name for name, x in lists.items() if len(x) not in (count, count - depth)]:
        raise DataError(
            f"Covariate {odd[0]!r} needs an entry for each of the {count} networks, or for each of "
            f"the {count - depth} transitions."
        )
    return {**covariates, **{name: x[depth - count :] for name, x in lists.items()}}


def _on_shared_nodes(graphs: list[nx.Graph], k: int, lags: Set[int]) -> nx.Graph:
    graph = graphs[k].copy()
    for position in (k - lag for lag in sorted(lags)):
        earlier = graphs[position]
        graph.remove_nodes_from([node for node in graphs[k] if node not in earlier])
        if len(graph) < 2:
            raise DataError(
                f"Networks {position} and {k} share {len(graph)} nodes. Nodes are matched by "
                f"label, and these have {quoted(earlier, 3)} against {quoted(graphs[k], 3)}."
            )
    return graph


def _pairs_in(graph: nx.Graph, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [(a, b) for a, b in pairs if a in graph and b in graph]


def _stated_times(by_wave: Sequence[Mapping[Any, Any]]) -> set[str]:
    return {name for name in _TIMES if any(name in data for data in by_wave[1:])}


def _times(
    by_wave: Sequence[Mapping[Any, Any]], first: int | None, stated: set[str]
) -> dict[str, Array]:
    """For each transition, ``.Time`` and its like: the graphs' attributes if they are ``stated``,
    and otherwise counted on from ``first``. None is unknown.
    """
    counted = [None if first is None else first + k for k in range(len(by_wave))]
    found: dict[str, list[Any]] = {
        name: [data.get(name) for data in by_wave] if name in stated else counted for name in _TIMES
    }
    if ".Wave" not in stated:
        found[".Wave"] = [None if k is None else k + 1 for k in counted]
    if ".TimeDelta" not in stated:
        times = found[".Time"] if ".Time" in stated else range(len(by_wave))
        steps = (b - a if _are_numbers([a, b]) else None for a, b in pairwise(times))
        found[".TimeDelta"] = [None, *steps]
    return {name: np.fromiter(values[1:], object) for name, values in found.items()}


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def _wave_values(fitted: Series) -> list[dict[Any, Any]]:
    """For each wave, its own attributes and the covariates of the transition that led to it."""
    by_wave = [dict(data) for data in fitted.waves.graph_data]
    for data, carried in zip(by_wave, fitted.waves.carried, strict=True):
        data.update({name: x for name, x in carried.items() if name in fitted.consulted})
    for name, given in fitted.transitions.given_covariates.items():
        if not isinstance(given, list):
            given = [given] * len(by_wave)
        for data, value in zip(by_wave[-len(given) :], given, strict=True):
            data[name] = value
    return [{name: x for name, x in data.items() if name not in _STRUCTURAL} for data in by_wave]


def _steady(observed: Sequence[Mapping[Any, Any]], least: int) -> dict[Any, Any]:
    """The last one's values that never changed, and were seen at least so many times."""
    steady = {}
    for name, last in observed[-1].items():
        values = [data[name] for data in observed if name in data]
        if len(values) >= least and all(x is last or is_same(x, last) for x in values):
            steady[name] = last
    return steady


def _lacking(fitted: Series, network: Network) -> list[str]:
    """The wave-level variables that the formula uses, and that these transitions do not have."""
    lacking = []
    for name in sorted(fitted.consulted):
        if name in network.times:
            is_known = not pd.isna(network.times[name]).any()
        else:
            both = zip(network.graph_data, network.carried, strict=True)
            is_known = name == "n" or all(name in own or name in tables for own, tables in both)
        if not is_known:
            is_derived = name == ".TimeDelta" and name not in _stated_times(fitted.waves.graph_data)
            lacking.append(".Time" if is_derived else name)
    return lacking


def held_out(fitted: Series, data: Any) -> Series:
    """Another series, with whatever it leaves unsaid that the fitted one can tell.

    That is what never changed there; and for a transition from a fitted wave at its own place in
    the series, what the next fitted wave had.
    """
    _check_length(data, depth := max(fitted.lags))
    waves, by_wave = fitted.waves, _wave_values(fitted)
    given = [_as_graph(waves, part) for part in data]
    first, steady, graphs = _first_position(fitted, given), _steady(by_wave, 2), []
    for j, graph in enumerate(given):
        k = len(by_wave) if first is None else first + j
        # The first is only conditioned on, and each other follows the one before it.
        back = min(j, 1)
        is_fitted = back <= k < len(by_wave) and _is_wave(waves, k - back, given[j - back])
        graphs.append(_completed(waves, graph, k if is_fitted else None))
        graphs[-1].graph = (by_wave[k] if is_fitted else steady) | graphs[-1].graph
    with silenced():
        series = read_series(graphs, bipartite=waves.bipartite or False, lags=fitted.lags)
    network, own = series.transitions, series.waves.graph_data
    times = _times(own, first, _stated_times(waves.graph_data) | _stated_times(own))
    network.times = {name: values[depth - 1 :] for name, values in times.items()}
    if lacking := _lacking(fitted, network):
        name = lacking[0]
        if name in _TIMES and name not in _stated_times(by_wave) and first is None:
            raise DataError(
                f"The formula uses {name}, and the time of these networks is not known. Start the "
                'list with one of the fitted networks, or set graph.graph[".TimeID"] on the first. '
                "The first fitted network has 0."
            )
        raise DataError(
            f"The formula uses {name!r}, which changes with time. Give each new network its "
            f'value, in graph.graph["{name}"].'
        )
    return series


def _as_graph(waves: Network, part: Any) -> nx.Graph:
    """A labelled matrix has the nodes, and the structural dyads, of the last wave that it fits."""
    table = as_node_matrix(part, set(waves.own_labels), "The matrix")
    if not isinstance(table, pd.DataFrame):
        return alike(waves, checked_graph(part))
    labels, count = {*table.index, *table.columns}, len(waves.numbers)
    k = max((k for k in range(count) if waves.numbers[k].keys() == labels), default=count - 1)
    ties, unobserved = from_matrix(waves, k, table)
    ones = np.intersect1d(waves.structural, waves.ties)
    graph = nx.DiGraph() if waves.is_directed else nx.Graph()
    graph.add_nodes_from(waves.numbers[k])
    graph.add_edges_from(
        waves.pairs_by_network(np.union1d(ties, np.intersect1d(ones, unobserved)))[k]
    )
    for mark, sites in (
        (marks.MISSING, np.setdiff1d(unobserved, waves.structural)),
        (marks.ZEROS, np.setdiff1d(waves.structural, ones)),
        (marks.ONES, ones),
    ):
        graph.graph[mark] = waves.pairs_by_network(sites)[k]
    return graph


def _is_wave(waves: Network, k: int, graph: nx.Graph) -> bool:
    """Whether the graph has the nodes of that wave, and its ties wherever those were observed."""
    if waves.numbers[k].keys() != set(graph):
        return False
    ties = waves.ties[waves.network_of[nodes_of(waves.ties)[0]] == k]
    return np.array_equal(np.setdiff1d(waves.sites(graph.edges(), k), waves.unobserved), ties)


def _first_position(fitted: Series, graphs: list[nx.Graph]) -> int | None:
    """Where these networks start, if the first fitted one is at 0. None if nothing tells."""
    waves = fitted.waves
    if not any(".TimeID" in data for data in waves.graph_data):
        for j, graph in enumerate(graphs):
            if isinstance(stated := graph.graph.get(".TimeID"), Real):
                return int(float(stated)) - j
    places = [k for k in range(len(waves.numbers)) if _is_wave(waves, k, graphs[0])]
    return places[0] if len(places) == 1 else None


def _completed(waves: Network, graph: nx.Graph, k: int | None) -> nx.Graph:
    """A copy with the nodes in their fitted order, and the attributes that it lacks taken from
    wave ``k``, or else from those that never changed.
    """
    order = dict.fromkeys([*waves.numbers[-1 if k is None else k], *waves.own_labels, *graph])
    completed = nx.DiGraph() if waves.is_directed else nx.Graph()
    for node in (node for node in order if node in graph):
        sources = waves.numbers if k is None else [waves.numbers[k]]
        history = [waves.node_data[numbers[node]] for numbers in sources if node in numbers]
        known = _steady(history, 1) if history else {}
        known.pop(marks.LABEL_AS_READ, None)
        completed.add_nodes_from([(node, known | graph.nodes[node])])
    completed.add_edges_from(graph.edges())
    completed.graph = {"levels": waves.levels} | graph.graph
    return completed


def _even_gap(times: list[Any]) -> Any:
    """The step from each time to the next, or None if they are not evenly spaced."""
    if len(times) < 2 or not _are_numbers(times):
        return None
    gap = times[-1] - times[-2]
    return gap if np.allclose(np.diff(times), gap, rtol=1e-9, atol=0) else None


def future_values(fitted: Series, steps: int, exog: Any) -> list[dict[Any, Any]]:
    """The attributes and covariates of the last wave, and of each that is to follow it."""
    if not isinstance(exog, Mapping | pd.DataFrame | None):
        raise DataError("exog must map each name to a value, or to a list with one for each step.")
    by_wave, usable = _wave_values(fitted), fitted.consulted - {"n"}
    future = [_steady(by_wave, 2) for _ in range(steps)]
    for name in _stated_times(by_wave) - {".TimeDelta"}:
        times = [data.get(name) for data in by_wave[0 if name in by_wave[0] else 1 :]]
        if (gap := _even_gap(times)) is not None:
            for j, data in enumerate(future, 1):
                data[name] = times[-1] + j * gap
    for name, given in ({} if exog is None else exog).items():
        if name not in usable and not (name == ".Time" and ".TimeDelta" in usable):
            raise DataError(
                f"{name!r} in exog is not a covariate or graph attribute of the formula. "
                f"{suggestion(name, sorted(usable))}"
            )
        is_list = isinstance(given, list | tuple | range | np.ndarray | pd.Series)
        values = list(given) if is_list else [given] * steps
        if len(values) != steps:
            raise DataError(f"{name!r} in exog has {len(values)} values, for {steps} steps.")
        for data, value in zip(future, values, strict=True):
            data[name] = value
    return [by_wave[-1], *future]


def step_forward(fitted: Series, graph: nx.Graph, values: list[dict[Any, Any]], j: int) -> Network:
    """The transition that is ``j`` steps on, from 1, on the nodes of ``graph``."""
    waves, graph = fitted.waves, graph.copy()
    graph.graph = values[j] | {
        x: graph.graph[x] for x in (*_STRUCTURAL, "levels") if x in graph.graph
    }
    with silenced():
        network = Network([graph], bipartite=waves.bipartite or False)
    stated = _stated_times(waves.graph_data) | _stated_times(values[:2])
    network.times = _times(values[j - 1 : j + 1], len(waves.numbers) + j - 2, stated)
    if lacking := _lacking(fitted, network):
        name = lacking[0]
        raise DataError(
            f"The formula uses {name!r}, which changes with time, and its values in the "
            f"time_slices to come are not known. Give them as exog={{{name!r}: [...]}}, with one "
            "for each step or one for all."
        )
    return network


def ties_before_last(fitted: Series, step: Network) -> list[Array]:
    """On the nodes of a forecast, the networks before the last that its lags look back to."""
    waves, nodes, history = fitted.waves, step.numbers[0], []
    ties, gaps = waves.pairs_by_network(waves.ties), waves.pairs_by_network(waves.unobserved)
    for k in range(len(ties) - max(fitted.lags), len(ties) - 1):
        if nodes.keys() - waves.numbers[k].keys() or _pairs_in(nodes, gaps[k]):
            raise DataError(
                f"A forecast looks back to network {k}, which lacks some of the last network's "
                "nodes or dyads. Fill them in, or remove those nodes from the last network."
            )
        history.append(step.sites(_pairs_in(nodes, ties[k])))
    return history


def following(network: Network, transitions: Network, picks: Array) -> Network:
    """Give copies of some of the transitions' later networks what came before each."""

    def copied(sites: Array) -> Array:
        pairs = transitions.pairs_by_network(sites)
        return network.joined(network.sites(pairs[k], j) for j, k in enumerate(picks))

    network.earlier = {lag: copied(ties) for lag, ties in transitions.earlier.items()}
    network.times = {name: values[picks] for name, values in transitions.times.items()}
    return network.leaving_out(copied(transitions.left_out))
