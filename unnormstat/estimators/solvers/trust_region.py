"""Walk towards the MLE until simulations surround the data.

Each step is a Newton step on the simulated mean and covariance of T, kept inside a trust region.
A step that overshoots, or sends a chain running away, is taken back and the region shrinks.
Distances are in standard deviations of one observation's T.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, RunawayError, listing
from unnormstat.core.linalg import damped_cholesky
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators.solvers.batches import Batch, Sampler, pooled_likelihood
from unnormstat.estimators.solvers.restraint import Restraint, can_restrain
from unnormstat.inference.initial import InitialEstimate, across_modes, independent_fit

_FIRST_RADIUS, _MIN_RADIUS = 3.0, 0.1
# From an initial estimate this far out, it is quicker and safer to start from independence.
_HOPELESS = 20.0
_MAX_STEPS, _MAX_RETREATS = 150, 4
# Once this many sweeps for each observation have led nowhere, there is no further retreat.
_PATIENT_SWEEPS = 1_000_000
_MIXED = 8.0
# A batch this far from the data, or this slow to mix, is no guide to a further step.
_STRAYED, _FROZEN = 2.0, 30.0
# With sweeps this long a restrained chain goes first. Otherwise it serves if the first visit is
# this far out.
_LONG_SWEEP, _FAR = 1500, 4.0
# Chains that take this many sweeps to forget may be on their way to another mode. A search for it
# has at least this many sweeps each way, and is made again when the fit has grown by this factor.
_SLOW, _MIN_DRAG, _GROWTH_TO_DRAG = 24.0, 256, 4.0
# Such chains need a start from a restrained round of this many sweeps.
_FINE_ROUND = 256
# Chains this slow are given up; and far sooner if even a restrained one found no balance.
_TOO_SLOW, _TOO_SLOW_UNSETTLED = 2048.0, 128.0
# Chains may leave the data this many times after a restraint has led there.
_MAX_ESCAPES = 2


@dataclass(frozen=True)
class _Point:
    """A batch, with the gradient and information of the likelihood per observation."""

    batch: Batch
    gradient: Array
    information: Array
    distance: float
    states: list[Array]


def _gain(here: _Point, there: _Point, step: Array) -> float:
    """The rise in the log-likelihood over a step, from its slopes at both ends."""
    before, after = float(here.gradient @ step), float(there.gradient @ step)
    curvature = max(step @ point.information @ step for point in (here, there))
    # If the slope fell far more than either end explains, it did so abruptly, as when another level
    # takes over a field. That may have been at once, so only the last slope is sure.
    return after if before - after > 3 * curvature + 1 else (before + after) / 2


class LeftTrustRegion(Exception):
    """Longer chains have left the data behind."""


class TrustRegion:
    """The walk. It can be resumed if longer chains later show that it stopped too soon."""

    def __init__(
        self, problem: Problem, initial: InitialEstimate, *, keep_unthinned: bool = False
    ) -> None:
        self.problem, self.sampler = problem, Sampler(problem, keep_unthinned=keep_unthinned)
        if not initial.is_maximum:
            # Only plain draws can show that the data lie on the edge of all that is possible.
            self.sampler.stop_scoring()
        initial = across_modes(problem, initial)
        self._initial, self._keeps_unthinned = initial, keep_unthinned
        # The initial estimate's curvature keeps steps finite when a frozen chain's covariance is
        # zero.
        self._floor = initial.curvature / (2 * problem.n_obs)
        self._size = max(128 if self.sampler.is_thrifty else 256, 10 * len(initial.theta))
        self._path: list[_Point] = []
        self._radius, self._steps, self._retreats = _FIRST_RADIUS, 0, 0
        self._culprits = ""
        self._restraint: Restraint | None = None
        self._escapes, self._sweeps_to_drag = 0, 0.0
        self._patience = _PATIENT_SWEEPS * problem.n_obs

    @property
    def has_estimate(self) -> bool:
        """Whether the MLE is known to exist, as it does when the initial estimate's does."""
        return self._initial.is_maximum and not self.problem.family.unobserved

    def solve(self, finish: Callable[[list[Batch]], Estimate], within: float = 1.0) -> Estimate:
        """Walk to the data and ``finish`` from there, again if that fails or missed a mode."""
        while True:
            try:
                estimate = finish(self._walk(within))
            except (RunawayError, LeftTrustRegion):
                self._retreat()
                continue
            chains = self.sampler.chains
            if not chains.find_modes(self.problem.parameters.natural(estimate.theta)):
                if chains.unreached:
                    raise DegeneracyError(
                        f"The model is degenerate. {chains.unreached} So the parameters that "
                        f"match the data do not maximise the likelihood. {self._advice}"
                    )
                return estimate
            self._path, self._initial = [], replace(self._initial, theta=estimate.theta)

    def _walk(self, within: float) -> list[Batch]:
        """Return well-mixed batches, of which the last is ``within`` reach of the data."""
        if not self._path:
            self._start()
        # Dear batches are pooled sooner, rather than thrown away.
        is_eager = self.sampler.is_thrifty and self._keeps_unthinned
        within, mixed = (1.5 * within, _FROZEN) if is_eager else (within, _MIXED)
        while True:
            here = self._path[-1]
            if here.distance < within and here.batch.autocorrelation_time < mixed:
                return [x.batch for x in self._path if x.batch.autocorrelation_time < mixed]
            # Chains that lag far behind θ are a poor guide. A restrained one hardly lags.
            lags = here.distance > within and here.batch.autocorrelation_time > _MIXED
            if lags and self._restraint and self._restraint.sweeps < _FINE_ROUND:
                self._restraint.lengthen(_FINE_ROUND)
                self._release(self._restraint)
            else:
                self._step_from(here)

    def _retreat(self) -> None:
        """Give up the latest point, where the chains only seemed to behave."""
        if self._restraint:
            self._escape(self._restraint)
            return
        self._retreats += 1
        if self.problem.family.can_jump:
            self.sampler.chains.find_modes(
                self.problem.parameters.natural(self._path[-1].batch.theta)
            )
        if self._retreats > _MAX_RETREATS or self.sampler.sweeps > self._patience:
            raise self.degeneracy()
        if len(self._path) > 1:
            self._path.pop()
            self._radius = _FIRST_RADIUS / 2**self._retreats
        else:
            self._path = [self._independence(otherwise=self._path[0])]
        self._step_from(self._path[-1])

    @property
    def is_young(self) -> bool:
        """Whether so little has been drawn that several times as much would still be cheap."""
        return self.sampler.sweeps < self._patience / 5

    def short_step(self, batch: Batch) -> Array:
        """A θ uphill from the batch's, within its reach; or else raise ``LeftTrustRegion``."""
        point = self._point(batch)
        if point.distance > _STRAYED or batch.autocorrelation_time > _FROZEN:
            raise LeftTrustRegion
        return batch.theta + self._trusted_step(point, 1.0)[0]

    def degeneracy(self) -> DegeneracyError:
        return DegeneracyError(
            "The model is degenerate: no parameters were found whose simulations stay near the "
            f"data. {self._culprits}{self._advice}"
        )

    @property
    def _advice(self) -> str:
        problem, parameters = self.problem, self.problem.parameters
        dependent = parameters.touching(problem.family.dependent)[parameters.free]
        terms = listing(np.array(parameters.free_names)[dependent])
        remedy = problem.family.remedy
        if parameters.is_curved:
            remedy += " An estimated decay can also drift off; try fixed=TRUE."
        if self._restraint and not self._restraint.is_settled:
            remedy += (
                " Even with the statistics held at the data, the coefficient of "
                f"{self._restraint.least_steady} did not settle, so a tapered model may have to do "
                "without that term."
            )
        return f"The dependence comes from {terms or 'the offsets'}. {remedy}"

    @property
    def _is_unpromising(self) -> bool:
        """A tapered model is the last resort, and so is given every chance."""
        restraint = self._restraint
        return not (restraint is None or restraint.is_settled or self.problem.family.taper)

    def watch(self, batch: Batch) -> None:
        """Raise ``DegeneracyError`` if these chains are slow because the data lie between modes."""
        sweeps, restraint, problem = self.sampler.sweeps, self._restraint, self.problem
        time = batch.autocorrelation_time * batch.thin
        if restraint is None or time < _SLOW:
            return
        if time > (_TOO_SLOW_UNSETTLED if self._is_unpromising else _TOO_SLOW):
            self._culprits = f"The chains take over {time:,.0f} sweeps to forget where they were. "
            raise self.degeneracy()
        if sweeps < self._sweeps_to_drag or problem.family.taper:
            return
        length = max(_MIN_DRAG, int(sweeps / _GROWTH_TO_DRAG))
        self._sweeps_to_drag = _GROWTH_TO_DRAG * 2 * length
        if ridge := restraint.ridge(np.diag(self._point(batch).information), length):
            raise DegeneracyError(
                "The model is degenerate: the data lie between two of its modes. At the "
                f"parameters that balance them, networks with {ridge.name} near "
                f"{ridge.elsewhere:,.0f} far outweigh those near the observed "
                f"{ridge.observed:,.0f}. {self._advice}"
            )

    def _start(self) -> None:
        may_restrain = self.sampler.is_thrifty and can_restrain(self.problem, self._initial)
        is_long = self.problem.family.sweep_size > _LONG_SWEEP
        point = None if may_restrain and is_long else self._visit(self._initial.theta)
        if may_restrain and (point is None or point.distance > _FAR):
            restraint = Restraint(self.problem, self._initial)
            # With counts, it can stray to parameters that give no distribution.
            with suppress(RunawayError):
                restraint.approach()
                self._restraint, self.sampler.thin = restraint, 1
                self._release(restraint)
                return
        if point is not None and self._finds_modes(point):
            point = self._visit(self._initial.theta)
        if point is None or point.distance > _HOPELESS:
            self.sampler.thin = 1
            point = self._independence(otherwise=point)
        self._path.append(point)

    def _release(self, restraint: Restraint) -> None:
        """Begin the walk where the restrained chain is in balance."""
        chains = self.sampler.chains
        chains.states, self._radius = [restraint.state] * len(chains), _FIRST_RADIUS
        self.sampler.use_control_variate = self._keeps_unthinned
        if (point := self._visit(restraint.theta)) is None or point.distance > _HOPELESS:
            self._escape(restraint)
        else:
            self._path = [point]

    def _escape(self, restraint: Restraint) -> None:
        """The chains have left the data. The balance may only have been found too roughly."""
        self._escapes += 1
        if self._escapes > (0 if self._is_unpromising else _MAX_ESCAPES):
            raise self.degeneracy()
        restraint.lengthen()
        self.sampler.thin = 1
        self._release(restraint)

    def _finds_modes(self, point: _Point) -> bool:
        """Chains that began in different modes would look stuck, unless they learn to jump."""
        eta = self.problem.parameters.natural(point.batch.theta)
        is_suspect = point.batch.autocorrelation_time > _MIXED or self._initial.has_modes
        return self.problem.family.can_jump and is_suspect and self.sampler.chains.find_modes(eta)

    def _independence(self, otherwise: _Point | None) -> _Point:
        """A continuous model may have no density there, and then needs another point."""
        self.sampler.chains.states = self.sampler.chains.starts
        point = self._visit(independent_fit(self.problem)) or otherwise
        if point is None:
            raise self.degeneracy()
        return point

    def _step_from(self, here: _Point) -> None:
        step, length = self._trusted_step(here, self._radius)
        self.sampler.chains.states = here.states
        there = self._visit(here.batch.theta + step)
        if self._restraint and (there is None or there.distance > _HOPELESS):
            self._escape(self._restraint)
            return
        slope = here.gradient @ step
        promised = slope - step @ here.information @ step / 2
        gained = -np.inf if there is None else _gain(here, there, step)
        # The margins of 0.25 and 0.5 allow for noise in the two gradients.
        if gained < promised / 4 - 0.25:
            self._radius = length / 3
        elif gained > promised * 0.6 and length > 0.9 * self._radius:
            self._radius *= 2
        if there is not None and gained > -0.5:
            self._path.append(there)
        elif self._radius < _MIN_RADIUS:
            self._retreat()

    def _trusted_step(self, here: _Point, radius: float) -> tuple[Array, float]:
        """The best step within the radius, and its length."""
        curvature = here.information + self._floor
        newton = damped_cholesky(here.information + 1e-9 * curvature).solve(here.gradient)
        if (length := float(np.sqrt(newton @ curvature @ newton))) <= radius:
            return newton, length
        curvatures, axes = eigh(here.information, curvature)
        curvatures, pulls = np.maximum(curvatures, 1e-9), axes.T @ here.gradient

        def excess(damping: float) -> float:
            return float(np.linalg.norm(pulls / (curvatures + damping))) - radius

        most = 2 * np.linalg.norm(pulls) / radius
        damping = brentq(excess, 0.0, most) if excess(0.0) > 0 else 0.0
        return axes @ (pulls / (curvatures + damping)), excess(damping) + radius

    def _visit(self, theta: Array) -> _Point | None:
        """Simulate at θ; None if a chain runs away."""
        problem = self.problem
        self._steps += 1
        if self._steps > _MAX_STEPS or self.sampler.is_stuck:
            raise self.degeneracy()
        try:
            batch = self.sampler.draw(theta, self._size)
        except RunawayError as runaway:
            self._culprits, self.sampler.use_control_variate = f"{runaway} ", False
            problem.record("runaway", theta, distance=np.inf)
            return None
        point = self._point(batch)
        self.sampler.use_control_variate = self._keeps_unthinned and point.distance < _FIRST_RADIUS
        if point.distance < _STRAYED and batch.autocorrelation_time < _MIXED:
            problem.remember(problem.n_obs * point.information)
        facts = {"distance": point.distance, "draws": self._size, "thin": batch.thin}
        problem.record("approach", theta, 0.0, point.distance * problem.n_obs**0.5, **facts)
        self.watch(batch)

        misses = np.abs(point.gradient) > 3 * np.sqrt(np.diag(point.information))
        if misses.any():
            missed = listing(np.array(problem.parameters.free_names)[misses])
            self._culprits = f"The last ones missed the observed {missed}. "
        # Far from the data, even a poorly mixed batch points the right way.
        if point.distance < 5.0 or batch.autocorrelation_time < 5.0:
            self.sampler.adapt(batch)
        return point

    def _point(self, batch: Batch) -> _Point:
        problem, parameters, n = self.problem, self.problem.parameters, self.problem.n_obs
        theta = batch.theta
        gradient = problem.target(pooled_likelihood(problem, [(1.0, batch)])).evaluate(theta)[1] / n
        covariance = batch.model.covariance(parameters.natural(theta))
        information = (
            parameters.information_in_theta(theta, covariance) + np.diag(problem.penalty) / n
        )
        squared = gradient @ damped_cholesky(information + 1e-3 * self._floor).solve(gradient)
        return _Point(
            batch=batch,
            gradient=gradient,
            information=information,
            distance=float(np.sqrt(np.maximum(squared - len(theta) / self._size, 0.0))),
            states=self.sampler.chains.states,
        )
