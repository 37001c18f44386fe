"""Whether a continuous density can be normalised, judged from how it falls along rays.

A chain cannot tell: it may sit for ever in a well beyond which the density rises again. T is
evaluated far out once, after which each η costs one matrix product.
"""

from collections.abc import Callable

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.sampling.ellipse import Ellipse
from unnormstat.sampling.supports import Support

_RANDOM_RAYS = 64
# In standard deviations for real data, and in units of log x for positive data.
_REAL_RADII = 2.0 ** np.arange(2, 25, 2)
_LOG_RADII = np.linspace(3, 36, 12)
# On an interval, as shares of the farthest z, by which the log density must fall this much.
_SHARES, _LEAST_FALL = np.linspace(0.1, 0.7, 12), 7.0


class Tails:
    """``statistics`` maps rows of z to rows of T, which may overflow."""

    def __init__(
        self, statistics: Callable[[Array], Array], shape: Ellipse, support: Support
    ) -> None:
        d = len(shape.centre)
        rays = np.eye(d)
        if d > 1:
            scattered = np.random.default_rng(0).normal(size=(_RANDOM_RAYS, d))
            rays = np.vstack([rays, np.ones(d), scattered / np.abs(scattered).max(1)[:, None]])
        rays = np.vstack([rays, -rays])
        radii, points = _far_points(rays, shape, support)
        values = statistics(points.reshape(-1, d)).reshape(len(radii), len(rays), -1)

        # Compare the two farthest points of each ray at which T is still a number.
        is_sound = np.logical_and.accumulate((np.abs(values) < 1e250).all(axis=2), axis=0)
        ray = np.flatnonzero(is_sound[1])
        far = is_sound.sum(axis=0)[ray] - 1
        self._rises = values[far, ray] - values[far - 1, ray]
        self._ends = points[far, ray]
        # The mass is finite if the density of z falls, and on a real support faster than 1/r.
        jacobians = support.log_jacobian(points)
        self._allowances = jacobians[far, ray] - jacobians[far - 1, ray]
        if not support.edges:
            self._allowances += np.log(radii[far] / radii[far - 1])
        elif len(support.edges) == 2:
            self._allowances += _LEAST_FALL * (radii[far] - radii[far - 1])

    def escape(self, eta: Array) -> Array | None:
        """A distant z towards which the mass is infinite, if there is one."""
        is_infinite = self._rises @ eta + self._allowances > -1e-5
        return self._ends[is_infinite.argmax()] if is_infinite.any() else None


def _far_points(rays: Array, shape: Ellipse, support: Support) -> tuple[Array, Array]:
    """Rising distances, and the point at each of them on each ray."""
    if len(support.edges) == 2:
        # Each coordinate goes all the way or stays, for on its way the density may well rise.
        ends = np.select([rays < -0.5, rays > 0.5], support.limits)
        return _SHARES, _SHARES[:, None, None] * ends
    radii, unit = (_LOG_RADII, 1.0) if support.edges else (_REAL_RADII, shape.spread)
    return radii, shape.centre + radii[:, None, None] * rays * unit
