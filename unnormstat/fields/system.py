"""The primitives of an Ising field on any graph."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, next_bits
from unnormstat.mcmc.discrete.primitives import advance, clear, count_flip, gibbs_update, log_odds

# Odds overflow near exp(709).
_LARGEST_LOG_ODDS = 600.0


class FieldSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    fields: Array
    couplings: Array
    design: Array
    starts: Array
    neighbours: Array
    kinds: Array
    #: From ``odds_tables``.
    field_odds: Array
    bond_odds: Array


def odds_tables(fields: Array, couplings: Array, most: int) -> tuple[Array, Array]:
    """exp(field), and exp(coupling·s) by kind and by s + ``most``, for spin sums up to ``most``.

    Both are empty if their products could overflow.
    """
    if np.abs(fields).max() + most * np.abs(couplings).max() > _LARGEST_LOG_ODDS:
        return np.empty(0), np.empty((2, 0))
    return np.exp(fields), np.exp(np.outer(couplings[[0, -1]], np.arange(-most, most + 1)))


@implements(log_odds, FieldSystem)
def _log_odds(system: FieldSystem, site: int) -> float:
    total = system.fields[site]
    for entry in range(system.starts[site], system.starts[site + 1]):
        spin = 2.0 * system.x[system.neighbours[entry]] - 1.0
        total += system.couplings[system.kinds[entry]] * spin
    return total


@implements(count_flip, FieldSystem)
def _count_flip(system: FieldSystem, site: int) -> None:
    sign, n_covariates = 1.0 - 2.0 * system.x[site], system.design.shape[1]
    for column in range(n_covariates):
        system.summary[column] += sign * system.design[site, column]
    for entry in range(system.starts[site], system.starts[site + 1]):
        spin = 2.0 * system.x[system.neighbours[entry]] - 1.0
        system.summary[n_covariates + system.kinds[entry]] += sign * spin


@implements(clear, FieldSystem)
def _clear(system: FieldSystem) -> None:
    for site in range(len(system.x)):
        system.x[site] = 0


@implements(advance, FieldSystem)
def _advance(system: FieldSystem, steps: int, stream: Array) -> None:
    """Gibbs updates at random sites, with no exp and no branch that depends on the outcome."""
    x, n_covariates, most = system.x, system.design.shape[1], system.bond_odds.shape[1] // 2
    if not len(system.field_odds):
        for _ in range(steps):
            gibbs_update(system, below(stream, len(x)), stream)
        return
    ones = first_kind = second_kind = 0
    for _ in range(steps):
        # Half of the bits choose the site, and half its value. Unsigned indices are faster.
        bits = next_bits(stream)
        site = ((bits >> np.uint64(32)) * np.uint64(len(x))) >> np.uint64(32)
        u = np.int64(bits & np.uint64(0xFFFFFFFF)) + 0.5
        every = second = 0
        for entry in range(system.starts[site], system.starts[site + np.uint64(1)]):
            spin = 2 * int(np.int64(x[np.uint32(system.neighbours[np.uint64(entry)])])) - 1
            every += spin
            second += spin * system.kinds[np.uint64(entry)]
        odds = system.field_odds[site] * system.bond_odds[0, np.uint64(most + every - second)]
        odds *= system.bond_odds[1, np.uint64(most + second)]
        value = int(u < (2.0**32 - u) * odds)
        change, x[site] = value - int(np.int64(x[site])), value
        ones += change
        first_kind += change * (every - second)
        second_kind += change * second
        for column in range(1, n_covariates):
            system.summary[column] += change * system.design[site, column]
    system.summary[0] += ones
    system.summary[n_covariates] += first_kind
    system.summary[-1] += second_kind


@inlined
def count_statistics(x: Array, design: Array, bonds: Array, out: Array) -> None:
    """T from its definition."""
    for column in range(design.shape[1]):
        total = 0.0
        for site in range(len(x)):
            total += x[site] * design[site, column]
        out[column] = total
    for kind in range(len(out) - design.shape[1]):
        agreements = 0
        for bond in range(len(bonds)):
            agreements += (x[bonds[bond, 0]] == x[bonds[bond, 1]]) & (bonds[bond, 2] == kind)
        out[design.shape[1] + kind] = agreements


@kernel
def summarize_fields(states: Array, design: Array, bonds: Array, out: Array) -> None:
    for k in range(len(states)):
        count_statistics(states[k], design, bonds, out[k])


@kernel
def count_surroundings(
    x: Array,
    is_observed: Array,
    neighbours: tuple[Array, Array, Array],
    most: int,
    counts: Array,
    examples: Array,
) -> None:
    """Count the sites by value and by each kind's sum of spins, which lies within ±``most``."""
    starts, others, kinds = neighbours
    span = 2 * most + 1
    for site in range(len(x)):
        code = most * (span + 1)
        for entry in range(starts[site], starts[site + 1]):
            code += (1 if x[others[entry]] else -1) * (span if kinds[entry] else 1)
        if is_observed[site]:
            counts[code, x[site]] += 1
            examples[code, x[site]] = site
