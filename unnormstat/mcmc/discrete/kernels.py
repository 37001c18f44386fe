"""Sampling, enumeration and change statistics, for any discrete system.

Several states travel together as ``on[starts[k]:starts[k + 1]]``, the sites that are on in
state k, and ``summaries[k]``.
"""

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.random import below
from unnormstat.mcmc.discrete.primitives import (
    System,
    advance,
    apply_shift,
    clear,
    copy_into,
    count_flip,
    count_shift,
    gibbs_update,
    is_on,
    metropolis_update,
    next_in_gray_code,
    restore,
    shift,
    sites_in,
    value_at,
    value_in,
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
        sites = sites_in(on)
        for entry in range(starts[k], starts[k + 1]):
            shift(system, sites[entry], value_in(on, entry))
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
                metropolis_update(system, system.free[pick], stream)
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
    """δ and the value at each state's listed binary sites, where a summary is T itself."""
    for k in range(len(starts) - 1):
        restore(system, on[starts[k] : starts[k + 1]], zero)
        for row in range(site_starts[k], site_starts[k + 1]):
            values[row] = is_on(system, sites[row])
            count_flip(system, sites[row])
            for column in range(len(zero)):
                changes[row, column] = (1.0 - 2.0 * values[row]) * system.summary[column]
                system.summary[column] = 0.0


@kernel
def value_changes(
    system: System,
    on: Array,
    starts: Array,
    zero: Array,
    sites: Array,
    site_starts: Array,
    row_starts: Array,
    changes: Array,
) -> None:
    """The change in T from each value of each state's listed sites, where a summary is T itself."""
    for k in range(len(starts) - 1):
        restore(system, on[starts[k] : starts[k + 1]], zero)
        for place in range(site_starts[k], site_starts[k + 1]):
            site, first = sites[place], row_starts[place]
            own = value_at(system, site)
            for value in range(row_starts[place + 1] - first):
                if value != own:
                    count_shift(system, site, value - own)
                copy_into(system.summary, changes[first + value])
                copy_into(zero, system.summary)


@kernel
def enumerate_states(system: System, sites: Array, out: Array) -> None:
    """Summarise every setting of these sites, in Gray-code order, so one shift apart."""
    copy_into(system.summary, out[0])
    for step in range(1, len(out)):
        shift(system, next_in_gray_code(system, sites, step), 1)
        copy_into(system.summary, out[step])


@kernel
def summarize_shifted(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    sites: Array,
    shifts: Array,
    site_starts: Array,
    out: Array,
) -> None:
    """``out[k, r]`` is state k with its r-th set of ``sites`` shifted."""
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        for r in range(out.shape[1]):
            row = k * out.shape[1] + r
            copy_into(origins[k], system.summary)
            for entry in range(site_starts[row], site_starts[row + 1]):
                shift(system, sites[entry], shifts[entry])
            copy_into(system.summary, out[k, r])
            for entry in range(site_starts[row], site_starts[row + 1]):
                apply_shift(system, sites[entry], -shifts[entry])
