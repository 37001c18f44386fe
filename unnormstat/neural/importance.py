"""log Z and draws, from rows with importance weights whose mean is Z.

The weights come from enumeration where that is cheap. Otherwise rows are drawn from a known
mixture and, if a few weights dominate, annealed towards the model (Neal 2001).
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from unnormstat.core.errors import EstimationError, OutOfTime, warn
from unnormstat.core.family import LogPartition
from unnormstat.core.run import Run
from unnormstat.neural.spaces import SampleSpace
from unnormstat.neural.tensors import Energy, Random, energies, many_energies

_MAX_ENUMERATED_BITS = 18
_CENTRES, _SCOUTING_STRIDES, _MIN_BLUR = 64, 10, 0.03
_CHAINS = 1024
_MAX_PLAIN_CELLS, _MAX_PLAIN_DRAWS = 2**23, 2**16
_TEMPERATURES = (0, 0, 16, 64, 256, 1024)
# With fewer effective draws than this, the weights' own spread understates the error.
_ENOUGH_PLAIN, _ENOUGH_ANNEALED = 500, 100
_SEPARATING_STRIDES = 3


class Weighted(NamedTuple):
    rows: Tensor
    #: In double precision, on the CPU.
    log_weights: Tensor

    @property
    def effective(self) -> float:
        """The number of independent draws that these are worth."""
        return 1 / self.log_weights.softmax(0).square().sum().item()


class Importance:
    """Weighted draws of one energy, given some of the data.

    The proposal is half the plain law and a wider one. Its other half blurs the ends of chains
    that began at the data or far from them, so that no mode which they found is overlooked.
    """

    def __init__(
        self, energy: Energy, space: SampleSpace, data: Tensor, random: Random, run: Run
    ) -> None:
        self.energy, self.space, self.random, self.run = energy, space, random, run
        self.chains = space.chains()
        self.is_exact = space.name == "binary" and space.width <= _MAX_ENUMERATED_BITS
        if not self.is_exact:
            space.check_has_finite_mass(energy, random)
            self._scout(data)

    def _scout(self, data: Tensor) -> None:
        plain_and_wide = self.random.tensor([1.0, 2.0])
        self.centres, self.blurs = self.space.mean.expand(2, -1), plain_and_wide
        near = data[self.random.below(len(data), _CENTRES)]
        far = self.space.draw_near(near, plain_and_wide[1].expand(_CENTRES), self.random)
        self._add_centres(self._moved(torch.cat([near, far]), _SCOUTING_STRIDES))

    def _add_centres(self, rows: Tensor) -> None:
        self.centres = torch.cat([self.centres, rows])
        self.blurs = torch.cat([self.blurs, _MIN_BLUR ** self.random.uniform(len(rows))])
        n_blurred = len(self.centres) - 2
        self.log_shares = self.random.tensor([0.4, 0.1] + [0.5 / n_blurred] * n_blurred).log()

    def _moved(self, rows: Tensor, strides: int) -> Tensor:
        for _ in range(strides):
            rows = self.chains.run(self.energy, rows, self.chains.stride, self.random)
            self.run.check()
        return rows

    def _proposal_energy(self, x: Tensor) -> Tensor:
        parts = self.space.log_density_near(x, self.centres, self.blurs)
        parts = parts + self.log_shares
        # Parts far below the largest add nothing, and their exponentials would underflow slowly.
        return -parts.clamp(min=parts.detach().amax(1, keepdim=True) - 40).logsumexp(1)

    def _between(self, beta: float, x: Tensor) -> Tensor:
        return beta * energies(self.energy, x) + (1 - beta) * self._proposal_energy(x)

    def _log_ratios(self, rows: Tensor) -> Tensor:
        of_model = many_energies(self.energy, rows).cpu().double()
        return many_energies(self._proposal_energy, rows).cpu().double() - _checked(of_model)

    def _draw(self, temperatures: int) -> Weighted:
        n_plain = max(_CHAINS, min(_MAX_PLAIN_DRAWS, _MAX_PLAIN_CELLS // self.space.width))
        parts = self.random.choice(self.log_shares, _CHAINS if temperatures else n_plain)
        rows = self.space.draw_near(self.centres[parts], self.blurs[parts], self.random)
        # Closest at the start, where the two laws' energies differ most.
        betas = (torch.linspace(0, 1, temperatures + 2, dtype=torch.float64) ** 2).tolist()
        log_weights = betas[1] * self._log_ratios(rows)
        for beta, next_beta in pairwise(betas[1:]):
            self.run.report(f"annealing through {temperatures} temperatures", beta**0.5)
            between = partial(self._between, beta)
            rows = self.chains.run(between, rows, self.chains.stride / 3, self.random)
            log_weights += (next_beta - beta) * self._log_ratios(rows)
        return Weighted(rows, log_weights)

    def _batches(self) -> Iterator[Weighted]:
        """Without end, each with as little annealing as spreads the weights well enough."""
        for temperatures in _TEMPERATURES:
            enough = _ENOUGH_ANNEALED if temperatures else _ENOUGH_PLAIN
            if (trial := self._draw(temperatures)).effective >= enough:
                # The trial itself is left out, since it was chosen for its even weights.
                return iter(partial(self._draw, temperatures), None)
            if not temperatures:  # its heaviest draws show where the proposal is too thin
                self._add_centres(
                    self._moved(self._resampled(trial, _CENTRES), _SEPARATING_STRIDES)
                )
        raise EstimationError(
            f"Even after annealing through {temperatures:,} temperatures, {_CHAINS:,} draws are "
            f"worth only {trial.effective:.0f}, so neither log Z nor draws can be trusted. The "
            "energy has narrow wells, perhaps where no data lie. Train it with ridge, with a wider "
            "perturbation, or on fewer columns."
        )

    def _enumerated(self) -> Weighted:
        places = torch.arange(self.space.width, device=self.random.device)
        numbers = torch.arange(2**self.space.width, device=self.random.device)
        rows = (numbers[:, None] >> places & 1).to(self.random.dtype)
        return Weighted(rows, -_checked(many_energies(self.energy, rows).cpu().double()))

    def log_partition(self, tol: float) -> LogPartition:
        if self.is_exact:
            return LogPartition(self._enumerated().log_weights.logsumexp(0).item())
        # The logarithms of the sums of the weights and of their squares.
        sums, count, mcse = torch.full((2,), -math.inf, dtype=torch.float64), 0, math.inf
        batches = self._batches()
        try:
            while mcse > tol:
                logs = next(batches).log_weights
                sums = sums.logaddexp(torch.stack([logs, 2 * logs]).logsumexp(1))
                count += len(logs)
                mcse = math.sqrt(max(math.exp(sums[1] - 2 * sums[0]) - 1 / count, 0.0))
                self.run.report("log Z", (tol / max(mcse, tol)) ** 2)
        except OutOfTime:
            if not count:
                raise
            if mcse > tol:
                warn(f"max_time passed with the error of log Z at {mcse:.3g}, above {tol=:g}.")
        return LogPartition(sums[0].item() - math.log(count), mcse)

    def sample(self, n: int) -> Tensor:
        """Resample each batch to half of what it is worth, and let chains part the repeats."""
        if self.is_exact:
            return self._resampled(self._enumerated(), n)
        drawn, count, batches = [], 0, self._batches()
        while count < n:
            batch = next(batches)
            rows = self._resampled(batch, min(n - count, math.ceil(batch.effective / 2)))
            drawn += [self._moved(part, _SEPARATING_STRIDES) for part in rows.split(_CHAINS)]
            count += len(rows)
            self.run.report("simulating", count / n)
        return torch.cat(drawn)

    def _resampled(self, batch: Weighted, n: int) -> Tensor:
        relative = (batch.log_weights - batch.log_weights.max()).to(batch.rows)
        return batch.rows[self.random.choice(relative, n)]


def _checked(values: Tensor) -> Tensor:
    if (values.isnan() | values.isneginf()).any():
        raise EstimationError(
            "The energy is NaN or −inf at some rows, so the model has no density. Where a row is "
            "impossible, return +inf."
        )
    return values
