"""What follows a valued fit: the features that ``gof`` compares, and expected counts."""

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.run import Run
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.spec import Feature

# Higher counts are grouped, in classes that double in width.
_SINGLE_COUNTS = 16
_PERCENTILES = np.arange(0, 101, 10)
_COMPLETIONS = 400


def count_features(network: Network, every: Array, counts: Array) -> dict[str, Feature]:
    (tails, heads), ties = nodes_of(every), counts[counts > 0]
    grouped = np.where(ties < _SINGLE_COUNTS, ties, 2 ** np.floor(np.log2(ties)))
    values, frequencies = np.unique(grouped.astype(int), return_counts=True)
    label = "count"
    tables = {"Tie value": Feature(frequencies, values, label)}

    sent, received = (np.bincount(end, counts, network.n) for end in (tails, heads))
    if network.is_directed:
        strengths = {"In-strength": received, "Out-strength": sent}
    elif first := network.n_first:
        strengths = {"Strength in mode 1": sent[:first], "Strength in mode 2": received[first:]}
    else:
        strengths = {"Node strength": sent + received}
    for title, by_node in strengths.items():
        tables[title] = Feature(np.percentile(by_node, _PERCENTILES), _PERCENTILES, "percentile")
    return tables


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
