"""Node attributes and their levels, as terms ask for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, listing, quoted, suggestion, warn
from unnormstat.ergm.graph.checks import is_given, lookalikes
from unnormstat.ergm.language.arguments import (
    AsIs,
    BySize,
    Collapsed,
    Expression,
    Symbol,
    as_list,
    shown,
)
from unnormstat.ergm.language.expressions import (
    FACTORS,
    SIZE,
    attributes_in,
    evaluate,
    has_summary,
    with_attributes,
)
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node, r_text
from unnormstat.ergm.language.vectors import collation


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
    #: Whether it comes from ``factor``, whose values R replaces by their ranks.
    is_factor: bool = False


def check_levels(scope: Scope, name: str, values: Any, tree: Node | None = None) -> None:
    """Refuse levels that look like spellings of one, unless the user has spelt out each of them:
    in the graph's stated levels, in the term's, or in the expression ``tree``.
    """
    stated = [*scope.root.levels.get(name, ()), *scope.named_levels]
    stated += [part.value for part in tree.descendants() if part.kind == "text"] if tree else []
    if groups := [group for group in lookalikes(values) if any(x not in stated for x in group)]:
        raise UnsuitableValues(
            f"Levels of {name!r} differ only by case, spaces or type: "
            f"{'; '.join(map(quoted, groups[:4]))}. Spell each one way. If they are different "
            f'levels, list them all in graph.graph["levels"] = {{{name!r}: [...]}}.'
        )


def attribute_names(scope: Scope) -> dict[Any, None]:
    return dict.fromkeys(key for data in scope.node_data + scope.root.graph_data for key in data)


def _given(scope: Scope, name: str, nodes: Array) -> list[Any]:
    """An attribute of these nodes or, failing that, of each one's network. It may have gaps."""
    if name == SIZE:
        return np.bincount(scope.network_of)[scope.network_of[nodes]].tolist()
    if any(name in data for data in scope.node_data):
        return [scope.node_data[node].get(name) for node in nodes]
    if any(name in data for data in scope.root.graph_data):
        scope.basis.consulted.add(name)
        return [scope.root.graph_data[k].get(name) for k in scope.network_of[nodes]]
    raise FormulaError(
        f"No node has the attribute {name!r}. {suggestion(name, attribute_names(scope))}"
    )


def _complete(scope: Scope, name: str, nodes: Array, tree: Node | None = None) -> list[Any]:
    values = _given(scope, name, nodes)
    if bad := [scope.labels[k] for k, x in zip(nodes, values, strict=True) if not is_given(x)]:
        raise UnsuitableValues(
            f"Attribute {name!r} is missing, blank or not a single value for {len(bad)} nodes: "
            f"{quoted(bad)}. Fill it in, or remove those nodes."
        )
    check_levels(scope, name, values, tree)
    return values


def _pool(scope: Scope, tree: Node, nodes: Array) -> Array:
    """The nodes on which an expression is computed, to give its values at ``nodes``.

    As in statnet, ``mean(x)`` and its like take in both modes.
    """
    if not (has_summary(tree) or any(part.is_a("call", *FACTORS) for part in tree.descendants())):
        return nodes
    everyone, is_used = np.arange(scope.n), np.ones(scope.n, bool)
    for name in attributes_in(tree):
        is_used &= [is_given(value) for value in _given(scope, name, everyone)]
    is_used[nodes] = True
    if not is_used.all() and has_summary(tree):
        scope.notes.append(f"{tree.compact} was computed on the nodes that have its attributes.")
    return np.flatnonzero(is_used)


def _is_by_network(scope: Scope, tree: Node) -> bool:
    """Inside an operator over networks, an expression sees one at a time, as in statnet. But a
    factor that is left as it is has the same levels in all of them.
    """
    has_codes = any(part.is_a("call", *FACTORS) for part in tree.descendants())
    has_codes &= not tree.is_a("call", *FACTORS)
    return scope.is_each_apart and (has_summary(tree) or has_codes)


def _evaluated(scope: Scope, tree: Node, pool: Array) -> list[tuple[Array, Any]]:
    """The expression's values on the pool, or on each network's part of it, with those nodes."""
    variables: dict[str, Array] = {}

    def look_up(places: Array, name: str) -> Array:
        if name not in variables:
            variables[name] = np.array(_complete(scope, name, pool, tree), object)
        return variables[name][places]

    if not _is_by_network(scope, tree):
        return [(pool, evaluate(tree, partial(look_up, np.arange(len(pool))), scope.basis))]
    owners = scope.network_of[pool]
    order = np.argsort(owners, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return [(pool[places], evaluate(tree, partial(look_up, places))) for places in parts]


def _unlabelled(tree: Node, count: int) -> list[str]:
    """The variables that would give each of so many nodes a value, by its place alone."""
    if tree.kind == "variable":
        return [tree.value] if isinstance(tree.given, list) and len(tree.given) == count else []
    if tree.value in ("[", "%in%"):
        return []
    return [name for part in tree.parts for name in _unlabelled(part, count)]


def _computed(scope: Scope, tree: Node, nodes: Array) -> list[_Column]:
    name = tree.value if tree.kind in ("name", "variable") else tree.compact
    tree = with_attributes(scope.dialect.expression(tree), attribute_names(scope))
    pool = scope.dialect.pool(tree, nodes, _pool(scope, tree, nodes))
    has_one_order = not (scope.root.is_list or scope.root.n_first or scope.basis.is_for_new_data)
    if not has_one_order and (unlabelled := _unlabelled(tree, len(pool))):
        raise FormulaError(
            f"{unlabelled[0]} has a value for each node, but no labels to match them by. Store it "
            "as an attribute, with nx.set_node_attributes."
        )
    if SIZE in tree.compact:
        scope.note_sizes(SIZE)
    pools, results = zip(*_evaluated(scope, tree, pool), strict=True)
    if tree.is_a("call", "cut") and isinstance(results[0], pd.Categorical):
        _note_codes(scope, tree, [list(found.categories) for found in results])
        results = tuple(found.codes + 1 for found in results)
    rows = []
    for own, found in zip(pools, results, strict=True):
        part = np.asarray(found, object)
        part = part if part.ndim == 2 else part.reshape(-1, 1)
        if len(part) not in (1, len(own)) or not part.size:
            raise FormulaError(f"{name} has {len(part)} values, for {len(own)} nodes.")
        rows.append(np.broadcast_to(part, (len(own), part.shape[1])))
    if len({part.shape[1] for part in rows}) > 1:
        raise FormulaError(f"{name} has more columns in some networks than in others.")
    table = np.concatenate(rows)[pd.Index(np.concatenate(pools)).get_indexer(nodes)]
    if bad := [scope.labels[node] for node in nodes[pd.isna(table).any(axis=1)]]:
        raise UnsuitableValues(f"{name} is undefined for {len(bad)} nodes: {quoted(bad)}.")
    if isinstance(results[0], pd.Categorical):
        return [_from_factor(scope, tree, table[:, 0].tolist(), results)]
    if table.shape[1] == 1:
        return [_Column(name, table[:, 0].tolist(), scope.root.levels.get(name, ()))]
    names = _column_names(tree, table.shape[1])
    return [_Column(*pair) for pair in zip(names, table.T.tolist(), strict=True)]


def _note_codes(scope: Scope, tree: Node, orders: list[list[Any]]) -> None:
    meanings = listing((f"{k} is {level}" for k, level in enumerate(orders[0], 1)), 30)
    if any(order != orders[0] for order in orders):
        meanings = "each network has its own intervals, which are numbered from 1"
    scope.notes.append(f"In {tree.compact}, {meanings}.")


def _from_factor(
    scope: Scope, tree: Node, values: list[Any], factors: Sequence[pd.Categorical]
) -> _Column:
    """``factors`` has the expression's result on all the networks, or on each."""
    orders = [list(factor.categories) for factor in factors]
    is_factor, levels = tree.is_a("call", "factor", "as.factor"), orders[0]
    if any(order != levels for order in orders):
        if not is_factor or any(part.is_a("call", "cut") for part in tree.descendants()):
            raise UnsuitableValues(
                f"{tree.compact} has other levels in some networks than in others. Store its "
                "values as an attribute."
            )
        levels = sorted({level for order in orders for level in order}, key=collation)
    if is_factor:
        stated = scope.root.levels.get(tree.parts[0].value, ()) if len(tree.parts) == 1 else ()
        return _Column(tree.compact, values, stated or levels, is_factor=True)
    if scope.basis.as_fitted(("codes", tree.text), levels) != levels:
        raise UnsuitableValues(f"{tree.compact} has other levels than in the fitted networks.")
    _note_codes(scope, tree, [levels])
    number = {level: k for k, level in enumerate(levels, 1)}
    return _Column(tree.compact, [number[value] for value in values])


def _column_names(tree: Node, width: int) -> list[str]:
    bound = tree.parts[0] if tree.is_a("call", "scale") else tree
    if bound.is_a("call", "cbind") and len(bound.parts) == width:
        pairs = list(zip(bound.keywords, bound.parts, strict=True))
        if all(keyword or part.kind in ("name", "attribute") for keyword, part in pairs):
            return [keyword or part.value for keyword, part in pairs]
    return [f"{tree.compact}.{k + 1}" for k in range(width)]


def _collapsed(scope: Scope, attr: Collapsed, nodes: Array) -> _Column:
    column = _combined(scope, attr.attr, nodes)
    sizes = scope.basis.as_fitted(("sizes", column.name), Counter(column.values))
    rare = set(by_size(sizes, BySize(is_largest=False, count=attr.count)))
    values = [attr.into if value in rare else value for value in column.values]
    if isinstance(attr.into, str):
        values = [r_text(value) for value in values]
    return _Column(column.name, values, column.order)


def _columns(scope: Scope, attr: Any, nodes: Array) -> list[_Column]:
    """The values at these nodes of an attribute, an expression, or a list of those."""
    if isinstance(attr, list) and attr:
        return [column for each in attr for column in _columns(scope, each, nodes)]
    if isinstance(attr, str):
        return [_Column(attr, _complete(scope, attr, nodes), scope.root.levels.get(attr, ()))]
    if isinstance(attr, Collapsed):
        return [_collapsed(scope, attr, nodes)]
    if not isinstance(attr, Expression):
        hint = f" Put it in quotes: '{attr.name}'." if isinstance(attr, Symbol) else ""
        raise FormulaError(f"The attribute must be given by its name, not {shown(attr)}.{hint}")
    return _computed(scope, attr.tree, nodes)


def _combined(scope: Scope, attr: Any, nodes: Array) -> _Column:
    """Several columns as one, whose levels are their combinations."""
    columns = _columns(scope, attr, nodes)
    if len(columns) == 1:
        return columns[0]
    name = attr.tree.compact if isinstance(attr, Expression) else ".".join(c.name for c in columns)
    rows = zip(*(column.values for column in columns), strict=True)
    return _Column(name, [".".join(map(r_text, row)) for row in rows])


def _nodes(scope: Scope, among: Array | None) -> Array:
    return np.arange(scope.n) if among is None else np.flatnonzero(among)


def numeric_columns(scope: Scope, attr: Any, among: Array | None = None) -> tuple[list[str], Array]:
    """Names and values of quantitative attributes. They are 0 for nodes not ``among`` these."""
    nodes = _nodes(scope, among)
    columns = _columns(scope, attr, nodes)
    numbers = np.zeros((scope.n, len(columns)))
    for k, column in enumerate(columns):
        if column.is_factor:
            raise UnsuitableValues(
                f"{column.name} is a factor, and this needs numbers. Leave out factor() to use the "
                "values, or put as.numeric() around it to use their ranks."
            )
        for node, value in zip(nodes, column.values, strict=True):
            if not isinstance(value, Real | np.bool_) or np.isinf(float(value)):
                message = (
                    f"Attribute {column.name!r} must hold finite numbers, but node "
                    f"{scope.labels[node]!r} has {quoted([value])}."
                )
                if isinstance(value, str):
                    message += " Convert text to numbers, or use a term for categories."
                raise UnsuitableValues(message)
        numbers[nodes, k] = column.values
    return [column.name for column in columns], numbers


def numeric(scope: Scope, attr: Any, among: Array | None = None) -> tuple[str, Array]:
    """``numeric_columns``, for a term that takes just one."""
    names, numbers = numeric_columns(scope, attr, among)
    if len(names) > 1:
        raise FormulaError(f"this takes one attribute, not {quoted(names)}.")
    return names[0], numbers[:, 0]


def numbers_or_codes(scope: Scope, attr: Any) -> Array:
    """An attribute as numbers: itself if it is numeric, or else its levels counted from 0."""
    values = _combined(scope, attr, np.arange(scope.n)).values
    if all(isinstance(value, Real | np.bool_) for value in values):
        return numeric(scope, attr)[1]
    return categorical(scope, attr).codes.astype(float)


def chosen_levels(
    scope: Scope, found: list[Any], choice: Any, what: str
) -> tuple[list[Any], list[Any]]:
    """The levels, and those that ``choice`` keeps. New data have those of the fitted data, and
    may add others only if no choice was made.
    """
    known = scope.basis.as_fitted(what, found)
    if known is not found:
        further = list(dict.fromkeys([*known, *found]))[len(known) :]
        if further and choice is not None:
            raise UnsuitableValues(f"The fitted networks lack these {what}: {quoted(further)}.")
        found = known + further
    return found, select(found, choice, what)


def categorical(scope: Scope, attr: Any, levels: Any = None, among: Array | None = None) -> Factor:
    """A categorical attribute, or the combination of several, keeping the chosen ``levels``."""
    nodes = _nodes(scope, among)
    naming = replace(scope, named_levels=[*scope.named_levels, *named_in(levels)])
    column = _combined(naming, attr, nodes)
    name, sizes = column.name, Counter(column.values)
    stated = {level: k for k, level in enumerate(column.order)}
    found = sorted(sizes, key=lambda level: (stated.get(level, len(stated)), collation(level)))
    found = scope.dialect.level_order(name, found, stated)
    if isinstance(levels, BySize):
        in_order = scope.basis.as_fitted(("sizes", name), {x: sizes[x] for x in found})
        levels = AsIs(by_size(in_order, levels))
    found, kept = chosen_levels(scope, found, levels, f"levels of {name!r}")
    _check_printed_apart(name, found)
    place, codes = {level: k for k, level in enumerate(kept)}, np.full(scope.n, -1)
    codes[nodes] = [place.get(value, -1) for value in column.values]
    left_out = [r_text(level) for level in found if level not in place]
    return Factor(name, [r_text(level) for level in kept], codes, left_out)


def _check_printed_apart(name: str, levels: list[Any]) -> None:
    times = Counter(map(r_text, levels))
    if len(times) < len(levels):
        alike = [level for level in levels if times[r_text(level)] > 1]
        raise UnsuitableValues(
            f"Levels of {name!r} differ only by rounding or type: {quoted(alike)}. Round them, or "
            "give them one type."
        )


# Choosing among levels, as statnet's ``levels=`` and its older forms do.


class Default(int):
    """An argument's default, which can be told from the same number written out."""


ALL_BUT_FIRST = Default(-1)


def by_size(sizes: Mapping[Any, int], choice: BySize) -> list[Any]:
    """The levels that ``LARGEST`` or ``SMALLEST`` keeps, in the order of ``sizes``."""
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=choice.is_largest)
    if choice.count > len(ranked):
        raise FormulaError(f"There are only {len(ranked)} levels, not {choice.count}.")
    picked, rest = ranked[: choice.count], ranked[choice.count :]
    if rest and sizes[picked[-1]] == sizes[rest[0]]:
        tied = [level for level in sizes if sizes[level] == sizes[rest[0]]]
        raise FormulaError(f"The levels {quoted(tied)} are the same size. Name the ones you mean.")
    kept = set(rest if choice.is_dropped else picked)
    return [level for level in sizes if level in kept]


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


def named_in(choice: Any) -> list[Any]:
    """The levels that a choice gives by value."""
    if isinstance(choice, AsIs):
        return choice.values
    return [item for item in as_list(choice) if isinstance(item, str)]


def _by_value(options: list[Any], item: Any, what: str) -> Any:
    if item in options:
        return options[options.index(item)]
    by_text = {r_text(option): option for option in options}
    # R writes the number 100000 as 1e+05, but the integer in full.
    if isinstance(item, float) and item.is_integer() and str(int(item)) in by_text:
        return by_text[str(int(item))]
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


def unless_older(levels: Any, *, base: Any = None, keep: Any = None) -> Any:
    """``levels``, or what statnet's older ``base=`` (leave out) or ``keep=`` says in its place."""
    if base is None and keep is None:
        return levels
    if levels is not None and not isinstance(levels, Default):
        warn("base= and keep= are older ways to choose. As in statnet, the newer one is used.")
        return levels
    if base is None:
        return keep
    if not all(isinstance(item, Real) for item in as_list(base)):
        raise FormulaError(f"base must be positions, not {shown(base)}. Use levels= for values.")
    return [-item for item in as_list(base) if item] or None
