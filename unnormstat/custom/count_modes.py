"""The modes of a model of counts: jumps between them, and the search for them.

Modes of counts differ in spread as well as in place, so no exchange of values maps one onto
another, as it does for items. Instead each mode gets a stand-in with independent columns, and the
chain proposes fresh draws from their mixture (Tierney 1994).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp, softmax

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat._jit.intrinsics import checkpoint
from unnormstat.core.arrays import Array
from unnormstat.core.family import Modes
from unnormstat.core.random import Streams, below, uniform
from unnormstat.core.run import Run
from unnormstat.custom.count_sums import Ladder, energy_at
from unnormstat.mcmc.chains import N_CHAINS, slowest_autocorrelation_time
from unnormstat.mcmc.discrete.primitives import (
    System,
    copy_into,
    log_gain,
    metropolis_update,
    set_value,
)
from unnormstat.mcmc.modes import Basin, new_basin
from unnormstat.mcmc.statistics import Statistics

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


# The search for the modes of a model of counts: start chains far apart, and see where they stay.
#
# Chains are compared by their states as well as by T. A T that treats the columns alike has the
# same value in all the modes that differ only in which column is high.


_UPDATES_PER_CALL = 200_000
_BASIN_DRAWS, _LONGEST_THIN = 128, 32
_MAX_SUMMITS, _MAX_MODES = 24, 32
# The search ends once this many further starts in a row have led nowhere new.
_PATIENCE = 48
# A stand-in is fitted to short runs from several states, since a long one might leave its mode.
_RUNS, _BURNIN, _DRAWS_A_RUN = 16, 24, 96
# In log mass. A mode this light moves no moment, however far away it is.
_NEGLIGIBLE = 30.0
_MIN_SHARE = 0.05
_TOO_MANY = Modes(count=2, rival="quite different counts, one of too many to jump between")


class Counts(Protocol):
    """What a search needs of the family."""

    statistics: Statistics
    data: Array
    n_sites: int

    @property
    def landmarks(self) -> Array: ...

    def ladder(self, state: Array, free: Array) -> Ladder: ...

    def loaded_system(self, eta: Array, state: Array, free: Array) -> System: ...


@dataclass(frozen=True)
class Walk:
    """Chains at η that move the sites ``free``, and jump by ``mixture`` if there is one."""

    family: Counts
    eta: Array
    free: Array
    mixture: Mixture | None = None
    by_site_only: bool = False

    def draws(self, state: Array, n: int, thin: int, stream: Array) -> tuple[Array, Array]:
        """T and the state, after every ``thin`` sweeps."""
        system = self.family.loaded_system(self.eta, state, self.free)
        mixture = self.mixture or Mixture.of([], len(state))
        out, states = np.empty((n, len(self.eta))), np.empty((n, len(state)), np.int64)
        size = max(1, _UPDATES_PER_CALL // (thin * len(self.free)))
        for first in range(0, n, size):
            checkpoint()
            some = out[first : first + size], states[first : first + size]
            jumping_sweeps(system, mixture, self.by_site_only, stream, *some, thin)
        return out, states

    def log_ratios(self, mixture: Mixture, states: Array) -> Array:
        """η·T less the mixture's log chance."""
        with np.errstate(all="ignore"):
            energies = self.family.statistics.unchecked(states) @ self.eta
        return np.where(np.isfinite(energies), energies, -np.inf) - mixture.log_chances(
            states, self.free
        )

    def survey(self, starts: Array, thin: int, stream: Array) -> tuple[Array, float, float]:
        """Draws from the mode of these states, and a low and a high estimate of its log mass."""
        runs = [self.draws(x, _BURNIN + _DRAWS_A_RUN, thin, stream)[1][_BURNIN:] for x in starts]
        draws = np.vstack(runs)
        own = Mixture.of([draws], draws.shape[1])
        fresh = self.log_ratios(own, own.sample(len(draws), draws[0], self.free, stream))
        low = logsumexp(fresh) - np.log(len(fresh))
        return draws, float(low), max(float(low), float(self.log_ratios(own, draws).mean()))


@dataclass
class CountJumps:
    """Some states of each mode. Modes move with η, so the mixture is fitted anew at each."""

    starts: list[Array]
    free: Array
    thin: int
    #: Whether these are a few of many modes, all of which single columns can jump between.
    is_sample: bool = False
    _last: tuple[bytes, list[Array], Mixture] | None = field(default=None, repr=False)

    def at(self, family: Counts, eta: Array) -> tuple[list[Array], Mixture]:
        """Draws from each mode, and their mixture. Neither depends on any chain's past."""
        if (last := self._last) is None or last[0] != eta.tobytes():
            walk, stream = Walk(family, eta, self.free), Streams(0).new()
            surveys = [walk.survey(starts, self.thin, stream) for starts in self.starts]
            samples = [draws for draws, _, _ in surveys]
            mixture = Mixture.of(samples, family.n_sites)
            masses = softmax([high for _, _, high in surveys])
            shares = _MIN_SHARE * mixture.shares + (1 - _MIN_SHARE) * masses
            last = self._last = eta.tobytes(), samples, mixture._replace(shares=shares)
        return last[1], last[2]


class CountModeSearch:
    """Beyond the mode of ``state``, among the values of the sites ``free``."""

    def __init__(self, family: Counts, eta: Array, state: Array, free: Array, run: Run) -> None:
        self.family, self.eta, self.state, self.free = family, eta, state, free
        self.rng, self.stream = run.generator(), run.stream()
        self.walk, self.thin = Walk(family, eta, free), 1
        # A slow chain that has yet to come back is not in another mode.
        while True:
            self.own = self._basin(self.state, _BASIN_DRAWS)
            if (
                self.thin == _LONGEST_THIN
                or slowest_autocorrelation_time(self.own.summaries[None]) < 12
            ):
                break
            self.state, self.thin = self.own.state, 2 * self.thin

    def modes(self, states: list[Array]) -> Modes:
        """``states`` are those of the other chains."""
        occupied, far = [*states, *self.family.landmarks], list(self._far_states())
        basins, masses = self._search(occupied, far)
        if len(basins) == 1:
            return Modes()
        jumps = CountJumps([self._some_states(basin) for basin in basins], self.free, self.thin)
        if len(basins) >= _MAX_MODES:
            # Perhaps each column has modes of its own, which make ever so many together.
            self.walk = Walk(
                self.family, self.eta, self.free, jumps.at(self.family, self.eta)[1], True
            )
            self.own = self._basin(self.own.state, 4 * _BASIN_DRAWS)
            basins, masses = self._search(occupied, [*far, *(basin.state for basin in basins)])
            if len(basins) >= _MAX_MODES:
                return _TOO_MANY
            more = [self._some_states(basin) for basin in basins]
            jumps = CountJumps([*jumps.starts, *more], self.free, self.thin, is_sample=True)
        lows, highs = np.transpose(masses)
        contenders = np.argsort(-highs)[: np.count_nonzero(highs > lows.max() - _NEGLIGIBLE)]
        return Modes(
            count=len(jumps.starts),
            rival="quite different counts",
            jumps=jumps,
            starts=[basins[k].state for k in contenders],
            suit_any_sites=True,
        )

    def merged(self, known: Modes, found: Modes) -> Modes:
        """``known``, if its jumps still lead to every mode that was ``found``."""
        old: CountJumps = known.jumps
        if found.jumps is None:
            return found if found.rival else known
        if found.jumps.is_sample and not old.is_sample:
            return found
        if not old.is_sample:
            basins = [self._basin(starts[-1], _BASIN_DRAWS) for starts in old.starts]
            new = [starts for starts in found.jumps.starts if self._new(basins, starts[-1])]
            if len(old.starts) + len(new) > 2 * _MAX_MODES:
                return _TOO_MANY
            if new:
                jumps = CountJumps([*old.starts, *new], self.free, self.thin)
                return replace(found, count=len(jumps.starts), jumps=jumps)
        # Chains that all sit in one mode would agree, even if no jump were ever accepted.
        walk = Walk(self.family, self.eta, self.free, old.at(self.family, self.eta)[1])
        starts = [found.starts[k % len(found.starts)] for k in range(N_CHAINS)]
        runs = [walk.draws(x, 2 * _BASIN_DRAWS, _LONGEST_THIN, self.stream)[1] for x in starts]
        is_mixed = slowest_autocorrelation_time(np.array(runs)[:, _BASIN_DRAWS:]) < 16
        return known if is_mixed else Modes(count=2, rival=found.rival)

    def _basin(self, state: Array, n: int, burnin: int = 16) -> Basin:
        summaries, states = self.walk.draws(state, burnin + n, self.thin, self.stream)
        watched = np.hstack([summaries, states])[burnin:]
        return Basin(watched, summaries[burnin:] @ self.eta, states[-1])

    def _some_states(self, basin: Basin) -> Array:
        states = basin.summaries[:, len(self.eta) :].astype(np.int64)
        return states[:: len(states) // _RUNS]

    def _new(self, known: list[Basin], start: Array) -> Basin | None:
        """The mode in which a chain from this start stays, unless it is known."""
        state = self.state.copy()
        state[self.free] = start[self.free]

        def go_on(n: int) -> Basin:
            stage = self._basin(state, n, burnin=0)
            state[:] = stage.state
            return stage

        if new_basin(known, go_on) is None:
            return None
        # A longer run describes it better, and may show that it was only a pause on the way.
        before, basin = go_on(1).summaries[-1], go_on(_BASIN_DRAWS)
        if any(other.contains_any(basin.summaries, basin.energies, before) for other in known):
            return None
        return basin

    def _search(
        self, occupied: list[Array], far: list[Array]
    ) -> tuple[list[Basin], list[tuple[float, float]]]:
        """The modes that matter, and a low and a high estimate of the log mass of each.

        One that holds a chain or some of the data matters however light it is.
        """
        known, kept, masses = [self.own], [self.own], list[tuple[float, float]]()

        def weigh(basin: Basin) -> tuple[float, float]:
            return self.walk.survey(self._some_states(basin)[::4], self.thin, self.stream)[1:]

        def is_fruitful(start: Array, negligible: float = _NEGLIGIBLE) -> bool:
            if len(kept) >= _MAX_MODES or (basin := self._new(known, start)) is None:
                return False
            known.append(basin)
            masses.extend([] if masses else [weigh(self.own)])
            low, high = weigh(basin)
            if high < max(low for low, _ in masses) - negligible:
                return False
            kept.append(basin)
            masses.append((low, high))
            return True

        for start in occupied:
            is_fruitful(start, np.inf)
        for start in far:
            is_fruitful(start)
        idle = 0
        while 1 < len(kept) < _MAX_MODES and idle < _PATIENCE:
            idle = 0 if is_fruitful(self._blend(kept)) else idle + 1
        return kept, masses or [(0.0, 0.0)]

    def _far_states(self) -> Iterator[Array]:
        """Peaks; and scattered counts, for a mode that has no peak."""
        family = self.family
        yield from family.ladder(self.state, self.free).summits(self.eta)[0][:_MAX_SUMMITS]
        means, largest = family.data.mean(axis=0) + 0.1, family.data.max(axis=0) + 1
        for share in np.linspace(0.25, 1.25, 5):
            yield self.rng.poisson(means * (2 * largest / means) ** share)

    def _blend(self, basins: list[Basin]) -> Array:
        """A start that may lead to a mode like these: some of each of two, or one rearranged."""
        one, other = (basins[k].state[self.free] for k in self.rng.integers(len(basins), size=2))
        is_from_one, start = self.rng.random(len(one)) < self.rng.random(), self.state.copy()
        choices = np.where(is_from_one, one, other), self.rng.permutation(one)
        start[self.free] = choices[self.rng.integers(2)]
        return start
