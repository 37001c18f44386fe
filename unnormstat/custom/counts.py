"""A user's statistics on counts, as the primitives that every estimator needs."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from unnormstat._jit.decorators import implements, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.family import Chain, Exact, LogPartition, Modes, States, Unmixed, Unsupported
from unnormstat.core.objectives import Likelihood, LogSumExp, Objective
from unnormstat.core.run import Run
from unnormstat.custom.count_modes import CountModeSearch, Mixture, Walk, jumping_sweeps
from unnormstat.custom.count_sums import CountGrid, CountTails, GridLikelihood, Ladder
from unnormstat.inference.partition import unknown_if_unmixed
from unnormstat.inputs.weights import RepeatedRows
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.mcmc.continuous.peaks import Ellipse, landmarks
from unnormstat.mcmc.diagnostics import autocorrelation_times
from unnormstat.mcmc.discrete.family import NO_SITES, DiscreteFamily, SystemChain
from unnormstat.mcmc.discrete.many_valued import count_scales, count_value, many_valued, put_value
from unnormstat.mcmc.discrete.primitives import UNBOUNDED, copy_into, log_gain, n_values
from unnormstat.mcmc.statistics import Statistics, require_finite, write_statistics

_INITIAL_DRAWS = 20_000
# The entries of ``CountSystem.known``.
_HAS_CURRENT, _SITE, _VALUE = range(3)


@many_valued
class CountSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    eta: Array
    #: The state as the user's functions see it.
    values: Array
    handles: tuple[tuple[int, int], tuple[int, int]]
    #: T now, and T if the site in ``known`` took the value there.
    current: Array
    proposed: Array
    known: Array
    #: For each site, its ``count_scales``.
    means: Array
    steps: Array
    #: Beyond this count, a sound statistic may overflow.
    far: int


@subroutine
def _evaluate(system: CountSystem, site: int, value: int) -> None:
    known, values = system.known, system.values
    if not known[_HAS_CURRENT]:
        write_statistics(system.handles, values, system.current)
        known[_HAS_CURRENT] = 1
    if value == system.x[site]:
        copy_into(system.current, system.proposed)
    elif known[_SITE] != site or known[_VALUE] != value:
        values[site] = value
        write_statistics(system.handles, values, system.proposed)
        values[site] = system.x[site]
    known[_SITE], known[_VALUE] = site, value


@implements(n_values, CountSystem)
def _n_values(system: CountSystem, site: int) -> int:
    return UNBOUNDED


@implements(count_scales, CountSystem)
def _count_scales(system: CountSystem, site: int) -> tuple[float, int]:
    return system.means[site], system.steps[site]


@implements(log_gain, CountSystem)
def _log_gain(system: CountSystem, site: int, value: int) -> float:
    _evaluate(system, site, value)
    gain = 0.0
    for k in range(len(system.eta)):
        gain += system.eta[k] * (system.proposed[k] - system.current[k])
    if value > system.far and not np.isfinite(gain):
        return -np.inf
    require_finite(gain)
    return gain


@implements(count_value, CountSystem)
def _count_value(system: CountSystem, site: int, value: int) -> None:
    _evaluate(system, site, value)
    for k in range(len(system.eta)):
        require_finite(system.proposed[k])
        system.summary[k] += system.proposed[k] - system.current[k]


@implements(put_value, CountSystem)
def _put_value(system: CountSystem, site: int, value: int) -> None:
    known = system.known
    if known[_SITE] == site and known[_VALUE] == value:
        copy_into(system.proposed, system.current)
    else:
        known[_HAS_CURRENT], known[_SITE] = 0, -1
    system.x[site] = system.values[site] = value


class CountFamily(RepeatedRows, DiscreteFamily):
    n_levels = UNBOUNDED
    samplers = ("metropolis",)
    can_jump, may_keep_to_mode = True, False
    remedy = (
        "The usual cause is a statistic that favours high counts, until they form a mode of their "
        "own or Z stops being finite. Remove it, or add one that grows faster, such as -log(x!)."
    )
    data: Array

    def __init__(self, statistics: Statistics, data: States, unobserved: dict[int, Array]) -> None:
        self.statistics, self.data, self.unobserved = statistics, np.asarray(data), unobserved
        self.n_sites = self.sweep_size = self.data.shape[1]
        self.dependent = np.ones(statistics.size, bool)
        self._largest = self.data.max(axis=0)
        self._reach = 2 * self._largest + 24

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "CountFamily":
        return CountFamily(self.statistics, data, unobserved)

    def summarize(self, states: States) -> Array:
        return self.statistics(np.asarray(states, float))

    def empty_summary(self) -> Array:
        return self.summarize(np.zeros((1, self.n_sites)))[0]

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        means = (self.data.sum(axis=0) + 1) / (np.count_nonzero(self.data, axis=0) + 1)
        return means, np.maximum(self.data.std(axis=0), 1).astype(np.int64)

    def system(self, eta: Array, free: Array = NO_SITES) -> CountSystem:
        return CountSystem(
            x=np.zeros(self.n_sites, np.int64),
            summary=np.zeros(len(eta)),
            free=free,
            weights=np.empty(0),
            eta=np.array(eta, float),
            values=np.zeros(self.n_sites),
            handles=self.statistics.handles,
            current=np.zeros(len(eta)),
            proposed=np.zeros(len(eta)),
            known=np.array([0, -1, -1]),
            means=self._scales[0],
            steps=self._scales[1],
            far=int(self._reach.max()),
        )

    def loaded_system(self, eta: Array, state: Array, free: Array) -> CountSystem:
        system = self.system(eta, free)
        system.x[:] = system.values[:] = state
        system.summary[:] = self.summarize([state])[0]
        return system

    @cached_property
    def _tails(self) -> CountTails:
        return CountTails(self.statistics, self.data)

    def require_normalizable(self, eta: Array) -> None:
        self._tails.require_finite(eta)

    def screen(self, eta: Array) -> None:
        self._tails.require_finite_on_rays(eta)

    def ladder(self, state: Array, free: Array) -> Ladder:
        """From which to climb to the peaks in these sites, with the others as in ``state``."""
        if len(free) == self.n_sites:
            return self._whole_ladder
        return Ladder(self.statistics, state, free, self._largest)

    @cached_property
    def _whole_ladder(self) -> Ladder:
        return Ladder(self.statistics, self.data[0], self.all_sites(), self._largest)

    @cached_property
    def landmarks(self) -> Array:
        """A few rows of the data that lie far apart."""
        points = self.data.astype(float)
        return np.unique(landmarks(points, Ellipse.around(points)).round().astype(np.int64), axis=0)

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        free = self.all_sites() if sites is None else sites
        return CountModeSearch(self, eta, states[0], free, run).modes(states[1:])

    def merged_modes(
        self, eta: Array, known: Modes, found: Modes, sites: Array | None, run: Run
    ) -> Modes:
        search = CountModeSearch(self, eta, known.starts[0], known.jumps.free, run)
        return search.merged(known, found)

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        self.screen(eta)
        mixture, no_states = jumps.at(self, eta)[1], np.empty((0, 0), np.int64)

        def sweeps(system: CountSystem, stream: Array, out: Array, thin: int) -> None:
            jumping_sweeps(system, mixture, False, stream, out, no_states, thin)

        system = self.loaded_system(eta, state, self.all_sites() if sites is None else sites)
        return SystemChain(system, sweeps, stream)

    @cached_property
    def _grid(self) -> CountGrid:
        return CountGrid(self.statistics, self._reach, self._tails, self._whole_ladder)

    def log_partition(self, eta: Array, tol: float, run: Run) -> LogPartition:
        return count_log_partition(self, eta, tol, run)

    def log_completions(self, eta: Array, tol: float, run: Run) -> LogPartition:
        return log_completions(self, eta, tol, run)

    def exact(self) -> Exact:
        if self.unobserved:
            raise Unsupported("some counts are unobserved")
        if self._grid.n_boxes < 2:
            raise Unsupported("the counts have too many likely values to sum over")
        return Exact(self._grid, self._grid.cost)

    def initial_objective(self) -> Objective:
        if self.is_cheap_exactly(np.inf):
            return GridLikelihood(self.complete_total, self.n_obs, self._grid)
        return super().initial_objective()

    def likelihood_across_modes(self, eta: Array, run: Run) -> Objective | None:
        """By importance sampling, with as many draws from a light mode as from a heavy one."""
        if self._tails.escape(eta) is not None:
            return None
        sites = self.all_sites()
        if (jumps := CountModeSearch(self, eta, self.data[0], sites, run).modes([]).jumps) is None:
            return None
        mixture = Mixture.of(jumps.at(self, eta)[0], self.n_sites)
        draws = mixture.sample(_INITIAL_DRAWS + 20 * len(eta), self.data[0], sites, run.stream())
        offsets = -mixture.log_chances(draws, sites)
        total = self.rows(self.observed).total(self.weights)
        return Likelihood(
            total, [(self.n_obs, LogSumExp(self.rows(self.summarize(draws)), offsets=offsets))]
        )

    def chances_at(self, eta: Array, states: Array, site: int) -> Array:
        """For each state, the probability of this site's value given the other sites."""
        sites = list(np.full((len(states), 1), site))
        regression = self._regression(states, sites, np.ones(len(states))).covering(eta)
        choices = regression.choices  # type: ignore[attr-defined]
        return choices.shares(eta)[choices.starts[:-1] + states[:, site]]


# log Z of a model of counts. With many columns, it is by Chib's (1995) identity.
#
# For any x, log Z = η·T(x) − Σ_j log p(x_j | x_1, ..., x_{j−1}). Each of those probabilities is the
# mean of x_j's probability given all the other columns, over draws of the later ones.
#
# Where there are several modes, the sum is found instead by bridge sampling (Meng and Wong 1996)
# between the chains and the mixture that they jump by.


_BATCH, _MAX_DRAWS = 500, 50_000
_BRIDGE_BATCH, _MAX_BRIDGE_DRAWS, _MAX_BRIDGE_UPDATES = 2000, 1_000_000, 30_000_000
# The bridge's error is itself unsure unless this many draws on each side lie where the other's do.
_MIN_OVERLAP = 100
_WEIGHING_ROUNDS = 20
# In log probability, below the highest.
_LOWEST_PEAK = 40.0


@unknown_if_unmixed
def count_log_partition(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """log Z to within ``tol``, or as nearly as a bounded effort allows."""
    family.require_normalizable(eta)
    complete = family.with_data(family.data, {}) if family.unobserved else family
    if complete.is_cheap_exactly(np.inf):
        value = complete.exact().log_partition.evaluate(eta)[0]
        if np.isfinite(value):
            return LogPartition(value)
    found = _log_sum(family, eta, family.data[0], family.all_sites(), tol, run)
    if found.mcse > tol:
        warn(f"log Z has a Monte Carlo error of {found.mcse:.2g}, though {tol:.2g} was sought.")
    return found


@unknown_if_unmixed
def log_completions(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """Over the incomplete rows, the weighted sum of log Σ exp(η·T) over their completions."""
    weights = family.incomplete_weights
    if not len(weights):
        return LogPartition(0.0)
    each = tol / float(np.linalg.norm(weights))
    parts = [
        _log_sum(family, eta, family.data[k], sites, each, run)
        for k, sites in family.unobserved.items()
    ]
    errors = weights * [part.mcse for part in parts]
    value = float(weights @ [part.value for part in parts])
    return LogPartition(value, float(np.linalg.norm(errors)))


def _log_sum(
    family: CountFamily, eta: Array, state: Array, sites: Array, tol: float, run: Run
) -> LogPartition:
    """log Σ exp(η·T) over the values of these sites, with the others as in ``state``."""
    state, log_chance, variance = state.copy(), 0.0, 0.0
    for k, site in enumerate(sites[:-1]):
        chains = Chains(family, run, starts=[state] * N_CHAINS, sites=[sites[k:]] * N_CHAINS)
        thin = chains.warm_up(eta, apart=0.5)
        if chains.is_jumping:
            rest = _bridged(chains, eta, thin, np.sqrt(max(tol**2 - variance, tol**2 / 4)))
            return LogPartition(rest.value - log_chance, float(np.sqrt(variance + rest.mcse**2)))
        # A likely value has a probability that is easy to estimate.
        state = np.median(chains.draw_states(eta, 25, thin), axis=0).astype(np.int64)
        chances, error = np.empty((N_CHAINS, 0)), np.inf
        while error > tol**2 / len(sites) and chances.size < _MAX_DRAWS:
            run.report("log Z", k / len(sites))
            draws = np.array(chains.draw_states(eta, _BATCH, thin))
            draws[:, site] = state[site]
            more = family.chances_at(eta, draws, site).reshape(N_CHAINS, -1)
            chances = np.hstack([chances, more])
            time = autocorrelation_times(chances[:, :, None])[0]
            error = chances.var() / chances.mean() ** 2 * time / chances.size
        log_chance, variance = log_chance + np.log(chances.mean()), variance + error
    # The last sum runs to beyond the site's own value, so put that at the farthest peak.
    summits, heights = family.ladder(state, sites[-1:]).summits(eta)
    state[sites[-1]] = summits[heights > heights[0] - _LOWEST_PEAK, sites[-1]].max()
    log_chance += np.log(family.chances_at(eta, state[None], sites[-1])[0])
    return LogPartition(float(family.summarize([state])[0] @ eta - log_chance), variance**0.5)


def _bridged(chains: Chains, eta: Array, thin: int, tol: float) -> LogPartition:
    """log Σ exp(η·T) over the sites that these chains move, with the others as they have them.

    With w = exp(η·T)/q, and any c, the sum is c·E_q[w/(w + c)] / E_p[c/(w + c)].
    """
    family, jumps, states, run = chains.family, chains.modes.jumps, list(chains.states), chains.run
    assert isinstance(family, CountFamily)
    samples, proposal = jumps.at(family, eta)
    walk, stream = Walk(family, eta, jumps.free, proposal), run.stream()

    def advance() -> Array:
        runs = [walk.draws(state, _BRIDGE_BATCH, thin, stream)[1] for state in states]
        states[:] = [draws[-1] for draws in runs]
        return np.vstack(runs)

    trial = advance()
    mixture = _weighed(Mixture.of([*samples, trial], family.n_sites), advance(), jumps.free)
    log_c = float(np.median(walk.log_ratios(mixture, trial)))
    most = min(_MAX_BRIDGE_DRAWS, _MAX_BRIDGE_UPDATES / (thin * len(jumps.free)))
    ours, theirs = np.empty((len(states), 0)), np.empty(0)
    while True:
        run.report("log Z", ours.size / most)
        for _ in range(1 + len(theirs) // (2 * len(trial))):
            more = expit(log_c - walk.log_ratios(mixture, advance())).reshape(len(states), -1)
            fresh = mixture.sample(len(trial), states[0], jumps.free, stream)
            ours = np.hstack([ours, more])
            theirs = np.r_[theirs, expit(walk.log_ratios(mixture, fresh) - log_c)]
        if min(ours.sum(), theirs.sum()) >= _MIN_OVERLAP:
            time = autocorrelation_times(ours[:, :, None])[0]
            spread = time * ours.var() / ours.mean() ** 2 + theirs.var() / theirs.mean() ** 2
            if (mcse := float(np.sqrt(spread / ours.size))) <= tol or ours.size >= most:
                return LogPartition(log_c + float(np.log(theirs.mean() / ours.mean())), mcse)
        elif ours.size >= most:
            raise Unmixed("The model's modes are too many, or too irregular, to be weighed.")


def _weighed(mixture: Mixture, draws: Array, sites: Array) -> Mixture:
    """With the shares under which these draws are likeliest, by the EM algorithm."""
    logs, shares = mixture.component_logs(draws, sites), mixture.shares
    logs = logs[np.isfinite(logs).any(axis=1)]
    for _ in range(_WEIGHING_ROUNDS):
        shares = (softmax(logs + np.log(shares), axis=1).sum(axis=0) + 1) / (
            len(logs) + len(shares)
        )
    return mixture._replace(shares=shares)
