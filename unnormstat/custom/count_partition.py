"""log Z of a model of counts. With many columns, it is by Chib's (1995) identity.

For any x, log Z = η·T(x) − Σ_j log p(x_j | x_1, ..., x_{j−1}). Each of those probabilities is the
mean of x_j's probability given all the other columns, over draws of the later ones.
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.run import Run
from unnormstat.custom.counts import CountFamily
from unnormstat.inference.partition import LogPartition
from unnormstat.sampling.chains import N_CHAINS, Chains
from unnormstat.sampling.mixing import autocorrelation_times

_BATCH, _MOST_DRAWS = 500, 50_000


def count_log_partition(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """log Z to within ``tol``, or as nearly as a bounded effort allows."""
    family.require_normalizable(eta)
    complete = family.with_data(family.data, {}) if family.unobserved else family
    if complete.is_cheap_exactly(np.inf):
        value = complete.exact().log_partition.evaluate(eta)[0]
        if np.isfinite(value):
            return LogPartition(value)
    found = _log_sum(family, eta, family.data[0], family.all_sites(), tol, run)
    if found.mcse > tol:
        warn(f"log Z has a Monte Carlo error of {found.mcse:.2g}, though {tol:.2g} was sought.")
    return found


def log_completions(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """Over the incomplete rows, the weighted sum of log Σ exp(η·T) over their completions."""
    weights = family.incomplete_weights
    if not len(weights):
        return LogPartition(0.0)
    each = tol / float(np.linalg.norm(weights))
    parts = [
        _log_sum(family, eta, family.data[k], sites, each, run)
        for k, sites in family.unobserved.items()
    ]
    errors = weights * [part.mcse for part in parts]
    value = float(weights @ [part.value for part in parts])
    return LogPartition(value, float(np.linalg.norm(errors)))


def _log_sum(
    family: CountFamily, eta: Array, state: Array, sites: Array, tol: float, run: Run
) -> LogPartition:
    """log Σ exp(η·T) over the values of these sites, with the others as in ``state``."""
    state, log_chance, variance = state.copy(), 0.0, 0.0
    for k, site in enumerate(sites[:-1]):
        chains = Chains(family, run, starts=[state] * N_CHAINS, sites=[sites[k:]] * N_CHAINS)
        thin = chains.settle(eta, apart=0.5)
        # A likely value has a probability that is easy to estimate.
        state = np.median(chains.draw_states(eta, 25, thin), axis=0).astype(np.int64)
        chances, error = np.empty((N_CHAINS, 0)), np.inf
        while error > tol**2 / len(sites) and chances.size < _MOST_DRAWS:
            run.report("log Z", k / len(sites))
            draws = np.array(chains.draw_states(eta, _BATCH, thin))
            draws[:, site] = state[site]
            more = family.chances_at(eta, draws, site).reshape(N_CHAINS, -1)
            chances = np.hstack([chances, more])
            time = autocorrelation_times(chances[:, :, None])[0]
            error = chances.var() / chances.mean() ** 2 * time / chances.size
        log_chance, variance = log_chance + np.log(chances.mean()), variance + error
    log_chance += np.log(family.chances_at(eta, state[None], sites[-1])[0])
    return LogPartition(float(family.summarize([state])[0] @ eta - log_chance), variance**0.5)
