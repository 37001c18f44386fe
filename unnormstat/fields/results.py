"""The results of a fit to a field."""

import copy
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_count
from unnormstat.fields.maps import plot_values
from unnormstat.fields.margins import site_margins
from unnormstat.fields.plots import plot_fields
from unnormstat.fields.restoration import Restoration
from unnormstat.inputs.binary_values import with_gaps
from unnormstat.mcmc.discrete.conditionals import site_probabilities
from unnormstat.postfit.margins import MarginalEffects
from unnormstat.postfit.report import literal
from unnormstat.postfit.wald import wald_of
from unnormstat.results import Results

if TYPE_CHECKING:
    from unnormstat.fields.base_model import FieldModel

_MAX_PICTURES = 63


class FieldResults(Results):
    """The ``Results`` of an ``Ising`` field, which can be mapped, and can clean a noisy field."""

    model: "FieldModel"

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
        values = self.model._read(noisy, "The noisy field")
        if len(values) != 1:
            raise DataError(f"Restore one field at a time; there are {len(values)}.")
        return self._restoration(copy.copy(noisy), values[0], float(flip_prob), seed)

    def _restoration(self, noisy: Any, values: Array, flip_prob: float, seed: Seed) -> Restoration:
        eta = self.model._natural(self.record.params)
        return Restoration(self.model, eta, values, flip_prob, seed, noisy)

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
        return site_margins(
            self.model, self.record, wald_of(self.spec, self.record), self._by_level
        )

    def _by_level(self, name: str) -> list[str]:
        """A label for each level that is reported, which are the last ones."""
        return [name]

    def _chances_by_level(self, family: Any, seed: Seed) -> dict[int, Array]:
        """By the code of each level that is reported, the first field's probabilities."""
        return {1: site_probabilities(family, self.model._natural(self.record.params), seed)[0]}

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
            return self._map(kind, self.model if data is None else self.model._on(data), seed)
        if data is not None:
            raise ValueError("data= is for kind='predictions' or 'residuals'.")
        check_count("n", n)
        if n > _MAX_PICTURES:
            raise ValueError(f"At most {_MAX_PICTURES} fields fit in a figure; use simulate().")
        family = self.model._family
        draws = np.asarray(self.model._encode(self.simulate(n, seed=seed))[0])
        fields = {"observed": with_gaps(family.data, family.unobserved)[0].astype(float)}
        fields |= {f"simulated {k + 1}": draw for k, draw in enumerate(draws)}
        return self._picture(fields)

    def _map(self, kind: str, model: "FieldModel", seed: Seed) -> Any:
        family, is_residual = model._family, kind == "residuals"
        observed = with_gaps(family.data, family.unobserved)[0].astype(float)
        chances, fields = self._chances_by_level(family, seed), {}
        for title, (code, p) in zip(self._by_level(kind), chances.items(), strict=True):
            residuals = np.where(np.isnan(observed), np.nan, (observed == code) - p)
            fields[literal(title)] = residuals if is_residual else p
        return plot_values(fields, model._domain.canvas(), is_residual=is_residual)

    def _picture(self, fields: dict[str, Array]) -> Any:
        return plot_fields(fields, self.model._domain.canvas())
