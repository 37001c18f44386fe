"""Simulation of a table whose rows are independent, but each have a distribution of their own.

Such a table is one observation, yet a few copies of it hold as many independent rows as a method
needs. So its Monte Carlo errors come from the spread among chains within groups of rows, and its
mixing time from a few rows alone.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, equal_groups
from unnormstat.core.family import Family
from unnormstat.core.objectives import Objective, SumOverObservations
from unnormstat.core.run import Run
from unnormstat.mcmc.chains import N_CHAINS, Chains

_PILOT_ROWS = 32
_GROUPS, _MIN_BLOCKS = 32, 96
# Autocorrelation times.
_BURNIN = 6


class RowsFamily(Family):
    """A state is such a table, row after row. Simulated tables have no weights."""

    #: The rows and the columns of a state.
    shape: tuple[int, int]

    @property
    @abstractmethod
    def row_weights(self) -> Array:
        """Each row's multiplier in an objective."""

    @abstractmethod
    def part(self, rows: Array) -> "RowsFamily":
        """The family of tables of these rows."""

    @abstractmethod
    def row_design(self, states: Array, rows: Array) -> Design:
        """T of single rows, each of which is a state of the table's row that ``rows`` names."""

    @abstractmethod
    def row_pseudo_likelihood(self, states: Array, rows: Array) -> SumOverObservations:
        """Likewise."""

    @abstractmethod
    def complete_pseudo_likelihood(self) -> Objective | None:
        """That of the data's rows in which nothing is unobserved, if there are any."""


def mixing_time(family: RowsFamily, eta: Array, run: Run) -> int | None:
    """A row's autocorrelation time in sweeps, or None if rows have modes that hold their chains."""
    n = family.shape[0]
    chains = Chains(family.part(np.linspace(0, n - 1, min(n, _PILOT_ROWS)).astype(int)), run)
    time = 2 * chains.warm_up(eta, apart=0.5)
    return time if chains.modes.count == 1 else None


@dataclass(frozen=True)
class RowDraws:
    """Draws of some of a table's rows. A *block* is one chain's draws of one group of rows."""

    family: RowsFamily
    #: (chain, row, draw, column), and which rows of the table those are.
    states: Array
    rows: Array

    def _flat(self) -> tuple[Array, Array, Array]:
        """Single rows, the place of each, and weights that give the mean of the table's T."""
        n_chains, _, length, width = self.states.shape
        rows = np.tile(self.rows.repeat(length), n_chains)
        weights = self.family.row_weights[rows] / (n_chains * length)
        return self.states.reshape(-1, width), rows, weights

    @cached_property
    def _starts(self) -> Array:
        n_chains, n, length, _ = self.states.shape
        within = np.linspace(0, n, min(n, _GROUPS) + 1).astype(int)[:-1]
        return length * np.append((np.arange(n_chains)[:, None] * n + within), n_chains * n)

    def deviations(self, blocks: Array) -> Array:
        """Rows R such that R'R is the variance of the sum of these parts, one for each block."""
        n_chains = len(self.states)
        blocks = blocks.reshape(n_chains, -1, blocks.shape[1])
        scaled = (blocks - blocks.mean(axis=0)) * np.sqrt(n_chains / (n_chains - 1))
        return scaled.reshape(-1, blocks.shape[2])

    def statistics(self) -> Array:
        """Each block's part of the mean of T."""
        states, rows, weights = self._flat()
        return self.family.row_design(states, rows).sums(weights, self._starts)

    def pseudo_scores(self, eta: Array, run: Run) -> Array:
        """Each block's part of the mean score of the pseudo-likelihood."""
        (states, rows, weights), starts = self._flat(), self._starts

        def score(k: int) -> Array:
            block = slice(starts[k], starts[k + 1])
            objective = self.family.row_pseudo_likelihood(states[block], rows[block])
            return objective.weighted(weights[block]).evaluate(eta)[1]

        return np.array(run.map(score, range(len(starts) - 1), states.size))

    def thinned(self, size: float) -> "RowDraws":
        """Evenly spaced draws, of at least this many rows if there are as many."""
        stride = max(1, int(self.states[..., 0].size // size))
        return RowDraws(self.family, self.states[:, :, ::stride], self.rows)

    def pseudo_likelihood(self) -> Objective:
        """Its mean over the drawn tables."""
        states, rows, weights = self._flat()
        return self.family.row_pseudo_likelihood(states, rows).weighted(weights)

    def covariance(self) -> Array:
        """Of the table's T, from the spread among the chains in each row and draw."""
        n_chains, _, length, width = self.states.shape
        states = np.moveaxis(self.states, 0, 2).reshape(-1, width)
        rows = self.rows.repeat(length)
        weights = self.family.row_weights[rows] / length * n_chains / (n_chains - 1)
        return self.family.row_design(states, rows.repeat(n_chains)).within_group_covariance(
            np.full(len(states), 1 / n_chains), equal_groups(len(states), n_chains), weights
        )


class RowChains:
    """Chains that start at the data, and draw whole tables or only what is unobserved."""

    def __init__(self, family: RowsFamily, run: Run, *, completing: bool = False) -> None:
        self.family, (n, width) = family, family.shape
        self.rows, drawn, sites = np.arange(n), family, None
        if completing:
            rows, columns = np.divmod(family.unobserved[0], width)
            self.rows, places = np.unique(rows, return_inverse=True)
            drawn, sites = family.part(self.rows), places * width + columns
        count = max(N_CHAINS, 1 + -(-_MIN_BLOCKS // min(len(self.rows), _GROUPS)))
        each = None if sites is None else [sites] * count
        self._chains = Chains(drawn, run, starts=[drawn.data[0]] * count, sites=each)

    def __len__(self) -> int:
        return len(self._chains)

    def draw(self, eta: Array, n_tables: float, time: int) -> RowDraws:
        """About so many tables, given the ``mixing_time``."""
        length = int(np.ceil(n_tables / len(self)))
        tables = self._chains.draw_states(eta, length, max(2, time // 4), _BURNIN * time)
        states = np.reshape(tables, (len(self), length, len(self.rows), -1))
        return RowDraws(self.family, np.ascontiguousarray(states.swapaxes(1, 2)), self.rows)
