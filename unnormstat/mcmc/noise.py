"""Noise for NCE that needs no chain: independent sites, or a user's own distribution."""

from typing import Any

import numpy as np
from scipy import stats

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, Noise, States

# With fewer observations than this, all the sites share one distribution.
_ENOUGH_FOR_EACH_SITE = 100


class BernoulliNoise(Noise):
    """Independent sites, each on with its own chance."""

    def __init__(self, family: Family, chances: Array) -> None:
        self.family, self.chances = family, chances

    def sample(self, n: int, rng: np.random.Generator) -> States:
        return self.family.from_vectors(rng.random((n, len(self.chances))) < self.chances)

    def log_density(self, states: States) -> Array:
        logs = np.log(self.chances), np.log1p(-self.chances)
        return self.family.vectors(states) @ (logs[0] - logs[1]) + logs[1].sum()


class CategoricalNoise(Noise):
    """Independent sites, which take each of their ``n_levels`` about as often as in the data."""

    def __init__(self, family: Family, n_levels: Array) -> None:
        self.family, vectors, levels = (
            family,
            family.vectors(family.data),
            np.arange(n_levels.max()),
        )
        counts = np.column_stack([family.weights @ (vectors == level) for level in levels])
        if family.n_obs < _ENOUGH_FOR_EACH_SITE:
            counts = counts.sum(axis=0)
        weights = np.where(levels < n_levels[:, None], counts + 0.5, 0.0)
        #: By site and value.
        self.chances = weights / weights.sum(axis=1, keepdims=True)

    def sample(self, n: int, rng: np.random.Generator) -> States:
        uniforms = rng.random((n, len(self.chances)))
        passed = sum(uniforms >= bound for bound in self.chances.cumsum(axis=1).T[:-1])
        return self.family.from_vectors(np.asarray(passed))

    def log_density(self, states: States) -> Array:
        sites = np.arange(len(self.chances))
        return np.log(self.chances[sites, self.family.vectors(states)]).sum(axis=1)


class CountNoise(Noise):
    """Independent negative binomial counts, with the data's mean and no less spread."""

    def __init__(self, family: Family) -> None:
        vectors = family.vectors(family.data).astype(float)
        mean, square = (family.weights @ powers / family.n_obs for powers in (vectors, vectors**2))
        if family.n_obs < _ENOUGH_FOR_EACH_SITE:
            mean, square = mean.mean(), square.mean()
        mean += 0.5 / vectors.size
        variance = np.maximum(square - mean**2, 1.1 * mean)
        self.family, self.width = family, vectors.shape[1]
        self.counts = stats.nbinom(mean**2 / (variance - mean), mean / variance)

    def sample(self, n: int, rng: np.random.Generator) -> States:
        return self.family.from_vectors(self.counts.rvs((n, self.width), random_state=rng))

    def log_density(self, states: States) -> Array:
        return self.counts.logpmf(self.family.vectors(states)).sum(axis=1)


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
