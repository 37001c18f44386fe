"""The modes of a Potts field: its most probable maps, and its two phases.

With more than four levels, or on a well-connected graph, the field turns abruptly from a mixture
of small patches into one level that covers nearly everything (Baxter 1973). Near that point no
chain passes between the two phases, so each is weighed by integrating from its own extreme.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.run import Run
from unnormstat.fields.modes import most_probable
from unnormstat.sampling.discrete import DiscreteFamily
from unnormstat.sampling.modes import draws_from

_NODES, _BURNIN, _DRAWS = 24, 20, 80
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
    family: DiscreteFamily, eta: Array, state: Array, is_ordered: bool, run: Run
) -> tuple[float, float]:
    """The log of Z's part from this state's phase, and roughly its error.

    Along s·η, log Z has the slope E[η·T]. It is known at s = 0, and once the field is frozen.
    """
    places, weights = np.polynomial.legendre.leggauss(_NODES)
    # Squared, so that the nodes crowd towards s = 1, where the slope changes fastest.
    shares, span = (places + 1) / 2, _COLDEST - 1 if is_ordered else -1.0
    means, variances = np.empty((2, _NODES))
    for k, scale in enumerate(1 + span * shares**2):
        chain = family.chain(scale * eta, state, run.stream())
        energies = draws_from(family, chain, _BURNIN + _DRAWS, run)[_BURNIN:] @ eta
        means[k], state = energies.mean(), chain.state()
        variances[k] = energies.reshape(8, -1).mean(axis=1).var(ddof=1) / 8
    weights = weights * span * shares
    known = _COLDEST * means[-1] if is_ordered else family.n_sites * np.log(family.n_levels)
    return float(known - weights @ means), float(np.sqrt(weights**2 @ variances))
