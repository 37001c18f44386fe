"""Terms that sum a function of each pair's number of shared partners."""

from typing import Any

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined
from unnormstat.ergm.adjacency import IN, OUT, Adjacency, count_shared, degree, has_tie, partners
from unnormstat.ergm.arguments import r_text
from unnormstat.ergm.network import Network
from unnormstat.ergm.terms.base import Dependent, Settings, add_row, add_step, term
from unnormstat.ergm.terms.geometric import fixed_decay, geometric_weights


def _edgewise(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The commonest case, in one pass: tied pairs in an undirected graph."""
    if degree(net, tail, OUT) > degree(net, head, OUT):
        tail, head = head, tail
    shared = 0
    for third in partners(net, tail, OUT):
        if has_tie(net, head, third):
            shared += 1
            add_step(settings.table, count_shared(net, tail, OUT, third, OUT), out)
            add_step(settings.table, count_shared(net, head, OUT, third, OUT), out)
    add_row(settings.table, shared, 1, out)


@inlined
def _gains_partner(net: Adjacency, a: int, b: int, settings: Settings, out: Array) -> None:
    a_side, b_side, when_tied, when_untied = settings.options[:4]
    if a != b and (when_tied if has_tie(net, a, b) else when_untied):
        add_step(settings.table, count_shared(net, a, a_side, b, b_side), out)


def _pairwise(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """The pair (a, b) shares the nodes on ``a_side`` of a and ``b_side`` of b."""
    a_side, b_side, when_tied, when_untied = settings.options[:4]
    is_directed = net.inward > 0
    for side in (OUT, IN):
        node, joiner = (tail, head) if side == OUT else (head, tail)
        if side == a_side or not is_directed:
            for b in partners(net, joiner, 1 - b_side):
                _gains_partner(net, node, b, settings, out)
        if side == b_side and is_directed:
            for a in partners(net, joiner, 1 - a_side):
                _gains_partner(net, a, node, settings, out)
    if when_tied != when_untied:
        shared = count_shared(net, tail, a_side, head, b_side)
        add_row(settings.table, shared, when_tied - when_untied, out)


def _geometric(network: Network, name: str, decay: Any, fixed: Any, untied: bool) -> Dependent:
    alpha = fixed_decay(decay, fixed)
    return Dependent(
        [f"{name}{'.OTP' * network.is_directed}.fixed.{r_text(alpha)}"],
        _pairwise if untied or network.is_directed else _edgewise,
        (OUT, IN, True, untied),
        table=geometric_weights(alpha, network.n)[:, None],
        reach=3 if untied else 2,
        uses_degrees=untied,
    )


@term()
def gwesp(network: Network, decay: Any = None, fixed: bool = False) -> Dependent:
    """The geometrically weighted number of partners shared by the two ends of each tie."""
    return _geometric(network, "gwesp", decay, fixed, untied=False)


@term()
def gwdsp(network: Network, decay: Any = None, fixed: bool = False) -> Dependent:
    """The geometrically weighted number of partners shared by each pair, tied or not."""
    return _geometric(network, "gwdsp", decay, fixed, untied=True)
