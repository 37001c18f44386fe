"""A trained energy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import EstimationError, OutOfTime, check_positive
from unnormstat.core.family import LogPartition
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.neural.importance import Importance
from unnormstat.neural.saving import read_record, write_record
from unnormstat.neural.tensors import Random, check_module, find_device
from unnormstat.neural.training import TrainingRecord
from unnormstat.postfit.report import literal, panels


class EnergyResults:
    """A trained energy, as ``EnergyModel.fit`` and ``load`` return it.

    Attributes
    ----------
    history : pandas.DataFrame
        The batch's ``loss`` and the learning rate ``lr``, by step.
    module : torch.nn.Module
        The trained energy itself, on its device, for work that needs its weights or gradients.
    method : str
        The estimator, such as ``"ed"``.
    seed : int
        The seed that repeats the fit, whether or not one was given.
    """

    def __init__(self, record: TrainingRecord) -> None:
        self._record = record
        self.history, self.module = record.history, record.module
        self.method, self.seed = record.method, record.seed

    def energy(self, x: Any) -> Array:
        """U of each row. Only differences in U have a meaning.

        Parameters
        ----------
        x : array_like, tensor or table
            Rows in the form of the fitted data. A table's columns are matched by label.

        Returns
        -------
        numpy.ndarray
            Of shape (n,).

        Raises
        ------
        DataError
            The rows have other columns or values than the fitted data could have.

        Examples
        --------
        >>> from unnormstat.neural import EnergyModel
        >>> result = EnergyModel([[1, 1], [1, 1], [1, 0]]).fit(steps=20, seed=1)
        >>> common, unseen = result.energy([[1, 1], [0, 0]])
        >>> bool(common < unseen)
        True
        """
        return self._record.energies(self._record.layout.read(x))

    def log_partition(
        self,
        *,
        tol: float = 0.05,
        seed: Seed = None,
        max_time: float | None = None,
        progress: bool | None = None,
    ) -> LogPartition:
        """log Z, by importance sampling that is annealed where needed. Exact up to 18 bits.

        Parameters
        ----------
        tol : float, default 0.05
            Sampling goes on until the Monte Carlo error is at most this.
        seed : int or numpy.random.Generator, optional
            By default it follows from the fit's, so that the answer is the one ``logpdf`` uses.
        max_time : float, optional
            After this many seconds, warn and return the estimate with a larger error.
        progress : bool, optional
            As in ``fit``.

        Returns
        -------
        LogPartition
            Its ``value``, and its Monte Carlo standard error ``mcse``. That error cannot allow for
            a narrow well which is far from the data and which no chain finds.

        Raises
        ------
        DegeneracyError
            The energy does not rise far from the data, so Z is infinite.
        EstimationError
            A few weights dominate even after the longest annealing, or when ``max_time`` passes.

        Examples
        --------
        >>> import numpy as np
        >>> from unnormstat.neural import EnergyModel
        >>> data = np.random.default_rng(0).normal(size=(500, 2))
        >>> result = EnergyModel(data, support="real").fit(steps=20, seed=1)
        >>> result.log_partition(tol=0.01).mcse <= 0.01
        True

        References
        ----------
        Neal (2001). Annealed importance sampling. Statistics and Computing 11.
        """
        check_positive("tol", tol)
        seed = self.seed + 1 if seed is None else seed
        with self._importance(seed, max_time, progress) as importance:
            return importance.log_partition(tol)

    @cached_property
    def _log_z(self) -> float:
        return self.log_partition().value

    def logpdf(self, x: Any) -> Array:
        """The log density, or log probability, of each row: −U(x) − log Z.

        Parameters
        ----------
        x : array_like, tensor or table
            As for ``energy``.

        Returns
        -------
        numpy.ndarray
            Of shape (n,). All share one Monte Carlo error, ``log_partition().mcse``.

        Raises
        ------
        DataError
            As for ``energy``.
        EstimationError
            As for ``log_partition``.

        Examples
        --------
        >>> import numpy as np
        >>> from unnormstat.neural import EnergyModel
        >>> result = EnergyModel([[1, 1], [1, 1], [1, 0]]).fit(steps=20, seed=1)
        >>> print(np.exp(result.logpdf([[0, 0], [0, 1], [1, 0], [1, 1]])).sum().round(4))
        1.0
        """
        return -self.energy(x) - self._log_z

    def simulate(
        self,
        n: int = 1,
        *,
        seed: Seed = None,
        max_time: float | None = None,
        progress: bool | None = None,
    ) -> Array | pd.DataFrame:
        """Draw rows from the trained model.

        They are resampled from the weighted draws behind ``log_partition``, so far modes get their
        right shares, and then moved by a short chain. They are nearly independent.

        Parameters
        ----------
        n : int, default 1
            The number of rows.
        seed : int or numpy.random.Generator, optional
            On the CPU, one seed gives one set of rows.
        max_time : float, optional
            After this many seconds, give up.
        progress : bool, optional
            As in ``fit``.

        Returns
        -------
        numpy.ndarray or pandas.DataFrame
            Of shape (n, d), coded as the fitted data were, and a table if they were one.

        Raises
        ------
        EstimationError
            As for ``log_partition``, or ``max_time`` passed.

        Examples
        --------
        >>> import unnormstat as us
        >>> from unnormstat.neural import EnergyModel
        >>> EnergyModel(us.datasets.lsat()).fit(steps=20, seed=1).simulate(3, seed=1).shape
        (3, 5)
        """
        check_amount("n", n, bytes_each=24 * self._record.space.width)
        with self._importance(seed, max_time, progress) as importance:
            return self._record.layout.write(importance.sample(n).cpu().double().numpy())

    @contextmanager
    def _importance(
        self, seed: Seed, max_time: float | None, progress: bool | None
    ) -> Iterator[Importance]:
        space = self._record.space
        try:
            with Run(seed, 1, max_time, progress) as run:
                random = Random.seeded(run.generator(), space.mean.device, space.mean.dtype)
                data = random.tensor(self._record.sample)
                yield Importance(self._record.module, space, data, random, run)
        except OutOfTime:
            raise EstimationError(f"{max_time=:g} passed before there were enough draws.") from None

    def plot(self) -> Any:
        """Draw the loss by step and, for one or two real columns, the energy around the data.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import numpy as np
        >>> from unnormstat.neural import EnergyModel
        >>> data = np.random.default_rng(0).normal(size=(500, 2))
        >>> figure = EnergyModel(data, support="real").fit(steps=20, seed=1).plot()
        """
        return plot_training(self._record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, the history and up to 1,000 training rows to one file, with no code.

        Parameters
        ----------
        path : path
            ``unnormstat.neural.load`` opens it.

        Raises
        ------
        OSError
            The file cannot be written. Any older file there is left as it was.
        TypeError
            The module's ``state_dict()`` holds something that is not plain data.

        Examples
        --------
        >>> from unnormstat.neural import EnergyModel
        >>> EnergyModel([[1, 1], [1, 1], [1, 0]]).fit(steps=20, seed=1).save("pairs.energy")
        """
        write_record(self._record, path)

    def __repr__(self) -> str:
        return f"<Neural energy trained by {self.method} for {len(self.history):,} steps>"


def load(
    path: str | os.PathLike[str],
    energy: nn.Module | None = None,
    *,
    device: str | torch.device = "cpu",
) -> EnergyResults:
    """Open a saved neural energy. Nothing in the file is run or unpickled.

    Parameters
    ----------
    path : path
        A file written by a result's ``save``.
    energy : torch.nn.Module, optional
        If the fit had an energy of your own, a module built in the same way. A copy of it takes
        the stored weights.
    device : str or torch.device, default "cpu"
        Where to keep the energy, wherever it was trained.

    Returns
    -------
    EnergyResults

    Raises
    ------
    DataError
        The file is damaged, foreign or from a newer version. Or ``energy`` is needed and absent,
        or does not reproduce the energies that were stored with the weights.
    ValueError
        The device is absent.

    Examples
    --------
    >>> from unnormstat.neural import EnergyModel, load
    >>> result = EnergyModel([[1, 1], [1, 1], [1, 0]]).fit(steps=20, seed=1)
    >>> result.save("pairs.energy")
    >>> load("pairs.energy")
    <Neural energy trained by ed for 20 steps>
    """
    check_module(energy)
    return EnergyResults(read_record(path, energy, find_device(device)))


# The picture of a training: its loss, and the energy where that can be drawn.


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
