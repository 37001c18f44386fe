"""Operators that show their terms a part of the network, or the network without direction."""

from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, quoted
from unnormstat.ergm.graph import views
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.graph.views import View
from unnormstat.ergm.language.arguments import (
    Expression,
    TwoSided,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.attributes import attribute_names, categorical
from unnormstat.ergm.language.expressions import attributes_in, with_attributes
from unnormstat.ergm.language.functions import FUNCTIONS
from unnormstat.ergm.language.levels import select
from unnormstat.ergm.terms.base import Dyadic, require_directed
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, enter
from unnormstat.ergm.terms.derived import Lens, on_view
from unnormstat.ergm.terms.dyadic import nodematch
from unnormstat.ergm.terms.forms import ByClass, DyadForm
from unnormstat.ergm.terms.registry import operator

_RULES = {"weak": views.WEAK, "strong": views.STRONG, "upper": views.UPPER, "lower": views.LOWER}


def _seen_through(scope: Scope, lens: Lens, label: str, terms: list[BoundTerm]) -> list[BoundTerm]:
    blocks = [on_view(scope, term.block, lens) for term in terms]
    return _prefixed(f"{label}~", _with_blocks(terms, blocks))


def _showing(scope: Scope, formula: Any, lens: Lens, label: str) -> Operation:
    return Operation([enter(lens.scope, formula)], partial(_seen_through, scope, lens, label))


def _filtering(scope: Scope, test: Dyadic, comparison: str = "!=", to: float = 0.0) -> Lens:
    def passes(values: Array) -> Array:
        return 1.0 * FUNCTIONS[comparison](values, np.array(to))

    form = test.form
    usual = ByClass(
        lambda i, j: passes(sum((part(i, j) for part in form.parts), np.zeros((len(i), 1)))),
        [x for part in form.parts for x in part.attributes],
        1,
    )
    parts = [usual] if form.parts or passes(np.zeros(1)) else []
    signs = Dyadic(
        test.names,
        lambda i, j: passes(test.rows(i, j)),
        test.attributes,
        compact=DyadForm(1, parts, form.listed),
    )
    view = View(views.FILTER, scope.n, scope.n_first, scope.is_directed)
    return Lens(view, replace(scope, is_whole=False), signs)


@operator("F")
def filtered(scope: Scope, formula: Any, filter: Any) -> Operation:
    """The terms on those ties at which ``filter``, one dyad-independent statistic, is not zero. It
    may be negated, as in ``~!nodematch('a')``, or compared, as in ``~absdiff('a') <= 2``."""
    if not isinstance(filter, Expression):
        raise FormulaError(f"filter must be a term after a tilde, not {shown(filter)}.")
    tree, comparison, to = filter.tree, "!=", 0.0
    if tree.is_a("unary", "!"):
        tree, comparison = tree.parts[0], "=="
    elif tree.is_a("binary", "==", "!=", "<", "<=", ">", ">="):
        tree, comparison, to = (
            tree.parts[0],
            tree.value,
            number("the value compared", value_of(tree.parts[1])),
        )
    label = f"F({filter.tree.compact})"

    def wrap(tests: list[BoundTerm], terms: list[BoundTerm]) -> list[BoundTerm]:
        test, *others = (term.block for term in tests)
        if others or not isinstance(test, Dyadic) or len(test.names) > 1:
            raise FormulaError("filter must be a single dyad-independent statistic.")
        return _seen_through(scope, _filtering(scope, test, comparison, to), label, terms)

    return Operation([Inner(tree, scope), enter(replace(scope, is_whole=False), formula)], wrap)


@operator("NodematchFilter")
def matching(scope: Scope, formula: Any, attrname: Any) -> Operation:
    """The terms on the ties within a level of an attribute."""
    test = nodematch(scope, attrname)
    label = f"NodematchFilter({test.names[0].removeprefix('nodematch.')})"
    return _showing(scope, formula, _filtering(scope, test), label)


def _chosen_nodes(scope: Scope, attr: Any) -> tuple[str, Array]:
    """The nodes at which an attribute is TRUE, or those in the given positions."""
    tree = with_attributes(attr.tree, attribute_names(scope)) if isinstance(attr, Expression) else None
    if tree is not None and not attributes_in(tree):
        if scope.root.is_list:
            raise FormulaError("in a list of networks, choose the nodes by an attribute.")
        nodes = select(list(range(scope.n)), value_of(attr.tree), "nodes")
        return attr.tree.compact, np.sort(nodes)
    factor = categorical(scope, attr)
    if not set(factor.levels) <= {"TRUE", "FALSE"}:
        raise FormulaError(
            f"{factor.name} must be TRUE or FALSE at each node, not {quoted(factor.levels, 3)}. "
            "Compare it with a value."
        )
    if "TRUE" not in factor.levels:
        raise FormulaError(f"{factor.name} is TRUE at no node.")
    name = attr.tree.compact if isinstance(attr, Expression) else factor.name
    return name, np.flatnonzero(factor.codes == factor.levels.index("TRUE"))


@operator("S")
def subgraph(scope: Scope, formula: Any, attrs: Any) -> Operation:
    """The terms on the subgraph of the nodes at which ``attrs`` is TRUE. With two sides, on the
    two-mode network of the ties from the one set of nodes to the other."""
    sides = (attrs.left, attrs.right) if isinstance(attrs, TwoSided) else (attrs, attrs)
    (label, first), (other, second) = (_chosen_nodes(scope, side) for side in sides)
    if np.array_equal(first, second):
        first, second = first[~scope.is_second[first]], first[scope.is_second[first]]
    elif len(np.intersect1d(first, second)):
        raise FormulaError("the two sets of nodes must be the same, or have no node in common.")
    else:
        label = f"{label},{other}"
    numbers = np.full(scope.n, -1)
    numbers[np.r_[first, second]] = np.arange(len(first) + len(second))
    is_two_mode = len(first) > 0 and len(second) > 0
    if numbers.max() < 1 or (scope.n_first and not is_two_mode):
        raise FormulaError("no two of these nodes can be tied.")
    inner = scope.restricted(first, second)
    rule = views.BETWEEN if is_two_mode else views.SUBGRAPH
    # 0 for a node that is left out, and otherwise its mode.
    roles = np.where(numbers < 0, 0, 1 + inner.is_second[numbers])

    def signs(i: Array, j: Array) -> Array:
        is_kept = roles[i] * roles[j] == (2 if is_two_mode else 1)
        return 1.0 * (is_kept & (roles[i] == 1) if scope.is_directed else is_kept)

    view = View(rule, inner.n, inner.n_first, inner.is_directed, numbers)
    return _seen_through(
        scope, formula, Lens(view, inner, Dyadic([label], signs, [roles])), f"S({label})"
    )


@operator("Symmetrize")
def symmetrized(scope: Scope, formula: Any, rule: str = "weak") -> Operation:
    """The terms on an undirected form of the network. A pair is tied if it is so in either
    direction (``'weak'``), in both (``'strong'``), from the earlier node to the later
    (``'upper'``), or the other way (``'lower'``)."""
    rule = one_of("rule", rule, _RULES)
    require_directed(scope)
    view = View(_RULES[rule], scope.n, 0, is_directed=False)
    attributes = [np.arange(scope.n)] if rule in ("upper", "lower") else []
    lens = Lens(view, replace(scope, is_directed=False, is_whole=False), None, attributes)
    return _showing(scope, formula, lens, f"Symmetrize({rule})")
