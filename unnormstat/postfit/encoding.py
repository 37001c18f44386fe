"""Values to JSON and back, with their types. Reading builds only the types listed here.

None, booleans, integers, text, finite floats and lists stand for themselves. Anything else is an
object with one key, which names its kind.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import quoted, warn


class Unstorable(TypeError):
    """A value is not plain data: a function, say."""


_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Kinds that their own text describes in full. A subclass comes before its parent.
_TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "fraction": (Fraction, Fraction),
    "timestamp": (pd.Timestamp, pd.Timestamp),
    "timedelta": (pd.Timedelta, pd.Timedelta),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
}


def encode(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value))}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {kind: [encode(item) for item in value]}
    for kind, (cls, _) in _TEXTUAL.items():
        if isinstance(value, cls):
            return {kind: str(value)}
    for kind, (cls, write) in _WRITERS.items():
        if isinstance(value, cls):
            return {kind: write(value)}
    raise Unstorable(type(value).__name__)


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode(content))
    return _TEXTUAL[kind][1](content) if kind in _TEXTUAL else _READERS[kind](content)


def _encode_array(array: Array) -> dict[str, Any]:
    flat = np.asarray(array).ravel()
    if isinstance(array, np.ma.MaskedArray) or flat.dtype.kind not in "biufUOmM":
        raise Unstorable(f"array of {flat.dtype}")
    values = (flat.astype(np.int64) if flat.dtype.kind in "mM" else flat).tolist()
    if flat.dtype.kind == "O":
        values = encode(values)
    elif flat.dtype.kind == "f":
        values = [float(v) if math.isfinite(v) else str(v) for v in values]
    return {"dtype": flat.dtype.str, "shape": array.shape, "values": values}


def _decode_array(stored: dict[str, Any]) -> Array:
    dtype, values = np.dtype(stored["dtype"]), stored["values"]
    flat = np.fromiter(decode(values), object) if dtype.kind == "O" else np.array(values, dtype)
    return flat.reshape(stored["shape"])


def _encode_column(column: pd.Series | pd.Index) -> dict[str, Any]:
    """Values with their pandas type, which may be nullable or categorical."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, levels = _encode_array(column.array.codes), _encode_index(dtype.categories)
        return {"codes": codes, "levels": levels, "ordered": bool(dtype.ordered)}
    values = column.to_numpy() if isinstance(dtype, np.dtype) else column.to_numpy(object)
    return {"type": str(dtype), "array": _encode_array(values)}


def _decode_column(stored: dict[str, Any]) -> pd.Series:
    if "codes" in stored:
        codes, levels = _decode_array(stored["codes"]), _decode_index(stored["levels"])
        return pd.Series(pd.Categorical.from_codes(codes, levels, stored["ordered"]))
    return pd.Series(_decode_array(stored["array"]), dtype=stored["type"])


def _encode_index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step], "names": encode([index.name])}
    parts = [_encode_column(index.get_level_values(k)) for k in range(index.nlevels)]
    return {"parts": parts, "names": encode(list(index.names))}


def _decode_index(stored: dict[str, Any]) -> pd.Index:
    names = decode(stored["names"])
    if "range" in stored:
        return pd.RangeIndex(*stored["range"], name=names[0])
    parts = [_decode_column(part) for part in stored["parts"]]
    if len(parts) > 1:
        return pd.MultiIndex.from_arrays(parts, names=names)
    return pd.Index(parts[0], dtype=parts[0].dtype, name=names[0], tupleize_cols=False)


def _encode_series(series: pd.Series) -> dict[str, Any]:
    index, values = _encode_index(series.index), _encode_column(series)
    return {"name": encode(series.name), "index": index, "values": values}


def _decode_series(stored: dict[str, Any]) -> pd.Series:
    series = _decode_column(stored["values"]).set_axis(_decode_index(stored["index"]))
    series.name = decode(stored["name"])
    return series


def _encode_table(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "index": _encode_index(table.index),
        "columns": _encode_index(table.columns),
        "values": [_encode_column(column) for _, column in table.items()],
    }


def _decode_table(stored: dict[str, Any]) -> pd.DataFrame:
    index = _decode_index(stored["index"])
    table = pd.DataFrame(dict(enumerate(map(_decode_column, stored["values"]))), range(len(index)))
    return table.set_axis(index).set_axis(_decode_index(stored["columns"]), axis=1)


def _encode_graph(graph: nx.Graph) -> dict[str, Any]:
    number, left_out = {node: k for k, node in enumerate(graph)}, set()

    def attributes(data: Mapping[Any, Any]) -> list[list[Any]]:
        pairs = []
        for name, value in data.items():
            try:
                pairs.append([encode(name), encode(value)])
            except Unstorable:
                left_out.add(str(name))
        return pairs

    simple = "DiGraph" if graph.is_directed() else "Graph"
    stored = {
        "class": f"Multi{simple}" if graph.is_multigraph() else simple,
        "attributes": attributes(graph.graph),
        "nodes": [[encode(node), attributes(data)] for node, data in graph.nodes(data=True)],
        "edges": [
            [number[a], number[b], attributes(data)] for a, b, data in graph.edges(data=True)
        ],
    }
    if left_out:
        warn(f"The attributes {quoted(sorted(left_out))} are not plain data, and were not saved.")
    return stored


def _decode_graph(stored: dict[str, Any]) -> nx.Graph:
    classes = (nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph)
    graph = {cls.__name__: cls for cls in classes}[stored["class"]]()
    graph.graph.update(decode(stored["attributes"]))
    graph.add_nodes_from((node, dict(data)) for node, data in decode(stored["nodes"]))
    nodes = list(graph)
    graph.add_edges_from((nodes[a], nodes[b], dict(data)) for a, b, data in decode(stored["edges"]))
    return graph


_WRITERS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "array": (np.ndarray, _encode_array),
    "series": (pd.Series, _encode_series),
    "table": (pd.DataFrame, _encode_table),
    "graph": (nx.Graph, _encode_graph),
    "dict": (dict, lambda mapping: encode([list(item) for item in mapping.items()])),
    "bytes": (bytes, bytes.hex),
    "interval": (pd.Interval, lambda x: encode([x.left, x.right, x.closed])),
    "period": (pd.Period, lambda x: [x.ordinal, x.freqstr]),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "missing": {"<NA>": pd.NA, "NaT": pd.NaT}.__getitem__,
    "scalar": lambda stored: _decode_array(stored)[()],
    "array": _decode_array,
    "series": _decode_series,
    "table": _decode_table,
    "graph": _decode_graph,
    "dict": lambda pairs: dict(decode(pairs)),
    "bytes": bytes.fromhex,
    "interval": lambda stored: pd.Interval(*decode(stored)),
    "period": lambda stored: pd.Period(ordinal=stored[0], freq=stored[1]),
}
