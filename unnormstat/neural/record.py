"""What a training leaves behind."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import nn

from unnormstat.core.arrays import Array
from unnormstat.neural.rows import RowLayout
from unnormstat.neural.spaces import SampleSpace
from unnormstat.neural.tensors import many_energies

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class TrainingRecord:
    module: nn.Module
    #: On the module's device, and of its type.
    space: SampleSpace
    layout: RowLayout
    #: Some of the training rows, to start chains at and to plot.
    sample: Array
    history: pd.DataFrame
    method: str
    seed: int

    def energies(self, rows: Array) -> Array:
        """U of rows that have been checked. Only a part at a time goes to the device."""
        if not len(rows):
            return np.empty(0)
        parts = np.array_split(np.ascontiguousarray(rows), 1 + rows.size // _CELLS_AT_ONCE)
        values = [many_energies(self.module, self.space.mean.new_tensor(part)) for part in parts]
        return torch.cat(values).cpu().double().numpy()
