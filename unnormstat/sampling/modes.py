"""Finding other modes: start chains far away, and see whether they come back."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Family
from unnormstat.core.run import Run

_LONGEST_STAGE = 32
_UPDATES_PER_CALL = 500_000
_MOST_MODES = 12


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


def new_basins(
    family: Family,
    eta: Array,
    known: list[Basin],
    starts: Iterable[Array],
    sites: Array | None,
    run: Run,
) -> list[Basin]:
    """The modes, besides those ``known``, in which chains from these starts stay."""
    basins = list(known)
    for start in starts:
        if len(basins) >= _MOST_MODES:
            break
        if sites is not None:
            values, start = start[sites], known[0].state.copy()
            start[sites] = values
        chain = family.chain(eta, start, run.stream(), sites=sites)
        before, length = draws_from(family, chain, 2, run)[-1], 2
        while length <= _LONGEST_STAGE:
            summaries = draws_from(family, chain, length, run)
            energies = family.rows(summaries).dot(eta)
            if any(basin.contains_any(summaries, energies, before) for basin in basins):
                break
            before, length = summaries[-1], 2 * length
        else:
            basins.append(Basin(summaries, energies, chain.state()))
    return basins[len(known) :]
