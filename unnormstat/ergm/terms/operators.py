"""Operators that sum, transform, rename or hold the statistics of their terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, quoted
from unnormstat.ergm.graph import views
from unnormstat.ergm.graph.views import DIFFERENCE, GIVEN, INTERSECTION, UNION, View
from unnormstat.ergm.language.arguments import (
    AsIs,
    Expression,
    RMatrix,
    TwoSided,
    as_list,
    check_width,
    flag,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.attributes import attribute_names, categorical, select
from unnormstat.ergm.language.designs import design_for, for_networks, numbers_for_networks
from unnormstat.ergm.language.expressions import FUNCTIONS, attributes_in, with_attributes
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.vectors import are_flags, are_numbers
from unnormstat.ergm.terms.base import (
    Block,
    Dependent,
    Dyadic,
    constant,
    require_directed,
    with_exceptions,
)
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, by_term, enter
from unnormstat.ergm.terms.derived import Lens, combined, on_view, through_function
from unnormstat.ergm.terms.dyadic import nodematch
from unnormstat.ergm.terms.forms import ByClass, DyadForm, places_in
from unnormstat.ergm.terms.plan import EXP, LOG
from unnormstat.ergm.terms.registry import operator

# statnet's stand-in for log 0.
_LOG_OF_ZERO = -(2.0**26)
_POSITIONS = {"(": "{0}({1})", "prepend": "{0}{1}", "append": "{1}{0}", "replace": "{0}"}


def _uncurved(terms: list[BoundTerm]) -> list[BoundTerm]:
    if any(term.decay for term in terms):
        raise FormulaError("its terms cannot have a decay to estimate. Add fixed=TRUE.")
    return terms


def _texts(name: str, value: Any) -> list[str]:
    items = value.values if isinstance(value, AsIs) else as_list(value)
    if not items or not all(isinstance(item, str) for item in items):
        raise FormulaError(f"{name} must be text in quotes, not {shown(value)}.")
    return items


def _weights(given: Any, width: int) -> Array:
    """A row for each sum, from the left side of a formula with this many statistics."""
    if isinstance(given, str):
        is_mean = one_of("A weight in words", given, ("sum", "mean")) == "mean"
        return np.full((1, width), 1 / width if is_mean else 1.0)
    cells = given.cells if isinstance(given, RMatrix) else np.array(as_list(given), object)
    if not (are_numbers(cells).all() and np.isfinite(cells.astype(float)).all()):
        raise FormulaError(f"The weights must be finite numbers, not {shown(given)}.")
    if cells.shape[-1] != width and cells.shape != (1,):
        raise FormulaError(f"There are {cells.shape[-1]} weights for {width} statistics.")
    return cells.astype(float) if cells.ndim == 2 else cells.astype(float) * np.eye(width)


@operator("Sum")
def summed(scope: Scope, formulas: Any, label: Any) -> Operation:
    """The sum of a list of formulas, statistic by statistic. A left side weights a formula: with
    numbers, with a matrix that has a row for each result, or with ``'sum'`` or ``'mean'``."""
    given = as_list(formulas) or [None]
    inner = [enter(scope, x.right if isinstance(x, TwoSided) else x) for x in given]
    factors = [value_of(x.left.tree) if isinstance(x, TwoSided) else 1.0 for x in given]
    return Operation(inner, partial(_sum_of, scope, factors, label))


def _sum_of(
    scope: Scope, factors: list[Any], label: Any, *each: list[BoundTerm]
) -> list[BoundTerm]:
    terms = _uncurved([term for own in each for term in own])
    widths = [sum(len(term.block.names) for term in own) for own in each]
    parts = list(map(_weights, factors, widths))
    if len(heights := {len(part) for part in parts}) > 1:
        raise FormulaError(f"the formulas give different numbers of statistics: {sorted(heights)}.")
    if any(term.is_offset.any() for term in terms):
        raise FormulaError("offset() goes around the whole sum.")
    weights, names = np.hstack(parts), _texts("label", label)
    if len(names) == 1 < len(weights):
        names = [f"{names[0]}{k + 1}" for k in range(len(weights))]
    if len(names) != len(weights):
        raise FormulaError(f"There are {len(names)} labels for {len(weights)} statistics.")
    names = names if isinstance(label, AsIs) else [f"Sum~{name}" for name in names]
    alike = np.ones((len(scope.numbers), 1))
    blocks = [term.block for term in terms]
    return [BoundTerm.free(combined(scope, blocks, weights, alike, names))]


def _function_of(scope: Scope, formula: Any, action: int, at_zero: float) -> Operation:
    def wrap(terms: list[BoundTerm]) -> list[BoundTerm]:
        blocks = [through_function(scope, term.block, action, at_zero) for term in _uncurved(terms)]
        return _prefixed("Log~" if action == LOG else "Exp~", _with_blocks(terms, blocks))

    return Operation([enter(scope, formula)], wrap)


def _with_blocks(terms: list[BoundTerm], blocks: Sequence[Block]) -> list[BoundTerm]:
    return [replace(term, block=block) for term, block in zip(terms, blocks, strict=True)]


def _prefixed(prefix: str, terms: list[BoundTerm]) -> list[BoundTerm]:
    return [term.renamed(lambda name: prefix + name) for term in terms]


@operator("Log")
def logarithm(scope: Scope, formula: Any, log0: float = _LOG_OF_ZERO) -> Operation:
    """The logarithm of each statistic, or ``log0`` where that is not positive."""
    return _function_of(scope, formula, LOG, number("log0", log0))


@operator("Exp")
def exponential(scope: Scope, formula: Any) -> Operation:
    """The exponential of each statistic."""
    return _function_of(scope, formula, EXP, 1.0)


@operator("Label", takes_counts=True)
def labelled(scope: Scope, formula: Any, label: Any, pos: str = "(") -> Operation:
    """The terms with one label, or one for each parameter, around their names; or with ``pos``
    as ``'prepend'``, ``'append'`` or ``'replace'``."""
    pattern = _POSITIONS[one_of("pos", pos, _POSITIONS)]
    return Operation([enter(scope, formula)], partial(_relabelled, _texts("label", label), pattern))


def _relabelled(labels: list[str], pattern: str, terms: list[BoundTerm]) -> list[BoundTerm]:
    count = sum(len(term.stated) for term in terms)
    if len(labels) not in (1, count):
        raise FormulaError(f"There are {len(labels)} labels for {count} parameters.")
    renamed = []
    for term, own in zip(terms, by_term(terms, np.resize(labels, count)), strict=True):
        names = list(map(pattern.format, own, (term.decay or term.block).names))
        if term.decay:
            # The counts that a curved term weights must keep distinct names.
            counts = [f"{own[0]}({name})" for name in term.block.names]
            changes: Any = {"names": counts, "decay": replace(term.decay, names=names)}
        else:
            changes = {"names": names}
        renamed.append(replace(term, block=replace(term.block, **changes)))
    return renamed


@operator("Passthrough", takes_counts=True)
def passed_through(
    scope: Scope, formula: Any, label: bool = False, submodel: bool = True
) -> Operation:
    """The terms themselves; with ``label``, named as from an operator."""
    prefix = "Passthrough~" if flag("label", label) else ""
    return Operation([enter(scope, formula)], partial(_prefixed, prefix))


@operator("I", takes_counts=True)
def inserted(scope: Scope, formula: Any) -> Operation:
    """The terms themselves."""
    return Operation([enter(scope, formula)], list)


def held(terms: list[BoundTerm], which: Any, coef: Any = np.nan) -> list[BoundTerm]:
    """The terms with some parameters fixed: by flags, which repeat, by position or by name."""
    names = [name for term in terms for name in term.parameter_names]
    items = as_list(which)
    if 0 < len(items) <= len(names) and all(isinstance(item, bool) for item in items):
        places = np.flatnonzero(list(islice(cycle(items), len(names)))).tolist()
    elif any(isinstance(item, str) for item in items):
        places = [names.index(name) for name in select(names, which, "parameters")]
    else:
        places = select(list(range(len(names))), which, "parameters")
    if len(as_list(coef)) not in (1, len(places)):
        raise FormulaError(f"coef must be one number, or {len(places)} of them.")
    is_offset = np.concatenate([term.is_offset for term in terms])
    stated = np.concatenate([term.stated for term in terms])
    # As in statnet, the values go to the parameters in their own order, not in that of ``which``.
    places = sorted(places)
    is_offset[places] = True
    stated[places] = np.where(np.isnan(coef), stated[places], coef)
    parts = zip(terms, by_term(terms, is_offset), by_term(terms, stated), strict=True)
    return [replace(term, is_offset=marks, stated=values) for term, marks, values in parts]


@operator("Offset", takes_counts=True)
def offset_at(scope: Scope, formula: Any, coef: Any = 0, which: Any = True) -> Operation:
    """The terms with the parameters ``which`` held at the values ``coef``, which follow the order
    of the terms."""
    values = np.array(as_list(coef), object)
    if not are_numbers(values).all() or np.isnan(values.astype(float)).any():
        raise FormulaError(f"coef must be numbers, not {shown(coef)}.")
    return Operation([enter(scope, formula)], partial(held, which=which, coef=values.astype(float)))


# Operators that show their terms a part of the network, or the network without direction.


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
    tree = (
        with_attributes(attr.tree, attribute_names(scope)) if isinstance(attr, Expression) else None
    )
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
    return _showing(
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


# Operators over the networks of a list, or over the transitions of a series.
#
# They follow Krivitsky, Coletti and Hens (2023) and Krivitsky and Handcock (2014).


#: The sign, on each view, of a dyad that was not tied before and of one that was.
_SIGNS = {UNION: (1.0, 0.0), INTERSECTION: (0.0, 1.0), DIFFERENCE: (1.0, -1.0)}


@dataclass(frozen=True)
class _Design:
    #: What goes before a statistic's name, for each column but an offset, which is the last.
    prefixes: list[str]
    #: A row for each network.
    matrix: Array

    @property
    def has_offset(self) -> bool:
        return self.matrix.shape[1] > len(self.prefixes)


def _subset(scope: Scope, subset: Any) -> Array:
    """The positions of the chosen networks."""
    positions = np.arange(len(scope.numbers))
    is_condition = subset is True or subset is None
    if isinstance(subset, Expression):
        values = np.asarray(for_networks(scope, subset.tree, positions))
        is_condition = are_flags(values) and bool(attributes_in(subset.tree) or values.size == 1)
        subset = values.tolist()
    if scope.basis.is_for_new_data:
        if not is_condition:
            raise FormulaError(
                "subset gives positions, which say nothing of other networks. Write it as a "
                "condition on time, such as ~.TimeID >= 2."
            )
        if subset is not None and not np.any(subset):
            return positions[:0]
    return np.sort(select(positions.tolist(), subset, "networks"))


def _design(scope: Scope, name: str, lm: Any, subset: Any, offset: Any, label: Any) -> _Design:
    if not isinstance(lm, Expression | None):
        raise FormulaError(f"lm must be a formula such as ~log(n), not {shown(lm)}.")
    if not isinstance(label, str | None):
        raise FormulaError(f"label must be text in quotes, not {shown(label)}.")
    rows, offsets = _subset(scope, subset), list[Array]()
    names, columns = ["1"], np.ones((len(rows), 1))
    if lm is not None:
        names, columns, offsets = design_for(scope, lm.tree, rows)
    if isinstance(offset, Expression):
        offsets.append(numbers_for_networks(scope, offset.tree, rows))
    elif number("offset", offset):
        offsets.append(np.full(len(rows), offset))
    if offsets:
        columns = np.column_stack([columns, np.sum(offsets, axis=0)])
    if not columns.shape[1]:
        raise FormulaError("lm gives no columns.")
    matrix = np.zeros((len(scope.numbers), columns.shape[1]))
    matrix[rows] = columns
    opening = f"{name}(" if label is None else f"{name}({label},"
    return _Design([f"{opening}{column})~" for column in names], matrix)


def _spread(scope: Scope, term: BoundTerm, design: _Design, sign: float, first: int) -> BoundTerm:
    """Each coefficient of a term becomes one for each column of the design. A decay is shared."""

    def named(names: list[str]) -> list[str]:
        spread = []
        for k, name in enumerate(names, first):
            spread += [prefix + name for prefix in design.prefixes]
            spread += [f"offset{k}"] if design.has_offset else []
        return spread

    width, size = design.matrix.shape[1], len(term.block.names)
    check_width(size * width)
    if width > 1 and not np.isnan(term.stated).all():
        raise FormulaError("Offset() goes around this operator, to give each column its value.")
    names = named(term.block.names)
    block = combined(scope, [term.block], sign * np.eye(size), design.matrix, names)
    repeats = np.full(len(term.stated), width)
    if isinstance(block, Dependent) and (decay := block.decay):
        shared = "".join(design.prefixes[:1]) + decay.names[-1]
        block = replace(block, decay=replace(decay, names=[*named(decay.names[:-1]), shared]))
        repeats[-1] = 1
    is_offset, stated = np.repeat(term.is_offset, repeats), np.repeat(term.stated, repeats)
    if design.has_offset:
        places = (np.cumsum(repeats) - 1)[: -1 if term.decay else None]
        is_offset[places], stated[places] = True, 1.0
    return BoundTerm(block, is_offset, stated, term.source)


def _since_previous(scope: Scope, rule: int) -> Lens:
    previous = np.asarray(scope.root.previous)
    view = View(rule, scope.n, scope.n_first, scope.is_directed, previous=previous)

    if_new, if_old = _SIGNS[rule]

    def signs(i: Array, j: Array) -> Array:
        return np.where(places_in(previous, scope.sites_at(i, j)) < len(previous), if_old, if_new)

    mask = with_exceptions(constant("", if_new), signs, previous, scope.n)
    return Lens(view, replace(scope, is_whole=False), mask)


def _across(
    name: str,
    rule: int,
    scope: Scope,
    formula: Any,
    lm: Any = None,
    subset: Any = True,
    *,
    offset: Any = 0,
    label: Any = None,
) -> Operation:
    scope = replace(scope, is_each_apart=True)
    if name != "N" and (scope.root.previous is None or not scope.is_whole):
        raise FormulaError(
            "this is for a series of networks, in a TERGM. It cannot stand inside F, S, Symmetrize "
            "or another operator on transitions: put it outside."
        )
    design = _design(scope, name, lm, subset, offset, label)
    lens = None if rule == GIVEN else _since_previous(scope, rule)
    sign = -1.0 if name == "Diss" else 1.0

    def wrap(terms: list[BoundTerm]) -> list[BoundTerm]:
        if lens is not None:
            terms = _with_blocks(terms, [on_view(scope, term.block, lens) for term in terms])
        firsts = np.cumsum([1, *(len(term.block.names) for term in terms)]).tolist()
        return [_spread(scope, t, design, sign, k) for t, k in zip(terms, firsts, strict=False)]

    return Operation([enter(scope if lens is None else lens.scope, formula)], wrap)


for _name, _rule, _description in (
    ("N", GIVEN, "The terms summed over the networks, times each column of the design ``lm``."),
    ("Cross", GIVEN, "The terms on each network of a series after the first."),
    ("Form", UNION, "The terms on the ties that are in a network or in the one before it."),
    ("Persist", INTERSECTION, "The terms on the ties that a network keeps from the one before."),
    ("Diss", INTERSECTION, "Minus ``Persist``, so that a higher coefficient means more loss."),
    ("Change", DIFFERENCE, "The terms on the dyads that differ from the network before."),
):
    _build = partial(_across, _name, _rule)
    _build.__doc__, _build.__module__ = _description, __name__
    operator(_name)(_build)
