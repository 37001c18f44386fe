"""Several chains run side by side, in pieces short enough to interrupt."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.family import Chain, Family, Modes, States, Unmixed
from unnormstat.core.run import Run
from unnormstat.mcmc.diagnostics import autocorrelation_times
from unnormstat.mcmc.modes import draws_from

R = TypeVar("R")

#: The count depends on the job alone, so that one seed gives one result on any number of cores.
N_CHAINS, MAX_CHAINS = 4, 16
# A chain is worth its burn-in if it makes this many draws, and this many updates.
_MIN_DRAWS, _MIN_UPDATES = 64, 5_000_000
_UPDATES_PER_CALL = 500_000
_MAX_WATCHED = 64
_REFERENCE_DRAWS = 128
# Chains are given up when draws would have to be this many sweeps apart, and this many updates.
_LONGEST_SPACING, _MAX_UPDATES_APART = 2048, 100_000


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
        #: The summaries from which ``warm_up`` last judged the chains.
        self.warm_up_draws = self.blank(len(self.states), 0)
        #: What ``find_modes`` has found. If there are jumps, the automatic sampler takes them.
        self.modes = Modes()
        #: A log factor for each number of sites that are on; see ``Multicanonical``.
        self.bias = np.empty(0)
        self._latest = self.warm_up_draws
        self._sites, self._sampler, self._stop_on_runaway = sites, sampler, stop_on_runaway

    @classmethod
    def completing(cls, family: Family, observations: Sequence[int], run: Run) -> "Chains":
        """A chain over the unobserved sites of each of these observations."""
        starts = [family.data[k] for k in observations]
        sites = [family.unobserved[k] for k in observations]
        return cls(family, run, starts=starts, sites=sites)

    def __len__(self) -> int:
        return len(self.states)

    def resize(self, n: float, thin: int) -> None:
        """Have as many chains as ``n`` draws in all can keep busy. New ones need a burn-in."""
        busy = min(n / _MIN_DRAWS, n * thin * self.family.sweep_size / _MIN_UPDATES)
        count = N_CHAINS * int(np.clip(busy, N_CHAINS, MAX_CHAINS) // N_CHAINS)
        self.states = [self.states[k % len(self)] for k in range(count)]

    def draw(self, eta: Array, n: int, thin: int, burnin: int = 0) -> Array:
        """Summaries of ``n`` draws a chain, as a (chain, draw, column) array."""
        out = self.blank(len(self), n)
        self._each(eta, burnin, n * thin, lambda k, chain: self._advance(chain, out[k], thin))
        self._latest = out[:, -_REFERENCE_DRAWS:].copy()
        return out

    def draw_scored(self, eta: Array, n: int, thin: int, burnin: int = 0) -> tuple[Array, Array]:
        """``draw``, with a matrix for each draw; see ``Family.score_cost``."""
        out, scores = self.blank(len(self), n), np.zeros((len(self), n, 1 + len(eta), len(eta)))
        self._each(
            eta, burnin, n * thin, lambda k, chain: self._advance(chain, out[k], thin, scores[k])
        )
        self._latest = out[:, -_REFERENCE_DRAWS:].copy()
        return out, scores

    def log_weights(self, draws: Array) -> Array:
        """What undoes the bias, for each of a (chain, draw, site) array of states."""
        if not len(self.bias):
            return np.zeros(draws.shape[:2])
        return -self.bias[np.count_nonzero(draws, axis=2)]

    @property
    def is_jumping(self) -> bool:
        is_chosen = self._sampler != "auto" and len(self.family.samplers) > 1
        return self.modes.jumps is not None and not is_chosen

    def find_modes(self, eta: Array) -> bool:
        """Look for other modes, with the chains burnt in at about η.

        True if the chains now have new modes to jump to, which their earlier draws missed.
        """
        family, states = self.family, self.states
        seen, sites = self._latest, None if self._sites is None else self._sites[0]
        if sites is None:
            family.require_normalizable(eta)
        fewest = _REFERENCE_DRAWS // (8 if family.has_free_summaries else 4)
        if self.is_jumping or len(self.bias) or seen.shape[1] < fewest:
            chain = family.chain(eta, states[0], self.run.stream(), sites=sites)
            seen = draws_from(family, chain, 16 + _REFERENCE_DRAWS // 2, self.run)[None, 16:]
            states = [chain.state(), *states[1:]]
        found = family.other_modes(eta, states, seen, sites, self.run)
        if self.is_jumping:
            found = family.merged_modes(eta, self.modes, found, sites, self.run)
            if found is self.modes:
                return False
        self.modes = found
        if self.is_jumping:
            self.states = [found.starts[k % len(found.starts)] for k in range(len(self))]
        elif self.unreached and not family.may_keep_to_mode:
            raise Unmixed(f"{self.unreached} {family.remedy}")
        return self.is_jumping

    @property
    def unreached(self) -> str:
        """A sentence if ``find_modes`` found a mode that the chains cannot reach, or nothing."""
        if self.modes.rival is None or self.is_jumping:
            return ""
        return (
            f"The model has another mode, of {self.modes.rival}, which the chains never reach and "
            "which holds too much of the probability to be left out."
        )

    @property
    def warnings(self) -> list[str]:
        """What to tell the user of a fit that keeps to one mode."""
        scope = "Estimates and their checks describe the chains' own mode only."
        return [f"{self.unreached} {scope} {self.family.remedy}"] if self.unreached else []

    def require_every_mode(self) -> None:
        """Raise ``Unmixed`` unless the draws can be handed over as a sample from the model."""
        if self.unreached:
            remedy = self.family.remedy if self.modes.jumps is None else "Use sampler='auto'."
            raise Unmixed(
                f"{self.unreached} {remedy} For draws from the chains' own mode only, give "
                "simulate both burnin and thin."
            )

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

    def warm_up(self, eta: Array, *, apart: float = 2.0, strict: bool = True) -> int:
        """Burn in, and return the sweeps in ``apart`` autocorrelation times.

        Draws two such times apart have a correlation of about 0.02. Other modes are probed for.
        Chains that do not mix raise ``Unmixed``. Only a diagnosis of the chains themselves should
        turn ``strict`` off, and gets a warning.
        """
        longest = max(_LONGEST_SPACING, _MAX_UPDATES_APART // self.family.sweep_size)
        # Longer chains can measure a longer time.
        thin, (length, measurable) = 1, (128, 8.0) if apart >= 1 else (64, 5.0)
        while True:
            self.warm_up_draws = self.draw(eta, length, thin, burnin=length // 4 * thin)
            time = slowest_autocorrelation_time(self.warm_up_draws)
            # Chains that began in different modes look slow, however long they run.
            are_apart = self.family.can_jump and thin == 1 and time > length
            if (time < measurable or are_apart or 16 <= thin < 64) and self.find_modes(eta):
                thin = 1
                continue
            if time < measurable:
                return int(np.ceil(apart * time * thin))
            if thin * time > longest:
                problem = (
                    f"The chains had not mixed after {length * thin:,} sweeps, as when a model is "
                    "close to degenerate or has modes that they cannot pass between."
                )
                if strict:
                    raise Unmixed(f"{problem} {self.family.remedy}")
                warn(problem)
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
            chain = self._chain(eta, k, streams[k])
            if burnin:
                self._advance(chain, self.blank(1), burnin)
            return work(k, chain), chain.state()

        updates = len(self) * (burnin + sweeps) * self.family.sweep_size
        results = self.run.map(task, range(len(self)), updates)
        self.states = [state for _, state in results]
        return [result for result, _ in results]

    def _chain(self, eta: Array, k: int, stream: Array) -> Chain:
        state, sites = self.states[k], None if self._sites is None else self._sites[k]
        if self.is_jumping or len(self.bias):
            return self.family.jumping_chain(eta, state, stream, sites, self.modes.jumps, self.bias)
        return self.family.chain(
            eta,
            state,
            stream,
            sampler=self._sampler,
            sites=sites,
            stop_on_runaway=self._stop_on_runaway,
        )

    def _advance(self, chain: Chain, out: Array, thin: int, scores: Array | None = None) -> None:
        most_sweeps = max(1, _UPDATES_PER_CALL // self.family.sweep_size)
        size = max(1, most_sweeps // thin)
        for first in range(0, len(out), size):
            for done in range(0, thin, most_sweeps):
                self.run.check()
                rows, sweeps = slice(first, first + size), min(most_sweeps, thin - done)
                if scores is not None and done + sweeps == thin:
                    chain.run_scored(out[rows], sweeps, scores[rows])
                else:
                    chain.run(out[rows], sweeps)


def slowest_autocorrelation_time(summaries: Array) -> float:
    """The longest autocorrelation time, in draws, among the columns and their sum."""
    recent = summaries[:, -4096:]
    step = math.ceil(recent.shape[2] / _MAX_WATCHED)
    watched = np.dstack([recent[:, :, ::step], recent.sum(axis=2, dtype=float)])
    # A column that hardly ever moves says little about mixing, and says it noisily.
    moves = (watched != watched[:1, :1]).mean(axis=(0, 1)) > 0.02
    return float(autocorrelation_times(watched[:, :, moves]).max()) if moves.any() else 1.0
