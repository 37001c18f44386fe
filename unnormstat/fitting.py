"""Everything that a fit found, as plain data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, EstimationError, NoEstimateError
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.version import VERSION
from unnormstat.spec import FittedModel


@dataclass
class Record:
    method: str
    #: Every parameter; ``free`` marks those that were estimated and are finite.
    params: Array
    free: Array
    #: Of the free parameters.
    covariance: Array | None
    mcse: Array
    cov_type: str
    converged: bool
    cautions: list[str]
    details: dict[str, Any]
    history: pd.DataFrame
    #: Options for ``fit`` that repeat this one, seed included.
    settings: dict[str, Any]
    seconds: float
    version: str = VERSION
    #: The log-likelihood and its Monte Carlo error, once they are known.
    log_likelihood: tuple[float, float] | None = None
    #: What the model said of its data, kept by a saved fit: a model rebuilt from clean data
    #: cannot know that weights were ignored.
    facts: dict[str, Any] | None = None
    notes: list[str] | None = None
    #: The fields of ``Freedom``.
    freedom: tuple[float, float] = (np.inf, np.inf)

    @property
    def estimator(self) -> dict[str, Any]:
        """The options of ``fit`` that give this estimator on other data, without errors."""
        left_out = ("seed", "cov_kwds", "use_t")
        options = {name: value for name, value in self.settings.items() if name not in left_out}
        return options | {"method": self.method, "cov_type": "none"}

    @property
    def has_valid_errors(self) -> bool:
        return self.covariance is not None and self.converged and self.cov_type != "rough"

    @property
    def has_dependent_rows(self) -> bool:
        return self.settings.get("cov_type") in ("cluster", "hac")

    def described(self, model: FittedModel) -> "Record":
        """This record with its ``facts`` and ``notes``."""
        notes = [*model._notes(), *model._data_notes] if self.notes is None else self.notes
        return replace(self, facts=(self.facts or {}) | model._describe(), notes=notes)


def history_table(problem: Problem) -> pd.DataFrame:
    names = problem.parameters.names
    values = np.reshape([values for values, _ in problem.history], (-1, len(names)))
    facts = pd.DataFrame([facts for _, facts in problem.history])
    return pd.concat([facts, pd.DataFrame(values, columns=names)], axis=1).rename_axis("step")


def record_fit(
    problem: Problem, estimate: Estimate, method: str, options: dict[str, Any]
) -> Record:
    settings = {
        "seed": problem.run.seed,
        "mc_tol": problem.mc_tol,
        "cov_type": problem.cov_type,
        "ridge": problem.ridge,
    }
    if problem.cov_kwds:
        settings["cov_kwds"] = problem.cov_kwds
    if np.isfinite(estimate.freedom.single):
        settings["use_t"] = True
    parameters = estimate.parameters or problem.parameters
    return Record(
        method=method,
        params=parameters.full(estimate.theta),
        free=parameters.free,
        covariance=estimate.covariance,
        mcse=np.full(len(estimate.theta), estimate.mcse),
        cov_type=estimate.cov_type,
        converged=estimate.converged,
        cautions=estimate.cautions,
        details=estimate.details,
        history=history_table(problem),
        settings=settings | options,
        seconds=problem.run.seconds,
        freedom=estimate.freedom,
    )


def public_error(error: EstimationError, problem: Problem) -> EstimationError:
    """The same message under the class that users know, with the iterates attached."""
    kinds = NoEstimateError, DegeneracyError, EstimationError
    public = next(kind for kind in kinds if isinstance(error, kind))(*error.args)
    public.history = history_table(problem)
    return public


def last_iterate(problem: Problem, reason: str) -> Estimate:
    """The latest θ that did not send a chain away, with no claim to be an estimate."""
    sound = [values for values, facts in problem.history if facts["stage"] != "runaway"]
    theta = sound[-1][problem.parameters.free] if sound else problem.parameters.start
    caution = f"{reason} These are its last iterates; pass them as start_params to go on."
    covariance = (
        None if problem.cov_type == "none" else problem.rough_covariance(problem.parameters)
    )
    if covariance is None:
        return Estimate(theta, None, "unavailable", np.nan, converged=False, cautions=[caution])
    caution += (
        " The standard errors are rough, and give no tests or intervals. They come from the last "
        "curvature that the fit saw, perhaps only a pseudo-likelihood's, and can be several times "
        "too small."
    )
    return Estimate(theta, covariance, "rough", np.nan, converged=False, cautions=[caution])
