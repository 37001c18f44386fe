"""The results of an ``Ising`` fit."""

import copy
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import DataError, check_count
from unnormstat.fields.plots import plot_fields
from unnormstat.fields.restoration import Restoration
from unnormstat.io.binary_values import check_binary, with_gaps
from unnormstat.results.results import Results

if TYPE_CHECKING:
    from unnormstat.fields.model import Ising

_MOST_PICTURES = 63


class FieldResults(Results):
    """Results that can be pictured, and can serve as the prior for a noisy field."""

    model: "Ising"

    def restore(self, noisy: Any, *, flip_prob: float, seed: Seed = None) -> Restoration:
        """Infer the true field behind ``noisy``, with the fitted model as its prior.

        Parameters
        ----------
        noisy
            One field in the form of the data, with NaN where there is no reading.
        flip_prob : float
            The chance that a site shows the wrong value, independently of the others.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        Restoration
            It has the posterior ``mode``, the posterior ``marginals`` and ``plot()``.
        """
        if not (isinstance(flip_prob, Real) and 0 < float(flip_prob) < 1):
            raise ValueError(f"flip_prob must be between 0 and 1, exclusive, not {flip_prob!r}.")
        values = self.model._domain.read_fields(noisy)[0]
        if len(values) != 1:
            raise DataError(f"Restore one field at a time; there are {len(values)}.")
        check_binary(values, "The noisy field")
        eta = self.model._natural(self._record.params)
        place = partial(self.model._domain.place_like, data=copy.copy(noisy))
        return Restoration(self.model, eta, values[0], float(flip_prob), seed, place)

    def plot(self, n: int = 3, *, seed: Seed = None) -> Any:
        """Draw the (first) observed field beside ``n`` simulated ones, and return the figure.

        Sites that are on are dark, and unobserved ones are orange.
        """
        check_count("n", n)
        if n > _MOST_PICTURES:
            raise ValueError(f"At most {_MOST_PICTURES} fields fit in a figure; use simulate().")
        family = self.model._family
        draws = np.asarray(self.model._encode(self.simulate(n, seed=seed))[0])
        fields = {"observed": with_gaps(family.data, family.unobserved)[0].astype(float)}
        fields |= {f"simulated {k + 1}": draw for k, draw in enumerate(draws)}
        return plot_fields(fields, self.model._domain.canvas())
