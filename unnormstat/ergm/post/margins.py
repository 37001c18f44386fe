"""Average marginal effects on the probability of a tie (Duxbury 2023).

Given the rest of the network, a dyad is a tie with probability p = σ(η·δ). One more unit of a
term's change statistic raises that by θ p(1 − p), which is averaged over the observed free dyads.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.core.family import States, Unsupported
from unnormstat.core.run import Run
from unnormstat.ergm.family import GraphFamily
from unnormstat.fitting import Record
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.postfit.gof import completed
from unnormstat.postfit.margins import MarginalEffects
from unnormstat.postfit.wald import Wald
from unnormstat.spec import Spec

_MEANING = (
    "The change in a tie's probability, given the rest of the network, for one more unit of a "
    "term's change statistic, averaged over the observed dyads. It is a slope, also for a term "
    "that is only 0 or 1. Terms that share a variable, such as interactions, are taken one by one."
)


def tie_margins(spec: Spec[GraphFamily], record: Record, wald: Wald) -> MarginalEffects:
    family, parameters, eta = spec.family, spec.parameters, spec.natural(record.params)
    try:
        if family.has_targets and family.dependents:
            raise Unsupported("it has target statistics in place of a network")
        family.require_single_flips()
        with Run(record.settings["seed"], progress=None) as run:
            data_sets = completed(spec, record.params, run) if family.dependents else [family.data]
            sums = [_slope_sums(family, eta, states) for states in data_sets]
    except Unsupported as reason:
        raise ValueError(
            f"This model has no marginal effects, because {reason}. Use odds_ratios()."
        ) from None
    slope = np.mean([slope for slope, _ in sums]) / spec.nobs
    gradient = np.mean([gradient for _, gradient in sums], axis=0) / spec.nobs

    theta = record.params[record.free]
    estimated = parameters.fixing(~record.free, record.params)
    jacobian = slope * np.eye(len(theta)) + np.outer(theta, estimated.vjp(theta, gradient))
    is_shown = (parameters.penalized & ~parameters.is_shape)[record.free]  # all but the intercept
    if not is_shown.any():
        raise ValueError("Marginal effects need an estimated term besides edges.")
    effects = pd.Series(slope * theta, estimated.free_names)
    found = wald.at(np.flatnonzero(record.free)).transformed(effects[is_shown], jacobian[is_shown])
    return MarginalEffects(found, record.warnings, _MEANING)


def _slope_sums(family: GraphFamily, eta: Array, states: States) -> tuple[float, Array]:
    """Σ p(1 − p) over the observed dyads, and its gradient in η."""
    state, total, gradient = states[0], 0.0, np.zeros(len(eta))
    for sites, weights in family._stratified(state, family.unobserved.get(0, NO_SITES)).in_parts():
        changes = family.sparse_changes(state, sites)
        p = expit(changes @ eta)
        slopes = weights * p * (1 - p)
        total += slopes.sum()
        gradient += (slopes * (1 - 2 * p)) @ changes
    return total, gradient
