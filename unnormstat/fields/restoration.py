"""Restoring a field whose sites were flipped at random, with an Ising model as the prior.

The posterior is again an Ising model, whose field at each site gains the evidence
±log((1 − flip_prob) / flip_prob).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.random import Streams
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.modes import most_probable
from unnormstat.fields.plots import plot_fields
from unnormstat.sampling.conditionals import site_probabilities

if TYPE_CHECKING:
    from unnormstat.fields.model import Ising


class Restoration:
    """The posterior of the true field. Each part is computed when it is first read."""

    def __init__(
        self,
        model: "Ising",
        eta: Array,
        noisy: Array,
        flip_prob: float,
        seed: Seed,
        place: Callable[[Array], Any],
    ) -> None:
        self._place = place
        self._model, self._noisy, self._seed = model, noisy, Streams(seed).seed
        fields, self._couplings = model._family.graph.split(eta)
        signs = np.where(np.isnan(noisy), 0.0, np.where(noisy == 1, 1.0, -1.0))
        self._fields = fields + signs * (np.log1p(-flip_prob) - np.log(flip_prob))

    @property
    def mode(self) -> Any:
        """The most probable field. It needs β ≥ 0."""
        return self._place(self._model._levels.decode(self._mode[None]))[0]

    @property
    def marginals(self) -> Any:
        """Each site's probability of being on, by simulation unless the field is tiny."""
        return self._place(self._marginals[None].copy())[0]

    def plot(self) -> Any:
        """The noisy field beside the mode, where there is one, and the marginals."""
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
                "A graph cut finds the mode only when no beta is negative. Use marginals > 0.5, "
                "which gets the fewest sites wrong on average."
            )
        bonds = self._model._family.graph.bonds
        return most_probable(self._fields, bonds[:, :2], self._couplings[bonds[:, 2]])

    @cached_property
    def _marginals(self) -> Array:
        n = len(self._fields)
        design = np.column_stack([np.ones(n), self._fields])
        graph = replace(self._model._family.graph, design=design)
        start = (self._fields > 0).astype(np.uint8)
        posterior = FieldFamily(graph, start[None], {0: np.arange(n)})
        # Strong evidence at every site pins large clusters, so that flipping them is wasted work.
        is_pinned = np.abs(self._fields).min() > np.abs(self._couplings).max() / 2
        eta, sampler = np.r_[0.0, 1.0, self._couplings], "gibbs" if is_pinned else "auto"
        return site_probabilities(posterior, eta, self._seed, sampler)[0]
