"""A user's statistics on continuous data: the initial estimate, and checks on their derivatives."""

from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, RunawayError
from unnormstat.core.family import LogPartition
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.objectives import Likelihood, LogSumExp, Objective
from unnormstat.core.run import Run
from unnormstat.core.user_function import shown
from unnormstat.inference.importance import continuous_log_partition, log_weights
from unnormstat.inputs.weights import RepeatedRows
from unnormstat.mcmc.continuous.derivatives import (
    ScoreMatching,
    numerical_derivatives,
    rough_statistics,
)
from unnormstat.mcmc.continuous.family import ContinuousFamily
from unnormstat.mcmc.continuous.peaks import Ellipse, landmarks

# Up to this many columns, a few thousand weighted points stand in well for the whole density.
_FEW_COLUMNS = 2
_INITIAL_POINTS = 4000
# The widths, as shares of the data's, at which the initial estimate looks for small modes.
_LOCAL_WIDTHS = 0.3, 0.03


class CustomContinuousFamily(RepeatedRows, ContinuousFamily):
    def log_partition(self, eta: Array, tol: float, run: Run) -> LogPartition:
        return continuous_log_partition(self, eta, tol, run)

    def initial_objective(self) -> Objective:
        return self._initial

    @cached_property
    def _initial(self) -> Objective:
        """Score matching, which is blind to the weights of modes, or else a rough likelihood."""
        if self.dimension > _FEW_COLUMNS:
            objective = ScoreMatching(self, self.data, self._natural_scale).weighted(self.weights)
            if (eta := self._usable_maximum(objective)) is not None:
                if peaks := self.peaks(eta):
                    normalizer = self._rough_normalizer([self.outline, *peaks])
                    if 1 / (normalizer.shares(eta) ** 2).sum() > 100 + len(eta):
                        return Likelihood(self.complete_total, [(float(self.n_obs), normalizer)])
                return objective
        normalizer = self._rough_normalizer(self._initial_shapes())
        return Likelihood(self.complete_total, [(float(self.n_obs), normalizer)])

    def _rough_normalizer(self, shapes: list[Ellipse]) -> LogSumExp:
        """log Z by importance sampling from t distributions of these shapes."""
        rng = np.random.default_rng(0)
        each = (_INITIAL_POINTS * self.dimension + 20 * len(self.dependent)) // len(shapes)
        points = np.vstack([s.t_points(rng.random((each, self.dimension + 2))) for s in shapes])
        statistics, offsets = log_weights(self, points, shapes)
        # The few points that lie very far out would only make the solver's steps tiny.
        is_near = (self.outline.standardize(points) ** 2).mean(axis=1) < max(64, len(self.data))
        is_near &= np.isfinite(offsets)
        return LogSumExp(self.rows(statistics[is_near]), offsets=offsets[is_near])

    def _initial_shapes(self) -> list[Ellipse]:
        """Half are the data's outline, and half are narrow ones at points that lie far apart."""
        outline = self.outline
        local = [
            Ellipse(centre, width * outline.root)
            for centre in landmarks(self.points(self.data), outline)
            for width in _LOCAL_WIDTHS
        ]
        return [outline] * len(local) + local

    def _natural_scale(self, states: Array) -> Array:
        """A b(x) under which the curvature of score matching is near the information."""
        spread = self.outline if self.support.edges else self.shape
        return self.support.diffusion(states)[:, :, None] * spread.root

    def _usable_maximum(self, objective: ScoreMatching) -> Array | None:
        p = self.statistics.main.size
        eta = np.where(np.arange(len(self.dependent)) < p, 0.0, 1.0)  # the base measure's is 1
        try:
            curvature = Cholesky(objective.information(eta)[:p, :p])
            eta[:p] = curvature.solve(objective.evaluate(eta)[1][:p])
            self.require_normalizable(eta)
            self.peaks(eta)  # it must also be possible to sample
        except (Singular, RunawayError):
            return None
        return None if rough_statistics(self).any() else eta

    def check_derivatives(self) -> None:
        """Hold the user's ``gradient`` and ``laplacian`` to numerical ones, at some of the data."""
        states, main = self.data[:: 1 + len(self.data) // 20], self.statistics.main
        jacobian, laplacian = numerical_derivatives(main, self, states)
        steepness = (np.abs(jacobian) / self.shape.spread).max(axis=(0, 2))
        checks = [(self.gradient, jacobian, 0.0), (self.laplacian, laplacian, steepness)]
        for function, wanted, floor in checks:
            if function is None:
                continue
            needed = wanted.shape[1:]
            if np.squeeze(np.empty(function.shape)).shape != np.squeeze(wanted[0]).shape:
                raise DataError(
                    f"{function.name} must return shape {needed}, not {function.shape}."
                )
            found = function(states).reshape(wanted.shape)
            is_wrong = np.abs(found - wanted) > 1e-3 * (np.abs(wanted).max(axis=0) + floor) + 1e-9
            if is_wrong.any():
                row, k = np.argwhere(is_wrong)[0][:2]
                raise DataError(
                    f"{function.name} disagrees with statistics: at x = {shown(states[row])}, its "
                    f"entry {k} is {shown(found[row, k])}, not {shown(wanted[row, k])}. Correct "
                    "it, or leave it out to have derivatives taken numerically."
                )
