"""The Bernoulli perturbation at a chosen rate. The gaps between flipped sites are geometric."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.core.jit import kernel, subroutine
from unnormstat.core.random import uniform
from unnormstat.sampling.discrete import DiscreteFamily
from unnormstat.sampling.perturbations.base import Contrasts
from unnormstat.sampling.primitives import (
    System,
    apply_shift,
    copy_into,
    random_shift,
    restore,
    shift,
)


def flips_at_rate(
    family: DiscreteFamily,
    pilot: Array,
    states: States,
    count: int,
    m: int,
    rate: float,
    stream: Array,
) -> Contrasts:
    out, sites = family.new_summaries(len(states), count, m + 1), family.all_sites()
    start, log_stay = (*family.on_sites(states), family.origins(states)), float(np.log1p(-rate))
    flips = np.empty((2, len(sites), 2), np.int64)
    family.run(pilot, lambda s: _draw_rows(s, *start, sites, log_stay, stream.copy(), flips, out))
    return Contrasts(out.reshape(len(states) * count, m + 1, -1))


@subroutine
def _flip_some(system: System, sites: Array, log_stay: float, stream: Array, flips: Array) -> int:
    """Notes a (site, shift) row in ``flips`` for each, and returns their number."""
    place, count = -1.0, 0
    while True:
        place += 1.0 + np.floor(np.log(1.0 - uniform(stream)) / log_stay)
        if place >= len(sites):
            return count
        site = sites[int(place)]
        flips[count, 0], flips[count, 1] = site, random_shift(system, site, stream)
        shift(system, site, flips[count, 1])
        count += 1


@subroutine
def _flip_back(system: System, flips: Array, count: int, summary: Array) -> None:
    for step in range(count):
        apply_shift(system, flips[step, 0], -flips[step, 1])
    copy_into(summary, system.summary)


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    sites: Array,
    log_stay: float,
    stream: Array,
    flips: Array,
    out: Array,
) -> None:
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        for r in range(out.shape[1]):
            row = out[k, r]
            # The summary of y waits in the datum's place.
            n_first = _flip_some(system, sites, log_stay, stream, flips[0])
            copy_into(system.summary, row[0])
            for j in range(1, len(row)):
                count = _flip_some(system, sites, log_stay, stream, flips[1])
                copy_into(system.summary, row[j])
                _flip_back(system, flips[1], count, row[0])
            _flip_back(system, flips[0], n_first, origins[k])
            copy_into(origins[k], row[0])
