"""What a term is.

A term is a function from the network and statnet's arguments to a block of statistics. Blocks
are data, so a new formula of known terms compiles nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.core.jit import inlined
from unnormstat.ergm.adjacency import Adjacency
from unnormstat.ergm.network import Network


@dataclass(frozen=True)
class Dyadic:
    """Statistics that are sums, over the ties, of something fixed about each dyad."""

    names: list[str]
    #: From arrays of tails and heads to a row of values for each dyad.
    values: Callable[[Array, Array], Array]
    #: All that ``values`` reads about a node. Nodes that agree on these are interchangeable.
    attributes: Sequence[Array] = ()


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
    """Makes a block curved: one coefficient and a decay weight all its statistics."""

    names: list[str]
    start: float
    #: From the decay to each statistic's weight, and that weight's derivative.
    weights: Callable[[float], tuple[Array, Array]]


@dataclass(frozen=True)
class Dependent:
    """Statistics whose change at a dyad depends on other ties."""

    names: list[str]
    change: Change
    options: Sequence[int] = ()
    #: A whole number for each node, such as its level of an attribute.
    labels: Array | None = None
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    #: The statistics of the graph with no ties.
    empty: Array | float = 0.0
    #: For nodes further apart than this, ignoring direction, the change depends only on their
    #: labels and, if ``uses_degrees``, their in- and out-degrees. None promises nothing.
    reach: int | None = None
    uses_degrees: bool = True
    #: Whether the statistics can never be negative, so that zero is an extreme.
    is_count: bool = True
    decay: Decay | None = None


Block: TypeAlias = Dyadic | Dependent
Builder = TypeVar("Builder", bound=Callable[..., Block])

REGISTERED: dict[str, Callable[..., Block]] = {}


def term(*aliases: str) -> Callable[[Builder], Builder]:
    """Register a term under its function's name, and any other names that statnet has for it."""

    def register(builder: Builder) -> Builder:
        REGISTERED.update(dict.fromkeys((builder.__name__, *aliases), builder))
        return builder

    return register


def require_directed(network: Network, is_directed: bool = True, instead: str = "") -> None:
    if network.is_directed != is_directed:
        kinds = ("an undirected", "a directed")
        raise FormulaError(
            f"this is for {kinds[is_directed]} network, but yours is {kinds[not is_directed]} one."
            + f" Use {instead}." * bool(instead)
        )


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
