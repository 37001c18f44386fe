"""The rows of a table as the sites of a field, joined within a radius or by a graph."""

import re
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_positive, quoted, suggestion, warn
from unnormstat.core.frames import as_pandas, is_unlabelled
from unnormstat.fields.domains import Domain, Nodes, check_size
from unnormstat.fields.sites import Grid
from unnormstat.inputs.binary_values import as_numbers

MAX_PAIRS = 50_000_000
# So that rounding does not part sites that are exactly one radius apart.
_SLACK = 1e-6
# A grid with more empty cells than this for each site is quicker as a graph.
_EMPTIEST_GRID = 8


class SiteTable(Domain):
    """Sites are kept in the order of their coordinates, so that of the rows changes no result."""

    def __init__(self, table: pd.DataFrame, coords: Any, radius: Any, graph: Any) -> None:
        if (radius is None) == (graph is None) or (graph is None and coords is None):
            raise ValueError("Say which sites are neighbours: pass coords= and radius=, or graph=.")
        check_size(len(table), 1)
        self.coords = [coords] if isinstance(coords, str) else coords and list(coords)
        self.radius, self.labels, self.exists = radius, table.index, np.ones(len(table), bool)
        self.nodes = None if graph is None else Nodes(graph, None)
        points = _points(table, self.coords) if self.coords else None
        if self.nodes is not None:
            #: The row of each site.
            self.rows = self._rows_of(table.index, self.nodes.labels, "The table")
            self._points = None if points is None else points[self.rows]
            self._bonds = self.nodes.bonds()
        else:
            check_positive("radius", radius)
            assert points is not None
            # As on a map: from the top down, and then from left to right.
            self.rows = np.lexsort([*points.T[2:], points[:, 0], -points[:, 1]])
            self._points = points[self.rows]
            pairs = _pairs_within(self._points, radius)
            self.grid = _grid_of(self._points, pairs)
            bonds = np.column_stack([pairs, np.zeros(len(pairs))]).astype(np.int32)
            self._bonds = bonds if self.grid is None else self.grid.bonds()

    @staticmethod
    def _rows_of(index: pd.Index, wanted: pd.Index, what: str) -> Array:
        if index.has_duplicates:
            raise DataError(f"{what} repeats the labels {quoted(index[index.duplicated()], 4)}.")
        rows = index.get_indexer(wanted)
        if len(index) != len(wanted) or (rows < 0).any():
            odd = [*wanted[rows < 0], *index.difference(wanted, sort=False)]
            raise DataError(
                f"{what} must have a row for each site, by its index, but {quoted(odd, 4)} "
                "are on one side only. If a column holds the labels, use set_index."
            )
        return np.asarray(rows)

    def like(self, table: pd.DataFrame) -> "SiteTable":
        """The sites of a further table: those that its coordinates give, or else these."""
        if self.nodes is not None:
            return SiteTable(table, None, None, self.nodes.graph)
        if not set(self.coords) <= set(table):
            assert self._points is not None
            table = table.iloc[:, :0].copy()
            points = np.empty_like(self._points)
            points[self._rows_of(table.index, self.labels[self.rows], "The table")] = self._points
            table[self.coords] = points[:, : len(self.coords)]
        return SiteTable(table, self.coords, self.radius, None)

    @property
    def site_labels(self) -> pd.Index:
        return self.labels[self.rows]

    def bonds(self) -> Array:
        return self._bonds

    def is_single(self, data: Any) -> bool:
        return not isinstance(data, list | tuple)

    def replicates(self, data: Any) -> list[Any]:
        return [data] if self.is_single(data) else list(data)

    def covariate_table(self, exog: Any) -> Any:
        return exog

    def cells(self, values: Any, what: str) -> tuple[Array, list[Any]]:
        values = pd.Series(values) if isinstance(values, Mapping) else values
        if not isinstance(values, pd.Series):
            raise DataError(f"{what} must be a Series with the index of the table of sites.")
        rows = self.rows
        if not values.index.equals(self.labels):
            rows = self._rows_of(values.index, self.labels[rows], what)
        return values.to_numpy()[rows], [values.dtype]

    def read_fields(self, data: Any) -> tuple[Array, bool]:
        cells = self.read_cells(data)[0]
        return as_numbers(cells, "The field"), pd.api.types.infer_dtype(cells.ravel()) == "boolean"

    def place(self, values: Array) -> list[pd.Series]:
        site_of_row = np.argsort(self.rows)
        return [pd.Series(field[site_of_row], self.labels) for field in values]

    def label(self, site: int) -> Any:
        return self.labels[self.rows[site]]

    def arguments(
        self, fields: Array, is_single: bool, exog: Mapping[str, Array]
    ) -> dict[str, Any]:
        """Those of ``from_formula`` that say where the sites are."""
        graph = None if self.nodes is None else self.nodes.graph
        return {"coords": self.coords, "radius": self.radius, "graph": graph}

    def describe(self) -> dict[str, Any]:
        degrees = np.bincount(self._bonds[:, :2].ravel(), minlength=len(self.rows))
        facts = {"Sites": len(self.rows), "Radius": self.radius}
        facts |= {"Mean neighbours": float(degrees.mean()), "Isolates": int((degrees == 0).sum())}
        return {label: value for label, value in facts.items() if value is not None}

    def notes(self) -> list[str]:
        return [] if self.nodes is None else self.nodes.notes()

    def canvas(self) -> Any:
        if self.grid is not None:
            return self.grid.exists
        if self._points is None:
            assert self.nodes is not None
            return self.nodes.canvas()
        graph = nx.Graph()
        graph.add_nodes_from((k, {"pos": point[:2]}) for k, point in enumerate(self._points))
        graph.add_edges_from(self._bonds[:, :2].tolist())
        return graph


def as_site_table(given: Any, graph: Any) -> pd.DataFrame:
    """The user's table, indexed by the column that holds a graph's nodes if its index does not."""
    table = as_pandas(given)
    if not isinstance(table, pd.DataFrame | Mapping):
        raise DataError(f"Give a table with a row for each site, not {type(given).__name__}.")
    table = pd.DataFrame(table)
    if table.empty and not len(table):
        raise DataError("The table has no rows.")
    if table.columns.has_duplicates:
        raise DataError(f"Columns repeat: {quoted(table.columns[table.columns.duplicated()])}.")
    if not (isinstance(graph, nx.Graph) and is_unlabelled(table.index)):
        return table
    nodes = pd.Index(list(graph), tupleize_cols=False)
    holders = [c for c in table if table[c].is_unique and table[c].isin(nodes).all()]
    if not table.index.isin(nodes).all():
        return table.set_index(holders[0], drop=False) if len(holders) == 1 else table
    if shuffled := [c for c in holders if not table[c].is_monotonic_increasing]:
        raise DataError(
            f"Both the table's row numbers and its column {shuffled[0]!r} could be the graph's "
            f"nodes. Choose with set_index({shuffled[0]!r}), or leave that column out."
        )
    return table


def _points(table: pd.DataFrame, coords: list[Any]) -> Array:
    """A row for each site, with at least two columns."""
    if absent := [name for name in coords if name not in table]:
        raise DataError(f"The table has no column {absent[0]!r}. {suggestion(absent[0], table)}")
    if odd := [name for name in coords if table[name].dtype.kind not in "iuf"]:
        raise DataError(f"The coordinates {quoted(odd)} must be numbers.")
    points = table[coords].to_numpy(float, na_value=np.nan)
    if len(unknown := table.index[~np.isfinite(points).all(axis=1)]):
        raise DataError(
            f"The rows {quoted(unknown, 4)} lack coordinates. Fill them in or drop them."
        )
    return points if len(coords) > 1 else np.column_stack([points, np.zeros(len(points))])


def check_coordinates(table: pd.DataFrame, sites: SiteTable) -> None:
    """For sites whose neighbours are those within a radius."""
    coords = sites.coords
    words = [
        set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])([A-Z])", r" \1", str(x)).lower()))
        for x in coords
    ]
    is_latitude = any(own & {"lat", "latitude", "decimallatitude"} for own in words)
    names = {"lon", "lng", "longitude", "decimallongitude", *(["long"] if is_latitude else [])}
    longitudes = [x for x, own in zip(coords, words, strict=True) if own & names]
    # On a regular grid, the neighbours are those of a lattice whatever its cells measure.
    if (
        len(coords) > 1
        and longitudes
        and sites.grid is None
        and table[longitudes[0]].abs().max() <= 360
    ):
        raise DataError(
            f"{longitudes[0]!r} is a longitude, whose degrees are shorter than those of latitude. "
            "So a radius in them is no distance. Project them, to UTM for instance; or "
            "give the neighbours with graph=. If they are already plane coordinates, rename them."
        )
    if (is_repeat := table.duplicated(coords)).any():
        warn(
            f"{is_repeat.sum()} rows, such as {quoted(table.index[is_repeat], 3)}, have the "
            "coordinates of another. Each is a site of its own, and a neighbour of that one."
        )


def _pairs_within(points: Array, radius: float) -> Array:
    tree, reach = KDTree(points), radius * (1 + _SLACK)
    if (count := (tree.count_neighbors(tree, reach) - len(points)) // 2) > MAX_PAIRS:
        raise DataError(
            f"radius={radius:g} makes {count:,} pairs of neighbours, and the limit is "
            f"{MAX_PAIRS:,}. Use a smaller one."
        )
    if not count and len(points) > 1:
        nearest = np.median(tree.query(points, 2)[0][:, 1])
        raise DataError(
            f"No two sites lie within radius={radius:g}. The nearest other site is typically "
            f"{nearest:g} away."
        )
    return _in_order(tree.query_pairs(reach, output_type="ndarray"))


def _in_order(pairs: Array) -> Array:
    pairs = np.sort(pairs, axis=1)
    return pairs[np.lexsort(pairs.T[::-1])]


def _grid_of(points: Array, pairs: Array) -> Grid | None:
    """The lattice with exactly these neighbours, if there is one. Its samplers are faster."""
    if points.shape[1] > 2:
        return None
    places = []
    for axis in (-points[:, 1], points[:, 0]):
        distinct = np.unique(axis)
        step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
        places.append(np.round((axis - distinct[0]) / step))
    shape = [place.max() + 1 for place in places]
    if shape[0] * shape[1] > _EMPTIEST_GRID * len(points):
        return None
    cells = (places[0] * shape[1] + places[1]).astype(int)
    if (np.diff(cells) <= 0).any():
        return None
    exists = np.zeros(np.array(shape, int), bool)
    exists.flat[cells] = True
    grids = (Grid(exists, neighbors, False, False) for neighbors in (4, 8))
    return next((g for g in grids if np.array_equal(_in_order(g.bonds()[:, :2]), pairs)), None)
