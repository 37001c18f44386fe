"""The two sample spaces, each with its Markov chain and a plain law; and the default energy."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError
from unnormstat.neural.tensors import Energy, Random, energies, energies_and_slopes, many_energies

# The best rate for Langevin proposals (Roberts and Rosenthal 1998).
_ACCEPTANCE = 0.574


class RowChains(ABC):
    #: The sweeps that take a chain a useful distance.
    stride: float

    @abstractmethod
    def run(self, energy: Energy, x: Tensor, sweeps: float, random: Random) -> Tensor:
        """Where the chains end, if they start at ``x``."""


class GibbsChains(RowChains):
    """A sweep is d updates, each at a random site."""

    stride = 1.0

    @torch.no_grad()
    def run(self, energy: Energy, x: Tensor, sweeps: float, random: Random) -> Tensor:
        n, d = x.shape
        now = energies(energy, x)
        for _ in range(math.ceil(sweeps * d)):
            sites = random.below(d, n, 1)
            flipped = x.scatter(1, sites, 1 - x.gather(1, sites))
            then = energies(energy, flipped)
            moves = random.uniform(n) < torch.sigmoid(now - then)
            x, now = torch.where(moves[:, None], flipped, x), torch.where(moves, then, now)
        return x


class Langevin(RowChains):
    """A sweep is one Langevin step with a Metropolis correction, so its size causes no bias.

    Steps have the shape of the data's covariance, ``root @ root.T``. Their size is tuned between
    runs, never within one.
    """

    stride = 10.0

    def __init__(self, root: Tensor) -> None:
        self.root, self.size = root, 0.5 / len(root) ** (1 / 6)

    def _at(self, energy: Energy, x: Tensor) -> tuple[Tensor, Tensor]:
        """U, and half a step's change of momentum."""
        values, slopes = energies_and_slopes(energy, x)
        return values.detach(), slopes @ self.root * (-self.size / 2)

    @torch.no_grad()
    def run(self, energy: Energy, x: Tensor, sweeps: float, random: Random) -> Tensor:
        now, push = self._at(energy, x)
        accepted = []
        for _ in range(math.ceil(sweeps)):
            noise = random.normal(*x.shape)
            proposed = x + self.size * (noise + push) @ self.root.T
            then, next_push = self._at(energy, proposed)
            noise_back = noise + push + next_push
            log_ratio = now - then + (noise.square() - noise_back.square()).sum(1) / 2
            moves = random.uniform(len(x)).log() < log_ratio
            x, now = torch.where(moves[:, None], proposed, x), torch.where(moves, then, now)
            push = torch.where(moves[:, None], next_push, push)
            accepted.append(moves)
        self.size *= math.exp(torch.cat(accepted).float().mean().item() - _ACCEPTANCE)
        return x


# In standard deviations of the data.
_WIDE, _FAR, _FARTHER = 3.0, 1e2, 1e4


class SampleSpace(nn.Module, ABC):
    """Its arrays are buffers, so that they follow ``to()`` and are saved with the weights."""

    name: ClassVar[str]
    #: What ``noise=`` calls the plain law, and the default ``perturbation=``.
    law: ClassVar[str]
    mean: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))

    @classmethod
    @abstractmethod
    def of(cls, rows: Array) -> Self:
        """With the plain law fitted to these rows."""

    @abstractmethod
    def features(self, x: Tensor) -> Tensor:
        """The rows on a scale that suits a network."""

    @abstractmethod
    def chains(self) -> RowChains:
        """New Markov chains."""

    @abstractmethod
    def draw_near(self, centres: Tensor, blurs: Tensor, random: Random) -> Tensor:
        """A draw for each centre. Its blur runs from 0, the centre itself, to 1, the plain law.

        A blur of 2 is a law wider than the plain one. From 1 on the centre plays no part.
        """

    @abstractmethod
    def log_density_near(self, x: Tensor, centres: Tensor, blurs: Tensor) -> Tensor:
        """The log density of ``draw_near``, by row of ``x`` and by centre."""

    def sample(self, n: int, random: Random) -> Tensor:
        return self.draw_near(self.mean.expand(n, -1), self.mean.new_ones(n), random)

    @abstractmethod
    def log_density(self, x: Tensor) -> Tensor:
        """Of the plain law."""

    @abstractmethod
    def check_has_finite_mass(self, energy: Energy, random: Random) -> None:
        """Raise if Z is seen to be infinite."""


class Bits(SampleSpace):
    """Rows of 0 and 1. The plain law has independent bits."""

    name, law = "binary", "bernoulli"

    @classmethod
    def of(cls, rows: Array) -> Self:
        space = cls(rows.shape[1])
        # Kept from 0 and 1 by more than single precision can lose.
        chances = np.clip((rows.sum(axis=0) + 0.5) / (len(rows) + 1), 1e-6, 1 - 1e-6)
        space.mean = torch.tensor(chances)
        return space

    def features(self, x: Tensor) -> Tensor:
        return 2 * x - 1

    def chains(self) -> RowChains:
        return GibbsChains()

    def _chances(self, centres: Tensor, blurs: Tensor) -> Tensor:
        chances = torch.lerp(centres, self.mean, blurs[:, None]).clamp(1e-6, 1 - 1e-6)
        return torch.where(blurs[:, None] > 1, 0.5, chances)

    def draw_near(self, centres: Tensor, blurs: Tensor, random: Random) -> Tensor:
        return (random.uniform(*centres.shape) < self._chances(centres, blurs)).to(random.dtype)

    def log_density_near(self, x: Tensor, centres: Tensor, blurs: Tensor) -> Tensor:
        chances = self._chances(centres, blurs)
        return x @ chances.logit().T + torch.log1p(-chances).sum(1)

    def log_density(self, x: Tensor) -> Tensor:
        return x @ self.mean.logit() + torch.log1p(-self.mean).sum()

    def check_has_finite_mass(self, energy: Energy, random: Random) -> None:
        """A finite space always has."""


class Reals(SampleSpace):
    """Rows of real numbers. The plain law is normal, with the covariance ``root @ root.T``."""

    name, law = "real", "gaussian"
    root: Tensor
    inverse_root: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("root", torch.eye(width, dtype=torch.float64))
        self.register_buffer("inverse_root", torch.eye(width, dtype=torch.float64))

    @classmethod
    def of(cls, rows: Array) -> Self:
        space = cls(rows.shape[1])
        root = np.linalg.cholesky(np.atleast_2d(np.cov(rows, rowvar=False, bias=True)))
        space.mean, space.root = torch.tensor(rows.mean(axis=0)), torch.tensor(root)
        space.inverse_root = torch.tensor(np.linalg.inv(root))
        return space

    def standardize(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.inverse_root.T

    def place(self, z: Tensor) -> Tensor:
        return self.mean + z @ self.root.T

    def features(self, x: Tensor) -> Tensor:
        # A network of these grows too slowly to dig a well far out in the normal law's tails.
        return self.standardize(x).asinh()

    def chains(self) -> RowChains:
        return Langevin(self.root)

    def _means_and_scales(self, centres: Tensor, blurs: Tensor) -> tuple[Tensor, Tensor]:
        kept = (1 - blurs.square()).clamp(min=0).sqrt()
        return kept[:, None] * self.standardize(centres), torch.where(blurs > 1, _WIDE, blurs)

    def draw_near(self, centres: Tensor, blurs: Tensor, random: Random) -> Tensor:
        means, scales = self._means_and_scales(centres, blurs)
        return self.place(means + scales[:, None] * random.normal(*centres.shape))

    def log_density_near(self, x: Tensor, centres: Tensor, blurs: Tensor) -> Tensor:
        z, (means, scales) = self.standardize(x), self._means_and_scales(centres, blurs)
        squares = z.square().sum(1, keepdim=True) - 2 * z @ means.T + means.square().sum(1)
        return -squares / (2 * scales.square()) - self.width * scales.log() - self._log_volume()

    def log_density(self, x: Tensor) -> Tensor:
        return -self.standardize(x).square().sum(-1) / 2 - self._log_volume()

    def _log_volume(self) -> Tensor:
        return self.root.diagonal().log().sum() + self.width * math.log(2 * math.pi) / 2

    def check_has_finite_mass(self, energy: Energy, random: Random) -> None:
        """Along each ray, U must outgrow the logarithm of the volume."""
        rays = torch.cat([self.inverse_root.T, random.normal(1024, self.width)])
        rays = nn.functional.normalize(torch.cat([rays, -rays]))
        far, farther = (many_energies(energy, self.place(r * rays)) for r in (_FAR, _FARTHER))
        is_flat = farther - far <= self.width * math.log(_FARTHER / _FAR)
        if (is_flat | farther.isneginf()).any():
            raise DegeneracyError(
                "In some directions the energy does not rise far from the data, so Z is infinite "
                "and the model has no density or draws. Add a term that confines it, such as a "
                "multiple of ‖x‖², as the default energy does."
            )


SPACES: dict[str, type[SampleSpace]] = {"binary": Bits, "real": Reals}


# The default energy.


_UNITS = 128


class DefaultEnergy(nn.Module):
    """A perceptron with three hidden layers, minus the log density of the space's plain law.

    So training starts near that law, and Z is finite. Saved fits depend on this architecture.
    """

    def __init__(self, space: SampleSpace) -> None:
        super().__init__()
        self.space = space
        sizes = [(space.width, _UNITS), (_UNITS, _UNITS), (_UNITS, _UNITS), (_UNITS, 1)]
        # Left unset here, since the usual start would draw from torch's global generator.
        self.layers = nn.ModuleList(nn.utils.skip_init(nn.Linear, *size) for size in sizes)

    @classmethod
    def started(cls, space: SampleSpace, random: Random) -> Self:
        """With random weights, on the scale that torch gives them."""
        energy = cls(space).to(random.device, random.dtype)
        for layer in energy.layers:
            bound = 1 / math.sqrt(layer.get_parameter("weight").shape[1])
            for values in layer.parameters():
                nn.init.uniform_(values, -bound, bound, generator=random.generator)
        return energy

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        units = self.space.features(x)
        for layer in hidden:
            units = nn.functional.silu(layer(units))
        return last(units).squeeze(-1) - self.space.log_density(x)
