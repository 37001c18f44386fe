"""A user's statistics on real or positive data: the pilot, and checks on their derivatives."""

from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, RunawayError
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.objectives import Likelihood, LogSumExp, Objective
from unnormstat.core.user_function import shown
from unnormstat.inference.importance import log_weights
from unnormstat.sampling.continuous import ContinuousFamily
from unnormstat.sampling.derivatives import ScoreMatching, numerical_derivatives, rough_statistics

# Up to this many columns, a few thousand weighted points stand in well for the whole density.
_FEW_COLUMNS = 2
_PILOT_POINTS = 2000


class CustomContinuousFamily(ContinuousFamily):
    def pilot_objective(self) -> Objective:
        return self._pilot

    @cached_property
    def _pilot(self) -> Objective:
        """Score matching, unless it fails or a rough likelihood, which sees modes, is as cheap."""
        if self.dimension > _FEW_COLUMNS:
            objective = ScoreMatching(self, self.data, self._natural_scale).weighted(self.weights)
            if self._is_usable(objective):
                return objective
        size = (_PILOT_POINTS * self.dimension + 20 * len(self.dependent), self.dimension + 2)
        points = self.outline.t_points(np.random.default_rng(0).random(size))
        statistics, offsets = log_weights(self, points, [self.outline])
        # The few points that lie very far out would only make the solver's steps tiny.
        is_near = (self.outline.standardize(points) ** 2).mean(axis=1) < max(64, len(self.data))
        is_near &= np.isfinite(offsets)
        normalizer = LogSumExp(self.rows(statistics[is_near]), offsets=offsets[is_near])
        return Likelihood(self.complete_total, [(float(self.n_obs), normalizer)])

    def _natural_scale(self, states: Array) -> Array:
        """A b(x) under which the curvature of score matching is near the information."""
        scale = np.broadcast_to(self.outline.root, (len(states), *self.outline.root.shape))
        return states[:, :, None] * scale if self.is_positive else scale

    def _is_usable(self, objective: ScoreMatching) -> bool:
        p = self.statistics.main.size
        eta = (np.arange(len(self.dependent)) >= p) * 1.0
        try:
            curvature = Cholesky(objective.information(eta)[:p, :p])
            eta[:p] = curvature.solve(objective.evaluate(eta)[1][:p])
            self.require_normalizable(eta)
        except (Singular, RunawayError):
            return False
        return not rough_statistics(self).any()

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
