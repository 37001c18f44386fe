"""The work that a formula's operators do for each dyad, laid out flat.

Every statistic along the way has a *slot*. Terms fill theirs, each on its own view of the graph,
and then *steps* fill the others from those, in order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.views import GIVEN, UNION, View
from unnormstat.ergm.terms.base import Dependent

ADD, LOG, EXP = range(3)


class Step(NamedTuple):
    """``ADD`` adds to the target ``weight`` × the network's multiplier × the source. The others
    are functions of the source, and for ``LOG`` the weight is its value at zero.
    """

    action: int
    source: int
    target: int
    #: A column of the plan's ``multipliers``.
    multiplier: int
    weight: float


class Plan:
    def __init__(self, blocks: Sequence[Dependent], network_of: Array, is_directed: bool) -> None:
        """The plan for those of these blocks that have a recipe."""
        self.network_of = network_of
        whole = View(GIVEN, len(network_of), 0, is_directed)
        self.views, self.parents = [whole], [-1]
        self.terms: list[Dependent] = []
        #: For each term, its view and its first slot.
        self.term_places: list[tuple[int, int]] = []
        self.steps: list[Step] = []
        #: A row for each network.
        self.multipliers = np.ones((network_of.max() + 1, 1))
        self.n_slots = 0
        #: For each result, its slot and its place among the statistics of all the blocks.
        self.results: list[tuple[int, int]] = []
        start = 0
        for block in blocks:
            if block.recipe is not None:
                places = range(start, start + len(block.names))
                self.results += zip(self.place(block, 0).tolist(), places, strict=True)
            start += len(block.names)

    @property
    def needs_totals(self) -> bool:
        """Whether some change depends on the value of a statistic, as that of a logarithm does."""
        return any(step.action != ADD for step in self.steps)

    def new_slots(self, count: int) -> Array:
        self.n_slots += count
        return np.arange(self.n_slots - count, self.n_slots)

    def place(self, block: Dependent, view: int) -> Array:
        """The slots of a block's statistics on this view."""
        if block.recipe is not None:
            return block.recipe.place(self, view)
        self.terms.append(block)
        self.term_places.append((view, self.n_slots))
        return self.new_slots(len(block.names))

    def number_of(self, view: View, parent: int) -> int:
        if view not in self.views:
            if len(self.views) == 1:
                # The previous network has the second place, whether or not there is one.
                self.views, self.parents = 2 * self.views, 2 * self.parents
            self.views.append(view)
            self.parents.append(parent)
        return self.views.index(view)

    @property
    def previous(self) -> Array:
        ties = (view.previous for view in self.views if view.rule >= UNION)
        return next(ties, np.zeros(0, np.int64))


@dataclass(frozen=True)
class OnView:
    block: Dependent
    view: View

    def place(self, plan: Plan, view: int) -> Array:
        return plan.place(self.block, plan.number_of(self.view, view))


@dataclass(frozen=True)
class Combination:
    """Weighted sums of the blocks' statistics, each again for every column of ``design``."""

    blocks: Sequence[Dependent]
    weights: Array
    #: A row for each network.
    design: Array

    def place(self, plan: Plan, view: int) -> Array:
        sources = np.concatenate([plan.place(block, view) for block in self.blocks])
        first, width = plan.multipliers.shape[1], self.design.shape[1]
        plan.multipliers = np.hstack([plan.multipliers, self.design])
        targets = plan.new_slots(len(self.weights) * width)
        plan.steps += [
            Step(ADD, sources[k], targets[row * width + c], first + c, self.weights[row, k])
            for row, k in np.argwhere(self.weights)
            for c in range(width)
        ]
        return targets


@dataclass(frozen=True)
class Function:
    """``LOG`` or ``EXP`` of each of a block's statistics, in each network."""

    block: Dependent
    action: int
    at_zero: float

    def place(self, plan: Plan, view: int) -> Array:
        sources = plan.place(self.block, view)
        targets = plan.new_slots(len(sources))
        plan.steps += [
            Step(self.action, source, target, 0, self.at_zero)
            for source, target in zip(sources, targets, strict=True)
        ]
        return targets
