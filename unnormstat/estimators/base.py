"""What an estimator is, and what every one of them gets without asking."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import is_silenced
from unnormstat.core.family import Family, Sample, States, Unsupported
from unnormstat.core.frames import named_values
from unnormstat.core.objectives import SumOverObservations
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.checks import collinearity_warnings, with_moments_checked
from unnormstat.inference.covariance import Scores, equation_uncertainty, has_many_observations
from unnormstat.inference.existence import fix_extremes, warn_of_infinite, within_bounds
from unnormstat.inference.initial import solve_from_zero
from unnormstat.inference.partition import require_distribution
from unnormstat.inference.sandwich import ROBUST


@dataclass(frozen=True)
class Estimator(ABC):
    """A way to estimate θ. A subclass is a frozen dataclass, whose fields are its options.

    An instance goes wherever a method is named: in ``fit``, ``compare`` and ``study``. Most new
    estimators maximise something, and should subclass ``MEstimator``. Any other writes
    ``fit(problem)``, and may write ``check(family)`` to refuse a model before any work.

    Attributes
    ----------
    name : str
        The result's ``method``. By default it is the class's name, in lower case.
    title : str
        The heading of a summary. By default it is the class's name.
    takes_missing : bool
        Whether it can fit data with unobserved values.

    Examples
    --------
    >>> import unnormstat as us
    >>> isinstance(us.estimators.CD(sweeps=1), us.estimators.Estimator)
    True
    """

    name: ClassVar[str]
    title: ClassVar[str]
    takes_missing: ClassVar[bool] = False
    #: Whether it maximises the likelihood, so that likelihood ratios mean what they should.
    is_mle: ClassVar[bool] = False
    #: Whether it sets some coefficients to exactly zero.
    selects: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        cls.title = vars(cls).get("title", cls.__name__)

    @abstractmethod
    def fit(self, problem: Problem) -> Estimate:
        """The free parameters, with their covariance."""

    def check(self, family: Family) -> None:  # noqa: B027
        """Raise ``Unsupported`` if the method does not suit the model."""

    @property
    def matches_moments(self) -> bool:
        """Whether the fit itself compares the model's means of T with the data."""
        return self.is_mle

    @property
    def scores_parts(self) -> bool:
        """Whether it has a score for each part of one observation, as each network of a list."""
        return True

    @property
    def weighs_parts(self) -> bool:
        """Whether it gives each such part its sampling weight."""
        return self.is_mle or isinstance(self, MEstimator | Function)

    @property
    def is_own(self) -> bool:
        """Whether it is the user's, and so cannot be built again from its name."""
        return not type(self).__module__.startswith("unnormstat.")

    @property
    def options(self) -> dict[str, Any]:
        """Those that a saved fit must keep."""
        given = [] if self.is_own else [(x, getattr(self, x.name)) for x in fields(self)]
        return {x.name: value for x, value in given if not _is_default(value, x.default)}

    def chosen_for(self, problem: Problem) -> "Estimator":
        """The estimator that will run, once it is known to suit the problem."""
        family = problem.family
        if family.unobserved and not self.takes_missing:
            raise Unsupported("some of the data are unobserved")
        if family.has_targets and not self.is_mle:
            raise Unsupported("it needs an observed network, and there are only target_stats")
        has_parts = family.n_replicates != len(family.data)
        if problem.cov_type in ROBUST and has_parts and not self.scores_parts:
            raise Unsupported(
                f"it has no score for each replicate, for cov_type={problem.cov_type!r}"
            )
        if family.has_sampling_weights and has_parts and not self.weighs_parts:
            raise Unsupported("it cannot give sampling weights to rows that have covariates")
        self.check(family)
        return self

    def estimate(self, problem: Problem) -> Estimate:
        """``fit``, with infinite coefficients held beforehand and the answer checked afterwards."""
        asked, problem = problem.parameters, fix_extremes(problem)
        estimate = within_bounds(problem, self.fit)
        if estimate.converged:
            require_distribution(problem, estimate)
        if self._needs_moment_check(problem, estimate):
            estimate = with_moments_checked(problem, estimate)
        estimate.parameters = estimate.parameters or problem.parameters
        warn_of_infinite(asked, estimate.parameters)
        estimate.warnings += collinearity_warnings(problem, estimate)
        return estimate

    def _needs_moment_check(self, problem: Problem, estimate: Estimate) -> bool:
        """Whether nothing in this fit has yet compared the model's simulations with the data."""
        if self.matches_moments or problem.family.is_independent() or not estimate.converged:
            return False
        if is_silenced():  # as in a replicate, whose warnings nobody reads
            return False
        # With few observations, simulations cost as much as the errors that the user has declined.
        is_declined = estimate.cov_type == "none" and not has_many_observations(problem)
        return estimate.cov_type not in ("simulated", "unavailable") and not is_declined


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


class MEstimator(Estimator):
    """An estimator that maximises a concave sum over the observations. Write ``objective``.

    It then gets the checks that an estimate exists, offsets and curved terms, ``ridge``, every
    ``cov_type``, ``compare``, ``study``, ``bootstrap`` and saving.

    Examples
    --------
    Minimum probability flow minimises Σ exp(−m/2), where the margin m is the log-odds of a site's
    value given the other sites.

    >>> import numpy as np
    >>> import unnormstat as us
    >>> def minus_flow(margin):
    ...     flow = np.exp(-margin / 2)
    ...     return -flow, flow / 2, -flow / 4
    >>> class MPF(us.estimators.MEstimator):
    ...     def objective(self, family, sample):
    ...         return family.change_statistics(sample).objective(minus_flow)
    >>> print(us.PairwiseIsing(us.datasets.lsat()).fit(MPF(), seed=1).params["J[Q1,Q2]"].round(2))
    0.45
    """

    @abstractmethod
    def objective(self, family: Family, sample: Sample) -> SumOverObservations:
        """What to maximise on the data, or on a sample simulated for the standard errors."""

    def fit(self, problem: Problem) -> Estimate:
        family, parameters = problem.family, problem.parameters
        objective = self.objective(family, family.sample)
        theta = solve_from_zero(problem, objective, self.criterion, self.name)
        eta = parameters.natural(theta)

        def scores(of: SumOverObservations, each: Array) -> Scores:
            sensitivity = parameters.information_in_theta(theta, of.information(eta))
            return Scores(parameters.vjp(theta, each), sensitivity)

        def on_data() -> Scores:
            each = objective.replicate_scores(eta)
            found, bend = scores(objective, each), parameters.bend(theta, each.sum(axis=0))
            return replace(found, sensitivity=found.sensitivity - bend)

        def on_simulated(states: States, _: Array) -> Scores:
            simulated = self.objective(family, Sample(states)).covering(eta)
            return scores(simulated, simulated.scores(eta))

        return equation_uncertainty(problem, theta, on_data, on_simulated).estimate(theta)

    #: What messages call the objective.
    criterion: ClassVar[str] = "objective"


@dataclass(frozen=True)
class Function(Estimator):
    """A user's ``f(model, rng)``, which returns the parameters, or them and their covariance."""

    function: Callable[[Any, np.random.Generator], Any]

    # It is handed the model with its gaps, and whatever it calls there refuses them if it must.
    takes_missing = True

    def __post_init__(self) -> None:
        name = getattr(self.function, "__name__", "function").strip("<>")
        vars(self).update(name=name, title=name)

    @property
    def is_own(self) -> bool:
        return True

    def chosen_for(self, problem: Problem) -> Estimator:
        if problem.ridge or problem.start is not None or problem.cov_type not in ("auto", "none"):
            raise ValueError(
                f"ridge, start_params and cov_type do not reach the function {self.name!r}. Leave "
                "them out, or subclass unnormstat.estimators.MEstimator, which takes them all."
            )
        return super().chosen_for(problem)

    def estimate(self, problem: Problem) -> Estimate:
        estimate = self.fit(problem)
        require_distribution(problem, estimate)
        return estimate

    def fit(self, problem: Problem) -> Estimate:
        given, covariance = self.function(problem.as_model(), problem.run.generator()), None
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]) == 2:
            given, covariance = given
        asked = problem.parameters
        params = asked.aligned(given, f"What {self.name!r} returned")
        if (params != asked.values)[~asked.free].any():
            raise ValueError(f"{self.name!r} must return each offset at the value that is fixed.")
        parameters = asked.fixing(np.isinf(params), params)
        theta, free = params[parameters.free], parameters.free
        problem.history.append((params, {"stage": self.name}))
        if covariance is None or problem.cov_type == "none":
            return Estimate(theta, None, "none", parameters=parameters)
        order = list(named_values(given, self.name) or asked.names)
        covariance = self._matrix(covariance, order).loc[asked.names, asked.names].to_numpy()
        covariance = covariance[np.ix_(free, free)]
        if (np.diag(covariance) < 0).any():
            raise ValueError(f"The covariance that {self.name!r} returned has a negative variance.")
        return Estimate(theta, covariance, "own", parameters=parameters)

    def _matrix(self, covariance: Any, names: list[str]) -> pd.DataFrame:
        """An unlabelled axis follows the other, or else the ``names`` of the estimates."""
        if np.shape(covariance) != (len(names),) * 2:
            raise ValueError(
                f"The covariance that {self.name!r} returned has the shape {np.shape(covariance)}, "
                f"but the model has {len(names)} parameters."
            )
        axes = covariance.axes if isinstance(covariance, pd.DataFrame) else []
        axes = [axis for axis in axes if set(axis) == set(names)] or [names]
        return pd.DataFrame(np.array(covariance, float), axes[0], axes[-1])
