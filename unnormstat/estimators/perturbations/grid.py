"""The 1-bit grid perturbation: flip exactly one site, in each stage."""

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.estimators.perturbations.picking import (
    Notable,
    count_free,
    find_notable,
    notable_in,
    pick_sites,
)
from unnormstat.mcmc.discrete.primitives import (
    System,
    apply_shift,
    copy_into,
    count_shift,
    random_shift,
    restore,
    shift,
    sites_in,
)


class Grid(Perturbation, by_name=True):
    """y is x with one uniform site flipped, and each alternative is y with one flipped.

    A many-valued site takes a symmetric shift.
    """

    name = "grid"

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = discrete(family)
        out = family.new_summaries(len(states), count, m + 1)
        weights = np.empty((len(states), count))
        start = (*family.on_sites(states), family.origins(states), find_notable(family, states))
        sites, d = np.empty(m + 1, np.int64), family.n_sites
        family.run(initial, lambda s: _draw_rows(s, *start, d, stream.copy(), sites, out, weights))
        return Contrasts(out.reshape(weights.size, m + 1, -1), weights=weights.ravel())


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    notable: Notable,
    n_sites: int,
    stream: Array,
    sites: Array,
    out: Array,
    weights: Array,
) -> None:
    """``out[k, r]`` is state k, x, and then alternatives that are each one shift from y.

    y is x with the first picked site shifted. The alternatives are only counted, never made, so
    that one shift is all there is to undo after a row.
    """
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        ones = sites_in(on[starts[k] : starts[k + 1]])
        focus = ones, count_free(system, ones), notable_in(notable, k), notable.sieve, n_sites
        for r in range(out.shape[1]):
            weights[k, r] = pick_sites(system, *focus, stream, sites)
            # The summary of y waits in the datum's place.
            row = out[k, r]
            copy_into(origins[k], system.summary)
            by = random_shift(system, sites[0], stream)
            shift(system, sites[0], by)
            copy_into(system.summary, row[0])
            for j in range(1, len(sites)):
                count_shift(system, sites[j], random_shift(system, sites[j], stream))
                copy_into(system.summary, row[j])
                copy_into(row[0], system.summary)
            apply_shift(system, sites[0], -by)
            copy_into(origins[k], row[0])
