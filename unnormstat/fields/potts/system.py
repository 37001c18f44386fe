"""The primitives of a Potts field on any graph.

T has, for each column of the design, its sum over the sites at each level but the first. Then
comes the number of agreeing bonds of each kind.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.mcmc.discrete.many_valued import count_value, is_ordered, many_valued
from unnormstat.mcmc.discrete.primitives import log_gain, log_weights, n_values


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
def count_statistics(x: Array, n_levels: int, design: Array, bonds: Array, out: Array) -> None:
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
def summarize_fields(states: Array, n_levels: int, design: Array, bonds: Array, out: Array) -> None:
    for k in range(len(states)):
        count_statistics(states[k], n_levels, design, bonds, out[k])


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
