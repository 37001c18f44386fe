"""The modes of an ordered field: where to look for them, and a chain that passes between them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain, Modes
from unnormstat.core.run import Run
from unnormstat.fields.kernels.cluster import ClusterChain
from unnormstat.fields.sites import SiteGraph
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import DiscreteFamily
from unnormstat.mcmc.discrete.jumps import NO_BIAS, Jumps, jump
from unnormstat.mcmc.modes import Basin, draws_from, new_basins

_SWEEPS_PER_JUMP = 4


def is_surely_disordered(graph: SiteGraph, couplings: Array) -> bool:
    """Whether a site's influence dies out along every path, so that there is only one mode."""
    return bool(np.tanh(np.abs(couplings).max() / 2) * (graph.most_neighbours - 1) < 1)


def patches(graph: SiteGraph, sites: Array) -> Array:
    """For each of these sites, the number of the connected patch of them that it is in."""
    first, second, _ = graph.bonds.T
    is_listed = np.zeros(graph.n_sites, bool)
    is_listed[sites] = True
    joins = is_listed[first] & is_listed[second]
    ends = first[joins], second[joins]
    links = coo_array((np.ones(joins.sum()), ends), shape=(graph.n_sites,) * 2)
    return connected_components(links, directed=False)[1][sites]


class JumpingChain(Chain):
    """A cluster chain that tries jumps before each draw, and every few sweeps."""

    def __init__(self, clusters: ClusterChain, jumps: Jumps) -> None:
        self.clusters, self.jumps = clusters, jumps

    def run(self, out: Array, thin: int) -> None:
        for draw in range(len(out)):
            for done in range(0, thin, _SWEEPS_PER_JUMP):
                jump(self.clusters.system, self.jumps, NO_BIAS, self.clusters.stream)
                self.clusters.run(out[draw : draw + 1], min(_SWEEPS_PER_JUMP, thin - done))

    def state(self) -> Array:
        return self.clusters.state()


# The two phases of a Potts field.
#
# With more than four levels, or on a well-connected graph, the field turns abruptly from a mixture
# of small patches into one level that covers nearly everything (Baxter 1973). Near that point no
# chain passes between the two phases, so each is weighed by integrating from its own extreme.


_NODES, _BURNIN, _BLOCKS, _DRAWS_A_BLOCK = 24, 20, 8, 10
# Times η, this freezes an ordered field.
_COLDEST = 6.0
# The least gap between phases, in β × agreements for each site; and a rival's, in log mass.
_MIN_LATENT, _RIVAL = 0.1, 5.0


def log_mass(
    family: DiscreteFamily, eta: Array, is_ordered: bool, divide: float, run: Run
) -> tuple[float, float]:
    """The log of a phase's part of Z, and roughly its error; −inf if the phase does not last.

    Along s·η, log Z has the slope E[η·T]. It is known at s = 0 and, but for ties among the levels,
    once the field is frozen. The phases lie on either side of ``divide`` in the bonds' part of η·T.
    """
    places, weights = np.polynomial.legendre.leggauss(_NODES)
    # Squared, so that the nodes crowd towards s = 1, where the slope changes fastest.
    shares, span = (1 - places) / 2, _COLDEST - 1 if is_ordered else -1.0
    state, energies = np.zeros(family.n_sites, np.uint8), []
    for scale in 1 + span * shares**2:
        chain = family.chain(scale * eta, state, run.stream())
        draws = draws_from(family, chain, _BURNIN + _BLOCKS * _DRAWS_A_BLOCK, run)[_BURNIN:]
        if (draws.mean(axis=0) @ (eta * family.dependent) > divide) != is_ordered:
            return -np.inf, 0.0
        energies.append((draws @ eta).reshape(_BLOCKS, -1).mean(axis=1))
        state = chain.state()
    means, variances = np.mean(energies, axis=1), np.var(energies, axis=1, ddof=1) / _BLOCKS
    known = _COLDEST * means[0] if is_ordered else family.n_sites * np.log(family.n_levels)
    weights = weights * span * shares
    return float(known - weights @ means), float(np.sqrt(weights**2 @ variances))


def other_phase(
    family: CrossingFamily, eta: Array, state: Array, seen: Array, run: Run
) -> Modes | None:
    """The other phase, if one persists beside that of these draws. No jump leads there."""
    own, couplings = Basin(seen, seen @ eta, state), eta * family.dependent
    scattered = family.random_states(np.full(1, 10.0), run.generator())[0]
    filled = np.full(family.n_sites, np.bincount(state).argmax(), np.uint8)
    for other in new_basins(family, eta, [own], [scattered, filled], None, run):
        bonds = family.summarize([state, other.state]) @ couplings
        gap = bonds[1] - bonds[0]
        # Modes that differ only in where each level lies have about the same bonds.
        if abs(gap) > _MIN_LATENT * family.n_sites:
            ours, error = log_mass(family, eta, gap < 0, bonds.mean(), run)
            theirs, their_error = log_mass(family, eta, gap > 0, bonds.mean(), run)
            if theirs <= ours - _RIVAL - 2 * np.hypot(error, their_error):
                return Modes(count=2)
            return Modes(
                count=2,
                rival="maps that one level fills" if gap > 0 else "maps of small patches",
            )
    return None
