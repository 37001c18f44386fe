"""The 1-bit grid perturbation: flip exactly one site, in each stage."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.core.jit import kernel
from unnormstat.core.random import below
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, binary
from unnormstat.sampling.primitives import (
    System,
    copy_into,
    count_flip,
    flip,
    is_free,
    is_on,
    random_site,
    restore,
    toggle,
)


class Grid(Perturbation, by_name=True):
    """y is x with one uniform site flipped, and each alternative is y with one flipped.

    In sparse data few such rows touch a one, and only those say much. So half the rows are
    made to, and every row carries the importance weight that undoes this.
    """

    name = "grid"

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = binary(family)
        out = family.new_summaries(len(states), count, m + 1)
        weights = np.empty((len(states), count))
        start = (*family.on_sites(states), family.origins(states))
        sites, d = np.empty(m + 1, np.int64), family.n_sites
        family.run(pilot, lambda s: _draw_rows(s, *start, d, stream.copy(), sites, out, weights))
        return Contrasts(out.reshape(weights.size, m + 1, -1), weights=weights.ravel())


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    n_sites: int,
    stream: Array,
    sites: Array,
    out: Array,
    weights: Array,
) -> None:
    for k in range(len(out)):
        ones = on[starts[k] : starts[k + 1]]
        restore(system, ones, origins[k])
        n_free = 0
        for site in ones:
            n_free += is_free(system, site)
        expected_ones = len(sites) * n_free / n_sites
        is_sparse = 0.0 < expected_ones < 1.0
        for r in range(out.shape[1]):
            for j in range(len(sites)):
                sites[j] = random_site(system, stream)
            if is_sparse and below(stream, 2):
                site = ones[below(stream, len(ones))]
                while not is_free(system, site):
                    site = ones[below(stream, len(ones))]
                sites[below(stream, len(sites))] = site
            touched = 0
            for site in sites:
                touched += is_on(system, site)
            weights[k, r] = 2.0 / (1.0 + touched / expected_ones) if is_sparse else 1.0

            # The summary of y waits in the datum's place.
            row = out[k, r]
            copy_into(origins[k], system.summary)
            flip(system, sites[0])
            copy_into(system.summary, row[0])
            for j in range(1, len(sites)):
                count_flip(system, sites[j])
                copy_into(system.summary, row[j])
                copy_into(row[0], system.summary)
            toggle(system, sites[0])
            copy_into(origins[k], row[0])
