"""Whether a continuous density can be normalised, judged from how it falls along rays.

A chain cannot tell: it may sit for ever in a well beyond which the density rises again. T is
evaluated far out once, after which each η costs one matrix product. That suits the many η that a
fit passes through. One that is handed to the user also gets the search of ``rays.py``.
"""

from collections.abc import Callable

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.mcmc.continuous.peaks import Ellipse
from unnormstat.mcmc.continuous.supports import Support
from unnormstat.mcmc.rays import Horizon, pair_rays

_RANDOM_RAYS = 64
# In standard deviations for real data, and in units of log x for positive data.
_REAL_RADII = 2.0 ** np.arange(2, 25, 2)
_LOG_RADII = np.linspace(3, 36, 12)
# On an interval, as shares of the farthest z, by which the log density must fall this much
# if it is to be sampled.
_SHARES, _MIN_FALL = np.linspace(0.1, 0.7, 12), 7.0


class Tails:
    """``statistics`` maps rows of z to rows of T, which may overflow."""

    def __init__(
        self, statistics: Callable[[Array], Array], shape: Ellipse, support: Support
    ) -> None:
        self._statistics, self._shape, self._support = statistics, shape, support
        d = len(shape.centre)
        # For each ray, the dimension of the cone around it that falls as it does.
        rays, cones = np.eye(d), np.ones(d)
        if d > 1:
            p = statistics(shape.centre[None]).size
            lines = np.vstack([np.ones(d), pair_rays(d, 8 * p), pair_rays(d, 8 * p, -1.0)])
            # A ridge such as x = y runs in the user's own units.
            lines = np.vstack([np.ones(d), lines if support.edges else lines / shape.spread])
            scattered = np.random.default_rng(0).normal(size=(_RANDOM_RAYS, d))
            rays = np.vstack([rays, lines, scattered])
            cones = np.r_[np.ones(d + len(lines)), np.full(_RANDOM_RAYS, d)]
        rays /= np.abs(rays).max(axis=1, keepdims=True)
        rays, cones = np.vstack([rays, -rays]), np.r_[cones, cones]
        radii, points = _far_points(rays, shape, support)
        values = statistics(points.reshape(-1, d)).reshape(len(radii), len(rays), -1)

        # Compare the two farthest points of each ray at which T is still a number.
        is_sound = np.logical_and.accumulate((np.abs(values) < 1e250).all(axis=2), axis=0)
        ray = np.flatnonzero(is_sound[1])
        far = is_sound.sum(axis=0)[ray] - 1
        self._rises = values[far, ray] - values[far - 1, ray]
        self._ends = points[far, ray]
        self._radius = radii[far.min(initial=len(radii) - 1)]
        # The mass is finite if the density of z falls; on a real support, faster than a cone grows.
        jacobians = support.log_jacobian(points)
        self._allowances = jacobians[far, ray] - jacobians[far - 1, ray]
        if not support.edges:
            self._allowances += cones[ray] * np.log(radii[far] / radii[far - 1])
        self._least_fall = _MIN_FALL * (_SHARES[1] - _SHARES[0]) * (len(support.edges) == 2)

    def escape(self, eta: Array, least_fall: float = 0.0) -> Array | None:
        """A distant z towards which the mass is infinite, if a stored ray shows one."""
        is_infinite = self._rises @ eta + self._allowances + least_fall > -1e-5
        return self._ends[is_infinite.argmax()] if is_infinite.any() else None

    def unresolved(self, eta: Array) -> Array | None:
        """A z at which the mass is infinite, or lies closer to an end than floats can tell."""
        return self.escape(eta, self._least_fall)

    def search(self, eta: Array) -> Array | None:
        """``escape``, in any direction."""
        shape, support = self._shape, self._support
        if (escape := self.escape(eta)) is not None:
            return escape

        def terms(points: Array) -> Array:
            return np.column_stack([self._statistics(points) * eta, support.log_jacobian(points)])

        if not support.edges:
            return Horizon(terms, shape.centre, self._radius * shape.spread, True).rising_point()
        if len(support.edges) == 2:
            reach = self._radius * np.abs(support.limits).min()
            return Horizon(terms, np.zeros(len(shape.centre)), reach, True, True).rising_point()
        escape = Horizon(terms, shape.centre, self._radius, True, True).rising_point()
        return self._search_large_values(eta) if escape is None else escape

    def _search_large_values(self, eta: Array) -> Array | None:
        """For positive data. A wide cone of x is a narrow strip of log x, and easier to find."""
        centre, reach = np.exp(self._shape.centre), min(np.exp(self._radius), _REAL_RADII[-1])
        horizon = Horizon(
            lambda x: self._statistics(np.log(x)) * eta, centre, reach * centre, False
        )
        return None if (escape := horizon.rising_point()) is None else np.log(escape)


def _far_points(rays: Array, shape: Ellipse, support: Support) -> tuple[Array, Array]:
    """Rising distances, and the point at each of them on each ray."""
    if not support.edges:
        return _REAL_RADII, shape.centre + _REAL_RADII[:, None, None] * rays * shape.spread
    # Each coordinate goes far or stays, for on its way the density may well rise.
    rays = np.where(np.abs(rays) > 0.5, rays, 0.0)
    if len(support.edges) == 2:
        return _SHARES, _SHARES[:, None, None] * np.select([rays < 0, rays > 0], support.limits)
    return _LOG_RADII, shape.centre + _LOG_RADII[:, None, None] * rays
