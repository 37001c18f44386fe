"""What the readers record in ``graph.graph``: two modes, special dyads, and remarks."""

from collections.abc import Hashable
from typing import Any

import networkx as nx

from unnormstat.core.errors import DataError, quoted

TWO_MODE, MISSING = "two_mode", "missing_dyads"
ZEROS, ONES = "structural_zeros", "structural_ones"
NOTES, WARNINGS = "reading_notes", "reading_warnings"
#: Says that ids such as "ann" and "Ann" are meant to be two nodes.
DISTINCT_IDS = "distinct_ids"
#: Says that the nodes are only those that an edge list showed.
ISOLATES_UNKNOWN = "isolates_unknown"
#: The node attribute with the label that marked pairs use, so that nodes can be relabelled.
LABEL_AS_READ = "missing_dyads_label"


def marked_pairs(graph: nx.Graph, mark: str) -> list[tuple[Hashable, Hashable]]:
    """The pairs in ``graph.graph[mark]`` whose nodes the graph still has, by their labels now."""
    if not (pairs := list(graph.graph.get(mark) or ())):
        return []
    now = {data.get(LABEL_AS_READ, node): node for node, data in graph.nodes(data=True)}
    try:
        return [(now[a], now[b]) for a, b in pairs if a in now and b in now]
    except (TypeError, ValueError):
        raise DataError(f'graph.graph["{mark}"] must be a list of pairs of nodes.') from None


def check_unobserved(graph: nx.Graph) -> None:
    if tied := [pair for pair in marked_pairs(graph, MISSING) if graph.has_edge(*pair)]:
        raise DataError(
            f"{len(tied)} ties, such as {quoted(tied, 3)}, are on dyads that "
            f'graph.graph["{MISSING}"] lists as unobserved. If they were observed, take them off '
            "that list; otherwise remove the ties."
        )


def structural_pairs(graph: nx.Graph, mark: str) -> list[tuple[Hashable, Hashable]]:
    """The structural zeros or ones, which the graph's ties must agree with."""
    pairs, are_ties = marked_pairs(graph, mark), mark == ONES
    if wrong := [pair for pair in pairs if graph.has_edge(*pair) != are_ties]:
        raise DataError(
            f'{len(wrong)} dyads in graph.graph["{mark}"] {"lack" if are_ties else "have"} a tie, '
            f"such as {quoted(wrong, 3)}. {'Add' if are_ties else 'Remove'} those ties, or take "
            "the dyads off that list."
        )
    return pairs


def mode_attribute(graphs: list[nx.Graph], bipartite: Any) -> Any:
    """The node attribute that gives the mode, as stated or else as marked. None for one mode."""
    if bipartite is False:
        return None
    if bipartite is not None and bipartite is not True:
        return bipartite
    marks = {graph.graph[TWO_MODE] for graph in graphs if _is_marked_two_mode(graph)}
    if len(marks) > 1:
        raise DataError(
            f"The networks keep their nodes' modes in different attributes: {quoted(sorted(marks))}"
            ". Give them one, and name it in bipartite=."
        )
    return marks.pop() if marks else bipartite


def _is_marked_two_mode(graph: nx.Graph) -> bool:
    """A projection inherits the mark, but all its nodes are of one mode."""
    if not isinstance(attribute := graph.graph.get(TWO_MODE), str):
        return False
    first, *others = (mode for _, mode in graph.nodes(data=attribute))
    return first is None or any(str(mode) != str(first) for mode in others)


def remarks(graphs: list[nx.Graph], mark: str) -> list[str]:
    """The reader's sentences, each once. One that is not true of all says which it is about."""
    owners: dict[str, list[int]] = {}
    for k, graph in enumerate(graphs):
        for sentence in dict.fromkeys(graph.graph.get(mark, "").splitlines()):
            owners.setdefault(sentence, []).append(k)
    return [
        sentence
        if len(own) == len(graphs)
        else f"Network{'s' * (len(own) > 1)} {quoted(own)}: {sentence}"
        for sentence, own in owners.items()
    ]
