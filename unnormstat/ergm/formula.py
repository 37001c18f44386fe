"""From a formula to its statistics and parameters."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.blocks import Curved, Identity, ParameterBlock
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.core.parameters import Parameters
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import as_list, check_width, value_of
from unnormstat.ergm.language.syntax import Node, parse
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic, check_table
from unnormstat.ergm.terms.catalogue import NOT_BUILT_IN, TERMS
from unnormstat.ergm.terms.forms import Form
from unnormstat.ergm.terms.objects import as_formula

# Their squares, summed over dyads, must still be finite.
_LARGEST_VALUE = 1e140


@dataclass(frozen=True)
class BoundTerm:
    """One term of a formula, bound to a network."""

    block: Block
    is_offset: bool = False

    def labelled(self, names: list[str]) -> list[str]:
        return [f"offset({name})" if self.is_offset else name for name in names]


def bind_formula(formula: Any, network: Network) -> list[BoundTerm]:
    formula = as_formula(formula)
    pieces = _pieces(right_side(parse(str(formula))), network, formula._own)
    names = Counter(name for piece in pieces for name in piece.labelled(piece.block.names))
    if repeats := [name for name, count in names.items() if count > 1]:
        raise FormulaError(f"The formula has these statistics more than once: {quoted(repeats)}.")
    if shapes := [p.block.table.shape for p in pieces if isinstance(p.block, Dependent)]:
        check_table(len(shapes) * int(np.max(shapes, axis=0).prod()))
    return pieces


def storable(formula: Any) -> Any:
    """A formula as text, unless it has a term of the user's own."""
    return formula if as_formula(formula)._own else str(formula)


def right_side(tree: Node) -> Node:
    """Without R's leading ``~``, or ``network ~``."""
    is_tilde = tree.is_a("unary", "~") or (
        tree.is_a("binary", "~") and tree.parts[0].kind == "name"
    )
    return tree.parts[-1] if is_tilde else tree


def _pieces(node: Node, network: Network, own: Mapping[str, Any]) -> list[BoundTerm]:
    if node.is_a("binary", "+"):
        return _joined(node, (_pieces(part, network, own) for part in node.parts))
    if node.is_a("binary", ":", "*"):
        left, right = (_pieces(part, network, own) for part in node.parts)
        product = [BoundTerm(_finite(_interaction(node, left, right), node))]
        return product if node.value == ":" else _joined(node, [left, right, product])
    if node.is_a("call", "offset"):
        if len(node.parts) != 1:
            raise node.error("offset() takes one term. Give its value in offset_coef.")
        return [replace(piece, is_offset=True) for piece in _pieces(node.parts[0], network, own)]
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


def _check_width(node: Node, width: int) -> None:
    try:
        check_width(width)
    except FormulaError as error:
        raise node.error(str(error)) from None


def _joined(node: Node, parts: Iterable[list[BoundTerm]]) -> list[BoundTerm]:
    pieces, width = [], 0
    for part in parts:
        pieces += part
        width += sum(len(piece.block.names) for piece in part)
        _check_width(node, width)
    return pieces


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


def _side_by_side(node: Node, pieces: list[BoundTerm]) -> Dyadic:
    blocks = [p.block for p in pieces if isinstance(p.block, Dyadic) and not p.is_offset]
    if len(blocks) < len(pieces):
        raise node.error(
            "Only dyad-independent terms can interact, and offset() goes around the whole product."
        )
    return Dyadic(
        [name for block in blocks for name in block.names],
        lambda i, j: np.column_stack([block.values(i, j) for block in blocks]).astype(float),
        list({id(x): x for block in blocks for x in block.attributes}.values()),
    )


def _interaction(node: Node, left: list[BoundTerm], right: list[BoundTerm]) -> Dyadic:
    """The product of each statistic on the left with each on the right; the left varies faster."""
    a, b = _side_by_side(node, left), _side_by_side(node, right)
    _check_width(node, width := len(a.names) * len(b.names))

    def values(i: Array, j: Array) -> Array:
        return (a.values(i, j)[:, None, :] * b.values(i, j)[:, :, None]).reshape(len(i), width)

    names = [f"{first}:{second}" for second in b.names for first in a.names]
    return Dyadic(names, values, [*a.attributes, *b.attributes])


def call(builder: Callable[..., Any], node: Node, network: Network) -> Any:
    """Call a builder with the node's arguments. Its complaints then point at the node."""
    # R's dotted argument names have underscores in Python, and so do Python's reserved words.
    parameters = list(inspect.signature(builder).parameters.values())[1:]
    valid = {parameter.name.rstrip("_").replace("_", "."): parameter for parameter in parameters}
    arguments = {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is not None:
            if (key := keyword.rstrip("_").replace("_", ".")) not in valid:
                raise node.error(
                    f"{node.value} has no argument {keyword!r}. {suggestion(key, valid)}"
                )
            if valid[key].name in arguments:
                raise part.error(f"{keyword!r} is given twice.")
            arguments[valid[key].name] = value_of(part)
    unfilled = [parameter for parameter in parameters if parameter.name not in arguments]
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is None:
            if not unfilled or unfilled[0].kind == inspect.Parameter.KEYWORD_ONLY:
                raise part.error(f"{node.value} takes no further argument without a name.")
            arguments[unfilled.pop(0).name] = value_of(part)
    if absent := [p.name.rstrip("_") for p in unfilled if p.default is inspect.Parameter.empty]:
        raise node.error(f"{node.value} needs the argument {quoted(absent)}.")
    try:
        return builder(network, **arguments)
    except (FormulaError, DataError) as error:
        raise type(error)(node.pointing(f"In {node.value}: {error}")) from None


def parameters_of(pieces: list[BoundTerm], offset_coef: Any, units: Array) -> Parameters:
    blocks: list[ParameterBlock] = []
    values: list[float] = []
    is_offset: list[bool] = []
    column = 0
    for piece in pieces:
        block, width = piece.block, len(piece.block.names)
        statistics = slice(column, column + width)
        if isinstance(block, Dependent) and (decay := block.decay) is not None:
            blocks.append(Curved(piece.labelled(decay.names), statistics, decay.weights))
            values += [0.0, decay.start]
        else:
            blocks.append(Identity(piece.labelled(block.names), statistics))
            values += [0.0] * width
        is_offset += [piece.is_offset] * len(blocks[-1].names)
        column += width

    names = np.array([name for own in blocks for name in own.names])
    fixed, start = np.array(is_offset), np.array(values)
    start[fixed] = _offset_values(offset_coef, list(names[fixed]))
    parameters = Parameters(tuple(blocks), start, ~fixed, names != "edges", units)
    is_bad = (parameters.statistic < 0) & ~(np.isfinite(start) & (start >= parameters.lower))
    if is_bad.any():
        raise FormulaError(
            f"{names[is_bad][0]} is curved, so offset_coef needs a finite coefficient "
            "and a finite decay of at least 0 for it. For -inf, use fixed=TRUE."
        )
    return parameters


def _offset_values(offset_coef: Any, names: list[str]) -> Array:
    try:
        values = np.array([] if offset_coef is None else as_list(offset_coef), float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.shape != (len(names),) or np.isnan(values).any():
        wanted = f"a number for each of {quoted(names)}" if names else "an offset() in the formula"
        raise FormulaError(f"offset_coef needs {wanted}; it is {offset_coef!r}.")
    return values
