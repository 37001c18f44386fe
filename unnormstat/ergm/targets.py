"""An ERGM that is fitted to stated statistics, with no observed network.

The likelihood needs only T. Chains still need a place to start, and take a draw from the
dyad-independent part of the model, fitted to its own share of the targets.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.objectives import Likelihood, LogSumExp, SumOverObservations
from unnormstat.core.parameters import Parameters
from unnormstat.core.random import Streams
from unnormstat.core.solver import Target, maximize
from unnormstat.ergm.constraints.family import ConstrainedFamily, family_on
from unnormstat.ergm.effects.strata import census
from unnormstat.ergm.extremes import by_column
from unnormstat.ergm.family import GraphFamily

_ROUNDS, _SWEEPS = 6, 10
_MILD_PENALTY, _ROUNDING = 1e-3, 1e-9


class TargetFamily(GraphFamily):
    has_targets = True
    #: NaN for an offset's statistic, which has none.
    targets: Array

    def with_data(self, data: States, unobserved: dict[int, Array]) -> GraphFamily:
        return family_on(self.space, self.blocks, self.dyads, data, unobserved)

    def observed_total(self) -> Array:
        return self.targets

    @cached_property
    def complete_total(self) -> Array:
        return np.nan_to_num(self.targets)

    def initial_objective(self) -> SumOverObservations:
        raise Unsupported("it has target statistics in place of a network")

    def check_estimable(self, penalized: bool) -> None:
        """The starting network says nothing about that."""

    def is_independent(self) -> bool:
        return False

    def exact(self) -> Exact:
        if self.dependents or self.is_constrained:
            return super().exact()
        return Exact(self.independent_normalizer, cost=0.0)

    @cached_property
    def _dyad_rows(self) -> tuple[Array, Array, Array]:
        """The distinct free dyads' statistics, with zero for dependent ones; how many dyads each
        stands for; and the statistics with none of them tied.
        """
        dyads, ties = self.dyads, self.data[0]
        values, counts = zip(*census(dyads, np.ones(dyads.width, bool)), strict=True)
        rows = np.zeros((sum(map(len, counts)), len(self.dependent)))
        rows[:, ~self.dependent] = sparse.vstack(list(map(sparse.csr_array, values))).toarray()
        return rows, np.concatenate(counts), self.summarize([ties[~dyads.are_free(ties)]])[0]

    @cached_property
    def independent_normalizer(self) -> LogSumExp:
        """Each free dyad is a group of two states, and the rest of the graph a group of one."""
        rows, counts, base = self._dyad_rows
        states = np.stack([np.zeros_like(rows), rows], axis=1).reshape(-1, rows.shape[1])
        starts = np.r_[np.arange(0, len(states) + 1, 2), len(states) + 1]
        weights = np.r_[counts, 1.0]
        return LogSumExp(Design(np.vstack([states, base])), starts=starts, weights=weights)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Values that no network is below, and that none is above."""
        rows, counts, base = self._dyad_rows
        low, high = base + counts @ np.minimum(rows, 0), base + counts @ np.maximum(rows, 0)
        if blocks := self.dependents:
            low[self.dependent] = np.where(
                by_column(blocks, [b.is_count for b in blocks]), 0, -np.inf
            )
            high[self.dependent] = by_column(blocks, [block.most for block in blocks])
        return low, high

    def extremes(self) -> Array:
        low, high = (np.isclose(self.targets, x, _ROUNDING, _ROUNDING) for x in self.bounds)
        return np.where(low, -1.0, high)


class ConstrainedTargetFamily(TargetFamily, ConstrainedFamily):
    pass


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


def _aiming(family: GraphFamily, state: Array, targets: Array) -> TargetFamily:
    kind = ConstrainedTargetFamily if family.is_constrained else TargetFamily
    aimed = kind(family.space, family.blocks, family.dyads, [state], {})
    aimed.targets = targets
    return aimed


def _independent_start(family: TargetFamily, parameters: Parameters) -> Parameters:
    """The parameters, starting from the fit of the dyad-independent terms alone."""
    held = parameters.fixing(parameters.touching(family.dependent), parameters.values)
    if not held.free.any():
        return parameters
    likelihood = Likelihood(family.complete_total, [(1.0, family.independent_normalizer)])
    target = Target(likelihood, held, _MILD_PENALTY * held.free_units**2)
    return replace(parameters, values=held.full(maximize(target, held.start, lambda _: None)))


def with_targets(
    family: GraphFamily, parameters: Parameters, given: Any, names: list[str]
) -> tuple[GraphFamily, Parameters]:
    """The family that matches these statistics, and parameters that start near its estimate."""
    if family.unobserved:
        raise DataError("target_stats stand in for the ties, so none can be unobserved.")
    is_offset = np.ones(len(names), bool)
    for block in parameters.blocks:
        is_free = parameters.free[np.isin(parameters.names, block.names)]
        is_offset[block.statistics] = ~is_free.any() if block.is_shape.any() else ~is_free
    aimed = _aiming(family, family.data[0], _checked(given, names, is_offset))
    low, high = aimed.bounds
    if (is_out := ((aimed.targets < low) | (aimed.targets > high)) & (aimed.extremes() == 0)).any():
        k = int(np.argmax(is_out))
        raise DataError(
            f"No network has {names[k]} = {aimed.targets[k]:g}: on these nodes it lies between "
            f"{low[k]:g} and {high[k]:g}."
        )
    parameters = _independent_start(aimed, parameters)
    eta, stream = parameters.natural(parameters.start), Streams(0).new()
    for _ in range(_ROUNDS):
        # A sweep is as long as the network is large, so each round makes longer ones.
        chain = aimed.chain(eta, aimed.data[0], stream)
        chain.run(aimed.new_summaries(1), _SWEEPS)
        aimed = _aiming(family, chain.state(), aimed.targets)
    return aimed, parameters
