"""What a field's family asks of its kernels, and the two answers.

On two levels they agree, but the binary kernels are up to nine times as fast.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Exact
from unnormstat.fields.kernels.checkerboard import (
    BoardLayout,
    CheckerboardChain,
    PottsCheckerboardChain,
    has_two_colours,
)
from unnormstat.fields.kernels.cluster import ClusterChain, PottsClusterChain
from unnormstat.fields.kernels.cuts import expansion_optimum, most_probable
from unnormstat.fields.kernels.systems import (
    FieldSystem,
    PottsSystem,
    code_surroundings,
    count_surroundings,
    odds_tables,
    summarize_fields,
    summarize_levels,
)
from unnormstat.fields.kernels.transfer import potts_transfer_matrix, transfer_matrix
from unnormstat.fields.sites import SiteGraph
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import strata_by
from unnormstat.mcmc.discrete.primitives import System

# tanh(β/2) × branching is 1.24 at the square lattice's critical point, and 1.07 at β = 0.75.
_NEAR_CRITICAL = 1.05
# The share of a Potts field's critical coupling beyond which clusters mix faster than sites.
_SHARE_OF_CRITICAL = 0.92


@dataclass(frozen=True, eq=False)
class Kernels(ABC):
    """``fields`` and ``couplings`` are always those of ``split``."""

    graph: SiteGraph
    n_levels: int

    is_binary: ClassVar[bool]
    cluster_chain: ClassVar[type[ClusterChain]]
    checkerboard_chain: ClassVar[type[CheckerboardChain | PottsCheckerboardChain]]
    #: Shares of the couplings whose most probable fields are worth jumping to. Entropy may favour
    #: those of the weaker ones.
    landmark_shares: ClassVar[tuple[float, ...]]

    @cached_property
    def layout(self) -> BoardLayout | None:
        grid = self.graph.grid
        return BoardLayout(self.graph, grid) if grid and has_two_colours(grid) else None

    @abstractmethod
    def split(self, eta: Array) -> tuple[Array, Array]:
        """The sites' fields, in the form that these kernels take, and each kind's coupling."""

    @abstractmethod
    def by_level(self, fields: Array) -> Array:
        """The fields by site and level."""

    @abstractmethod
    def system(self, eta: Array, summary: Array, free: Array) -> System:
        """With every site at the first level."""

    @abstractmethod
    def summarize(self, states: Array, out: Array) -> None:
        """Write each state's T."""

    @abstractmethod
    def log_weights(self, eta: Array, states: Array) -> Array:
        """By state, site and level, the log chance given the rest, up to a constant."""

    def log_odds(self, eta: Array, states: Array) -> Array:
        """By state and site, those of the second level against the first."""
        weights = self.log_weights(eta, states)
        return weights[..., 1] - weights[..., 0]

    @abstractmethod
    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array] | None:
        """``DiscreteFamily.strata``, if sites with like surroundings can be found quickly."""

    @abstractmethod
    def can_cluster(self, couplings: Array) -> bool:
        """Whether the cluster updates are valid."""

    @abstractmethod
    def is_strong(self, couplings: Array) -> bool:
        """Whether the field is near its critical point, or past it."""

    @abstractmethod
    def is_even(self, fields: Array) -> bool:
        """Whether every site has the same field."""

    @abstractmethod
    def far_states(
        self, family: CrossingFamily, eta: Array, rng: np.random.Generator
    ) -> list[Array]:
        """``CrossingFamily.far_states``, for a field that may be ordered."""

    @abstractmethod
    def most_probable(self, by_level: Array, couplings: Array) -> Array:
        """The best state that minimum cuts can find. No coupling may be negative."""

    @abstractmethod
    def transfer_matrix(self, patterns: Sequence[Array]) -> Exact:
        """log Z, and the sums over the completions of ``patterns``."""


class BinaryKernels(Kernels):
    is_binary = True
    cluster_chain = ClusterChain
    checkerboard_chain = CheckerboardChain
    landmark_shares = 1.0, 0.5, 0.25

    def split(self, eta: Array) -> tuple[Array, Array]:
        return self.graph.split(eta)

    def by_level(self, fields: Array) -> Array:
        return np.column_stack([np.zeros(len(fields)), fields])

    def system(self, eta: Array, summary: Array, free: Array) -> FieldSystem:
        graph, (fields, couplings) = self.graph, self.split(eta)
        x, tables = np.zeros(graph.n_sites, np.uint8), odds_tables(graph, fields, couplings)
        terms = fields, couplings, graph.design
        return FieldSystem(x, summary, free, *terms, *graph.neighbours, graph.tally, *tables)

    def summarize(self, states: Array, out: Array) -> None:
        summarize_fields(states, self.graph.design, self.graph.bonds, self.graph.tally, out)

    def log_weights(self, eta: Array, states: Array) -> Array:
        return np.pad(self.log_odds(eta, states)[..., None], [(0, 0), (0, 0), (1, 0)])

    def log_odds(self, eta: Array, states: Array) -> Array:
        fields, couplings = self.split(eta)
        return fields + (2.0 * states - 1.0) @ self.graph.pulls(couplings)

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array] | None:
        grid = self.graph.grid
        if grid is None or self.graph.design.shape[1] > 1:
            return None
        counts, examples = np.zeros((2, (2 * grid.neighbors + 1) ** 2, 2), np.int64)
        is_observed = observed_mask((1, len(state)), {0: unobserved})[0]
        neighbours = self.graph.neighbours
        count_surroundings(state, is_observed, neighbours, grid.neighbors, counts, examples)
        return examples[counts > 0], counts[counts > 0].astype(float)

    def can_cluster(self, couplings: Array) -> bool:
        return True

    def is_strong(self, couplings: Array) -> bool:
        typical = np.abs(couplings) @ self.graph.bond_counts / max(1, len(self.graph.bonds))
        strength = np.tanh(typical / 2) * self.graph.branching
        return bool(strength > _NEAR_CRITICAL or np.abs(couplings).max() > 2.0)

    def is_even(self, fields: Array) -> bool:
        return bool(np.ptp(fields) == 0)

    def far_states(
        self, family: CrossingFamily, eta: Array, rng: np.random.Generator
    ) -> list[Array]:
        fields, couplings = self.split(eta)
        starts = family.constant_states()
        if fields.min() < 0 < fields.max():
            starts.append((fields > 0).astype(np.uint8))
        if (couplings < 0).any():
            starts += family.random_states(np.full(2, 10.0), rng)
        return starts

    def most_probable(self, by_level: Array, couplings: Array) -> Array:
        bonds = self.graph.bonds
        return most_probable(by_level[:, 1], bonds[:, :2], couplings[bonds[:, 2]])

    def transfer_matrix(self, patterns: Sequence[Array]) -> Exact:
        return transfer_matrix(self.graph, patterns)


class LevelKernels(Kernels):
    is_binary = False
    cluster_chain = PottsClusterChain
    checkerboard_chain = PottsCheckerboardChain
    landmark_shares = 1.0, 0.5

    def split(self, eta: Array) -> tuple[Array, Array]:
        return self.graph.split_levels(eta)

    def by_level(self, fields: Array) -> Array:
        return np.broadcast_to(fields, (self.graph.n_sites, self.n_levels))

    def system(self, eta: Array, summary: Array, free: Array) -> PottsSystem:
        fields, couplings = self.split(eta)
        starts, neighbours, kinds = self.graph.neighbours
        return PottsSystem(
            x=np.zeros(self.graph.n_sites, np.uint8),
            summary=summary,
            free=free,
            weights=np.empty(self.n_levels),
            fields=fields,
            couplings=couplings,
            design=self.graph.design,
            starts=starts,
            neighbours=neighbours,
            kinds=kinds,
        )

    def log_weights(self, eta: Array, states: Array) -> Array:
        fields, couplings = self.split(eta)
        pulls = self.graph.pulls(couplings)
        agreements = [(states == level).astype(float) @ pulls for level in range(self.n_levels)]
        return fields + np.stack(agreements, axis=2)

    def summarize(self, states: Array, out: Array) -> None:
        summarize_levels(states, self.n_levels, self.graph.design, self.graph.bonds, out)

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array] | None:
        graph, base = self.graph, self.graph.most_neighbours + 1
        n_digits = graph.n_kinds * self.n_levels
        if graph.design.shape[1] > 1 or self.n_levels * base**n_digits >= 2**63:
            return None
        digits = self.n_levels * base ** np.arange(n_digits).reshape(graph.n_kinds, -1)
        codes, sites = np.empty(len(state), np.int64), np.delete(np.arange(len(state)), unobserved)
        code_surroundings(state, graph.neighbours, digits, codes)
        return strata_by(codes[sites], sites)

    def can_cluster(self, couplings: Array) -> bool:
        return bool((couplings >= 0).all())

    def is_strong(self, couplings: Array) -> bool:
        # Exact for the square lattice, whose critical point is log(1 + √K).
        critical = np.log1p(2 * np.sqrt(self.n_levels) / max(self.graph.branching - 1, 1e-9))
        return bool(couplings.mean() > _SHARE_OF_CRITICAL * critical or couplings.max() > 2.0)

    def is_even(self, fields: Array) -> bool:
        return len(fields) == 1

    def far_states(
        self, family: CrossingFamily, eta: Array, rng: np.random.Generator
    ) -> list[Array]:
        fields = self.split(eta)[0]
        starts = family.random_states(np.full(2, 10.0), rng)
        if len(fields) > 1:
            return [*starts, *family.constant_states(), fields.argmax(axis=1).astype(np.uint8)]
        # Clusters take any level that fills the field to any other.
        return [*starts, np.full(family.n_sites, fields.argmax(), np.uint8)]

    def most_probable(self, by_level: Array, couplings: Array) -> Array:
        bonds = self.graph.bonds
        return expansion_optimum(by_level, bonds[:, :2], couplings[bonds[:, 2]]).astype(np.uint8)

    def transfer_matrix(self, patterns: Sequence[Array]) -> Exact:
        return potts_transfer_matrix(self.graph, self.n_levels, patterns)
