"""Node attributes and their levels, as terms ask for them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import compress, cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion, warn
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import AsIs, Expression, Symbol, as_list, r_text, shown
from unnormstat.ergm.language.expressions import evaluate

_BY_SIZE = {"LARGEST": max, "SMALLEST": min}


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


def _column(network: Network, name: str, nodes: Array) -> list[Any]:
    if not any(name in data for data in network.node_data):
        known = dict.fromkeys(key for data in network.node_data for key in data)
        raise FormulaError(f"No node has the attribute {name!r}. {suggestion(name, known)}")
    values = [network.node_data[node].get(name) for node in nodes]
    if bad := [
        network.labels[node]
        for node, value in zip(nodes, values, strict=True)
        if not pd.api.types.is_scalar(value) or pd.isna(value)
    ]:
        raise UnsuitableValues(
            f"Attribute {name!r} is missing, or not a single value, for {len(bad)} nodes: "
            f"{quoted(bad)}. Fill it in, or remove those nodes."
        )
    return values


def _attribute(network: Network, attr: Any, nodes: Array) -> tuple[str, list[Any]]:
    """The name of an attribute or expression, and its values at these nodes."""
    if isinstance(attr, str):
        return attr, _column(network, attr, nodes)
    if not isinstance(attr, Expression):
        hint = f" Put it in quotes: '{attr.name}'." if isinstance(attr, Symbol) else ""
        raise FormulaError(f"The attribute must be given by its name, not {shown(attr)}.{hint}")
    name = attr.tree.value if attr.tree.kind == "name" else attr.tree.compact
    computed = evaluate(attr.tree, lambda key: _column(network, key, nodes))
    values = np.broadcast_to(computed, nodes.shape)
    if bad := [network.labels[node] for node in nodes[pd.isna(values)]]:
        raise UnsuitableValues(f"{name} is undefined for {len(bad)} nodes: {quoted(bad)}.")
    return name, values.tolist()


def _nodes(network: Network, among: Array | None) -> Array:
    return np.arange(network.n) if among is None else np.flatnonzero(among)


def numeric(network: Network, attr: Any, among: Array | None = None) -> tuple[str, Array]:
    """A quantitative attribute's name and values, which are 0 for nodes not ``among`` these."""
    nodes, numbers = _nodes(network, among), np.zeros(network.n)
    name, values = _attribute(network, attr, nodes)
    for node, value in zip(nodes, values, strict=True):
        if not isinstance(value, Real | np.bool_) or np.isinf(float(value)):
            message = (
                f"Attribute {name!r} must hold finite numbers, but node {network.labels[node]!r} "
                f"has {quoted([value])}."
            )
            if isinstance(value, str):
                message += " Convert text to numbers, or use a term for categories."
            raise UnsuitableValues(message)
    numbers[nodes] = values
    return name, numbers


def numbers_or_codes(network: Network, attr: Any) -> Array:
    """An attribute as numbers: itself if it is numeric, or else its levels counted from 0."""
    values = _attribute(network, attr, np.arange(network.n))[1]
    if all(isinstance(value, Real | np.bool_) for value in values):
        return numeric(network, attr)[1]
    return categorical(network, attr).codes.astype(float)


def categorical(
    network: Network, attr: Any, levels: Any = None, among: Array | None = None
) -> Factor:
    """A categorical attribute, or the combination of several, keeping the chosen ``levels``."""
    nodes = _nodes(network, among)
    names, columns = zip(
        *(_attribute(network, a, nodes) for a in as_list(attr) or [[]]), strict=True
    )
    name, values = ".".join(names), columns[0]
    if len(names) > 1:
        values = [".".join(map(r_text, row)) for row in zip(*columns, strict=True)]
    sizes = Counter(values)
    order = network.levels.get(re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", name), ())
    stated = {level: k for k, level in enumerate(order)}
    found = sorted(sizes, key=lambda level: (stated.get(level, len(stated)), _collation(level)))
    _warn_of_lookalikes(name, found)
    if isinstance(levels, Symbol) and (extreme := _BY_SIZE.get(levels.name.removeprefix("-"))):
        size = extreme(sizes.values())
        tied = [level for level in found if sizes[level] == size]
        if len(tied) > 1:
            raise FormulaError(f"The levels {quoted(tied)} are the same size. Name one of them.")
        position = 1 + found.index(tied[0])
        levels = -position if levels.name.startswith("-") else position
    kept = select(found, levels, f"levels of {name!r}")
    place, codes = {level: k for k, level in enumerate(kept)}, np.full(network.n, -1)
    codes[nodes] = [place.get(value, -1) for value in values]
    left_out = [r_text(level) for level in found if level not in place]
    return Factor(name, [r_text(level) for level in kept], codes, left_out)


def _collation(level: Any) -> tuple[Any, ...]:
    """Numbers by value, then text as R sorts it: by letter first, and by case only on a tie."""
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    return (1, str(level).casefold(), str(level).swapcase())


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


def select(options: list[Any], choice: Any, what: str) -> list[Any]:
    """Choose among options as statnet's ``levels=`` does: by position, flag or value."""
    if choice is None or choice is True:
        choice = [True]
    items = choice.values if isinstance(choice, AsIs) else as_list(choice)
    if isinstance(choice, AsIs) or any(isinstance(item, str) for item in items):
        kept = [_by_value(options, item, what) for item in items]
    elif items and all(isinstance(item, bool) for item in items):
        if len(items) not in (1, len(options)):
            raise FormulaError(f"There are {len(options)} {what}, but {len(items)} flags.")
        kept = list(compress(options, cycle(items)))
    else:
        kept = _by_position(options, items, what)
    if not kept or len(set(kept)) < len(kept):
        raise FormulaError(f"The choice of {what} is {'repetitive' if kept else 'empty'}.")
    return kept


def _by_value(options: list[Any], item: Any, what: str) -> Any:
    if item in options:
        return options[options.index(item)]
    by_text = {r_text(option): option for option in options}
    if r_text(item) not in by_text:
        hint = suggestion(r_text(item), by_text)
        raise FormulaError(f"{shown(item)} is not among the {what}. {hint}")
    return by_text[r_text(item)]


def _by_position(options: list[Any], items: list[Any], what: str) -> list[Any]:
    for item in items:
        if isinstance(item, Symbol):
            raise FormulaError(f"Put {item.name} in quotes, if it is one of the {what}.")
        if not (isinstance(item, Real) and 1 <= abs(float(item)) <= len(options) and item % 1 == 0):
            raise FormulaError(
                f"A number here is a position among the {len(options)} {what}, so "
                f"{shown(item)} is out of range. To give the values themselves, write I(...)."
            )
    if all(item < 0 for item in items):
        dropped = set(items)
        return [option for k, option in enumerate(options, 1) if items and -k not in dropped]
    if any(item < 0 for item in items):
        raise FormulaError(f"Positions among the {what} must be all positive or all negative.")
    return [options[int(item) - 1] for item in items]


def unless_older(levels: Any, default: Any, *, base: Any = None, keep: Any = None) -> Any:
    """``levels``, or what statnet's older ``base=`` (leave out) or ``keep=`` says in its place."""
    if base is None and keep is None:
        return levels
    if levels != default:
        raise FormulaError("base= and keep= are older ways to choose levels; give only one way.")
    if base is None:
        return keep
    if not all(isinstance(item, Real) for item in as_list(base)):
        raise FormulaError(f"base must be positions, not {shown(base)}. Use levels= for values.")
    return [-item for item in as_list(base) if item] or None
