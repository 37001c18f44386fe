"""What goes into an estimator, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family
from unnormstat.core.linalg import Cholesky, Singular
from unnormstat.core.objectives import Objective
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run
from unnormstat.core.solver import Target, maximize

# Beyond this many parameters, one more inverse is no longer almost free.
_MAX_REMEMBERED = 2000


@dataclass(frozen=True)
class Problem:
    """A family and its data, with the settings of one fit."""

    family: Family
    parameters: Parameters
    run: Run
    #: The user's starting value of θ, if any.
    start: Array | None = None
    mc_tol: float = 0.03
    #: Whether ``mc_tol`` is only the default, which a fit may relax where it is dear to meet.
    may_relax: bool = False
    cov_type: str = "auto"
    #: For cluster errors, each replicate's cluster; for HAC errors, its place in the series.
    groups: Array | None = None
    #: The checked ``cov_kwds`` of ``fit``.
    cov_kwds: dict[str, Any] = field(default_factory=dict)
    ridge: float = 0.0
    #: The iterates so far: all parameters, and what else is known about each.
    history: list[tuple[Array, dict[str, Any]]] = field(default_factory=list)
    #: The latest curvature of any of the fit's objectives, under the names of its parameters.
    curvature: dict[tuple[str, ...], Array] = field(default_factory=dict)
    #: Builds the model as its user knows it, for an estimator that is the user's own function.
    as_model: Callable[[], object] = object

    @property
    def n_obs(self) -> int:
        return self.family.n_obs

    @property
    def total(self) -> Array:
        """The T that a likelihood fit must match, less the part of incomplete observations."""
        return self.family.complete_total

    def holding(self, which: Array, values: Array) -> "Problem":
        """The problem with the parameters marked in ``which`` held at these values."""
        start = None if self.start is None else self.start[~which[self.parameters.free]]
        return replace(self, parameters=self.parameters.fixing(which, values), start=start)

    @property
    def penalty(self) -> Array:
        return self.ridge * self.parameters.penalized[self.parameters.free]

    def target(self, objective: Objective) -> Target:
        return Target(objective, self.parameters, self.penalty)

    def maximize(
        self, objective: Objective, theta: Array, stage: str | None = None, *, rough: bool = False
    ) -> Array:
        """Maximise from ``theta``. If a ``stage`` is named, the steps go into the history."""

        def on_step(current: Array) -> None:
            if stage:
                self.record(stage, current)
            self.run.check()

        while True:
            found = maximize(self.target(objective), theta, on_step, rough, self.remember)
            # A wider sum starts afresh, as its new terms may swamp the rest at ``found``.
            if not objective.widen(self.parameters.natural(found)):
                return found

    def remember(self, information: Array) -> None:
        """Keep an objective's curvature in θ, penalty included, for ``rough_covariance``."""
        if len(information) <= _MAX_REMEMBERED:
            self.curvature.clear()
            self.curvature[tuple(self.parameters.free_names)] = information

    def rough_covariance(self, parameters: Parameters) -> Array | None:
        """The inverse of that curvature, if it is of these free parameters and has one."""
        information = self.curvature.get(tuple(parameters.free_names))
        try:
            return None if information is None else Cholesky(information).inverse()
        except Singular:
            return None

    def record(
        self, stage: str, theta: Array, done: float = 0.0, away: float = 0.0, **details: Any
    ) -> None:
        """Keep an iterate, which is thought to be ``away`` standard errors from the answer."""
        self.history.append((self.parameters.full(theta), {"stage": stage, **details}))
        shown = f"{away:.0f}" if away >= 10 else f"{away:.2g}"
        self.run.report(f"{stage}, about {shown} standard errors away" if away else stage, done)


class Freedom(NamedTuple):
    """The degrees of freedom of a covariance that is estimated from the spread of scores."""

    #: Of the t distribution for one coefficient; infinite where the normal will do.
    single: float = np.inf
    #: Of the whole matrix, for a joint test.
    joint: float = np.inf


@dataclass
class Estimate:
    """The free parameters and their uncertainty."""

    theta: Array
    #: Includes the Monte Carlo variance. None when there are no valid errors, and NaN for a
    #: coefficient that has none.
    covariance: Array | None
    cov_type: str
    mcse: Array | float = 0.0
    converged: bool = True
    #: Shown in the summary, and raised as warnings.
    warnings: list[str] = field(default_factory=list)
    #: Settings and by-products worth showing in the summary.
    details: dict[str, Any] = field(default_factory=dict)
    #: The map that ``theta`` belongs to, if the fit held more parameters than it was asked to.
    parameters: Parameters | None = None
    freedom: Freedom = field(default_factory=Freedom)


def effort_needed(mcse: Array, se: Array, mc_tol: float) -> float:
    """By what factor the sampling must grow for every Monte Carlo error to meet ``mc_tol``."""
    return float(np.max(mcse / se) / mc_tol) ** 2
