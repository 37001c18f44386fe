"""Each site's probability of being on, given all the other observed sites.

Write z for a site's log-odds given everything else, and average over the unobserved sites given
the observed ones. An unobserved site is on with probability E σ(z). An observed one would have
the other value with odds E exp(−z) if it is on, and E exp(z) if it is off.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, softmax

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.run import Run
from unnormstat.sampling.binary import BinaryFamily
from unnormstat.sampling.chains import N_CHAINS, Chains
from unnormstat.sampling.crossing import CrossingFamily

_MOST_ENUMERATED = 14
_CELLS = 2**21
_DRAWS, _FEWEST_DRAWS, _SAMPLED_CELLS = 10_000, 400, 40_000_000


class IsingFamily(CrossingFamily, BinaryFamily):
    """A binary family whose states are rows of an array."""

    data: Array

    @abstractmethod
    def site_log_odds(self, eta: Array, states: Array) -> Array:
        """Every site's log-odds given the rest, with a row for each state."""


def site_probabilities(family: IsingFamily, eta: Array, seed: Seed, sampler: str = "auto") -> Array:
    """A row for each observation. It is exact unless many of its sites are unobserved."""
    run, chances = Run(seed), expit(family.site_log_odds(eta, family.data))
    by_count = defaultdict(list)
    for k, sites in family.unobserved.items():
        by_count[len(sites)].append(k)
    for count, observations in by_count.items():
        size = _CELLS // (family.n_sites << count) if count <= _MOST_ENUMERATED else 0
        for first in range(0, len(observations), size or 1):
            batch = observations[first : first + (size or 1)]
            if size:
                parts = _every_completion(family, eta, batch)
            else:
                parts = _drawn_completions(family, eta, batch[0], run, sampler)
            chances[batch] = _average(family, eta, batch, parts)
    return chances


def _unobserved_mask(family: IsingFamily, batch: list[int]) -> Array:
    is_unobserved = np.zeros((len(batch), family.n_sites), bool)
    np.put_along_axis(is_unobserved, np.array([family.unobserved[k] for k in batch]), True, axis=1)
    return is_unobserved


def _every_completion(
    family: IsingFamily, eta: Array, batch: list[int]
) -> Iterator[tuple[Array, Array]]:
    """States as an (observation, completion, site) array, and their weights."""
    sites = np.array([family.unobserved[k] for k in batch])
    settings = (np.arange(2 ** sites.shape[1])[:, None] >> np.arange(sites.shape[1])) & 1
    states = np.repeat(family.data[batch][:, None], len(settings), axis=1)
    np.put_along_axis(states, sites[:, None], settings[None].astype(np.uint8), axis=2)
    energies = family.rows(family.summarize(states.reshape(-1, family.n_sites))).dot(eta)
    yield states, softmax(energies.reshape(len(batch), -1), axis=1)


def _drawn_completions(
    family: IsingFamily, eta: Array, k: int, run: Run, sampler: str
) -> Iterator[tuple[Array, Array]]:
    starts, sites = [family.data[k]] * N_CHAINS, [family.unobserved[k]] * N_CHAINS
    chains = Chains(family, run, starts=starts, sites=sites, sampler=sampler)
    total = int(np.clip(_SAMPLED_CELLS // family.n_sites, _FEWEST_DRAWS, _DRAWS))
    for states in chains.batches_of_states(eta, total, chains.settle(eta)):
        yield np.array(states)[None], np.ones((1, len(states)))


def _average(
    family: IsingFamily, eta: Array, batch: list[int], parts: Iterator[tuple[Array, Array]]
) -> Array:
    is_unobserved, is_on = _unobserved_mask(family, batch), family.data[batch] == 1
    signs = np.where(is_on | is_unobserved, -1.0, 1.0)[:, None]
    sums, mass = np.zeros(is_unobserved.shape), np.zeros((len(batch), 1))
    for states, weights in parts:
        log_odds = family.site_log_odds(eta, states.reshape(-1, family.n_sites))
        terms = np.exp(np.minimum(signs * log_odds.reshape(states.shape), 600.0))
        terms = np.where(is_unobserved[:, None], 1 / (1 + terms), terms)
        sums += (weights[:, None] @ terms)[:, 0]
        mass += weights.sum(axis=1, keepdims=True)
    means = sums / mass
    return np.where(is_unobserved, means, np.where(is_on, 1.0, means) / (1 + means))
