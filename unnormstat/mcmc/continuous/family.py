"""Exponential families on continuous vectors."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, RunawayError
from unnormstat.core.family import Chain, Family, Modes, Noise, States, Unsupported
from unnormstat.core.random import Streams
from unnormstat.core.run import Run
from unnormstat.core.user_function import UserFunction, shown
from unnormstat.mcmc.continuous import metropolis
from unnormstat.mcmc.continuous.peaks import Ellipse, scattered_starts, separate_peaks
from unnormstat.mcmc.continuous.supports import Support
from unnormstat.mcmc.continuous.tails import Tails
from unnormstat.mcmc.statistics import Statistics

_MAX_TUNING_ROUNDS = 40
# Log-ratios of spread, and shifts in standard deviations, at which a proposal is good enough.
_WELL_TUNED = 0.5
_TUNING_STREAM = Streams(0).new()


class ContinuousFamily(Family):
    """A state is a vector x. Its *point* z is x as the ``support`` charts it, such as log x."""

    samplers = ("metropolis",)
    perturbation = noise = "gaussian"
    remedy = (
        "The likelihood may be highest where the density stops being normalisable: remove the "
        "fastest-growing statistic, or add one that grows faster."
    )
    data: Array

    def __init__(
        self,
        statistics: Statistics,
        data: States,
        support: Support,
        gradient: UserFunction | None = None,
        laplacian: UserFunction | None = None,
    ) -> None:
        self.gradient, self.laplacian = gradient, laplacian
        self.data, self.unobserved = np.array(data, float, order="C"), {}
        self.statistics, self.support = statistics, support.around(self.data)
        self.dimension = self.data.shape[1]
        #: The user's labels, to which a constant for each column is matched.
        self.columns: list[Any] = list(range(self.dimension))
        self.sweep_size = metropolis.UPDATES_PER_COORDINATE * self.dimension
        self.dependent = np.ones(statistics.size, bool)
        self._last_tuning: tuple[bytes, Ellipse, list[Ellipse]] | None = None
        self._normalizable: bytes | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "ContinuousFamily":
        if unobserved:
            raise DataError("Continuous data must be complete: remove the rows that have NaN.")
        family = type(self)(self.statistics, data, self.support, self.gradient, self.laplacian)
        family.columns = self.columns
        return family

    def summarize(self, states: States) -> Array:
        return self.statistics(np.asarray(states))

    def from_vectors(self, vectors: Array) -> States:
        # NaN, so that a caller who compares the states with the vectors sees a bad value.
        return np.ascontiguousarray(
            np.where(self.support.room(vectors) > 0, vectors, np.nan), float
        )

    def points(self, states: Array) -> Array:
        return self.support.points(states)

    def states_at(self, points: Array) -> Array:
        return self.support.states_at(points)

    def contains(self, states: Array) -> Array:
        """Marks the states, along the last axis, that lie in the support."""
        return np.asarray((self.support.room(states) > 0).all(axis=-1))

    @cached_property
    def shape(self) -> Ellipse:
        """The mean and covariance of the data."""
        return Ellipse.around(self.support.unwrapped(self.data), self.given_weights)

    @cached_property
    def typical_spread(self) -> Array:
        """Each column's standard deviation, or less where outliers inflate that."""
        data = self.support.unwrapped(self.data)
        quartiles = np.diff(np.quantile(data, [0.25, 0.75], axis=0), axis=0)[0]
        return np.clip(quartiles, self.shape.spread / 100, self.shape.spread)

    @cached_property
    def _whole(self) -> "_Slice":
        outline = Ellipse.around(self.points(self.data), self.given_weights)
        return _Slice(self, self.data[0], np.arange(self.dimension), outline)

    @property
    def outline(self) -> Ellipse:
        """The mean and covariance of the data's points."""
        return self._whole.outline

    def require_normalizable(self, eta: Array) -> None:
        """Raise ``RunawayError`` if the density's tails have infinite mass."""
        if self._normalizable != eta.tobytes():
            self._whole.require_normalizable(eta)
            self._normalizable = eta.tobytes()

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        """None, as every chain jumps between the ``peaks``. But a conditional may have no top."""
        if sites is not None:
            self._given(states[0], sites).require_normalizable(eta)
        return Modes()

    def _given(self, state: Array, sites: Array) -> "_Slice":
        if len(sites) == self.dimension:
            return self._whole
        return _Slice(self, state, sites, self.outline.given(self.points(state), sites))

    def peaks(self, eta: Array) -> list[Ellipse]:
        """The shapes, in z, of the density's separate peaks; none if it has just one."""
        return self._whole.peaks(eta)

    def chain(
        self,
        eta: Array,
        state: Array,
        stream: Array,
        *,
        sampler: str = "auto",
        sites: Array | None = None,
        stop_on_runaway: bool = False,
    ) -> Chain:
        part, key = self._whole, eta.tobytes()
        if sites is not None and len(sites) < self.dimension:
            part = self._given(state, sites)
            key += sites.tobytes() + np.delete(state, sites).tobytes()
        tuning = self._last_tuning
        if tuning is None or tuning[0] != key:
            peaks = part.peaks(eta)
            tuning = self._last_tuning = key, part.tuned(eta, peaks), peaks
        _, tuned, peaks = tuning
        return _MetropolisChain(
            part.walker(eta, tuned, peaks, self.points(state)[part.free]), stream
        )

    def restarted_chains(
        self, eta: Array, states: States, sweeps: float, count: int, stream: Array
    ) -> tuple[Array, Array]:
        # These chains start at the data, so the data's own shape is the right tuning.
        starts = np.array(self.points(np.asarray(states)), order="C")
        out = np.empty((2, len(starts), count, len(eta)))
        half = max(1, round(sweeps * self.sweep_size / 2))
        walker = self._whole.walker(eta, self.outline, [], starts[0])
        metropolis.restart(walker, starts, half, stream.copy(), out)
        halfway, end = out.reshape(2, -1, len(eta))
        return halfway, end

    def simple_noise(self) -> Noise:
        return _GaussianNoise(self)


def continuous(family: Family, what: str) -> ContinuousFamily:
    if not isinstance(family, ContinuousFamily):
        raise Unsupported(f"{what} is for continuous data")
    return family


class _Slice:
    """The coordinates ``free``, with the others held as in ``state``."""

    def __init__(
        self, family: ContinuousFamily, state: Array, free: Array, outline: Ellipse
    ) -> None:
        self.family, self.state, self.free, self.outline = family, state, free, outline
        self.support = family.support.select(free)

    def _states_at(self, points: Array) -> Array:
        states = np.tile(self.state, (len(points), 1))
        states[:, self.free] = self.support.states_at(points)
        return states

    @cached_property
    def _tails(self) -> Tails:
        def statistics(points: Array) -> Array:
            return self.family.statistics.unchecked(self._states_at(points))

        return Tails(statistics, self.outline, self.support)

    def require_normalizable(self, eta: Array) -> None:
        if not self.support.is_periodic and (escape := self._tails.search(eta)) is not None:
            raise self._runaway(escape, "")

    def _runaway(self, point: Array, otherwise: str) -> RunawayError:
        return RunawayError(
            "These parameters give no normalisable density: its mass is infinite towards "
            f"x = {shown(self._states_at(point[None]))}{otherwise}. Check the sign and size of "
            "the coefficient whose statistic grows fastest there."
        )

    def walker(
        self, eta: Array, tuned: Ellipse, peaks: list[Ellipse], point: Array
    ) -> metropolis.Walker:
        ellipses = [tuned, self.outline, *peaks]
        return metropolis.Walker(
            handles=self.family.statistics.handles,
            chart=self.support.chart(len(self.free)),
            eta=np.array(eta, float),
            free=self.free,
            centres=np.array([ellipse.centre for ellipse in ellipses]),
            roots=np.array([ellipse.root for ellipse in ellipses]),
            inverse_roots=np.array([ellipse.inverse_root for ellipse in ellipses]),
            steps=(tuned.inverse_root**2).sum(axis=0) ** -0.5,
            x=np.array([self.state, self.state], float),
            z=np.array([point, point], float),
            summaries=np.empty((2, len(eta))),
            log_density=np.empty(1),
        )

    @cached_property
    def _starts(self) -> Array:
        return scattered_starts(self.support.points(self.family.data[:, self.free]), self.outline)

    def _log_density(self, eta: Array, points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.family.statistics.unchecked(self._states_at(points)) @ eta
        values += self.support.log_jacobian(points)
        return np.where(np.isfinite(values) & self.support.can_place(points), values, -np.inf)

    def peaks(self, eta: Array) -> list[Ellipse]:
        if not self.support.is_periodic and (escape := self._tails.unresolved(eta)) is not None:
            raise self._runaway(escape, ", or piles up too close to it to resolve")
        outline, summits = self.outline, self._starts.copy()
        longest = np.maximum(outline.spread, np.abs(summits - outline.centre)) / 10
        metropolis.climb(self.walker(eta, outline, [], summits[0]), summits, longest, longest / 8)
        return separate_peaks(partial(self._log_density, eta), summits, outline.spread)

    def tuned(self, eta: Array, peaks: list[Ellipse]) -> Ellipse:
        """Adapt the proposal in trial runs, until it has the shape of their draws.

        The runs have their own stream and are thrown away. So the chains that count have a
        fixed proposal, which depends on η but not on their own past.
        """
        d, stream = len(self.free), _TUNING_STREAM.copy()
        points = np.empty((200 + 40 * d, d))
        summaries, updates = np.empty((len(points), len(eta))), 3 * d
        tuned, point = self.outline, self.outline.centre
        for _ in range(_MAX_TUNING_ROUNDS):
            walker = self.walker(eta, tuned, peaks, point)
            metropolis.walk(walker, stream, updates, summaries, points)
            point, standard = points[-1], tuned.standardize(points[len(points) // 4 :])
            # A share of the old shape keeps a run that never moved from collapsing it.
            covariance = np.atleast_2d(np.cov(standard.T))
            covariance += np.diag(1e-3 + 1e-9 * np.diag(covariance))
            shift = standard.mean(axis=0)
            tuned = Ellipse(tuned.place(shift), tuned.root @ np.linalg.cholesky(covariance))
            stretch = np.log(np.linalg.eigvalsh(covariance)) / 2
            if max(np.abs(shift).max(), np.abs(stretch).max() / 2) < _WELL_TUNED:
                break
            if (tuned.spread > 1e12 * self.outline.spread).any():
                raise RunawayError(
                    "These parameters give no normalisable density: a chain ran off to "
                    f"x = {shown(self._states_at(point[None]))}. Check the coefficients of the "
                    "statistics that grow fastest there."
                )
        return tuned


class _MetropolisChain(Chain):
    def __init__(self, walker: metropolis.Walker, stream: Array) -> None:
        self.walker, self.stream, self._no_points = walker, stream, np.empty((0, 0))
        self._sweep = metropolis.UPDATES_PER_COORDINATE * len(walker.free)
        self.run(np.empty((0, len(walker.eta))), 0)

    def run(self, out: Array, thin: int) -> None:
        metropolis.walk(self.walker, self.stream, thin * self._sweep, out, self._no_points)

    def state(self) -> Array:
        return self.walker.x[0].copy()


class _GaussianNoise(Noise):
    """Normal in z, with the data's mean and covariance; so log-normal for positive data."""

    def __init__(self, family: ContinuousFamily) -> None:
        self.family = family

    def sample(self, n: int, rng: np.random.Generator) -> States:
        family = self.family
        return family.states_at(family.outline.place(rng.normal(size=(n, family.dimension))))

    def log_density(self, states: States) -> Array:
        points = self.family.points(np.asarray(states))
        jacobian = self.family.support.log_jacobian(points)
        return -(self.family.outline.standardize(points) ** 2).sum(axis=1) / 2 - jacobian
