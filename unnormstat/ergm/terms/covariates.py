"""Dyad covariates."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, warn
from unnormstat.ergm.graph.adjacency import Adjacency, find_shared, found, has_tie
from unnormstat.ergm.graph.lookalikes import lookalikes
from unnormstat.ergm.graph.marks import DISTINCT_IDS
from unnormstat.ergm.graph.network import Member, Network, check_labelled
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.language.arguments import Symbol, shown
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic, Settings, constant, with_exceptions
from unnormstat.ergm.terms.forms import Listed
from unnormstat.ergm.terms.registry import term


def dyad_values(network: Network, x: Any, attrname: Any = None) -> tuple[str, Listed]:
    """The name that statnet gives a covariate, and its values."""
    name = x.name if isinstance(x, Symbol) else x
    if not isinstance(name, str):
        raise FormulaError(f"A covariate is given by its name in covariates=, not as {shown(x)}.")
    if not isinstance(attrname, str | None):
        raise FormulaError(f"attrname must be a name in quotes, not {shown(attrname)}.")
    given = network.covariate(name)
    if isinstance(given, nx.Graph):
        matrix = _from_graph(network, name, given, attrname)
    elif network.is_list or isinstance(given, pd.DataFrame):
        matrix = _from_tables(network, name, network.each(given, name))
    else:
        raise DataError(
            f"Covariate {name!r} has no labels, so its rows cannot be matched to nodes. Label it: "
            "pd.DataFrame(matrix, index=nodes, columns=nodes)."
        )
    return attrname or name, _checked(network, name, matrix)


def marked_dyads(network: Network, x: Any, attrname: Any = None) -> tuple[str, Listed]:
    """``dyad_values``, for a covariate that only picks out dyads."""
    name, listed = dyad_values(network, x, attrname)
    if not np.isin(listed.values, (0, 1)).all():
        raise DataError(f"Covariate {name!r} may hold only 0 and 1 here.")
    is_marked = listed.values == 1
    return name, Listed(listed.sites[is_marked], listed.values[is_marked])


@term()
def edgecov(network: Network, x: Any, attrname: Any = None) -> Dyadic:
    """The sum over ties of the covariate named ``x`` in ``covariates``: a labelled matrix, or
    another graph's ties, weighted by their attribute ``attrname`` if that is given."""
    name, listed = dyad_values(network, x, attrname)
    return Dyadic([f"edgecov.{name}"], listed, [np.arange(network.n)])


@term()
def hamming(network: Network, x: Any, *, attrname: Any = None) -> Dyadic:
    """The number of dyads in which the network differs from the covariate ``x``."""
    name, listed = marked_dyads(network, x, attrname)
    # An undirected dyad is listed both ways.
    ties = listed.values / (1 if network.is_directed else 2)
    empty = network.by_network(ties, nodes_of(listed.sites)[0])
    usual = replace(constant(f"hamming.{name}", 1.0), empty=empty)
    return with_exceptions(usual, lambda i, j: 1 - 2 * listed(i, j), listed.sites, network.n)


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
def dyadcov(network: Network, x: Any, attrname: Any = None) -> Block:
    """The sum of a symmetric covariate over the mutual pairs, over those tied only from the later
    node to the earlier, and over those tied only the other way. If undirected, ``edgecov``."""
    name, listed = dyad_values(network, x, attrname)
    if not network.is_directed:
        return Dyadic([f"dyadcov.{name}"], listed, [np.arange(network.n)])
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
def localtriangle(network: Network, x: Any, attrname: Any = None) -> Dependent:
    """``triangle``, among nodes that are all neighbours in the covariate ``x``."""
    name, listed = marked_dyads(network, x, attrname)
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


def _from_graph(
    network: Network, name: str, graph: nx.Graph, attrname: str | None
) -> sparse.coo_array:
    _check_labels(name, "nodes", list(graph), network.labels)
    _check_spelling(network, name, graph)
    if unobserved := list(graph.graph.get("missing_dyads", ())):
        raise DataError(f"Covariate {name!r} is missing for the pairs {quoted(unobserved, 3)}.")
    if attrname is not None:
        if repeats := [pair for pair in graph.edges() if graph.number_of_edges(*pair) > 1]:
            raise DataError(f"Covariate {name!r} has several values for {quoted(repeats, 3)}.")
        if odd := [tie for tie in graph.edges(data=attrname) if not isinstance(tie[2], Real)]:
            raise FormulaError(
                f"Each tie of covariate {name!r} needs a number in {attrname!r}, unlike "
                f"{quoted(odd, 3)}."
            )
    elif any(weight != 1 for *_, weight in graph.edges(data="weight", default=1)):
        network.notes.append(
            f"The tie weights of {name} were ignored; edgecov({name}, 'weight') uses them."
        )
    matrix = nx.to_scipy_sparse_array(graph, network.labels, float, attrname)
    # Parallel ties have been added up.
    return sparse.coo_array(matrix if attrname else matrix.sign())


def _from_tables(network: Network, name: str, tables: list[pd.DataFrame]) -> sparse.coo_array:
    """From a table for each network."""
    for table, number in zip(tables, network.root_numbers, strict=True):
        check_labelled(table, list(number), f"Covariate {name!r}")
    pairs = zip(tables, network.numbers, strict=True)
    parts = [_cells(network, name, table, number) for table, number in pairs if number]
    tails, heads, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.coo_array((values, (tails, heads)), (network.n, network.n))


def _cells(
    network: Network, name: str, table: pd.DataFrame, number: dict[Hashable, int]
) -> tuple[Array, Array, Array]:
    """The tails, heads and values of the cells that are not zero.

    A two-mode network's table may also have one mode in its rows and one in its columns.
    """
    rows = columns = list(number)
    if network.n_first and not set(rows) <= set(table.index) & set(table.columns):
        rows = [label for label in number if number[label] < network.n_first]
        columns = [label for label in number if number[label] >= network.n_first]
        if not rows or not columns:  # a view may keep only one mode of this network
            rows = columns = []
        elif rows[0] not in table.index and rows[0] in table.columns:
            table = table.T
    _check_labels(name, "rows", list(table.index), rows)
    _check_labels(name, "columns", list(table.columns), columns)
    table = table.loc[rows, columns]
    if text := [c for c, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise DataError(f"Covariate {name!r} has columns that are not numeric: {quoted(text)}.")
    cells = sparse.coo_array(table.to_numpy(float, na_value=np.nan))
    tails = np.array([number[label] for label in rows], np.int64)[cells.row]
    heads = np.array([number[label] for label in columns], np.int64)[cells.col]
    if rows is columns:
        return tails, heads, cells.data
    return np.r_[tails, heads], np.r_[heads, tails], np.tile(cells.data, 2)


def _checked(network: Network, name: str, matrix: sparse.coo_array) -> Listed:
    """The values for the pairs that can be tied."""
    if network.is_sender is not None:
        # The view has no direction, but each of its dyads stands for one arc.
        is_shown = network.is_sender[matrix.row] & ~network.is_sender[matrix.col]
        tails, heads, values = matrix.row[is_shown], matrix.col[is_shown], matrix.data[is_shown]
        both_ways = np.r_[tails, heads], np.r_[heads, tails]
        matrix = sparse.coo_array((np.tile(values, 2), both_ways), matrix.shape)
    is_dyad = matrix.row != matrix.col
    if network.n_first:
        is_dyad &= network.is_second[matrix.row] != network.is_second[matrix.col]
    sites = site_of(matrix.row[is_dyad], matrix.col[is_dyad])
    order = np.argsort(sites)
    listed = Listed(sites[order], matrix.data[is_dyad][order])
    faults = {"is missing or infinite": ~np.isfinite(listed.values)}
    if not network.is_directed:
        tails, heads = nodes_of(listed.sites)
        faults["differs with direction, in an undirected network,"] = ~np.isclose(
            listed.values, listed(heads, tails), rtol=1e-9, atol=0.0
        )
    for fault, is_bad in faults.items():
        if is_bad.any():
            (pair,) = network.pairs(listed.sites[is_bad][:1])
            raise DataError(f"Covariate {name!r} {fault} for the pair {pair}.")
    return listed


def _check_spelling(network: Network, name: str, graph: nx.Graph) -> None:
    """Refuse a further node that is one of the network's misspelt, whose ties would be lost."""
    if any(data.get(DISTINCT_IDS) for data in [graph.graph, *network.graph_data]):
        return
    ours = network.root_numbers
    further: list[list[Hashable]] = [[] for _ in ours]
    for node in graph:
        k, label = (node.network_number, node.label) if isinstance(node, Member) else (0, node)
        if label not in ours[k]:
            further[k].append(label)
    for own, others in zip(ours, further, strict=True):
        for group in lookalikes([*own, *others] if others else []):
            if group[0] in own and group[-1] not in own:
                raise DataError(
                    f"Covariate {name!r} has node ids that differ only by case, spaces or type: "
                    f"{quoted(group)}. Spell each one way, or remove the node that the network "
                    "lacks."
                )


def _check_labels(name: str, axis: str, labels: list[Any], needed: list[Any]) -> None:
    index = pd.Index(labels, tupleize_cols=False)
    if index.has_duplicates:
        raise DataError(
            f"The {axis} of covariate {name!r} repeat {quoted(index[index.duplicated()])}."
        )
    if absent := [label for label in needed if label not in index]:
        raise DataError(
            f"The {axis} of covariate {name!r} lack the nodes {quoted(absent)}. They are labelled "
            f"{quoted(labels, 3)}."
        )
