"""Sums over dyads that are too many, or too wide, to hold as a plain matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.design import SparseDesign, equal_groups
from unnormstat.core.objectives import LogSumExp, SumOverObservations
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.mcmc.discrete.family import NO_SITES


@dataclass(frozen=True)
class InParts(SumOverObservations):
    """A regression whose rows are made anew for each η, so that few are ever held."""

    #: The parts of observation k.
    parts: Callable[[int], Iterable[SumOverObservations]]
    weights: Array
    _last: dict[bytes, tuple[float, Array, Array]] = field(default_factory=dict)

    def _sums(self, eta: Array) -> tuple[float, Array, Array]:
        """The value, the scores and the information, since making the rows is the main cost."""
        if eta.tobytes() not in self._last:
            value, scores = 0.0, np.zeros((len(self.weights), len(eta)))
            information = np.zeros((len(eta), len(eta)))
            for k, weight in enumerate(self.weights):
                for part in self.parts(k):
                    own, gradient = part.covering(eta).evaluate(eta)
                    value += weight * own
                    scores[k] += weight * gradient
                    information += weight * part.information(eta)
            self._last.clear()
            self._last[eta.tobytes()] = value, scores, information
        return self._last[eta.tobytes()]

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, scores, _ = self._sums(eta)
        return value, scores.sum(axis=0)

    def information(self, eta: Array) -> Array:
        return self._sums(eta)[2].copy()

    def scores(self, eta: Array) -> Array:
        return self._sums(eta)[1].copy()

    def weighted(self, weights: Array) -> "InParts":
        return replace(self, weights=self.weights * weights, _last={})


def over_pairs_of_nodes(
    dyads: Array, changes: Callable[[Array, Array], sparse.csr_array], empty: Array
) -> LogSumExp:
    """log Z where a tie depends only on its reverse, as in Holland and Leinhardt's (1981) p1.

    Pairs of nodes are then independent, each with four states. ``changes(state, sites)`` gives δ,
    and ``empty`` is T with no ties, which makes a last group of one state.
    """
    tails, heads = nodes_of(dyads)
    there, back = dyads[tails < heads], site_of(heads, tails)[tails < heads]
    one_way = changes(NO_SITES, there)
    neither = sparse.csr_array(one_way.shape)
    states = [neither, one_way, changes(NO_SITES, back), one_way + changes(there, back)]
    by_pair = np.arange(4 * len(there)).reshape(4, -1).T.ravel()
    stacked = sparse.vstack([*states, sparse.csr_array(empty[None])], format="csr")
    rows = SparseDesign(stacked[np.r_[by_pair, len(by_pair)]])
    return LogSumExp(rows, starts=np.r_[equal_groups(len(by_pair), 4), len(rows)])
