"""The ``PairwiseIsing`` model: a table of binary items with a coupling for each pair."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.ising.pair_family import PairFamily
from unnormstat.ising.pair_rows import Pairs
from unnormstat.ising.values import (
    Levels,
    as_numbers,
    check_binary,
    levels_of,
    split_hidden,
    with_gaps,
)
from unnormstat.model import Model


class PairwiseIsing(Model):
    """The Ising model of binary items, with a field for each and a coupling for each pair.

    p(x) ∝ exp(Σ h_i x_i + Σ_{i<j} J_ij x_i x_j).

    Parameters
    ----------
    data : DataFrame or array_like
        One row for each independent observation and one column for each item. Values are 0/1,
        -1/+1 or booleans, with NaN for a missing answer.
    graph : networkx.Graph, optional
        Only the pairs of columns joined here interact.
    coding : {"01", "pm1"}
        Whether the parameters take x in {0, 1} or in {-1, +1}, whatever the data use.
    missing : {"likelihood", "drop", "raise"}
        Sum over the missing answers, drop the rows that have any, or refuse them.
    """

    _family: PairFamily

    def __init__(
        self,
        data: Any,
        *,
        graph: nx.Graph | None = None,
        coding: str = "01",
        missing: str = "likelihood",
    ) -> None:
        check_choice("coding", coding, ("01", "pm1"))
        check_choice("missing", missing, ("likelihood", "drop", "raise"))
        table = as_table(data)
        self._columns = table.columns
        values, self._levels = _binary_values(table)
        is_missing = np.isnan(values)
        if missing == "raise" and is_missing.any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing answers, in columns "
                f"{quoted(table.columns[is_missing.any(axis=0)])}. Pass missing='likelihood' to "
                "use every observed cell, or missing='drop' to use complete rows only."
            )
        # A row with no answers at all adds nothing to the likelihood.
        is_dropped = is_missing.any(axis=1) if missing == "drop" else is_missing.all(axis=1)
        if is_dropped.all():
            raise DataError(f"No rows are left: every row has missing answers ({missing=}).")
        self._n_dropped = int(is_dropped.sum())

        items = [str(column) for column in table.columns]
        pairs = Pairs(len(items), *_allowed_pairs(graph, table.columns), -float(coding == "pm1"))
        names = [f"h[{item}]" for item in items]
        names += [
            f"J[{items[a]},{items[b]}]" for a, b in zip(pairs.first, pairs.second, strict=True)
        ]
        family = PairFamily(pairs, items, *split_hidden(values[~is_dropped]))
        super().__init__(family, Parameters.plain(names, family.dependent))

    @property
    def _nobs(self) -> int:
        return len(self._family.data)

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return split_hidden(_binary_values(aligned_table(data, self._columns))[0])

    def _decode(self, states: States) -> pd.DataFrame:
        return pd.DataFrame(self._levels.decode(np.asarray(states)), columns=self._columns)

    def _arguments(self) -> dict[str, Any]:
        family, columns, pairs = self._family, self._columns, self._family.pairs
        values = with_gaps(self._levels.decode(family.data), family.hidden)
        return {
            "data": pd.DataFrame(values, columns=columns),
            "graph": nx.Graph(zip(columns[pairs.first], columns[pairs.second], strict=True)),
            "coding": "pm1" if pairs.off else "01",
        }

    def _describe(self) -> dict[str, Any]:
        family = self._family
        coding = "{-1, +1}" if family.pairs.off else "{0, 1}"
        facts = {
            "Items": family.n_sites,
            "Rows": self._nobs,
            "Coding": f"x in {coding}, {self._levels.on} is on",
        }
        counts = {
            "Rows dropped": self._n_dropped,
            "Missing answers": sum(map(len, family.hidden.values())),
        }
        return facts | {label: count for label, count in counts.items() if count}


def as_table(data: Any) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame | dict) and np.ndim(data) != 2:
        raise DataError(
            "Give a table with a row for each observation and a column for each item; the data "
            f"have shape {np.shape(data)}."
        )
    table = pd.DataFrame(data)
    if table.empty:
        raise DataError(f"The table is empty: it has shape {table.shape}.")
    labels = pd.Index([str(column) for column in table.columns])
    if labels.has_duplicates:
        raise DataError(f"Column names repeat: {quoted(labels[labels.duplicated()].unique())}.")
    return table


def aligned_table(data: Any, columns: pd.Index) -> pd.DataFrame:
    """Further rows for a model with these columns: matched by name if they have names."""
    if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
        data = pd.Series(data, dtype=object)
    if isinstance(data, pd.Series):
        data = data.to_frame().T
    if not isinstance(data, pd.DataFrame | dict):
        table = as_table(np.atleast_2d(data))
        if table.shape[1] != len(columns):
            raise DataError(f"The model has {len(columns)} columns, not {table.shape[1]}.")
        return table.set_axis(columns, axis=1)
    table = as_table(data)
    if absent := [column for column in columns if column not in table.columns]:
        raise DataError(f"The data lack the model's columns {quoted(absent)}.")
    return table[columns]


def _binary_values(table: pd.DataFrame) -> tuple[Array, Levels]:
    numbers = {name: as_numbers(table[name], f"Column {name!r}") for name in table.columns}
    found = {name: check_binary(values, f"Column {name!r}") for name, values in numbers.items()}
    with_zero, with_minus = ([name for name in found if v in found[name]] for v in (0.0, -1.0))
    if with_zero and with_minus:
        raise DataError(
            f"Columns {quoted(with_minus)} use -1 while {quoted(with_zero)} use 0. Use one coding "
            "throughout, with NaN for a missing answer."
        )
    is_boolean = all(pd.api.types.is_bool_dtype(dtype) for dtype in table.dtypes)
    levels = levels_of(set().union(*found.values()), is_boolean)
    return np.column_stack(list(numbers.values())), levels


def _allowed_pairs(graph: nx.Graph | None, columns: pd.Index) -> tuple[Array, Array]:
    is_allowed = np.full((len(columns),) * 2, graph is None)
    if graph is not None:
        if not isinstance(graph, nx.Graph) or graph.is_directed():
            raise DataError("graph must be an undirected networkx graph on the column names.")
        if unknown := [node for node in graph if node not in columns]:
            raise DataError(f"These nodes of graph are not columns: {quoted(unknown)}.")
        if loops := list(nx.nodes_with_selfloops(graph)):
            raise DataError(f"An item cannot interact with itself: {quoted(loops)}.")
        for a, b in graph.edges():
            i, j = columns.get_loc(a), columns.get_loc(b)
            is_allowed[i, j] = is_allowed[j, i] = True
    first, second = np.nonzero(np.triu(is_allowed, 1))
    return first.copy(), second.copy()
