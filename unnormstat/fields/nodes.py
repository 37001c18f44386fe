"""The nodes of a networkx graph as the sites of a field. Values are always matched by label."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, suggestion
from unnormstat.core.frames import as_pandas, is_foreign, is_unlabelled, with_row_labels
from unnormstat.fields.domains import Domain, check_size
from unnormstat.inputs.binary_values import as_numbers


class Nodes(Domain):
    def __init__(self, graph: nx.Graph, mask: Any) -> None:
        check_simple(graph)
        if graph.is_directed():
            raise DataError(
                "Neighbours have no direction. Pass graph.to_undirected(), or use ALAAM."
            )
        self.graph = nx.Graph(graph)
        self.labels = pd.Index(list(graph), tupleize_cols=False)
        self.exists = np.ones(len(graph), bool)
        if mask is not None:
            values = as_numbers(self._cells(mask, "The mask"), "The mask")
            if not np.isin(values, (0, 1)).all():
                raise DataError("The mask must be True or False at each node.")
            self.exists = values == 1

    def _sites(self) -> list[Any]:
        return [node for node, exists in zip(self.graph, self.exists, strict=True) if exists]

    def bonds(self) -> Array:
        site = {node: k for k, node in enumerate(self._sites())}
        bonds = [(site[a], site[b], 0) for a, b in self.graph.edges if a in site and b in site]
        return np.array(bonds, np.int32).reshape(-1, 3)

    def is_single(self, data: Any) -> bool:
        return not isinstance(as_pandas(data), list | tuple | pd.DataFrame)

    def covariate_table(self, exog: Any) -> Any:
        table = as_pandas(exog)
        if not (
            is_foreign(exog) and isinstance(table, pd.DataFrame) and is_unlabelled(table.index)
        ):
            return table
        if table.empty or not set(self._sites()) <= set(table.iloc[:, 0]):
            raise DataError("exog has no index, so its first column must hold each row's node.")
        return with_row_labels(table)

    def cells(self, values: Any, what: str) -> tuple[Array, list[Any]]:
        values = as_pandas(values)
        kinds = [values.dtype] if isinstance(values, pd.Series) else []
        # A reader keeps the order of a categorical attribute's levels with the graph.
        stated = self.graph.graph.get("levels")
        if isinstance(values, str) and isinstance(stated, Mapping) and values in stated:
            kinds = [pd.CategoricalDtype(stated[values])]
        return self._cells(values, what), kinds

    def replicates(self, data: Any) -> list[Any]:
        data = as_pandas(data, self.graph)
        if isinstance(data, pd.DataFrame):
            if not data.columns.isin(self.labels).any():
                raise DataError(
                    "A table of replicates needs a column for each node. Transpose this one, or "
                    "pass one of its columns."
                )
            data = [row for _, row in data.iterrows()]
        fields = [data] if self.is_single(data) else data
        if not fields:
            raise DataError("The list of replicates is empty.")
        check_size(len(self.graph), len(fields))
        return list(fields)

    def read_cells(self, data: Any) -> tuple[Array, list[Any]]:
        cells, kinds = super().read_cells(data)
        # A table's rows do not keep its columns' types.
        table = as_pandas(data, self.graph)
        return cells, list(table.dtypes) if isinstance(table, pd.DataFrame) else kinds

    def read_fields(self, data: Any) -> tuple[Array, bool]:
        cells = np.array([self._cells(field, "The field") for field in self.replicates(data)])
        return as_numbers(cells, "The field"), pd.api.types.infer_dtype(cells.ravel()) == "boolean"

    def _cells(self, values: Any, what: str) -> Array:
        """Each site's value, from a Series, a mapping or an attribute's name."""
        values = as_pandas(values)
        if isinstance(values, str):
            what, values = f"Attribute {values!r}", self._attribute(values)
        if not isinstance(values, pd.Series | Mapping):
            raise DataError(
                f"{what} needs node labels. Give a Series, a mapping or a node attribute's name; "
                "to label an array in the graph's own order, use dict(zip(graph, values))."
            )
        if isinstance(values, pd.Series) and values.index.has_duplicates:
            repeated = values.index[values.index.duplicated()].unique()
            raise DataError(f"{what} has more than one value for {quoted(repeated)}.")
        by_node, sites = dict(values.items()), self._sites()
        if unknown := [node for node in by_node if node not in self.graph]:
            raise DataError(
                f"{what} has labels that are not nodes: {quoted(unknown)}. The graph's nodes are "
                f"{quoted(self.graph, 3)}."
            )
        if absent := [node for node in sites if node not in by_node]:
            raise DataError(
                f"{what} has no value for nodes {quoted(absent)}. Give each one a value; in a "
                "field, NaN means unobserved."
            )
        return np.fromiter((by_node[node] for node in sites), object, len(sites))

    def _attribute(self, name: str) -> dict[Any, Any]:
        if values := nx.get_node_attributes(self.graph, name):
            return values
        known = {key for _, attributes in self.graph.nodes(data=True) for key in attributes}
        raise DataError(f"No node has the attribute {name!r}. {suggestion(name, known)}")

    def place(self, values: Array) -> list[pd.Series]:
        return [pd.Series(field, index=self.labels) for field in self._spread(values)]

    def label(self, site: int) -> Any:
        return self._sites()[site]

    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        def labelled(values: Array) -> dict[Any, Any]:
            return dict(zip(self._sites(), values.tolist(), strict=True))

        return {
            "data": labelled(fields[0]) if is_single else list(map(labelled, fields)),
            "graph": self.graph,
            "exog": {name: labelled(values) for name, values in exog.items()},
            "mask": dict(zip(self.graph, self.exists.tolist(), strict=True)),
        }

    def describe(self) -> dict[str, Any]:
        graph = self.canvas()
        facts = {"Nodes": len(graph), "Edges": graph.number_of_edges()}
        return facts | {"Isolates": nx.number_of_isolates(graph)}

    def canvas(self) -> nx.Graph:
        graph = self.graph if self.exists.all() else self.graph.copy()
        graph.remove_nodes_from(self.labels[~self.exists])
        return graph

    def notes(self) -> list[str]:
        return weight_notes(self.graph)


def weight_notes(graph: nx.Graph) -> list[str]:
    is_weighted = any(weight != 1 for *_, weight in graph.edges(data="weight", default=1))
    return ["Edge weights were ignored: every edge has the one coupling."] if is_weighted else []


def check_simple(graph: nx.Graph) -> None:
    if not isinstance(graph, nx.Graph) or not len(graph):
        raise DataError("graph must be a networkx graph with at least one node.")
    check_size(len(graph), 1)
    if loops := list(nx.nodes_with_selfloops(graph)):
        raise DataError(
            f"{len(loops)} nodes are their own neighbours: {quoted(loops)}. Remove those edges "
            "with graph.remove_edges_from(list(nx.selfloop_edges(graph)))."
        )
    if graph.is_multigraph() and (twice := [e for e, n in Counter(graph.edges()).items() if n > 1]):
        simple = "nx.DiGraph" if graph.is_directed() else "nx.Graph"
        raise DataError(
            f"{len(twice)} edges are repeated: {quoted(twice, 3)}. Merge them with {simple}(graph)."
        )
    weights = graph.edges(data="weight", default=1)
    if odd := [(a, b) for a, b, w in weights if not (isinstance(w, Real) and float(w) > 0)]:
        raise DataError(
            f"{len(odd)} edges have a weight that is not positive: {quoted(odd, 3)}. Weights are "
            "ignored, so remove any edge that does not join neighbours."
        )
