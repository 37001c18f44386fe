"""The training loop, and what it leaves. Adam's rate warms up, and then decays along a cosine."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import nn

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, OutOfTime, warn
from unnormstat.core.run import Run
from unnormstat.neural.losses import Loss, Task
from unnormstat.neural.rows import RowLayout
from unnormstat.neural.spaces import SampleSpace
from unnormstat.neural.tensors import many_energies

_LONGEST_WARM_UP = 300
# A loss this many times its first or its ordinary size has diverged.
_DIVERGED = 1e3


@dataclass(frozen=True)
class Schedule:
    steps: int
    lr: float
    ridge: float
    max_time: float | None
    progress: bool | None

    def rate(self, step: int) -> float:
        warmth = min(1.0, (step + 1) / min(_LONGEST_WARM_UP, self.steps / 10))
        return self.lr * warmth * (1 + math.cos(math.pi * step / self.steps)) / 2


def train(task: Task, loss: Loss, plan: Schedule) -> pd.DataFrame:
    """Change the energy's weights in place, and return the history."""
    weights = [values for values in task.energy.parameters() if values.requires_grad]
    groups = [
        {"params": weights, "weight_decay": plan.ridge / len(task.rows)},
        {"params": list(loss.parameters)},
    ]
    optimizer = torch.optim.Adam(groups, fused=True)
    values: list[float] = []
    try:
        with Run(0, 1, plan.max_time, plan.progress) as run:
            for step in range(plan.steps):
                value = loss(task.batch())
                values.append(value.item())
                _check_loss(values, loss, plan)
                if not value.requires_grad:
                    raise ValueError("The loss has no gradient in the energy's weights.")
                for group in optimizer.param_groups:
                    group["lr"] = plan.rate(step)
                value.backward()
                optimizer.step()
                optimizer.zero_grad()
                run.report(f"training, loss {values[-1]:.3f}", (step + 1) / plan.steps)
    except OutOfTime:
        if len(values) < plan.steps:
            warn(
                f"max_time={plan.max_time:g} stopped the training after {len(values):,} of "
                f"{plan.steps:,} steps, before the learning rate had decayed. Ask for fewer steps."
            )
    if not all(weight.isfinite().all() for weight in weights):
        raise _diverged("a weight is not finite", values, loss, plan)
    if values and (warning := loss.warning(float(np.mean(values[-100:])))):
        warn(warning)
    return _history(values, plan)


def _history(values: list[float], plan: Schedule) -> pd.DataFrame:
    rates = [plan.rate(step) for step in range(len(values))]
    steps = pd.RangeIndex(1, len(values) + 1, name="step")
    return pd.DataFrame({"loss": values, "lr": rates}, steps, dtype=float)


def _check_loss(values: list[float], loss: Loss, plan: Schedule) -> None:
    first, last = values[0], values[-1]
    if not math.isfinite(first):
        raise EstimationError(
            f"The loss is {first} before any training, so the energy or its slope is not finite "
            "at some of the data, or at the rows that they are compared with."
        )
    if not abs(last) <= _DIVERGED * max(abs(first), loss.scale):
        raise _diverged(f"it went from {first:.3g} to {last:.3g}", values, loss, plan)


def _diverged(sign: str, values: list[float], loss: Loss, plan: Schedule) -> EstimationError:
    error = EstimationError(
        f"The loss diverged at step {len(values):,}: {sign}. The learning rate lr={plan.lr:g} may "
        f"be too high; or {loss.instability}."
    )
    error.history = _history(values, plan)
    return error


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
