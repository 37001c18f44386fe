"""The modes of a valued model that its chains do not pass between.

A single dyad's count may have two peaks. That shows in its own terms, and Gibbs updates cross it.
Many dyads may also rise together. That is searched for by filling blocks of nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from unnormstat.core.arrays import Array
from unnormstat.core.family import Modes
from unnormstat.core.run import Run
from unnormstat.ergm.terms.transforms import BETWEEN
from unnormstat.ergm.valued.design import CountDesign
from unnormstat.ergm.valued.tails import cohesive_orders, has_triads, sites_among
from unnormstat.mcmc.discrete.family import DiscreteFamily
from unnormstat.mcmc.modes import draws_from

_COUNTS = np.unique(np.r_[np.arange(256), np.geomspace(256, 2e6, 400).round()])
_SAMPLED_SITES = 64
# In log probability: a dip that holds a chain back, and a peak too low to matter at any dyad.
_DIP, _NEGLIGIBLE = 7.0, 35.0
# In steps of a proposal.
_WIDE = 8
_LEVELS = np.array([0, 1, 2, 4, 16, 64, 512, 8192])
_FIRST_BLOCK, _RELAXED_BLOCK, _LARGEST_BLOCK = 12, 48, 384
_MAX_RELAXED, _SWEEPS_A_STAGE, _MAX_STAGES = 2, 8, 256
# In log mass: by how much one network must outweigh a mode, and how light a mode may be ignored.
_MARGIN, _LIGHT = 12.0, 5.0


class DyadPeaks:
    """The weight that the dyad-independent terms give each count, at a few telling dyads."""

    def __init__(self, design: CountDesign, scale: float, highest: int) -> None:
        """Chains start from the data, whose values have this scale and go this high."""
        self._highest = highest
        self._design, self._scale, reference = design, scale, design.reference
        edges = [[t.a - 1, t.a, t.b, t.b + 1] for t in design.transforms if t.shape == BETWEEN]
        counts = np.unique(np.r_[_COUNTS, np.ravel(edges), reference.highest])
        counts = counts[
            (reference.lowest <= counts) & (counts <= min(reference.highest, _COUNTS[-1]))
        ]
        self._values = counts - reference.lowest
        self._transformed = np.array([t.of(counts) for t in design.transforms]).reshape(
            -1, len(counts)
        )
        self._last: tuple[bytes, int] | None = None

    def reach(self, eta: Array) -> int:
        """A value past the last peak, if a wide dip lies before it; otherwise 0."""
        if (last := self._last) is None or last[0] != eta.tobytes():
            last = self._last = eta.tobytes(), self._reach(eta)
        return last[1]

    def _reach(self, eta: Array) -> int:
        slopes, values = self._design.slopes(eta), self._values
        some = np.linspace(0, len(slopes) - 1, _SAMPLED_SITES).astype(int)
        rows = np.unique(slopes[np.r_[some, slopes.argmin(axis=0), slopes.argmax(axis=0)]], axis=0)
        logs = rows @ self._transformed
        if not self._design.reference.n_levels:
            logs = logs[logs[:, -1] < logs[:, -2]]  # any others are held down by dependent terms
        logs -= logs.max(axis=1, keepdims=True)
        above = np.maximum.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
        # Proposals go from zero to anywhere near the data's counts, over any dip.
        below = np.maximum.accumulate(np.where(values > 0, logs, -np.inf), axis=1)
        below = np.where(values > _WIDE * self._scale, np.maximum(below, logs[:, :1]), below)
        matters = (above > -_NEGLIGIBLE) | (values <= self._highest)
        widths = ((logs < np.minimum(below, above) - _DIP) & matters) @ np.gradient(values)
        is_split = widths > _WIDE * max(1.0, np.sqrt(self._scale))
        if not is_split.any():
            return 0
        return int(1.05 * values[matters[is_split].any(axis=0)].max()) + 24


@dataclass(frozen=True)
class BlockSearch:
    family: DiscreteFamily
    design: CountDesign
    #: A typical count other than zero.
    scale: float
    #: The family's method of that name.
    conditionals: Callable[[Array, Array, Array], tuple[Array, Array]]
    eta: Array
    #: A typical network of the chains' own mode, and their summaries.
    state: Array
    seen: Array
    run: Run

    @property
    def top(self) -> int:
        return self.family.n_levels - 1 if self.family.n_levels else 2 * int(self.state.max()) + 8

    def modes(self) -> Modes:
        family, state, relaxed = self.family, self.state, []
        levels = np.union1d(np.minimum(_LEVELS, self.top if family.n_levels else _LEVELS), self.top)
        own = family.summarize([state])[0] @ self.eta
        for block, n_nodes in self._blocks():
            self.run.check()
            gains = np.array([family.summarize([self._with(block, c)])[0] for c in levels])
            gains = gains @ self.eta - own
            # Of all the ways to choose these nodes, the search may have found an unlikely one.
            choices = n_nodes * (1 + np.log(len(self.design.place) / n_nodes))
            if gains.max() > self._entropy_bound(block) + choices + _MARGIN:
                return _rival(levels[gains.argmax()] > state[block].mean())
            if n_nodes <= _RELAXED_BLOCK:
                # The mass of a mode can lie in its spread, so the best blocks get a chain too.
                relaxed.append((gains[levels == self.top][0] / len(block), len(block), block))
        most_promising = sorted(relaxed, key=lambda entry: -entry[0])[:_MAX_RELAXED]
        largest = [max(relaxed, key=lambda entry: entry[1])] if relaxed else []
        for block in {id(block): block for _, _, block in largest + most_promising}.values():
            for level in (self.top, 0):
                if self._stays_heavy(block, level):
                    return _rival(level > 0)
        return Modes()

    def _blocks(self) -> list[tuple[Array, int]]:
        """The sites among ever more nodes, which are drawn together by their terms or counts."""
        design = self.design
        most = _RELAXED_BLOCK if has_triads(design) else _LARGEST_BLOCK
        ends = design.reference.lowest + np.array([0, self.top])
        rises = np.array([np.diff(transform.of(ends))[0] for transform in design.transforms])
        blocks = {}
        for appeal in (design.slopes(self.eta) @ rises, np.minimum(self.state, 1.0)):
            for nodes in cohesive_orders(design, appeal, most):
                for size in np.unique(np.minimum(_FIRST_BLOCK << np.arange(6), len(nodes))):
                    if len(block := sites_among(design, nodes[:size])):
                        blocks[block.tobytes()] = block, int(size)
        return list(blocks.values())

    def _with(self, block: Array, level: int) -> Array:
        state = self.state.copy()
        state[block] = level
        return state

    def _entropy_bound(self, block: Array) -> float:
        """Of counts with this mean, geometric ones have the most entropy."""
        mean = (self.state[block].sum() + 1) / len(block)
        each = xlogy(1 + mean, 1 + mean) - xlogy(mean, mean)
        return float(len(block) * min(each, np.log(self.family.n_levels or np.inf)))

    def _stays_heavy(self, block: Array, level: int) -> bool:
        """Whether from this level the block stays apart, in a mode that matters.

        The block as it stands is swept alongside, since it was chosen for its counts.
        """
        family, eta, run = self.family, self.eta, self.run
        chains = [
            family.chain(eta, start, run.stream(), sampler="metropolis", sites=block)
            for start in (self._with(block, level), self.state)
        ]
        last = np.inf
        for stage in range(1, _MAX_STAGES + 1):
            summary, _ = (draws_from(family, chain, _SWEEPS_A_STAGE, run)[-1] for chain in chains)
            far, own = (chain.state() for chain in chains)
            low, high = sorted([far[block].sum(), own[block].sum()])
            if high <= 1.5 * low + 4 * np.sqrt(self.scale * (low + 1)):
                return False
            if stage % 16 == 0:
                was_seen = (
                    (self.seen.min(axis=0) <= summary) & (summary <= self.seen.max(axis=0))
                ).all()
                if high - low >= last and not was_seen:
                    break
                last = high - low
        return self._log_mass(far, block) > self._log_mass(own, block) - _LIGHT

    def _log_mass(self, state: Array, block: Array) -> float:
        """Roughly that of the state's mode: its energy, and the entropy of each site given all."""
        family, eta = self.family, self.eta
        return float(
            family.summarize([state])[0] @ eta - self.conditionals(eta, state, block)[1].sum()
        )


def _rival(is_higher: bool) -> Modes:
    return Modes(count=2, rival=f"networks with far {'higher' if is_higher else 'lower'} counts")
