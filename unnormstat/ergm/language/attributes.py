"""Node attributes and their levels, as terms ask for them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, listing, quoted, suggestion, warn
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language import first_reading
from unnormstat.ergm.language.arguments import (
    AsIs,
    BySize,
    Collapsed,
    Expression,
    Symbol,
    shown,
)
from unnormstat.ergm.language.collation import collation
from unnormstat.ergm.language.expressions import SIZE, evaluate, is_variable
from unnormstat.ergm.language.functions import FACTORS, SUMMARIES
from unnormstat.ergm.language.levels import by_size, select
from unnormstat.ergm.language.syntax import Node, r_text


class UnsuitableValues(DataError, FormulaError):
    """A term cannot use these values. The remedy may lie in the data or in the formula."""


@dataclass(frozen=True)
class Factor:
    """A categorical attribute. ``codes`` gives each node's place in ``levels``, or -1."""

    name: str
    levels: list[str]
    codes: Array
    left_out: list[str]

    def indicators(self, nodes: Array) -> Array:
        return self.codes[nodes, None] == np.arange(len(self.levels))

    @property
    def matching_codes(self) -> Array:
        """``codes``, with the levels left out as one more, as some statnet terms have it."""
        return np.where(self.codes < 0, len(self.levels), self.codes)

    def names(self, stem: str, by_level: bool = True) -> list[str]:
        """``stem.attribute``, or ``stem.attribute.level`` for each level."""
        name = f"{stem}.{self.name}"
        return [f"{name}.{level}" for level in self.levels] if by_level else [name]


@dataclass(frozen=True)
class _Column:
    name: str
    values: list[Any]
    #: The order of its levels, where that is not the usual one.
    order: Sequence[Any] = ()


def _is_single(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and not pd.isna(value)


def _given(network: Network, name: str, nodes: Array) -> list[Any]:
    """An attribute of these nodes or, failing that, of each one's network. It may have gaps."""
    if name == SIZE:
        return np.bincount(network.network_of)[network.network_of[nodes]].tolist()
    if any(name in data for data in network.node_data):
        return [network.node_data[node].get(name) for node in nodes]
    if any(name in data for data in network.graph_data):
        return [network.graph_data[k].get(name) for k in network.network_of[nodes]]
    known = dict.fromkeys(key for data in network.node_data + network.graph_data for key in data)
    raise FormulaError(f"No node has the attribute {name!r}. {suggestion(name, known)}")


def _complete(network: Network, name: str, nodes: Array) -> list[Any]:
    values = _given(network, name, nodes)
    if bad := [network.labels[k] for k, x in zip(nodes, values, strict=True) if not _is_single(x)]:
        raise UnsuitableValues(
            f"Attribute {name!r} is missing, or not a single value, for {len(bad)} nodes: "
            f"{quoted(bad)}. Fill it in, or remove those nodes."
        )
    return values


def _variable(network: Network, nodes: Array, name: str) -> Array:
    return np.array(_complete(network, name, nodes), object)


def _pools(network: Network, tree: Node, nodes: Array) -> list[Array]:
    """The sets of nodes on which an expression is computed, to give its values at ``nodes``.

    As in statnet, ``mean(x)`` and its like take in both modes, but inside an operator over
    networks they see one network at a time.
    """
    parts = tree.descendants()
    if not any(part.is_a("call", *SUMMARIES, *FACTORS) for part in parts):
        return [nodes]
    everyone, is_used = np.arange(network.n), np.ones(network.n, bool)
    for name in {part.value for part in parts if is_variable(part)} - {"."}:
        is_used &= [_is_single(value) for value in _given(network, name, everyone)]
    is_used[nodes] = True
    if not is_used.all() and any(part.is_a("call", *SUMMARIES) for part in parts):
        network.notes.append(f"{tree.compact} was computed on the nodes that have its attributes.")
    pool = np.flatnonzero(is_used)
    # Levels must mean the same in every network.
    if not network.is_each_apart or any(part.is_a("call", "cut", *FACTORS) for part in parts):
        return [pool]
    pool = pool[np.argsort(network.network_of[pool], kind="stable")]
    return np.split(pool, np.flatnonzero(np.diff(network.network_of[pool])) + 1)


def _computed(network: Network, tree: Node, nodes: Array) -> list[_Column]:
    name = tree.value if tree.kind == "name" else tree.compact
    tree = first_reading.expression(network, tree)
    pools, rows = first_reading.pools(network, tree, nodes, _pools(network, tree, nodes)), []
    for pool in pools:
        found = evaluate(tree, partial(_variable, network, pool))
        part = np.asarray(found, object)
        part = part if part.ndim == 2 else part.reshape(-1, 1)
        if len(part) not in (1, len(pool)) or not part.size:
            raise FormulaError(f"{name} has {len(part)} values, for {len(pool)} nodes.")
        rows.append(np.broadcast_to(part, (len(pool), part.shape[1])))
    table = np.concatenate(rows)[pd.Index(np.concatenate(pools)).get_indexer(nodes)]
    if bad := [network.labels[node] for node in nodes[pd.isna(table).any(axis=1)]]:
        raise UnsuitableValues(f"{name} is undefined for {len(bad)} nodes: {quoted(bad)}.")
    if isinstance(found, pd.Categorical):
        return [_from_factor(network, tree, table[:, 0].tolist(), list(found.categories))]
    if table.shape[1] == 1:
        return [_Column(name, table[:, 0].tolist(), network.levels.get(name, ()))]
    names = _column_names(tree, table.shape[1])
    return [_Column(*pair) for pair in zip(names, table.T.tolist(), strict=True)]


def _from_factor(network: Network, tree: Node, values: list[Any], levels: list[Any]) -> _Column:
    if tree.is_a("call", "factor", "as.factor"):
        stated = network.levels.get(tree.parts[0].value, ()) if len(tree.parts) == 1 else levels
        return _Column(tree.compact, values, stated)
    number = {level: k for k, level in enumerate(levels, 1)}
    meanings = listing((f"{k} is {level}" for level, k in number.items()), 30)
    network.notes.append(f"In {tree.compact}, {meanings}.")
    return _Column(tree.compact, [number[value] for value in values])


def _column_names(tree: Node, width: int) -> list[str]:
    if tree.is_a("call", "cbind") and len(tree.parts) == width:
        pairs = list(zip(tree.keywords, tree.parts, strict=True))
        if all(keyword or part.kind == "name" for keyword, part in pairs):
            return [keyword or part.value for keyword, part in pairs]
    return [f"{tree.compact}.{k + 1}" for k in range(width)]


def _collapsed(network: Network, attr: Collapsed, nodes: Array) -> _Column:
    column = _combined(network, attr.attr, nodes)
    rare = set(by_size(Counter(column.values), BySize(is_largest=False, count=attr.count)))
    values = [attr.into if value in rare else value for value in column.values]
    if isinstance(attr.into, str):
        values = [r_text(value) for value in values]
    return _Column(column.name, values, column.order)


def _columns(network: Network, attr: Any, nodes: Array) -> list[_Column]:
    """The values at these nodes of an attribute, an expression, or a list of those."""
    if isinstance(attr, list) and attr:
        return [column for each in attr for column in _columns(network, each, nodes)]
    if isinstance(attr, str):
        return [_Column(attr, _complete(network, attr, nodes), network.levels.get(attr, ()))]
    if isinstance(attr, Collapsed):
        return [_collapsed(network, attr, nodes)]
    if not isinstance(attr, Expression):
        hint = f" Put it in quotes: '{attr.name}'." if isinstance(attr, Symbol) else ""
        raise FormulaError(f"The attribute must be given by its name, not {shown(attr)}.{hint}")
    return _computed(network, attr.tree, nodes)


def _combined(network: Network, attr: Any, nodes: Array) -> _Column:
    """Several columns as one, whose levels are their combinations."""
    columns = _columns(network, attr, nodes)
    if len(columns) == 1:
        return columns[0]
    name = attr.tree.compact if isinstance(attr, Expression) else ".".join(c.name for c in columns)
    rows = zip(*(column.values for column in columns), strict=True)
    return _Column(name, [".".join(map(r_text, row)) for row in rows])


def _nodes(network: Network, among: Array | None) -> Array:
    return np.arange(network.n) if among is None else np.flatnonzero(among)


def numeric_columns(
    network: Network, attr: Any, among: Array | None = None
) -> tuple[list[str], Array]:
    """Names and values of quantitative attributes. They are 0 for nodes not ``among`` these."""
    nodes = _nodes(network, among)
    columns = _columns(network, attr, nodes)
    numbers = np.zeros((network.n, len(columns)))
    for k, column in enumerate(columns):
        for node, value in zip(nodes, column.values, strict=True):
            if not isinstance(value, Real | np.bool_) or np.isinf(float(value)):
                message = (
                    f"Attribute {column.name!r} must hold finite numbers, but node "
                    f"{network.labels[node]!r} has {quoted([value])}."
                )
                if isinstance(value, str):
                    message += " Convert text to numbers, or use a term for categories."
                raise UnsuitableValues(message)
        numbers[nodes, k] = column.values
    return [column.name for column in columns], numbers


def numeric(network: Network, attr: Any, among: Array | None = None) -> tuple[str, Array]:
    """``numeric_columns``, for a term that takes just one."""
    names, numbers = numeric_columns(network, attr, among)
    if len(names) > 1:
        raise FormulaError(f"this takes one attribute, not {quoted(names)}.")
    return names[0], numbers[:, 0]


def numbers_or_codes(network: Network, attr: Any) -> Array:
    """An attribute as numbers: itself if it is numeric, or else its levels counted from 0."""
    values = _combined(network, attr, np.arange(network.n)).values
    if all(isinstance(value, Real | np.bool_) for value in values):
        return numeric(network, attr)[1]
    return categorical(network, attr).codes.astype(float)


def categorical(
    network: Network, attr: Any, levels: Any = None, among: Array | None = None
) -> Factor:
    """A categorical attribute, or the combination of several, keeping the chosen ``levels``."""
    nodes = _nodes(network, among)
    column = _combined(network, attr, nodes)
    name, sizes = column.name, Counter(column.values)
    stated = {level: k for k, level in enumerate(column.order)}
    found = sorted(sizes, key=lambda level: (stated.get(level, len(stated)), collation(level)))
    found = first_reading.level_order(network, name, found, stated)
    _warn_of_lookalikes(name, found)
    if isinstance(levels, BySize):
        levels = AsIs(by_size({level: sizes[level] for level in found}, levels))
    kept = select(found, levels, f"levels of {name!r}")
    place, codes = {level: k for k, level in enumerate(kept)}, np.full(network.n, -1)
    codes[nodes] = [place.get(value, -1) for value in column.values]
    left_out = [r_text(level) for level in found if level not in place]
    return Factor(name, [r_text(level) for level in kept], codes, left_out)


def _warn_of_lookalikes(name: str, levels: list[Any]) -> None:
    alike = defaultdict(list)
    for level in levels:
        alike[r_text(level).strip().casefold()].append(level)
    if "" in alike:
        warn(f"Attribute {name!r} has blank values, which count as a level of their own.")
    if groups := [group for group in alike.values() if len(group) > 1]:
        warn(
            f"Levels of {name!r} differ only by case, spaces or type, and are kept apart: "
            f"{'; '.join(quoted(group) for group in groups)}."
        )
