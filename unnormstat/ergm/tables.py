"""From bound terms to a model's tables: its statistics' names, and its parameter map."""

import re
from collections import Counter
from itertools import count
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, listing, quoted, warn
from unnormstat.core.frames import as_pandas, named_values
from unnormstat.core.parameter_blocks import Curved, Identity, ParameterBlock
from unnormstat.core.parameters import Parameters
from unnormstat.ergm.language.arguments import as_list
from unnormstat.ergm.terms.base import Block, Dependent, check_table
from unnormstat.ergm.terms.bound import BoundTerm, by_term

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
