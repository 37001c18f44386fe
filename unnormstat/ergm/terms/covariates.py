"""Dyad covariates."""

from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.ergm.graph.network import Network, check_labelled
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.language.arguments import Symbol, shown
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.forms import Listed
from unnormstat.ergm.terms.registry import term


@term()
def edgecov(network: Network, x: Any, attrname: Any = None) -> Dyadic:
    """The sum over ties of the covariate named ``x`` in ``covariates``: a labelled matrix, or
    another graph's ties, weighted by their attribute ``attrname`` if that is given."""
    name = x.name if isinstance(x, Symbol) else x
    if not isinstance(name, str) or name not in network.covariates:
        hint = suggestion(name, network.covariates) if network.covariates else ""
        raise FormulaError(f"No covariate is called {shown(x)}; pass it in covariates=. {hint}")
    if not isinstance(attrname, str | None):
        raise FormulaError(f"attrname must be a name in quotes, not {shown(attrname)}.")
    given = network.covariates[name]
    if isinstance(given, nx.Graph):
        matrix = _from_graph(network, name, given, attrname)
    elif isinstance(given, pd.DataFrame):
        matrix = _from_table(network, name, given)
    else:
        raise DataError(
            f"Covariate {name!r} has no labels, so its rows cannot be matched to nodes. Label it: "
            "pd.DataFrame(matrix, index=nodes, columns=nodes)."
        )
    names = [f"edgecov.{attrname or name}"]
    return Dyadic(names, _checked(network, name, matrix), [np.arange(network.n)])


def _from_graph(
    network: Network, name: str, graph: nx.Graph, attrname: str | None
) -> sparse.coo_array:
    _check_labels(name, "nodes", list(graph), network.labels)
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


def _from_table(network: Network, name: str, table: pd.DataFrame) -> sparse.coo_array:
    """A two-mode network's table may also have one mode in its rows and one in its columns."""
    check_labelled(table, list(network.labels), f"Covariate {name!r}")
    rows = columns = network.labels
    if network.n_first and not set(rows) <= set(table.index) & set(table.columns):
        rows, columns = rows[: network.n_first], rows[network.n_first :]
        if rows[0] not in table.index and rows[0] in table.columns:
            table = table.T
    _check_labels(name, "rows", list(table.index), rows)
    _check_labels(name, "columns", list(table.columns), columns)
    table = table.loc[rows, columns]
    if text := [c for c, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise DataError(f"Covariate {name!r} has columns that are not numeric: {quoted(text)}.")
    values = sparse.coo_array(table.to_numpy(float, na_value=np.nan))
    if len(rows) == network.n:
        return values
    return sparse.coo_array(sparse.bmat([[None, values], [values.T, None]]))


def _checked(network: Network, name: str, matrix: sparse.coo_array) -> Listed:
    """The values for the pairs that can be tied."""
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
