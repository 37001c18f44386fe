"""The results of a ``Potts`` fit, and the restoration of a noisy map."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.fields.plots import plot_maps
from unnormstat.fields.potts.family import PottsFamily
from unnormstat.fields.potts.modes import expansion_optimum
from unnormstat.fields.restoration import Restoration
from unnormstat.fields.results import FieldResults
from unnormstat.mcmc.discrete.conditionals import level_probabilities

if TYPE_CHECKING:
    from unnormstat.fields.potts.model import Potts


class PottsRestoration(Restoration):
    """The posterior of the true field, where a wrong reading is any other level, equally often.

    Finding the very best field is NP-hard, so ``mode`` is one that no expansion of a level
    improves (Boykov, Veksler and Zabih 2001). ``marginals`` has the form that ``predict`` gives.
    """

    _model: "Potts"

    def _posterior_terms(self, eta: Array, flip_prob: float) -> tuple[Array, Array]:
        fields, couplings = self._model._family.graph.split_levels(eta)
        n_levels = fields.shape[1]
        evidence = np.log1p(-flip_prob) - np.log(flip_prob / (n_levels - 1))
        fields = fields + evidence * (self._noisy[:, None] == np.arange(n_levels))
        return fields - fields[:, :1], couplings

    @property
    def marginals(self) -> Any:
        """Each site's probability of each level, by simulation unless the field is tiny."""
        return self._model._place_levels(self._marginals[None].copy(), self._given)[0]

    def plot(self) -> Any:
        fields = {"noisy": self._noisy}
        if (self._couplings >= 0).all():
            fields["posterior mode"] = self._mode
        fields["likeliest level"] = self._marginals.argmax(axis=1)
        return plot_maps(fields, self._model._domain.canvas(), self._model._levels.levels)

    def _best_field(self, ends: Array, couplings: Array) -> Array:
        return expansion_optimum(self._fields, ends, couplings)

    @cached_property
    def _marginals(self) -> Array:
        n, n_levels = self._fields.shape
        # Each level's field is a covariate, with a coefficient of 1 for that level alone.
        design = np.column_stack([np.ones(n), self._fields[:, 1:]])
        eta = np.r_[np.eye(n_levels)[:, 1:].ravel(), self._couplings]
        graph = replace(self._model._family.graph, design=design)
        start = self._fields.argmax(axis=1).astype(np.uint8)
        posterior = PottsFamily(graph, n_levels, start[None], {0: np.arange(n)})
        second, best = np.sort(self._fields, axis=1).T[-2:]
        return level_probabilities(posterior, eta, self._seed, self._sampler(best - second))[0]


class PottsResults(FieldResults):
    """The ``Results`` of a ``Potts`` field, which can be mapped, and can clean a noisy field.

    ``predict()`` gives each site's probability of each level. On a lattice the levels are the
    last axis, in the order that the summary states; on a graph they are a table's columns.
    """

    model: "Potts"

    def _restoration(self, noisy: Any, values: Array, flip_prob: float, seed: Seed) -> Restoration:
        eta = self.model._natural(self.record.params)
        return PottsRestoration(self.model, eta, values, flip_prob, seed, noisy)

    def _by_level(self, name: str) -> list[str]:
        return [f"{name}[{level}]" for level in self.model._levels.levels]

    def _chances_by_level(self, family: Any, seed: Seed) -> dict[int, Array]:
        eta = self.model._natural(self.record.params)
        return dict(enumerate(level_probabilities(family, eta, seed)[0].T))

    def _picture(self, fields: dict[str, Array]) -> Any:
        return plot_maps(fields, self.model._domain.canvas(), self.model._levels.levels)
