"""Families whose chains can be made to jump between modes."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Modes
from unnormstat.core.run import Run
from unnormstat.mcmc.discrete.family import DiscreteFamily, SystemChain
from unnormstat.mcmc.discrete.jumps import Jumps, jumping_sweeps, weighed_sweep
from unnormstat.mcmc.discrete.primitives import System
from unnormstat.mcmc.modes import Basin, explore, explore_sites, new_basins

_WEIGHED_SWEEPS, _OWN_SWEEPS = 15, 128
_RANDOM_STARTS, _FURTHER_STARTS = 4, 16
# In log mass. A sweep's estimate of it is rough, so a lighter mode may yet be the heaviest.
_RIVAL, _CONTENDER = 5.0, 25.0


class CrossingFamily(DiscreteFamily):
    """A family whose state is an array of all its sites, each with a few values."""

    can_jump = True
    #: Whether two modes can have the same T, as all off and all on do if T counts agreements.
    may_hide_modes: ClassVar[bool] = False

    def constant_states(self) -> list[Array]:
        """Every site at one value, or as near to it as the site can come."""
        vectors = np.arange(self.n_levels).repeat(self.n_sites).reshape(-1, self.n_sites)
        return list(self.from_vectors(vectors))

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        """Starts that lead to another mode if there is one. Every healthy fit pays for them."""
        return self.constant_states() + self.random_states(np.full(_RANDOM_STARTS, 10.0), rng)

    def landmarks(self, eta: Array) -> list[Array]:
        """States that are worth jumping to, if any are known, such as the most probable one."""
        return []

    def random_states(self, evenness: Array, rng: np.random.Generator) -> list[Array]:
        """Independent sites. In each state the values' shares are Dirichlet with that parameter."""
        shares = [rng.dirichlet(np.full(self.n_levels, even)) for even in evenness]
        vectors = [rng.choice(self.n_levels, self.n_sites, p=share) for share in shares]
        return list(self.from_vectors(np.array(vectors)))

    def separable_parts(self, sites: Array) -> Array:
        """A number for each of these sites. Parts with different numbers do not interact."""
        return np.zeros(len(sites), int)

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        jumps, weights = jumps or Jumps.of([], self.n_sites), np.empty(self.n_levels)

        def sweeps(system: System, stream: Array, out: Array, thin: int) -> None:
            jumping_sweeps(system, jumps, bias, weights, stream, out, thin)

        system = self.loaded_system(eta, state, self.all_sites() if sites is None else sites)
        return SystemChain(system, sweeps, stream)

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        rng = run.generator()
        if not (starts := self.far_states(eta, rng)):
            return Modes()
        basins, explorer = [Basin(seen[0], self.rows(seen[0]).dot(eta), states[0])], explore
        if self.may_hide_modes:
            chain = self.chain(eta, states[0], run.stream(), sites=sites)
            basins, explorer = [explore_sites(self, eta, chain, run, _OWN_SWEEPS)], explore_sites
        basins += new_basins(self, eta, basins, [*states[1:], *starts], sites, run, explorer)
        if len(basins) == 1:
            return Modes()
        landmarks = self.landmarks(eta)
        further = landmarks or self.random_states(np.ones(_FURTHER_STARTS), rng)
        basins += new_basins(self, eta, basins, further, sites, run, explorer)

        free = self.all_sites() if sites is None else sites
        surveys = [self._survey(eta, basin.state, free, run) for basin in basins]
        centres, masses = (np.array(part) for part in zip(*surveys, strict=True))
        # A wall between two levels wanders slowly, so a survey sees it at just one of its places.
        for landmark in landmarks:
            centres = np.vstack([centres, centres[0]])
            centres[-1, free] = landmark[free]
        jumps = {swaps.tobytes(): swaps for swaps in self._jumps(centres) if len(swaps) > 1}
        if not jumps:
            return Modes()
        contenders = np.argsort(-masses)[: np.count_nonzero(masses > masses.max() - _CONTENDER)]
        return Modes(
            count=len(basins),
            rival="quite different states" if masses[1:].max() > masses[0] - _RIVAL else None,
            jumps=Jumps.of(list(jumps.values()), len(free)),
            starts=[basins[k].state for k in contenders],
        )

    def _survey(self, eta: Array, state: Array, free: Array, run: Run) -> tuple[Array, float]:
        """The commonest value of each site in this state's mode, and roughly its log mass."""
        system, stream = self.loaded_system(eta, state, free), run.stream()
        counts, masses = np.zeros((self.n_levels, self.n_sites), np.uint8), []
        for _ in range(_WEIGHED_SWEEPS):
            run.check()
            log_chance = weighed_sweep(system, np.empty(self.n_levels), stream)[0]
            masses.append(self.rows(system.summary[None]).dot(eta)[0] - log_chance)
            counts[system.x, self.all_sites()] += 1
        return counts.argmax(axis=0), float(np.mean(masses))

    def _jumps(self, centres: Array) -> Iterator[Array]:
        """From each centre to each other, as a whole and by parts.

        Sites that differ together in every mode make a part. Parts let a chain reach modes that
        no search found, such as one in which each of several communities takes its own side.
        """
        together = np.unique((centres != centres[0]).T, axis=0, return_inverse=True)[1]
        for one, other in combinations(centres, 2):
            sites = np.flatnonzero(one != other)
            values = np.sort(np.column_stack([one[sites], other[sites]]), axis=1)
            swaps = np.column_stack([sites, values])
            for parts in (self.separable_parts(sites), together.ravel()[sites]):
                order = np.argsort(parts, kind="stable")
                yield from np.split(swaps[order], np.flatnonzero(np.diff(parts[order])) + 1)
