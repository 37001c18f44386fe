"""The steps from which every kernel for binary models is built.

A *system* is a named tuple of arrays: a model at fixed η, in some state. It has the fields
``summary``, the running summary of that state, and ``free``, the sites that a scan visits.
Each model implements ``log_odds`` and ``count_flip``. The other defaults suit a system that
keeps its sites in a 0/1 array ``x``.
"""

from typing import Any, TypeAlias

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined, primitive, subroutine
from unnormstat.core.random import below, coin

System: TypeAlias = Any


@primitive
def log_odds(system: System, site: int) -> float:
    """η·δ, where δ is T with the site on minus T with it off."""
    raise NotImplementedError


@primitive
def count_flip(system: System, site: int) -> None:
    """Update the summary for a flip of this site, but leave the state alone."""
    raise NotImplementedError


@primitive
def toggle(system: System, site: int) -> None:
    """Flip the site, but leave the summary alone."""
    system.x[site] ^= 1


@primitive
def is_on(system: System, site: int) -> bool:
    return system.x[site] == 1


@primitive
def is_free(system: System, site: int) -> bool:
    """False for a site that the sample space holds fixed."""
    return True


@primitive
def random_site(system: System, stream: Array) -> int:
    """A free site, each with the same chance."""
    return below(stream, len(system.x))


@primitive
def list_on(system: System, out: Array) -> int:
    """Write the sites that are on, and return how many there are."""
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
            toggle(system, site)


@primitive
def advance(system: System, steps: int, stream: Array) -> None:
    """Take steps of a reversible Markov chain; by default, Gibbs updates at random sites."""
    for _ in range(steps):
        gibbs_update(system, random_site(system, stream), stream)


@inlined
def flip(system: System, site: int) -> None:
    count_flip(system, site)
    toggle(system, site)


@inlined
def gibbs_update(system: System, site: int, stream: Array) -> None:
    if coin(stream, log_odds(system, site)) != is_on(system, site):
        flip(system, site)


@inlined
def copy_into(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@subroutine
def restore(system: System, on: Array, summary: Array) -> None:
    """Go to the state that has these sites on and this summary."""
    clear(system)
    for site in on:
        toggle(system, site)
    copy_into(summary, system.summary)
