"""statnet's constraints on the sample space, read from their text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion, warn
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import as_list, call
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.syntax import parse, right_side
from unnormstat.ergm.samplers.moves import Space, open_space
from unnormstat.ergm.terms.base import Dyadic, require_directed
from unnormstat.ergm.terms.catalogue import TERMS


@dataclass(frozen=True)
class Constraint:
    """What one constraint asks for."""

    #: Dyads are held as they are wherever one of these has a value other than zero.
    fixing: Sequence[Dyadic] = ()
    #: The lowest and highest degree in each row of the adjacency lists.
    lower: Array | int = 0
    upper: Array | int = np.iinfo(np.int64).max
    keeps_count: bool = False


def read_constraints(text: Any, network: Network) -> tuple[Space, list[Dyadic]]:
    """The space that the constraints leave, and the rules that fix dyads within it."""
    space, fixing = open_space(network), []
    if text is None:
        return space, []
    if not isinstance(text, str):
        raise FormulaError(f"constraints must be text, such as 'bd(maxout=4)', not {text!r}.")
    tree = right_side(parse(text))
    for node in tree.parts if tree.is_a("binary", "+") else [tree]:
        if node.is_a("name", "."):
            continue
        if node.kind not in ("name", "call") or node.value not in CONSTRAINTS:
            name = node.value if node.kind in ("name", "call") else node.text
            raise node.error(f"Unknown constraint {name!r}. {suggestion(name, CONSTRAINTS)}")
        constraint = call(CONSTRAINTS[node.value], node, network)
        fixing += constraint.fixing
        space = space._replace(
            lower=np.maximum(space.lower, constraint.lower),
            upper=np.minimum(space.upper, constraint.upper),
            keeps_count=space.keeps_count or constraint.keeps_count,
        )
    return space, fixing


def row_degrees(ties: Array, n: int, is_directed: bool) -> Array:
    """Each node's degree, or the out-degrees followed by the in-degrees."""
    tails, heads = nodes_of(ties)
    if is_directed:
        return np.bincount(np.r_[tails, heads + n], minlength=2 * n)
    return np.bincount(np.r_[tails, heads], minlength=n)


def check_degrees(network: Network, ties: Array, lower: Array, upper: Array) -> None:
    degrees = row_degrees(ties, network.n, network.is_directed)
    if len(rows := np.flatnonzero((degrees < lower) | (degrees > upper))):
        row, nodes = rows[0], [network.labels[node] for node in np.unique(rows % network.n)]
        side = ("out-", "in-")[row // network.n] if network.is_directed else ""
        bound = f"at least {lower[row]}" if degrees[row] < lower[row] else f"at most {upper[row]}"
        raise DataError(
            f"The observed ties break the bounds on degree at {len(nodes)} nodes: {quoted(nodes)}. "
            f"Node {network.labels[row % network.n]!r} has {side}degree {degrees[row]}, but may "
            f"have {bound}. Widen the bounds, or correct the data."
        )


def bd(
    network: Network,
    attribs: Any = None,
    maxout: Any = None,
    maxin: Any = None,
    minout: Any = None,
    minin: Any = None,
) -> Constraint:
    """Bounds on degree: one number, or one for each node, with NA for no bound."""
    if attribs is not None:
        raise FormulaError("attribs is not supported. Name each bound, as in bd(maxout=4).")
    if not network.is_directed and (maxin is not None or minin is not None):
        raise FormulaError("an undirected network takes only minout and maxout.")
    n = network.n
    lower = np.r_[_bound(network, "minout", minout, 0), _bound(network, "minin", minin, 0)]
    upper = np.r_[_bound(network, "maxout", maxout, n), _bound(network, "maxin", maxin, n)]
    if not network.is_directed:
        lower, upper = lower[:n], upper[:n]
    check_degrees(network, network.ties, lower, upper)
    return Constraint(lower=lower, upper=upper)


def _bound(network: Network, name: str, given: Any, unbounded: int) -> Array:
    values = [np.nan] if given is None else as_list(given)
    if len(values) not in (1, network.n) or not all(
        isinstance(x, Real) and not isinstance(x, bool) and not (float(x) < 0 or float(x) % 1 > 0)
        for x in values
    ):
        raise FormulaError(
            f"{name} must be a whole number, or one for each of the {network.n} nodes."
        )
    bounds = np.empty(network.n, np.int64)
    in_users_order = [node for numbers in network.numbers for node in numbers.values()]
    bounds[in_users_order] = np.nan_to_num(np.minimum(values, network.n), nan=unbounded)
    return bounds


def edges(network: Network) -> Constraint:
    """Keep the number of ties; in a list, that of each network."""
    _require_complete(network)
    return Constraint(keeps_count=True)


def degrees(network: Network) -> Constraint:
    """Keep each node's degree; in a directed network, both of them."""
    return _keeping(network, np.array(True))


def odegrees(network: Network) -> Constraint:
    """Keep each node's out-degree."""
    require_directed(network, instead="degrees")
    return _keeping(network, np.repeat([True, False], network.n))


def idegrees(network: Network) -> Constraint:
    """Keep each node's in-degree."""
    require_directed(network, instead="degrees")
    return _keeping(network, np.repeat([False, True], network.n))


def _keeping(network: Network, rows: Array) -> Constraint:
    _require_complete(network)
    observed = row_degrees(network.ties, network.n, network.is_directed)
    return Constraint(lower=np.where(rows, observed, 0), upper=np.where(rows, observed, network.n))


def _require_complete(network: Network) -> None:
    if len(network.unobserved):
        raise DataError(
            "some dyads are unobserved, so the counts that this constraint keeps are not known. "
            "With missing_dyads, use bd, blocks or blockdiag."
        )


def blocks(
    network: Network,
    attr: Any,
    b1levels: Any = None,
    b2levels: Any = None,
    levels: Any = None,
    levels2: Any = False,
) -> Constraint:
    """Hold as observed the dyads that ``nodemix`` would count with the same arguments."""
    if levels2 is False:
        categorical(network, attr)
        warn("blocks() fixes no dyad unless levels2= says which.")
        return Constraint()
    choices = {"levels": levels, "b1levels": b1levels, "b2levels": b2levels}
    chosen = {name: choice for name, choice in choices.items() if choice is not None}
    cells = TERMS["nodemix"](network, attr=attr, levels2=levels2, **chosen)
    assert isinstance(cells, Dyadic)
    return Constraint([cells])


def blockdiag(network: Network, attr: Any) -> Constraint:
    """Allow ties only between nodes with the same value of an attribute."""
    codes = categorical(network, attr).codes
    tails, heads = nodes_of(network.ties)
    if len(across := network.ties[codes[tails] != codes[heads]]):
        raise DataError(
            f"{len(across)} observed ties join different blocks, such as "
            f"{quoted(network.pairs(across), 3)}. Remove them, or hold them fixed with blocks()."
        )
    return Constraint([Dyadic(["across"], lambda i, j: codes[i] != codes[j], [codes])])


CONSTRAINTS: dict[str, Callable[..., Constraint]] = {
    builder.__name__: builder
    for builder in (bd, blockdiag, blocks, degrees, edges, idegrees, odegrees)
}
