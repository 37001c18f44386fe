"""statnet's constraints on the sample space, from their text to what they allow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion, warn
from unnormstat.ergm.formula import bind
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, partners
from unnormstat.ergm.graph.network import NodeSet
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import (
    Expression,
    RMatrix,
    Symbol,
    as_list,
    call,
    read_formula,
    shown,
)
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.language.vectors import are_numbers
from unnormstat.ergm.samplers.moves import Space, open_space
from unnormstat.ergm.terms.base import (
    Dependent,
    Dyadic,
    Settings,
    require_directed,
    require_two_modes,
)
from unnormstat.ergm.terms.bound import BoundTerm
from unnormstat.ergm.terms.catalogue import TERMS
from unnormstat.ergm.terms.covariates import marked_dyads


@dataclass(frozen=True)
class Constraint:
    """What one constraint asks for."""

    #: Dyads are held as they are wherever one of these has a value other than zero.
    fixing: Sequence[Dyadic] = ()
    #: The lowest and highest degree in each row of the adjacency lists.
    lower: Array | int = 0
    upper: Array | int = np.iinfo(np.int64).max
    keeps_count: bool = False
    #: Counts of how far a network breaks it, each with a coefficient of -inf.
    terms: Sequence[BoundTerm] = ()
    #: Whether only the unobserved dyads are meant to vary.
    imputes: bool = False


# ``bd(attribs=)``: bounds on how many partners of each class a node has.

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


# Constraints on degrees, and on the number of ties.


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


# Constraints that hold some dyads as they are.


def blocks(
    scope: Scope,
    attr: Any,
    b1levels: Any = None,
    b2levels: Any = None,
    levels: Any = None,
    levels2: Any = False,
) -> Constraint:
    """Hold as observed the dyads that ``nodemix`` would count with the same arguments."""
    if levels2 is False:
        categorical(scope, attr)
        warn("blocks() fixes no dyad unless levels2= says which.")
        return Constraint()
    choices = {"levels": levels, "b1levels": b1levels, "b2levels": b2levels}
    chosen = {name: choice for name, choice in choices.items() if choice is not None}
    cells = TERMS["nodemix"](scope, attr=attr, levels2=levels2, **chosen)
    assert isinstance(cells, Dyadic)
    if scope.basis.as_fitted("blocks", cells.names) != cells.names:
        raise DataError("the new networks have a level that the fitted ones lack.")
    return Constraint([cells])


def blockdiag(scope: Scope, attr: Any) -> Constraint:
    """Allow ties only between nodes with the same value of an attribute."""
    codes = categorical(scope, attr).codes
    tails, heads = nodes_of(scope.root.ties)
    if len(across := scope.root.ties[codes[tails] != codes[heads]]):
        raise DataError(
            f"{len(across)} observed ties join different blocks, such as "
            f"{quoted(scope.pairs(across), 3)}. Remove them, or hold them fixed with blocks()."
        )
    return Constraint([Dyadic(["across"], lambda i, j: codes[i] != codes[j], [codes])])


def _holding(scope: Scope, is_fixed: Callable[[Array, Array], Array]) -> Dyadic:
    return Dyadic(["fixed"], is_fixed, [np.arange(scope.n)])


def structural(scope: Scope) -> Constraint:
    """Hold the dyads that the graphs mark as structural zeros or ones."""
    if not len(sites := scope.root.structural):
        return Constraint()
    # The nodes in none of these dyads are interchangeable.
    nodes = np.arange(scope.n)
    classes = np.where(np.isin(nodes, nodes_of(sites)), nodes, -1)
    rule = Dyadic(["structural"], lambda i, j: np.isin(scope.sites_at(i, j), sites), [classes])
    return Constraint([rule])


def fixedas(
    scope: Scope, fixed_dyads: Any = None, present: Any = None, absent: Any = None
) -> Constraint:
    """Hold the dyads that a covariate marks: as they are, as ties, or as non-ties."""
    rules = []
    for given, state in ((fixed_dyads, None), (present, True), (absent, False)):
        if given is None:
            continue
        name, marked = marked_dyads(scope, given)
        sites = np.unique(scope.sites_at(*nodes_of(marked.sites)))
        if state is not None and len(wrong := sites[np.isin(sites, scope.root.ties) != state]):
            raise DataError(
                f"{name} marks {len(wrong)} dyads as {'present' if state else 'absent'} that are "
                f"not so in the network, such as {quoted(scope.pairs(wrong), 3)}."
            )
        rules.append(_holding(scope, marked))
    if not rules:
        raise FormulaError("name a covariate in fixed.dyads, present or absent.")
    return Constraint(rules)


def fixallbut(scope: Scope, free_dyads: Any) -> Constraint:
    """Hold every dyad but those that a covariate marks."""
    _, marked = marked_dyads(scope, free_dyads)
    return Constraint([_holding(scope, lambda i, j: marked(i, j) == 0)])


def observed(scope: Scope) -> Constraint:
    """Hold every dyad that was observed, so that simulations fill in the others."""
    if not len(scope.root.unobserved):
        raise DataError("every dyad was observed, so none would be left to vary.")
    rule = _holding(scope, lambda i, j: ~np.isin(scope.sites_at(i, j), scope.root.unobserved))
    return Constraint([rule], imputes=True)


def _dyadic_terms(scope: Scope, formula: Any) -> list[Dyadic]:
    if formula is None:
        return []
    if not isinstance(formula, Expression):
        raise FormulaError(f"Write terms after a tilde, as in ~edges; not {shown(formula)}.")
    # These terms have no coefficients, and so no reference levels to note.
    unnoted = replace(scope, log=replace(scope.log, notes=[]), has_counts=False)
    blocks = [term.block for term in bind(formula.tree, unnoted)]
    dyadic = [block for block in blocks if isinstance(block, Dyadic)]
    if len(dyadic) < len(blocks):
        raise FormulaError("only dyad-independent terms can pick out dyads.")
    return dyadic


def by_terms(scope: Scope, fix: Any = None, vary: Any = None) -> Constraint:
    """Hold the dyads that count in ``fix``, or that do not in ``vary``; with both, only those of
    which both are true."""
    fixing, varying = _dyadic_terms(scope, fix), _dyadic_terms(scope, vary)
    if not (fixing or varying):
        raise FormulaError("give terms in fix, in vary or in both.")

    def counts_in(blocks: list[Dyadic], i: Array, j: Array) -> Array:
        return np.any([block.rows(i, j).any(axis=1) for block in blocks], axis=0)

    def is_fixed(i: Array, j: Array) -> Array:
        return (counts_in(fixing, i, j) if fixing else True) & ~counts_in(varying, i, j)

    attributes = [x for block in fixing + varying for x in block.attributes]
    return Constraint([Dyadic(["fixed"], is_fixed, attributes)])


# From the text to what all the constraints allow.

CONSTRAINTS: dict[str, Callable[..., Constraint]] = {
    "b1degrees": b1degrees,
    "b2degrees": b2degrees,
    "bd": bd,
    "blockdiag": blockdiag,
    "blocks": blocks,
    "degrees": degrees,
    "Dyads": by_terms,
    "edges": edges,
    "fixallbut": fixallbut,
    "fixedas": fixedas,
    "idegrees": idegrees,
    "nodedegrees": degrees,
    "observed": observed,
    "odegrees": odegrees,
}
# These only advise statnet's sampler, and leave the model as it is.
_HINTS = (".", "sparse", "strat", "triadic")


@dataclass(frozen=True)
class Allowed:
    """What all the constraints leave. The last three are as in ``Constraint``."""

    space: Space
    fixing: list[Dyadic]
    terms: list[BoundTerm]
    imputes: bool


def _each_constraint(text: Any, scope: Scope) -> Iterator[Constraint]:
    if not isinstance(text, str):
        raise FormulaError(f"constraints must be text, such as 'bd(maxout=4)', not {text!r}.")
    tree = read_formula(text, scope.variables)
    for node in tree.parts if tree.is_a("binary", "+") else [tree]:
        name = node.value if node.kind in ("name", "call") else node.text
        if name in CONSTRAINTS:
            yield call(CONSTRAINTS[name], scope.dialect.constraint(node), scope)
        elif name not in _HINTS:
            raise node.error(f"Unknown constraint {name!r}. {suggestion(name, CONSTRAINTS)}")


def read_constraints(text: Any, scope: Scope) -> Allowed:
    constraints = [] if text is None else list(_each_constraint(text, scope))
    constraints.append(structural(scope))
    space = open_space(scope.root)
    for constraint in constraints:
        space = space._replace(
            lower=np.maximum(space.lower, constraint.lower),
            upper=np.minimum(space.upper, constraint.upper),
            keeps_count=space.keeps_count or constraint.keeps_count,
        )
    return Allowed(
        space=space,
        fixing=[rule for constraint in constraints for rule in constraint.fixing],
        terms=[term for constraint in constraints for term in constraint.terms],
        imputes=any(constraint.imputes for constraint in constraints),
    )
