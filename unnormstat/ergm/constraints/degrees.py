"""Constraints on degrees, and on the number of ties."""

from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted
from unnormstat.ergm.constraints.base import Constraint
from unnormstat.ergm.constraints.by_class import bounds_by_class
from unnormstat.ergm.graph.network import NodeSet
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import as_list
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import (
    require_directed,
    require_two_modes,
)


def row_degrees(ties: Array, n: int, is_directed: bool) -> Array:
    """Each node's degree, or the out-degrees followed by the in-degrees."""
    tails, heads = nodes_of(ties)
    if is_directed:
        return np.bincount(np.r_[tails, heads + n], minlength=2 * n)
    return np.bincount(np.r_[tails, heads], minlength=n)


def check_degrees(scope: NodeSet, ties: Array, lower: Array, upper: Array) -> None:
    degrees = row_degrees(ties, scope.n, scope.is_directed)
    if len(rows := np.flatnonzero((degrees < lower) | (degrees > upper))):
        row, nodes = rows[0], [scope.labels[node] for node in np.unique(rows % scope.n)]
        side = ("out-", "in-")[row // scope.n] if scope.is_directed else ""
        bound = f"at least {lower[row]}" if degrees[row] < lower[row] else f"at most {upper[row]}"
        raise DataError(
            f"The observed ties break the bounds on degree at {len(nodes)} nodes: {quoted(nodes)}. "
            f"Node {scope.labels[row % scope.n]!r} has {side}degree {degrees[row]}, but may "
            f"have {bound}. Widen the bounds, or correct the data."
        )


def bd(
    scope: Scope,
    attribs: Any = None,
    maxout: Any = None,
    maxin: Any = None,
    minout: Any = None,
    minin: Any = None,
) -> Constraint:
    """Bounds on degree: one number, or one for each node, with NA for no bound."""
    if not scope.is_directed and (maxin is not None or minin is not None):
        raise FormulaError("an undirected network takes only minout and maxout.")
    if attribs is not None:
        return bounds_by_class(scope, attribs, [(minout, maxout), (minin, maxin)])
    n = scope.n
    lower = np.r_[_bound(scope, "minout", minout, 0), _bound(scope, "minin", minin, 0)]
    upper = np.r_[_bound(scope, "maxout", maxout, n), _bound(scope, "maxin", maxin, n)]
    if not scope.is_directed:
        lower, upper = lower[:n], upper[:n]
    check_degrees(scope, scope.root.ties, lower, upper)
    return Constraint(lower=lower, upper=upper)


def _bound(scope: Scope, name: str, given: Any, unbounded: int) -> Array:
    values = [np.nan] if given is None else as_list(given)
    if len(values) > 1:
        values = _on_these_nodes(scope, name, values)
    if len(values) not in (1, scope.n) or not all(
        isinstance(x, Real) and not isinstance(x, bool) and not (float(x) < 0 or float(x) % 1 > 0)
        for x in values
    ):
        raise FormulaError(
            f"{name} must be a whole number, or one for each of the {scope.n} nodes."
        )
    bounds = np.empty(scope.n, np.int64)
    in_users_order = [node for numbers in scope.numbers for node in numbers.values()]
    bounds[in_users_order] = np.nan_to_num(np.minimum(values, scope.n), nan=unbounded)
    return bounds


def _on_these_nodes(scope: Scope, name: str, values: list[Any]) -> list[Any]:
    """A bound for each node. In new networks, a node has the one that it had in the fit."""
    labels = [label for numbers in scope.numbers for label in numbers]
    fitted = scope.basis.as_fitted(name, labels)
    if not scope.basis.is_for_new_data:
        return values
    by_label: dict[Any, dict[str, Any]] = {label: {} for label in labels}
    for label, value in zip(fitted, values, strict=True):
        by_label.get(label, {})[str(value)] = value
    if unclear := [label for label, found in by_label.items() if len(found) != 1]:
        raise DataError(f"{name} has no one bound for the nodes {quoted(unclear)}.")
    return [value for label in labels for value in by_label[label].values()]


def edges(scope: Scope) -> Constraint:
    """Keep the number of ties; in a list, that of each network."""
    _require_complete(scope)
    return Constraint(keeps_count=True)


def degrees(scope: Scope) -> Constraint:
    """Keep each node's degree; in a directed network, both of them."""
    return _keeping(scope, np.array(True))


def odegrees(scope: Scope) -> Constraint:
    """Keep each node's out-degree."""
    require_directed(scope, instead="degrees")
    return _keeping(scope, np.repeat([True, False], scope.n))


def idegrees(scope: Scope) -> Constraint:
    """Keep each node's in-degree."""
    require_directed(scope, instead="degrees")
    return _keeping(scope, np.repeat([False, True], scope.n))


def b1degrees(scope: Scope) -> Constraint:
    """Keep the degree of each node of the first mode."""
    require_two_modes(scope)
    return _keeping(scope, ~scope.is_second)


def b2degrees(scope: Scope) -> Constraint:
    """Keep the degree of each node of the second mode."""
    require_two_modes(scope)
    return _keeping(scope, scope.is_second)


def _keeping(scope: Scope, rows: Array) -> Constraint:
    _require_complete(scope)
    observed = row_degrees(scope.root.ties, scope.n, scope.is_directed)
    return Constraint(lower=np.where(rows, observed, 0), upper=np.where(rows, observed, scope.n))


def _require_complete(scope: Scope) -> None:
    if len(scope.root.unobserved):
        raise DataError(
            "some dyads are unobserved, so the counts that this constraint keeps are not known. "
            "With missing_dyads, use bd, blocks or blockdiag."
        )
