"""The probability of each tie, or its expected count, given the other dyads that were observed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, warn
from unnormstat.core.run import Run
from unnormstat.ergm.constraints.degrees import row_degrees
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.samplers.system import GraphSystem
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.mcmc.discrete.primitives import log_odds

MAX_NODES = 10_000
_MAX_DRAWS, _MIN_DRAWS = 2000, 200
_COMPLETIONS = 400
_SITES_PER_CALL = 1_000_000


def tie_probabilities(network: Network, family: GraphFamily, eta: Array, seed: Seed) -> Array:
    """At each of the family's sites."""
    if (np.bincount(network.network_of) ** 2).sum() > MAX_NODES**2:
        raise DataError(
            f"predict gives a value for every pair of nodes, and takes at most as many as "
            f"{MAX_NODES:,} nodes have. Use simulate() instead."
        )
    if family.has_fixed_count:
        return _frequencies(family.all_sites(), _draws(family, eta, seed))
    if family.unobserved and (eta[family.dependent].any() or family.is_constrained):
        return _over_completions(family, eta, seed)
    return expit(_conditional_log_odds(family, eta, family.data[0]))


@kernel
def _log_odds_at(system: GraphSystem, sites: Array, out: Array) -> None:
    for k in range(len(sites)):
        out[k] = log_odds(system, sites[k])


def _conditional_log_odds(family: GraphFamily, eta: Array, state: Array) -> Array:
    sites, system = family.all_sites(), family.loaded_system(eta, state, NO_SITES)
    out = np.empty(len(sites))
    for first in range(0, len(sites), _SITES_PER_CALL):
        some = slice(first, first + _SITES_PER_CALL)
        _log_odds_at(system, sites[some], out[some])
    if family.is_constrained:
        n, is_directed, space = family.dyads.n, family.dyads.is_directed, family.space
        (tails, heads), is_tie = nodes_of(sites), np.isin(sites, state)
        degrees = row_degrees(state, n, is_directed)
        for rows in (tails, heads + n if is_directed else heads):
            out[is_tie & (degrees == space.lower)[rows]] = np.inf
            out[~is_tie & (degrees == space.upper)[rows]] = -np.inf
    return out


def _draws(family: GraphFamily, eta: Array, seed: Seed) -> Iterator[Array]:
    """Networks from the model, with the observed dyads kept if any are unobserved."""
    total = int(np.clip(5e7 / family.n_sites, _MIN_DRAWS, _MAX_DRAWS))
    sites = [family.unobserved[0]] * N_CHAINS if family.unobserved else None
    with Run(seed, progress=None) as run:
        chains = Chains(family, run, sites=sites)
        for states in chains.batches_of_states(eta, total, chains.warm_up(eta)):
            yield from states


def _frequencies(sites: Array, states: Iterator[Array]) -> Array:
    counts, total = np.zeros(len(sites)), 0
    for state in states:
        counts[np.searchsorted(sites, state[np.isin(state, sites)])] += 1
        total += 1
    return counts / total


def _over_completions(family: GraphFamily, eta: Array, seed: Seed) -> Array:
    """Average over the unobserved dyads.

    The completions are drawn given every observed dyad. To leave one out, use that the odds of
    its other value are the mean, over those completions, of its conditional odds.
    """
    sites = family.all_sites()
    is_unobserved = np.isin(sites, family.unobserved[0])
    signs = np.where(np.isin(sites, family.data[0]), -1, 1)
    other_odds, chances, total = np.zeros(len(sites)), np.zeros(is_unobserved.sum()), 0
    for state in _draws(family, eta, seed):
        conditional = _conditional_log_odds(family, eta, state)
        other_odds += np.exp(np.minimum(signs * conditional, 300.0))
        chances += expit(conditional[is_unobserved])
        total += 1
    result = np.where(signs > 0, other_odds, total) / (other_odds + total)
    if not family.is_spanned_by_toggles(eta):
        # Some completions are possible only with the other value, and those are never drawn.
        warn(
            "With bounds on degree or an infinite coefficient of a dependent term, only the "
            "unobserved dyads are predicted. The observed ones are NaN."
        )
        result[:] = np.nan
    result[is_unobserved] = chances / total
    return result


def labelled(network: Network, sites: Array, values: Array) -> Any:
    """For each network, a matrix with these values, zero at other dyads and a NaN diagonal."""
    whole = sparse.csr_array((values, nodes_of(sites)), (network.n, network.n))
    whole = whole if network.is_directed else whole + whole.T
    tables = []
    for numbers in network.numbers:
        rows = columns = np.array(list(numbers.values()))
        if network.n_first:
            rows, columns = rows[rows < network.n_first], rows[rows >= network.n_first]
        index, names = (
            pd.Index([network.own_labels[k] for k in axis], tupleize_cols=False)
            for axis in (rows, columns)
        )
        own = whole[rows].tocoo()
        order = np.argsort(columns)
        matrix = np.zeros((len(rows), len(columns)))
        matrix[own.row, order[np.searchsorted(columns[order], own.col)]] = own.data
        matrix[rows[:, None] == columns] = np.nan
        tables.append(pd.DataFrame(matrix, index, names))
    return network.as_given(tables)


def expected_values(family: ValuedFamily, eta: Array, seed: Seed) -> Array:
    """Each site's mean, given the other sites that were observed.

    The unobserved ones are drawn given every observed site. To leave one of those out, each draw
    is weighted by one over the chance of that site's own value.
    """
    family.require_normalizable(eta)
    sites = family.all_sites()
    if not (family.unobserved and eta[family.dependent].any()):
        return family.conditionals(eta, family.data[0], sites)[0]
    is_unobserved = np.isin(sites, family.unobserved[0])
    means, log_total = np.zeros(len(sites)), np.full(len(sites), -np.inf)
    with Run(seed, progress=None) as run:
        chains = Chains(family, run, sites=[family.unobserved[0]] * N_CHAINS)
        for states in chains.batches_of_states(eta, _COMPLETIONS, chains.warm_up(eta)):
            for state in states:
                own, log_chances = family.conditionals(eta, state, sites)
                log_weights = np.where(is_unobserved, 0.0, -log_chances)
                log_total = np.logaddexp(log_total, log_weights)
                means += np.exp(log_weights - log_total) * (own - means)
    return means
