"""An ERGM that is fitted to stated statistics, with no observed network.

The likelihood needs only T. Chains still need a place to start, and take a draw from the
dyad-independent part of the model, fitted to its own share of the targets.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.objectives import Likelihood, LogSumExp
from unnormstat.core.parameters import Parameters
from unnormstat.core.solver import Target, maximize
from unnormstat.ergm.effects.strata import census
from unnormstat.ergm.extremes import by_column
from unnormstat.ergm.sums import DyadSums

_MILD_PENALTY, _ROUNDING = 1e-3, 1e-9


@dataclass(frozen=True)
class Targets:
    """The statistics to match, and what is known of them without a chain."""

    #: NaN for an offset's statistic, which has none.
    values: Array
    #: log Z of the dyad-independent terms alone.
    independent_normalizer: LogSumExp
    #: Values that no network is below, and that none is above.
    low: Array
    high: Array

    def extremes(self) -> Array:
        low, high = (
            np.isclose(self.values, x, _ROUNDING, _ROUNDING) for x in (self.low, self.high)
        )
        return np.where(low, -1.0, high)


def _targets(family: DyadSums, values: Array) -> Targets:
    # The distinct free dyads' statistics, with zero for dependent ones; how many dyads each
    # stands for; and the statistics with none of them tied.
    dyads, ties, dependent = family.dyads, family.data[0], family.dependent
    parts, sizes = zip(*census(dyads, np.ones(dyads.width, bool)), strict=True)
    counts, base = np.concatenate(sizes), family.summarize([ties[~dyads.are_free(ties)]])[0]
    rows = np.zeros((len(counts), len(dependent)))
    rows[:, ~dependent] = sparse.vstack(list(map(sparse.csr_array, parts))).toarray()

    # Each free dyad is a group of two states, and the rest of the graph a group of one.
    states = np.stack([np.zeros_like(rows), rows], axis=1).reshape(-1, rows.shape[1])
    starts = np.r_[np.arange(0, len(states) + 1, 2), len(states) + 1]
    design = Design(np.vstack([states, base]))
    normalizer = LogSumExp(design, starts=starts, weights=np.r_[counts, 1.0])

    low, high = base + counts @ np.minimum(rows, 0), base + counts @ np.maximum(rows, 0)
    if blocks := family.dependents:
        low[dependent] = np.where(by_column(blocks, [b.is_count for b in blocks]), 0, -np.inf)
        high[dependent] = by_column(blocks, [block.most for block in blocks])
    return Targets(values, normalizer, low, high)


def _checked(given: Any, names: list[str], is_offset: Array) -> Array:
    wanted = [name for name, skip in zip(names, is_offset, strict=True) if not skip]
    if isinstance(given, pd.Series | Mapping):
        by_name = dict(given.items())
        if len(set(wanted)) < len(wanted) or not set(wanted) <= set(by_name) <= set(names):
            raise DataError(
                f"target_stats must name {quoted(wanted)} once each, not {quoted(by_name)}."
            )
        given = [by_name[name] for name in wanted]
    try:
        values = np.array(given, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.shape != (len(wanted),) or not np.isfinite(values).all():
        raise DataError(
            f"target_stats needs a number for each of {quoted(wanted)}; it is {given!r}."
        )
    targets = np.full(len(names), np.nan)
    targets[~is_offset] = values
    return targets


def _independent_start(targets: Targets, dependent: Array, parameters: Parameters) -> Parameters:
    """The parameters, starting from the fit of the dyad-independent terms alone."""
    held = parameters.fixing(parameters.touching(dependent), parameters.values)
    if not held.free.any():
        return parameters
    likelihood = Likelihood(np.nan_to_num(targets.values), [(1.0, targets.independent_normalizer)])
    target = Target(likelihood, held, _MILD_PENALTY * held.free_units**2)
    return replace(parameters, values=held.full(maximize(target, held.start, lambda _: None)))


def read_targets(
    family: DyadSums, parameters: Parameters, given: Any, names: list[str]
) -> tuple[Targets, Parameters]:
    """The statistics that the user gave, and parameters that start near their estimate."""
    if family.unobserved:
        raise DataError("target_stats stand in for the ties, so none can be unobserved.")
    is_offset = np.ones(len(names), bool)
    for block in parameters.blocks:
        is_free = parameters.free[np.isin(parameters.names, block.names)]
        is_offset[block.statistics] = ~is_free.any() if block.is_shape.any() else ~is_free
    targets = _targets(family, _checked(given, names, is_offset))
    values, low, high = targets.values, targets.low, targets.high
    if (is_out := ((values < low) | (values > high)) & (targets.extremes() == 0)).any():
        k = int(np.argmax(is_out))
        raise DataError(
            f"No network has {names[k]} = {values[k]:g}: on these nodes it lies between "
            f"{low[k]:g} and {high[k]:g}."
        )
    return targets, _independent_start(targets, family.dependent, parameters)
