"""Perturbations that hide a few sites, and enumerate what they might have been."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.core.jit import kernel
from unnormstat.core.random import uniform
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, binary
from unnormstat.sampling.perturbations.picking import (
    Notable,
    count_free,
    find_notable,
    notable_in,
    pick_sites,
)
from unnormstat.sampling.primitives import System, copy_into, flip, is_on, restore, toggle


class Block(Perturbation, by_name=True):
    """The block mask: hide a window, and let all its fillings compete. ``m`` plays no part.

    On a lattice the windows are the 2×2 squares. Elsewhere a window is a few random sites.
    """

    name = "block"
    random_size = 2
    keeps_sum = False

    def candidates(self, family: Family, m: int) -> int:
        windows = binary(family).windows
        return 2 ** (self.random_size if windows is None else windows.shape[1])

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family, size = binary(family), self.candidates(family, m)
        windows = family.windows
        if windows is None:
            windows = np.empty((0, self.random_size), np.int64)
        out = family.new_summaries(len(states), count, size)
        gained, weights = np.zeros(out.shape[:3]), np.ones(out.shape[:2])
        start = (*family.on_sites(states), family.origins(states), find_notable(family, states))
        work = np.empty(windows.shape[1], np.int64), out, gained, weights
        family.run(
            pilot, lambda s: _draw_rows(s, *start, family.n_sites, windows, stream.copy(), *work)
        )
        offsets = np.where(gained == 0, 0.0, -np.inf).reshape(-1, size) if self.keeps_sum else 0.0
        return Contrasts(out.reshape(weights.size, size, -1), offsets, weights.ravel())


class Pool(Block, by_name=True):
    """Pooling: keep only a window's sum, so that the fillings with that sum compete.

    No function of the sums can be identified, such as the total number of ones.
    """

    name = "pool"
    random_size = 4
    keeps_sum = True
    hides_coefficients = True


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    notable: Notable,
    n_sites: int,
    windows: Array,
    stream: Array,
    sites: Array,
    out: Array,
    gained: Array,
    weights: Array,
) -> None:
    count = out.shape[1]
    for k in range(len(out)):
        ones = on[starts[k] : starts[k + 1]]
        restore(system, ones, origins[k])
        focus = ones, count_free(system, ones), notable_in(notable, k), notable.sieve, n_sites
        phase = uniform(stream)
        for r in range(count):
            if len(windows):
                # Spread the rows evenly over the windows.
                place = int((r + phase) / count * len(windows))
                copy_into(windows[min(place, len(windows) - 1)], sites)
            else:
                weights[k, r] = pick_sites(system, *focus, stream, sites)
            # Gray-code order. A site picked twice only makes every filling appear equally often.
            copy_into(origins[k], system.summary)
            copy_into(origins[k], out[k, r, 0])
            for j in range(1, out.shape[2]):
                bit = 0
                while not (j >> bit) & 1:
                    bit += 1
                gained[k, r, j] = gained[k, r, j - 1] + (-1 if is_on(system, sites[bit]) else 1)
                flip(system, sites[bit])
                copy_into(system.summary, out[k, r, j])
            toggle(system, sites[-1])
