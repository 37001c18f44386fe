"""Chooses how a chain finds its graph's pseudo-likelihood score, and says what that costs."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.samplers.moves import Space
from unnormstat.ergm.samplers.scores import Scan
from unnormstat.ergm.sums import DyadSums

_PROBES, _MAX_PROBES = 9, 200_000


class Scanner:
    def __init__(self, family: DyadSums, space: Space) -> None:
        self._family, self._space = family, space
        dyads, ties, blocks = family.dyads, family.data[0], family.dependents
        reach = max([1, *(3 if block.reach is None else block.reach for block in blocks)])
        self._reach = min(reach, 2)
        # Otherwise far dyads are all typical, and the sample is only a safeguard.
        far_ones_differ = (
            reach > 2
            or dyads.forms.is_by_node.any()
            or (space.upper < dyads.n).any()
            or any(block.uses_degrees or block.labels is not None for block in blocks)
        )
        self._n_sampled = 16 + (len(ties) if far_ones_differ else len(ties) // 16)

        degrees = np.bincount(np.concatenate(nodes_of(ties)), minlength=1).astype(float)
        near = len(ties) + (degrees @ (degrees - 1) / 2 if self._reach == 2 else 0)
        sparse = near * (1 + dyads.is_directed) + len(dyads.forms.listed) + 2 * self._n_sampled
        self._visits_all = family.n_sites < 1.5 * sparse or len(dyads.counts) > _MAX_PROBES
        #: About how many dyads a scan evaluates.
        self.visits = float(family.n_sites if self._visits_all else sparse)

    @cached_property
    def _typical_changes(self) -> Array:
        """δ for each class pair. Medians pass over the few probes that are near or listed."""
        family, dyads = self._family, self._family.dyads
        pairs = np.flatnonzero(dyads.is_free)
        each = min(_PROBES, _MAX_PROBES // len(pairs))
        sites = dyads.classes.sample(np.repeat(pairs, each), np.random.default_rng(0))
        probed = family.sparse_changes(family.data[0], sites).toarray()
        changes = np.zeros((len(dyads.counts), probed.shape[1]))
        changes[pairs] = np.median(probed.reshape(len(pairs), each, -1), axis=1)
        changes[:, family.dependent] = np.median(probed[:, family.dependent], axis=0)
        return changes

    def scan(self, eta: Array, free: Array) -> Scan:
        """For a chain that moves the sites ``free``, or all of them if that is empty."""
        dyads = self._family.dyads
        if len(free) or self._visits_all:
            sites, reach = free if len(free) else dyads.free_sites, 0
            typical, total = np.zeros((0, len(eta))), np.zeros(len(eta))
        else:
            sites, reach = dyads.forms.listed, self._reach
            typical = self._typical_changes * expit(self._typical_changes @ eta)[:, None]
            total = dyads.counts @ typical
        return Scan(
            sites=sites,
            reach=reach,
            n_sampled=self._n_sampled,
            typical=typical,
            typical_total=total,
            lower=self._space.lower,
            upper=self._space.upper,
            seen_from=np.empty(dyads.n, np.int32),
            heads=np.empty(dyads.n, np.int32),
            change=np.empty(len(eta)),
        )
