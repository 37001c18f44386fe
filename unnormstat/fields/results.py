"""The results of a fit to a field."""

import copy
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_count
from unnormstat.fields.plots import plot_fields
from unnormstat.fields.restoration import Restoration
from unnormstat.io.binary_values import with_gaps
from unnormstat.results.results import Results

if TYPE_CHECKING:
    from unnormstat.fields.base_model import FieldModel

_MOST_PICTURES = 63


class FieldResults(Results):
    """Results that can be pictured, and can serve as the prior for a noisy field."""

    model: "FieldModel"

    def restore(self, noisy: Any, *, flip_prob: float, seed: Seed = None) -> Restoration:
        """Infer the true field behind ``noisy``, with the fitted model as its prior.

        Parameters
        ----------
        noisy
            One field in the form of the data, with NaN where there is no reading.
        flip_prob : float
            The chance that a site shows the wrong value, independently of the others. With
            more than two levels, each wrong one is as likely.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        Restoration
            It has the posterior ``mode``, the posterior ``marginals`` and ``plot()``.
        """
        if not (isinstance(flip_prob, Real) and 0 < float(flip_prob) < 1):
            raise ValueError(f"flip_prob must be between 0 and 1, exclusive, not {flip_prob!r}.")
        values = self.model._read(noisy, "The noisy field")
        if len(values) != 1:
            raise DataError(f"Restore one field at a time; there are {len(values)}.")
        return self._restoration(copy.copy(noisy), values[0], float(flip_prob), seed)

    def _restoration(self, noisy: Any, values: Array, flip_prob: float, seed: Seed) -> Restoration:
        eta = self.model._natural(self._record.params)
        return Restoration(self.model, eta, values, flip_prob, seed, noisy)

    def plot(self, n: int = 3, *, seed: Seed = None) -> Any:
        """Draw the (first) observed field beside ``n`` simulated ones, and return the figure.

        In a binary field, sites that are on are dark, and unobserved ones are orange.
        """
        check_count("n", n)
        if n > _MOST_PICTURES:
            raise ValueError(f"At most {_MOST_PICTURES} fields fit in a figure; use simulate().")
        family = self.model._family
        draws = np.asarray(self.model._encode(self.simulate(n, seed=seed))[0])
        fields = {"observed": with_gaps(family.data, family.unobserved)[0].astype(float)}
        fields |= {f"simulated {k + 1}": draw for k, draw in enumerate(draws)}
        return self._picture(fields)

    def _picture(self, fields: dict[str, Array]) -> Any:
        return plot_fields(fields, self.model._domain.canvas())
