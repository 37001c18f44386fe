"""Noise for NCE: the space's plain law, or a user's own distribution."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from unnormstat.core.arrays import Array
from unnormstat.mcmc.noise import OwnNoise
from unnormstat.neural.spaces import SampleSpace
from unnormstat.neural.tensors import Random


class _TensorNoise:
    """The core's reading of a distribution in scipy.stats' style, for rows that are tensors."""

    def __init__(
        self, noise: Any, space: SampleSpace, rows: Array, random: Random, rng: np.random.Generator
    ) -> None:
        as_rows = np.bool_ if space.name == "binary" else np.float64
        family: Any = SimpleNamespace(data=rows, vectors=np.asarray, from_vectors=as_rows)
        self.noise, self.random, self.rng = OwnNoise(family, noise), random, rng

    def sample(self, n: int, random: Random) -> Tensor:
        return random.tensor(self.noise.sample(n, self.rng))

    def log_density(self, x: Tensor) -> Tensor:
        return self.random.tensor(self.noise.log_density(x.numpy(force=True)))


def find_noise(
    noise: Any, space: SampleSpace, rows: Array, random: Random, rng: np.random.Generator
) -> SampleSpace | _TensorNoise:
    if noise is None or (isinstance(noise, str) and noise == space.law):
        return space
    if not (hasattr(noise, "rvs") and (hasattr(noise, "logpmf") or hasattr(noise, "logpdf"))):
        raise ValueError(
            f"For a neural energy of {space.name} data, noise must be {space.law!r} or a "
            f"distribution with rvs and logpmf or logpdf as in scipy.stats, not {noise!r}."
        )
    return _TensorNoise(noise, space, rows, random, rng)
