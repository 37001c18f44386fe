"""The four estimators, each as a loss on one batch. Their keywords are ``fit``'s options."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_flag, check_positive, quoted, warn
from unnormstat.core.limits import check_amount, check_limit
from unnormstat.mcmc.noise import OwnNoise
from unnormstat.neural.perturbations import BY_SUPPORT, Choice, find_contrast
from unnormstat.neural.spaces import Reals, SampleSpace
from unnormstat.neural.tensors import Energy, Random, energies, gradient

# A classifier's loss within this share of its least value has stopped teaching anything.
_SEPARATED = 0.01
# With this few bits, a network easily learns a row's parity.
_FEW_BITS = 10
# Modes with this many times the precision of the data as a whole look like spikes.
_SPIKY = 500


class _TensorNoise:
    """The core's reading of a distribution in scipy.stats' style, for rows that are tensors."""

    def __init__(
        self, noise: Any, space: SampleSpace, rows: Array, random: Random, rng: np.random.Generator
    ) -> None:
        as_rows = np.bool_ if space.name == "binary" else np.float64
        family: Any = SimpleNamespace(data=rows, vectors=np.asarray, from_vectors=as_rows)
        self.noise, self.random, self.rng = OwnNoise(family, noise), random, rng

    def sample(self, n: int, random: Random) -> Tensor:
        return random.tensor(self.noise.sample(n, self.rng))

    def log_density(self, x: Tensor) -> Tensor:
        return self.random.tensor(self.noise.log_density(x.numpy(force=True)))


def find_noise(
    noise: Any, space: SampleSpace, rows: Array, random: Random, rng: np.random.Generator
) -> SampleSpace | _TensorNoise:
    if noise is None or (isinstance(noise, str) and noise == space.law):
        return space
    if not (hasattr(noise, "rvs") and (hasattr(noise, "logpmf") or hasattr(noise, "logpdf"))):
        raise ValueError(
            f"For a neural energy of {space.name} data, noise must be {space.law!r} or a "
            f"distribution with rvs and logpmf or logpdf as in scipy.stats, not {noise!r}."
        )
    return _TensorNoise(noise, space, rows, random, rng)


@dataclass(frozen=True)
class Task:
    """What one fit works with. The tensors are on its device."""

    energy: nn.Module
    space: SampleSpace
    rows: Array
    columns: list[Any]
    batch_size: int
    random: Random
    rng: np.random.Generator

    def batch(self) -> Tensor:
        """Drawn with replacement. Only a batch at a time goes to the device."""
        return self.random.tensor(
            self.rows[self.rng.integers(len(self.rows), size=self.batch_size)]
        )


class Loss(ABC):
    #: What else than a high learning rate makes this loss diverge, and the remedy.
    instability: ClassVar[str] = "the energy may be undefined at some perturbed rows"
    #: The size of an ordinary value.
    scale = 1.0
    #: Weights that are trained along with the energy's.
    parameters: tuple[Tensor, ...] = ()

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor: ...

    def warning(self, final: float) -> str | None:
        """What is wrong with a training that ends at this loss."""
        return None


def _discrepancy(log_odds: Tensor, w: float) -> Tensor:
    relative = log_odds[:, 1:] - log_odds[:, :1]
    return nn.functional.pad(relative, (1, 0), value=math.log(w)).logsumexp(1).mean()


def energy_discrepancy(
    energy: Energy,
    x: Tensor,
    *,
    perturbation: Choice,
    m: int = 16,
    w: float = 1.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The energy discrepancy of one batch, for a training loop of your own.

    Each row x is perturbed to y, and alternatives x_1, ..., x_m are drawn from y. The loss is the
    mean of log(w + Σ_j exp(U(x) − U(x_j) + o_j − o_0)), where the offsets o correct for a
    perturbation that is not symmetric. It needs no Markov chain.

    Parameters
    ----------
    energy : callable
        From a tensor of shape (n, d) to U, of shape (n,), with p ∝ exp(−U).
    x : torch.Tensor
        A batch of floats, of shape (n, d). For a binary perturbation it holds 0 and 1.
    perturbation : str, Bernoulli or Diffusion
        As in ``EnergyModel.fit``, except that ``"gaussian"`` and ``"ou"`` take ``x`` to be
        standardised already.
    m : int, default 16
        The number of alternatives for each row.
    w : float, default 1.0
        The stabiliser. Any value but 1 biases the minimum, and less so as ``m`` grows.
    generator : torch.Generator, optional
        On the device of ``x``. The default is torch's global generator.

    Returns
    -------
    torch.Tensor
        One number, to call ``backward()`` on.

    Raises
    ------
    DataError
        ``x`` is not a batch of floats, or a binary perturbation was given other values.
    ValueError
        An option is invalid, or the energy does not return one number for each row.

    Examples
    --------
    >>> import torch
    >>> from unnormstat.neural import energy_discrepancy
    >>> fields = torch.zeros(3, requires_grad=True)
    >>> x = torch.tensor([[1.0, 0.0, 1.0], [1.0, 1.0, 0.0]])
    >>> loss = energy_discrepancy(lambda x: -x @ fields, x, perturbation="bernoulli", m=4)
    >>> round(loss.item(), 3)  # log 5: a flat energy cannot tell the five candidates apart
    1.609
    >>> loss.backward()

    References
    ----------
    Schröder, Ou, Lim, Li, Vollmer and Duncan (2023). Energy discrepancies: a score-independent
    loss for energy-based models. NeurIPS 36.
    """
    if not (isinstance(x, Tensor) and x.is_floating_point() and x.ndim == 2 and x.numel()):
        found = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x)
        raise DataError(f"x must be a tensor of floats, of shape (n, d), not {found}.")
    check_amount("m", m, bytes_each=4 * x.nbytes)
    check_positive("w", w)
    contrast, support = find_contrast(perturbation, range(x.shape[1]))
    if support == "binary" and ((x != 0) & (x != 1)).any():
        raise DataError(f"perturbation={perturbation!r} is for binary data: x must hold 0 and 1.")
    return _discrepancy(contrast(energy, x, m, Random(generator, x.device, x.dtype)), w)


class EnergyDiscrepancy(Loss):
    """The mean of log(w + Σ_j exp(U(x) − U(x_j) + o_j − o_0)) (Schröder et al. 2023)."""

    def __init__(
        self, task: Task, *, perturbation: Choice | None = None, m: int = 16, w: float = 1.0
    ) -> None:
        check_amount("m", m, bytes_each=16 * task.batch_size * task.space.width)
        check_positive("w", w)
        choice, space = task.space.law if perturbation is None else perturbation, task.space
        self.contrast, support = find_contrast(choice, task.columns)
        if support != space.name:
            raise ValueError(
                f"perturbation={choice!r} is for {support} data. For {space.name} data, choose "
                f"from {quoted(BY_SUPPORT[space.name])}."
            )
        self.task, self.m, self.w = task, m, w
        #: A named perturbation of real data acts on them once standardised.
        self.units = space if isinstance(space, Reals) and isinstance(choice, str) else None
        _warn_of_blind_spots(choice, space.width, w)

    def __call__(self, x: Tensor) -> Tensor:
        energy: Energy = self.task.energy
        if (units := self.units) is not None:
            x, energy = units.standardize(x), lambda z: self.task.energy(units.place(z))
        return _discrepancy(self.contrast(energy, x, self.m, self.task.random), self.w)

    def warning(self, final: float) -> str | None:
        if final - math.log(self.w) > _SEPARATED * math.log1p(self.m / self.w):
            return None
        return (
            "The alternatives are nearly always told from the data, so they say little about the "
            "density among the data. Perturb less, or use fewer columns."
        )


def _warn_of_blind_spots(choice: Choice, width: int, w: float) -> None:
    if w != 1:
        towards = "flatter" if w > 1 else "sharper"
        warn(f"w={w:g} makes the density {towards} than the data's. Use w=1, or a larger m.")
    if choice == "pool":
        warn(
            "Pooling compares only rows with the same number of ones, so the chance of each "
            "number is not learned, and logpdf and simulate cannot be trusted."
        )
    if choice in ("grid", "grad_grid") and width <= _FEW_BITS:
        warn(
            f"The {choice!r} perturbation never compares an odd number of ones with an even one, "
            f"and with {width} columns a flexible energy can misweigh them. Use 'bernoulli'."
        )


class ContrastiveDivergence(Loss):
    """The mean U of the data, less that at the ends of short chains (Hinton 2002).

    The chains start at the data or, if persistent, where they last ended (Tieleman 2008). Only
    the gradient has a meaning: the value stays near zero.
    """

    instability = "the chains may be too short to keep up with the energy, so try more sweeps"

    def __init__(
        self, task: Task, *, sweeps: float | None = None, persistent: bool = False
    ) -> None:
        self.task, self.chains = task, task.space.chains()
        self.sweeps = self.chains.stride if sweeps is None else sweeps
        check_positive("sweeps", self.sweeps)
        check_limit("sweeps", self.sweeps)
        check_flag("persistent", persistent)
        self.states = task.batch() if persistent else None

    def __call__(self, x: Tensor) -> Tensor:
        energy, starts = self.task.energy, x if self.states is None else self.states
        ends = self.chains.run(energy, starts, self.sweeps, self.task.random)
        if self.states is not None:
            self.states = ends
        of_data, of_ends = energies(energy, torch.stack([x, ends])).mean(1)
        return of_data - of_ends


class NoiseContrast(Loss):
    """Logistic regression of the data against noise h (Gutmann and Hyvärinen 2012).

    The log odds are ν − U(x) − log h(x) + log(batch_size / n_noise), with a free intercept ν.
    """

    instability = "the energy may be undefined at some of the noise"

    def __init__(self, task: Task, *, noise: Any = None, n_noise: int | None = None) -> None:
        self.task, self.n_noise = task, 8 * task.batch_size if n_noise is None else n_noise
        check_amount("n_noise", self.n_noise, bytes_each=16 * task.space.width)
        self.noise = find_noise(noise, task.space, task.rows, task.random, task.rng)
        with torch.no_grad():
            self.intercept = -self._log_ratios(task.batch()).mean()
        self.parameters = (self.intercept.requires_grad_(),)

    def _log_ratios(self, x: Tensor) -> Tensor:
        return -energies(self.task.energy, x) - self.noise.log_density(x)

    def __call__(self, x: Tensor) -> Tensor:
        n, both = len(x), torch.cat([x, self.noise.sample(self.n_noise, self.task.random)])
        log_odds = self._log_ratios(both) + self.intercept + math.log(n / self.n_noise)
        return (softplus(-log_odds[:n]).sum() + softplus(log_odds[n:]).sum()) / n

    def warning(self, final: float) -> str | None:
        if final > _SEPARATED * math.log1p(self.n_noise / self.task.batch_size):
            return None
        return (
            "The noise is nearly always told from the data, so it says little about the density "
            "among the data. Use noise that is more like them, or method='ed'."
        )


class ScoreMatching(Loss):
    """The mean of ½‖∇U‖² − ΔU (Hyvärinen 2005). ΔU is exact, and costs a pass for each column."""

    instability = (
        "score matching has no minimum if the energy can put a spike on rounded or repeated "
        "values, so try adding a little noise to the data, or method='ed'"
    )

    def __init__(self, task: Task) -> None:
        if not isinstance(task.space, Reals):
            raise ValueError("Score matching needs real data. Use method='ed', 'cd' or 'nce'.")
        self.energy = task.energy
        self.scale = _SPIKY * task.space.inverse_root.square().sum().item()

    def __call__(self, x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        slopes = gradient(energies(self.energy, x), x, create_graph=True)
        bends = [gradient(slopes[:, i], x, create_graph=True)[:, i] for i in range(x.shape[1])]
        return (slopes.square().sum(1) / 2 - torch.stack(bends).sum(0)).mean()

    def warning(self, final: float) -> str | None:
        if final > -self.scale:
            return None
        return f"The loss fell to {final:.3g}, so the density is very spiky: {self.instability}."


LOSSES: dict[str, Any] = {
    "ed": EnergyDiscrepancy,
    "cd": ContrastiveDivergence,
    "nce": NoiseContrast,
    "sm": ScoreMatching,
}
