"""The fits of a comparison or study: options for ``fit``, by label, checked before any begins."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from unnormstat.core.errors import EstimationError, OutOfTime
from unnormstat.core.family import Unsupported
from unnormstat.core.run import Run
from unnormstat.estimators.registry import METHODS, refusal
from unnormstat.inference.score_variance import covariance_options
from unnormstat.results.protocol import FittedModel

Methods: TypeAlias = Iterable[str] | Mapping[str, Mapping[str, Any]]

_NO_TIME = 1e-12


def checked_plans(
    model: FittedModel, methods: Methods, shared: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """A method's own options take the place of ``shared`` ones."""
    if "method" in shared:
        raise TypeError("method cannot be shared. Name the methods in the first argument.")
    if not isinstance(methods, Mapping):
        methods = {name: {} for name in ([methods] if isinstance(methods, str) else methods)}
    if not methods:
        raise ValueError("methods is empty; name at least one.")
    plans = {}
    for label, options in methods.items():
        if not isinstance(options, Mapping):
            raise TypeError(f"methods[{label!r}] must be options, such as {{'method': 'cd'}}.")
        plans[label] = {"method": label, **shared, **options}
        _rehearse(model, plans[label])
    return plans


def _rehearse(model: FittedModel, plan: dict[str, Any]) -> None:
    """Start the fit with no time to spend: an estimator checks its options before it works."""
    chosen, problem = model._prepare(**plan)
    own = {name: value for name, value in plan.items() if name in METHODS[chosen].options}
    try:
        with suppress(OutOfTime, EstimationError):
            METHODS[chosen].fit(replace(problem, run=Run(0, max_time=_NO_TIME), start=None), **own)
    except Unsupported as reason:
        raise refusal(plan["method"], reason, problem.family) from None


def for_simulated_rows(model: FittedModel, plan: dict[str, Any]) -> dict[str, Any]:
    """The plan for rows that have no labels or weights to match groups to."""
    family, asked = model._family, (plan.get("cov_type", "auto"), plan.get("cov_kwds"))
    keywords = covariance_options(family, model._rows, *asked).cov_kwds
    if "groups" in keywords and family.given_weights is not None:
        keywords = keywords | {"groups": np.repeat(keywords["groups"], family.copies)}
    return plan | {"cov_kwds": keywords}
