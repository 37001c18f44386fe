"""Perturbations that hide a few sites, and enumerate what they might have been."""

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.random import uniform
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.estimators.perturbations.picking import (
    Notable,
    count_free,
    find_notable,
    notable_in,
    pick_sites,
)
from unnormstat.mcmc.discrete.primitives import (
    UNBOUNDED,
    System,
    apply_shift,
    copy_into,
    n_values,
    next_in_gray_code,
    restore,
    shift,
    shifted_value,
    sites_in,
    value_at,
)

# Windows shrink, though never below two sites, until they have no more fillings than this.
_FEW_FILLINGS = 100
_MAX_LEVELS = 32


class Block(Perturbation, by_name=True):
    """The block mask: hide a window, and let all its fillings compete. ``m`` plays no part.

    On a lattice the windows are the 2×2 squares. Elsewhere a window is a few random sites.
    """

    name = "block"
    random_size = 2
    keeps_sum = False

    def check(self, family: Family) -> None:
        super().check(family)
        if not UNBOUNDED < discrete(family).n_levels <= _MAX_LEVELS:
            raise Unsupported(
                f"the {self.name!r} perturbation lists every filling of a window, so it needs "
                f"sites with at most {_MAX_LEVELS} values"
            )

    def _windows(self, family: Family) -> Array:
        """A row of sites for each window; no rows if they are to be random."""
        windows, n_levels = discrete(family).windows, discrete(family).n_levels
        if windows is None:
            windows = np.empty((0, self.random_size), np.int64)
        size = max(2, int(np.log(_FEW_FILLINGS) / np.log(n_levels)))
        return np.ascontiguousarray(windows[:, :size])

    def candidates(self, family: Family, m: int) -> int:
        return discrete(family).n_levels ** self._windows(family).shape[1]

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family, size = discrete(family), self.candidates(family, m)
        windows = self._windows(family)
        out = family.new_summaries(len(states), count, size)
        gained, weights = np.zeros(out.shape[:3]), np.ones(out.shape[:2])
        start = (*family.on_sites(states), family.origins(states), find_notable(family, states))
        work = np.empty(windows.shape[1], np.int64), out, gained, weights
        family.run(
            initial, lambda s: _draw_rows(s, *start, family.n_sites, windows, stream.copy(), *work)
        )
        competes = gained == 0 if self.keeps_sum else gained < np.inf
        offsets = np.where(competes, 0.0, -np.inf).reshape(-1, size)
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
    """``out[k, r]`` is state k under every filling of window r, the datum's own first.

    ``gained`` is how much each filling adds to the window's sum. The fillings are one shift apart,
    and the system is back in state k before the next window.
    """
    count = out.shape[1]
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        ones = sites_in(on[starts[k] : starts[k + 1]])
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
            n_fillings = 1
            for site in sites:
                n_fillings *= n_values(system, site)
            for j in range(1, out.shape[2]):
                gained[k, r, j] = np.inf  # where sites with fewer values leave the row unfilled
                if j < n_fillings:
                    site = next_in_gray_code(system, sites, j)
                    rise = shifted_value(system, site, 1) - value_at(system, site)
                    gained[k, r, j] = gained[k, r, j - 1] + rise
                    shift(system, site, 1)
                copy_into(system.summary, out[k, r, j])
            # Each site has gone one short of full circle for every setting of the later ones.
            for site in sites:
                n_fillings //= n_values(system, site)
                if n_fillings % n_values(system, site):
                    apply_shift(system, site, n_fillings % n_values(system, site))
