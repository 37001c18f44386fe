"""The peaks of a distribution of counts, found by climbing from points in and beyond the data."""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.mcmc.rays import pair_rays
from unnormstat.mcmc.statistics import Statistics, write_statistics

# As multiples of each column's largest count.
_NEAR, _FAR = 2 ** np.arange(5), 4 ** np.arange(3, 8)
_RANDOM_RAYS, _BEST_OF_A_RUNG = 16, 6
_MAX_PASSES = 100


class Ladder:
    """Points along rays from ``state``, on which only the sites ``free`` move, and T at each."""

    def __init__(self, statistics: Statistics, state: Array, free: Array, largest: Array) -> None:
        self._statistics, self._free, d = statistics, free, len(free)
        rays = np.ones((1, d))
        if d > 1:
            scattered = np.random.default_rng(0).integers(4, size=(_RANDOM_RAYS, d)) / 3
            pairs = pair_rays(d, 4 * (statistics.size + len(state)))
            rays = np.vstack([rays, np.eye(d), pairs, scattered])
        rungs = np.r_[0, _NEAR, _FAR][:, None, None] * rays * np.maximum(largest[free], 2)
        self._points = np.tile(np.asarray(state, float), (*rungs.shape[:2], 1))
        self._points[:, :, free] = np.floor(rungs)
        values = statistics.unchecked(self._points.reshape(-1, len(state)))
        self._values = values.reshape(*rungs.shape[:2], -1)

    def summits(self, eta: Array) -> tuple[Array, Array]:
        """Distinct peaks, the highest first, and η·T at each."""
        with np.errstate(all="ignore"):
            heights = self._values @ eta
        heights[~np.isfinite(heights)] = -np.inf
        # A user's function may loop up to x, so start far out only where the ladder shows a rise.
        heights[1 + len(_NEAR) :][heights[1 + len(_NEAR) :] <= heights[len(_NEAR) : -1]] = -np.inf
        is_start = np.zeros(heights.shape, bool)
        np.put_along_axis(is_start, np.argsort(-heights, axis=1)[:, :_BEST_OF_A_RUNG], True, axis=1)
        is_start[:, 0] = True
        points = np.unique(self._points[is_start & np.isfinite(heights)], axis=0)
        found, eta = np.empty(len(points)), np.array(eta, float)
        _climb(self._statistics.handles, eta, self._free, points, np.empty(len(eta)), found)
        distinct = np.unique(points, axis=0, return_index=True)[1]
        order = distinct[np.argsort(-found[distinct], kind="stable")]
        return points[order].astype(np.int64), found[order]


@inlined
def energy_at(handles: tuple[tuple[int, int], ...], eta: Array, x: Array, out: Array) -> float:
    """η·T(x), or −inf where T overflows. T itself is left in ``out``."""
    write_statistics(handles, x, out)
    energy = 0.0
    for k in range(len(eta)):
        energy += eta[k] * out[k]
    return energy if np.isfinite(energy) else -np.inf


@kernel
def _climb(
    handles: tuple[tuple[int, int], ...],
    eta: Array,
    free: Array,
    points: Array,
    spare: Array,
    heights: Array,
) -> None:
    """A count changes by a quarter at most, so that it seldom leaps over a peak."""
    for k in range(len(points)):
        x = points[k]
        heights[k] = energy_at(handles, eta, x, spare)
        for _ in range(_MAX_PASSES):
            before = heights[k]
            for site in free:
                here, step = x[site], -max(1.0, x[site] // 4)
                while step != 0.0:
                    x[site] = max(here + step, 0.0)
                    height = energy_at(handles, eta, x, spare)
                    if height > heights[k]:
                        heights[k] = height
                        break
                    x[site], step = here, -step if step < 0 else -((step + 2) // 4)
            if heights[k] == before:
                break
