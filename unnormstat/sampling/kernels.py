"""Sampling, enumeration and change statistics, for any binary system.

Several states travel together as ``on[starts[k]:starts[k + 1]]``, the sites that are on in
state k, and ``summaries[k]``.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import kernel
from unnormstat.core.random import below, uniform
from unnormstat.sampling.primitives import (
    System,
    advance,
    clear,
    copy_into,
    count_flip,
    flip,
    gibbs_update,
    is_on,
    log_odds,
    restore,
    toggle,
)


@kernel
def load(system: System, on: Array, summary: Array) -> None:
    restore(system, on, summary)


@kernel
def summarize(system: System, on: Array, starts: Array, empty: Array, out: Array) -> None:
    """Build each state up from the empty one, whose summary is ``empty``."""
    for k in range(len(out)):
        clear(system)
        copy_into(empty, system.summary)
        for site in on[starts[k] : starts[k + 1]]:
            flip(system, site)
        copy_into(system.summary, out[k])


@kernel
def gibbs_sweeps(system: System, stream: Array, out: Array, thin: int) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            for site in system.free:
                gibbs_update(system, site, stream)
        copy_into(system.summary, out[draw])


@kernel
def metropolis_sweeps(system: System, stream: Array, out: Array, thin: int) -> None:
    n_sites = len(system.free)
    for draw in range(len(out)):
        for _ in range(thin * n_sites):
            # Sometimes rest: when every flip is accepted, the chain would be periodic.
            pick = below(stream, n_sites + 1)
            if pick < n_sites:
                site = system.free[pick]
                gain = -log_odds(system, site) if is_on(system, site) else log_odds(system, site)
                if gain >= 0.0 or uniform(stream) < np.exp(gain):
                    flip(system, site)
        copy_into(system.summary, out[draw])


@kernel
def restarted_chains(
    system: System,
    on: Array,
    starts: Array,
    summaries: Array,
    half_steps: int,
    stream: Array,
    out: Array,
) -> None:
    """``out[h, k, c]`` is chain c from state k, halfway (h = 0) and at its end (h = 1)."""
    for k in range(len(summaries)):
        for chain in range(out.shape[2]):
            restore(system, on[starts[k] : starts[k + 1]], summaries[k])
            for half in range(2):
                advance(system, half_steps, stream)
                copy_into(system.summary, out[half, k, chain])


@kernel
def change_statistics(
    system: System,
    on: Array,
    starts: Array,
    zero: Array,
    sites: Array,
    site_starts: Array,
    changes: Array,
    values: Array,
) -> None:
    """δ and the current value at each state's listed sites, where a summary is T itself."""
    for k in range(len(starts) - 1):
        restore(system, on[starts[k] : starts[k + 1]], zero)
        for row in range(site_starts[k], site_starts[k + 1]):
            values[row] = is_on(system, sites[row])
            count_flip(system, sites[row])
            for column in range(len(zero)):
                changes[row, column] = (1.0 - 2.0 * values[row]) * system.summary[column]
                system.summary[column] = 0.0


@kernel
def enumerate_states(system: System, sites: Array, out: Array) -> None:
    """Summarise every setting of these sites, in Gray-code order, so one flip apart."""
    copy_into(system.summary, out[0])
    for index in range(1, len(out)):
        bit = 0
        while not (index >> bit) & 1:
            bit += 1
        flip(system, sites[bit])
        copy_into(system.summary, out[index])


@kernel
def summarize_flipped(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    sites: Array,
    site_starts: Array,
    out: Array,
) -> None:
    """``out[k, r]`` is state k with its r-th set of ``sites`` flipped."""
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        for r in range(out.shape[1]):
            row = k * out.shape[1] + r
            copy_into(origins[k], system.summary)
            for site in sites[site_starts[row] : site_starts[row + 1]]:
                flip(system, site)
            copy_into(system.summary, out[k, r])
            for site in sites[site_starts[row] : site_starts[row + 1]]:
                toggle(system, site)
