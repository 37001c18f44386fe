"""Gaussian and Ornstein–Uhlenbeck perturbations, on data standardised by their covariance."""

from abc import abstractmethod

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.sampling.continuous import ContinuousFamily, continuous
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation


class ContinuousPerturbation(Perturbation):
    """A perturbation that needs only to place the candidates and give their offsets."""

    def check(self, family: Family) -> None:
        continuous(family, "this perturbation")

    def rows_per_data_set(self, family: Family) -> float:
        return 2000.0

    @abstractmethod
    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each row of ``data``, m alternatives, and m + 1 offsets with the datum's first."""

    def _generator(
        self, family: ContinuousFamily, count: int, n_states: int, stream: Array
    ) -> np.random.Generator:
        return np.random.default_rng(stream)

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = continuous(family, "this perturbation")
        data = np.repeat(np.asarray(states), count, axis=0)
        rng = self._generator(family, count, len(states), stream)
        others, offsets = self.alternatives(family, data, m, rng)
        # An alternative outside the support cannot be the datum, and T may not exist there.
        is_out = ~family.contains(others) | (offsets[:, 1:] == -np.inf)
        offsets[:, 1:][is_out] = -np.inf
        others = np.where(is_out[:, :, None], data[:, None], others)
        summaries = np.empty((len(data), m + 1, len(pilot)))
        summaries[:, 0] = np.repeat(family.summarize(states), count, axis=0)
        summaries[:, 1:] = family.summarize(others.reshape(len(data) * m, -1)).reshape(
            len(data), m, -1
        )
        return Contrasts(summaries, offsets)


class Gaussian(ContinuousPerturbation, by_name=True):
    """x_j = x + √t (ξ + ζ_j), with one ξ for the row. The time t = 1/d moves x by about 1."""

    name = "gaussian"

    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        n, d = data.shape
        moves = rng.standard_normal((n, 1, d)) + rng.standard_normal((n, m, d))
        moves = (moves.reshape(-1, d) @ family.shape.root.T).reshape(n, m, d) / np.sqrt(d)
        return data[:, None] + moves, np.zeros((n, m + 1))


class OrnsteinUhlenbeck(ContinuousPerturbation, by_name=True):
    """Both stages run dX = −X/2 dt + dW for the time 1/d.

    That process is reversible for the standard normal law, so the offset is ‖x‖²/2.
    """

    name = "ou"

    def check(self, family: Family) -> None:
        if continuous(family, "this perturbation").support.is_periodic:
            raise Unsupported("the 'ou' perturbation pulls towards a centre, and a circle has none")

    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        n, d = data.shape
        kept, fresh = np.exp(-0.5 / d), np.sqrt(-np.expm1(-1 / d))
        start = family.shape.standardize(data)[:, None]
        middle = kept * start + fresh * rng.standard_normal((n, 1, d))
        ends = kept * middle + fresh * rng.standard_normal((n, m, d))
        offsets = (np.hstack([start, ends]) ** 2).sum(axis=2) / 2
        return family.shape.place(ends.reshape(-1, d)).reshape(n, m, d), offsets
