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
from unnormstat.core.errors import FormulaError, listing, suggestion
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import check_width
from unnormstat.ergm.language.attributes import UnsuitableValues
from unnormstat.ergm.language.collation import collation
from unnormstat.ergm.language.expressions import evaluate
from unnormstat.ergm.language.functions import are_numbers
from unnormstat.ergm.language.syntax import Node, r_text


def for_networks(network: Network, tree: Node, rows: Array) -> Any:
    """An expression in the attributes of the graphs at these positions in the list."""

    def look_up(name: str) -> Array:
        positions = rows + 1
        built_in = {"n": np.bincount(network.network_of)[rows], ".NetworkID": positions}
        if network.previous is not None:
            built_in |= {".TimeID": positions, ".Time": positions, ".TimeDelta": np.ones(len(rows))}
        known = dict.fromkeys([*built_in, *(key for data in network.graph_data for key in data)])
        if name not in known:
            raise FormulaError(f"No graph has the attribute {name!r}. {suggestion(name, known)}")
        values = np.array([network.graph_data[k].get(name) for k in rows], object)
        if name == "n" or (name in built_in and pd.isna(values).all()):
            return built_in[name]
        if pd.isna(values).any():
            lacking = listing(rows[pd.isna(values)])
            raise UnsuitableValues(f"Attribute {name!r} is missing for the networks {lacking}.")
        return values

    return evaluate(tree, look_up)


def numbers_for_networks(network: Network, tree: Node, rows: Array) -> Array:
    values = np.asarray(for_networks(network, tree, rows))
    is_shaped = values.shape in ((), rows.shape)
    if not (is_shaped and are_numbers(values).all() and np.isfinite(values.astype(float)).all()):
        raise UnsuitableValues(f"{tree.compact} must be a finite number for each network.")
    return np.broadcast_to(values.astype(float), rows.shape)


@dataclass
class _Variables:
    network: Network
    rows: Array
    #: By stand-in, the values, and the name and levels that it stands for.
    table: dict[str, Any] = field(default_factory=dict)
    names: dict[str, tuple[str, list[Any]]] = field(default_factory=dict)
    offsets: list[Array] = field(default_factory=list)

    def formula(self, node: Node) -> tuple[str, int]:
        """The formula in stand-ins, and how many columns it can make at most."""
        if node.is_a("number", "0", "1"):
            return node.value, 1
        if node.is_a("unary", "-") and node.parts[0].is_a("number", "1"):
            return "0", 1
        if not node.is_a("binary", "+", "-", ":", "*"):
            return self._variable(node)
        offsets = [part for part in node.parts if node.value == "+" and part.is_a("call", "offset")]
        self.offsets += [self._offset(part) for part in offsets]
        parts = [self.formula(part) for part in node.parts if part not in offsets] or [("1", 1)]
        texts, widths = zip(*parts, strict=True)
        width = {":": np.prod(widths), "*": np.prod(np.add(widths, 1))}.get(node.value, sum(widths))
        check_width(int(width))
        if node.value in ":*":
            texts = tuple(f"({text})" for text in texts)
        elif node.value == "-" and texts[1] != "1":
            texts = texts[0], f"({texts[1]})"
        return f" {node.value} ".join(texts), int(width)

    def _offset(self, node: Node) -> Array:
        if len(node.parts) != 1:
            raise FormulaError("offset() takes one expression here.")
        return numbers_for_networks(self.network, node.parts[0], self.rows)

    def _variable(self, node: Node) -> tuple[str, int]:
        if node.is_a("call", "offset"):
            self.offsets.append(self._offset(node))
            return "1", 1
        if node.kind not in ("name", "call"):
            raise FormulaError(f"Write {node.text} as I({node.text}) here.")
        name = node.value if node.kind == "name" else node.spaced
        values = for_networks(self.network, node, self.rows)
        if np.shape(values)[:1] != self.rows.shape:
            raise FormulaError(f"{name} must have a value for each network.")
        if np.ndim(values) == 2:
            columns = [self._column(f"{name}{k}", x) for k, x in enumerate(values.T, 1)]
            return " + ".join(columns), len(columns)
        stand_in = self._column(name, values)
        return stand_in, max(1, len(self.names[stand_in][1]))

    def _column(self, name: str, values: Any) -> str:
        known = [key for key, (other, _) in self.names.items() if other == name]
        stand_in = known[0] if known else f"x{len(self.names)}"
        items = np.asarray(values).tolist()
        if isinstance(values, pd.Categorical):
            levels = list(values.remove_unused_categories().categories)
        elif all(isinstance(item, bool | np.bool_) for item in items):
            levels = [False, True]
        elif are_numbers(values).all():
            levels = []
        else:
            stated = [level for level in self.network.levels.get(name, ()) if level in items]
            levels = stated + sorted(set(items) - set(stated), key=collation)
        if len(levels) == 1:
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


def design_for(network: Network, tree: Node, rows: Array) -> tuple[list[str], Array, list[Array]]:
    """The names and columns of the design for the graphs at these positions, and its offsets."""
    variables = _Variables(network, rows)
    formula, _ = variables.formula(tree)
    if formula == "1":
        return ["1"], np.ones((len(rows), 1)), variables.offsets
    from formulaic import model_matrix

    table = pd.DataFrame(variables.table, index=range(len(rows)))
    matrix = model_matrix(formula, table, context={})
    return list(map(variables.name_of, matrix.columns)), matrix.to_numpy(float), variables.offsets
