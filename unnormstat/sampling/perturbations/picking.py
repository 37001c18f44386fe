"""Choosing a row's sites at random, with extra attention to the ones of sparse data.

In sparse data few rows touch a site that is on, and only those say much. So half the rows are
made to, and every row carries the importance weight that undoes this.
"""

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined
from unnormstat.core.random import below
from unnormstat.sampling.primitives import System, is_free, is_on, random_site


@inlined
def free_share(system: System, ones: Array, n_sites: int) -> float:
    """The share of the free sites that are on."""
    n_free = 0
    for site in ones:
        n_free += is_free(system, site)
    return n_free / n_sites


@inlined
def pick_sites(system: System, ones: Array, share: float, stream: Array, sites: Array) -> float:
    """Fill ``sites`` with what, under the returned weight, are independent uniform sites."""
    for j in range(len(sites)):
        sites[j] = random_site(system, stream)
    expected = len(sites) * share
    if not 0.0 < expected < 1.0:
        return 1.0
    if below(stream, 2):
        site = ones[below(stream, len(ones))]
        while not is_free(system, site):
            site = ones[below(stream, len(ones))]
        sites[below(stream, len(sites))] = site
    touched = 0
    for site in sites:
        touched += is_on(system, site)
    return 2.0 / (1.0 + touched / expected)
