"""A control variate for the Newton step of maximum likelihood.

The pseudo-likelihood score U has mean zero under the model. With H its information, H⁻¹U follows
I⁻¹T closely, so regressing one on the other removes most of the step's Monte Carlo noise and adds
no bias. It follows least well along the model's *collective* directions, where I is far larger
than H, so each of those gets a slope of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from unnormstat.core.arrays import Array
from unnormstat.core.linalg import Cholesky

_DIRECTIONS, _POWER_STEPS = 24, 4


@dataclass(frozen=True)
class Control:
    information: Array
    inverse: Array
    pseudo: Cholesky
    #: A row for each collective direction in θ, a standard error long; and I times each.
    directions: Array
    duals: Array

    @classmethod
    def of(cls, information: Array, pseudo: Cholesky) -> "Control":
        """Find the leading eigenvectors of H⁻¹I by subspace iteration. May raise ``Singular``."""
        inverse = Cholesky(information).inverse(overwrite=True)
        p, scale = len(information), np.sqrt(np.diag(information))
        basis = np.random.default_rng(0).normal(size=(min(p, _DIRECTIONS), p)) / scale
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr((pseudo.solve(basis @ information) * scale).T)[0].T / scale
        duals = basis @ information
        axes = linalg.eigh(duals @ pseudo.solve(duals).T, duals @ basis.T)[1].T
        return cls(information, inverse, pseudo, axes @ basis, axes @ duals)

    @property
    def se(self) -> Array:
        return np.sqrt(np.diag(self.inverse))

    def step(self, gradient: Array, noise: Array, scores: Array) -> tuple[Array, Array]:
        """The Newton step, and rows R such that R'R is its Monte Carlo variance.

        ``noise`` is such rows for the gradient. The first of them come from blocks of the model's
        draws, and ``scores`` has the sum of U over each of those blocks.
        """
        controls, blocks = self.pseudo.solve(scores), len(scores)
        along = controls @ self.duals.T
        rest = controls - along @ self.directions
        along_spread, rest_spread = along - along.mean(axis=0), rest - rest.mean(axis=0)

        slopes = (noise[:blocks] @ self.directions.T * along_spread).sum(axis=0)
        slopes /= (along_spread**2).sum(axis=0) + 1e-300
        rest_slope = 0.0
        if len(self.directions) < len(gradient):
            size = np.vdot(rest_spread @ self.information, rest_spread)
            rest_slope = float(np.vdot(noise[:blocks], rest_spread) / (size + 1e-300))

        corrections = slopes * along @ self.directions + rest_slope * rest
        errors = noise @ self.inverse
        errors[:blocks] -= corrections - corrections.mean(axis=0)
        return self.inverse @ gradient + corrections.sum(axis=0), errors
