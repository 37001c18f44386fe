"""From bound terms to a model's tables: its statistics' names, and its parameter map."""

from collections import Counter
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.blocks import Curved, Identity, ParameterBlock
from unnormstat.core.errors import FormulaError, quoted, warn
from unnormstat.core.parameters import Parameters
from unnormstat.ergm.language.arguments import as_list
from unnormstat.ergm.terms.base import Block, Dependent, check_table
from unnormstat.ergm.terms.bound import BoundTerm


def blocks_of(terms: list[BoundTerm]) -> list[Block]:
    blocks = [term.block for term in terms]
    if shapes := [block.table.shape for block in blocks if isinstance(block, Dependent)]:
        check_table(len(shapes) * int(np.max(shapes, axis=0).prod()))
    return blocks


def statistic_names(terms: list[BoundTerm]) -> list[str]:
    names = [name for term in terms for name in term.labelled(term.block.names)]
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise FormulaError(f"The formula has these statistics more than once: {quoted(repeats)}.")
    return names


def parameters_of(terms: list[BoundTerm], offset_coef: Any, units: Array) -> Parameters:
    blocks: list[ParameterBlock] = []
    values: list[float] = []
    is_offset: list[bool] = []
    column = 0
    for term in terms:
        block, width = term.block, len(term.block.names)
        statistics = slice(column, column + width)
        if isinstance(block, Dependent) and (decay := block.decay) is not None:
            blocks.append(
                Curved(term.labelled(decay.names), statistics, decay.weights, decay.least)
            )
            values += [0.0, decay.start]
            if decay.seems_fixed and not term.is_offset:
                warn(
                    f"{decay.names[-1]} will be estimated, as in statnet, and {decay.start:g} is "
                    "only its starting value. Add fixed=TRUE to hold it there, or fixed=FALSE to "
                    "silence this."
                )
        else:
            blocks.append(Identity(term.labelled(block.names), statistics))
            values += [0.0] * width
        is_offset += [term.is_offset] * len(blocks[-1].names)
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
