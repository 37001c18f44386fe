"""The modes of a Potts field: its most probable maps, and its two phases.

With more than four levels, or on a well-connected graph, the field turns abruptly from a mixture
of small patches into one level that covers nearly everything (Baxter 1973). Near that point no
chain passes between the two phases, so each is weighed by integrating from its own extreme.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.run import Run
from unnormstat.fields.modes import most_probable
from unnormstat.mcmc.discrete.family import DiscreteFamily
from unnormstat.mcmc.modes import draws_from

_NODES, _BURNIN, _BLOCKS, _DRAWS_A_BLOCK = 24, 20, 8, 10
# Times η, this freezes an ordered field.
_COLDEST = 6.0


def expansion_optimum(fields: Array, ends: Array, couplings: Array) -> Array:
    """Levels y with a high Σ fields[i, y_i] + Σ coupling·1[ends agree], for couplings ≥ 0.

    In turn, a graph cut finds the best set of sites to give each level, until none gains.
    """
    sites, (first, second) = np.arange(len(fields)), ends.T

    def score(y: Array) -> float:
        return float(fields[sites, y].sum() + couplings @ (y[first] == y[second]))

    y, n_levels = fields.argmax(axis=1), fields.shape[1]
    level = idle = 0
    while idle < n_levels:
        # What a bond is worth if neither end takes the level, or only its first, or its second.
        neither = couplings * (y[first] == y[second])
        only_first, only_second = couplings * (y[second] == level), couplings * (y[first] == level)
        together = (neither + couplings - only_first - only_second) / 2
        pulls = fields[:, level] - fields[sites, y]
        pulls += np.bincount(first, only_first - neither + together, len(sites))
        pulls += np.bincount(second, only_second - neither + together, len(sites))
        expanded = np.where(most_probable(pulls, ends, together) == 1, level, y)
        y, idle = (expanded, 1) if score(expanded) > score(y) + 1e-9 else (y, idle + 1)
        level = (level + 1) % n_levels
    return y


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
