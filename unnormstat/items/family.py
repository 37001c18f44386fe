"""Items as an exponential family: of rows or, if rows have covariates, of their whole table.

The subclasses in ``kernels`` add only what is faster for two levels than for many.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from math import comb
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.design import Design, equal_groups
from unnormstat.core.errors import DataError
from unnormstat.core.family import AFFORDABLE, Exact, LogPartition, Sample, States, Unsupported
from unnormstat.core.objectives import ChangeStatistics, Objective, SumOverObservations
from unnormstat.core.run import Run
from unnormstat.inference.rows import RowsFamily
from unnormstat.inputs.binary_values import observed_mask, with_gaps
from unnormstat.items.enumeration import RowEnumeration
from unnormstat.items.existence import refuse_too_wide
from unnormstat.items.layout import CovariateDesign, ItemLayout
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.discrete.crossing import CrossingFamily

#: With covariates.
MAX_ENUMERATED_ITEMS = 17
MAX_COUNTED_CELLS = 50_000_000
_LEADING_AXES = 3
_MAX_TRIPLETS = 120
# The noise in a mean over this many tables adds a quarter of a per cent to a variance.
_SIMULATED_TABLES = 400


class ItemFamily(CrossingFamily):
    """A state is a row of the positions of answers. It is its own summary, as T is far longer."""

    remedy = "Use a stronger ridge penalty, or allow fewer pairs with graph=."
    summary_type = np.uint8
    data: Array
    #: States, and each incomplete row's unobserved items, from rows of positions and NaN.
    split: ClassVar[Callable[..., tuple[Array, dict[int, Array]]]]

    def __init__(
        self,
        layout: ItemLayout,
        labels: dict[str, list[str]],
        data: States,
        unobserved: dict[int, Array],
    ) -> None:
        """``labels`` has the text of each item's levels."""
        self.layout, self.labels, self.items = layout, labels, list(labels)
        self.data, self.unobserved = np.asarray(data), unobserved
        self.n_sites = self.sweep_size = len(labels)
        self.n_levels = int(layout.levels.max())
        self.dependent = np.arange(layout.width) >= layout.n_thresholds

    @abstractmethod
    def table_of(
        self, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> "TableFamily":
        """The family of tables of these items, whose rows have these covariates."""

    @abstractmethod
    def regressions(
        self, states: Array, is_observed: Array, covariates: Array
    ) -> SumOverObservations:
        """The pseudo-likelihood of rows that each have their covariates."""

    @abstractmethod
    def chances(self, eta: Array, seed: Seed) -> Array:
        """By row, item and level, the chance given the row's other observed answers."""

    def row_changes(self, states: Array, weights: Array, covariates: Array) -> ChangeStatistics:
        """Of such rows, with a weight for each cell."""
        raise Unsupported("change statistics are for binary data")

    def refuse_constant_items(self) -> None:
        """Raise ``NoEstimateError`` for them, unless ``extremes`` deals with them."""

    @abstractmethod
    def refuse_empty_cells(self) -> None:
        """Raise ``NoEstimateError`` if answers that never occur together leave no estimate."""

    def check_estimable(self, penalized: bool) -> None:
        refuse_too_wide(self.layout.width)
        self.refuse_constant_items()
        if not penalized:
            self.refuse_empty_cells()

    @property
    def plain(self) -> "ItemFamily":
        """The rows, with their weights but without any covariates."""
        return self

    @property
    def covariates(self) -> Array:
        """A row for each of those."""
        return np.empty((len(self.data), 0))

    def with_covariates(self, covariates: Array) -> "Items":
        return TableFamily.of(self, covariates) if covariates.shape[1] else self

    def with_data(self, data: States, unobserved: dict[int, Array]) -> Self:
        return type(self)(self.layout, self.labels, data, unobserved)

    def with_answers(self, answers: Array) -> Self:
        return self.with_data(*self.split(answers))

    def with_layout(self, layout: ItemLayout) -> Self:
        """The same weighted rows, with other pairs or in another coding."""
        family = type(self)(layout, self.labels, self.data, self.unobserved)
        return family.weighted(self.given_weights, self.has_sampling_weights)

    @property
    def answers(self) -> Array:
        """The rows as the positions of their answers, and NaN."""
        return with_gaps(self.data, self.unobserved)

    @property
    def is_seen(self) -> Array:
        """Marks the cells that have an answer."""
        return observed_mask(self.data.shape, self.unobserved)

    @property
    def indicators(self) -> Array:
        """By row, item and level, whether that is the answer."""
        is_seen = self.is_seen
        return np.stack([(self.data == k) & is_seen for k in range(self.n_levels)], axis=-1)

    @property
    def seen_features(self) -> Array:
        """With 0 for a missing answer."""
        return self.layout.features(self.data) * self.is_seen[:, self.layout.owner]

    @cached_property
    def commonest(self) -> Array:
        """Each item's commonest level."""
        return np.array([np.bincount(column, self.weights).argmax() for column in self.data.T])

    @cached_property
    def triplets(self) -> Array:
        """Those that ``gof`` counts, in the order of their counts, which makes a plot readable."""
        triplets, is_on = _chosen_triplets(self.items), (self.data == 1) & self.is_seen
        return triplets[np.argsort(self.weights @ is_on[:, triplets].all(axis=2), kind="stable")]

    def empty_summary(self) -> Array:
        return np.zeros(self.n_sites, np.uint8)

    def summarize(self, states: States) -> Array:
        return np.array(states, np.uint8)

    def origins(self, states: States) -> Array:
        return self.summarize(states)

    def states_from(self, summaries: Array) -> States:
        return summaries

    def rows(self, summaries: Array) -> Design:
        return self.layout.design(summaries)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        states = np.ascontiguousarray(states)
        is_observed = observed_mask(states.shape, unobserved or {})
        return self.regressions(states, is_observed, np.empty((len(states), 0)))

    def change_statistics(self, sample: Sample) -> ChangeStatistics:
        states = np.asarray(sample.states)
        return self.row_changes(states, _cell_weights(sample), np.empty((len(states), 0)))


def _cell_weights(sample: Sample) -> Array:
    weights = np.ones(len(sample.states)) if sample.weights is None else sample.weights
    return weights[:, None] * observed_mask(np.shape(sample.states), sample.unobserved)


def leading_axes(couplings: Array) -> list[Array]:
    """The directions in which the items pull together most, each with both its signs."""
    axes = np.linalg.eigh(couplings)[1].T[-_LEADING_AXES:]
    return [sign * axis for axis in axes for sign in (1, -1)]


def _chosen_triplets(items: list[str]) -> Array:
    """Every triplet or, of too many, a fixed sample that depends on the items' names alone."""
    by_name = np.argsort(items)
    if comb(len(items), 3) <= _MAX_TRIPLETS:
        return np.array(list(combinations(by_name, 3)))
    rng, chosen = np.random.default_rng(0), set[tuple[int, ...]]()
    while len(chosen) < _MAX_TRIPLETS:
        chosen.add(tuple(sorted(rng.choice(len(items), 3, replace=False))))
    return by_name[np.array(sorted(chosen))]


class TableFamily(RowsFamily, CrossingFamily):
    """With covariates each row has its own Z, so a whole table is one observation.

    Its sites are the cells, row by row, with a row for each one that a frequency weight counts.
    Its replicates are the rows as they were given, which are ``plain``, and all that needs no
    simulation is worked out from those.
    """

    remedy = ItemFamily.remedy
    data: Array

    def __init__(
        self, like: ItemFamily, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> None:
        """``like`` is a family of the same items without covariates."""
        self._like, self.layout, self.row_covariates = like, like.layout, covariates
        self.data, self.unobserved = np.asarray(data), unobserved
        self.shape = len(covariates), like.n_sites
        self.n_sites = self.sweep_size = self.data.shape[1]
        self.n_levels = like.n_levels
        self.dependent = np.pad(like.dependent, (0, covariates.shape[1] * like.layout.n_features))

    @staticmethod
    def of(plain: ItemFamily, covariates: Array) -> "TableFamily":
        if plain.n_obs * plain.n_sites > max(MAX_COUNTED_CELLS, plain.data.size):
            raise DataError(
                f"The weights count {plain.n_obs * plain.n_sites:,} answers, and with covariates "
                f"the limit is {MAX_COUNTED_CELLS:,}. Fit a sample of the counted rows."
            )
        each = np.repeat(np.arange(len(covariates)), plain.freq_weights)
        unseen, data = np.flatnonzero(~plain.is_seen[each]), plain.data[each].reshape(1, -1)
        table = plain.table_of(covariates[each], data, {0: unseen} if len(unseen) else {})
        table.plain, table.covariates = plain, covariates
        table.has_sampling_weights = plain.has_sampling_weights
        return table

    def chances(self, eta: Array, seed: Seed) -> Array:
        """As ``ItemFamily.chances``. Given its covariates, a row is one of the plain model."""
        layout, table, rng = self.layout, self.data.reshape(self.shape), np.random.default_rng(seed)
        plain, shifts = eta[: layout.width], layout.shifts(eta, self.row_covariates)
        logs = layout.log_weights(plain, layout.features(table)) + layout.shifted_levels(shifts)
        chances = softmax(logs, axis=2)
        # A feature is linear in its item's statistics, so its shift is a shift of the thresholds.
        thresholds = np.eye(layout.n_thresholds, layout.width)
        slopes = layout.features_in(thresholds) - layout.features_in(0 * thresholds)
        incomplete = np.flatnonzero(~self._is_seen.all(axis=1))
        kinds, kind_of = np.unique(shifts[incomplete], axis=0, return_inverse=True)
        for k, rows in pd.Series(incomplete).groupby(kind_of.ravel()):
            own = plain + np.pad(slopes @ kinds[k], (0, len(layout.first)))
            alike = self._like.with_data(table[rows], _by_row(self._is_seen[rows]))
            chances[rows] = alike.chances(own, rng)
        return chances

    @cached_property
    def plain(self) -> ItemFamily:
        return self._like.with_data(self.data.reshape(self.shape), _by_row(self._is_seen))

    @cached_property
    def covariates(self) -> Array:
        return self.row_covariates

    @cached_property
    def _is_seen(self) -> Array:
        return observed_mask(self.data.shape, self.unobserved).reshape(self.shape)

    def with_data(self, data: States, unobserved: dict[int, Array]) -> Self:
        return type(self)(self._like, self.row_covariates, data, unobserved)

    def with_layout(self, layout: ItemLayout) -> "TableFamily":
        return self.of(self.plain.with_layout(layout), self.covariates)

    def check_estimable(self, penalized: bool) -> None:
        self.plain.check_estimable(penalized)

    # The table's statistics.

    def total(self, table: Array) -> Array:
        """T of one table."""
        return self.row_design(table, slice(None)).total()

    @cached_property
    def _empty(self) -> Array:
        return self.total(np.zeros(self.shape, np.uint8))

    def empty_summary(self) -> Array:
        return self._empty.copy()

    def summarize(self, states: States) -> Array:
        return np.array([self.total(x.reshape(self.shape)) for x in states])

    @cached_property
    def observed(self) -> Array:
        if not self.has_sampling_weights:
            return self.summarize(self.data)
        return self.row_design(self.plain.data, slice(None)).total(self.row_weights)[None]

    def observed_total(self) -> Array:
        effects = self.covariates.T * self.plain.weights @ self.plain.seen_features
        return np.r_[self.plain.observed_total(), effects.ravel()]

    # Its rows, for simulation.

    @cached_property
    def row_weights(self) -> Array:
        return self.plain.weights if self.has_sampling_weights else np.ones(self.shape[0])

    def part(self, rows: Array) -> "TableFamily":
        data = self.data[0].reshape(self.shape)[rows].reshape(1, -1)
        return self._like.table_of(self.row_covariates[rows], data, {})

    def row_design(self, states: Array, rows: Array | slice) -> Design:
        return CovariateDesign(self.layout, states, self.row_covariates[rows])

    def row_pseudo_likelihood(self, states: Array, rows: Array) -> SumOverObservations:
        return self._like.regressions(
            states, np.ones(states.shape, bool), self.row_covariates[rows]
        )

    # The pseudo-likelihood.

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        rows, is_observed, covariates = self._stacked(Sample(states, unobserved or {}))
        return _OfTables(self._like.regressions(rows, is_observed, covariates), len(states))

    def _stacked(self, sample: Sample) -> tuple[Array, Array, Array]:
        """The rows of all these tables, their observed cells, and their covariates."""
        rows = np.ascontiguousarray(sample.states).reshape(-1, self.shape[1])
        covariates = np.tile(self.row_covariates, (len(sample.states), 1))
        return rows, _cell_weights(sample).reshape(rows.shape), covariates

    def observed_pseudo_likelihood(self) -> SumOverObservations:
        if len(self.data) > 1:
            return super().observed_pseudo_likelihood()
        plain = self.plain
        rows = plain.regressions(plain.data, plain.is_seen, self.covariates)
        return _OfTables(rows.weighted(plain.weights), 1)

    def complete_pseudo_likelihood(self) -> Objective | None:
        plain, is_complete = self.plain, self.plain.is_seen.all(axis=1)
        rows = plain.regressions(plain.data, plain.is_seen, self.covariates)
        return rows.weighted(plain.weights * is_complete) if is_complete.any() else None

    def change_statistics(self, sample: Sample) -> ChangeStatistics:
        if sample is self.sample:
            weights = _cell_weights(self.plain.sample)
            return self.plain.row_changes(self.plain.data, weights, self.covariates)
        changes = self._like.row_changes(*self._stacked(sample))
        return replace(changes, starts=equal_groups(len(changes.values), self.n_sites))

    # The likelihood.

    @cached_property
    def _enumerations(self) -> tuple[RowEnumeration, RowEnumeration]:
        """Over all of a row's states, and over those that agree with its answers."""
        if np.log2(self.layout.levels).sum() > MAX_ENUMERATED_ITEMS:
            raise Unsupported(
                f"with covariates, enumeration is limited to {MAX_ENUMERATED_ITEMS} items if they "
                f"are binary, or as many patterns of answers; there are {self.shape[1]} items"
            )
        plain = self.plain
        rows = self.layout, self.covariates, plain.weights, plain.data
        is_seen = plain.is_seen
        return RowEnumeration(*rows, np.zeros_like(is_seen)), RowEnumeration(*rows, is_seen)

    def exact(self) -> Exact:
        whole, given = self._enumerations
        kinds = whole.n_kinds + (given.n_kinds if self.unobserved else 0)
        patterns = float(self.layout.levels.prod())
        return Exact(whole, kinds * patterns * (40 + self.layout.width / 10), given)

    def log_partition(self, eta: Array, tol: float, run: Run) -> LogPartition | None:
        # Simulated tables have no weights, so no bridge leads to a weighted sum.
        if not self.has_sampling_weights:
            return None
        if not self.is_cheap_exactly(AFFORDABLE):
            return LogPartition(np.nan, np.nan)
        return LogPartition(self.exact().log_partition.evaluate(eta)[0])

    def log_completions(self, eta: Array, tol: float, run: Run) -> LogPartition | None:
        if not (self.has_sampling_weights and self.is_cheap_exactly(AFFORDABLE)):
            return self.log_partition(eta, tol, run)
        return LogPartition(self._enumerations[1].evaluate(eta)[0])

    def log_densities(self, eta: Array) -> Array:
        """The log-likelihood of each replicate."""
        whole, given = self._enumerations
        return np.asarray(given.by_row(eta)[0] - whole.by_row(eta)[0])

    # Its replicates, for a sandwich.

    @property
    def n_replicates(self) -> int:
        return len(self.covariates)

    @property
    def replicate_weights(self) -> tuple[Array, Array]:
        return self.plain.weights, self.plain.freq_weights

    def replicate_scores(self, eta: Array, run: Run) -> Array:
        if self.is_cheap_exactly(AFFORDABLE):
            whole, given = self._enumerations
            scores = given.by_row(eta)[1] - whole.by_row(eta)[1]
        else:
            plain = self.plain
            once = self.of(plain.with_data(plain.data, plain.unobserved), self.covariates)
            scores = once.simulated_scores(eta, run)
        return np.asarray(self.plain.weights[:, None] * scores)

    def simulated_scores(self, eta: Array, run: Run) -> Array:
        """By row: T, or its mean given the answers, less its mean."""

        def mean_of(tables: States) -> Array:
            total = sum(self.layout.design(x.reshape(self.shape)).dense() for x in tables)
            return self.layout.widened(np.asarray(total) / len(tables), self.row_covariates)

        def drawn(chains: Chains) -> States:
            return chains.draw_states(eta, _SIMULATED_TABLES // len(chains), chains.warm_up(eta))

        given = drawn(Chains.completing(self, [0] * 4, run)) if self.unobserved else self.data
        return mean_of(given) - mean_of(drawn(Chains(self, run)))

    def replicate_variances(self, eta: Array, directions: Array, run: Run) -> Array:
        # As if all rows had the answers' own covariance, so that they differ only in covariates.
        plain, layout, n = self.plain, self.layout, self.n_replicates
        covariance = layout.design(plain.data).within_group_covariance(
            plain.weights / plain.n_obs, np.array([0, n]), np.ones(1)
        )
        effects = directions[layout.width :].reshape(-1, layout.n_features, directions.shape[1])
        of_features = layout.features_in(np.eye(layout.width)) @ effects
        blocks = np.array([directions[: layout.width], *of_features])
        forms = np.einsum("aik,bik->abk", blocks, covariance @ blocks)
        z = np.column_stack([np.ones(n), self.covariates])
        variances = sum(z[:, [a]] * (z @ form) for a, form in enumerate(forms))
        return cast(Array, (plain.weights**2 / plain.freq_weights)[:, None] * variances)


#: What a model of items has as its family.
Items: TypeAlias = ItemFamily | TableFamily


def _by_row(is_seen: Array) -> dict[int, Array]:
    incomplete = np.flatnonzero(~is_seen.all(axis=1))
    return {int(k): np.flatnonzero(~is_seen[k]) for k in incomplete}


class _OfTables(SumOverObservations):
    """An objective of rows, whose observations are so many tables of them."""

    def __init__(self, rows: SumOverObservations, n_tables: int) -> None:
        self._rows, self._n_tables = rows, n_tables

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        return self._rows.evaluate(eta)

    def information(self, eta: Array) -> Array:
        return self._rows.information(eta)

    def replicate_scores(self, eta: Array) -> Array:
        return self._rows.scores(eta)

    def scores(self, eta: Array) -> Array:
        return self._rows.scores(eta).reshape(self._n_tables, -1, len(eta)).sum(axis=1)
