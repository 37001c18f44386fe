"""The base of every binary model: the faster ways that two values allow."""

from collections.abc import Sequence

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Noise, States
from unnormstat.core.objectives import Logistic, SumOverObservations
from unnormstat.core.rows import Rows
from unnormstat.sampling import kernels
from unnormstat.sampling.discrete import DiscreteFamily, starts_of
from unnormstat.sampling.noise import BernoulliNoise


class BinaryFamily(DiscreteFamily):
    """A family on 0/1 sites."""

    n_levels = 2
    noise = "bernoulli"

    def on_sites(self, states: States) -> tuple[Array, Array]:
        """The sites that are on in each state, concatenated, and their ``starts``."""
        values = np.asarray(states)
        on = np.flatnonzero(values) % values.shape[1]
        return on, np.r_[0, np.cumsum(np.count_nonzero(values, axis=1))]

    def from_vectors(self, vectors: Array) -> States:
        return np.ascontiguousarray(vectors, np.uint8)

    def simple_noise(self) -> Noise:
        """Independent sites, on as often as in the data: site by site if there are many rows."""
        self.require_single_flips()
        n, counts = self.n_obs, self.weights @ self.vectors(self.data)
        share = (counts.sum() + 0.5) / (n * self.n_sites + 1)
        ones = counts if n >= 100 else np.full(self.n_sites, n * share)
        return BernoulliNoise(self, (ones + share) / (n + 1))

    def changes(self, states: States, sites: Sequence[Array]) -> tuple[Array, Array]:
        """δ at each state's listed sites, and the values of those sites."""
        listed = (np.concatenate(sites), starts_of(sites))
        changes, values = self.new_summaries(len(listed[0])), np.empty(len(listed[0]))
        start = (*self.on_sites(states), self.no_parameters)
        self.run(
            self.no_parameters,
            lambda s: kernels.change_statistics(s, *start, *listed, changes, values),
        )
        return changes, values

    def _regression(
        self, states: States, sites: Sequence[Array], weights: Array
    ) -> SumOverObservations:
        changes, values = self.changes(states, sites)
        return Logistic(Rows(changes), values, weights, starts_of(sites))
