"""Small energies whose answers are known."""

from itertools import product

import numpy as np
import torch
from torch import nn

from unnormstat.neural import EnergyModel


class Linear(nn.Module):
    """U = −θ·T(x), for a function ``statistics`` that takes the columns as the core's do."""

    def __init__(self, statistics, theta):
        super().__init__()
        self.statistics = statistics
        self.theta = nn.Parameter(torch.tensor(theta, dtype=torch.float32))

    def forward(self, x):
        return -torch.stack(self.statistics(x.T), dim=1) @ self.theta


class Fixed(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def wrapped(function, data, support):
    """A result for an energy that needs no training."""
    return EnergyModel(data, Fixed(function), support=support).fit(steps=0, seed=1)


def perceptron(width, seed=0, activation=nn.Tanh):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(width, 8), activation(), nn.Linear(8, 1))


def all_states(width):
    return np.array(list(product((0, 1), repeat=width)))
