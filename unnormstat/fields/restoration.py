"""Restoring a field whose sites were changed at random, with a fitted model as the prior.

The posterior is again such a model. With K levels, the field of the level that a site shows gains
the evidence log((1 − flip_prob) (K − 1) / flip_prob).
"""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError
from unnormstat.core.random import Streams
from unnormstat.fields.coding import FieldSpec
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.plots import plot_fields


class Restoration:
    """The posterior of the true field, as a fit's ``restore`` returns it.

    Each part is computed when it is first read, and has the form of the noisy field.
    """

    def __init__(
        self, spec: FieldSpec, eta: Array, noisy: Any, flip_prob: float, seed: Seed
    ) -> None:
        self._coding, self._kernels = spec.coding, spec.family.kernels
        codes = self._coding.codes(noisy, "The noisy field")
        if len(codes) != 1:
            raise DataError(f"Restore one field at a time; there are {len(codes)}.")
        #: The noisy field as numbers, and as the user gave it.
        self._noisy, self._given = codes[0], copy.copy(noisy)
        self._seed, n_levels = Streams(seed).seed, self._kernels.n_levels
        prior, self._couplings = self._kernels.split(eta)
        evidence = np.log1p(-flip_prob) - np.log(flip_prob / (n_levels - 1))
        is_shown = self._noisy[:, None] == np.arange(n_levels)
        fields = self._kernels.by_level(prior) + evidence * is_shown
        self._fields = fields - fields[:, :1]

    @property
    def mode(self) -> Any:
        """The most probable field, which tends to be too smooth. It needs β ≥ 0.

        With more than two levels that is NP-hard to find, so this is a field that no expansion of
        a level improves (Boykov, Veksler and Zabih 2001).
        """
        return self._coding.place(self._coding.levels.decode(self._mode[None]), self._given)[0]

    @property
    def marginals(self) -> Any:
        """Each site's probabilities, as from ``predict``; simulated unless the field is tiny."""
        return self._coding.place_probabilities(self._marginals[None].copy(), self._given)[0]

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
        fields = {"noisy": self._noisy}
        if (self._couplings >= 0).all():
            fields["posterior mode"] = self._mode
        if self._kernels.is_binary:
            fields["marginals"] = self._marginals[:, 0]
        else:
            fields["likeliest level"] = self._marginals.argmax(axis=1)
        return plot_fields(fields, self._coding.domain.canvas(), self._coding.levels)

    def __repr__(self) -> str:
        return f"<Restoration of {len(self._noisy)} sites; see mode, marginals and plot()>"

    @cached_property
    def _mode(self) -> Array:
        if (self._couplings < 0).any():
            raise ValueError(
                "A graph cut finds the mode only when no beta is negative. Take each site's "
                "likeliest value from marginals, which gets the fewest sites wrong on average."
            )
        return self._kernels.most_probable(self._fields, self._couplings)

    @cached_property
    def _marginals(self) -> Array:
        n, n_levels = self._fields.shape
        # Each level's field is a covariate, with a coefficient of 1 for that level alone.
        design = np.column_stack([np.ones(n), self._fields[:, 1:]])
        eta = np.r_[np.eye(n_levels)[:, 1:].ravel(), self._couplings]
        graph = replace(self._kernels.graph, design=design, own_tally=None)
        kernels = replace(self._kernels, graph=graph)
        start = self._fields.argmax(axis=1).astype(np.uint8)
        posterior = FieldFamily(kernels, start[None], {0: np.arange(n)})
        second, best = np.sort(self._fields, axis=1).T[-2:]
        # Strong evidence at every site pins large clusters, so that flipping them is wasted work.
        is_pinned = (best - second).min() > np.abs(self._couplings).max() / 2
        return posterior.probabilities(eta, self._seed, "gibbs" if is_pinned else "auto")[0]
