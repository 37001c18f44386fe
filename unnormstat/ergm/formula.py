"""Binds a formula's terms to a network.

A formula goes one way: its text becomes a syntax tree (``language``), the tree becomes bound
terms (here), and those become the tables of a model (``tables``).
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import call, check_width, value_of
from unnormstat.ergm.language.calls import matched
from unnormstat.ergm.language.syntax import Node, parse, right_side
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic
from unnormstat.ergm.terms.bound import BoundTerm, Scope
from unnormstat.ergm.terms.catalogue import FOR_COUNTS, NOT_BUILT_IN, OPERATORS, TERMS
from unnormstat.ergm.terms.derived import interaction
from unnormstat.ergm.terms.forms import ByClass, DyadFunction
from unnormstat.ergm.terms.objects import as_formula
from unnormstat.ergm.terms.operators import held

# Their squares, summed over dyads, must still be finite.
_LARGEST_VALUE = 1e140
_OFFSET_PARAMETERS = list(inspect.signature(lambda term, which=True: None).parameters.values())


def bind_formula(formula: Any, network: Network) -> list[BoundTerm]:
    formula = as_formula(formula)
    return bind_tree(right_side(parse(str(formula))), network, formula._own)


def bind_tree(node: Node, network: Network, own: Mapping[str, Any]) -> list[BoundTerm]:
    """``own`` has the user's own terms, by name."""
    if node.is_a("binary", "+"):
        return _joined(node, (bind_tree(part, network, own) for part in node.parts))
    if node.is_a("binary", ":", "*"):
        left, right = (bind_tree(part, network, own) for part in node.parts)
        with _pointing_at(node):
            block = interaction(_factors(left), _factors(right))
        product = [BoundTerm.free(_finite(block, node), node.compact)]
        return product if node.value == ":" else _joined(node, [left, right, product])
    if node.is_a("call", "offset"):
        arguments = matched(node, _OFFSET_PARAMETERS)
        terms = bind_tree(arguments["term"], network, own)
        with _pointing_at(node):
            return held(terms, value_of(arguments["which"]) if "which" in arguments else True)
    if node.kind not in ("name", "call"):
        raise node.error("This is not a term. Write terms such as edges, joined by '+'.")
    with np.errstate(all="ignore"):
        terms = _called(node, network, own)
    source = node.compact
    checked = [replace(t, block=_finite(t.block, node), source=source + t.source) for t in terms]
    return _joined(node, [checked])


def _called(node: Node, network: Network, own: Mapping[str, Any]) -> list[BoundTerm]:
    if node.text.startswith("`") and node.value in own:
        return [BoundTerm.free(call(own[node.value], node, network))]
    if FOR_COUNTS.fullmatch(node.value) or (node.value in TERMS and "form" in node.keywords):
        raise node.error(
            "This is a term of valued models. Name the ties' counts in response=, and choose a "
            "reference=."
        )
    if node.value in TERMS:
        return [BoundTerm.free(call(TERMS[node.value], node, network))]
    if node.value in OPERATORS:
        return call(OPERATORS[node.value], node, Scope(network, partial(bind_tree, own=own)))
    if NOT_BUILT_IN.fullmatch(node.value):
        raise node.error(
            f"statnet's {node.value} is not built in. Write it with unnormstat.terms.Term, "
            "or if it is dyad-independent, as an edgecov."
        )
    raise node.error(f"Unknown term {node.value!r}. {suggestion(node.value, TERMS | OPERATORS)}")


def _factors(terms: list[BoundTerm]) -> list[Dyadic]:
    blocks = [t.block for t in terms if isinstance(t.block, Dyadic) and not t.is_offset.any()]
    if len(blocks) < len(terms):
        raise FormulaError(
            "Only dyad-independent terms can interact, and offset() goes around the whole product."
        )
    return blocks


@contextmanager
def _pointing_at(node: Node) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise node.blamed(error) from None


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
