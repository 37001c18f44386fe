"""Jumps between the modes of a model of counts.

Modes of counts differ in spread as well as in place, so no exchange of values maps one onto
another, as it does for items. Instead each mode gets a stand-in with independent columns, and the
chain proposes fresh draws from their mixture (Tierney 1994).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.custom.count_sums import energy_at
from unnormstat.mcmc.discrete.primitives import copy_into, log_gain, metropolis_update, set_value

_BINS = 32


class Mixture(NamedTuple):
    """A histogram for each component and column, with bins of ``width`` counts from ``lowest``."""

    shares: Array
    lowest: Array
    width: Array
    #: The chance of each one count in a bin.
    chances: Array

    @classmethod
    def of(cls, samples: Sequence[Array], n_columns: int) -> "Mixture":
        """With an equal component for each table of draws."""
        lowest, width = np.zeros((2, len(samples), n_columns), np.int64)
        chances = np.zeros((len(samples), n_columns, _BINS))
        for k, draws in enumerate(samples):
            lowest[k], width[k] = draws.min(axis=0), np.ptp(draws, axis=0) // _BINS + 1
            cells = (draws - lowest[k]) // width[k] + _BINS * np.arange(n_columns)
            counts = np.bincount(cells.ravel(), minlength=chances[k].size).reshape(-1, _BINS)
            chances[k] = counts / len(draws) / width[k, :, None]
        return cls(np.ones(len(samples)) / max(len(samples), 1), lowest, width, chances)

    def component_logs(self, states: Array, sites: Array) -> Array:
        """For each state and component, the log chance of the values at these sites."""
        out = np.empty((len(states), len(self.shares)))
        _component_logs(self, np.ascontiguousarray(states, float), sites, out)
        return out

    def log_chances(self, states: Array, sites: Array) -> Array:
        with np.errstate(divide="ignore"):
            return logsumexp(self.component_logs(states, sites) + np.log(self.shares), axis=1)

    def sample(self, n: int, state: Array, sites: Array, stream: Array) -> Array:
        """Copies of the state, with these sites drawn afresh."""
        out = np.tile(np.asarray(state, float), (n, 1))
        _sample(self, sites, stream, out)
        return out


@inlined
def _chance(mixture: Mixture, k: int, site: int, value: float) -> float:
    place = (int(value) - mixture.lowest[k, site]) // mixture.width[k, site]
    return mixture.chances[k, site, place] if 0 <= place < _BINS else 0.0


@subroutine
def _component_log(mixture: Mixture, k: int, x: Array, sites: Array) -> float:
    total = 0.0
    for site in sites:
        chance = _chance(mixture, k, site, x[site])
        if chance == 0.0:
            return -np.inf
        total += np.log(chance)
    return total


@subroutine
def _log_chance(mixture: Mixture, x: Array, sites: Array) -> float:
    total = -np.inf
    for k in range(len(mixture.shares)):
        total = np.logaddexp(
            total, np.log(mixture.shares[k]) + _component_log(mixture, k, x, sites)
        )
    return total


@inlined
def _pick(chances: Array, level: float) -> int:
    k = 0
    while k < len(chances) - 1 and level >= chances[k]:
        level, k = level - chances[k], k + 1
    return k


@subroutine
def _draw_count(mixture: Mixture, k: int, site: int, stream: Array) -> int:
    width = mixture.width[k, site]
    place = _pick(mixture.chances[k, site], uniform(stream) / width)
    return mixture.lowest[k, site] + place * width + below(stream, width)


@subroutine
def _draw(mixture: Mixture, sites: Array, stream: Array, x: Array) -> None:
    k = _pick(mixture.shares, uniform(stream))
    for site in sites:
        x[site] = _draw_count(mixture, k, site, stream)


@kernel
def _component_logs(mixture: Mixture, states: Array, sites: Array, out: Array) -> None:
    for row in range(len(states)):
        for k in range(len(mixture.shares)):
            out[row, k] = _component_log(mixture, k, states[row], sites)


@kernel
def _sample(mixture: Mixture, sites: Array, stream: Array, out: Array) -> None:
    for row in range(len(out)):
        _draw(mixture, sites, stream, out[row])


@subroutine
def _jump(system: Any, mixture: Mixture, stream: Array) -> None:
    """Propose new values for all the free sites at once."""
    values, free = system.values, system.free
    gain = _log_chance(mixture, values, free)
    gain -= energy_at(system.handles, system.eta, values, system.current)
    _draw(mixture, free, stream, values)
    gain -= _log_chance(mixture, values, free)
    gain += energy_at(system.handles, system.eta, values, system.proposed)
    is_taken = np.isfinite(gain) and uniform(stream) < np.exp(gain)
    for site in free:
        system.x[site] = values[site] = values[site] if is_taken else system.x[site]
    if is_taken:
        copy_into(system.proposed, system.summary)
    for k in range(len(system.known)):  # what was last evaluated is out of date
        system.known[k] = 0 if k == 0 else -1


@subroutine
def _jump_at(system: Any, mixture: Mixture, site: int, stream: Array) -> None:
    """The same for one site, which reaches modes that take each column from a different one."""
    value = _draw_count(mixture, below(stream, len(mixture.shares)), site, stream)
    forth, back = 0.0, 0.0
    for k in range(len(mixture.shares)):
        forth += _chance(mixture, k, site, float(value))
        back += _chance(mixture, k, site, system.values[site])
    if uniform(stream) * forth < back * np.exp(log_gain(system, site, value)):
        set_value(system, site, value)


@kernel
def jumping_sweeps(
    system: Any,
    mixture: Mixture,
    by_site_only: bool,
    stream: Array,
    out: Array,
    states: Array,
    thin: int,
) -> None:
    """Metropolis sweeps, with jumps unless the mixture is empty. ``states`` may have no rows."""
    for draw in range(len(out)):
        for _ in range(thin):
            if len(mixture.shares) and not by_site_only:
                _jump(system, mixture, stream)
            for site in system.free:
                if len(mixture.shares):
                    _jump_at(system, mixture, site, stream)
                metropolis_update(system, site, stream)
        copy_into(system.summary, out[draw])
        if len(states):
            copy_into(system.x, states[draw])
