"""The separate peaks of a continuous density, so that proposals can jump between them.

A chain seldom finds a small, narrow mode by chance, and once there it seldom leaves. So we climb
from data points that are far apart, and from points well outside the data. Two summits are
separate if the density dips on the line between them.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.sampling.ellipse import Ellipse

#: From rows of points to their log densities, which may be -inf.
LogDensity: TypeAlias = Callable[[Array], Array]

_LANDMARKS, _MOST_CANDIDATES = 8, 20_000
#: How far out the other starts lie, in standard deviations of the data.
_RADII = np.geomspace(3, 100, 8)
_MOST_PEAKS = 8
# The fall in log density that separates two summits.
_DIP = 1.0
_WIDTHS = 2.0 ** np.arange(-24, 4)


def landmarks(points: Array, outline: Ellipse) -> Array:
    """A few of the points, each the farthest from those before it, so that small modes get one."""
    standard = outline.standardize(points)
    if len(standard) > _MOST_CANDIDATES:
        # A small mode is either among the outermost points, or large enough to be sampled.
        order = np.argsort(np.linalg.norm(standard, axis=1))
        standard = standard[np.r_[order[-1000:], order[:: len(order) // _MOST_CANDIDATES]]]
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
    while len(left) and len(peaks) < _MOST_PEAKS:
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
