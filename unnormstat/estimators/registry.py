"""The estimators by name, and the checks that come before any of them runs."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from unnormstat.core.errors import check_choice, is_silenced, quoted, suggestion
from unnormstat.core.family import CHEAP, Family, Unsupported
from unnormstat.core.problem import Estimate, Problem
from unnormstat.estimators import cd, ed, exact, mcmcmle, mple, nce, sm
from unnormstat.inference.covariance import has_many_observations
from unnormstat.inference.sandwich import ROBUST


@dataclass(frozen=True)
class Method:
    title: str
    fit: Callable[..., Estimate]
    takes_missing: bool = False
    is_likelihood: bool = False

    @property
    def options(self) -> list[str]:
        return list(inspect.signature(self.fit).parameters)[1:]


METHODS = {
    "exact": Method("Exact maximum likelihood", exact.fit, takes_missing=True, is_likelihood=True),
    "mcmcmle": Method(
        "Monte Carlo maximum likelihood", mcmcmle.fit, takes_missing=True, is_likelihood=True
    ),
    "mple": Method("Joint pseudo-likelihood", mple.fit),
    "nce": Method("Noise-contrastive estimation", nce.fit),
    "cd": Method("Contrastive divergence", cd.fit),
    "ed": Method("Energy discrepancy", ed.fit),
    "sm": Method("Score matching", sm.fit),
}


def choose_method(family: Family, name: str, options: Mapping[str, Any], common: list[str]) -> str:
    """The method that ``name`` stands for, once its options have been checked."""
    check_choice("method", name, ["mle", *METHODS])
    chosen = name
    if name == "mle":
        is_cheap = family.is_independent() or family.is_cheap_exactly(CHEAP)
        chosen = "exact" if is_cheap else "mcmcmle"
    for option in options.keys() - METHODS[chosen].options:
        owners = [other for other, method in METHODS.items() if option in method.options]
        hint = suggestion(option, METHODS[chosen].options + common)
        hint = f"It belongs to method={quoted(owners)}." if owners else hint
        raise TypeError(f"Method {name!r} has no option {option!r}. {hint}")
    if family.unobserved and not METHODS[chosen].takes_missing:
        raise refusal(name, Unsupported("some of the data are unobserved"), family)
    return chosen


def check_has_scores(
    family: Family, method: str, options: Mapping[str, Any], cov_type: str
) -> None:
    """Refuse a sandwich over parts of an observation, for the methods that see it only whole."""
    sees_whole = method in ("cd", "ed") and not options.get("persistent")
    if sees_whole and cov_type in ROBUST and family.n_replicates != len(family.data):
        reason = Unsupported(f"it has no score for each replicate, for {cov_type=}")
        raise refusal(method, reason, family)


def needs_drift_check(
    problem: Problem, estimate: Estimate, method: str, options: Mapping[str, Any]
) -> bool:
    """Whether nothing in this fit has yet compared the model's simulations with the data."""
    is_likelihood = METHODS[method].is_likelihood or options.get("persistent")
    if method == "nce":
        is_likelihood = isinstance(noise := options.get("noise", "model"), str) and noise == "model"
    if is_likelihood or problem.family.is_independent() or not estimate.converged:
        return False
    if is_silenced():  # as in a replicate, whose warnings nobody reads
        return False
    # With few observations, simulations cost as much as the errors that the user has declined.
    is_declined = estimate.cov_type == "none" and not has_many_observations(problem)
    return estimate.cov_type not in ("simulated", "unavailable") and not is_declined


def refusal(name: str, reason: Unsupported, family: Family) -> ValueError:
    advice = "Use method='mle'"
    if family.unobserved and len(family.data) > 1:
        advice += (
            ", which uses every observed cell, or leave out the incomplete observations, as a "
            "model of items does with missing='drop'"
        )
    return ValueError(f"Method {name!r} cannot fit this model: {reason}. {advice}.")
