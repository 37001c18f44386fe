"""The results of a fit to a field."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_choice, check_count
from unnormstat.core.run import Run
from unnormstat.fields.coding import FieldSpec
from unnormstat.fields.plots import plot_fields, plot_values
from unnormstat.fields.restoration import Restoration
from unnormstat.fitting import Record
from unnormstat.inputs.binary_values import observed_mask, with_gaps
from unnormstat.postfit.gof import completed
from unnormstat.postfit.margins import MarginalEffects
from unnormstat.postfit.report import literal
from unnormstat.postfit.wald import wald_of
from unnormstat.results import Results

_MAX_PICTURES = 63


class FieldResults(Results):
    """The ``Results`` of an ``Ising``, ``Potts`` or ``ALAAM`` fit, with maps and marginal effects.

    For a Potts field, ``predict()`` gives each site's probability of each level. On a lattice the
    levels are the last axis, in the order that the summary states; on a graph they are a table's
    columns.
    """

    spec: FieldSpec

    def restore(self, noisy: Any, *, flip_prob: float, seed: Seed = None) -> Restoration:
        """Infer the true field behind a noisy one, with the fitted model as its prior.

        Parameters
        ----------
        noisy : array_like, Series or mapping
            One field in the form of the data, with NaN where there is no reading.
        flip_prob : float
            The chance that a site shows the wrong value, independently of the others. With
            more than two levels, each wrong one is as likely.
        seed : int or numpy.random.Generator, optional
            Makes the simulated ``marginals`` reproducible.

        Returns
        -------
        Restoration
            It has the posterior ``mode``, the posterior ``marginals`` and ``plot()``.

        Raises
        ------
        DataError
            If ``noisy`` is not one field on the model's sites.

        References
        ----------
        Greig, Porteous and Seheult (1989). Exact maximum a posteriori estimation for binary images.
        Journal of the Royal Statistical Society B 51, 271-279.

        Examples
        --------
        A lone site inside a patch is taken for noise.

        >>> import numpy as np
        >>> import unnormstat as us
        >>> result = us.Ising(us.datasets.heather()[:8, :30]).fit()
        >>> noisy = np.ones((8, 30), int)
        >>> noisy[4, 10] = 0
        >>> print(result.restore(noisy, flip_prob=0.1).mode[4, 10])
        1
        """
        if not (isinstance(flip_prob, Real) and 0 < float(flip_prob) < 1):
            raise ValueError(f"flip_prob must be between 0 and 1, exclusive, not {flip_prob!r}.")
        eta = self.spec.natural(self.record.params)
        return Restoration(self.spec, eta, noisy, float(flip_prob), seed)

    def get_margeff(self) -> MarginalEffects:
        """Compute average marginal effects on a site's probability, given its neighbours.

        With a formula, a variable has one effect through all of its terms. A Potts field has an
        effect on each level. To include what spreads through the neighbours, compare ``predict``
        on two tables without the response.

        Returns
        -------
        MarginalEffects
            With ``margeff``, ``margeff_se`` by the delta method, ``pvalues``, ``conf_int()`` and
            ``summary_frame()``, as in statsmodels.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.Ising(us.datasets.heather(step=4)[:, :8]).fit()
        >>> result.get_margeff().margeff.round(2).to_dict()
        {'beta': 0.07}
        """
        return _site_margins(self.spec, self.record)

    def plot(
        self, n: int = 3, *, kind: str = "simulations", data: Any = None, seed: Seed = None
    ) -> Any:
        """Draw the (first) field beside simulated ones, or map its predictions or residuals.

        Parameters
        ----------
        n : int, default 3
            The number of simulated fields, at most 63. In a binary field, sites that are on are
            dark, and unobserved ones are orange.
        kind : {"simulations", "predictions", "residuals"}, default "simulations"
            The last two map ``predict(data)``, and the observed values minus that. An unobserved
            site has no residual, and is grey.
        data : optional
            For those two, as in ``predict``, such as a table that holds a scenario.
        seed : int or numpy.random.Generator, optional
            Makes the simulations reproducible.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each field or map.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.Ising(us.datasets.heather(step=4)[:, :8]).fit().plot(kind="residuals")
        """
        check_choice("kind", kind, ("simulations", "predictions", "residuals"))
        if kind != "simulations":
            return self._map(kind, self.spec.coding.scenario(self.spec, data), seed)
        if data is not None:
            raise ValueError("data= is for kind='predictions' or 'residuals'.")
        check_count("n", n)
        if n > _MAX_PICTURES:
            raise ValueError(f"At most {_MAX_PICTURES} fields fit in a figure; use simulate().")
        coding = self.spec.coding
        draws = coding.codes(self.simulate(n, seed=seed), "The field")
        fields = {"observed": _first_field(self.spec)}
        fields |= {f"simulated {k + 1}": draw for k, draw in enumerate(draws)}
        return plot_fields(fields, coding.domain.canvas(), coding.levels)

    def _map(self, kind: str, spec: FieldSpec, seed: Seed) -> Any:
        values = spec.family.probabilities(spec.natural(self.record.params), seed)[0].T
        if kind == "residuals":
            observed = _first_field(spec)
            is_at_level = observed == np.arange(spec.family.n_levels)[-len(values) :, None]
            values = np.where(np.isnan(observed), np.nan, is_at_level - values)
        fields = dict(zip(map(literal, spec.coding.by_level(kind)), values, strict=True))
        return plot_values(fields, spec.coding.domain.canvas(), is_residual=kind == "residuals")


def _first_field(spec: FieldSpec) -> Array:
    return with_gaps(spec.family.data, spec.family.unobserved)[0].astype(float)


# Average marginal effects on a site's probability of each level, given its neighbours.
#
# With log weights z, level l has probability p_l = softmax(z)_l. A change dz moves it by
# p_l (dz_l − Σ p_m dz_m), which is averaged over the observed sites.

_MEANING = (
    "The change in a site's probability, given its neighbours, for one more unit of a covariate, "
    "averaged over the observed sites. It is a slope, also for a level against its reference, and "
    "it leaves out what spreads through the neighbours. For beta or a contagion term, the unit is "
    "one more neighbour with that value."
)
# Of a standard error: the step of the differences that stand for derivatives.
_STEP = 1e-3


def _site_margins(spec: FieldSpec, record: Record) -> MarginalEffects:
    family, labels, wald = spec.family, spec.coding.by_level, wald_of(spec, record)
    with Run(record.settings["seed"], progress=None) as run:
        data_sets = [np.asarray(states) for states in completed(spec, record.params, run)]
    shares = observed_mask(family.data.shape, family.unobserved) / (spec.nobs * len(data_sets))
    moves, is_coupling = spec.coding.directions(spec), family.dependent
    n_shown = len(labels(""))

    def effects(params: Array) -> Array:
        eta = spec.natural(params)
        # By site, the derivatives of the probabilities in the log weights.
        response = np.zeros((family.n_sites, family.n_levels, family.n_levels))
        for states in data_sets:
            p = softmax(family.site_log_weights(eta, states), axis=2)
            response += np.einsum("rs,rsl->sl", shares, p)[:, :, None] * np.eye(family.n_levels)
            response -= np.einsum("rs,rsl,rsm->slm", shares, p, p)
        # An infinite coefficient has no slope. The first level's coefficients are zero.
        finite = np.where(np.isfinite(params), params, np.nan)
        slopes = np.pad(finite[~is_coupling].reshape(-1, family.n_levels - 1), [(0, 0), (1, 0)])[1:]
        rows = [np.einsum("slm,sm->l", response, move @ slopes) for move in moves.values()]
        rows += [beta * np.einsum("sll->l", response) for beta in finite[is_coupling]]
        return np.array(rows)[:, -n_shown:].ravel()

    couplings = np.array(spec.parameters.names)[is_coupling].tolist()
    names = [label for name in [*moves, *couplings] for label in labels(name)]
    jacobian, sizes = np.ones((len(names), len(record.params))), _STEP * wald.errors.to_numpy()
    for k in np.flatnonzero(sizes > 0):
        step = sizes[k] * (np.arange(len(sizes)) == k)
        jacobian[:, k] = (effects(record.params + step) - effects(record.params - step)) / (
            2 * sizes[k]
        )
    values, free = pd.Series(effects(record.params), names), np.flatnonzero(record.free)
    found = wald.at(free).transformed(values, jacobian[:, free])
    return MarginalEffects(found, record.warnings, _MEANING)
