"""The steps from which every kernel for discrete models is built.

A *system* is a named tuple of arrays: a model at fixed η, in some state. It has the fields
``summary``, the running summary of that state, and ``free``, the sites that a scan visits.
A site's values count from 0, and it is *on* unless it is 0.

The defaults here suit a binary system that keeps its sites in an array ``x``, so that it need only
implement ``log_odds`` and ``count_flip``. ``many_valued.py`` has the defaults for other systems.
"""

from typing import Any, TypeAlias

import numpy as np

from unnormstat._jit.decorators import inlined, primitive, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, coin, uniform

System: TypeAlias = Any

#: The number of values of a count.
UNBOUNDED = 0


# Binary sites


@primitive
def log_odds(system: System, site: int) -> float:
    """η·δ, where δ is T with the site on minus T with it off."""
    raise NotImplementedError


@primitive
def count_flip(system: System, site: int) -> None:
    """Add what a flip of this site changes to the summary, and leave the state alone.

    It must not read the summary, which kernels clear in order to collect change statistics.
    """
    raise NotImplementedError


@primitive
def toggle(system: System, site: int) -> None:
    """Flip the site, but leave the summary alone."""
    system.x[site] ^= 1


@inlined
def flip(system: System, site: int) -> None:
    count_flip(system, site)
    toggle(system, site)


# Values


@primitive
def n_values(system: System, site: int) -> int:
    """How many values the site can take, or ``UNBOUNDED``."""
    return 2


@primitive
def is_on(system: System, site: int) -> bool:
    return system.x[site] == 1


@primitive
def value_at(system: System, site: int) -> int:
    return int(is_on(system, site))


@primitive
def log_gain(system: System, site: int, value: int) -> float:
    """The change in η·T if the site were given this value."""
    return (value - value_at(system, site)) * log_odds(system, site)


@primitive
def log_weights(system: System, site: int, out: Array) -> int:
    """Write each value's log chance given the other sites, plus any constant; return how many.

    A count is cut off at the length of ``out``.
    """
    count = len(out) if n_values(system, site) == UNBOUNDED else n_values(system, site)
    for value in range(count):
        out[value] = log_gain(system, site, value)
    return count


@primitive
def set_value(system: System, site: int, value: int) -> None:
    """Update both the state and the summary."""
    if value != value_at(system, site):
        flip(system, site)


@primitive
def propose_value(system: System, site: int, stream: Array) -> tuple[int, float]:
    """A value for a Metropolis step, and the log of q(back) / q(forth)."""
    return 1 - value_at(system, site), 0.0


# Shifts. A shift adds to a site's value, modulo ``n_values``, and its negative undoes it.
# A binary site is only ever shifted by ±1, which is a flip.


@primitive
def random_shift(system: System, site: int, stream: Array) -> int:
    """A perturbation: a shift as likely as the shift back."""
    return 1


@primitive
def count_shift(system: System, site: int, by: int) -> None:
    """Update the summary for a shift, but leave the state alone."""
    count_flip(system, site)


@primitive
def apply_shift(system: System, site: int, by: int) -> None:
    """Shift the site, but leave the summary alone."""
    toggle(system, site)


@inlined
def shift(system: System, site: int, by: int) -> None:
    count_shift(system, site, by)
    apply_shift(system, site, by)


@inlined
def shifted_value(system: System, site: int, by: int) -> int:
    value, count = value_at(system, site) + by, n_values(system, site)
    return value if count == UNBOUNDED else value % count


@inlined
def next_in_gray_code(system: System, sites: Array, step: int) -> int:
    """The site to shift by 1 at steps 1, 2, ..., so that each setting of ``sites`` comes once."""
    place = 0
    while step % n_values(system, sites[place]) == 0:
        step //= n_values(system, sites[place])
        place += 1
    return sites[place]


# Chains


@primitive
def is_free(system: System, site: int) -> bool:
    """False for a site that the sample space holds fixed."""
    return True


@primitive
def random_site(system: System, stream: Array) -> int:
    """A free site, each with the same chance."""
    return below(stream, len(system.x))


@primitive
def gibbs_update(system: System, site: int, stream: Array) -> None:
    """Draw the site given the others. A count takes a Metropolis step instead."""
    if coin(stream, log_odds(system, site)) != is_on(system, site):
        flip(system, site)


@inlined
def metropolis_update(system: System, site: int, stream: Array) -> None:
    value, log_ratio = propose_value(system, site, stream)
    gain = log_gain(system, site, value) + log_ratio
    if gain >= 0.0 or uniform(stream) < np.exp(gain):
        set_value(system, site, value)


@primitive
def advance(system: System, steps: int, stream: Array) -> None:
    """Take steps of a reversible Markov chain; by default, Gibbs updates at random sites."""
    for _ in range(steps):
        gibbs_update(system, random_site(system, stream), stream)


# Whole states. A state travels as ``on``, which lists the sites that are on: a binary one as just
# those sites, and any other as a (site, value) row for each.


@inlined
def sites_in(on: Array) -> Array:
    if on.ndim == 1:
        return on
    return on[:, 0]


@inlined
def value_in(on: Array, entry: int) -> int:
    if on.ndim == 1:
        return 1
    return on[entry, 1]


@primitive
def list_on(system: System, out: Array) -> int:
    """Write the state as an ``on``, and return its length."""
    count = 0
    for site in range(len(system.x)):
        if system.x[site]:
            out[count] = site
            count += 1
    return count


@primitive
def clear(system: System) -> None:
    """Turn every site off, but leave the summary alone."""
    for site in range(len(system.x)):
        if system.x[site]:
            apply_shift(system, site, -value_at(system, site))


@inlined
def copy_into(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@subroutine
def restore(system: System, on: Array, summary: Array) -> None:
    """Go to the state that has these sites on and this summary."""
    clear(system)
    for entry, site in enumerate(sites_in(on)):
        apply_shift(system, site, value_in(on, entry))
    copy_into(summary, system.summary)
