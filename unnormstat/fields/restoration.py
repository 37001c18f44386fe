"""Restoring a field whose sites were flipped at random, with an Ising model as the prior.

The posterior is again an Ising model, whose field at each site gains the evidence
±log((1 − flip_prob) / flip_prob).
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.random import Streams
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.modes import most_probable
from unnormstat.fields.plots import plot_fields
from unnormstat.mcmc.discrete.conditionals import site_probabilities

if TYPE_CHECKING:
    from unnormstat.fields.base_model import FieldModel


class Restoration:
    """The posterior of the true field, as a fit's ``restore`` returns it.

    Each part is computed when it is first read, and has the form of the noisy field.
    """

    def __init__(
        self,
        model: "FieldModel",
        eta: Array,
        noisy: Array,
        flip_prob: float,
        seed: Seed,
        given: Any,
    ) -> None:
        #: The noisy field as numbers, and as the user gave it.
        self._noisy, self._given = noisy, given
        self._model, self._seed = model, Streams(seed).seed
        self._fields, self._couplings = self._posterior_terms(eta, flip_prob)

    def _posterior_terms(self, eta: Array, flip_prob: float) -> tuple[Array, Array]:
        fields, couplings = self._model._family.graph.split(eta)
        signs = np.where(np.isnan(self._noisy), 0.0, np.where(self._noisy == 1, 1.0, -1.0))
        return fields + signs * (np.log1p(-flip_prob) - np.log(flip_prob)), couplings

    @property
    def mode(self) -> Any:
        """The most probable field, which tends to be too smooth. It needs β ≥ 0."""
        return self._model._place(self._model._levels.decode(self._mode[None]), self._given)[0]

    @property
    def marginals(self) -> Any:
        """Each site's probability of being on, by simulation unless the field is tiny."""
        return self._model._place(self._marginals[None].copy(), self._given)[0]

    def plot(self) -> Any:
        """Draw the noisy field beside the mode, where there is one, and the marginals.

        For a Potts field, the last panel has each site's likeliest level.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each.

        Examples
        --------
        >>> import unnormstat as us
        >>> field = us.datasets.heather(step=4)[:, :8]
        >>> figure = us.Ising(field).fit().restore(field, flip_prob=0.2, seed=1).plot()
        """
        fields = {"noisy": np.maximum(self._noisy, 0)}
        if (self._couplings >= 0).all():
            fields["posterior mode"] = self._mode
        fields["marginals"] = self._marginals
        return plot_fields(fields, self._model._domain.canvas())

    def __repr__(self) -> str:
        return f"<Restoration of {len(self._noisy)} sites; see mode, marginals and plot()>"

    @cached_property
    def _mode(self) -> Array:
        if (self._couplings < 0).any():
            raise ValueError(
                "A graph cut finds the mode only when no beta is negative. Take each site's "
                "likeliest value from marginals, which gets the fewest sites wrong on average."
            )
        bonds = self._model._family.graph.bonds
        return self._best_field(bonds[:, :2], self._couplings[bonds[:, 2]])

    def _best_field(self, ends: Array, couplings: Array) -> Array:
        return most_probable(self._fields, ends, couplings)

    def _sampler(self, margins: Array) -> str:
        # Strong evidence at every site pins large clusters, so that flipping them is wasted work.
        return "gibbs" if margins.min() > np.abs(self._couplings).max() / 2 else "auto"

    @cached_property
    def _marginals(self) -> Array:
        n = len(self._fields)
        design = np.column_stack([np.ones(n), self._fields])
        graph = replace(self._model._family.graph, design=design)
        start = (self._fields > 0).astype(np.uint8)
        posterior = FieldFamily(graph, start[None], {0: np.arange(n)})
        eta, sampler = np.r_[0.0, 1.0, self._couplings], self._sampler(np.abs(self._fields))
        return site_probabilities(posterior, eta, self._seed, sampler)[0]
