"""From a formula to a model's terms, the names of its statistics, and its parameters.

A formula goes one way: its text becomes a tree (``language``), and ``bind`` makes terms of the
tree. Only ``bind`` recurses. An operator says what the formulas inside it see, and wraps their
terms.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, listing, quoted, warn
from unnormstat.core.frames import as_pandas, named_values
from unnormstat.core.parameters import Curved, Identity, ParameterBlock, Parameters
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import as_list, call, check_width, read_formula, value_of
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node, matched
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic, check_table
from unnormstat.ergm.terms.bound import BoundTerm, Operation, by_term
from unnormstat.ergm.terms.catalogue import FOR_COUNTS, OPERATORS, TERMS, unknown_term
from unnormstat.ergm.terms.counts import with_form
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
    if not own and (
        "form" in node.keywords if name in TERMS else not builder and name in FOR_COUNTS
    ):
        raise node.error(
            "This is a term of valued models. Name the ties' counts in response=, and choose a "
            "reference=."
        )
    if not builder:
        raise node.error(
            unknown_term(name, (FOR_COUNTS if scope.has_counts else OPERATORS) | TERMS)
        )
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


# From bound terms to a model's tables: its statistics' names, and its parameter map.


# These set the density, so a ridge leaves them alone.
_BASELINE = re.compile(r"(\w+\(1\)~)?edges")


def blocks_of(terms: list[BoundTerm]) -> list[Block]:
    blocks = [term.block for term in terms]
    if shapes := [block.table.shape for block in blocks if isinstance(block, Dependent)]:
        check_table(len(shapes) * int(np.max(shapes, axis=0).prod()))
    return blocks


def statnet_names(terms: list[BoundTerm]) -> list[str]:
    """Of the statistics. Different ones may share a name, until they are ``numbered``."""
    made = Counter((name, term.source) for term in terms for name in term.statistic_names)
    if repeats := [name for (name, _), times in made.items() if times > 1]:
        raise FormulaError(f"The formula has these statistics more than once: {quoted(repeats)}.")
    return [name for name, _ in made]


def _parameter_names(terms: list[BoundTerm]) -> list[str]:
    return numbered([name for term in terms for name in term.parameter_names])


def numbered(names: list[str]) -> list[str]:
    """Where statnet's names are the same, the second gets ``_2``, and so on."""
    names, taken, seen = list(names), set(names), set()
    for k, name in enumerate(names):
        if name in seen:
            names[k] = next(new for n in count(2) if (new := f"{name}_{n}") not in taken)
            taken.add(names[k])
        seen.add(name)
    return names


def naming_notes(terms: list[BoundTerm]) -> list[str]:
    usual = [name for term in terms for name in term.parameter_names]
    if renamed := [
        new for old, new in zip(usual, _parameter_names(terms), strict=True) if old != new
    ]:
        return [f"Terms that would share a name are numbered in their order: {listing(renamed)}."]
    return []


def asked_offsets(terms: list[BoundTerm]) -> Array:
    """Marks the parameters whose values come from ``offset_coef``."""
    return np.concatenate([term.is_offset & np.isnan(term.stated) for term in terms])


def parameters_of(terms: list[BoundTerm], offset_coef: Any, units: Array) -> Parameters:
    names = np.array(_parameter_names(terms))
    blocks: list[ParameterBlock] = []
    starts, column = [], 0
    for term, own in zip(terms, by_term(terms, names), strict=True):
        statistics = slice(column, column + len(term.block.names))
        starts.append(np.zeros(len(own)))
        if (decay := term.decay) is None:
            blocks.append(Identity(own.tolist(), statistics))
        else:
            blocks.append(Curved(own.tolist(), statistics, decay.weights, decay.least))
            starts[-1][-1] = decay.start
            if decay.seems_fixed and not term.is_offset[-1]:
                warn(
                    f"{own[-1]} will be estimated, as in statnet, and {decay.start:g} is only its "
                    "starting value. Add fixed=TRUE to hold it there, or fixed=FALSE to silence "
                    "this."
                )
        column = statistics.stop

    is_offset, is_asked = np.concatenate([term.is_offset for term in terms]), asked_offsets(terms)
    values = np.where(is_offset, np.concatenate([t.stated for t in terms]), np.concatenate(starts))
    values[is_asked] = _offset_values(offset_coef, list(names[is_asked]))
    parameters = Parameters(
        blocks=tuple(blocks),
        values=values,
        free=~is_offset,
        penalized=np.array([not _BASELINE.fullmatch(name) for name in names]),
        units=units,
    )
    is_bad = (parameters.statistic < 0) & ~(np.isfinite(values) & (values >= parameters.lower))
    if is_bad.any():
        raise FormulaError(
            f"{names[is_bad][0]} is curved, so as an offset it needs a finite coefficient and a "
            f"finite decay of at least {parameters.lower.max():g}. For -inf, use fixed=TRUE."
        )
    return parameters


def _in_order(offset_coef: Any, names: list[str]) -> Any:
    """Named values in the order of the offsets. ``edges`` may stand for ``offset(edges)``."""
    named = named_values(offset_coef, "offset_coef")
    if named is None:
        return as_pandas(offset_coef)
    if list(named) == list(range(len(named))):  # a Series without labels
        return list(named.values())
    full = {name if name in names else f"offset({name})": value for name, value in named.items()}
    if len(full) < len(named) or full.keys() != set(names):
        raise FormulaError(f"offset_coef must name {quoted(names)} once each, not {quoted(named)}.")
    return [full[name] for name in names]


def _offset_values(offset_coef: Any, names: list[str]) -> Array:
    if names:
        offset_coef = _in_order(offset_coef, names)
    try:
        values = np.array([] if offset_coef is None else as_list(offset_coef), float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.shape != (len(names),) or np.isnan(values).any():
        wanted = f"a number for each of {quoted(names)}" if names else "an offset() in the formula"
        raise FormulaError(f"offset_coef needs {wanted}; it is {offset_coef!r}.")
    return values
