"""A user's statistics on binary sites, as the two primitives that every estimator needs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import implements, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.core.family import Exact, States, Unsupported
from unnormstat.core.objectives import LogSumExp, Normalizer
from unnormstat.core.user_function import UserFunction, evaluate, shown
from unnormstat.inputs.weights import RepeatedRows
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import NO_SITES, BinaryFamily, Deferred
from unnormstat.mcmc.discrete.primitives import count_flip, log_odds, toggle
from unnormstat.mcmc.statistics import Statistics, require_finite, write_statistics

_MAX_ENUMERATED_CELLS = 2**27


class CustomSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    eta: Array
    #: The state as the user's functions see it, and the value that they know as off.
    values: Array
    off: float
    handles: tuple[tuple[int, int], tuple[int, int]]
    #: The user's ``change``, with address 0 if there is none.
    change: tuple[int, int]
    #: δ at the site in ``known``, and a buffer for a second T.
    delta: Array
    known: Array
    spare: Array


@subroutine
def _find_delta(system: CustomSystem, site: int) -> None:
    if system.known[0] == site:
        return
    values, delta, spare = system.values, system.delta, system.spare
    n_main, before = len(delta) - (system.handles[1][0] != 0), values[site]
    if system.change[0]:
        evaluate(system.change, values, site, delta[:n_main])
        if n_main < len(delta):
            values[site] = 1.0
            evaluate(system.handles[1], values, 0, delta[n_main:])
            values[site] = system.off
            evaluate(system.handles[1], values, 0, spare[n_main:])
    else:
        values[site] = 1.0
        write_statistics(system.handles, values, delta)
        values[site] = system.off
        write_statistics(system.handles, values, spare)
    values[site], system.known[0] = before, site
    for k in range(len(delta)):
        delta[k] -= spare[k]
        require_finite(delta[k])


@implements(log_odds, CustomSystem)
def _log_odds(system: CustomSystem, site: int) -> float:
    _find_delta(system, site)
    total = 0.0
    for k in range(len(system.eta)):
        total += system.eta[k] * system.delta[k]
    return total


@implements(count_flip, CustomSystem)
def _count_flip(system: CustomSystem, site: int) -> None:
    _find_delta(system, site)
    sign = 1.0 - 2.0 * system.x[site]
    for k in range(len(system.delta)):
        system.summary[k] += sign * system.delta[k]


@implements(toggle, CustomSystem)
def _toggle(system: CustomSystem, site: int) -> None:
    system.x[site] ^= 1
    system.values[site] = 1.0 if system.x[site] else system.off
    if system.known[0] != site:
        system.known[0] = -1


class CustomBinaryFamily(RepeatedRows, CrossingFamily, BinaryFamily):
    may_hide_modes = True
    data: Array

    def __init__(
        self,
        statistics: Statistics,
        change: UserFunction | None,
        off: float,
        data: States,
        unobserved: dict[int, Array],
    ) -> None:
        self.statistics, self.change, self.off = statistics, change, off
        self.data, self.unobserved = np.asarray(data, np.uint8), unobserved
        self.n_sites = self.sweep_size = self.data.shape[1]
        # No finite check could show that a user's statistic is additive over the sites.
        self.dependent = np.ones(statistics.size, bool)

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "CustomBinaryFamily":
        return CustomBinaryFamily(self.statistics, self.change, self.off, data, unobserved)

    def values(self, states: States) -> Array:
        """States in the user's coding."""
        return np.where(np.asarray(states) == 1, 1.0, self.off)

    def summarize(self, states: States) -> Array:
        return self.statistics(self.values(states))

    def empty_summary(self) -> Array:
        return self._empty.copy()

    @cached_property
    def _empty(self) -> Array:
        return self.summarize(np.zeros((1, self.n_sites)))[0]

    def system(self, eta: Array, free: Array = NO_SITES) -> CustomSystem:
        return CustomSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            eta=np.array(eta, float),
            values=np.full(self.n_sites, self.off),
            off=self.off,
            handles=self.statistics.handles,
            change=(0, 0) if self.change is None else self.change.handle,
            delta=np.zeros(len(eta)),
            known=np.full(1, -1),
            spare=np.zeros(len(eta)),
        )

    def loaded_system(self, eta: Array, state: Array, free: Array) -> CustomSystem:
        system = self.system(eta, free)
        system.x[:], system.values[:] = state, self.values(state)
        system.summary[:] = self.statistics(system.values[None])[0]
        return system

    def exact(self) -> Exact:
        exact = super().exact()
        rows = 2.0**self.n_sites + sum(2.0 ** len(sites) for sites in self.unobserved.values())
        if rows * len(self.dependent) > _MAX_ENUMERATED_CELLS:
            raise Unsupported(f"the statistics of all {rows:.3g} states would not fit in memory")
        return Exact(exact.log_partition, rows * 50 * len(self.dependent), exact.completions)

    @cached_property
    def _enumeration(self) -> Normalizer:
        # A user's statistics have no known resolution, so equal rows are not merged.
        return Deferred(
            lambda: LogSumExp(self.rows(self.enumerated(self.data[0], self.all_sites())))
        )

    @property
    def intercepts(self) -> Array:
        changes = self.checked_changes()
        return np.asarray(np.isclose(changes, changes[0]).all(axis=0) & (changes[0] != 0))

    def checked_changes(self) -> Array:
        """δ at a spread of states and sites, with which the user's ``change`` must agree."""
        rng, d = np.random.default_rng(0), self.n_sites
        n = max(200, min(4 * d, 2_000_000 // d))
        states = rng.random((n, d)) < rng.random((n, 1))
        states[::3] = self.data[rng.integers(len(self.data), size=len(states[::3]))]
        values, sites = self.values(states), np.resize(rng.permutation(d), n)
        is_site = np.arange(d) == sites[:, None]
        on, off = (self.statistics(np.where(is_site, value, values)) for value in (1.0, self.off))
        if self.change is not None:
            p = self.change.size
            slack = 1e-8 * np.abs([on, off]).max(axis=(0, 1))[:p]
            for x, site, wanted in zip(values, sites, (on - off)[:, :p], strict=True):
                found = self.change.in_python(x, int(site))
                if not (np.abs(found - wanted) <= slack).all():
                    k = int(np.argmin(np.abs(found - wanted) <= slack))
                    raise DataError(
                        f"change disagrees with statistics: for x = {shown(x)} and i = {site}, "
                        f"its entry {k} is {found[k]:g}, not {wanted[k]:g}. change(x, i) must be "
                        "T with x[i] on minus T with x[i] off, whatever x[i] is now."
                    )
        return on - off
