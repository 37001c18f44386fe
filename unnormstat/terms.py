"""ERGM terms as objects that add, and terms of your own.

>>> from unnormstat.terms import edges, gwesp
>>> edges() + gwesp(0.25, fixed=True)
edges + gwesp(decay=0.25, fixed=TRUE)

Names and arguments are statnet's, with ``_`` for a dot and after a Python keyword. A number in
``levels`` or ``nodes`` is the level or node itself, where in a formula's text it is a position.
Each term's help gives its definition. Those of valued networks are here too, ``sum`` among them.
"""

from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.graph import marks
from unnormstat.ergm.graph.checks import checked_graph
from unnormstat.ergm.model import ERGM
from unnormstat.ergm.terms.catalogue import FOR_COUNTS, OPERATORS, TERMS
from unnormstat.ergm.terms.objects import Formula, function_for, offset
from unnormstat.ergm.terms.own import Term

_FUNCTIONS = {
    name.replace(".", "_"): function_for(name, term, FOR_COUNTS.get(name))
    for name, term in (FOR_COUNTS | TERMS | OPERATORS).items()
}
# It is had by name only, so that ``import *`` leaves Python's own alone.
_SUM = _FUNCTIONS.pop("sum")
globals().update(_FUNCTIONS)

__all__ = ["Term", "check_term", "offset"]
__all__ += list(_FUNCTIONS)

_NODES_TO_CHECK = 8
_DENSITIES_TO_CHECK = (0.0, 0.15, 0.3, 0.5, 0.7, 1.0)


def __getattr__(name: str) -> Callable[..., Formula]:
    if name == "sum":
        return _SUM
    raise AttributeError(f"There is no term {name!r}. {suggestion(name, __all__)}")


def check_term(
    term: Term,
    definition: Callable[[nx.Graph], float],
    network: nx.Graph,
    *,
    bipartite: str | bool | None = None,
    seed: int | np.random.Generator | None = 0,
) -> None:
    """Hold a term's change statistic against a plain definition of the statistic.

    Every dyad is toggled in small random graphs, from empty to complete, whose nodes, attributes
    and direction come from ``network``. Then the statistic of ``network`` itself is compared.

    Parameters
    ----------
    term : Term
        The term to check.
    definition : callable
        From a networkx graph to the statistic. It may be as slow as you like.
    network : networkx.Graph or networkx.DiGraph
        The network that you mean to model.
    bipartite : str or False, optional
        As in ``ERGM``.
    seed : int or numpy.random.Generator, default 0
        Chooses the small graphs.

    Raises
    ------
    AssertionError
        With a graph and a tie on which the two disagree.

    Examples
    --------
    >>> import unnormstat as us
    >>> def change(net, i, j):
    ...     return net.degree(i) + net.degree(j)
    >>> def two_stars(graph):
    ...     return sum(d * (d - 1) / 2 for _, d in graph.degree)
    >>> us.terms.check_term(us.terms.Term("stars", change), two_stars, us.datasets.karate())
    """
    if not isinstance(term, Term):
        raise FormulaError(f"check_term checks one Term, not {term!r}.")
    network, rng = checked_graph(network).copy(), np.random.default_rng(seed)
    mode = marks.mode_attribute([network], bipartite)
    for mark in (marks.MISSING, marks.ZEROS, marks.ONES, marks.WARNINGS):
        network.graph.pop(mark, None)
    for density in _DENSITIES_TO_CHECK:
        graph = nx.create_empty_copy(network.subgraph(_some_nodes(network, mode, rng)))
        model = ERGM(graph, term, bipartite=bipartite)
        _compare(model.statistics().item(), definition(graph), "a graph with no ties. Set empty=")
        for found, expected, where in _toggles(model, graph, definition, density, rng):
            _compare(found, expected, where)
    found = ERGM(network, term, bipartite=bipartite).statistics().item()
    _compare(found, definition(network), "the whole network, though small graphs agree")


def _some_nodes(network: nx.Graph, bipartite: str | None, rng: np.random.Generator) -> list[Any]:
    modes: dict[Any, list[Any]] = {}
    for node, data in network.nodes(data=True):
        modes.setdefault(data.get(bipartite), []).append(node)
    each = max(1, _NODES_TO_CHECK // len(modes))
    return [nodes[k] for nodes in modes.values() for k in rng.permutation(len(nodes))[:each]]


def _toggles(
    model: ERGM,
    graph: nx.Graph,
    definition: Callable[[nx.Graph], float],
    density: float,
    rng: np.random.Generator,
) -> Iterator[tuple[float, float, str]]:
    """Each dyad's change in a random graph: by the term, by the definition, and in words."""
    sites = model.spec.family.all_sites()
    ties = np.sort(sites[rng.random(len(sites)) < density])
    graph.add_edges_from(model.spec.coding.network.pairs(ties))
    changes = model.spec.family.changes([ties], [sites])[0][:, 0]
    for pair, change in zip(model.spec.coding.network.pairs(sites), changes, strict=True):
        without, with_tie = graph.copy(), graph.copy()
        without.remove_edges_from([pair])
        with_tie.add_edge(*pair)
        expected = definition(with_tie) - definition(without)
        yield change, expected, f"adding the tie {pair} to the ties {list(without.edges)}"


def _compare(found: float, expected: float, where: str) -> None:
    if not np.isclose(found, expected, rtol=1e-8, atol=1e-8):
        raise AssertionError(
            f"The term gives {found:.10g}, but the definition gives {expected:.10g}, for {where}."
        )
