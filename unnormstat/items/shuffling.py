"""Two groups' rows, dealt out afresh for a permutation test."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, EstimationError, quoted, warn
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.items.results import NetworkResults
from unnormstat.legacy import estimator_options, run_replicates
from unnormstat.postfit.refits import Failure, describe_failures, has_lost_too_many, seeds_for


class Pool:
    """A model of the first group's rows and then the second's."""

    def __init__(
        self, first: NetworkResults, second: NetworkResults, items: Array, *, paired: bool
    ) -> None:
        """``items`` says where the second group has each of the first's."""
        self.options = estimator_options(first.record)
        if self.options != (theirs := estimator_options(second.record)):
            raise ValueError(
                f"Fit both groups in the same way, not by {self.options} and {theirs}."
            )
        for results in (first, second):
            if results.record.has_dependent_rows or results.model._family.has_sampling_weights:
                raise ValueError(
                    "Rows that are serially dependent, clustered or given sampling weights cannot "
                    "be shuffled. Compare unpenalised fits, by the Wald test."
                )
        one: Any = first.model
        other: Any = second.model
        self.model = one._with_answers(np.vstack([one._answers(), other._answers()[:, items]]))
        self.freq_weights = np.r_[one._family.freq_weights, other._family.freq_weights]
        self.size, self.is_first = (
            one._nobs,
            np.arange(len(self.freq_weights)) < len(one._family.data),
        )
        if (self.freq_weights > 1).any():
            if paired:
                raise ValueError("paired=True needs a row for each person, not frequency weights.")
            self.model._family = self.model._family.weighted(self.freq_weights.astype(float))
        self.partners = _partners(one._rows, other._rows) if paired else None

    def shuffled_weights(self, count: int, run: Run, n_jobs: int | None) -> Array:
        """The edges of both groups, as a (permutation, group, edge) array."""
        outcomes = run_replicates(self._refit, map(tuple, seeds_for(run, count)), n_jobs)
        weights = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        if has_lost_too_many(outcomes):
            raise EstimationError(
                f"{describe_failures(outcomes)} That is over a fifth, so there is no valid test."
            )
        if len(weights) < count:
            warn(f"The permutations that failed were left out. {describe_failures(outcomes)}")
        return np.array(weights)

    def _deal(self, rng: np.random.Generator) -> Array:
        """How many copies of each row go to the first group."""
        if self.partners is None:
            return rng.multivariate_hypergeometric(self.freq_weights, self.size)
        counts, swapped = (
            self.is_first.astype(int),
            self.partners[rng.random(len(self.partners)) < 0.5],
        )
        counts[swapped] = [0, 1]
        return counts

    def _refit(self, data_seed: int, fit_seed: int) -> list[Array]:
        counts = self._deal(np.random.default_rng(data_seed))
        groups = self.model._resampled(counts), self.model._resampled(self.freq_weights - counts)
        return [
            group._network(group._estimate(self.options, fit_seed + k)).weights
            for k, group in enumerate(groups)
        ]


def _partners(one: RowLabels, other: RowLabels) -> Array:
    """Each person's two places in the pool. A row whose partner was dropped stays where it is."""
    if len(one.index) != len(other.index):
        raise DataError(
            f"paired=True needs the same people in both groups, but they have {len(one.index)} and "
            f"{len(other.index)} rows. Keep those in both: a.align(b, join='inner', axis=0)."
        )
    match = np.arange(len(one.index))
    if not one.index.equals(other.index):
        advice = "Index both tables by person or, if they are in one order, reset both indexes."
        if not (
            one.is_labelled and other.is_labelled and one.index.is_unique and other.index.is_unique
        ):
            raise DataError(f"paired=True needs a distinct label on each row of both. {advice}")
        match = other.index.get_indexer(one.index)
        if (match < 0).any():
            raise DataError(
                f"Only the first group has the rows {quoted(one.index[match < 0], 5)}. {advice}"
            )
    in_both = one.is_kept & other.is_kept[match]
    if not in_both.any():
        raise DataError("paired=True needs people who answered both times, and there are none.")
    second_places = one.is_kept.sum() + np.cumsum(other.is_kept)[match]
    return np.column_stack([np.cumsum(one.is_kept), second_places])[in_both] - 1
