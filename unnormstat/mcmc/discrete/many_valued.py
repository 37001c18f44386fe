"""The primitives of a system whose sites have more than two values.

Decorate its class with ``many_valued``, and implement ``n_values``, ``log_gain`` and
``count_value``. It needs a field ``weights``, which holds a float for each value of a bounded
site. Unless it keeps its values in an array ``x``, it must also implement ``value_at``,
``put_value``, ``random_site``, ``list_on`` and ``clear``, and its family ``on_sites``,
``from_vectors`` and ``all_sites``: a state travels as its nonzero (site, value) pairs.

A count has no last value. Its family sets ``samplers = ("metropolis",)`` and, if Z can be infinite,
``require_normalizable``. Sums over a count are widened until their tail is below rounding, or else
refused. A base measure is a last statistic whose η is fixed at 1, so no kernel knows of it.
"""

from typing import TypeVar

import numpy as np

from unnormstat._jit.decorators import implements, inlined, primitive
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.mcmc.discrete import primitives
from unnormstat.mcmc.discrete.primitives import (
    UNBOUNDED,
    System,
    log_weights,
    metropolis_update,
    n_values,
    set_value,
    shifted_value,
    value_at,
)

S = TypeVar("S", bound=type)

# The share of a positive count's proposals that go straight to zero.
_TO_ZERO = 0.2


@primitive
def count_value(system: System, site: int, value: int) -> None:
    """Update the summary as if the site took this value, which may be its own; leave the state."""
    raise NotImplementedError


@primitive
def put_value(system: System, site: int, value: int) -> None:
    """Give the site this value, which may be its own, but leave the summary alone."""
    system.x[site] = value


@primitive
def is_ordered(system: System) -> bool:
    """Whether a perturbation should step to a nearby value, rather than to any other."""
    return True


@primitive
def count_scales(system: System, site: int) -> tuple[float, int]:
    """Roughly a count's mean when it is not zero, and a good step. Neither may vary with it."""
    return 2.0, 1


@inlined
def draw_weighted(weights: Array, count: int, stream: Array) -> int:
    """A value below ``count``, drawn by its log weight. The weights are overwritten."""
    top, total = -np.inf, 0.0
    for value in range(count):
        top = max(top, weights[value])
    for value in range(count):
        total += np.exp(weights[value] - top)
        weights[value] = total
    level, drawn = uniform(stream) * total, 0
    for value in range(count - 1):
        drawn += weights[value] <= level
    return drawn


@inlined
def propose_count(value: int, mean: float, step: int, stream: Array) -> tuple[int, float]:
    """``propose_value`` for a count. Zero may be a mode of its own, so it is one jump away.

    From zero the jump is geometric. Other steps are symmetric, and now and then long.
    """
    log_stay = np.log(mean / (mean + 1.0))
    if value == 0:
        new = 1 + int(np.log1p(-uniform(stream)) / log_stay)
        return new, np.log(_TO_ZERO * (mean + 1.0)) - (new - 1) * log_stay
    if uniform(stream) < _TO_ZERO:
        return 0, (value - 1) * log_stay - np.log(_TO_ZERO * (mean + 1.0))
    u = uniform(stream)
    new = value + (2 * below(stream, 2) - 1) * (1 + int(step * u / (1.01 - u)))
    return new if new > 0 else value, 0.0


def _value_at(system: System, site: int) -> int:
    return int(np.int64(system.x[site]))


def _is_on(system: System, site: int) -> bool:
    return value_at(system, site) != 0


def _set_value(system: System, site: int, value: int) -> None:
    if value != value_at(system, site):
        count_value(system, site, value)
        put_value(system, site, value)


def _propose_value(system: System, site: int, stream: Array) -> tuple[int, float]:
    if n_values(system, site) == UNBOUNDED:
        mean, step = count_scales(system, site)
        return propose_count(value_at(system, site), mean, step, stream)
    return shifted_value(system, site, 1 + below(stream, n_values(system, site) - 1)), 0.0


def _random_shift(system: System, site: int, stream: Array) -> int:
    count = n_values(system, site)
    if count != UNBOUNDED and (count == 2 or not is_ordered(system)):
        return 1 + below(stream, count - 1)
    by = (2 * below(stream, 2) - 1) * (1 + below(stream, count_scales(system, site)[1]))
    # Staying put at either end keeps the steps symmetric.
    new = value_at(system, site) + by
    return by if new >= 0 and (count == UNBOUNDED or new < count) else 0


def _count_shift(system: System, site: int, by: int) -> None:
    count_value(system, site, shifted_value(system, site, by))


def _apply_shift(system: System, site: int, by: int) -> None:
    put_value(system, site, shifted_value(system, site, by))


def _gibbs_update(system: System, site: int, stream: Array) -> None:
    if n_values(system, site) == UNBOUNDED:
        metropolis_update(system, site, stream)
    else:
        count = log_weights(system, site, system.weights)
        set_value(system, site, draw_weighted(system.weights, count, stream))


def _list_on(system: System, out: Array) -> int:
    count = 0
    for site in range(len(system.x)):
        if system.x[site]:
            out[count, 0], out[count, 1] = site, system.x[site]
            count += 1
    return count


def many_valued(system: S) -> S:
    """Give a system's class these defaults, in place of the binary ones."""
    implements(primitives.value_at, system)(_value_at)
    implements(primitives.is_on, system)(_is_on)
    implements(primitives.set_value, system)(_set_value)
    implements(primitives.propose_value, system)(_propose_value)
    implements(primitives.random_shift, system)(_random_shift)
    implements(primitives.count_shift, system)(_count_shift)
    implements(primitives.apply_shift, system)(_apply_shift)
    implements(primitives.gibbs_update, system)(_gibbs_update)
    implements(primitives.list_on, system)(_list_on)
    return system
