"""A Markov chain on graphs, which makes more room for ties whenever it runs out."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import RunawayError
from unnormstat.core.family import Chain
from unnormstat.ergm.graph.ties import COUNT, OVERFLOWED
from unnormstat.ergm.samplers.moves import CERTAIN
from unnormstat.ergm.samplers.scores import Scan, scored_toggles
from unnormstat.ergm.samplers.system import GraphSystem
from unnormstat.ergm.samplers.toggles import metropolis_hastings
from unnormstat.mcmc.discrete.family import NO_SITES

if TYPE_CHECKING:
    from unnormstat.ergm.family import GraphFamily


def more_capacity(system: GraphSystem) -> tuple[int, int]:
    return 2 * system.ties.net.lists.shape[1], 2 * len(system.ties.sites)


class GraphChain(Chain):
    """Runs ``sweeps`` or, if that is None, the sampler for sparse graphs."""

    def __init__(
        self,
        family: "GraphFamily",
        eta: Array,
        state: Array,
        stream: Array,
        sweeps: Callable[..., None] | None,
        free: Array,
        stop_on_runaway: bool,
    ) -> None:
        self.family, self.eta, self.stream, self.sweeps = family, eta, stream, sweeps
        self.system = family.loaded_system(eta, state, free)
        unobserved = len(family.unobserved.get(0, NO_SITES)) / family.n_sites
        self._observed = len(family.data[0])
        self._held = np.flatnonzero(family.dependent & (np.abs(eta) > CERTAIN))
        self._most_ties = (
            (4 * self._observed + 1000) / max(1 - unobserved, 1e-9) if stop_on_runaway else np.inf
        )

    def run(self, out: Array, thin: int) -> None:
        def work(stream: Array) -> None:
            if self.sweeps is None:
                metropolis_hastings(self.system, stream, out, thin, self.family.sweep_size)
            else:
                self.sweeps(self.system, stream, out, thin)

        self._attempt(out, work)

    def run_scored(self, out: Array, thin: int, scores: Array) -> None:
        def work(stream: Array) -> None:
            scores[:] = 0.0
            system, scan = self.system, self._scan
            if self.sweeps is None:
                scored_toggles(system, scan, stream, thin * self.family.sweep_size, out, scores)
                return
            for row, score in zip(out[:, None], scores[:, None], strict=True):
                self.sweeps(system, stream, row, thin)
                scored_toggles(system, scan, stream, 0, row, score)

        self._attempt(out, work)

    @cached_property
    def _scan(self) -> Scan:
        return self.family.scanner.scan(self.eta, self.system.free)

    def _attempt(self, out: Array, work: Callable[[Array], None]) -> None:
        while True:
            ties = self.system.ties
            before, stream = ties.sites[: ties.status[COUNT]].copy(), self.stream.copy()
            work(stream)
            if ties.status[COUNT] >= self._most_ties:
                raise RunawayError(
                    f"A chain ran away to dense networks: {ties.status[COUNT]:,} ties and rising, "
                    f"against {self._observed:,} observed."
                )
            if not ties.status[OVERFLOWED]:
                self.stream[:] = stream
                # Rounding errors in a statistic that cannot move would look like slow mixing.
                out[:, self._held] = out[:, self._held].round(9) + 0.0
                return
            capacity = more_capacity(self.system)
            self.system = self.family.loaded_system(self.eta, before, self.system.free, capacity)

    def state(self) -> Array:
        ties = self.system.ties
        return np.sort(ties.sites[: ties.status[COUNT]])
