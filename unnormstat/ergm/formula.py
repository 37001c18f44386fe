"""From a formula to a model's terms, the names of its statistics, and its parameters.

A formula goes one way: its text becomes a tree (``language``), and ``bind`` makes terms of the tree.
Only ``bind`` recurses. An operator says what the formulas inside it see, and wraps their terms.
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, suggestion
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import call, check_width, read_formula, value_of
from unnormstat.ergm.language.calls import matched
from unnormstat.ergm.language.syntax import Node, parse, right_side
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic
from unnormstat.ergm.terms.bound import BoundTerm, Operation
from unnormstat.ergm.valued.formula import with_form
from unnormstat.ergm.terms.catalogue import FOR_COUNTS, OPERATORS, TERMS, unknown_term
from unnormstat.ergm.terms.derived import interaction
from unnormstat.ergm.terms.forms import ByClass, DyadFunction
from unnormstat.ergm.terms.objects import as_formula
from unnormstat.ergm.terms.operators import held

# Their squares, summed over dyads, must still be finite.
_LARGEST_VALUE = 1e140
_OFFSET_PARAMETERS = list(inspect.signature(lambda term, which=True: None).parameters.values())


def bind_formula(formula: Any, scope: Scope) -> list[BoundTerm]:
    formula = as_formula(formula)
    tree = read_formula(str(formula), scope.variables)
    return bind(tree, replace(scope, own_terms=formula.own_terms))


def bind(node: Node, scope: Scope) -> list[BoundTerm]:
    if node.is_a("binary", "+"):
        return _joined(node, (bind(part, scope) for part in node.parts))
    if node.is_a("binary", ":", "*") and not scope.has_counts:
        left, right = (bind(part, scope) for part in node.parts)
        with _pointing_at(node):
            block = interaction(_factors(left), _factors(right))
        product = [BoundTerm.free(_finite(block, node), node.compact)]
        return product if node.value == ":" else _joined(node, [left, right, product])
    if node.is_a("call", "offset"):
        arguments = matched(node, _OFFSET_PARAMETERS)
        terms = bind(arguments["term"], scope)
        with _pointing_at(node):
            return held(terms, value_of(arguments["which"]) if "which" in arguments else True)
    with np.errstate(all="ignore"):
        built = _built(node, scope)
        if isinstance(built, Operation):
            inner = [bind(part.tree, part.scope) for part in built.inner]
            with _pointing_at(node, f"In {node.value}: "):
                terms = built.wrap(*inner)
        else:
            terms = [built if isinstance(built, BoundTerm) else BoundTerm.free(built)]
    source = node.compact
    checked = [replace(t, block=_finite(t.block, node), source=source + t.source) for t in terms]
    return _joined(node, [checked])


def _built(node: Node, scope: Scope) -> Any:
    """What the term or operator of this name returns."""
    name, is_named = node.value, node.kind in ("name", "variable", "call")
    own = scope.own_terms.get(name) if node.text.startswith("`") else None
    if scope.has_counts and is_named and not own and name in FOR_COUNTS:
        return call(FOR_COUNTS[name], node, scope)
    if scope.has_counts and (node.is_a("binary", ":", "*") or node.is_a("call", *OPERATORS)):
        raise node.error(
            "A valued model takes this only around dyad-independent terms of binary models, "
            "and inside B(), as in B(~nodematch('a'):nodecov('b'), form='sum')."
        )
    if not is_named:
        raise node.error("This is not a term. Write terms such as edges, joined by '+'.")
    builder = own or TERMS.get(name) or OPERATORS.get(name)
    if scope.has_counts and builder:
        return with_form(scope, node)
    if not own and ("form" in node.keywords if name in TERMS else not builder and name in FOR_COUNTS):
        raise node.error(
            "This is a term of valued models. Name the ties' counts in response=, and choose a "
            "reference=."
        )
    if not builder:
        raise node.error(unknown_term(name, (FOR_COUNTS if scope.has_counts else OPERATORS) | TERMS))
    return call(builder, node, scope)


def _factors(terms: list[BoundTerm]) -> list[Dyadic]:
    blocks = [t.block for t in terms if isinstance(t.block, Dyadic) and not t.is_offset.any()]
    if len(blocks) < len(terms):
        raise FormulaError(
            "Only dyad-independent terms can interact, and offset() goes around the whole product."
        )
    return blocks


@contextmanager
def _pointing_at(node: Node, opening: str = "") -> Iterator[None]:
    try:
        yield
    except (FormulaError, DataError) as error:
        raise node.blamed(error, opening) from None


def _joined(node: Node, parts: Iterable[list[BoundTerm]]) -> list[BoundTerm]:
    terms, width = [], 0
    for part in parts:
        terms += part
        width += sum(len(term.block.names) for term in part)
        with _pointing_at(node):
            check_width(width)
    return terms


def _finite(block: Block, node: Node) -> Block:
    """The block, refusing values that overflow."""

    def checked(values: Array) -> Array:
        if not (np.abs(values) < _LARGEST_VALUE).all():
            raise node.error("This term's values are too large to work with. Rescale them.")
        return values

    if isinstance(block, Dependent):
        checked(block.table)
        return block

    def checking(function: DyadFunction) -> DyadFunction:
        def values(i: Array, j: Array) -> Array:
            with np.errstate(all="ignore"):
                return checked(function(i, j))

        return values

    form = block.form
    with np.errstate(all="ignore"):
        for part in form.by_node:
            checked(np.abs(part.shape.bounds()) @ abs(part.weights))
        if block.compact is None and len(form.listed):
            checked(block.rows(*nodes_of(form.listed)))
    parts = [replace(x, values=checking(x)) if isinstance(x, ByClass) else x for x in form.parts]
    return replace(block, values=checking(block.values), compact=replace(form, parts=parts))
