"""The picture of a training: its loss, and the energy where that can be drawn."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.neural.record import TrainingRecord
from unnormstat.postfit.report import literal, panels

_GRID = 160
# Energies this far above the lowest have no mass to speak of, and would wash out the rest.
_HIGHEST = 10.0


def plot_training(record: TrainingRecord) -> Any:
    is_drawable = record.layout.support == "real" and record.space.width <= 2
    figure, axes = panels(2 if is_drawable else 1, width=4.0, height=3.0)
    _draw_loss(axes[0], record)
    if is_drawable:
        columns, is_table = record.layout.columns, record.layout.is_table
        names = [literal(name) if is_table else f"column {name}" for name in columns]
        draw = _draw_curve if len(names) == 1 else _draw_map
        draw(axes[1], record, names)
    return figure


def _draw_loss(axis: Any, record: TrainingRecord) -> None:
    loss = record.history["loss"]
    smooth = loss.rolling(max(1, len(loss) // 25), center=True, min_periods=1).mean()
    axis.plot(loss, color="0.8", linewidth=0.5, label="each batch")
    axis.plot(smooth, color="C0", label="moving mean")
    axis.set(xlabel="step", ylabel=f"{record.method.upper()} loss")
    axis.legend(frameon=False, loc="upper right")


def _around(values: Array) -> Array:
    margin = 0.15 * np.ptp(values)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID)


def _draw_curve(axis: Any, record: TrainingRecord, names: list[str]) -> None:
    grid = _around(record.sample)
    values = record.energies(grid[:, None])
    axis.plot(grid, values - np.nanmin(values), color="C0")
    axis.plot(record.sample, np.full(len(record.sample), -0.3), "|", color="0.3", alpha=0.1)
    axis.set(xlabel=names[0], ylabel="U above its lowest")


def _draw_map(axis: Any, record: TrainingRecord, names: list[str]) -> None:
    across, up = np.meshgrid(*map(_around, record.sample.T))
    values = record.energies(np.column_stack([across.ravel(), up.ravel()])).reshape(up.shape)
    levels = np.linspace(0, _HIGHEST, 21)
    heights = values - np.nanmin(values)
    shades = axis.contourf(across, up, heights, levels, cmap="viridis_r", extend="max")
    axis.plot(*record.sample[:300].T, ".", color="black", markersize=1.5)
    axis.set(xlabel=names[0], ylabel=names[1])
    axis.figure.colorbar(shades, ax=axis, label="U above its lowest", ticks=levels[::4])
