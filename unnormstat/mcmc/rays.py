"""The directions in which a density may fail to fall, which is how Z comes to be infinite.

No fixed set of rays will do. In a dozen columns the density can rise in a cone that a thousand
random rays all miss, or along a curve. So ``rising_point`` climbs on a distant sphere, and asks
whether its summit is higher than what lies within.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize

from unnormstat.core.arrays import Array

#: From rows of points to the terms that add up to their log densities. They may overflow.
Terms: TypeAlias = Callable[[Array], Array]

# Rays × (columns + statistics), for the rays through pairs of columns that are worth storing.
_MAX_PAIRED_CELLS = 500_000
_RANDOM_STARTS, _KEPT_AXES, _POLISHED = 5, 6, 2
_LADDER, _REFINEMENTS = 4.0 ** -np.arange(10), 2.0 ** -np.arange(1, 7)
_SHRINKAGES = np.array([0.99, 0.9, 0.5, 0.1, 1e-3, 1e-6])
_ROWS_AT_ONCE, _ROUNDING, _DIFFERENCE = 256, 2e-15, 1e-6


def pair_rays(d: int, n_statistics: int, sign: float = 1.0) -> Array:
    """Each axis plus ``sign`` times each later one; or none, if they would be too many."""
    is_affordable = d * (d - 1) // 2 * (d + n_statistics) <= _MAX_PAIRED_CELLS
    first, second = np.triu_indices(d if is_affordable else 0, 1)
    return np.eye(d)[first] + sign * np.eye(d)[second]


@dataclass(frozen=True)
class Horizon:
    """The points ``centre + reach·u``, for the directions u of length 1."""

    terms: Terms
    centre: Array
    reach: Array | float
    #: Whether u may have negative entries.
    is_signed: bool
    #: Whether the points are logarithms or logits. Their terms then include the Jacobian, and u
    #: is measured by its largest entry, so that some column is always far out.
    is_logarithmic: bool = False

    def rising_point(self) -> Array | None:
        """A point towards which the mass is infinite, if one is found."""
        if len(self.centre) > 1:
            with np.errstate(all="ignore"):
                for ray in self._summits():
                    if self._rises(self._unit(ray)):
                        return self.centre + self.reach * self._unit(ray)
        return None

    def _unit(self, rays: Array) -> Array:
        order = np.inf if self.is_logarithmic else 2
        return rays / np.linalg.norm(rays, order, axis=-1, keepdims=True)

    def _log_densities(self, rays: Array) -> tuple[Array, Array]:
        """At these rays, of any length; and how much of each may be rounding."""
        values, sizes = np.empty((2, len(rays)))
        for first in range(0, len(rays), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            terms = self.terms(self.centre + self.reach * rays[rows])
            values[rows], sizes[rows] = terms.sum(axis=1), np.abs(terms).sum(axis=1)
        is_sound = np.isfinite(sizes)
        return np.where(is_sound, values, -np.inf), np.where(is_sound, _ROUNDING * sizes, 0.0)

    def _heights(self, rays: Array) -> Array:
        heights, has_length = np.full(len(rays), -np.inf), rays.any(axis=1)
        heights[has_length] = self._log_densities(self._unit(rays[has_length]))[0]
        return heights

    def _summits(self) -> list[Array]:
        d, signs = len(self.centre), np.array([1.0, -1.0] if self.is_signed else [1.0])
        scattered = np.random.default_rng(0).uniform(min(signs.min(), 0), 1, (_RANDOM_STARTS, d))
        # From each axis, any other column may come all the way out too. So every pair is tried.
        axes, heights = self._sweep(np.kron(signs[:, None], np.eye(d)), signs)
        best = axes[np.argsort(-heights, kind="stable")[:_KEPT_AXES]]
        rays = np.unique(np.vstack([best, np.outer(signs, np.ones(d)), scattered]), axis=0)
        rays, heights = self._sweep(rays, np.r_[0.0, np.outer(signs, _LADDER).ravel()])
        for step in _REFINEMENTS:
            rays, heights = self._sweep(np.unique(rays, axis=0), np.array([-step, step]), True)
        highest = rays[np.argsort(-heights, kind="stable")[:_POLISHED]]
        return [*highest, *map(self._polished, highest)]

    def _sweep(self, rays: Array, trials: Array, are_relative: bool = False) -> tuple[Array, Array]:
        """Give each column in turn the best of these values, or of these relative changes."""
        rays, rows = rays.copy(), np.arange(len(rays))
        heights = self._heights(rays)
        for j in range(rays.shape[1]):
            tried = np.repeat(rays[:, None], len(trials), axis=1)
            tried[:, :, j] = rays[:, j, None] * (1 + trials) if are_relative else trials
            found = self._heights(tried.reshape(-1, rays.shape[1])).reshape(len(rays), -1)
            best = found.argmax(axis=1)
            gains = found[rows, best] > heights
            rays[gains], heights[gains] = tried[rows, best][gains], found[rows, best][gains]
        return rays / np.abs(rays).max(axis=1, keepdims=True), heights

    def _polished(self, ray: Array) -> Array:
        """One column at a time makes slow headway along a narrow ridge, so move them together."""
        d = len(ray)
        # Counts are rounded, so a difference must span several of them.
        width = max(_DIFFERENCE, 0.0 if self.is_signed else 16 / np.min(self.reach))
        steps, scale = width * np.eye(d), np.abs(self._heights(ray[None])[0]) + 1.0

        def loss(u: Array) -> tuple[float, Array]:
            behind = u - steps if self.is_signed else np.maximum(u - steps, 0.0)
            heights = self._heights(np.vstack([u, u + steps, behind])) / scale
            if not np.isfinite(heights).all():
                return 2.0, np.zeros(d)
            slopes = (heights[1 : d + 1] - heights[d + 1 :]) / (u + width - behind.diagonal())
            return -heights[0], -slopes

        bounds = [(None if self.is_signed else 0.0, None)] * d
        options = {"maxfun": 30 + 2 * d, "maxls": 8, "ftol": 1e-14, "gtol": 1e-10}
        found = minimize(loss, ray, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return np.asarray(found.x) if found.x.any() else ray

    def _rises(self, ray: Array) -> bool:
        """Whether the density has not fallen on the way out, or no faster than 1/r.

        It may only be that the other columns have reached a peak, while the farthest has a heavy
        tail. Then both going on and bringing that column back would show a fall.
        """
        lengths, back = np.r_[1.0, 1.25, _SHRINKAGES], np.tile(ray, (len(_SHRINKAGES), 1))
        back[:, np.abs(ray).argmax()] *= _SHRINKAGES
        rays = np.vstack([np.outer(lengths, ray), back])
        values, rounding = self._log_densities(rays)
        if not self.is_logarithmic:
            values += np.log(np.linalg.norm(rays, axis=1))
        here, beyond = values[:2] - rounding[:2]
        within, brought_back = values[2:].reshape(2, -1).max(axis=1)
        # A logarithm is never so far out that the other columns must have passed their peaks.
        goes_on = beyond > values[0] and not self.is_logarithmic
        return bool(here > within and (goes_on or here > brought_back))
