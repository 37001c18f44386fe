"""Several chains run side by side, in pieces short enough to interrupt."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, warn
from unnormstat.core.family import Chain, Family, States
from unnormstat.core.run import Run
from unnormstat.sampling.mixing import autocorrelation_times

R = TypeVar("R")

#: Fixed, so that one seed gives one result on any number of cores.
N_CHAINS = 4
_UPDATES_PER_CALL = 500_000
_MOST_WATCHED = 64
_LONGEST_SPACING = 2048


class Chains:
    """Chains on one family. They keep their states when the parameters change."""

    def __init__(
        self,
        family: Family,
        run: Run,
        *,
        starts: States | None = None,
        sites: Sequence[Array] | None = None,
        sampler: str = "auto",
        stop_on_runaway: bool = False,
    ) -> None:
        if starts is None:
            picks = np.linspace(0, len(family.data) - 1, N_CHAINS).astype(int)
            starts = [family.data[k] for k in picks]
        self.family, self.run = family, run
        self.states = self.starts = list(starts)
        #: The summaries from which ``settle`` last judged the chains.
        self.settled = self.blank(len(self.states), 0)
        self._sites, self._sampler, self._stop_on_runaway = sites, sampler, stop_on_runaway

    @classmethod
    def completing(cls, family: Family, observations: Sequence[int], run: Run) -> "Chains":
        """A chain over the unobserved sites of each of these observations."""
        starts = [family.data[k] for k in observations]
        sites = [family.unobserved[k] for k in observations]
        return cls(family, run, starts=starts, sites=sites)

    def __len__(self) -> int:
        return len(self.states)

    def draw(self, eta: Array, n: int, thin: int, burnin: int = 0) -> Array:
        """Summaries of ``n`` draws a chain, as a (chain, draw, column) array."""
        out = self.blank(len(self), n)
        self._each(eta, burnin, n * thin, lambda k, chain: self._advance(chain, out[k], thin))
        return out

    def draw_states(self, eta: Array, n: int, thin: int, burnin: int = 0) -> States:
        """``n`` states from each chain, one chain after another."""
        if self.family.states_from(self.blank(0)) is not None:
            revealed = self.family.states_from(np.concatenate(self.draw(eta, n, thin, burnin)))
            assert revealed is not None
            return revealed

        def collect(_: int, chain: Chain) -> list[Array]:
            states = []
            for _draw in range(n):
                self._advance(chain, self.blank(1), thin)
                states.append(chain.state())
            return states

        return [state for states in self._each(eta, burnin, n * thin, collect) for state in states]

    def batches_of_states(self, eta: Array, total: int, thin: int) -> Iterator[States]:
        """At least ``total`` states, in batches small enough to hold."""
        left = math.ceil(total / len(self))
        most = max(1, 2_000_000 // self.family.sweep_size)
        while left > 0:
            yield self.draw_states(eta, min(left, most), thin)
            left -= most

    def settle(self, eta: Array, *, apart: float = 2.0, strict: bool = False) -> int:
        """Burn in, and return the sweeps in ``apart`` autocorrelation times.

        Draws two such times apart have a correlation of about 0.02.
        Chains that do not mix get a warning or, if ``strict``, a ``DegeneracyError``.
        """
        thin, length = 1, 128 if apart >= 1 else 64
        while True:
            self.settled = self.draw(eta, length, thin, burnin=length // 4 * thin)
            time = slowest_time(self.settled)
            if time < 5.0:
                return int(np.ceil(apart * time * thin))
            if thin * time > _LONGEST_SPACING:
                problem = f"The chains had not mixed after {length * thin} sweeps."
                if strict:
                    raise DegeneracyError(problem)
                warn(f"{problem} The model is near-degenerate here; the draws may mislead.")
                return thin
            thin *= 2 if time < 12 else 4

    def blank(self, *shape: int) -> Array:
        """Room for summaries."""
        like = self.family.observed
        return np.empty((*shape, like.shape[1]), like.dtype)

    def _each(
        self, eta: Array, burnin: int, sweeps: int, work: Callable[[int, Chain], R]
    ) -> list[R]:
        """Burn each chain in and put it to work. If one fails, none of them moves."""
        streams = [self.run.stream() for _ in self.states]

        def task(k: int) -> tuple[R, Array]:
            chain = self.family.chain(
                eta,
                self.states[k],
                streams[k],
                sampler=self._sampler,
                sites=None if self._sites is None else self._sites[k],
                stop_on_runaway=self._stop_on_runaway,
            )
            if burnin:
                self._advance(chain, self.blank(1), burnin)
            return work(k, chain), chain.state()

        updates = len(self) * (burnin + sweeps) * self.family.sweep_size
        results = self.run.map(task, range(len(self)), updates)
        self.states = [state for _, state in results]
        return [result for result, _ in results]

    def _advance(self, chain: Chain, out: Array, thin: int) -> None:
        most_sweeps = max(1, _UPDATES_PER_CALL // self.family.sweep_size)
        size = max(1, most_sweeps // thin)
        for first in range(0, len(out), size):
            for done in range(0, thin, most_sweeps):
                self.run.check()
                chain.run(out[first : first + size], min(most_sweeps, thin - done))


def slowest_time(summaries: Array) -> float:
    """The longest autocorrelation time, in draws, among the columns and their sum."""
    recent = summaries[:, -4096:]
    step = math.ceil(recent.shape[2] / _MOST_WATCHED)
    watched = np.dstack([recent[:, :, ::step], recent.sum(axis=2, dtype=float)])
    # A column that hardly ever moves says little about mixing, and says it noisily.
    moves = (watched != watched[:1, :1]).mean(axis=(0, 1)) > 0.02
    return float(autocorrelation_times(watched[:, :, moves]).max()) if moves.any() else 1.0
