"""Binds a formula's terms to a network.

A formula goes one way: its text becomes a syntax tree (``language``), the tree becomes bound
terms (here), and those become the tables of a model (``tables``).
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import call, check_width
from unnormstat.ergm.language.syntax import Node, parse, right_side
from unnormstat.ergm.terms.base import Block, Dependent
from unnormstat.ergm.terms.bound import BoundTerm
from unnormstat.ergm.terms.catalogue import NOT_BUILT_IN, TERMS
from unnormstat.ergm.terms.forms import Form
from unnormstat.ergm.terms.interactions import interaction
from unnormstat.ergm.terms.objects import as_formula

# Their squares, summed over dyads, must still be finite.
_LARGEST_VALUE = 1e140


def bind_formula(formula: Any, network: Network) -> list[BoundTerm]:
    formula = as_formula(formula)
    return _bind(right_side(parse(str(formula))), network, formula._own)


def _bind(node: Node, network: Network, own: Mapping[str, Any]) -> list[BoundTerm]:
    if node.is_a("binary", "+"):
        return _joined(node, (_bind(part, network, own) for part in node.parts))
    if node.is_a("binary", ":", "*"):
        left, right = (_bind(part, network, own) for part in node.parts)
        with _pointing_at(node):
            block = interaction(left, right)
        product = [BoundTerm(_finite(block, node))]
        return product if node.value == ":" else _joined(node, [left, right, product])
    if node.is_a("call", "offset"):
        if len(node.parts) != 1:
            raise node.error("offset() takes one term. Give its value in offset_coef.")
        return [replace(term, is_offset=True) for term in _bind(node.parts[0], network, own)]
    if node.kind not in ("name", "call"):
        raise node.error("This is not a term. Write terms such as edges, joined by '+'.")
    known = own if node.text.startswith("`") and node.value in own else TERMS
    if node.value not in known:
        if NOT_BUILT_IN.fullmatch(node.value):
            raise node.error(
                f"statnet's {node.value} is not built in. Write it with unnormstat.terms.Term, "
                "or if it is dyad-independent, as an edgecov."
            )
        raise node.error(f"Unknown term {node.value!r}. {suggestion(node.value, TERMS)}")
    with np.errstate(all="ignore"):
        block = call(known[node.value], node, network)
    return _joined(node, [[BoundTerm(_finite(block, node))]])


@contextmanager
def _pointing_at(node: Node) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise node.error(str(error)) from None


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
    if isinstance(block.values, Form):
        with np.errstate(all="ignore"):
            checked(np.array(block.values.bounds()))
        return block

    def values(i: Array, j: Array) -> Array:
        with np.errstate(all="ignore"):
            return checked(block.values(i, j))

    return replace(block, values=values)
