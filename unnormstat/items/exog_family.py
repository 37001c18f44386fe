"""Items with row covariates. Each row has its own Z, so the whole table is one observation.

Its sites are the cells, row by row. The rows are still its replicates, for a sandwich.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from unnormstat._jit.decorators import implements
from unnormstat.core.arrays import Array
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.run import Run
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.items.exog_objectives import (
    CovariateDesign,
    ExogPseudoLikelihood,
    RowDesign,
    RowEnumeration,
)
from unnormstat.items.family import PairFamily
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.discrete.conditionals import IsingFamily
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.mcmc.discrete.primitives import count_flip, log_odds

MAX_ENUMERATED_ITEMS = 17
_EXACT_BUDGET = 2e10
# The noise in a mean over this many tables adds a quarter of a per cent to a variance.
_SIMULATED_TABLES = 400


class ExogSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    #: Each cell's log-odds when the rest of its row is off, and the couplings in the 0/1 coding.
    fields: Array
    couplings: Array
    covariates: Array
    #: ``Pairs.index``, the value of off, and where the covariates' statistics start.
    places: Array
    off: float
    width: int


@implements(log_odds, ExogSystem)
def _log_odds(system: ExogSystem, site: int) -> float:
    item = site % len(system.places)
    total = system.fields[site]
    for other in range(len(system.places)):
        total += system.couplings[item, other] * system.x[site - item + other]
    return total


@implements(count_flip, ExogSystem)
def _count_flip(system: ExogSystem, site: int) -> None:
    d, rise = len(system.places), 1.0 - system.off
    row, item = divmod(site, d)
    step = rise * (1.0 - 2.0 * system.x[site])
    for other in range(d):
        if other == item:
            system.summary[item] += step
        elif system.places[item, other] >= 0:
            value = system.off + rise * system.x[row * d + other]
            system.summary[system.places[item, other]] += step * value
    for k in range(system.covariates.shape[1]):
        system.summary[system.width + k * d + item] += step * system.covariates[row, k]


class RowsFamily(CrossingFamily):
    """``like`` is a family of the same items without covariates. A subclass sets ``design``."""

    remedy = PairFamily.remedy
    design: RowDesign
    data: Array

    def __init__(
        self, like: Any, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> None:
        self._like, self.items = like, like.items
        self.data, self.unobserved = np.asarray(data), unobserved
        self.shape = len(covariates), len(self.items)
        self.n_sites = self.sweep_size = self.data.shape[1]
        self.dependent = np.pad(like.dependent, (0, self.design.width - len(like.dependent)))

    @classmethod
    def of(cls, plain: Any, covariates: Array) -> Self:
        unseen = np.flatnonzero(~observed_mask(plain.data.shape, plain.unobserved))
        return cls(plain, covariates, plain.data.reshape(1, -1), {0: unseen} if len(unseen) else {})

    @cached_property
    def plain(self) -> Any:
        """The same rows without their covariates."""
        is_seen = observed_mask(self.data.shape, self.unobserved).reshape(-1, len(self.items))
        incomplete = np.flatnonzero(~is_seen.all(axis=1))
        unobserved = {int(k): np.flatnonzero(~is_seen[k]) for k in incomplete}
        return self._like.with_data(self.data.reshape(is_seen.shape), unobserved)

    def with_data(self, data: States, unobserved: dict[int, Array]) -> Self:
        return type(self)(self._like, self.design.covariates, data, unobserved)

    @cached_property
    def _is_seen(self) -> Array:
        return observed_mask(self.data.shape, self.unobserved).reshape(self.shape)

    def check_estimable(self, penalized: bool) -> None:
        self.plain.check_estimable(penalized)

    @cached_property
    def _enumerations(self) -> tuple[RowEnumeration, RowEnumeration]:
        """Over all of a row's states, and over those that agree with its answers."""
        if np.log2(self.design.n_levels).sum() > MAX_ENUMERATED_ITEMS:
            raise Unsupported(
                f"with covariates, enumeration is limited to {MAX_ENUMERATED_ITEMS} items if they "
                f"are binary, or as many patterns of answers; there are {len(self.items)} items"
            )
        answers, nothing = self.data.reshape(self.shape), np.zeros(self.shape, bool)
        return RowEnumeration(self.design, answers, nothing), RowEnumeration(
            self.design, answers, self._is_seen
        )

    def exact(self) -> Exact:
        whole, given = self._enumerations
        kinds = whole.n_kinds + (given.n_kinds if self.unobserved else 0)
        patterns = float(self.design.n_levels.prod())
        return Exact(whole, kinds * patterns * (40 + self.design.pairs.width / 10), given)

    def log_densities(self, eta: Array) -> Array:
        """The log-likelihood of each row."""
        whole, given = self._enumerations
        return np.asarray(given.by_row(eta)[0] - whole.by_row(eta)[0])

    @property
    def n_replicates(self) -> int:
        return self.shape[0]

    def replicate_scores(self, eta: Array, run: Run) -> Array:
        if self.is_cheap_exactly(_EXACT_BUDGET):
            whole, given = self._enumerations
            return np.asarray(given.by_row(eta)[1] - whole.by_row(eta)[1])
        given_answers = self._mean_by_row(self.data)
        if self.unobserved:
            given_answers = self._simulated_by_row(Chains.completing(self, [0] * 4, run), eta)
        return given_answers - self._simulated_by_row(Chains(self, run), eta)

    def replicate_variances(self, eta: Array, directions: Array, run: Run) -> Array:
        # As if all rows had the answers' own covariance, so that they differ only in covariates.
        n, width, design = self.shape[0], self.design.pairs.width, self.design
        answers = design.rows(self.data.reshape(self.shape))
        covariance = answers.within_group_covariance(
            np.full(n, 1 / n), np.array([0, n]), np.ones(1)
        )
        effects = directions[width:].reshape(-1, design.n_features, directions.shape[1])
        blocks = np.array([directions[:width], *(design.features(np.eye(width)) @ effects)])
        forms = np.einsum("aik,bik->abk", blocks, covariance @ blocks)
        z = np.column_stack([np.ones(n), design.covariates])
        return np.asarray(sum(z[:, [a]] * (z @ form) for a, form in enumerate(forms)))

    def _simulated_by_row(self, chains: Chains, eta: Array) -> Array:
        return self._mean_by_row(
            chains.draw_states(eta, _SIMULATED_TABLES // len(chains), chains.warm_up(eta))
        )

    def _mean_by_row(self, tables: States) -> Array:
        total = sum(self.design.rows(x.reshape(self.shape)).dense() for x in tables)
        return self.design.widened(np.asarray(total) / len(tables))


class ExogFamily(RowsFamily, IsingFamily):
    design: CovariateDesign

    def __init__(
        self, like: Any, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> None:
        self.design, self.pairs = CovariateDesign(like.pairs, covariates), like.pairs
        super().__init__(like, covariates, data, unobserved)

    def _binary(self, eta: Array) -> tuple[Array, Array]:
        (fields, couplings), off = self.design.split(eta), self.pairs.off
        return (1 - off) * (fields + off * couplings.sum(axis=0)), (1 - off) ** 2 * couplings

    def system(self, eta: Array, free: Array = NO_SITES) -> ExogSystem:
        fields, couplings = self._binary(eta)
        return ExogSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            fields=fields.ravel(),
            couplings=couplings,
            covariates=self.design.covariates,
            places=self.pairs.index,
            off=float(self.pairs.off),
            width=self.pairs.width,
        )

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        fields, couplings = self._binary(eta)
        return (states.reshape(-1, *self.shape) @ couplings + fields).reshape(len(states), -1)

    def _total(self, values: Array) -> Array:
        return self.design.total(values, values.T @ values)

    def empty_summary(self) -> Array:
        return self._total(np.full(self.shape, self.pairs.off))

    def summarize(self, states: States) -> Array:
        return np.array([self._total(self.pairs.values(x.reshape(self.shape))) for x in states])

    def observed_total(self) -> Array:
        return self._total(self.pairs.values(self.data.reshape(self.shape)) * self._is_seen)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        tables = np.asarray(states)
        return ExogPseudoLikelihood(
            self.design, tables, observed_mask(tables.shape, unobserved or {})
        )
