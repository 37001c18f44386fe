"""A user's own term, compiled and called exactly as a built-in one is."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from unnormstat._jit.intrinsics import compile_step, expose_methods
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import (
    IN,
    OUT,
    Adjacency,
    degree,
    empty_adjacency,
    has_tie,
    partners,
    spend,
)
from unnormstat.ergm.language.arguments import number
from unnormstat.ergm.language.attributes import numbers_or_codes
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Change, Dependent, Settings
from unnormstat.ergm.terms.objects import Formula

# What one call of a user's function is taken to cost, in deciding when to look for Ctrl-C.
_PRESUMED_WORK = 2**14


class Net(NamedTuple):
    """The graph as a user's change statistic sees it. The methods are named as in networkx."""

    adjacency: Adjacency
    table: Array

    def has_edge(self, a: int, b: int) -> bool:
        return has_tie(self.adjacency, a, b)

    def neighbors(self, node: int) -> Array:
        return partners(self.adjacency, node, OUT)

    def successors(self, node: int) -> Array:
        return partners(self.adjacency, node, OUT)

    def predecessors(self, node: int) -> Array:
        return partners(self.adjacency, node, IN)

    def degree(self, node: int) -> int:
        inward = degree(self.adjacency, node, IN) if self.adjacency.inward else 0
        return degree(self.adjacency, node, OUT) + inward

    def out_degree(self, node: int) -> int:
        return degree(self.adjacency, node, OUT)

    def in_degree(self, node: int) -> int:
        return degree(self.adjacency, node, IN)

    def value(self, node: int) -> float:
        return self.table[node, 0]


_METHODS = {name: f for name, f in vars(Net).items() if inspect.isfunction(f) and name[0] != "_"}


@cache
def _teach_numba_the_methods() -> None:
    expose_methods(Net, _METHODS)


@cache
def _compiled(change: Callable[..., float]) -> Change:
    _teach_numba_the_methods()
    example = Net(empty_adjacency(2, False, 1), np.zeros((1, 1)))
    try:
        gain, result = compile_step(change, example, 0, 1)
    except (numba.NumbaError, RuntimeError, TypeError) as error:
        raise FormulaError(
            "its change function cannot be compiled. It takes (net, i, j), and may use loops, "
            f"numbers, math and net's methods ({', '.join(_METHODS)}), but may not create lists, "
            f"sets or arrays. numba says:\n{error}"
        ) from None
    if not isinstance(result, numba.types.Integer | numba.types.Float | numba.types.Boolean):
        raise FormulaError(f"its change function must always return a number, not {result}.")

    def add_gain(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
        spend(net, min(net.n**2, _PRESUMED_WORK))
        out[0] += gain(Net(net, settings.table), tail, head)
        if not math.isfinite(out[0]):
            raise FormulaError("The change function of a Term returned NaN or infinity.")

    # The package's own functions are cached on disk by their source, which this one outruns.
    add_gain.__module__ = "__main__"
    return add_gain


class Term(Formula):
    """A statistic of your own, defined by what it gains from one more tie.

    Add it to other terms, or to a formula's text. Test it with ``check_term`` before use.

    Parameters
    ----------
    name : str
        The name of its statistic and coefficient.
    change : callable
        ``change(net, i, j)`` returns the statistic with the tie i→j minus that without it.
        ``net`` is the graph without that tie, with the methods ``has_edge``, ``neighbors``,
        ``successors``, ``predecessors``, ``degree``, ``in_degree``, ``out_degree`` and ``value``.
        Nodes are whole numbers. The function is compiled by numba, and cannot allocate.
    attr : str, optional
        The node attribute that ``net.value(node)`` returns. Text becomes its level's number.
    empty : float or callable, default 0.0
        The statistic of a graph with no ties, or a function from the number of nodes to that.

    Raises
    ------
    FormulaError
        If ``change`` is not a plain function. One that cannot be compiled raises it later, when
        the model is built.

    Examples
    --------
    A new tie makes a two-star with each other tie at its ends.

    >>> import unnormstat as us
    >>> def change(net, i, j):
    ...     return net.degree(i) + net.degree(j)
    >>> formula = "kstar(2)" + us.terms.Term("stars", change)
    >>> us.ERGM(us.datasets.florentine(), formula).statistics().to_dict()
    {'kstar2': 47.0, 'stars': 47.0}
    """

    def __init__(
        self,
        name: str,
        change: Callable[..., float],
        *,
        attr: str | None = None,
        empty: float | Callable[[int], float] = 0.0,
    ) -> None:
        if not isinstance(name, str) or not name.strip() or "`" in name:
            raise FormulaError(f"A term's name must be text with no backquotes, not {name!r}.")
        change = getattr(change, "py_func", change)
        if not inspect.isfunction(change):
            raise FormulaError(f"change must be a plain function of (net, i, j), not {change!r}.")
        self._name, self._change, self._attr, self._empty = name, change, attr, empty
        super().__init__(f"`{name}`", {name: self._block})

    def _block(self, scope: Scope) -> Dependent:
        if self._attr is not None:
            values = numbers_or_codes(scope, self._attr)
        elif "value" in self._change.__code__.co_names:
            raise FormulaError("net.value() needs an attribute. Name it in Term(attr=).")
        else:
            values = np.zeros(scope.n)
        sizes = np.bincount(scope.network_of, minlength=len(scope.numbers)).tolist()
        empties = [self._empty(size) if callable(self._empty) else self._empty for size in sizes]
        empty = np.array([[number("empty", value)] for value in empties])
        change = _compiled(self._change)
        return Dependent([self._name], change, table=values[:, None], empty=empty, is_count=False)
