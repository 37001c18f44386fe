"""Markov chains that leave exp(−U) invariant: one chain for each row."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from unnormstat.neural.tensors import Energy, Random, energies, energies_and_slopes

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
