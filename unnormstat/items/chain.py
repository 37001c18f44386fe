"""A fast Gibbs sampler for densely coupled items.

Each item's log-odds is kept up to date as a fixed-point integer, so rounding never builds up and
a flip is a few vector additions. An update compares that with a logistic variate; a batch of
those is drawn beforehand, in a loop with no branches.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.core.random import draw_logistic, next_bits
from unnormstat.mcmc.discrete.primitives import copy_into

# Every variate is smaller than the first. Up to the second, parameters are rounded by under 1e-6.
_MIN_RANGE, _MAX_RANGE = 32.0, 1024.0
_LANES = 16
_BATCH = 1024


class FixedPoint(NamedTuple):
    """Fields and couplings in the 0/1 coding, times ``scale``, padded to whole vectors."""

    fields: Array
    couplings: Array
    scale: np.float32


def fixed_point(fields: Array, couplings: Array) -> FixedPoint | None:
    """None if some log-odds could be too large to hold accurately."""
    reach = max(_MIN_RANGE, float(np.max(np.abs(fields) + np.abs(couplings).sum(axis=1))))
    if reach > _MAX_RANGE:
        return None
    scale, padding = np.float32(2**30 / reach), (0, -len(fields) % _LANES)
    return FixedPoint(
        np.pad(np.rint(fields * scale), padding).astype(np.int32),
        np.pad(np.rint(couplings * scale), ((0, 0), padding)).astype(np.int32),
        scale,
    )


class PairChain(Chain):
    def __init__(self, model: FixedPoint, state: Array, sites: Array, stream: Array) -> None:
        self.model, self.x, self.sites, self.stream = model, state.copy(), sites, stream
        self.log_odds = model.fields + model.couplings[state == 1].sum(axis=0, dtype=np.int32)
        self._variates = np.empty(max(_BATCH, len(sites)), np.int32)

    def run(self, out: Array, thin: int) -> None:
        state = self.x, self.log_odds, self._variates
        _sweeps(self.model, self.sites, *state, self.stream, out, thin)

    def state(self) -> Array:
        return self.x.copy()


@kernel
def _sweeps(
    model: FixedPoint,
    sites: Array,
    x: Array,
    log_odds: Array,
    variates: Array,
    stream: Array,
    out: Array,
    thin: int,
) -> None:
    """Gibbs sweeps: an item is on if its log-odds exceed a logistic variate.

    ``log_odds`` is always exactly the fields plus the couplings of the items that are on.
    """
    used = len(variates)
    for draw in range(len(out)):
        for _ in range(thin):
            if used + len(sites) > len(variates):
                draw_logistic(variates, model.scale, next_bits(stream))
                used = 0
            batch = variates[used:]
            used += len(sites)
            for k in range(len(sites)):
                site = np.uint64(sites[k])
                sign = np.int32(np.int32(log_odds[site] > batch[k]) - np.int32(x[site]))
                if sign:
                    x[site] ^= 1
                    couplings = model.couplings[site]
                    for other in range(len(log_odds)):
                        log_odds[other] += sign * couplings[other]
        copy_into(x, out[draw])
