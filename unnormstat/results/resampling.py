"""Other samples from the data's own rows or replicates."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.inference.score_variance import check_enough_replicates, replicate_weights
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record


class Resampler:
    """Takes whole clusters if the fit has them, and each copy of a counted row by itself."""

    def __init__(self, model: FittedModel, record: Record) -> None:
        if record.settings.get("cov_type") == "hac":
            raise ValueError(
                "The bootstrap draws independent rows, so it cannot stand in for 'hac'."
            )
        check_enough_replicates(model._family, "Resampling", "bootstrap(kind='parametric')")
        self.model, self._copies = model, replicate_weights(model._family)[1]
        self._groups = record.settings.get("cov_kwds", {}).get("groups")
        #: How many of each unit there are.
        self._units = self._copies if self._groups is None else np.ones(self._groups.max() + 1, int)
        self.size = int(self._units.sum())
        self.what = "rows" if self._groups is None else "clusters"
        model._resampled(self._copies)  # a model that cannot says so now

    def with_replacement(self, seed: int) -> FittedModel:
        rng = np.random.default_rng(seed)
        return self._model_of(rng.multinomial(self.size, self._units / self.size))

    def subsample(self, size: int, seed: int) -> FittedModel:
        rng = np.random.default_rng(seed)
        return self._model_of(rng.multivariate_hypergeometric(self._units, size))

    def _model_of(self, counts: Array) -> FittedModel:
        if self._groups is not None:
            counts = counts[self._groups] * self._copies
        return self.model._resampled(counts)
