"""``bd(attribs=)``: bounds on how many partners of each class a node has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted
from unnormstat.ergm.constraints.base import Constraint
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, partners
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import Expression, RMatrix, Symbol, as_list
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.language.vectors import are_numbers
from unnormstat.ergm.terms.base import Dependent, Settings
from unnormstat.ergm.terms.bound import BoundTerm

_MAX_CLASSES = 62


def _excess(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """A label has a bit for each of a node's classes. The table has a row for each side of a node,
    with the lower and then the upper bound for each class.
    """
    for node, side, new in ((tail, OUT, head), (head, IN, tail)):
        bounds = settings.table[node + side * net.inward]
        for k in range(settings.options[0]):
            if (settings.labels[new] >> k) & 1:
                before = 0
                for partner in partners(net, node, side):
                    before += (settings.labels[partner] >> k) & 1
                out[0] += 1.0 * (before >= bounds[2 * k + 1]) - (before < bounds[2 * k])


def _by_node(scope: Scope, name: str, given: Any, classes: Sequence[Any] | None) -> pd.DataFrame:
    """A table with a row for each node, in the model's order, and a column for each class."""
    if isinstance(given, Symbol):
        table = scope.covariate(given.name)[0]
        if not isinstance(table, pd.DataFrame) or scope.root.is_list or table.index.has_duplicates:
            raise DataError(f"{given.name} must be a DataFrame with one row for each node.")
        if absent := [label for label in scope.labels if label not in table.index]:
            raise DataError(f"The rows of {given.name} lack the nodes {quoted(absent)}.")
        table = table.loc[scope.labels].rename(columns=r_text)
        if classes is not None and sorted(table.columns) != sorted(classes):
            raise DataError(f"{given.name} must have the columns {quoted(classes)}.")
        return table if classes is None else table[list(classes)]
    cells = given.cells if isinstance(given, RMatrix) else np.array([as_list(given)], object)
    width = cells.shape[1] if classes is None else len(classes)
    if cells.shape not in ((scope.n, width), (1, width), (1, 1)) or not are_numbers(cells).all():
        raise FormulaError(
            f"{name} must be a name in covariates=, a matrix with a row for each node, or a number "
            f"for each of the {width} classes."
        )
    in_users_order = [node for numbers in scope.numbers for node in numbers.values()]
    columns = list(map(str, range(width))) if classes is None else classes
    table = pd.DataFrame(np.broadcast_to(cells, (scope.n, width)), in_users_order, columns)
    return table.sort_index()


def _numbers(name: str, table: pd.DataFrame, unstated: float) -> Array:
    try:
        values = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold numbers.") from None
    values = np.nan_to_num(values, nan=unstated, posinf=len(table))
    if (values < 0).any() or (values % 1).any():
        raise DataError(f"{name} must hold whole numbers of at least 0.")
    return values


def _memberships(scope: Scope, attribs: Any) -> tuple[list[Any], Array]:
    if isinstance(attribs, str | Expression):
        factor = categorical(scope, attribs)
        return factor.levels, factor.indicators(np.arange(scope.n))
    if not isinstance(attribs, Symbol | RMatrix):
        raise FormulaError(
            "attribs must be an attribute or a matrix. Name each bound: bd(maxout=4)."
        )
    table = _by_node(scope, "attribs", attribs, None)
    return list(table.columns), _numbers("attribs", table, -1) > 0


def bounds_by_class(scope: Scope, attribs: Any, sides: list[tuple[Any, Any]]) -> Constraint:
    """``sides`` has the lower and upper bounds on the way out, and then on the way in."""
    classes, is_member = _memberships(scope, attribs)
    if len(classes) > _MAX_CLASSES:
        raise FormulaError(f"attribs has {len(classes)} classes; the limit is {_MAX_CLASSES}.")

    def bound(given: Any, unstated: int) -> Array:
        table = _by_node(scope, "A bound", np.nan if given is None else given, classes)
        return _numbers("A bound", table, unstated)

    sides = sides if scope.is_directed else sides[:1]
    lower = np.vstack([bound(low, 0) for low, _ in sides])
    upper = np.vstack([bound(high, scope.n) for _, high in sides])
    (tails, heads), counts = nodes_of(scope.root.ties), np.zeros(lower.shape)
    np.add.at(counts, tails, is_member[heads])
    np.add.at(counts, heads + len(lower) - scope.n, is_member[tails])
    if len(broken := np.argwhere((counts < lower) | (counts > upper))):
        row, k = broken[0]
        raise DataError(
            f"The observed ties break {len(broken)} of these bounds. Node "
            f"{scope.labels[row % scope.n]!r} has {counts[row, k]:g} partners of class "
            f"{classes[k]!r}, but may have {lower[row, k]:g} to {upper[row, k]:g}."
        )
    excess = Dependent(
        ["bd.excess"],
        _excess,
        [len(classes)],
        labels=is_member @ 2 ** np.arange(len(classes)),
        table=np.stack([lower, upper], axis=2).reshape(len(lower), -1),
        empty=scope.by_network(lower.sum(axis=1), np.arange(len(lower)) % scope.n),
        never_falls=not lower.any(),
    )
    return Constraint(terms=[BoundTerm(excess, np.array([True]), np.array([-np.inf]))])
