"""R's workspaces and saved objects."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.compressed import check_expansion
from unnormstat.core.errors import DataError, listing, warn
from unnormstat.io.graphs import mark_dyads
from unnormstat.io.nodes import Written, labels_of
from unnormstat.io.remarks import keeps_remarks
from unnormstat.io.text import File, open_file, reading
from unnormstat.io.ties import node_count


@keeps_remarks
def read_rdata(path: Any, *, encoding: str | None = None) -> Any:
    """Read the data in one of R's files, with statnet's and igraph's networks as networkx graphs.

    It needs the package ``rdata``, which is in the extra ``files``, but not R. No code is run.

    Parameters
    ----------
    path : path or open file
        A ``.rda`` or ``.RData`` file from ``save``, or a ``.rds`` file from ``saveRDS``.
    encoding : str, optional
        That of text which the file does not mark. Files from before R 3.6 may need it.

    Returns
    -------
    dict or object
        The objects of a workspace by name, or the one object of a ``.rds`` file. A network keeps
        its names, attributes, direction, modes and unobserved dyads. A matrix or data frame becomes
        a DataFrame, a vector a Series, and a list a list, or a dict if its parts are named.

    Raises
    ------
    DataError
        If the file is not R's, or its one object is not data. In a workspace or a list, such an
        object is left out with a warning.

    Examples
    --------
    >>> import rdata
    >>> import pandas as pd
    >>> import unnormstat as us
    >>> rdata.write_rda("study.rda", {"answers": pd.DataFrame({"itch": [1.0, 0.0]})})
    >>> us.read_rdata("study.rda")["answers"]["itch"].tolist()
    [1.0, 0.0]
    """
    file = open_file(path, None)
    file.check_format("an R file")
    with reading(file):
        try:
            parsed = parse(file)
        except (NotImplementedError, RecursionError) as error:
            raise ValueError(f"{error}. In R, save the data that you need by themselves.") from None
        declared = parsed.extra.encoding
        is_ascii = declared in (None, "ANSI_X3.4-1968", "US-ASCII", "unknown")
        r = Converter(file, encoding or ("utf-8" if is_ascii else declared), MAKERS)
        if file.content.startswith(b"RD"):
            found = {name: r.part(item, name) for name, item in r.pairs(parsed.object).items()}
            result = {name: value for name, value in found.items() if value is not None}
        else:
            try:
                result = r.convert(parsed.object)
            except Unread as error:
                raise DataError(f"The object in {file.name} is not read: it is {error}.") from None
    if r.unread:  # this is about the file, and is no concern of a fit to what was read
        warn(f"These objects in {file.name} were not read: {listing(dict.fromkeys(r.unread))}.")
    return result


# R's vectors, tables, lists and networks as those of pandas, Python and networkx.
#
# The package rdata parses the file. Its own conversion is not used, as it loses the shape and names
# of text, and stops at the first function in a workspace.


_VECTORS = ("LGL", "INT", "REAL", "CPLX", "STR")
_IS_LATIN_1, _IS_UTF_8 = 4, 8  # flags on a string
_SUBSET = "Save a part of it in R."


class Unread(Exception):
    """An object that has no counterpart here. The message says what it is."""


def parse(file: File) -> Any:
    from rdata.parser import DEFAULT_ALTREP_MAP as KNOWN
    from rdata.parser import parse_data

    def sequence(kind: bytes) -> Callable[[Any], Any]:
        def expand(state: Any) -> Any:  # 1:n is stored as its length, start and step
            check_expansion(8 * int(state.value[0]), file.content, file.name, _SUBSET)
            return KNOWN[kind](state)

        return expand

    def numbers_as_text(state: Any) -> Any:  # rdata would write NA as a word, and 100000L as 1e+05
        numbers = state.value[0].value.tolist()
        state.value[0].value = np.ma.filled(state.value[0].value, 0)
        info, texts = KNOWN[b"deferred_string"](state)
        for text, number in zip(texts, numbers, strict=True):
            if number is None or number != number:
                text.value = None
            elif isinstance(number, int):
                text.value = str(number).encode()
        return info, texts

    compact = {kind: sequence(kind) for kind in (b"compact_intseq", b"compact_realseq")}
    compact |= {b"deferred_string": numbers_as_text, b"wrap_list": KNOWN[b"wrap_real"]}
    extension = ".rda" if file.content.startswith(b"RD") else ".rds"
    return parse_data(file.content, altrep_constructor_dict=KNOWN | compact, extension=extension)


@dataclass
class Converter:
    file: File
    encoding: str
    #: For some of R's classes, what makes the object.
    makers: dict[str, Callable[["Converter", Any], Any]]
    #: What was replaced by None.
    unread: list[str] = field(default_factory=list)

    def text(self, string: Any) -> str | None:
        flags = string.info.gp
        encoding = "utf-8" if flags & _IS_UTF_8 else "cp1252" if flags & _IS_LATIN_1 else None
        try:
            return None if string.value is None else string.value.decode(encoding or self.encoding)
        except UnicodeError:
            raise DataError(
                f"{self.file.name} has text that is not {self.encoding}. Name its encoding, as in "
                "encoding='cp1252'."
            ) from None

    def pairs(self, chain: Any) -> dict[Any, Any]:
        """By name, the objects of a workspace or the attributes of an object."""
        found = {}
        while chain is not None and chain.info.type.name == "LIST":
            symbol = chain.tag.referenced_object or chain.tag
            found[self.text(symbol.value)], chain = chain.value
        return found

    def attribute(self, item: Any, name: str) -> list[Any]:
        return self.values(self.pairs(item.attributes).get(name))

    def members(self, item: Any) -> dict[Any, Any]:
        """The parts of a list, by name."""
        return dict(zip(self.attribute(item, "names"), item.value or [], strict=False))

    def values(self, item: Any) -> list[Any]:
        """A vector's elements, with None for NA."""
        if item is None or item.info.type.name not in _VECTORS:
            return []
        if item.info.type.name == "STR":
            return list(map(self.text, item.value))
        values = [None if x != x else x for x in item.value.tolist()]
        if item.info.object and (levels := self.attribute(item, "levels")):
            return [None if code is None else levels[code - 1] for code in values]
        return values

    def labels(self, item: Any) -> list[Any]:
        """Names of nodes, rows or columns, which are integers if all of them are."""
        return as_labels(self.values(item))

    def part(self, item: Any, name: Any) -> Any:
        """One object among others, which are not lost if it cannot be read."""
        try:
            return self.convert(item)
        except Unread as error:
            self.unread.append(f"{name} ({error})")
            return None

    def convert(self, item: Any) -> Any:
        kind, classes = item.info.type.name, self.attribute(item, "class")
        if maker := next((self.makers[name] for name in classes if name in self.makers), None):
            return maker(self, item)
        if kind == "NILVALUE":
            return None
        if kind == "S4" and classes[0][1:] in ("gCMatrix", "sCMatrix", "gTMatrix", "sTMatrix"):
            return self._sparse(self.pairs(item.attributes), is_symmetric=classes[0][1] == "s")
        if kind in _VECTORS:
            return self._array(item)
        if kind != "VEC":
            raise Unread(f"of class {classes[0]}" if classes else "code or an environment")
        names = self.attribute(item, "names")
        if "data.frame" in classes:
            return self._table(item, names)
        parts = [self.part(x, names[k] if names else k + 1) for k, x in enumerate(item.value)]
        is_named = all(names) and len(set(names)) == len(parts) > 0
        return dict(zip(names, parts, strict=True)) if is_named else parts

    def column(self, item: Any) -> Any:
        classes, values = self.attribute(item, "class"), item.value
        if item.info.type.name == "STR":
            return np.array(self.values(item), object)
        if "factor" in classes:
            levels = [level for level in self.attribute(item, "levels") if level is not None]
            return pd.Categorical(self.values(item), levels, ordered="ordered" in classes)
        if "integer64" in classes:  # stored in the bits of a double
            whole = values.view(np.int64)
            return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
        if values.dtype.kind == "i":
            values = values.astype(np.int64)
        if np.ma.is_masked(values):
            values = values.astype(float).filled(np.nan)
        elif values.dtype.kind == "f":
            values = np.where(np.isnan(values), np.nan, values)  # R's NA is a NaN that signals
        if "haven_labelled_spss" in classes:  # which keeps the codes that SPSS calls missing
            low, high = self.attribute(item, "na_range") or (np.nan, np.nan)
            is_coded = np.isin(values, self.attribute(item, "na_values"))
            values = np.where(is_coded | ((low <= values) & (values <= high)), np.nan, values)
        if "Date" in classes or "POSIXct" in classes:
            return pd.to_datetime(values, unit="D" if "Date" in classes else "s").to_numpy()
        return np.asarray(values)

    def _array(self, item: Any) -> Any:
        attributes, values = self.pairs(item.attributes), self.column(item)
        shape = self.values(attributes.get("dim")) or [len(values)]
        axes = attributes["dimnames"].value if "dimnames" in attributes else [None] * len(shape)
        labels = [self.labels(axis or attributes.get("names")) or None for axis in axes]
        if len(shape) == 1:
            series = pd.Series(values, labels[0])
            return series.tolist()[0] if shape == [1] and not labels[0] else series
        array = np.asarray(values).reshape(shape, order="F")
        if len(shape) == 2:
            return pd.DataFrame(array, *labels)
        from xarray import DataArray  # which rdata itself needs

        dims = [f"dim_{k}" for k in range(len(shape))]
        return DataArray(array, {d: x for d, x in zip(dims, labels, strict=True) if x}, dims)

    def _table(self, item: Any, names: list[Any]) -> pd.DataFrame:
        rows = self.attribute(item, "row.names")
        is_counted = rows[:1] == [None]  # R then stores NA and the number of rows
        index = pd.RangeIndex(abs(rows[1])) if is_counted else pd.Index(rows)
        columns = []
        for name, part in zip(names, item.value, strict=True):
            if part.info.type.name in _VECTORS and len(part.value) == len(index):
                columns.append(pd.Series(self.column(part), index, name=name))
            elif isinstance(inner := self.part(part, name), pd.DataFrame):
                columns.append(inner.set_axis(index).add_prefix(f"{name}."))
            elif isinstance(inner, list):
                columns.append(pd.Series(inner, index, object, name))
        return pd.concat(columns, axis=1) if columns else pd.DataFrame(index=index)

    def _sparse(self, slots: dict[Any, Any], *, is_symmetric: bool) -> Any:
        """A sparse array; or, if it has names, a DataFrame that keeps them."""
        rows, shape = slots["i"].value, tuple(self.values(slots["Dim"]))
        values = self.column(slots["x"]).astype(float) if "x" in slots else np.ones(len(rows))
        if "p" in slots:
            matrix = sparse.csc_array((values, rows, slots["p"].value), shape)
        else:
            matrix = sparse.coo_array((values, (rows, slots["j"].value)), shape).tocsc()
        matrix.check_format()
        down, across = (self.labels(axis) or None for axis in slots["Dimnames"].value)
        if is_symmetric:  # only one triangle is stored
            matrix = matrix + sparse.triu(matrix, 1).T + sparse.tril(matrix, -1).T
            down, across = down or across, across or down
        if not (down or across):
            return matrix
        try:
            check_expansion(8 * math.prod(shape), self.file.content, self.file.name, _SUBSET)
        except DataError:
            raise Unread("a large sparse matrix with names: save it as an edge list") from None
        return pd.DataFrame(matrix.toarray(), down, across)


def as_labels(names: list[Any]) -> list[Any]:
    return names if None in names else labels_of(list(map(Written, names)))


# The networks of statnet and igraph, as R stores them, as networkx graphs.


Record = dict[Any, Any]
_STATNET_SETTINGS = ("n", "mnext", "directed", "hyper", "loops", "multiple", "bipartite")


def _network(r: Converter, item: Any) -> nx.Graph:
    """The lists ``gal``, ``val`` and ``mel`` hold the network, its vertices and its edges."""
    parts = r.members(item)
    if not {"gal", "val", "mel"} <= parts.keys():
        raise Unread("a network of another package than statnet's")
    own = r.members(parts["gal"])
    settings = {name: any(r.values(own.get(name))) for name in ("directed", "hyper")}
    if settings.get("hyper"):
        raise Unread("a hypergraph")
    levels: Record = {}
    nodes = [_record(r, vertex, levels) for vertex in parts["val"].value or []]
    ties: list[tuple[int, int, Record]] = []
    unobserved: list[tuple[int, int, Record]] = []
    for edge in parts["mel"].value or []:
        if fields := r.members(edge):  # a deleted edge leaves NULL in its place
            tail, head = (int(r.values(fields[end])[0]) - 1 for end in ("outl", "inl"))
            data = _record(r, fields["atl"], {})
            (unobserved if data.pop("na", False) else ties).append((tail, head, data))
    n_first = int(sum(r.values(own.get("bipartite"))))
    for k, data in enumerate(nodes):
        data.pop("na", None)
        data.update({"bipartite": int(k >= n_first)} if n_first else {})
    rest = {name: r.part(x, name) for name, x in own.items() if name not in _STATNET_SETTINGS}
    graph = _graph(nodes, "vertex.names", ties, settings["directed"], rest, levels, n_first > 0)
    labels = list(graph)
    pairs = dict.fromkeys((labels[a], labels[b]) for a, b, _ in unobserved if a != b)
    mark_dyads(graph, {"missing_dyads": [pair for pair in pairs if not graph.has_edge(*pair)]})
    return graph


def _record(r: Converter, item: Any, levels: Record) -> Record:
    """The attributes that are not NA. The order of a factor goes in ``levels``."""
    record = {}
    for name, part in r.members(item).items():
        values = r.values(part)
        is_plain = len(values) == 1 and (not part.info.object or r.attribute(part, "levels"))
        if (value := values[0] if is_plain else r.part(part, name)) is not None:
            record[name] = value
        if part.info.object and (order := r.attribute(part, "levels")):
            levels[name] = order
    return record


def _igraph(r: Converter, item: Any) -> nx.Graph:
    """A list of the size, the direction, the ends from 0, four indexes, and the attributes."""
    if len(item.value) < 9 or len(item.value[8].value or []) < 4:
        raise Unread("an igraph graph of an unknown version: save it as GraphML")
    (n,), (is_directed,), tails, heads = map(r.values, item.value[:4])
    own, of_nodes, of_ties = map(r.members, item.value[8].value[1:4])

    def records(columns: Record, count: int) -> list[Record]:
        rows: list[Record] = [{} for _ in range(count)]
        for name, column in columns.items():
            for row, value in zip(
                rows, r.values(column) or r.part(column, name) or [], strict=False
            ):
                row.update({} if value is None else {name: value})
        return rows

    nodes = records(of_nodes, node_count(n))
    ties = list(zip(map(int, tails), map(int, heads), records(of_ties, len(tails)), strict=True))
    modes = [data.get("type") for data in nodes]  # which marks two modes, if it is logical
    is_two_mode = all(isinstance(mode, bool) for mode in modes) and len(set(modes)) == 2
    if is_two_mode := is_two_mode and all(modes[a] != modes[b] for a, b, _ in ties):
        nodes = [data | {"bipartite": int(data["type"])} for data in nodes]
    levels = {name: order for name, x in of_nodes.items() if (order := r.attribute(x, "levels"))}
    attributes = {name: r.part(x, name) for name, x in own.items()}
    return _graph(nodes, "name", ties, is_directed, attributes, levels, is_two_mode)


def _graph(
    nodes: list[Record],
    caption: str,
    ties: list[tuple[int, int, Record]],
    is_directed: bool,
    attributes: Record,
    levels: Record,
    is_two_mode: bool,
) -> nx.Graph:
    """As R has it, with any loops and repeated ties, which a model will refuse."""
    dyads = {(a, b) if is_directed else frozenset((a, b)) for a, b, _ in ties}
    kinds = (nx.MultiGraph, nx.MultiDiGraph) if len(dyads) < len(ties) else (nx.Graph, nx.DiGraph)
    graph = kinds[is_directed]()
    labels = as_labels([data.get(caption) for data in nodes])
    if None in labels or len(set(labels)) < len(labels):
        if any(label is not None for label in labels):
            said = f"Nodes are numbered, as {caption!r} does not tell them apart."
            graph.graph["reading_notes"] = said
        labels = list(range(1, len(nodes) + 1))
    else:
        nodes = [{name: x for name, x in data.items() if name != caption} for data in nodes]
        levels.pop(caption, None)
    graph.add_nodes_from(zip(labels, nodes, strict=True))
    graph.add_edges_from((labels[a], labels[b], data) for a, b, data in ties)

    modes = [[x for x, k in graph.nodes(data="bipartite") if k == mode] for mode in (0, 1)]
    for name, value in attributes.items():
        # R matches a network's own matrix to its vertices by position.
        for rows, columns in (labels, labels), modes:
            is_dyadic = isinstance(value, pd.DataFrame) and value.shape == (len(rows), len(columns))
            if is_dyadic and ({*value.index}, {*value.columns}) != ({*rows}, {*columns}):
                value = pd.DataFrame(value.to_numpy(), rows, columns)
        if value is not None:
            graph.graph[name] = value
    graph.graph.update({"levels": levels} if levels else {})
    graph.graph.update({"two_mode": "bipartite"} if is_two_mode else {})
    return graph


def _refused(advice: str) -> Callable[[Converter, Any], Any]:
    def refuse(r: Converter, item: Any) -> Any:
        raise Unread(advice)

    return refuse


#: An object takes the first of its own classes that is here. The refused are networks too.
MAKERS = {
    "network": _network,
    "igraph": _igraph,
    "networkDynamic": _refused("a network over time: save the list that get.networks() gives"),
    "combined_networks": _refused("several networks in one: save the list of them"),
    "networkLite": _refused("a networkLite: save what to_network_networkLite() gives"),
}
