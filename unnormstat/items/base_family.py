"""What the families of binary items and of items with more levels share."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.inputs.binary_values import observed_mask
from unnormstat.mcmc.discrete.crossing import CrossingFamily

_LEADING_AXES = 3


class TableFamily(CrossingFamily):
    """A state is a row of answers. It is its own summary, because T is far longer."""

    summary_type = np.uint8
    data: Array

    def __init__(self, items: list[str], data: States, unobserved: dict[int, Array]) -> None:
        self.items, self.data, self.unobserved = items, np.asarray(data), unobserved
        self.n_sites = self.sweep_size = len(items)

    @property
    def is_seen(self) -> Array:
        """Marks the cells that have an answer."""
        return observed_mask(self.data.shape, self.unobserved)

    def empty_summary(self) -> Array:
        return np.zeros(self.n_sites, np.uint8)

    def summarize(self, states: States) -> Array:
        return np.array(states, np.uint8)

    def origins(self, states: States) -> Array:
        return self.summarize(states)

    def states_from(self, summaries: Array) -> States:
        return summaries


def leading_axes(couplings: Array) -> list[Array]:
    """The directions in which the items pull together most, each with both its signs."""
    axes = np.linalg.eigh(couplings)[1].T[-_LEADING_AXES:]
    return [sign * axis for axis in axes for sign in (1, -1)]
