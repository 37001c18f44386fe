"""Where a field lives, on a lattice or a graph: from the user's values to sites, and back."""

from abc import ABC, abstractmethod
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
from unnormstat.fields.sites import Grid
from unnormstat.inputs.binary_values import as_numbers

MAX_SITES = 2**25
MAX_VALUES = 2**28


def check_size(n_sites: int, n_replicates: int) -> None:
    if n_sites > MAX_SITES or n_sites * n_replicates > MAX_VALUES:
        raise DataError(
            f"The data have {n_replicates:,} × {n_sites:,} sites. The limits are {MAX_SITES:,} "
            f"sites in a field and {MAX_VALUES:,} in all; use a part, or a coarser grid."
        )


class Domain(ABC):
    #: Marks the cells or nodes that are sites.
    exists: Array
    grid: Grid | None = None

    @abstractmethod
    def bonds(self) -> Array:
        """(site, site, kind) for each pair of neighbours."""

    @abstractmethod
    def is_single(self, data: Any) -> bool:
        """Whether this is one field rather than a collection of them."""

    @abstractmethod
    def cells(self, values: Any, what: str) -> tuple[Array, list[Any]]:
        """A value of any kind for each site, and the pandas types that they came in."""

    @abstractmethod
    def covariate_table(self, exog: Any) -> Any:
        """``exog``, with whatever it takes to match its labels checked."""

    @abstractmethod
    def replicates(self, data: Any) -> list[Any]:
        """The fields of a collection, or the one field, each in a form that ``cells`` takes."""

    @abstractmethod
    def read_fields(self, data: Any) -> tuple[Array, bool]:
        """A row of numbers for each replicate, and whether they were written as booleans."""

    @abstractmethod
    def place(self, values: Array) -> Any:
        """Rows of site values as a collection in the user's form, with NaN where masked."""

    @abstractmethod
    def label(self, site: int) -> Any:
        """What the user calls a site."""

    @abstractmethod
    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        """A model's arguments that give these site values on this domain."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Facts for the head of a summary."""

    @abstractmethod
    def canvas(self) -> Any:
        """What ``plot_fields`` draws on."""

    def read_cells(self, data: Any) -> tuple[Array, list[Any]]:
        """A row of ``cells`` for each replicate, and the pandas types that they came in."""
        rows, kinds = zip(*(self.cells(x, "The field") for x in self.replicates(data)), strict=True)
        # Beside text, numpy would turn numbers and NaN into text too.
        are_numbers = all(row.dtype.kind in "biuf" for row in rows)
        cells = np.array(rows, None if are_numbers else object)
        return cells, [kind for of_row in kinds for kind in of_row]

    def notes(self) -> list[str]:
        return []

    def place_like(self, values: Array, data: Any) -> Any:
        """``place``, for values that were worked out from the user's further ``data``."""
        return self.place(values)

    def _spread(self, values: Array) -> Array:
        if self.exists.all():
            return values.reshape(len(values), *self.exists.shape)
        kind = float if values.dtype.kind in "biuf" else object
        fields = np.full((len(values), *self.exists.shape), np.nan, kind)
        fields[:, self.exists] = values
        return fields


class Lattice(Domain):
    grid: Grid

    def __init__(self, data: Any, mask: Any, neighbors: int, boundary: str, anisotropic: bool):
        if anisotropic and neighbors == 8:
            raise ValueError("anisotropic=True needs neighbors=4: a diagonal has no direction.")
        shape = _shape(data)[-2:]
        tables = _tables(data)
        #: The labels of the rows and the columns, if the field has any.
        self.axes: list[pd.Index] | None = (
            [axis.copy() for axis in tables[0].axes] if tables else None
        )
        mask = self._matched(mask, "The mask")
        self._mask_labels = {"The mask": mask.axes} if _is_table(mask) else {}
        if self.axes is None:
            check_one_order(self._mask_labels)
        if boundary == "periodic" and min(shape) < 3:
            raise DataError(f"A torus needs at least 3 sites each way, but the field is {shape}.")
        self.exists = np.ones(shape, bool)
        if mask is not None:
            values = as_numbers(mask, "The mask")
            if values.shape != shape or not np.isin(values, (0, 1)).all():
                raise DataError(
                    f"The mask must be True or False at each site of the {shape} field."
                )
            self.exists = values == 1
        self.grid = Grid(self.exists, int(neighbors), boundary == "periodic", bool(anisotropic))

    def bonds(self) -> Array:
        return self.grid.bonds()

    def is_single(self, data: Any) -> bool:
        return len(_shape(data)) == 2

    def _matched(self, values: Any, what: str) -> Any:
        """A table in the order of the field's labels. Anything else goes by position."""
        table = as_pandas(values)
        if self.axes is None or not _is_table(table):
            return table
        if is_foreign(values) and is_unlabelled(table.index):
            if table.shape[1] == len(self.axes[1]) + 1:
                table = with_row_labels(table)
            elif len(table) == len(self.axes[0]):
                table = table.set_axis(self.axes[0])
        return matched(table, self.axes, what)

    def covariate_table(self, exog: Any) -> Any:
        if self.axes is None and isinstance(exog, Mapping):
            tables = {f"Covariate {name!r}": as_pandas(values) for name, values in exog.items()}
            labels = {what: table.axes for what, table in tables.items() if _is_table(table)}
            check_one_order(self._mask_labels | labels)
        return exog

    def cells(self, values: Any, what: str) -> tuple[Array, list[Any]]:
        values = self._matched(values, what)
        cells = np.asarray(values)
        if cells.dtype.kind == "U":  # in which a list's NaN would be the text "nan"
            cells = np.asarray(values, object)
        if isinstance(values, np.ma.MaskedArray):
            cells = np.ma.filled(values.astype(object), np.nan)
        self._check_shape(cells.shape, what)
        return cells[self.exists], list(values.dtypes) if _is_table(values) else []

    def replicates(self, data: Any) -> list[Any]:
        # Part by part, so that a masked array keeps its mask and a table its labels.
        parts = [self._matched(part, "The field") for part in _replicates(data)]
        self._check_shape(_shape(parts)[-2:], "The field")
        if self.axes is None:
            check_one_order({f"Table {k}": table.axes for k, table in enumerate(_tables(parts), 1)})
        return parts

    def read_fields(self, data: Any) -> tuple[Array, bool]:
        if isinstance(data, np.ndarray):
            self._check_shape(_shape(data)[-2:], "The field")
            numbers = as_numbers(data, "The field").reshape(-1, *self.exists.shape)
            return numbers[:, self.exists], data.dtype == bool
        parts = self.replicates(data)
        numbers = np.array([as_numbers(part, "The field") for part in parts])
        return numbers[:, self.exists], all(np.asarray(part).dtype == bool for part in parts)

    def _check_shape(self, shape: tuple[int, ...], what: str) -> None:
        if shape != self.exists.shape:
            raise DataError(f"{what} has shape {shape}, but the lattice is {self.exists.shape}.")

    def place(self, values: Array) -> Array:
        return self._spread(values)

    def place_like(self, values: Array, data: Any) -> Any:
        # A bare array would be taken to follow the order of these data, not that of the model's.
        if self.axes is None or all(is_in_order(table, self.axes) for table in _tables(data)):
            return self.place(values)
        return self._labelled(self.place(values))

    def _labelled(self, stack: Array) -> list[pd.DataFrame]:
        return [pd.DataFrame(field, *(self.axes or ())) for field in stack]

    def label(self, site: int) -> Any:
        place = np.argwhere(self.exists)[site].tolist()
        if self.axes is None:
            return tuple(place)
        return tuple(axis.tolist()[k] for axis, k in zip(self.axes, place, strict=True))

    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        # Any of the field's own values will do for the cells that are masked.
        stack = np.full((len(fields), *self.exists.shape), fields[0, 0], fields.dtype)
        stack[:, self.exists] = fields
        data = stack if self.axes is None else self._labelled(stack)
        return {
            "data": data[0] if is_single else data,
            "neighbors": self.grid.neighbors,
            "boundary": "periodic" if self.grid.is_periodic else "free",
            "anisotropic": self.grid.is_anisotropic,
            "exog": {name: self.place(values[None])[0] for name, values in exog.items()},
            "mask": self.exists,
        }

    def describe(self) -> dict[str, Any]:
        return {
            "Lattice": " × ".join(map(str, self.exists.shape)),
            "Neighbours": self.grid.neighbors,
            "Boundary": "periodic" if self.grid.is_periodic else "free",
        }

    def canvas(self) -> Array:
        return self.exists


def _is_table(value: Any) -> bool:
    return isinstance(value, pd.DataFrame)


def _replicates(data: Any) -> list[Any]:
    return [data] if len(_shape(data)) == 2 else list(data)


def _tables(data: Any) -> list[pd.DataFrame]:
    """The replicates that have labels."""
    parts = [] if isinstance(data, np.ndarray) else _replicates(data)
    return [part for part in map(as_pandas, parts) if _is_table(part)]


def _shape(data: Any) -> tuple[int, ...]:
    """The shape of a field or a stack of them, checked before anything is copied."""
    if isinstance(data, list | tuple) and data:
        if len(shapes := {np.shape(part) for part in data}) > 1:
            raise DataError(f"Rows, and replicates, must share one shape, but there are {shapes}.")
        shape = (len(data), *shapes.pop())
    else:
        shape = np.shape(data)
    if len(shape) not in (2, 3) or 0 in shape:
        raise DataError(
            "Give one 2-D field, or a list or 3-D stack of replicates; the data have shape "
            f"{shape}. For values on the nodes of a graph, pass graph= too."
        )
    check_size(shape[-2] * shape[-1], shape[0] if len(shape) == 3 else 1)
    return shape


# The labels of a lattice's rows and columns, and the matching of other tables to them.


_SIDES = ("rows", "columns")
_BY_POSITION = "To match by position instead, pass its to_numpy()."


def matched(table: pd.DataFrame, axes: list[pd.Index], what: str) -> pd.DataFrame:
    """The table with its rows and columns in the order of the field's ``axes``."""
    if _is_transposed(table, axes):
        table = table.T
    if table.shape != tuple(map(len, axes)):
        return table  # which the lattice refuses, by its shape
    rows, columns = (
        _positions(given, own, f"{what}: its {side}")
        for given, own, side in zip(table.axes, axes, _SIDES, strict=True)
    )
    return table.iloc[rows, columns]


def is_in_order(table: pd.DataFrame, axes: list[pd.Index]) -> bool:
    """Whether the table's labels, where it has any, are ``axes`` as they stand."""
    return all(
        _texts(given).equals(_texts(own)) or _goes_by_position(given, own)
        for given, own in zip(table.axes, axes, strict=True)
    )


def _goes_by_position(given: pd.Index, own: pd.Index) -> bool:
    return is_unlabelled(given) and not _has_same_labels(given, own)


def _texts(axis: pd.Index) -> pd.Index:
    """Labels as text, since a file's header or a polars table turns 7 into '7'."""
    return pd.Index([str(label).removesuffix(".0") for label in axis])


def _has_same_labels(one: pd.Index, other: pd.Index) -> bool:
    return set(_texts(one)) == set(_texts(other))


def _is_transposed(table: pd.DataFrame, axes: list[pd.Index]) -> bool:
    def matches(axes_given: list[pd.Index]) -> int:
        pairs = zip(axes_given, axes, strict=True)
        return sum(not is_unlabelled(own) and _has_same_labels(given, own) for given, own in pairs)

    return matches(table.axes[::-1]) > matches(table.axes)


def _positions(given: pd.Index, own: pd.Index, whose: str) -> Array:
    theirs, ours = _texts(given), _texts(own)
    if theirs.equals(ours) or _goes_by_position(given, own):
        return np.arange(len(own))
    if theirs.has_duplicates or ours.has_duplicates:
        repeated = dict.fromkeys([*given[theirs.duplicated()], *own[ours.duplicated()]])
        raise DataError(
            f"{whose} cannot be matched to the field's, because the labels {quoted(repeated, 3)} "
            f"repeat. {_BY_POSITION}"
        )
    positions = theirs.get_indexer(ours)
    if (positions < 0).any():
        raise DataError(
            f"{whose} lack the field's labels {quoted(own[positions < 0], 3)}, and have "
            f"{quoted(given[~theirs.isin(ours)], 3)}. {_BY_POSITION}"
        )
    return positions


def check_one_order(labels: dict[str, list[pd.Index]]) -> None:
    """Beside a field without labels, refuse tables whose labels leave their order in doubt."""
    for k, side in enumerate(_SIDES):
        orders: dict[frozenset[str], pd.Index] = {}
        for what, axes in labels.items():
            axis = axes[k]
            counting = _texts(pd.RangeIndex(len(axis)))
            orders.setdefault(frozenset(counting), counting)
            texts = _texts(axis)
            if not orders.setdefault(frozenset(texts), texts).equals(texts):
                raise DataError(
                    f"{what} has its {side} in another order ({quoted(axis, 3)}), and the field "
                    f"has no labels to match them to. Give the field as a DataFrame. {_BY_POSITION}"
                )


# The nodes of a networkx graph as the sites of a field. Values are always matched by label.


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
