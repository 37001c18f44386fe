"""Sums over all counts: whether Z is finite, where its terms peak, and its value in a box."""

import math

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import RunawayError
from unnormstat.core.objectives import Likelihood, LogSumExp, Normalizer
from unnormstat.core.user_function import shown
from unnormstat.mcmc.rays import Horizon, pair_rays
from unnormstat.mcmc.statistics import Statistics, write_statistics

# As multiples of the largest count. No farther, as a user's function may loop up to x.
_RADII = 4 ** np.arange(8)
_RANDOM_RAYS = 24
_MAX_CELLS, _MAX_WIDENINGS = 2**24, 8
# A box is large enough once its outer quarter has no more than this share of the mass.
_NEGLIGIBLE = 1e-11
# A start is good enough if its box has all but this much of log Z.
_NEAR_ENOUGH = 0.1
_OUT_OF_REACH = (
    "These parameters give no finite normalising constant, or none within reach: counts far "
    "beyond the data keep a share of the probability."
)


class CountTails:
    """Judges Z from how the log probability runs along rays, far beyond the data.

    T is stored along some of them, for the many η that a fit passes through. One that is handed to
    the user also gets a search of all directions.
    """

    def __init__(self, statistics: Statistics, data: Array) -> None:
        self._statistics, self._centre = statistics, np.floor(np.median(data, axis=0))
        self._radii = 2 * max(data.max(), 2) * _RADII
        d, rng = data.shape[1], np.random.default_rng(0)
        rays, cones = np.eye(d), np.ones(d)
        if d > 1:
            simple = rng.integers(4, size=(_RANDOM_RAYS, d))
            lines = np.vstack([np.ones(d), pair_rays(d, statistics.size), simple])
            # A ray in no simple ratio falls as the whole cone around it does.
            shares = np.linspace(0.2, 1.2, _RANDOM_RAYS)[:, None]
            generic = rng.uniform(0.2, 1, simple.shape) * (rng.random(simple.shape) < shares)
            rays = np.vstack([rays, lines, generic])
            cones = np.r_[np.ones(d + len(lines)), np.count_nonzero(generic, axis=1)]
        self._stored = self._along(rays[rays.any(axis=1)], cones[rays.any(axis=1)])
        self._cleared: bytes | None = None
        self._searched: bytes | None = None

    def _along(self, rays: Array, cones: Array) -> "_Rays":
        points = self._centre + np.floor(self._radii[:, None, None] * rays)
        values = self._statistics.unchecked(points.reshape(-1, rays.shape[1]))
        return _Rays(self._radii, points, values.reshape(*points.shape[:2], -1), cones)

    def escape(self, eta: Array) -> Array | None:
        """A distant x towards which the mass is infinite, if a stored ray shows one."""
        if self._cleared != eta.tobytes():
            if (escape := self._stored.escape(eta)) is not None:
                return escape
            self._cleared = eta.tobytes()
        return None

    def require_finite_on_rays(self, eta: Array) -> None:
        _refuse(self.escape(eta))

    def require_finite(self, eta: Array) -> None:
        self.require_finite_on_rays(eta)
        if self._searched != eta.tobytes():

            def terms(points: Array) -> Array:
                return self._statistics.unchecked(np.floor(points)) * eta

            _refuse(Horizon(terms, self._centre, self._stored.radius, False).rising_point())
            self._searched = eta.tobytes()


class _Rays:
    """From T by radius and ray. ``cones`` has the dimension in which each ray's fall holds."""

    def __init__(self, radii: Array, points: Array, values: Array, cones: Array) -> None:
        # Use the four farthest points of each ray at which T is still a number.
        is_sound = np.logical_and.accumulate((np.abs(values) < 1e250).all(axis=2), axis=0)
        ray = np.flatnonzero(is_sound[1])
        far = (is_sound.sum(axis=0)[ray] + np.arange(-4, 0)[:, None]).clip(min=0)
        self._rises = np.diff(values[far, ray], axis=0)
        self._slopes = self._rises / np.maximum(np.diff(radii[far], axis=0), 1)[..., None]
        self._ends, self._has_four, self._cones = points[far[-1], ray], far[1] > 0, cones[ray]
        #: How far T is a number on all of them.
        self.radius = radii[far[-1].min(initial=len(radii) - 1)]

    def escape(self, eta: Array) -> Array | None:
        # The probabilities must fall faster than the number of points in the cone grows.
        is_flat = self._rises[-1] @ eta + self._cones * np.log(_RADII[1]) > -1e-5
        # A slope that steepens at an undiminished rate, as that of ε·log x! does, turns up at last.
        earlier, later = np.diff(self._slopes @ eta, axis=0)
        rounding = 1e-9 * np.abs(self._slopes[-1]) @ np.abs(eta)
        is_infinite = is_flat | (self._has_four & (earlier > rounding) & (later > 0.95 * earlier))
        return self._ends[is_infinite.argmax()] if is_infinite.any() else None


def _refuse(escape: Array | None) -> None:
    if escape is not None:
        raise RunawayError(
            "These parameters give no finite normalising constant: the mass is infinite towards "
            f"x = {shown(np.floor(escape))} and beyond. Check the sign of the coefficient whose "
            "statistic grows fastest there."
        )


# The peaks of a distribution of counts, found by climbing from points in and beyond the data.


# As multiples of each column's largest count.
_NEAR, _FAR = 2 ** np.arange(5), 4 ** np.arange(3, 8)
_SCATTERED_RAYS, _BEST_OF_A_RUNG = 16, 6
_MAX_PASSES = 100


class Ladder:
    """Points along rays from ``state``, on which only the sites ``free`` move, and T at each."""

    def __init__(self, statistics: Statistics, state: Array, free: Array, largest: Array) -> None:
        self._statistics, self._free, d = statistics, free, len(free)
        rays = np.ones((1, d))
        if d > 1:
            scattered = np.random.default_rng(0).integers(4, size=(_SCATTERED_RAYS, d)) / 3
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


# log Z as a sum.


class CountGrid(Normalizer):
    """log Z, summed over the least box that holds all the mass; infinite if none does.

    Box 0 has the counts below ``reach``, and each further one twice as many in every column.
    """

    def __init__(
        self, statistics: Statistics, reach: Array, tails: CountTails, ladder: Ladder
    ) -> None:
        self._statistics, self._reach, self.tails, self._ladder = statistics, reach, tails, ladder
        d = len(reach)
        log_cells = np.log2(reach).sum() + math.log2(statistics.size + d)
        self.n_boxes = int((math.log2(_MAX_CELLS) - log_cells) // d) + 1
        self.cost = 50 * 2.0 ** min(log_cells + d, 100)
        self._boxes: dict[int, tuple[Design, Array]] = {}

    def box(self, k: int) -> tuple[LogSumExp, Array]:
        """The sum over a box, and a mark on the rows of its outer quarter."""
        if k not in self._boxes:
            sides = self._reach << k
            counts = np.indices(sides.tolist(), float).reshape(len(sides), -1).T
            is_outer = np.asarray((counts >= 0.75 * sides).any(axis=1))
            self._boxes[k] = Design(self._statistics(counts)), is_outer
        return LogSumExp(self._boxes[k][0]), self._boxes[k][1]

    def covering(self, eta: Array) -> LogSumExp | None:
        if self.tails.escape(eta) is not None:
            return None
        # The terms may have died away at a box's edge, only to rise again to a farther mode.
        summits, heights = self._ladder.summits(eta)
        masses = heights + np.log(summits + 2).sum(axis=1)
        for k in range(self.n_boxes):
            is_beyond = (summits >= 0.75 * (self._reach << k)).any(axis=1)
            if masses[is_beyond].max(initial=-np.inf) < heights[0] + np.log(_NEGLIGIBLE):
                total, is_outer = self.box(k)
                if total.shares(eta)[is_outer].sum() < _NEGLIGIBLE:
                    return total
        return None

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        total = self.covering(eta)
        return (np.inf, np.zeros(len(eta))) if total is None else total.evaluate(eta)

    def covariance(self, eta: Array) -> Array:
        self.tails.require_finite_on_rays(eta)
        if (total := self.covering(eta)) is None:
            raise RunawayError(_OUT_OF_REACH)
        return total.covariance(eta)


class GridLikelihood(Likelihood):
    """The likelihood within a box, which is finite at any η and so safe to start from."""

    def __init__(self, total: Array, n_obs: int, grid: CountGrid) -> None:
        super().__init__(total, [(n_obs, grid.box(0)[0])])
        self._n_obs, self._grid, self._box = n_obs, grid, 0

    def widen(self, eta: Array) -> bool:
        whole, own = self._grid.evaluate(eta)[0], self.normalizers[0][1].evaluate(eta)[0]
        if whole - own < _NEAR_ENOUGH:
            return False
        self._box += 1
        if self._box == min(self._grid.n_boxes, _MAX_WIDENINGS):
            raise RunawayError(
                "The likelihood is highest where the model has no finite normalising constant, or "
                "none within reach. Remove the fastest-growing statistic, or add one that grows "
                "faster."
            )
        self.normalizers = [(self._n_obs, self._grid.box(self._box)[0])]
        return True
