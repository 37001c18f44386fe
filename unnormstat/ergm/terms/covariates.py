"""Dyad covariates."""

from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, warn
from unnormstat.ergm.graph.adjacency import Adjacency, find_shared, found, has_tie
from unnormstat.ergm.graph.dyad_values import DyadValues, joined, read_graph, read_table
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.language.arguments import Symbol, shown
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic, Settings, constant, with_exceptions
from unnormstat.ergm.terms.forms import Listed
from unnormstat.ergm.terms.registry import term


def dyad_values(scope: Scope, x: Any, attrname: Any = None) -> tuple[str, Listed]:
    """The name that statnet gives a covariate, and its values."""
    name = x.name if isinstance(x, Symbol) else x
    if not isinstance(name, str):
        raise FormulaError(f"A covariate is given by its name in covariates=, not as {shown(x)}.")
    if not isinstance(attrname, str | None):
        raise FormulaError(f"attrname must be a name in quotes, not {shown(attrname)}.")
    given = enumerate(scope.covariate(name))
    cells = joined(_read(scope, name, k, x, attrname) for k, x in given if scope.numbers[k])
    return attrname or name, as_seen(scope, f"Covariate {name!r}", cells)


def _read(scope: Scope, name: str, k: int, given: Any, attrname: str | None) -> DyadValues:
    what, needed = f"Covariate {name!r}", scope.numbers[k]
    if isinstance(given, pd.DataFrame):
        return read_table(scope.root, k, given, what, needed)
    if not isinstance(given, nx.Graph):
        raise DataError(
            f"{what} has no labels, so its rows cannot be matched to nodes. Label it: "
            "pd.DataFrame(matrix, index=nodes, columns=nodes)."
        )
    if attrname is None and any(x != 1 for *_, x in given.edges(data="weight", default=1)):
        scope.notes.append(
            f"The tie weights of {name} were ignored; edgecov({name}, 'weight') uses them."
        )
    return read_graph(scope.root, k, given, what, needed, attrname)


def as_seen(scope: Scope, what: str, cells: DyadValues) -> Listed:
    """Values on the whole network, at the pairs that can be tied in this scope."""
    cells = DyadValues(scope.inside[cells.tails], scope.inside[cells.heads], cells.values)
    cells = cells.where((cells.tails >= 0) & (cells.heads >= 0) & (cells.tails != cells.heads))
    if (is_sender := scope.is_sender) is not None:
        # The view has no direction, but each of its dyads stands for one arc.
        cells = cells.where(is_sender[cells.tails] & ~is_sender[cells.heads]).both_ways()
    if scope.n_first:
        cells = cells.where(scope.is_second[cells.tails] != scope.is_second[cells.heads])
    cells = cells.where(np.argsort(site_of(cells.tails, cells.heads)))
    listed = Listed(site_of(cells.tails, cells.heads), cells.values)
    faults = {"is missing or infinite": ~np.isfinite(listed.values)}
    if not scope.is_directed:
        faults["differs with direction, in an undirected network,"] = ~np.isclose(
            listed.values, listed(cells.heads, cells.tails), rtol=1e-9, atol=0.0
        )
    for fault, is_bad in faults.items():
        if is_bad.any():
            (pair,) = scope.pairs(listed.sites[is_bad][:1])
            raise DataError(f"{what} {fault} for the pair {pair}.{_for_triangle(scope, listed)}")
    return listed


def _for_triangle(scope: Scope, listed: Listed) -> str:
    """The remedy, if each pair has its value in just one direction."""
    tails, heads = nodes_of(listed.sites)
    here, back = listed.values, listed(heads, tails)
    is_open = ~np.isfinite(here)
    if scope.is_directed or np.isinf(here).any() or (is_open & np.isnan(back)).any():
        return ""
    if (~is_open & (np.nan_to_num(back) != 0)).any():
        return ""
    return (
        " It seems to be stored in one triangle. Fill the other: a table x with "
        "x.fillna(0) + x.fillna(0).T, or a graph with x.to_undirected()."
    )


def marked_dyads(scope: Scope, x: Any, attrname: Any = None) -> tuple[str, Listed]:
    """``dyad_values``, for a covariate that only picks out dyads."""
    name, listed = dyad_values(scope, x, attrname)
    if not np.isin(listed.values, (0, 1)).all():
        raise DataError(f"Covariate {name!r} may hold only 0 and 1 here.")
    is_marked = listed.values == 1
    return name, Listed(listed.sites[is_marked], listed.values[is_marked])


@term()
def edgecov(scope: Scope, x: Any, attrname: Any = None) -> Dyadic:
    """The sum over ties of the covariate named ``x`` in ``covariates``: a labelled matrix, or
    another graph's ties, weighted by their attribute ``attrname`` if that is given."""
    name, listed = dyad_values(scope, x, attrname)
    return Dyadic([f"edgecov.{name}"], listed, [np.arange(scope.n)])


@term()
def hamming(scope: Scope, x: Any, *, attrname: Any = None) -> Dyadic:
    """The number of dyads in which the network differs from the covariate ``x``."""
    name, listed = marked_dyads(scope, x, attrname)
    # An undirected dyad is listed both ways.
    ties = listed.values / (1 if scope.is_directed else 2)
    empty = scope.by_network(ties, nodes_of(listed.sites)[0])
    usual = replace(constant(f"hamming.{name}", 1.0), empty=empty)
    return with_exceptions(usual, lambda i, j: 1 - 2 * listed(i, j), listed.sites, scope.n)


def _pair_table(listed: Listed, is_kept: Array) -> Array:
    """For ``_value_of_pair``: a sorted row of tail, head and value for each kept dyad."""
    return np.column_stack([*nodes_of(listed.sites), listed.values])[is_kept]


@inlined
def _value_of_pair(settings: Settings, a: int, b: int) -> float:
    """A binary search for the lower node and then the higher. Option 0 is the number of rows."""
    table, wanted, low, high = settings.table, site_of(min(a, b), max(a, b)), 0, settings.options[0]
    while low < high:
        middle = (low + high) // 2
        site = site_of(table[middle, 0], int(table[middle, 1]))
        if site == wanted:
            return table[middle, 2]
        low, high = (middle + 1, high) if site < wanted else (low, middle)
    return 0.0


def _dyad_states(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    value = _value_of_pair(settings, tail, head)
    own, reverse = (2, 1) if tail < head else (1, 2)
    if has_tie(net, head, tail):
        out[0] += value
        out[reverse] -= value
    else:
        out[own] += value


@term()
def dyadcov(scope: Scope, x: Any, attrname: Any = None) -> Block:
    """The sum of a symmetric covariate over the mutual pairs, over those tied only from the later
    node to the earlier, and over those tied only the other way. If undirected, ``edgecov``."""
    name, listed = dyad_values(scope, x, attrname)
    if not scope.is_directed:
        return Dyadic([f"dyadcov.{name}"], listed, [np.arange(scope.n)])
    tails, heads = nodes_of(listed.sites)
    if not np.array_equal(listed.values, listed(heads, tails)):
        warn(f"Covariate {name!r} is not symmetric, so dyadcov uses only its upper triangle.")
    table = _pair_table(listed, tails < heads)
    names = [f"dyadcov.{name}.{state}" for state in ("mutual", "utri", "ltri")]
    return Dependent(names, _dyad_states, [len(table)], table=table, is_count=False)


def _local_triangles(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    if _value_of_pair(settings, tail, head):
        for sides in range(4 if net.inward else 1):
            for k in range(find_shared(net, tail, sides // 2, head, sides % 2)):
                third = found(net, k)
                out[0] += _value_of_pair(settings, tail, third) * _value_of_pair(
                    settings, head, third
                )


@term()
def localtriangle(scope: Scope, x: Any, attrname: Any = None) -> Dependent:
    """``triangle``, among nodes that are all neighbours in the covariate ``x``."""
    name, listed = marked_dyads(scope, x, attrname)
    tails, heads = nodes_of(listed.sites)
    is_mutual = listed(heads, tails) == 1
    if not is_mutual.all():
        warn(f"Covariate {name!r} is not symmetric, so localtriangle uses only its mutual pairs.")
    table = _pair_table(listed, is_mutual & (tails < heads))
    return Dependent(
        [f"localtriangle.{name}"],
        _local_triangles,
        [len(table)],
        table=table,
        reach=2,
        uses_degrees=False,
        never_falls=True,
    )
