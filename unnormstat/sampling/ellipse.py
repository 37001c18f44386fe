"""A centre and a covariance: the rough shape of continuous data, or of a chain's draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, ndtri

from unnormstat.core.arrays import Array

#: The degrees of freedom of the heavy-tailed t distribution that has an ellipse's shape.
DEGREES = 4


@dataclass(frozen=True)
class Ellipse:
    centre: Array
    #: The lower Cholesky factor of the covariance.
    root: Array

    @classmethod
    def around(cls, points: Array, weights: Array | None = None) -> "Ellipse":
        """The points' mean and covariance, made definite if they are too few or constant."""
        n, d = points.shape
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        centre = np.average(points, axis=0, weights=weights)
        spread = np.sqrt(np.average((points - centre) ** 2, axis=0, weights=weights))
        is_constant = spread <= 1e-14 * np.abs(centre)
        spread[is_constant] = 1.0
        standard = (points - centre) / spread
        correlation = standard.T * shares @ standard * (1 - 1e-10 if n > 2 * d else 0.0)
        np.fill_diagonal(correlation, 1.0)
        return cls(centre, spread[:, None] * np.linalg.cholesky(correlation))

    @cached_property
    def inverse_root(self) -> Array:
        return np.ascontiguousarray(np.tril(np.linalg.inv(self.root)))

    @cached_property
    def spread(self) -> Array:
        """Each coordinate's standard deviation."""
        return np.linalg.norm(self.root, axis=1)

    def standardize(self, points: Array) -> Array:
        return (points - self.centre) @ self.inverse_root.T

    def place(self, standard: Array) -> Array:
        """The inverse of ``standardize``."""
        return self.centre + standard @ self.root.T

    def given(self, point: Array, free: Array) -> "Ellipse":
        """The normal law of the coordinates ``free``, given the others of ``point``."""
        order = np.r_[np.setdiff1d(np.arange(len(point)), free), free]
        root, k = np.linalg.cholesky(self.root[order] @ self.root[order].T), -len(free)
        known = np.linalg.solve(root[:k, :k], (point - self.centre)[order[:k]])
        return Ellipse(self.centre[free] + root[k:, :k] @ known, root[k:, k:].copy())

    def t_log_density(self, points: Array) -> Array:
        d, distances = len(self.centre), (self.standardize(points) ** 2).sum(axis=-1)
        constant = gammaln((DEGREES + d) / 2) - gammaln(DEGREES / 2)
        constant -= d / 2 * np.log(DEGREES * np.pi) + np.log(np.diag(self.root)).sum()
        return constant - (DEGREES + d) / 2 * np.log1p(distances / DEGREES)

    def t_points(self, uniforms: Array) -> Array:
        """Draws from the t distribution, from rows of d + 2 uniforms."""
        chi_squared = -2 * np.log(uniforms[:, -2:]).sum(axis=1, keepdims=True)
        return self.place(ndtri(uniforms[:, :-2]) * np.sqrt(DEGREES / chi_squared))
