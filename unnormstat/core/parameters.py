"""The map from the free parameters θ to the natural parameters η."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import quoted

# Log-odds that stand in for infinity: exp(-1000) is exactly zero, and 0 × 1000 is not NaN.
_CERTAIN = 1000.0


@dataclass(frozen=True)
class Curve:
    """A coefficient and the decay that follows it, which together weight several statistics."""

    coefficient: int
    statistics: slice
    #: From the decay to each statistic's weight, and that weight's derivative.
    weights: Callable[[float], tuple[Array, Array]]


@dataclass(frozen=True)
class Parameters:
    """All of a model's parameters, of which the free ones make up θ.

    Parameters outside any curve pair off, in order, with the statistics outside any curve.
    """

    names: list[str]
    #: A fixed parameter's value, or a free one's starting value.
    values: Array
    free: Array
    penalized: Array
    #: The smallest step that each statistic can take.
    units: Array
    curves: tuple[Curve, ...] = ()

    @classmethod
    def plain(cls, names: list[str], penalized: Array) -> "Parameters":
        p = len(names)
        return cls(names, np.zeros(p), np.ones(p, bool), np.asarray(penalized, bool), np.ones(p))

    @cached_property
    def statistic(self) -> Array:
        """The statistic that each parameter multiplies; -1 for those of a curve."""
        in_curve, curved = np.zeros(len(self.names), bool), np.zeros(len(self.units), bool)
        for curve in self.curves:
            in_curve[curve.coefficient : curve.coefficient + 2] = True
            curved[curve.statistics] = True
        statistic = np.full(len(self.names), -1)
        statistic[~in_curve] = np.flatnonzero(~curved)
        return statistic

    @cached_property
    def is_decay(self) -> Array:
        return np.isin(np.arange(len(self.names)), [c.coefficient + 1 for c in self.curves])

    def touching(self, statistics: Array) -> Array:
        """Marks the parameters that weight a marked statistic."""
        marked = statistics[self.statistic]
        for curve in self.curves:
            marked[curve.coefficient : curve.coefficient + 2] = statistics[curve.statistics].any()
        return marked

    @property
    def free_units(self) -> Array:
        """The smallest step of each free parameter's statistic."""
        return np.where(self.statistic >= 0, self.units[self.statistic], 1.0)[self.free]

    @property
    def free_names(self) -> list[str]:
        return [name for name, free in zip(self.names, self.free, strict=True) if free]

    @property
    def start(self) -> Array:
        return self.values[self.free]

    def fixing(self, which: Array, values: Array) -> "Parameters":
        """A copy with the parameters marked in ``which`` held at their entries of ``values``."""
        return replace(self, values=np.where(which, values, self.values), free=self.free & ~which)

    def aligned(self, params: Any, option: str) -> Array:
        """A value for each parameter, matched by name where there are names."""
        names = self.names
        if isinstance(params, pd.Series | Mapping):
            given = dict(params.items())
            absent, unknown = [n for n in names if n not in given], given.keys() - set(names)
            if absent or unknown:
                faults = [f"lacks {quoted(absent)}"] * bool(absent)
                faults += [f"has the unknown {quoted(sorted(unknown, key=str))}"] * bool(unknown)
                raise ValueError(f"{option} {' and '.join(faults)}. See the model's param_names.")
            params = [given[name] for name in names]
        values = np.array(params, dtype=float, ndmin=1)
        if values.shape != (len(names),) or np.isnan(values).any():
            raise ValueError(f"{option} needs a number for each of {quoted(names)}.")
        if (is_bad := self.is_decay & ~((values >= 0) & np.isfinite(values))).any():
            raise ValueError(f"{quoted(np.array(names)[is_bad])} must be finite and at least 0.")
        return values

    def full(self, theta: Array) -> Array:
        """Every parameter, fixed ones included."""
        values = self.values.copy()
        values[self.free] = theta
        return values

    def natural(self, theta: Array) -> Array:
        return self.natural_from_full(self.full(theta))

    def natural_from_full(self, values: Array) -> Array:
        eta, plain = np.zeros(len(self.units)), self.statistic >= 0
        eta[self.statistic[plain]] = values[plain]
        for curve in self.curves:
            coefficient, decay = values[curve.coefficient : curve.coefficient + 2]
            eta[curve.statistics] = coefficient * curve.weights(decay)[0]
        return np.where(np.isinf(eta), np.sign(eta) * _CERTAIN / self.units, eta)

    def jacobian(self, theta: Array) -> Array:
        """dη/dθ, with a row for each statistic."""
        values, plain = self.full(theta), self.statistic >= 0
        jacobian = np.zeros((len(self.units), len(self.names)))
        jacobian[self.statistic[plain], np.flatnonzero(plain)] = 1.0
        for curve in self.curves:
            weights, slopes = curve.weights(values[curve.coefficient + 1])
            jacobian[curve.statistics, curve.coefficient] = weights
            jacobian[curve.statistics, curve.coefficient + 1] = values[curve.coefficient] * slopes
        return jacobian[:, self.free]

    def pull(self, theta: Array, gradients: Array) -> Array:
        """Turn gradients in η, along the last axis, into gradients in θ."""
        if self.curves:
            return gradients @ self.jacobian(theta)
        return gradients if self.free.all() else gradients[..., self.free]

    def pull_matrix(self, theta: Array, matrix: Array) -> Array:
        """Turn a symmetric information matrix in η into one in θ."""
        return self.pull(theta, self.pull(theta, matrix).T)
