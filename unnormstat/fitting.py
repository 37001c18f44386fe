"""One fit: from a ``Spec`` and a ``Plan`` to a ``Record``."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import (
    DegeneracyError,
    EstimationError,
    NoEstimateError,
    OutOfTime,
    check_choice,
    check_flag,
    check_positive,
    quoted,
    suggestion,
    warn,
)
from unnormstat.core.family import Family, Unsupported
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.run import Run
from unnormstat.core.version import VERSION
from unnormstat.estimators import CD, ED, MCMCMLE, MLE, MPLE, NCE, SM, Estimator, Exact
from unnormstat.estimators.base import Function
from unnormstat.inference.sandwich import covariance_options
from unnormstat.spec import Spec

#: What users may give where a method is named, and where several are.
Method: TypeAlias = str | Estimator | Callable[[Any, np.random.Generator], Any]
Methods: TypeAlias = Method | Iterable[Method] | Mapping[str, Method | Mapping[str, Any]]

METHODS: dict[str, type[Estimator]] = {
    kind.name: kind for kind in (MLE, Exact, MCMCMLE, MPLE, NCE, CD, ED, SM)
}
# What is added to a fit's seed for each later simulation, so that their errors are independent.
_SEED_STEPS = {"llf": 1, "profile": 2, "llnull": 3, "logpdf": 4}


class _Unstated(float):
    """A default that can be told from the same number given by the user."""


DEFAULT_MC_TOL = _Unstated(Problem.mc_tol)


def methods_of(spec: Spec) -> dict[str, type[Estimator]]:
    return METHODS | {kind.name: kind for kind in spec.coding.estimators}


def option_names(kind: Any) -> list[str]:
    return [own.name for own in fields(kind)]


@dataclass(frozen=True)
class Plan:
    """An estimator, and the options that every method takes. ``Model.fit`` documents them."""

    estimator: Estimator
    seed: Seed = None
    start_params: Any = None
    mc_tol: float = DEFAULT_MC_TOL
    cov_type: str = "auto"
    cov_kwds: Mapping[str, Any] | None = None
    use_t: bool | None = None
    ridge: float = 0.0
    max_time: float | None = None
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_positive("mc_tol", self.mc_tol)
        check_positive("ridge", self.ridge, or_zero=True)
        if self.use_t is not None:
            check_flag("use_t", self.use_t)

    @classmethod
    def of(cls, spec: Spec, method: Method = "mle", **options: Any) -> Self:
        """From the arguments of ``Model.fit``."""
        common = option_names(cls)[1:]
        own = {name: value for name, value in options.items() if name not in common}
        shared = {name: value for name, value in options.items() if name in common}
        return cls(_estimator(methods_of(spec), method, own, common), **shared)

    def prepared(self, spec: Spec) -> tuple[Estimator, Problem]:
        """The estimator that will run and its problem, once both have been checked."""
        parameters, start = spec.parameters, self.start_params
        errors = covariance_options(spec.family, spec.rows, self.cov_type, self.cov_kwds)
        if start is not None:
            start = parameters.aligned(start, "start_params")[parameters.free]
        family, groups = spec.family, errors.groups
        if not self.estimator.is_own:  # which need not expect weights that its user never gave
            family, groups = family.merged(groups)
        problem = replace(
            spec.problem(Run(self.seed, self.n_jobs, self.max_time, self.progress)),
            family=family,
            start=start,
            mc_tol=float(self.mc_tol),
            may_relax=isinstance(self.mc_tol, _Unstated),
            ridge=self.ridge,
            cov_type=errors.cov_type,
            cov_kwds=errors.cov_kwds,
            groups=groups,
        )
        try:
            estimator = self.estimator.chosen_for(problem)
        except Unsupported as reason:
            raise _refusal(self.estimator, reason, spec.family) from None
        spec.coding.check(spec)
        return estimator, problem


def _estimator(
    by_name: Mapping[str, type[Estimator]], method: Any, options: dict[str, Any], common: list[str]
) -> Estimator:
    if isinstance(method, type) and issubclass(method, Estimator):
        method = method()
    elif callable(method):
        method = Function(method)
    elif not isinstance(method, Estimator):
        check_choice("method", method, by_name)
        method = by_name[method]()
    valid = [] if isinstance(method, Function) else option_names(method)
    for option in options.keys() - valid:
        owners = [name for name, kind in by_name.items() if option in option_names(kind)]
        hint = (
            f"It belongs to method={quoted(owners)}."
            if owners
            else suggestion(option, valid + common)
        )
        raise TypeError(f"Method {method.name!r} has no option {option!r}. {hint}")
    estimator: Estimator = replace(method, **options) if options else method
    return estimator


def _refusal(estimator: Estimator, reason: Unsupported, family: Family) -> ValueError:
    advice = "Use method='mle'"
    if family.unobserved and len(family.data) > 1:
        advice += (
            ", which uses every observed cell, or leave out the incomplete observations, as a "
            "model of items does with missing='drop'"
        )
    return ValueError(f"Method {estimator.name!r} cannot fit this model: {reason}. {advice}.")


def checked_plans(spec: Spec, methods: Methods, shared: Mapping[str, Any]) -> dict[str, Plan]:
    """By label, all checked before any begins. A method's own options outrank ``shared`` ones."""
    if "method" in shared:
        raise TypeError("method cannot be shared. Name the methods in the first argument.")
    plans: dict[str, Plan] = {}
    if isinstance(methods, Mapping):
        for label, given in methods.items():
            if isinstance(given, Mapping):
                plans[label] = Plan.of(spec, **{"method": label, **shared, **given})
            elif isinstance(given, str | Estimator) or callable(given):
                plans[label] = Plan.of(spec, given, **shared)
            else:
                raise TypeError(
                    f"methods[{label!r}] must be a method, or options such as {{'method': 'cd'}}."
                )
    else:
        is_one = isinstance(methods, str) or not isinstance(methods, Iterable)
        listed: Any = [methods] if is_one else methods
        for method in listed:
            plan = Plan.of(spec, method, **shared)
            name = plan.estimator.name
            if name in plans and not isinstance(method, str):
                raise ValueError(f"Two methods are called {name!r}. Label them, in a mapping.")
            plans[name] = plan
    if not plans:
        raise ValueError("methods is empty; name at least one.")
    for plan in plans.values():
        plan.prepared(spec)
    return plans


@dataclass
class Record:
    """Everything that a fit found. All but ``estimator`` is plain data, and is saved."""

    method: str
    #: Every parameter; ``free`` marks those that were estimated and are finite.
    params: Array
    free: Array
    #: Of the free parameters.
    covariance: Array | None
    mcse: Array
    cov_type: str
    converged: bool
    warnings: list[str]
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
    #: If the estimator is the user's own, its title.
    own_title: str | None = None
    #: None if it is the user's own, and the fit was loaded without it.
    estimator: Estimator | None = field(default=None, repr=False)

    @property
    def title(self) -> str:
        return self.own_title or (self.estimator.title if self.estimator else self.method)

    @property
    def is_mle(self) -> bool:
        return self.estimator is not None and self.estimator.is_mle

    @property
    def full_mcse(self) -> Array:
        """Of all the parameters, with NaN for those that were not estimated."""
        mcse = np.full(len(self.params), np.nan)
        mcse[self.free] = self.mcse
        return mcse

    @property
    def has_valid_errors(self) -> bool:
        return self.covariance is not None and self.converged and self.cov_type != "rough"

    @property
    def has_dependent_rows(self) -> bool:
        return self.settings.get("cov_type") in ("cluster", "hac")

    def seed_for(self, job: str) -> int:
        return int(self.settings["seed"]) + _SEED_STEPS[job]

    def refit_plan(self, mc_tol: float = 0.0) -> Plan:
        """The same estimator for other data, without errors, and no more precise than this."""
        if self.estimator is None:
            raise ValueError(
                f"{self.method!r} is your own estimator, and code is not saved. To refit by it, "
                "pass it again: load(path, method=...)."
            )
        mc_tol = max(self.settings.get("mc_tol", Problem.mc_tol), mc_tol)
        return Plan(self.estimator, mc_tol=mc_tol, cov_type="none", ridge=self.settings["ridge"])

    def described(self, spec: Spec) -> "Record":
        """This record with its ``facts`` and ``notes``."""
        notes = [*spec.coding.notes(spec), *spec.notes] if self.notes is None else self.notes
        return replace(self, facts=(self.facts or {}) | spec.coding.describe(spec), notes=notes)


def fit(spec: Spec, plan: Plan, on_interrupt: Callable[[Record], object] | None = None) -> Record:
    """If Ctrl-C ends the fit, what ``on_interrupt`` makes of it is the exception's ``result``."""
    estimator, problem = plan.prepared(spec)
    try:
        with problem.run:
            estimate = estimator.estimate(problem)
    except OutOfTime:
        estimate = _last_iterate(
            problem, f"The fit ran out of time (max_time={plan.max_time:g} s)."
        )
    except KeyboardInterrupt as interrupt:
        if on_interrupt is not None:
            estimate = _last_iterate(problem, "The fit was interrupted.")
            vars(interrupt)["result"] = on_interrupt(
                _record(spec, plan, estimator, problem, estimate)
            )
            interrupt.add_note(
                "The last iterate is this exception's `result`; at a prompt, sys.last_value.result."
            )
        raise
    except Unsupported as reason:
        raise _refusal(plan.estimator, reason, spec.family) from None
    except EstimationError as error:
        raise _public_error(error, problem) from None
    for warning in estimate.warnings:
        warn(warning, UserWarning if estimate.converged else ConvergenceWarning)
    return _record(spec, plan, estimator, problem, estimate)


def _record(
    spec: Spec, plan: Plan, estimator: Estimator, problem: Problem, estimate: Estimate
) -> Record:
    settings = {
        "seed": problem.run.seed,
        "mc_tol": problem.mc_tol,
        "cov_type": problem.cov_type,
        "ridge": problem.ridge,
    }
    if problem.cov_kwds:
        settings["cov_kwds"] = problem.cov_kwds
    if plan.use_t is not None or np.isfinite(estimate.freedom.single):
        settings["use_t"] = plan.use_t is None or bool(plan.use_t)
    parameters = estimate.parameters or problem.parameters
    return Record(
        method=estimator.name,
        params=parameters.full(estimate.theta),
        free=parameters.free,
        covariance=estimate.covariance,
        mcse=np.full(len(estimate.theta), estimate.mcse),
        cov_type=estimate.cov_type,
        converged=estimate.converged,
        warnings=[*spec.warnings, *estimate.warnings],
        details=estimate.details,
        history=_history(problem),
        settings=settings | estimator.options,
        seconds=problem.run.seconds,
        freedom=estimate.freedom,
        own_title=estimator.title if estimator.is_own else None,
        estimator=estimator,
    )


def _history(problem: Problem) -> pd.DataFrame:
    names = problem.parameters.names
    values = np.reshape([values for values, _ in problem.history], (-1, len(names)))
    facts = pd.DataFrame([facts for _, facts in problem.history])
    return pd.concat([facts, pd.DataFrame(values, columns=names)], axis=1).rename_axis("step")


def _public_error(error: EstimationError, problem: Problem) -> EstimationError:
    """The same message under the class that users know, with the iterates attached."""
    kinds = NoEstimateError, DegeneracyError, EstimationError
    public = next(kind for kind in kinds if isinstance(error, kind))(*error.args)
    public.history = _history(problem)
    return public


def _last_iterate(problem: Problem, reason: str) -> Estimate:
    """The latest θ that did not send a chain away, with no claim to be an estimate."""
    sound = [values for values, facts in problem.history if facts["stage"] != "runaway"]
    values = sound[-1] if sound else problem.parameters.values
    is_infinite = problem.parameters.free & np.isinf(values)
    parameters = problem.parameters.fixing(is_infinite, values)
    parameters = parameters.fixing(parameters.is_unidentified, values)
    warning = f"{reason} These are its last iterates; pass them as start_params to go on."
    covariance = None if problem.cov_type == "none" else problem.rough_covariance(parameters)
    if covariance is not None:
        warning += (
            " The standard errors are rough, and give no tests or intervals. They come from the "
            "last curvature that the fit saw, perhaps only a pseudo-likelihood's, and can be "
            "several times too small."
        )
    return Estimate(
        values[parameters.free],
        covariance,
        "unavailable" if covariance is None else "rough",
        mcse=np.nan,
        converged=False,
        warnings=[warning],
        parameters=parameters,
    )
