"""Kernels that carry a chain between modes, and that weigh the mode it is in."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, primitive
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, coin, uniform
from unnormstat.mcmc.discrete.many_valued import draw_weighted
from unnormstat.mcmc.discrete.primitives import (
    System,
    copy_into,
    gibbs_update,
    is_on,
    log_gain,
    log_weights,
    n_values,
    set_value,
    value_at,
)

NO_BIAS = np.empty(0)


class Jumps(NamedTuple):
    """Jump k is ``swaps[starts[k]:starts[k + 1]]``: rows of a site and two values to exchange."""

    swaps: Array
    starts: Array
    #: How many jumps, drawn at random, are tried in a sweep.
    tries: int

    @classmethod
    def of(cls, jumps: list[Array], n_sites: int) -> "Jumps":
        """With enough tries to cost about as much as the rest of a sweep."""
        swaps = np.concatenate([np.empty((0, 3), np.int64), *jumps])
        tries = min(len(jumps), max(1, n_sites * len(jumps) // max(1, len(swaps))))
        return cls(swaps, np.cumsum([0, *map(len, jumps)]), tries)


@inlined
def _swap(system: System, swaps: Array) -> tuple[float, int]:
    """Returns the change in η·T, and in the number of sites that are on."""
    gain, more_on = 0.0, 0
    for row in range(len(swaps)):
        site, one, other = swaps[row, 0], swaps[row, 1], swaps[row, 2]
        old = value_at(system, site)
        if old in (one, other):
            new = one + other - old
            gain += log_gain(system, site, new)
            more_on += (new != 0) - (old != 0)
            set_value(system, site, new)
    return gain, more_on


@inlined
def _jump(system: System, jumps: Jumps, bias: Array, n_on: int, stream: Array) -> int:
    """Try some jumps, and return the new number of sites that are on.

    A jump is its own reverse, so the step is valid whatever the jumps are. It takes a state near
    one mode's centre to one as near the other's, where it has a fair chance of being accepted.
    """
    for _ in range(jumps.tries):
        k = below(stream, len(jumps.starts) - 1)
        swaps = jumps.swaps[jumps.starts[k] : jumps.starts[k + 1]]
        gain, more_on = _swap(system, swaps)
        if len(bias):
            gain += bias[n_on + more_on] - bias[n_on]
        # By odds, for with Metropolis's rule two equal modes would alternate in step.
        if coin(stream, gain):
            n_on += more_on
        else:
            _swap(system, swaps)
    return n_on


@inlined
def weighed_coin(stream: Array, log_odds: float) -> tuple[bool, float]:
    """True with these log-odds, and the log chance of whichever came up."""
    against = np.exp(-abs(log_odds))
    is_likely = uniform(stream) * (1.0 + against) < 1.0
    return is_likely == (log_odds > 0.0), -np.log1p(against) - (0.0 if is_likely else abs(log_odds))


@primitive
def redraw(system: System, site: int, tilt: float, weights: Array, stream: Array) -> float:
    """A Gibbs update with ``tilt`` added to the log-odds of being on; returns its log chance."""
    if n_values(system, site) == 2:
        other = 1 - value_at(system, site)
        gain = log_gain(system, site, other) + (tilt if other else -tilt)
        is_changed, log_chance = weighed_coin(stream, gain)
        if is_changed:
            set_value(system, site, other)
        return log_chance
    count = log_weights(system, site, weights)
    weights[0] -= tilt
    value = draw_weighted(weights, count, stream)  # leaves running totals in ``weights``
    set_value(system, site, value)
    return np.log((weights[value] - (weights[value - 1] if value else 0.0)) / weights[count - 1])


@kernel
def jump(system: System, jumps: Jumps, no_bias: Array, stream: Array) -> None:
    _jump(system, jumps, no_bias, 0, stream)


@kernel
def jumping_sweeps(
    system: System, jumps: Jumps, bias: Array, weights: Array, stream: Array, out: Array, thin: int
) -> None:
    """Jumps and Gibbs sweeps on p(x)·exp(bias[K]), where K of the free sites are on.

    An empty ``bias`` is none. ``weights`` is working space, with an entry for each value.
    """
    n_on = 0
    for site in system.free:
        n_on += is_on(system, site)
    for draw in range(len(out)):
        for _ in range(thin):
            n_on = _jump(system, jumps, bias, n_on, stream)
            for site in system.free:
                if len(bias):
                    others = n_on - is_on(system, site)
                    redraw(system, site, bias[others + 1] - bias[others], weights, stream)
                    n_on = others + is_on(system, site)
                else:
                    gibbs_update(system, site, stream)
        copy_into(system.summary, out[draw])


@kernel
def weighed_sweep(system: System, weights: Array, stream: Array) -> tuple[float, int]:
    """One Gibbs sweep. Returns the log chance q of its outcome x, and how many sites are on.

    Since x could have been anything, exp(η·T(x))/q has mean Z. Its log is therefore a lower
    bound on log Z but for chance, and is close to the log mass of the mode that x is in.
    """
    log_chance, n_on = 0.0, 0
    for site in system.free:
        log_chance += redraw(system, site, 0.0, weights, stream)
        n_on += is_on(system, site)
    return log_chance, n_on


@kernel
def weighed_blocks(
    system: System,
    eta: Array,
    sites: Array,
    owners: Array,
    tilt: float,
    weights: Array,
    stream: Array,
    out: Array,
) -> None:
    """``weighed_sweep`` of these sites, for a system whose summary is T.

    The row of ``out`` for each site's owner gains the change in η·T, the log chance, and the count
    of sites that are on. An infinite ``tilt`` turns them all on, or all off.
    """
    for k in range(len(sites)):
        row = out[owners[k]]
        if k == 0 or owners[k - 1] != owners[k]:
            for column in range(len(eta)):
                row[0] -= eta[column] * system.summary[column]
        row[1] += redraw(system, sites[k], tilt, weights, stream)
        row[2] += is_on(system, sites[k])
        if k == len(sites) - 1 or owners[k + 1] != owners[k]:
            for column in range(len(eta)):
                row[0] += eta[column] * system.summary[column]
