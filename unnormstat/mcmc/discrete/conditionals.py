"""Each site's probability of being on, or of each level, given all the other observed sites.

Write z for a site's log-odds given everything else, and average over the unobserved sites given
the observed ones. An unobserved site is on with probability E σ(z). An observed one would have
the other value with odds E exp(−z) if it is on, and E exp(z) if it is off. With more
levels, z is each one's log weight, and the same holds for a level's odds against the site's own.
"""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, softmax

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.run import Run
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.mcmc.discrete.crossing import CrossingFamily
from unnormstat.mcmc.discrete.family import BinaryFamily, DiscreteFamily

_MAX_ENUMERATED = 14
_CELLS = 2**21
_DRAWS, _FEWEST_DRAWS, _SAMPLED_CELLS = 10_000, 400, 40_000_000


class IsingFamily(CrossingFamily, BinaryFamily):
    """A binary family whose states are rows of an array."""

    data: Array

    @abstractmethod
    def site_log_odds(self, eta: Array, states: Array) -> Array:
        """Every site's log-odds given the rest, with a row for each state."""


class PottsLikeFamily(CrossingFamily):
    """A family of several levels whose states are rows of an array."""

    data: Array

    @abstractmethod
    def site_log_weights(self, eta: Array, states: Array) -> Array:
        """By state, site and level, the log chance given the rest, up to a constant."""

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        """Those of the second level against the first."""
        weights = self.site_log_weights(eta, states)
        return weights[..., 1] - weights[..., 0]


def site_probabilities(
    family: IsingFamily | PottsLikeFamily, eta: Array, seed: Seed, sampler: str = "auto"
) -> Array:
    """A row for each observation. It is exact unless many of its sites are unobserved."""
    chances = expit(family.site_log_odds(eta, family.data))
    for batch, parts in _completions(family, eta, Run(seed), sampler):
        chances[batch] = _average(family, eta, batch, parts)
    return chances


def level_probabilities(
    family: PottsLikeFamily, eta: Array, seed: Seed, sampler: str = "auto"
) -> Array:
    """``site_probabilities`` by observation, site and level."""
    chances = softmax(family.site_log_weights(eta, family.data), axis=2)
    for batch, parts in _completions(family, eta, Run(seed), sampler):
        chances[batch] = _average_levels(family, eta, batch, parts)
    return chances


def _completions(
    family: IsingFamily | PottsLikeFamily, eta: Array, run: Run, sampler: str
) -> Iterator[tuple[list[int], Iterator[tuple[Array, Array]]]]:
    """Batches of incomplete observations, each with its weighted completions."""
    alike = defaultdict(list)
    for k, sites in family.unobserved.items():
        alike[tuple(family.levels_at(sites).tolist())].append(k)
    for levels, observations in alike.items():
        size = 0
        if np.log2(levels).sum() <= _MAX_ENUMERATED:
            size = _CELLS // (family.n_sites * (family.n_levels - 1) * math.prod(levels))
        for first in range(0, len(observations), size or 1):
            batch = observations[first : first + (size or 1)]
            if size:
                yield batch, _every_completion(family, eta, batch)
            else:
                yield batch, _drawn_completions(family, eta, batch[0], run, sampler)


def _unobserved_mask(family: DiscreteFamily, batch: list[int]) -> Array:
    is_unobserved = np.zeros((len(batch), family.n_sites), bool)
    np.put_along_axis(is_unobserved, np.array([family.unobserved[k] for k in batch]), True, axis=1)
    return is_unobserved


def _every_completion(
    family: IsingFamily | PottsLikeFamily, eta: Array, batch: list[int]
) -> Iterator[tuple[Array, Array]]:
    """States as an (observation, completion, site) array, and their weights."""
    sites = np.array([family.unobserved[k] for k in batch])
    settings = np.indices(family.levels_at(sites[0]).tolist()).reshape(sites.shape[1], -1).T
    states = np.repeat(family.data[batch][:, None], len(settings), axis=1)
    np.put_along_axis(states, sites[:, None], settings[None].astype(np.uint8), axis=2)
    energies = family.rows(family.summarize(states.reshape(-1, family.n_sites))).dot(eta)
    yield states, softmax(energies.reshape(len(batch), -1), axis=1)


def _drawn_completions(
    family: DiscreteFamily, eta: Array, k: int, run: Run, sampler: str
) -> Iterator[tuple[Array, Array]]:
    starts, sites = [family.data[k]] * N_CHAINS, [family.unobserved[k]] * N_CHAINS
    chains = Chains(family, run, starts=starts, sites=sites, sampler=sampler)
    total = int(np.clip(_SAMPLED_CELLS // family.n_sites, _FEWEST_DRAWS, _DRAWS))
    for states in chains.batches_of_states(eta, total, chains.warm_up(eta)):
        yield np.array(states)[None], np.ones((1, len(states)))


def _average(
    family: IsingFamily | PottsLikeFamily,
    eta: Array,
    batch: list[int],
    parts: Iterator[tuple[Array, Array]],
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


def _average_levels(
    family: PottsLikeFamily, eta: Array, batch: list[int], parts: Iterator[tuple[Array, Array]]
) -> Array:
    is_unobserved = _unobserved_mask(family, batch)[:, None, :, None]
    sums = np.zeros((len(batch), family.n_sites, family.n_levels))
    for states, weights in parts:
        logs = family.site_log_weights(eta, states.reshape(-1, family.n_sites))
        logs = logs.reshape(*states.shape, -1)
        odds = np.exp(np.minimum(logs - np.take_along_axis(logs, states[..., None], 3), 600.0))
        terms = np.where(is_unobserved, odds / odds.sum(axis=3, keepdims=True), odds)
        sums += np.einsum("oc,ocsl->osl", weights, terms)
    return sums / sums.sum(axis=2, keepdims=True)
