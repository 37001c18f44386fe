"""Terms that sum a function of each node's degree."""

from typing import Any

import numpy as np
from scipy.special import comb

from unnormstat.core.arrays import Array
from unnormstat.ergm.adjacency import IN, OUT, Adjacency
from unnormstat.ergm.adjacency import degree as degree_of
from unnormstat.ergm.arguments import r_text, whole_numbers
from unnormstat.ergm.network import Network
from unnormstat.ergm.terms.base import Dependent, Settings, add_step, require_directed, term
from unnormstat.ergm.terms.geometric import fixed_decay, geometric_weights


def _change(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    add_step(settings.table, degree_of(net, tail, OUT), out)
    add_step(settings.table, degree_of(net, head, IN), out)


def _by_degree(network: Network, names: list[str], table: Array) -> Dependent:
    """``table`` has a row of statistics for a node of each degree."""
    require_directed(network, False)
    return Dependent(names, _change, table=table, empty=network.n * table[0], reach=0)


@term()
def degree(network: Network, d: Any) -> Dependent:
    """For each of ``d``, the number of nodes with exactly that degree."""
    wanted = whole_numbers("d", d)
    table = np.arange(network.n)[:, None] == wanted
    return _by_degree(network, [f"degree{k}" for k in wanted], table)


@term()
def kstar(network: Network, k: Any) -> Dependent:
    """For each of ``k``, the number of stars: a node with that many of its ties."""
    sizes = whole_numbers("k", k, least=1)
    table = np.round(comb(np.arange(network.n)[:, None], sizes))
    return _by_degree(network, [f"kstar{size}" for size in sizes], table)


@term()
def gwdegree(network: Network, decay: Any = None, fixed: bool = False) -> Dependent:
    """The geometrically weighted degree distribution."""
    alpha = fixed_decay(decay, fixed)
    table = geometric_weights(alpha, network.n)[:, None]
    return _by_degree(network, [f"gwdeg.fixed.{r_text(alpha)}"], table)
