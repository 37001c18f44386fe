"""The primitives of a field on any graph: first a binary one, then one of several levels."""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, next_bits
from unnormstat.fields.sites import SiteGraph, Tally
from unnormstat.mcmc.discrete.many_valued import count_value, is_ordered, many_valued
from unnormstat.mcmc.discrete.primitives import (
    advance,
    clear,
    count_flip,
    gibbs_update,
    log_gain,
    log_odds,
    log_weights,
    n_values,
)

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
    tally: Tally
    #: From ``odds_tables``.
    field_odds: Array
    bond_odds: Array


def odds_tables(graph: SiteGraph, fields: Array, couplings: Array) -> tuple[Array, Array]:
    """exp(field), and exp(coupling·s) by kind and by s, for each sum s of the neighbours' spins.

    They serve one or two plain couplings. Both are empty otherwise, or if a product could overflow.
    """
    most = graph.most_neighbours
    could_overflow = np.abs(fields).max() + most * np.abs(couplings).max() > _LARGEST_LOG_ODDS
    if could_overflow or graph.own_tally is not None or graph.n_kinds > 2:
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
    loadings, places = system.tally.loadings, system.tally.places
    for column in range(n_covariates):
        system.summary[places[column]] += sign * system.design[site, column]
    for coupling in range(loadings.shape[1]):
        change = 0
        for entry in range(system.starts[site], system.starts[site + 1]):
            other = np.int64(system.x[system.neighbours[entry]])
            gain = other - system.tally.both_off * (1 - other)
            change += gain * loadings[system.kinds[entry], coupling]
        system.summary[places[n_covariates + coupling]] += sign * change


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


@subroutine
def count_statistics(x: Array, design: Array, bonds: Array, tally: Tally, out: Array) -> None:
    """T from its definition. Inlined, it would halve the speed of the cluster sweep before it."""
    for column in range(design.shape[1]):
        total = 0.0
        for site in range(len(x)):
            total += x[site] * design[site, column]
        out[tally.places[column]] = total
    for coupling in range(tally.loadings.shape[1]):
        count = 0
        for bond in range(len(bonds)):
            first, second = np.int64(x[bonds[bond, 0]]), np.int64(x[bonds[bond, 1]])
            is_counted = (first == second) & (first | tally.both_off)
            count += is_counted * tally.loadings[np.uint32(bonds[bond, 2]), coupling]
        out[tally.places[design.shape[1] + coupling]] = count


@kernel
def summarize_fields(states: Array, design: Array, bonds: Array, tally: Tally, out: Array) -> None:
    for k in range(len(states)):
        count_statistics(states[k], design, bonds, tally, out[k])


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


# The primitives of a Potts field on any graph.
#
# T has, for each column of the design, its sum over the sites at each level but the first. Then
# comes the number of agreeing bonds of each kind.


@many_valued
class PottsSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    #: By site and level; a single row if the sites are alike.
    fields: Array
    couplings: Array
    design: Array
    starts: Array
    neighbours: Array
    kinds: Array


@inlined
def field_at(system: PottsSystem, site: int, value: int) -> float:
    return system.fields[min(site, len(system.fields) - 1), value]


@implements(n_values, PottsSystem)
def _n_values(system: PottsSystem, site: int) -> int:
    return system.fields.shape[1]


@implements(is_ordered, PottsSystem)
def _is_ordered(system: PottsSystem) -> bool:
    return False


@implements(log_gain, PottsSystem)
def _log_gain(system: PottsSystem, site: int, value: int) -> float:
    own = system.x[site]
    gain = field_at(system, site, value) - field_at(system, site, own)
    for entry in range(system.starts[site], system.starts[site + 1]):
        other = system.x[system.neighbours[entry]]
        gain += system.couplings[system.kinds[entry]] * (int(other == value) - int(other == own))
    return gain


@implements(log_weights, PottsSystem)
def _log_weights(system: PottsSystem, site: int, out: Array) -> int:
    for value in range(system.fields.shape[1]):
        out[value] = field_at(system, site, value)
    for entry in range(system.starts[site], system.starts[site + 1]):
        out[system.x[system.neighbours[entry]]] += system.couplings[system.kinds[entry]]
    return system.fields.shape[1]


@implements(count_value, PottsSystem)
def _count_value(system: PottsSystem, site: int, value: int) -> None:
    own, n_others = np.int64(system.x[site]), system.fields.shape[1] - 1
    for column in range(system.design.shape[1]):
        if own:
            system.summary[column * n_others + own - 1] -= system.design[site, column]
        if value:
            system.summary[column * n_others + value - 1] += system.design[site, column]
    first_bond = system.design.shape[1] * n_others
    for entry in range(system.starts[site], system.starts[site + 1]):
        other = system.x[system.neighbours[entry]]
        system.summary[first_bond + system.kinds[entry]] += int(other == value) - int(other == own)


@inlined
def count_level_statistics(
    x: Array, n_levels: int, design: Array, bonds: Array, out: Array
) -> None:
    """T from its definition."""
    first_bond = design.shape[1] * (n_levels - 1)
    for k in range(first_bond):
        out[k] = 0.0
    for site in range(len(x)):
        for column in range(design.shape[1] if x[site] else 0):
            out[column * (n_levels - 1) + np.int64(x[site]) - 1] += design[site, column]
    for kind in range(len(out) - first_bond):
        agreements = 0
        for bond in range(len(bonds)):
            agreements += (x[bonds[bond, 0]] == x[bonds[bond, 1]]) & (bonds[bond, 2] == kind)
        out[first_bond + kind] = agreements


@kernel
def summarize_levels(states: Array, n_levels: int, design: Array, bonds: Array, out: Array) -> None:
    for k in range(len(states)):
        count_level_statistics(states[k], n_levels, design, bonds, out[k])


@kernel
def code_surroundings(
    x: Array, neighbours: tuple[Array, Array, Array], digits: Array, out: Array
) -> None:
    """A number for each site: its level, plus ``digits[kind, level]`` for each neighbour."""
    starts, others, kinds = neighbours
    for site in range(len(x)):
        out[site] = x[site]
        for entry in range(starts[site], starts[site + 1]):
            out[site] += digits[kinds[entry], x[others[entry]]]
