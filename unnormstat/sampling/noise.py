"""Noise for NCE that needs no chain: independent sites, or a user's own distribution."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, Noise, States


class BernoulliNoise(Noise):
    """Independent sites, each on with its own chance."""

    def __init__(self, family: Family, chances: Array) -> None:
        self.family, self.chances = family, chances

    def sample(self, n: int, rng: np.random.Generator) -> States:
        return self.family.from_vectors(rng.random((n, len(self.chances))) < self.chances)

    def log_density(self, states: States) -> Array:
        logs = np.log(self.chances), np.log1p(-self.chances)
        return self.family.vectors(states) @ (logs[0] - logs[1]) + logs[1].sum()


class OwnNoise(Noise):
    """A distribution in scipy.stats' style, over whole observations or for each site alike."""

    def __init__(self, family: Family, distribution: Any) -> None:
        self.family, self.width = family, family.vectors(family.data[:1]).shape[1]
        self._log = getattr(distribution, "logpmf", None) or getattr(distribution, "logpdf", None)
        if self._log is None or not hasattr(distribution, "rvs"):
            raise TypeError(
                f"noise must be 'model', {family.noise!r}, or a distribution with rvs and logpmf "
                f"or logpdf as in scipy.stats, not {type(distribution).__name__}."
            )
        self._rvs = distribution.rvs
        trial = self._rvs(size=2, random_state=np.random.default_rng(0))
        self._is_per_site = np.ndim(trial) == 1

    def sample(self, n: int, rng: np.random.Generator) -> States:
        size = (n, self.width) if self._is_per_site else n
        vectors = np.asarray(self._rvs(size=size, random_state=rng))
        if vectors.size != n * self.width:
            raise ValueError(
                f"The noise drew shape {vectors.shape} for {n} observations of {self.width} values."
            )
        states = self.family.from_vectors(vectors := vectors.reshape(n, self.width))
        if not np.array_equal(self.family.vectors(states), vectors):
            raise ValueError("The noise drew values that the model's data cannot take.")
        return states

    def log_density(self, states: States) -> Array:
        assert self._log is not None
        logs = np.reshape(self._log(self.family.vectors(states)), (len(states), -1)).sum(axis=1)
        if not np.isfinite(logs).all():
            raise ValueError("The noise must have a positive density at every observation.")
        return logs
