"""The model whose energy is a neural network."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import (
    DataError,
    check_choice,
    check_count,
    check_positive,
    quoted,
    suggestion,
)
from unnormstat.core.random import Streams
from unnormstat.neural.losses import LOSSES, Task
from unnormstat.neural.results import EnergyResults
from unnormstat.neural.rows import RowLayout
from unnormstat.neural.spaces import SPACES, DefaultEnergy
from unnormstat.neural.tensors import Random, check_module, find_device, many_energies, type_of
from unnormstat.neural.training import Schedule, TrainingRecord, train

_KEPT_ROWS, _TRIAL_ROWS = 1000, 16
_LARGEST_BATCH = 10**6
# A real column's spread must span this many of the numbers that its type can tell apart.
_MIN_RESOLUTION = 1000


class EnergyModel:
    """The model p(x) ∝ exp(−U(x)), where the energy U is a neural network.

    Parameters
    ----------
    data : array_like, tensor or table
        Complete rows, of shape (n, d). Binary data hold 0 and 1, −1 and 1, or booleans.
    energy : torch.nn.Module, optional
        From a float tensor of shape (n, d) to U, of shape (n,). It sees binary data as 0 and 1,
        and real data in their own units. Each fit trains a copy, in ``eval()`` mode, since U must
        be a fixed function of one row. The default is a perceptron with three hidden layers of
        128, added to the energy of independent bits or of a normal law.
    support : {"binary", "real"}, default "binary"
        What each cell can hold.

    Raises
    ------
    DataError
        The data have the wrong shape or missing values, or values outside the support. Or they
        are real and have no density, because a column is constant or columns are collinear.
    TypeError
        ``energy`` is not a module.

    Examples
    --------
    >>> import unnormstat as us
    >>> from unnormstat.neural import EnergyModel
    >>> answers = us.datasets.lsat()
    >>> result = EnergyModel(answers, support="binary").fit("ed", steps=50, seed=1)
    >>> result.logpdf(answers).shape
    (1000,)

    References
    ----------
    LeCun, Chopra, Hadsell, Ranzato and Huang (2006). A tutorial on energy-based learning. In
    Predicting Structured Data, MIT Press.
    """

    def __init__(
        self, data: Any, energy: nn.Module | None = None, *, support: str = "binary"
    ) -> None:
        check_choice("support", support, SPACES)
        check_module(energy)
        self._layout, self._rows = RowLayout.of(data, support)
        self._energy, self._dtype = energy, type_of(energy)
        if support == "real":
            self._check_resolution()

    def _check_resolution(self) -> None:
        limits, spreads = torch.finfo(self._dtype), self._rows.std(axis=0)
        is_lost = spreads < _MIN_RESOLUTION * limits.eps * np.abs(self._rows.mean(axis=0))
        is_lost |= (spreads > limits.max**0.25) | (spreads < limits.max**-0.25)
        if is_lost.any():
            raise DataError(
                f"The energy works in {self._dtype}, which would lose the detail of the columns "
                f"{self._layout.named(is_lost)}. Centre and scale them."
            )

    def fit(
        self,
        method: str = "ed",
        *,
        steps: int = 2000,
        batch_size: int = 128,
        lr: float = 0.01,
        ridge: float = 0.0,
        seed: Seed = None,
        device: str | torch.device = "cpu",
        max_time: float | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> EnergyResults:
        """Train the energy by Adam, whose rate warms up and then decays to zero along a cosine.

        Parameters
        ----------
        method : {"ed", "cd", "nce", "sm"}, default "ed"
            Energy discrepancy, contrastive divergence, noise-contrastive estimation or, for real
            data, score matching.
        steps : int, default 2000
            The number of batches. With 0, the result wraps an energy that is already trained.
        batch_size : int, default 128
            The rows of each batch, which are drawn with replacement.
        lr : float, default 0.01
            The highest learning rate.
        ridge : float, default 0.0
            Add ridge/2 · Σ weight² to the loss summed over all rows.
        seed : int or numpy.random.Generator, optional
            On the CPU, one seed gives one result for one machine and number of torch threads.
            It also sets the default energy's first weights.
        device : str or torch.device, default "cpu"
            Where the energy is trained and kept, such as ``"cuda"``.
        max_time : float, optional
            After this many seconds, warn and return the energy as it is.
        progress : bool, optional
            By default a terminal or notebook shows a bar once a fit has run for two seconds.
        **options
            The method's own, which are listed below.

        Returns
        -------
        EnergyResults
            It has no standard errors. Judge it by ``logpdf`` on rows that it has not seen.

        Other Parameters
        ----------------
        perturbation : str, Bernoulli or Diffusion, optional
            For ``"ed"``. Binary data take ``"bernoulli"`` (the default), ``Bernoulli(rate)``,
            ``"grid"``, ``"pool"``, ``"grad_grid"`` or ``"grad_bernoulli"``. Real data take
            ``"gaussian"`` (the default) or ``"ou"``, which act on the standardised data, or
            ``Diffusion(0, scale, time=t)`` for normal noise in the data's own units.
        m : int, default 16
            For ``"ed"``, the number of alternatives for each row. Pooling ignores it.
        w : float, default 1.0
            For ``"ed"``, the stabiliser. Any value but 1 biases the fit, and warns.
        sweeps : float, optional
            For ``"cd"``, the length of the chains: by default 1 Gibbs sweep for binary data, and
            10 Langevin steps for real data.
        persistent : bool, default False
            For ``"cd"``, never restart the chains at the data.
        noise : str or distribution, optional
            For ``"nce"``. The default, ``"bernoulli"`` or ``"gaussian"``, is fitted to the data.
            A distribution needs ``rvs`` and ``logpmf`` or ``logpdf``, as in scipy.stats.
        n_noise : int, optional
            For ``"nce"``, the noise draws in each batch: by default 8 × ``batch_size``.

        Raises
        ------
        EstimationError
            The loss diverged. The error's ``history`` has the steps so far.
        ValueError
            An option is invalid, the device is absent, or the energy does not suit the data.
        TypeError
            An option is unknown, or belongs to another method.

        Examples
        --------
        >>> import numpy as np
        >>> from unnormstat.neural import EnergyModel
        >>> model = EnergyModel(np.random.default_rng(0).normal(size=(500, 2)), support="real")
        >>> len(model.fit("ed", perturbation="ou", m=4, steps=20, seed=1).history)
        20

        References
        ----------
        Schröder, Ou, Lim, Li, Vollmer and Duncan (2023). Energy discrepancies: a score-independent
        loss for energy-based models. NeurIPS 36.

        Hinton (2002). Training products of experts by minimizing contrastive divergence. Neural
        Computation 14.

        Gutmann and Hyvärinen (2012). Noise-contrastive estimation of unnormalized statistical
        models. Journal of Machine Learning Research 13.

        Hyvärinen (2005). Estimation of non-normalized statistical models by score matching.
        Journal of Machine Learning Research 6.
        """
        _check_options(method, options)
        check_count("steps", steps, least=0)
        check_count("batch_size", batch_size)
        if batch_size > _LARGEST_BATCH:
            raise ValueError(f"{batch_size=:,} is too large: the limit is {_LARGEST_BATCH:,}.")
        check_positive("lr", lr)
        check_positive("ridge", ridge, or_zero=True)
        plan = Schedule(steps=steps, lr=lr, ridge=ridge, max_time=max_time, progress=progress)
        streams = Streams(seed)
        task = self._task(streams, find_device(device), batch_size)
        if steps and not any(weight.requires_grad for weight in task.energy.parameters()):
            raise ValueError("The energy has no weights to train. To use it as it is, set steps=0.")
        with torch.enable_grad():
            history = train(task, LOSSES[method](task, **options), plan)
        kept = streams.generator().choice(len(self._rows), min(len(self._rows), _KEPT_ROWS), False)
        record = TrainingRecord(
            module=task.energy,
            space=task.space,
            layout=self._layout,
            sample=self._rows[kept],
            history=history,
            method=method,
            seed=streams.seed,
        )
        return EnergyResults(record)

    def _task(self, streams: Streams, device: torch.device, batch_size: int) -> Task:
        random = Random.seeded(streams.generator(), device, self._dtype)
        space = SPACES[self._layout.support].of(self._rows).to(device, self._dtype)
        if self._energy is None:
            energy: nn.Module = DefaultEnergy.started(space, random)
        else:
            energy = copy.deepcopy(self._energy).to(device)
        energy.eval().zero_grad()
        trial = random.tensor(self._rows[:_TRIAL_ROWS])
        try:
            many_energies(energy, trial)
        except (RuntimeError, IndexError) as error:
            shape = tuple(trial.shape)
            raise ValueError(f"The energy fails on rows of shape {shape}: {error}") from error
        return Task(
            energy=energy,
            space=space,
            rows=self._rows,
            columns=self._layout.columns,
            batch_size=batch_size,
            random=random,
            rng=streams.generator(),
        )

    def __repr__(self) -> str:
        n, d = self._rows.shape
        return f"<EnergyModel of {n:,} rows and {d:,} {self._layout.support} columns>"


def _keywords(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def _check_options(method: str, options: Mapping[str, Any]) -> None:
    check_choice("method", method, LOSSES)
    own = _keywords(LOSSES[method])
    if unknown := [option for option in options if option not in own]:
        owners = [name for name, loss in LOSSES.items() if unknown[0] in _keywords(loss)]
        hint = suggestion(unknown[0], own + _keywords(EnergyModel.fit))
        hint = f"It belongs to method={quoted(owners)}." if owners else hint
        raise TypeError(f"Method {method!r} has no option {unknown[0]!r}. {hint}")
