"""A design matrix with a row for each network, from a formula such as ``~log(n) + weekday``.

The variables are computed here, by the functions that any expression has. formulaic sees only
stand-ins for them, and supplies R's rules for contrasts and interactions.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, listing, quoted, suggestion
from unnormstat.ergm.graph.checks import is_given
from unnormstat.ergm.language.arguments import check_width
from unnormstat.ergm.language.attributes import UnsuitableValues, check_levels
from unnormstat.ergm.language.expressions import (
    FACTORS,
    attributes_in,
    evaluate,
    has_summary,
    with_attributes,
)
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node, r_text
from unnormstat.ergm.language.vectors import are_flags, are_numbers, collation


def _attributes(scope: Scope) -> dict[Any, Array]:
    """By name, a value for each network. It may have gaps."""
    names = dict.fromkeys(key for data in scope.root.graph_data for key in data)
    own = {
        name: np.fromiter((data.get(name) for data in scope.root.graph_data), object)
        for name in names
    }
    counted = {".NetworkID": np.arange(1, len(scope.numbers) + 1)}
    sizes = np.bincount(scope.network_of, minlength=len(scope.numbers))
    return counted | own | dict(scope.root.times) | {"n": sizes}


def for_networks(scope: Scope, tree: Node, rows: Array) -> Any:
    """An expression in the attributes of the graphs at these positions in the list.

    As in R, ``mean(x)`` and its like take in all the networks, whichever rows are wanted.
    """
    attributes = _attributes(scope)
    tree, is_used = with_attributes(tree, attributes), np.ones(len(scope.numbers), bool)
    for name in attributes_in(tree):
        if name not in attributes:
            hint = suggestion(name, attributes)
            raise FormulaError(f"No graph has the attribute {name!r}. {hint}")
        scope.basis.consulted.add(name)
        has_value = np.array([is_given(value) for value in attributes[name]])
        if not has_value[rows].all():
            raise UnsuitableValues(
                f"Attribute {name!r} is missing or blank for the networks "
                f"{listing(rows[~has_value[rows]])}."
            )
        is_used &= has_value
    pool = rows
    if has_summary(tree) or any(part.is_a("call", *FACTORS) for part in tree.descendants()):
        pool = np.flatnonzero(is_used)
    if has_summary(tree) and not is_used.all():
        scope.notes.append(f"{tree.compact} was computed on the networks with its attributes.")

    def look_up(name: str) -> Array:
        if name not in attributes:
            raise FormulaError(f"{name} has no value here. A network's size is n.")
        check_levels(scope, name, attributes[name][pool], tree)
        return attributes[name][pool]

    values = evaluate(tree, look_up, scope.basis)
    values = values[:, 0] if np.shape(values)[1:] == (1,) else values
    if len(pool) == len(rows) or np.size(values) == 1 != len(pool):
        return values
    if np.shape(values)[:1] != pool.shape:
        raise FormulaError(f"{tree.compact} must have a value for each network.")
    return values[np.searchsorted(pool, rows)]


def numbers_for_networks(scope: Scope, tree: Node, rows: Array) -> Array:
    values = np.asarray(for_networks(scope, tree, rows))
    is_shaped = values.shape in ((), rows.shape)
    if not (is_shaped and are_numbers(values).all() and np.isfinite(values.astype(float)).all()):
        raise UnsuitableValues(f"{tree.compact} must be a finite number for each network.")
    return np.broadcast_to(values.astype(float), rows.shape)


def _summands(node: Node, is_added: bool) -> list[tuple[bool, Node]]:
    """The parts that a formula adds or removes, in order."""
    if node.is_a("unary", "-") and is_added:
        return [(False, node.parts[0])]
    if not (is_added and node.is_a("binary", "+", "-")):
        return [(is_added, node)]
    first, *others = node.parts
    found = _summands(first, True)
    for part in others:
        # A difference in brackets removes only from what is inside them.
        is_whole = part.kind == "binary" and _has_difference(part)
        found += [(node.value == "+", part)] if is_whole else _summands(part, node.value == "+")
    return found


def _has_difference(node: Node) -> bool:
    return node.value == "-" or (node.value == "+" and any(map(_has_difference, node.parts)))


@dataclass
class _Variables:
    scope: Scope
    rows: Array
    #: By stand-in, the values, and the name and levels that it stands for.
    table: dict[str, Any] = field(default_factory=dict)
    names: dict[str, tuple[str, list[Any]]] = field(default_factory=dict)
    #: The stand-in of each column of each variable. Two of these may have one name.
    stand_ins: dict[tuple[str, int], str] = field(default_factory=dict)
    offsets: dict[str, Array] = field(default_factory=dict)

    def formula(self, tree: Node) -> str:
        """The formula in stand-ins. Its offsets are set aside."""
        has_intercept, text, width = True, "", 0
        for is_added, node in _summands(tree, is_added=True):
            if node.is_a("number", "0", "1"):
                has_intercept = is_added == (node.value == "1")
            elif node.is_a("call", "offset") and is_added:
                if len(node.parts) != 1:
                    raise FormulaError("offset() takes one expression here.")
                values = numbers_for_networks(self.scope, node.parts[0], self.rows)
                self.offsets[node.compact] = values
            else:
                part, size = self._part(node)
                check_width(width := width + size)
                text += f" {'+' if is_added else '-'} ({part})"
        return f"{int(has_intercept)}{text}"

    def _part(self, node: Node) -> tuple[str, int]:
        """A part of the formula, and how many columns it can make at most."""
        if not node.is_a("binary", "+", "-", ":", "*"):
            return self._variable(node)
        texts, widths = zip(*map(self._part, node.parts), strict=True)
        width = {":": np.prod(widths), "*": np.prod(np.add(widths, 1))}.get(node.value, sum(widths))
        check_width(int(width))
        return f" {node.value} ".join(f"({text})" for text in texts), int(width)

    def _variable(self, node: Node) -> tuple[str, int]:
        if node.is_a("call", "offset") or node.is_a("number", "0", "1"):
            raise FormulaError(f"{node.text} must be added to lm on its own.")
        if node.kind not in ("name", "variable", "call"):
            raise FormulaError(f"Write {node.text} as I({node.text}) here.")
        name = node.value if node.kind != "call" else node.spaced
        while name.startswith("(") and node.kind == "call":
            name = name[1:-1]
        values = for_networks(self.scope, node, self.rows)
        if np.shape(values)[:1] != self.rows.shape:
            raise FormulaError(f"{name} must have a value for each network.")
        if np.ndim(values) == 2:
            columns = [self._column(name, x, k) for k, x in enumerate(values.T, 1)]
            return " + ".join(columns), len(columns)
        stand_in = self._column(name, values)
        return stand_in, max(1, len(self.names[stand_in][1]))

    def _levels(self, name: str, values: Any) -> list[Any]:
        """Those of the fitted networks. A numeric variable has none."""
        items = np.asarray(values).tolist()
        if isinstance(values, pd.Categorical):
            levels = list(values.remove_unused_categories().categories)
        elif are_flags(values):
            levels = [False, True]
        elif are_numbers(values).all():
            levels = []
        else:
            stated = [level for level in self.scope.root.levels.get(name, ()) if level in items]
            levels = stated + sorted(set(items) - set(stated), key=collation)
        fitted = self.scope.basis.as_fitted(("lm", name), levels)
        if (levels or fitted) and (others := [x for x in dict.fromkeys(items) if x not in fitted]):
            raise UnsuitableValues(
                f"{name} is {quoted(others)} in none of the fitted networks, so that has no "
                "coefficient."
            )
        return fitted

    def _column(self, variable: str, values: Any, number: int = 0) -> str:
        """``number`` counts the columns of a matrix from 1."""
        name, items = f"{variable}{number or ''}", np.asarray(values).tolist()
        stand_in = self.stand_ins.setdefault((variable, number), f"x{len(self.stand_ins)}")
        if pd.isna(values).any():
            raise UnsuitableValues(f"{name} must be a finite number for each network.")
        if len(levels := self._levels(name, values)) == 1:
            raise UnsuitableValues(f"{name} is {levels[0]!r} in every network.")
        if not levels and not np.isfinite(np.array(items, float)).all():
            raise UnsuitableValues(f"{name} must be a finite number for each network.")
        self.names[stand_in] = name, levels
        self.table[stand_in] = (
            pd.Categorical.from_codes([levels.index(x) for x in items], pd.RangeIndex(len(levels)))
            if levels
            else np.array(items, float)
        )
        return stand_in

    def name_of(self, column: str) -> str:
        """From formulaic's name for a column to R's."""

        def restored(match: re.Match[str]) -> str:
            name, levels = self.names[match[1]]
            return name if match[2] is None else name + r_text(levels[int(match[2])])

        return "1" if column == "Intercept" else re.sub(_STAND_IN, restored, column)


_STAND_IN = r"(x\d+)(?:\[(?:T\.)?(\d+)\])?"


def design_for(scope: Scope, tree: Node, rows: Array) -> tuple[list[str], Array, list[Array]]:
    """The names and columns of the design for the graphs at these positions, and its offsets."""
    variables = _Variables(scope, rows)
    formula = variables.formula(tree)
    offsets = list(variables.offsets.values())
    if formula == "1":
        return ["1"], np.ones((len(rows), 1)), offsets
    from formulaic import model_matrix

    table = pd.DataFrame(variables.table, index=range(len(rows)))
    matrix = model_matrix(formula, table, context={})
    return list(map(variables.name_of, matrix.columns)), matrix.to_numpy(float), offsets
