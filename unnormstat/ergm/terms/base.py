"""What a term is.

A term is a function from a ``Scope`` and statnet's arguments to a block of statistics. Blocks
are data, so a new formula of known terms compiles nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    degree,
    has_tie,
    is_partner,
    partners,
)
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import check_width
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.forms import (
    AtEnds,
    ByClass,
    ByNode,
    Difference,
    DyadForm,
    DyadFunction,
    Listed,
    placing,
    rows_of,
)

_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Dyadic:
    """Statistics that are sums, over the ties, of something fixed about each dyad."""

    names: list[str]
    #: ``AtEnds``, ``Difference`` or ``Listed`` here spares a large network the table of values.
    values: DyadFunction
    #: All that ``values`` reads about a node. Nodes that agree on these are interchangeable.
    attributes: Sequence[Array] = ()
    #: The statistics of the graph with no ties: a row for each network.
    empty: Array | float = 0.0
    #: The same values in compact form, for a block that is made from others.
    compact: DyadForm | None = None

    @property
    def form(self) -> DyadForm:
        values, width = self.values, len(self.names)
        if self.compact is not None:
            return self.compact
        if isinstance(values, Listed):
            return DyadForm(width, listed=values.sites)
        if isinstance(values, AtEnds | Difference):
            same = placing(np.arange(width), width)
            return DyadForm(width, [ByNode(values, self.attributes, same)])
        return DyadForm(width, [ByClass(values, self.attributes, width)])

    def rows(self, tails: Array, heads: Array) -> Array:
        return rows_of(self.values, len(self.names), tails, heads)

    def sparse_rows(self, sites: Array) -> sparse.csr_array:
        pieces = np.array_split(sites, 1 + len(sites) * len(self.names) // _CELLS_AT_ONCE)
        rows = [sparse.csr_array(self.rows(*nodes_of(piece))) for piece in pieces]
        return sparse.csr_array(sparse.vstack(rows, "csr"))


def constant(name: str, value: float) -> Dyadic:
    return Dyadic(
        [name], lambda i, j: np.full(len(i), value), compact=None if value else DyadForm(1)
    )


def with_exceptions(usual: Dyadic, values: DyadFunction, listed: Array, n: int) -> Dyadic:
    """A block of these ``values``, which are the ``usual`` ones but at the ``listed`` sites."""
    form = usual.form + DyadForm(len(usual.names), listed=listed)
    return Dyadic(usual.names, values, [np.arange(n)], usual.empty, form)


class Settings(NamedTuple):
    """The data that a change statistic gets from its block. The arrays may be padded."""

    options: Array
    labels: Array
    table: Array


#: ``change(net, tail, head, settings, out)`` adds to ``out`` what each statistic gains from a new
#: tie. That tie is always absent from ``net``. The function is compiled, and cannot allocate.
Change: TypeAlias = Callable[[Adjacency, int, int, Settings, Array], None]


@dataclass(frozen=True)
class Decay:
    """Makes a block curved: a coefficient and a decay weight all its statistics."""

    names: list[str]
    start: float
    #: From the decay to each statistic's weight, and that weight's derivative.
    weights: Callable[[float], tuple[Array, Array]]
    least: float = 0.0
    #: Whether a value was written with no word on whether to hold it there.
    seems_fixed: bool = False


class Recipe(Protocol):
    """How an operator makes its statistics from those of other blocks."""

    def place(self, plan: Any, view: int) -> Array:
        """Add its work on this view to a ``OperatorPlan``, and return the slots of its results."""


@dataclass(frozen=True)
class Dependent:
    """Statistics whose change at a dyad depends on other ties."""

    names: list[str]
    change: Change
    options: Sequence[int] = ()
    #: A whole number for each node, such as its level of an attribute.
    labels: Array | None = None
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    #: The statistics of the graph with no ties: a row for each network.
    empty: Array | float = 0.0
    #: For an operator's block, what stands in for ``change`` and ``empty``.
    recipe: Recipe | None = None
    #: For nodes further apart than this, ignoring direction, the change depends only on their
    #: labels and, if ``uses_degrees``, their in- and out-degrees. None promises nothing.
    reach: int | None = None
    uses_degrees: bool = True
    #: Whether the statistics can never be negative, so that zero is an extreme.
    is_count: bool = True
    #: What no graph exceeds. A graph that falls short of it must do so by a clear step.
    most: Array | float = np.inf
    #: Whether a new tie is sure never to lower the statistics or, if curved, their weighted sum.
    never_falls: bool = False
    decay: Decay | None = None
    #: Whether the change at a dyad depends on no tie but its reverse.
    is_reciprocal: bool = False


Block: TypeAlias = Dyadic | Dependent

MAX_TABLE_CELLS = 100_000_000


def require_directed(scope: Scope, is_directed: bool = True, instead: str = "") -> None:
    if scope.is_directed != is_directed:
        kinds = ("an undirected", "a directed")
        advice = f" Use {instead}." if instead else ""
        raise FormulaError(
            f"this is for {kinds[is_directed]} network, but yours is {kinds[not is_directed]} one."
            f"{advice}"
        )


def require_two_modes(scope: Scope) -> None:
    if not scope.n_first:
        raise FormulaError(
            "this is for two-mode networks. Name the attribute that holds each node's mode in "
            "bipartite=."
        )


def check_table(cells: int) -> None:
    if cells > MAX_TABLE_CELLS:
        raise FormulaError(
            "There are too many dependent statistics for a network of this size: nodes × "
            f"statistics may be at most {MAX_TABLE_CELLS:,}."
        )


def counts(scope: Scope, width: int = 1) -> Array:
    """A column of every possible degree, from which to build a table this wide."""
    size = np.bincount(scope.network_of).max()
    check_width(width)
    check_table(size * width)
    return np.arange(size)[:, None]


def top_of(table: Array) -> Array:
    """Each column's highest entry, or inf if others come too close to tell apart from it."""
    shortfalls = table.max(axis=0) - table.astype(float)
    is_blurred = ((shortfalls > 0) & (shortfalls < 0.1)).any(axis=0)
    return np.where(is_blurred, np.inf, table.max(axis=0))


def is_rising(table: Array) -> bool:
    """Whether no column is ever negative or goes down."""
    return bool((np.diff(table, axis=0, prepend=0.0) >= 0).all())


def network_sizes(scope: Scope, among: Array | None = None) -> Array:
    """For each node, how many nodes its own network has; or how many that are ``among`` these."""
    return np.bincount(scope.network_of, among).astype(np.int64)[scope.network_of]


@inlined
def add_row(table: Array, row: int, sign: int, out: Array) -> None:
    """Something whose statistics are this row of the table appears (+1) or goes (-1)."""
    for k in range(len(out)):
        out[k] += sign * table[np.uint64(row), k]


@inlined
def add_step(table: Array, row: int, out: Array) -> None:
    """A count goes up by one, from this row of the table to the next."""
    for k in range(len(out)):
        out[k] += table[np.uint64(row + 1), k] - table[np.uint64(row), k]


@inlined
def are_alike(labels: Array, a: int, b: int) -> bool:
    """Whether two nodes have the same level, and it is one of those chosen."""
    return labels[a] == labels[b] and labels[a] >= 0


@inlined
def count_alike(net: Adjacency, node: int, side: int, labels: Array, level: int) -> int:
    """How many of a node's partners are of this level."""
    count = 0
    for partner in partners(net, node, side):
        count += labels[partner] == level
    return count


@inlined
def count_shared_alike(
    net: Adjacency, a: int, a_side: int, b: int, b_side: int, labels: Array, level: int
) -> int:
    """``count_shared``, over the nodes of one level."""
    count = 0
    for partner in partners(net, a, a_side):
        if labels[partner] == level:
            count += is_partner(net, b, b_side, partner)
    return count


@inlined
def count_neighbours(net: Adjacency, node: int) -> int:
    """The range of ``place`` in ``neighbour``."""
    return degree(net, node, OUT) + (degree(net, node, IN) if net.inward else 0)


@inlined
def neighbour(net: Adjacency, node: int, place: int) -> int:
    """A node's partners on either side, in turn. One on both sides is -1 the second time."""
    outward = degree(net, node, OUT)
    if place < outward:
        return partners(net, node, OUT)[place]
    other = partners(net, node, IN)[place - outward]
    return -1 if has_tie(net, node, other) else other
