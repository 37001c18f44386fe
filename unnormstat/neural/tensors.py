"""Where tensors live, how they are drawn at random, and how an energy is called on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

#: From rows of shape (n, d) to U, of shape (n,).
Energy: TypeAlias = Callable[[Tensor], Tensor]

_ROWS_AT_ONCE = 2048


def find_device(name: str | torch.device) -> torch.device:
    """The device, once it has shown that it can hold numbers and draw them."""
    try:
        device = torch.empty(0, device=name).device
        torch.Generator(device)
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
        raise ValueError(f"device={name!r} is not available: {reason}. Use 'cpu'.") from None
    return device


def check_module(energy: Any) -> None:
    if energy is not None and not isinstance(energy, nn.Module):
        raise TypeError(f"energy must be an instance of torch.nn.Module, not {energy!r}.")


def type_of(module: nn.Module | None) -> torch.dtype:
    """The type of the rows that a module expects."""
    tensors = [] if module is None else [*module.parameters(), *module.buffers()]
    return next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)


@dataclass(frozen=True)
class Random:
    """Random tensors of one type on one device. With no generator, torch's global one serves."""

    generator: torch.Generator | None
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def seeded(cls, rng: np.random.Generator, device: torch.device, dtype: torch.dtype) -> Self:
        return cls(torch.Generator(device).manual_seed(int(rng.integers(2**63))), device, dtype)

    def tensor(self, values: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), device=self.device, dtype=self.dtype)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def below(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=self.generator, device=self.device)

    def choice(self, log_weights: Tensor, count: int) -> Tensor:
        """``count`` places along the last axis, with replacement."""
        return torch.multinomial(log_weights.softmax(-1), count, True, generator=self.generator)


def energies(energy: Energy, x: Tensor) -> Tensor:
    """U of each row, where ``x`` may have further leading axes."""
    rows = x.reshape(-1, x.shape[-1])
    values = energy(rows)
    if not isinstance(values, Tensor) or values.shape not in ((len(rows),), (len(rows), 1)):
        found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values)
        raise ValueError(
            f"The energy must return a tensor with one number for each row, but for shape "
            f"{tuple(rows.shape)} it returned {found}."
        )
    return values.reshape(x.shape[:-1])


@torch.no_grad()
def many_energies(energy: Energy, x: Tensor) -> Tensor:
    """U of any number of rows, in bounded memory."""
    return torch.cat([energies(energy, part) for part in x.split(_ROWS_AT_ONCE)])


def gradient(values: Tensor, x: Tensor, **options: bool) -> Tensor:
    """The slope of each row's value in that row's own ``x``."""
    if not values.requires_grad:
        return torch.zeros_like(x)
    ones = torch.ones_like(values)
    return torch.autograd.grad(values, x, ones, materialize_grads=True, **options)[0]


@torch.enable_grad()
def energies_and_slopes(energy: Energy, x: Tensor) -> tuple[Tensor, Tensor]:
    """U, which can still be differentiated in the weights, and ∇U, which cannot."""
    x = x.detach().requires_grad_()
    values = energies(energy, x)
    return values, gradient(values, x, retain_graph=True)
