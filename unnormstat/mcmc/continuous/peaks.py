"""The rough shape of a continuous density: an ellipse for the whole, and one for each peak."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import gammaln, ndtri

from unnormstat.core.arrays import Array

#: The degrees of freedom of the heavy-tailed t distribution that has an ellipse's shape.
DEGREES = 4


@dataclass(frozen=True)
class Ellipse:
    centre: Array
    #: The lower Cholesky factor of the covariance.
    root: Array

    @classmethod
    def around(cls, points: Array, weights: Array | None = None) -> "Ellipse":
        """The points' mean and covariance, made definite if they are too few or constant."""
        n, d = points.shape
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        centre = np.average(points, axis=0, weights=weights)
        spread = np.sqrt(np.average((points - centre) ** 2, axis=0, weights=weights))
        is_constant = spread <= 1e-14 * np.abs(centre)
        spread[is_constant] = 1.0
        standard = (points - centre) / spread
        correlation = standard.T * shares @ standard * (1 - 1e-10 if n > 2 * d else 0.0)
        np.fill_diagonal(correlation, 1.0)
        return cls(centre, spread[:, None] * np.linalg.cholesky(correlation))

    @cached_property
    def inverse_root(self) -> Array:
        return np.ascontiguousarray(np.tril(np.linalg.inv(self.root)))

    @cached_property
    def spread(self) -> Array:
        """Each coordinate's standard deviation."""
        return np.linalg.norm(self.root, axis=1)

    def standardize(self, points: Array) -> Array:
        return (points - self.centre) @ self.inverse_root.T

    def place(self, standard: Array) -> Array:
        """The inverse of ``standardize``."""
        return self.centre + standard @ self.root.T

    def given(self, point: Array, free: Array) -> "Ellipse":
        """The normal law of the coordinates ``free``, given the others of ``point``."""
        order = np.r_[np.setdiff1d(np.arange(len(point)), free), free]
        root, k = np.linalg.cholesky(self.root[order] @ self.root[order].T), -len(free)
        known = np.linalg.solve(root[:k, :k], (point - self.centre)[order[:k]])
        return Ellipse(self.centre[free] + root[k:, :k] @ known, root[k:, k:].copy())

    def t_log_density(self, points: Array) -> Array:
        d, distances = len(self.centre), (self.standardize(points) ** 2).sum(axis=-1)
        constant = gammaln((DEGREES + d) / 2) - gammaln(DEGREES / 2)
        constant -= d / 2 * np.log(DEGREES * np.pi) + np.log(np.diag(self.root)).sum()
        return constant - (DEGREES + d) / 2 * np.log1p(distances / DEGREES)

    def t_points(self, uniforms: Array) -> Array:
        """Draws from the t distribution, from rows of d + 2 uniforms."""
        chi_squared = -2 * np.log(uniforms[:, -2:]).sum(axis=1, keepdims=True)
        return self.place(ndtri(uniforms[:, :-2]) * np.sqrt(DEGREES / chi_squared))


# The separate peaks of a continuous density, so that proposals can jump between them.
#
# A chain seldom finds a small, narrow mode by chance, and once there it seldom leaves. So we climb
# from data points that are far apart, and from points well outside the data. Two summits are
# separate if the density dips on the line between them.


#: From rows of points to their log densities, which may be -inf.
LogDensity: TypeAlias = Callable[[Array], Array]

_LANDMARKS, _MAX_CANDIDATES = 8, 20_000
#: How far out the other starts lie, in standard deviations of the data.
_RADII = np.geomspace(3, 100, 8)
_MAX_PEAKS = 8
# The fall in log density that separates two summits.
_DIP = 1.0
_WIDTHS = 2.0 ** np.arange(-24, 4)


def landmarks(points: Array, outline: Ellipse) -> Array:
    """A few of the points, each the farthest from those before it, so that small modes get one."""
    standard = outline.standardize(points)
    if len(standard) > _MAX_CANDIDATES:
        # A small mode is either among the outermost points, or large enough to be sampled.
        order = np.argsort(np.linalg.norm(standard, axis=1))
        standard = standard[np.r_[order[-1000:], order[:: len(order) // _MAX_CANDIDATES]]]
    gaps, chosen = np.linalg.norm(standard, axis=1), []
    for _ in range(_LANDMARKS):
        chosen.append(standard[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(standard - chosen[-1], axis=1))
    return outline.place(np.array(chosen))


def scattered_starts(points: Array, outline: Ellipse) -> Array:
    rays = np.random.default_rng(0).normal(size=(len(_RADII), points.shape[1]))
    far = _RADII[:, None] * rays / np.linalg.norm(rays, axis=1, keepdims=True)
    return np.vstack([outline.centre, landmarks(points, outline), outline.place(np.r_[far, -far])])


def separate_peaks(log_density: LogDensity, summits: Array, spread: Array) -> list[Ellipse]:
    """The shape of each peak, highest first; or none, if the summits all belong to one."""
    heights, d = log_density(summits), summits.shape[1]
    left = np.argsort(-heights, kind="stable")
    peaks: list[Array] = []
    while len(left) and len(peaks) < _MAX_PEAKS:
        peaks.append(summits[left[0]])
        left, shares = left[1:], np.linspace(0.1, 0.9, 9)[:, None, None]
        lines = peaks[-1] + shares * (summits[left] - peaks[-1])
        lowest = log_density(lines.reshape(-1, d)).reshape(lines.shape[:2]).min(axis=0)
        left = left[lowest < heights[left] - _DIP]
    return [_shape_at(log_density, peak, spread) for peak in peaks] if len(peaks) > 1 else []


def _shape_at(log_density: LogDensity, peak: Array, spread: Array) -> Ellipse:
    """The normal curve that matches the peak, by differences of about its own width."""
    d, height = len(peak), log_density(peak[None])[0]
    widths = np.empty(d)
    for j in range(d):
        steps = np.outer(_WIDTHS * spread[j], np.eye(d)[j])
        has_fallen = np.maximum(log_density(peak + steps), log_density(peak - steps)) < height - 0.3
        widths[j] = spread[j] * _WIDTHS[has_fallen.argmax() if has_fallen.any() else -1]
    steps, curvature = np.diag(widths / 2), np.empty((d, d))
    with np.errstate(invalid="ignore"):
        for j, step in enumerate(steps):
            ahead = log_density(peak + step + steps) - log_density(peak + step - steps)
            behind = log_density(peak - step + steps) - log_density(peak - step - steps)
            curvature[j] = behind - ahead
    if not (np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 1e-6):
        curvature = np.eye(d)
    return Ellipse(peak, widths[:, None] * np.linalg.cholesky(np.linalg.inv(curvature)))
