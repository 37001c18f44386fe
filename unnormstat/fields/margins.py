"""Average marginal effects on a site's probability of each level, given its neighbours.

With log weights z, level l has probability p_l = softmax(z)_l. A change dz moves it by
p_l (dz_l − Σ p_m dz_m), which is averaged over the observed sites.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from unnormstat.core.arrays import Array
from unnormstat.core.run import Run
from unnormstat.fields.site_table import SiteTable
from unnormstat.fitting import Record
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.postfit.gof import completed
from unnormstat.postfit.margins import MarginalEffects
from unnormstat.postfit.wald import Wald

if TYPE_CHECKING:
    from unnormstat.fields.base_model import FieldModel

_MEANING = (
    "The change in a site's probability, given its neighbours, for one more unit of a covariate, "
    "averaged over the observed sites. It is a slope, also for a level against its reference, and "
    "it leaves out what spreads through the neighbours. For beta, the unit is one more neighbour "
    "with that value."
)
# Of a standard error: the step of the differences that stand for derivatives.
_STEP = 1e-3


def site_margins(
    model: "FieldModel", record: Record, wald: Wald, labels: Callable[[str], list[str]]
) -> MarginalEffects:
    """``labels`` names a covariate's effects: on every level, or on only the last."""
    family: Any = model._family
    with Run(record.settings["seed"], progress=None) as run:
        data_sets = [np.asarray(states) for states in completed(model.spec, record.params, run)]
    shares = observed_mask(family.data.shape, family.unobserved) / (model._nobs * len(data_sets))
    moves, n_sums = _directions(model), len(record.params) - family.graph.n_kinds
    n_shown = len(labels(""))

    def effects(params: Array) -> Array:
        eta = model._natural(params)
        # By site, the derivatives of the probabilities in the log weights.
        response = np.zeros((family.n_sites, family.n_levels, family.n_levels))
        for states in data_sets:
            p = softmax(family.site_log_weights(eta, states), axis=2)
            response += np.einsum("rs,rsl->sl", shares, p)[:, :, None] * np.eye(family.n_levels)
            response -= np.einsum("rs,rsl,rsm->slm", shares, p, p)
        # An infinite coefficient has no slope. The first level's coefficients are zero.
        finite = np.where(np.isfinite(params), params, np.nan)
        slopes = np.pad(finite[:n_sums].reshape(-1, family.n_levels - 1), [(0, 0), (1, 0)])[1:]
        rows = [np.einsum("slm,sm->l", response, move @ slopes) for move in moves.values()]
        rows += [beta * np.einsum("sll->l", response) for beta in finite[n_sums:]]
        return np.array(rows)[:, -n_shown:].ravel()

    names = [label for name in [*moves, *model.param_names[n_sums:]] for label in labels(name)]
    jacobian, sizes = np.ones((len(names), len(record.params))), _STEP * wald.errors.to_numpy()
    for k in np.flatnonzero(sizes > 0):
        step = sizes[k] * (np.arange(len(sizes)) == k)
        jacobian[:, k] = (effects(record.params + step) - effects(record.params - step)) / (
            2 * sizes[k]
        )
    values, free = pd.Series(effects(record.params), names), np.flatnonzero(record.free)
    found = wald.at(free).transformed(values, jacobian[:, free])
    return MarginalEffects(found, record.warnings, _MEANING)


def _directions(model: "FieldModel") -> dict[str, Any]:
    """By covariate, how each site's row of the design, without the intercept, moves with it."""
    if model._formula is not None:
        rows = cast(SiteTable, model._domain).rows
        return {name: sparse.csr_array(move[rows]) for name, move in model._formula.directions()}
    every_site, columns = np.ones((model._family.n_sites, 1)), np.eye(len(model._covariates))
    return {
        name: sparse.csr_array(sparse.kron(every_site, sparse.csr_array(column[None])))
        for name, column in zip(model._covariates, columns, strict=True)
    }
