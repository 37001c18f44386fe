"""Choosing a row's sites at random, with extra attention to those that matter in sparse data.

Few uniform rows touch a site that is on, or a *notable* one such as a dyad that would close a
triad. Yet only those say much. So rows are made to, and carry the weight that undoes this.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.core.random import below
from unnormstat.mcmc.discrete.family import NO_SITES, DiscreteFamily, starts_of
from unnormstat.mcmc.discrete.primitives import System, is_free, is_on, random_site, sites_in

_SIEVE_BITS = 16
_SPARSE = 0.05


class Notable(NamedTuple):
    """State k's notable sites, all off and in order, are ``sites[starts[k]:starts[k + 1]]``."""

    sites: Array
    starts: Array
    #: Marks the hashes of the current state's notable sites, so that most searches are skipped.
    sieve: Array

    @classmethod
    def of(cls, by_state: Sequence[Array]) -> "Notable":
        sieve = np.zeros(2**_SIEVE_BITS, np.uint8)
        return cls(np.concatenate(by_state), starts_of(by_state), sieve)


def notable_among(family: DiscreteFamily, state: Array, sites: Array, weights: Array) -> Array:
    """The sites that a sparse state's strata single out, if those are few."""
    if family.share_on >= _SPARSE or len(sites) >= family.n_sites / 2:
        return NO_SITES
    ones = sites_in(family.on_sites([state])[0])
    return np.sort(np.setdiff1d(sites[weights == 1], ones, True))


def notable_by_state(family: DiscreteFamily, states: States) -> list[Array]:
    if family.share_on >= _SPARSE:
        return [NO_SITES] * len(states)
    found: list[Array] = []
    for k, state in enumerate(states):
        if k and np.array_equal(state, states[k - 1]):
            found.append(found[-1])
        else:
            found.append(notable_among(family, state, *family.strata(state, NO_SITES)))
    return found


def find_notable(family: DiscreteFamily, states: States) -> Notable:
    return Notable.of(notable_by_state(family, states))


@inlined
def _hash(site: int) -> np.uint64:
    return np.uint64(site) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _SIEVE_BITS)


@inlined
def notable_in(notable: Notable, k: int) -> Array:
    """Turn the sieve to state k, and return its sites. States must come in order."""
    for entry in range(notable.starts[max(k - 1, 0)], notable.starts[k + 1]):
        notable.sieve[_hash(notable.sites[entry])] = entry >= notable.starts[k]
    return notable.sites[notable.starts[k] : notable.starts[k + 1]]


@inlined
def is_among(sites: Array, sieve: Array, site: int) -> bool:
    if not sieve[_hash(site)] or not len(sites):
        return False
    low, size = 0, len(sites)
    while size > 1:
        half = size // 2
        low, size = low + half if sites[low + half] <= site else low, size - half
    return sites[low] == site


@inlined
def count_free(system: System, ones: Array) -> int:
    count = 0
    for site in ones:
        count += is_free(system, site)
    return count


@subroutine
def pick_sites(
    system: System,
    ones: Array,
    n_free_ones: int,
    notable: Array,
    sieve: Array,
    n_sites: int,
    stream: Array,
    sites: Array,
) -> float:
    """Fill ``sites`` with what, under the returned weight, are independent uniform sites.

    The weight is the uniform density over the mixture's. One part of the mixture is uniform
    itself, so no weight exceeds the number of parts.
    """
    for j in range(len(sites)):
        sites[j] = random_site(system, stream)
    per_site = len(sites) / n_sites
    if not 0.0 < n_free_ones * per_site < 1.0:
        return 1.0
    # An equal mixture: leave the row be, plant a one in it, or plant a notable site.
    n_parts = 3 if len(notable) else 2
    part = below(stream, n_parts)
    if part == 1:
        site = ones[below(stream, len(ones))]
        while not is_free(system, site):
            site = ones[below(stream, len(ones))]
        sites[below(stream, len(sites))] = site
    elif part == 2:
        sites[below(stream, len(sites))] = notable[below(stream, len(notable))]
    density = 1.0
    for site in sites:
        if is_on(system, site):
            density += 1.0 / (n_free_ones * per_site)
        elif is_among(notable, sieve, site):
            density += 1.0 / (len(notable) * per_site)
    return n_parts / density
