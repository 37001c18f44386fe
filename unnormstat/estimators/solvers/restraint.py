"""Approach the MLE with a chain that is restrained to stay at the observed statistics.

On a clustered network the initial estimate is far out, and free chains run away from it or crawl.
Under a stiff penalty τ (T − c)² none can. To move the centre c by d is to move θ by 2τd, and the
method of multipliers moves it after every sweep, against the chain's miss. The θ at which the
penalty no longer pulls is where the free model is in *balance* at the data. If the model is sound,
that is close to the MLE.

It may instead balance on a ridge between two modes. To find out, the chain is dragged both ways
along one statistic. The work done bounds the fall in its log density from above (Jarzynski 1997),
so a chain that is dragged too fast can only make a model seem sound.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Taper
from unnormstat.core.linalg import damped_cholesky
from unnormstat.core.problem import Problem
from unnormstat.inference.initial import InitialEstimate
from unnormstat.mcmc.chains import Chains

# 1/τ, as a share of the statistic's variance given the rest of the network, and its least value in
# squared steps of the statistic. A stiffer chain could hardly move.
_SLACK, _MIN_SLACK = 0.045, 8.0
# The share of a sweep's miss by which the centre moves, and the most that this may add to θ.
_GAIN, _MAX_PULL = 0.5, 0.5
# A hub keeps about a third of its ties through each sweep of melting.
_MELTING = 3
# The sweeps of the first round and of the longest. Each is twice as long as the one before.
_FIRST_ROUND, _LAST_ROUND = 16, 512
# The longest is repeated this often before they are given up, if that takes few updates.
_EXTRA_ROUNDS, _CHEAP_UPDATES = 2, 50_000_000
# Two rounds agree if they are within this many standard deviations of the noise in both.
_AGREEMENT, _BLOCKS = 2.0, 4
# A Newton step needs this many draws, and is at most this many standard deviations long. This share
# of the initial curvature is added to their covariance, in case they froze.
_DRAWS_PER_PARAMETER, _MAX_NEWTON, _FLOOR = 6, 4.0, 0.02
# The weights are linear in a decay only over a step about this long.
_MAX_SHAPE_STEP = 0.25
# Each parameter and each statistic costs time at every update.
_MAX_PARAMETERS, _MAX_STATISTICS = 64, 512
# A chain is dragged by up to this share of the observed statistic, or until this much work is done
# on it or by it. Its restraint is looser, so that the steps of the centre add little work.
_REACH, _MAX_WORK, _MAX_YIELD, _LOOSER = 0.8, 100.0, 400.0, 4.0
# In log density. Work understates a fall by this much with chance below exp(−5).
_MARGIN = 5.0


def can_restrain(problem: Problem, initial: InitialEstimate) -> bool:
    family = problem.family
    is_narrow = len(initial.theta) <= _MAX_PARAMETERS and len(family.dependent) <= _MAX_STATISTICS
    return family.can_taper and is_narrow and problem.n_obs == 1 and initial.is_maximum


@dataclass(frozen=True)
class Ridge:
    """A statistic whose observed value is less likely than values on either side of it."""

    name: str
    observed: float
    #: Where the model has most of its weight, as far as was seen.
    elsewhere: float


class Restraint:
    """One restrained chain. ``theta`` is its latest balance, and ``state`` is typical there."""

    def __init__(self, problem: Problem, initial: InitialEstimate) -> None:
        family, parameters = problem.family, problem.parameters
        self.problem, self.theta, self.state = problem, initial.theta, family.data[0]
        self.sweeps, self._curvature = _FIRST_ROUND, initial.curvature
        self._strengths = 1 / np.maximum(
            _SLACK * np.diag(initial.curvature), _MIN_SLACK * parameters.free_units**2
        )
        inverse = damped_cholesky(initial.curvature).solve(np.eye(len(self.theta)))
        self._se = np.sqrt(np.diag(inverse))
        self._is_shape = parameters.is_shape[parameters.free]
        self._is_dependent = (
            parameters.touching(family.dependent)[parameters.free] & ~self._is_shape
        )
        #: Whether two rounds have agreed, and no longest one has differed since; and the parameter
        #: whose pull varied most.
        self.is_settled, self.least_steady = False, ""
        self._completing = Chains.completing(family, list(family.unobserved), problem.run)
        #: What the balance is to match, for each parameter.
        self._target = np.zeros(len(self.theta))

    def approach(self) -> None:
        """Make rounds until two agree."""
        start = self.theta
        if self.problem.family.taper is None:
            self._melt()
        self._round()
        self.lengthen()
        while not self.is_settled and self.sweeps < _LAST_ROUND:
            self.lengthen()
        affordable = _CHEAP_UPDATES // (_LAST_ROUND * self.problem.family.sweep_size)
        for _ in range(min(_EXTRA_ROUNDS, affordable)):
            if not self.is_settled:
                self.lengthen()
        # Short rounds are noisier than an initial estimate that they cannot tell from their own.
        if self.is_settled and (np.abs(self.theta - start) < _AGREEMENT * self._se).all():
            self.theta = start

    def _melt(self) -> None:
        """Sweep without dependence, since the data's largest hubs can grow without end."""
        problem, parameters = self.problem, self.problem.parameters
        axes, theta = parameters.jacobian(self.theta).T, self.theta * ~self._is_dependent
        strengths = self._strengths * ~(self._is_dependent | self._is_shape)
        chain = self._chain(Taper(strengths, axes @ problem.family.observed[0], axes), theta)
        for _ in range(_MELTING):
            self._sweep(chain, axes)
        self.state = chain.state()

    def lengthen(self, least: int = 0) -> None:
        """Make a longer round."""
        self.sweeps = min(max(2 * self.sweeps, least), _LAST_ROUND)
        self._round()

    def _observed(self, eta: Array) -> Array:
        """The statistics, or their mean over completions of what was unobserved."""
        if not self.problem.family.unobserved:
            return self.problem.total
        return self._completing.draw(eta, self.sweeps // 2, 1, self.sweeps // 4)[0].mean(axis=0)

    def _chain(self, taper: Taper, theta: Array) -> Chain:
        problem = self.problem
        eta, restrained = problem.parameters.natural(theta), problem.family.with_taper(taper)
        return restrained.chain(eta, self.state, problem.run.stream())

    def _sweep(self, chain: Chain, axes: Array) -> Array:
        self.problem.run.check()
        chain.run(summary := np.empty((1, axes.shape[1])), 1)
        return axes @ summary[0]

    def _round(self) -> None:
        problem, parameters, strengths = self.problem, self.problem.parameters, self._strengths
        axes = parameters.jacobian(self.theta).T
        observed = axes @ self._observed(parameters.natural(self.theta))
        self._target = centre = observed - problem.penalty * self.theta
        chain = self._chain(Taper(strengths, centre, axes), self.theta)
        (pulls, misses), most = (
            np.empty((2, self.sweeps, len(centre))),
            _MAX_PULL / (2 * strengths),
        )
        for k in range(self.sweeps):
            values = self._sweep(chain, axes)
            pulls[k], misses[k] = 2 * strengths * (centre - values), self._target - values
            centre = centre + np.clip(_GAIN * misses[k], -most, most)
            chain.recentre(centre)
        pulls, misses = pulls[self.sweeps // 4 :], misses[self.sweeps // 4 :]
        blocks = (pulls + self._newton(misses)).reshape(_BLOCKS, -1, len(centre)).mean(axis=1)
        # Differences pass over a drift. The round before was half as long, and twice as noisy.
        noise = 3 * np.diff(blocks, axis=0).var(axis=0, ddof=1) / (2 * _BLOCKS)
        step = blocks.mean(axis=0)
        distance = float(np.max(np.abs(step) / np.sqrt(self._se**2 + noise)))
        step /= max(1.0, np.abs(step[self._is_shape]).max(initial=0.0) / _MAX_SHAPE_STEP)
        self.theta, self.state = self.theta + step, chain.state()
        self.is_settled = distance < _AGREEMENT or (self.is_settled and self.sweeps < _LAST_ROUND)
        unsteadiness = pulls.var(axis=0) / strengths * self._is_dependent
        self.least_steady = parameters.free_names[int(unsteadiness.argmax())]
        facts = {"distance": distance, "draws": self.sweeps}
        problem.record("restraint", self.theta, 0.0, distance, **facts)

    def _newton(self, misses: Array) -> Array:
        """A step for each miss. Where T hardly varies, the multipliers alone are very slow."""
        if len(misses) < _DRAWS_PER_PARAMETER * len(self.theta):
            return np.zeros_like(misses)
        covariance = np.cov(misses, rowvar=False) + _FLOOR * self._curvature
        steps = damped_cholesky(covariance).solve(misses)
        return steps / max(1.0, np.sqrt(steps.mean(axis=0) @ misses.mean(axis=0)) / _MAX_NEWTON)

    def ridge(self, variances: Array, sweeps: int) -> Ridge | None:
        """Drag the chain for up to so many sweeps each way, and see if the data lie between modes.

        It goes along the dependent term whose log weight varies most, by these free ``variances``.
        """
        k = int(np.argmax(variances * self.theta**2 * self._is_dependent))
        distances = np.linspace(0.0, _REACH * abs(self._target[k]), sweeps + 1)
        if not distances[-1]:
            return None
        below, above = (self._work(k, self._target[k] + side * distances) for side in (-1, 1))
        # An error in θ tilts the log density, which does not change its height above a chord.
        left, right = distances[1 : len(below) + 1, None], distances[1 : len(above) + 1]
        chords = (right * below[:, None] + left * above) / (left + right)
        if chords.min() > -_MARGIN:
            return None
        side, work = (-1, below) if below.min() < above.min() else (1, above)
        elsewhere = self._target[k] + side * distances[1 + work.argmin()]
        return Ridge(self.problem.parameters.free_names[k], self._target[k], elsewhere)

    def _work(self, k: int, centres: Array) -> Array:
        """The work done so far, after each move of the centre of the restraint on parameter k."""
        axes = self.problem.parameters.jacobian(self.theta).T[k : k + 1]
        strength, work = self._strengths[k] / _LOOSER, [0.0]
        chain = self._chain(Taper(np.array([strength]), centres[:1], axes), self.theta)
        for old, new in pairwise(centres):
            self.problem.run.report("looking for other modes", len(work) / len(centres))
            value = self._sweep(chain, axes)[0]
            work.append(work[-1] + strength * ((value - new) ** 2 - (value - old) ** 2))
            if not -_MAX_YIELD < work[-1] < _MAX_WORK:
                break
            chain.recentre(np.array([new]))
        return np.array(work[1:])
