"""Approach the MLE with a chain that is restrained to stay at the observed statistics.

On a clustered network the initial estimate is far out, and free chains run away from it or crawl.
Under a stiff penalty τ (T − c)² none can. To move the centre c by d is to move θ by 2τd, and the
method of multipliers moves it after every sweep, against the chain's miss. The θ at which the
penalty no longer pulls is where the free model is in balance at the data. If the model is sound,
that is close to the MLE. If free chains leave it and do not return, the model is degenerate.
"""

from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Taper
from unnormstat.core.linalg import damped_cholesky
from unnormstat.core.problem import Problem
from unnormstat.inference.initial import InitialEstimate
from unnormstat.mcmc.chains import Chains


@dataclass(frozen=True)
class Tuning:
    """From trials on eleven published networks, of 159 to 184,000 ties."""

    #: 1/τ, as a share of the statistic's variance given the rest of the network, and its least
    #: value in squared steps of the statistic. A stiffer chain could hardly move.
    slack: float = 0.045
    min_slack: float = 8.0
    #: The share of a sweep's miss by which the centre moves.
    gain: float = 0.5
    max_pull: float = 1.0
    #: The sweeps of the first round and of the last. Each is twice as long as the one before.
    melting: int = 6
    first_round: int = 16
    last_round: int = 1024
    #: Two rounds agree if they are within this many of the initial estimate's standard errors.
    agreement: float = 1.0
    #: A step costs time for each statistic.
    max_statistics: int = 64


TUNING = Tuning()
_NOISE = 30


def can_restrain(problem: Problem, initial: InitialEstimate) -> bool:
    family = problem.family
    is_plain = problem.parameters.is_identity and not problem.ridge
    is_narrow = len(family.dependent) <= TUNING.max_statistics
    return family.can_taper and is_plain and is_narrow and initial.is_maximum


class Restraint:
    """One restrained chain. ``theta`` is its latest balance, and ``state`` is typical there."""

    def __init__(self, problem: Problem, initial: InitialEstimate) -> None:
        family, parameters = problem.family, problem.parameters
        self.problem, self.theta, self.state = problem, initial.theta, family.data[0]
        self._free, self._sweeps = parameters.free, TUNING.first_round
        self._strengths = np.zeros(len(self._free))
        self._strengths[self._free] = 1 / np.maximum(
            TUNING.slack * np.diag(initial.curvature), TUNING.min_slack * parameters.free_units**2
        )
        inverse = damped_cholesky(initial.curvature).solve(np.eye(len(self.theta)))
        self._se = np.sqrt(np.diag(inverse))
        self._completing = Chains.completing(family, list(family.unobserved), problem.run)

    def approach(self) -> None:
        """Make rounds until two agree."""
        self._melt()
        self._round()
        while self.lengthen() > TUNING.agreement and self._sweeps < TUNING.last_round:
            pass

    def lengthen(self) -> float:
        """Make a longer round, and return how far that moved θ."""
        self._sweeps = min(2 * self._sweeps, TUNING.last_round)
        return self._round()

    def _melt(self) -> None:
        """Forget the hubs and cliques of the data, which seed modes that free chains never find."""
        problem, family = self.problem, self.problem.family
        is_dependent = family.dependent & self._free
        eta = np.where(is_dependent, 0.0, problem.parameters.natural(self.theta))
        taper = Taper(np.where(is_dependent, 0.0, self._strengths), family.observed[0])
        chains = Chains(family.with_taper(taper), problem.run, starts=[self.state])
        chains.draw(eta, 1, TUNING.melting)
        self.state = chains.states[0]

    def _target(self, eta: Array) -> Array:
        """The observed statistics, or their mean over completions of what was unobserved."""
        if not self.problem.family.unobserved:
            return self.problem.total
        return self._completing.draw(eta, self._sweeps // 2, 1, self._sweeps // 4)[0].mean(axis=0)

    def _round(self) -> float:
        problem, family, strengths = self.problem, self.problem.family, self._strengths
        eta = problem.parameters.natural(self.theta)
        target = centre = self._target(eta)
        restrained = family.with_taper(Taper(strengths, centre))
        chain = restrained.chain(eta, self.state, problem.run.stream())
        draws, pulls = np.empty((2, self._sweeps, len(eta)))
        most = TUNING.max_pull / (2 * strengths + 1e-300)
        for k in range(self._sweeps):
            problem.run.check()
            chain.run(draws[k : k + 1], 1)
            pulls[k] = 2 * strengths * (centre - draws[k])
            centre = centre - TUNING.gain * np.clip(draws[k] - target, -most, most)
            chain.recentre(centre)
        pulls = pulls[self._sweeps // 4 :, self._free]
        step, noise = pulls.mean(axis=0), _NOISE * pulls.var(axis=0) / len(pulls)
        self.theta, self.state = self.theta + step, chain.state()
        distance = float(np.max(np.abs(step) / np.sqrt(self._se**2 + noise)))
        problem.record("restraint", self.theta, distance=distance, draws=self._sweeps)
        return distance
