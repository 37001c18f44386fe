"""The parameter map of a family that has a log base measure."""

from functools import cached_property

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.parameters import Parameters


class ParametersWithBase(Parameters):
    """The last statistic is the log base measure. Its η is 1, and it has no parameter."""

    @cached_property
    def statistic(self) -> Array:
        return np.arange(len(self.names))

    def natural_from_full(self, values: Array) -> Array:
        eta = super().natural_from_full(values)
        eta[-1] = 1.0
        return eta

    def pull(self, theta: Array, gradients: Array) -> Array:
        return super().pull(theta, gradients[..., :-1])
