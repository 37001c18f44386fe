"""Each network's own part of the statistics, in a list or a series."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family
from unnormstat.core.run import Run
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.mcmc.chains import N_CHAINS, Chains

# The noise in a mean of this many draws adds a tenth of a per cent to a variance.
_SCORE_DRAWS, _VARIANCE_DRAWS = 1000, 200


def grouped(sites: Array, network_of: Array) -> tuple[Array, Array]:
    """An order that puts each network's sites together, and where each network's then start."""
    owners = network_of[nodes_of(sites)[0]]
    order = np.argsort(owners, kind="stable")
    return order, np.searchsorted(owners[order], np.arange(network_of.max() + 2))


@dataclass(frozen=True)
class ByNetwork:
    """Tables with a row for each network and a column for each statistic of ``measured``."""

    measured: Family
    #: The family whose data and draws are measured.
    family: Family
    network_of: Array
    #: The table for networks with no ties.
    empty: Array

    def of_state(self, state: Array) -> Array:
        order, starts = grouped(state, self.network_of)
        # Each network in turn, with all the others left empty.
        alone = self.measured.summarize(np.split(state[order], starts[1:-1]))
        return alone - self.empty.sum(axis=0) + self.empty

    def simulated(
        self, eta: Array, n: int, run: Run, *, completing: bool = False
    ) -> Iterator[Array]:
        """At least ``n`` draws: of everything, or of only the unobserved dyads."""
        sites = [self.family.unobserved[0]] * N_CHAINS if completing else None
        chains = Chains(self.family, run, sites=sites)
        for states in chains.batches_of_states(eta, n, chains.warm_up(eta)):
            yield from map(self.of_state, states)

    def mean(self, eta: Array, n: int, run: Run, *, completing: bool = False) -> Array:
        total, count = np.zeros(self.empty.shape), 0
        for draw in self.simulated(eta, n, run, completing=completing):
            total, count = total + draw, count + 1
        return total / count

    def observed(self, eta: Array, n: int, run: Run) -> Array:
        """Of the data, or its mean over ``n`` completions of what was unobserved."""
        if self.family.unobserved:
            return self.mean(eta, n, run, completing=True)
        return self.of_state(self.family.data[0])

    def scores(self, eta: Array, run: Run) -> Array:
        """Each network's part of the likelihood's gradient."""
        return self.observed(eta, _SCORE_DRAWS, run) - self.mean(eta, _SCORE_DRAWS, run)

    def variances(self, eta: Array, directions: Array, run: Run) -> Array:
        draws = self.simulated(eta, _VARIANCE_DRAWS, run)
        return np.var([draw @ directions for draw in draws], axis=0)
