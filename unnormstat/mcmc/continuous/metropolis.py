"""The Metropolis sampler for continuous data.

It moves the point z by which a support is charted. Each update is one of four reversible moves,
chosen at random: a step in one coordinate, a step in all of them, a fresh draw from a t
distribution tuned to the model, or one from a t distribution around the data. Where the density
has separate ``peaks``, a fifth move draws from t distributions around them all.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError
from unnormstat.core.random import below, uniform
from unnormstat.mcmc.continuous.peaks import DEGREES
from unnormstat.mcmc.continuous.supports import Chart, place
from unnormstat.mcmc.discrete.primitives import copy_into
from unnormstat.mcmc.statistics import require_finite, write_statistics

#: Updates in a sweep, for each free coordinate.
UPDATES_PER_COORDINATE = 2
_PEAK_SHARE = 0.4
_CLIMBING_ROUNDS = 50
#: The rows of a walker's ellipses. The peaks, if any, come last.
_TUNED, _DATA, _FIRST_PEAK = 0, 1, 2
_INFINITE = "These parameters give no normalisable density: it is infinite at some x."


class Walker(NamedTuple):
    handles: tuple[tuple[int, int], tuple[int, int]]
    chart: Chart
    eta: Array
    free: Array
    #: The tuned ellipse, the data's and then each peak's, over the free coordinates.
    centres: Array
    roots: Array
    inverse_roots: Array
    #: The tuned standard deviation of each free coordinate given the others.
    steps: Array
    #: The current state in row 0 and the proposal in row 1: whole x, free z, and T.
    x: Array
    z: Array
    summaries: Array
    #: The current log density of z, in an array of one.
    log_density: Array


@inlined
def _normal(stream: Array) -> float:
    while True:  # Marsaglia's polar method
        u, v = 2.0 * uniform(stream) - 1.0, 2.0 * uniform(stream) - 1.0
        s = u * u + v * v
        if 0.0 < s < 1.0:
            return u * np.sqrt(-2.0 * np.log(s) / s)


@subroutine
def _log_density(walker: Walker, row: int) -> float:
    """Fill in a row's x and T from its z."""
    total = 0.0
    for k in range(len(walker.free)):
        z = walker.z[row, k]
        if z < walker.chart.limits[0] or z > walker.chart.limits[1]:
            return -np.inf
        walker.x[row, walker.free[k]], log_slope = place(walker.chart, k, z)
        total += log_slope
    write_statistics(walker.handles, walker.x[row], walker.summaries[row])
    for k in range(len(walker.eta)):
        value = walker.summaries[row, k]
        # Far out in a heavy-tailed proposal, a sound statistic can overflow.
        if not np.isfinite(value) and _distance(walker, _DATA, row) > 100.0 * len(walker.free):
            return -np.inf
        require_finite(value)
        total += walker.eta[k] * value
    if total == np.inf:
        raise RunawayError(_INFINITE)
    return total


@subroutine
def _distance(walker: Walker, ellipse: int, row: int) -> float:
    """The squared standard distance of a row's z from an ellipse's centre."""
    total = 0.0
    for i in range(len(walker.free)):
        standard = 0.0
        for j in range(i + 1):
            gap = walker.z[row, j] - walker.centres[ellipse, j]
            standard += walker.inverse_roots[ellipse, i, j] * gap
        total += standard * standard
    return total


@inlined
def _add_normal(walker: Walker, ellipse: int, size: float, stream: Array) -> None:
    for j in range(len(walker.free)):
        noise = size * _normal(stream)
        for i in range(j, len(walker.free)):
            walker.z[1, i] += walker.roots[ellipse, i, j] * noise


@subroutine
def _draw_t(walker: Walker, ellipse: int, stream: Array) -> None:
    chi_squared = -2.0 * np.log((1.0 - uniform(stream)) * (1.0 - uniform(stream)))  # DEGREES = 4
    copy_into(walker.centres[ellipse], walker.z[1])
    _add_normal(walker, ellipse, np.sqrt(DEGREES / chi_squared), stream)


@subroutine
def _log_peak_mixture(walker: Walker, row: int) -> float:
    """Up to a constant, the log density at a row's z of the peaks' t distributions."""
    d, total = len(walker.free), -np.inf
    for peak in range(_FIRST_PEAK, len(walker.centres)):
        part = -(DEGREES + d) / 2 * np.log(DEGREES + _distance(walker, peak, row))
        for j in range(d):
            part -= np.log(walker.roots[peak, j, j])
        total = np.logaddexp(total, part)
    return total


@inlined
def _propose(walker: Walker, stream: Array) -> float:
    """Write a proposal, and return the log of its reverse density over its forward one."""
    n_peaks = len(walker.centres) - _FIRST_PEAK
    if n_peaks and uniform(stream) < _PEAK_SHARE:
        _draw_t(walker, _FIRST_PEAK + below(stream, n_peaks), stream)
        return _log_peak_mixture(walker, 0) - _log_peak_mixture(walker, 1)
    d, choice = len(walker.free), uniform(stream)
    if choice < 0.5:
        copy_into(walker.z[0], walker.z[1])
        # Some short steps, for modes that are much narrower than the whole.
        size = 2.4 if uniform(stream) < 0.7 else 2.4 * np.exp(-5.0 * uniform(stream))
        if choice < 0.25:
            k = below(stream, d)
            walker.z[1, k] += size * walker.steps[k] * _normal(stream)
        else:
            _add_normal(walker, _TUNED, size / np.sqrt(d), stream)
        return 0.0
    ellipse = _TUNED if choice < 0.85 else _DATA
    _draw_t(walker, ellipse, stream)
    ratio = (DEGREES + _distance(walker, ellipse, 1)) / (DEGREES + _distance(walker, ellipse, 0))
    return (DEGREES + d) / 2 * np.log(ratio)


@subroutine
def _advance(walker: Walker, updates: int, stream: Array) -> None:
    for _ in range(updates):
        correction = _propose(walker, stream)
        proposed = _log_density(walker, 1)
        gain = proposed - walker.log_density[0] + correction
        if gain >= 0.0 or uniform(stream) < np.exp(gain):
            walker.log_density[0] = proposed
            copy_into(walker.x[1], walker.x[0])
            copy_into(walker.z[1], walker.z[0])
            copy_into(walker.summaries[1], walker.summaries[0])


@kernel
def walk(walker: Walker, stream: Array, updates: int, summaries: Array, points: Array) -> None:
    """Record T after every so many updates, and z too if ``points`` has rows."""
    walker.log_density[0] = _log_density(walker, 0)
    for draw in range(len(summaries)):
        _advance(walker, updates, stream)
        copy_into(walker.summaries[0], summaries[draw])
        if len(points):
            copy_into(walker.z[0], points[draw])


@kernel
def restart(walker: Walker, starts: Array, half: int, stream: Array, out: Array) -> None:
    """``out[h, k, c]`` is chain c from the z in ``starts[k]``, halfway (h = 0) and at its end."""
    for k in range(len(starts)):
        for chain in range(out.shape[2]):
            copy_into(starts[k], walker.z[0])
            walker.log_density[0] = _log_density(walker, 0)
            for stage in range(2):
                _advance(walker, half, stream)
                copy_into(walker.summaries[0], out[stage, k, chain])


@kernel
def climb(walker: Walker, points: Array, longest: Array, steps: Array) -> None:
    """Move each row of ``points`` uphill, a coordinate at a time, and never downhill.

    A step that gains is doubled, up to its entry of ``longest``, so that it seldom leaps over a
    peak. One that loses is halved and turned round.
    """
    for k in range(len(points)):
        copy_into(points[k], walker.z[1])
        height = _log_density(walker, 1)
        for _ in range(_CLIMBING_ROUNDS):
            for j in range(len(walker.free)):
                walker.z[1, j] = points[k, j] + steps[k, j]
                found = _log_density(walker, 1)
                if found > height:
                    height, points[k, j] = found, walker.z[1, j]
                    steps[k, j] = max(-longest[k, j], min(2.0 * steps[k, j], longest[k, j]))
                else:
                    walker.z[1, j] = points[k, j]
                    steps[k, j] *= -0.5
