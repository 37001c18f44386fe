"""Reciprocity and triangles."""

from unnormstat.core.arrays import Array
from unnormstat.ergm.adjacency import IN, OUT, Adjacency, count_shared, has_tie
from unnormstat.ergm.network import Network
from unnormstat.ergm.terms.base import Dependent, Settings, require_directed, term


def _mutual(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    out[0] += has_tie(net, head, tail)


@term()
def mutual(network: Network) -> Dependent:
    """The number of pairs tied in both directions."""
    require_directed(network)
    return Dependent(["mutual"], _mutual, reach=1, uses_degrees=False)


def _triples(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    transitive, cyclic = settings.options[0], settings.options[1]
    if transitive:
        out[0] += count_shared(net, tail, OUT, head, IN)
        out[0] += count_shared(net, tail, OUT, head, OUT)
        out[0] += count_shared(net, tail, IN, head, IN)
    if cyclic:
        out[0] += count_shared(net, tail, IN, head, OUT)


@term("triangles")
def triangle(network: Network) -> Dependent:
    """The number of triangles; if directed, of transitive and cyclic triples."""
    return Dependent(["triangle"], _triples, (network.is_directed, 1), reach=2, uses_degrees=False)


@term("ttriad")
def ttriple(network: Network) -> Dependent:
    """The number of transitive triples: i→j and j→k, with i→k."""
    require_directed(network, instead="triangle")
    return Dependent(["ttriple"], _triples, (1, 0), reach=2, uses_degrees=False)
