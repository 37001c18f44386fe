"""Finding other modes: start chains far away, and see whether they come back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Family
from unnormstat.core.run import Run

_LONGEST_STAGE = 32
_UPDATES_PER_CALL = 500_000
_MAX_MODES = 12


@dataclass(frozen=True)
class Basin:
    """Draws from one mode: their summaries and log densities, and the last state."""

    summaries: Array
    energies: Array
    state: Array

    @cached_property
    def _mean(self) -> Array:
        return self.summaries.mean(axis=0)

    @cached_property
    def _variance(self) -> Array:
        return self.summaries.var(axis=0)

    def contains_any(self, summaries: Array, energies: Array, before: Array) -> bool:
        """Whether a chain whose summary was ``before`` has since come here.

        It is judged by its energy, and along the line from here to where it was.
        """
        gap = before - self._mean
        direction = gap / (self._variance + 1e-3 * gap**2 + 1e-200)
        is_near = _is_typical(summaries @ direction, self.summaries @ direction)
        return bool((is_near & _is_typical(energies, self.energies)).any())


def _is_typical(values: Array, usual: Array) -> Array:
    return np.abs(values - usual.mean()) <= 3.5 * usual.std() + 1e-9 * np.abs(usual).max()


def draws_from(family: Family, chain: Chain, n: int, run: Run) -> Array:
    """The summaries after each of ``n`` sweeps."""
    out = np.empty((n, family.observed.shape[1]), family.observed.dtype)
    size = max(1, _UPDATES_PER_CALL // family.sweep_size)
    for first in range(0, n, size):
        run.check()
        chain.run(out[first : first + size], 1)
    return out


def explore(family: Family, eta: Array, chain: Chain, run: Run, n: int) -> Basin:
    """The next ``n`` sweeps of a chain."""
    summaries = draws_from(family, chain, n, run)
    return Basin(summaries, family.rows(summaries).dot(eta), chain.state())


def explore_sites(family: Family, eta: Array, chain: Chain, run: Run, n: int) -> Basin:
    """The same with the state beside each summary, for modes that T does not tell apart."""
    rows = np.array([np.r_[draws_from(family, chain, 1, run)[0], chain.state()] for _ in range(n)])
    return Basin(rows, family.rows(rows[:, : len(eta)].copy()).dot(eta), chain.state())


def new_basin(known: list[Basin], go_on: Callable[[int], Basin]) -> Basin | None:
    """Where a chain stays, unless it comes to a ``known`` mode. ``go_on(n)`` makes n sweeps."""
    before, length = go_on(2).summaries[-1], 2
    while True:
        stage = go_on(length)
        if any(basin.contains_any(stage.summaries, stage.energies, before) for basin in known):
            return None
        if length == _LONGEST_STAGE:
            return stage
        before, length = stage.summaries[-1], 2 * length


def new_basins(
    family: Family,
    eta: Array,
    known: list[Basin],
    starts: Iterable[Array],
    sites: Array | None,
    run: Run,
    explorer: Callable[[Family, Array, Chain, Run, int], Basin] = explore,
) -> list[Basin]:
    """The modes, besides those ``known``, in which chains from these starts stay."""
    basins = list(known)
    for start in starts:
        if len(basins) >= _MAX_MODES:
            break
        if sites is not None:
            values, start = start[sites], known[0].state.copy()
            start[sites] = values
        chain = family.chain(eta, start, run.stream(), sites=sites)
        if basin := new_basin(basins, partial(explorer, family, eta, chain, run)):
            basins.append(basin)
    return basins[len(known) :]
