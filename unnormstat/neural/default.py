"""The default energy."""

import math
from typing import Self

from torch import Tensor, nn

from unnormstat.neural.spaces import SampleSpace
from unnormstat.neural.tensors import Random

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
