"""Operators that show their terms a part of the network, or the network without direction."""

from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, quoted
from unnormstat.ergm.graph import views
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.views import View
from unnormstat.ergm.language.arguments import (
    Expression,
    TwoSided,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.expressions import is_variable
from unnormstat.ergm.language.functions import FUNCTIONS
from unnormstat.ergm.language.levels import select
from unnormstat.ergm.terms.base import Dyadic, require_directed
from unnormstat.ergm.terms.bound import BoundTerm, Scope
from unnormstat.ergm.terms.derived import Lens, on_view
from unnormstat.ergm.terms.dyadic import nodematch
from unnormstat.ergm.terms.forms import ByClass, DyadForm
from unnormstat.ergm.terms.registry import operator

_RULES = {"weak": views.WEAK, "strong": views.STRONG, "upper": views.UPPER, "lower": views.LOWER}


def _seen_through(scope: Scope, formula: Any, lens: Lens, label: str) -> list[BoundTerm]:
    return [
        replace(term, block=on_view(scope.network, term.block, lens)).renamed(
            lambda name: f"{label}~{name}"
        )
        for term in scope.bind(formula, lens.network)
    ]


def _filtering(network: Network, test: Dyadic, comparison: str = "!=", to: float = 0.0) -> Lens:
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
    view = View(views.FILTER, network.n, network.n_first, network.is_directed)
    return Lens(view, network.varied(previous=None), signs)


@operator("F")
def filtered(scope: Scope, formula: Any, filter: Any) -> list[BoundTerm]:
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
    test, *others = (term.block for term in scope.bind(Expression(tree)))
    if others or not isinstance(test, Dyadic) or len(test.names) > 1:
        raise FormulaError("filter must be a single dyad-independent statistic.")
    lens = _filtering(scope.network, test, comparison, to)
    return _seen_through(scope, formula, lens, f"F({filter.tree.compact})")


@operator("NodematchFilter")
def matching(scope: Scope, formula: Any, attrname: Any) -> list[BoundTerm]:
    """The terms on the ties within a level of an attribute."""
    test = nodematch(scope.network, attrname)
    label = f"NodematchFilter({test.names[0].removeprefix('nodematch.')})"
    return _seen_through(scope, formula, _filtering(scope.network, test), label)


def _chosen_nodes(network: Network, attr: Any) -> tuple[str, Array]:
    """The nodes at which an attribute is TRUE, or those in the given positions."""
    if isinstance(attr, Expression) and not any(map(is_variable, attr.tree.descendants())):
        if network.is_list:
            raise FormulaError("in a list of networks, choose the nodes by an attribute.")
        nodes = select(list(range(network.n)), value_of(attr.tree), "nodes")
        return attr.tree.compact, np.sort(nodes)
    factor = categorical(network, attr)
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
def subgraph(scope: Scope, formula: Any, attrs: Any) -> list[BoundTerm]:
    """The terms on the subgraph of the nodes at which ``attrs`` is TRUE. With two sides, on the
    two-mode network of the ties from the one set of nodes to the other."""
    network = scope.network
    sides = (attrs.left, attrs.right) if isinstance(attrs, TwoSided) else (attrs, attrs)
    (label, first), (other, second) = (_chosen_nodes(network, side) for side in sides)
    if np.array_equal(first, second):
        first, second = first[~network.is_second[first]], first[network.is_second[first]]
    elif len(np.intersect1d(first, second)):
        raise FormulaError("the two sets of nodes must be the same, or have no node in common.")
    else:
        label = f"{label},{other}"
    numbers = np.full(network.n, -1)
    numbers[np.r_[first, second]] = np.arange(len(first) + len(second))
    is_two_mode = len(first) > 0 and len(second) > 0
    if numbers.max() < 1 or (network.n_first and not is_two_mode):
        raise FormulaError("no two of these nodes can be tied.")
    inner = network.restricted(first, second)
    rule = views.BETWEEN if is_two_mode else views.SUBGRAPH
    # 0 for a node that is left out, and otherwise its mode.
    roles = np.where(numbers < 0, 0, 1 + inner.is_second[numbers])

    def signs(i: Array, j: Array) -> Array:
        is_kept = roles[i] * roles[j] == (2 if is_two_mode else 1)
        return 1.0 * (is_kept & (roles[i] == 1) if network.is_directed else is_kept)

    view = View(rule, inner.n, inner.n_first, inner.is_directed, numbers)
    return _seen_through(
        scope, formula, Lens(view, inner, Dyadic([label], signs, [roles])), f"S({label})"
    )


@operator("Symmetrize")
def symmetrized(scope: Scope, formula: Any, rule: str = "weak") -> list[BoundTerm]:
    """The terms on an undirected form of the network. A pair is tied if it is so in either
    direction (``'weak'``), in both (``'strong'``), from the earlier node to the later
    (``'upper'``), or the other way (``'lower'``)."""
    network, rule = scope.network, one_of("rule", rule, _RULES)
    require_directed(network)
    view = View(_RULES[rule], network.n, 0, is_directed=False)
    attributes = [np.arange(network.n)] if rule in ("upper", "lower") else []
    lens = Lens(view, network.varied(is_directed=False, previous=None), None, attributes)
    return _seen_through(scope, formula, lens, f"Symmetrize({rule})")
