"""The primitives of an Ising field on any graph."""

from typing import NamedTuple

from unnormstat.core.arrays import Array
from unnormstat.core.jit import implements, inlined, kernel
from unnormstat.sampling.primitives import count_flip, log_odds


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
